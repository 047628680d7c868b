//! A parsed YAML or JSON file whose values can say where they are, for error messages.
//!
//! An error about a file that Pulumi defines names the value's path: ``Pulumi.yaml: `backend.url` has to be text``.
//! An error about one of our own files names its line: `web.yaml: line 7: timeout has to be …`. Neither quotes the
//! value, which may be secret.

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::text::read_text;
use super::yaml::from_pulumi_yaml;
use super::yaml_lines::LineTree;
use crate::error::{Error, Result};
use crate::value::{Map, Value, suggestion};

const MAX_SETTINGS_BYTES: u64 = 64 << 20;

/// A parsed file.
pub(crate) struct Document {
    pub(crate) path: PathBuf,
    value: Value,
    error_style: ErrorStyle,
}

/// How a document's errors say where a value is.
enum ErrorStyle {
    ByPath,
    ByLine {
        /// What messages call the whole document, such as "a scenario".
        root_name: &'static str,
        lines: LineTree,
    },
}

/// A value in a [`Document`], together with its position.
#[derive(Clone)]
pub(crate) struct Node<'a> {
    pub(crate) value: &'a Value,
    file: &'a Path,
    position: Position<'a>,
}

#[derive(Clone)]
enum Position<'a> {
    /// Such as `plugins.providers[0].name`. It is empty for the root.
    Path(String),
    Line {
        /// What messages call the value. Usually this is its key.
        name: &'a str,
        line: usize,
        /// The lines of the values inside it. This is `None` for a value that came from a YAML alias.
        lines: Option<&'a LineTree>,
    },
}

impl Document {
    /// Reads one of Pulumi's settings files, as JSON if its name ends in `.json` and otherwise as YAML.
    ///
    /// `used_keys` are the top-level keys that the caller will read. An ambiguous number, such as `0644`, is an error
    /// only under those. An empty file counts as an empty map.
    pub(crate) fn read_pulumi_settings(path: &Path, used_keys: &[&str]) -> Result<Document> {
        let text = read_text(path, MAX_SETTINGS_BYTES)?;
        let mut value = if path.extension().is_some_and(|extension| extension == "json") {
            Value::from_json(&text).map_err(|error| Error::file(path, format_args!("not JSON: {error}")))?
        } else {
            from_pulumi_yaml(&text, used_keys).map_err(|error| Error::file(path, error))?
        };
        if !matches!(value, Value::Map(_) | Value::Null) {
            return Err(Error::file(path, "it is not a map of keys and values"));
        }
        // To Pulumi, `1.10` in these files is 1.1, even where a string is wanted.
        value.forget_spellings();
        Ok(Document { path: path.into(), value, error_style: ErrorStyle::ByPath })
    }

    /// Parses one of our own YAML files, as [`Value::from_yaml`] does, and refuses a mistyped `fn::secret`.
    ///
    /// `root_name` is what messages call the whole document.
    pub(crate) fn parse_yaml(path: &Path, text: &str, root_name: &'static str) -> Result<Document> {
        // This comes first because it refuses text that nests too deeply for `LineTree` to walk.
        let value = Value::from_yaml(text).map_err(|error| Error::file(path, error))?;
        let error_style = ErrorStyle::ByLine { root_name, lines: LineTree::parse(text) };
        let document = Document { path: path.into(), value, error_style };
        // A mistyped mark can put a secret into a key, so check before any other message can quote a key.
        document.root().check_secret_marks()?;
        Ok(document)
    }

    /// Returns the top-level value.
    pub(crate) fn root(&self) -> Node<'_> {
        let position = match &self.error_style {
            ErrorStyle::ByPath => Position::Path(String::new()),
            ErrorStyle::ByLine { root_name, lines } => {
                Position::Line { name: root_name, line: lines.line.max(1), lines: Some(lines) }
            }
        };
        Node { value: &self.value, file: &self.path, position }
    }

    /// Returns the value under a top-level key, which is null if the key is absent.
    pub(crate) fn field<'a>(&'a self, key: &'a str) -> Node<'a> {
        self.root().field(key)
    }

    /// Returns the directory that holds the file.
    pub(crate) fn directory(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }
}

