//! Typed providers: a whole Pulumi provider, written as Rust types.
//!
//! Implement [`ResourceType`] for each kind of resource, and list those and your functions in a [`Definition`]. The
//! provider's schema, the validation of its inputs, its diffs and its previews are all derived from the types. They
//! have to implement serde's traits and `JsonSchema`, from version 1 of the crate `schemars`.
//!
//! ```
//! use std::{fs, path::PathBuf};
//!
//! use provhost::typed::{Definition, Existing, ResourceType, Result};
//! use provhost::{Context, Host, props};
//! use schemars::JsonSchema;
//! use serde::{Deserialize, Serialize};
//!
//! #[derive(Deserialize, JsonSchema)]
//! struct Disk { root: PathBuf }
//!
//! /// An empty directory.
//! #[derive(Serialize, Deserialize, JsonSchema)]
//! struct Directory { name: String }
//!
//! impl ResourceType for Directory {
//!     type Provider = Disk;
//!     type Inputs = Directory;
//!     type Outputs = ();
//!     const REPLACES: &[&str] = &["name"];
//!
//!     fn create(disk: &Disk, _: &Context, directory: Directory) -> Result<(String, ())> {
//!         fs::create_dir(disk.root.join(&directory.name))?;
//!         Ok((directory.name, ()))
//!     }
//!
//!     fn read(disk: &Disk, _: &Context, old: Existing<Self>) -> Result<Option<(Directory, ())>> {
//!         let exists = disk.root.join(old.id()).try_exists()?;
//!         Ok(if exists { Some((Directory { name: old.id().into() }, ())) } else { None })
//!     }
//!
//!     fn delete(disk: &Disk, _: &Context, old: Existing<Self>) -> Result<()> {
//!         Ok(fs::remove_dir(disk.root.join(old.id()))?)
//!     }
//! }
//!
//! # let temporary = tempfile::tempdir().unwrap();
//! # let root = temporary.path().display().to_string();
//! let definition = Definition::builder("disk", "1.0.0", |_, disk: Disk| Ok(disk))
//!     .config_replaces(["root"])
//!     .resource::<Directory>("Directory")
//!     .build()?;
//! let host = Host::builder().typed(&definition).build()?;
//! let run = host.begin()?;
//! let disk = host.provider(&run, "disk", props! { "root": root })?;
//! let logs = disk.create(&run, "disk:index:Directory", props! { "name": "logs" })?;
//! assert!(temporary.path().join("logs").is_dir());
//! disk.delete(&run, &logs)?;
//! # Ok::<(), provhost::Error>(())
//! ```

pub(crate) mod calls;
mod conform;
pub(crate) mod convert;
mod definition;
mod dispatch;
mod json_schema;
mod pulumi_schema;
mod resource_type;
mod types;

pub use calls::{Result, Stored, partial};
pub use definition::{Definition, DefinitionBuilder};
pub use resource_type::{Existing, ResourceType};
