//! Gives a record's resource another type, without changing the real resource.
//!
//! A move is an import whose source is the stored state. So its inputs are inferred and verified in the same way.

use std::sync::Arc;

use super::{Import, Record, State};
use crate::discovery::{Location, PluginSpec};
use crate::error::{Error, Result};
use crate::resource::{Resource, Urn};
use crate::run::Run;
use crate::state::import::{self, Source};
use crate::state::{Owner, PathChange, rules, write_only};
use crate::value::{Map, PropertyPath, Value, token};

/// The type that a Terraform resource is to be moved to, and what is known of its inputs under that type.
#[derive(Clone, Debug)]
#[must_use]
pub struct Move {
    type_token: String,
    /// This holds the inputs. Its source is set once the record is known.
    import: Import,
}

impl Move {
    /// Moves a resource to this type. Its inputs are inferred from what the provider reads.
    pub fn to(type_token: impl Into<String>) -> Move {
        Move { type_token: type_token.into(), import: Import::new("") }
    }

    /// Sets all of the inputs, so that none is inferred.
    pub fn inputs(self, inputs: Map) -> Move {
        Move { import: self.import.inputs(inputs), ..self }
    }

    /// Sets one input on top of the others.
    pub fn set(self, path: PropertyPath, value: impl Into<Value>) -> Move {
        Move { import: self.import.set(path, value), ..self }
    }
}

impl Record<'_> {
    /// Has the provider convert the resource's state to another Terraform type, reads the resource, and stores it.
    /// Returns what an update would change in it. Blocks until the provider has answered.
    ///
    /// The real resource is not changed. If another provider has the new type, first call
    /// [`set_provider`](Record::set_provider) and [`set_config`](Record::set_config). The old one is not needed.
    ///
    /// # Errors
    ///
    /// The record is unchanged after any error.
    ///
    /// - [`Error::Failed`] or [`Error::Unimplemented`] if the provider cannot move from the old type to the new one.
    /// - [`Error::Gone`] if the resource is gone.
    /// - [`Error::Invalid`] if the types are the same or not Terraform's, or if a replaced resource is yet to be deleted.
    /// - The errors of [`plan`](Record::plan), and those from writing the file.
    pub fn move_to(&mut self, run: &Run, request: Move) -> Result<Vec<PathChange>> {
        let (state, changes) = self.moved_state(run, request)?;
        self.store(state)?;
        self.binding.urn = self.urn().clone();
        Ok(changes)
    }

    /// Like [`move_to`](Record::move_to), but writes nothing. The record is then only good for planning.
    pub(crate) fn preview_move(&mut self, run: &Run, request: Move) -> Result<()> {
        self.state = Arc::new(self.moved_state(run, request)?.0);
        Ok(())
    }

    /// Returns the state that the record would have after a move, and what an update would then change. Writes nothing.
    fn moved_state(&mut self, run: &Run, request: Move) -> Result<(State, Vec<PathChange>)> {
        let Move { type_token, mut import } = request;
        let mut state = State { options: self.options.clone(), ..State::clone(&self.state) };
        require_movable(&state, &type_token)?;
        let id = state.resource.as_ref().map(Resource::id_value).unwrap_or_default();
        let gone_error = Error::Gone { urn: state.urn.clone(), id };
        let Some(old) = state.existing().cloned() else { return Err(gone_error) };
        self.connect(run)?;
        let health = old.health;
        import.source = Source::Moved(old.into(), provider_address(&state));
        let urn = state.urn.with_type(&type_token);
        let Some(moved) = import::import(self, run, &urn, import, &state.options)? else { return Err(gone_error) };

        state.note_pending_write_only();
        let mut resource = moved.resource;
        let mut write_only = self.still_write_only(run, &moved.urn, &moved.inputs, &state.write_only)?;
        write_only.retain(|path| !resource.write_only.contains(path));
        write_only.append(&mut resource.write_only);
        resource.health = health;
        state.urn = moved.urn;
        state.resource = Some(resource);
        state.setup = self.binding.setup.clone();
        // The resource has just been read, which settles an interrupted update or delete.
        state.pending = None;
        state.set_inputs(moved.inputs, write_only);
        Ok((state, moved.changes))
    }

    /// Returns those of the old type's write-only `paths` that the new type has too. An update must not drop them.
    fn still_write_only(
        &mut self,
        run: &Run,
        urn: &Urn,
        inputs: &Map,
        paths: &[PropertyPath],
    ) -> Result<Vec<PropertyPath>> {
        let mut given = inputs.clone();
        for path in paths {
            // Any value will do, and a path that the new inputs have no place for is left out.
            let _ = path.set(&mut given, Value::Unknown);
        }
        Ok(write_only::given_paths(&given, &self.provider(run)?.storable(run, urn, &given)?))
    }
}

fn require_movable(state: &State, type_token: &str) -> Result<()> {
    rules::require_no_pending_create(state)?;
    let old_type = state.urn.type_token();
    let reason = if token::is_pulumi_type(old_type) || token::is_pulumi_type(type_token) {
        "only Terraform's providers can move state"
    } else if old_type == type_token {
        "it has that type already, and an update can give it another provider"
    } else if !state.replaced.is_empty() {
        "a resource that it replaced has to be deleted first, by an update"
    } else {
        return Ok(());
    };
    Err(Error::Invalid(format!("a {old_type} cannot be moved to {type_token}: {reason}")))
}

/// Returns the whole address of a record's provider. What its spec leaves out is filled in as Terraform does.
fn provider_address(state: &State) -> String {
    let PluginSpec { name, location, .. } = &state.setup.spec;
    let name = match location {
        Location::Search => name.as_str(),
        _ => token::terraform_provider(state.urn.type_token()).unwrap_or(name),
    };
    match name.matches('/').count() {
        0 => format!("registry.terraform.io/hashicorp/{name}"),
        1 => format!("registry.terraform.io/{name}"),
        _ => name.into(),
    }
}
