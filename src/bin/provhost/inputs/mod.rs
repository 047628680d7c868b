//! Reads inputs and configuration from items on the command line, and from JSON or YAML files.
//!
//! Any value may be secret, so no message in this module quotes one.

mod files;
mod items;

use std::path::Path;

pub use files::read_text;
use provhost::provider::{Parameters, restore_marks};
use provhost::record::{Import, Move};
use provhost::value::PropertyPath;
use provhost::{Config, Map, Value};

use crate::arguments::common::{ConfigArgs, InputArgs};
use crate::error::{CommandError, Result};
use crate::session::Session;

/// The changes that the command line makes to a map of inputs or configuration.
#[derive(Clone)]
pub struct Overrides {
    /// The content of a file such as `--input`, which replaces the whole map.
    file: Option<Map>,
    /// The items, each of which sets one path.
    items: Vec<(PropertyPath, Value)>,
}

impl Overrides {
    /// Reads the inputs of a resource, function or provisioner, and the records that `--link` names.
    pub fn read_inputs(session: &Session, arguments: &InputArgs) -> Result<Overrides> {
        let mut overrides = Overrides::read(arguments.input.as_deref(), &arguments.items, &arguments.secret)?;
        for link in &arguments.link {
            overrides.items.push(items::resolve_link(session.host()?, link)?);
        }
        Ok(overrides)
    }

    /// Reads an optional file, and items whose keys are property paths. Blocks on stdin if the file is `-`.
    pub fn read(file: Option<&Path>, plain_items: &[String], secret_items: &[String]) -> Result<Overrides> {
        let mut overrides = Overrides::from_items(plain_items, secret_items, items::parse_path)?;
        if let Some(path) = file {
            overrides.file = Some(files::read_map(path)?);
        }
        Ok(overrides)
    }

    /// Parses items, with `parse_key` to turn each key into a path.
    pub fn from_items(
        plain_items: &[String],
        secret_items: &[String],
        parse_key: impl Fn(&str) -> Result<PropertyPath>,
    ) -> Result<Overrides> {
        let mut parsed = Vec::new();
        for item in plain_items {
            let (key, value) = items::parse_plain(item)?;
            parsed.push((parse_key(key)?, value));
        }
        for item in secret_items {
            let (key, value) = items::parse_secret(item)?;
            parsed.push((parse_key(key)?, value));
        }
        Ok(Overrides { file: None, items: parsed })
    }

    /// Returns whether an item sets this path, or something inside it.
    pub fn sets(&self, path: &PropertyPath) -> bool {
        self.items.iter().any(|(item_path, _)| item_path.starts_with(path))
    }

    /// Returns the map, for a command that has no stored one to start from.
    pub fn into_map(self) -> Result<Map> {
        self.apply_to(&Map::new())
    }

    /// Returns `stored` with the overrides applied. A file replaces all of it, and each item then sets one path.
    ///
    /// A value that was secret stays secret.
    pub fn apply_to(self, stored: &Map) -> Result<Map> {
        let mut map = self.file.unwrap_or_else(|| stored.clone());
        // A dynamic resource keeps its `__provider` input, even if a file leaves that out.
        provhost::dynamic::keep_provider(stored, &mut map);
        if !self.items.is_empty() {
            let before_items = map.clone();
            for (path, value) in self.items {
                path.set(&mut map, value).map_err(CommandError::usage)?;
            }
            restore_marks(&before_items, &mut map);
        }
        restore_marks(stored, &mut map);
        Ok(map)
    }

    /// Adds these inputs to an import. The rest are inferred, unless a file gives them all.
    pub fn into_import(self, mut import: Import) -> Import {
        if let Some(inputs) = self.file {
            import = import.inputs(inputs);
        }
        for (path, value) in self.items {
            import = import.set(path, value);
        }
        import
    }

    /// Returns a move to this type. Its inputs are inferred, unless a file gives them.
    pub fn into_move(self, type_token: &str) -> Move {
        let mut request = Move::to(type_token);
        if let Some(inputs) = self.file {
            request = request.inputs(inputs);
        }
        for (path, value) in self.items {
            request = request.set(path, value);
        }
        request
    }
}

/// The changes that the command line makes to a provider's configuration and parameters.
#[derive(Clone)]
pub struct ConfigOverrides {
    values: Overrides,
    parameters: Option<Parameters>,
}

impl ConfigOverrides {
    pub fn read(arguments: &ConfigArgs) -> Result<ConfigOverrides> {
        let values = Overrides::read(arguments.config_file.as_deref(), &arguments.config, &arguments.secret_config)?;
        let parameters =
            if arguments.parameters.is_empty() { None } else { Some(Parameters::Args(arguments.parameters.clone())) };
        Ok(ConfigOverrides { values, parameters })
    }

    /// Returns the configuration, for a command that has no stored one to start from.
    pub fn into_config(self) -> Result<Config> {
        self.apply_to(&Config::default())
    }

    /// Returns `stored` with the overrides applied.
    pub fn apply_to(self, stored: &Config) -> Result<Config> {
        let mut config = Config::from(self.values.apply_to(&stored.values)?);
        config.parameters = self.parameters.or_else(|| stored.parameters.clone());
        Ok(config)
    }
}
