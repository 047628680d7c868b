//! `--record`, `--mock`, `replay` and `--trace` for a resource of each ecosystem.

use std::sync::Arc;

use provhost::record::Record;
use provhost::{Resource, TracedCall, Value, Via, props};
use serde_json::json;

use super::world::*;
use crate::support::*;

in_both_ecosystems!(
    the_mock_answers_as_the_provider_did_and_starts_nothing,
    a_call_that_was_not_recorded_shows_the_nearest_and_no_secret,
    mocked_state_and_real_state_never_meet,
    a_failure_is_mocked_with_its_partial_state,
    one_host_gets_the_answers_to_a_repeated_request_in_order,
    a_mocked_deployment_runs_no_provisioner,
    a_replay_needs_the_configuration_that_the_log_lacks,
    a_trace_has_each_call_and_its_outcome,
);

fn mocked(world: &World, words: &str) -> Ran {
    world.cli(&format!("{} --state mocked.json --mock log", words.replace("TYPE", world.token)))
}

fn the_mock_answers_as_the_provider_did_and_starts_nothing(world: World) {
    let commands = [
        "create TYPE name=a --secret zone=hunter2 --secret size:=7 --config region=faraway",
        "diff",
        "update --secret size:=8",
        "read",
        "delete",
    ];
    let real = commands.map(|words| world.run(&format!("{words} --record log")).json());
    for secret in ["hunter2", r#""size":7"#, r#""size":8"#, "faraway"] {
        assert_lacks(world.read("log"), secret);
    }
    world.write("journal", "");
    // A test need not have the real secrets, nor the real configuration.
    let others = commands.map(|words| words.replace("hunter2", "dummy1").replace("faraway", "nowhere"));
    assert_eq!(others.map(|words| mocked(&world, &words).json()), real);
    assert_eq!(world.methods(), NONE);
}

