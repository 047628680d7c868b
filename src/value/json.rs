//! [`Json`]: displays a value as JSON, for people and scripts to read.

use std::fmt::{self, Write};

use super::view::View;
use super::{MASK, UNKNOWN_TEXT, Value};

/// Displays a value as JSON. [`Value::json`] returns it. `{}` writes one line, and `{:#}` indents.
#[derive(Clone, Copy, Debug)]
pub struct Json<'a> {
    value: &'a Value,
    show_secrets: bool,
}

impl Value {
    /// Returns an object that displays this value as JSON, with a secret as `"[secret]"` and an unknown as
    /// `"[unknown]"`.
    ///
    /// Control characters are escaped, so the text is safe on a terminal. To store a value, serialize it with serde. To
    /// send it to a provider as text, use [`Value::to_json_text`].
    pub fn json(&self) -> Json<'_> {
        Json { value: self, show_secrets: false }
    }
}

impl Json<'_> {
    /// Sets whether each secret's content is written in place of `"[secret]"`. By default it is not.
    pub fn show_secrets(self, show_secrets: bool) -> Self {
        Json { show_secrets, ..self }
    }

    fn write_value(&self, f: &mut fmt::Formatter<'_>, value: &Value, depth: usize) -> fmt::Result {
        match value {
            Value::Secret(inner) if self.show_secrets => self.write_value(f, inner, depth),
            Value::Secret(_) => write_string(f, MASK),
            Value::Unknown => write_string(f, UNKNOWN_TEXT),
            Value::Output(output) => self.write_value(f, &output.value, depth),
            other => self.write_view(f, &View::of(other), depth),
        }
    }

    fn write_view(&self, f: &mut fmt::Formatter<'_>, view: &View<'_>, depth: usize) -> fmt::Result {
        match view {
            View::Null => f.write_str("null"),
            View::Bool(flag) => write!(f, "{flag}"),
            View::Number(number) if number.as_f64().is_none_or(f64::is_finite) => write!(f, "{number}"),
            // JSON has no infinity or NaN.
            View::Number(number) => write!(f, "\"{number}\""),
            View::String(text) => write_string(f, text),
            View::List(items) => {
                write_members(f, ['[', ']'], depth, *items, |f, item| self.write_value(f, item, depth + 1))
            }
            View::Urns(urns) => write_members(f, ['[', ']'], depth, *urns, |f, urn| write_string(f, urn.as_str())),
            View::Map(map) => write_members(f, ['{', '}'], depth, *map, |f, (key, value)| {
                write_key(f, key)?;
                self.write_value(f, value, depth + 1)
            }),
            View::Special(fields) => write_members(f, ['{', '}'], depth, fields, |f, (key, field)| {
                write_key(f, key)?;
                self.write_view(f, field, depth + 1)
            }),
        }
    }
}

impl fmt::Display for Json<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.write_value(f, self.value, 0)
    }
}

/// Writes a list or a map: the brackets, and between them each member by means of `write`.
fn write_members<T>(
    f: &mut fmt::Formatter<'_>,
    [open, close]: [char; 2],
    depth: usize,
    members: impl IntoIterator<Item = T>,
    write: impl Fn(&mut fmt::Formatter<'_>, T) -> fmt::Result,
) -> fmt::Result {
    f.write_char(open)?;
    let mut has_members = false;
    for member in members {
        if has_members {
            f.write_char(',')?;
        }
        has_members = true;
        write_line_break(f, depth + 1)?;
        write(f, member)?;
    }
    if has_members {
        write_line_break(f, depth)?;
    }
    f.write_char(close)
}

/// Writes a JSON string. It also escapes DEL and the C1 controls, which JSON allows but a terminal would obey.
fn write_string(f: &mut fmt::Formatter<'_>, text: &str) -> fmt::Result {
    let json = serde_json::to_string(text).map_err(|_| fmt::Error)?;
    let mut written = 0;
    for (offset, control) in json.char_indices().filter(|(_, char)| char.is_control()) {
        write!(f, "{}\\u{:04x}", &json[written..offset], u32::from(control))?;
        written = offset + control.len_utf8();
    }
    f.write_str(&json[written..])
}

fn write_key(f: &mut fmt::Formatter<'_>, key: &str) -> fmt::Result {
    write_string(f, key)?;
    f.write_str(if f.alternate() { ": " } else { ":" })
}

/// Under `{:#}`, starts a new line that is indented for `depth`. Otherwise writes nothing.
fn write_line_break(f: &mut fmt::Formatter<'_>, depth: usize) -> fmt::Result {
    if f.alternate() { write!(f, "\n{:1$}", "", 2 * depth) } else { Ok(()) }
}
