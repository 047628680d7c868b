//! What a record and a capture have in common: each is a JSON object with a `version` field and encrypted secrets.
//!
//! A file that is written under a mock also has the field `mocked`. Only a host with a mock opens such a file, and that
//! host opens no real state. So made-up resources and real ones never meet.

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
    /// Whether it says what resources exist. A capture only declares some, so a mocked run may read a real one.
    pub(super) has_state: bool,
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
        self.require_same_world(&json, path, vault)?;
        vault.unseal(&mut json, path)?;
        if let Some(fields) = json.as_object_mut() {
            fields.remove("version");
            fields.remove("mocked");
        }
        serde_json::from_value(json).map_err(|error| Error::file(path, self.damaged(error)))
    }

    /// Returns the text of a file that has the current version and these fields, with its secrets encrypted.
    pub(super) fn encode(&self, fields: impl Serialize, vault: &mut Vault) -> Result<String> {
        #[derive(Serialize)]
        struct WithVersion<T> {
            version: u64,
            #[serde(skip_serializing_if = "Option::is_none")]
            mocked: Option<String>,
            #[serde(flatten)]
            fields: T,
        }
        let mocked = vault.mock_clock.as_ref().map(|clock| clock.now());
        vault.sealed_text(WithVersion { version: self.version, mocked, fields })
    }

    /// Fails unless the file and the host are both mocked, or both real.
    fn require_same_world(&self, json: &Json, path: &Path, vault: &Vault) -> Result<()> {
        match (json.get("mocked"), &vault.mock_clock) {
            (Some(time), Some(clock)) => clock.resume_at(time.as_str().unwrap_or_default()),
            (Some(_), None) => {
                return Err(Error::file(
                    path,
                    "it was written under a mock, and is not real; only a mocked run can use it",
                ));
            }
            (None, Some(_)) if self.has_state => {
                return Err(Error::file(
                    path,
                    "it is real, and a mocked run must not change it; give that run a state of its own",
                ));
            }
            (None, _) => {}
        }
        Ok(())
    }

    /// Returns the error for contents that are not valid. The caller adds the file's path.
    pub(super) fn damaged(&self, reason: impl Display) -> Error {
        Error::Invalid(format!("it is damaged, or not {}: {reason}", self.name))
    }
}
