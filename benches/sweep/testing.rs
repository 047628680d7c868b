//! The commands that test a plugin, and those that record its calls or answer from a recording.

use std::thread;
use std::time::Duration;

use provhost::deployment::Deployment;
use provhost::record::Target;
use provhost::store::SqliteStore;
use provhost::testing::{Bench, Compat, Driver, Fuzz, Replay, Scenario, Suite, Verify};
use provhost::{Host, HostBuilder, Result, props};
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
            library: |host, _| {
                drive(host, |driver| driver.test(&Scenario::open("chain.yaml")?)).map(|report| report.assert_passed())
            },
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
            library: |host, _| {
                let files = std::fs::read_dir("all").unwrap();
                let scenarios = files.map(|file| Scenario::open(file.unwrap().path())).collect::<Result<Vec<_>>>()?;
                drive(host, |driver| driver.test_suite(&Suite::new(scenarios)))?
                    .iter()
                    .for_each(|report| report.assert_passed());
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
        with_rules("verify, nested", 100, "verify echo:index:Thing --input inputs.json", |host, _| {
            let verify = Verify::new(Target::of(THING)?, read_inputs("inputs.json"));
            drive(host, |driver| driver.verify(&verify)).map(|report| report.assert_passed())
        }),
        with_rules("fuzz, 50 cases", 10, "fuzz echo:index:Thing --input inputs.json --cases 50 --seed 0", |host, _| {
            let fuzz = Fuzz::new(Target::of(THING)?, read_inputs("inputs.json")).cases(50);
            drive(host, |driver| driver.fuzz(&fuzz)).map(|report| report.assert_passed())
        }),
        with_rules("bench, 20 calls", 100, "bench echo:index:echo --input inputs.json --calls 20", |host, _| {
            let mut bench = Bench::new(ECHO, read_inputs("inputs.json"))?;
            bench.calls = 20;
            bench.duration = Duration::from_secs(600);
            drive(host, |driver| driver.bench(&bench)).map(drop)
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
            library: |host, _| {
                drive(host, |driver| driver.compat(&Compat::new("echo", "./new/pulumi-resource-echo")?)).map(drop)
            },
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
        recorded("replay", "replay calls.log --allow-mutations", |host, _| {
            let replay = Replay::open("calls.log")?.allow_mutations(true);
            drive(host, |driver| driver.replay(&replay)).map(|report| report.assert_passed())
        }),
    ]
}

/// A driver needs a thread that has no run open, and the sweep's has one.
fn drive<T: Send>(host: &Host, work: impl FnOnce(Driver<'_>) -> Result<T> + Send) -> Result<T> {
    thread::scope(|scope| scope.spawn(|| work(Driver::new(host))).join().unwrap())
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
    Deployment::open("main.yaml")?.plan(&host, &run, &SqliteStore::open("main.db")?)?.apply(&run).map(drop)
}
