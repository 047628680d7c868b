//! A scenario's YAML, as values that know their lines.

use std::collections::HashMap;
use std::fmt::Display;
use std::path::Path;
use std::time::Duration;

use serde_saphyr::granit_parser::{Event, Parser};

use crate::error::{Error, Result};
use crate::value::{Value, suggestion};

pub(super) struct Source<'a> {
    path: &'a Path,
    value: Value,
    lines: Lines,
}

/// Where a value is, and those inside it by key or index. What an alias brings in is where the alias is.
#[derive(Default)]
struct Lines {
    line: usize,
    inside: HashMap<String, Lines>,
}

#[derive(Clone, Copy)]
pub(super) struct Node<'a> {
    path: &'a Path,
    /// Its key, for messages.
    name: &'a str,
    pub(super) value: &'a Value,
    pub(super) line: usize,
    lines: Option<&'a Lines>,
}

impl<'a> Source<'a> {
    pub(super) fn read(path: &'a Path, text: &str) -> Result<Source<'a>> {
        // First, because it refuses what nests too deep to walk.
        let value = Value::from_yaml(text).map_err(|error| Error::file(path, error))?;
        let events = Parser::new_from_str(text).map_while(std::result::Result::ok);
        let mut marks = events.filter_map(|(event, span)| Some((Mark::of(event)?, span.start.line())));
        let lines = marks.next().map(|first| Lines::read(first, &mut marks)).unwrap_or_default();
        let source = Source { path, value, lines };
        // Before any message can quote a key that has a secret in it.
        source.root().check_secret_marks()?;
        Ok(source)
    }

    pub(super) fn root(&self) -> Node<'_> {
        Node {
            path: self.path,
            name: "a scenario",
            value: &self.value,
            line: self.lines.line.max(1),
            lines: Some(&self.lines),
        }
    }
}

enum Mark {
    Scalar(String),
    Map,
    List,
    End,
}

impl Mark {
    fn of(event: Event<'_>) -> Option<Mark> {
        match event {
            Event::Scalar { value, .. } => Some(Mark::Scalar(value.into())),
            Event::Alias { .. } => Some(Mark::Scalar(String::new())),
            Event::MappingStart { .. } => Some(Mark::Map),
            Event::SequenceStart { .. } => Some(Mark::List),
            Event::MappingEnd { .. } | Event::SequenceEnd { .. } => Some(Mark::End),
            _ => None,
        }
    }
}

impl Lines {
    fn read((mark, line): (Mark, usize), rest: &mut dyn Iterator<Item = (Mark, usize)>) -> Lines {
        let mut inside = HashMap::new();
        if matches!(mark, Mark::Scalar(_)) {
            return Lines { line, inside };
        }
        loop {
            match (&mark, rest.next()) {
                (_, None | Some((Mark::End, _))) => break,
                (Mark::Map, Some((Mark::Scalar(key), line))) => {
                    inside.extend(rest.next().map(|value| (key, Lines { line, ..Lines::read(value, rest) })));
                }
                (_, Some(item)) => drop(inside.insert(inside.len().to_string(), Lines::read(item, rest))),
            }
        }
        Lines { line, inside }
    }
}

impl<'a> Node<'a> {
    pub(super) fn fault(&self, reason: impl Display) -> Error {
        fault(self.path, self.line, reason)
    }

    pub(super) fn is_not(&self, what: &str) -> Error {
        self.fault(format_args!("{} has to be {what}", self.name))
    }

    fn child(&self, place: &str, name: &'a str, value: &'a Value) -> Node<'a> {
        let lines = self.lines.and_then(|lines| lines.inside.get(place));
        Node { path: self.path, name, value, line: lines.map_or(self.line, |lines| lines.line), lines }
    }

    pub(super) fn get(&self, key: &str) -> Option<Node<'a>> {
        self.value.as_map()?.get_key_value(key).map(|(name, value)| self.child(key, name, value))
    }

    pub(super) fn entries(&self) -> Result<Vec<(&'a str, Node<'a>)>> {
        let map = self.value.as_map().ok_or_else(|| self.is_not("a map"))?;
        Ok(map.iter().map(|(key, value)| (key.as_str(), self.child(key, key, value))).collect())
    }

    pub(super) fn items(&self) -> Result<Vec<Node<'a>>> {
        let items = self.value.as_list().ok_or_else(|| self.is_not("a list"))?.iter().enumerate();
        Ok(items.map(|(index, item)| self.child(&index.to_string(), "this item", item)).collect())
    }

    /// Refuses a mistyped secret mark, at the line of the innermost node that has it.
    fn check_secret_marks(&self) -> Result<()> {
        let Err(error) = self.value.check_secret_marks() else { return Ok(()) };
        let entries = self.entries().unwrap_or_default().into_iter().map(|(_, node)| node);
        for child in entries.chain(self.items().unwrap_or_default()) {
            child.check_secret_marks()?;
        }
        Err(self.fault(error))
    }

    /// Refuses any other key. `known` are separated by spaces.
    pub(super) fn only(&self, known: &str) -> Result<()> {
        let keys: Vec<String> = known.split_whitespace().map(String::from).collect();
        match self.entries()?.into_iter().find(|(key, _)| !keys.iter().any(|known| known == key)) {
            Some((key, node)) => {
                let hint = Some(suggestion(key, &keys)).filter(|hint| !hint.is_empty());
                let hint = hint.unwrap_or_else(|| format!("; the keys are {}", keys.join(", ")));
                Err(node.fault(format_args!("there is no key {key:?} here{hint}")))
            }
            None => Ok(()),
        }
    }

    pub(super) fn text(&self) -> Result<&'a str> {
        self.value.as_str().filter(|text| !text.is_empty()).ok_or_else(|| self.is_not("text"))
    }

    pub(super) fn flag(&self) -> Result<bool> {
        self.value.as_bool().ok_or_else(|| self.is_not("true or false"))
    }

    pub(super) fn duration(&self) -> Result<Duration> {
        let parsed = self.value.as_str().and_then(|text| humantime::parse_duration(text).ok());
        parsed.ok_or_else(|| self.is_not("a time with its unit, such as 200ms or 5s"))
    }

    /// Reads a key that may be absent.
    pub(super) fn read<T>(&self, key: &str, read: impl FnOnce(&Node<'a>) -> Result<T>) -> Result<Option<T>> {
        self.get(key).as_ref().map(read).transpose()
    }

    /// Reads each item of a list that may be absent.
    pub(super) fn each<T>(&self, key: &str, read: impl FnMut(&Node<'a>) -> Result<T>) -> Result<Vec<T>> {
        self.read(key, Node::items)?.unwrap_or_default().iter().map(read).collect()
    }
}

pub(super) fn fault(path: &Path, line: usize, reason: impl Display) -> Error {
    Error::file(path, format_args!("line {line}: {reason}"))
}
