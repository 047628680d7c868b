//! The words and numbers that an input is likely to accept, from its description and from the provider's refusals.
//!
//! Terraform's schemas do not list the values of an enum or the bounds of a number. Without these hints, a generated
//! value for such an input would hardly ever get past validation.

use std::collections::{BTreeMap, BTreeSet};

use crate::Error;
use crate::testing::planning::shape::keys;

/// The most words, and the most numbers, that are kept for one input.
const MAX_HINTS: usize = 64;
const MAX_WORD_LEN: usize = 40;

#[derive(Clone, Default)]
pub(super) struct Hints {
    pub(super) words: BTreeSet<String>,
    pub(super) numbers: BTreeSet<i64>,
}

/// What refusals have revealed, by the name of the input.
#[derive(Default)]
pub(super) struct LearnedHints(BTreeMap<String, Hints>);

impl LearnedHints {
    /// Learns from a message such as `value must be one of: ["a" "b"], got: "c"`.
    pub(super) fn learn(&mut self, refusal: &Error) {
        let Error::Failed(failure) = refusal else { return };
        for problem in &failure.properties {
            let Ok(path) = problem.path.parse() else { continue };
            let Some(name) = keys(&path).next_back() else { continue };
            // What follows "got" is our own value.
            let expected = problem.reason.split(" got").next().unwrap_or_default();
            let hints = self.0.entry(name.into()).or_default();
            hints.add_numbers(expected);
            if let Some((_, choices)) = expected.split_once("one of") {
                hints.add_words(choices.split(|char: char| !is_word_char(char) && char != '.' && char != '/'));
            }
        }
    }

    /// Returns the hints for the input with this name and description.
    pub(super) fn for_input(&self, name: &str, description: &str) -> Hints {
        let mut hints = self.0.get(name).cloned().unwrap_or_default();
        hints.add_numbers(description);
        // What a provider has said that it accepts is better than what its description mentions.
        if hints.words.is_empty() {
            for quote in ['`', '"', '\''] {
                hints.add_words(description.split(quote).skip(1).step_by(2));
            }
        }
        hints
    }
}

impl Hints {
    /// Takes only plain words, so that no hint is a host, a path or a command line.
    fn add_words<'a>(&mut self, candidates: impl Iterator<Item = &'a str>) {
        for word in candidates {
            let is_plain = (1..=MAX_WORD_LEN).contains(&word.len()) && word.chars().all(is_word_char);
            // A mask would otherwise teach the word inside it.
            if is_plain && word != "secret" && self.words.len() < MAX_HINTS {
                self.words.insert(word.into());
            }
        }
    }

    fn add_numbers(&mut self, text: &str) {
        for word in text.split(|char: char| !is_word_char(char)) {
            if let Ok(number) = word.parse()
                && self.numbers.len() < MAX_HINTS
            {
                self.numbers.insert(number);
            }
        }
    }
}

fn is_word_char(char: char) -> bool {
    char.is_ascii_alphanumeric() || char == '_' || char == '-'
}
