//! A scenario's way to write a pattern.

use regex::Regex;

use crate::error::Result;
use crate::formats::Node;
use crate::testing::pattern::{Pattern, Rest};
use crate::testing::references::Scope;
use crate::value::Value;

const OPERATORS: &str = "$exact $literal $regex $contains $secret $unordered";

/// Its references are still text. `exact` is whether maps refuse other keys.
pub(super) fn read(node: &Node<'_>, exact: bool) -> Result<Pattern> {
    let list = |node: &Node<'_>| node.items()?.iter().map(|item| read(item, exact)).collect::<Result<_>>();
    Ok(match node.value {
        Value::String(text) if text == "*" => Pattern::Any,
        Value::List(_) => Pattern::List(list(node)?),
        Value::Map(map) if map.contains_key("fn::secret") => Pattern::Equal(node.value.clone().with_secret_marks()),
        Value::Map(map) if map.keys().any(|key| key.starts_with('$')) => {
            node.allow_only_keys(OPERATORS)?;
            let operator = |(name, operand): (&str, Node<'_>)| match name {
                "$exact" => read(&operand, true),
                "$literal" => Ok(Pattern::Equal(operand.value.clone())),
                "$regex" => Regex::new(operand.text()?).map(Pattern::Regex).map_err(|error| operand.error(error)),
                "$contains" => Ok(Pattern::Contains(read(&operand, exact)?.into())),
                "$secret" => operand.boolean().map(Pattern::Secret),
                _ => list(&operand).map(Pattern::Set),
            };
            Pattern::All(node.entries()?.into_iter().map(operator).collect::<Result<_>>()?)
        }
        Value::Map(_) => {
            let each = node.entries()?.into_iter().map(|(key, each)| Ok((key.to_owned(), read(&each, exact)?)));
            Pattern::Map(each.collect::<Result<_>>()?, if exact { Rest::Refused } else { Rest::Ignored })
        }
        other => Pattern::Equal(other.clone()),
    })
}

/// Plain text only has to be part of the error.
pub(super) fn read_error(node: &Node<'_>) -> Result<Pattern> {
    match read(node, false)? {
        text @ Pattern::Equal(Value::String(_)) if node.text().is_ok() => Ok(Pattern::Contains(text.into())),
        pattern @ (Pattern::Any | Pattern::All(_)) => Ok(pattern),
        _ => Err(node.expected(r#"part of the error's text, {$regex: …}, or "*" for any"#)),
    }
}

/// What a reference gives is compared as it is, even if it looks like a pattern.
pub(super) fn fill(pattern: &Pattern, scope: &Scope) -> Result<Pattern> {
    let all = |patterns: &[Pattern]| patterns.iter().map(|each| fill(each, scope)).collect::<Result<_>>();
    Ok(match pattern {
        Pattern::Equal(value) => Pattern::Equal(scope.fill(value)?),
        Pattern::Contains(part) => Pattern::Contains(fill(part, scope)?.into()),
        Pattern::All(patterns) => Pattern::All(all(patterns)?),
        Pattern::List(patterns) => Pattern::List(all(patterns)?),
        Pattern::Set(patterns) => Pattern::Set(all(patterns)?),
        Pattern::Map(map, rest) => {
            let each = map.iter().map(|(key, each)| Ok((key.clone(), fill(each, scope)?)));
            Pattern::Map(each.collect::<Result<_>>()?, rest.clone())
        }
        Pattern::Any | Pattern::Regex(_) | Pattern::Secret(_) => pattern.clone(),
    })
}
