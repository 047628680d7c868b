//! Parses a lock file, which uses a small part of HCL: blocks, strings, lists of strings and comments.
//!
//! Nothing here recurses, so no file can overflow the stack.

use std::collections::BTreeSet;
use std::fmt;
use std::path::Path;

use super::{LockFile, LockedProvider};
use crate::error::{Error, Result};

pub(super) fn parse(text: &str, path: &Path) -> Result<LockFile> {
    let mut parser = Parser { text, rest: text, path };
    let mut lock_file = LockFile::default();
    loop {
        parser.skip_blanks()?;
        if parser.rest.is_empty() {
            return Ok(lock_file);
        }
        match parser.word()? {
            "provider" => parser.provider_block(&mut lock_file)?,
            // Terraform reserves these for a later version, and ignores them.
            "module" => parser.skip_block()?,
            _ => return Err(parser.error("expected a provider block")),
        }
    }
}

#[derive(Clone, Copy)]
struct Parser<'a> {
    text: &'a str,
    /// The end of `text`, which has not been read yet.
    rest: &'a str,
    path: &'a Path,
}

impl<'a> Parser<'a> {
    /// Reads what follows the word `provider`.
    fn provider_block(&mut self, lock_file: &mut LockFile) -> Result<()> {
        let start = *self;
        let address = self.string()?;
        if lock_file.get(address).is_some() {
            return Err(self.error(format_args!("{address} is locked twice")));
        }
        self.expect('{')?;
        let mut version = None;
        let mut constraints = None;
        let mut hashes = None;
        while !self.accept('}')? {
            match self.word()? {
                "version" if version.is_none() => {
                    self.expect('=')?;
                    version = Some(self.string()?.parse().map_err(|_| self.error("expected a version like 1.2.3"))?);
                }
                "constraints" if constraints.is_none() => {
                    self.expect('=')?;
                    constraints = Some(self.string()?.parse().map_err(|error| self.error(error))?);
                }
                "hashes" if hashes.is_none() => {
                    self.expect('=')?;
                    hashes = Some(self.hashes()?);
                }
                _ => return Err(self.error("expected version, constraints or hashes, each at most once, or else }")),
            }
        }
        let provider = LockedProvider {
            version: version.ok_or_else(|| start.error("the provider has no version"))?,
            constraints: constraints.unwrap_or_default(),
            hashes: hashes.unwrap_or_default(),
        };
        lock_file.insert(address, provider).map_err(|error| start.error(error))
    }

    fn hashes(&mut self) -> Result<BTreeSet<String>> {
        self.expect('[')?;
        let mut hashes = BTreeSet::new();
        while !self.accept(']')? {
            hashes.insert(self.string()?.to_owned());
            if !self.accept(',')? {
                self.expect(']')?;
                break;
            }
        }
        if hashes.is_empty() {
            return Err(self.error("hashes is empty; list at least one, or leave it out"));
        }
        Ok(hashes)
    }

    /// Skips a block's labels and its body.
    fn skip_block(&mut self) -> Result<()> {
        while !self.accept('{')? {
            self.string()?;
        }
        let mut depth = 1_usize;
        while depth > 0 {
            self.skip_blanks()?;
            let next = self.rest.chars().next().ok_or_else(|| self.error("expected }"))?;
            match next {
                '"' => {
                    self.string()?;
                    continue;
                }
                '{' => depth += 1,
                '}' => depth -= 1,
                _ => {}
            }
            self.rest = &self.rest[next.len_utf8()..];
        }
        Ok(())
    }

    /// Reads a name. It is empty if something else comes next.
    fn word(&mut self) -> Result<&'a str> {
        self.skip_blanks()?;
        let length = self.rest.find(|char: char| !char.is_alphanumeric() && !"_-".contains(char));
        let (word, rest) = self.rest.split_at(length.unwrap_or(self.rest.len()));
        self.rest = rest;
        Ok(word)
    }

    /// Reads a quoted string. No address, version or hash has a character that needs an escape.
    fn string(&mut self) -> Result<&'a str> {
        self.expect('"')?;
        let (string, rest) = self.rest.split_at(self.rest.find(['"', '\\', '\n']).unwrap_or(self.rest.len()));
        self.rest =
            rest.strip_prefix('"').ok_or_else(|| self.error("expected a string on one line, with no escapes"))?;
        Ok(string)
    }

    fn expect(&mut self, symbol: char) -> Result<()> {
        if self.accept(symbol)? { Ok(()) } else { Err(self.error(format_args!("expected {symbol}"))) }
    }

    /// Reads a symbol if it comes next, and returns whether it did.
    fn accept(&mut self, symbol: char) -> Result<bool> {
        self.skip_blanks()?;
        let Some(rest) = self.rest.strip_prefix(symbol) else { return Ok(false) };
        self.rest = rest;
        Ok(true)
    }

    fn skip_blanks(&mut self) -> Result<()> {
        self.rest = self.rest.trim_start();
        self.rest = skip_blanks(self.rest).ok_or_else(|| self.error("a comment is not closed"))?;
        Ok(())
    }

    fn error(&self, reason: impl fmt::Display) -> Error {
        let line = self.text[..self.text.len() - self.rest.len()].matches('\n').count() + 1;
        Error::file(self.path, format_args!("line {line}: {reason}"))
    }
}

/// Returns what follows any white space and comments. Returns `None` if a comment is not closed.
pub(in crate::discovery) fn skip_blanks(mut text: &str) -> Option<&str> {
    loop {
        text = text.trim_start();
        if text.starts_with('#') || text.starts_with("//") {
            // A lone carriage return ends the comment too. Otherwise a file with such line endings would be one
            // comment, and would lock nothing.
            text = &text[text.find(['\n', '\r']).unwrap_or(text.len())..];
        } else if let Some(comment) = text.strip_prefix("/*") {
            text = comment.split_once("*/")?.1;
        } else {
            return Some(text);
        }
    }
}
