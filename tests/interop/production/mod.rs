//! Production Terraform providers, against real servers that the tests start and end.

mod bench;
mod compat;
mod deadlines;
mod ephemerals;
mod exploring;
mod identities;
mod imports;
mod interruptions;
mod lifecycle;
mod local_files;
pub mod mock;
mod network;
mod options;
mod plans;
mod provider_changes;
mod raw_output;
mod recordings;
mod schema_cache;
mod secret_text;
pub mod servers;
mod stores;
mod tenants;
mod tofu;
mod tutorial;
mod workspace;
mod write_only;
