//! Keeps two handles on one attached provider from configuring it differently.
//!
//! All handles on an attached provider reach the same process, so a second configuration would silently replace the
//! first.

use std::mem::discriminant;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use crate::error::{Error, Result};
use crate::plugin::Plugin;
use crate::provider::Parameters;
use crate::value::Map;

/// The settings that open handles have given to attached providers.
#[derive(Default)]
pub(super) struct Claims(Mutex<Vec<Claim>>);

/// A setting that one handle has given its provider.
struct Claim {
    holder: Weak<Plugin>,
    setting: Setting,
}

/// A setting that applies to a provider's whole process.
#[derive(PartialEq)]
pub(super) enum Setting {
    Config(Map),
    Parameters(Parameters),
}

impl Claims {
    /// Notes that a plugin is about to be given a setting. Fails if another open handle on its process has a different one.
    pub(super) fn claim(&self, plugin: &Arc<Plugin>, setting: impl FnOnce() -> Setting) -> Result<()> {
        let info = plugin.info();
        if !info.via.is_attached() {
            return Ok(());
        }
        let setting = setting();
        let mut claims = self.0.lock();
        claims.retain(|claim| claim.holder.upgrade().is_some_and(|holder| holder.is_open()));

        let is_same_kind = |claim: &Claim| discriminant(&claim.setting) == discriminant(&setting);
        let is_own = |claim: &Claim| std::ptr::eq(claim.holder.as_ptr(), &**plugin);
        for claim in claims.iter().filter(|claim| is_same_kind(claim) && !is_own(claim)) {
            let is_same_process = claim.holder.upgrade().is_some_and(|holder| holder.info().via == info.via);
            if is_same_process && claim.setting != setting {
                let reason =
                    format!("it is {}, in use with another configuration, which this one would replace", info.via);
                return Err(Error::Refused { plugin: info.name.clone(), reason });
            }
        }
        claims.retain(|claim| !(is_own(claim) && is_same_kind(claim)));
        claims.push(Claim { holder: Arc::downgrade(plugin), setting });
        Ok(())
    }
}
