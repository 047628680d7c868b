//! Values as JSON text: written for people and scripts to read, and read without rounding a number.

use std::fmt::{self, Write};

use super::view::View;
use super::{MASK, Value};

pub(super) const UNKNOWN: &str = "[unknown]";

/// A value on its way to JSON text, from [`Value::json`]. `{}` writes one line and `{:#}` indents.
#[derive(Clone, Copy, Debug)]
pub struct Json<'a> {
    value: &'a Value,
    show_secrets: bool,
}

impl Value {
    /// Shows this value as JSON, with a secret as `"[secret]"` and an unknown as `"[unknown]"`.
    ///
    /// Control characters are escaped, so the text is safe on a terminal. To keep a value rather than
    /// show it, serialize it with serde. To send it to a provider as text, use [`Value::to_json_text`].
    pub fn json(&self) -> Json<'_> {
        Json { value: self, show_secrets: false }
    }
}

impl Json<'_> {
    /// Whether to write the plain value of each secret.
    pub fn show_secrets(self, show_secrets: bool) -> Self {
        Json { show_secrets, ..self }
    }

    fn value(&self, f: &mut fmt::Formatter<'_>, value: &Value, depth: usize) -> fmt::Result {
        match value {
            Value::Secret(inner) if self.show_secrets => self.value(f, inner, depth),
            Value::Secret(_) => quote(f, MASK),
            Value::Unknown => quote(f, UNKNOWN),
            Value::Output(output) => self.value(f, &output.value, depth),
            other => self.view(f, &View::of(other), depth),
        }
    }

    fn view(&self, f: &mut fmt::Formatter<'_>, view: &View<'_>, depth: usize) -> fmt::Result {
        let name = |f: &mut fmt::Formatter<'_>, key: &str| {
            quote(f, key)?;
            f.write_str(if f.alternate() { ": " } else { ":" })
        };
        match view {
            View::Null => f.write_str("null"),
            View::Bool(flag) => write!(f, "{flag}"),
            View::Number(number) if number.as_f64().is_none_or(f64::is_finite) => write!(f, "{number}"),
            View::Number(number) => write!(f, "\"{number}\""),
            View::String(text) => quote(f, text),
            View::List(items) => group(f, ['[', ']'], depth, *items, |f, item| self.value(f, item, depth + 1)),
            View::Urns(urns) => group(f, ['[', ']'], depth, *urns, |f, urn| quote(f, urn.as_str())),
            View::Map(map) => group(f, ['{', '}'], depth, *map, |f, (key, value)| {
                name(f, key).and_then(|()| self.value(f, value, depth + 1))
            }),
            View::Special(fields) => group(f, ['{', '}'], depth, fields, |f, (key, field)| {
                name(f, key).and_then(|()| self.view(f, field, depth + 1))
            }),
        }
    }
}

impl fmt::Display for Json<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.value(f, self.value, 0)
    }
}

fn group<T>(
    f: &mut fmt::Formatter<'_>,
    [open, close]: [char; 2],
    depth: usize,
    members: impl IntoIterator<Item = T>,
    write: impl Fn(&mut fmt::Formatter<'_>, T) -> fmt::Result,
) -> fmt::Result {
    let new_line = |f: &mut fmt::Formatter<'_>, depth: usize| {
        if f.alternate() { write!(f, "\n{:1$}", "", 2 * depth) } else { Ok(()) }
    };
    f.write_char(open)?;
    let mut empty = true;
    for member in members {
        if !std::mem::take(&mut empty) {
            f.write_char(',')?;
        }
        new_line(f, depth + 1)?;
        write(f, member)?;
    }
    if !empty {
        new_line(f, depth)?;
    }
    f.write_char(close)
}

/// JSON lets DEL and the C1 controls through, and a terminal would obey them.
fn quote(f: &mut fmt::Formatter<'_>, text: &str) -> fmt::Result {
    let json = serde_json::to_string(text).map_err(|_| fmt::Error)?;
    let mut written = 0;
    for (at, control) in json.char_indices().filter(|(_, letter)| letter.is_control()) {
        write!(f, "{}\\u{:04x}", &json[written..at], u32::from(control))?;
        written = at + control.len_utf8();
    }
    f.write_str(&json[written..])
}
