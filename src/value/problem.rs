//! [`Problem`]: what is wrong with one property. Also the path that checks carry along in order to report one.

use std::fmt;
use std::ops::RangeInclusive;

/// What is wrong with one property or configuration key.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Problem {
    /// The key or property path. It is empty if the problem is with the input as a whole.
    pub path: String,
    /// What is wrong with it.
    pub reason: String,
}

impl Problem {
    /// Creates a problem with the property at `path`.
    pub fn new(path: impl Into<String>, reason: impl Into<String>) -> Problem {
        Problem { path: path.into(), reason: reason.into() }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let separator = if self.path.is_empty() || self.reason.is_empty() { "" } else { ": " };
        write!(f, "{}{separator}{}", self.path, self.reason)
    }
}

/// The path to the value that a recursive check has reached, for reporting a [`Problem`] there.
///
/// Each level borrows its parent from the stack. So unlike a [`PropertyPath`](super::PropertyPath), it allocates
/// nothing until there is a problem.
#[derive(Clone, Copy)]
pub(crate) struct BorrowedPath<'a>(Option<(&'a BorrowedPath<'a>, BorrowedStep<'a>)>);

/// One step of a [`BorrowedPath`]: a key of a map, or an index in a list.
#[derive(Clone, Copy)]
pub(crate) enum BorrowedStep<'a> {
    Name(&'a str),
    Index(usize),
}

impl<'a> BorrowedPath<'a> {
    /// The path with no steps.
    pub(crate) const ROOT: BorrowedPath<'static> = BorrowedPath(None);

    /// Returns this path with one more step.
    pub(crate) fn join(&'a self, step: BorrowedStep<'a>) -> BorrowedPath<'a> {
        BorrowedPath(Some((self, step)))
    }

    /// Returns a problem with the value at this path.
    pub(crate) fn problem(&self, reason: impl Into<String>) -> Problem {
        Problem { path: self.to_string(), reason: reason.into() }
    }

    /// Returns the problem that the map at this path has a `key` that is not among the `known` ones.
    pub(crate) fn unknown_key<'k>(&self, key: &str, known: impl Iterator<Item = &'k String>) -> Problem {
        self.join(BorrowedStep::Name(key)).problem(format!("is not expected here{}", suggestion(key, known)))
    }

    /// Returns a problem if the block at this path is given too few or too many times.
    pub(crate) fn wrong_count(&self, count: usize, allowed: &RangeInclusive<usize>) -> Option<Problem> {
        if count < *allowed.start() {
            Some(self.problem(format!("must be given at least {} times", allowed.start())))
        } else if count > *allowed.end() {
            Some(self.problem(format!("may be given at most {} times", allowed.end())))
        } else {
            None
        }
    }
}

impl fmt::Display for BorrowedPath<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            None => Ok(()),
            Some((BorrowedPath(None), BorrowedStep::Name(name))) => f.write_str(name),
            Some((parent, BorrowedStep::Name(name))) => write!(f, "{parent}.{name}"),
            Some((parent, BorrowedStep::Index(index))) => write!(f, "{parent}[{index}]"),
        }
    }
}

/// Returns `; did you mean "NAME"?`, to end a message about a misspelt name, or an empty string if none of the `known`
/// names is close to it.
pub(crate) fn suggestion<'k>(name: &str, known: impl IntoIterator<Item = &'k String>) -> String {
    closest(name, known).map(|candidate| format!("; did you mean \"{candidate}\"?")).unwrap_or_default()
}

/// Returns the one of the `known` names that `name` may be a misspelling of.
pub(crate) fn closest<'k>(name: &str, known: impl IntoIterator<Item = &'k String>) -> Option<&'k String> {
    // The cost of an edit distance grows with the length, so only the start of a long name is compared.
    let start = &name[..name.floor_char_boundary(100)];
    let distances = known.into_iter().map(|candidate| (strsim::damerau_levenshtein(start, candidate), candidate));
    let (distance, candidate) = distances.min()?;
    if distance <= candidate.len().div_ceil(3) { Some(candidate) } else { None }
}
