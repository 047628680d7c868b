//! One call to a provider: fits the request to the provider's capabilities, and remembers its secrets in order to mark
//! them in the answer.

use std::borrow::Cow;
use std::collections::BTreeMap;

use super::marks::{is_unaccepted, mark_by_key, simplify_unaccepted};
use super::request_parts::Request;
use super::{Capabilities, Change, Diff, PropertyDiff};
use crate::error::{Error, Result};
use crate::formats::{Survey, check_depth};
use crate::resource::Resource;
use crate::run::Context;
use crate::secrets::{Crossing, SecretScope, Secrets, unmark_internal_copies, without_controls};
use crate::value::{Map, Value};

/// One request to a provider, and the secrets that it held.
pub(crate) struct Exchange<'a, R: Request> {
    /// The request as the caller made it.
    original: &'a R,
    /// The request as the provider gets it.
    pub(super) request: Cow<'a, R>,
    /// Whether the request had secret marks that the provider did not get.
    marks_removed: bool,
    /// Whether the request has an unknown, or a reference that simplifying may have turned into one.
    may_have_unknown: bool,
    /// The secrets in this request.
    sent_secrets: Secrets,
    /// The secrets of the run and of the provider's configuration.
    secrets: &'a SecretScope,
}

impl<'a, R: Request> Exchange<'a, R> {
    /// Learns the secrets in a request, and simplifies the values that the provider does not accept. The request is
    /// copied only if it has to change.
    pub(super) fn new(cx: &Context<'a>, original: &'a R, accepted: Capabilities) -> Result<Self> {
        let survey = Survey::of(original.maps())?;
        let mut crossings = Vec::new();
        if survey.has_secret || survey.has_code {
            crossings.extend(original.maps().map(Crossing::Properties));
        }
        if let Some(companion) = original.companion() {
            check_depth(companion)?;
            crossings.push(Crossing::Properties(companion));
        }
        let names = [original.urn().map(Crossing::Urn), original.resource().map(Crossing::IdOf)];
        let sent_secrets = cx.secrets.learn(crossings.into_iter().chain(names.into_iter().flatten()));

        let mut request = Cow::Borrowed(original);
        if survey.has_secret && accepted.secrets && original.maps().any(Map::has_internal_secret) {
            unmark_internal_copies(&mut Vec::from_iter(request.to_mut().maps_mut()), cx.secrets.config());
        }
        let has_unaccepted_value = |value: &Value| value.any(&|inner| is_unaccepted(inner, accepted));
        if (survey.has_secret || survey.has_link) && original.maps().flat_map(Map::values).any(has_unaccepted_value) {
            for map in request.to_mut().maps_mut() {
                simplify_unaccepted(map, accepted);
            }
        }
        Ok(Exchange {
            original,
            request,
            marks_removed: survey.has_secret && !accepted.secrets,
            may_have_unknown: survey.has_unknown || survey.has_link,
            sent_secrets,
            secrets: cx.secrets,
        })
    }

    /// Whether a text holds a secret of the request, or of the provider's configuration.
    fn contains_sent_secret(&self, text: &str) -> bool {
        self.sent_secrets.is_in(text) || self.secrets.config().is_in(text)
    }

    /// Fails if the request holds an unknown.
    pub(super) fn require_known(&self) -> Result<()> {
        if self.may_have_unknown
            && let Some(key) = self.request.maps().find_map(first_key_with_unknown)
        {
            return Err(Error::Invalid(format!("\"{key}\" holds an unknown, which only a preview can take")));
        }
        Ok(())
    }

    /// Marks the secrets in a result, and learns them. It looks for copies of secrets even if the provider accepts
    /// secret marks, because real providers still drop them.
    fn mark(&self, result: &mut Map) {
        if self.marks_removed {
            for sent in self.original.maps() {
                mark_by_key(sent, result);
            }
        }
        self.sent_secrets.mark_copies(result);
        self.secrets.config().mark_copies(result);
        self.secrets.learn([Crossing::Properties(result)]);
    }

    /// Marks the secrets in a function's result. If the provider got secrets without their marks, every value is
    /// marked: a result shares no keys with the arguments, so any value may come from a secret.
    pub(super) fn mark_function_result(&self, mut result: Map) -> Map {
        if self.marks_removed {
            for value in result.values_mut() {
                value.mark_secret();
            }
        }
        result.marked(self)
    }

