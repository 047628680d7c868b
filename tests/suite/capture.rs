//! Captures, and creating from their files.

use std::os::unix::fs::PermissionsExt;

use provhost::record::{read_capture, write_capture};
use provhost::{Value, props};
use serde_json::json;

use crate::program::pb::monitor::RegisterResourceRequest;
use crate::program::{resource, structs};
use crate::support::*;

/// Has captured three things into `all.json`: `first`, `second`, whose input is unknown, and another `second`.
fn captured(passphrase: Option<&str>) -> Lab {
    let lab = Lab::with("boot:show-env=PULUMI_RUNTIME_FAST").with_project("");
    lab.write("Pulumi.yaml", "name: shop\nruntime: {name: lang, options: {fast: true}}\nconfig: {'fake:key': {secret: true, value: hunter2}}");
    let host = passphrase
        .into_iter()
        .fold(lab.builder(), |builder, text| builder.env("PULUMI_CONFIG_PASSPHRASE", text))
        .build()
        .unwrap();
    let run = host.begin().unwrap();
    let capture = lab.query(&host).capture(&host, &run).unwrap();
    let program = lab.join(0, &capture);
    let declare = |token, name, inputs, provider| {
        program.register(RegisterResourceRequest {
            custom: true,
            object: structs::write(&inputs),
            provider,
            ..resource(token, name)
        })
    };
    let mine = declare("pulumi:providers:absent", "mine", json!({"zone": "north"}), String::new()).unwrap();
    declare("absent:index:Thing", "second", json!({}), format!("{}::{}", mine.urn, mine.id)).unwrap();
    declare(THING, "second", json!({"of": "04da6b54-80e4-46f7-96ec-b56ff0331ba9"}), String::new()).unwrap();
    let first = declare(THING, "first", json!({"a": "1", "url": "db://hunter2"}), String::new()).unwrap();
    assert_eq!((first.id.as_str(), structs::read(&first.object)), ("", json!({})));
    lab.end_program();

    let capture = capture.wait().unwrap();
    assert_eq!(lab.methods(), ["GetPluginInfo", "GetRequiredPlugins", "Run"]);
    assert_eq!(lab.calls("Run")[0]["told"]["modes"], json!([true, false]));
    assert_eq!((capture.resources.len(), &capture.captured[1].config.values), (5, &props! { "zone": "north" }));
    write_capture(&host, lab.path("all.json"), &capture.captured).unwrap();
    assert_eq!(read_capture(&host, lab.path("all.json")).unwrap(), capture.captured);
    lab
}

#[test]
fn a_captured_resource_is_created_and_updated_with_its_providers_setup() {
    let lab = captured(None);
    let ran = lab.cli("create --from all.json first b=2 --state r.json");
    assert_eq!(ran.json()["outputs"], json!({"a": "1", "b": "2", "url": "[secret]"}));
    assert_eq!(lab.calls("Configure")[0]["variables"], json!({"fake:config:key": "hunter2"}));
    assert_eq!(lab.stored("r.json")["urn"], "urn:pulumi:dev::shop::fake:index:Thing::first");
    assert_has(&lab.cli("read --state r.json").succeeds().stderr, &["PULUMI_RUNTIME_FAST=true"]);
    assert_eq!(lab.cli("diff --from all.json --state r.json").json()["changed"], json!(["b"]));
    assert_eq!(
        lab.cli("update --from all.json a=3 --state r.json").json()["outputs"],
        json!({"a": "3", "url": "[secret]"})
    );

    lab.cli("create --from all.json third --state x.json")
        .fails(1, &["no captured resource is named third", "first, second"]);
    lab.cli("create --from all.json second --state x.json").fails(1, &["several", "absent:index:Thing::second"]);
    let second = "create --from all.json urn:pulumi:dev::shop::fake:index:Thing::second --state x.json";
    lab.cli(second).fails(1, &["\"of\" holds an unknown"]);
    assert!(!lab.path("x.json").exists());
    lab.cli(&format!("{second} of=known")).succeeds();
    assert_eq!(lab.cli("diff --from all.json --state x.json").json()["changes"], false);
}

