//! Runs the `provhost` command in a lab.

use std::process::Command;

use crate::support::{Lab, Ran, Running};

pub const PROVHOST: &str = env!("CARGO_BIN_EXE_provhost");

impl Lab {
    /// The words are split at spaces, and `~` stands for a space inside one.
    pub fn command(&self, words: &str) -> Command {
        let mut command = Command::new(PROVHOST);
        command.env_clear().envs(self.environment()).current_dir(self.path("")).args(["--plugin-dir", "plugins"]);
        command.args(words.split(' ').map(|word| word.replace('~', " ")));
        command
    }

    pub fn spawn(&self, words: &str) -> Running {
        Running::start(&mut self.command(words), "")
    }

    pub fn cli(&self, words: &str) -> Ran {
        self.spawn(words).finish()
    }

    pub fn cli_with(&self, variable: (&str, &str), words: &str) -> Ran {
        Running::start(self.command(words).envs([variable]), "").finish()
    }

    pub fn stored(&self, record: &str) -> serde_json::Value {
        self.read(record).parse().unwrap()
    }
}
