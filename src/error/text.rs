//! Pieces of error messages.

use std::fmt;
use std::path::Path;
use std::process::ExitStatus;

use crate::resource::Urn;

/// A resource as a message names it: `the fs:index:File "notes"`.
pub(crate) struct Named<'a>(pub(crate) &'a Urn);

impl fmt::Display for Named<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the {} {:?}", self.0.type_token(), self.0.name_value().to_string())
    }
}

/// Items with commas between them.
pub(crate) struct Commas<'a, T>(pub(crate) &'a [T]);

impl<T: fmt::Display> fmt::Display for Commas<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let items: Vec<String> = self.0.iter().map(T::to_string).collect();
        f.write_str(&items.join(", "))
    }
}

/// A value with some text before it, or nothing if there is no value.
pub(super) struct Optional<'a, T>(pub(super) &'static str, pub(super) &'a Option<T>);

impl<T: fmt::Display> fmt::Display for Optional<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.1 {
            Some(value) => write!(f, "{}{value}", self.0),
            None => Ok(()),
        }
    }
}

/// Items on indented lines of their own.
pub(super) struct Lines<'a, T>(pub(super) &'a [T]);

impl<T: fmt::Display> fmt::Display for Lines<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|item| write!(f, "\n  {}", item.to_string().replace('\n', "\n  ")))
    }
}

/// The last lines that a plugin printed on the named stream, or nothing if there are none.
pub(super) struct Quoted<'a>(pub(super) &'static str, pub(super) &'a [String]);

impl fmt::Display for Quoted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.1.is_empty() { Ok(()) } else { write!(f, "\nIts last {}:{}", self.0, Lines(self.1)) }
    }
}

/// How a process ended, as a predicate. There is no status when someone else reaped it.
pub(crate) struct Exit(pub(crate) Option<ExitStatus>);

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.map(|status| (status, status.code())) {
            Some((_, Some(code))) => write!(f, "exited with status {code}"),
            Some((signal, None)) => write!(f, "was ended by {signal}"),
            None => f.write_str("exited"),
        }
    }
}

/// Why a file's secrets cannot be decrypted. It needs a passphrase if there is no `key_file`.
pub(super) fn lacking_key(is_missing: bool, key_file: Option<&Path>) -> String {
    match key_file.map(Path::display) {
        None if is_missing => "there is no passphrase; set PULUMI_CONFIG_PASSPHRASE".into(),
        None => "the passphrase is wrong".into(),
        Some(file) if is_missing => format!("the key {file} is missing; put it back, or set PROVHOST_KEY to it"),
        Some(file) => format!("the key is wrong; put the right one in PROVHOST_KEY or {file}"),
    }
}
