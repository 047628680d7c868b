//! One request on its way to a provider, and what it takes to check and mark the answer.

use std::borrow::Cow;

use super::marks::{lower, mark_by_key, needs_lowering};
use super::requests::Request;
use super::{Capabilities, Deployment, Diff};
use crate::error::{Error, Result};
use crate::formats::{Survey, check_depth};
use crate::resource::Resource;
use crate::run::Context;
use crate::secrets::{SecretScope, Secrets, unmark_internal_copies, without_controls};
use crate::value::{Map, Value};

pub(super) struct Exchange<'a, R: Request> {
    original: &'a R,
    /// The request as the provider gets it.
    pub(super) request: Cow<'a, R>,
    /// Secrets were taken out of the request.
    unwrapped: bool,
    /// Lowering may turn a reference into one.
    may_have_unknown: bool,
    sent_secrets: Secrets,
    secrets: &'a SecretScope,
}

impl<'a, R: Request> Exchange<'a, R> {
    pub(super) fn new(cx: &Context<'a>, original: &'a R, accepted: Capabilities) -> Result<Self> {
        let survey = Survey::of(original.maps())?;
        let sent_secrets =
            if survey.has_secret || survey.has_code { Secrets::of(original.maps()) } else { Secrets::default() };
        if let Some(urn) = original.urn()
            && urn.has_secret_name()
        {
            sent_secrets.learn_text(urn.name());
        }
        cx.secrets.learn_all(&sent_secrets);
        if let Some(old) = original.resource()
            && old.secret_id
        {
            cx.secrets.learn_text(&old.id);
        }

        let mut request = Cow::Borrowed(original);
        if survey.has_secret && accepted.secrets && original.maps().any(Map::has_internal_secret) {
            unmark_internal_copies(&mut Vec::from_iter(request.to_mut().maps_mut()), cx.secrets.config());
        }
        let is_refused = |value: &Value| value.any(&|inner| needs_lowering(inner, accepted));
        if (survey.has_secret || survey.has_link) && original.maps().flat_map(Map::values).any(is_refused) {
            for map in request.to_mut().maps_mut() {
                lower(map, accepted);
            }
        }
        Ok(Exchange {
            original,
            request,
            unwrapped: survey.has_secret && !accepted.secrets,
            may_have_unknown: survey.has_unknown || survey.has_link,
            sent_secrets,
            secrets: cx.secrets,
        })
    }

    /// Whether a text holds a secret of the request, or of the provider's configuration.
    fn is_copy(&self, text: &str) -> bool {
        self.sent_secrets.is_in(text) || self.secrets.config().is_in(text)
    }

    pub(super) fn require_known(&self) -> Result<()> {
        match self.request.maps().filter(|_| self.may_have_unknown).find_map(first_unknown) {
            Some(key) => Err(Error::Invalid(format!("\"{key}\" holds an unknown, which only a preview can take"))),
            None => Ok(()),
        }
    }

    /// Copies are looked for even if the provider accepts secrets, because real ones then drop the mark.
    fn mark(&self, result: &mut Map) {
        if self.unwrapped {
            self.original.maps().for_each(|sent| mark_by_key(sent, result));
        }
        self.sent_secrets.mark_copies(result);
        self.secrets.config().mark_copies(result);
        self.secrets.learn(result);
    }

    /// A function's results share no keys with its arguments, so any of them may come from a secret.
    pub(super) fn function_result(&self, mut result: Map) -> Map {
        if self.unwrapped {
            result.values_mut().for_each(Value::mark_secret);
        }
        self.marked(result)
    }

    pub(super) fn known_function_result(&self, result: Map) -> Result<Map> {
        let Survey { has_secret, has_code, has_unknown, .. } = Survey::of([&result])?;
        if !(has_secret || has_code || has_unknown || self.unwrapped)
            && self.sent_secrets.is_empty()
            && self.secrets.config().is_empty()
        {
            return Ok(result);
        }
        match first_unknown(&result) {
            Some(key) => Err(Error::failed(format_args!("it answered with an unknown in \"{key}\""))),
            None => Ok(self.function_result(result)),
        }
    }

    /// Marks a resource that came back, and gives it these inputs if it has none.
    pub(super) fn complete(&self, resource: &mut Resource, inputs: &Map) {
        self.mark(&mut resource.outputs);
        if resource.inputs.is_empty() {
            resource.inputs = inputs.clone()
        } else {
            self.mark(&mut resource.inputs)
        }
        resource.secret_id |= self.is_copy(&resource.id)
            || Secrets::of([&resource.inputs, &resource.outputs]).is_in(&resource.id)
            || self.original.resource().is_some_and(|old| old.secret_id);
        if let Some(urn) = self.original.urn()
            && resource.urn == *urn
        {
            // A URN that has been over the wire no longer knows whether its name is secret.
            resource.urn = urn.clone();
        }
    }

    pub(super) fn complete_partial(&self, mut error: Error, inputs: &Map) -> Error {
        if let Error::Failed(failure) = &mut error
            && let Some(partial) = &mut failure.partial
        {
            partial.outputs.retain(|_, value| !value.contains_unknown());
            // Saying nothing of the state does not mean that there is none.
            if let Some(old) = self.original.resource().filter(|_| partial.outputs.is_empty()) {
                (partial.outputs, partial.private) = (old.outputs.clone(), old.private.clone());
            }
            self.complete(partial, inputs);
        }
        error
    }

    /// Finishes a create, update or read. A resource with unusable outputs still exists, so the error carries it.
    pub(super) fn resource(
        &self,
        answer: Result<Resource>,
        preview: bool,
        news: &Map,
        on_failure: &Map,
    ) -> Result<Resource> {
        let checked = answer.and_then(|resource| match first_unknown(&resource.outputs) {
            _ if preview => Ok(resource),
            _ if resource.id.is_empty() => Err(Error::uncertain("it answered with no id")),
            Some(key) => Err(Error::with_partial(format!("it answered with an unknown in \"{key}\""), resource)),
            None => Ok(resource),
        });
        let mut resource = checked.map_err(|error| self.complete_partial(error, on_failure))?;
        self.complete(&mut resource, news);
        Ok(resource)
    }

    /// A path may have a secret for one of its keys.
    pub(super) fn diff(&self, mut diff: Diff) -> Diff {
        let mask = |path: String| {
            if self.secrets.is_in(&path) { self.secrets.scrub(&path) } else { without_controls(&path).into() }
        };
        for paths in [&mut diff.changed, &mut diff.replaces, &mut diff.stables] {
            *paths = paths.drain(..).map(mask).collect();
        }
        Diff {
            detailed: diff.detailed.map(|all| all.into_iter().map(|(path, each)| (mask(path), each)).collect()),
            ..diff
        }
    }

    pub(super) fn marked(&self, mut result: Map) -> Map {
        self.mark(&mut result);
        result
    }

    pub(super) fn learn_deployment(&self, deployment: &Deployment) -> Result<()> {
        check_depth(&deployment.config)?;
        self.sent_secrets.learn(&deployment.config);
        self.secrets.learn_all(&self.sent_secrets);
        Ok(())
    }
}

fn first_unknown(map: &Map) -> Option<String> {
    map.iter().find(|(_, value)| value.contains_unknown()).map(|(key, _)| key.clone())
}
