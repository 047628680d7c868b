//! Who has configured each attached provider, and how.
//!
//! All instances of an attached provider are one process, so a second configuration would silently
//! replace the first.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use crate::error::{Error, Result};
use crate::plugin::Plugin;
use crate::provider::Parameters;
use crate::value::Map;

#[derive(Default)]
pub(super) struct Claims(Mutex<Vec<Claim>>);

struct Claim {
    holder: Weak<Plugin>,
    setting: Setting,
}

/// Something that a provider's process has only one of.
#[derive(PartialEq)]
pub(super) enum Setting {
    Config(Map),
    Parameters(Parameters),
}

impl Claims {
    pub(super) fn claim(&self, plugin: &Arc<Plugin>, setting: impl FnOnce() -> Setting) -> Result<()> {
        if !plugin.info().via.is_attached() {
            return Ok(());
        }
        let (mut claims, setting) = (self.0.lock(), setting());
        let same_kind = |claim: &Claim| std::mem::discriminant(&claim.setting) == std::mem::discriminant(&setting);
        let holder = |claim: &Claim| claim.holder.upgrade().filter(|holder| holder.is_open());
        let own = |claim: &Claim| std::ptr::eq(claim.holder.as_ptr(), &**plugin);
        let rival =
            |claim: &Claim| !own(claim) && holder(claim).is_some_and(|holder| holder.info().via == plugin.info().via);
        if claims.iter().any(|claim| rival(claim) && same_kind(claim) && claim.setting != setting) {
            let reason =
                format!("it is {}, in use with another configuration, which this one would replace", plugin.info().via);
            return Err(Error::Refused { plugin: plugin.info().name.clone(), reason });
        }
        claims.retain(|claim| holder(claim).is_some() && !(own(claim) && same_kind(claim)));
        claims.push(Claim { holder: Arc::downgrade(plugin), setting });
        Ok(())
    }
}
