//! The generic provider, which passes each call on to the dynamic provider in the resource's `__provider`.
//!
//! It deserializes each distinct `__provider` once for each configuration, and puts `__provider` back into the results.
//! No lock is held while the user's code runs.

use std::sync::Arc;

use parking_lot::Mutex;

use super::encoding::{decode, invalid_provider};
use super::{Registry, Settings};
use crate::error::{Error, Result, catch_panic};
use crate::props;
use crate::provider::*;
use crate::resource::Resource;
use crate::run::Context;
use crate::secrets::{Crossing, Secrets};
use crate::sync::Memo;
use crate::value::{Map, Value, dynamic_code};

/// The one provider that serves every type in a [`Registry`].
pub(super) struct GenericProvider {
    registry: Registry,
    /// The latest configuration. A call that began under an earlier one keeps that alive.
    current: Mutex<Arc<Configuration>>,
}

/// One configuration, and the providers that have been configured with it.
#[derive(Default)]
struct Configuration {
    settings: Settings,
    /// The providers, by the string in `__provider`.
    loaded: Memo<String, Result<Arc<LoadedProvider>>>,
}

/// A dynamic provider that has been deserialized and configured.
struct LoadedProvider {
    /// The name that its type is registered under.
    name: String,
    provider: Box<dyn Provider>,
    /// The value of `__provider` that it came from.
    encoded: Value,
    /// The secrets in its serialized state.
    secrets: Secrets,
}

impl GenericProvider {
    pub(super) fn new(registry: Registry) -> GenericProvider {
        GenericProvider { registry, current: Mutex::default() }
    }

    /// Returns the provider in the first of `sources` that has a `__provider`, and loads it the first time.
    fn provider_in(&self, cx: &Context, sources: &[&Map]) -> Result<Arc<LoadedProvider>> {
        let text = encoded_provider_in(sources).ok_or_else(|| invalid_provider("is missing, or is not text"))?;
        let current = self.current.lock().clone();
        let loaded = current.loaded.get(text.into(), || {
            let loaded = catch_panic(|| self.load(cx, text, &current.settings)).map_err(without_effect);
            // A failure during a stop is not cached, because a served provider goes on to answer later calls.
            if loaded.is_err() && cx.check().is_err() {
                current.loaded.forget(text);
            }
            loaded
        })?;
        // It may have been loaded in another run, so this one may not know its secrets yet.
        cx.secrets.learn([Crossing::Learned(&loaded.secrets)]);
        Ok(loaded)
    }

    /// Deserializes the provider in a `__provider` string, and configures it.
    fn load(&self, cx: &Context, text: &str, settings: &Settings) -> Result<Arc<LoadedProvider>> {
        let (name, state) = decode(text)?;
        let unregistered = || {
            invalid_provider(format!(
                "names a provider that is not registered here, where there are {:?}",
                self.registry
            ))
        };
        let registration = self.registry.0.get(&name).ok_or_else(unregistered)?;
        let state = props! { "state": state };
        let secrets = cx.secrets.learn([Crossing::Properties(&state)]);
        Ok(Arc::new(LoadedProvider {
            name,
            provider: (registration.load)(cx, &state["state"], settings)?,
            encoded: Value::secret(text),
            secrets,
        }))
    }
}

/// Clears the uncertainty and partial state of an error from loading a provider. Loading touches no resource, whatever
/// `configure` returned.
fn without_effect(error: Error) -> Error {
    match error {
        Error::Failed(failure) => crate::Failure { uncertain: false, partial: None, ..*failure }.into(),
        other => other,
    }
}

/// Returns the first `__provider` among `sources` that is a string.
fn encoded_provider_in<'a>(sources: &[&'a Map]) -> Option<&'a str> {
    sources.iter().find_map(|map| dynamic_code::get(map)?.expose().as_str())
}

