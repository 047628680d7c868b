//! The commands that work on a resource and its `--state` record.

use std::path::{Path, PathBuf};

use provhost::provider::{self, Changes, Diff};
use provhost::record::{Record, Replace, Target};
use provhost::{Map, Resource, Run, Urn, Value, props};

use crate::args::{Change, Existing, Inputs, New};
use crate::items::{Given, GivenConfig};
use crate::plugins::for_token;
use crate::session::Session;
use crate::{Fault, Result};

/// With no record to write, it is a preview.
pub fn create(session: &Session, new: &New, inputs: &Inputs, state: Option<PathBuf>) -> Result<()> {
    let (target, inputs) = (target(new)?, Given::inputs(inputs)?.over(&Map::new()));
    session.run(&format!("create {}", new.token), |host, run| match state {
        Some(path) => print_record(session, &Record::create(host, run, path, target, inputs)?),
        None => print_preview(
            session,
            host.provider(run, target.provider, target.config)?.preview_create(run, target.urn, inputs)?,
        ),
    })
}

pub fn import(session: &Session, new: &New, id: &str, state: &Path) -> Result<()> {
    let target = target(new)?;
    session.run(&format!("import {}", new.token), |host, run| {
        print_record(session, &Record::import(host, run, state, target, id)?)
    })
}

pub fn diff(session: &Session, change: &Change) -> Result<()> {
    with_change(session, "diff", change, |run, mut record, inputs| {
        Ok(session.terminal.result(describe(record.diff(run, inputs)?))?)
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
    with_record(session, "read", existing, |run, mut record| {
        if record.read(run)?.is_some() {
            return print_record(session, &record);
        }
        let path = existing.state.display();
        Err(Fault::failed(format!(
            "{path}: its resource is gone and no longer exists. The record is kept; `provhost delete` removes it"
        )))
    })
}

pub fn delete(session: &Session, existing: &Existing) -> Result<()> {
    with_record(session, "delete", existing, |run, record| {
        let id = record.resource().map(Resource::id_value);
        record.delete(run)?;
        Ok(session.terminal.result(props! { "id": id, "deleted": true })?)
    })
}

fn target(new: &New) -> Result<Target> {
    let (provider, config) = for_token(&new.token, &new.provider)?;
    let urn = Urn::from(new.token.as_str()).with_name(&new.name);
    if urn.type_token() != new.token {
        return Err(Fault::Usage(format!("{:?} is not a type like PACKAGE:MODULE:NAME", new.token)));
    }
    Ok(Target { urn, provider, config, steps: Vec::new() })
}

fn with_record(
    session: &Session,
    verb: &str,
    existing: &Existing,
    work: impl FnOnce(&Run, Record<'_>) -> Result<()>,
) -> Result<()> {
    let config = GivenConfig::new(&existing.provider.setup)?;
    session.run(&format!("{verb} {}", existing.state.display()), |host, run| {
        let mut record = Record::open(host, &existing.state)?;
        record.set_config(config.over(record.config()));
        if let Some(provider) = &existing.provider.provider {
            record.set_provider(provider)?;
        }
        work(run, record)
    })
}

fn with_change(
    session: &Session,
    verb: &str,
    change: &Change,
    work: impl FnOnce(&Run, Record<'_>, Map) -> Result<()>,
) -> Result<()> {
    let given = Given::inputs(&change.inputs)?;
    if let Some(key) = change.unset.iter().find(|key| given.sets(key)) {
        return Err(Fault::Usage(format!("{key:?} is both set and unset")));
    }
    with_record(session, verb, &change.existing, |run, record| {
        let mut inputs = given.over(record.inputs());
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

fn describe(diff: Diff) -> Map {
    let detail = diff.detailed.iter().flatten().map(|(path, property)| {
        let change = match property.change {
            provider::Change::Add => "add",
            provider::Change::Delete => "delete",
            provider::Change::Update => "update",
        };
        (path.clone(), props! { "change": change, "replace": property.replace }.into())
    });
    props! {
        "changes": diff.changes == Changes::Some,
        "replace": diff.needs_replacement(),
        "delete_before_replace": diff.needs_replacement() && diff.delete_before_replace,
        "detail": detail.collect::<Map>(),
        "changed": diff.changed,
        "replaces": diff.replaces,
    }
}
