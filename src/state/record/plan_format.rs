//! The serialized form of a [`Plan`]. It holds states, which it writes as a record does.
//!
//! Sealed plans are stored, so a new field needs a default, and no field or variant may be renamed.

use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD as BASE64;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

use super::format::{StoredProvider, StoredRecord};
use super::relative_paths::PathBase;
use crate::error::{Error, Result};
use crate::provider::{Conventions, Diff, PlanToken};
use crate::resource::Resource;
use crate::secrets::wholly_secret;
use crate::state::machine::DesiredState;
use crate::state::notice::Notice;
use crate::state::plan::Requests;
use crate::state::rules::{Decision, Refusal};
use crate::state::{PathChange, Plan};
use crate::value::{Map, PropertyPath};

/// The fields of a [`Plan`], with those of its desired state and its requests among them.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct StoredPlan {
    stored: StoredRecord,
    for_record: bool,
    start: StoredRecord,
    decision: Decision,
    provider: StoredProvider,
    config: Map,
    inputs: Map,
    checked_inputs: Map,
    write_only: Vec<PropertyPath>,
    verified: bool,
    /// The provider's plan for the create or update, in base64.
    change_token: String,
    /// The provider's plan for the delete, in base64.
    delete_token: String,
    conventions: Conventions,
    diff: Diff,
    after: Option<Resource>,
    drift: Vec<PathChange>,
    refusal: Option<Refusal>,
    notices: Vec<Notice>,
}

/// All of the plan is written as one secret, **in plain text**. Use [`Host::seal`](crate::Host::seal) to encrypt it.
///
/// The values of write-only inputs are left out; see [`Plan::set_write_only`].
impl Serialize for Plan {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if self.has_ephemeral_config {
            return Err(ser::Error::custom(
                "the plan cannot be stored: its provider's configuration holds an ephemeral value",
            ));
        }
        wholly_secret::serialize(&StoredPlan::new(self), serializer)
    }
}

impl<'de> Deserialize<'de> for Plan {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Plan, D::Error> {
        let stored: StoredPlan = wholly_secret::deserialize(deserializer)?;
        stored.into_plan().map_err(de::Error::custom)
    }
}

impl StoredPlan {
    fn new(plan: &Plan) -> StoredPlan {
        let base = PathBase::verbatim();
        let desired = plan.desired.clone();
        // The provider's own plan has the values of the write-only inputs in it.
        let change_token = if desired.write_only.is_empty() { &plan.requests.change.0[..] } else { &[] };
        StoredPlan {
            stored: StoredRecord::new(&plan.stored, &base),
            for_record: plan.is_for_record,
            start: StoredRecord::new(&plan.start, &base),
            decision: plan.decision.clone(),
            provider: StoredProvider::new(&desired.setup, &base),
            config: desired.setup.config.values,
            inputs: desired.inputs,
            checked_inputs: desired.checked_inputs,
            write_only: desired.write_only,
            verified: desired.are_verified,
            change_token: BASE64.encode(change_token),
            delete_token: BASE64.encode(&plan.requests.delete.0),
            conventions: plan.conventions,
            diff: plan.diff.clone(),
            after: plan.after.clone(),
            drift: plan.drift.clone(),
            refusal: plan.refusal.clone(),
            notices: plan.notices.clone(),
        }
    }

    fn into_plan(self) -> Result<Plan> {
        let base = PathBase::verbatim();
        let start = self.start.into_state(&base)?;
        if matches!(self.decision, Decision::Update | Decision::Replace(..)) && start.resource.is_none() {
            return Err(Error::Invalid("the plan changes a resource that it does not have".into()));
        }
        let requests = Requests {
            inputs: self.checked_inputs.clone(),
            change: read_token(&self.change_token)?,
            delete: read_token(&self.delete_token)?,
        };
        let desired = DesiredState {
            setup: self.provider.setup(&start.urn, self.config, &base)?,
            inputs: self.inputs,
            checked_inputs: self.checked_inputs,
            write_only: self.write_only,
            are_verified: self.verified,
        };
        Ok(Plan {
            stored: Arc::new(self.stored.into_state(&base)?),
            is_for_record: self.for_record,
            is_restored: true,
            has_ephemeral_config: false,
            resupplied_inputs: None,
            start,
            decision: self.decision,
            desired,
            requests,
            conventions: self.conventions,
            diff: self.diff,
            after: self.after,
            drift: self.drift,
            refusal: self.refusal,
            notices: self.notices,
        })
    }
}

fn read_token(base64: &str) -> Result<PlanToken> {
    BASE64.decode(base64).map(PlanToken).map_err(|_| Error::Invalid("the provider's plan is not base64".into()))
}
