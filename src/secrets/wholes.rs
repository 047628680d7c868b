//! Finds a whole secret in a text, in order to mark the value that holds it.
//!
//! A fragment is not enough for that: a public key shares lines with its private key.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ops::Range;
use std::sync::Arc;

use super::decoding::Finder;
use super::fragments::{PIECE_LEN, Piece, PrefixFilter, is_searchable};

/// An index of whole secrets, by their first and last pieces.
#[derive(Default)]
pub(super) struct WholeSecrets {
    secrets: HashSet<Arc<[u8]>>,
    /// The lengths of the secrets that start with each piece.
    heads: HashMap<Piece, BTreeSet<usize>>,
    /// The length and last piece of each secret, so that a long secret is compared only where it is likely to be.
    tails: HashSet<(usize, Piece)>,
    prefix_filter: PrefixFilter,
    shortest: Option<usize>,
}

impl WholeSecrets {
    pub(super) fn insert(&mut self, secret: Arc<[u8]>) {
        if !is_searchable(&secret) {
            return;
        }
        let head = &secret[..secret.len().min(PIECE_LEN)];
        self.prefix_filter.insert(head);
        self.heads.entry(Piece::new(head)).or_default().insert(secret.len());
        self.tails.insert(tail(&secret));
        self.shortest = Some(self.shortest.unwrap_or(usize::MAX).min(secret.len()));
        self.secrets.insert(secret);
    }

    /// Returns the length of a secret that the text starts with, if there is one.
    fn secret_len_at_start(&self, text: &[u8]) -> Option<usize> {
        for head in self.prefix_filter.candidates(text) {
            let Some(lengths) = self.heads.get(&Piece::new(head)) else { continue };
            for &length in lengths.range(..=text.len()) {
                if self.tails.contains(&tail(&text[..length])) && self.secrets.contains(&text[..length]) {
                    return Some(length);
                }
            }
        }
        None
    }
}

/// Returns the entry that `text` would have in [`WholeSecrets::tails`]: its length and its last piece.
fn tail(text: &[u8]) -> (usize, Piece) {
    (text.len(), Piece::new(&text[text.len().saturating_sub(PIECE_LEN)..]))
}

impl Finder for WholeSecrets {
    const STOPS_AT_FIRST: bool = true;

    fn shortest(&self) -> Option<usize> {
        self.shortest
    }

    fn find(&self, text: &[u8]) -> Vec<Range<usize>> {
        let mut found = Vec::new();
        let mut start = 0;
        while let Some(at) = self.prefix_filter.next_candidate(text, start) {
            if let Some(length) = self.secret_len_at_start(&text[at..]) {
                found.push(at..at + length);
                // The caller may discard a very short match as chance, so the search goes on until it has a long one.
                if length >= PIECE_LEN {
                    break;
                }
            }
            start = at + 1;
        }
        found
    }
}
