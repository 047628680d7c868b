//! The generic provider. It revives the value that each call names, once for each configuration, and puts
//! `__provider` back into what that value answers. No lock is held while the user's code runs.

use std::sync::Arc;

use parking_lot::Mutex;

use super::encoding::{decode, refusal};
use super::{Registry, Settings};
use crate::error::{Error, Result, contain};
use crate::props;
use crate::provider::*;
use crate::resource::Resource;
use crate::run::Context;
use crate::secrets::Secrets;
use crate::sync::Memo;
use crate::value::{Map, Value, dynamic_code};

pub(super) struct Generic {
    registry: Registry,
    current: Mutex<Arc<Configuration>>,
}

#[derive(Default)]
struct Configuration {
    settings: Settings,
    /// By the text of `__provider`.
    revived: Memo<String, Result<Arc<Revived>>>,
}

struct Revived {
    name: String,
    provider: Box<dyn Provider>,
    encoded: Value,
    /// Those that its state holds.
    secrets: Secrets,
}

impl Generic {
    pub(super) fn new(registry: Registry) -> Generic {
        Generic { registry, current: Mutex::default() }
    }

    /// The value in the first of these that has one.
    fn revived(&self, cx: &Context, sources: &[&Map]) -> Result<Arc<Revived>> {
        let text = text_in(sources).ok_or_else(|| refusal("is missing, or is not text"))?;
        let current = self.current.lock().clone();
        let revived = current.revived.get(text.into(), || {
            let revived = contain(|| self.revive(cx, text, &current.settings)).map_err(|error| match error {
                Error::Failed(failure) => crate::Failure { uncertain: false, partial: None, ..*failure }.into(),
                other => other,
            });
            // A served provider outlives a stop, which says nothing about the next call.
            if revived.is_err() && cx.check().is_err() {
                current.revived.forget(text);
            }
            revived
        })?;
        // It may have been revived in another run.
        cx.secrets.learn_all(&revived.secrets);
        Ok(revived)
    }

    fn revive(&self, cx: &Context, text: &str, settings: &Settings) -> Result<Arc<Revived>> {
        let (name, state) = decode(text)?;
        let unregistered =
            || refusal(format!("names a provider that is not registered here, where there are {:?}", self.registry));
        let (_, revive) = self.registry.0.get(&name).ok_or_else(unregistered)?;
        let state = props! { "state": state };
        let secrets = Secrets::of([&state]);
        cx.secrets.learn_all(&secrets);
        Ok(Arc::new(Revived {
            name,
            provider: revive(cx, &state["state"], settings)?,
            encoded: Value::secret(text),
            secrets,
        }))
    }
}

fn text_in<'a>(sources: &[&'a Map]) -> Option<&'a str> {
    sources.iter().find_map(|map| dynamic_code::get(map)?.expose().as_str())
}

impl Revived {
    /// The user's types drop the marks that the `given` properties had.
    fn complete(&self, result: &mut Map, given: &Map) {
        restore_marks(given, result);
        self.secrets.mark_copies(result);
        dynamic_code::set(result, self.encoded.clone());
    }

    fn resource(&self, mut answer: Result<Resource>, urn: &crate::Urn, given: &Map) -> Result<Resource> {
        let resource = match &mut answer {
            Ok(resource) => Some(resource),
            Err(Error::Failed(failure)) => failure.partial.as_mut(),
            Err(_) => None,
        };
        if let Some(resource) = resource {
            resource.urn = urn.clone();
            resource.secret_id |= self.secrets.is_in(&resource.id);
            self.complete(&mut resource.outputs, given);
        }
        answer
    }
}

/// It has no `preview`, so the adapter never lets one reach `create` or `update`.
impl Provider for Generic {
    fn capabilities(&self) -> Capabilities {
        Capabilities { secrets: true, ..Capabilities::default() }
    }

    fn configure(&self, _: &Context, request: &ConfigureRequest) -> Result<()> {
        let (settings, mut current) = (Settings::new(request), self.current.lock());
        if current.settings != settings {
            let old = std::mem::replace(&mut *current, Arc::new(Configuration { settings, revived: Memo::default() }));
            // The user's `Drop` runs outside the lock.
            drop((current, old));
        }
        Ok(())
    }

    fn check(&self, cx: &Context, request: &CheckRequest) -> Result<Map> {
        let revived = self.revived(cx, &[&request.news])?;
        let mut inputs = revived.provider.check(cx, request)?;
        revived.complete(&mut inputs, &request.news);
        Ok(inputs)
    }

    fn diff(&self, cx: &Context, request: &DiffRequest) -> Result<Diff> {
        let (revived, old) = (self.revived(cx, &[&request.news])?, &request.resource);
        let earlier = text_in(&[&old.inputs, &old.outputs]).and_then(|text| decode(text).ok());
        if earlier.is_some_and(|(name, _)| name != revived.name) {
            // Only the kind that made it knows how to delete it.
            let keys = vec![dynamic_code::key().to_owned()];
            return Ok(Diff { changes: Changes::Some, changed: keys.clone(), replaces: keys, ..Diff::default() });
        }
        revived.provider.diff(cx, request)
    }

    fn create(&self, cx: &Context, request: &CreateRequest) -> Result<Resource> {
        let revived = self.revived(cx, &[&request.inputs])?;
        revived.resource(revived.provider.create(cx, request), &request.urn, &request.inputs)
    }

    fn update(&self, cx: &Context, request: &UpdateRequest) -> Result<Resource> {
        let revived = self.revived(cx, &[&request.news])?;
        revived.resource(revived.provider.update(cx, request), &request.resource.urn, &request.news)
    }

    // The inputs come first in these two: a change that needed no update has not reached the outputs.
    fn read(&self, cx: &Context, old: &Resource) -> Result<Option<Resource>> {
        let revived = self.revived(cx, &[&old.inputs, &old.outputs])?;
        revived
            .provider
            .read(cx, old)
            .transpose()
            .map(|found| revived.resource(found, &old.urn, &old.outputs))
            .transpose()
    }

    fn delete(&self, cx: &Context, request: &DeleteRequest) -> Result<()> {
        self.revived(cx, &[&request.resource.inputs, &request.resource.outputs])?.provider.delete(cx, request)
    }
}
