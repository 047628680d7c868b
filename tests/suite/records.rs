//! The `--state` record stays truthful, whatever happens to the command.

use std::fs;

use provhost::record::Record;
use provhost::{Value, props};
use rustix::process::Signal;
use serde_json::json;

use crate::support::*;

const CREATE: &str = "create fake:index:Thing --state r.json";

fn ids(lab: &Lab, method: &str) -> Vec<serde_json::Value> {
    lab.calls(method).iter().map(|call| call["id"].clone()).collect()
}

/// The region that the provider had at each call of a method.
fn regions(lab: &Lab, method: &str) -> Vec<serde_json::Value> {
    let configured = |pid| lab.calls("Configure").into_iter().find(|call| call["pid"] == pid).unwrap();
    lab.calls(method).iter().map(|call| configured(call["pid"].clone())["properties"]["region"].clone()).collect()
}

#[test]
fn a_record_has_what_it_takes_to_reach_its_resource_from_anywhere() {
    let lab = Lab::with("boot:show-env=PWD Check:with={\"default\":1}");
    let id = lab.cli(&format!("{CREATE} a=1 --config region=north --name web")).json()["id"].clone();
    assert_eq!(crate::fs::mode(&lab, "r.json"), 0o600);
    assert_eq!(lab.calls("Create")[0]["name"], "web");
    assert_eq!(
        (&lab.stored("r.json")["inputs"], &lab.stored("r.json")["checked_inputs"]),
        (&json!({"a": "1"}), &json!({"a": "1", "default": 1}))
    );

    lab.write("elsewhere/keep", "");
    std::os::unix::fs::symlink("../r.json", lab.path("elsewhere/link.json")).unwrap();
    let ran =
        Running::start(lab.command("update b=2 --state link.json").current_dir(lab.path("elsewhere")), "").finish();
    assert_eq!(ran.json(), json!({"id": id, "outputs": {"a": "1", "b": "2", "default": 1}}));
    assert_eq!(ran.stderr, format!("fake: PWD={}", lab.text("")));
    assert_eq!(lab.calls("Configure")[1]["properties"], json!({"region": "north"}));
    assert_eq!(lab.stored("r.json")["inputs"], json!({"a": "1", "b": "2"}));
    assert_eq!(fs::read_dir(lab.path("elsewhere")).unwrap().count(), 2);
}

#[test]
fn nothing_is_made_unless_its_record_can_be_written() {
    let lab = Lab::with("");
    lab.write("r.json", "someone else's");
    lab.cli(CREATE).fails(1, &["r.json", "already exists"]);
    lab.cli("import fake:index:Thing id --state r.json").fails(1, &["r.json"]);
    lab.cli("create fake:index:Thing --state no/folder.json").fails(1, &["no/folder.json"]);
    lab.cli("create fake:index:Thing --state plugins").fails(1, &["not a regular file"]);
    assert_eq!((lab.read("r.json"), lab.calls("Create").len()), ("someone else's".into(), 0));
}

#[test]
fn a_create_that_certainly_made_nothing_leaves_no_record() {
    let lab = Lab::with("");
    for inputs in ["do=Check:refuse=x", "do=Create:fail=3", "do=Create:fail=12", "n:=9007199254740993"] {
        lab.cli(&format!("{CREATE} {inputs}")).fails(1, &[]);
        let names: Vec<_> = fs::read_dir(lab.path("")).unwrap().map(|entry| entry.unwrap().file_name()).collect();
        assert!(names.iter().all(|name| !name.to_string_lossy().contains("r.json")), "{inputs}: {names:?}");
    }
}

