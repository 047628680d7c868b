//! [`Compatibility`]: what differs between two versions of a provider, and whether that breaks its users.

use std::path::PathBuf;

/// The result of a [`Compat`](crate::testing::Compat). It displays as text for a person, and holds no secret.
#[derive(Clone, Debug, Default)]
#[must_use]
#[non_exhaustive]
pub struct Compatibility {
    /// What would fail, or change, for someone who upgrades and edits nothing.
    pub breaking: Vec<CompatFinding>,
    /// The other differences.
    pub other: Vec<CompatFinding>,
    /// Why a resource or a scenario could not be judged. For example, the old version fails on it too.
    pub unchecked: Vec<CompatFinding>,
    /// The names of the resources that were taken through the new version and judged.
    pub resources: Vec<String>,
    /// The record files of the scenarios' resources that may still exist.
    pub leftovers: Vec<PathBuf>,
}

/// One difference between two versions of a provider.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct CompatFinding {
    /// The type or function, such as `random_pet` or `data.tls_certificate`. It is `provider` for the configuration.
    pub token: String,
    /// The property, such as `subject.country`. It is empty if the finding is about the whole type.
    pub path: String,
    /// What has changed.
    pub reason: String,
    /// The record, or the scenario's resource, that showed it. There is none for a finding in the schemas.
    pub resource: Option<String>,
}

/// Whether a difference breaks users.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Impact {
    Breaking,
    Other,
}

impl Impact {
    pub(super) fn breaking_if(breaks: bool) -> Impact {
        if breaks { Impact::Breaking } else { Impact::Other }
    }
}

impl Compatibility {
    /// Returns whether nothing breaks, and everything that was given could be judged.
    pub fn passed(&self) -> bool {
        self.breaking.is_empty() && self.unchecked.is_empty()
    }

    /// Asserts that it [passed](Compatibility::passed), for use in a `#[test]`.
    ///
    /// # Panics
    ///
    /// Panics if it did not pass, with all of its text as the message.
    #[track_caller]
    pub fn assert_passed(&self) {
        assert!(self.passed(), "\n{self}");
    }

    /// Moves the breaking findings that are known and meant to [`other`](Compatibility::other), and returns how many
    /// there were.
    ///
    /// `pattern` is a token, or `TOKEN#PATH` for one property and those inside it. A `*` at the end of the token stands
    /// for any text, as in `aws_opsworks_*` or `*#tags`.
    pub fn ignore(&mut self, pattern: &str) -> usize {
        let (token, path) = pattern.split_once('#').unwrap_or((pattern, ""));
        let is_ignored = |finding: &mut CompatFinding| {
            let has_token = match token.strip_suffix('*') {
                Some(prefix) => finding.token.starts_with(prefix),
                None => finding.token == token,
            };
            has_token && (path.is_empty() || is_at_or_inside(&finding.path, path))
        };
        let ignored: Vec<CompatFinding> = self.breaking.extract_if(.., is_ignored).collect();
        let count = ignored.len();
        for finding in ignored {
            self.other.push(CompatFinding { reason: format!("ignored: {}", finding.reason), ..finding });
        }
        count
    }

    pub(super) fn add(&mut self, impact: Impact, finding: CompatFinding) {
        match impact {
            Impact::Breaking => self.breaking.push(finding),
            Impact::Other => self.other.push(finding),
        }
    }
}

/// Returns whether `path` is `outer`, or leads inside it.
pub(super) fn is_at_or_inside(path: &str, outer: &str) -> bool {
    path.strip_prefix(outer).is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
}
