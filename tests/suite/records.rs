//! Records of Pulumi providers whose answers are scripted, and whose Read only repeats what it is given. `lifecycle/` has
//! what holds in both ecosystems.

use std::fs;

use provhost::record::Record;
use provhost::{Value, props};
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
    assert_eq!((&ran.json()["id"], &ran.json()["outputs"]), (&id, &json!({"a": "1", "b": "2", "default": 1})));
    assert_eq!(ran.stderr, format!("fake: PWD={}", lab.text("")));
    assert_eq!(lab.calls("Configure")[1]["properties"], json!({"region": "north"}));
    assert_eq!(lab.stored("r.json")["inputs"], json!({"a": "1", "b": "2"}));
    assert_eq!(fs::read_dir(lab.path("elsewhere")).unwrap().count(), 2);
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
fn a_create_of_unknown_effect_stays_pending() {
    for script in ["Create:fail=13", "Create:exit=1"] {
        let lab = Lab::with(script);
        lab.cli(CREATE).fails(1, &["its resource may exist"]);
        assert_eq!(
            lab.stored("r.json")["pending"],
            json!({"operation": "create", "inputs": {}, "checked_inputs": {}, "config": {}})
        );
    }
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
    let preview = lab.cli("update zone=new --replace --preview --state r.json").json();
    assert_eq!((&preview["id"], &preview["outputs"]), (&json!("[unknown]"), &json!({"zone": "new"})));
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
    lab.cli("delete --state r.json").fails(1, &["a create did not finish"]);
    assert_eq!(lab.cli("forget --pending --state r.json").json()["id"], "old");

    lab.cli("update zone=new do=Create:fail=3~Diff:delete-first --replace --state r.json")
        .fails(1, &["the old resource is deleted"]);
    assert_eq!((ids(&lab, "Delete"), &lab.stored("r.json")["id"]), (vec![json!("old")], &json!(null)));
    let made = lab.cli("update zone=new --state r.json").json();
    assert_eq!((&made["id"], &made["outputs"]), (&json!("new"), &json!({"keep": "me", "zone": "new"})));
}

#[test]
fn a_leftover_is_deleted_where_it_was_made_whatever_the_configuration_has_become() {
    let moves = "Diff:replace=zone DiffConfig:replace=region";
    let lab = Lab::with(&format!("{moves} Delete:fail=9"));
    lab.cli(&format!("{CREATE} zone=a --config region=north")).succeeds();
    lab.cli("update zone=b --replace --state r.json").fails(1, &["tries again"]);
    assert_has(&lab.cli("read --state r.json").succeeds().stderr, &["still holds a resource that was replaced"]);

    lab.install("fake", &format!("{moves} Create:fail=13"));
    lab.cli("update --config region=south --reconfigure --replace --state r.json")
        .fails(1, &["a second resource may exist"]);
    lab.cli("import fake:index:Thing southern --state r.json").succeeds();
    assert_eq!(regions(&lab, "Read").pop().unwrap(), "south");
    lab.cli("delete --state r.json").succeeds();
    assert_eq!(regions(&lab, "Delete"), ["north", "north", "south", "north"]);
}

#[test]
fn a_replacement_with_the_old_ones_id_is_not_deleted_in_its_stead() {
    let lab = Lab::with("Diff:replace=zone DiffConfig:replace=region Create:id=same");
    lab.cli(&format!("{CREATE} zone=a --config region=north")).succeeds();
    assert_has(&lab.cli("update zone=b --replace --state r.json").succeeds().stderr, &["has the old one's id"]);
    assert_eq!((lab.calls("Delete").len(), lab.stored("r.json").get("replaced")), (0, None));

    // The provider calls the two regions different, and yet the new resource goes with the old.
    lab.cli("update do=Read:gone --config region=North --reconfigure --replace --state r.json")
        .fails(1, &["removed the new one too"]);
    assert_eq!(lab.stored("r.json")["gone"], true);
}

#[test]
fn placeholder_ids_never_count_as_the_same_resource() {
    for id in ["missing%20ID", "-", "none"] {
        let lab = Lab::with(&format!("Diff:replace=zone Create:id={id}"));
        lab.cli(&format!("{CREATE} zone=old")).succeeds();
        lab.cli("update zone=new --replace --state r.json").succeeds();
        let deleted: Vec<_> = lab.calls("Delete").iter().map(|call| call["properties"]["zone"].clone()).collect();
        assert_eq!(deleted, ["old"], "{id}");
    }
}

#[test]
fn an_answer_with_no_outputs_does_not_erase_them() {
    let lab = Lab::with(r#"Create:with={"made":"1"} Read:raw="#);
    lab.cli(&format!("{CREATE} __provider=first")).succeeds();
    // As Python's dynamic provider answers when the user's class has no `update`.
    lab.cli("update __provider=second --state r.json").succeeds();
    lab.cli("delete --state r.json").succeeds();
    assert_eq!(lab.calls("Delete")[0]["properties"], json!({"__provider": "second", "made": "1"}));
}

#[test]
fn a_provider_with_no_read_is_updated_all_the_same() {
    let lab = Lab::with("Read:fail=12");
    lab.cli(&format!("{CREATE} a=1")).succeeds();
    assert_eq!(lab.cli("update a=2 --state r.json").json()["outputs"], json!({"a": "2"}));
    lab.cli("read --state r.json").fails(1, &["not implemented"]);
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
    let lab = Lab::with("Diff:replace=zone");
    lab.cli(&format!("{CREATE} zone=a")).succeeds();
    lab.cli("update zone=b do=Create:fail=13 --replace --state r.json").fails(1, &[]);
    lab.install("fake", "Read:gone");
    lab.cli("read --state r.json").fails(1, &["is gone"]);
    lab.cli("delete --state r.json").fails(1, &["a create did not finish"]);
    lab.cli("forget --pending --state r.json").succeeds();
    lab.cli("delete --state r.json").succeeds();
}

#[test]
fn what_the_provider_calls_secret_is_stored_as_one() {
    use crate::protocol::{SECRET, SIGNATURE};
    let secret = |key| format!(r#"with={{"{key}":{{"{SIGNATURE}":"{SECRET}","value":"from-{key}"}}}}"#);
    let lab =
        Lab::with(&format!("CheckConfig:{} Check:{} Create:{}", secret("token"), secret("checked"), secret("made")));
    lab.cli(&format!("{CREATE} checked=from-checked made=from-made --config token=from-token --no-encryption"))
        .succeeds();
    let stored = lab.stored("r.json");
    assert_eq!(
        [&stored["config"]["value"]["token"], &stored["inputs"]["checked"], &stored["inputs"]["made"]]
            .map(|value| &value[SIGNATURE]),
        [SECRET; 3]
    );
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
    assert_eq!(ran.json(), json!({"id": "hunter2", "outputs": {"key": "hunter2"}, "drift": []}));
    assert_lacks(lab.read("r.json"), "hunter2");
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
