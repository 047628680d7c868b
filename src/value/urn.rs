//! [`Urn`]: the type and name of a resource.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};

use super::token::{self, Token};
use super::{MASK, Value};

/// A resource's type and name: `urn:pulumi:STACK::PROJECT::TYPE::NAME`.
///
/// A bare type token converts into the URN of a resource called `resource`, so most callers never build one.
///
/// ```
/// let urn = provhost::Urn::from("fs:index:File").with_name("notes");
/// assert_eq!(urn.as_str(), "urn:pulumi:default::provhost::fs:index:File::notes");
/// assert_eq!((urn.type_token(), urn.name()), ("fs:index:File", "notes"));
/// ```
///
/// A name may be [secret](Urn::with_secret_name). That makes no difference to how URNs compare.
#[derive(Clone)]
pub struct Urn {
    text: Box<str>,
    has_secret_name: bool,
}

const PREFIX: &str = "urn:pulumi:";

impl Urn {
    /// Builds a URN from its parts. For a child resource, `type_chain` is its parent's chain, then `$`, then its own
    /// type.
    pub fn new(stack: &str, project: &str, type_chain: &str, name: &str) -> Urn {
        Urn::verbatim(format!("{PREFIX}{stack}::{project}::{type_chain}::{name}"))
    }

    /// Wraps a URN from a plugin or a file without checking it. If it is malformed, its missing parts read as empty.
    pub(crate) fn verbatim(text: impl Into<String>) -> Urn {
        Urn { text: text.into().into(), has_secret_name: false }
    }

    /// Returns this URN with another name.
    pub fn with_name(&self, name: &str) -> Urn {
        Urn::new(self.stack(), self.project(), self.type_chain(), name)
    }

    /// Returns this URN with its name marked as secret. Use it for a name that was built from a secret.
    ///
    /// `Display` and `Debug` then hide the name, files encrypt it, and a result that contains it is marked secret.
    /// Capturing a program's resources does this for you. [`name`](Urn::name) and [`as_str`](Urn::as_str) still return
    /// the real text.
    #[must_use]
    pub fn with_secret_name(self) -> Urn {
        Urn { has_secret_name: true, ..self }
    }

    /// Whether its name is secret.
    pub fn has_secret_name(&self) -> bool {
        self.has_secret_name
    }

    /// Returns the name as a value, which is secret if the name is. Use this to display the name.
    pub fn name_value(&self) -> Value {
        if self.has_secret_name { Value::secret(self.name()) } else { self.name().into() }
    }

    /// Returns the whole URN as a value, which is secret if the name is.
    pub fn to_value(&self) -> Value {
        if self.has_secret_name { Value::secret(self.as_str()) } else { self.as_str().into() }
    }

    /// Returns the resource's own type, without its parents' types.
    pub fn type_token(&self) -> &str {
        self.type_chain().rsplit('$').next().unwrap_or_default()
    }

    /// Whether this is the URN of a provider resource, whose type is `pulumi:providers:PACKAGE`.
    pub(crate) fn is_provider(&self) -> bool {
        token::is_provider_type(self.type_token())
    }

    /// Returns this URN with the resource's own type replaced. Its parents' types stay.
    pub(crate) fn with_type(&self, token: &str) -> Urn {
        let parents = self.type_chain().strip_suffix(self.type_token()).unwrap_or_default();
        let urn = Urn::new(self.stack(), self.project(), &format!("{parents}{token}"), self.name());
        Urn { has_secret_name: self.has_secret_name, ..urn }
    }

    /// Whether two resources have the same type, as far as can be told without a schema. Either may use the short form
    /// of it, as `aws:s3:Bucket` is of `aws:s3/bucket:Bucket`.
    pub(crate) fn has_type_of(&self, other: &Urn) -> bool {
        match (Token::parse(self.type_token()), Token::parse(other.type_token())) {
            (Some(ours), Some(theirs)) => ours.may_stand_for(&theirs) || theirs.may_stand_for(&ours),
            _ => self.type_token() == other.type_token(),
        }
    }

    /// Returns the resource's name, which may itself contain `::`.
    pub fn name(&self) -> &str {
        self.part(3)
    }

    /// Returns the name of the project.
    pub fn project(&self) -> &str {
        self.part(1)
    }

    /// Returns its parents' types and its own, with `$` between them.
    pub(crate) fn type_chain(&self) -> &str {
        self.part(2)
    }

    /// Returns the whole URN, even if the name is secret.
    pub fn as_str(&self) -> &str {
        &self.text
    }

    fn stack(&self) -> &str {
        self.part(0)
    }

    /// Returns one of the four parts between the `::` separators, or an empty string if the URN is malformed.
    fn part(&self, index: usize) -> &str {
        self.text.strip_prefix(PREFIX).and_then(|parts| parts.splitn(4, "::").nth(index)).unwrap_or_default()
    }
}

impl From<&str> for Urn {
    fn from(text: &str) -> Urn {
        if text.starts_with(PREFIX) { Urn::verbatim(text) } else { Urn::new("default", "provhost", text, "resource") }
    }
}

impl From<&String> for Urn {
    fn from(text: &String) -> Urn {
        text.as_str().into()
    }
}

impl From<String> for Urn {
    fn from(text: String) -> Urn {
        text.as_str().into()
    }
}

impl From<&Urn> for Urn {
    fn from(urn: &Urn) -> Urn {
        urn.clone()
    }
}

impl fmt::Display for Urn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.has_secret_name { f.pad(self.with_name(MASK).as_str()) } else { f.pad(&self.text) }
    }
}

impl fmt::Debug for Urn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.to_string().fmt(f)
    }
}

impl PartialEq for Urn {
    fn eq(&self, other: &Urn) -> bool {
        self.text == other.text
    }
}

impl Eq for Urn {}

impl PartialOrd for Urn {
    fn partial_cmp(&self, other: &Urn) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Urn {
    fn cmp(&self, other: &Urn) -> Ordering {
        self.text.cmp(&other.text)
    }
}

impl Hash for Urn {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.text.hash(state);
    }
}
