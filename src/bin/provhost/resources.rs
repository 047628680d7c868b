//! The commands that work on a resource and its `--state` record.

use std::path::Path;

use provhost::provider::restore_marks;
use provhost::query::Captured;
use provhost::record::{self, Record, Refresh, Target};
use provhost::value::PropertyPath;
use provhost::{Action, Config, Host, Map, Plan, Resource, Run, Severity, Urn, Value, props};

use crate::args::{Change, Create, Existing, Import, New, Update};
use crate::items::{Given, GivenConfig};
use crate::plugins::for_token;
use crate::session::Session;
use crate::{Fault, Result, results};

pub fn create(session: &Session, arguments: &Create) -> Result<()> {
    let new = &arguments.new;
    let given = Given::inputs(session, &arguments.inputs)?;
    let (target, base) = match &arguments.from {
        Some(path) => {
            let entry = find_captured(session.host()?, path, &new.token)?;
            (override_target(Target::try_from(&entry)?, new)?, entry.inputs)
        }
        None => (target(new)?, Map::new()),
    };
    let inputs = given.over(&base)?;
    session.run(&format!("create {}", new.token), |host, run| match &arguments.state {
        Some(path) if !arguments.preview => {
            let record = Record::create(host, run, path, target, inputs)?;
            results::resource(session, record.resource(), Map::new())
        }
        _ => {
            let (preview, plan) = target.preview_with_plan(host, run, inputs)?;
            results::preview(session, &plan, preview)
        }
    })
}

pub fn import(session: &Session, arguments: &Import) -> Result<()> {
    let target = target(&arguments.new)?;
    let import = Given::inputs(session, &arguments.inputs)?.into_import(&arguments.id);
    session.run(&format!("import {}", arguments.new.token), |host, run| {
        let (record, changes) = Record::import_with(host, run, &arguments.state, target, import)?;
        let verified = record.resource().is_some_and(|resource| resource.unverified.is_none());
        results::resource(session, record.resource(), props! { "paths": changes.clone(), "verified": verified })?;
        results::changes(session, "\nAn update would change:", &changes)
    })
}

pub fn diff(session: &Session, change: &Change, exit_code: bool) -> Result<()> {
    with_inputs(session, "diff", change, |run, mut record, inputs| {
        let plan = record.plan(run, inputs)?;
        results::plan(session, &plan)?;
        warn_if_refused(session, &plan);
        if exit_code && plan.has_changes() { Err(Fault::HasChanges) } else { Ok(()) }
    })
}

pub fn update(session: &Session, arguments: &Update) -> Result<()> {
    with_inputs(session, "update", &arguments.change, |run, mut record, inputs| {
        let mut plan =
            if arguments.force_replace { record.plan_replace(run, inputs)? } else { record.plan(run, inputs)? };
        let allowed = if arguments.replace || arguments.force_replace { Ok(()) } else { plan.require_no_replacement() };
        if arguments.preview {
            allowed?;
            let preview = record.preview(run, &mut plan)?;
            results::preview(session, &plan, preview)?;
            warn_if_refused(session, &plan);
            return Ok(());
        }
        let fields = results::announce(session, &plan)?;
        plan.require_applicable()?;
        allowed?;
        let before = record.resource().map(|resource| resource.outputs.clone()).unwrap_or_default();
        record.apply(run, plan)?;
        if run.is_stopped() {
            session.terminal.say(Severity::Warning, "the update finished in spite of the stop, and is recorded");
        }
        warn_of_kept_values(session, &arguments.change.unset, &before, &record);
        results::resource(session, record.resource(), fields)
    })
}

pub fn read(session: &Session, existing: &Existing) -> Result<()> {
    with_record(session, "read", existing, None, |run, mut record, _| {
        let drift = record.refresh(run).map_err(|error| match error {
            provhost::Error::Gone { .. } => Fault::failed(format!(
                "{}: its resource is gone. The record is kept; `provhost update` makes the resource again, and \
                 `provhost delete` removes the record",
                existing.state.display()
            )),
            error => error.into(),
        })?;
        results::resource(session, record.resource(), props! { "drift": drift.clone() })?;
        results::changes(session, "\nChanged since it was last read:", &drift)
    })
}

pub fn delete(session: &Session, existing: &Existing, no_refresh: bool) -> Result<()> {
    with_record(session, "delete", existing, None, |run, mut record, _| {
        if no_refresh {
            record.set_refresh(Refresh::WhenInDoubt);
        }
        let id = record.resource().map(Resource::id_value);
        let plan = record.plan_delete(run)?;
        let deleted = plan.action() == Action::Delete && !record.state().options.retain_on_delete;
        record.apply(run, plan)?;
        Ok(session.terminal.result(props! { "id": id, "deleted": deleted })?)
    })
}

pub fn show(session: &Session, state: &Path) -> Result<()> {
    results::state(session, &record::load(session.host()?, state)?)
}

pub fn forget(session: &Session, state: &Path, only_pending: bool) -> Result<()> {
    let mut record = Record::open(session.host()?, state)?;
    let id = record.resource().map(Resource::id_value);
    if only_pending {
        record.forget_pending_create()?;
        return Ok(session.terminal.result(props! { "id": id, "forgotten": false, "pending": Value::Null })?);
    }
    let replaced: Vec<Value> = record.replaced().map(Resource::id_value).collect();
    record.forget()?;
    Ok(session.terminal.result(props! { "id": id, "forgotten": true, "replaced": replaced })?)
}

