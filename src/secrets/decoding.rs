//! Searches a text for secrets, including those that are escaped, or encoded as base64, hex or gzip.
//!
//! Encoders differ in what they escape, and encodings nest, so the encoded forms of a secret cannot be listed. The text
//! is decoded instead, and each match is traced back to its range in the original.

use std::io::Read;
use std::ops::Range;

use base64::Engine;
use base64::engine::general_purpose::{GeneralPurpose, NO_PAD};
use flate2::read::GzDecoder;

use super::escapes::{self, MAX_ESCAPE_LAYERS, Rewritten};

/// The most layers of base64 or hex that are decoded. A Helm release in a Kubernetes Secret has two.
const MAX_ENCODING_LAYERS: usize = 3;
/// The shortest match that counts in a text whose white space was removed. Shorter ones would occur by chance where two
/// words were joined.
const MIN_WRAPPED_MATCH_LEN: usize = 8;
/// The length of base64 from which a match needs four bytes rather than three. Any three bytes occur by chance in a few
/// megabytes of data.
const LONG_BASE64: usize = 1024;
/// The most bytes that are decompressed from one gzip stream.
const MAX_GUNZIPPED_BYTES: u64 = 16 << 20;

/// A decoder that needs no padding and allows trailing bits, since its input may be cut off anywhere.
const BASE64: GeneralPurpose =
    GeneralPurpose::new(&base64::alphabet::STANDARD, NO_PAD.with_decode_allow_trailing_bits(true));

/// Finds secrets in text that is not encoded.
pub(super) trait Finder {
    /// Whether the search may end at the first match.
    const STOPS_AT_FIRST: bool;

    /// The length of the shortest possible match, or `None` if there is nothing to find.
    fn shortest(&self) -> Option<usize>;

    /// Returns the range of each match.
    fn find(&self, text: &[u8]) -> Vec<Range<usize>>;
}

/// Returns the ranges of `text` that match, or that decode to a match. They may overlap, and are in no order.
pub(super) fn search(finder: &impl Finder, text: &[u8]) -> Vec<Range<usize>> {
    match finder.shortest() {
        Some(shortest) => {
            Search { finder, shortest, encodings_left: MAX_ENCODING_LAYERS }.through_escapes(text, MAX_ESCAPE_LAYERS)
        }
        None => Vec::new(),
    }
}

/// One level of a search. Each layer of base64 or hex is searched by a new one.
struct Search<'a, F> {
    finder: &'a F,
    shortest: usize,
    encodings_left: usize,
}