impl LoadedProvider {
    /// Puts back in a result what the user's types drop: `__provider`, and the secret marks. `given` is the map that
    /// the user's method was given.
    fn restore_provider_and_marks(&self, result: &mut Map, given: &Map) {
        restore_marks(given, result);
        self.secrets.mark_copies(result);
        dynamic_code::set(result, self.encoded.clone());
    }

    /// Puts back the URN, `__provider` and the secret marks in the resource that a call returned, or in the partial one
    /// in its error.
    fn restore_in_resource(&self, mut answer: Result<Resource>, urn: &crate::Urn, given: &Map) -> Result<Resource> {
        let resource = match &mut answer {
            Ok(resource) => Some(resource),
            Err(Error::Failed(failure)) => failure.partial.as_mut(),
            Err(_) => None,
        };
        if let Some(resource) = resource {
            resource.urn = urn.clone();
            resource.secret_id |= self.secrets.is_in(&resource.id);
            self.restore_provider_and_marks(&mut resource.outputs, given);
        }
        answer
    }
}

/// The generic provider does not claim the capability `preview`, so the adapter never sends a preview to `create` or
/// `update`.
impl Provider for GenericProvider {
    fn capabilities(&self) -> Capabilities {
        Capabilities { secrets: true, ..Capabilities::default() }
    }

    fn configure(&self, _: &Context, request: &ConfigureRequest) -> Result<()> {
        let settings = Settings::new(request);
        let mut current = self.current.lock();
        if current.settings != settings {
            let old = std::mem::replace(&mut *current, Arc::new(Configuration { settings, loaded: Memo::default() }));
            // Unlock first, because dropping the old providers runs the user's `Drop`.
            drop(current);
            drop(old);
        }
        Ok(())
    }

    fn check(&self, cx: &Context, request: &CheckRequest) -> Result<Map> {
        let loaded = self.provider_in(cx, &[&request.news])?;
        let mut inputs = loaded.provider.check(cx, request)?;
        loaded.restore_provider_and_marks(&mut inputs, &request.news);
        Ok(inputs)
    }

    fn diff(&self, cx: &Context, request: &DiffRequest) -> Result<Diff> {
        let loaded = self.provider_in(cx, &[&request.news])?;
        let old = &request.resource;
        let old_provider = encoded_provider_in(&[&old.inputs, &old.outputs]).and_then(|text| decode(text).ok());
        if old_provider.is_some_and(|(name, _)| name != loaded.name) {
            // The resource must be replaced, because only the type of provider that created it knows how to delete it.
            let keys = vec![dynamic_code::key().to_owned()];
            return Ok(Diff { changes: Changes::Some, changed: keys.clone(), replaces: keys, ..Diff::default() });
        }
        loaded.provider.diff(cx, request)
    }

    fn create(&self, cx: &Context, request: &CreateRequest) -> Result<Resource> {
        let loaded = self.provider_in(cx, &[&request.inputs])?;
        loaded.restore_in_resource(loaded.provider.create(cx, request), &request.urn, &request.inputs)
    }

    fn update(&self, cx: &Context, request: &UpdateRequest) -> Result<Resource> {
        let loaded = self.provider_in(cx, &[&request.news])?;
        loaded.restore_in_resource(loaded.provider.update(cx, request), &request.resource.urn, &request.news)
    }

    // Read and Delete look in the inputs first. If `__provider` changed without an update, the outputs have the old
    // one.
    fn read(&self, cx: &Context, old: &Resource) -> Result<Option<Resource>> {
        let loaded = self.provider_in(cx, &[&old.inputs, &old.outputs])?;
        let Some(found) = loaded.provider.read(cx, old).transpose() else { return Ok(None) };
        loaded.restore_in_resource(found, &old.urn, &old.outputs).map(Some)
    }

    fn delete(&self, cx: &Context, request: &DeleteRequest) -> Result<()> {
        self.provider_in(cx, &[&request.resource.inputs, &request.resource.outputs])?.provider.delete(cx, request)
    }
}