#[test]
fn its_file_is_protected_as_a_record_is_and_never_replaces_one() {
    let lab = captured(Some("a passphrase"));
    assert_lacks(lab.read("all.json"), "hunter2");
    assert_eq!(lab.path("all.json").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    lab.cli("create --from all.json first --state r.json").fails(1, &["all.json", "set PULUMI_CONFIG_PASSPHRASE"]);
    lab.cli("read --state all.json").fails(1, &["is a capture, not a resource record"]);

    lab.cli("create fake:index:Thing --state r.json").succeeds();
    let record = lab.read("r.json");
    assert_eq!(lab.cli("capture --out r.json").fails(1, &["is not a capture"]).stdout, "");
    lab.cli("create --from r.json first --state x.json").fails(1, &["it is not a capture"]);
    assert_eq!((lab.read("r.json"), lab.cli("capture --out all.json").json()), (record, json!([])));
}

#[test]
fn a_file_of_format_version_1_opens_however_it_was_saved() {
    let (lab, text) = (Lab::new(), include_str!("capture-v1.json"));
    let host = lab.host();
    for saved in [text.to_owned(), format!("\u{FEFF}{}\r\n", text.replace('\n', "\r\n"))] {
        lab.write("all.json", saved);
        let note = read_capture(&host, lab.path("all.json")).unwrap().remove(0);
        assert_eq!(
            (note.urn.name(), &note.inputs),
            ("note", &props! { "text": Value::secret("hunter2"), "after": Value::Unknown })
        );
        assert_eq!(
            (note.provider.to_string(), &note.config.values),
            ("cards@1.2.0".into(), &props! { "zone": "north" })
        );
        assert_eq!(note.provider.env["PULUMI_PROJECT"], "shop");
        assert_has(host.locate(&note.provider).unwrap_err(), &["/srv/shop/cards"]);
    }
    lab.write("all.json", text.replace("\"version\": 1", "\"version\": 3"));
    assert_has(read_capture(&host, lab.path("all.json")).unwrap_err(), &["needs a newer provhost"]);
}

#[test]
fn a_name_that_was_built_from_a_secret_is_encrypted_in_the_capture_and_in_the_record() {
    let lab = Lab::with(r#"Create:id=db-hunter2-1a2b Diff:replace=a"#).with_project("");
    lab.write("Pulumi.yaml", "name: shop\nruntime: lang\nconfig: {password: {secret: true, value: hunter2}}");
    let host = lab.host();
    let run = host.begin().unwrap();
    let capture = lab.query(&host).capture(&host, &run).unwrap();
    let program = lab.join(0, &capture);
    for name in ["db-hunter2", "web"] {
        program.register(RegisterResourceRequest { custom: true, ..resource(THING, name) }).unwrap();
    }
    lab.end_program();
    let captured = capture.wait().unwrap().captured;
    run.finish();
    write_capture(&host, lab.path("all.json"), &captured).unwrap();
    assert_eq!(lab.stored("all.json")["captured"][1]["name"], "web");

    let created = lab.cli("create --from all.json db-hunter2 a=1 --state r.json");
    assert_eq!((&created.json()["id"], &lab.calls("Create")[0]["name"]), (&json!("[secret]"), &json!("db-hunter2")));
    let mut shown = format!("{captured:?} {created:?} {} {}", lab.read("all.json"), lab.read("r.json"));
    for words in ["show", "read", "diff a=2 --text", "update a=2", "create --from all.json other", "delete"] {
        shown += &format!("{:?}", lab.cli(&format!("{words} --state r.json")));
    }
    assert_lacks(shown, "hunter2");
    assert_eq!(lab.calls("Check")[1]["urn"], "urn:pulumi:dev::shop::fake:index:Thing::db-hunter2");
}
