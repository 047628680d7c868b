//! Encodes a Struct in two passes. Protobuf puts the length of a nested message before its content, so the first pass
//! measures each message and the second writes them.

use super::{BOOL, KEY, LIST, MEMBER, NULL, NUMBER, STRING, STRUCT, VALUE};
use crate::error::{Error, Result};
use crate::formats::tagged::{SIGNATURE, View};
use crate::rpc::check_size;
use crate::value::Map;

/// Encodes a map. Equal maps produce equal bytes. The caller must have checked the map's depth.
pub(crate) fn encode(map: &Map) -> Result<Vec<u8>> {
    let mut measure = MeasurePass { total: 0, lengths: Vec::new() };
    put_properties(&mut measure, map)?;
    check_size(measure.total as u64)?;
    let mut write = WritePass { bytes: Vec::with_capacity(measure.total), lengths: measure.lengths.into_iter() };
    put_properties(&mut write, map)?;
    Ok(write.bytes)
}

/// Describes a value that a Struct cannot hold.
type Unsupported = &'static str;

const RESERVED_KEY: Unsupported = "the key that is reserved for marking special values";

/// One of the two passes. Both are given the same calls in the same order.
trait Pass: Sized {
    fn put(&mut self, bytes: &[u8]);

    /// Puts a nested message, whose content `body` puts.
    fn message(&mut self, tag: u8, body: impl FnOnce(&mut Self) -> Result<(), Unsupported>) -> Result<(), Unsupported>;

    /// Puts a tag, and then a length as a varint of up to ten bytes.
    fn header(&mut self, tag: u8, mut length: usize) {
        let mut bytes = [tag; 11];
        let mut used = 1;
        while length >= 0x80 {
            bytes[used] = length as u8 | 0x80;
            length >>= 7;
            used += 1;
        }
        bytes[used] = length as u8;
        self.put(&bytes[..=used]);
    }

    fn string(&mut self, tag: u8, text: &str) {
        self.header(tag, text.len());
        self.put(text.as_bytes());
    }
}

/// The first pass, which only counts bytes.
struct MeasurePass {
    total: usize,
    /// The length of each nested message, in the order that they begin.
    lengths: Vec<usize>,
}

impl Pass for MeasurePass {
    fn put(&mut self, bytes: &[u8]) {
        self.total += bytes.len();
    }

    fn message(&mut self, tag: u8, body: impl FnOnce(&mut Self) -> Result<(), Unsupported>) -> Result<(), Unsupported> {
        let index = self.lengths.len();
        let start = self.total;
        self.lengths.push(0);
        body(self)?;
        self.lengths[index] = self.total - start;
        self.header(tag, self.lengths[index]);
        Ok(())
    }
}

/// The second pass, which writes the bytes with the lengths that [`MeasurePass`] found.
struct WritePass {
    bytes: Vec<u8>,
    lengths: std::vec::IntoIter<usize>,
}

impl Pass for WritePass {
    fn put(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
    }

    fn message(&mut self, tag: u8, body: impl FnOnce(&mut Self) -> Result<(), Unsupported>) -> Result<(), Unsupported> {
        let length = self.lengths.next().unwrap_or_default();
        self.header(tag, length);
        body(self)
    }
}

/// Puts the entries of the top-level map. An error names the property that cannot be encoded.
fn put_properties(pass: &mut impl Pass, map: &Map) -> Result<()> {
    for (key, value) in map {
        let written = if key == SIGNATURE { Err(RESERVED_KEY) } else { put_entry(pass, key, &View::of(value)) };
        written.map_err(|unsupported| Error::Invalid(format!("\"{key}\" holds {unsupported}")))?;
    }
    Ok(())
}

fn put_entry<P: Pass>(pass: &mut P, key: &str, view: &View<'_>) -> Result<(), Unsupported> {
    pass.message(MEMBER, |pass| {
        pass.string(KEY, key);
        put_value(pass, VALUE, view)
    })
}

fn put_value<P: Pass>(pass: &mut P, tag: u8, view: &View<'_>) -> Result<(), Unsupported> {
    pass.message(tag, |pass| {
        match view {
            View::Null => pass.put(&[NULL, 0]),
            View::Bool(flag) => pass.put(&[BOOL, u8::from(*flag)]),
            View::Number(number) => {
                let float =
                    number.as_f64().ok_or("a number that Pulumi's 64-bit floats would round; give it as a string")?;
                pass.put(&[NUMBER]);
                pass.put(&float.to_le_bytes());
            }
            View::String(text) => pass.string(STRING, text),
            View::List(items) => pass.message(LIST, |pass| {
                for item in *items {
                    put_value(pass, MEMBER, &View::of(item))?;
                }
                Ok(())
            })?,
            View::Urns(urns) => pass.message(LIST, |pass| {
                for urn in *urns {
                    put_value(pass, MEMBER, &View::String(urn.as_str()))?;
                }
                Ok(())
            })?,
            // A scan is quicker than `contains_key` here, because most keys differ from this one in length.
            View::Map(map) if map.keys().any(|key| key == SIGNATURE) => return Err(RESERVED_KEY),
            View::Map(map) => pass.message(STRUCT, |pass| {
                for (key, inner) in *map {
                    put_entry(pass, key, &View::of(inner))?;
                }
                Ok(())
            })?,
            View::Special(fields) => pass.message(STRUCT, |pass| {
                for (key, field) in fields {
                    put_entry(pass, key, field)?;
                }
                Ok(())
            })?,
        }
        Ok(())
    })
}
