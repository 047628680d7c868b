//! Reads Pulumi's YAML and JSON settings files, and says where one is wrong without quoting its values.

use std::path::{Path, PathBuf};

use crate::error::{Error, Result};
use crate::formats::from_pulumi_yaml;
use crate::text::read_text;
use crate::value::{Map, Value};

const LARGEST: u64 = 64 << 20;

pub(crate) struct Document {
    pub(crate) path: PathBuf,
    root: Value,
}

/// A value in a document, and where it is. One that is absent is null.
#[derive(Clone)]
pub(crate) struct Field<'a> {
    file: &'a Path,
    place: String,
    pub(crate) value: &'a Value,
}

impl Document {
    /// `keys` are the top-level ones that will be read. An empty file is an empty map.
    pub(crate) fn read(path: &Path, keys: &[&str]) -> Result<Document> {
        let (text, fault) = (&read_text(path, LARGEST)?, |reason: &str| Error::file(path, reason));
        let mut root = if path.extension().is_some_and(|extension| extension == "json") {
            Value::from_json(text).map_err(|error| fault(&format!("not JSON: {error}")))?
        } else {
            from_pulumi_yaml(text, keys).map_err(|error| Error::file(path, error))?
        };
        if !matches!(root, Value::Map(_) | Value::Null) {
            return Err(fault("it holds no map"));
        }
        // To Pulumi, `1.10` in these files is 1.1, even as text.
        root.forget_spellings();
        Ok(Document { path: path.into(), root })
    }

    pub(crate) fn get(&self, key: &str) -> Field<'_> {
        Field { file: &self.path, place: key.into(), value: &self.root[key] }
    }

    pub(crate) fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }
}

impl<'a> Field<'a> {
    pub(crate) fn get(&self, key: &str) -> Field<'a> {
        Field { file: self.file, place: format!("{}.{key}", self.place), value: &self.value[key] }
    }

    pub(crate) fn is_absent(&self) -> bool {
        *self.value == Value::Null
    }

    pub(crate) fn fault(&self, predicate: impl std::fmt::Display) -> Error {
        Error::file(self.file, format_args!("`{}` {predicate}", self.place))
    }

    /// Empty text counts as absent.
    pub(crate) fn text(&self) -> Result<Option<&'a str>> {
        match self.value {
            Value::Null => Ok(None),
            Value::String(text) => Ok(Some(text.as_str()).filter(|text| !text.is_empty())),
            Value::Number(_) | Value::Bool(_) => Err(self.fault("has to be text; put quotes around it")),
            _ => Err(self.fault("has to be text")),
        }
    }

    pub(crate) fn required_text(&self) -> Result<&'a str> {
        self.text()?.ok_or_else(|| self.fault("is missing"))
    }

    pub(crate) fn map(&self) -> Result<&'a Map> {
        static EMPTY: Map = Map::new();
        self.value.as_map().or(self.is_absent().then_some(&EMPTY)).ok_or_else(|| self.fault("has to be a map"))
    }

    pub(crate) fn entries(&self) -> Result<Vec<(&'a str, Field<'a>)>> {
        Ok(self.map()?.keys().map(|key| (key.as_str(), self.get(key))).collect())
    }

    pub(crate) fn items(&self) -> Result<Vec<Field<'a>>> {
        let items = self.value.as_list().or(self.is_absent().then_some(&[]));
        let field = |(index, value)| Field { file: self.file, place: format!("{}[{index}]", self.place), value };
        Ok(items.ok_or_else(|| self.fault("has to be a list"))?.iter().enumerate().map(field).collect())
    }
}
