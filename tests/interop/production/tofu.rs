//! OpenTofu as the oracle, for one resource and on the same provider binaries.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value as Json, json};

use super::servers::Server;
use crate::installed;
use crate::support::{Lab, Ran, Running};

pub struct Tofu<'a> {
    pub lab: Lab,
    server: &'a dyn Server,
}

impl<'a> Tofu<'a> {
    /// Uses the server's production provider.
    pub fn new(server: &'a dyn Server) -> Tofu<'a> {
        Tofu::with_provider(server, &provider_directory("production-providers", server.provider()))
    }

    pub fn with_provider(server: &'a dyn Server, directory: &Path) -> Tofu<'a> {
        let tofu = Tofu { lab: Lab::new(), server };
        tofu.use_provider(directory);
        tofu
    }

    /// Uses the provider binary in this directory.
    ///
    /// It is named as a development override, which needs no `init`, allows no download, and saves hashing the
    /// binary at every command.
    pub fn use_provider(&self, directory: &Path) {
        let name = self.server.provider();
        let entry = format!("\"hashicorp/{name}\" = {}", json!(directory));
        self.lab.write("tofurc", format!("provider_installation {{\n dev_overrides {{\n {entry}\n }}\n}}\n"));
    }

    /// Makes the configuration one resource, whose address is `TYPE.it`.
    pub fn declare(&self, resource_type: &str, inputs: &Json) {
        let configuration = json!({
            "provider": {self.server.provider(): self.server.config()},
            "resource": {resource_type: {"it": inputs}},
        });
        self.lab.write("main.tf.json", configuration.to_string());
    }

    /// The words are split at spaces.
    pub fn run(&self, words: &str) -> Ran {
        let mut command = self.server.command(&installed("terraform/bin/tofu"));
        command.args(words.split(' ')).current_dir(self.lab.path(""));
        command.envs(self.lab.environment()).env("HOME", self.lab.path("home"));
        command.env("TF_CLI_CONFIG_FILE", self.lab.path("tofurc")).env("TF_CLI_ARGS", "-no-color");
        Running::start(&mut command, "").finish()
    }

    pub fn apply(&self) -> Ran {
        self.run("apply -auto-approve")
    }

    /// Plans with these options. Returns the action, such as `none`, `update` or `replace`.
    #[track_caller]
    pub fn planned_action(&self, options: &[&str]) -> String {
        let ran = self.run(&[&["plan", "-json"], options].concat().join(" "));
        for line in ran.succeeds().stdout.lines() {
            let message: Json = line.parse().unwrap();
            if message["type"] == "planned_change" {
                return message["change"]["action"].as_str().unwrap().to_owned();
            }
        }
        "none".to_owned()
    }
}

/// The directory of a provider's binary in an installation, such as `terraform`.
pub fn provider_directory(installation: &str, name: &str) -> PathBuf {
    let versions = installed(&format!("{installation}/plugins/registry.terraform.io/hashicorp/{name}"));
    let platforms = only_entry(versions);
    only_entry(platforms)
}

fn only_entry(directory: PathBuf) -> PathBuf {
    let mut entries: Vec<PathBuf> = fs::read_dir(&directory).unwrap().map(|entry| entry.unwrap().path()).collect();
    assert_eq!(entries.len(), 1, "{} should have one entry", directory.display());
    entries.remove(0)
}
