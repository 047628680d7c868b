//! Finds a provider's bugs with inputs that are made up. `docs/fuzz.md` has the rules.
//!
//! | Module | Job |
//! |---|---|
//! | [`settings`] | Says what to fuzz, and how |
//! | [`campaign`] | Runs the cases on several threads, and turns one that fails into a finding |
//! | [`judge`] | Tries one case on the provider |
//! | [`example`], [`holds`] | Prepare the user's example, and decide which inputs must not vary |
//! | [`generator`], [`values`], [`scalars`], [`hints`] | Make up cases |
//! | [`shrink`], [`scenario_text`], [`report`] | Make a finding small, and write it down |
//!
//! Only `campaign` and `judge` make calls.

mod campaign;
mod example;
mod generator;
mod hints;
mod holds;
mod judge;
mod report;
mod scalars;
mod scenario_text;
mod settings;
mod shrink;
mod values;

use campaign::Campaign;
pub use report::{FuzzFinding, FuzzReport};
pub use settings::Fuzz;

use super::Driver;
use crate::Result;

impl Driver<'_> {
    /// Tries cases until one shows a defect, and shrinks that one. Blocks until that is done, and until whatever was
    /// created has been deleted.
    ///
    /// # Errors
    ///
    /// A defect is in the report, and is not an error. [`Error::Invalid`](crate::Error::Invalid) means that the type,
    /// or an input that the example or a path names, does not exist; or that the example lacks a required input which
    /// is held. It also fails if the provider cannot be started and configured.
    pub fn fuzz(&self, fuzz: &Fuzz) -> Result<FuzzReport> {
        Campaign::start(self, fuzz)?.run()
    }
}
