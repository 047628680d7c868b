//! Finds any part of a secret in a text, in order to mask it: the whole secret, one line, or an excerpt.
//!
//! Each line of a secret is cut into pieces of 16 bytes. When a piece matches, the match is extended in both directions
//! for as long as the text agrees with the secret. Any 31 bytes in a row contain a piece, so they are found. The time
//! to add a secret is linear in its length. The time of a search is linear in the length of the text, however many
//! secrets there are.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use super::decoding::Finder;

/// The length of the shortest secret that is searched for. A shorter one occurs in ordinary text all the time, and
/// masking it there would reveal what it is.
pub(super) const MIN_SECRET_LEN: usize = 3;
pub(super) const PIECE_LEN: usize = 16;

/// Up to [`PIECE_LEN`] bytes of a secret, as a map key that needs no allocation.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Piece {
    bytes: [u8; PIECE_LEN],
    length: u8,
}

impl Piece {
    pub(super) fn new(text: &[u8]) -> Piece {
        let mut bytes = [0; PIECE_LEN];
        bytes[..text.len()].copy_from_slice(text);
        Piece { bytes, length: text.len() as u8 }
    }
}

/// A fast test of whether a piece may start at a position, and with which lengths. It rules out most positions in a
/// text without a map lookup.
#[derive(Default)]
pub(super) struct PrefixFilter {
    /// One bit set for each hash of a piece's first three bytes. Bit `n - 1` is set if such a piece has `n` bytes.
    lengths: Vec<u16>,
}

impl PrefixFilter {
    const BUCKETS: usize = 1 << 13;

    pub(super) fn insert(&mut self, piece: &[u8]) {
        self.lengths.resize(PrefixFilter::BUCKETS, 0);
        self.lengths[PrefixFilter::bucket(piece)] |= 1 << (piece.len() - 1);
    }

    /// The first place in the text, from `start` on, at which a piece may start.
    pub(super) fn next_candidate(&self, text: &[u8], start: usize) -> Option<usize> {
        let mut windows = text.get(start..)?.windows(MIN_SECRET_LEN);
        Some(start + windows.position(|window| self.lengths[PrefixFilter::bucket(window)] != 0)?)
    }

    /// The prefixes of `text` that may be pieces.
    pub(super) fn candidates<'a>(&self, text: &'a [u8]) -> impl Iterator<Item = &'a [u8]> + use<'a> {
        let lengths = self.lengths[PrefixFilter::bucket(text)];
        let is_piece_length = move |length: &usize| lengths & (1 << (length - 1)) != 0;
        let longest = PIECE_LEN.min(text.len());
        (MIN_SECRET_LEN..=longest).filter(is_piece_length).map(|length| &text[..length])
    }

    /// Hashes the first three bytes of `text` to an index into `lengths`.
    fn bucket(text: &[u8]) -> usize {
        let prefix = u32::from_le_bytes([text[0], text[1], text[2], 0]);
        (prefix.wrapping_mul(0x9E37_79B1) >> (32 - PrefixFilter::BUCKETS.ilog2())) as usize
    }
}

/// An index of the pieces of secrets.
#[derive(Default)]
pub(super) struct Fragments {
    secrets: Vec<Arc<[u8]>>,
    /// Where each piece occurs. If it occurs more than once, this is the place that was added first.
    pieces: HashMap<Piece, Place>,
    prefix_filter: PrefixFilter,
    shortest: Option<usize>,
}

/// The position of a piece: the index of its secret, and its offset there. No message holds 4 GiB, so `u32` is enough.
#[derive(Clone, Copy)]
struct Place {
    secret: u32,
    offset: u32,
}

impl Fragments {
    /// Adds those lines of a secret that have at least `shortest_line` bytes, or all of it if it has no such line.
    pub(super) fn insert(&mut self, secret: Arc<[u8]>, shortest_line: usize) {
        let mut has_line = false;
        let mut offset = 0;
        for line in secret.split(|byte| matches!(byte, b'\n' | b'\r')) {
            let trimmed = line.trim_ascii();
            if trimmed.len() >= shortest_line && is_searchable(trimmed) {
                self.insert_line(trimmed, offset + line.len() - line.trim_ascii_start().len());
                has_line = true;
            }
            offset += line.len() + 1;
        }
        if !has_line && secret.len() >= shortest_line && is_searchable(secret.trim_ascii()) {
            self.insert_line(&secret, 0);
        }
        self.secrets.push(secret);
    }

    /// Adds the pieces of one line. The last piece may overlap the one before it, so that it has the full length.
    /// `offset` is where the line is in the secret that is being added.
    fn insert_line(&mut self, line: &[u8], offset: usize) {
        let length = line.len().min(PIECE_LEN);
        let last = line.len() - length;
        for start in (0..last).step_by(PIECE_LEN).chain([last]) {
            let piece = &line[start..start + length];
            let place = Place { secret: self.secrets.len() as u32, offset: (offset + start) as u32 };
            self.pieces.entry(Piece::new(piece)).or_insert(place);
            self.prefix_filter.insert(piece);
        }
        self.shortest = Some(self.shortest.unwrap_or(PIECE_LEN).min(length));
    }

    /// Extends the match of a piece in both directions, for as long as the text agrees with that line of the secret.
    fn widen(&self, text: &[u8], found: Range<usize>, place: Place) -> Range<usize> {
        let (before, rest) = self.secrets[place.secret as usize].split_at(place.offset as usize);
        let agrees = |(ours, theirs): &(&u8, &u8)| ours == theirs && !matches!(ours, b'\n' | b'\r');
        // Anything further back would have been found as a piece of its own.
        let back = before.iter().rev().zip(text[..found.start].iter().rev()).take(PIECE_LEN).take_while(agrees).count();
        let ahead = rest[found.len()..].iter().zip(&text[found.end..]).take_while(agrees).count();
        found.start - back..found.end + ahead
    }
}

impl Finder for Fragments {
    const STOPS_AT_FIRST: bool = false;

    fn shortest(&self) -> Option<usize> {
        self.shortest
    }

    fn find(&self, text: &[u8]) -> Vec<Range<usize>> {
        let mut found = Vec::new();
        let mut start = 0;
        while let Some(at) = self.prefix_filter.next_candidate(text, start) {
            start = at + 1;
            for piece in self.prefix_filter.candidates(&text[at..]) {
                let Some(place) = self.pieces.get(&Piece::new(piece)) else { continue };
                let mut range = at..at + piece.len();
                if piece.len() == PIECE_LEN {
                    range = self.widen(text, range, *place);
                    // A piece that lies wholly inside this match would add nothing to it.
                    start = range.end + 1 - PIECE_LEN;
                }
                found.push(range);
            }
        }
        found
    }
}

/// Whether a secret is distinctive enough to search for. A very short text is not, and neither is a boolean.
pub(super) fn is_searchable(text: &[u8]) -> bool {
    text.len() >= MIN_SECRET_LEN && !matches!(text, b"true" | b"false")
}
