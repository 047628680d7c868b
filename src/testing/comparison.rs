//! Finds the leaves at which two of a provider's answers differ, and lists them in a message.

use crate::value::{Difference, compare_maps};
use crate::{Host, Map, Value};

/// The most differences that a message lists. Further ones are only counted.
const MAX_LISTED: usize = 20;
/// The most bytes of a value that a message shows.
const MAX_VALUE_BYTES: usize = 400;

/// Returns the leaves at which two maps differ. A provider's private keys, which start with `__`, are left out.
pub(super) fn differences(expected: &Map, actual: &Map) -> Vec<Difference> {
    let mut differences = compare_maps(expected, actual);
    differences.retain(|difference| !difference.path.is_internal());
    differences
}

/// Returns a message with a heading, and under it a line for each difference: `path: old -> new`.
pub(super) fn describe(host: &Host, heading: &str, differences: &[Difference]) -> String {
    // Masking comes first, since half a secret would no longer be recognized.
    let show = |value: &Value| match value {
        Value::Secret(_) | Value::Unknown => value.to_string(),
        _ => shorten(host.mask(&value.json().to_string())),
    };
    let mut message = format!("{heading}:");
    for Difference { path, old, new } in differences.iter().take(MAX_LISTED) {
        message += &format!("\n  {path}: {} -> {}", show(old), show(new));
    }
    if differences.len() > MAX_LISTED {
        message += &format!("\n  and {} more", differences.len() - MAX_LISTED);
    }
    message
}

/// Cuts text to [`MAX_VALUE_BYTES`], and then says how long it was.
pub(super) fn shorten(text: String) -> String {
    let end = text.floor_char_boundary(MAX_VALUE_BYTES);
    if end < text.len() { format!("{}… ({} bytes)", &text[..end], text.len()) } else { text }
}