/// Returns an error about one line of a file.
pub(crate) fn error_at_line(file: &Path, line: usize, reason: impl Display) -> Error {
    Error::file(file, format_args!("line {line}: {reason}"))
}

/// Positions and errors.
impl Node<'_> {
    /// Returns its line, counted from 1, or 0 in a document that has no line numbers.
    pub(crate) fn line(&self) -> usize {
        match self.position {
            Position::Path(_) => 0,
            Position::Line { line, .. } => line,
        }
    }

    /// Returns an error with this value's position before `reason`: either `` `PATH` `` or `line N:`.
    pub(crate) fn error(&self, reason: impl Display) -> Error {
        match &self.position {
            Position::Path(path) => Error::file(self.file, format_args!("`{path}` {reason}")),
            Position::Line { line, .. } => error_at_line(self.file, *line, reason),
        }
    }

    /// Returns the error that this value "has to be" something else, such as "a map".
    pub(crate) fn expected(&self, what: &str) -> Error {
        match self.position {
            Position::Path(_) => self.error(format_args!("has to be {what}")),
            Position::Line { name, .. } => self.error(format_args!("{name} has to be {what}")),
        }
    }

    /// Fails unless this is a map whose keys are all in `allowed`, which lists them with spaces between.
    pub(crate) fn allow_only_keys(&self, allowed: &str) -> Result<()> {
        let allowed: Vec<String> = allowed.split_whitespace().map(String::from).collect();
        for (key, node) in self.entries()? {
            if allowed.iter().any(|allowed_key| allowed_key == key) {
                continue;
            }
            let mut hint = suggestion(key, &allowed);
            if hint.is_empty() {
                hint = format!("; the keys are {}", allowed.join(", "));
            }
            return Err(node.error(format_args!("there is no key {key:?} here{hint}")));
        }
        Ok(())
    }

    /// Fails if the `version` in this map is there, and is not 1.
    pub(crate) fn require_version_1(&self) -> Result<()> {
        if let Some(version) = self.get("version")
            && version.value.as_i64() != Some(1)
        {
            let hint = if version.value.as_str().is_some() { "; write it as a number, with no quotes" } else { "" };
            return Err(version.error(format_args!("this provhost reads only version 1 of the format{hint}")));
        }
        Ok(())
    }

    /// Fails on a mistyped `fn::secret`, at the position of the innermost value that contains it.
    fn check_secret_marks(&self) -> Result<()> {
        let Err(error) = self.value.check_secret_marks() else { return Ok(()) };
        for (_, child) in self.entries().unwrap_or_default() {
            child.check_secret_marks()?;
        }
        for child in self.items().unwrap_or_default() {
            child.check_secret_marks()?;
        }
        Err(self.error(error))
    }
}

