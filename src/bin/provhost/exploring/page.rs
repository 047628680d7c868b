//! The description of one entry, as a page of text or as JSON.

use std::collections::HashSet;

use provhost::provider::schema::Definition;
use provhost::{Map, Value, props};
use regex::Regex;

use super::fields::{Field, Members, Side};

/// The width at which descriptions are wrapped, unless the terminal is narrower.
const MAX_WIDTH: usize = 110;
/// Pulumi's descriptions go on with pages of examples, in every language. These are what those start with.
const EXAMPLE_MARKERS: [&str; 4] = ["{{% example", "<!--Start", "\n## ", "```"];

/// What `describe` prints.
pub struct Page<'a> {
    pub token: String,
    pub kind: &'static str,
    pub definition: &'a Definition,
    /// Whether it is about the whole entry, and not one of its properties.
    pub is_whole: bool,
    pub inputs: Vec<Field>,
    pub outputs: Vec<Field>,
}

impl Page<'_> {
    pub fn to_json(&self) -> Map {
        props! {
            "token": &self.token,
            "kind": self.kind,
            "description": &self.definition.description,
            "deprecation": self.definition.deprecation.clone(),
            "inputs": fields_to_json(&self.inputs),
            "outputs": fields_to_json(&self.outputs),
        }
    }

    /// Returns the text. An output that is also an input is listed only once.
    pub fn to_text(&self, terminal_width: Option<usize>) -> String {
        let width = terminal_width.unwrap_or(MAX_WIDTH).min(MAX_WIDTH);
        let mut writer = TextWriter::new(format!("{} ({})\n", self.token, self.kind), width);
        if self.is_whole {
            writer.description(&self.definition.description, 2);
        }
        if let Some(reason) = &self.definition.deprecation {
            writer.paragraph(&format!("Deprecated. {reason}"), 2);
        }
        let input_names: HashSet<&String> = self.inputs.iter().map(|input| &input.name).collect();
        let other_outputs: Vec<&Field> =
            self.outputs.iter().filter(|output| !input_names.contains(&output.name)).collect();
        if !self.inputs.is_empty() || other_outputs.is_empty() {
            writer.text += if self.inputs.is_empty() { "\nNo inputs.\n" } else { "\nInputs:\n" };
        }
        for input in &self.inputs {
            writer.field(input, Side::Input, 2);
        }
        if !other_outputs.is_empty() {
            writer.text +=
                if other_outputs.len() == self.outputs.len() { "\nOutputs:\n" } else { "\nOther outputs:\n" };
        }
        for output in other_outputs {
            writer.field(output, Side::Output, 2);
        }
        writer.text
    }
}

fn fields_to_json(fields: &[Field]) -> Map {
    let mut map = Map::new();
    for Field { name, property, type_name, members, .. } in fields {
        let mut json = props! {
            "type": type_name,
            "required": property.required,
            "computed": property.computed,
            "read_only": property.read_only,
            "secret": property.secret,
            "write_only": property.write_only,
            "forces_replacement": property.forces_replacement,
            "default": property.default.clone(),
            "description": &property.description,
            "deprecation": property.deprecation.clone(),
        };
        match members {
            Members::None => {}
            Members::Closed(_) => json.set("properties", Value::Null),
            Members::Open(members) => json.set("properties", fields_to_json(members)),
        }
        map.set(name, json);
    }
    map
}

struct TextWriter {
    text: String,
    width: usize,
    /// Matches the HTML in which Pulumi's bridge spells a name for each language.
    markup: Regex,
    /// Matches the line break and the marker before an item of a Markdown list.
    list_item: Regex,
}

impl TextWriter {
    fn new(heading: String, width: usize) -> TextWriter {
        let pattern = |text| Regex::new(text).expect("the pattern is valid");
        TextWriter {
            text: heading,
            width,
            markup: pattern("</?span[^>]*>"),
            list_item: pattern(r"\n *(?:[-*]|[0-9]+\.) "),
        }
    }

    fn field(&mut self, field: &Field, side: Side, indent: usize) {
        self.text += &format!("{:indent$}{}: {}\n", "", field.name, field.summary(side));
        self.description(&field.property.description, indent + 4);
        self.paragraph(field.property.deprecation.as_deref().unwrap_or_default(), indent + 4);
        if let Members::Open(members) = &field.members {
            for member in members {
                self.field(member, side, indent + 2);
            }
        }
    }

    fn description(&mut self, description: &str, indent: usize) {
        let end = EXAMPLE_MARKERS.iter().filter_map(|marker| description.find(marker)).min();
        let description = self.markup.replace_all(&description[..end.unwrap_or(description.len())], "");
        let description = self.list_item.replace_all(&description, "\n$0");
        for paragraph in description.split("\n\n") {
            self.paragraph(paragraph, indent);
        }
    }

    /// Adds a paragraph, indented and wrapped.
    fn paragraph(&mut self, text: &str, indent: usize) {
        let mut column = 0;
        for word in text.split_whitespace() {
            let width = word.chars().count();
            if column > 0 && column + 1 + width > self.width {
                self.text.push('\n');
                column = 0;
            }
            let gap = if column == 0 { indent } else { 1 };
            self.text += &format!("{:gap$}{word}", "");
            column += gap + width;
        }
        if column > 0 {
            self.text.push('\n');
        }
    }
}
