//! From a provider's name to a real object, and from tofu's state to a record, on real servers.

use serde_json::json;

use super::servers::{Kubernetes, Vault};
use super::tofu::Tofu;
use super::workspace::Workspace;
use crate::support::assert_lacks;

#[test]
fn a_skeleton_that_is_filled_in_creates_an_object() {
    let cluster = Kubernetes::shared();
    let workspace = Workspace::new(&*cluster);
    workspace.cli("types kubernetes").fails(1, &["did you mean tf:kubernetes?"]);
    let listed = workspace.cli("types tf:kubernetes config_map_v1").json();
    assert_eq!(listed[0], json!({"token": "kubernetes_config_map_v1", "kind": "resource"}));

    let skeleton = workspace.cli("describe kubernetes_config_map_v1 --skeleton").succeeds().stdout.clone();
    let create = "create kubernetes_config_map_v1 --input in.yaml --config-file config.json --state r.json";
    workspace.lab.write("in.yaml", &skeleton);
    workspace.cli(create).fails(1, &["metadata"]);
    workspace.lab.write("in.yaml", skeleton.replace("# name:", "name: filled").replace("# data:", "data: {a: b}"));
    workspace.cli(create).succeeds();
    assert_eq!(cluster.get("configmap/filled").unwrap()["data"], json!({"a": "b"}));
}

#[test]
fn a_vault_secret_that_tofu_applied_is_adopted_and_then_managed() {
    let vault = Vault::start();
    let tofu = Tofu::new(&vault);
    tofu.declare(
        "vault_kv_secret_v2",
        &json!({"mount": "secret", "name": "db", "data_json": r#"{"key":"first-value"}"#}),
    );
    tofu.apply().succeeds();

    let workspace = Workspace::new(&vault);
    let state = tofu.lab.text("terraform.tfstate");
    let import =
        format!("import --from-tfstate {state} vault_kv_secret_v2.it --config-file config.json --state r.json");
    let adopted = workspace.cli(&import).json();
    assert_eq!([&adopted["paths"], &adopted["verified"]], [&json!([]), &json!(true)], "{adopted:#}");
    assert_lacks(format!("{adopted}{}", workspace.lab.read("r.json")), "first-value");
    workspace.assert_no_diff("r.json");

    workspace.cli(r#"update data_json={"key":"second-value"} --state r.json"#).succeeds();
    assert!(vault.read("secret/data/db").unwrap().to_string().contains("second-value"));
}

#[test]
fn a_secret_that_tofu_applied_keeps_what_an_import_by_id_cannot_read() {
    let cluster = Kubernetes::shared();
    let tofu = Tofu::new(&*cluster);
    tofu.declare("kubernetes_secret_v1", &json!({"metadata": {"name": "from-state"}, "data": {"key": "kept-value"}}));
    tofu.apply().succeeds();
    let before = cluster.get("secret/from-state");

    let workspace = Workspace::new(&*cluster);
    let state = tofu.lab.text("terraform.tfstate");
    let import =
        format!("import --from-tfstate {state} kubernetes_secret_v1.it --config-file config.json --state r.json");
    let adopted = workspace.cli(&import).json();
    assert_eq!([&adopted["verified"], &adopted["outputs"]["wait_for_service_account_token"]], [true, true]);
    workspace.assert_no_diff("r.json");
    assert_eq!(cluster.get("secret/from-state"), before);
    workspace.cli("delete --state r.json").succeeds();
    assert_eq!(cluster.get("secret/from-state"), None);
}
