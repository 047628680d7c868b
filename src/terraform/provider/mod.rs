//! A Terraform provider in another process, as a [`Provider`]. One adapter serves protocols 5 and 6.
//!
//! Attributes keep their names. A type that the schema lacks is never sent, since that crashes SDKv2.

mod change;
mod client;
mod config;
mod consistency;
mod describe;
mod infer;
mod invoke;
mod launch;
mod plan;
mod schema;
mod state;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use client::{Calls, beforehand};
pub(crate) use launch::{attach_provider, start_provider};
use protobuf::MessageField;
use protobuf::well_known_types::empty::Empty;
use state::{ResourceSchema, State};

use super::go_plugin::StdioReader;
use super::wire::diagnostics;
use crate::error::{Error, ReplaceReason, Result};
use crate::provider::*;
use crate::resource::{Resource, Urn};
use crate::rpc::Client;
use crate::rpc::pb::tfplugin5 as pb;
use crate::run::Context;
use crate::sync::Memo;
use crate::value::{Map, suggestion};

/// The first that has write-only attributes.
const TERRAFORM_VERSION: &str = "1.11.0";

pub(super) struct TerraformProvider {
    calls: Calls,
    schemas: pb::ProviderSchemas,
    /// Read when first used: a large provider has thousands.
    resources: Memo<String, Result<Arc<ResourceSchema>>>,
    configured: AtomicBool,
    _output: Option<StdioReader>,
}

impl TerraformProvider {
    pub(super) fn new(
        cx: &Context,
        client: Client,
        protocol: u8,
        output: Option<StdioReader>,
    ) -> Result<TerraformProvider> {
        let calls = Calls { client, protocol };
        let mut schemas = calls.schemas(cx, &Empty::new())?;
        diagnostics::unpack(cx, std::mem::take(&mut schemas.diagnostics))?;
        Ok(TerraformProvider { calls, schemas, resources: Memo::default(), configured: false.into(), _output: output })
    }

    fn subject(&self, urn: &Urn) -> Result<Arc<ResourceSchema>> {
        let (name, all) = (urn.type_token(), &self.schemas.resources);
        let Some(schema) = all.get(name) else {
            let is_data = self.schemas.data_sources.contains_key(name);
            let hint =
                if is_data { "; that is a data source, to be invoked".into() } else { suggestion(name, all.keys()) };
            return Err(Error::Invalid(format!("the provider has no resource type {name}{hint}")));
        };
        self.resources.get(name.into(), || ResourceSchema::read(name, schema).map(Arc::new))
    }

    /// Many crash if they are used before that.
    fn require_configured(&self) -> Result<()> {
        self.configured
            .load(SeqCst)
            .then_some(())
            .ok_or_else(|| Error::Invalid("the provider is not configured".into()))
    }

    /// The subject of a call that needs the provider's configuration.
    fn live_subject(&self, urn: &Urn) -> Result<Arc<ResourceSchema>> {
        self.require_configured().and_then(|()| self.subject(urn))
    }

    /// Learns what is sensitive before the provider can quote it.
    fn conform(&self, cx: &Context, subject: &ResourceSchema, given: &Map) -> Result<Map> {
        subject.fields.conform(given).inspect(|config| cx.secrets.learn(config))
    }

    /// Decodes a state that the provider sent, and learns what is sensitive in it before a diagnostic can quote that.
    fn receive(
        &self,
        cx: &Context,
        subject: &ResourceSchema,
        wire: MessageField<pb::DynamicValue>,
        private: Vec<u8>,
    ) -> Result<State> {
        let state = subject.decode(wire, private)?;
        cx.secrets.learn(&subject.outputs(&state.value, &Map::new()));
        Ok(state)
    }

    fn validate(&self, cx: &Context, subject: &ResourceSchema, config: &Map) -> Result<()> {
        let (type_name, config) = (subject.name.clone(), subject.config(config)?.wire);
        let request = pb::ValidateTypeRequest { type_name, config, capabilities: capabilities(), ..Default::default() };
        diagnostics::unpack(cx, self.calls.validate_resource(cx, &request)?.diagnostics)
    }

