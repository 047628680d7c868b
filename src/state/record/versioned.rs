//! What a record and a capture have in common: each is a JSON object with a `version` field and encrypted secrets.

use std::fmt::Display;
use std::path::Path;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value as Json;

use crate::error::{Error, Result};
use crate::secrets::Vault;

/// One kind of versioned JSON file. In each method, `path` is only used to name the file in errors.
pub(super) struct VersionedFile {
    /// What errors call such a file, such as `a capture`.
    pub(super) name: &'static str,
    /// The version that is written. Every version from 1 up to this one can be read.
    pub(super) version: u64,
    /// The error message for JSON whose `version` is missing, 0 or not a whole number.
    pub(super) unrecognized: &'static str,
    /// Fails if the JSON is another kind of file. This comes first, since that file's `version` means something else.
    pub(super) check_kind: fn(&Json, &Path) -> Result<()>,
}

impl VersionedFile {
    /// Parses the text, and checks that it is this kind of file in a version that we can read. Decrypts nothing.
    pub(super) fn parse(&self, text: &str, path: &Path) -> Result<Json> {
        let json: Json = serde_json::from_str(text).map_err(|error| Error::file(path, self.damaged(error)))?;
        (self.check_kind)(&json, path)?;
        match json["version"].as_u64() {
            None | Some(0) => Err(Error::file(path, self.unrecognized)),
            Some(newer) if newer > self.version => {
                Err(Error::file(path, format!("it has format version {newer}, which needs a newer provhost")))
            }
            Some(_) => Ok(json),
        }
    }

    /// Parses the text, decrypts its secrets, and deserializes every field but `version`.
    pub(super) fn decode<T: DeserializeOwned>(&self, text: &str, path: &Path, vault: &mut Vault) -> Result<T> {
        let mut json = self.parse(text, path)?;
        vault.unseal(&mut json, path)?;
        if let Some(fields) = json.as_object_mut() {
            fields.remove("version");
        }
        serde_json::from_value(json).map_err(|error| Error::file(path, self.damaged(error)))
    }

    /// Returns the text of a file that has the current version and these fields, with its secrets encrypted.
    pub(super) fn encode(&self, fields: impl Serialize, vault: &mut Vault) -> Result<String> {
        #[derive(Serialize)]
        struct WithVersion<T> {
            version: u64,
            #[serde(flatten)]
            fields: T,
        }
        vault.sealed_text(WithVersion { version: self.version, fields })
    }

    /// Returns the error for contents that are not valid. The caller adds the file's path.
    pub(super) fn damaged(&self, reason: impl Display) -> Error {
        Error::Invalid(format!("it is damaged, or not {}: {reason}", self.name))
    }
}
