//! Which resource a new record is for.

use crate::discovery::PluginSpec;
use crate::error::{Error, Result};
use crate::host::{Config, Host};
use crate::resource::{Resource, Urn};
use crate::run::Run;
use crate::state::Captured;
use crate::state::steps::Step;
use crate::state::{Options, Plan};
use crate::value::Map;

/// Which resource a new record is for.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Target {
    /// Its type and name.
    pub urn: Urn,
    /// Its provider.
    pub provider: PluginSpec,
    /// How to set that provider up.
    pub config: Config,
    /// Its provisioners. They are not stored: give them again with [`Record::set_steps`](super::Record::set_steps).
    pub steps: Vec<Step>,
    /// How it is to be treated.
    pub options: Options,
}

impl Target {
    /// A resource of this type or URN, from the provider that its token names, with no configuration.
    pub fn of(urn: impl Into<Urn>) -> Result<Target> {
        let urn = urn.into();
        let provider = PluginSpec::for_token(urn.type_token())?;
        Ok(Target::new(urn, provider))
    }

    /// A resource of this type or URN, from this provider, with no configuration.
    pub fn new(urn: impl Into<Urn>, provider: PluginSpec) -> Target {
        Target { urn: urn.into(), provider, config: Config::default(), steps: Vec::new(), options: Options::default() }
    }

    /// The same, with this configuration for its provider.
    #[must_use]
    pub fn with_config(self, config: impl Into<Config>) -> Target {
        Target { config: config.into(), ..self }
    }

    /// The same, with these provisioners.
    #[must_use]
    pub fn with_steps(self, steps: Vec<Step>) -> Target {
        Target { steps, ..self }
    }

    /// The same, with these options.
    #[must_use]
    pub fn with_options(self, options: Options) -> Target {
        Target { options, ..self }
    }

    /// What [`Record::create`](super::Record::create) would give, as far as can be known. Makes nothing, and runs no step.
    pub fn preview(&self, host: &Host, run: &Run, inputs: Map) -> Result<Resource> {
        Ok(self.preview_with_plan(host, run, inputs)?.0)
    }

    /// The same, with the plan of that create. The plan is only to be shown, since it belongs to no record.
    pub fn preview_with_plan(&self, host: &Host, run: &Run, inputs: Map) -> Result<(Resource, Plan)> {
        let provider = host.provider(run, &self.provider, self.config.clone())?;
        let mut plan = provider.plan_create_with(run, &self.urn, inputs, &self.options)?;
        Ok((plan.preview(&provider, run)?, plan))
    }
}

/// Fails with [`Error::UnsupportedOptions`] if the program gives the resource an option that a record cannot honour.
/// One of those is `import`: creating such a resource could overwrite what is there.
impl TryFrom<&Captured> for Target {
    type Error = Error;

    fn try_from(captured: &Captured) -> Result<Target> {
        let Captured { urn, provider, config, options, unsupported, .. } = captured.clone();
        if !unsupported.is_empty() {
            return Err(Error::UnsupportedOptions { urn, options: unsupported });
        }
        Ok(Target { urn, provider, config, options, steps: Vec::new() })
    }
}
