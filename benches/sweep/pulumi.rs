//! Pulumi's programs, stacks and policy packs.

use provhost::policy::Setup;
use provhost::query::{Backend, Query};
use provhost::{Host, Kind, Project, Result};
use serde_json::{Value as Json, json};

use crate::Case;
use crate::common::installed;
use crate::echo::{ECHO, THING};
use crate::workspace::{Workspace, scrambled};

const STACK: &str = "organization/shop/dev";

pub fn cases() -> Vec<Case> {
    [programs(), stacks()].into_iter().flatten().collect()
}

fn programs() -> Vec<Case> {
    let with_resources = |name, command, library, peer| Case {
        name,
        unit: "resources",
        smallest: 10,
        prepare: |workspace, size| {
            write_program(workspace, size, &format!("pulumi.CustomResource({THING:?}, f'r{{n}}', {{'value': n}})"));
        },
        command,
        library,
        peer,
    };
    vec![
        Case {
            name: "query",
            unit: "invokes",
            smallest: 10,
            prepare: |workspace, size| {
                write_program(workspace, size, &format!("pulumi.runtime.invoke({ECHO:?}, {{'value': n}})"));
            },
            command: "query",
            library: |host, run| query(host)?.start(host, run)?.wait().map(drop),
            peer: Some("pulumi preview"),
        },
        with_resources(
            "capture",
            "capture --out captured.json",
            |host, run| query(host)?.capture(host, run)?.wait().map(drop),
            Some("pulumi preview"),
        ),
        with_resources(
            "plugins required",
            "plugins required",
            |host, run| host.required_plugins(run, &Project::open(".")?, Kind::ALL).map(drop),
            None,
        ),
    ]
}

fn stacks() -> Vec<Case> {
    let with_stack = |name, command, library, peer| Case {
        name,
        unit: "resources",
        smallest: 100,
        prepare: |workspace, size| write_stack(workspace, "dev", size),
        command,
        library,
        peer,
    };
    vec![
        Case {
            name: "stack list",
            unit: "stacks",
            smallest: 10,
            prepare: |workspace, size| (0..size).for_each(|number| write_stack(workspace, &format!("s{number}"), 1)),
            command: "stack list",
            library: |host, _| host.backend(None)?.stacks().map(drop),
            peer: Some("pulumi stack ls --all"),
        },
        with_stack(
            "stack outputs",
            "stack outputs organization/shop/dev",
            |host, _| host.backend(None)?.outputs(STACK).map(drop),
            Some("pulumi stack output --json --stack organization/shop/dev"),
        ),
        with_stack(
            "stack resources",
            "stack resources organization/shop/dev",
            |host, _| host.backend(None)?.resources(STACK).map(drop),
            Some("pulumi stack export --stack organization/shop/dev"),
        ),
        with_stack(
            "analyze",
            "analyze nosy --stack organization/shop/dev",
            |host, run| {
                let resources = host.backend(None)?.resources(STACK)?;
                host.policy_pack(run, "nosy", &Setup::default())?.check(run, &resources).map(drop)
            },
            None,
        ),
    ]
}

fn query(host: &Host) -> Result<Query> {
    let project = Project::open(".")?;
    let stack = host.stack(&project, None)?;
    Ok(Query::new(project, stack))
}

/// Writes a Python program that runs a statement for each number `n` below `count`.
fn write_program(workspace: &Workspace, count: usize, statement: &str) {
    let runtime = json!({"name": "python", "options": {"virtualenv": installed("sdk-3.125")}});
    workspace.write("Pulumi.yaml", json!({"name": "shop", "runtime": runtime}));
    workspace.write("__main__.py", format!("import pulumi\nfor n in range({count}):\n    {statement}\n"));
    workspace.run("pulumi stack init dev");
}

/// Writes a stack that has an output for each of its resources.
fn write_stack(workspace: &Workspace, name: &str, count: usize) {
    let urn = |token: &str, resource: &str| format!("urn:pulumi:{name}::shop::{token}::{resource}");
    let root = urn("pulumi:pulumi:Stack", &format!("shop-{name}"));
    let outputs = Json::from_iter((0..count).map(|number| (format!("r{number}"), scrambled(number))));
    let mut resources = vec![json!({"urn": root, "type": "pulumi:pulumi:Stack", "custom": false, "outputs": outputs})];
    for number in 0..count {
        let values = json!({"value": {"name": format!("{:x}", scrambled(number)), "ports": [80, 443]}});
        resources.push(json!({
            "urn": urn(THING, &format!("r{number}")), "type": THING, "custom": true, "id": number.to_string(),
            "parent": root, "inputs": values, "outputs": values,
        }));
    }
    let checkpoint = json!({"stack": format!("organization/shop/{name}"), "latest": {"resources": resources}});
    workspace.write(&format!(".pulumi/stacks/shop/{name}.json"), json!({"version": 3, "checkpoint": checkpoint}));
    workspace.write(".pulumi/meta.yaml", "version: 1\n");
}
