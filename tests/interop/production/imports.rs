//! Imports of objects that `kubectl` made. The state of each has values that the provider refuses as inputs, such as
//! an empty `generate_name`, and inference must drop only those.

use serde_json::json;

use super::servers::Kubernetes;
use super::workspace::{Workspace, paths};

#[test]
fn updating_an_imported_config_map_keeps_its_data() {
    let cluster = Kubernetes::shared();
    let workspace = Workspace::new(&*cluster);
    cluster.create(&json!({
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": "adopted", "labels": {"team": "shop"}},
        "data": {"color": "red", "size": "large", "note": ""},
    }));
    let before = cluster.get("configmap/adopted").unwrap();

    let imported = workspace.import("kubernetes_config_map_v1", "default/adopted", "r.json").json();
    let updated = workspace.cli("update --state r.json").json();
    assert_eq!(cluster.get("configmap/adopted"), Some(before));
    assert!(paths(&imported["paths"]).is_empty(), "{imported:#}");
    assert_eq!(updated["action"], "none");

    workspace.cli("update data.color=green --state r.json").succeeds();
    let edited = cluster.get("configmap/adopted").unwrap();
    assert_eq!(edited["data"], json!({"color": "green", "size": "large", "note": ""}));
    assert_eq!(edited["metadata"]["labels"], json!({"team": "shop"}));
}

#[test]
fn updating_an_imported_deployment_keeps_it() {
    let cluster = Kubernetes::shared();
    let workspace = Workspace::new(&*cluster);
    let container = json!({"name": "web", "image": "web:1", "resources": {"limits": {"cpu": "1"}}, "env": [{"name": "MODE", "value": "fast"}]});
    cluster.create(&json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": "adopted"},
        "spec": {
            "replicas": 2,
            "selector": {"matchLabels": {"app": "adopted"}},
            "template": {"metadata": {"labels": {"app": "adopted"}}, "spec": {"containers": [container]}},
        },
    }));
    let before = cluster.get("deployment/adopted").unwrap();

    let imported = workspace.import("kubernetes_deployment_v1", "default/adopted", "r.json").json();
    let updated = workspace.cli("update --replace --state r.json");
    assert_eq!(cluster.get("deployment/adopted").as_ref(), Some(&before));
    // Only a client has this attribute, so the import leaves it null, and a plan gives it its default.
    assert_eq!(paths(&imported["paths"]), ["wait_for_rollout"]);
    updated.fails(1, &["wait_for_rollout", "--accept-inputs"]);

    // The server has neither of these, and so takes them for true. The provider reads them as false.
    let scale = "update spec.replicas=3 wait_for_rollout:=false --state r.json";
    workspace.cli(scale).fails(1, &["automount_service_account_token", "enable_service_links"]);
    let pod = "spec.template.spec";
    workspace
        .cli(&format!("{scale} {pod}.automount_service_account_token=true {pod}.enable_service_links=false"))
        .succeeds();
    let edited = cluster.get("deployment/adopted").unwrap();
    assert_eq!(edited["metadata"]["uid"], before["metadata"]["uid"]);
    assert_eq!(edited["spec"]["replicas"], 3);
    assert_eq!(edited["spec"]["template"]["spec"]["automountServiceAccountToken"], true);
    assert_eq!(edited["spec"]["template"]["spec"]["enableServiceLinks"], false);
    let containers = "/spec/template/spec/containers";
    assert_eq!(edited.pointer(containers), before.pointer(containers));

    let unset = workspace.cli(&format!("update --unset {pod}.container.resources.limits --state r.json"));
    assert!(unset.succeeds().stderr.contains("the provider has kept its value"), "{}", unset.stderr);
}

#[test]
fn an_imported_secret_whose_bytes_are_not_text_is_not_written_back() {
    let cluster = Kubernetes::shared();
    let workspace = Workspace::new(&*cluster);
    let data = json!({"note": "MQ==", "key": "/wD+gA=="});
    cluster.create(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "binary"}, "data": data}));

    let import = "default/binary wait_for_service_account_token=false";
    assert_eq!(workspace.import("kubernetes_secret_v1", import, "r.json").json()["verified"], false);
    workspace.cli("update --state r.json").succeeds();
    workspace.cli("update data.note=2 --state r.json").fails(1, &["may change data"]);
    assert_eq!(cluster.get("secret/binary").unwrap()["data"], data);

    workspace.cli("update data.note=2 --unset data.key binary_data.key=/wD+gA== --state r.json").succeeds();
    assert_eq!(cluster.get("secret/binary").unwrap()["data"], json!({"note": "Mg==", "key": "/wD+gA=="}));
}
