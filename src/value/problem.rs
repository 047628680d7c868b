//! [`Problem`]: what is wrong with one property, and where that property is.

use std::fmt;

/// What is wrong with one property or configuration key.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Problem {
    /// The key or property path. Empty when the problem is with the whole.
    pub path: String,
    /// What is wrong with it.
    pub reason: String,
}

impl Problem {
    /// A problem with the property at `path`.
    pub fn new(path: impl Into<String>, reason: impl Into<String>) -> Problem {
        Problem { path: path.into(), reason: reason.into() }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let between = if self.path.is_empty() || self.reason.is_empty() { "" } else { ": " };
        write!(f, "{}{between}{}", self.path, self.reason)
    }
}
