//! Reads a map from a JSON or YAML file, or from stdin.

use std::io;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

use provhost::text::{read_text_from, read_text_or_pipe};
use provhost::{Map, Value};

use crate::error::{CommandError, Result};

/// The largest file that is read. Nothing larger would fit in a gRPC call.
const MAX_FILE_BYTES: u64 = 400 << 20;

/// Reads a map from a file, or from stdin if the path is `-`.
pub fn read_map(path: &Path) -> Result<Map> {
    let text = read_text(path)?;
    parse_map(path, &text).map_err(|reason| CommandError::Usage(format!("{}: {reason}", path.display())))
}

/// Reads a file, or stdin if the path is `-`.
pub fn read_text(path: &Path) -> Result<String> {
    static STDIN_WAS_READ: AtomicBool = AtomicBool::new(false);
    if path != Path::new("-") {
        return read_text_or_pipe(path, MAX_FILE_BYTES).map_err(CommandError::usage);
    }
    if STDIN_WAS_READ.swap(true, Ordering::Relaxed) {
        return Err(CommandError::usage("-: stdin can be read only once"));
    }
    read_text_from(io::stdin(), path, MAX_FILE_BYTES).map_err(CommandError::usage)
}

/// Parses a file's text as a map, and applies its `fn::secret` marks. `path` only helps to tell JSON from YAML.
fn parse_map(path: &Path, text: &str) -> Result<Map, String> {
    let value = if is_json(path, text) && !text.trim().is_empty() {
        Value::from_json(text).map_err(|error| format!("not JSON: {error}"))?
    } else {
        Value::from_yaml(text).map_err(|error| error.to_string())?
    };
    if has_placeholder(&value) {
        return Err("it has \"[secret]\" or \"[unknown]\", which a result prints in place of a value. Pass a resource's output \
                    with --link, or if you mean that text, give it as an item".into());
    }
    match value.try_with_secret_marks().map_err(|error| error.to_string())? {
        // Most often, the command before the pipe has failed. Reading that as "no inputs" would unset them all.
        Value::Null => Err("it is empty; write {} for an empty map".into()),
        value => Map::try_from(value).map_err(|error| error.to_string()),
    }
}

/// Returns whether a file is meant as JSON, going by its extension or else by how it starts.
///
/// The YAML parser would accept JSON too, but it would read a `// comment` in it as a key.
fn is_json(path: &Path, text: &str) -> bool {
    match path.extension().and_then(|extension| extension.to_str()) {
        Some("json") => true,
        Some("yaml" | "yml") => false,
        _ => {
            let Some(after_brace) = text.trim_start().strip_prefix('{') else { return false };
            // A quoted key or a comment follows. YAML's `{key: value}` has neither.
            after_brace.trim_start().starts_with(['"', '/'])
        }
    }
}

/// Returns whether a value contains `[secret]` or `[unknown]`, which suggests that it was piped from a printed result.
fn has_placeholder(value: &Value) -> bool {
    match value.expose() {
        Value::List(items) => items.iter().any(has_placeholder),
        Value::Map(map) => map.values().any(has_placeholder),
        other => matches!(other.as_str(), Some("[secret]" | "[unknown]")),
    }
}
