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

/// Gives a record the configuration of the declared provider that differs from its own only in its secrets, since the
/// stored credentials may have been rotated. Returns whether that has changed anything.
///
/// If several providers fit, their secrets may be all that tells their accounts apart. The stored ones are then kept.
pub(super) fn renew_credentials(record: &mut Record<'_>, values: &Values<'_>) -> bool {
    let stored = &record.state().setup;
    let mut fitting =
        values.known_providers().filter(|provider| stored.has_same_place(&provider.plugin, &provider.config));
    let (Some(provider), None) = (fitting.next(), fitting.next()) else { return false };
    drop(fitting);
    let before = record.config().clone();
    record.set_config(provider.config.clone());
    *record.config() != before
}
