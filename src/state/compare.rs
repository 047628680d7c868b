//! Asks a provider what new inputs would change in a resource that exists. Plans and imports both do this.

use super::{Options, changes};
use crate::error::Result;
use crate::host::ProviderHandle;
use crate::provider::{Changes, PlanRequest, Planned};
use crate::resource::Resource;
use crate::run::Run;
use crate::value::Map;

/// Whether the state of a resource has just been read from its provider.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Freshness {
    Refreshed,
    Stored,
}

/// A provider's verdict on new inputs for a resource that exists.
pub(super) struct Comparison {
    /// The new inputs, as the provider's Check returned them.
    pub(super) checked: Map,
    /// The planned update. Its diff is never [`Changes::Unknown`].
    pub(super) planned: Planned,
    /// Whether the provider could not tell what changes, so that the diff only compares the old inputs with the new.
    pub(super) is_inputs_only: bool,
}

/// Checks the inputs and plans an update with them, honouring the options `ignore_changes` and `replace_on_changes`.
pub(super) fn compare(
    provider: &ProviderHandle,
    run: &Run,
    old: &Resource,
    freshness: Freshness,
    mut inputs: Map,
    options: &Options,
) -> Result<Comparison> {
    if provider.conventions().ignores_by_old_inputs() {
        options.keep_ignored(&old.inputs, &mut inputs)?;
    }
    let checked = provider.check(run, options.check_request(&old.urn, old.inputs.clone(), inputs)?)?;
    let refreshed = freshness == Freshness::Refreshed;
    let request =
        PlanRequest { refreshed, ignore_changes: options.ignored_paths(), ..PlanRequest::update(old.clone(), checked) };
    let mut planned = provider.protocol(run).plan(&request)?;
    let checked = request.inputs.unwrap_or_default();
    let is_inputs_only = planned.diff.changes == Changes::Unknown;
    planned.diff = planned.diff.settle(&old.inputs, &checked);
    if !options.replace_on_changes.is_empty() {
        for change in changes::from_provider_diff(old, &checked, &planned.diff) {
            if !change.replace && options.replace_on_changes.iter().any(|pattern| pattern.overlaps(&change.path)) {
                planned.diff.replaces.push(change.path.to_string());
                planned.diff.delete_before_replace |= provider.conventions().always_deletes_first();
            }
        }
    }
    Ok(Comparison { checked, planned, is_inputs_only })
}
