//! Finds a whole secret in a text, in order to mark the value that holds it.
//!
//! A fragment is not enough for that: a public key shares lines with its private key.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ops::Range;
use std::sync::Arc;

use super::decoding::Finder;
use super::fragments::{Openings, PIECE, Piece, is_searchable};

#[derive(Default)]
pub(super) struct Wholes {
    secrets: HashSet<Arc<[u8]>>,
    /// The lengths of the secrets that start with each piece.
    heads: HashMap<Piece, BTreeSet<usize>>,
    /// The length and last piece of each, so that a long secret is compared only where it is likely to be.
    tails: HashSet<(usize, Piece)>,
    openings: Openings,
    shortest: Option<usize>,
}

impl Wholes {
    pub(super) fn insert(&mut self, secret: Arc<[u8]>) {
        if !is_searchable(&secret) {
            return;
        }
        let head = &secret[..secret.len().min(PIECE)];
        self.openings.insert(head);
        self.heads.entry(Piece::new(head)).or_default().insert(secret.len());
        self.tails.insert(tail(&secret));
        self.shortest = Some(self.shortest.unwrap_or(usize::MAX).min(secret.len()));
        self.secrets.insert(secret);
    }

    /// The length of a secret that the text starts with.
    fn prefix_of(&self, text: &[u8]) -> Option<usize> {
        for head in self.openings.candidates(text) {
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

fn tail(text: &[u8]) -> (usize, Piece) {
    (text.len(), Piece::new(&text[text.len().saturating_sub(PIECE)..]))
}

impl Finder for Wholes {
    const STOPS_AT_FIRST: bool = true;

    fn shortest(&self) -> Option<usize> {
        self.shortest
    }

    fn find(&self, text: &[u8]) -> Vec<Range<usize>> {
        let mut found = Vec::new();
        let mut start = 0;
        while let Some(at) = self.openings.next_candidate(text, start) {
            if let Some(length) = self.prefix_of(&text[at..]) {
                found.push(at..at + length);
                // A very short find may be taken for chance, and must not hide a longer one.
                if length >= PIECE {
                    break;
                }
            }
            start = at + 1;
        }
        found
    }
}
