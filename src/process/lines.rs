//! Splits a child's output into lines, in bounded memory, and without separating the parts of a secret.

use crate::secrets::SecretScope;

/// A line longer than this is delivered in parts.
const MAX_LINE_BYTES: usize = 2 << 20;
/// The widths at which tools wrap base64 or hex: 60 for Ruby and `xxd`, 64 for OpenSSL, and 76 for `base64`.
const WRAPPED_WIDTHS: [usize; 3] = [60, 64, 76];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stream {
    Stdout,
    Stderr,
}

/// One line without its ending. Bytes that are not UTF-8 are replaced.
pub(crate) struct Line<'a> {
    pub(crate) stream: Stream,
    pub(crate) text: &'a str,
}

/// Turns one stream's bytes into lines.
pub(crate) struct Splitter {
    stream: Stream,
    /// The start of a line whose end has yet to arrive.
    pending: Vec<u8>,
    /// Whole lines that look like wrapped base64, held back to be masked together, since a secret may span several.
    ///
    /// They are held only while the next line is arriving, so no line waits for output that may never come.
    wrapped: String,
    secrets: SecretScope,
}

impl Splitter {
    pub(crate) fn new(stream: Stream, secrets: SecretScope) -> Splitter {
        Splitter { stream, pending: Vec::new(), wrapped: String::new(), secrets }
    }

    /// Adds bytes, and delivers each line that they complete.
    pub(crate) fn push(&mut self, bytes: &[u8], on_line: &mut dyn FnMut(Line<'_>)) {
        for part in bytes.split_inclusive(|&byte| byte == b'\n') {
            self.pending.extend_from_slice(part);
            if part.ends_with(b"\n") {
                self.end_line(on_line);
            } else if self.pending.len() > MAX_LINE_BYTES {
                self.flush_overlong(on_line);
            }
        }
        if self.pending.is_empty() || !is_base64(&self.pending) {
            self.release_wrapped(on_line);
        }
    }

    /// Delivers the pending bytes as a line, even if it is unfinished.
    pub(crate) fn flush(&mut self, on_line: &mut dyn FnMut(Line<'_>)) {
        if !self.pending.is_empty() {
            self.end_line(on_line);
        }
        self.release_wrapped(on_line);
    }

    /// Delivers the pending line, or holds it back if it looks like part of wrapped base64.
    fn end_line(&mut self, on_line: &mut dyn FnMut(Line<'_>)) {
        let mut bytes = std::mem::take(&mut self.pending);
        let text = String::from_utf8_lossy(&bytes);
        let line = text.trim_end_matches(['\n', '\r']);
        let is_full_width = WRAPPED_WIDTHS.contains(&line.len());
        // Wrapped base64 starts with a line of full width, and ends with the first line of any other width.
        let starts_or_continues_wrapped = is_full_width || !self.wrapped.is_empty();
        if starts_or_continues_wrapped && !line.is_empty() && is_base64(line.as_bytes()) {
            self.wrapped.extend([line, "\n"]);
            if !is_full_width || self.wrapped.len() > MAX_LINE_BYTES {
                self.release_wrapped(on_line);
            }
        } else {
            self.release_wrapped(on_line);
            on_line(Line { stream: self.stream, text: line });
        }
        // Reuse the buffer for the next line.
        bytes.clear();
        self.pending = bytes;
    }

    /// Masks the lines that were held back, and delivers them.
    fn release_wrapped(&mut self, on_line: &mut dyn FnMut(Line<'_>)) {
        if !self.wrapped.is_empty() {
            for text in self.secrets.mask(&std::mem::take(&mut self.wrapped)).lines() {
                on_line(Line { stream: self.stream, text });
            }
        }
    }

    /// Delivers most of an overlong line. It is split neither inside a char nor inside a secret, whose halves would not
    /// be masked.
    fn flush_overlong(&mut self, on_line: &mut dyn FnMut(Line<'_>)) {
        let latest_cut = self.secrets.place_to_cut(&self.pending);
        // A UTF-8 char has at most four bytes, and all but the first look like 0b10xx_xxxx.
        let starts_char = |index: &usize| self.pending[*index] & 0xC0 != 0x80;
        let boundary = (0..=latest_cut).rev().take(4).find(starts_char).unwrap_or(latest_cut);
        let rest = self.pending.split_off(boundary);
        self.flush(on_line);
        self.pending = rest;
    }
}

fn is_base64(line: &[u8]) -> bool {
    line.iter().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'/' | b'=' | b'\r'))
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::secrets::Crossing;
    use crate::value::Value;

    fn learn(secrets: &SecretScope, text: &str) {
        secrets.learn([Crossing::Properties(&crate::props! { "text": Value::secret(text) })]);
    }

    fn split(secret: &str, writes: &[&[u8]]) -> Vec<String> {
        let mut splitter = Splitter::new(Stream::Stdout, SecretScope::of_served_call(Arc::default()));
        learn(&splitter.secrets, secret);
        let mut lines = Vec::new();
        let mut on_line = |line: Line<'_>| lines.push(line.text.to_owned());
        for bytes in writes {
            splitter.push(bytes, &mut on_line);
        }
        splitter.flush(&mut on_line);
        lines
    }

    #[test]
    fn lines_are_whole_however_they_were_written() {
        assert_eq!(split("", &[b"a\r\n\nb", b"c\nlast"]), ["a", "", "bc", "last"]);
        assert_eq!(split("", &[b"caf\xC3", b"\xA9\n\xFF\n"]), ["café", "\u{FFFD}"]);
    }

    #[test]
    fn an_overlong_line_is_cut_between_characters() {
        let line = "€".repeat(MAX_LINE_BYTES / 2);
        let parts = split("", &line.as_bytes().chunks(65_537).collect::<Vec<_>>());
        assert_eq!(parts.len(), 2);
        assert!(parts.concat() == line);
    }

    #[test]
    fn an_overlong_line_is_never_cut_through_a_secret() {
        let long: String = (0..2000).map(|number| number.to_string()).collect();
        for secret in ["hunter2", &long[..200], &long] {
            let secrets = SecretScope::of_served_call(Arc::default());
            learn(&secrets, secret);
            for after in [0, 100, 500, 512, 520, 700] {
                let whole = [".".repeat(MAX_LINE_BYTES), secret.into(), ".".repeat(after)].concat();
                let (first, second) = whole.as_bytes().split_at(whole.len() - 3);
                let parts = split(secret, &[first, second]);
                let shown: String = parts.iter().map(|part| secrets.mask(part.trim_matches('.'))).collect();
                assert_eq!((parts.len(), shown.replace("[secret]", "")), (2, String::new()));
            }
        }
    }
}
