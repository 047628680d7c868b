//! Reads a resource again, and says how it has drifted.

use super::Owner;
use super::notice::Notice;
use crate::error::{Error, Result};
use crate::host::ProviderHandle;
use crate::resource::Resource;
use crate::run::Run;
use crate::value::Value;

/// The resource as it is now, or `None` if it is gone.
pub(super) fn read(
    owner: &dyn Owner,
    provider: &ProviderHandle,
    run: &Run,
    old: &Resource,
) -> Result<Option<Resource>> {
    let Some(mut found) = accept_unhealthy(owner, run, provider.protocol(run).read(old))? else { return Ok(None) };
    if !provider.conventions().trusts_refresh() {
        if found.has_public_outputs() {
            copy_drift_to_inputs(old, &mut found);
        } else {
            // A Read that says only that the resource exists must not erase what its delete will need.
            found.outputs = old.outputs.clone().into_iter().chain(found.outputs).collect();
        }
    }
    Ok(Some(old.succeeded_by(found)))
}

/// The answer to a Read or an import. A Pulumi provider fails one with partial state for a resource that exists and is
/// not healthy, such as a Kubernetes deployment whose pods crash. That is no reason to stop managing it.
pub(super) fn accept_unhealthy(
    owner: &dyn Owner,
    run: &Run,
    answer: Result<Option<Resource>>,
) -> Result<Option<Resource>> {
    match answer {
        // Some providers take any failure of their request, a cancellation too, for "not found".
        Ok(None) if run.is_stopped() => Err(Error::Stopped),
        Err(Error::Failed(mut failure)) if failure.partial.is_some() => {
            owner.warn(&Notice::Unhealthy(failure.to_string()));
            Ok(failure.partial.take())
        }
        answer => answer,
    }
}

/// Where an output repeated an input and has drifted, makes the input drift too.
///
/// Many Pulumi providers compare only the old inputs with the new, and return no inputs from Read. Without this their
/// drift would be reported and never corrected. Others return only the keys of a map that were given, and their plan would
/// not show the removal of one that someone has added.
fn copy_drift_to_inputs(old: &Resource, found: &mut Resource) {
    for (key, input) in &mut found.inputs {
        let output = &found.outputs[key];
        let was_repeated = old.inputs[key].same_content(&old.outputs[key]);
        if was_repeated && !key.starts_with("__") && *output != Value::Null && !output.same_content(&old.outputs[key]) {
            input.clone_from(output);
        }
    }
}
