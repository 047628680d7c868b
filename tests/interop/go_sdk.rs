//! Providers on Pulumi's Go SDK, and that SDK's own client against our server.

use std::process::Command;

use provhost::provider::{Package, Parameters};
use provhost::value::{Archive, ArchiveSource, Asset, AssetSource, Reference, ReferenceId};
use provhost::{Config, Value, Version, props};
use rustix::process::Signal;
use serde_json::json;

use crate::installed;
use crate::support::*;

const NOTE: &str = "notes:index:Note";

fn lab() -> Lab {
    let lab = Lab::new();
    lab.link("plugins/pulumi-resource-notes", installed("bin/pulumi-resource-notes"));
    for name in ["simple", "simple-invoke", "secret", "asset-archive", "parameterized"] {
        lab.link(&format!("plugins/pulumi-resource-{name}"), installed("bin/conformance"));
    }
    lab
}

#[test]
fn the_library_takes_a_resource_through_its_life() {
    let (lab, inputs) = (lab(), |text| props! { "title": "plan", "text": Value::secret(text) });
    let host = lab.host();
    let run = host.begin().unwrap();
    assert_has(
        host.provider(&run, "notes", Config::default()).unwrap_err(),
        &["missing config key notes:folder: where notes are kept"],
    );
    let notes = host.provider(&run, "notes", props! { "folder": "kept" }).unwrap();
    assert_eq!(notes.info().version, Some(Version::new(1, 4, 0)));
    assert_has(notes.create(&run, NOTE, props! {}).unwrap_err(), &["title: is required"]);
    assert_has(
        notes.invoke(&run, "notes:index:refuse", props! {}).unwrap_err(),
        &["bad arguments", "the deeper cause", "tags[0]: is too long"],
    );

    assert_eq!(notes.preview_create(&run, NOTE, inputs("first")).unwrap().outputs["length"], Value::Unknown);
    assert!(!lab.path("kept/plan").exists());
    let made = notes.create(&run, NOTE, inputs("first")).unwrap();
    assert_eq!((lab.read("kept/plan"), lab.heard("wrote ")), ("first".into(), "[secret]".into()));
    assert_eq!(notes.read(&run, &made).unwrap().as_ref(), Some(&made));

    let diff = notes.diff(&run, &made, props! { "title": "other" }).unwrap();
    assert_eq!(
        (diff.needs_replacement(), &diff.replaces[..], diff.detailed.unwrap().len()),
        (true, &["title".to_owned()][..], 2)
    );
    let changed = notes.update(&run, &made, inputs("second")).unwrap();
    assert_eq!((lab.read("kept/plan"), changed.outputs["length"].as_i64()), ("second".into(), Some(6)));

    lab.write("kept/stray", "by hand");
    let ids: Vec<_> = notes.list(&run, NOTE, props! {}).unwrap().into_iter().map(|listed| listed.id).collect();
    assert_eq!(ids, ["plan", "stray"]);
    assert_eq!(
        notes.import(&run, NOTE, "stray").unwrap().unwrap().inputs,
        props! { "title": "stray", "text": "by hand" }
    );
    notes.delete(&run, &changed).unwrap();
    assert_eq!(notes.read(&run, &changed).unwrap(), None);
    notes.close();
    assert!(is_reaped(notes.info().pid.unwrap()));
}

#[test]
fn the_command_takes_a_resource_through_its_life() {
    let lab = lab();
    let created = lab.cli("create notes:index:Note title=a --config folder=north --state r.json").json();
    assert_eq!(created, json!({"id": "a", "outputs": {"title": "a", "text": "blank", "length": 5}}));
    assert_eq!(
        lab.cli("diff text=new --state r.json").json()["detail"],
        json!({"text": {"change": "update", "replace": false}})
    );
    lab.cli("update text=new --state r.json").succeeds();
    lab.cli("update title=b --replace --state r.json").succeeds();
    assert!(lab.read("north/b") == "new" && !lab.path("north/a").exists());
    lab.cli("update --config folder=south --reconfigure --replace --state r.json").succeeds();
    assert!(lab.read("south/b") == "new" && !lab.path("north/b").exists());
    assert_eq!(lab.cli("read --state r.json").json()["outputs"]["length"], 3);
    lab.cli("delete --state r.json").succeeds();
    assert!(!lab.path("south/b").exists() && !lab.path("r.json").exists());
}

#[test]
fn a_stopped_create_leaves_its_partial_state_in_the_record() {
    let lab = lab();
    let command = lab.spawn("create notes:index:Note title=a slow:=true --config folder=kept --state r.json");
    command.heard("wrote blank");
    command.signal(Signal::INT);
    command.finish().fails(130, &["cancelled before it was indexed"]);
    assert_eq!([&lab.stored("r.json")["id"], &lab.stored("r.json")["incomplete"]], [&json!("a"), &json!(true)]);
    lab.cli("delete --state r.json").succeeds();
    assert!(!lab.path("kept/a").exists());
}

