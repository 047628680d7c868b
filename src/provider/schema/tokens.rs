//! Resolves the short form of a token, which people write and Pulumi displays, to the full form that its provider
//! knows.

use regex::Regex;

use super::document::{Document, Section};
use crate::error::{Error, Result};
use crate::value::token::Token;

/// The sections whose entries have Pulumi tokens.
const TOKEN_SECTIONS: [Section; 3] = [Section::Resources, Section::Functions, Section::Types];

impl Document {
    /// Returns the full form of a token: `aws:s3/bucket:Bucket` for `aws:s3:Bucket`.
    ///
    /// A token that matches nothing is returned unchanged, since a provider may serve more than its schema lists.
    pub(crate) fn resolve<'a>(&'a self, section: Section, token: &'a str) -> Result<&'a str> {
        let Some(wanted) = Token::parse(token) else { return Ok(token) };
        if self.has(section, token) {
            return Ok(token);
        }
        let mut matches = Vec::new();
        for candidate in self.names(section) {
            if let Some(full) = Token::parse(candidate)
                && full.name == wanted.name
                && full.package == wanted.package
                && self.is_in_module(&full, wanted.module)
            {
                matches.push(candidate.as_str());
            }
        }
        matches.sort_unstable();
        match matches[..] {
            [] => Ok(token),
            [full] => Ok(full),
            _ => Err(Error::Invalid(format!("{token} is ambiguous; use one of {}", matches.join(", ")))),
        }
    }

    /// Like [`resolve`](Self::resolve), for a token that may name a resource, a function or a type.
    pub(crate) fn resolve_in_any_section<'a>(&'a self, token: &'a str) -> Result<&'a str> {
        if self.has_token(token) {
            return Ok(token);
        }
        for section in TOKEN_SECTIONS {
            let full = self.resolve(section, token)?;
            if full != token {
                return Ok(full);
            }
        }
        Ok(token)
    }

    /// Returns whether a token, in its full or its short form, names a resource, a function or a type.
    pub(crate) fn lists(&self, token: &str) -> bool {
        self.resolve_in_any_section(token).is_ok_and(|full| self.has_token(full))
    }

    fn has_token(&self, token: &str) -> bool {
        TOKEN_SECTIONS.iter().any(|section| self.has(*section, token))
    }

    /// Returns whether `module`, as someone wrote it in a short token, stands for the module of the token `full`.
    fn is_in_module(&self, full: &Token<'_>, module: &str) -> bool {
        // Whatever the schema says, Pulumi displays `s3/bucket:Bucket` as `s3:Bucket`, since the last part repeats the
        // name.
        let is_short_form = match full.module.rsplit_once('/') {
            Some((start, last_part)) => start == module && last_part.eq_ignore_ascii_case(full.name),
            None => false,
        };
        full.module == module || is_short_form || self.module_name(full.module) == Some(module)
    }

    /// Returns what the first group of the schema's `moduleFormat` regex captures in the module part of a token.
    fn module_name<'a>(&self, module: &'a str) -> Option<&'a str> {
        let format = Regex::new(self.json(Section::Root, "meta")["moduleFormat"].as_str()?).ok()?;
        Some(format.captures(module)?.get(1)?.as_str())
    }
}
