//! The commands that work on a resource and its `--state` record.

use std::path::{Path, PathBuf};

use provhost::provider::restore_marks;
use provhost::query::Captured;
use provhost::record::{self, Options, Record, Replace, Target};
use provhost::{Config, Host, Map, Resource, Run, Severity, Urn, Value, props};

use crate::args::{Change, Existing, Inputs, New};
use crate::items::{Given, GivenConfig};
use crate::plugins::for_token;
use crate::session::Session;
use crate::{Fault, Result};

/// With no record to write, it is a preview.
pub fn create(
    session: &Session,
    new: &New,
    inputs: &Inputs,
    from: Option<&Path>,
    state: Option<PathBuf>,
) -> Result<()> {
    let (given, config) = (Given::inputs(session, inputs)?, GivenConfig::new(&new.provider.setup)?);
    let (mut target, base) = match from {
        Some(path) => {
            let entry = captured(session, session.host()?, path, &new.token)?;
            (Target::try_from(&entry)?, entry.inputs)
        }
        None => (target(new)?, Map::new()),
    };
    target.config = config.over(&target.config);
    new.provider.provider.iter().for_each(|other| target.provider = other.in_place_of(&target.provider));
    let inputs = given.over(&base);
    session.run(&format!("create {}", new.token), |host, run| match state {
        Some(path) => print_record(session, &Record::create(host, run, path, target, inputs)?),
        None => print_preview(session, target.preview(host, run, inputs)?),
    })
}

pub fn import(session: &Session, new: &New, id: &str, state: &Path) -> Result<()> {
    let target = Target { config: GivenConfig::new(&new.provider.setup)?.over(&Config::default()), ..target(new)? };
    session.run(&format!("import {}", new.token), |host, run| {
        print_record(session, &Record::import(host, run, state, target, id)?)
    })
}

pub fn diff(session: &Session, change: &Change) -> Result<()> {
    with_change(session, "diff", change, |run, mut record, inputs| {
        Ok(session.terminal.result(record.diff(run, inputs)?.summary())?)
    })
}

pub fn update(session: &Session, change: &Change, replace: bool, preview: bool) -> Result<()> {
    let replace = if replace { Replace::Allow } else { Replace::Refuse };
    with_change(session, "update", change, |run, mut record, inputs| {
        if preview {
            return print_preview(session, record.preview_update(run, inputs, replace)?);
        }
        record.update(run, inputs, replace)?;
        print_record(session, &record)
    })
}

pub fn read(session: &Session, existing: &Existing) -> Result<()> {
    with_record(session, "read", (existing, None), |run, mut record, _| {
        if record.read(run)?.is_some() {
            return print_record(session, &record);
        }
        let path = existing.state.display();
        Err(Fault::failed(format!(
            "{path}: its resource is gone and no longer exists. The record is kept; `provhost update --replace` makes it again, and `provhost delete` removes the record"
        )))
    })
}

pub fn delete(session: &Session, existing: &Existing) -> Result<()> {
    with_record(session, "delete", (existing, None), |run, record, _| {
        let id = record.resource().map(Resource::id_value);
        record.delete(run)?;
        Ok(session.terminal.result(props! { "id": id, "deleted": true })?)
    })
}

fn captured(session: &Session, host: &Host, path: &Path, name: &str) -> Result<Captured> {
    let entry = Captured::find(&record::read_capture(host, path)?, name)?.clone();
    for option in entry.unsupported.iter().filter(|option| *option != "import") {
        session.terminal.say(Severity::Warning, format_args!("its option {option} has no effect here"));
    }
    Ok(entry)
}

/// With no configuration yet.
pub fn target(new: &New) -> Result<Target> {
    let (provider, urn) = (for_token(&new.token, &new.provider)?, Urn::from(new.token.as_str()).with_name(&new.name));
    if urn.type_token() != new.token {
        return Err(Fault::Usage(format!("{:?} is not a type like PACKAGE:MODULE:NAME", new.token)));
    }
    Ok(Target { urn, provider, config: Config::default(), steps: Vec::new(), options: Options::default() })
}

/// The work is also given the inputs to start from: the stored ones, or those in the capture `from`.
fn with_record(
    session: &Session,
    verb: &str,
    (existing, from): (&Existing, Option<&Path>),
    work: impl FnOnce(&Run, Record<'_>, Map) -> Result<()>,
) -> Result<()> {
    let config = GivenConfig::new(&existing.provider.setup)?;
    session.run(&format!("{verb} {}", existing.state.display()), |host, run| {
        let mut record = Record::open(host, &existing.state)?;
        let mut inputs = record.inputs().clone();
        if let Some(path) = from {
            let entry = captured(session, host, path, record.urn().as_str())?;
            record.set_provider(entry.provider)?;
            record.set_options(entry.options);
            record.set_config(Config {
                values: Given::of(entry.config.values).over(&record.config().values),
                ..entry.config
            });
            // What the capture could not know was given at the create.
            let known = |(key, value): (String, Value)| {
                let stored = inputs.get(&key).filter(|_| value.contains_unknown()).cloned();
                (key, stored.unwrap_or(value))
            };
            inputs = entry.inputs.into_iter().map(known).collect();
        }
        record.set_config(config.over(record.config()));
        if let Some(provider) = &existing.provider.provider {
            record.set_provider(provider)?;
        }
        work(run, record, inputs)
    })
}

fn with_change(
    session: &Session,
    verb: &str,
    change: &Change,
    work: impl FnOnce(&Run, Record<'_>, Map) -> Result<()>,
) -> Result<()> {
    let given = Given::inputs(session, &change.inputs)?;
    if let Some(key) = change.unset.iter().find(|key| given.sets(key)) {
        return Err(Fault::Usage(format!("{key:?} is both set and unset")));
    }
    with_record(session, verb, (&change.existing, change.from.as_deref()), |run, record, base| {
        let mut inputs = given.over(&base);
        restore_marks(record.inputs(), &mut inputs);
        for key in &change.unset {
            inputs.remove(key).ok_or_else(|| Fault::Usage(format!("there is no input {key:?} to unset")))?;
        }
        work(run, record, inputs)
    })
}

fn print_record(session: &Session, record: &Record<'_>) -> Result<()> {
    let outputs = record.resource().map(|resource| resource.outputs.clone());
    Ok(session.terminal.result(props! { "id": record.resource().map(Resource::id_value), "outputs": outputs })?)
}

fn print_preview(session: &Session, resource: Resource) -> Result<()> {
    let id = if resource.id.is_empty() { Value::Unknown } else { resource.id_value() };
    Ok(session.terminal.result(props! { "id": id, "outputs": resource.outputs })?)
}
