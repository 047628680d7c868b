//! A Terraform provider in another process, as a [`Provider`]. One adapter serves protocols 5 and 6.
//!
//! Attributes keep their names. A type that the schema lacks is never sent, since that crashes SDKv2.

mod change;
mod client;
mod config;
mod describe;
mod invoke;
mod plan;
mod schema;
mod state;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use client::{Calls, beforehand};
use protobuf::MessageField;
use protobuf::well_known_types::empty::Empty;
use schema::Field;
use state::{State, Subject};

use super::diagnostics;
use super::launch::SideChannel;
use crate::error::{Error, Result};
use crate::provider::*;
use crate::resource::{Resource, Urn};
use crate::rpc::Client;
use crate::rpc::pb::tfplugin5 as pb;
use crate::run::Context;
use crate::sync::Memo;
use crate::value::{Map, Value, suggestion};

/// The first that has write-only attributes.
const TERRAFORM_VERSION: &str = "1.11.0";

pub(super) struct TerraformProvider {
    calls: Calls,
    schemas: pb::ProviderSchemas,
    /// Read when first used: a large provider has thousands.
    resources: Memo<String, Result<Arc<Subject>>>,
    configured: AtomicBool,
    _output: Option<SideChannel>,
}

impl TerraformProvider {
    pub(super) fn new(
        cx: &Context,
        client: Client,
        protocol: u8,
        output: Option<SideChannel>,
    ) -> Result<TerraformProvider> {
        let calls = Calls { client, protocol };
        let mut schemas = calls.schemas(cx, &Empty::new())?;
        diagnostics::unpack(cx, std::mem::take(&mut schemas.diagnostics))?;
        Ok(TerraformProvider { calls, schemas, resources: Memo::default(), configured: false.into(), _output: output })
    }

    fn subject(&self, urn: &Urn) -> Result<Arc<Subject>> {
        let (name, all) = (urn.type_token(), &self.schemas.resources);
        let Some(schema) = all.get(name) else {
            let is_data = self.schemas.data_sources.contains_key(name);
            let hint =
                if is_data { "; that is a data source, to be invoked".into() } else { suggestion(name, all.keys()) };
            return Err(Error::Invalid(format!("the provider has no resource type {name}{hint}")));
        };
        self.resources.get(name.into(), || Subject::read(name, schema).map(Arc::new))
    }

    /// Many crash if they are used before that.
    fn require_configured(&self) -> Result<()> {
        self.configured
            .load(SeqCst)
            .then_some(())
            .ok_or_else(|| Error::Invalid("the provider is not configured".into()))
    }

    /// The subject of a call that needs the provider's configuration.
    fn live_subject(&self, urn: &Urn) -> Result<Arc<Subject>> {
        self.require_configured().and_then(|()| self.subject(urn))
    }

    /// Learns what is sensitive before the provider can quote it.
    fn conform(&self, cx: &Context, subject: &Subject, given: &Map) -> Result<Map> {
        subject.fields.conform(given).inspect(|config| cx.secrets.learn(config))
    }

    fn validate(&self, cx: &Context, subject: &Subject, config: &Map) -> Result<()> {
        let (type_name, config) = (subject.name.clone(), subject.config(config)?.wire);
        let request = pb::ValidateTypeRequest { type_name, config, capabilities: capabilities(), ..Default::default() };
        diagnostics::unpack(cx, self.calls.validate_resource(cx, &request)?.diagnostics)
    }

    fn change(&self, cx: &Context, urn: &Urn, old: Option<&Resource>, news: &Map, preview: bool) -> Result<Resource> {
        let subject = self.live_subject(urn)?;
        let inputs = self.conform(cx, &subject, news)?;
        let plan = beforehand(cx, |cx| self.plan(cx, &subject, old, &inputs))?;
        if old.is_some() && plan.diff.needs_replacement() {
            // Applied as an update, it would succeed and record what is not so.
            return Err(Error::Invalid(format!("changing {} needs a new resource", plan.diff.replaces.join(", "))));
        }
        if preview || (old.is_some() && plan.diff.changes == Changes::None) {
            return Ok(subject.resource(urn, &plan.planned, &inputs));
        }
        self.apply(cx, &subject, urn, plan, &inputs)?.ok_or_else(|| Error::uncertain("it answered with no resource"))
    }

    fn import(&self, cx: &Context, subject: &Subject, id: &str) -> Result<Option<State>> {
        let request = pb::ImportRequest { type_name: subject.name.clone(), id: id.into(), ..Default::default() };
        let response = self.calls.import(cx, &request)?;
        diagnostics::unpack(cx, response.diagnostics)?;
        let mut found = response.resources.into_iter().filter(|each| each.type_name == subject.name);
        match (found.next(), found.next()) {
            (first, None) => first.map(|only| subject.decode(only.state, only.private)).transpose(),
            _ => Err(Error::failed("that id stands for several resources")),
        }
    }

