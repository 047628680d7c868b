//! Values out of YAML text. Any of it may be secret, so no message here quotes a value.

use serde_saphyr::granit_parser::{Event, Parser, ScalarStyle};

use super::{MAX_DEPTH, Number, Value, too_deep};
use crate::error::{Error, Result};

const LARGEST: usize = 64 << 20;

impl Value {
    /// Reads one YAML document, in which only `true` and `false` are booleans.
    ///
    /// What could be misread is refused: a repeated key, a bare number like `0644`, and one that would be rounded.
    pub fn from_yaml(text: &str) -> Result<Value> {
        from_yaml(text, |_| true)
    }
}

/// Doubtful numbers are let through under the top-level keys that are not `wanted`.
pub(crate) fn from_yaml(text: &str, wanted: impl Fn(&str) -> bool) -> Result<Value> {
    let too_large =
        || Error::Invalid("it is past the limit for YAML, which is 64 MiB in a million nodes, aliases included".into());
    if text.len() > LARGEST {
        return Err(too_large());
    }
    let budget = serde_saphyr::budget! { max_depth: MAX_DEPTH + 1 };
    let options = serde_saphyr::options! { strict_booleans: true, with_snippet: false, reject_unsupported_tags: true, budget: budget };
    let value = serde_saphyr::from_str_with_options(text, options).map_err(|error| {
        let (text, line) = (error.to_string(), error.location().map(|place| format!(" (line {})", place.line())));
        if text.starts_with("budget breached: Depth") || text.starts_with("recursion limit") {
            return too_deep();
        }
        if text.starts_with("budget breached") || text.starts_with("alias") && text.contains("limit") {
            return too_large();
        }
        // The parser quotes what it read, after a colon or inside backticks.
        let kind = text.split([':', '`', '"']).next().and_then(|start| start.split(" at line").next());
        Error::Invalid(format!("not YAML: {}{}", kind.unwrap_or_default().trim(), line.unwrap_or_default()))
    })?;
    // `anchored` is the depth of a node that an alias could bring in from a key that is not wanted.
    let (mut depth, mut top_nodes, mut matters, mut anchored) = (0, 0, true, None);
    for (event, span) in Parser::new_from_str(text).map_while(std::result::Result::ok) {
        let anchor = match &event {
            Event::Scalar { anchor_id, .. }
            | Event::MappingStart { anchor_id, .. }
            | Event::SequenceStart { anchor_id, .. } => *anchor_id,
            Event::Alias { .. } => 0,
            Event::MappingEnd { .. } | Event::SequenceEnd { .. } => {
                depth -= 1;
                continue;
            }
            _ => continue,
        };
        anchored = anchored.filter(|outer| *outer < depth).or((anchor != 0).then_some(depth));
        top_nodes += usize::from(depth == 1);
        match event {
            Event::Scalar { value: text, style, tag, .. } => {
                if depth == 1 && top_nodes % 2 == 1 {
                    matters = wanted(&text);
                }
                let bare = matches!(style, ScalarStyle::Plain { .. }) && tag.is_none();
                if let Some(doubt) = doubt_about_number(&text).filter(|_| bare && (matters || anchored.is_some())) {
                    return Err(Error::Invalid(format!("line {} has a number that {doubt}", span.start.line())));
                }
            }
            Event::Alias { .. } => {}
            _ => depth += 1,
        }
    }
    Ok(value)
}

/// A bare number that would not arrive as it was written.
fn doubt_about_number(text: &str) -> Option<&'static str> {
    let number: Number = text.parse().ok()?;
    if matches!(text.trim_start_matches(['-', '+']).as_bytes(), [b'0', b'0'..=b'9', ..]) {
        return Some("starts with 0, and so could be decimal, octal or text; quote it, or drop the 0");
    }
    let fits = number.as_f64().is_some() || number.as_i64().is_some() || number.as_u64().is_some();
    (!fits).then_some("would be rounded; quote it")
}
