//! Secrets at rest: which key encrypts them, and what happens when that key is missing or cannot be made.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::PermissionsExt;

use provhost::record::{self, Record, Target};
use provhost::{Error, Value, props};
use serde_json::json;

use crate::support::*;

const CREATE: &str = "create fake:index:Thing --secret password=hunter2";
const KEY: &str = "0123456789abcdef0123456789abcdef";
const KEY_FILE: &str = ".provhost/key";

/// A provider whose create is the first thing to hold a secret.
fn making_a_secret(more: &str) -> Lab {
    use crate::protocol::{SECRET, SIGNATURE};
    Lab::with(&format!(r#"Create:with={{"made":{{"{SIGNATURE}":"{SECRET}","value":"generated"}}}} {more}"#))
}

fn mode(lab: &Lab, path: &str) -> u32 {
    lab.path(path).metadata().unwrap().permissions().mode() & 0o777
}

#[test]
fn with_no_settings_a_key_is_made_and_announced_once_and_moves_with_its_folder() {
    let lab = Lab::with("");
    lab.write("state/keep", "");
    let first = lab.cli(&format!("{CREATE} open=visible --config token=unmarked --state state/a.json"));
    assert_eq!(first.succeeds().stderr.matches("made the key").count(), 1, "{}", first.stderr);
    assert_has(&first.stderr, &[&lab.text("state/.provhost/key")]);
    assert_eq!(lab.cli(&format!("{CREATE} --state state/b.json")).succeeds().stderr, "");

    let text = lab.read("state/a.json");
    assert_has(&text, &["visible", "fake:index:Thing", "key_id"]);
    for hidden in ["hunter2", "unmarked", "token", lab.read("state/.provhost/key").trim()] {
        assert_lacks(&text, hidden);
    }
    assert_eq!((mode(&lab, "state/.provhost/key"), lab.read("state/.provhost/.gitignore")), (0o600, "*\n".into()));

    let printed = Running::start(
        lab.command("provision local-exec command=cat~.provhost/key").current_dir(lab.path("state")),
        "",
    );
    assert_eq!(printed.finish().succeeds().stdout.lines().last(), Some("[secret]"));

    fs::rename(lab.path("state"), lab.path("moved")).unwrap();
    let shown = lab.cli("show --show-secrets --state moved/a.json").json();
    assert_eq!((&shown["outputs"]["password"], &shown["config"]), (&json!("hunter2"), &json!({"token": "unmarked"})));
    lab.cli("delete --state moved/a.json").succeeds();
    assert_eq!(lab.calls("Configure").last().unwrap()["variables"], json!({"fake:config:token": "unmarked"}));
}

#[test]
fn a_record_with_no_secret_needs_no_key() {
    let lab = Lab::with("");
    assert_eq!(lab.cli("create fake:index:Thing a=1 --state r.json").succeeds().stderr, "");
    assert!(!lab.path(".provhost").exists());
}

#[test]
fn a_missing_or_wrong_key_is_named_and_nothing_is_overwritten() {
    let lab = Lab::with("Create:id=thing-7");
    lab.cli(&format!("{CREATE} --state r.json")).succeeds();
    let (record, key) = (lab.read("r.json"), lab.read(KEY_FILE));
    fs::remove_dir_all(lab.path(".provhost")).unwrap();
    lab.write("journal", "");
    for words in ["read", "update a=1", "delete", "show", "forget", "import fake:index:Thing thing-7"] {
        lab.cli(&format!("{words} --state r.json")).fails(1, &[&lab.text(KEY_FILE), "is missing", "provhost import"]);
    }
    lab.cli(&format!("{CREATE} --state r.json")).fails(1, &["r.json"]);
    assert!(!lab.path(".provhost").exists() && lab.journal().is_empty() && lab.read("r.json") == record);
    let error = Record::open(&lab.host(), lab.path("r.json")).unwrap_err();
    assert!(matches!(error, Error::WrongKey { missing: true, key_file: Some(_), .. }), "{error}");

    let stored = lab.stored("r.json");
    assert_eq!((&stored["type"], &stored["id"]), (&json!(THING), &json!("thing-7")));
    lab.cli("import fake:index:Thing thing-7 --secret password=hunter2 --state again.json").succeeds();
    lab.cli("read --state r.json").fails(1, &["the key is wrong", &lab.text(KEY_FILE)]);
    lab.cli_with(("PROVHOST_KEY", &key), "read --state r.json").succeeds();
}

#[test]
fn a_key_that_cannot_be_had_is_known_before_anything_is_changed() {
    type Obstruct = fn(&Lab);
    let obstacles: [(Obstruct, &str); 4] = [
        (|lab| lab.write(".provhost", "a file"), KEY_FILE),
        (|lab| lab.write(KEY_FILE, ""), "is damaged"),
        (|lab| lab.write(".provhost/key/folder", ""), "not a regular file"),
        (|lab| std::os::unix::fs::symlink("nowhere", lab.path(".provhost")).unwrap(), "make the encryption key"),
    ];
    for (obstruct, reason) in obstacles {
        let lab = making_a_secret("");
        obstruct(&lab);
        lab.cli("create fake:index:Thing --state r.json").fails(1, &[reason]);
        assert!(lab.calls("Create").is_empty() && !lab.path("r.json").exists());
    }
    let lab = making_a_secret("");
    for (variable, reason) in
        [(("PROVHOST_KEY", "short"), "at least 32"), (("PULUMI_CONFIG_PASSPHRASE_FILE", "absent"), "absent")]
    {
        lab.cli_with(variable, "create fake:index:Thing --state r.json").fails(1, &[variable.0, reason]);
        assert!(lab.calls("Create").is_empty() && !lab.path("r.json").exists());
    }
}

#[test]
fn a_key_that_fails_in_the_middle_of_a_create_loses_no_resource() {
    let lab = making_a_secret("Create:say Create:await-file=go");
    let create = lab.spawn("create fake:index:Thing --state r.json");
    create.heard("in Create");
    lab.write(".provhost", "a file");
    lab.write("go", "");
    let ran = create.finish();
    let copy = ran.fails(1, &[]).stderr.split_whitespace().find(|word| word.contains("provhost-record-")).unwrap();
    let copy = &copy[..copy.find(".json").unwrap() + 5];
    assert_lacks(fs::read_to_string(copy).unwrap(), "generated");
    assert_eq!(lab.cli(&format!("show --show-secrets --state {copy}")).json()["outputs"]["made"], "generated");
}

#[test]
fn commands_that_need_a_key_at_the_same_time_agree_on_one() {
    let lab = Lab::with("");
    let running: Vec<_> = (0..8).map(|number| lab.spawn(&format!("{CREATE} --state {number}.json"))).collect();
    let stderr: String = running.into_iter().map(|each| each.finish().succeeds().stderr.clone()).collect();
    assert_eq!(stderr.matches("made the key").count(), 1, "{stderr}");
    let host = lab.host();
    for number in 0..8 {
        let resource = record::peek(&host, lab.path(&format!("{number}.json"))).unwrap();
        assert_eq!(resource.outputs["password"], Value::secret("hunter2"));
    }
}

#[test]
fn the_first_key_in_the_order_encrypts_and_any_of_them_opens() {
    let lab = Lab::with("");
    lab.cli(&format!("{CREATE} --state r.json")).succeeds();
    let from_file = lab.stored("r.json")["key_id"].clone();
    let rewrite = |builder: provhost::HostBuilder| {
        let host = builder.build().unwrap();
        Record::open(&host, lab.path("r.json")).unwrap().refresh(&host.begin().unwrap()).unwrap();
        assert_lacks(lab.read("r.json"), "hunter2");
        lab.stored("r.json")["key_id"].clone()
    };
    let with_passphrase = || lab.builder().env("PULUMI_CONFIG_PASSPHRASE", "a passphrase");
    assert_eq!(rewrite(lab.builder().env("PULUMI_CONFIG_PASSPHRASE", "")), from_file, "an empty one protects nothing");
    assert_eq!(rewrite(with_passphrase()), json!(null));
    assert!(lab.messages().iter().any(|message| message.contains("now encrypted with the passphrase")));
    let from_variable = rewrite(with_passphrase().env("PROVHOST_KEY", KEY));
    let given = rewrite(lab.builder().env("PROVHOST_KEY", KEY).encryption_key(KEY.repeat(2)));
    assert_eq!(
        BTreeSet::from_iter([from_file, from_variable, given].map(|id| id.as_str().unwrap().to_owned())).len(),
        3
    );
    lab.cli_with(("PROVHOST_KEY", KEY), "show --state r.json").fails(1, &["the key is wrong"]);
    lab.cli_with(("PROVHOST_KEY", &KEY.repeat(2)), "show --state r.json").succeeds();
}

#[test]
fn the_records_of_one_host_share_a_salt() {
    let lab = Lab::with("");
    let host = lab.builder().env("PROVHOST_KEY", KEY).passphrase("a passphrase").build().unwrap();
    let run = host.begin().unwrap();
    let mut salts = BTreeSet::new();
    for number in 0..5 {
        let name = format!("{number}.json");
        let inputs = props! { "password": Value::secret("hunter2") };
        Record::create(&host, &run, lab.path(&name), Target::of(THING).unwrap(), inputs).unwrap();
        salts.insert(lab.stored(&name)["salt"].as_str().unwrap().to_owned());
    }
    assert!(salts.len() == 1 && !lab.path(".provhost").exists());
    let shown = lab.cli_with(("PULUMI_CONFIG_PASSPHRASE", "a passphrase"), "show --show-secrets --state 4.json");
    assert_eq!(shown.json()["inputs"]["password"], "hunter2");
}

#[test]
fn a_plain_record_is_written_only_on_request_and_is_encrypted_at_its_next_write() {
    let lab = Lab::with("");
    lab.cli(&format!("{CREATE} --config token=unmarked --no-encryption --state r.json")).succeeds();
    assert_has(lab.read("r.json"), &["hunter2", "unmarked"]);
    lab.cli("diff --state r.json").succeeds();
    assert!(!lab.path(".provhost").exists());
    lab.cli("read --state r.json").succeeds();
    assert_lacks(lab.read("r.json"), "hunter2");
    assert_lacks(lab.read("r.json"), "unmarked");
    lab.cli("read --no-encryption --state r.json").succeeds();
    assert_has(lab.read("r.json"), &["hunter2"]);
}

#[test]
fn a_record_and_its_key_open_however_they_were_saved() {
    let lab = Lab::with("");
    lab.cli(&format!("{CREATE} --state r.json")).succeeds();
    for file in ["r.json", KEY_FILE] {
        let text = format!("\u{FEFF}{}", lab.read(file).replace('\n', "\r\n"));
        lab.write(file, text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<u8>>());
    }
    assert_eq!(lab.cli("read --show-secrets --state r.json").json()["outputs"]["password"], "hunter2");
}

#[test]
fn another_tools_state_is_called_what_it_is() {
    let lab = Lab::new();
    let files = [
        (json!({"version": 4, "terraform_version": "1.11.5", "lineage": "a", "resources": []}), "Terraform's state"),
        (json!({"serial": 1, "lineage": "a", "encrypted_data": "", "encryption_version": "v0"}), "Terraform's state"),
        (json!({"version": 3, "checkpoint": {}}), "a Pulumi stack's checkpoint"),
        (json!({"version": 3, "deployment": {}}), "an exported Pulumi stack"),
    ];
    for (file, kind) in files {
        lab.write("state", file.to_string());
        for words in ["read", "show", "forget", "import fs:index:File a", "create fs:index:File path=a content=a"] {
            lab.cli(&format!("{words} --state state")).fails(1, &[kind]);
        }
        assert_eq!(lab.stored("state"), file);
    }
}
