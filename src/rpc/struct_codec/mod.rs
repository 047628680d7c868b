//! Encodes and decodes property maps in the wire format of `google.protobuf.Struct`.
//!
//! ```text
//! Struct    { repeated Entry = 1 }      Entry { string key = 1; Value value = 2 }
//! ListValue { repeated Value = 1 }
//! Value     { null = 1 | double = 2 | string = 3 | bool = 4 | Struct = 5 | ListValue = 6 }
//! ```
//!
//! The protobuf crate's own `Struct` is not used: it is several times slower, and writes keys in a random order.

mod decode;
mod encode;

pub(crate) use decode::{decode, salvage};
pub(crate) use encode::encode;

// A tag is a field number shifted left by three bits, plus a wire type: 0 for a varint, 1 for eight bytes, or 2 for
// length-delimited bytes. `MEMBER` is an entry of a Struct or an item of a ListValue.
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
