//! Ephemeral secrets of Vault, which reach Kubernetes and no store.

use std::fs;

use base64::Engine;
use base64::prelude::BASE64_STANDARD as BASE64;
use serde_json::json;

use super::servers::{Kubernetes, Server, Vault};
use super::workspace::Workspace;
use crate::support::{assert_has, assert_lacks};

#[test]
fn a_vault_secret_configures_kubernetes_and_fills_a_write_only_input() {
    let (vault, cluster) = (Vault::start(), Kubernetes::shared());
    let workspace = Workspace::new(&vault);
    let mut cluster_config = cluster.config();
    cluster_config["token"] = "${login.outputs.data.token}".into();

    // With no encryption, whatever is stored can be seen.
    let run = |command: &str| workspace.cli(&format!("{command} --state main.db --no-encryption -v"));
    for (revision, password) in [(1, "first-Passw0rd"), (2, "second-Passw0rd")] {
        vault.write("secret/data/shop", &json!({"data": {"password": password, "token": Kubernetes::TOKEN}}));
        let inputs = json!({
            "metadata": {"name": "from-vault"},
            "data_wo": {"password": "${login.outputs.data.password}"},
            "data_wo_revision": revision,
        });
        let deployment = json!({
            "version": 1,
            "providers": {
                "vault": {"plugin": "tf:vault", "config": vault.config()},
                "cluster": {"plugin": "tf:kubernetes", "config": cluster_config},
            },
            "data": {"login": {"token": "ephemeral.vault_kv_secret_v2", "inputs": {"mount": "secret", "name": "shop"}}},
            "resources": {"secret": {"type": "kubernetes_secret_v1", "inputs": inputs}},
        });
        workspace.lab.write("main.yaml", deployment.to_string());
        let (applied, planned) = (run("apply main.yaml --yes"), run("plan main.yaml --exit-code"));
        applied.succeeds();
        planned.succeeds();
        assert_eq!(cluster.get("secret/from-vault").unwrap()["data"]["password"], BASE64.encode(password));

        let mut texts = vec![applied.stdout, applied.stderr, planned.stdout, planned.stderr];
        for entry in fs::read_dir(workspace.lab.path("")).unwrap().flatten() {
            texts.extend(fs::read(entry.path()).map(|bytes| String::from_utf8_lossy(&bytes).into_owned()));
        }
        // Vault's own token is in the files that the test wrote, and ends with that of the cluster.
        let text = texts.concat().replace(vault.config()["token"].as_str().unwrap(), "");
        for secret in [password, &BASE64.encode(password), Kubernetes::TOKEN] {
            assert_lacks(&text, secret);
        }
    }
    run("destroy main.yaml --yes").succeeds();
    assert_eq!(cluster.get("secret/from-vault"), None);
}

#[test]
fn a_plan_that_rotates_a_password_names_the_write_only_copy_that_stays() {
    let cluster = Kubernetes::shared();
    let workspace = Workspace::new(&*cluster);
    workspace.lab.link("more-plugins", crate::installed("terraform/plugins"));
    let declare = |revision: usize| {
        let data = json!({"password": "${password.outputs.result}"});
        let inputs = json!({"metadata": {"name": "rotated"}, "data_wo": data, "data_wo_revision": revision});
        let deployment = json!({
            "providers": {"kubernetes": {"plugin": "tf:kubernetes", "config": cluster.config()}},
            "resources": {
                "password": {"type": "random_password", "inputs": {"length": 20}},
                "secret": {"type": "kubernetes_secret_v1", "inputs": inputs},
            },
        });
        workspace.lab.write("main.yaml", deployment.to_string());
    };
    let run =
        |words: &str| workspace.cli(&format!("{words} main.yaml --state main.db --text --plugin-dir more-plugins"));
    let on_server = || cluster.get("secret/rotated").unwrap()["data"]["password"].clone();

    declare(1);
    assert_has(&run("apply --yes").succeeds().stdout, &["+ data_wo: [write-only]"]);
    let first = on_server();
    assert_has(&run("plan --force-replace password").succeeds().stdout, &["\"secret\" keeps its old data_wo"]);
    declare(2);
    assert_lacks(&run("apply --yes --force-replace password").succeeds().stdout, "keeps its old");
    assert_ne!(on_server(), first);
    run("destroy --yes").succeeds();
}
