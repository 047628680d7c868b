//! One pass over the bytes. Whatever they are, the result is a map or an error, never a panic.

use super::{BOOL, KEY, LIST, MEMBER, NULL, NUMBER, STRING, STRUCT, VALUE};
use crate::error::{Error, Result};
use crate::value::{MAX_DEPTH, Map, Value, check_depth, tagged, too_deep};

pub(crate) fn decode(bytes: &[u8]) -> Result<Map> {
    let map = entries(bytes, 1)?;
    check_depth(&map)?;
    if !map.contains_key(tagged::SIGNATURE) {
        return Ok(map);
    }
    // Some providers wrap a whole result as one secret.
    tagged::map(map)?.try_into().map_err(|_| damaged())
}

fn damaged() -> Error {
    Error::Invalid("the properties are not a well-formed Struct".into())
}

/// The properties that can be read, out of bytes that [`decode`] refuses.
pub(crate) fn salvage(bytes: &[u8]) -> Map {
    let mut members = Fields(bytes);
    let readable = std::iter::from_fn(|| members.next().ok().flatten()).filter(|(tag, _)| *tag == MEMBER);
    let each = readable.filter_map(|(_, bytes)| entry(bytes, 1).ok()).map(|entry| Map::from([entry]));
    each.filter(|one| check_depth(one).is_ok() && !one.contains_key(tagged::SIGNATURE)).flatten().collect()
}

/// `depth` counts the maps and lists around the values that are read.
fn entries(bytes: &[u8], depth: usize) -> Result<Map> {
    let (mut members, mut map) = (Fields(bytes), Vec::with_capacity(Fields(bytes).count(MEMBER)?));
    while let Some((tag, bytes)) = members.next()? {
        if tag == MEMBER {
            map.push(entry(bytes, depth)?);
        }
    }
    Ok(map.into_iter().collect())
}

fn entry(bytes: &[u8], depth: usize) -> Result<(String, Value)> {
    let (mut fields, mut key, mut content): (_, &[u8], &[u8]) = (Fields(bytes), &[], &[]);
    while let Some((tag, bytes)) = fields.next()? {
        match tag {
            KEY => key = bytes,
            VALUE => content = bytes,
            _ => {}
        }
    }
    Ok((text(key)?, value(content, depth)?))
}

fn items(bytes: &[u8], depth: usize) -> Result<Vec<Value>> {
    let (mut members, mut items) = (Fields(bytes), Vec::with_capacity(Fields(bytes).count(MEMBER)?));
    while let Some((tag, item)) = members.next()? {
        if tag == MEMBER {
            items.push(value(item, depth)?);
        }
    }
    Ok(items)
}

fn value(bytes: &[u8], depth: usize) -> Result<Value> {
    // A wrapper's own fields lie up to two levels below it.
    if depth > MAX_DEPTH + 2 {
        return Err(too_deep());
    }
    let (mut fields, mut value) = (Fields(bytes), Value::Null);
    while let Some((tag, bytes)) = fields.next()? {
        value = match tag {
            NULL => Value::Null,
            NUMBER => f64::from_le_bytes(bytes.try_into().map_err(|_| damaged())?).into(),
            STRING => tagged::string(text(bytes)?),
            BOOL => bytes.iter().any(|byte| byte & 0x7F != 0).into(),
            STRUCT => tagged::map(entries(bytes, depth + 1)?)?,
            LIST => Value::List(items(bytes, depth + 1)?),
            _ => continue,
        };
    }
    Ok(value)
}

fn text(bytes: &[u8]) -> Result<String> {
    str::from_utf8(bytes).map(String::from).map_err(|_| Error::Invalid("a string is not UTF-8".into()))
}

/// The fields of one message.
struct Fields<'a>(&'a [u8]);

impl<'a> Fields<'a> {
    /// A field's tag and bytes. A tag too large to be one of ours reads as 0.
    fn next(&mut self) -> Result<Option<(u8, &'a [u8])>> {
        if self.0.is_empty() {
            return Ok(None);
        }
        let tag = self.varint()?;
        let length = match tag & 7 {
            0 => self.varint_length()?,
            1 => 8,
            2 => usize::try_from(self.varint()?).map_err(|_| damaged())?,
            5 => 4,
            _ => return Err(damaged()),
        };
        Ok(Some((u8::try_from(tag).unwrap_or(0), self.take(length)?)))
    }

    fn count(mut self, wanted: u8) -> Result<usize> {
        let mut count = 0;
        while let Some((tag, _)) = self.next()? {
            count += usize::from(tag == wanted);
        }
        Ok(count)
    }

    fn take(&mut self, length: usize) -> Result<&'a [u8]> {
        self.0.split_off(..length).ok_or_else(damaged)
    }

    fn varint_length(&self) -> Result<usize> {
        self.0.iter().take(10).position(|byte| byte & 0x80 == 0).map(|last| last + 1).ok_or_else(damaged)
    }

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
