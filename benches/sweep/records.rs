//! The commands for one resource: with many nested rules or blocks, or with a long text.

use provhost::record::{self, Move, Record, Replace, Target, TerraformResource};
use provhost::{Host, PluginSpec, Result, Run};
use serde_json::{Value as Json, json};

use crate::Case;
use crate::echo::{self, THING};
use crate::workspace::{Workspace, read_inputs, scrambled};

const RECORD: &str = "r.json";

pub fn cases() -> Vec<Case> {
    [with_rules(), with_blocks(), with_text(), taking_over()].into_iter().flatten().collect()
}

fn with_rules() -> Vec<Case> {
    let new = |name, command, library| Case {
        name,
        unit: "rules",
        smallest: 300,
        prepare: |workspace, size| workspace.write("inputs.json", echo::rules(size, 0)),
        command,
        library,
        peer: None,
    };
    let stored = |name, command, library| Case {
        prepare: |workspace, size| create_and_edit(workspace, THING, size, echo::rules),
        ..new(name, command, library)
    };
    vec![
        new("create, nested", "create echo:index:Thing --input inputs.json --state r.json", |host, run| {
            create(host, run, THING)
        }),
        new("import, nested", "import echo:index:Thing it --state r.json", |host, run| {
            Record::import(host, run, RECORD, target(THING)?, "it").map(drop)
        }),
        stored("diff, nested", "diff --input inputs.json --state r.json --text", plan),
        stored("update, nested", "update --input inputs.json --state r.json", update),
        stored("read, nested", "read --state r.json", |host, run| Record::open(host, RECORD)?.refresh(run).map(drop)),
        stored("delete, nested", "delete --state r.json", delete),
        stored("show, nested", "show --state r.json", |host, _| record::load(host, RECORD).map(drop)),
        stored("forget, nested", "forget --state r.json", |host, _| Record::open(host, RECORD)?.forget()),
    ]
}

fn with_blocks() -> Vec<Case> {
    let case = |name, prepare| Case {
        name,
        unit: "blocks",
        smallest: 300,
        prepare,
        command: "update --input inputs.json --state r.json",
        library: update,
        peer: None,
    };
    vec![
        case("update all of a set", |workspace, size| create_and_edit(workspace, "fake_thing", size, routes)),
        case("update one of many secrets", |workspace, size| create_and_edit(workspace, THING, size, secret_keys)),
    ]
}

/// Returns a set of blocks that no required attribute tells apart. Each revision changes them all.
fn routes(count: usize, revision: usize) -> Json {
    let route = |number: usize| {
        let end = if number.is_multiple_of(2) { "from" } else { "to" };
        json!({end: format!("net-{}", number % 100), "target": [{"host": format!("h{}-{revision}", number / 100)}]})
    };
    json!({"name": "it", "route": Vec::from_iter((0..count).map(route))})
}

/// Returns a list of blocks that each have a secret under a key of their own. Each revision changes the first.
fn secret_keys(count: usize, revision: usize) -> Json {
    let block = |number: usize| {
        let secret = json!({"fn::secret": format!("key-{:x}-{number}", scrambled(number))});
        json!({"port": if number == 0 { revision } else { 443 }, "env": {format!("KEY_{number}"): secret}})
    };
    json!({"rules": Vec::from_iter((0..count).map(block))})
}

fn with_text() -> Vec<Case> {
    let stored = |name, command, library, peer| Case {
        name,
        unit: "lines",
        smallest: 50,
        prepare: |workspace, size| {
            write_text(workspace, size, 0);
            workspace.run("provhost create local_file --input inputs.json --state r.json");
            workspace.run("tofu apply -auto-approve");
            write_text(workspace, size, 1);
        },
        command,
        library,
        peer: Some(peer),
    };
    let command = "create local_file --input inputs.json --state r.json";
    let new =
        stored("create, a text", command, |host, run| create(host, run, "local_file"), "tofu apply -auto-approve");
    vec![
        Case { prepare: |workspace, size| write_text(workspace, size, 0), ..new },
        stored("diff, a text", "diff --input inputs.json --state r.json --text", plan, "tofu plan"),
        stored(
            "update, a text",
            "update --input inputs.json --state r.json --replace",
            update,
            "tofu apply -auto-approve",
        ),
        stored(
            "read, a text",
            "read --state r.json",
            |host, run| Record::open(host, RECORD)?.refresh(run).map(drop),
            "tofu refresh",
        ),
        stored("delete, a text", "delete --state r.json", delete, "tofu destroy -auto-approve"),
    ]
}

