//! Searches a text, and whatever is encoded in it.
//!
//! Encoders differ in what they escape, and encodings nest, so a secret has no end of encoded forms. The text is
//! decoded instead, and each find is traced back to the stretch that it came from.

use std::io::Read;
use std::ops::Range;

use base64::Engine;
use base64::engine::general_purpose::{GeneralPurpose, NO_PAD};
use flate2::read::GzDecoder;

use super::escapes::{self, MOST_LAYERS, Rewritten};

/// How many times over a text may have been put into base64 or hex. A Helm release in a Secret has two.
const MOST_ENCODINGS: usize = 3;
/// Shorter finds would turn up by chance once the words of a text have been joined.
const SHORTEST_WRAPPED: usize = 8;
/// Three given bytes turn up by chance in a few megabytes of anything, so in a long stretch of base64 it takes four.
const LONG_BASE64: usize = 1024;
/// No more than this is unpacked of one gzip stream.
const LARGEST_UNPACKED: u64 = 16 << 20;

/// It is given stretches that start and end anywhere.
const BASE64: GeneralPurpose =
    GeneralPurpose::new(&base64::alphabet::STANDARD, NO_PAD.with_decode_allow_trailing_bits(true));

/// Finds secrets in text that is not encoded.
pub(super) trait Finder {
    /// Whether one find is all that its caller needs.
    const STOPS_AT_FIRST: bool;

    /// The length of the shortest thing that it could find, if there is anything.
    fn shortest(&self) -> Option<usize>;

    fn find(&self, text: &[u8]) -> Vec<Range<usize>>;
}

/// The stretches of a text that are, or decode to, something that the finder finds. They may overlap, in any order.
pub(super) fn search(finder: &impl Finder, text: &[u8]) -> Vec<Range<usize>> {
    match finder.shortest() {
        Some(shortest) => {
            Search { finder, shortest, encodings_left: MOST_ENCODINGS }.through_escapes(text, MOST_LAYERS)
        }
        None => Vec::new(),
    }
}

struct Search<'a, F> {
    finder: &'a F,
    shortest: usize,
    encodings_left: usize,
}

