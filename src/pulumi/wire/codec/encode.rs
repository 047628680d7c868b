//! Two passes over a map: one finds the length of every nested message, the next writes them.

use super::{BOOL, KEY, LIST, MEMBER, NULL, NUMBER, STRING, STRUCT, VALUE};
use crate::error::{Error, Result};
use crate::rpc::check_size;
use crate::value::Map;
use crate::value::tagged::{SIGNATURE, View};

/// Equal maps give equal bytes. The caller has checked the map's depth.
pub(crate) fn encode(map: &Map) -> Result<Vec<u8>> {
    let mut measure = Measure { total: 0, lengths: Vec::new() };
    properties(&mut measure, map)?;
    check_size(measure.total as u64)?;
    let mut write = Write { bytes: Vec::with_capacity(measure.total), lengths: measure.lengths.into_iter() };
    properties(&mut write, map)?;
    Ok(write.bytes)
}

/// What the wire cannot carry.
type Unfit = &'static str;

const RESERVED: Unfit = "the key that is reserved for marking special values";

trait Pass: Sized {
    fn put(&mut self, bytes: &[u8]);
    fn message(&mut self, tag: u8, body: impl FnOnce(&mut Self) -> Result<(), Unfit>) -> Result<(), Unfit>;

    fn header(&mut self, tag: u8, mut length: usize) {
        let (mut bytes, mut used) = ([tag; 11], 1);
        while length >= 0x80 {
            bytes[used] = length as u8 | 0x80;
            (length, used) = (length >> 7, used + 1);
        }
        bytes[used] = length as u8;
        self.put(&bytes[..=used]);
    }

    fn text(&mut self, tag: u8, text: &str) {
        self.header(tag, text.len());
        self.put(text.as_bytes());
    }
}

struct Measure {
    total: usize,
    /// In the order that the messages begin.
    lengths: Vec<usize>,
}

impl Pass for Measure {
    fn put(&mut self, bytes: &[u8]) {
        self.total += bytes.len();
    }

    fn message(&mut self, tag: u8, body: impl FnOnce(&mut Self) -> Result<(), Unfit>) -> Result<(), Unfit> {
        let (index, start) = (self.lengths.len(), self.total);
        self.lengths.push(0);
        body(self)?;
        self.lengths[index] = self.total - start;
        self.header(tag, self.lengths[index]);
        Ok(())
    }
}

struct Write {
    bytes: Vec<u8>,
    lengths: std::vec::IntoIter<usize>,
}

impl Pass for Write {
    fn put(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
    }

    fn message(&mut self, tag: u8, body: impl FnOnce(&mut Self) -> Result<(), Unfit>) -> Result<(), Unfit> {
        let length = self.lengths.next().unwrap_or_default();
        self.header(tag, length);
        body(self)
    }
}

fn properties(pass: &mut impl Pass, map: &Map) -> Result<()> {
    map.iter().try_for_each(|(key, value)| {
        let written = if key == SIGNATURE { Err(RESERVED) } else { entry(pass, key, &View::of(value)) };
        written.map_err(|unfit| Error::Invalid(format!("\"{key}\" holds {unfit}")))
    })
}

fn entry<P: Pass>(pass: &mut P, key: &str, view: &View<'_>) -> Result<(), Unfit> {
    pass.message(MEMBER, |pass| {
        pass.text(KEY, key);
        value(pass, VALUE, view)
    })
}

fn value<P: Pass>(pass: &mut P, tag: u8, view: &View<'_>) -> Result<(), Unfit> {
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
            View::String(text) => pass.text(STRING, text),
            View::List(items) => {
                pass.message(LIST, |pass| items.iter().try_for_each(|item| value(pass, MEMBER, &View::of(item))))?;
            }
            View::Urns(urns) => {
                pass.message(LIST, |pass| {
                    urns.iter().try_for_each(|urn| value(pass, MEMBER, &View::String(urn.as_str())))
                })?;
            }
            // Most keys differ from it in length, so this is quicker than a search by order.
            View::Map(map) if map.keys().any(|key| key == SIGNATURE) => return Err(RESERVED),
            View::Map(map) => {
                pass.message(STRUCT, |pass| {
                    map.iter().try_for_each(|(key, inner)| entry(pass, key, &View::of(inner)))
                })?;
            }
            View::Special(fields) => {
                pass.message(STRUCT, |pass| fields.iter().try_for_each(|(key, field)| entry(pass, key, field)))?;
            }
        }
        Ok(())
    })
}
