//! The adapter's rules for the calls about resources.

use std::path::Path;

use super::{Adapter, none_if_unimplemented};
use crate::error::{Error, Result};
use crate::event::Severity;
use crate::provider::exchange::{Answer, Exchange, first_key_with_unknown};
use crate::provider::marks::mark_by_key;
use crate::provider::request_parts::Request;
use crate::provider::requests::*;
use crate::provider::{Diff, PlanRequest, Planned, Sink};
use crate::resource::{Resource, Urn};
use crate::run::Context;
use crate::secrets::Crossing;
use crate::value::{Map, dynamic_code};

impl Adapter {
    /// Returns the inputs without the write-only ones, which a resource must not keep.
    pub(crate) fn storable(&self, urn: &Urn, inputs: &Map) -> Map {
        let mut kept = inputs.clone();
        self.provider.forget_write_only(urn, &mut kept);
        kept
    }

    /// Reads and hashes the contents of the assets in `inputs`. Relative paths start in `directory`.
    pub(crate) fn hash_assets(&self, cx: &Context, inputs: &mut Map, directory: &Path) -> Result<()> {
        // An error may quote a secret path.
        cx.secrets.learn([Crossing::Properties(inputs)]);
        for value in inputs.values_mut() {
            value.hash_contents(directory, &|| cx.check())?;
        }
        Ok(())
    }

    pub(crate) fn check(&self, cx: &Context, request: &CheckRequest) -> Result<Map> {
        let exchange = self.exchange(cx, request)?;
        if self.config_is_unknown() {
            return Ok(request.news.clone());
        }
        if dynamic_code::is_unknown(&request.news) {
            // In this preview, the code of the resource's dynamic provider is unknown. So check the inputs with its old
            // code, and then put the unknown back.
            let mut inputs = match dynamic_code::with_old(&request.news, &[&request.olds]) {
                Some(news) => self.check(cx, &CheckRequest { news, ..request.clone() })?,
                None => request.news.clone(),
            };
            dynamic_code::set(&mut inputs, request.news[dynamic_code::key()].clone());
            return Ok(inputs);
        }
        let checked = none_if_unimplemented(self.provider.check(&cx.for_resource(&request.urn), &exchange.request))?;
        if let Some(inputs) = &checked {
            self.observe("Check", inputs);
        }
        Ok(checked.unwrap_or_else(|| request.news.clone()).marked(&exchange))
    }

    pub(crate) fn diff(&self, cx: &Context, request: &DiffRequest) -> Result<Diff> {
        let exchange = self.exchange(cx, request)?;
        let old = &request.resource;
        let cx = cx.for_resource(&old.urn);
        if self.config_is_unknown() {
            cx.log(Severity::Warning, "the provider cannot compare this resource while its configuration is unknown");
            return Ok(Diff::default());
        }
        if dynamic_code::is_unknown(&request.news) {
            // As in `check`, the dynamic provider's old code stands in for the unknown one.
            return match dynamic_code::with_old(&request.news, &[&old.inputs, &old.outputs]) {
                Some(news) => self.diff(&cx, &DiffRequest { news, ..request.clone() }),
                None => Ok(Diff::default()),
            };
        }
        let diff = none_if_unimplemented(self.provider.diff(&cx, &exchange.request))?.unwrap_or_default();
        Ok(diff.marked(&exchange))
    }

    pub(crate) fn plan(&self, cx: &Context, request: &PlanRequest) -> Result<Planned> {
        let exchange = self.exchange(cx, request)?;
        if self.config_is_unknown() {
            return self.plan_by_diff(cx, request);
        }
        let answer = self.provider.plan(&cx.for_resource(&request.urn), &exchange.request);
        let Some(mut planned) = none_if_unimplemented(answer)? else {
            return self.plan_by_diff(cx, request);
        };
        planned.diff = planned.diff.marked(&exchange);
        if let (Some(before), Some(given)) = (&mut planned.before, &request.resource) {
            exchange.complete(before, &given.inputs);
        }
        if let (Some(after), Some(inputs)) = (&mut planned.after, &request.inputs) {
            exchange.complete(after, &self.storable(&request.urn, inputs));
        }
        Ok(planned)
    }

    /// Plans with Diff, for a provider that has no Plan call. A create or delete is assumed to be possible.
    fn plan_by_diff(&self, cx: &Context, request: &PlanRequest) -> Result<Planned> {
        let (Some(resource), Some(inputs)) = (&request.resource, &request.inputs) else {
            return Ok(Planned::default());
        };
        let mut comparison = DiffRequest::new(resource.clone(), inputs.clone());
        comparison.ignore_changes.clone_from(&request.ignore_changes);
        Ok(Planned { diff: self.diff(cx, &comparison)?, ..Planned::default() })
    }

    /// Whether the provider may be sent a preview. One that does not support previews would make the change for real.
    fn can_preview(&self) -> bool {
        self.capabilities().preview && !self.config_is_unknown()
    }

    /// Fails if the configuration or the request holds an unknown. Only a preview may.
    pub(super) fn require_all_known<R: Request>(&self, exchange: &Exchange<'_, R>) -> Result<()> {
        self.require_known_config()?;
        exchange.require_known()
    }

