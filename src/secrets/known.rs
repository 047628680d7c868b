//! Finds known secrets in text, to mask them or to mark the values that hold them.
//!
//! A secret is kept as short pieces in a sorted set. Learning one costs its length, a search costs the
//! length of the text, and a secret that is printed over several lines is still found.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashSet};
use std::ops::{Bound, Range};

use parking_lot::RwLock;

use crate::value::{ArchiveSource, AssetSource, MASK, Map, PROVIDER_KEY, Value};

/// Anything shorter turns up in ordinary text all the time, and masking it there would give it away.
const SHORTEST: usize = 3;
/// Node's `__provider` is source code, whose short lines, such as `id,`, are no more telling.
const SHORTEST_CODE: usize = 20;

/// The secrets seen so far.
#[derive(Default)]
pub(crate) struct Secrets(RwLock<Pieces>);

#[derive(Default)]
struct Pieces {
    all: BTreeSet<Box<[u8]>>,
    /// Whether any piece may start with given bytes, by their [`bucket`]. Most places in a text end here.
    openings: Vec<bool>,
    /// Strings that are too short to search for. A value that equals one is still a copy of it.
    short: HashSet<String>,
    /// The names of the properties that held them.
    names: HashSet<String>,
}

impl Secrets {
    /// The longest piece. Whoever cuts a stream of text must hold this much back after masking it.
    pub(crate) const PIECE: usize = 64;

    /// Learns every secret in a map.
    pub(crate) fn learn(&self, map: &Map) {
        map.iter().for_each(|(key, value)| self.learn_entry(key, value, false));
    }

    fn learn_entry(&self, key: &str, value: &Value, secret: bool) {
        if value.is_secret() || value.as_list().is_some_and(|items| items.iter().any(Value::is_secret)) {
            self.0.write().names.insert(key.into());
        }
        match value.expose().as_str().filter(|_| key == PROVIDER_KEY) {
            Some(code) => {
                code.lines().filter(|line| line.trim().len() >= SHORTEST_CODE).for_each(|line| self.learn_text(line))
            }
            None => self.learn_value(value, secret),
        }
    }

    fn learn_value(&self, value: &Value, secret: bool) {
        if let Value::Map(map) = value {
            return map.iter().for_each(|(key, value)| self.learn_entry(key, value, secret));
        }
        if secret && let Some(text) = text_of(value) {
            self.learn_text(&text);
        }
        value.children().for_each(|child| self.learn_value(child, secret || value.is_secret()));
    }

    pub(crate) fn learn_text(&self, text: &str) {
        let pieces = &mut *self.0.write();
        if text.len() < SHORTEST && !text.is_empty() {
            pieces.short.insert(text.into());
        }
        for line in text.split(['\n', '\r']).map(str::trim) {
            pieces.insert(line);
        }
        if !text.bytes().all(|byte| matches!(byte, b' '..=b'~') && !br#""'\<>&"#.contains(&byte)) {
            escaped_spellings(text).iter().for_each(|spelling| pieces.insert(spelling));
        }
    }

    /// Replaces each secret with `[secret]`.
    pub(crate) fn mask<'a>(&self, text: &'a str) -> Cow<'a, str> {
        match self.mask_bytes(text.as_bytes()) {
            Cow::Borrowed(_) => Cow::Borrowed(text),
            Cow::Owned(masked) => Cow::Owned(String::from_utf8_lossy(&masked).into_owned()),
        }
    }

    pub(crate) fn mask_bytes<'a>(&self, text: &'a [u8]) -> Cow<'a, [u8]> {
        let (mut masked, mut done) = (Vec::new(), 0);
        for found in self.0.read().find(text) {
            if found.start > done || masked.is_empty() {
                masked.extend_from_slice(&text[done..found.start]);
                masked.extend_from_slice(MASK.as_bytes());
            }
            done = done.max(found.end);
        }
        if masked.is_empty() {
            return Cow::Borrowed(text);
        }
        masked.extend_from_slice(&text[done..]);
        Cow::Owned(masked)
    }

    /// Makes a plugin's text fit to show: no secrets, and no terminal controls but newline and tab.
    pub(crate) fn scrub(&self, text: &str) -> String {
        let is_unsafe = |letter: char| letter.is_control() && !matches!(letter, '\n' | '\t');
        let masked = self.mask(text);
        if !masked.contains(is_unsafe) {
            return masked.into_owned();
        }
        // The stripper would drop tabs, and swallow the lines after an unfinished escape.
        let mut plain = String::new();
        // A lone carriage return starts a line afresh, as in a progress bar.
        for part in masked.replace("\r\n", "\n").replace('\r', "\n").split_inclusive(['\n', '\t']) {
            let body = part.trim_end_matches(['\n', '\t']);
            plain.extend(strip_ansi_escapes::strip_str(body).chars().filter(|&letter| !is_unsafe(letter)));
            plain.push_str(&part[body.len()..]);
        }
        // Taking out an escape can join the halves of a secret.
        self.mask(&plain).into_owned()
    }

    pub(crate) fn is_in(&self, text: &str) -> bool {
        let pieces = self.0.read();
        pieces.short.contains(text) || pieces.find(text.as_bytes()).next().is_some()
    }

    pub(crate) fn names(&self) -> HashSet<String> {
        self.0.read().names.clone()
    }

    pub(crate) fn is_empty(&self) -> bool {
        let pieces = self.0.read();
        pieces.all.is_empty() && pieces.short.is_empty()
    }

    /// Marks each value that holds a copy of a secret, and `__provider`.
    pub(crate) fn mark_copies(&self, map: &mut Map) {
        map.get_mut(PROVIDER_KEY).into_iter().filter(|code| code.as_str().is_some()).for_each(Value::conceal);
        if !self.is_empty() {
            map.values_mut().for_each(|value| self.mark(value));
        }
    }

    fn mark(&self, value: &mut Value) {
        let copied = match &*value {
            Value::Secret(_) => return,
            // A count that happens to equal a one-digit secret is no copy of it.
            Value::Number(number) => {
                Some(number.to_string()).is_some_and(|text| text.len() >= SHORTEST && self.is_in(&text))
            }
            Value::Map(map) => map.keys().any(|key| self.is_in(key)),
            // An archive's members cannot be secret by themselves.
            Value::Archive(_) => value.any(&|inner| text_of(inner).is_some_and(|text| self.is_in(&text))),
            other => text_of(other).is_some_and(|text| self.is_in(&text)),
        };
        if copied { value.conceal() } else { value.children_mut().for_each(|child| self.mark(child)) }
    }
}

