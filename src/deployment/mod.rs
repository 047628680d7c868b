//! Plans and applies many resources at once, in the order that their references need.
//!
//! A [`Deployment`] names resources of either ecosystem, whose inputs may refer to each other's outputs. Its state is a
//! record for each resource, in a [`Store`](crate::store::Store). `docs/deployments.md` is the manual.
//!
//! ```
//! use provhost::deployment::{Deployment, output};
//! use provhost::store::MemoryStore;
//! use provhost::{Host, props};
//!
//! # let directory = tempfile::tempdir().unwrap();
//! let host = Host::builder().working_dir(directory.path()).build()?;
//! let (run, store) = (host.begin()?, MemoryStore::new());
//! let deployment = Deployment::new()
//!     .resource("note", "fs:index:File", props! { "path": "note", "content": "Hello" })
//!     .resource("sum", "fs:index:File", props! { "path": "note.sha256", "content": output("note", "sha256") })
//!     .output("size", output("sum", "size"));
//!
//! let plan = deployment.plan(&host, &run, &store)?;
//! println!("{plan}");
//! assert_eq!(plan.apply(&run)?.outputs["size"], 64.into());
//! assert!(!deployment.plan(&host, &run, &store)?.has_changes());
//! # Ok::<(), provhost::Error>(())
//! ```

// | File | Job |
// |---|---|
// | `declaration`, `reference` | What the user declares, and the references in it |
// | `file` | Reads the declarations from a YAML file |
// | `graph` | Checks the declarations, and finds what depends on what |
// | `order` | Decides when each old resource is deleted. Makes no call |
// | `lookalikes`, `collateral` | Find a resource that has two names, or that a delete may take with it |
// | `scheduler`, `walk` | Hand out tasks as they become ready, and run them on workers |
// | `values` | Resolves references |
// | `planning`, `applying`, `removal`, `setup` | Take each resource through the lifecycle |
// | `retyping`, `ephemeral` | Moves to another type; where ephemeral values may go, and the resources that are open |
// | `plan`, `report`, `stored` | What the user gets back, and what is in the store |
mod applying;
mod collateral;
mod declaration;
mod ephemeral;
mod file;
mod graph;
mod lookalikes;
mod order;
mod plan;
mod planning;
mod reference;
mod removal;
mod report;
mod retyping;
mod scheduler;
mod setup;
mod start;
mod stored;
mod values;
mod walk;

pub use declaration::{DataSpec, Deployment, ResourceSpec};
pub use plan::{DeploymentPlan, PlannedResource};
pub use reference::{id, json_text, output};
pub use report::{Progress, Report, ResourceReport, Status};
pub use stored::StoredDeployment;
