//! Parses YAML text into values. Any of it may be secret, so no message here quotes a value.
//!
//! YAML guesses the type of a scalar that has no quotes, and the guess can lose what was typed: `1.10` is the number
//! 1.1. Such a number is flagged, so that it can be refused once a schema says that a string is wanted.

use std::ops::Range;

use serde_saphyr::granit_parser::{Event, Parser, ScalarStyle};

use super::survey::too_deep;
use crate::error::{Error, Result};
use crate::value::{MAX_DEPTH, Number, Spelling, Value};

const MAX_BYTES: usize = 64 << 20;
/// A colon and a no-break space. Text that is copied from a web page has these, and YAML does not treat one as a space.
const NO_BREAK_AFTER_COLON: &str = ":\u{A0}";
const NO_BREAK_PROBLEM: &str = "a no-break space after a colon; type an ordinary one, or quote the text";

/// A scalar whose type YAML has to guess: it has no quotes and no tag, and is not a key.
struct BareScalar<'a> {
    text: &'a str,
    line: usize,
    bytes: Range<usize>,
    /// The top-level key that it is under. This is `None` if there is none, or if the scalar is under an anchor, since
    /// an alias could then copy it under another key.
    top_level_key: Option<&'a str>,
}

impl Value {
    /// Parses one YAML document. Only `true` and `false` are booleans, so `yes` and `off` are strings.
    ///
    /// A number that prints differently from how it was written, such as `1.10` or `0x1F`, is accepted here. It is
    /// refused later if it is given where a string is wanted.
    ///
    /// # Errors
    ///
    /// Returns [`Error::Invalid`] if the text is not YAML, has several documents, is over 64 MiB or a million nodes, or
    /// nests deeper than [`MAX_DEPTH`]. It does the same for what could be misread: a repeated key, a no-break space
    /// after a colon, and without quotes `True`, a number like `0644`, or a number that would be rounded or is not
    /// finite.
    pub fn from_yaml(text: &str) -> Result<Value> {
        let mut value = parse(text)?;
        let mut number_like = Vec::new();
        visit_bare_scalars(text, |scalar| {
            require_unambiguous_number(&scalar)?;
            if matches!(scalar.text, "True" | "TRUE" | "False" | "FALSE") {
                return Err(scalar.error("a boolean with capitals, which could be text; quote it, or use lower case"));
            }
            if scalar.text.contains(NO_BREAK_AFTER_COLON) {
                return Err(scalar.error(NO_BREAK_PROBLEM));
            }
            if may_be_respelled_number(scalar.text) {
                number_like.push(scalar.bytes);
            }
            Ok(())
        })?;
        if !number_like.is_empty() {
            // Parse again with those scalars in quotes. Comparing the two results finds where each one ended up, even
            // through aliases and merges.
            flag_respelled(&mut value, &parse(&with_quotes(text, &number_like))?);
        }
        Ok(value)
    }
}

/// Parses one of Pulumi's settings files, in which `1.10` always means 1.1. An ambiguous number is an error only under
/// the top-level keys in `used_keys`.
pub(crate) fn from_pulumi_yaml(text: &str, used_keys: &[&str]) -> Result<Value> {
    let value = parse(text)?;
    visit_bare_scalars(text, |scalar| match scalar.top_level_key {
        Some(key) if !used_keys.contains(&key) => Ok(()),
        _ => require_unambiguous_number(&scalar),
    })?;
    Ok(value)
}

/// Parses the one document in `text`. Empty documents, such as a trailing `---` makes, are skipped.
fn parse(text: &str) -> Result<Value> {
    if text.len() > MAX_BYTES {
        return Err(too_large());
    }
    let options = serde_saphyr::options! {
        strict_booleans: true,
        with_snippet: false,
        reject_unsupported_tags: true,
        // The parser allows a million nodes. A map or a list takes two events, so those must not run out first.
        budget: serde_saphyr::budget! { max_depth: MAX_DEPTH + 1, max_events: 2_100_000 },
    };
    let mut documents: Vec<Value> =
        serde_saphyr::from_multiple_with_options(text, options).map_err(|error| describe_parse_error(&error, text))?;
    if documents.len() > 1 {
        return Err(Error::Invalid("it has several YAML documents, with --- between them; keep one".into()));
    }
    Ok(documents.pop().unwrap_or_default())
}

