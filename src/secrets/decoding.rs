//! Searches a text for secrets, including those that are escaped, or encoded as base64, hex or gzip.
//!
//! Encoders differ in what they escape, and encodings nest, so the encoded forms of a secret cannot be listed. The text
//! is decoded instead, and each match is traced back to its range in the original.
//!
//! The search recurses through three steps. Each returns ranges of the bytes that it was given:
//!
//! 1. [`Search::in_escaped_text`] undoes escapes and line wrapping, and passes each version of the text to step 2.
//! 2. [`Search::in_encoded_text`] gives the text to the [`Finder`]. It also decodes each part that looks like base64 or
//!    hex, and passes the bytes to step 3.
//! 3. [`Search::in_decoded_bytes`] decompresses gzip, and passes text back to step 1.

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
/// The length of a match that may be chance: any three bytes occur in a few megabytes of random data.
const CHANCE_MATCH_LEN: usize = 3;
/// In a span of base64 with at least this many digits, a match has to be longer than [`CHANCE_MATCH_LEN`].
const LONG_BASE64_LEN: usize = 1024;
/// The bytes that a gzip stream starts with.
const GZIP_HEADER: [u8; 3] = [0x1F, 0x8B, 0x08];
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
    let Some(shortest_match) = finder.shortest() else { return Vec::new() };
    let search = Search { finder, shortest_match, encoding_layers_left: MAX_ENCODING_LAYERS };
    search.in_escaped_text(text, MAX_ESCAPE_LAYERS)
}

/// The state of a search at one depth of encoding. Each layer of base64 or hex is searched by a new one.
struct Search<'a, F> {
    finder: &'a F,
    /// The length in bytes of the shortest possible match. A text that is too short to hold one is skipped.
    shortest_match: usize,
    /// How many more layers of base64 or hex may be decoded.
    encoding_layers_left: usize,
}

