//! Inputs and configuration as users give them: items on the command line, and JSON or YAML files.
//!
//! Any of it may be secret, so no message here quotes a value.

use std::io;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

use provhost::provider::{Parameters, restore_marks};
use provhost::record::{self, Import};
use provhost::text::{read_text_from, read_text_or_pipe};
use provhost::value::PropertyPath;
use provhost::{Config, Host, Map, Value};

use crate::args::{Inputs, Setup};
use crate::session::Session;
use crate::{Fault, Result};

/// Nothing larger would fit in a call.
const LARGEST_FILE: u64 = 400 << 20;

/// A map as the command line gives it, to be laid over the stored one, if there is one.
pub struct Given {
    whole: Option<Map>,
    items: Vec<(PropertyPath, Value)>,
}

impl Given {
    pub fn inputs(session: &Session, inputs: &Inputs) -> Result<Given> {
        let mut given = Given::new(inputs.input.as_deref(), &inputs.items, &inputs.secret)?;
        for link in &inputs.link {
            given.items.push(follow(session.host()?, link)?);
        }
        Ok(given)
    }

    /// Each item's key is a path.
    pub fn new(file: Option<&Path>, plain: &[String], secret: &[String]) -> Result<Given> {
        let mut given = Given::with_keys(plain, secret, parse_path)?;
        if let Some(path) = file {
            let text = read_text(path)?;
            let map =
                parse_file(path, &text).map_err(|reason| Fault::Usage(format!("{}: {reason}", path.display())))?;
            given.whole = Some(map);
        }
        Ok(given)
    }

    /// Items whose keys mean what `read_key` makes of them.
    pub fn with_keys(
        plain: &[String],
        secret: &[String],
        read_key: impl Fn(&str) -> Result<PropertyPath>,
    ) -> Result<Given> {
        let mut items = Vec::new();
        for item in plain {
            let (key, value) = parse_item(item).map_err(Fault::Usage)?;
            require_no_secret_mark(key)?;
            let value = value.try_with_secret_marks().map_err(|error| Fault::Usage(format!("{key}: {error}")))?;
            items.push((read_key(key)?, value));
        }
        for item in secret {
            let (key, value) = parse_item(item).map_err(Fault::Usage)?;
            items.push((read_key(key)?, Value::secret(value.with_secret_marks())));
        }
        Ok(Given { whole: None, items })
    }

    /// Whether an item sets this path, or something inside it.
    pub fn sets(&self, path: &PropertyPath) -> bool {
        self.items.iter().any(|(item, _)| item.starts_with(path))
    }

    /// A file takes the place of the stored map, and each item changes one leaf of either. What was secret stays so.
    pub fn over(self, stored: &Map) -> Result<Map> {
        let mut map = self.whole.unwrap_or_else(|| stored.clone());
        provhost::dynamic::keep_provider(stored, &mut map);
        if !self.items.is_empty() {
            let before = map.clone();
            for (path, value) in self.items {
                path.set(&mut map, value).map_err(Fault::usage)?;
            }
            restore_marks(&before, &mut map);
        }
        restore_marks(stored, &mut map);
        Ok(map)
    }

    /// The import of the resource with this id, whose inputs are inferred unless a file gives them.
    pub fn into_import(self, id: &str) -> Import {
        let mut import = Import::new(id);
        if let Some(whole) = self.whole {
            import = import.inputs(whole);
        }
        for (path, value) in self.items {
            import = import.set(path, value);
        }
        import
    }
}

/// A provider's setup as the command line gives it.
pub struct GivenConfig {
    values: Given,
    parameters: Option<Parameters>,
}

impl GivenConfig {
    pub fn new(setup: &Setup) -> Result<GivenConfig> {
        let values = Given::new(setup.config_file.as_deref(), &setup.config, &setup.secret_config)?;
        let parameters =
            if setup.parameters.is_empty() { None } else { Some(Parameters::Args(setup.parameters.clone())) };
        Ok(GivenConfig { values, parameters })
    }

    pub fn over(self, stored: &Config) -> Result<Config> {
        let mut config = Config::from(self.values.over(&stored.values)?);
        config.parameters = self.parameters.or_else(|| stored.parameters.clone());
        Ok(config)
    }
}

fn parse_path(key: &str) -> Result<PropertyPath> {
    key.parse().map_err(Fault::usage)
}

