//! What a capture gives: the resources that a program declares, none of which was created.

use super::providers::{Providers, TYPE_PREFIX};
use crate::error::{Error, Result};
use crate::host::Config;
use crate::plugin::PluginSpec;
use crate::pulumi::StackResource;
use crate::resource::{Options, Urn};
use crate::value::{Map, Secrets};

/// What a program declared in a dry run.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Capture {
    /// The resources that a deployment would create, in the order of their names.
    pub captured: Vec<Captured>,
    /// The whole stack, with its components and providers, for a [policy pack](crate::policy) to judge. What was
    /// not created has its inputs for outputs.
    pub resources: Vec<StackResource>,
}

/// A resource, with all that it takes to create it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Captured {
    /// Its type and name.
    pub urn: Urn,
    /// As the program gave them. One that comes from another resource is unknown.
    pub inputs: Map,
    /// Its provider, as the project would start it.
    pub provider: PluginSpec,
    /// That provider's configuration.
    pub config: Config,
    /// Its resource options.
    pub options: Options,
    /// The names of those that it has and a record does not honour: `import`, `ignoreChanges`, `replaceOnChanges`.
    pub unsupported: Vec<String>,
}

impl Captured {
    fn new(resource: &StackResource, provider: PluginSpec, config: Config) -> Captured {
        let given = &resource.options;
        let options = Options {
            secret_outputs: given.additional_secret_outputs.clone(),
            protect: given.protect == Some(true),
            retain_on_delete: given.retain_on_delete == Some(true),
            delete_before_replace: given.delete_before_replace == Some(true),
        };
        let others = [
            ("import", given.import.is_some()),
            ("ignoreChanges", !given.ignore_changes.is_empty()),
            ("replaceOnChanges", !given.replace_on_changes.is_empty()),
        ];
        let unsupported = others.into_iter().filter(|(_, is_set)| *is_set).map(|(name, _)| name.into()).collect();
        Captured { urn: resource.urn.clone(), inputs: resource.inputs.clone(), provider, config, options, unsupported }
    }

    /// The one among `all` that has this name or URN.
    pub fn find<'a>(all: &'a [Captured], name: &str) -> Result<&'a Captured> {
        let found: Vec<_> = all.iter().filter(|each| each.urn.name() == name || each.urn.as_str() == name).collect();
        let list = |names: Vec<&str>| names[..names.len().min(20)].join(", ");
        match found[..] {
            [only] => Ok(only),
            [] => {
                let names = list(
                    all.iter()
                        .map(|each| if name.starts_with("urn:") { each.urn.as_str() } else { each.urn.name() })
                        .collect(),
                );
                Err(Error::Invalid(format!("no captured resource is named {name}; there are: {names}")))
            }
            _ => {
                let urns = list(found.iter().map(|each| each.urn.as_str()).collect());
                Err(Error::Invalid(format!("several captured resources are named {name}; give one URN of: {urns}")))
            }
        }
    }
}

impl Capture {
    /// `secrets` are those that the program has seen, and may have copied without their marks.
    pub(super) fn new(declared: Vec<StackResource>, providers: &Providers, secrets: &Secrets) -> Result<Capture> {
        let (mut resources, mut captured) = (providers.default_resources(), Vec::new());
        for mut resource in declared {
            [&mut resource.inputs, &mut resource.outputs].into_iter().for_each(|map| secrets.mark_copies(map));
            let is_made = resource.custom && !resource.external && !resource.urn.type_token().starts_with(TYPE_PREFIX);
            if let Some(provider) = resource.provider.as_ref().filter(|_| is_made) {
                let (provider, mut config) = providers.setup_of(provider)?;
                secrets.mark_copies(&mut config.values);
                captured.push(Captured::new(&resource, provider, config));
                resource.outputs.clone_from(&resource.inputs);
            }
            resources.push(resource);
        }
        captured.sort_by(|first, second| (first.urn.name(), &first.urn).cmp(&(second.urn.name(), &second.urn)));
        Ok(Capture { captured, resources })
    }
}
