//! Keeps secrets out of text, marked in values, and encrypted on disk.

mod cipher;
mod keyring;
mod known;

pub(crate) use cipher::{Cipher, each_secret};
pub(crate) use keyring::Keyring;
pub(crate) use known::Secrets;