fn a_call_that_was_not_recorded_shows_the_nearest_and_no_secret(world: World) {
    world.run("create TYPE name=a --secret zone=hunter2 --record log --show-secrets").succeeds();
    world.run("diff --record log --show-secrets").succeeds();
    let ran = mocked(&world, "create TYPE name=b --secret zone=hunter3");
    ran.fails(
        1,
        &["is not in the recording log; the nearest is in line", r#".name: recorded "a", sent "b""#, ".zone: a secret"],
    );
    assert_lacks(ran.stderr, "hunter");
    assert!(!world.path("mocked.json").exists());

    mocked(&world, "create TYPE name=a --secret zone=hunter2").succeeds();
    mocked(&world, "delete").fails(1, &["is not in the recording log; the nearest is"]);
    assert_eq!(world.stored("mocked.json")["pending"], json!(null));
    world
        .cli("create fs:index:File path=a content=b --state f.json --mock log")
        .fails(1, &["has no call to fs, only to"]);
}

fn mocked_state_and_real_state_never_meet(world: World) {
    world.run("create TYPE name=a --record log").succeeds();
    world.write("copy.json", world.read("r.json"));
    world.cli("delete --state copy.json --record log").succeeds();
    mocked(&world, "create TYPE name=a").succeeds();
    let before = [world.read("r.json"), world.read("mocked.json")];
    world.write("journal", "");
    for words in ["delete", "forget", "update name=b", "read", "show"] {
        world.run(&format!("{words} --mock log")).fails(1, &["it is real, and a mocked run must not change it"]);
        world.cli(&format!("{words} --state mocked.json")).fails(1, &["it was written under a mock"]);
    }
    world.run("create TYPE name=a --mock log").fails(1, &["r.json"]);
    assert_eq!([world.read("r.json"), world.read("mocked.json")], before);

    // A deployment may store nothing but its outputs.
    world.write("main.yaml", "version: 1\noutputs: {word: real}");
    world.cli("apply main.yaml --yes --state real.db").succeeds();
    world.cli("destroy --yes --state real.db --mock log").fails(1, &["it is real"]);
    assert_eq!(world.methods(), NONE);

    let real = world.builder().no_encryption().build().unwrap();
    let mock = world.builder().no_encryption().mock_calls(world.path("log")).build().unwrap();
    let resource = Resource::new(world.token, "1", props! {});
    assert_has(real.unseal::<Resource>(&mock.seal(&resource).unwrap()).unwrap_err(), &["written under a mock"]);
    assert_has(mock.unseal::<Resource>(&real.seal(&resource).unwrap()).unwrap_err(), &["it is real"]);
    world.run("read --mock log --record other").fails(2, &["cannot be used with"]);
}

fn a_failure_is_mocked_with_its_partial_state(world: World) {
    world.follow("Create:fail=2 Create:partial Create:message=halfway");
    let create = "create TYPE name=a --secret zone=hunter2";
    world.run(&format!("{create} --record log")).fails(1, &["halfway"]);
    assert_lacks(world.read("log"), "hunter2");
    mocked(&world, create).fails(1, &["halfway"]);
    let [real, mock] = ["r.json", "mocked.json"].map(|name| world.stored(name));
    assert!(real["id"].is_string());
    for field in ["id", "tainted", "incomplete"] {
        assert_eq!(real[field], mock[field], "{field}");
    }
}

fn one_host_gets_the_answers_to_a_repeated_request_in_order(world: World) {
    let sizes_seen = |builder: provhost::HostBuilder, name: &str, drift: &dyn Fn(&str, &str)| {
        let host = builder.build().unwrap();
        let run = host.begin().unwrap();
        let record =
            Record::create(&host, &run, world.path(name), world.target(), props! { "name": "a", "size": "1" }).unwrap();
        let resource = record.resource().unwrap();
        let provider = host.shared_provider(world.target().provider, props! {}).unwrap();
        let sizes = ["2", "3", "4"].map(|size| {
            drift(&resource.id, size);
            provider.read(&run, resource).unwrap().unwrap().outputs["size"].clone()
        });
        (sizes, provider.info().via.clone())
    };
    let drift = |id: &str, size: &str| {
        let mut object = world.cloud()[id].take();
        object["size"] = size.into();
        world.put(id, object);
    };
    let (real, _) = sizes_seen(world.builder().record_calls(world.path("log")), "r.json", &drift);
    assert_eq!(real, ["2", "3", "4"].map(Value::from));
    assert_eq!(sizes_seen(world.builder().mock_calls(world.path("log")), "m.json", &|_, _| {}), (real, Via::Mocked));
}

fn a_mocked_deployment_runs_no_provisioner(world: World) {
    let steps = json!([{"provision": "local-exec", "inputs": {"command": "echo ran >> marker"}}]);
    let resource = json!({"type": world.token, "inputs": {"name": "a"}, "provisioners": steps});
    world.write("main.yaml", json!({"version": 1, "resources": {"it": resource}}).to_string());
    world.cli("apply main.yaml --yes --state real.db --record log").succeeds();
    let ran = world.cli("apply main.yaml --yes --state mocked.db --mock log");
    assert_has(&ran.succeeds().stderr, &["local-exec: skipped, because the providers are mocked"]);
    assert_eq!(world.read("marker"), "ran\n");
    world.cli("destroy --yes --state real.db --mock log").fails(1, &["it is real"]);
    world.cli("destroy --yes --state mocked.db").fails(1, &["written under a mock"]);
    assert_eq!(world.mutations(), ["Create"]);
}

fn a_replay_needs_the_configuration_that_the_log_lacks(world: World) {
    world.follow("Create:id=first");
    world.run("create TYPE name=a --config region=east --record log").succeeds();
    let ran = world.cli("replay log --allow-mutations");
    assert_has(&ran.fails(1, &[]).stdout, &["its configuration is redacted; give region with --config"]);
    assert_eq!(world.mutations(), ["Create"]);
    world.cli("replay log --config region=west").fails(1, &["--allow-mutations"]);
    world.cli("replay log --allow-mutations --config region=west").succeeds();
    assert_eq!(world.region("west").as_object().unwrap().len(), 1);
}

fn a_trace_has_each_call_and_its_outcome(world: World) {
    world.follow("Create:fail=3 Create:message=$zone");
    let (method, outcome) =
        if world.is_terraform() { ("ApplyResourceChange", "failed") } else { ("Create", "InvalidArgument") };
    let ran = world.run("create TYPE name=a --secret zone=hunter2 --trace --quiet");
    let line = format!(r"(?m)^trace: fake {method} {} [0-9.]+.?s {outcome}$", world.token);
    assert!(regex::Regex::new(&line).unwrap().is_match(&ran.fails(1, &[]).stderr), "{}", ran.stderr);
    assert_lacks(ran.stderr, "hunter2");

    // A callback that panics does not lose the resource.
    world.follow("");
    let calls = Arc::new(Seen::<TracedCall>::default());
    let seen = calls.clone();
    let listener = move |call: &TracedCall| {
        seen.push(call.clone());
        assert_ne!(call.method, method);
    };
    let host = world.builder().on_call(listener).build().unwrap();
    Record::create(&host, &host.begin().unwrap(), world.path("s.json"), world.target(), props! { "name": "a" })
        .unwrap();
    let create = calls.wait(|call| (call.method == method).then(|| call.clone()));
    assert_eq!((create.token.as_deref(), create.failure), (Some(world.token), None));
}
