//! `Display` helpers for the parts of error messages.

use std::fmt;
use std::path::Path;
use std::process::ExitStatus;

use crate::resource::Urn;

/// Displays a resource's type and name: `the fs:index:File "notes"`.
pub(crate) struct Named<'a>(pub(crate) &'a Urn);

impl fmt::Display for Named<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the {} {:?}", self.0.type_token(), self.0.name_value().to_string())
    }
}

/// Displays items with commas between them.
pub(crate) struct Commas<'a, T>(pub(crate) &'a [T]);

impl<T: fmt::Display> fmt::Display for Commas<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let items: Vec<String> = self.0.iter().map(T::to_string).collect();
        f.write_str(&items.join(", "))
    }
}

/// Displays a prefix and then a value, or nothing if the value is `None`.
pub(super) struct IfSome<'a, T>(pub(super) &'static str, pub(super) &'a Option<T>);

impl<T: fmt::Display> fmt::Display for IfSome<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            IfSome(prefix, Some(value)) => write!(f, "{prefix}{value}"),
            IfSome(_, None) => Ok(()),
        }
    }
}

/// Displays each item on a new, indented line.
pub(super) struct IndentedLines<'a, T>(pub(super) &'a [T]);

impl<T: fmt::Display> fmt::Display for IndentedLines<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for item in self.0 {
            write!(f, "\n  {}", item.to_string().replace('\n', "\n  "))?;
        }
        Ok(())
    }
}

/// Displays the name of a plugin's output stream and its last lines, or nothing if there are no lines.
pub(super) struct LastOutput<'a>(pub(super) &'static str, pub(super) &'a [String]);

impl fmt::Display for LastOutput<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let LastOutput(stream, lines) = self;
        if lines.is_empty() { Ok(()) } else { write!(f, "\nIts last {stream}:{}", IndentedLines(lines)) }
    }
}

/// Displays how a process ended, such as `exited with status 1`. The status is `None` if other code reaped the process.
pub(crate) struct Exit(pub(crate) Option<ExitStatus>);

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(status) = self.0 else { return f.write_str("exited") };
        match status.code() {
            Some(code) => write!(f, "exited with status {code}"),
            // With no code, the status displays as the signal.
            None => write!(f, "was ended by {status}"),
        }
    }
}

/// Says why a file's secrets cannot be decrypted. `key_file` is where a key was looked for, if anywhere.
pub(super) fn why_undecryptable(is_missing: bool, needs_passphrase: bool, key_file: Option<&Path>) -> String {
    match key_file.map(Path::display) {
        None if needs_passphrase && is_missing => "there is no passphrase; set PULUMI_CONFIG_PASSPHRASE".into(),
        None if needs_passphrase => "the passphrase is wrong".into(),
        None if is_missing => "there is no key; set PROVHOST_KEY to theirs".into(),
        None => "the key is wrong; set PROVHOST_KEY to theirs".into(),
        Some(file) if is_missing => {
            format!("the key {file} is missing; put it back, or set PROVHOST_KEY to its contents")
        }
        Some(file) => format!("the key is wrong: theirs is in neither PROVHOST_KEY nor {file}. Set PROVHOST_KEY to it"),
    }
}