    /// Plans a change that came with no plan.
    fn plan_now(&self, cx: &Context, request: &PlanRequest) -> Result<Planned> {
        let planned = beforehand(cx, |cx| self.plan(cx, request))?;
        if request.resource.is_some() && planned.diff.needs_replacement() {
            // Applied as an update, it would succeed and record what is not so.
            let reason = ReplaceReason::Changed(planned.diff.replaces);
            return Err(Error::NeedsReplacement { urn: request.urn.clone(), reason });
        }
        Ok(planned)
    }

    /// Carries out the plan of a create or update.
    fn apply_inputs(&self, cx: &Context, urn: &Urn, token: &PlanToken, inputs: &Map) -> Result<Resource> {
        let inputs = self.conform(cx, &*self.subject(urn)?, inputs)?;
        self.apply(cx, urn, token, &inputs)?.ok_or_else(no_resource)
    }

    /// Reads a resource whose state was `prior`, and returns its state now, with what users see of that.
    fn refresh(
        &self,
        cx: &Context,
        subject: &ResourceSchema,
        prior: State,
        old: &Resource,
    ) -> Result<Option<(State, Resource)>> {
        let type_name = subject.name.clone();
        let request = pb::ReadRequest { type_name, state: prior.wire, private: prior.private, ..Default::default() };
        let response = self.calls.read(cx, &request)?;
        let found = self.receive(cx, subject, response.state, response.private).map(|state| {
            if state.value.is_null() {
                return None;
            }
            let resource = subject.resource(&old.urn, &state, &old.outputs);
            Some((state, resource))
        });
        diagnostics::unpack(cx, response.diagnostics).and(found)
    }
}

fn capabilities() -> MessageField<pb::ClientCapabilities> {
    Some(pb::ClientCapabilities { write_only_attributes_allowed: true, ..Default::default() }).into()
}

fn require_none_ignored(paths: &[String]) -> Result<()> {
    let refusal =
        || Error::Invalid("a Terraform provider cannot ignore changes; leave those inputs as they are".into());
    paths.is_empty().then_some(()).ok_or_else(refusal)
}

fn no_resource() -> Error {
    Error::uncertain("it answered with no resource")
}

/// Without the nulls that conforming has added.
fn as_given(mut config: Map, given: &Map) -> Map {
    config.retain(|name, _| given.contains_key(name));
    config
}

impl Provider for TerraformProvider {
    fn capabilities(&self) -> Capabilities {
        Capabilities { secrets: true, preview: true, ..Capabilities::default() }
    }

    fn conventions(&self) -> Conventions {
        Conventions::Terraform
    }

    fn schema(&self, _: &Context, _: Option<&Package>) -> Result<String> {
        Ok(describe::describe(&self.schemas))
    }

    fn check_config(&self, cx: &Context, request: &CheckRequest) -> Result<Map> {
        let subject = ResourceSchema::read("", &self.schemas.provider)?;
        let config = self.conform(cx, &subject, &request.news)?;
        let message = pb::ValidateRequest { config: subject.config(&config)?.wire, ..Default::default() };
        diagnostics::unpack(cx, self.calls.validate_config(cx, &message)?.diagnostics)?;
        Ok(as_given(config, &request.news))
    }

    fn configure(&self, cx: &Context, request: &ConfigureRequest) -> Result<()> {
        let subject = ResourceSchema::read("", &self.schemas.provider)?;
        let config = subject.fields.conform(&request.config)?;
        // The schema may mark more of it than the user did.
        cx.secrets.config().learn(&config);
        let message = pb::ConfigureRequest {
            terraform_version: TERRAFORM_VERSION.into(),
            config: subject.config(&config)?.wire,
            capabilities: capabilities(),
            ..Default::default()
        };
        diagnostics::unpack(cx, self.calls.configure(cx, &message)?.diagnostics)
            .map(|()| self.configured.store(true, SeqCst))
    }

    fn check(&self, cx: &Context, request: &CheckRequest) -> Result<Map> {
        let subject = self.subject(&request.urn)?;
        let config = self.conform(cx, &subject, &request.news)?;
        self.validate(cx, &subject, &config).map(|()| as_given(config, &request.news))
    }

