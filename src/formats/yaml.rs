//! Values out of YAML text. Any of it may be secret, so no message here quotes a value.
//!
//! YAML guesses the type of a bare scalar, and the guess can lose what was typed: `1.10` is the number 1.1. Such a
//! number is flagged, so that it can be refused once a schema says that a string is wanted.

use std::ops::Range;

use serde_saphyr::granit_parser::{Event, Parser, ScalarStyle};

use super::survey::too_deep;
use crate::error::{Error, Result};
use crate::value::{MAX_DEPTH, Number, Spelling, Value};

const LARGEST: usize = 64 << 20;
/// Text that is copied from a web page has these, and YAML does not take one for a space.
const NO_BREAK_AFTER_COLON: &str = ":\u{A0}";
const NO_BREAK_FAULT: &str = "a no-break space after a colon; type an ordinary one, or quote the text";

/// A scalar with no quotes and no tag that is not a key, and so has its type guessed.
struct BareScalar<'a> {
    text: &'a str,
    line: usize,
    bytes: Range<usize>,
    /// The top-level key that it lies under. `None` if there is none, or if an alias could bring it in elsewhere.
    section: Option<&'a str>,
}

impl Value {
    /// Reads one YAML document, in which only `true` and `false` are booleans.
    ///
    /// What could be misread is refused: a repeated key, a bare `True`, a bare number like `0644`, and one that would
    /// be rounded. A number that prints otherwise than it was written, such as `1.10` or `0x1F`, is refused later, if it
    /// is given for a string.
    pub fn from_yaml(text: &str) -> Result<Value> {
        let mut value = parse(text)?;
        let mut suspects = Vec::new();
        each_bare_scalar(text, |scalar| {
            require_unambiguous_number(&scalar)?;
            if matches!(scalar.text, "True" | "TRUE" | "False" | "FALSE") {
                return Err(scalar.fault("a boolean with capitals, which could be text; quote it, or use lower case"));
            }
            if scalar.text.contains(NO_BREAK_AFTER_COLON) {
                return Err(scalar.fault(NO_BREAK_FAULT));
            }
            if may_be_respelled_number(scalar.text) {
                suspects.push(scalar.bytes);
            }
            Ok(())
        })?;
        if !suspects.is_empty() {
            // Parsing again with the suspects in quotes finds each one's place, through any aliases and merges.
            flag_respelled(&mut value, &parse(&with_quotes(text, &suspects))?);
        }
        Ok(value)
    }
}

/// Reads one of Pulumi's settings files, in which `1.10` is 1.1 wherever it goes. Ambiguous numbers are refused only
/// under the top-level keys that are `wanted`.
pub(crate) fn from_pulumi_yaml(text: &str, wanted: &[&str]) -> Result<Value> {
    let value = parse(text)?;
    each_bare_scalar(text, |scalar| match scalar.section {
        Some(key) if !wanted.contains(&key) => Ok(()),
        _ => require_unambiguous_number(&scalar),
    })?;
    Ok(value)
}

/// Empty documents, such as a `---` at the end makes, are skipped.
fn parse(text: &str) -> Result<Value> {
    if text.len() > LARGEST {
        return Err(too_large());
    }
    let options = serde_saphyr::options! {
        strict_booleans: true,
        with_snippet: false,
        reject_unsupported_tags: true,
        budget: serde_saphyr::budget! { max_depth: MAX_DEPTH + 1 },
    };
    let mut documents: Vec<Value> =
        serde_saphyr::from_multiple_with_options(text, options).map_err(|error| explain(&error, text))?;
    if documents.len() > 1 {
        return Err(Error::Invalid("it has several YAML documents, with --- between them; keep one".into()));
    }
    Ok(documents.pop().unwrap_or_default())
}

fn explain(error: &serde_saphyr::Error, source: &str) -> Error {
    let text = error.to_string();
    if text.starts_with("budget breached: Depth") || text.starts_with("recursion limit") {
        return too_deep();
    }
    if text.starts_with("budget breached") || text.starts_with("alias") && text.contains("limit") {
        return too_large();
    }
    if let serde_saphyr::Error::NonFiniteFloat { location, .. } = error {
        return Error::Invalid(format!("line {} has a number that is not finite; quote it", location.line()));
    }
    if let Some(index) = source.lines().position(|line| line.contains(NO_BREAK_AFTER_COLON)) {
        return Error::Invalid(format!("line {} has {NO_BREAK_FAULT}", index + 1));
    }
    // The parser quotes what it read, after a colon or inside backticks.
    let kind = text.split([':', '`', '"']).next().and_then(|start| start.split(" at line").next());
    let line = error.location().map(|place| format!(" (line {})", place.line()));
    Error::Invalid(format!("not YAML: {}{}", kind.unwrap_or_default().trim(), line.unwrap_or_default()))
}

