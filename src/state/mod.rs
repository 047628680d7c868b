//! The lifecycle of one resource: refresh, plan and apply.
//!
//! Provider handles, records and scenarios all go through this code. They differ only in their [`Owner`], which
//! supplies the provider and stores the state.
//!
//! | Module | Job |
//! |---|---|
//! | [`model`], [`options`], [`autonaming`] | What is known about a resource between two commands, and its options |
//! | [`rules`] | Decides which action a change needs. Makes no call |
//! | [`machine`] | Decides the next write and the next call of an apply. Makes no call |
//! | [`planner`], [`apply`], [`refresh`], [`compare`], [`import`] | Make the provider calls |
//! | [`plan`], [`changes`], [`display`], [`notice`] | A plan, the values that it changes, its text, and the warnings |
//! | [`write_only`], [`unverified`] | Inputs that must not be stored, and inputs that an import only guessed |
//! | [`steps`], [`captured`] | A resource's provisioners, and a resource that a program declared |
//! | [`handle`], [`record`] | The two owners: a caller who keeps the resource, and a file or a store |
//! | [`store`], [`restored`] | Where records are kept, and what a plan that was stored needs before its apply |
//!
//! Two words recur. A resource is *gone* if a refresh did not find it. Its *place* is the account, region or server
//! that its provider's configuration leads to.
//!
//! `docs/lifecycle.md` has the rules that hold throughout.

mod apply;
mod autonaming;
mod captured;
mod changes;
mod compare;
mod display;
mod ephemeral;
mod handle;
mod import;
mod machine;
mod model;
mod notice;
mod options;
mod plan;
mod planner;
pub(crate) mod plugin_settings;
pub mod record;
mod refresh;
mod restored;
mod rules;
pub mod steps;
pub mod store;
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

/// The holder of a resource: a record or a provider's handle. It gives the lifecycle the provider, the provisioners
/// and storage, and receives its warnings.
trait Owner {
    /// Returns the provider, with the configuration that is to be used from now on.
    fn provider(&mut self, run: &Run) -> Result<ProviderHandle>;

    /// Returns a provider that can reach a resource which was created with this earlier configuration.
    fn provider_for_config(&mut self, run: &Run, config: &Map) -> Result<ProviderHandle>;

    /// Returns the configuration keys whose change, between `from` and `to`, leads to another place. If there are any,
    /// a provider configured with `to` cannot reach the resources that were created with `from`.
    fn relocating_keys(&mut self, run: &Run, from: &Map, to: &Map) -> Result<Vec<String>>;

    /// Whether any provisioner is due at `when`.
    fn has_steps(&self, when: When) -> bool;

    /// Runs the provisioners that are due at `when`.
    fn run_steps(&self, run: &Run, when: When, resource: &Resource) -> Result<()>;

    /// Whether the owner stores its state, but has none stored yet.
    fn is_new(&self) -> bool;

    /// Whether an apply leaves the resources that it replaces for the owner to delete later.
    fn keeps_replaced(&self) -> bool {
        false
    }

    /// Whether someone else has made sure that no ephemeral value is among the inputs that are stored.
    fn has_storable_inputs(&self) -> bool {
        false
    }

    /// Whether its configuration has values that must not be stored, which another run may have opened.
    fn has_unstored_config(&self) -> bool {
        false
    }

    /// Stores the state, and returns once it would survive a crash.
    fn save(&mut self, state: &mut State) -> Result<()>;

    /// Removes the stored state, because there is no resource.
    fn remove(&mut self) -> Result<()>;

    /// Returns the error for a state that describes a real change but could not be saved. It may first put a copy of
    /// the state elsewhere.
    fn unsaved_error(&mut self, state: &State, error: Error) -> Error;

    /// Passes a warning on to the user.
    fn warn(&self, run: &Run, notice: &Notice);
}
