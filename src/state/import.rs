//! Imports a resource that already exists.
//!
//! An update with its inputs is planned at once. If guessed inputs would change the resource, it is marked as
//! unverified, so that a wrong guess is never applied silently.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::changes::{self, PathChange};
use super::compare::{Comparison, Freshness, compare};
use super::notice::Notice;
use super::{Options, Owner, ephemeral, refresh, unverified, write_only};
use crate::error::{Error, Result};
use crate::host::Protocol;
use crate::provider::{Changes, ImportRequest, MoveRequest, StoredObject, restore_marks};
use crate::resource::{Resource, Urn};
use crate::run::Run;
use crate::value::{Map, PropertyPath, Value};

/// An existing resource to import, and what is known of its inputs.
#[derive(Clone, Debug)]
#[must_use]
pub struct Import {
    pub(super) source: Source,
    pub(super) inputs: Option<Map>,
    /// The inputs from [`Import::set`].
    overrides: Vec<(PropertyPath, Value)>,
    /// The value from [`Import::with_secrets_of`].
    secrets: Value,
    /// Set if `inputs` come from an existing record, and not from the caller.
    pub(super) earlier: Option<EarlierInputs>,
    pub(super) options: Option<Options>,
    /// Set for a resource from Terraform's state.
    stored: Option<Arc<StoredObject>>,
    /// Whether that state has it as tainted.
    pub(super) is_tainted: bool,
}

/// How the provider is to find the resource.
#[derive(Clone, Debug)]
pub(super) enum Source {
    Id(String),
    Identity(Map),
    /// By its state under another type, which the provider at this address wrote.
    Moved(Box<Resource>, String),
}

impl Source {
    /// Returns what an error calls the resource.
    pub(super) fn label(&self) -> String {
        match self {
            Source::Id(id) => id.clone(),
            Source::Identity(identity) => {
                Vec::from_iter(identity.iter().map(|(key, value)| format!("{key}={value}"))).join(", ")
            }
            Source::Moved(resource, _) => resource.id_value().to_string(),
        }
    }

    /// Has the provider find the resource. `request` has all else that an import sends.
    fn find(self, protocol: Protocol<'_>, request: &ImportRequest) -> Result<Option<Resource>> {
        match self {
            Source::Id(id) => protocol.import(&ImportRequest { id, ..request.clone() }),
            Source::Identity(identity) => {
                protocol.import(&ImportRequest { identity: Some(identity), ..request.clone() })
            }
            Source::Moved(resource, provider) => {
                let inputs = request.inputs.clone();
                protocol.move_resource(&MoveRequest { inputs, ..MoveRequest::new(&request.urn, *resource, provider) })
            }
        }
    }
}

/// Facts about the inputs that an import takes over from an existing record.
#[derive(Clone, Debug)]
pub(super) struct EarlierInputs {
    /// The inputs as the provider's Check returned them.
    pub(super) checked_inputs: Map,
    /// The paths of the write-only inputs, whose values were not stored.
    pub(super) write_only: Vec<PropertyPath>,
    /// Whether they may not describe the resource, and so have to be verified. The inputs of a pending create are no
    /// guess, since that create made this very resource. Those of a resource that is gone are.
    pub(super) are_a_guess: bool,
}

impl Import {
    /// Imports the resource that has this id. Its inputs are inferred from what the provider reads.
    pub fn new(id: impl Into<String>) -> Import {
        Import::of(Source::Id(id.into()))
    }

    /// Imports the Terraform resource that has this identity, such as one from a [list](crate::ProviderHandle::list).
    /// Its inputs are inferred from what the provider reads.
    pub fn by_identity(identity: Map) -> Import {
        Import::of(Source::Identity(identity))
    }

    fn of(source: Source) -> Import {
        Import {
            source,
            inputs: None,
            overrides: Vec::new(),
            secrets: Value::Null,
            earlier: None,
            options: None,
            stored: None,
            is_tainted: false,
        }
    }

    /// Imports a resource from Terraform's state. The id is only for messages, and for a provider that stands in.
    pub(super) fn of_stored_object(object: StoredObject) -> Import {
        let import = Import::new(object.attributes["id"].as_str().unwrap_or("-"));
        Import { secrets: object.secrets(), stored: Some(Arc::new(object)), ..import }
    }

