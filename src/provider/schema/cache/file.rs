//! The format of a file in the cache.
//!
//! | Part | Size |
//! |---|---|
//! | The provider's whole answer, as it was sent | Any |
//! | The [`Index`], as JSON | Any |
//! | The size of the answer | 8 bytes, little-endian |
//! | The CRC-32 of all the above | 4 bytes, little-endian |
//!
//! The answer comes first, so that it can stay in the buffer that the file was read into. The whole file is checked
//! before any of it is used: a damaged entry that was found in the middle of a call could leave a secret unmarked.

use std::io::{self, Write};

use flate2::{Crc, CrcWriter};
use serde::{Deserialize, Serialize};

use crate::provider::schema::document::{Document, Encoding, Entry};

/// Raise this when the layout changes, or when the index gains a section. It is a part of each file's name, so two
/// versions of provhost can share a directory.
pub(super) const FORMAT_VERSION: u32 = 2;

/// Says which build an answer is from, and where its entries are.
#[derive(Serialize, Deserialize)]
struct Index<Entries> {
    fingerprint: String,
    encoding: Encoding,
    entries: Entries,
}

pub(super) fn write(file: impl Write, fingerprint: &str, document: &Document) -> io::Result<()> {
    let index = Index { fingerprint: fingerprint.into(), encoding: document.encoding(), entries: document.entries() };
    let mut file = CrcWriter::new(file);
    file.write_all(document.bytes())?;
    file.write_all(&serde_json::to_vec(&index)?)?;
    file.write_all(&(document.bytes().len() as u64).to_le_bytes())?;
    let checksum = file.crc().sum();
    file.write_all(&checksum.to_le_bytes())
}

/// Returns `None` if the file is damaged, or is from a build with another fingerprint.
pub(super) fn parse(mut bytes: Vec<u8>, fingerprint: &str) -> Option<Document> {
    let (checked, checksum) = bytes.split_last_chunk()?;
    let mut crc = Crc::new();
    crc.update(checked);
    if crc.sum() != u32::from_le_bytes(*checksum) {
        return None;
    }
    let (contents, answer_size) = checked.split_last_chunk()?;
    let answer_size = usize::try_from(u64::from_le_bytes(*answer_size)).ok()?;
    let index: Index<Vec<Entry>> = serde_json::from_slice(contents.get(answer_size..)?).ok()?;
    if index.fingerprint != fingerprint {
        return None;
    }
    bytes.truncate(answer_size);
    Document::new(index.encoding, bytes, index.entries)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::provider::schema::Section;

    #[test]
    fn every_truncation_and_every_flipped_bit_is_noticed() {
        let mut bytes = Vec::new();
        write(&mut bytes, "build", &Document::from_json(r#"{"types": {"p:a:B": [1]}}"#.into()).unwrap()).unwrap();
        assert_eq!(parse(bytes.clone(), "build").unwrap().get(Section::Types, "p:a:B").unwrap(), b"[1]");
        assert!(parse(bytes.clone(), "rebuild").is_none());
        for position in 0..bytes.len() {
            assert!(parse(bytes[..position].into(), "build").is_none());
            for bit in 0..8 {
                let mut damaged = bytes.clone();
                damaged[position] ^= 1 << bit;
                assert!(parse(damaged, "build").is_none());
            }
        }
    }
}
