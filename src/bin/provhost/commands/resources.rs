//! The commands that work on one resource and its `--state` record, from `provhost create` to `provhost forget`.

use std::path::Path;

use provhost::provider::restore_marks;
use provhost::query::Captured;
use provhost::record::{self, Import, Record, Refresh, Target, TerraformResource};
use provhost::value::PropertyPath;
use provhost::{Action, Error, Host, Map, PathChange, Plan, Resource, Run, Severity, Urn, props};

use super::plugins::provider_for_token;
use crate::arguments::resources::{
    ChangeArgs, CreateArgs, DEFAULT_NAME, DeleteArgs, DiffArgs, ForgetArgs, ImportArgs, MoveArgs, RecordArgs, ShowArgs,
    TargetArgs, UpdateArgs,
};
use crate::error::{CommandError, Result};
use crate::inputs::{ConfigOverrides, Overrides, read_text};
use crate::output::resources::{
    announce_plan, describe_record, print_changes, print_forgotten, print_plan, print_preview, print_resource,
};
use crate::session::Session;

pub fn create(session: &Session, arguments: &CreateArgs) -> Result<()> {
    let overrides = Overrides::read_inputs(session, &arguments.inputs)?;
    let (mut target, base_inputs) = match &arguments.from {
        Some(path) => {
            let captured = find_captured(session.host()?, path, &arguments.target.token)?;
            let target = override_target(Target::try_from(&captured)?, &arguments.target)?;
            (target, captured.inputs)
        }
        None => (read_target(&arguments.target)?, Map::new()),
    };
    target.options = arguments.options.apply_to(target.options);
    let inputs = overrides.apply_to(&base_inputs)?;
    session.with_run(&format!("create {}", arguments.target.token), |host, run| {
        if let Some(path) = &arguments.state
            && !arguments.preview
        {
            let record = Record::create(host, run, path, target, inputs)?;
            print_resource(&session.terminal, record.resource(), Map::new())
        } else {
            let (preview, plan) = target.preview_with_plan(host, run, inputs)?;
            print_preview(&session.terminal, &plan, preview)
        }
    })
}

pub fn import(session: &Session, arguments: &ImportArgs) -> Result<()> {
    let (target, import) = read_import(session, arguments)?;
    session.with_run(&format!("import {}", arguments.target.token), |host, run| {
        // A record that exists keeps its options. If it cannot be read, the import says why.
        let stored_options = record::load(host, &arguments.state).map_or(target.options.clone(), |state| state.options);
        let import = import.options(arguments.options.apply_to(stored_options));
        let (record, changes) = Record::import_with(host, run, &arguments.state, target, import)?;
        if arguments.from_tfstate.is_some() {
            let note =
                "Terraform's state still has this resource; remove it there with `tofu state rm` or a removed block";
            session.terminal.log(Severity::Info, note);
        }
        print_taken_over(session, &record, &changes)
    })
}

/// Returns the resource that `import` is to take over, and how its provider is to find it.
fn read_import(session: &Session, arguments: &ImportArgs) -> Result<(Target, Import)> {
    let mut inputs = arguments.inputs.clone();
    if arguments.from_tfstate.is_some() || !arguments.identity.is_empty() {
        // With no id on the command line, the first item is in its place.
        inputs.items.splice(..0, arguments.id.clone());
    }
    let (target, import) = match &arguments.from_tfstate {
        Some(path) => {
            let found = TerraformResource::parse(&read_text(path)?, path, &arguments.target.token)?;
            let mut target = override_target(found.target(), &arguments.target)?;
            if arguments.target.name != DEFAULT_NAME {
                target.urn = target.urn.with_name(&arguments.target.name);
            }
            (target, found.import())
        }
        None if !arguments.identity.is_empty() => {
            let identity = Overrides::read(None, &arguments.identity, &[])?.into_map()?;
            (read_target(&arguments.target)?, Import::by_identity(identity))
        }
        None => (read_target(&arguments.target)?, Import::new(arguments.id.clone().unwrap_or_default())),
    };
    Ok((target, Overrides::read_inputs(session, &inputs)?.into_import(import)))
}

pub fn move_to(session: &Session, arguments: &MoveArgs) -> Result<()> {
    let request = Overrides::read_inputs(session, &arguments.inputs)?.into_move(&arguments.token);
    with_record(session, "move", &arguments.record, None, |run, mut record, _| {
        let changes = record.move_to(run, request)?;
        print_taken_over(session, &record, &changes)
    })
}

/// Prints a resource that was imported or moved, and what an update would change in it.
fn print_taken_over(session: &Session, record: &Record<'_>, changes: &[PathChange]) -> Result<()> {
    let is_verified = record.resource().is_some_and(|resource| resource.unverified.is_none());
    let json_fields = props! { "paths": changes.to_vec(), "verified": is_verified };
    print_resource(&session.terminal, record.resource(), json_fields)?;
    print_changes(&session.terminal, "\nAn update would change:", changes)
}