/// Splits an item at the `=` after its key. A key in double quotes may hold one of its own.
fn split_item(item: &str) -> Option<(&str, &str)> {
    let mut is_quoted = false;
    let mut is_escaped = false;
    for (index, char) in item.char_indices() {
        match char {
            _ if is_escaped => is_escaped = false,
            '\\' if is_quoted => is_escaped = true,
            '"' if is_quoted || item[..index].ends_with('[') => is_quoted = !is_quoted,
            '=' if !is_quoted && !matches!(&item[..index], "" | ":") => {
                return Some((&item[..index], &item[index + 1..]));
            }
            '=' if !is_quoted => break,
            _ => {}
        }
    }
    None
}

fn parse_item(item: &str) -> Result<(&str, Value), String> {
    let Some((key, text)) = split_item(item) else {
        return Err("an item is neither key=text nor key:=json; put quotes around one that has spaces".into());
    };
    match key.strip_suffix(':') {
        None => Ok((key, text.into())),
        Some(key) => match Value::from_json(text) {
            Ok(value) => Ok((key, value)),
            Err(error) => Err(format!("what follows {key}:= is not JSON ({error}); for text, write {key}=")),
        },
    }
}

/// `password.fn::secret=VALUE` would make a plain map with that key.
fn require_no_secret_mark(key: &str) -> Result<()> {
    if key.split(['.', '[']).any(|part| Value::from(part).try_with_secret_marks().is_err()) {
        return Err(Fault::usage("an item's key looks like a mistyped secret mark; write --secret KEY=VALUE"));
    }
    Ok(())
}

fn follow(host: &Host, link: &str) -> Result<(PropertyPath, Value)> {
    let malformed = || Fault::usage("--link takes KEY=RECORD:OUTPUT");
    let (key, source) = split_item(link).ok_or_else(malformed)?;
    // A key of the output's path may hold a colon, but only in quotes.
    let colon = source[..source.find("[\"").unwrap_or(source.len())].rfind(':').ok_or_else(malformed)?;
    let (record, output) = (&source[..colon], &source[colon + 1..]);
    let resource = record::peek(host, record).map_err(Fault::usage)?;
    let value = if output == "id" { Some(resource.id_value()) } else { parse_path(output)?.get(&resource.outputs) };
    let Some(value) = value else {
        let names: Vec<_> = resource.outputs.keys().map(String::as_str).collect();
        return Err(Fault::Usage(format!("{record}: there is no output {output:?}; it has {}", names.join(", "))));
    };
    Ok((parse_path(key)?, value))
}

/// Whether a value has what a result shows in place of one, and so was piped from a result.
fn has_stand_in(value: &Value) -> bool {
    match value.expose() {
        Value::List(items) => items.iter().any(has_stand_in),
        Value::Map(map) => map.values().any(has_stand_in),
        other => matches!(other.as_str(), Some("[secret]" | "[unknown]")),
    }
}

fn parse_file(path: &Path, text: &str) -> Result<Map, String> {
    // YAML would take JSON too, but it would also take a `// comment` in it for a key.
    let is_json = match path.extension().and_then(|extension| extension.to_str()) {
        Some("json") => true,
        Some("yaml" | "yml") => false,
        _ => text.trim_start().strip_prefix('{').is_some_and(|rest| rest.trim_start().starts_with(['"', '/'])),
    };
    let value = if is_json && !text.trim().is_empty() {
        Value::from_json(text).map_err(|error| format!("not JSON: {error}"))?
    } else {
        Value::from_yaml(text).map_err(|error| error.to_string())?
    };
    if has_stand_in(&value) {
        return Err("it has \"[secret]\" or \"[unknown]\", which a result prints in place of a value. Pass a resource's output \
                    with --link, or if you mean that text, give it as an item".into());
    }
    match value.try_with_secret_marks().map_err(|error| error.to_string())? {
        // Most often a command before the pipe that failed. Taken as "no inputs", it would unset them all.
        Value::Null => Err("it is empty; write {} for an empty map".into()),
        whole => Map::try_from(whole).map_err(|error| error.to_string()),
    }
}

/// `-` is standard input.
fn read_text(path: &Path) -> Result<String> {
    static STDIN_TAKEN: AtomicBool = AtomicBool::new(false);
    if path != Path::new("-") {
        return read_text_or_pipe(path, LARGEST_FILE).map_err(Fault::usage);
    }
    if STDIN_TAKEN.swap(true, Ordering::Relaxed) {
        return Err(Fault::usage("-: stdin can be read only once"));
    }
    read_text_from(io::stdin(), path, LARGEST_FILE).map_err(Fault::usage)
}