/// Converts the parser's error into one that quotes nothing from `source`.
fn describe_parse_error(error: &serde_saphyr::Error, source: &str) -> Error {
    let text = error.to_string();
    if text.starts_with("budget breached: Depth") || text.starts_with("recursion limit") {
        return too_deep();
    }
    if text.starts_with("budget breached") || (text.starts_with("alias") && text.contains("limit")) {
        return too_large();
    }
    if let serde_saphyr::Error::NonFiniteFloat { location, .. } = error {
        return Error::Invalid(format!("line {} has a number that is not finite; quote it", location.line()));
    }
    if let Some(index) = source.lines().position(|line| line.contains(NO_BREAK_AFTER_COLON)) {
        return Error::Invalid(format!("line {} has {NO_BREAK_PROBLEM}", index + 1));
    }
    if let Some(place) = error.location()
        && text.contains("expected ',' or")
        && source.lines().nth((place.line() as usize).saturating_sub(1)).is_some_and(|line| line.contains(" ${"))
    {
        return Error::Invalid(format!("line {} has a ${{…}} inside braces or brackets; quote it", place.line()));
    }
    // Keep only the start of the parser's message. After a colon or a quote, it shows text that may be secret.
    let summary = text.split([':', '`', '"']).next().and_then(|start| start.split(" at line").next());
    let line = error.location().map(|place| format!(" (line {})", place.line()));
    Error::Invalid(format!("not YAML: {}{}", summary.unwrap_or_default().trim(), line.unwrap_or_default()))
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

/// Calls `visit` with each [`BareScalar`] in `text`, which must be valid YAML.
fn visit_bare_scalars(text: &str, mut visit: impl FnMut(BareScalar<'_>) -> Result<()>) -> Result<()> {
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
                let top_level_key = if is_anchored { None } else { top_key.as_deref() };
                if let Some(bytes) = span.byte_range() {
                    visit(BareScalar { text: &value, line: span.start.line(), bytes, top_level_key })?;
                }
            }
            _ => {}
        }
    }
    Ok(())
}

impl BareScalar<'_> {
    fn error(&self, what: &str) -> Error {
        Error::Invalid(format!("line {} has {what}", self.line))
    }
}

/// Fails on a number that could be misread even as a number: one with a leading zero, or one that would be rounded.
fn require_unambiguous_number(scalar: &BareScalar<'_>) -> Result<()> {
    let Ok(number) = scalar.text.parse::<Number>() else { return Ok(()) };
    if matches!(scalar.text.trim_start_matches(['-', '+']).as_bytes(), [b'0', b'0'..=b'9', ..]) {
        let what = "a number that starts with 0, and so could be decimal, octal or text; quote it, or drop the 0";
        return Err(scalar.error(what));
    }
    if number.as_f64().is_none() && number.as_i64().is_none() && number.as_u64().is_none() {
        return Err(scalar.error("a number that would be rounded; quote it"));
    }
    Ok(())
}

/// Whether this could be a number that prints differently from how it is written. It is also true of some strings, such
/// as `10.0.0.1`.
fn may_be_respelled_number(text: &str) -> bool {
    let starts_as_number = text.starts_with(|char: char| char.is_ascii_digit() || "+-.".contains(char));
    let has_only_number_chars = text.chars().all(|char| char.is_ascii_hexdigit() || "+-._xXoO".contains(char));
    let prints_the_same = || text.parse::<Number>().is_ok_and(|number| number.to_string() == text);
    starts_as_number && has_only_number_chars && !prints_the_same()
}

/// Returns `text` with single quotes around each of the `ranges`, which must be in order.
fn with_quotes(text: &str, ranges: &[Range<usize>]) -> String {
    let mut quoted = String::with_capacity(text.len() + 2 * ranges.len());
    let mut copied = 0;
    for range in ranges {
        quoted.extend([&text[copied..range.start], "'", &text[range.clone()], "'"]);
        copied = range.end;
    }
    quoted + &text[copied..]
}

/// Flags each number in `value` that is a string in `quoted`. The two must otherwise have the same shape.
fn flag_respelled(value: &mut Value, quoted: &Value) {
    if let (Value::Number(number), Value::String(_)) = (&mut *value, quoted) {
        number.set_spelling(Spelling::Respelled);
    }
    for (child, quoted_child) in value.children_mut().zip(quoted.children()) {
        flag_respelled(child, quoted_child);
    }
}
