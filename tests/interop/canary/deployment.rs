//! One deployment that hands a generated password to PostgreSQL, Vault, Kubernetes and a Pulumi provider. It is
//! recorded, and then run again under `--mock`.

use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD as BASE64;
use serde_json::{Value as Json, json};

use super::Watch;
use crate::installed;
use crate::production::servers::{Kubernetes, Postgres, Server, Vault};
use crate::support::{Lab, Ran};

const APPLY: &str = "apply given/main.yaml --state main.db --yes";
const PLAN: &str = "plan given/main.yaml --state main.db --exit-code";

struct Shop {
    lab: Lab,
    postgres: Postgres,
    vault: Vault,
    cluster: Arc<Kubernetes>,
    /// The servers' credentials, and each password that has been generated.
    secrets: Vec<String>,
    /// The words and the rotation of each command so far, with its exit status and its output.
    history: Vec<(String, String, Option<i32>, String)>,
}

impl Shop {
    fn new() -> Shop {
        let (lab, postgres, vault, cluster) = (Lab::new(), Postgres::start(), Vault::start(), Kubernetes::shared());
        lab.link("plugins/pulumi-resource-notes", installed("bin/pulumi-resource-notes"));
        let mut providers = String::from("\nproviders:\n");
        let mut secrets = Vec::new();
        let servers: [(_, &dyn Server, _); 3] =
            [("admin", &postgres, "password"), ("vault", &vault, "token"), ("cluster", &*cluster, "token")];
        for (name, server, credential) in servers {
            providers += &format!("  {name}: {{plugin: 'tf:{}', config: {}}}\n", server.provider(), server.config());
            secrets.push(server.config()[credential].as_str().unwrap().to_owned());
        }
        lab.write("given/main.yaml", include_str!("deployment.yaml").replace("\nproviders:\n", &providers));
        Shop { lab, postgres, vault, cluster, secrets, history: Vec::new() }
    }

    /// Runs a command, and then searches for every secret, including a password that the command has just generated.
    #[track_caller]
    fn run(&mut self, words: &str, rotation: &str) -> Ran {
        let mut command = self.lab.command(&format!("{words} -v --trace --record calls.jsonl"));
        for installation in ["terraform", "production-providers"] {
            command.arg("--plugin-dir").arg(installed(installation).join("plugins"));
        }
        command.env("HOME", self.lab.path("home")).env("ROTATION", rotation);
        command.env("PORT", self.postgres.config()["port"].to_string());
        let ran = Watch::new(&self.lab, []).run(&mut command);
        self.secrets.extend(self.password_in_vault());
        Watch::new(&self.lab, self.secrets.clone()).search_after(&ran);
        self.history.push((words.into(), rotation.into(), ran.status, ran.stdout.clone()));
        ran
    }

    /// Runs every command again with no provider and none of this test's servers, and expects the same results.
    fn run_again_mocked(self) {
        let Shop { lab, postgres, vault, secrets, history, .. } = self;
        let port = postgres.config()["port"].to_string();
        drop((postgres, vault));
        std::fs::remove_dir_all(lab.path("plugins")).unwrap();
        for (words, rotation, status, stdout) in history {
            let mut command =
                lab.command(&format!("{} -v --trace --mock calls.jsonl", words.replace("main.db", "mocked.db")));
            let ran = Watch::new(&lab, secrets.clone()).run(command.env("ROTATION", rotation).env("PORT", &port));
            assert_eq!((ran.status, &ran.stdout), (status, &stdout), "{words}: {}", ran.stderr);
        }
        assert!(!lab.path("given/made/orders").exists());
    }

    fn password_in_vault(&self) -> Option<String> {
        Some(self.vault.read("secret/data/shop")?["data"]["password"].as_str()?.to_owned())
    }

    /// Checks that every server has the same password, and returns it.
    #[track_caller]
    fn password(&self) -> String {
        let password = self.password_in_vault().unwrap();
        assert_eq!(password.len(), 24);
        assert!(self.postgres.accepts("shop", &password));
        let data = json!({"user": BASE64.encode("shop"), "password": BASE64.encode(&password)});
        assert_eq!(self.cluster.get("secret/shop-login").unwrap()["data"], data);
        assert_eq!(self.lab.read("given/made/orders"), format!("shop:{password}"));
        password
    }

    fn database(&self) -> Option<Json> {
        self.postgres.row("SELECT oid, datdba::regrole AS owner FROM pg_database WHERE datname = 'orders'")
    }
}

#[test]
fn a_generated_password_reaches_every_server_and_is_rotated_and_never_shown() {
    let mut shop = Shop::new();
    shop.run(&format!("{PLAN} --text"), "first").fails(3, &[]);
    assert_eq!(shop.run(APPLY, "first").json()["outputs"]["role"], "shop");
    let first = shop.password();
    let database = shop.database().unwrap();
    assert_eq!(database["owner"], "shop");
    assert_eq!(shop.run(PLAN, "first").json()["changes"], false);

    shop.run(&format!("{PLAN} --text"), "second").fails(3, &[]);
    let report = shop.run(APPLY, "second").json();
    assert_eq!(report["resources"]["password"], json!({"action": "replace", "status": "done"}));
    for name in ["role", "entry", "login", "note"] {
        assert_eq!(report["resources"][name], json!({"action": "update", "status": "done"}), "{name}");
    }
    assert_ne!(shop.password(), first);
    assert!(!shop.postgres.accepts("shop", &first));
    assert_eq!(shop.database(), Some(database));
    assert_eq!(shop.run(PLAN, "second").json()["changes"], false);
    for words in ["show", "show --text", "show password", "show note", "show login --text"] {
        shop.run(&format!("{words} --state main.db"), "second").succeeds();
    }

    // With no file, the database can only be dropped if the rotation has stored the new password for its provider.
    shop.run("destroy --state main.db --yes", "second").succeeds();
    assert_eq!(shop.database(), None);
    assert_eq!(shop.postgres.row("SELECT 1 FROM pg_roles WHERE rolname = 'shop'"), None);
    assert_eq!(shop.password_in_vault(), None);
    assert_eq!(shop.cluster.get("secret/shop-login"), None);
    assert!(!shop.lab.path("given/made/orders").exists());
    shop.run_again_mocked();
}
