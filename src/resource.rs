//! A resource as the host knows it, and its name.

use std::fmt;

pub use crate::value::urn::Urn;
use crate::value::{Map, PropertyPath, Value};

/// What there is to know about one real resource. Whoever holds it can read, update and delete that resource.
#[derive(Clone, PartialEq)]
#[non_exhaustive]
pub struct Resource {
    /// Its type and name.
    pub urn: Urn,
    /// The provider's id for it. Empty after a preview that could not tell.
    pub id: String,
    /// Whether the id was built from a secret. The host sets this, and it stays set when that secret changes.
    pub secret_id: bool,
    /// The inputs, as the provider's check returned them.
    pub inputs: Map,
    /// The state that the provider reported.
    pub outputs: Map,
    /// Bytes that only the provider understands. They go back to it with each call.
    pub private: Vec<u8>,
    /// Whether its last change went through. The host sets this and the fields below.
    pub health: Health,
    /// The paths of the write-only inputs that it was given. Their values are kept nowhere, so a change has to give
    /// them again.
    pub write_only: Vec<PropertyPath>,
    /// Set if its inputs were inferred by an import and may not describe it: the properties that they would change or
    /// that may have been misread, or an empty list if even that is not known. Set it to `None` to accept the
    /// inputs.
    pub unverified: Option<Vec<PropertyPath>>,
}

/// Whether a resource's last change went through.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Health {
    /// It did.
    #[default]
    Sound,
    /// A change failed part-way, and the next update finishes it in place.
    Incomplete,
    /// Its creation failed part-way, and it has to be replaced.
    Tainted,
}

impl Resource {
    /// A resource with no inputs or private bytes. A provider may answer with this: the host fills in the inputs.
    pub fn new(urn: impl Into<Urn>, id: impl Into<String>, outputs: Map) -> Resource {
        Resource {
            urn: urn.into(),
            id: id.into(),
            secret_id: false,
            inputs: Map::new(),
            outputs,
            private: Vec::new(),
            health: Health::Sound,
            write_only: Vec::new(),
            unverified: None,
        }
    }

    /// The same resource with these inputs.
    #[must_use]
    pub fn with_inputs(self, inputs: Map) -> Resource {
        Resource { inputs, ..self }
    }

    /// The same resource with these private bytes.
    #[must_use]
    pub fn with_private(self, private: Vec<u8>) -> Resource {
        Resource { private, ..self }
    }

    /// The id as a value, which is what to show.
    pub fn id_value(&self) -> Value {
        if self.secret_id { Value::secret(&self.id) } else { Value::from(&self.id) }
    }

    /// Whether it has any output but the provider's own data, whose keys start with `__`.
    pub(crate) fn has_public_outputs(&self) -> bool {
        self.outputs.keys().any(|key| !key.starts_with("__"))
    }
}

impl fmt::Debug for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Resource")
            .field("urn", &self.urn)
            .field("id", &self.id_value())
            .field("inputs", &self.inputs)
            .field("outputs", &self.outputs)
            .field("private", &format_args!("[{} bytes]", self.private.len()))
            .field("health", &self.health)
            .field("write_only", &self.write_only)
            .field("unverified", &self.unverified)
            .finish()
    }
}
