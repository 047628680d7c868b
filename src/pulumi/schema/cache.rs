//! Asks one provider process for each of its schemas once, when a call first needs it.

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

#[derive(Default)]
pub(crate) struct SchemaCache {
    own: Arc<Slot>,
    /// Those of the packages that the provider was parameterized with, by name.
    packages: RwLock<HashMap<String, Arc<Slot>>>,
}

struct Slot {
    package: Option<Package>,
    schema: OnceLock<Arc<PackageSchema>>,
    /// Holds one message while a call is fetching. It stands in for a mutex, whose wait nothing could cut off.
    lock: Sender<()>,
    unlock: Receiver<()>,
}

struct Locked<'a>(&'a Slot);

impl SchemaCache {
    pub(crate) fn add_package(&self, package: &Package) {
        let slot = Slot { package: Some(package.clone()), ..Slot::default() };
        self.packages.write().insert(package.name.clone(), Arc::new(slot));
    }

    /// The schema of the token's package, which is empty if the provider has none. `fetch` makes the GetSchema call.
    ///
    /// It fails only if that call was cut off or the provider is gone, and the next call then tries again.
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
                let schema = read_answer(cx, fetch(slot.package.as_ref()))?;
                slot.schema.get_or_init(|| Arc::new(schema))
            }
        };
        // A create that has waited here must not be sent after the provider was told to stop.
        cx.check()?;
        Ok(schema.clone())
    }
}

fn read_answer(cx: &Context, answer: Result<String>) -> Result<PackageSchema> {
    let reason = match answer {
        Ok(text) if text.trim().is_empty() => return Ok(PackageSchema::default()),
        Ok(text) => match PackageSchema::parse(&text) {
            Ok(schema) => return Ok(schema),
            Err(error) => error.to_string(),
        },
        Err(Error::Unimplemented { .. }) => return Ok(PackageSchema::default()),
        Err(Error::Failed(failure)) => {
            // A provider that was told to stop may fail any call, which says nothing about its schema.
            cx.check()?;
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
    fn lock(&self, cx: &Context) -> Result<Locked<'_>> {
        let uncut = never();
        select_biased! {
            send(self.lock, ()) -> _ => Ok(Locked(self)),
            recv(cx.limits.cut.map_or(&uncut, Signal::channel)) -> _ => Err(Error::Stopped),
            recv(sync::timer(cx.deadline())) -> _ => Err(Error::Timeout { origin: Origin::default() }),
        }
    }
}

impl Drop for Locked<'_> {
    fn drop(&mut self) {
        let _ = self.0.unlock.try_recv();
    }
}
