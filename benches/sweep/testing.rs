//! The commands that test a plugin, and those that record its calls or answer from a recording.

use std::time::Duration;

use provhost::deployment::Deployment;
use provhost::record::Target;
use provhost::store::SqliteStore;
use provhost::testing::{Bench, Compat, Driver, Fuzz, Replay, Scenario, Suite, Verify};
use provhost::{Host, HostBuilder, Result, Run, props};
use serde_json::{Value as Json, json};

use crate::Case;
use crate::echo::{self, ECHO, THING};
use crate::workspace::{PLUGINS, Workspace, read_inputs, scrambled};

const RECORD: &str = "apply main.yaml --state main.db --yes --record calls.log";

pub fn cases() -> Vec<Case> {
    [scenarios(), without_tests(), recordings()].into_iter().flatten().collect()
}

fn scenarios() -> Vec<Case> {
    vec![
        Case {
            name: "test, one long scenario",
            unit: "steps",
            smallest: 30,
            prepare: |workspace, size| {
                workspace.write("chain.yaml", json!({"steps": Vec::from_iter((0..size).map(link_of_chain))}));
            },
            command: "test chain.yaml",
            library: |host, run| driver(host, run).test(&Scenario::open("chain.yaml")?).map(|report| report.assert_passed()),
            peer: None,
        },
        Case {
            name: "test, many scenarios",
            unit: "files",
            smallest: 10,
            prepare: |workspace, size| {
                let steps = json!([{"create": "random_pet", "as": "it"}, {"read": "it"}]);
                (0..size).for_each(|number| workspace.write(&format!("all/{number}.yaml"), json!({"steps": steps})));
            },
            command: "test all",
            library: |host, run| {
                let files = std::fs::read_dir("all").unwrap();
                let scenarios = files.map(|file| Scenario::open(file.unwrap().path())).collect::<Result<Vec<_>>>()?;
                driver(host, run).test_suite(&Suite::new(scenarios))?.iter().for_each(|report| report.assert_passed());
                Ok(())
            },
            peer: None,
        },
    ]
}

fn without_tests() -> Vec<Case> {
    let with_rules = |name, smallest, command, library| Case {
        name,
        unit: "rules",
        smallest,
        prepare: |workspace, size| workspace.write("inputs.json", echo::rules(size, 0)),
        command,
        library,
        peer: None,
    };
    vec![
        with_rules("verify, nested", 100, "verify echo:index:Thing --input inputs.json", |host, run| {
            let verify = Verify::new(Target::of(THING)?, read_inputs("inputs.json"));
            driver(host, run).verify(&verify).map(|report| report.assert_passed())
        }),
        with_rules("fuzz, 50 cases", 10, "fuzz echo:index:Thing --input inputs.json --cases 50 --seed 0", |host, run| {
            let fuzz = Fuzz::new(Target::of(THING)?, read_inputs("inputs.json")).cases(50);
            driver(host, run).fuzz(&fuzz).map(|report| report.assert_passed())
        }),
        with_rules("bench, 20 calls", 100, "bench echo:index:echo --input inputs.json --calls 20", |host, run| {
            let mut bench = Bench::new(ECHO, read_inputs("inputs.json"))?;
            bench.calls = 20;
            bench.duration = Duration::from_secs(600);
            driver(host, run).bench(&bench).map(drop)
        }),
        Case {
            name: "compat",
            unit: "types",
            smallest: 50,
            prepare: |workspace, size| {
                workspace.write("plugins.json", echo::schema(size, 0));
                workspace.write("new.json", echo::schema(size + size / 10, 0));
                workspace.link("new/pulumi-resource-echo", &std::env::current_exe().unwrap());
            },
            command: "compat echo ./new/pulumi-resource-echo --ignore '*' --text",
            library: |host, run| driver(host, run).compat(&Compat::new("echo", "./new/pulumi-resource-echo")?).map(drop),
            peer: None,
        },
    ]
}

fn recordings() -> Vec<Case> {
    let recorded = |name, command, library| Case {
        name,
        unit: "resources",
        smallest: 20,
        prepare: |workspace, size| {
            write_pets(workspace, size);
            workspace.run(&format!("provhost {}", RECORD.replace("main.db", "real.db")));
        },
        command,
        library,
        peer: None,
    };
    vec![
        Case {
            prepare: write_pets,
            ..recorded("apply, and record it", RECORD, |_, _| apply(Host::builder().record_calls("calls.log")))
        },
        recorded("apply, from a recording", "apply main.yaml --state main.db --yes --mock calls.log", |_, _| {
            apply(Host::builder().mock_calls("calls.log"))
        }),
        recorded("replay", "replay calls.log --allow-mutations", |host, run| {
            let replay = Replay::open("calls.log")?.allow_mutations(true);
            driver(host, run).replay(&replay).map(|report| report.assert_passed())
        }),
    ]
}

/// A driver begins runs of its own, so the sweep's has to end first.
fn driver<'a>(host: &'a Host, run: &Run) -> Driver<'a> {
    run.finish();
    Driver::new(host)
}

/// Returns a step that creates a resource from an earlier step's.
fn link_of_chain(number: usize) -> Json {
    let value = if number == 0 { "first".into() } else { format!("${{r{}.id}}", scrambled(number) % number) };
    json!({"create": THING, "as": format!("r{number}"), "inputs": {"value": value}})
}

/// Half of the resources have the same inputs, so only their names tell their calls apart.
fn write_pets(workspace: &Workspace, count: usize) {
    let resource = |number: usize| {
        let prefix = if number.is_multiple_of(2) { "same".into() } else { format!("p{number}") };
        (format!("r{number}"), json!({"type": "random_pet", "inputs": props! { "prefix": prefix }}))
    };
    workspace.write("main.yaml", json!({"version": 1, "resources": Json::from_iter((0..count).map(resource))}));
}

fn apply(builder: HostBuilder) -> Result<()> {
    let host = builder.plugin_dir(PLUGINS).build()?;
    let run = host.begin()?;
    Deployment::from_file("main.yaml")?.plan(&host, &run, &SqliteStore::open("main.db")?)?.apply(&run).map(drop)
}