    pub(crate) fn create(&self, cx: &Context, request: &CreateRequest) -> Result<Resource> {
        let exchange = self.exchange(cx, request)?;
        if !request.preview {
            self.require_all_known(&exchange)?;
        }
        let mut answer = if request.preview && !self.can_preview() {
            Ok(Resource::new(&request.urn, "", request.inputs.clone()))
        } else {
            self.observed("Create", self.provider.create(&cx.for_resource(&request.urn), &exchange.request))
        };
        if !request.preview {
            answer = answer.and_then(require_usable);
        }
        let inputs = self.storable(&request.urn, &request.inputs);
        exchange.complete_answer(answer, &inputs, &inputs)
    }

    pub(crate) fn read(&self, cx: &Context, resource: &Resource) -> Result<Option<Resource>> {
        let exchange = self.exchange(cx, resource)?;
        if self.config_is_unknown() {
            return Ok(Some(resource.clone()));
        }
        exchange.require_known()?;
        let answer = self.provider.read(&cx.for_resource(&resource.urn), &exchange.request);
        let Some(mut answer) = answer.transpose() else {
            return Ok(None);
        };
        if let Ok(found) = &mut answer {
            self.observe("Read", &found.outputs);
            // An output that was secret stays secret, even if its value has changed and the provider has dropped the
            // mark.
            mark_by_key(&resource.outputs, &mut found.outputs);
        }
        exchange.complete_answer(answer.and_then(require_usable), &resource.inputs, &resource.inputs).map(Some)
    }

    pub(crate) fn import(&self, cx: &Context, request: &ImportRequest) -> Result<Option<Resource>> {
        let exchange = self.exchange(cx, request)?;
        self.require_all_known(&exchange)?;
        let cx = cx.for_resource(&request.urn);
        let answer = match request.identity {
            Some(_) => self.provider.import_by_identity(&cx, &exchange.request),
            None => self.provider.import(&cx, &exchange.request),
        };
        let Some(answer) = answer.transpose() else { return Ok(None) };
        // The maps are empty so that missing inputs are not filled in. The caller has to see that none were inferred.
        exchange.complete_answer(answer.and_then(require_usable), &Map::new(), &Map::new()).map(Some)
    }

    pub(crate) fn move_resource(&self, cx: &Context, request: &MoveRequest) -> Result<Option<Resource>> {
        let exchange = self.exchange(cx, request)?;
        self.require_all_known(&exchange)?;
        let Some(mut moved) = self.provider.move_resource(&cx.for_resource(&request.urn), &exchange.request)? else {
            return Ok(None);
        };
        mark_by_key(&request.source.outputs, &mut moved.outputs);
        exchange.complete_answer(require_usable(moved), &Map::new(), &Map::new()).map(Some)
    }

    pub(crate) fn list(&self, cx: &Context, request: &ListRequest, sink: Sink<Listed>) -> Result<ListEnd> {
        let exchange = self.exchange(cx, request)?;
        if self.config_is_unknown() {
            return Ok(ListEnd::Unknown);
        }
        self.provider.list(cx, &exchange.request, &mut |listed| {
            sink(Listed { identity: listed.identity.map(|identity| identity.marked(&exchange)), ..listed })
        })
    }

    pub(crate) fn update(&self, cx: &Context, request: &UpdateRequest) -> Result<Resource> {
        let exchange = self.exchange(cx, request)?;
        let old = &request.resource;
        if !request.preview {
            self.require_all_known(&exchange)?;
        }
        let mut answer = if request.preview && !self.can_preview() {
            Ok(Resource { inputs: Map::new(), outputs: request.news.clone(), ..old.clone() })
        } else {
            let answer = self.observed("Update", self.provider.update(&cx.for_resource(&old.urn), &exchange.request));
            answer.map(|updated| keep_dynamic_outputs(old, updated))
        };
        if !request.preview {
            answer = answer.and_then(require_usable);
        }
        exchange.complete_answer(answer, &self.storable(&old.urn, &request.news), &old.inputs)
    }

    pub(crate) fn delete(&self, cx: &Context, request: &DeleteRequest) -> Result<()> {
        let exchange = self.exchange(cx, request)?;
        self.require_all_known(&exchange)?;
        let answer = self.provider.delete(&cx.for_resource(&request.resource.urn), &exchange.request);
        answer.map_err(|error| exchange.complete_partial(error, &request.resource.inputs))
    }

    /// Shows the outputs in an answer to the observer, and returns the answer.
    fn observed(&self, call: &'static str, answer: Result<Resource>) -> Result<Resource> {
        if let Ok(resource) = &answer {
            self.observe(call, &resource.outputs);
        }
        answer
    }
}

/// Fails if a real resource has no id, or has an unknown output. In the second case the resource exists, so the error
/// carries it as partial state.
fn require_usable(resource: Resource) -> Result<Resource> {
    if resource.id.is_empty() {
        return Err(Error::uncertain("it answered with no id"));
    }
    match first_key_with_unknown(&resource.outputs) {
        Some(key) => Err(Error::with_partial(format!("it answered with an unknown in \"{key}\""), resource)),
        None => Ok(resource),
    }
}

/// Keeps the old outputs if a dynamic provider's update returned none. Python's and Node's do that when the user's
/// class has no `update` method. Nothing has changed then, and `delete` still needs the old outputs.
fn keep_dynamic_outputs(old: &Resource, mut updated: Resource) -> Resource {
    if dynamic_code::get(&updated.outputs).is_some() && !updated.has_public_outputs() {
        let returned = std::mem::replace(&mut updated.outputs, old.outputs.clone());
        updated.outputs.extend(returned);
    }
    updated
}
