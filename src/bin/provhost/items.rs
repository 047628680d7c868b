//! Inputs and configuration as users give them: items on the command line, and JSON or YAML files.
//!
//! Any of it may be secret, so no message here quotes a value.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

use provhost::provider::{Parameters, restore_marks};
use provhost::{Config, Map, Value};

use crate::args::{Inputs, Setup};
use crate::{Fault, Result};

/// Nothing larger would fit in a call.
const LARGEST_FILE: u64 = 400 << 20;

/// A map as the command line gives it, to be laid over the stored one, if there is one.
pub struct Given {
    whole: Option<Map>,
    items: Map,
}

impl Given {
    pub fn inputs(inputs: &Inputs) -> Result<Given> {
        Given::new(inputs.input.as_deref(), &inputs.items, &inputs.secret)
    }

    pub fn new(file: Option<&Path>, plain: &[String], secret: &[String]) -> Result<Given> {
        let mut items = Map::new();
        for (item, secret) in plain.iter().map(|item| (item, false)).chain(secret.iter().map(|item| (item, true))) {
            let (key, value) = parse_item(item).map_err(Fault::Usage)?;
            items.insert(key.into(), if secret { Value::secret(value) } else { value });
        }
        let read =
            |path: &Path| read_file(path).map_err(|reason| Fault::Usage(format!("{}: {reason}", path.display())));
        Ok(Given { whole: file.map(read).transpose()?, items })
    }

    pub fn of(items: Map) -> Given {
        Given { whole: None, items }
    }

    pub fn sets(&self, key: &str) -> bool {
        self.items.contains_key(key)
    }

    /// A file takes the place of the stored map, and items override either. What was secret stays so.
    pub fn over(self, stored: &Map) -> Map {
        let mut map = self.whole.unwrap_or_else(|| stored.clone());
        // It is the resource's provider more than an input, and nobody could type it.
        if let Some((key, code)) = stored.get_key_value("__provider").filter(|(key, _)| !map.contains_key(key)) {
            map.insert(key.clone(), code.clone());
        }
        for (key, value) in self.items {
            let secret = map.get(&key).is_some_and(Value::is_secret);
            map.insert(key, if secret { Value::secret(value) } else { value });
        }
        restore_marks(stored, &mut map);
        map
    }
}

/// A provider's setup as the command line gives it.
pub struct GivenConfig(Given, Option<Parameters>);

impl GivenConfig {
    pub fn new(setup: &Setup) -> Result<GivenConfig> {
        let values = Given::new(setup.config_file.as_deref(), &setup.config, &setup.secret_config)?;
        Ok(GivenConfig(values, (!setup.parameters.is_empty()).then(|| Parameters::Args(setup.parameters.clone()))))
    }

    pub fn over(self, stored: &Config) -> Config {
        Config { values: self.0.over(&stored.values), parameters: self.1.or_else(|| stored.parameters.clone()) }
    }
}

fn parse_item(item: &str) -> Result<(&str, Value), String> {
    let Some((key, text)) = item.split_once('=').filter(|(key, _)| !matches!(*key, "" | ":")) else {
        return Err("an item is neither key=text nor key:=json; put quotes around one that has spaces".into());
    };
    match key.strip_suffix(':') {
        None => Ok((key, text.into())),
        Some(key) => match Value::from_json(text) {
            Ok(value) => Ok((key, value.with_secret_marks())),
            Err(error) => Err(format!("what follows {key}:= is not JSON ({error}); for text, write {key}=")),
        },
    }
}

fn read_file(path: &Path) -> Result<Map, String> {
    let text = read_text(path).map_err(|error| error.to_string())?;
    let text = text.trim_start_matches('\u{FEFF}');
    // YAML would take JSON too, but it would also take a `// comment` in it for a key.
    let is_json = match path.extension().and_then(|extension| extension.to_str()) {
        Some("json") => true,
        Some("yaml" | "yml") => false,
        _ => text.trim_start().strip_prefix('{').is_some_and(|rest| rest.trim_start().starts_with(['"', '/'])),
    };
    let value = if is_json {
        Value::from_json(text).map_err(|error| format!("not JSON: {error}"))?
    } else {
        Value::from_yaml(text).map_err(|error| error.to_string())?
    };
    match value.with_secret_marks() {
        Value::Map(map) => Ok(map),
        Value::Secret(inner) => match *inner {
            Value::Map(map) => Ok(map.into_iter().map(|(key, value)| (key, Value::secret(value))).collect()),
            _ => Err("it holds no map".into()),
        },
        // Most often a command before the pipe that failed. Taken as "no inputs", it would unset them all.
        Value::Null => Err("it is empty; write {} for an empty map".into()),
        _ => Err("it holds no map".into()),
    }
}

fn read_text(path: &Path) -> io::Result<String> {
    static STDIN_TAKEN: AtomicBool = AtomicBool::new(false);
    let too_large = || io::Error::other("it is past the limit of 400 MiB");
    let source: Box<dyn Read> = match path.to_str() {
        Some("-") if STDIN_TAKEN.swap(true, Ordering::Relaxed) => {
            return Err(io::Error::other("stdin can be read only once"));
        }
        Some("-") => Box::new(io::stdin()),
        _ if path.metadata()?.len() > LARGEST_FILE => return Err(too_large()),
        _ => Box::new(File::open(path)?),
    };
    let mut bytes = Vec::new();
    if source.take(LARGEST_FILE + 1).read_to_end(&mut bytes)? as u64 > LARGEST_FILE {
        return Err(too_large());
    }
    String::from_utf8(bytes).map_err(|_| io::Error::other("it is not UTF-8 text; save it as UTF-8"))
}
