//! Terraform's version constraints, such as `>= 1.2, != 1.4.0`.
//!
//! They differ from Cargo's: a bare version is exact, and there are `~>` and `!=`, but no `^`, `*` or `||`.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

use semver::Version;

use crate::error::{Error, Result};

/// The longest text that is parsed, in bytes.
const MAX_LENGTH: usize = 4096;

/// The versions of a Terraform provider that are acceptable, written as in `required_providers`.
///
/// The default allows every release. It prints in the canonical form, which is the one that a lock file holds.
///
/// ```
/// use provhost::Version;
/// use provhost::lock::VersionConstraints;
///
/// let constraints: VersionConstraints = "!=1.4, ~> 1.2".parse()?;
/// assert_eq!(constraints.to_string(), "~> 1.2, != 1.4.0");
/// assert!(constraints.allows(&Version::new(1, 9, 0)) && !constraints.allows(&Version::new(1, 4, 0)));
/// # Ok::<(), provhost::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct VersionConstraints {
    /// All of these must hold. Their order is the canonical one.
    terms: BTreeSet<Term>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Term {
    version: Version,
    operator: Operator,
}

/// The variants are in the order in which Terraform writes the terms that have one version.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Operator {
    Above,
    AtLeast,
    Equal,
    /// `~> 1.2.3`
    SameMinor,
    /// `~> 1.2`
    SameMajor,
    AtMost,
    Below,
    NotEqual,
}

impl VersionConstraints {
    /// Returns the constraints that allow only this version.
    pub fn exactly(version: Version) -> VersionConstraints {
        VersionConstraints { terms: [Term { version, operator: Operator::Equal }].into() }
    }

    /// Whether there is no term, so that every release is allowed.
    pub fn is_empty(&self) -> bool {
        self.terms.is_empty()
    }

    /// Whether a version meets every term. A prerelease also has to be named by an `=` term. As in Terraform, 0.0.0
    /// is never allowed, since it stands for a provider that has not been released.
    pub fn allows(&self, version: &Version) -> bool {
        if *version == Version::new(0, 0, 0) {
            return false;
        }
        let is_named = self.terms.iter().any(|term| term.operator == Operator::Equal);
        (version.pre.is_empty() || is_named) && self.terms.iter().all(|term| term.holds_for(version))
    }

    /// Returns the highest of the versions that is allowed.
    pub fn highest<'a>(&self, versions: impl IntoIterator<Item = &'a Version>) -> Option<&'a Version> {
        versions.into_iter().filter(|version| self.allows(version)).max()
    }
}

impl Term {
    fn parse(text: &str) -> Option<Term> {
        let (symbol, rest) = text.split_at(text.find(|char| !"=!<>~".contains(char))?);
        let rest = rest.strip_prefix(' ').unwrap_or(rest);
        let (numbers, suffix) = rest.split_at(rest.find(['-', '+']).unwrap_or(rest.len()));
        let numbers: Vec<u64> = numbers.split('.').map(|number| number.parse().ok()).collect::<Option<_>>()?;
        let (major, minor, patch) = match numbers[..] {
            [major] => (major, 0, 0),
            [major, minor] => (major, minor, 0),
            [major, minor, patch] => (major, minor, patch),
            _ => return None,
        };
        let operator = match symbol {
            "" | "=" => Operator::Equal,
            "!=" => Operator::NotEqual,
            ">" => Operator::Above,
            ">=" => Operator::AtLeast,
            "<" => Operator::Below,
            "<=" => Operator::AtMost,
            "~>" if numbers.len() == 3 => Operator::SameMinor,
            "~>" => Operator::SameMajor,
            _ => return None,
        };
        Some(Term { version: format!("{major}.{minor}.{patch}{suffix}").parse().ok()?, operator })
    }

    fn holds_for(&self, version: &Version) -> bool {
        let order = version.cmp_precedence(&self.version);
        let is_same_major = version.major == self.version.major;
        match self.operator {
            // Only these two compare build metadata.
            Operator::Equal => *version == self.version,
            Operator::NotEqual => *version != self.version,
            Operator::Above => order.is_gt(),
            Operator::AtLeast => order.is_ge(),
            Operator::AtMost => order.is_le(),
            Operator::Below => order.is_lt(),
            Operator::SameMinor => order.is_ge() && is_same_major && version.minor == self.version.minor,
            Operator::SameMajor => order.is_ge() && is_same_major,
        }
    }
}

impl FromStr for VersionConstraints {
    type Err = Error;

    fn from_str(text: &str) -> Result<VersionConstraints> {
        if text.len() > MAX_LENGTH {
            return Err(Error::Invalid(format!("a version constraint is past the limit of {MAX_LENGTH} bytes")));
        }
        let mut terms = BTreeSet::new();
        if text.trim().is_empty() {
            return Ok(VersionConstraints { terms });
        }
        for term in text.split(',').map(str::trim) {
            let malformed =
                || Error::Invalid(format!("{term:?} is not a version constraint like 1.2.3, >= 1.2 or ~> 1.2"));
            terms.insert(Term::parse(term).ok_or_else(malformed)?);
        }
        Ok(VersionConstraints { terms })
    }
}

impl fmt::Display for VersionConstraints {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let terms: Vec<String> = self.terms.iter().map(Term::to_string).collect();
        f.write_str(&terms.join(", "))
    }
}

impl fmt::Display for Term {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let symbol = match self.operator {
            Operator::Equal => "",
            Operator::NotEqual => "!= ",
            Operator::Above => "> ",
            Operator::AtLeast => ">= ",
            Operator::AtMost => "<= ",
            Operator::Below => "< ",
            Operator::SameMinor | Operator::SameMajor => "~> ",
        };
        let version = self.version.to_string();
        if self.operator != Operator::SameMajor {
            return write!(f, "{symbol}{version}");
        }
        // A third number would narrow the term.
        let suffix = &version[version.find(['-', '+']).unwrap_or(version.len())..];
        write!(f, "{symbol}{}.{}{suffix}", self.version.major, self.version.minor)
    }
}
