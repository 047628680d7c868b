//! Keeps the end of a command's output, to quote when the command fails.

use std::collections::VecDeque;
use std::fmt::Display;

use crate::error::Error;
use crate::run::Context;

const MAX_BYTES: usize = 8 << 10;

/// The last 8 KiB of a command's output, with its secrets masked.
#[derive(Default)]
pub(super) struct LastOutput(VecDeque<u8>);

impl LastOutput {
    pub(super) fn push(&mut self, cx: &Context, line: &str) {
        // Masking comes first, since shortening a line could cut a secret into a part that is no longer recognized.
        let line = cx.secrets.mask(line);
        self.0.extend(&line.as_bytes()[line.len().saturating_sub(MAX_BYTES)..]);
        self.0.push_back(b'\n');
        self.0.drain(..self.0.len().saturating_sub(MAX_BYTES));
    }

    pub(super) fn text(&self) -> String {
        String::from_utf8_lossy(&Vec::from(self.0.clone())).trim().into()
    }

    /// Returns an error that says what happened, and then quotes the output.
    pub(super) fn to_error(&self, what_happened: impl Display) -> Error {
        let text = self.text();
        if text.is_empty() {
            return Error::uncertain(what_happened);
        }
        Error::uncertain(format_args!("{what_happened}\nIts last output:\n  {}", text.replace('\n', "\n  ")))
    }
}
