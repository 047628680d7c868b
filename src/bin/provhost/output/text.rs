//! Renders a result as text for a person: a table if it is a list of flat maps, and otherwise an indented outline.
//!
//! Nulls, empty lists and maps, and a provider's private keys are left out.

use std::collections::BTreeSet;

use provhost::{Map, Value};

/// These keys come first, in this order. Other keys follow in alphabetical order.
const LEADING_KEYS: [&str; 6] = ["kind", "type", "name", "version", "id", "status"];
/// The spaces between two columns of a table.
const COLUMN_GAP: usize = 2;

/// Turns a value into a table or an outline.
pub struct TextRenderer {
    pub show_secrets: bool,
}

/// How deep a map is in a resource. This decides whether its keys that start with `__` are shown.
#[derive(Clone, Copy, PartialEq)]
enum Level {
    /// A resource's top-level properties. Such keys are the provider's private data, and are left out.
    Properties,
    /// Anywhere deeper. Such keys may be the user's, and are shown.
    Nested,
}

impl TextRenderer {
    /// Returns the text, in which each line ends in a newline.
    pub fn render(&self, value: &Value) -> String {
        let mut lines = match self.visible(value) {
            Value::List(rows) if rows.iter().all(|row| self.is_flat_map(row)) => self.table(rows),
            value => self.outline(value, Level::Properties),
        };
        if lines.is_empty() {
            lines.push("(nothing)".into());
        }
        lines.iter().map(|line| format!("{}\n", line.trim_end())).collect()
    }

    /// Returns a secret's content with `--show-secrets`, and otherwise the value itself.
    fn visible<'a>(&self, value: &'a Value) -> &'a Value {
        if self.show_secrets { value.expose() } else { value }
    }

    /// Returns the lines of a value, in a form like YAML's.
    fn outline(&self, value: &Value, level: Level) -> Vec<String> {
        match self.visible(value) {
            Value::Map(map) => self.outline_map(map, level),
            Value::List(items) => items.iter().flat_map(|item| self.outline_list_item(item)).collect(),
            Value::String(text) if is_multiline(text) => text.lines().map(String::from).collect(),
            scalar => vec![self.scalar(scalar)],
        }
    }

    fn outline_map(&self, map: &Map, level: Level) -> Vec<String> {
        let mut lines = Vec::new();
        for key in sorted_keys(map.keys()) {
            let value = self.visible(&map[key]);
            let is_private = key == "__defaults" || (level == Level::Properties && key.starts_with("__"));
            if value.is_null() || is_private {
                continue;
            }
            let value_level = match key.as_str() {
                "inputs" | "outputs" | "checked_inputs" => Level::Properties,
                _ => Level::Nested,
            };
            let value_lines = self.outline(value, value_level);
            if value_lines.is_empty() {
                continue;
            }
            let key = self.scalar(&key.into());
            match value {
                Value::Map(_) | Value::List(_) => {
                    lines.push(format!("{key}:"));
                    lines.extend(indented(&value_lines));
                }
                Value::String(text) if is_multiline(text) => {
                    lines.push(format!("{key}: |"));
                    lines.extend(indented(&value_lines));
                }
                _ => lines.push(format!("{key}: {}", value_lines[0])),
            }
        }
        lines
    }

    fn outline_list_item(&self, item: &Value) -> Vec<String> {
        let mut lines = self.outline(item, Level::Nested);
        if lines.is_empty() {
            let empty = if item.as_list().is_some() { "[]" } else { "{}" };
            lines.push(empty.into());
        }
        for (index, line) in lines.iter_mut().enumerate() {
            line.insert_str(0, if index == 0 { "- " } else { "  " });
        }
        lines
    }

    /// Renders a value on one line.
    fn scalar(&self, value: &Value) -> String {
        match self.visible(value) {
            Value::String(text) if !needs_quotes(text) => text.clone(),
            hidden @ (Value::Secret(_) | Value::Unknown) => hidden.to_string(),
            other => other.json().show_secrets(self.show_secrets).to_string(),
        }
    }

    /// Returns whether a value is a map with no map or list in it, and so can be a row of a table.
    fn is_flat_map(&self, row: &Value) -> bool {
        let is_scalar = |value: &Value| !matches!(self.visible(value), Value::Map(_) | Value::List(_));
        row.as_map().is_some_and(|map| map.values().all(is_scalar))
    }

    /// Returns the lines of a table with a column for each key that any row has.
    fn table(&self, rows: &[Value]) -> Vec<String> {
        let keys = sorted_keys(rows.iter().filter_map(Value::as_map).flat_map(Map::keys));
        if keys.is_empty() {
            return Vec::new();
        }
        // The first line is the heading.
        let mut lines = vec![String::new(); rows.len() + 1];
        for key in keys {
            let mut cells = vec![self.scalar(&key.to_uppercase().into())];
            for row in rows {
                cells.push(if row[key].is_null() { "-".into() } else { self.scalar(&row[key]) });
            }
            let width = cells.iter().map(|cell| cell.chars().count()).max().unwrap_or_default() + COLUMN_GAP;
            for (line, cell) in lines.iter_mut().zip(cells) {
                line.push_str(&cell);
                // Padding with `format!` would panic at a width above 65,535.
                line.push_str(&" ".repeat(width - cell.chars().count()));
            }
        }
        lines
    }
}

fn indented(lines: &[String]) -> impl Iterator<Item = String> {
    lines.iter().map(|line| format!("  {line}"))
}

/// Returns the keys in the order in which they are shown, without duplicates.
fn sorted_keys<'a>(keys: impl Iterator<Item = &'a String>) -> Vec<&'a String> {
    let mut keys: Vec<&String> = keys.collect::<BTreeSet<_>>().into_iter().collect();
    keys.sort_by_key(|key| LEADING_KEYS.iter().position(|leading| leading == key).unwrap_or(usize::MAX));
    keys
}

/// Returns whether a string is shown on lines of its own, as a certificate is.
fn is_multiline(text: &str) -> bool {
    text.trim_end().contains('\n') && !text.contains(|char: char| char.is_control() && !matches!(char, '\n' | '\t'))
}

/// Returns whether a string could be mistaken for something else without quotes, or has a control character.
fn needs_quotes(text: &str) -> bool {
    let looks_like_another_type =
        matches!(text, "true" | "false" | "null") || text.parse::<f64>().is_ok() || text.starts_with(['"', '[', '{']);
    looks_like_another_type || text.is_empty() || text.trim() != text || text.contains(char::is_control)
}
