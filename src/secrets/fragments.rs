//! Finds whatever a text shows of a secret, in order to mask it: all of it, one line, or a stretch that was cut out.
//!
//! Each line of a secret is cut into pieces of 16 bytes. A piece that is found is then followed in both directions for
//! as long as the text agrees with the secret. Any 31 bytes in a row contain a piece, so they are found. Adding a secret
//! costs its length, and a search costs the length of the text, however many secrets there are.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use super::decoding::Finder;

/// Anything shorter turns up in ordinary text all the time, and masking it there would give it away.
pub(super) const SHORTEST: usize = 3;
pub(super) const PIECE: usize = 16;

/// Up to [`PIECE`] bytes, as a key that needs no allocation.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Piece {
    bytes: [u8; PIECE],
    length: u8,
}

impl Piece {
    pub(super) fn new(text: &[u8]) -> Piece {
        let mut bytes = [0; PIECE];
        bytes[..text.len()].copy_from_slice(text);
        Piece { bytes, length: text.len() as u8 }
    }
}

/// Tells at a glance which lengths of piece may start with given bytes. At most places in a text that is none.
#[derive(Default)]
pub(super) struct Openings {
    /// A bit for each length, by a hash of the first three bytes.
    lengths: Vec<u16>,
}

impl Openings {
    const BUCKETS: usize = 1 << 13;

    pub(super) fn insert(&mut self, piece: &[u8]) {
        self.lengths.resize(Openings::BUCKETS, 0);
        self.lengths[Openings::bucket(piece)] |= 1 << (piece.len() - 1);
    }

    /// The first place in the text, from `start` on, at which a piece may start.
    pub(super) fn next_candidate(&self, text: &[u8], start: usize) -> Option<usize> {
        let mut windows = text.get(start..)?.windows(SHORTEST);
        Some(start + windows.position(|window| self.lengths[Openings::bucket(window)] != 0)?)
    }

    /// Those beginnings of the text that may be pieces.
    pub(super) fn candidates<'a>(&self, text: &'a [u8]) -> impl Iterator<Item = &'a [u8]> + use<'a> {
        let lengths = self.lengths[Openings::bucket(text)];
        let possible = (SHORTEST..=PIECE.min(text.len())).filter(move |length| lengths & 1 << (length - 1) != 0);
        possible.map(|length| &text[..length])
    }

    fn bucket(text: &[u8]) -> usize {
        let opening = u32::from_le_bytes([text[0], text[1], text[2], 0]);
        (opening.wrapping_mul(0x9E37_79B1) >> (32 - Openings::BUCKETS.ilog2())) as usize
    }
}

#[derive(Default)]
pub(super) struct Fragments {
    secrets: Vec<Arc<[u8]>>,
    /// The first secret that had each piece, and where.
    pieces: HashMap<Piece, Place>,
    openings: Openings,
    shortest: Option<usize>,
}

/// No message holds 4 GiB, so this fits any secret.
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

    /// `offset` is where the line is in the secret that is being added.
    fn insert_line(&mut self, line: &[u8], offset: usize) {
        let length = line.len().min(PIECE);
        let last = line.len() - length;
        for start in (0..last).step_by(PIECE).chain([last]) {
            let piece = &line[start..start + length];
            let place = Place { secret: self.secrets.len() as u32, offset: (offset + start) as u32 };
            self.pieces.entry(Piece::new(piece)).or_insert(place);
            self.openings.insert(piece);
        }
        self.shortest = Some(self.shortest.unwrap_or(PIECE).min(length));
    }

    /// Widens a piece that was found to all that agrees with the line of the secret that it is from.
    fn widen(&self, text: &[u8], found: Range<usize>, place: Place) -> Range<usize> {
        let (before, rest) = self.secrets[place.secret as usize].split_at(place.offset as usize);
        let agrees = |(ours, theirs): &(&u8, &u8)| ours == theirs && !matches!(ours, b'\n' | b'\r');
        // Anything further back would have been found as a piece of its own.
        let back = before.iter().rev().zip(text[..found.start].iter().rev()).take(PIECE).take_while(agrees).count();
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
        while let Some(at) = self.openings.next_candidate(text, start) {
            start = at + 1;
            for piece in self.openings.candidates(&text[at..]) {
                let Some(place) = self.pieces.get(&Piece::new(piece)) else { continue };
                let mut range = at..at + piece.len();
                if piece.len() == PIECE {
                    range = self.widen(text, range, *place);
                    // A piece that lies wholly inside this find would add nothing to it.
                    start = range.end + 1 - PIECE;
                }
                found.push(range);
            }
        }
        found
    }
}

/// A boolean is no more telling than a very short text.
pub(super) fn is_searchable(text: &[u8]) -> bool {
    text.len() >= SHORTEST && !matches!(text, b"true" | b"false")
}