fn taking_over() -> Vec<Case> {
    vec![
        Case {
            name: "import from Terraform's state",
            unit: "resources",
            smallest: 300,
            prepare: write_tfstate,
            command: "import --from-tfstate terraform.tfstate random_pet.r7 --state r.json",
            library: |host, run| {
                let found = TerraformResource::read("terraform.tfstate", "random_pet.r7")?;
                Record::import_with(host, run, RECORD, found.target(), found.import()).map(drop)
            },
            peer: None,
        },
        Case {
            name: "move",
            unit: "KB",
            smallest: 10,
            prepare: |workspace, size| {
                workspace.write("inputs.json", json!({"name": "a", "guest": "x".repeat(size * 1000)}));
                workspace.run("provhost create hotel_room --input inputs.json --config directory=. --state r.json");
            },
            command: "move hotel_suite --state r.json",
            library: |host, run| Record::open(host, RECORD)?.move_to(run, Move::to("hotel_suite")).map(drop),
            peer: None,
        },
    ]
}

/// Creates a resource from revision 0 of some inputs, and writes revision 1.
fn create_and_edit(workspace: &Workspace, token: &str, size: usize, inputs: fn(usize, usize) -> Json) {
    workspace.write("inputs.json", inputs(size, 0));
    workspace.run(&format!("provhost create {token} --input inputs.json --state r.json"));
    workspace.write("inputs.json", inputs(size, 1));
}

/// Each revision changes every tenth line.
fn write_text(workspace: &Workspace, lines: usize, revision: usize) {
    let line = |number: usize| {
        let value = if number.is_multiple_of(10) { revision } else { 0 };
        format!("setting_{:x} = {value}\n", scrambled(number))
    };
    let inputs = json!({"filename": "note", "content": String::from_iter((0..lines).map(line))});
    workspace.write("inputs.json", &inputs);
    workspace.write_terraform("local", json!({"resource": {"local_file": {"it": inputs}}}));
}

fn write_tfstate(workspace: &Workspace, count: usize) {
    let resource = |number: usize| -> Json {
        let attributes = json!({"id": format!("pet-{number}"), "length": 2, "separator": "-"});
        json!({
            "mode": "managed", "type": "random_pet", "name": format!("r{number}"),
            "provider": "provider[\"registry.terraform.io/hashicorp/random\"]",
            "instances": [{"schema_version": 0, "attributes": attributes}],
        })
    };
    workspace.write("terraform.tfstate", json!({"version": 4, "resources": Vec::from_iter((0..count).map(resource))}));
}

fn target(token: &str) -> Result<Target> {
    Ok(Target::new(token, PluginSpec::for_token(token)?))
}

fn create(host: &Host, run: &Run, token: &str) -> Result<()> {
    Record::create(host, run, RECORD, target(token)?, read_inputs("inputs.json")).map(drop)
}

fn plan(host: &Host, run: &Run) -> Result<()> {
    let plan = Record::open(host, RECORD)?.plan(run, read_inputs("inputs.json"))?;
    assert!(plan.has_changes() && !plan.to_string().is_empty());
    Ok(())
}

fn update(host: &Host, run: &Run) -> Result<()> {
    Record::open(host, RECORD)?.update(run, read_inputs("inputs.json"), Replace::Allow)
}

fn delete(host: &Host, run: &Run) -> Result<()> {
    Record::open(host, RECORD)?.delete(run)
}
