//! Writes inputs as YAML to fill in.
//!
//! A required input is left empty, so that it is refused until it has been filled in. An optional one is commented
//! out, and removing the `# ` from its lines leaves valid YAML.

use provhost::Value;

use super::fields::{Container, Field, Members, Side};

/// The words that some YAML parser would not read as a string.
const YAML_KEYWORDS: [&str; 9] = ["null", "true", "false", "yes", "no", "on", "off", "y", "n"];

/// Returns the YAML for these inputs. `title` goes in a comment on top.
pub fn render(title: &str, inputs: &[Field]) -> String {
    let mut lines = vec![format!("# {}", one_line(title))];
    lines.extend(lines_of_all(inputs));
    if lines.len() == 1 {
        lines.push("{}".into());
    }
    lines.join("\n") + "\n"
}

fn lines_of_all(fields: &[Field]) -> Vec<String> {
    let is_offered =
        |field: &&Field| field.property.required || !(field.property.read_only || field.property.deprecation.is_some());
    fields.iter().filter(is_offered).flat_map(lines_of).collect()
}

fn lines_of(field: &Field) -> Vec<String> {
    let mut lines = vec![format!("{}:  # {}", key(&field.name), one_line(&field.summary(Side::Input)))];
    if let Members::Open(members) = &field.members {
        let mut indent = String::from("  ");
        for container in &field.containers {
            lines.push(match container {
                Container::List => format!("{indent}-"),
                Container::Map => format!("{indent}KEY:"),
            });
            indent += "  ";
        }
        lines.extend(lines_of_all(members).into_iter().map(|line| format!("{indent}{line}")));
    }
    if field.property.required { lines } else { lines.into_iter().map(|line| format!("# {line}")).collect() }
}

/// Returns a name as a YAML key, in quotes if it needs them.
fn key(name: &str) -> String {
    let is_plain = name.starts_with(|char: char| char.is_ascii_alphabetic() || char == '_')
        && name.chars().all(|char| char.is_ascii_alphanumeric() || "_-".contains(char))
        && !YAML_KEYWORDS.contains(&name.to_lowercase().as_str());
    if is_plain { name.into() } else { Value::from(name).json().to_string() }
}

/// Replaces line breaks and other white space with spaces, so that a schema's text cannot end its YAML comment.
fn one_line(text: &str) -> String {
    text.replace(char::is_whitespace, " ")
}