/// The resource that the command line names, with its provider's configuration.
pub fn target(new: &New) -> Result<Target> {
    let urn = Urn::from(new.token.as_str()).with_name(&new.name);
    let provider = for_token(&new.token, &new.provider)?;
    if urn.type_token() != new.token {
        return Err(Fault::Usage(format!("{:?} is not a type like PACKAGE:MODULE:NAME", new.token)));
    }
    override_target(Target::new(urn, provider), new)
}

fn override_target(mut target: Target, new: &New) -> Result<Target> {
    target.config = GivenConfig::new(&new.provider.setup)?.over(&target.config)?;
    if let Some(provider) = &new.provider.provider {
        target.provider = provider.in_place_of(&target.provider);
    }
    if let Some(folder) = &new.working_dir {
        target.provider.working_dir = Some(folder.clone());
    }
    Ok(target)
}

fn find_captured(host: &Host, path: &Path, name: &str) -> Result<Captured> {
    Ok(Captured::find(&record::read_capture(host, path)?, name)?.clone())
}

/// A provider keeps the last value of an input that it would otherwise compute.
fn warn_of_kept_values(session: &Session, unset: &[PropertyPath], before: &Map, record: &Record<'_>) {
    let Some(after) = record.resource() else { return };
    for path in unset {
        let value = path.get(&after.outputs).filter(|value| !value.expose().is_null());
        if value.is_some() && value == path.get(before) && path.get(record.inputs()).is_none() {
            let warning = format_args!("{path} is no longer an input, but the provider has kept its value");
            session.terminal.say(Severity::Warning, warning);
        }
    }
}

fn warn_if_refused(session: &Session, plan: &Plan) {
    if let Err(refusal) = plan.require_applicable()
        && refusal.urn().is_some()
    {
        session.terminal.say(Severity::Warning, format_args!("an update would be refused: {refusal}"));
    }
}

/// Opens a record, and sets it up as the options say. The work is also given the inputs to start from: the stored
/// ones, or those in the capture `from`.
fn with_record(
    session: &Session,
    verb: &str,
    existing: &Existing,
    from: Option<&Path>,
    work: impl FnOnce(&Run, Record<'_>, Map) -> Result<()>,
) -> Result<()> {
    let config = GivenConfig::new(&existing.provider.setup)?;
    session.run(&format!("{verb} {}", existing.state.display()), |host, run| {
        let mut record = Record::open(host, &existing.state)?;
        let inputs = match from {
            Some(path) => {
                let entry = find_captured(host, path, record.urn().as_str())?;
                follow_capture(&mut record, entry)?
            }
            None => record.inputs().clone(),
        };
        record.set_config(config.over(record.config())?);
        if existing.reconfigure {
            record.accept_config();
        }
        if existing.upgrade {
            record.upgrade_provider();
        }
        if let Some(provider) = &existing.provider.provider {
            record.set_provider(provider)?;
        }
        if let Some(folder) = &existing.working_dir {
            record.set_working_dir(folder);
        }
        work(run, record, inputs)
    })
}

/// Gives a record the provider and options that a capture has for its resource, and returns the inputs.
fn follow_capture(record: &mut Record<'_>, mut entry: Captured) -> Result<Map> {
    // The resource is in its record, so there is nothing left to import.
    entry.unsupported.retain(|option| option != "import");
    let mut target = Target::try_from(&entry)?;
    target.config = merged(record.config(), target.config);
    record.set_target(target);
    // What the capture could not know was given at the create.
    for (key, value) in &mut entry.inputs {
        if value.contains_unknown()
            && let Some(stored) = record.inputs().get(key)
        {
            value.clone_from(stored);
        }
    }
    Ok(entry.inputs)
}

/// A capture's configuration, with the stored keys that it lacks.
fn merged(stored: &Config, mut captured: Config) -> Config {
    captured.values = stored.values.clone().into_iter().chain(captured.values).collect();
    captured
}

/// The same, with the inputs that the command line makes of those.
fn with_inputs(
    session: &Session,
    verb: &str,
    change: &Change,
    work: impl FnOnce(&Run, Record<'_>, Map) -> Result<()>,
) -> Result<()> {
    let given = Given::inputs(session, &change.inputs)?;
    if let Some(path) = change.unset.iter().find(|path| given.sets(path)) {
        return Err(Fault::Usage(format!("{path} is both set and unset")));
    }
    with_record(session, verb, &change.existing, change.from.as_deref(), |run, mut record, base| {
        let mut inputs = given.over(&base)?;
        restore_marks(record.inputs(), &mut inputs);
        record.state().unset(&mut inputs, &change.unset).map_err(Fault::usage)?;
        if change.no_refresh {
            record.set_refresh(Refresh::WhenInDoubt);
        }
        if change.accept_inputs || change.inputs.input.is_some() || change.from.is_some() {
            record.accept_inputs();
        }
        work(run, record, inputs)
    })
}