pub fn diff(session: &Session, arguments: &DiffArgs) -> Result<()> {
    with_record_and_new_inputs(session, "diff", &arguments.change, |run, mut record, inputs| {
        record.set_options(arguments.options.apply_to(record.options().clone()));
        let plan = record.plan(run, inputs)?;
        print_plan(&session.terminal, &plan)?;
        warn_if_update_would_be_refused(session, &plan);
        if arguments.exit_code && plan.has_changes() { Err(CommandError::HasChanges) } else { Ok(()) }
    })
}

pub fn update(session: &Session, arguments: &UpdateArgs) -> Result<()> {
    with_record_and_new_inputs(session, "update", &arguments.change, |run, mut record, inputs| {
        record.set_options(arguments.options.apply_to(record.options().clone()));
        let mut plan =
            if arguments.force_replace { record.plan_replace(run, inputs)? } else { record.plan(run, inputs)? };
        if arguments.preview {
            require_replacement_is_allowed(&plan, arguments)?;
            let preview = record.preview(run, &mut plan)?;
            print_preview(&session.terminal, &plan, preview)?;
            warn_if_update_would_be_refused(session, &plan);
            return Ok(());
        }
        // The plan is shown first, so that the user can see why it is refused.
        let json_fields = announce_plan(&session.terminal, &plan)?;
        plan.require_applicable()?;
        require_replacement_is_allowed(&plan, arguments)?;

        let old_outputs = record.resource().map(|resource| resource.outputs.clone()).unwrap_or_default();
        record.apply(run, plan)?;
        if run.is_stopped() {
            session.terminal.log(Severity::Warning, "the update finished in spite of the stop, and is recorded");
        }
        warn_of_kept_values(session, &arguments.change.unset, &old_outputs, &record);
        print_resource(&session.terminal, record.resource(), json_fields)
    })
}

pub fn read(session: &Session, arguments: &RecordArgs) -> Result<()> {
    with_record(session, "read", arguments, None, |run, mut record, _| {
        let drift = match record.refresh(run) {
            Ok(drift) => drift,
            Err(Error::Gone { .. }) => {
                return Err(CommandError::failed(format!(
                    "{}: its resource is gone. The record is kept; `provhost update` makes the resource again, and \
                     `provhost delete` removes the record",
                    arguments.state.display()
                )));
            }
            Err(error) => return Err(error.into()),
        };
        print_resource(&session.terminal, record.resource(), props! { "drift": drift.clone() })?;
        print_changes(&session.terminal, "\nChanged since it was last read:", &drift)
    })
}

pub fn delete(session: &Session, arguments: &DeleteArgs) -> Result<()> {
    with_record(session, "delete", &arguments.record, None, |run, mut record, _| {
        if arguments.no_refresh {
            record.set_refresh(Refresh::WhenInDoubt);
        }
        if arguments.no_protect {
            let mut options = record.options().clone();
            options.protect = false;
            record.set_options(options);
        }
        let id = record.resource().map(Resource::id_value);
        let plan = record.plan_delete(run)?;
        let is_deleted = plan.action() == Action::Delete && !record.state().options.retain_on_delete;
        record.apply(run, plan)?;
        Ok(session.terminal.print_result(props! { "id": id, "deleted": is_deleted })?)
    })
}

pub fn show(session: &Session, arguments: &ShowArgs) -> Result<()> {
    let state = record::load(session.host()?, &arguments.state)?;
    Ok(session.terminal.print_result(describe_record(&state)?)?)
}

pub fn forget(session: &Session, arguments: &ForgetArgs) -> Result<()> {
    let mut record = Record::open(session.host()?, &arguments.state)?;
    let state = record.state().clone();
    if arguments.pending {
        record.forget_pending_create()?;
    } else {
        record.forget()?;
    }
    print_forgotten(&session.terminal, &state, arguments)
}

/// Returns the new resource that the command line names, with its provider and that provider's configuration.
pub fn read_target(arguments: &TargetArgs) -> Result<Target> {
    let urn = Urn::from(arguments.token.as_str()).with_name(&arguments.name);
    let provider = provider_for_token(&arguments.token, &arguments.provider)?;
    if urn.type_token() != arguments.token {
        return Err(CommandError::Usage(format!("{:?} is not a type like PACKAGE:MODULE:NAME", arguments.token)));
    }
    override_target(Target::new(urn, provider), arguments)
}

/// Applies the command line's provider, configuration and working directory to a target.
fn override_target(mut target: Target, arguments: &TargetArgs) -> Result<Target> {
    target.config = ConfigOverrides::read(&arguments.provider.config)?.apply_to(&target.config)?;
    if let Some(provider) = &arguments.provider.spec {
        target.provider = provider.in_place_of(&target.provider);
    }
    if let Some(directory) = &arguments.working_dir {
        target.provider.working_dir = Some(directory.clone());
    }
    Ok(target)
}