#[test]
fn a_crash_leaves_evidence_that_the_next_command_explains_and_import_settles() {
    let lab = Lab::with("Create:say Create:hang");
    let command = lab.spawn(&format!("{CREATE} a=1 --config region=north"));
    command.heard("in Create");
    lab.cli("read --state r.json").fails(1, &["another command is using it"]);
    command.signal(Signal::KILL);
    command.finish();

    for words in [CREATE, "read --state r.json", "update --state r.json", "delete --state r.json"] {
        lab.cli(words).fails(1, &["a create did not finish", "import"]);
    }
    assert_eq!(lab.cli("import fake:index:Thing found-it --state r.json").json()["id"], "found-it");
    let stored = lab.stored("r.json");
    assert_eq!(
        (&stored["inputs"], &stored["config"], stored.get("pending")),
        (&json!({"a": "1"}), &json!({"region": "north"}), None)
    );
}

#[test]
fn a_create_of_unknown_effect_stays_pending() {
    for script in ["Create:fail=13", "Create:exit=1"] {
        let lab = Lab::with(script);
        lab.cli(CREATE).fails(1, &["its resource may exist"]);
        assert_eq!(lab.stored("r.json")["pending"], json!({"operation": "create", "inputs": {}, "config": {}}));
    }
}

#[test]
fn a_partly_created_resource_is_kept_tainted_and_replaced() {
    let lab = Lab::with("Create:fail=2 Create:partial");
    lab.cli(&format!("{CREATE} a=1")).fails(1, &["never became healthy", "only partly created"]);
    assert_eq!((&lab.stored("r.json")["id"], &lab.stored("r.json")["tainted"]), (&json!("half-made"), &json!(true)));

    lab.install("fake", "Create:id=whole");
    assert_eq!(lab.cli("diff --state r.json").json()["replace"], true);
    lab.cli("update --state r.json").fails(1, &["only partly created", "--replace"]);
    assert_eq!(lab.cli("update --replace --state r.json").json()["id"], "whole");
    assert_eq!((ids(&lab, "Delete"), &lab.stored("r.json")["tainted"]), (vec![json!("half-made")], &json!(false)));
}

#[test]
fn an_update_that_failed_is_sent_again_even_with_the_old_inputs() {
    let lab = Lab::with("");
    lab.cli(&format!("{CREATE} a=1")).succeeds();
    let before = lab.read("r.json");
    lab.cli("update a=2 do=Update:fail=3 --state r.json").fails(1, &[]);
    assert_eq!(lab.read("r.json"), before);

    lab.cli("update a=2 do=Update:fail=2~Update:partial --state r.json").fails(1, &["an update did not finish"]);
    assert_eq!(
        (&lab.stored("r.json")["outputs"]["a"], &lab.stored("r.json")["inputs"]),
        (&json!("2"), &json!({"a": "1"}))
    );
    let ran = lab.cli("update --state r.json");
    assert_eq!((&ran.json()["outputs"], lab.stored("r.json").get("pending")), (&json!({"a": "1"}), None));
    assert_has(ran.stderr, &["an update did not finish"]);
}

#[test]
fn a_replacement_holds_both_resources_until_the_old_one_is_deleted() {
    let lab = Lab::with("Diff:replace=zone Create:id=$zone Delete:fail=9");
    lab.cli(&format!("{CREATE} zone=old")).succeeds();
    lab.cli("update zone=new --state r.json").fails(1, &["zone changed", "--replace"]);
    assert_eq!(
        lab.cli("update zone=new --replace --preview --state r.json").json(),
        json!({"id": "[unknown]", "outputs": {"zone": "new"}})
    );
    assert_eq!(lab.calls("Create").len(), 1);

    lab.cli("update zone=new --replace --state r.json").fails(1, &["tries again"]);
    assert_eq!(lab.calls("Check").last().unwrap()["olds"], json!({}), "the new one must not inherit a generated name");
    assert_eq!(
        (&lab.stored("r.json")["id"], &lab.stored("r.json")["replaced"][0]["id"]),
        (&json!("new"), &json!("old"))
    );
    fs::copy(lab.path("r.json"), lab.path("twin.json")).unwrap();

    lab.install("fake", "");
    lab.cli("update --state r.json").succeeds();
    assert_eq!(lab.stored("r.json").get("replaced"), None);
    lab.cli("delete --state twin.json").succeeds();
    assert_eq!(ids(&lab, "Delete"), ["old", "old", "new", "old"]);
}

