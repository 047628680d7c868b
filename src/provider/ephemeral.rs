//! What a provider answers when it opens or renews an ephemeral resource.

use std::fmt;
use std::time::SystemTime;

use crate::value::Map;

/// An ephemeral resource that has just been opened.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Opened {
    /// Its result, which never changes.
    pub outputs: Map,
    /// What it takes to renew and close it.
    pub state: EphemeralState,
}

impl Opened {
    /// An ephemeral resource with this result.
    pub fn new(outputs: Map, state: EphemeralState) -> Opened {
        Opened { outputs, state }
    }
}

/// What a provider needs to renew or close an ephemeral resource. Each renewal replaces it.
#[derive(Clone, PartialEq)]
#[non_exhaustive]
pub struct EphemeralState {
    /// The resource's type.
    pub token: String,
    /// Opaque data that belongs to the provider.
    pub private: Vec<u8>,
    /// When to renew the resource, if ever.
    pub renew_at: Option<SystemTime>,
}

impl EphemeralState {
    /// The state of a resource of this type, which has no private data and needs no renewal.
    pub fn new(token: impl Into<String>) -> EphemeralState {
        EphemeralState { token: token.into(), private: Vec::new(), renew_at: None }
    }
}

/// The private data is left out, since it may be a credential.
impl fmt::Debug for EphemeralState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("EphemeralState")
            .field("token", &self.token)
            .field("renew_at", &self.renew_at)
            .finish_non_exhaustive()
    }
}