    /// Sets all of the inputs, so that none is inferred.
    pub fn inputs(self, inputs: Map) -> Import {
        Import { inputs: Some(inputs), ..self }
    }

    /// Sets the resource options. Without this, a new record gets its target's, and one that exists keeps its own.
    pub fn options(self, options: Options) -> Import {
        Import { options: Some(options), ..self }
    }

    /// Has the secrets in a value masked and marked wherever the import shows them. It is for a secret id.
    pub(crate) fn with_secrets_of(self, value: Value) -> Import {
        Import { secrets: value, ..self }
    }

    /// Sets one input on top of the others, such as a password that the provider cannot read.
    pub fn set(mut self, path: PropertyPath, value: impl Into<Value>) -> Import {
        self.overrides.push((path, value.into()));
        self
    }
}

/// The result of an import.
pub(super) struct Imported {
    /// The URN, with the provider's own spelling of the type token.
    pub(super) urn: Urn,
    pub(super) resource: Resource,
    /// The inputs to store, without the write-only ones.
    pub(super) inputs: Map,
    /// What an update with those inputs would change.
    pub(super) changes: Vec<PathChange>,
}

/// Imports a resource, or returns `None` if there is no such resource.
pub(super) fn import(
    owner: &mut dyn Owner,
    run: &Run,
    urn: &Urn,
    import: Import,
    options: &Options,
) -> Result<Option<Imported>> {
    let Import { source: wanted, inputs: given, overrides, secrets, earlier, stored, .. } = import;
    options.validate()?;
    let provider = owner.provider(run)?;
    let urn = &provider.protocol(run).resolve_type(urn)?;
    let mut request = ImportRequest::new(urn, "");
    request.later_inputs = overrides.iter().map(|(path, value)| (path.to_string(), value.clone())).collect();
    // This value is no input, so it has no path. It is here only so that its secrets are learned.
    request.later_inputs.set("", secrets);
    request.stored = stored;
    request.inputs = match &earlier {
        Some(earlier) if !earlier.checked_inputs.is_empty() => earlier.checked_inputs.clone(),
        _ => given.clone().unwrap_or_default(),
    };
    let Some(mut resource) = refresh::accept_unhealthy(owner, run, wanted.find(provider.protocol(run), &request))?
    else {
        return Ok(None);
    };

    let is_inferred = given.is_none();
    let source = InputSource {
        is_guess: is_inferred || earlier.as_ref().is_some_and(|earlier| earlier.are_a_guess),
        is_from_caller: !overrides.is_empty() || (given.is_some() && earlier.is_none()),
        inferred_nothing: is_inferred && resource.inputs.is_empty() && resource.has_public_outputs(),
    };
    let mut inputs = given.unwrap_or_else(|| resource.inputs.clone());
    for (path, value) in overrides {
        path.set(&mut inputs, value)?;
    }
    if source.is_from_caller && !owner.has_storable_inputs() {
        ephemeral::require_storable(run, &provider.storable(run, urn, &inputs)?, &resource.inputs)?;
    }
    // Find the inputs that the provider may have misread. They count only if the inputs are a guess.
    let flagged_by_provider = resource.unverified.take().unwrap_or_default();
    let false_or_unset = unverified::possibly_misread(&flagged_by_provider, &resource.inputs, &inputs);
    let invalid_utf8 = unverified::with_invalid_utf8(&inputs);
    if resource.inputs.is_empty() {
        resource.inputs = inputs_from_outputs(request.inputs, &resource.outputs);
    }
    // The caller's secrets mark the outputs first. The outputs' secrets, which now include those of the provider and of
    // `additionalSecretOutputs`, then mark the inputs, so that neither side stores one in the plain.
    restore_marks(&inputs, &mut resource.outputs);
    resource.mark_copies_of(&inputs);
    options.mark_secret_outputs(&mut resource);
    restore_marks(&resource.outputs, &mut inputs);

    let comparison = compare(&provider, run, &resource, Freshness::Refreshed, inputs.clone(), options);
    let changes = verify(owner, run, comparison, source, &mut resource, &mut inputs)?;
    if source.is_guess {
        add_misread_paths(owner, run, &mut resource, false_or_unset, invalid_utf8);
    } else {
        resource.unverified = None;
    }
    if resource.unverified.is_some() {
        owner.warn(run, &Notice::Unverified);
    }

    let storable = provider.storable(run, urn, &inputs)?;
    resource.inputs = provider.storable(run, urn, &resource.inputs)?;
    resource.write_only = write_only::given_paths(&inputs, &storable);
    if let Some(earlier) = earlier {
        let not_given_again = earlier.write_only.into_iter().filter(|path| write_only::lacks(&inputs, path));
        resource.write_only.extend(not_given_again);
    }
    Ok(Some(Imported { urn: urn.clone(), resource, inputs: storable, changes }))
}

