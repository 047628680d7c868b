//! The adapter's rules for the calls about resources.

use super::{Adapter, implemented};
use crate::error::{Error, Result};
use crate::event::Severity;
use crate::provider::exchange::{Answer, Exchange, first_unknown};
use crate::provider::marks::mark_by_key;
use crate::provider::request_parts::Request;
use crate::provider::requests::*;
use crate::provider::{Diff, PlanRequest, Planned, Sink};
use crate::resource::{Resource, Urn};
use crate::run::Context;
use crate::value::{Map, dynamic_code};

impl Adapter {
    /// Returns the inputs without the write-only ones, which a resource must not keep.
    pub(crate) fn storable(&self, urn: &Urn, inputs: &Map) -> Map {
        let mut kept = inputs.clone();
        self.provider.forget_write_only(urn, &mut kept);
        kept
    }

    pub(crate) fn check(&self, cx: &Context, request: &CheckRequest) -> Result<Map> {
        let exchange = self.exchange(cx, request)?;
        if self.config_is_unknown() {
            return Ok(request.news.clone());
        }
        if dynamic_code::is_unknown(&request.news) {
            // A preview cannot tell which dynamic provider the resource will have, so the old one answers for it.
            let mut inputs = match dynamic_code::with_old(&request.news, &[&request.olds]) {
                Some(news) => self.check(cx, &CheckRequest { news, ..request.clone() })?,
                None => request.news.clone(),
            };
            dynamic_code::set(&mut inputs, request.news[dynamic_code::key()].clone());
            return Ok(inputs);
        }
        let checked = implemented(self.provider.check(&cx.about(&request.urn), &exchange.request))?;
        if let Some(inputs) = &checked {
            self.observe("Check", inputs);
        }
        Ok(checked.unwrap_or_else(|| request.news.clone()).marked(&exchange))
    }

    pub(crate) fn diff(&self, cx: &Context, request: &DiffRequest) -> Result<Diff> {
        let exchange = self.exchange(cx, request)?;
        let old = &request.resource;
        let cx = cx.about(&old.urn);
        if self.config_is_unknown() {
            cx.log(Severity::Warning, "the provider cannot compare this resource while its configuration is unknown");
            return Ok(Diff::default());
        }
        if dynamic_code::is_unknown(&request.news) {
            // As in `check`, the old dynamic provider answers.
            return match dynamic_code::with_old(&request.news, &[&old.inputs, &old.outputs]) {
                Some(news) => self.diff(&cx, &DiffRequest { news, ..request.clone() }),
                None => Ok(Diff::default()),
            };
        }
        let diff = implemented(self.provider.diff(&cx, &exchange.request))?.unwrap_or_default();
        Ok(diff.marked(&exchange))
    }

    pub(crate) fn plan(&self, cx: &Context, request: &PlanRequest) -> Result<Planned> {
        let exchange = self.exchange(cx, request)?;
        if self.config_is_unknown() {
            return self.plan_by_diff(cx, request);
        }
        let Some(mut planned) = implemented(self.provider.plan(&cx.about(&request.urn), &exchange.request))? else {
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

    /// Plans for a provider that has no call for that. A create or delete is taken to be possible.
    fn plan_by_diff(&self, cx: &Context, request: &PlanRequest) -> Result<Planned> {
        let (Some(resource), Some(inputs)) = (&request.resource, &request.inputs) else {
            return Ok(Planned::default());
        };
        let mut comparison = DiffRequest::new(resource.clone(), inputs.clone());
        comparison.ignore_changes.clone_from(&request.ignore_changes);
        Ok(Planned { diff: self.diff(cx, &comparison)?, ..Planned::default() })
    }

    /// A provider that does not know of previews would really carry one out, so it is sent none.
    fn can_preview(&self) -> bool {
        self.capabilities().preview && !self.config_is_unknown()
    }

    /// A real change needs the configuration and all of the request to be known.
    fn require_all_known<R: Request>(&self, exchange: &Exchange<'_, R>) -> Result<()> {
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
            self.observed("Create", self.provider.create(&cx.about(&request.urn), &exchange.request))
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
        let Some(mut answer) = self.provider.read(&cx.about(&resource.urn), &exchange.request).transpose() else {
            return Ok(None);
        };
        if let Ok(found) = &mut answer {
            self.observe("Read", &found.outputs);
            // What was secret stays so, even if it has changed and the provider has dropped the mark.
            mark_by_key(&resource.outputs, &mut found.outputs);
        }
        exchange.complete_answer(answer.and_then(require_usable), &resource.inputs, &resource.inputs).map(Some)
    }

    pub(crate) fn import(&self, cx: &Context, request: &ImportRequest) -> Result<Option<Resource>> {
        let exchange = self.exchange(cx, request)?;
        self.require_all_known(&exchange)?;
        let Some(answer) = self.provider.import(&cx.about(&request.urn), &exchange.request).transpose() else {
            return Ok(None);
        };
        // An answer with no inputs is not given any, since the caller has to know that the provider inferred none.
        exchange.complete_answer(answer.and_then(require_usable), &Map::new(), &Map::new()).map(Some)
    }

    pub(crate) fn list(&self, cx: &Context, request: &ListRequest, sink: Sink<Listed>) -> Result<ListEnd> {
        let exchange = self.exchange(cx, request)?;
        if self.config_is_unknown() {
            return Ok(ListEnd::Unknown);
        }
        self.provider.list(cx, &exchange.request, sink)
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
            let answer = self.observed("Update", self.provider.update(&cx.about(&old.urn), &exchange.request));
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
        let answer = self.provider.delete(&cx.about(&request.resource.urn), &exchange.request);
        answer.map_err(|error| exchange.complete_partial(error, &request.resource.inputs))
    }

    fn observed(&self, call: &'static str, answer: Result<Resource>) -> Result<Resource> {
        if let Ok(resource) = &answer {
            self.observe(call, &resource.outputs);
        }
        answer
    }
}

/// Refuses a real resource that has no id, or has an unknown output. One with an unknown exists, so the error carries it.
fn require_usable(resource: Resource) -> Result<Resource> {
    if resource.id.is_empty() {
        return Err(Error::uncertain("it answered with no id"));
    }
    match first_unknown(&resource.outputs) {
        Some(key) => Err(Error::with_partial(format!("it answered with an unknown in \"{key}\""), resource)),
        None => Ok(resource),
    }
}

/// Python's and Node's dynamic providers answer with no outputs if the user's class has no `update`. Nothing has
/// changed then, and its `delete` still needs the old ones.
fn keep_dynamic_outputs(old: &Resource, mut updated: Resource) -> Resource {
    if dynamic_code::get(&updated.outputs).is_some() && !updated.has_public_outputs() {
        let own = std::mem::replace(&mut updated.outputs, old.outputs.clone());
        updated.outputs.extend(own);
    }
    updated
}
