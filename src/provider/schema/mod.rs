//! What a provider offers, as one typed view of a Pulumi package's schema and of a Terraform provider's.
//!
//! A [`Schema`] comes from [`Host::schema`](crate::Host::schema) or
//! [`ProviderHandle::typed_schema`](crate::ProviderHandle::typed_schema). It has a [`Definition`] for the provider's
//! configuration, and for each type of resource, data source and function. A definition lists [properties](Property).

mod cache;
mod definition;
mod document;
mod from_pulumi;
mod from_terraform;
mod tokens;
mod type_name;
mod view;

pub(crate) use cache::{CacheSetting, CacheSlot, HashCache, SchemaCache};
pub(crate) use definition::parameter_name;
pub use definition::{Block, Definition, Properties, Property, PropertyType};
pub(crate) use document::{Document, Encoding, Entry, Section};
pub(crate) use from_pulumi::referenced_type;
pub use view::{Schema, SchemaRequest};