impl<F: Finder> Search<'_, F> {
    fn through_escapes(&self, text: &[u8], layers_left: usize) -> Vec<Range<usize>> {
        if text.len() < self.shortest {
            return Vec::new();
        }
        let mut found = self.through_encodings(text);
        if F::STOPS_AT_FIRST && !found.is_empty() {
            return found;
        }
        if text.contains(&b'\n')
            && let Some(joined) = escapes::without_white_space(text)
        {
            let mut inner = self.through_encodings(&joined.text);
            inner.retain(|range| range.len() >= SHORTEST_WRAPPED);
            found.extend(inner.into_iter().map(|range| joined.source_of(range)));
        }
        if layers_left > 0
            && let Some(unescaped) = escapes::unescape(text)
        {
            let inner = self.through_escapes(&unescaped.text, layers_left - 1);
            found.extend(trace_back(&unescaped, inner));
        }
        found
    }

    fn through_encodings(&self, text: &[u8]) -> Vec<Range<usize>> {
        let mut found = self.finder.find(text);
        if self.encodings_left == 0 {
            return found;
        }
        for run in runs(text, self.shortest * 4 / 3, is_base64_digit) {
            if F::STOPS_AT_FIRST && !found.is_empty() {
                break;
            }
            let in_text = |range: Range<usize>| run.start + range.start..run.start + range.end;
            found.extend(self.in_base64(&text[run.clone()]).into_iter().map(in_text));
            found.extend(self.in_hex(&text[run.clone()]).into_iter().map(in_text));
        }
        found
    }

    /// What stands before the encoded text may look like base64 too, so each of the four alignments is tried.
    fn in_base64(&self, run: &[u8]) -> Vec<Range<usize>> {
        let standard = |digit: &u8| match digit {
            b'-' => b'+',
            b'_' => b'/',
            other => *other,
        };
        let run: Vec<u8> = run.iter().map(standard).collect();
        let mut found = Vec::new();
        let mut decoded = Vec::new();
        for start in 0..4 {
            let digits = &run[start..];
            // One digit alone is no byte.
            let digits = &digits[..digits.len() - usize::from(digits.len() % 4 == 1)];
            decoded.clear();
            if digits.len() * 3 / 4 < self.shortest || BASE64.decode_vec(digits, &mut decoded).is_err() {
                break;
            }
            for range in self.in_decoded(&decoded) {
                if range.len() > 3 || run.len() < LONG_BASE64 {
                    found.push(start + range.start * 4 / 3..start + (range.end * 4).div_ceil(3));
                }
            }
        }
        found
    }

    fn in_hex(&self, text: &[u8]) -> Vec<Range<usize>> {
        let value = |digit: u8| char::from(digit).to_digit(16).unwrap_or_default() as u8;
        let mut found = Vec::new();
        for run in runs(text, self.shortest * 2, |byte| byte.is_ascii_hexdigit()) {
            for start in [run.start, run.start + 1] {
                let pairs = text[start..run.end].chunks_exact(2);
                let decoded: Vec<u8> = pairs.map(|pair| value(pair[0]) << 4 | value(pair[1])).collect();
                // Three bytes would turn up by chance in one digest of some 300,000.
                let inner = self.in_decoded(&decoded).into_iter().filter(|range| range.len() > 3 || decoded.len() == 3);
                found.extend(inner.map(|range| start + range.start * 2..start + range.end * 2));
            }
        }
        found
    }

    /// Most of what looks like base64 is not, and decodes to noise, in which nothing further can be encoded.
    fn in_decoded(&self, decoded: &[u8]) -> Vec<Range<usize>> {
        let deeper = Search { encodings_left: self.encodings_left - 1, ..*self };
        if decoded.starts_with(&[0x1F, 0x8B, 0x08]) {
            let mut unpacked = Vec::new();
            // A stream that is cut short still shows its start.
            let _ = GzDecoder::new(decoded).take(LARGEST_UNPACKED).read_to_end(&mut unpacked);
            if !deeper.through_escapes(&unpacked, MOST_LAYERS).is_empty() {
                return Vec::from([Range { start: 0, end: decoded.len() }]);
            }
        }
        if is_mostly_text(decoded) { deeper.through_escapes(decoded, MOST_LAYERS) } else { self.finder.find(decoded) }
    }
}

/// Less than half of noise is text.
fn is_mostly_text(bytes: &[u8]) -> bool {
    let is_text = |byte: &u8| !byte.is_ascii_control() || byte.is_ascii_whitespace();
    let text = bytes.utf8_chunks().flat_map(|chunk| chunk.valid().bytes()).filter(is_text);
    text.count() * 4 >= bytes.len() * 3
}

/// The lines of one secret are found one by one. They are joined, so that the escaped line ends are hidden too.
fn trace_back(unescaped: &Rewritten, found: Vec<Range<usize>>) -> impl Iterator<Item = Range<usize>> {
    let is_line_end = |gap: Range<usize>| matches!(&unescaped.text[gap], b"\n" | b"\r\n");
    merge(found, is_line_end).into_iter().map(|range| unescaped.source_of(range))
}

/// Sorts ranges, and joins those that touch or whose gap `is_bridged`.
pub(super) fn merge(mut ranges: Vec<Range<usize>>, is_bridged: impl Fn(Range<usize>) -> bool) -> Vec<Range<usize>> {
    ranges.sort_by_key(|range| range.start);
    let mut merged: Vec<Range<usize>> = Vec::new();
    for range in ranges {
        match merged.last_mut() {
            Some(last) if range.start <= last.end || is_bridged(last.end..range.start) => {
                last.end = last.end.max(range.end);
            }
            _ => merged.push(range),
        }
    }
    merged
}

/// In the standard alphabet or the one for URLs.
fn is_base64_digit(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'/' | b'-' | b'_')
}

/// The stretches of at least `shortest` digits.
fn runs(text: &[u8], shortest: usize, is_digit: impl Fn(u8) -> bool) -> impl Iterator<Item = Range<usize>> {
    let mut start = 0;
    let ranges = text.split(move |byte| !is_digit(*byte)).map(move |run| {
        let range = start..start + run.len();
        start = range.end + 1;
        range
    });
    ranges.filter(move |range| range.len() >= shortest)
}
