//! What a value is expected to be, and where it is not.
//!
//! A secret is compared by its content. Where one differs, neither it nor what was expected is shown.

use std::collections::BTreeMap;
use std::fmt;

use regex::Regex;

use crate::value::{Map, Value, unmarked};

const MOST_MISMATCHES: usize = 20;
const LONGEST_VALUE: usize = 400;

#[derive(Clone)]
pub(super) enum Pattern {
    /// Anything that is there.
    Any,
    /// Null also stands for absent.
    Equal(Value),
    Regex(Regex),
    /// Part of a string, or an item of a list.
    Contains(Box<Pattern>),
    Secret(bool),
    All(Vec<Pattern>),
    List(Vec<Pattern>),
    /// A list in any order.
    Set(Vec<Pattern>),
    Map(BTreeMap<String, Pattern>, Rest),
}

/// What goes for the keys that a pattern does not name.
#[derive(Clone)]
pub(super) enum Rest {
    Ignored,
    Refused,
    Each(Box<Pattern>),
}

impl Pattern {
    pub(super) fn subset(map: impl IntoIterator<Item = (String, Pattern)>) -> Pattern {
        Pattern::Map(map.into_iter().collect(), Rest::Ignored)
    }

    /// A line for each place where the value differs. `mask` sees long text before it is cut.
    pub(super) fn mismatches(&self, actual: &Value, mask: &dyn Fn(&str) -> String) -> Vec<String> {
        let mut walk = Walk { found: Vec::new(), count: 0, mask: Some(mask) };
        walk.compare(self, Some(actual), "", false);
        let more = walk.count - walk.found.len();
        walk.found.extend((more > 0).then(|| format!("and {more} more")));
        walk.found
    }

    fn fits(&self, actual: &Value, hidden: bool) -> bool {
        let mut walk = Walk { found: Vec::new(), count: 0, mask: None };
        walk.compare(self, Some(actual), "", hidden);
        walk.count == 0
    }
}

struct Walk<'a> {
    found: Vec<String>,
    count: usize,
    /// Absent when only the count matters.
    mask: Option<&'a dyn Fn(&str) -> String>,
}

impl Walk<'_> {
    fn compare(&mut self, pattern: &Pattern, actual: Option<&Value>, path: &str, inside_secret: bool) {
        let hidden = inside_secret || actual.is_some_and(Value::is_secret);
        // Even a key may be part of a secret.
        let below = |step: &dyn fmt::Display| if hidden { path.into() } else { format!("{path}{step}") };
        let fits = match (pattern, actual.map(Value::expose)) {
            (Pattern::All(all), _) => return all.iter().for_each(|each| self.compare(each, actual, path, hidden)),
            (Pattern::Equal(expected), None) => *expected.expose() == Value::Null,
            (_, None) => false,
            (Pattern::Any, _) => true,
            (Pattern::Secret(true), _) => hidden,
            (Pattern::Secret(false), Some(value)) => !hidden && !value.contains_secret(),
            (Pattern::Equal(expected), Some(value)) => unmarked(expected) == unmarked(value),
            (Pattern::Regex(regex), Some(Value::String(text))) => regex.is_match(text),
            (Pattern::Contains(part), Some(Value::List(items))) => items.iter().any(|item| part.fits(item, hidden)),
            (Pattern::Contains(part), Some(Value::String(text))) => {
                matches!(&**part, Pattern::Equal(part) if text.contains(&part.expose().to_string()))
            }
            (Pattern::List(patterns), Some(Value::List(items))) if patterns.len() == items.len() => {
                for (index, (pattern, item)) in patterns.iter().zip(items).enumerate() {
                    self.compare(pattern, Some(item), &below(&format_args!("[{index}]")), hidden);
                }
                return;
            }
            (Pattern::Set(patterns), Some(Value::List(items))) => pair_off(patterns, items, hidden),
            (Pattern::Map(patterns, rest), Some(Value::Map(map))) => {
                return self.compare_keys(patterns, rest, map, &|key| below(&format_args!(".{key}")), hidden);
            }
            _ => false,
        };
        if !fits {
            self.note(path, pattern, actual, hidden);
        }
    }

    fn compare_keys(
        &mut self,
        patterns: &BTreeMap<String, Pattern>,
        rest: &Rest,
        map: &Map,
        path: &dyn Fn(&str) -> String,
        hidden: bool,
    ) {
        patterns.iter().for_each(|(key, pattern)| self.compare(pattern, map.get(key), &path(key), hidden));
        for (key, value) in map.iter().filter(|(key, _)| !patterns.contains_key(*key)) {
            match rest {
                Rest::Ignored => {}
                Rest::Refused => self.note(&path(key), &"nothing", Some(value), hidden || value.is_secret()),
                Rest::Each(pattern) => self.compare(pattern, Some(value), &path(key), hidden),
            }
        }
    }

    fn note(&mut self, path: &str, expected: &dyn fmt::Display, actual: Option<&Value>, hidden: bool) {
        self.count += 1;
        let Some(mask) = self.mask.filter(|_| self.count <= MOST_MISMATCHES) else { return };
        let brief = |text: String| {
            let text = mask(&text);
            let end = text.floor_char_boundary(LONGEST_VALUE);
            if end < text.len() { format!("{}… ({} bytes)", &text[..end], text.len()) } else { text }
        };
        let path = Some(path.trim_start_matches('.')).filter(|path| !path.is_empty()).unwrap_or("the result");
        let got = actual.map_or("nothing".into(), |value| brief(value.json().to_string()));
        self.found.push(match expected.to_string() {
            expected if expected == "a secret" && actual.is_some() => {
                format!("{path}: expected a secret, got a plain value")
            }
            expected if hidden && expected != "no secret" && expected != "nothing" => {
                format!("{path}: it is secret, and not what was expected")
            }
            expected if hidden => format!("{path}: expected {expected}, got a secret"),
            expected if actual.is_some_and(Value::contains_secret) && expected != "no secret" => {
                format!("{path}: it holds a secret, and is not what was expected; got {got}")
            }
            expected => format!("{path}: expected {}, got {got}", brief(expected)),
        });
    }
}