    /// As many of an imported state's fields as the provider accepts together.
    fn inputs_of(&self, cx: &Context, subject: &Subject, outputs: &Map) -> Map {
        let choices: [fn(&Field) -> bool; 3] = [|field| !field.deprecated, |field| !field.computed, |_| false];
        let [most, fewer, least] = choices.map(|wanted| subject.fields.inputs_of(outputs, wanted));
        let quiet = Context { log: &drop, ..*cx };
        let is_valid = |inputs: &Map| {
            subject.fields.conform(inputs).and_then(|config| self.validate(&quiet, subject, &config)).is_ok()
        };
        [most, fewer, least.clone()].into_iter().find(is_valid).unwrap_or_else(|| {
            cx.log(
                crate::event::Severity::Warning,
                "its inputs cannot be told from its state; give them to diff and update",
            );
            least
        })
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

/// Without the nulls that conforming has added.
fn as_given(mut config: Map, given: &Map) -> Map {
    config.retain(|name, _| given.contains_key(name));
    config
}

impl Provider for TerraformProvider {
    fn capabilities(&self) -> Capabilities {
        Capabilities { secrets: true, preview: true, ..Capabilities::default() }
    }

    fn schema(&self, _: &Context, _: Option<&Package>) -> Result<String> {
        Ok(describe::describe(&self.schemas))
    }

    fn check_config(&self, cx: &Context, request: &CheckRequest) -> Result<Map> {
        let subject = Subject::read("", &self.schemas.provider)?;
        let config = self.conform(cx, &subject, &request.news)?;
        let message = pb::ValidateRequest { config: subject.config(&config)?.wire, ..Default::default() };
        diagnostics::unpack(cx, self.calls.validate_config(cx, &message)?.diagnostics)?;
        Ok(as_given(config, &request.news))
    }

    fn configure(&self, cx: &Context, request: &ConfigureRequest) -> Result<()> {
        let subject = Subject::read("", &self.schemas.provider)?;
        let message = pb::ConfigureRequest {
            terraform_version: TERRAFORM_VERSION.into(),
            config: subject.config(&self.conform(cx, &subject, &request.config)?)?.wire,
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
        let subject = self.live_subject(&request.resource.urn)?;
        Ok(self.plan(cx, &subject, Some(&request.resource), &self.conform(cx, &subject, &request.news)?)?.diff)
    }

    fn create(&self, cx: &Context, request: &CreateRequest) -> Result<Resource> {
        self.change(cx, &request.urn, None, &request.inputs, request.preview)
    }

    fn update(&self, cx: &Context, request: &UpdateRequest) -> Result<Resource> {
        require_none_ignored(&request.ignore_changes)?;
        self.change(cx, &request.resource.urn, Some(&request.resource), &request.news, request.preview)
    }

    fn read(&self, cx: &Context, old: &Resource) -> Result<Option<Resource>> {
        let (subject, importing) = (self.live_subject(&old.urn)?, old.outputs.is_empty() && old.private.is_empty());
        let prior = if importing { self.import(cx, &subject, &old.id)? } else { Some(self.prior(cx, &subject, old)?) };
        let Some(State { wire, private, .. }) = prior.filter(|prior| prior.value != Value::Null) else {
            return Ok(None);
        };
        let request = pb::ReadRequest { type_name: subject.name.clone(), state: wire, private, ..Default::default() };
        let response = self.calls.read(cx, &request)?;
        let found = subject
            .decode(response.state, response.private)
            .map(|state| (state.value != Value::Null).then(|| subject.resource(&old.urn, &state, &old.outputs)));
        found.iter().flatten().for_each(|found| cx.secrets.learn(&found.outputs));
        let mut found = diagnostics::unpack(cx, response.diagnostics).and(found)?;
        if let Some(found) = found.as_mut().filter(|_| importing && old.inputs.is_empty()) {
            found.inputs = self.inputs_of(cx, &subject, &found.outputs);
        }
        Ok(found)
    }

    fn delete(&self, cx: &Context, DeleteRequest { resource: old, .. }: &DeleteRequest) -> Result<()> {
        let subject = self.live_subject(&old.urn)?;
        let plan = beforehand(cx, |cx| self.plan_delete(cx, &subject, old))?;
        self.apply(cx, &subject, &old.urn, plan, &old.outputs).map(drop)
    }

    fn invoke(&self, cx: &Context, request: &InvokeRequest) -> Result<Map> {
        self.invoke_token(cx, request)
    }

    fn forget_write_only(&self, urn: &Urn, inputs: &mut Map) {
        if let Ok(subject) = self.subject(urn) {
            subject.fields.forget_write_only(inputs);
            inputs.retain(|name, _| !subject.fields.0.get(name).is_some_and(|field| field.write_only));
        }
    }

    fn cancel(&self, cx: &Context) -> Result<()> {
        let error = self.calls.stop(cx, &Empty::new())?.error;
        if error.is_empty() { Ok(()) } else { Err(Error::failed(error)) }
    }
}