/// Returns the resource with this name or URN in a capture file.
fn find_captured(host: &Host, path: &Path, name: &str) -> Result<Captured> {
    let resources = record::read_capture(host, path)?;
    Ok(Captured::find(&resources, name)?.clone())
}

/// Refuses a plan that replaces the resource, unless `--replace` or `--force-replace` was given.
fn require_replacement_is_allowed(plan: &Plan, arguments: &UpdateArgs) -> Result<()> {
    if !arguments.replace && !arguments.force_replace {
        plan.require_no_replacement()?;
    }
    Ok(())
}

/// Warns of each unset input whose output did not change.
///
/// A provider keeps the last value of an optional input that it would otherwise compute.
fn warn_of_kept_values(session: &Session, unset: &[PropertyPath], old_outputs: &Map, record: &Record<'_>) {
    let Some(resource) = record.resource() else { return };
    for path in unset {
        if let Some(value) = path.get(&resource.outputs)
            && !value.expose().is_null()
            && path.get(old_outputs) == Some(value)
            && path.get(record.inputs()).is_none()
        {
            let warning = format_args!("{path} is no longer an input, but the provider has kept its value");
            session.terminal.log(Severity::Warning, warning);
        }
    }
}

/// Warns if a plan that is only being shown could not be applied.
fn warn_if_update_would_be_refused(session: &Session, plan: &Plan) {
    // The refusal of an unknown input has no URN. It gets no warning, since a diff or a preview may take unknowns.
    if let Err(refusal) = plan.require_applicable()
        && refusal.urn().is_some()
    {
        session.terminal.log(Severity::Warning, format_args!("an update would be refused: {refusal}"));
    }
}

/// Opens a record, applies the command line's options to it, and passes it to `work` inside a run.
///
/// `work` also gets the inputs to start from: those in the `capture` file if there is one, or else the stored ones.
fn with_record(
    session: &Session,
    verb: &str,
    arguments: &RecordArgs,
    capture: Option<&Path>,
    work: impl FnOnce(&Run, Record<'_>, Map) -> Result<()>,
) -> Result<()> {
    let config = ConfigOverrides::read(&arguments.provider.config)?;
    session.with_run(&format!("{verb} {}", arguments.state.display()), |host, run| {
        let mut record = Record::open(host, &arguments.state)?;
        let inputs = match capture {
            Some(path) => {
                let captured = find_captured(host, path, record.urn().as_str())?;
                apply_capture(&mut record, captured)?
            }
            None => record.inputs().clone(),
        };
        record.set_config(config.apply_to(record.config())?);
        if arguments.reconfigure {
            record.accept_config();
        }
        if arguments.upgrade {
            record.upgrade_provider();
        }
        if let Some(provider) = &arguments.provider.spec {
            record.set_provider(provider)?;
        }
        if let Some(directory) = &arguments.working_dir {
            record.set_working_dir(directory);
        }
        work(run, record, inputs)
    })
}

/// Like [`with_record`], but `work` gets the inputs with the command line's items and `--unset` applied.
fn with_record_and_new_inputs(
    session: &Session,
    verb: &str,
    arguments: &ChangeArgs,
    work: impl FnOnce(&Run, Record<'_>, Map) -> Result<()>,
) -> Result<()> {
    let overrides = Overrides::read_inputs(session, &arguments.inputs)?;
    if let Some(path) = arguments.unset.iter().find(|path| overrides.sets(path)) {
        return Err(CommandError::Usage(format!("{path} is both set and unset")));
    }
    with_record(session, verb, &arguments.record, arguments.from.as_deref(), |run, mut record, base_inputs| {
        let mut inputs = overrides.apply_to(&base_inputs)?;
        restore_marks(record.inputs(), &mut inputs);
        record.state().unset(&mut inputs, &arguments.unset).map_err(CommandError::usage)?;
        if arguments.no_refresh {
            record.set_refresh(Refresh::WhenInDoubt);
        }
        let gives_all_inputs = arguments.inputs.input.is_some() || arguments.from.is_some();
        if arguments.accept_inputs || gives_all_inputs {
            record.accept_inputs();
        }
        work(run, record, inputs)
    })
}

/// Sets a record's provider and options to those of a captured resource, and returns that resource's inputs.
fn apply_capture(record: &mut Record<'_>, mut captured: Captured) -> Result<Map> {
    // The resource is already in its record, so there is nothing left to import.
    captured.unsupported.retain(|option| option != "import");
    let mut target = Target::try_from(&captured)?;
    // Keep the stored configuration keys that the capture lacks.
    let mut config_values = record.config().values.clone();
    config_values.extend(target.config.values);
    target.config.values = config_values;
    record.set_target(target);
    // An input that is unknown in the capture was given when the resource was created. Keep that value.
    for (key, value) in &mut captured.inputs {
        if value.contains_unknown()
            && let Some(stored) = record.inputs().get(key)
        {
            value.clone_from(stored);
        }
    }
    Ok(captured.inputs)
}
