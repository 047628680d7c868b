//! A result as text for a person: an indented outline, or a table if it is a list of plain records.
//!
//! Nulls, empty lists and maps, and a provider's own data are left out.

use std::collections::BTreeSet;

use provhost::{Map, Value};

/// These come first, in this order. Other keys follow in alphabetical order.
const LEADING_KEYS: [&str; 6] = ["kind", "type", "name", "version", "id", "status"];

pub struct Text {
    pub show_secrets: bool,
}

impl Text {
    /// Each line ends in a newline.
    pub fn render(&self, value: &Value) -> String {
        let value = self.visible(value);
        let mut lines = match value {
            Value::List(rows) if rows.iter().all(|row| self.is_plain_record(row)) => self.table(rows),
            Value::Map(map) => self.map_lines(map, true),
            _ => self.lines(value, true),
        };
        if lines.is_empty() {
            lines.push("(nothing)".into());
        }
        lines.iter().map(|line| format!("{}\n", line.trim_end())).collect()
    }

    fn visible<'a>(&self, value: &'a Value) -> &'a Value {
        if self.show_secrets { value.expose() } else { value }
    }

    /// `is_properties` is whether a map here holds a resource's top-level properties, among which a provider keeps its
    /// own data. Deeper down, a key that starts with `__` may be the user's.
    fn lines(&self, value: &Value, is_properties: bool) -> Vec<String> {
        match self.visible(value) {
            Value::Map(map) => self.map_lines(map, is_properties),
            Value::List(items) => items.iter().flat_map(|item| self.item_lines(item)).collect(),
            Value::String(text) if is_block(text) => text.lines().map(String::from).collect(),
            scalar => vec![self.scalar(scalar)],
        }
    }

    fn map_lines(&self, map: &Map, is_properties: bool) -> Vec<String> {
        let mut lines = Vec::new();
        for key in ordered(map.keys()) {
            let value = self.visible(&map[key]);
            if value.is_null() || key == "__defaults" || (is_properties && key.starts_with("__")) {
                continue;
            }
            let inner = self.lines(value, matches!(key.as_str(), "inputs" | "outputs" | "checked_inputs"));
            let key = self.scalar(&key.into());
            match value {
                _ if inner.is_empty() => continue,
                Value::Map(_) | Value::List(_) => lines.push(format!("{key}:")),
                Value::String(text) if is_block(text) => lines.push(format!("{key}: |")),
                _ => {
                    lines.push(format!("{key}: {}", inner[0]));
                    continue;
                }
            }
            lines.extend(inner.iter().map(|line| format!("  {line}")));
        }
        lines
    }

    fn item_lines(&self, item: &Value) -> Vec<String> {
        let mut lines = self.lines(item, false);
        if lines.is_empty() {
            lines.push(if item.as_list().is_some() { "[]" } else { "{}" }.into());
        }
        for (index, line) in lines.iter_mut().enumerate() {
            line.insert_str(0, if index == 0 { "- " } else { "  " });
        }
        lines
    }

    /// A string is quoted if it could be taken for something else, or holds a control character.
    fn scalar(&self, value: &Value) -> String {
        match self.visible(value) {
            Value::String(text) if is_bare(text) => text.clone(),
            hidden @ (Value::Secret(_) | Value::Unknown) => hidden.to_string(),
            other => other.json().show_secrets(self.show_secrets).to_string(),
        }
    }

    fn is_plain_record(&self, row: &Value) -> bool {
        let is_scalar = |value: &Value| !matches!(self.visible(value), Value::Map(_) | Value::List(_));
        row.as_map().is_some_and(|map| map.values().all(is_scalar))
    }

    fn table(&self, rows: &[Value]) -> Vec<String> {
        let columns = ordered(rows.iter().filter_map(Value::as_map).flat_map(Map::keys));
        if columns.is_empty() {
            return Vec::new();
        }
        let mut cells: Vec<Vec<String>> = Vec::new();
        cells.push(columns.iter().map(|key| self.scalar(&key.to_uppercase().into())).collect());
        for row in rows {
            let cell = |key: &&String| if row[*key].is_null() { "-".into() } else { self.scalar(&row[*key]) };
            cells.push(columns.iter().map(cell).collect());
        }
        let width = |column: usize| cells.iter().map(|row| row[column].chars().count()).max().unwrap_or_default();
        let widths: Vec<usize> = (0..columns.len()).map(width).collect();
        let pad = |(cell, width): (&String, &usize)| format!("{cell}{}", " ".repeat(width + 2 - cell.chars().count()));
        cells.iter().map(|row| row.iter().zip(&widths).map(pad).collect()).collect()
    }
}

fn ordered<'a>(keys: impl Iterator<Item = &'a String>) -> Vec<&'a String> {
    let mut keys: Vec<&String> = keys.collect::<BTreeSet<_>>().into_iter().collect();
    keys.sort_by_key(|key| LEADING_KEYS.iter().position(|leading| leading == key).unwrap_or(usize::MAX));
    keys
}

/// Whether text is shown on lines of its own, as a certificate is.
fn is_block(text: &str) -> bool {
    text.trim_end().contains('\n') && !text.contains(|char: char| char.is_control() && !matches!(char, '\n' | '\t'))
}

fn is_bare(text: &str) -> bool {
    let is_other_type = matches!(text, "true" | "false" | "null") || text.parse::<f64>().is_ok();
    let is_padded = text.is_empty() || text.trim() != text;
    !is_other_type && !is_padded && !text.starts_with(['"', '[', '{']) && !text.contains(char::is_control)
}