#[test]
fn a_provider_started_by_hand_is_attached_to_and_left_running() {
    let lab = Lab::new();
    let mut notes = ByHand::start(Command::new(installed("bin/pulumi-resource-notes")).current_dir(lab.path("")));
    let (port, entry) = (notes.port.to_string(), format!("notes:{}", notes.port));
    let created = lab.cli_with(
        ("PULUMI_DEBUG_PROVIDERS", &entry),
        "create notes:index:Note title=a --config folder=kept --state r.json",
    );
    assert_has(&created.succeeds().stderr, &["wrote blank"]);
    lab.cli_with(("PULUMI_PROVIDER_NOTES", &port), "update text=new --state r.json").succeeds();
    assert_eq!(lab.read("kept/a"), "new");
    lab.cli_with(("PULUMI_PROVIDER_NOTES", &port), "delete --state r.json").succeeds();
    assert!(notes.is_running() && !lab.path("kept/a").exists());
}

#[test]
fn every_kind_of_value_survives_the_sdks_own_codec() {
    let (lab, hash) = (lab(), || Some("0".repeat(64)));
    let asset = |source| Value::from(Asset { source: Some(source), hash: hash() });
    let archive = |source| Value::from(Archive { source: Some(source), hash: hash() });
    let reference = |id| Value::from(Reference { urn: NOTE.into(), id, package_version: Some("1.4.0".into()) });
    let values = props! {
        "plain": [Value::Null, true.into(), (-0.1).into(), 1e300.into(), (1u64 << 53).into(), "é\0😀".into(), props! { "": props! {} }.into()],
        "secret": Value::secret(props! { "inner": [Value::secret("hunter2")] }),
        "assets": [AssetSource::Text("text".into()), AssetSource::Path("a".into()), AssetSource::Uri("file:///a".into())].map(asset),
        "archives": [ArchiveSource::Assets(props! { "a": asset(AssetSource::Text("x".into())) }), ArchiveSource::Path("a.zip".into())].map(archive),
        "references": [ReferenceId::Known("id".into()), ReferenceId::Component, ReferenceId::Unknown].map(reference),
        "large": "x".repeat(20 << 20),
    };
    let host = lab.host();
    let run = host.begin().unwrap();
    let echoed = host
        .provider(&run, "notes", props! { "folder": "kept" })
        .unwrap()
        .invoke(&run, "notes:index:echo", values.clone())
        .unwrap();
    values.iter().for_each(|(key, value)| assert!(echoed[key] == *value, "{key} became {:?}", echoed[key]));
}

#[test]
fn pulumis_conformance_providers_work_unmodified() {
    let lab = lab();
    assert_eq!(
        lab.cli("create simple:index:Resource value:=true --provider simple@2.0.0 --state r.json").json()["outputs"],
        json!({"value": true})
    );
    lab.cli("create simple:index:Resource value=yes --provider simple@2.0.0 --preview").fails(1, &["value: "]);
    assert_eq!(lab.cli("schema simple simple:index:Resource").json()["requiredInputs"], json!(["value"]));
    lab.cli("delete --state r.json").succeeds();

    let host = lab.host();
    let run = host.begin().unwrap();
    let pinned = |name: &str, config| {
        let version = host.load(&run, name).unwrap().info().version.clone().unwrap();
        host.provider(&run, format!("{name}@{version}"), config).unwrap()
    };
    let args = props! { "value": "hello", "secretResponse": true };
    let answer =
        pinned("simple-invoke", Config::default()).invoke(&run, "simple-invoke:index:secretInvoke", args).unwrap();
    assert_eq!(answer["response"].expose().as_str(), Some("hello world"));

    let data = props! { "private": Value::secret("closed"), "public": "open" };
    let inputs = data.clone().into_iter().chain(props! {
        "privateData": Value::secret(data.clone()), "publicData": data.clone(), "privateArray": Value::secret(["x"]),
        "privateMap": Value::secret(props! { "k": "v" }), "privateDataArray": Value::secret([data.clone()]),
        "privateDataMap": Value::secret(props! { "k": data.clone() }),
    });
    let made = pinned("secret", Config::default()).create(&run, "secret:index:Resource", inputs.collect()).unwrap();
    assert!(made.outputs["private"].is_secret() && made.outputs["publicData"]["private"].is_secret());

    lab.write("page", "abc");
    let inputs = props! { "value": Asset::from(AssetSource::Path("page".into())) };
    let made =
        pinned("asset-archive", Config::default()).create(&run, "asset-archive:index:AssetResource", inputs).unwrap();
    assert!(
        matches!(&made.outputs["value"], Value::Asset(asset) if asset.hash.as_ref().unwrap().starts_with("ba7816bf"))
    );

    let package = Package::new("sub", Version::new(2, 0, 0));
    let generic = pinned(
        "parameterized",
        crate::with!(Config::default(); parameters: Some(Parameters::Value(package, b"Widget".into()))),
    );
    assert_has(generic.schema(&run).unwrap(), &["sub:index:Widget"]);
    assert_eq!(generic.create(&run, "sub:index:Widget", props! {}).unwrap().outputs["parameterValue"], "Widget".into());
}

#[test]
fn the_current_engines_client_drives_our_server() {
    let lab = Lab::new();
    let fs = lab.serve_fs();
    let ran =
        Running::start(Command::new(installed("bin/gohost")).arg(fs.port.to_string()).arg(lab.path("")), "").finish();
    assert_has(
        &ran.succeeds().stdout,
        &["secrets: true\nfailures: 2\nsecret hash: true\nagain: ", "already exists", "listed: note\ncancel: <nil>\n"],
    );
    assert!(!lab.path("note").exists());
}
