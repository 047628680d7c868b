//! Patterns that describe an expected value, and messages that say where an actual value differs.
//!
//! A secret is compared by its content. If it differs, the message shows neither it nor the expected value.

use std::collections::BTreeMap;
use std::fmt;

use regex::Regex;

use super::comparison::shorten;
use crate::value::unmarked;
use crate::{Map, Value};

/// The most mismatches that get a message. Further ones are only counted.
const MAX_MESSAGES: usize = 20;

/// A function that masks the secrets in a string.
pub(super) type Mask<'a> = &'a dyn Fn(&str) -> String;

/// A description of the values that a test accepts.
#[derive(Clone)]
pub(super) enum Pattern {
    /// Any value that is present.
    Any,
    /// Exactly this value. Null also matches an absent key.
    Equal(Value),
    /// A string with a match anywhere in it.
    Regex(Regex),
    /// A string with this substring, or a list with an item that matches.
    Contains(Box<Pattern>),
    /// A secret.
    Secret,
    /// A value with no secret in it.
    NoSecret,
    /// A value that matches all of these.
    All(Vec<Pattern>),
    /// A list whose items match these, in order.
    List(Vec<Pattern>),
    /// A list whose items match these, in any order.
    Unordered(Vec<Pattern>),
    /// A map whose values match these, key by key.
    Map(BTreeMap<String, Pattern>, OtherKeys),
}

/// What a map pattern requires of the keys that it does not name.
#[derive(Clone)]
pub(super) enum OtherKeys {
    Ignored,
    Refused,
    MustMatch(Box<Pattern>),
}

impl Pattern {
    /// Returns a pattern for a map that has at least these entries.
    pub(super) fn subset(entries: impl IntoIterator<Item = (String, Pattern)>) -> Pattern {
        Pattern::Map(entries.into_iter().collect(), OtherKeys::Ignored)
    }

    /// Returns a message for each place where the value does not match.
    ///
    /// `mask` is applied before a long value is cut short, since half a secret would no longer be recognized.
    pub(super) fn mismatches(&self, actual: &Value, mask: Mask<'_>) -> Vec<String> {
        let mut comparison = Comparison { messages: Vec::new(), mismatches: 0, mask: Some(mask) };
        comparison.compare(self, Some(actual), &Position { path: String::new(), is_secret: actual.is_secret() });
        let Comparison { mut messages, mismatches, .. } = comparison;
        if mismatches > messages.len() {
            messages.push(format!("and {} more", mismatches - messages.len()));
        }
        messages
    }

    /// Returns whether a value matches.
    pub(super) fn matches(&self, value: &Value) -> bool {
        self.matches_item(value, &Position { path: String::new(), is_secret: false })
    }

    /// Returns whether a list's item matches this pattern. `list` is the position of that list.
    fn matches_item(&self, item: &Value, list: &Position) -> bool {
        let position = Position { path: String::new(), is_secret: list.is_secret || item.is_secret() };
        let mut comparison = Comparison { messages: Vec::new(), mismatches: 0, mask: None };
        comparison.compare(self, Some(item), &position);
        comparison.mismatches == 0
    }
}

/// Where a value is, inside the one that is being compared.
struct Position {
    path: String,
    /// Whether the value is a secret, or is inside one.
    is_secret: bool,
}

impl Position {
    /// Returns the position of a child. The path stops at a secret, because even a key may be part of it.
    fn child(&self, step: fmt::Arguments<'_>, value: Option<&Value>) -> Position {
        let path = if self.is_secret { self.path.clone() } else { format!("{}{step}", self.path) };
        Position { path, is_secret: self.is_secret || value.is_some_and(Value::is_secret) }
    }
}

/// What was expected in a place that has a mismatch.
#[derive(Clone, Copy)]
enum Expected<'a> {
    Match(&'a Pattern),
    /// The key was not meant to be there.
    AbsentKey,
}

/// The mismatches found so far.
struct Comparison<'a> {
    messages: Vec<String>,
    mismatches: usize,
    /// `None` if only the count matters, and no messages are wanted.
    mask: Option<Mask<'a>>,
}