fn too_large() -> Error {
    Error::Invalid("it is past the limit for YAML, which is 64 MiB in a million nodes, aliases included".into())
}

/// A map or list that has been opened and not yet closed.
struct Collection {
    is_map: bool,
    /// Whether it, or a collection around it, has an anchor.
    is_anchored: bool,
    /// How many nodes it has so far, keys included.
    nodes: usize,
}

/// `text` has to be valid YAML.
fn each_bare_scalar(text: &str, mut visit: impl FnMut(BareScalar<'_>) -> Result<()>) -> Result<()> {
    let mut open: Vec<Collection> = Vec::new();
    let mut top_key = None;
    for (event, span) in Parser::new_from_str(text).map_while(std::result::Result::ok) {
        let anchor = match &event {
            Event::Scalar { anchor_id, .. }
            | Event::MappingStart { anchor_id, .. }
            | Event::SequenceStart { anchor_id, .. } => *anchor_id,
            Event::Alias { .. } => 0,
            Event::MappingEnd { .. } | Event::SequenceEnd { .. } => {
                open.pop();
                continue;
            }
            _ => continue,
        };
        let mut is_key = false;
        let mut is_anchored = anchor != 0;
        if let Some(parent) = open.last_mut() {
            is_key = parent.is_map && parent.nodes % 2 == 0;
            is_anchored |= parent.is_anchored;
            parent.nodes += 1;
        }
        match event {
            Event::MappingStart { .. } => open.push(Collection { is_map: true, is_anchored, nodes: 0 }),
            Event::SequenceStart { .. } => open.push(Collection { is_map: false, is_anchored, nodes: 0 }),
            Event::Scalar { value, .. } if is_key && open.len() == 1 => top_key = Some(value),
            Event::Scalar { value, style: ScalarStyle::Plain { .. }, tag: None, .. } if !is_key => {
                let section = if is_anchored { None } else { top_key.as_deref() };
                if let Some(bytes) = span.byte_range() {
                    visit(BareScalar { text: &value, line: span.start.line(), bytes, section })?;
                }
            }
            _ => {}
        }
    }
    Ok(())
}

impl BareScalar<'_> {
    fn fault(&self, what: &str) -> Error {
        Error::Invalid(format!("line {} has {what}", self.line))
    }
}

/// Refuses a number whose very value is in doubt, whatever it is given for.
fn require_unambiguous_number(scalar: &BareScalar<'_>) -> Result<()> {
    let Ok(number) = scalar.text.parse::<Number>() else { return Ok(()) };
    if matches!(scalar.text.trim_start_matches(['-', '+']).as_bytes(), [b'0', b'0'..=b'9', ..]) {
        let what = "a number that starts with 0, and so could be decimal, octal or text; quote it, or drop the 0";
        return Err(scalar.fault(what));
    }
    if number.as_f64().is_none() && number.as_i64().is_none() && number.as_u64().is_none() {
        return Err(scalar.fault("a number that would be rounded; quote it"));
    }
    Ok(())
}

/// True of every number that prints otherwise than it is written, and of some strings, such as `10.0.0.1`.
fn may_be_respelled_number(text: &str) -> bool {
    let starts_as_number = text.starts_with(|char: char| char.is_ascii_digit() || "+-.".contains(char));
    let has_only_number_chars = text.chars().all(|char| char.is_ascii_hexdigit() || "+-._xXoO".contains(char));
    let prints_the_same = || text.parse::<Number>().is_ok_and(|number| number.to_string() == text);
    starts_as_number && has_only_number_chars && !prints_the_same()
}

/// `ranges` are in order.
fn with_quotes(text: &str, ranges: &[Range<usize>]) -> String {
    let mut quoted = String::with_capacity(text.len() + 2 * ranges.len());
    let mut copied = 0;
    for range in ranges {
        quoted.extend([&text[copied..range.start], "'", &text[range.clone()], "'"]);
        copied = range.end;
    }
    quoted + &text[copied..]
}

/// Flags each number that is a string in `quoted`, which otherwise has the same shape.
fn flag_respelled(value: &mut Value, quoted: &Value) {
    if let (Value::Number(number), Value::String(_)) = (&mut *value, quoted) {
        number.set_spelling(Spelling::Other);
    }
    for (child, quoted_child) in value.children_mut().zip(quoted.children()) {
        flag_respelled(child, quoted_child);
    }
}
