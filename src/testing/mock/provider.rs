//! The [`Provider`] side of a [`MockProvider`].

use std::collections::btree_map::Entry;
use std::sync::atomic::Ordering;

use super::faults::{Ending, MockCall, Operation};
use super::shape::Shape;
use super::{Callee, MockProvider};
use crate::error::{Error, ReplaceReason, Result};
use crate::provider::schema::{Schema, SchemaRequest};
use crate::provider::*;
use crate::resource::{Resource, Urn};
use crate::run::Context;
use crate::value::{Map, Value};

impl MockProvider {
    /// Logs a call, and applies any failure or stall that the test has prepared for it. Returns how the call is to end.
    fn enter(&self, cx: &Context, operation: Operation, token: &str, id: &str, inputs: &Map) -> Result<Ending> {
        self.0.faults.enter(cx, MockCall { operation, token: token.into(), id: id.into(), inputs: inputs.clone() })
    }

    fn next_serial(&self) -> u64 {
        self.0.serial.fetch_add(1, Ordering::Relaxed) + 1
    }

    /// Returns the resource that inputs lead to, with unknowns for what has yet to be computed, and how it differs from
    /// the old one.
    fn plan_resource(
        &self,
        shape: &Shape,
        urn: &Urn,
        old: Option<&Resource>,
        inputs: &Map,
        ignored: &[String],
    ) -> Result<(Resource, Diff)> {
        let behaviour = self.behaviour(shape);
        let mut inputs = inputs.clone();
        for (name, default) in behaviour.defaults {
            if inputs[&name].expose().is_null() {
                inputs.set(name, default);
            }
        }
        let prior = old.map(|old| old.outputs.clone()).unwrap_or_default();
        let mut state = shape.propose(&prior, &inputs, ignored)?;
        let diff = old.map(|old| shape.diff(old, &inputs, &state, &behaviour.replace_on)).unwrap_or_default();
        if diff.changes != Changes::None {
            shape.mark_computed_unknown(&mut state);
        }
        restore_marks(&prior, &mut state);
        shape.mark_secrets(&inputs, &mut state);
        Ok((Resource::new(urn, old.map_or("", |old| &old.id), state), diff))
    }

    /// Fills in the unknowns of a planned resource, and its id if it has none.
    fn complete(&self, shape: &Shape, planned: Resource, inputs: &Map) -> Result<Resource> {
        let Resource { urn, mut id, outputs: planned, .. } = planned;
        let serial = self.next_serial();
        let mut computed = match self.behaviour(shape).compute {
            Some(compute) => compute(&planned)?,
            None => Map::new(),
        };
        let computed_id = computed.remove("id");
        if id.is_empty() {
            id = match computed_id.as_ref().unwrap_or(&planned["id"]).expose() {
                chosen @ (Value::String(_) | Value::Number(_)) => chosen.to_string(),
                _ => format!("mock-id-{serial}"),
            };
        }
        if shape.has_output("id") && planned["id"].contains_unknown() {
            computed.insert("id".into(), computed_id.unwrap_or_else(|| id.clone().into()));
        }
        let mut state = planned.clone();
        shape.set_outputs(&mut state, computed)?;
        shape.invent_unknowns(&mut state, serial);
        shape.mark_secrets(&planned, &mut state);
        Ok(Resource::new(urn, id, state).with_inputs(inputs.clone()))
    }

    /// Adds a resource to the cloud, and returns the cloud's copy.
    pub(super) fn create_resource(&self, shape: &Shape, urn: &Urn, inputs: &Map) -> Result<Resource> {
        let inputs = shape.check(inputs)?;
        let (planned, _) = self.plan_resource(shape, urn, None, &inputs, &[])?;
        let resource = self.complete(shape, planned, &inputs)?;
        match self.0.resources.lock().entry(shape.key(&resource.id)) {
            Entry::Occupied(_) => Err(Error::failed(format_args!("{} already exists", resource.id))),
            Entry::Vacant(place) => Ok(place.insert(resource).clone()),
        }
    }

