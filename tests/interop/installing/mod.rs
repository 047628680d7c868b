//! `provhost install` beside `tofu init` and `pulumi plugin install`. Each test names only its own loopback servers.

mod network;
mod pulumi;
mod registry;
mod safety;
mod server;
mod terraform;

use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use serde_json::json;
use server::Server;
use sha2::{Digest, Sha256};

use crate::installed;
use crate::support::*;

const ARCH: &str = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };
const LOCK_FILE: &str = ".terraform.lock.hcl";

/// A working directory and a home, whose commands trust some servers.
struct User {
    lab: Lab,
    variables: Vec<(String, String)>,
    /// The proxy for every host but loopback, so that not even a mistake can send a request elsewhere.
    dead_end: UnusedPort,
}

impl User {
    fn of(servers: &[&Server]) -> User {
        let lab = Lab::new();
        let authorities = servers.iter().map(|server| std::fs::read_to_string(server.authority_file()).unwrap());
        lab.write("trusted.pem", authorities.collect::<String>());
        lab.write(".tofurc", "");
        User { lab, variables: Vec::new(), dead_end: UnusedPort::new() }
    }

    fn set(&mut self, name: &str, value: &str) {
        self.variables.push((name.into(), value.into()));
    }

    fn start(&self, command: &mut Command) -> Running {
        let proxy = format!("http://127.0.0.1:{}", self.dead_end.port);
        command.envs([("HTTPS_PROXY", &proxy), ("HTTP_PROXY", &proxy)]).env("HOME", self.lab.path(""));
        command.env("SSL_CERT_FILE", self.lab.path("trusted.pem")).env("RUST_LOG", "trace");
        Running::start(command.envs(self.variables.clone()), "")
    }

    fn spawn(&self, words: &str) -> Running {
        self.start(&mut self.lab.command(words))
    }

    fn ours(&self, words: &str) -> Ran {
        self.spawn(words).finish()
    }

    fn spawn_tofu(&self, words: &str) -> Running {
        let mut command = Command::new(installed("terraform/bin/tofu"));
        command.args(words.split(' ')).current_dir(self.lab.path("")).env_clear().envs(self.lab.environment());
        self.start(command.env("TF_CLI_ARGS_init", "-no-color"))
    }

    fn tofu(&self, words: &str) -> Ran {
        self.spawn_tofu(words).finish()
    }

    /// Writes a configuration that needs one provider, and nothing from any other registry.
    fn require(&self, address: &str, constraints: &str) {
        let name = address.rsplit('/').next().unwrap();
        let mut config =
            json!({"terraform": {"required_providers": {name: {"source": address, "version": constraints}}}});
        if name == "random" {
            config["resource"] = json!({"random_pet": {"a": {}}});
        }
        self.lab.write("main.tf.json", config.to_string());
    }

    /// Describes each file below a directory by its hash, and by whether it is executable. Links are followed.
    fn files(&self, directory: &str) -> BTreeMap<String, (String, bool)> {
        let root = self.lab.path(directory);
        let mut files = BTreeMap::new();
        if root.exists() {
            for name in server::run_in(&root, Path::new("find"), "-L . -type f").lines() {
                let is_executable = root.join(name).metadata().unwrap().permissions().mode() & 0o100 != 0;
                files.insert(name.into(), (sha256(&std::fs::read(root.join(name)).unwrap()), is_executable));
            }
        }
        files
    }

    #[track_caller]
    fn assert_nothing_is_installed(&self) {
        let files = self.files(".terraform").into_keys().chain(self.files("home/plugins").into_keys());
        assert_eq!(Vec::from_iter(files.filter(|name| !name.ends_with(".lock"))), [""; 0]);
    }
}

fn sha256(bytes: &[u8]) -> String {
    Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect()
}