impl<F: Finder> Search<'_, F> {
    /// Searches the text as it is, then without white space if it has several lines, and then with its escapes undone.
    fn in_escaped_text(&self, text: &[u8], escape_layers_left: usize) -> Vec<Range<usize>> {
        if text.len() < self.shortest_match {
            return Vec::new();
        }
        let mut found = self.in_encoded_text(text);
        if F::STOPS_AT_FIRST && !found.is_empty() {
            return found;
        }
        if text.contains(&b'\n')
            && let Some(joined) = escapes::without_white_space(text)
        {
            for range in self.in_encoded_text(&joined.text) {
                if range.len() >= MIN_WRAPPED_MATCH_LEN {
                    found.push(joined.source_of(range));
                }
            }
        }
        if escape_layers_left > 0
            && let Some(unescaped) = escapes::unescape(text)
        {
            let matches = self.in_escaped_text(&unescaped.text, escape_layers_left - 1);
            found.extend(trace_back(&unescaped, matches));
        }
        found
    }

    /// Searches the text as it is, and then decodes and searches each part that could be base64 or hex.
    fn in_encoded_text(&self, text: &[u8]) -> Vec<Range<usize>> {
        let mut found = self.finder.find(text);
        if self.encoding_layers_left == 0 {
            return found;
        }
        // Every hex digit is also a base64 digit, so these spans contain all the hex too.
        for span in digit_spans(text, self.shortest_match * 4 / 3, is_base64_digit) {
            if F::STOPS_AT_FIRST && !found.is_empty() {
                break;
            }
            let digits = &text[span.clone()];
            let to_range_in_text = |range: Range<usize>| span.start + range.start..span.start + range.end;
            found.extend(self.in_base64(digits).into_iter().map(to_range_in_text));
            found.extend(self.in_hex(digits).into_iter().map(to_range_in_text));
        }
        found
    }

    /// Searches a span of base64 digits, in which each group of four encodes three bytes.
    ///
    /// The text before the encoded data may look like base64 too, so the first group may start at any of the first four
    /// digits. Each of those is tried.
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
            let mut digits = &span[start..];
            if digits.len() % 4 == 1 {
                // Drop a last digit that stands alone, since it does not make a byte.
                digits = &digits[..digits.len() - 1];
            }
            decoded.clear();
            if digits.len() * 3 / 4 < self.shortest_match || BASE64.decode_vec(digits, &mut decoded).is_err() {
                break;
            }
            for bytes in self.in_decoded_bytes(&decoded) {
                if bytes.len() > CHANCE_MATCH_LEN || span.len() < LONG_BASE64_LEN {
                    // Round outwards, to cover each digit that holds any bit of the match.
                    let match_start = start + bytes.start * 4 / 3;
                    let match_end = start + (bytes.end * 4).div_ceil(3);
                    found.push(match_start..match_end);
                }
            }
        }
        found
    }

    /// Searches each span of hex digits. The first pair may start at the first digit or the second, so both are tried.
    fn in_hex(&self, text: &[u8]) -> Vec<Range<usize>> {
        let value = |digit: u8| char::from(digit).to_digit(16).unwrap_or_default() as u8;
        let mut found = Vec::new();
        for span in digit_spans(text, self.shortest_match * 2, |byte| byte.is_ascii_hexdigit()) {
            for start in [span.start, span.start + 1] {
                let pairs = text[start..span.end].chunks_exact(2);
                let decoded: Vec<u8> = pairs.map(|pair| value(pair[0]) << 4 | value(pair[1])).collect();
                for bytes in self.in_decoded_bytes(&decoded) {
                    // About one hash digest in 300,000 contains three given bytes by chance. So a match of that length
                    // counts only if it is the whole span.
                    if bytes.len() > CHANCE_MATCH_LEN || decoded.len() == CHANCE_MATCH_LEN {
                        found.push(start + bytes.start * 2..start + bytes.end * 2);
                    }
                }
            }
        }
        found
    }

    /// Searches bytes that were decoded from base64 or hex. Only gzip and text are decoded further: most of what looks
    /// like base64 is not, and decodes to random bytes.
    fn in_decoded_bytes(&self, decoded: &[u8]) -> Vec<Range<usize>> {
        let next_layer = Search { encoding_layers_left: self.encoding_layers_left - 1, ..*self };
        if decoded.starts_with(&GZIP_HEADER) {
            let mut unpacked = Vec::new();
            // The error is ignored, because a stream that is cut short still shows its start.
            let _ = GzDecoder::new(decoded).take(MAX_GUNZIPPED_BYTES).read_to_end(&mut unpacked);
            if !next_layer.in_escaped_text(&unpacked, MAX_ESCAPE_LAYERS).is_empty() {
                // A match cannot be traced back through compression, so the whole stream counts as one.
                let whole_stream = 0..decoded.len();
                return vec![whole_stream];
            }
        }
        if is_mostly_text(decoded) {
            next_layer.in_escaped_text(decoded, MAX_ESCAPE_LAYERS)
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

/// Maps matches in an unescaped text to their ranges in the original.
///
/// Each line of a secret is a match of its own. Matches with only a line end between them are joined first, so that the
/// escaped line end is masked too.
fn trace_back(unescaped: &Rewritten, found: Vec<Range<usize>>) -> impl Iterator<Item = Range<usize>> {
    let is_line_end = |gap: Range<usize>| matches!(&unescaped.text[gap], b"\n" | b"\r\n");
    merge(found, is_line_end).into_iter().map(|range| unescaped.source_of(range))
}

/// Sorts ranges, and joins those that overlap or touch. Two ranges with a gap between them are joined too, if
/// `joins_across` returns true for that gap.
pub(super) fn merge(mut ranges: Vec<Range<usize>>, joins_across: impl Fn(Range<usize>) -> bool) -> Vec<Range<usize>> {
    ranges.sort_by_key(|range| range.start);
    let mut merged: Vec<Range<usize>> = Vec::new();
    for range in ranges {
        match merged.last_mut() {
            Some(last) if range.start <= last.end || joins_across(last.end..range.start) => {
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

/// Returns the range of each unbroken span of at least `min_digits` digits.
fn digit_spans(text: &[u8], min_digits: usize, is_digit: impl Fn(u8) -> bool) -> impl Iterator<Item = Range<usize>> {
    let mut start = 0;
    let ranges = text.split(move |byte| !is_digit(*byte)).map(move |span| {
        let range = start..start + span.len();
        start = range.end + 1;
        range
    });
    ranges.filter(move |range| range.len() >= min_digits)
}