impl Comparison<'_> {
    /// Compares a value with a pattern, and adds each mismatch. `actual` is `None` for an absent key.
    fn compare(&mut self, pattern: &Pattern, actual: Option<&Value>, position: &Position) {
        match (pattern, actual.map(Value::expose)) {
            (Pattern::All(patterns), _) => {
                for pattern in patterns {
                    self.compare(pattern, actual, position);
                }
            }
            (Pattern::List(patterns), Some(Value::List(items))) if patterns.len() == items.len() => {
                for (index, (pattern, item)) in patterns.iter().zip(items).enumerate() {
                    self.compare(pattern, Some(item), &position.child(format_args!("[{index}]"), Some(item)));
                }
            }
            (Pattern::Map(patterns, other_keys), Some(Value::Map(map))) => {
                self.compare_map(patterns, other_keys, map, position);
            }
            (_, exposed) => {
                if !matches_as_a_whole(pattern, exposed, position) {
                    self.add_mismatch(Expected::Match(pattern), actual, position);
                }
            }
        }
    }

    fn compare_map(
        &mut self,
        patterns: &BTreeMap<String, Pattern>,
        other_keys: &OtherKeys,
        map: &Map,
        position: &Position,
    ) {
        let position_of = |key: &str| position.child(format_args!(".{key}"), map.get(key));
        for (key, pattern) in patterns {
            self.compare(pattern, map.get(key), &position_of(key));
        }
        for (key, value) in map.iter().filter(|(key, _)| !patterns.contains_key(*key)) {
            match other_keys {
                OtherKeys::Ignored => {}
                OtherKeys::Refused => self.add_mismatch(Expected::AbsentKey, Some(value), &position_of(key)),
                OtherKeys::MustMatch(pattern) => self.compare(pattern, Some(value), &position_of(key)),
            }
        }
    }

    fn add_mismatch(&mut self, expected: Expected<'_>, actual: Option<&Value>, position: &Position) {
        self.mismatches += 1;
        if let Some(mask) = self.mask
            && self.mismatches <= MAX_MESSAGES
        {
            let path = match position.path.trim_start_matches('.') {
                "" => "the result",
                path => path,
            };
            self.messages.push(format!("{path}: {}", describe_mismatch(expected, actual, position, mask)));
        }
    }
}

/// Returns whether a value matches, in the cases where a mismatch belongs to the whole value and not to a key or an
/// index inside it. `exposed` is the value without its own secret mark, or `None` for an absent key.
fn matches_as_a_whole(pattern: &Pattern, exposed: Option<&Value>, position: &Position) -> bool {
    let Some(value) = exposed else {
        return matches!(pattern, Pattern::Equal(expected) if expected.expose().is_null());
    };
    match (pattern, value) {
        (Pattern::Any, _) => true,
        (Pattern::Secret, _) => position.is_secret,
        (Pattern::NoSecret, _) => !position.is_secret && !value.contains_secret(),
        (Pattern::Equal(expected), _) => unmarked(expected) == unmarked(value),
        (Pattern::Regex(regex), Value::String(text)) => regex.is_match(text),
        (Pattern::Contains(part), Value::List(items)) => items.iter().any(|item| part.matches_item(item, position)),
        (Pattern::Contains(part), Value::String(text)) => match part.as_ref() {
            Pattern::Equal(substring) => text.contains(&substring.expose().to_string()),
            _ => false,
        },
        (Pattern::Unordered(patterns), Value::List(items)) => matches_in_any_order(patterns, items, position),
        _ => false,
    }
}

