//! The result of a capture: the resources that a program declares, none of which has been created.

use std::time::Duration;

use super::providers::Providers;
use crate::discovery::PluginSpec;
use crate::error::{Error, Result};
use crate::host::Config;
use crate::pulumi::{Stack, StackResource};
use crate::secrets::Secrets;
use crate::state::{Autonaming, Captured, Options, Timeouts};
use crate::value::PropertyPath;

/// The resources that a program declared in a dry run.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Capture {
    /// The resources that a deployment would create, in the order of their names.
    pub captured: Vec<Captured>,
    /// The whole stack, with its components and providers, for a [policy pack](crate::policy) to check. The
    /// outputs of a captured resource are a copy of its inputs.
    pub resources: Vec<StackResource>,
}

/// Converts a declared resource to what is needed to create it later. Fails if one of its options is malformed.
fn capture_resource(resource: &StackResource, provider: PluginSpec, config: Config, stack: &Stack) -> Result<Captured> {
    let given = &resource.options;
    let timeouts = given.timeouts.clone().unwrap_or_default();
    let paths = |texts: &[String]| texts.iter().map(|text| text.parse()).collect::<Result<Vec<PropertyPath>>>();
    let options = Options {
        secret_outputs: given.additional_secret_outputs.clone(),
        protect: given.protect == Some(true),
        retain_on_delete: given.retain_on_delete == Some(true),
        delete_before_replace: given.delete_before_replace == Some(true),
        create_before_destroy: false,
        dependencies: Default::default(),
        declared_provider: None,
        ignore_changes: paths(&given.ignore_changes)?,
        replace_on_changes: paths(&given.replace_on_changes)?,
        deleted_with: given.deleted_with.clone(),
        timeouts: Timeouts {
            create: parse_timeout(&timeouts.create)?,
            update: parse_timeout(&timeouts.update)?,
            delete: parse_timeout(&timeouts.delete)?,
        },
        autonaming: Autonaming::of(stack, resource.urn.type_token())?,
    };
    let mut unsupported = given.others.clone();
    if given.import.is_some() {
        unsupported.push("import".into());
    }
    Ok(Captured { urn: resource.urn.clone(), inputs: resource.inputs.clone(), provider, config, options, unsupported })
}

/// Parses one of Pulumi's `customTimeouts`. An empty string and zero both mean no timeout.
fn parse_timeout(text: &str) -> Result<Option<Duration>> {
    if text.is_empty() {
        return Ok(None);
    }
    let duration = humantime::parse_duration(text);
    let duration = duration.map_err(|error| Error::Invalid(format!("customTimeouts has {text:?}: {error}")))?;
    Ok(if duration.is_zero() { None } else { Some(duration) })
}

impl Capture {
    /// Builds a capture from the resources that a program has declared.
    ///
    /// `secrets` are all the secrets that the program has seen. It may have copied one without its mark, so the copies
    /// are marked here.
    pub(super) fn new(
        declared: Vec<StackResource>,
        providers: &Providers,
        stack: &Stack,
        secrets: &Secrets,
    ) -> Result<Capture> {
        let mut resources = providers.default_resources();
        let mut captured = Vec::new();
        for mut resource in declared {
            mark_secrets(&mut resource, secrets);
            let would_be_created = resource.custom && !resource.external && !resource.urn.is_provider();
            if would_be_created && let Some(provider) = &resource.provider {
                let (spec, mut config) = providers.spec_and_config(provider)?;
                secrets.mark_copies(&mut config.values);
                let entry = capture_resource(&resource, spec, config, stack)
                    .map_err(|error| Error::Invalid(format!("{}: {error}", resource.urn.name_value())))?;
                captured.push(entry);
                resource.outputs.clone_from(&resource.inputs);
            }
            resources.push(resource);
        }
        captured.sort_by(|first, second| (first.urn.name(), &first.urn).cmp(&(second.urn.name(), &second.urn)));
        Ok(Capture { captured, resources })
    }
}

/// Marks the copies of secrets in a resource's properties, in its name, and in the name that `deletedWith` refers to.
fn mark_secrets(resource: &mut StackResource, secrets: &Secrets) {
    secrets.mark_copies(&mut resource.inputs);
    secrets.mark_copies(&mut resource.outputs);
    for urn in resource.options.deleted_with.iter_mut().chain([&mut resource.urn]) {
        if secrets.is_in(urn.name()) {
            *urn = urn.clone().with_secret_name();
        }
    }
}
