//! What a provider is asked when a change is planned, what it answers, and the conventions that it expects a host to
//! follow.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::Diff;
use crate::resource::{Resource, Urn};
use crate::value::Map;

/// A create, update or delete to plan.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct PlanRequest {
    /// The resource's type and name.
    pub urn: Urn,
    /// The resource as it is. There is none for a create.
    pub resource: Option<Resource>,
    /// Whether that resource has just come from this provider, rather than from storage.
    pub refreshed: bool,
    /// The checked inputs, which may hold unknowns. There are none for a delete.
    pub inputs: Option<Map>,
    /// Property paths to leave out of the comparison. A create has them only so that they can be validated.
    ///
    /// With Pulumi's [`Conventions`], `inputs` already have the old values at these paths. With Terraform's, the
    /// provider has to take those from the resource's state.
    pub ignore_changes: Vec<String>,
}

impl PlanRequest {
    /// A request to plan a new resource.
    pub fn create(urn: impl Into<Urn>, inputs: Map) -> PlanRequest {
        let urn = urn.into();
        PlanRequest { urn, resource: None, refreshed: false, inputs: Some(inputs), ignore_changes: Vec::new() }
    }

    /// A request to plan bringing a resource to new inputs.
    pub fn update(resource: Resource, inputs: Map) -> PlanRequest {
        PlanRequest { inputs: Some(inputs), ..PlanRequest::delete(resource) }
    }

    /// A request to plan removing a resource.
    pub fn delete(resource: Resource) -> PlanRequest {
        let urn = resource.urn.clone();
        PlanRequest { urn, resource: Some(resource), refreshed: false, inputs: None, ignore_changes: Vec::new() }
    }
}

/// A provider's plan of one create, update or delete.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Planned {
    /// For an update: whether anything changes, and what needs a new resource.
    pub diff: Diff,
    /// The resource that the plan starts from, if the provider had to convert the one that it was given.
    pub before: Option<Resource>,
    /// The resource as it will be, with unknowns for what cannot be told yet. Pulumi's providers do not say.
    pub after: Option<Resource>,
    /// What the provider needs in order to carry out exactly this plan.
    pub token: PlanToken,
}

/// Bytes that go from a provider's plan to the create, update or delete that carries it out. Only that provider
/// understands them. They may hold secrets, so `Debug` does not show them.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct PlanToken(pub Vec<u8>);

impl fmt::Debug for PlanToken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "[{} bytes]", self.0.len())
    }
}

/// Which engine a provider was written for. Their lifecycle rules differ in a few places.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Conventions {
    /// A create that fails part-way is finished by an update. A replacement creates first, unless the provider asks
    /// otherwise. A timeout travels in the request.
    #[default]
    Pulumi,
    /// A create that fails part-way taints the resource. A replacement deletes first, and a delete starts with a
    /// refresh. A timeout is enforced by stopping the provider.
    Terraform,
}

impl Conventions {
    /// Whether a refresh returns the resource's real state, and new inputs are compared only with that state. A Pulumi
    /// provider's Read may just repeat what it was given, and its Diff may look only at the old inputs.
    pub(crate) fn trusts_refresh(self) -> bool {
        self == Conventions::Terraform
    }

    /// Whether a resource whose create failed part-way has to be replaced, rather than finished by an update.
    pub(crate) fn taints_partial_creates(self) -> bool {
        self == Conventions::Terraform
    }

    /// Whether two resources that have the same id, in the same place, are one. Terraform gives an id no meaning: that
    /// of a `local_file` is a hash of its content.
    pub(crate) fn trusts_ids(self) -> bool {
        self == Conventions::Pulumi
    }

    /// Whether an ignored input takes its value from the old inputs, rather than from the resource's state.
    pub(crate) fn ignores_by_old_inputs(self) -> bool {
        self == Conventions::Pulumi
    }

    pub(crate) fn always_deletes_first(self) -> bool {
        self == Conventions::Terraform
    }

    pub(crate) fn refreshes_before_delete(self) -> bool {
        self == Conventions::Terraform
    }

    /// Whether the host has to enforce a timeout by stopping the provider, since the request cannot carry it.
    pub(crate) fn needs_stop_on_timeout(self) -> bool {
        self == Conventions::Terraform
    }
}
