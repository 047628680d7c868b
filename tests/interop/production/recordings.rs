//! Recordings of production providers: `--mock` with the server gone, and `replay` against a new one.

use std::fs;

use serde_json::{Value as Json, json};

use super::servers::{Kubernetes, Moto, Server, Vault};
use super::workspace::Workspace;
use crate::installed;
use crate::support::{Lab, Ran, assert_has, assert_lacks};

const PLAN: &str = "plan main.yaml";
const APPLY: &str = "apply main.yaml --yes";
const DESTROY: &str = "destroy --yes";

fn declare(lab: &Lab, server: &dyn Server, resources: Json) {
    let provider = json!({"plugin": format!("tf:{}", server.provider()), "config": server.config()});
    lab.write("main.yaml", json!({"version": 1, "providers": {"main": provider}, "resources": resources}).to_string());
}

fn record(workspace: &Workspace<'_>, words: &str) -> Json {
    workspace.cli(&format!("{words} --state real.db --record calls.log")).json()
}

/// Returns a new directory that has only the deployment and its recording.
fn without_providers(lab: &Lab) -> Lab {
    let mocked = Lab::new();
    for name in ["main.yaml", "calls.log"] {
        mocked.write(name, lab.read(name));
    }
    mocked
}

fn mock(lab: &Lab, words: &str) -> Ran {
    lab.cli(&format!("{words} --state mocked.db --mock calls.log"))
}

fn vault_resources() -> Json {
    json!({
        "mount": {"type": "vault_mount", "inputs": {"path": "shop", "type": "kv"}},
        "policy": {"type": "vault_policy", "inputs": {"name": "shop", "policy": "# ${mount.outputs.accessor}"}},
    })
}