#[test]
fn a_replacement_that_fails_loses_neither_the_old_resource_nor_the_inputs() {
    let lab = Lab::with("Diff:replace=zone Create:id=$zone");
    lab.cli(&format!("{CREATE} zone=old keep=me")).succeeds();
    lab.cli("update zone=new do=Create:fail=13 --replace --state r.json").fails(1, &["a second resource may exist"]);
    lab.cli("delete --state r.json").fails(1, &["a second resource may exist"]);
    assert_eq!(lab.cli("read --state r.json").json()["id"], "old");

    lab.cli("update zone=new do=Create:fail=3~Diff:delete-first --replace --state r.json")
        .fails(1, &["the old resource is deleted"]);
    assert_eq!((ids(&lab, "Delete"), &lab.stored("r.json")["id"]), (vec![json!("old")], &json!(null)));
    assert_eq!(
        lab.cli("update zone=new --replace --state r.json").json(),
        json!({"id": "new", "outputs": {"keep": "me", "zone": "new"}})
    );
}

#[test]
fn a_resource_that_a_change_of_configuration_replaces_is_deleted_under_the_old_one() {
    let lab = Lab::with("DiffConfig:replace=region");
    lab.cli(&format!("{CREATE} --config region=north --config token=one")).succeeds();
    lab.cli("update --config token=two --state r.json").succeeds();
    lab.cli("read --config token=three --state r.json").succeeds();
    for verb in ["read", "delete"] {
        lab.cli(&format!("{verb} --config region=south --state r.json")).fails(1, &["with another region"]);
    }
    assert_eq!(lab.stored("r.json")["config"], json!({"region": "north", "token": "two"}));

    lab.cli("update --config region=south --state r.json").fails(1, &["the provider's region changed"]);
    lab.cli("update --config region=south --replace --state r.json").succeeds();
    let region_of = |method| regions(&lab, method).pop().unwrap();
    assert_eq!(
        [region_of("Create"), region_of("Delete"), lab.stored("r.json")["config"]["region"].clone()],
        ["south", "north", "south"]
    );
}

#[test]
fn a_leftover_is_deleted_where_it_was_made_whatever_the_configuration_has_become() {
    let moves = "Diff:replace=zone DiffConfig:replace=region";
    let lab = Lab::with(&format!("{moves} Delete:fail=9"));
    lab.cli(&format!("{CREATE} zone=a --config region=north")).succeeds();
    lab.cli("update zone=b --replace --state r.json").fails(1, &["tries again"]);
    assert_has(&lab.cli("read --state r.json").succeeds().stderr, &["still holds a resource that was replaced"]);

    lab.install("fake", &format!("{moves} Create:fail=13"));
    lab.cli("update --config region=south --replace --state r.json").fails(1, &["a second resource may exist"]);
    lab.cli("import fake:index:Thing southern --state r.json").succeeds();
    assert_eq!(regions(&lab, "Read").pop().unwrap(), "south");
    lab.cli("delete --state r.json").succeeds();
    assert_eq!(regions(&lab, "Delete"), ["north", "north", "south", "north"]);
}

#[test]
fn a_replacement_with_the_old_ones_id_is_not_deleted_in_its_stead() {
    let lab = Lab::with("Diff:replace=zone DiffConfig:replace=region Create:id=same Read:gone");
    lab.cli(&format!("{CREATE} zone=a --config region=north")).succeeds();
    assert_has(&lab.cli("update zone=b --replace --state r.json").succeeds().stderr, &["has the old one's id"]);
    assert_eq!((lab.calls("Delete").len(), lab.stored("r.json").get("replaced")), (0, None));

    lab.cli("update --config region=North --replace --state r.json").fails(1, &["removed the new one too"]);
    assert!(lab.stored("r.json")["id"].is_null());
}