impl<F: Finder> Search<'_, F> {
    /// Searches the text as it is, then without white space if it has several lines, and then with its escapes undone.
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
            inner.retain(|range| range.len() >= MIN_WRAPPED_MATCH_LEN);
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

    /// Searches the text as it is, and then decodes and searches each part that could be base64 or hex.
    fn through_encodings(&self, text: &[u8]) -> Vec<Range<usize>> {
        let mut found = self.finder.find(text);
        if self.encodings_left == 0 {
            return found;
        }
        for span in digit_spans(text, self.shortest * 4 / 3, is_base64_digit) {
            if F::STOPS_AT_FIRST && !found.is_empty() {
                break;
            }
            let in_text = |range: Range<usize>| span.start + range.start..span.start + range.end;
            found.extend(self.in_base64(&text[span.clone()]).into_iter().map(in_text));
            found.extend(self.in_hex(&text[span.clone()]).into_iter().map(in_text));
        }
        found
    }

    /// Searches a span of base64 digits. The text before the encoded data may look like base64 too, so each of the four
    /// alignments is tried.
    fn in_base64(&self, span: &[u8]) -> Vec<Range<usize>> {
        let to_standard_alphabet = |digit: &u8| match digit {
            b'-' => b'+',
            b'_' => b'/',
            other => *other,
        };
        let span: Vec<u8> = span.iter().map(to_standard_alphabet).collect();
        let mut found = Vec::new();
        let mut decoded = Vec::new();
        for start in 0..4 {
            let digits = &span[start..];
            // Drop a last digit that stands alone, since it does not make a byte.
            let digits = &digits[..digits.len() - usize::from(digits.len() % 4 == 1)];
            decoded.clear();
            if digits.len() * 3 / 4 < self.shortest || BASE64.decode_vec(digits, &mut decoded).is_err() {
                break;
            }
            for range in self.in_decoded(&decoded) {
                if range.len() > 3 || span.len() < LONG_BASE64 {
                    found.push(start + range.start * 4 / 3..start + (range.end * 4).div_ceil(3));
                }
            }
        }
        found
    }

    /// Searches each span of hex digits, at both alignments.
    fn in_hex(&self, text: &[u8]) -> Vec<Range<usize>> {
        let value = |digit: u8| char::from(digit).to_digit(16).unwrap_or_default() as u8;
        let mut found = Vec::new();
        for span in digit_spans(text, self.shortest * 2, |byte| byte.is_ascii_hexdigit()) {
            for start in [span.start, span.start + 1] {
                let pairs = text[start..span.end].chunks_exact(2);
                let decoded: Vec<u8> = pairs.map(|pair| value(pair[0]) << 4 | value(pair[1])).collect();
                // Three bytes would match by chance in one digest of some 300,000, so they count only if they are the
                // whole span.
                let inner = self.in_decoded(&decoded).into_iter().filter(|range| range.len() > 3 || decoded.len() == 3);
                found.extend(inner.map(|range| start + range.start * 2..start + range.end * 2));
            }
        }
        found
    }

    /// Searches bytes that were decoded from base64 or hex. Only gzip and text are decoded further: most of what looks
    /// like base64 is not, and decodes to random bytes.
    fn in_decoded(&self, decoded: &[u8]) -> Vec<Range<usize>> {
        let deeper = Search { encodings_left: self.encodings_left - 1, ..*self };
        if decoded.starts_with(&[0x1F, 0x8B, 0x08]) {
            let mut unpacked = Vec::new();
            // A stream that is cut short still shows its start.
            let _ = GzDecoder::new(decoded).take(MAX_GUNZIPPED_BYTES).read_to_end(&mut unpacked);
            if !deeper.through_escapes(&unpacked, MAX_ESCAPE_LAYERS).is_empty() {
                return Vec::from([Range { start: 0, end: decoded.len() }]);
            }
        }
        if is_mostly_text(decoded) {
            deeper.through_escapes(decoded, MAX_ESCAPE_LAYERS)
        } else {
            self.finder.find(decoded)
        }
    }
}

/// Whether at least three quarters of the bytes are text. In random bytes, less than half are.
fn is_mostly_text(bytes: &[u8]) -> bool {
    let is_text = |byte: &u8| !byte.is_ascii_control() || byte.is_ascii_whitespace();
    let text = bytes.utf8_chunks().flat_map(|chunk| chunk.valid().bytes()).filter(is_text);
    text.count() * 4 >= bytes.len() * 3
}

/// Maps matches in an unescaped text to their ranges in the original. The lines of one secret match separately, so
/// matches on adjacent lines are joined, which hides the escaped line ends too.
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

/// Whether a byte is in the standard alphabet of base64, or in the URL-safe one.
fn is_base64_digit(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'/' | b'-' | b'_')
}

/// Returns the ranges that consist of at least `shortest` digits in a row.
fn digit_spans(text: &[u8], shortest: usize, is_digit: impl Fn(u8) -> bool) -> impl Iterator<Item = Range<usize>> {
    let mut start = 0;
    let ranges = text.split(move |byte| !is_digit(*byte)).map(move |span| {
        let range = start..start + span.len();
        start = range.end + 1;
        range
    });
    ranges.filter(move |range| range.len() >= shortest)
}