    /// Changes a resource in the cloud, and returns the cloud's copy.
    fn update_resource(&self, shape: &Shape, old: &Resource, inputs: &Map, ignored: &[String]) -> Result<Resource> {
        let (planned, diff) = self.plan_resource(shape, &old.urn, Some(old), inputs, ignored)?;
        if diff.needs_replacement() {
            return Err(Error::NeedsReplacement {
                urn: old.urn.clone(),
                reason: ReplaceReason::Changed(diff.replaces),
            });
        }
        let resource = self.complete(shape, planned, inputs)?;
        match self.0.resources.lock().get_mut(&shape.key(&old.id)) {
            Some(stored) => *stored = resource.clone(),
            None => return Err(Error::failed(format_args!("{} does not exist", old.id))),
        }
        Ok(resource)
    }

    /// Plans a create or an update for the host.
    fn preview(
        &self,
        cx: &Context,
        urn: &Urn,
        old: Option<&Resource>,
        inputs: &Map,
        ignored: &[String],
    ) -> Result<(Resource, Diff)> {
        let shape = self.shape(urn.type_token())?;
        let ending = self.enter(cx, Operation::Plan, shape.token(), old.map_or("", |old| &old.id), inputs)?;
        ending.answer(self.plan_resource(&shape, urn, old, inputs, ignored)?)
    }
}

/// Returns a resource as the host is told of it. It has no inputs, since the cloud's copy includes write-only ones.
fn reported(urn: &Urn, resource: Resource) -> Resource {
    Resource::new(urn, resource.id, resource.outputs)
}

impl Provider for MockProvider {
    fn capabilities(&self) -> Capabilities {
        Capabilities::default().with_secrets().with_preview()
    }

    fn conventions(&self) -> Conventions {
        self.0.schema.conventions()
    }

    fn schema(&self, _: &Context, _: Option<&Package>) -> Result<String> {
        self.0.schema.to_json()
    }

    fn typed_schema(&self, _: &Context, _: &SchemaRequest) -> Result<Schema> {
        Ok(self.0.schema.clone())
    }

    fn resolve_type(&self, _: &Context, token: &str) -> Result<String> {
        Ok(self.shape(token)?.token().into())
    }

    fn check_config(&self, _: &Context, request: &CheckRequest) -> Result<Map> {
        let mut config = request.news.clone();
        if self.conventions() == Conventions::Pulumi {
            // Pulumi adds these to a configuration, although no schema has them.
            config.retain(|key, _| key != "version" && key != "pluginDownloadURL");
        }
        let mut checked = request.news.clone();
        checked.extend(Shape::new(&self.0.schema, self.0.schema.config()?).check(&config)?);
        Ok(checked)
    }

    fn configure(&self, cx: &Context, request: &ConfigureRequest) -> Result<()> {
        self.enter(cx, Operation::Configure, "", "", &request.config)?.answer(())
    }

    fn check(&self, _: &Context, request: &CheckRequest) -> Result<Map> {
        self.shape(request.urn.type_token())?.check(&request.news)
    }

    fn diff(&self, cx: &Context, request: &DiffRequest) -> Result<Diff> {
        let (_, diff) =
            self.preview(cx, &request.resource.urn, Some(&request.resource), &request.news, &request.ignore_changes)?;
        Ok(diff)
    }

    fn plan(&self, cx: &Context, request: &PlanRequest) -> Result<Planned> {
        let old = request.resource.as_ref();
        let Some(inputs) = &request.inputs else {
            // A request with no inputs plans a delete.
            let shape = self.shape(request.urn.type_token())?;
            let (id, inputs) = old.map(|old| (old.id.clone(), old.inputs.clone())).unwrap_or_default();
            return self.enter(cx, Operation::Plan, shape.token(), &id, &inputs)?.answer(Planned::default());
        };
        let (after, diff) = self.preview(cx, &request.urn, old, inputs, &request.ignore_changes)?;
        // A real Pulumi provider does not say what the state will be.
        let after = if self.conventions() == Conventions::Terraform { Some(after) } else { None };
        Ok(Planned { diff, after, ..Planned::default() })
    }

