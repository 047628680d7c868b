//! Turns a step's `expect`, `expect_error` and `expect_warning` into patterns.

use std::collections::BTreeMap;

use regex::Regex;

use crate::formats::Node;
use crate::formats::references::Scope;
use crate::testing::pattern::{OtherKeys, Pattern};
use crate::{Result, Value};

const OPERATORS: &str = "$exact $literal $regex $contains $secret $unordered";

/// Parses `expect`. References stay as text until [`expand_references`].
pub(super) fn parse_expect(node: &Node<'_>) -> Result<Pattern> {
    parse_pattern(node, &OtherKeys::Ignored)
}

/// Parses `expect_warning`, which is one message or a list of them.
pub(super) fn parse_expect_warning(node: &Node<'_>) -> Result<Vec<Pattern>> {
    match node.value {
        Value::List(_) => node.items()?.iter().map(parse_message).collect(),
        _ => Ok(vec![parse_message(node)?]),
    }
}

/// Parses what an error or a warning has to say. A plain string only has to be part of its message.
pub(super) fn parse_message(node: &Node<'_>) -> Result<Pattern> {
    match parse_pattern(node, &OtherKeys::Ignored)? {
        text @ Pattern::Equal(Value::String(_)) if node.text().is_ok() => Ok(Pattern::Contains(text.into())),
        // `"*"` is parsed as `Any`, and a map of operators such as `$regex` as `All`.
        pattern @ (Pattern::Any | Pattern::All(_)) => Ok(pattern),
        _ => Err(node.expected(r#"part of the message, {$regex: …}, or "*" for any"#)),
    }
}

/// Parses a pattern. `other_keys` applies to every map in it. Under `$exact`, it is `Refused`.
fn parse_pattern(node: &Node<'_>, other_keys: &OtherKeys) -> Result<Pattern> {
    Ok(match node.value {
        Value::String(text) if text == "*" => Pattern::Any,
        Value::List(_) => Pattern::List(parse_list(node, other_keys)?),
        Value::Map(map) if map.contains_key("fn::secret") => Pattern::Equal(node.value.clone().with_secret_marks()),
        Value::Map(map) if map.keys().any(|key| key.starts_with('$')) => {
            node.allow_only_keys(OPERATORS)?;
            let mut patterns = Vec::new();
            for (operator, operand) in node.entries()? {
                patterns.push(parse_operator(operator, &operand, other_keys)?);
            }
            Pattern::All(patterns)
        }
        Value::Map(_) => {
            let mut patterns = BTreeMap::new();
            for (key, child) in node.entries()? {
                patterns.insert(key.to_owned(), parse_pattern(&child, other_keys)?);
            }
            Pattern::Map(patterns, other_keys.clone())
        }
        other => Pattern::Equal(other.clone()),
    })
}

fn parse_list(node: &Node<'_>, other_keys: &OtherKeys) -> Result<Vec<Pattern>> {
    node.items()?.iter().map(|item| parse_pattern(item, other_keys)).collect()
}

/// Parses one of [`OPERATORS`] with its value, such as `$regex: "^a"`.
fn parse_operator(operator: &str, operand: &Node<'_>, other_keys: &OtherKeys) -> Result<Pattern> {
    Ok(match operator {
        "$exact" => parse_pattern(operand, &OtherKeys::Refused)?,
        "$literal" => Pattern::Equal(operand.value.clone()),
        "$regex" => Pattern::Regex(Regex::new(operand.text()?).map_err(|error| operand.error(error))?),
        "$contains" => Pattern::Contains(parse_pattern(operand, other_keys)?.into()),
        "$secret" if operand.boolean()? => Pattern::Secret,
        "$secret" => Pattern::NoSecret,
        "$unordered" => Pattern::Unordered(parse_list(operand, other_keys)?),
        _ => unreachable!("the caller allows only the keys in OPERATORS"),
    })
}

/// Expands the references in a pattern. A reference's value is compared literally, even if it looks like a pattern.
pub(super) fn expand_references(pattern: &Pattern, scope: &Scope) -> Result<Pattern> {
    let expand_all =
        |patterns: &[Pattern]| patterns.iter().map(|pattern| expand_references(pattern, scope)).collect::<Result<_>>();
    Ok(match pattern {
        Pattern::Equal(value) => Pattern::Equal(scope.expand(value)?),
        Pattern::Contains(part) => Pattern::Contains(expand_references(part, scope)?.into()),
        Pattern::All(patterns) => Pattern::All(expand_all(patterns)?),
        Pattern::List(patterns) => Pattern::List(expand_all(patterns)?),
        Pattern::Unordered(patterns) => Pattern::Unordered(expand_all(patterns)?),
        Pattern::Map(patterns, other_keys) => {
            let mut expanded = BTreeMap::new();
            for (key, pattern) in patterns {
                expanded.insert(key.clone(), expand_references(pattern, scope)?);
            }
            Pattern::Map(expanded, other_keys.clone())
        }
        Pattern::Any | Pattern::Regex(_) | Pattern::Secret | Pattern::NoSecret => pattern.clone(),
    })
}