/// Where the inputs of an import came from.
#[derive(Clone, Copy)]
struct InputSource {
    /// They were inferred, or taken from a resource that is gone.
    is_guess: bool,
    /// The caller gave at least some of them.
    is_from_caller: bool,
    /// They were to be inferred, but the provider returned only outputs.
    inferred_nothing: bool,
}

/// Sets [`Resource::unverified`] from the planned update with the import's inputs, and returns that update's changes.
///
/// If that update changes nothing, the resource takes the checked inputs. `inputs` get the secret marks that the
/// provider's Check added.
fn verify(
    owner: &dyn Owner,
    run: &Run,
    comparison: Result<Comparison>,
    source: InputSource,
    resource: &mut Resource,
    inputs: &mut Map,
) -> Result<Vec<PathChange>> {
    let mut changes = Vec::new();
    match comparison {
        Ok(comparison) if comparison.is_inputs_only && source.inferred_nothing => {
            // With no inferred inputs, a diff that compares only inputs proves nothing.
            resource.mark_all_inputs_unverified();
        }
        Ok(comparison) => {
            restore_marks(&comparison.checked, inputs);
            if comparison.planned.diff.changes == Changes::None {
                resource.inputs = comparison.checked;
            } else {
                changes = planned_changes(resource, comparison);
                let properties: BTreeSet<PropertyPath> = changes.iter().map(|change| change.path.prefix(1)).collect();
                resource.unverified = Some(properties.into_iter().collect());
            }
        }
        // Rejected inputs fail the import only if the caller gave them, and so can correct them and try again.
        Err(error @ Error::Failed(_)) if !source.is_from_caller => {
            owner.warn(run, &Notice::ImportNotPlanned(error.to_string()));
            resource.mark_all_inputs_unverified();
        }
        Err(error) => return Err(error),
    }
    Ok(changes)
}

/// Marks the inputs that the provider may have misread as unverified too, and warns of them. No plan can show these.
fn add_misread_paths(
    owner: &dyn Owner,
    run: &Run,
    resource: &mut Resource,
    false_or_unset: Vec<PropertyPath>,
    invalid_utf8: Vec<PropertyPath>,
) {
    if resource.has_no_verified_input() {
        // Adding paths would narrow the doubt from every input to only those.
        return;
    }
    if !false_or_unset.is_empty() {
        resource.unverified.get_or_insert_default().extend_from_slice(&false_or_unset);
        owner.warn(run, &Notice::FalseOrUnset(false_or_unset));
    }
    if !invalid_utf8.is_empty() {
        resource.unverified.get_or_insert_default().extend_from_slice(&invalid_utf8);
        owner.warn(run, &Notice::InvalidUtf8(invalid_utf8));
    }
}

/// Returns the old inputs of a resource whose provider returned none. An output that has an input's name is taken as
/// that input's real value.
fn inputs_from_outputs(mut inputs: Map, outputs: &Map) -> Map {
    for (key, input) in &mut inputs {
        if !outputs[key].is_null() {
            input.clone_from(&outputs[key]);
        }
    }
    inputs
}

/// Returns the values that the planned update would change in an imported resource.
fn planned_changes(resource: &Resource, comparison: Comparison) -> Vec<PathChange> {
    let Comparison { checked, planned, .. } = comparison;
    match planned.after {
        Some(after) if planned.diff.needs_replacement() => {
            changes::between_unrelated(&resource.outputs, &after.outputs, &planned.diff)
        }
        Some(after) => changes::between(&resource.outputs, &after.outputs, &planned.diff),
        None => changes::from_provider_diff(resource, &checked, &planned.diff),
    }
}
