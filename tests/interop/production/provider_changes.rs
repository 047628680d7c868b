//! A record's provider gets another version or another configuration.

use serde_json::json;

use super::servers::{Kubernetes, Vault};
use super::tofu::{Tofu, provider_directory};
use super::workspace::Workspace;
use crate::installed;
use crate::support::Lab;

/// Makes a provider's installed version appear in the lab's plugin directory.
fn add_random_provider(lab: &Lab, installation: &str, version: &str) {
    let relative = format!("plugins/registry.terraform.io/hashicorp/random/{version}");
    lab.link(&relative, installed(&format!("{installation}/{relative}")));
}

/// Version 3.9.0 upgrades a password's state to a schema that has `bcrypt_hash`, and that 3.1.0 cannot read.
#[test]
fn a_newer_provider_is_used_only_after_an_upgrade() {
    let lab = Lab::new();
    add_random_provider(&lab, "sdkv2", "3.1.0");
    let created = lab.cli("create random_password length=20 --show-secrets --state r.json").json();
    add_random_provider(&lab, "terraform", "3.9.0");

    let read = lab.cli("read --show-secrets --state r.json").json();
    assert_eq!(read["outputs"], created["outputs"]);
    assert!(read["outputs"].get("bcrypt_hash").is_none());

    let upgraded = lab.cli("update --upgrade --show-secrets --state r.json").json();
    assert_eq!(upgraded["action"], "none");
    assert_eq!(upgraded["outputs"]["result"], created["outputs"]["result"]);
    let read = lab.cli("read --show-secrets --state r.json").json();
    assert!(read["outputs"]["bcrypt_hash"].is_string(), "{read:#}");
}

/// Version 2.10.0 of the provider lacks `preemption_policy`. In 3.1.0 it has a default, and forces a replacement.
#[test]
fn a_new_force_new_attribute_with_a_default_replaces_nothing() {
    let cluster = Kubernetes::shared();
    let resource_type = "kubernetes_priority_class_v1";
    let inputs = |name: &str| json!({"metadata": {"name": name}, "value": 10});
    let new_directory = provider_directory("production-providers", "kubernetes");

    let tofu = Tofu::with_provider(&*cluster, &installed("kubernetes-2/bin"));
    tofu.declare(resource_type, &inputs("upgraded-theirs"));
    tofu.apply().succeeds();
    tofu.use_provider(&new_directory);
    assert_eq!(tofu.planned_action(&["-refresh=false"]), "replace");
    assert_eq!(tofu.planned_action(&[]), "none");

    let workspace = Workspace::new(&*cluster);
    let platform = new_directory.file_name().unwrap().display();
    let old_directory = format!("old/registry.terraform.io/hashicorp/kubernetes/2.10.0/{platform}");
    workspace.lab.link(&old_directory, installed("kubernetes-2/bin"));
    workspace.lab.write("inputs.json", inputs("upgraded-ours").to_string());
    let options = "--input inputs.json --config-file config.json --state r.json";
    let provider = "--plugin-dir old --provider tf:kubernetes@2.10.0";
    let created = workspace.cli(&format!("create {resource_type} {provider} {options}")).json();
    assert!(created["outputs"].get("preemption_policy").is_none(), "{created:#}");
    let before = cluster.get("priorityclass/upgraded-ours").unwrap();

    assert_eq!(workspace.cli("diff --upgrade --no-refresh --state r.json").json()["action"], "replace");
    let upgraded = workspace.cli("update --upgrade --replace --state r.json").json();
    assert_eq!(cluster.get("priorityclass/upgraded-ours"), Some(before));
    assert_eq!(upgraded["action"], "none");
    assert_eq!(upgraded["outputs"]["preemption_policy"], "PreemptLowerPriority");
}

#[test]
fn a_delete_on_another_server_needs_reconfigure() {
    let original = Vault::start();
    let other = Vault::start();
    let path = "sys/policies/acl/reader";
    let policy = r#"path "notes" { capabilities = ["read"] }"#;
    other.write(path, &json!({"policy": policy}));
    let workspace = Workspace::new(&original);
    workspace.create("vault_policy", &json!({"name": "reader", "policy": policy}), "r.json").succeeds();

    let delete = format!("delete --config address={} --state r.json", other.address());
    workspace.cli(&delete).fails(1, &["address", "--reconfigure"]);
    assert!(other.read(path).is_some());
    assert!(original.read(path).is_some());

    workspace.cli(&format!("{delete} --reconfigure")).succeeds();
    assert_eq!(other.read(path), None);
    assert!(original.read(path).is_some());
}