/// Returns "expected …, got …", or a vaguer message if that would reveal a secret.
///
/// If the value is a secret or holds one, the pattern is not shown, since it may be close to that secret's content. The
/// exceptions are the expectations that say nothing about content.
fn describe_mismatch(expected: Expected<'_>, actual: Option<&Value>, position: &Position, mask: Mask<'_>) -> String {
    if matches!(expected, Expected::Match(Pattern::Secret)) && actual.is_some() {
        // The value is not shown either, because it was meant to be secret.
        return "expected a secret, got a plain value".into();
    }
    if position.is_secret {
        return match expected {
            Expected::Match(Pattern::NoSecret) => "expected no secret, got a secret".into(),
            Expected::AbsentKey => "expected nothing, got a secret".into(),
            Expected::Match(_) => "it is secret, and not what was expected".into(),
        };
    }

    // The value itself is plain, so it can be shown. Any secret inside it prints as `[secret]`.
    let got = match actual {
        Some(value) => shorten(mask(&value.json().to_string())),
        None => "nothing".into(),
    };
    let holds_secret = actual.is_some_and(Value::contains_secret);
    if holds_secret && !matches!(expected, Expected::Match(Pattern::NoSecret)) {
        return format!("it holds a secret, and is not what was expected; got {got}");
    }
    let wanted = match expected {
        Expected::Match(pattern) => pattern.to_string(),
        Expected::AbsentKey => "nothing".into(),
    };
    format!("expected {}, got {got}", shorten(mask(&wanted)))
}

/// Returns whether patterns and items can be paired one to one, so that each item matches its pattern.
fn matches_in_any_order(patterns: &[Pattern], items: &[Value], position: &Position) -> bool {
    if patterns.len() != items.len() {
        return false;
    }
    let mut pairing = Pairing { patterns, items, position, pattern_of_item: vec![None; items.len()] };
    for pattern in 0..patterns.len() {
        if !pairing.find_item_for(pattern, &mut vec![false; items.len()]) {
            return false;
        }
    }
    true
}

/// A bipartite matching of patterns to items, by their indexes, which grows along augmenting paths.
struct Pairing<'a> {
    patterns: &'a [Pattern],
    items: &'a [Value],
    position: &'a Position,
    /// For each item, the index of the pattern that it is paired with so far.
    pattern_of_item: Vec<Option<usize>>,
}

impl Pairing<'_> {
    /// Pairs a pattern with an item, moving other patterns if necessary. Returns whether that was possible.
    fn find_item_for(&mut self, pattern: usize, is_visited: &mut [bool]) -> bool {
        // Start at the pattern's own index, so that a list which is already in order needs no search.
        let items = (pattern..self.items.len()).chain(0..pattern);
        for item in items.clone() {
            if self.pattern_of_item[item].is_none() && self.matches(pattern, item) {
                self.pattern_of_item[item] = Some(pattern);
                return true;
            }
        }
        // Every matching item is taken. Look for one whose pattern can move to another item.
        for item in items {
            if is_visited[item] || !self.matches(pattern, item) {
                continue;
            }
            is_visited[item] = true;
            if let Some(other_pattern) = self.pattern_of_item[item]
                && self.find_item_for(other_pattern, is_visited)
            {
                self.pattern_of_item[item] = Some(pattern);
                return true;
            }
        }
        false
    }

    fn matches(&self, pattern: usize, item: usize) -> bool {
        self.patterns[pattern].matches_item(&self.items[item], self.position)
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let join = |patterns: &[Pattern], separator| {
            patterns.iter().map(Pattern::to_string).collect::<Vec<_>>().join(separator)
        };
        match self {
            Pattern::Any => f.write_str("something"),
            Pattern::Equal(value) => value.json().fmt(f),
            Pattern::Regex(regex) => write!(f, "a match for /{regex}/"),
            Pattern::Contains(part) => write!(f, "something that contains {part}"),
            Pattern::Secret => f.write_str("a secret"),
            Pattern::NoSecret => f.write_str("no secret"),
            // The other patterns describe the secret's content, so they are not shown.
            Pattern::All(patterns) if patterns.iter().any(|pattern| matches!(pattern, Pattern::Secret)) => {
                f.write_str("a secret")
            }
            Pattern::All(patterns) => f.write_str(&join(patterns, " and ")),
            Pattern::List(patterns) => write!(f, "[{}]", join(patterns, ",")),
            Pattern::Unordered(patterns) => write!(f, "[{}] in any order", join(patterns, ",")),
            Pattern::Map(patterns, _) => {
                let entries: Vec<_> = patterns.iter().map(|(key, pattern)| format!("{key:?}:{pattern}")).collect();
                write!(f, "{{{}}}", entries.join(","))
            }
        }
    }
}
