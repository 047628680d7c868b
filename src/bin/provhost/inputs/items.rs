//! Parses one item (`key=text` or `key:=json`), or one `--link KEY=RECORD:OUTPUT`.

use provhost::value::PropertyPath;
use provhost::{Host, Value, record};

use crate::error::{CommandError, Result};

pub fn parse_path(key: &str) -> Result<PropertyPath> {
    key.parse().map_err(CommandError::usage)
}

/// Parses an item that is not secret, though its JSON may mark parts of itself with `fn::secret`.
pub fn parse_plain(item: &str) -> Result<(&str, Value)> {
    let (key, value) = parse(item)?;
    require_no_secret_mark(key)?;
    let value = value.try_with_secret_marks().map_err(|error| CommandError::Usage(format!("{key}: {error}")))?;
    Ok((key, value))
}

/// Parses an item, and marks its whole value as secret.
pub fn parse_secret(item: &str) -> Result<(&str, Value)> {
    let (key, value) = parse(item)?;
    Ok((key, Value::secret(value.with_secret_marks())))
}

/// Splits an item into its key and its value, which is a string after `=` and JSON after `:=`.
fn parse(item: &str) -> Result<(&str, Value)> {
    let Some((key, text)) = split_after_key(item) else {
        return Err(CommandError::usage(
            "an item is neither key=text nor key:=json; put quotes around one that has spaces. A file goes with --input or \
             --config-file",
        ));
    };
    let Some(key) = key.strip_suffix(':') else {
        return Ok((key, text.into()));
    };
    match Value::from_json(text) {
        Ok(value) => Ok((key, value)),
        Err(error) => {
            Err(CommandError::Usage(format!("what follows {key}:= is not JSON ({error}); for text, write {key}=")))
        }
    }
}

/// Splits an item at the `=` after its key. Returns `None` if there is no such `=`, or the key is empty.
///
/// An `=` in a quoted part of the key does not count, as in `labels["a=b"]=c`.
fn split_after_key(item: &str) -> Option<(&str, &str)> {
    let mut is_quoted = false;
    let mut chars = item.char_indices();
    while let Some((index, char)) = chars.next() {
        let before = &item[..index];
        match char {
            '\\' if is_quoted => {
                // Skip the char that it escapes.
                chars.next();
            }
            '"' if is_quoted => is_quoted = false,
            '"' if before.ends_with('[') => is_quoted = true,
            '=' if !is_quoted => {
                let has_key = !matches!(before, "" | ":");
                return if has_key { Some((before, &item[index + 1..])) } else { None };
            }
            _ => {}
        }
    }
    None
}

/// Refuses an item like `password.fn::secret=VALUE`, which would make a plain map with that key instead of a secret.
fn require_no_secret_mark(key: &str) -> Result<()> {
    let is_mistyped_mark = |part: &str| Value::from(part).try_with_secret_marks().is_err();
    if key.split(['.', '[']).any(is_mistyped_mark) {
        return Err(CommandError::usage("an item's key looks like a mistyped secret mark; write --secret KEY=VALUE"));
    }
    Ok(())
}

/// Reads the record that a `--link` names. Returns the path to set, and the output or id to set it to.
pub fn resolve_link(host: &Host, link: &str) -> Result<(PropertyPath, Value)> {
    let Some((key, record_path, output)) = split_link(link) else {
        return Err(CommandError::usage("--link takes KEY=RECORD:OUTPUT"));
    };
    let resource = record::peek(host, record_path).map_err(CommandError::usage)?;
    let value = if output == "id" { Some(resource.id_value()) } else { parse_path(output)?.get(&resource.outputs) };
    let Some(value) = value else {
        let names = resource.outputs.keys().map(String::as_str).collect::<Vec<_>>().join(", ");
        return Err(CommandError::Usage(format!("{record_path}: there is no output {output:?}; it has {names}")));
    };
    Ok((parse_path(key)?, value))
}

/// Splits `KEY=RECORD:OUTPUT` into its three parts.
fn split_link(link: &str) -> Option<(&str, &str, &str)> {
    let (key, source) = split_after_key(link)?;
    // The separator is the last colon before any quoted key. RECORD may have colons, and so may OUTPUT in quotes.
    let first_quote = source.find("[\"").unwrap_or(source.len());
    let colon = source[..first_quote].rfind(':')?;
    Some((key, &source[..colon], &source[colon + 1..]))
}