    /// Like `mark_function_result`, but fails if the result holds an unknown.
    pub(super) fn mark_known_function_result(&self, result: Map) -> Result<Map> {
        let Survey { has_secret, has_code, has_unknown, .. } = Survey::of([&result])?;
        let result_is_plain = !(has_secret || has_code || has_unknown);
        let no_secret_was_sent =
            !self.marks_removed && self.sent_secrets.is_empty() && self.secrets.config().is_empty();
        if result_is_plain && no_secret_was_sent {
            return Ok(result);
        }
        match first_key_with_unknown(&result) {
            Some(key) => Err(Error::failed(format_args!("it answered with an unknown in \"{key}\""))),
            None => Ok(self.mark_function_result(result)),
        }
    }

    /// Marks the secrets in a resource that the provider returned, and gives it `inputs` if it has none.
    pub(super) fn complete(&self, resource: &mut Resource, inputs: &Map) {
        self.mark(&mut resource.outputs);
        if resource.inputs.is_empty() {
            resource.inputs = inputs.clone()
        } else {
            self.mark(&mut resource.inputs)
        }
        // The next Read is sent this resource, and would mark the copies of its secrets. Mark them now, so that the
        // Read changes nothing.
        let resource_secrets = Secrets::of([&resource.inputs, &resource.outputs]);
        resource_secrets.mark_copies(&mut resource.outputs);
        resource.secret_id |= self.contains_sent_secret(&resource.id)
            || resource_secrets.is_in(&resource.id)
            || self.original.resource().is_some_and(|old| old.secret_id);
        if let Some(urn) = self.original.urn()
            && resource.urn == *urn
        {
            // A URN that has been over the wire no longer knows whether its name is secret.
            resource.urn = urn.clone();
        }
    }

    /// Completes the partial resource that an error carries, if it has one.
    pub(super) fn complete_partial(&self, mut error: Error, inputs: &Map) -> Error {
        if let Error::Failed(failure) = &mut error
            && let Some(partial) = &mut failure.partial
        {
            partial.outputs.retain(|_, value| !value.contains_unknown());
            // An error that reports no outputs does not mean that the resource has none.
            if partial.outputs.is_empty()
                && let Some(old) = self.original.resource()
            {
                partial.outputs = old.outputs.clone();
                partial.private = old.private.clone();
            }
            self.complete(partial, inputs);
        }
        error
    }

    /// Completes the answer to a create, update or read: its resource, or the partial one in its error.
    pub(super) fn complete_answer(
        &self,
        answer: Result<Resource>,
        inputs: &Map,
        inputs_on_failure: &Map,
    ) -> Result<Resource> {
        let mut resource = answer.map_err(|error| self.complete_partial(error, inputs_on_failure))?;
        self.complete(&mut resource, inputs);
        Ok(resource)
    }

    /// Masks a property path, since one of its keys may be a secret.
    fn mask_path(&self, path: &str) -> String {
        if self.secrets.is_in(path) { self.secrets.scrub(path) } else { without_controls(path).into() }
    }
}

/// An answer in which secrets have to be marked or masked.
pub(crate) trait Answer {
    fn marked<R: Request>(self, exchange: &Exchange<'_, R>) -> Self;
}

impl Answer for Map {
    fn marked<R: Request>(mut self, exchange: &Exchange<'_, R>) -> Map {
        exchange.mark(&mut self);
        self
    }
}

impl Answer for Diff {
    fn marked<R: Request>(mut self, exchange: &Exchange<'_, R>) -> Diff {
        for path in self.changed.iter_mut().chain(&mut self.replaces).chain(&mut self.stables) {
            *path = exchange.mask_path(path);
        }
        if let Some(detailed) = &mut self.detailed {
            let mut masked: BTreeMap<String, PropertyDiff> = BTreeMap::new();
            for (path, property) in std::mem::take(detailed) {
                // Two paths may read the same once masked. The one entry then has to stand for both.
                let merged = masked.entry(exchange.mask_path(&path)).or_insert(property);
                merged.replace |= property.replace;
                if merged.change != property.change {
                    merged.change = Change::Update;
                }
            }
            *detailed = masked;
        }
        self
    }
}

/// The first key whose value holds an unknown.
pub(super) fn first_key_with_unknown(map: &Map) -> Option<String> {
    map.iter().find(|(_, value)| value.contains_unknown()).map(|(key, _)| key.clone())
}
