//! Takes over a resource that exists, and plans it at once, so that inputs are never guessed silently.

use std::collections::BTreeSet;

use super::changes::{self, PathChange};
use super::compare::{Comparison, Freshness, compare};
use super::notice::Notice;
use super::{Options, Owner, refresh, unverified, write_only};
use crate::error::{Error, Result};
use crate::provider::{Changes, ImportRequest, restore_marks};
use crate::resource::{Resource, Urn};
use crate::run::Run;
use crate::value::{Map, PropertyPath, Value};

/// An existing resource to import, and what is known of its inputs.
#[derive(Clone, Debug)]
#[must_use]
pub struct Import {
    pub(super) id: String,
    pub(super) inputs: Option<Map>,
    overrides: Vec<(PropertyPath, Value)>,
    pub(super) earlier: Option<Earlier>,
}

/// What else is known of inputs that are taken from the record which is imported into.
#[derive(Clone, Debug)]
pub(super) struct Earlier {
    /// What the provider's check made of them.
    pub(super) checked_inputs: Map,
    /// Which of them were write-only, and so are missing.
    pub(super) write_only: Vec<PropertyPath>,
    /// Whether they are those of the create that made this resource. Those of one that is gone are only a guess.
    pub(super) made_it: bool,
}

impl Import {
    /// The resource with this id. Its inputs are inferred from what the provider reads.
    pub fn new(id: impl Into<String>) -> Import {
        Import { id: id.into(), inputs: None, overrides: Vec::new(), earlier: None }
    }

    /// Gives the whole of its inputs, so that none is inferred.
    pub fn inputs(self, inputs: Map) -> Import {
        Import { inputs: Some(inputs), ..self }
    }

    /// Lays one input over the others, such as a password that the provider cannot read.
    pub fn set(mut self, path: PropertyPath, value: impl Into<Value>) -> Import {
        self.overrides.push((path, value.into()));
        self
    }
}

pub(super) struct Imported {
    /// With the provider's own token for its type.
    pub(super) urn: Urn,
    pub(super) resource: Resource,
    /// To be stored: without the write-only ones.
    pub(super) inputs: Map,
    /// What an update with those inputs would change.
    pub(super) changes: Vec<PathChange>,
}

/// `None` means that there is no such resource.
pub(super) fn import(
    owner: &mut dyn Owner,
    run: &Run,
    urn: &Urn,
    import: Import,
    options: &Options,
) -> Result<Option<Imported>> {
    let Import { id, inputs: given, overrides, earlier } = import;
    let provider = owner.provider(run)?;
    let urn = &provider.protocol(run).resolve_type(urn)?;
    // These are not sent, but the id may hold one of them, and an error may quote the id.
    for (_, value) in &overrides {
        provider.plugin().secrets.of_call(run.secrets()).learn(&crate::props! { "": value.clone() });
    }
    let mut request = ImportRequest::new(urn, id);
    request.inputs = match &earlier {
        Some(earlier) if !earlier.checked_inputs.is_empty() => earlier.checked_inputs.clone(),
        _ => given.clone().unwrap_or_default(),
    };
    let Some(mut resource) = refresh::accept_unhealthy(owner, run, provider.protocol(run).import(&request))? else {
        return Ok(None);
    };

    let is_inferred = given.is_none();
    let is_guess = is_inferred || earlier.as_ref().is_some_and(|earlier| !earlier.made_it);
    let was_typed = !overrides.is_empty() || (given.is_some() && earlier.is_none());
    let inferred_nothing = is_inferred && resource.inputs.is_empty() && resource.has_public_outputs();
    let mut inputs = given.unwrap_or_else(|| resource.inputs.clone());
    for (path, value) in overrides {
        path.set(&mut inputs, value)?;
    }
    let false_or_unset =
        unverified::possibly_misread(&resource.unverified.take().unwrap_or_default(), &resource.inputs, &inputs);
    let garbled = unverified::with_invalid_utf8(&inputs);
    if resource.inputs.is_empty() {
        resource.inputs = as_outputs_have_them(request.inputs, &resource.outputs);
    }
    restore_marks(&inputs, &mut resource.outputs);
    resource.mark_copies_of(&inputs);
    options.mark_secret_outputs(&mut resource);
    restore_marks(&resource.outputs, &mut inputs);

    let mut changes = Vec::new();
    match compare(&provider, run, &resource, Freshness::Refreshed, inputs.clone(), options) {
        Ok(comparison) if comparison.is_inputs_only && inferred_nothing => resource.unverified = Some(Vec::new()),
        Ok(comparison) => {
            restore_marks(&comparison.checked, &mut inputs);
            if comparison.planned.diff.changes == Changes::None {
                resource.inputs = comparison.checked;
            } else {
                changes = leftover_changes(&resource, comparison);
                let properties: BTreeSet<PropertyPath> = changes.iter().map(|change| change.path.prefix(1)).collect();
                resource.unverified = Some(properties.into_iter().collect());
            }
        }
        // The resource is worth more than the inputs, unless the caller can simply type them again.
        Err(error @ Error::Failed(_)) if !was_typed => {
            owner.warn(&Notice::ImportNotPlanned(error.to_string()));
            resource.unverified = Some(Vec::new());
        }
        Err(error) => return Err(error),
    }
    if !is_guess {
        resource.unverified = None;
    } else if resource.unverified.as_ref().is_none_or(|doubted| !doubted.is_empty()) {
        if !false_or_unset.is_empty() {
            resource.unverified.get_or_insert_default().extend_from_slice(&false_or_unset);
            owner.warn(&Notice::FalseOrUnset(false_or_unset));
        }
        if !garbled.is_empty() {
            resource.unverified.get_or_insert_default().extend_from_slice(&garbled);
            owner.warn(&Notice::InvalidUtf8(garbled));
        }
    }
    if resource.unverified.is_some() {
        owner.warn(&Notice::Unverified);
    }

    let storable = provider.storable(urn, &inputs)?;
    resource.inputs = provider.storable(urn, &resource.inputs)?;
    resource.write_only = write_only::given_paths(&inputs, &storable);
    if let Some(earlier) = earlier {
        resource.write_only.extend(earlier.write_only.into_iter().filter(|path| write_only::lacks(&inputs, path)));
    }
    Ok(Some(Imported { urn: urn.clone(), resource, inputs: storable, changes }))
}

/// The old inputs of a resource whose provider reads none. Where an output has an input's name, it is the truth.
fn as_outputs_have_them(mut inputs: Map, outputs: &Map) -> Map {
    for (key, input) in &mut inputs {
        if !outputs[key].is_null() {
            input.clone_from(&outputs[key]);
        }
    }
    inputs
}

fn leftover_changes(resource: &Resource, Comparison { checked, planned, .. }: Comparison) -> Vec<PathChange> {
    match planned.after {
        Some(after) if planned.diff.needs_replacement() => {
            changes::between_unrelated(&resource.outputs, &after.outputs, &planned.diff)
        }
        Some(after) => changes::between(&resource.outputs, &after.outputs, &planned.diff),
        None => changes::from_provider_diff(resource, &checked, &planned.diff),
    }
}
