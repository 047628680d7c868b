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
    let container = json!({"name": "web", "image": "web:1", "env": [{"name": "MODE", "value": "fast"}]});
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

    workspace.cli("update spec.replicas=3 wait_for_rollout:=false --accept-inputs --state r.json").succeeds();
    let edited = cluster.get("deployment/adopted").unwrap();
    assert_eq!(edited["metadata"]["uid"], before["metadata"]["uid"]);
    assert_eq!(edited["spec"]["replicas"], 3);
    let containers = "/spec/template/spec/containers";
    assert_eq!(edited.pointer(containers), before.pointer(containers));
}
