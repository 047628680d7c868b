//! Files in the formats that users keep, which have to mean the same in every later version.
//!
//! The files beside this one are never edited: a new version of a format gets a new file. `docs/formats.md` says where
//! the other formats' files are.

use std::path::Path;
use std::time::Duration;

use provhost::record::{self, read_capture};
use provhost::{Value, props};
use serde_json::json;

use crate::support::*;

/// Returns a lab with one of the files, and with the key that encrypted it.
fn thaw(name: &str) -> Lab {
    let lab = Lab::new();
    let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/suite/frozen");
    lab.write(name, std::fs::read(directory.join(name)).unwrap());
    lab.write(".provhost/key", std::fs::read(directory.join("key-v1")).unwrap());
    lab
}

#[test]
fn a_record_of_version_2_opens_with_its_key_file() {
    let lab = thaw("record-v2.json");
    let state = record::load(&lab.host(), lab.path("record-v2.json")).unwrap();
    assert_eq!(state.inputs, props! { "path": "note.txt", "content": Value::secret("hunter2") });
    assert_eq!(state.setup.spec.working_dir, Some(lab.path("")));
    assert!(state.options.protect && state.options.ignore_changes == ["mode".parse().unwrap()]);
    assert_eq!(state.options.timeouts.update, Some(Duration::from_secs(600)));
    let resource = state.resource.unwrap();
    assert_eq!((resource.id.as_str(), &resource.outputs["size"]), ("/srv/frozen/note.txt", &7.into()));
    assert!(resource.outputs["sha256"].is_secret() && !resource.private.is_empty());
}

#[test]
fn a_capture_file_of_version_2_makes_its_resource() {
    let lab = thaw("capture-v2.json");
    let note = read_capture(&lab.host(), lab.path("capture-v2.json")).unwrap().remove(0);
    assert!(note.options.protect && note.options.timeouts.create == Some(Duration::from_secs(300)));
    assert_eq!(note.provider.env["PULUMI_PROJECT"], "shop");
    lab.cli("create --from capture-v2.json note --state note.json").succeeds();
    assert_eq!(lab.read("note.txt"), "hunter2");
}

#[test]
fn a_scenario_of_version_1_passes() {
    assert_has(&thaw("scenario-v1.yaml").cli("test scenario-v1.yaml").succeeds().stdout, &["7 passed"]);
}

#[test]
fn a_deployment_of_version_1_is_applied() {
    let lab = thaw("deployment-v1.yaml");
    let applied = lab.cli_with(("TOKEN", "hunter2"), "apply deployment-v1.yaml --state main.db --yes").json();
    assert_eq!(applied["outputs"], json!({"token": "[secret]"}));
    assert_eq!(lab.read("copy.json"), r#"{"bytes":7,"found":true}"#);
    lab.cli("destroy --state main.db --yes").succeeds();
    assert!(lab.read("token.txt") == "hunter2" && !lab.path("manifest.json").exists());
}
