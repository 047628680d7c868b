//! Makes up strings and numbers.
//!
//! No string here is a URL, an address, a path that leaves a directory, or something that a shell would run. That is
//! the second line of defence, for an input that names a place and that [`holds`](super::holds) did not recognize.

use fastrand::Rng;

use super::hints::Hints;
use crate::Value;
use crate::testing::planning::MADE_UP_SECRET;

const PLAIN_STRINGS: [&str; 4] = ["fuzz", "fuzz-a", "fuzz_b", "fuzz2"];

/// All are in Unicode's composed form, because Terraform normalizes a string to that before a provider sees it.
const ODD_STRINGS: [&str; 24] = [
    "",
    " ",
    " fuzz",
    "fuzz ",
    "FUZZ",
    "fuzz fuzz",
    "fuzz\n",
    "fuzz\t",
    "fuzz\0",
    "fuzz\"",
    "fuzz'",
    "fuzz\\",
    "fuzz%s%d",
    "fuzz,fuzz",
    "fuzz=",
    "fuzz-é",
    "fuzz-İß",
    "fuzz-世界",
    "fuzz-🦀",
    "fuzz\u{200b}\u{202e}",
    "0",
    "-1",
    "true",
    "null",
];

/// The lengths of long strings. Each is just past a common limit.
const LONG_LENGTHS: [usize; 4] = [64, 256, 1025, 4097];

/// Strings in a format, after a word that shows that format in an input's name or description.
const FORMATS: [(&str, &[&str]); 6] = [
    ("json", &["{}", "[]", "null", r#"{"fuzz":null}"#, r#"{"fuzz":"a"}"#, r#"{ "b": 1, "a": [1.0] }"#, "{"]),
    ("rfc3339", &["2030-01-02T03:04:05Z", "2030-01-02T03:04:05+01:00", "0001-01-01T00:00:00Z", "9999-12-31T23:59:59Z"]),
    ("duration", &["1s", "0s", "1ms", "-1s"]),
    ("ttl", &["60", "60s", "1m", "0"]),
    ("cidr", &["10.9.0.0/16", "10.9.1.1/32", "10.9.1.1/24", "fd00::/64"]),
    ("base64", &["ZnV6eg==", "ZnV6eg", "/w=="]),
];

const SMALL_NUMBERS: [i64; 7] = [0, 1, 2, 3, 8, 16, -1];

/// The numbers at the edges of integer types, up to the largest that a float holds exactly.
const BOUNDARIES: [i64; 11] =
    [127, 128, 255, 256, 65_535, 65_536, (1 << 31) - 1, 1 << 31, -(1 << 31) - 1, 1 << 32, (1 << 53) - 1];

/// Numbers that only Terraform can send.
const WIDE_BOUNDARIES: [i128; 3] = [i64::MAX as i128, i64::MIN as i128, i64::MAX as i128 + 1];

const FRACTIONS: [f64; 3] = [0.5, -0.5, 1.1];

/// How large a number may be.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum NumberRange {
    /// Small, or next to the current one. A real resource may allocate, or bill for, whatever a number says.
    Modest,
    /// Whatever a float holds exactly.
    Float,
    Any,
}

/// Returns a number below `bound`. It is the same on every platform, which one from `Rng::usize` is not.
pub(super) fn below(rng: &mut Rng, bound: usize) -> usize {
    rng.u64(..bound as u64) as usize
}

pub(super) fn one_in(rng: &mut Rng, times: usize) -> bool {
    below(rng, times) == 0
}

/// `items` must not be empty.
pub(super) fn pick<'a, T>(rng: &mut Rng, items: &'a [T]) -> &'a T {
    &items[below(rng, items.len())]
}

/// Returns a string for an input. `about` is its name and description, in lower case.
pub(super) fn string(rng: &mut Rng, about: &str, hints: &Hints) -> String {
    let formats: Vec<_> = FORMATS.iter().filter(|(word, _)| about.contains(word)).collect();
    if !formats.is_empty() && !one_in(rng, 3) {
        let (_, samples) = pick(rng, &formats);
        return (*pick(rng, samples)).into();
    }
    if !hints.words.is_empty() && !one_in(rng, 3) {
        return (*pick(rng, &Vec::from_iter(&hints.words))).clone();
    }
    match below(rng, 12) {
        0 => "f".repeat(*pick(rng, &LONG_LENGTHS)),
        1 | 2 => String::new(),
        3..7 => (*pick(rng, &PLAIN_STRINGS)).into(),
        _ => (*pick(rng, &ODD_STRINGS)).into(),
    }
}

/// Returns a string that is a small step from `text`.
pub(super) fn edited_string(rng: &mut Rng, text: &str) -> String {
    match below(rng, 5) {
        0 => text.to_uppercase(),
        1 => text.chars().take(text.chars().count() / 2).collect(),
        2 => format!(" {text}"),
        _ => format!("{text}{}", pick(rng, &[" ", "\n", "-fuzz", "é", "🦀", "0"])),
    }
}

/// Returns the text of a secret input, which no message or output has by chance.
pub(super) fn secret_string(rng: &mut Rng, name: &str, about: &str) -> String {
    let secret = plain_secret(name);
    if about.contains("json") && !one_in(rng, 3) {
        return format!(r#"{{"fuzz":"{secret}"}}"#);
    }
    match below(rng, 8) {
        0 => String::new(),
        1 => secret + "q".repeat(LONG_LENGTHS[1]).as_str(),
        2 | 3 => secret + *pick(rng, &[" ", "é", "\"", "%s"]),
        _ => secret,
    }
}

/// Returns the simplest made-up secret for the input with this name. Each input has its own, so a copy shows its source.
pub(super) fn plain_secret(name: &str) -> String {
    let checksum = name.bytes().fold(0u16, |sum, byte| sum.wrapping_mul(31).wrapping_add(byte.into()));
    format!("{MADE_UP_SECRET}-{checksum:04x}")
}

pub(super) fn map_key(rng: &mut Rng) -> String {
    (*if one_in(rng, 3) { pick(rng, &ODD_STRINGS) } else { pick(rng, &PLAIN_STRINGS) }).into()
}

/// Returns a whole number for an input, which now has the value `current`, if any.
pub(super) fn integer(rng: &mut Rng, range: NumberRange, current: Option<i64>, hints: &Hints) -> Value {
    let step = *pick(rng, &[-1, 0, 1]);
    match (below(rng, 8), current) {
        (0 | 1, Some(current)) => current.saturating_add(if step == 0 { 1 } else { step }).into(),
        _ if range == NumberRange::Modest => (*pick(rng, &SMALL_NUMBERS)).into(),
        (2 | 3, _) if !hints.numbers.is_empty() => {
            pick(rng, &Vec::from_iter(&hints.numbers)).saturating_add(step).into()
        }
        (4, _) if range == NumberRange::Any && one_in(rng, 3) => (*pick(rng, &WIDE_BOUNDARIES)).into(),
        (4, _) => (*pick(rng, &BOUNDARIES)).into(),
        _ => (*pick(rng, &SMALL_NUMBERS)).into(),
    }
}

pub(super) fn fraction(rng: &mut Rng) -> Value {
    (*pick(rng, &FRACTIONS)).into()
}