impl Value {
    /// Marks whatever in this value holds a copy of one of its secrets, as a provider may have left in a stack's state.
    pub fn mark_copies(&mut self) {
        let (secrets, mut whole) = (Secrets::default(), crate::props! { "": std::mem::take(self) });
        secrets.learn(&whole);
        secrets.mark_copies(&mut whole);
        *self = whole.remove("").unwrap_or_default();
    }
}

impl Pieces {
    fn insert(&mut self, text: &str) {
        if text.len() < SHORTEST || matches!(text, "true" | "false") {
            return;
        }
        // Even pieces, so that the last is not too short to search for.
        let (bytes, count) = (text.as_bytes(), text.len().div_ceil(Secrets::PIECE));
        let edge = |index: usize| (index as u64 * bytes.len() as u64 / count as u64) as usize;
        for piece in (0..count).map(|index| &bytes[edge(index)..edge(index + 1)]) {
            if !self.all.contains(piece) {
                self.openings.resize(BUCKETS, false);
                self.openings[bucket(piece)] = true;
                self.all.insert(piece.into());
            }
        }
    }

    /// The longest piece at each place in the text. Finds may overlap.
    fn find(&self, text: &[u8]) -> impl Iterator<Item = Range<usize>> {
        let end = if self.all.is_empty() { 0 } else { text.len() };
        (0..end).filter_map(|at| self.longest_prefix(&text[at..]).map(|length| at..at + length))
    }

    fn longest_prefix(&self, mut text: &[u8]) -> Option<usize> {
        while text.len() >= SHORTEST && self.openings[bucket(text)] {
            // Any piece that the text starts with is also a prefix of the piece that sorts just before the text.
            let before = self.all.range::<[u8], _>((Bound::Unbounded, Bound::Included(text))).next_back()?;
            if text.starts_with(before) {
                return Some(before.len());
            }
            text = &text[..before.iter().zip(text).take_while(|(a, b)| a == b).count()];
        }
        None
    }
}

const BUCKETS: usize = 1 << 14;

fn bucket(text: &[u8]) -> usize {
    let opening = u32::from_le_bytes([text[0], text[1], text[2], 0]);
    (opening.wrapping_mul(0x9E37_79B1) >> (32 - BUCKETS.ilog2())) as usize
}

fn text_of(value: &Value) -> Option<Cow<'_, str>> {
    match value {
        Value::String(text) => Some(text.into()),
        Value::Number(number) => Some(number.to_string().into()),
        Value::Asset(asset) => {
            let (AssetSource::Text(text) | AssetSource::Path(text) | AssetSource::Uri(text)) = asset.source.as_ref()?;
            Some(text.into())
        }
        Value::Archive(archive) => match archive.source.as_ref()? {
            ArchiveSource::Path(text) | ArchiveSource::Uri(text) => Some(text.into()),
            ArchiveSource::Assets(_) => None,
        },
        _ => None,
    }
}

/// The inside of a JSON string, as most encoders, Go's and Python's write it, and of one in protobuf's text
/// format or Python's `repr`.
fn escaped_spellings(text: &str) -> [String; 5] {
    let quoted = serde_json::Value::from(text).to_string();
    let plain = &quoted[1..quoted.len() - 1];
    let escaping = |wanted: fn(char) -> bool| {
        let mut escaped = String::new();
        for letter in plain.chars() {
            if wanted(letter) {
                escaped.extend(letter.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")));
            } else {
                escaped.push(letter);
            }
        }
        escaped
    };
    let apostrophes = plain.replace('\'', r"\'");
    [
        apostrophes.replace(r#"\""#, "\""),
        apostrophes,
        plain.into(),
        escaping(|letter| matches!(letter, '<' | '>' | '&')),
        escaping(|letter| !letter.is_ascii()),
    ]
}
