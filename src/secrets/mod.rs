//! Keeps secrets out of text, marked in values, and encrypted on disk. `docs/secrets.md` has the rules for users.
//!
//! - **Secrets are learned in [one place](learning)**, from the values that cross between the host and a plugin. Only
//!   an adapter or a client says what is crossing, so the code above those never has to announce a secret.
//! - **Secrets have a [scope](scope).** Each is remembered by the run and the process that saw it, and is forgotten
//!   when they end.
//! - **Masking and marking differ.** Text is masked wherever it shows a [fragment](fragments) of a secret. A value is
//!   [marked](marking) only if it holds a [whole](wholes) one. Both look through [encodings](decoding).
//! - **At rest they are encrypted**, by a [`Vault`], with a key that the host's [`Keyring`] chooses.

mod cipher;
mod decoding;
mod errors;
mod escapes;
mod fields;
mod fragments;
mod internal_keys;
mod key_file;
mod keyring;
mod known;
mod learning;
mod marking;
mod scope;
mod vault;
mod wholes;

pub(crate) use fields::is_ordinary_name;
pub(crate) use internal_keys::unmark_internal_copies;
pub(crate) use key_file::random_key;
pub(crate) use keyring::{KEY_VARIABLES, KeySettings, Keyring};
pub(crate) use known::Secrets;
pub(crate) use learning::Crossing;
pub(crate) use scope::{LiveSecrets, ProcessSecrets, SecretScope, without_controls};
pub(crate) use vault::{Vault, each_secret, wholly_secret};

#[cfg(test)]
mod tests;
