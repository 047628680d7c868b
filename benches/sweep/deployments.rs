//! Deployments in two shapes: a web of random references, and a hub that refers to every other resource.

use provhost::deployment::{Deployment, StoredDeployment};
use provhost::store::SqliteStore;
use provhost::{Host, Result, Run};
use serde_json::{Value as Json, json};

use crate::Case;
use crate::echo::THING;
use crate::workspace::{Workspace, scrambled};

const APPLY: &str = "apply main.yaml --state main.db --yes";
const PLAN: &str = "plan main.yaml --state main.db --text";
const DESTROY: &str = "destroy --state main.db --yes";

pub fn cases() -> Vec<Case> {
    let web = |name, prepare, command, library, peer| Case {
        name,
        unit: "resources",
        smallest: 5,
        prepare,
        command,
        library,
        peer: Some(peer),
    };
    let hub = |name, prepare, command, library| Case {
        name,
        unit: "resources",
        smallest: 50,
        prepare,
        command,
        library,
        peer: None,
    };
    vec![
        web("apply, a web", |workspace, size| write_web(workspace, size, 0), APPLY, apply, "tofu apply -auto-approve"),
        web("plan to replace a web", apply_and_edit_web, PLAN, plan, "tofu plan"),
        web("replace a web", apply_and_edit_web, APPLY, apply, "tofu apply -auto-approve"),
        web("destroy a web", apply_and_edit_web, DESTROY, destroy, "tofu destroy -auto-approve"),
        web("show a web", apply_and_edit_web, "show --state main.db", show, "tofu show -json"),
        hub("apply, a hub", |workspace, size| write_hub(workspace, size, 0), APPLY, apply),
        hub("plan to update a hub", apply_and_edit_hub, PLAN, plan),
        hub("update a hub", apply_and_edit_hub, APPLY, apply),
        hub("destroy a hub", apply_and_edit_hub, DESTROY, destroy),
        hub("forget one of a hub", apply_and_edit_hub, "forget --state main.db hub", |host, _| {
            StoredDeployment::new(host, &store()?)?.forget("hub")
        }),
    ]
}

/// Each resource refers to three earlier ones. A revision replaces the first, and so all.
fn write_web(workspace: &Workspace, count: usize, revision: usize) {
    let inputs = |prefix: &str, number: usize| {
        let reference = |key: usize| format!("${{{prefix}r{}.id}}", scrambled(3 * number + key) % number);
        match number {
            0 => json!({"triggers": {"revision": revision.to_string()}}),
            _ => json!({"triggers": {"a": reference(0), "b": reference(1), "c": reference(2)}}),
        }
    };
    let ours = named(count, |number| json!({"type": "null_resource", "inputs": inputs("", number)}));
    workspace.write("main.yaml", json!({"version": 1, "resources": ours}));
    let theirs = named(count, |number| inputs("null_resource.", number));
    workspace.write_terraform("null", json!({"resource": {"null_resource": theirs}}));
}

/// Each resource has a secret of its own, which a revision changes. The hub and an output refer to them all.
fn write_hub(workspace: &Workspace, count: usize, revision: usize) {
    let token = |number: usize| json!({"fn::secret": format!("token-{:x}-{revision}", scrambled(number))});
    let mut resources = named(count, |number| json!({"type": THING, "inputs": {"token": token(number)}}));
    let tokens = named(count, |number| format!("${{r{number}.outputs.token}}").into());
    resources["hub"] = json!({"type": THING, "inputs": {"value": tokens}});
    let ids = named(count, |number| format!("${{r{number}.id}}").into());
    workspace.write("main.yaml", json!({"version": 1, "resources": resources, "outputs": {"ids": ids}}));
}

fn named(count: usize, value: impl Fn(usize) -> Json) -> Json {
    (0..count).map(|number| (format!("r{number}"), value(number))).collect()
}

fn apply_and_edit_web(workspace: &Workspace, count: usize) {
    write_web(workspace, count, 0);
    workspace.run(&format!("provhost {APPLY}"));
    workspace.run("tofu apply -auto-approve");
    write_web(workspace, count, 1);
}

fn apply_and_edit_hub(workspace: &Workspace, count: usize) {
    write_hub(workspace, count, 0);
    workspace.run(&format!("provhost {APPLY}"));
    write_hub(workspace, count, 1);
}

fn store() -> Result<SqliteStore> {
    SqliteStore::open("main.db")
}

fn plan(host: &Host, run: &Run) -> Result<()> {
    let plan = Deployment::open("main.yaml")?.plan(host, run, &store()?)?;
    assert!(plan.has_changes() && !plan.to_string().is_empty());
    Ok(())
}

fn apply(host: &Host, run: &Run) -> Result<()> {
    Deployment::open("main.yaml")?.plan(host, run, &store()?)?.apply(run).map(drop)
}

fn destroy(host: &Host, run: &Run) -> Result<()> {
    Deployment::new().plan_destroy(host, run, &store()?)?.apply(run).map(drop)
}

fn show(host: &Host, _: &Run) -> Result<()> {
    StoredDeployment::new(host, &store()?)?.resources().map(drop)
}
