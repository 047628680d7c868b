//! Deletes a stored resource with the provider and configuration that made it.

use super::declaration::Settings;
use super::values::Values;
use crate::error::Result;
use crate::run::Run;
use crate::state::Plan;
use crate::state::record::Record;

/// Plans to delete a record's resource, and checks that this is allowed.
pub(super) fn plan_removal(
    run: &Run,
    record: &mut Record<'_>,
    settings: &Settings,
    values: &Values<'_>,
) -> Result<Plan> {
    record.set_refresh(settings.refresh);
    if settings.upgrades {
        record.upgrade_provider();
    }
    renew_credentials(record, values);
    let plan = record.plan_delete(run)?;
    plan.require_allowed()?;
    Ok(plan)
}

/// Gives a record the present configuration of the provider that made it, since its credentials may have been rotated.
/// Returns whether the record's configuration has changed.
///
/// That provider has to be declared under the same name, and to differ only in its secrets. No other provider will do,
/// because secrets may be all that tells two accounts apart.
pub(super) fn renew_credentials(record: &mut Record<'_>, values: &Values<'_>) -> bool {
    let stored = record.state();
    let Some(provider) = stored.options.declared_provider.as_ref().and_then(|name| values.provider_named(name)) else {
        return false;
    };
    if !provider.is_known || !stored.setup.has_same_place(&provider.plugin, &provider.config) {
        return false;
    }
    let before = record.config().clone();
    record.set_config(provider.config.clone());
    *record.config() != before
}
