//! Sets up the record of a declared resource, in the same way for a plan and for an apply.

use std::collections::BTreeSet;

use super::declaration::Settings;
use super::graph::NodeId;
use super::stored::StoredDeployment;
use super::values::Values;
use crate::error::{Error, Result};
use crate::host::Host;
use crate::resource::Urn;
use crate::state::Options;
use crate::state::record::{Record, Target};

/// What a plan and its apply have in common.
pub(super) struct Setup<'a> {
    pub(super) host: &'a Host,
    pub(super) settings: Settings,
    pub(super) stored: StoredDeployment<'a>,
    /// For each resource, the names of those that it depended on when it was last applied.
    pub(super) old_dependencies: Vec<BTreeSet<String>>,
    /// For each resource, whether it or anything that depends on it has `create_before_destroy`.
    pub(super) creates_first: Vec<bool>,
}

impl<'a> Setup<'a> {
    /// Returns the options that a declared resource is changed with.
    pub(super) fn options(&self, values: &Values<'_>, id: NodeId) -> Options {
        let mut options = values.graph.resource(id).map(|resource| resource.options.clone()).unwrap_or_default();
        options.create_before_destroy = self.creates_first[id];
        options.declared_provider = values.graph.nodes[id].provider.map(|provider| values.graph.name(provider).into());
        // Until its change has succeeded, a resource may still use what it depended on before.
        options.dependencies = values.graph.resource_dependencies(id);
        options.dependencies.extend(self.old_dependencies[id].iter().cloned());
        options
    }

    /// Returns the URN, provider, configuration, options and provisioners of a declared resource.
    pub(super) fn target(&self, values: &Values<'_>, id: NodeId) -> Result<Target> {
        let type_token = values.graph.resource(id).map_or("", |resource| &resource.type_token);
        let urn = Urn::from(type_token).with_name(values.graph.name(id));
        let (provider, _) = values.provider_of(id);
        let target = Target::new(urn, provider.plugin.clone()).with_config(provider.config.clone());
        Ok(target.with_options(self.options(values, id)).with_steps(values.steps_of(id)?))
    }

    /// Returns the record of a declared resource, ready to be planned. `stored` is its open record, if it has one.
    pub(super) fn record(&self, values: &Values<'_>, id: NodeId, stored: Option<Record<'a>>) -> Result<Record<'a>> {
        let name = values.graph.name(id);
        let mut target = self.target(values, id)?;
        let Some(mut record) = stored else {
            let mut record = self.stored.records.unstored_record(&self.stored.key(name), target);
            record.declare_as(name);
            return Ok(record);
        };
        record.declare_as(name);
        if self.settings.replaced.contains(name) {
            record.force_replace();
        }
        if !values.provider_of(id).0.is_known {
            // Only the apply will know the new configuration, so the plan uses the stored one.
            target.config = record.config().clone();
        }
        let is_version_declared = target.provider.version.is_some();
        record.set_target(target);
        if self.settings.upgrades && !is_version_declared {
            record.upgrade_provider();
        }
        // A record with no resource may take any configuration, since nothing is left behind on the old server.
        if self.settings.accepts_config || (record.resource().is_none() && record.replaced().next().is_none()) {
            record.accept_config();
        }
        record.set_refresh(self.settings.refresh);
        // A deployment declares all of a resource's inputs, so none has been inferred by an import.
        record.accept_inputs();
        Ok(record)
    }
}

/// Wraps an error in an [`Error::Step`] that names its resource, data or provider. An error about a line of a file has
/// that name already, and is returned as it is.
pub(super) fn in_step(name: &str, error: Error) -> Error {
    match error {
        Error::File { ref reason, .. } if reason.starts_with("line ") => error,
        _ => Error::Step { name: name.into(), source: error.into() },
    }
}
