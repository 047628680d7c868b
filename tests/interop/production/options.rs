//! `ignore_changes` and `create_before_destroy` on real providers, beside OpenTofu.

use std::fs;

use serde_json::{Value as Json, json};

use super::local_files::FileSystem;
use super::servers::{Kubernetes, Server, Vault};
use super::tofu::{Tofu, provider_directory};
use super::workspace::Workspace;
use crate::support::Lab;

fn with_lifecycle(mut inputs: Json, lifecycle: Json) -> Json {
    inputs["lifecycle"] = lifecycle;
    inputs
}

/// The provider `random`, which is built on the framework.
struct Random;

impl Server for Random {
    fn provider(&self) -> &'static str {
        "random"
    }

    fn config(&self) -> Json {
        json!({})
    }
}

/// The ConfigMap is an SDKv2 resource.
#[test]
fn ignored_drift_and_map_keys_are_left_as_tofu_leaves_them() {
    const TYPE: &str = "kubernetes_config_map_v1";
    let cluster = Kubernetes::shared();
    let tofu = Tofu::new(&*cluster);
    let workspace = Workspace::new(&*cluster);
    let inputs = |side: &str, data: &Json| json!({"metadata": [{"name": format!("ignoring-{side}")}], "data": data});
    let paths = ["data[\"kept\"]", "data[\"added\"]", "metadata[0].labels"];
    let declare = |data: &Json, ignored: Json| {
        tofu.declare(TYPE, &with_lifecycle(inputs("theirs", data), json!({"ignore_changes": ignored})));
        workspace.lab.write("inputs.json", inputs("ours", data).to_string());
    };
    let on_server = || {
        let [ours, theirs] = ["ours", "theirs"].map(|side| {
            let object = cluster.get(&format!("configmap/ignoring-{side}")).unwrap();
            json!([object["data"], object["metadata"]["labels"]])
        });
        assert_eq!(ours, theirs);
        ours
    };
    let apply = |command: &str, action: &str| {
        assert_eq!(tofu.planned_action(&[]), action);
        tofu.apply().succeeds();
        assert_eq!(workspace.cli(&format!("{command} --input inputs.json --state r.json")).json()["action"], action);
    };

    declare(&json!({"kept": "1", "managed": "1"}), json!(paths));
    tofu.apply().succeeds();
    let options = "--ignore-changes data.kept --ignore-changes data.added --ignore-changes metadata.labels";
    workspace
        .cli(&format!("create {TYPE} --input inputs.json --config-file config.json {options} --state r.json"))
        .succeeds();
    for side in ["ours", "theirs"] {
        let drift = json!({"data": {"kept": "drifted", "added": "x"}, "metadata": {"labels": {"team": "web"}}});
        cluster.patch(&format!("configmap/ignoring-{side}"), &drift);
    }
    apply("update", "none");

    declare(&json!({"kept": "2", "managed": "2"}), json!(paths));
    apply("update", "update");
    assert_eq!(on_server(), json!([{"kept": "drifted", "added": "x", "managed": "2"}, {"team": "web"}]));

    declare(&json!({"kept": "3", "managed": "3"}), json!("all"));
    apply("update --ignore-changes all", "none");

    declare(&json!({"kept": "3", "managed": "3"}), json!([]));
    apply("update --no-ignore-changes", "update");
    assert_eq!(on_server(), json!([{"kept": "3", "managed": "3"}, null]));
    workspace.cli("delete --state r.json").succeeds();
}

