//! Write-only inputs, which reach the server but are stored nowhere.

use serde_json::json;

use super::servers::{Helm, Vault};
use super::workspace::Workspace;
use crate::support::{assert_has, assert_lacks};

/// Helm renders the whole release at every update, so a value that is left out goes back to the chart's default.
#[test]
fn an_update_without_the_write_only_input_is_refused() {
    let helm = Helm::on_shared_cluster();
    let workspace = Workspace::new(&helm);
    Helm::write_chart(&workspace.lab, Helm::CHART_VERSION);
    let set_wo = json!([{"name": "password", "value": "live-password"}]);
    let inputs = json!({
        "name": "guarded",
        "chart": "./greeter",
        "set": [{"name": "greeting", "value": "hi"}],
        "set_wo": set_wo,
        "set_wo_revision": 1,
    });
    let live_data = || helm.cluster.get("configmap/guarded").unwrap()["data"].take();
    workspace.create("helm_release", &inputs, "r.json").succeeds();
    assert_eq!(live_data(), json!({"greeting": "hi", "audience": "world", "password": "live-password"}));

    let update = r#"update set:=[{"name":"greeting","value":"howdy"}] --state r.json"#;
    let refused = workspace.cli(update);
    assert_eq!(live_data(), json!({"greeting": "hi", "audience": "world", "password": "live-password"}));
    refused.fails(1, &["set_wo"]);

    // The provider passes `set_wo` on only if the revision has gone up.
    workspace.cli(&format!("{update} set_wo:={set_wo} set_wo_revision=2")).succeeds();
    assert_eq!(live_data(), json!({"greeting": "howdy", "audience": "world", "password": "live-password"}));
    assert_lacks(workspace.lab.read("r.json"), "live-password");

    workspace.cli("update --unset set_wo --unset set_wo_revision --state r.json").succeeds();
    assert_eq!(live_data(), json!({"greeting": "howdy", "audience": "world", "password": "default-password"}));
}

#[test]
fn an_update_of_a_write_only_input_alone_says_that_nothing_was_sent() {
    let vault = Vault::start();
    let workspace = Workspace::new(&vault);
    let inputs = json!({
        "mount": "secret",
        "name": "login",
        "data_json_wo": r#"{"password":"first-password"}"#,
        "data_json_wo_version": 1,
    });
    workspace.create("vault_kv_secret_v2", &inputs, "r.json").succeeds();
    let before = vault.read("secret/data/login").unwrap();
    assert_eq!(before["data"], json!({"password": "first-password"}));

    let update = r#"update data_json_wo={"password":"second-password"} --state r.json"#;
    let alone = workspace.cli(update);
    assert_eq!(vault.read("secret/data/login"), Some(before));
    assert_has(&alone.stderr, &["nothing was sent", "data_json_wo"]);
    assert_eq!(alone.json()["action"], "none");

    let with_version = workspace.cli(&format!("{update} data_json_wo_version=2"));
    assert_eq!(with_version.json()["action"], "update");
    assert_lacks(&with_version.stderr, "nothing was sent");
    assert_eq!(vault.read("secret/data/login").unwrap()["data"], json!({"password": "second-password"}));
    assert_lacks(workspace.lab.read("r.json"), "second-password");
}