/// Whether each pattern can be given an item of its own.
fn pair_off(patterns: &[Pattern], items: &[Value], hidden: bool) -> bool {
    fn place(
        pattern: usize,
        fits: &dyn Fn(usize, usize) -> bool,
        owners: &mut [Option<usize>],
        tried: &mut [bool],
    ) -> bool {
        // Its own place first, which is all that it takes when the order is the same.
        let mut order = (pattern..owners.len()).chain(0..pattern);
        let free = order.clone().find(|item| owners[*item].is_none() && fits(pattern, *item));
        let taken = free.or_else(|| {
            order.find(|&item| {
                !tried[item] && fits(pattern, item) && {
                    tried[item] = true;
                    owners[item].is_some_and(|owner| place(owner, fits, owners, tried))
                }
            })
        });
        taken.inspect(|item| owners[*item] = Some(pattern)).is_some()
    }
    let (fits, mut owners) =
        (|pattern: usize, item: usize| patterns[pattern].fits(&items[item], hidden), vec![None; items.len()]);
    patterns.len() == items.len()
        && (0..patterns.len()).all(|pattern| place(pattern, &fits, &mut owners, &mut vec![false; items.len()]))
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let list = |all: &[Pattern], between| all.iter().map(Pattern::to_string).collect::<Vec<_>>().join(between);
        match self {
            Pattern::Any => f.write_str("something"),
            Pattern::Equal(value) => value.json().fmt(f),
            Pattern::Regex(regex) => write!(f, "a match for /{regex}/"),
            Pattern::Contains(part) => write!(f, "something that contains {part}"),
            Pattern::Secret(secret) => f.write_str(if *secret { "a secret" } else { "no secret" }),
            Pattern::All(all) if all.iter().any(|each| matches!(each, Pattern::Secret(true))) => {
                f.write_str("a secret")
            }
            Pattern::All(all) => f.write_str(&list(all, " and ")),
            Pattern::List(items) => write!(f, "[{}]", list(items, ",")),
            Pattern::Set(items) => write!(f, "[{}] in any order", list(items, ",")),
            Pattern::Map(map, _) => {
                let entries: Vec<_> = map.iter().map(|(key, each)| format!("{key:?}:{each}")).collect();
                write!(f, "{{{}}}", entries.join(","))
            }
        }
    }
}
