//! Undoes the ways in which programs escape text: backslashes, percent signs, XML entities and shell quotes.
//!
//! There is no telling which of them a text uses, so one pass undoes them all. That also undoes whatever looks like an
//! escape in the secret itself, which is why secrets are searched for in their [unescaped spellings](spellings) too.

use std::ops::Range;

/// The most layers of escapes that are undone. JSON in JSON in a log line has three.
pub(super) const MAX_ESCAPE_LAYERS: usize = 4;

/// A text in which some ranges were replaced, with the mapping back to the original.
pub(super) struct Rewritten {
    pub(super) text: Vec<u8>,
    /// For each replacement, its range in `text` and the range in the original that it replaced.
    edits: Vec<(Range<usize>, Range<usize>)>,
}

impl Rewritten {
    /// Rewrites a text, or returns `None` if nothing was replaced.
    ///
    /// At each byte for which `may_start` is true, `replace` is called with the rest of the text. It returns how many
    /// bytes to replace, and with what.
    fn new(
        original: &[u8],
        may_start: impl Fn(u8) -> bool,
        replace: impl Fn(&[u8]) -> Option<(usize, Replacement)>,
    ) -> Option<Rewritten> {
        let mut rewritten = Rewritten { text: Vec::new(), edits: Vec::new() };
        let mut copied = 0;
        let mut at = 0;
        while let Some(skipped) = original[at..].iter().position(|byte| may_start(*byte)) {
            at += skipped;
            let Some((length, replacement)) = replace(&original[at..]) else {
                at += 1;
                continue;
            };
            rewritten.text.extend_from_slice(&original[copied..at]);
            let start = rewritten.text.len();
            match replacement {
                Replacement::Nothing => {}
                Replacement::Byte(byte) => rewritten.text.push(byte),
                Replacement::Char(char) => rewritten.text.extend_from_slice(char.encode_utf8(&mut [0; 4]).as_bytes()),
            }
            rewritten.edits.push((start..rewritten.text.len(), at..at + length));
            at += length;
            copied = at;
        }
        if rewritten.edits.is_empty() {
            return None;
        }
        rewritten.text.extend_from_slice(&original[copied..]);
        Some(rewritten)
    }

    /// Maps a range of the rewritten text, which must not be empty, to its range in the original.
    pub(super) fn source_of(&self, range: Range<usize>) -> Range<usize> {
        self.source_of_byte(range.start).start..self.source_of_byte(range.end - 1).end
    }

    fn source_of_byte(&self, at: usize) -> Range<usize> {
        let edits_before = self.edits.partition_point(|(new, _)| new.start <= at);
        match self.edits[..edits_before].last() {
            Some((new, old)) if at < new.end => old.clone(),
            Some((new, old)) => {
                let source = old.end + (at - new.end);
                source..source + 1
            }
            None => at..at + 1,
        }
    }
}

enum Replacement {
    Nothing,
    Byte(u8),
    Char(char),
}

/// Undoes one layer of escapes. `None` means that the text has none.
pub(super) fn unescape(text: &[u8]) -> Option<Rewritten> {
    Rewritten::new(text, |byte| matches!(byte, b'\\' | b'%' | b'&' | b'\''), escape_at)
}

/// Takes out all white space, which undoes wrapping, indenting and a change of line ends.
pub(super) fn without_white_space(text: &[u8]) -> Option<Rewritten> {
    let white_space = |rest: &[u8]| Some((rest.len() - rest.trim_ascii_start().len(), Replacement::Nothing));
    Rewritten::new(text, |byte| byte.is_ascii_whitespace(), white_space)
}

/// Returns the other forms that a secret may have in a text that has been unescaped.
pub(super) fn spellings(secret: &[u8]) -> Vec<Vec<u8>> {
    let mut spellings: Vec<Vec<u8>> = Vec::new();
    for _ in 0..MAX_ESCAPE_LAYERS {
        let Some(unescaped) = unescape(spellings.last().map_or(secret, Vec::as_slice)) else { break };
        spellings.push(unescaped.text);
    }
    // URL form encoding writes a space as `+`. `unescape` leaves that alone, because `+` is also a digit of base64.
    if secret.contains(&b' ') && !secret.contains(&b'\n') {
        spellings.push(secret.iter().map(|&byte| if byte == b' ' { b'+' } else { byte }).collect());
    }
    spellings
}

/// Parses the escape at the start of `text`. Returns its length, and what it stands for.
fn escape_at(text: &[u8]) -> Option<(usize, Replacement)> {
    match text {
        [b'\\', ..] => backslash_escape(text),
        [b'%', rest @ ..] => Some((3, Replacement::Byte(parse_number(rest.get(..2)?, 16)? as u8))),
        [b'&', ..] => entity(text),
        _ => {
            // An escaped single quote. The first two forms are the shell's, and the third is that of SQL, YAML and
            // PowerShell.
            let quotes = [r"'\''", r#"'"'"'"#, "''"];
            let quote = quotes.iter().find(|quote| text.starts_with(quote.as_bytes()))?;
            Some((quote.len(), Replacement::Byte(b'\'')))
        }
    }
}

/// Parses a backslash escape of JSON, Go, Python, C or the shell.
fn backslash_escape(text: &[u8]) -> Option<(usize, Replacement)> {
    let hex = |start: usize, digits: usize| parse_number(text.get(start..start + digits)?, 16);
    let byte = match *text.get(1)? {
        b'u' => {
            let first = hex(2, 4)?;
            if let Some(char) = char::from_u32(first) {
                return Some((6, Replacement::Char(char)));
            }
            // It is the first half of a surrogate pair.
            let pair = [first as u16, hex(8, 4)? as u16];
            return Some((12, Replacement::Char(char::decode_utf16(pair).next()?.ok()?)));
        }
        b'U' => return Some((10, Replacement::Char(char::from_u32(hex(2, 8)?)?))),
        b'x' => return Some((4, Replacement::Byte(hex(2, 2)? as u8))),
        b'0'..=b'3' => return Some((4, Replacement::Byte(parse_number(text.get(1..4)?, 8)? as u8))),
        b'n' => b'\n',
        b'r' => b'\r',
        b't' => b'\t',
        b'b' => 0x08,
        b'f' => 0x0C,
        other if other.is_ascii_punctuation() || other == b' ' => other,
        _ => return None,
    };
    Some((2, Replacement::Byte(byte)))
}

/// Parses an XML entity, such as `&amp;` or `&#x27;`.
fn entity(text: &[u8]) -> Option<(usize, Replacement)> {
    let end = text.iter().take("&#x10FFFF;".len()).position(|byte| *byte == b';')?;
    let char = match &text[1..end] {
        b"amp" => '&',
        b"lt" => '<',
        b"gt" => '>',
        b"quot" => '"',
        b"apos" => '\'',
        [b'#', b'x', digits @ ..] => char::from_u32(parse_number(digits, 16)?)?,
        [b'#', digits @ ..] => char::from_u32(parse_number(digits, 10)?)?,
        _ => return None,
    };
    Some((end + 1, Replacement::Char(char)))
}

fn parse_number(digits: &[u8], radix: u32) -> Option<u32> {
    u32::from_str_radix(str::from_utf8(digits).ok()?, radix).ok()
}