#[test]
fn the_mock_shows_drift_where_the_recording_had_it() {
    let vault = Vault::start();
    let workspace = Workspace::new(&vault);
    declare(&workspace.lab, &vault, vault_resources());
    let mut real = vec![record(&workspace, APPLY)];
    vault.write("sys/policies/acl/shop", &json!({"policy": "# edited"}));
    // The first plan's Read has the very same request as the second's.
    real.extend([PLAN, APPLY, PLAN, DESTROY].map(|words| record(&workspace, words)));
    assert_eq!((&real[1]["changes"], &real[3]["changes"]), (&json!(true), &json!(false)));

    let lab = without_providers(&workspace.lab);
    for setting in ["token", "address"] {
        assert_lacks(lab.read("calls.log"), vault.config()[setting].as_str().unwrap());
    }
    drop(workspace);
    drop(vault);
    // After the destroy, it starts from the beginning again.
    for _ in 0..2 {
        assert_eq!(real, [APPLY, PLAN, APPLY, PLAN, DESTROY].map(|words| mock(&lab, words).json()));
    }
    lab.write("main.yaml", lab.read("main.yaml").replace(r#""type":"kv""#, r#""type":"pki""#));
    mock(&lab, PLAN).fails(1, &["of vault_mount is not in the recording", r#"config.type: recorded "kv", sent "pki""#]);
}

#[test]
fn a_replay_takes_its_configuration_from_the_user_and_follows_its_own_resources() {
    let first = Vault::start();
    let workspace = Workspace::new(&first);
    let mut resources = vault_resources();
    resources["policy"]["inputs"]["policy"] = "# ${mount.id}".into();
    declare(&workspace.lab, &first, resources);
    record(&workspace, APPLY);
    workspace.lab.write("apply.log", workspace.lab.read("calls.log"));
    record(&workspace, PLAN);
    record(&workspace, DESTROY);

    let ran = workspace.cli("replay calls.log --allow-mutations --config address=http://127.0.0.1:1");
    assert_has(&ran.fails(1, &[]).stdout, &["its configuration is redacted; give token with --config"]);

    let second = Vault::start();
    workspace.lab.write("config.json", second.config().to_string());
    let replay = |log: &str| workspace.cli(&format!("replay {log} --config-file config.json --allow-mutations"));
    let ran = replay("calls.log");
    assert_has(&ran.succeeds().stdout, &["ReadResource vault_mount ... ok", " 0 ignored"]);
    assert_lacks(&ran.stderr, "has not deleted");
    assert_eq!(second.read("sys/policies/acl/shop"), None);

    assert_has(
        &replay("apply.log").succeeds().stderr,
        &["created vault_mount with the id shop, and has not deleted it"],
    );
    assert_eq!(second.read("sys/policies/acl/shop").unwrap()["policy"], "# shop");
    assert_eq!(first.read("sys/policies/acl/shop"), None);

    // The mount exists now, so its create fails. The logged delete must not reach that mount.
    assert_has(&replay("calls.log").fails(1, &[]).stdout, &["ignored, its resource was not created"]);
    assert!(second.read("sys/mounts/shop").is_some());
}

#[test]
fn a_manifest_keeps_the_types_of_its_dynamic_values() {
    let cluster = Kubernetes::shared();
    let workspace = Workspace::new(&*cluster);
    let data = json!({"color": "red", "pin": {"fn::secret": "hunter2"}});
    let metadata = json!({"name": "recorded", "namespace": "default", "labels": {"team": "shop"}});
    let manifest = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data});
    declare(
        &workspace.lab,
        &*cluster,
        json!({"map": {"type": "kubernetes_manifest", "inputs": {"manifest": manifest}}}),
    );
    let real = [APPLY, PLAN, DESTROY].map(|words| record(&workspace, words));
    let lab = without_providers(&workspace.lab);
    assert_lacks(lab.read("calls.log"), "hunter2");
    assert_eq!(mock(&lab, APPLY).json(), real[0]);
    assert_eq!(cluster.get("configmap/recorded"), None);
    assert_eq!(real[1..], [PLAN, DESTROY].map(|words| mock(&lab, words).json()));
}

#[test]
fn what_functions_and_data_sources_make_of_a_secret_is_redacted() {
    let lab = Lab::new();
    lab.link("plugins", installed("terraform/plugins"));
    lab.write("hidden-name", "swordfish");
    let calls = [
        "invoke provider::time::unix_timestamp_parse unix_timestamp:=86400",
        "invoke provider::time::rfc3339_parse --secret timestamp=2001-02-03T04:05:06Z",
        "invoke local_file --secret filename=hidden-name",
    ];
    let real = calls.map(|words| lab.cli(&format!("{words} --record calls.log")).json());
    for secret in ["2001-02-03", "Saturday", "hidden-name", "swordfish", "c3dvcmRmaXNo"] {
        assert_lacks(lab.read("calls.log"), secret);
    }
    assert_has(&lab.cli("replay calls.log").succeeds().stdout, &["CallFunction unix_timestamp_parse ... ok"]);
    fs::remove_file(lab.path("plugins")).unwrap();
    assert_eq!(real, calls.map(|words| lab.cli(&format!("{words} --mock calls.log")).json()));
}

#[test]
fn a_recording_of_aws_has_only_the_schemas_that_it_needs() {
    let moto = Moto::start();
    let workspace = Workspace::new(&moto);
    let inputs = json!({"name": "/shop/password", "type": "SecureString", "value": "hunter2-${vpc.id}"});
    let resources = json!({
        "vpc": {"type": "aws_vpc", "inputs": {"cidr_block": "10.0.0.0/16"}},
        "parameter": {"type": "aws_ssm_parameter", "inputs": inputs},
    });
    declare(&workspace.lab, &moto, resources);
    let real = [APPLY, PLAN, DESTROY].map(|words| record(&workspace, words));
    let lab = without_providers(&workspace.lab);
    drop(workspace);
    drop(moto);

    assert!(fs::metadata(lab.path("calls.log")).unwrap().len() < 300_000);
    assert_lacks(lab.read("calls.log"), "hunter2");
    // This directory has no provider, so there is none that could be configured.
    assert_eq!(real, [APPLY, PLAN, DESTROY].map(|words| mock(&lab, words).json()));
}

#[test]
fn resources_with_the_same_inputs_each_get_their_own_answer() {
    let lab = Lab::new();
    lab.link("plugins", installed("terraform/plugins"));
    let mut deployment = json!({"version": 1});
    for index in 0..20 {
        let name = json!(format!("${{pet{index}.id}}"));
        deployment["resources"][format!("pet{index}")] = json!({"type": "random_pet", "inputs": {}});
        deployment["resources"][format!("user{index}")] =
            json!({"type": "random_id", "inputs": {"byte_length": 4, "prefix": name}});
        deployment["outputs"][format!("name{index}")] = name;
    }
    lab.write("main.yaml", deployment.to_string());
    let real =
        [APPLY, PLAN, DESTROY].map(|words| lab.cli(&format!("{words} --state real.db --record calls.log")).json());
    let mocked = without_providers(&lab);
    assert_eq!(real, [APPLY, PLAN, DESTROY].map(|words| mock(&mocked, words).json()));
    assert_has(&lab.cli("replay calls.log --allow-mutations").succeeds().stdout, &[" 0 ignored"]);
}

#[test]
fn a_replay_is_green_on_the_same_provider_and_red_on_a_changed_one() {
    let lab = Lab::new();
    lab.link("old", installed("sdkv2/plugins"));
    lab.link("new", installed("terraform/plugins"));
    let old = |words: &str| lab.cli(&format!("{words} --plugin-dir old --state r.json --record calls.log"));
    let password = old("create random_password length:=20 --trace");
    assert_has(&password.succeeds().stderr, &["trace: random ApplyResourceChange random_password "]);
    let password = lab.cli("show --state r.json --show-secrets").json()["outputs"]["result"].take();
    old("diff").succeeds();
    old("delete").succeeds();
    assert_lacks(lab.read("calls.log"), password.to_string().trim_matches('"'));

    let frozen = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/suite/recordings/v2.jsonl");
    let ran = lab.cli(&format!("replay {frozen} --provider tf:random --allow-mutations --plugin-dir new"));
    assert_has(&ran.succeeds().stdout, &[" 0 ignored"]);

    // The state of each later call has the password, which only the replay's own create can supply.
    assert_has(&lab.cli("replay calls.log --allow-mutations --plugin-dir old").succeeds().stdout, &[" 0 ignored"]);
    let ran = lab.cli("replay calls.log --allow-mutations --plugin-dir new");
    assert_has(&ran.fails(1, &[]).stdout, &["plannedState.numeric: expected nothing, got true"]);
}

#[test]
fn a_replay_sends_no_unknown_for_a_secret_and_fails_if_it_skips_a_whole_provider() {
    let first = Vault::start();
    let workspace = Workspace::new(&first);
    workspace.lab.link("more-plugins", installed("terraform/plugins"));
    let content = json!({"fn::toJSON": {"password": "${password.outputs.result}"}});
    let resources = json!({
        "password": {"type": "random_password", "inputs": {"length": 20}},
        "secret": {"type": "vault_kv_secret_v2", "inputs": {"mount": "secret", "name": "shop", "data_json": content}},
    });
    declare(&workspace.lab, &first, resources);
    record(&workspace, &format!("{APPLY} --plugin-dir more-plugins"));

    let second = Vault::start();
    workspace.lab.write("second.json", second.config().to_string());
    let replay =
        |words: &str| workspace.cli(&format!("replay calls.log --allow-mutations --plugin-dir more-plugins{words}"));
    let ran = replay(" --provider tf:vault --config-file second.json");
    assert_has(&ran.succeeds().stdout, &["ApplyResourceChange vault_kv_secret_v2 ... ignored"]);
    assert_eq!(second.read("secret/data/shop"), None);
    assert_has(&replay("").fails(1, &[]).stdout, &["vault ... FAILED", "give address, token with --config"]);
}