    fn diff(&self, cx: &Context, request: &DiffRequest) -> Result<Diff> {
        require_none_ignored(&request.ignore_changes)?;
        Ok(self.plan(cx, &PlanRequest::update(request.resource.clone(), request.news.clone()))?.diff)
    }

    fn plan(&self, cx: &Context, request: &PlanRequest) -> Result<Planned> {
        require_none_ignored(&request.ignore_changes)?;
        self.plan_change(cx, request)
    }

    fn create(&self, cx: &Context, request: &CreateRequest) -> Result<Resource> {
        if !request.preview && !request.plan.0.is_empty() {
            return self.apply_inputs(cx, &request.urn, &request.plan, &request.inputs);
        }
        let planned = self.plan_now(cx, &PlanRequest::create(&request.urn, request.inputs.clone()))?;
        if request.preview {
            return planned.after.ok_or_else(no_resource);
        }
        self.apply_inputs(cx, &request.urn, &planned.token, &request.inputs)
    }

    fn update(&self, cx: &Context, request: &UpdateRequest) -> Result<Resource> {
        require_none_ignored(&request.ignore_changes)?;
        let urn = &request.resource.urn;
        if !request.preview && !request.plan.0.is_empty() {
            return self.apply_inputs(cx, urn, &request.plan, &request.news);
        }
        let planned = self.plan_now(cx, &PlanRequest::update(request.resource.clone(), request.news.clone()))?;
        if request.preview || planned.diff.changes == Changes::None {
            return planned.after.ok_or_else(no_resource);
        }
        self.apply_inputs(cx, urn, &planned.token, &request.news)
    }

    fn read(&self, cx: &Context, old: &Resource) -> Result<Option<Resource>> {
        let subject = self.live_subject(&old.urn)?;
        let prior = self.upgrade(cx, &subject, old)?;
        Ok(self.refresh(cx, &subject, prior, old)?.map(|(_, resource)| resource))
    }

    fn import(&self, cx: &Context, request: &ImportRequest) -> Result<Option<Resource>> {
        let subject = self.live_subject(&request.urn)?;
        let message =
            pb::ImportRequest { type_name: subject.name.clone(), id: request.id.clone(), ..Default::default() };
        let response = self.calls.import(cx, &message)?;
        diagnostics::unpack(cx, response.diagnostics)?;
        let mut candidates = response.resources.into_iter().filter(|each| each.type_name == subject.name);
        let Some(only) = candidates.next() else { return Ok(None) };
        if candidates.next().is_some() {
            return Err(Error::failed("that id stands for several resources"));
        }
        let imported = self.receive(cx, &subject, only.state, only.private)?;
        if imported.value.is_null() {
            return Ok(None);
        }
        // The inputs stand in for the outputs, so that what was given as a secret comes back as one.
        let wanted = Resource::new(&request.urn, &request.id, request.inputs.clone());
        let Some((state, mut resource)) = self.refresh(cx, &subject, imported, &wanted)? else { return Ok(None) };
        if request.inputs.is_empty() {
            self.infer_inputs(cx, &subject, &state, &mut resource)?;
        }
        Ok(Some(resource))
    }

    fn delete(&self, cx: &Context, request: &DeleteRequest) -> Result<()> {
        let old = &request.resource;
        if !request.plan.0.is_empty() {
            return self.apply(cx, &old.urn, &request.plan, &old.outputs).map(drop);
        }
        let planned = self.plan_now(cx, &PlanRequest::delete(old.clone()))?;
        self.apply(cx, &old.urn, &planned.token, &old.outputs).map(drop)
    }

    fn invoke(&self, cx: &Context, request: &InvokeRequest) -> Result<Map> {
        self.invoke_token(cx, request)
    }

    fn forget_write_only(&self, urn: &Urn, inputs: &mut Map) {
        if let Ok(subject) = self.subject(urn) {
            subject.fields.remove_write_only(inputs);
        }
    }

    fn cancel(&self, cx: &Context) -> Result<()> {
        let error = self.calls.stop(cx, &Empty::new())?.error;
        if error.is_empty() { Ok(()) } else { Err(Error::failed(error)) }
    }
}
