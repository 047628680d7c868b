//! A scratch directory in which `provhost` runs against one server.

use std::path::Path;

use provhost::{Config, Value};
use serde_json::Value as Json;

use super::servers::Server;
use crate::cli::PROVHOST;
use crate::installed;
use crate::support::{Lab, Ran, Running};

pub struct Workspace<'a> {
    pub lab: Lab,
    server: &'a dyn Server,
}

impl<'a> Workspace<'a> {
    /// The production providers are in `plugins`, and the configuration for the server is in `config.json`.
    pub fn new(server: &'a dyn Server) -> Workspace<'a> {
        let lab = Lab::new();
        lab.link("plugins", installed("production-providers/plugins"));
        lab.write("config.json", server.config().to_string());
        Workspace { lab, server }
    }

    /// Starts `provhost`. The words are split at spaces, and `~` stands for a space inside one.
    pub fn spawn(&self, words: &str) -> Running {
        let mut command = self.server.command(Path::new(PROVHOST));
        command.args(self.lab.command(words).get_args()).current_dir(self.lab.path(""));
        command.envs(self.lab.environment()).env("HOME", self.lab.path("home"));
        Running::start(&mut command, "")
    }

    pub fn cli(&self, words: &str) -> Ran {
        self.spawn(words).finish()
    }

    /// Creates a resource. Its inputs stay in `inputs.json`.
    pub fn create(&self, resource_type: &str, inputs: &Json, record: &str) -> Ran {
        self.lab.write("inputs.json", inputs.to_string());
        self.cli(&format!("create {resource_type} --input inputs.json --config-file config.json --state {record}"))
    }

    /// Imports a resource, with no inputs given.
    pub fn import(&self, resource_type: &str, id: &str, record: &str) -> Ran {
        self.cli(&format!("import {resource_type} {id} --config-file config.json --state {record}"))
    }

    #[track_caller]
    pub fn assert_no_diff(&self, record: &str) {
        let diff = self.cli(&format!("diff --state {record}")).json();
        assert_eq!(diff["action"], "none", "{diff:#}");
        assert_eq!(diff["changes"], false, "{diff:#}");
        assert!(paths(&diff["paths"]).is_empty(), "{diff:#}");
    }
}

/// The server's configuration, for a provider that the library starts. That provider runs in the test's own network
/// namespace, which rules out aws.
pub fn library_config(server: &dyn Server) -> Config {
    assert_ne!(server.provider(), "aws", "the aws provider may only be started through `Server::command`");
    let config = Value::from_json(&server.config().to_string()).unwrap();
    Config::from(config.as_map().unwrap().clone())
}

/// The `path` of each entry in the `paths` or `drift` of a result.
#[track_caller]
pub fn paths(changes: &Json) -> Vec<&str> {
    let changes = changes.as_array().expect("the result has no list of changes");
    changes.iter().map(|change| change["path"].as_str().unwrap()).collect()
}
