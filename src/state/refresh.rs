//! Reads the current state of a real resource from its provider.

use super::Owner;
use super::notice::Notice;
use crate::error::{Error, Result};
use crate::host::ProviderHandle;
use crate::resource::Resource;
use crate::run::Run;
use crate::value::Value;

/// Returns the resource as it is now, or `None` if it is gone.
pub(super) fn read(
    owner: &dyn Owner,
    provider: &ProviderHandle,
    run: &Run,
    old: &Resource,
) -> Result<Option<Resource>> {
    let answer = provider.protocol(run).read(old);
    let Some(mut found) = accept_unhealthy(owner, run, answer)? else { return Ok(None) };
    if !provider.conventions().trusts_refresh() {
        if found.has_public_outputs() {
            copy_drift_to_inputs(old, &mut found);
        } else {
            // A Read that says only that the resource exists must not erase what its delete will need.
            found.outputs = old.outputs.clone().into_iter().chain(found.outputs).collect();
        }
    }
    Ok(Some(old.updated_with(found)))
}

/// Interprets the answer to a Read or an import, and turns an unhealthy resource into a warning.
///
/// A Pulumi provider fails with partial state if a resource exists but is not healthy, such as a Kubernetes deployment
/// whose pods crash. That is no reason to stop managing it.
pub(super) fn accept_unhealthy(
    owner: &dyn Owner,
    run: &Run,
    answer: Result<Option<Resource>>,
) -> Result<Option<Resource>> {
    match answer {
        // Some providers report any failure of their request as "not found", even a cancellation.
        Ok(None) if run.is_stopped() => Err(Error::Stopped),
        Err(Error::Failed(mut failure)) if failure.partial.is_some() => {
            owner.warn(run, &Notice::Unhealthy(failure.to_string()));
            Ok(failure.partial.take())
        }
        answer => answer,
    }
}

/// Copies each drifted output to the input that it used to equal.
///
/// Many Pulumi providers compare only the old inputs with the new, and return no inputs from Read. Without this, their
/// drift would be reported but never corrected.
///
/// Other providers do return inputs, but a map in them has only the keys that were given. Without this, their plan
/// would not show the removal of a key that someone else has added.
fn copy_drift_to_inputs(old: &Resource, found: &mut Resource) {
    for (key, input) in &mut found.inputs {
        let output = &found.outputs[key];
        let was_equal_to_input = old.inputs[key].same_content(&old.outputs[key]);
        let has_drifted = *output != Value::Null && !output.same_content(&old.outputs[key]);
        if was_equal_to_input && has_drifted && !key.starts_with("__") {
            input.clone_from(output);
        }
    }
}