#[test]
fn a_failure_that_says_nothing_of_the_state_keeps_it_and_a_failed_override_is_not_stored() {
    let lab = Lab::with("Update:fail=2 Update:partial Update:raw=");
    lab.cli(&format!("{CREATE} a=1")).succeeds();
    lab.cli("update a=2 --state r.json").fails(1, &[]);
    assert_eq!(lab.stored("r.json")["outputs"], json!({"a": "1"}));

    let before = lab.read("r.json");
    lab.cli("delete --provider fs --state r.json").fails(1, &["cannot be used here"]);
    assert_eq!(lab.read("r.json"), before);
}

#[test]
fn a_pending_replacement_of_a_resource_that_has_vanished_can_be_got_rid_of() {
    let lab = Lab::with("Diff:replace=zone Read:gone");
    lab.cli(&format!("{CREATE} zone=a")).succeeds();
    lab.cli("update zone=b do=Create:fail=13 --replace --state r.json").fails(1, &[]);
    lab.cli("read --state r.json").fails(1, &["is gone"]);
    lab.cli("delete --state r.json").succeeds();
}

#[test]
fn what_the_provider_calls_secret_is_stored_as_one() {
    use crate::protocol::{SECRET, SIGNATURE};
    let secret = |key| format!(r#"with={{"{key}":{{"{SIGNATURE}":"{SECRET}","value":"from-{key}"}}}}"#);
    let lab =
        Lab::with(&format!("CheckConfig:{} Check:{} Create:{}", secret("token"), secret("checked"), secret("made")));
    lab.cli(&format!("{CREATE} checked=from-checked made=from-made --config token=from-token")).succeeds();
    let stored = lab.stored("r.json");
    assert_eq!(
        [&stored["config"]["token"], &stored["inputs"]["checked"], &stored["inputs"]["made"]]
            .map(|value| &value[SIGNATURE]),
        [SECRET; 3]
    );
}

#[test]
fn a_vanished_resource_or_a_failed_delete_keeps_the_record() {
    let lab = Lab::with("Read:gone Delete:fail=13");
    lab.cli(CREATE).succeeds();
    let mut expected = lab.stored("r.json");
    lab.cli("read --state r.json").fails(1, &["is gone"]);
    expected["gone"] = true.into();
    assert_eq!(lab.stored("r.json"), expected);
    lab.cli("import fake:index:Thing nope --state other.json").fails(1, &["there is no fake:index:Thing"]);
    lab.cli("delete --state r.json").fails(1, &["a delete did not finish"]);

    lab.install("fake", "");
    lab.cli("delete --state r.json").succeeds();
    assert!(!lab.path("r.json").exists() && !lab.path("other.json").exists());
}

#[test]
fn a_resource_whose_record_cannot_be_finished_is_saved_elsewhere() {
    let lab = Lab::with("Create:say Create:await-file=go Create:id=precious");
    lab.write("records/keep", "");
    let command = lab.spawn("create fake:index:Thing --state records/r.json");
    command.heard("in Create");
    fs::remove_dir_all(lab.path("records")).unwrap();
    lab.write("go", "");
    let copy = command.heard("what it should hold is in ");
    command.finish().fails(1, &["cannot write the record"]);
    assert_eq!(lab.cli(&format!("read --state {copy}")).json()["id"], "precious");
}

#[test]
fn secrets_are_encrypted_under_a_passphrase() {
    let lab = Lab::with("Create:id=$key");
    let right = ("PULUMI_CONFIG_PASSPHRASE", "open sesame");
    lab.cli_with(right, &format!("{CREATE} --secret key=hunter2 --secret-config token=t0ken")).succeeds();
    ["hunter2", "t0ken"].into_iter().for_each(|secret| assert_lacks(lab.read("r.json"), secret));
    lab.cli("read --state r.json").fails(1, &["set PULUMI_CONFIG_PASSPHRASE"]);
    lab.cli_with(("PULUMI_CONFIG_PASSPHRASE", ""), "read --state r.json").fails(1, &["the passphrase is wrong"]);

    lab.write("passphrase", "open sesame\r\n");
    let ran = lab.cli_with(("PULUMI_CONFIG_PASSPHRASE_FILE", "passphrase"), "read --state r.json --show-secrets");
    assert_eq!(ran.json(), json!({"id": "hunter2", "outputs": {"key": "hunter2"}}));
    assert_lacks(lab.read("r.json"), "hunter2");
}

#[test]
fn a_file_that_is_no_record_of_ours_is_refused_and_left_as_it_is() {
    let lab = Lab::with("");
    let cases = [
        (r#"{"version": 2, "shape": "new"}"#, "newer provhost"),
        ("[]", "not a resource record"),
        ("{\"ver", "damaged"),
        ("", "damaged"),
    ];
    for (text, reason) in cases {
        lab.write("r.json", text);
        lab.cli("delete --state r.json").fails(1, &["r.json", reason]);
        assert_eq!(lab.read("r.json"), text);
    }
    lab.cli("read --state absent.json").fails(1, &["no such record"]);
}

/// Users have files like this one. It is never edited: a new format gets a new file beside it.
#[test]
fn format_version_1_opens_whole() {
    let (lab, text) = (Lab::new(), include_str!("record-v1.json"));
    let host = lab.builder().env("PULUMI_CONFIG_PASSPHRASE", "fixture").build().unwrap();
    lab.write("r.json", format!("\u{FEFF}{}", text.replace('\n', "\r\n")));
    let record = Record::open(&host, lab.path("r.json")).unwrap();
    let resource = record.resource().unwrap();
    assert_eq!((resource.id.as_str(), resource.urn.name(), &resource.private[..]), ("new", "web", &[1, 2, 3][..]));
    assert_eq!(record.inputs(), &props! { "key": Value::secret("hunter2"), "wide": u128::MAX });
    assert_eq!(
        (&resource.inputs, &resource.outputs),
        (&props! { "checked": true }, &props! { "ratio": f64::INFINITY, "size": 1.5 })
    );
    assert!(record.is_tainted());
    assert!(
        matches!(record.pending(), Some(provhost::record::Pending::Update { inputs, .. }) if *inputs == props! { "a": 1 })
    );
    assert_eq!(record.replaced().map(|old| old.id.as_str()).collect::<Vec<_>>(), ["old"]);
    assert_eq!(record.config().values, props! { "region": "south" });
    assert_eq!(record.config().parameters, Some(provhost::provider::Parameters::Args(vec!["spec.yaml".into()])));
}

#[test]
fn a_command_that_is_killed_at_any_moment_leaves_a_truthful_record() {
    let (lab, mut random) = (Lab::new(), fastrand::Rng::with_seed(1));
    let create = "create fs:index:File path=note content=one --state";
    let began = std::time::Instant::now();
    lab.cli(&format!("{create} timed")).succeeds();
    let whole = began.elapsed();
    for round in 0..60 {
        let (state, updates) = (format!("r{round}"), round % 2 == 1);
        let _ = std::fs::remove_file(lab.path("note"));
        let words = if updates { "update content=two --state" } else { create };
        updates.then(|| lab.cli(&format!("{create} {state}")).succeeds().status);
        let running = lab.spawn(&format!("{words} {state}"));
        std::thread::sleep(whole.mul_f64(random.f64()));
        running.signal(rustix::process::Signal::KILL);
        running.finish();

        let content = std::fs::read_to_string(lab.path("note")).ok();
        if !lab.path(&state).exists() {
            assert!(!updates && content.is_none(), "round {round} lost a resource");
            continue;
        }
        // The lock may outlive the command by a moment, in a child that had yet to start its program.
        let host = lab.host();
        eventually("the record opens", || provhost::record::Record::open(&host, lab.path(&state)).is_ok());
        let record = lab.stored(&state);
        assert!(
            record["pending"].is_object() || record["outputs"]["content"].as_str() == content.as_deref(),
            "{record}"
        );
    }
}
