//! Finds the mistakes in a schema that was written by hand, such as a default for a required attribute.

use super::{Attribute, Schema};
use crate::error::{Error, Problem, Result};
use crate::value::{BorrowedPath, Type};

impl Schema {
    /// Fails if the schema contradicts itself. The error lists every mistake.
    pub(crate) fn self_check(&self) -> Result<()> {
        let mut problems = Vec::new();
        let mut report = |name: &str, reason: &str| problems.push(Problem { path: name.into(), reason: reason.into() });
        for name in &self.duplicate_names {
            report(name, "is defined twice");
        }
        for (name, attribute) in &self.attributes {
            for mistake in attribute.mistakes(name) {
                report(name, mistake);
            }
            for other in &attribute.conflicts {
                if let Some(reason) = self.why_not_optional(other) {
                    report(name, &format!("conflicts with \"{other}\", which {reason}"));
                }
            }
        }
        for choice in &self.choices {
            if choice.len() < 2 {
                report(&choice.concat(), "a choice needs two attributes or more");
            }
            for name in choice {
                if let Some(reason) = self.why_not_optional(name) {
                    report(name, &format!("is one of a choice, but {reason}"));
                }
            }
        }
        if problems.is_empty() {
            return Ok(());
        }
        let lines: String = problems.iter().map(|problem| format!("\n  {problem}")).collect();
        Err(Error::Invalid(format!("the schema makes no sense:{lines}")))
    }

    /// Returns why `name` is not an optional attribute, or `None` if it is one. A conflict or a choice may only name
    /// optional attributes.
    fn why_not_optional(&self, name: &str) -> Option<&'static str> {
        match self.attributes.get(name) {
            None => Some("does not exist"),
            Some(attribute) if attribute.required => Some("is required"),
            Some(_) => None,
        }
    }
}

impl Attribute {
    /// Returns the mistakes that can be seen in this attribute alone.
    fn mistakes(&self, name: &str) -> Vec<&'static str> {
        let mut mistakes = Vec::new();
        if name.is_empty() || !name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_')) {
            mistakes.push("is not a name of lower-case letters, digits and underscores");
        }
        if self.required && self.default.is_some() {
            mistakes.push("is required, so its default would never be used");
        }
        if self.required && !self.conflicts.is_empty() {
            mistakes.push("is required, so what it conflicts with could never be given");
        }
        if self.conflicts.iter().any(|other| other == name) {
            mistakes.push("conflicts with itself");
        }
        let holds_primitives = matches!(&self.kind, Type::List(item) | Type::Set(item) if item.is_primitive());
        if self.promote && !holds_primitives {
            mistakes.push("is promoted, but is not a list of strings, numbers or booleans");
        }
        if self.refuses_own_default() {
            mistakes.push("has a default that it would refuse");
        }
        mistakes
    }

    fn refuses_own_default(&self) -> bool {
        let Some(default) = &self.default else { return false };
        let mut problems = Vec::new();
        self.conform_value(default, &BorrowedPath::ROOT, &mut problems);
        !problems.is_empty() || default.contains_unknown()
    }
}
