//! Property maps straight to and from the wire form of `google.protobuf.Struct`.
//!
//! ```text
//! Struct    { repeated Entry = 1 }      Entry { string key = 1; Value value = 2 }
//! ListValue { repeated Value = 1 }
//! Value     { null = 1 | double = 2 | string = 3 | bool = 4 | Struct = 5 | ListValue = 6 }
//! ```
//!
//! Going through the generated `Struct` is several times slower, and its order of keys is random.

mod decode;
mod encode;

pub(crate) use decode::{decode, salvage};
pub(crate) use encode::encode;

// Each tag is a field number times eight, plus 0 for a varint, 1 for eight bytes, or 2 for a length.
const MEMBER: u8 = 1 << 3 | 2;
const KEY: u8 = 1 << 3 | 2;
const VALUE: u8 = 2 << 3 | 2;
const NULL: u8 = 1 << 3;
const NUMBER: u8 = 2 << 3 | 1;
const STRING: u8 = 3 << 3 | 2;
const BOOL: u8 = 4 << 3;
const STRUCT: u8 = 5 << 3 | 2;
const LIST: u8 = 6 << 3 | 2;

#[cfg(test)]
mod tests;
