//! A [`Target`] says which resource a new record is for.

use crate::discovery::PluginSpec;
use crate::error::{Error, Result};
use crate::host::{CallLimits, Config, Host, ProviderHandle};
use crate::resource::{Resource, Urn};
use crate::run::Run;
use crate::state::Captured;
use crate::state::steps::Step;
use crate::state::{Options, Plan};
use crate::value::Map;

/// The resource that a new record is for: its type and name, its provider, and its options.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Target {
    /// The resource's type and name.
    pub urn: Urn,
    /// The provider that manages it.
    pub provider: PluginSpec,
    /// That provider's configuration.
    pub config: Config,
    /// The provisioners to run for it. A record does not store them, so give them to a reopened one with
    /// [`Record::set_steps`](super::Record::set_steps).
    pub steps: Vec<Step>,
    /// The resource options.
    pub options: Options,
    /// The timeout of the handle that it was made [on](Target::on).
    pub(super) limits: CallLimits,
}

impl Target {
    /// Returns the target for a type token or URN. Its provider is the one that the token names, with no configuration.
    ///
    /// # Errors
    ///
    /// Returns [`Error::Invalid`] if the token names no provider.
    pub fn of(urn: impl Into<Urn>) -> Result<Target> {
        let urn = urn.into();
        let provider = PluginSpec::for_token(urn.type_token())?;
        Ok(Target::new(urn, provider))
    }

    /// Returns the target for a type token or URN, with this provider and no configuration.
    pub fn new(urn: impl Into<Urn>, provider: PluginSpec) -> Target {
        Target {
            urn: urn.into(),
            provider,
            config: Config::default(),
            steps: Vec::new(),
            options: Options::default(),
            limits: CallLimits::default(),
        }
    }

    /// Returns the target for a type token or URN, with the spec, configuration and timeout of this provider. If that is
    /// a [shared provider](Host::shared_provider), the record uses the same process.
    pub fn on(provider: &ProviderHandle, urn: impl Into<Urn>) -> Target {
        let target = Target::new(urn, provider.spec().clone()).with_config(provider.given_config());
        Target { limits: provider.limits(), ..target }
    }

    /// Sets the provider's configuration.
    #[must_use]
    pub fn with_config(self, config: impl Into<Config>) -> Target {
        Target { config: config.into(), ..self }
    }

    /// Sets the provisioners.
    #[must_use]
    pub fn with_steps(self, steps: Vec<Step>) -> Target {
        Target { steps, ..self }
    }

    /// Sets the resource options.
    #[must_use]
    pub fn with_options(self, options: Options) -> Target {
        Target { options, ..self }
    }

    /// Returns the resource that [`Record::create`](super::Record::create) would create, as far as that can be known.
    /// It creates nothing and runs no step. Blocks until the provider has answered.
    ///
    /// # Errors
    ///
    /// Fails if the provider cannot be loaded or configured, or if it rejects the inputs.
    pub fn preview(&self, host: &Host, run: &Run, inputs: Map) -> Result<Resource> {
        Ok(self.preview_with_plan(host, run, inputs)?.0)
    }

    /// Like [`preview`](Target::preview), but also returns the plan of the create. That plan is only for showing, since
    /// it belongs to no record.
    ///
    /// # Errors
    ///
    /// Fails as [`preview`](Target::preview) does.
    pub fn preview_with_plan(&self, host: &Host, run: &Run, inputs: Map) -> Result<(Resource, Plan)> {
        let provider = host.shared_provider(&self.provider, self.config.clone())?;
        let mut plan = provider.plan_create_with(run, &self.urn, inputs, &self.options)?;
        Ok((plan.preview(&provider, run)?, plan))
    }
}

/// Fails with [`Error::UnsupportedOptions`] if the program gives the resource an option that a record cannot honour.
/// One such option is `import`: creating that resource could overwrite the one that exists.
impl TryFrom<&Captured> for Target {
    type Error = Error;

    fn try_from(captured: &Captured) -> Result<Target> {
        let Captured { urn, provider, config, options, unsupported, .. } = captured.clone();
        if !unsupported.is_empty() {
            return Err(Error::UnsupportedOptions { urn, options: unsupported });
        }
        Ok(Target::new(urn, provider).with_config(config).with_options(options))
    }
}
