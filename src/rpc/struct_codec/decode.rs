//! Decodes a Struct. Any bytes at all produce a map or an error, never a panic.

use super::{BOOL, KEY, LIST, MEMBER, NULL, NUMBER, STRING, STRUCT, VALUE};
use crate::error::{Error, Result};
use crate::formats::{check_depth, tagged, too_deep};
use crate::value::{MAX_DEPTH, Map, Value};

pub(crate) fn decode(bytes: &[u8]) -> Result<Map> {
    let map = decode_map(bytes, 1)?;
    check_depth(&map)?;
    if !map.contains_key(tagged::SIGNATURE) {
        return Ok(map);
    }
    // Some providers wrap a whole result as one secret.
    tagged::map(map)?.try_into().map_err(|_| malformed())
}

fn malformed() -> Error {
    Error::Invalid("the properties are not a well-formed Struct".into())
}

/// Returns the properties that are still readable in bytes that [`decode`] refuses.
pub(crate) fn salvage(bytes: &[u8]) -> Map {
    let mut salvaged = Map::new();
    let mut members = Fields(bytes);
    while let Ok(Some((tag, bytes))) = members.next() {
        if tag == MEMBER
            && let Ok(entry) = decode_entry(bytes, 1)
        {
            let property = Map::from([entry]);
            if check_depth(&property).is_ok() && !property.contains_key(tagged::SIGNATURE) {
                salvaged.extend(property);
            }
        }
    }
    salvaged
}

/// Decodes the entries of a Struct. `depth` is the number of maps and lists around the values that are decoded.
fn decode_map(bytes: &[u8], depth: usize) -> Result<Map> {
    let mut entries = Vec::with_capacity(Fields(bytes).count(MEMBER)?);
    let mut members = Fields(bytes);
    while let Some((tag, bytes)) = members.next()? {
        if tag == MEMBER {
            entries.push(decode_entry(bytes, depth)?);
        }
    }
    Ok(entries.into_iter().collect())
}

fn decode_entry(bytes: &[u8], depth: usize) -> Result<(String, Value)> {
    let mut key: &[u8] = &[];
    let mut content: &[u8] = &[];
    let mut fields = Fields(bytes);
    while let Some((tag, bytes)) = fields.next()? {
        match tag {
            KEY => key = bytes,
            VALUE => content = bytes,
            _ => {}
        }
    }
    Ok((decode_string(key)?, decode_value(content, depth)?))
}

fn decode_list(bytes: &[u8], depth: usize) -> Result<Vec<Value>> {
    let mut items = Vec::with_capacity(Fields(bytes).count(MEMBER)?);
    let mut members = Fields(bytes);
    while let Some((tag, item)) = members.next()? {
        if tag == MEMBER {
            items.push(decode_value(item, depth)?);
        }
    }
    Ok(items)
}

fn decode_value(bytes: &[u8], depth: usize) -> Result<Value> {
    // A special value, such as a secret or an asset, is a Struct whose own fields nest up to two levels deeper.
    if depth > MAX_DEPTH + 2 {
        return Err(too_deep());
    }
    let mut value = Value::Null;
    let mut fields = Fields(bytes);
    while let Some((tag, bytes)) = fields.next()? {
        value = match tag {
            NULL => Value::Null,
            NUMBER => f64::from_le_bytes(bytes.try_into().map_err(|_| malformed())?).into(),
            STRING => tagged::string(decode_string(bytes)?),
            // A varint is true unless it is zero. The top bit of each byte only says whether more bytes follow.
            BOOL => bytes.iter().any(|byte| byte & 0x7F != 0).into(),
            STRUCT => tagged::map(decode_map(bytes, depth + 1)?)?,
            LIST => Value::List(decode_list(bytes, depth + 1)?),
            _ => continue,
        };
    }
    Ok(value)
}

fn decode_string(bytes: &[u8]) -> Result<String> {
    str::from_utf8(bytes).map(String::from).map_err(|_| Error::Invalid("a string is not UTF-8".into()))
}

/// Reads the fields of one protobuf message in order.
struct Fields<'a>(&'a [u8]);

impl<'a> Fields<'a> {
    /// Returns the next field's tag and bytes. A tag that is too large to be one of ours is returned as 0.
    fn next(&mut self) -> Result<Option<(u8, &'a [u8])>> {
        if self.0.is_empty() {
            return Ok(None);
        }
        let tag = self.varint()?;
        let wire_type = tag & 7;
        // The wire types are a varint, eight bytes, length-delimited bytes and four bytes.
        let length = match wire_type {
            0 => self.varint_length()?,
            1 => 8,
            2 => usize::try_from(self.varint()?).map_err(|_| malformed())?,
            5 => 4,
            _ => return Err(malformed()),
        };
        Ok(Some((u8::try_from(tag).unwrap_or(0), self.take(length)?)))
    }

    /// Returns how many of the remaining fields have this tag.
    fn count(mut self, wanted: u8) -> Result<usize> {
        let mut count = 0;
        while let Some((tag, _)) = self.next()? {
            count += usize::from(tag == wanted);
        }
        Ok(count)
    }

    fn take(&mut self, length: usize) -> Result<&'a [u8]> {
        self.0.split_off(..length).ok_or_else(malformed)
    }

    /// Returns the number of bytes in the next varint, without consuming it.
    fn varint_length(&self) -> Result<usize> {
        self.0.iter().take(10).position(|byte| byte & 0x80 == 0).map(|last| last + 1).ok_or_else(malformed)
    }

    /// Reads a varint: seven bits in each byte, with the lowest bits first.
    #[inline]
    fn varint(&mut self) -> Result<u64> {
        if let [byte @ ..0x80, rest @ ..] = self.0 {
            self.0 = rest;
            return Ok(u64::from(*byte));
        }
        let bytes = self.take(self.varint_length()?)?;
        Ok(bytes.iter().rev().fold(0, |number, byte| number << 7 | u64::from(byte & 0x7F)))
    }
}
