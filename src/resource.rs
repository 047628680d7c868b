//! [`Resource`]: what the host knows about one resource.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::props;
pub use crate::value::urn::Urn;
use crate::value::{Map, PropertyPath, Value};

/// The identity and state of one real resource. This is all that is needed to read, update or delete it.
#[derive(Clone, PartialEq)]
#[non_exhaustive]
pub struct Resource {
    /// Its type and name.
    pub urn: Urn,
    /// The provider's id for it. This is empty after a preview that could not determine it.
    pub id: String,
    /// Whether the id was built from a secret. The host sets this, and it stays set when that secret changes.
    pub secret_id: bool,
    /// The inputs, as the provider's check returned them.
    pub inputs: Map,
    /// The state that the provider reported.
    pub outputs: Map,
    /// Opaque data that belongs to the provider. It is sent back to the provider with each call.
    pub private: Vec<u8>,
    /// Whether its last change succeeded. The host sets this and the fields below.
    pub health: Health,
    /// The paths of the write-only inputs that it was given. Their values are never stored, so each change has to
    /// supply them again.
    pub write_only: Vec<PropertyPath>,
    /// `Some` if an import inferred its inputs, and they may not match the real resource. The list has the properties
    /// that those inputs would change or that may have been misread, and is empty if even that is not known. Set this
    /// to `None` to accept the inputs.
    pub unverified: Option<Vec<PropertyPath>>,
}

/// Whether a resource's last change succeeded.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Health {
    /// The last change succeeded.
    #[default]
    Sound,
    /// A change failed part-way, and the next update finishes it in place.
    Incomplete,
    /// Its creation failed part-way, and it has to be replaced.
    Tainted,
}

impl Resource {
    /// Creates a resource with no inputs or private data. A provider may return this as it is: the host fills in the
    /// inputs.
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

    /// Returns this resource with these inputs.
    #[must_use]
    pub fn with_inputs(self, inputs: Map) -> Resource {
        Resource { inputs, ..self }
    }

    /// Returns this resource with this private data.
    #[must_use]
    pub fn with_private(self, private: Vec<u8>) -> Resource {
        Resource { private, ..self }
    }

    /// Returns the id as a value, which is secret if the id was built from a secret. Use this to display the id.
    pub fn id_value(&self) -> Value {
        if self.secret_id { Value::secret(&self.id) } else { Value::from(&self.id) }
    }

    /// Returns what a reference to this resource sees, in a scenario or a deployment.
    pub(crate) fn id_and_outputs(&self) -> Map {
        props! { "id": self.id_value(), "outputs": self.outputs.clone() }
    }

    /// Whether it has any output other than the provider's own bookkeeping, whose keys start with `__`.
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
