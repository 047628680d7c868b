//! Inputs and configuration as users give them: items on the command line, and JSON or YAML files.
//!
//! Any of it may be secret, so no message here quotes a value.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

use provhost::provider::{Parameters, restore_marks};
use provhost::{Config, Host, Map, Value, record};

use crate::args::{Inputs, Setup};
use crate::session::Session;
use crate::{Fault, Result};

/// Nothing larger would fit in a call.
const LARGEST_FILE: u64 = 400 << 20;

/// A map as the command line gives it, to be laid over the stored one, if there is one.
pub struct Given {
    whole: Option<Map>,
    items: Map,
}

impl Given {
    pub fn inputs(session: &Session, inputs: &Inputs) -> Result<Given> {
        let mut given = Given::new(inputs.input.as_deref(), &inputs.items, &inputs.secret)?;
        if !inputs.link.is_empty() {
            let host = session.host()?;
            given.items.extend(inputs.link.iter().map(|link| follow(host, link)).collect::<Result<Map>>()?);
        }
        Ok(given)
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
        let mut items = self.items;
        restore_marks(&map, &mut items);
        map.extend(items);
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

fn follow(host: &Host, link: &str) -> Result<(String, Value)> {
    let parts = link.split_once('=').and_then(|(key, source)| Some((key, source.rsplit_once(':')?)));
    let (key, (path, name)) =
        parts.filter(|(key, _)| !key.is_empty()).ok_or_else(|| Fault::usage("--link takes KEY=RECORD:OUTPUT"))?;
    let resource = record::peek(host, path).map_err(Fault::usage)?;
    let absent = || {
        let names: Vec<_> = resource.outputs.keys().map(String::as_str).collect();
        Fault::Usage(format!("{path}: there is no output {name:?}; it has {}", names.join(", ")))
    };
    let value = if name == "id" { resource.id_value() } else { resource.outputs.get(name).ok_or_else(absent)?.clone() };
    Ok((key.into(), value))
}

/// Whether a value has what a result shows in place of one, and so was piped from a result.
fn has_stand_in(value: &Value) -> bool {
    match value.expose() {
        Value::List(items) => items.iter().any(has_stand_in),
        Value::Map(map) => map.values().any(has_stand_in),
        other => matches!(other.as_str(), Some("[secret]" | "[unknown]")),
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
    if has_stand_in(&value) {
        return Err("it has \"[secret]\" or \"[unknown]\", which a result prints in place of a value. Pass a resource's output \
                    with --link, or if you mean that text, give it as an item".into());
    }
    match value.with_secret_marks() {
        // Most often a command before the pipe that failed. Taken as "no inputs", it would unset them all.
        Value::Null => Err("it is empty; write {} for an empty map".into()),
        whole => Map::try_from(whole).map_err(|error| error.to_string()),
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
