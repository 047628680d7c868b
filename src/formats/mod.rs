//! Converts values to and from other forms: text files, JSON, YAML, serde types and Pulumi's tagged maps.
//!
//! The `value` module is plain data, and lies below `error`. So each method of its types that can return an
//! [`Error`](crate::Error) is implemented here, including public ones such as
//! [`Value::from_json`](crate::Value::from_json).

mod convert;
mod deserialize;
mod document;
mod hash;
mod json;
mod property_path;
pub(crate) mod references;
mod secret_marks;
mod serde_impls;
mod serialize;
mod stored_resource;
mod survey;
pub(crate) mod tagged;
pub mod text;
mod value_builder;
mod yaml;
mod yaml_lines;

pub(crate) use document::{Document, Node, error_at_line};
pub(crate) use hash::hex;
pub(crate) use hash::{hash_file, sha256_of};
pub(crate) use survey::{Survey, check_depth, too_deep};
