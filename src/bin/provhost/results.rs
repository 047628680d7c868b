//! What the resource commands print: one JSON document for a script, or a plan and outputs for a person.

use provhost::provider::restore_marks;
use provhost::record::{Pending, State};
use provhost::{Health, Map, PathChange, Plan, PlanDisplay, Resource, Value, props};

use crate::Result;
use crate::session::Session;

/// `{id, outputs}`. A script also gets `more`, which a person is shown in another form.
pub fn resource(session: &Session, resource: Option<&Resource>, mut more: Map) -> Result<()> {
    let outputs = resource.map(|resource| resource.outputs.clone());
    let mut result = props! { "id": resource.map(Resource::id_value), "outputs": outputs };
    if !session.terminal.is_for_people() {
        // Only the result of a change may show that a value in its plan is secret.
        restore_marks(&result, &mut more);
        result.extend(more);
    }
    Ok(session.terminal.result(result)?)
}

pub fn plan(session: &Session, plan: &Plan) -> Result<()> {
    if session.terminal.is_for_people() {
        session.terminal.end();
        Ok(session.terminal.diff("", plan.display())?)
    } else {
        Ok(session.terminal.result(plan.summary())?)
    }
}

/// Shows a person the plan that is about to be applied. For a script, it returns what to add to the result instead.
pub fn announce(session: &Session, plan: &Plan) -> Result<Map> {
    if session.terminal.is_for_people() {
        session.terminal.diff("", plan.display())?;
        session.terminal.write_result("\n")?;
        return Ok(Map::new());
    }
    Ok(props! { "action": plan.action().to_string(), "paths": plan.changes(), "drift": plan.drift().to_vec() })
}

pub fn preview(session: &Session, plan: &Plan, resource: Resource) -> Result<()> {
    let id = if resource.id.is_empty() { Value::Unknown } else { resource.id_value() };
    let mut result = announce(session, plan)?;
    result.extend(props! { "id": id, "outputs": resource.outputs });
    Ok(session.terminal.result(result)?)
}

/// Shows a person some changes under a heading, if there are any.
pub fn changes(session: &Session, heading: &str, changes: &[PathChange]) -> Result<()> {
    if session.terminal.is_for_people() && !changes.is_empty() {
        session.terminal.diff(&format!("{heading}\n"), PlanDisplay::of_changes(changes))?;
    }
    Ok(())
}

/// All that a record holds, but for the provider's private bytes.
pub fn state(session: &Session, state: &State) -> Result<()> {
    let resource = state.resource.as_ref();
    let status = match state.existing().map(|resource| resource.health) {
        _ if state.pending.is_some() => "pending",
        None if state.gone => "gone",
        None => "absent",
        Some(Health::Tainted) => "tainted",
        Some(Health::Incomplete) => "incomplete",
        Some(_) if resource.is_some_and(|resource| resource.unverified.is_some()) => "unverified",
        Some(_) => "ok",
    };
    let setup = &state.setup;
    let provider = props! {
        "spec": setup.spec.to_string(),
        "version": setup.version.as_ref().map(ToString::to_string),
        "working_dir": setup.spec.working_dir.as_ref().map(|folder| folder.display().to_string()),
    };
    let unverified = resource.and_then(|resource| resource.unverified.as_deref());
    Ok(session.terminal.result(props! {
        "type": state.urn.type_token(),
        "name": state.urn.name_value(),
        "urn": state.urn.to_value(),
        "id": resource.map(Resource::id_value),
        "status": status,
        "inputs": state.inputs.clone(),
        "outputs": resource.map(|resource| resource.outputs.clone()),
        "provider": provider,
        "config": hidden(&setup.config.values),
        "pending": state.pending.as_ref().map(pending),
        "write_only": texts(&state.write_only),
        "unverified": unverified.map(texts),
        "replaced": state.replaced.iter().map(|old| old.resource.id_value()).collect::<Vec<_>>(),
        "protect": state.options.protect,
    })?)
}

fn pending(pending: &Pending) -> Map {
    match pending {
        Pending::Create { inputs, checked_inputs, .. } => {
            props! { "operation": "create", "inputs": inputs.clone(), "checked_inputs": checked_inputs.clone() }
        }
        Pending::Update { inputs, .. } => props! { "operation": "update", "inputs": inputs.clone() },
        _ => props! { "operation": "delete" },
    }
}

/// Schemas do not mark every credential, so no value of a provider's configuration is shown unless that is asked for.
fn hidden(config: &Map) -> Map {
    config.iter().map(|(key, value)| (key.clone(), Value::secret(value.clone()))).collect()
}

fn texts(items: &[impl ToString]) -> Vec<String> {
    items.iter().map(ToString::to_string).collect()
}
