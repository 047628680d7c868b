//! Gets the schemas of one provider process, each when a call first needs it.
//!
//! The plugin's own schema may come from the cache. If that one lacks a call's token, the process is asked after all,
//! since it may have other types than the process that filled the cache. A package's schema is never cached: its
//! parameters may be secret, or may name a file or a version that changes.

use std::collections::HashMap;
use std::sync::Arc;

use crossbeam_channel::{Receiver, Sender, never, select_biased};
use parking_lot::RwLock;

use super::PackageSchema;
use crate::error::{Error, Origin, Result};
use crate::event::Severity;
use crate::provider::Package;
use crate::provider::schema::{CacheSlot, Document, Schema, SchemaRequest};
use crate::run::Context;
use crate::sync::{self, Signal};
use crate::value::token;

/// The schemas that one provider process serves.
pub(crate) struct SchemaSource {
    cache: RwLock<CacheSlot>,
    /// The schema of the plugin itself.
    own: Arc<Slot>,
    /// The schemas of the packages that the provider was parameterized with, by name.
    packages: RwLock<HashMap<String, Arc<Slot>>>,
}

/// One schema, which may not have been fetched yet.
struct Slot {
    /// The package to ask GetSchema for, or `None` for the plugin's own schema.
    package: Option<Package>,
    schema: RwLock<Option<Arc<PackageSchema>>>,
    /// A channel with room for one message, used as a mutex while a call fetches the schema. Unlike a wait for a real
    /// mutex, a wait for this can be aborted.
    lock: Sender<()>,
    /// The other end of `lock`. Receiving the message releases the mutex.
    unlock: Receiver<()>,
}

/// Holds a slot's lock until it is dropped.
struct SlotGuard<'a>(&'a Slot);

impl SchemaSource {
    pub(crate) fn new(cache: CacheSlot) -> SchemaSource {
        SchemaSource { cache: RwLock::new(cache), own: Arc::default(), packages: RwLock::default() }
    }

    /// Must be called before the provider is parameterized. From then on, it may answer with a package's schema even
    /// when it is asked for its own.
    pub(crate) fn stop_caching(&self) {
        *self.cache.write() = CacheSlot::default();
    }

    /// Adds a package that the provider was parameterized with. Its schema is not fetched yet.
    pub(crate) fn add_package(&self, package: &Package) {
        let slot = Slot { package: Some(package.clone()), ..Slot::default() };
        self.packages.write().insert(package.name.clone(), Arc::new(slot));
    }

    /// Returns the schema of the token's package, which is empty if the provider has none. `fetch` calls GetSchema.
    ///
    /// This fails only if the call was stopped or timed out, or the provider is gone. The next call then tries again.
    pub(crate) fn get(
        &self,
        cx: &Context,
        token: &str,
        fetch: impl FnOnce(Option<&Package>) -> Result<String>,
    ) -> Result<Arc<PackageSchema>> {
        let package_name = token::serving_package(token);
        let slot = self.packages.read().get(package_name).unwrap_or(&self.own).clone();
        if let Some(schema) = slot.schema_for(token) {
            return Ok(schema);
        }
        let _locked = slot.lock(cx)?;
        if slot.schema.read().is_none()
            && let Some(document) = self.cache_for(slot.package.as_ref()).load()
        {
            *slot.schema.write() = Some(Arc::new(PackageSchema { is_cached: true, ..PackageSchema::new(document) }));
        }
        let schema = match slot.schema_for(token) {
            Some(schema) => schema,
            None => self.fill(cx, &slot, fetch(slot.package.as_ref()))?,
        };
        // A create that has waited here must not be sent after the provider was told to stop.
        require_open(cx)?;
        Ok(schema)
    }

    /// Returns the public view of a schema. Unlike [`get`](Self::get), this fails if the provider has no usable one.
    pub(crate) fn view(
        &self,
        cx: &Context,
        request: &SchemaRequest,
        fetch: impl FnOnce(Option<&Package>) -> Result<String>,
    ) -> Result<Schema> {
        let package = request.package.as_ref();
        if !request.fresh
            && let Some(document) = self.cache_for(package).load()
        {
            return Ok(Schema::of_json(document, true));
        }
        let document = Document::from_json(fetch(package)?)?;
        Ok(Schema::of_json(self.cache_for(package).store(document, cx.secrets), false))
    }

    /// Puts the result of GetSchema in a slot.
    fn fill(&self, cx: &Context, slot: &Slot, answer: Result<String>) -> Result<Arc<PackageSchema>> {
        let document = match parse_if_usable(cx, answer)? {
            Some(document) => self.cache_for(slot.package.as_ref()).store(document, cx.secrets),
            // A cached schema still knows more secrets than an empty one.
            None => slot.schema.read().as_ref().map(|cached| cached.document.clone()).unwrap_or_default(),
        };
        Ok(slot.schema.write().insert(Arc::new(PackageSchema::new(document))).clone())
    }

    fn cache_for(&self, package: Option<&Package>) -> CacheSlot {
        if package.is_some() { CacheSlot::default() } else { self.cache.read().clone() }
    }
}

/// Fails if the provider has been told to stop, or the call's deadline has passed.
///
/// A provider is also told to stop when it is closed, even though its run goes on. So the error is `Closed`, which the
/// plugin layer turns into `Stopped` if the run was stopped.
fn require_open(cx: &Context) -> Result<()> {
    match cx.check() {
        Err(Error::Stopped) => Err(Error::Closed("the provider".into())),
        result => result,
    }
}

/// Parses the result of GetSchema. A schema that is missing or unusable is `None` and no error, so that calls still work.
fn parse_if_usable(cx: &Context, answer: Result<String>) -> Result<Option<Document>> {
    let reason = match answer {
        Ok(text) if text.trim().is_empty() => return Ok(None),
        Ok(text) => match Document::from_json(text) {
            Ok(document) => return Ok(Some(document)),
            Err(error) => error.to_string(),
        },
        Err(Error::Unimplemented { .. }) => return Ok(None),
        Err(Error::Failed(failure)) => {
            // A provider that was told to stop may fail any call, which says nothing about its schema.
            require_open(cx)?;
            failure.message
        }
        Err(error) => return Err(error),
    };
    cx.log(Severity::Warning, format!("its schema cannot be read, so only what it marks itself is secret: {reason}"));
    Ok(None)
}

impl Default for Slot {
    fn default() -> Slot {
        let (lock, unlock) = crossbeam_channel::bounded(1);
        Slot { package: None, schema: RwLock::default(), lock, unlock }
    }
}

impl Slot {
    /// Returns the schema, unless there is none yet, or it is a cached one that lacks the token.
    fn schema_for(&self, token: &str) -> Option<Arc<PackageSchema>> {
        let schema = self.schema.read().clone()?;
        let is_usable = !schema.is_cached || token::is_provider_type(token) || schema.document.lists(token);
        if is_usable { Some(schema) } else { None }
    }

    /// Blocks until no other call is fetching this schema. Fails if the call is aborted or times out first.
    fn lock(&self, cx: &Context) -> Result<SlotGuard<'_>> {
        let never_fires = never();
        select_biased! {
            send(self.lock, ()) -> _ => Ok(SlotGuard(self)),
            recv(cx.control.abort.map_or(&never_fires, Signal::channel)) -> _ => Err(Error::Stopped),
            recv(sync::timer(cx.deadline())) -> _ => Err(Error::Timeout { origin: Origin::default() }),
        }
    }
}

impl Drop for SlotGuard<'_> {
    fn drop(&mut self) {
        let _ = self.0.unlock.try_recv();
    }
}
