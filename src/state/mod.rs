//! The life of one resource: refresh, plan, apply.
//!
//! Handles, records and scenarios all go through this code, and differ only in their [`Owner`].
//!
//! | File | Job |
//! |---|---|
//! | [`model`] | What is known about a resource between two commands |
//! | [`rules`] | Decides what a change needs. Makes no call |
//! | [`machine`] | Decides the next write and the next call of an apply. Makes no call |
//! | [`planner`], [`apply`], [`import`] | Make the calls that those two ask for |
//! | [`plan`], [`changes`], [`display`] | A plan as a value, its changed leaves, and its text |
//! | [`handle`], [`record`] | The two owners: a caller who keeps the resource, and a file |
//!
//! `docs/lifecycle.md` has the rules that hold throughout.

mod apply;
mod autonaming;
mod captured;
mod changes;
mod display;
mod handle;
mod import;
mod machine;
mod model;
mod notice;
mod options;
mod plan;
mod planner;
pub mod record;
mod refresh;
mod rules;
pub mod steps;
mod unverified;
mod write_only;

#[cfg(test)]
mod tests;

pub use autonaming::Autonaming;
pub use captured::Captured;
pub use changes::PathChange;
pub use display::PlanDisplay;
use model::State;
use notice::Notice;
pub use options::{Options, Timeouts};
pub use plan::{Action, Plan};
use steps::When;

use crate::error::{Error, Result};
use crate::host::ProviderHandle;
use crate::resource::Resource;
use crate::run::Run;
use crate::value::Map;

/// What the lifecycle leaves to whoever holds a resource: its provider, its storage, its provisioners and its warnings.
trait Owner {
    /// The provider, as it is to be set up from now on.
    fn provider(&mut self, run: &Run) -> Result<ProviderHandle>;

    /// A provider that reaches a resource which was made under an earlier configuration.
    fn provider_under(&mut self, run: &Run, config: &Map) -> Result<ProviderHandle>;

    /// The keys in which the second configuration leads away from the resources that were made under the first.
    fn moved_keys(&mut self, run: &Run, from: &Map, to: &Map) -> Result<Vec<String>>;

    fn has_steps(&self, when: When) -> bool;

    fn run_steps(&self, run: &Run, when: When, resource: &Resource) -> Result<()>;

    /// Returns once the state would survive a crash.
    fn save(&mut self, state: &mut State) -> Result<()>;

    /// Drops what was saved, because there is no resource.
    fn remove(&mut self) -> Result<()>;

    /// The error for a state that describes a real change and that could not be saved.
    fn unsaved(&mut self, state: &State, error: Error) -> Error;

    fn warn(&self, notice: &Notice);
}
