//! Plans that fail, and applies that do not do what was planned.

use serde_json::json;

use super::servers::{Kubernetes, Moto, Vault};
use super::tofu::Tofu;
use super::workspace::Workspace;

const VALID_POLICY: &str = r#"path "notes" { capabilities = ["read"] }"#;

/// SDKv2 answers a failed update with the planned values as the new state. Only a refresh shows that they are false.
#[test]
fn a_failed_update_fails_again() {
    let vault = Vault::start();
    let tofu = Tofu::new(&vault);
    tofu.declare("vault_policy", &json!({"name": "theirs", "policy": VALID_POLICY}));
    tofu.apply().succeeds();
    tofu.declare("vault_policy", &json!({"name": "theirs", "policy": "{{{"}));
    let workspace = Workspace::new(&vault);
    workspace.create("vault_policy", &json!({"name": "ours", "policy": VALID_POLICY}), "r.json").succeeds();

    for _ in 0..2 {
        tofu.apply().fails(1, &["failed to parse policy"]);
        workspace.cli("update policy={{{ --state r.json").fails(1, &["failed to parse policy"]);
        assert_eq!(vault.read("sys/policies/acl/ours").unwrap()["policy"], VALID_POLICY);
    }
}

/// The provider requires `iops` for an `io1` volume only when it plans a create.
#[test]
fn a_replacement_whose_create_cannot_be_planned_keeps_the_old_resource() {
    let moto = Moto::start();
    let workspace = Workspace::new(&moto);
    let volume = json!({"AvailabilityZone": "us-east-1a", "Size": 10, "VolumeType": "gp2"});
    let created = moto.call("ec2", "create_volume", &volume).unwrap();
    let id = created["VolumeId"].as_str().unwrap();
    let describe = || moto.call("ec2", "describe_volumes", &json!({"VolumeIds": [id]}));
    let before = describe().unwrap();
    workspace.import("aws_ebs_volume", id, "r.json").succeeds();

    let inputs = json!({"availability_zone": "us-east-1b", "size": 10, "type": "io1"});
    workspace.lab.write("moved.json", inputs.to_string());
    workspace.cli("update --input moved.json --replace --state r.json").fails(1, &["'iops' must be set"]);
    assert_eq!(describe(), Ok(before));
    let record = workspace.cli("show --state r.json").json();
    assert_eq!(record["id"], id);
    assert!(record["pending"].is_null(), "{record:#}");
}

/// The API server drops an empty `env`. The same container has fields that are unknown until the apply.
#[test]
fn a_result_that_differs_from_its_plan_beside_an_unknown_is_an_error() {
    let cluster = Kubernetes::shared();
    let inputs = |name: &str| {
        let pod = json!({"containers": [{"name": "web", "image": "web:1", "env": []}]});
        json!({"manifest": {
            "apiVersion": "apps/v1",
            "kind": "Deployment",
            "metadata": {"name": name, "namespace": "default"},
            "spec": {
                "selector": {"matchLabels": {"app": name}},
                "template": {"metadata": {"labels": {"app": name}}, "spec": pod},
            },
        }})
    };
    let path = "object.spec.template.spec.containers[0].env";

    let tofu = Tofu::new(&*cluster);
    tofu.declare("kubernetes_manifest", &inputs("empty-env-theirs"));
    tofu.apply().fails(1, &["inconsistent result", path]);

    let workspace = Workspace::new(&*cluster);
    workspace.create("kubernetes_manifest", &inputs("empty-env-ours"), "r.json").fails(1, &[path]);
    assert!(cluster.get("deployment/empty-env-ours").is_some());
    workspace.cli("delete --state r.json").succeeds();
    assert_eq!(cluster.get("deployment/empty-env-ours"), None);
}