#[test]
fn a_framework_resource_is_replaced_with_nothing_ignored_and_created_first() {
    let tofu = Tofu::with_provider(&Random, &provider_directory("terraform", "random"));
    let lab = Lab::with_terraform_providers();
    let declare = |inputs: Json, ignored: Json| {
        lab.write("inputs.json", inputs.to_string());
        let lifecycle = json!({"ignore_changes": ignored, "create_before_destroy": true});
        tofu.declare("random_password", &with_lifecycle(inputs, lifecycle));
    };
    let paths = json!(["length", "keepers[\"a\"]"]);
    declare(json!({"length": 10}), paths.clone());
    tofu.apply().succeeds();
    let options = "--ignore-changes length --ignore-changes keepers.a --create-before-destroy";
    lab.cli(&format!("create random_password --input inputs.json {options} --state r.json")).succeeds();

    let steps = [
        (json!({"length": 20}), paths.clone(), "update", "none", 10),
        // Without its ignored key the map is empty, which is not the null that it was.
        (json!({"length": 20, "keepers": {"a": "1"}}), paths.clone(), "update", "update", 10),
        (json!({"length": 20, "upper": false}), paths, "update", "replace", 20),
        (json!({"length": 30, "lower": false}), json!("all"), "update --ignore-changes all", "none", 20),
    ];
    for (inputs, ignored, command, action, length) in steps {
        declare(inputs, ignored);
        assert_eq!(tofu.planned_action(&[]), action);
        tofu.apply().succeeds();
        let theirs = tofu.lab.stored("terraform.tfstate")["resources"][0]["instances"][0]["attributes"].clone();
        let ran = lab.cli(&format!("--show-secrets {command} --input inputs.json --replace --state r.json"));
        let ours = ran.json();
        assert_eq!(ours["action"], action);
        for state in [&ours["outputs"], &theirs] {
            assert_eq!(state["result"].as_str().unwrap().len(), length);
        }
        // Both passwords have the id `none`, and yet the old one is deleted like any other.
        assert!(ran.stderr.is_empty() && lab.stored("r.json").get("replaced").is_none(), "{}", ran.stderr);
    }
}

/// The id of a `local_file` is a hash of its content, so it says nothing of which file it is.
#[test]
fn creating_a_file_first_neither_leaks_the_old_one_nor_silently_loses_the_new() {
    let tofu = Tofu::with_provider(&FileSystem, &provider_directory("terraform", "local"));
    let apply = |filename: &str, content: &str| {
        let inputs = json!({"filename": filename, "content": content});
        tofu.declare("local_file", &with_lifecycle(inputs, json!({"create_before_destroy": true})));
        tofu.apply().succeeds();
    };
    let lab = Lab::with_terraform_providers();
    let update = |words: &str| lab.cli(&format!("update {words} --state r.json"));
    let files = |lab: &Lab| ["a", "b"].map(|name| fs::read_to_string(lab.path(name)).unwrap_or_default());
    apply("a", "one");
    lab.cli("create local_file filename=a content=one --create-before-destroy --state r.json").succeeds();

    // The same id, and another file.
    apply("b", "one");
    update("filename=b --replace").succeeds();
    assert_eq!([files(&lab), files(&tofu.lab)], [["", "one"]; 2]);

    // Another id, and the same file, which OpenTofu loses.
    apply("b", "two");
    update("content=two --replace").succeeds();
    assert_eq!([files(&lab), files(&tofu.lab)], [["", "two"], ["", ""]]);

    // The same id and the same file, with the same state and then with another.
    update("--force-replace").succeeds();
    assert_eq!(files(&lab), ["", "two"]);
    update("file_permission=0600 --replace").fails(1, &["removed the new one too"]);
    assert_eq!(lab.cli("update --state r.json").json()["action"], "create");
    assert_eq!(files(&lab), ["", "two"]);
}

/// Creating a policy overwrites any that has its name.
#[test]
fn creating_first_keeps_a_policy_that_has_overwritten_the_old_one() {
    let vault = Vault::start();
    let workspace = Workspace::new(&vault);
    let policy = |path: &str| format!(r#"path "{path}" {{ capabilities = ["read"] }}"#);
    workspace.create("vault_policy", &json!({"name": "first", "policy": policy("a")}), "r.json").succeeds();
    workspace.lab.write("inputs.json", json!({"name": "first", "policy": policy("b")}).to_string());
    workspace.cli("update --input inputs.json --force-replace --create-before-destroy --state r.json").succeeds();
    assert_eq!(vault.read("sys/policies/acl/first").unwrap()["policy"], policy("b"));

    workspace.cli("update name=second --replace --state r.json").succeeds();
    assert_eq!(vault.read("sys/policies/acl/first"), None);
    workspace.cli("update --protect --retain-on-delete --state r.json").succeeds();
    workspace.cli("delete --state r.json").fails(1, &["is protected"]);
    workspace.cli("delete --no-protect --state r.json").succeeds();
    assert_eq!(vault.read("sys/policies/acl/second").unwrap()["policy"], policy("b"));
}