/// The values inside a map or a list.
impl<'a> Node<'a> {
    /// Returns the value under a key, or `None` if this is not a map or does not have the key.
    pub(crate) fn get(&self, key: &str) -> Option<Node<'a>> {
        let (key, value) = self.value.as_map()?.get_key_value(key)?;
        Some(self.child_at_key(key, value))
    }

    /// Returns the value under a key, which is null if this is not a map or does not have the key.
    pub(crate) fn field(&self, key: &'a str) -> Node<'a> {
        self.child_at_key(key, &self.value[key])
    }

    /// Returns the keys and values of a map. Fails if this is anything else.
    pub(crate) fn entries(&self) -> Result<Vec<(&'a str, Node<'a>)>> {
        let map = self.value.as_map().ok_or_else(|| self.expected("a map"))?;
        Ok(map.iter().map(|(key, value)| (key.as_str(), self.child_at_key(key, value))).collect())
    }

    /// Like [`entries`](Node::entries), but null counts as an empty map.
    pub(crate) fn entries_or_empty(&self) -> Result<Vec<(&'a str, Node<'a>)>> {
        if self.is_absent() { Ok(Vec::new()) } else { self.entries() }
    }

    /// Returns the items of a list. Fails if this is anything else.
    pub(crate) fn items(&self) -> Result<Vec<Node<'a>>> {
        let items = self.value.as_list().ok_or_else(|| self.expected("a list"))?;
        Ok(items.iter().enumerate().map(|(index, item)| self.child_at_index(index, item)).collect())
    }

    /// Like [`items`](Node::items), but null counts as an empty list.
    pub(crate) fn items_or_empty(&self) -> Result<Vec<Node<'a>>> {
        if self.is_absent() { Ok(Vec::new()) } else { self.items() }
    }

    /// Applies `read` to the value under a key. Returns `None` if the key is absent.
    pub(crate) fn read<T>(&self, key: &str, read: impl FnOnce(&Node<'a>) -> Result<T>) -> Result<Option<T>> {
        match self.get(key) {
            Some(node) => read(&node).map(Some),
            None => Ok(None),
        }
    }

    /// Applies `read` to each item of the list under a key. An absent key counts as an empty list.
    pub(crate) fn read_items<T>(&self, key: &str, read: impl FnMut(&Node<'a>) -> Result<T>) -> Result<Vec<T>> {
        match self.get(key) {
            Some(list) => list.items()?.iter().map(read).collect(),
            None => Ok(Vec::new()),
        }
    }

    fn child_at_key(&self, key: &'a str, value: &'a Value) -> Node<'a> {
        let position = match &self.position {
            Position::Path(path) if path.is_empty() => Position::Path(key.into()),
            Position::Path(path) => Position::Path(format!("{path}.{key}")),
            Position::Line { lines, .. } => self.child_line(key, lines.and_then(|lines| lines.at_key(key))),
        };
        Node { value, file: self.file, position }
    }

    fn child_at_index(&self, index: usize, value: &'a Value) -> Node<'a> {
        let position = match &self.position {
            Position::Path(path) => Position::Path(format!("{path}[{index}]")),
            Position::Line { lines, .. } => self.child_line("this item", lines.and_then(|lines| lines.at_index(index))),
        };
        Node { value, file: self.file, position }
    }

    /// Returns the position of a child. One that has no line of its own gets the line of this node.
    fn child_line(&self, name: &'a str, lines: Option<&'a LineTree>) -> Position<'a> {
        Position::Line { name, line: lines.map_or(self.line(), |lines| lines.line), lines }
    }
}

/// The value itself, as a given type. Each of these fails if the value has another type.
impl<'a> Node<'a> {
    /// Whether it is null, as the [`field`](Node::field) of an absent key is.
    pub(crate) fn is_absent(&self) -> bool {
        self.value.is_null()
    }

    /// Returns a string that is not empty.
    pub(crate) fn text(&self) -> Result<&'a str> {
        match self.value {
            Value::String(text) if !text.is_empty() => Ok(text),
            _ => Err(self.expected("text")),
        }
    }

    /// Returns a string, or `None` for null and for an empty string, which Pulumi takes to be absent.
    pub(crate) fn optional_text(&self) -> Result<Option<&'a str>> {
        match self.value {
            Value::Null => Ok(None),
            Value::String(text) if text.is_empty() => Ok(None),
            Value::Number(_) | Value::Bool(_) => Err(self.expected("text; put quotes around it")),
            _ => self.text().map(Some),
        }
    }

    /// Like [`optional_text`](Node::optional_text), but reports an absent string as missing.
    pub(crate) fn required_text(&self) -> Result<&'a str> {
        self.optional_text()?.ok_or_else(|| self.error("is missing"))
    }

    /// Returns a map. Null counts as an empty one.
    pub(crate) fn map_or_empty(&self) -> Result<&'a Map> {
        static EMPTY: Map = Map::new();
        match self.value {
            Value::Map(map) => Ok(map),
            Value::Null => Ok(&EMPTY),
            _ => Err(self.expected("a map")),
        }
    }

    /// Returns a boolean.
    pub(crate) fn boolean(&self) -> Result<bool> {
        self.value.as_bool().ok_or_else(|| self.expected("true or false"))
    }

    /// Returns a duration that is written with its unit, such as `5s`.
    pub(crate) fn duration(&self) -> Result<Duration> {
        let parsed = self.value.as_str().and_then(|text| humantime::parse_duration(text).ok());
        parsed.ok_or_else(|| self.expected("a time with its unit, such as 200ms or 5s"))
    }
}
