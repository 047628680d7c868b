//! What the resource commands print: one JSON document for a script, or a plan and outputs for a person.

use provhost::provider::restore_marks;
use provhost::record::{Pending, State};
use provhost::{Health, Map, PathChange, Plan, PlanDisplay, Resource, Value, props};

use super::terminal::{Format, Terminal};
use crate::arguments::resources::ForgetArgs;
use crate::error::Result;

/// Prints a resource's `id` and `outputs`.
///
/// JSON also has the `json_fields`. Text leaves them out, because the caller shows them as a plan or a list of changes.
pub fn print_resource(terminal: &Terminal, resource: Option<&Resource>, mut json_fields: Map) -> Result<()> {
    let outputs = resource.map(|resource| resource.outputs.clone());
    let mut result = props! { "id": resource.map(Resource::id_value), "outputs": outputs };
    if terminal.format() == Format::Json {
        // `json_fields` may come from a plan, made before the change showed one of its values to be secret.
        restore_marks(&result, &mut json_fields);
        result.extend(json_fields);
    }
    Ok(terminal.print_result(result)?)
}

/// Prints a plan as the command's result.
pub fn print_plan(terminal: &Terminal, plan: &Plan) -> Result<()> {
    match terminal.format() {
        Format::Text => {
            terminal.clear_spinner();
            terminal.print_diff("", plan.display())?;
        }
        Format::Json => terminal.print_result(plan.summary())?,
    }
    Ok(())
}

/// Presents a plan that comes before the command's result.
///
/// As text, it is printed now and the returned map is empty. As JSON, its fields are returned, to go into the result.
pub fn announce_plan(terminal: &Terminal, plan: &Plan) -> Result<Map> {
    match terminal.format() {
        Format::Text => {
            terminal.print_diff("", plan.display())?;
            terminal.print("\n")?;
            Ok(Map::new())
        }
        Format::Json => {
            Ok(props! { "action": plan.action().to_string(), "paths": plan.changes(), "drift": plan.drift().to_vec() })
        }
    }
}

/// Prints a plan, and the resource that it is expected to produce.
pub fn print_preview(terminal: &Terminal, plan: &Plan, resource: Resource) -> Result<()> {
    let id = if resource.id.is_empty() { Value::Unknown } else { resource.id_value() };
    let mut result = announce_plan(terminal, plan)?;
    result.extend(props! { "id": id, "outputs": resource.outputs });
    Ok(terminal.print_result(result)?)
}

/// Prints changes under a heading, if there are any and the format is text.
pub fn print_changes(terminal: &Terminal, heading: &str, changes: &[PathChange]) -> Result<()> {
    if terminal.format() == Format::Text && !changes.is_empty() {
        terminal.print_diff(&format!("{heading}\n"), PlanDisplay::of_changes(changes))?;
    }
    Ok(())
}

/// Prints what `provhost forget` has dropped from a record that held `state`: all of it, or only its pending create.
pub fn print_forgotten(terminal: &Terminal, state: &State, arguments: &ForgetArgs) -> Result<()> {
    let id = state.resource.as_ref().map(Resource::id_value);
    Ok(terminal.print_result(if arguments.pending {
        props! { "id": id, "forgotten": false, "pending": Value::Null }
    } else {
        props! { "id": id, "forgotten": true, "replaced": replaced_ids(state) }
    })?)
}

/// Returns all that a record holds, except the provider's private bytes.
pub fn describe_record(state: &State) -> Result<Map> {
    let resource = state.resource.as_ref();
    let setup = &state.setup;
    let provider = props! {
        "spec": setup.spec.to_string(),
        "version": setup.version.as_ref().map(ToString::to_string),
        "working_dir": setup.spec.working_dir.as_ref().map(|directory| directory.display().to_string()),
    };
    let unverified = resource.and_then(|resource| resource.unverified.as_deref());
    Ok(props! {
        "type": state.urn.type_token(),
        "name": state.urn.name_value(),
        "urn": state.urn.to_value(),
        "id": resource.map(Resource::id_value),
        "identity": resource.and_then(Resource::identity),
        "status": status(state),
        "inputs": state.inputs.clone(),
        "outputs": resource.map(|resource| resource.outputs.clone()),
        "provider": provider,
        "config": mark_all_secret(&setup.config.values),
        "pending": state.pending.as_ref().map(describe_pending),
        "write_only": to_strings(&state.write_only),
        "unverified": unverified.map(to_strings),
        "replaced": replaced_ids(state),
        "protect": state.options.protect,
        "options": Value::from_serde(&state.options)?,
    })
}

fn replaced_ids(state: &State) -> Vec<Value> {
    state.replaced.iter().map(|old| old.resource.id_value()).collect()
}

/// Returns the one word in which `provhost show` sums up a record.
pub fn status(state: &State) -> &'static str {
    if state.pending.is_some() {
        return "pending";
    }
    let Some(resource) = state.existing() else {
        return if state.gone { "gone" } else { "absent" };
    };
    match resource.health {
        Health::Tainted => "tainted",
        Health::Incomplete => "incomplete",
        _ if resource.unverified.is_some() => "unverified",
        _ => "ok",
    }
}

fn describe_pending(pending: &Pending) -> Map {
    match pending {
        Pending::Create { inputs, checked_inputs, .. } => {
            props! { "operation": "create", "inputs": inputs.clone(), "checked_inputs": checked_inputs.clone() }
        }
        Pending::Update { inputs, .. } => props! { "operation": "update", "inputs": inputs.clone() },
        _ => props! { "operation": "delete" },
    }
}

/// Marks every value of a provider's configuration as secret, so that only `--show-secrets` prints it. Schemas fail to
/// mark some credentials.
fn mark_all_secret(config: &Map) -> Map {
    config.iter().map(|(key, value)| (key.clone(), Value::secret(value.clone()))).collect()
}

fn to_strings(items: &[impl ToString]) -> Vec<String> {
    items.iter().map(ToString::to_string).collect()
}
