//! References to the id and outputs of another resource, for a deployment that is written in Rust.
//!
//! Inside a deployment, every string is a template as in a file: `${note.id}` is a reference, and `$${` is plain text.
//! But a string that a Rust program passes must stay text, whatever it holds. So [`output`] and [`id`] return a string
//! that has a random marker, which no input can guess, and [`to_template`] turns only those into references.

use std::sync::LazyLock;

use crate::formats::references::TO_JSON;
use crate::props;
use crate::value::{Map, Value};

/// Goes before and after the path of a reference. It starts with a control character, which JSON would escape.
static MARKER: LazyLock<String> = LazyLock::new(|| {
    let random = crate::random::random::<16>().expect("the system has random numbers");
    format!("\u{1}{:032x}", u128::from_le_bytes(random))
});

/// Refers to an output of a resource or of data. `path` is a [property path](crate::value::PropertyPath), such as
/// `metadata[0].name`. In a provisioner, the name `self` means its own resource.
///
/// To put it inside a longer string, use [`Value::concat`]. To put it inside JSON text, use [`json_text`].
pub fn output(name: &str, path: &str) -> Value {
    let separator = if path.starts_with('[') { "" } else { "." };
    format!("{marker}{name}.outputs{separator}{path}{marker}", marker = *MARKER).into()
}

/// Refers to the id of a resource.
pub fn id(name: &str) -> Value {
    format!("{marker}{name}.id{marker}", marker = *MARKER).into()
}

/// Like [`Value::to_json_text`], for a value that holds references. The text is made once they are resolved.
pub fn json_text(value: impl Into<Value>) -> Value {
    props! { TO_JSON: value.into() }.into()
}

/// Rewrites each string in a value as a template.
pub(super) fn to_template(mut value: Value) -> Value {
    rewrite(&mut value);
    value
}

pub(super) fn map_to_template(mut map: Map) -> Map {
    for value in map.values_mut() {
        rewrite(value);
    }
    map
}

fn rewrite(value: &mut Value) {
    if let Value::String(text) = value {
        let mut template = String::new();
        for (index, part) in text.split(&*MARKER).enumerate() {
            if index % 2 == 0 {
                template += &part.replace("${", "$${");
                continue;
            }
            // A `$` just before a reference would escape it, so it is written as `${$}`.
            let dollars = template.len() - template.trim_end_matches('$').len();
            template.truncate(template.len() - dollars);
            template += &"${$}".repeat(dollars);
            template += &format!("${{{part}}}");
        }
        *text = template;
    }
    for child in value.children_mut() {
        rewrite(child);
    }
}

/// Whether a template has the remains of a reference that was turned into JSON text too early.
pub(super) fn has_mangled_reference(text: &str) -> bool {
    text.contains(&MARKER[1..])
}
