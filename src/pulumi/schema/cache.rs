//! Caches the schemas of one provider process. Each is fetched once, when a call first needs it.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use crossbeam_channel::{Receiver, Sender, never, select_biased};
use parking_lot::RwLock;

use super::PackageSchema;
use crate::error::{Error, Origin, Result};
use crate::event::Severity;
use crate::provider::Package;
use crate::run::Context;
use crate::sync::{self, Signal};
use crate::value::token;

/// The schemas that one provider process serves.
#[derive(Default)]
pub(crate) struct SchemaCache {
    /// The schema of the plugin itself.
    own: Arc<Slot>,
    /// The schemas of the packages that the provider was parameterized with, by name.
    packages: RwLock<HashMap<String, Arc<Slot>>>,
}

/// One schema, which may not have been fetched yet.
struct Slot {
    /// The package to ask GetSchema for, or `None` for the plugin's own schema.
    package: Option<Package>,
    schema: OnceLock<Arc<PackageSchema>>,
    /// A channel with room for one message, used as a mutex while a call fetches the schema. Unlike a wait for a real
    /// mutex, a wait for this can be aborted.
    lock: Sender<()>,
    /// The other end of `lock`. Receiving the message releases the mutex.
    unlock: Receiver<()>,
}

/// Holds a slot's lock until it is dropped.
struct SlotGuard<'a>(&'a Slot);

impl SchemaCache {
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
        if let Some(schema) = slot.schema.get() {
            return Ok(schema.clone());
        }
        let _locked = slot.lock(cx)?;
        let schema = match slot.schema.get() {
            Some(schema) => schema,
            None => {
                let schema = parse_or_empty(cx, fetch(slot.package.as_ref()))?;
                slot.schema.get_or_init(|| Arc::new(schema))
            }
        };
        // A create that has waited here must not be sent after the provider was told to stop.
        require_open(cx)?;
        Ok(schema.clone())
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

/// Parses the result of GetSchema. A schema that is missing or unusable counts as empty, so that calls still work.
fn parse_or_empty(cx: &Context, answer: Result<String>) -> Result<PackageSchema> {
    let reason = match answer {
        Ok(text) if text.trim().is_empty() => return Ok(PackageSchema::default()),
        Ok(text) => match PackageSchema::parse(&text) {
            Ok(schema) => return Ok(schema),
            Err(error) => error.to_string(),
        },
        Err(Error::Unimplemented { .. }) => return Ok(PackageSchema::default()),
        Err(Error::Failed(failure)) => {
            // A provider that was told to stop may fail any call, which says nothing about its schema.
            require_open(cx)?;
            failure.message
        }
        Err(error) => return Err(error),
    };
    cx.log(Severity::Warning, format!("its schema cannot be read, so only what it marks itself is secret: {reason}"));
    Ok(PackageSchema::default())
}

impl Default for Slot {
    fn default() -> Slot {
        let (lock, unlock) = crossbeam_channel::bounded(1);
        Slot { package: None, schema: OnceLock::new(), lock, unlock }
    }
}

impl Slot {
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