    fn create(&self, cx: &Context, request: &CreateRequest) -> Result<Resource> {
        let CreateRequest { urn, inputs, .. } = request;
        if request.preview {
            return Ok(self.preview(cx, urn, None, inputs, &[])?.0);
        }
        let shape = self.shape(urn.type_token())?;
        let ending = self.enter(cx, Operation::Create, shape.token(), "", inputs)?;
        ending.answer_change(reported(urn, self.create_resource(&shape, urn, inputs)?))
    }

    fn read(&self, cx: &Context, old: &Resource) -> Result<Option<Resource>> {
        let shape = self.shape(old.urn.type_token())?;
        let ending = self.enter(cx, Operation::Read, shape.token(), &old.id, &old.inputs)?;
        ending.answer(self.get(shape.token(), &old.id)?.map(|found| reported(&old.urn, found)))
    }

    fn import(&self, cx: &Context, request: &ImportRequest) -> Result<Option<Resource>> {
        let shape = self.shape(request.urn.type_token())?;
        let ending = self.enter(cx, Operation::Import, shape.token(), &request.id, &request.inputs)?;
        let Some(found) = self.get(shape.token(), &request.id)? else { return ending.answer(None) };
        let inputs = shape.infer_inputs(&found);
        ending.answer(Some(reported(&request.urn, found).with_inputs(inputs)))
    }

    fn update(&self, cx: &Context, request: &UpdateRequest) -> Result<Resource> {
        let UpdateRequest { resource: old, news, .. } = request;
        if request.preview {
            return Ok(self.preview(cx, &old.urn, Some(old), news, &request.ignore_changes)?.0);
        }
        let shape = self.shape(old.urn.type_token())?;
        let ending = self.enter(cx, Operation::Update, shape.token(), &old.id, news)?;
        ending.answer_change(reported(&old.urn, self.update_resource(&shape, old, news, &request.ignore_changes)?))
    }

    fn delete(&self, cx: &Context, request: &DeleteRequest) -> Result<()> {
        let old = &request.resource;
        let shape = self.shape(old.urn.type_token())?;
        let ending = self.enter(cx, Operation::Delete, shape.token(), &old.id, &old.inputs)?;
        self.0.resources.lock().remove(&shape.key(&old.id));
        ending.answer(())
    }

    fn invoke(&self, cx: &Context, request: &InvokeRequest) -> Result<Map> {
        let (callee, shape) = self.callee(&request.token)?;
        let args = shape.check(&request.args)?;
        let ending = self.enter(cx, Operation::Invoke, shape.token(), "", &args)?;
        let answer = self.0.answers.lock().get(&(callee, shape.token().into())).cloned();
        let answer =
            answer.ok_or_else(|| Error::failed("the mock has no answer for it; give one with MockProvider::answer"))?;

        let mut results = shape.propose(&Map::new(), &args, &[])?;
        results.retain(|name, _| shape.has_output(name));
        shape.mark_computed_unknown(&mut results);
        shape.set_outputs(&mut results, answer(&args)?)?;
        shape.invent_unknowns(&mut results, self.next_serial());
        shape.mark_secrets(&args, &mut results);
        let is_terraform_function = callee == Callee::Function && self.conventions() == Conventions::Terraform;
        if is_terraform_function && args.values().any(Value::contains_secret) {
            for result in results.values_mut() {
                result.mark_secret();
            }
        }
        ending.answer(results)
    }

    fn forget_write_only(&self, urn: &Urn, inputs: &mut Map) {
        if let Ok(shape) = self.shape(urn.type_token()) {
            shape.remove_write_only(inputs);
        }
    }
}
