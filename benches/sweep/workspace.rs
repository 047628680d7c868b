//! The directory in which a case's commands run.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use provhost::Map;
use serde_json::{Value as Json, json};
use tempfile::TempDir;

use crate::common::{self, PROVHOST, installed};

/// The directory of plugins, inside a workspace.
pub const PLUGINS: &str = "plugins";

pub struct Workspace(TempDir);

impl Workspace {
    pub fn new() -> Workspace {
        // The system's temporary directory may be in memory, where saving a record costs nothing.
        let workspace = Workspace(TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap());
        let links = [
            ("pulumi-resource-echo", env::current_exe().unwrap()),
            ("terraform-provider-fake", env!("CARGO_BIN_EXE_fake-plugin").into()),
            ("pulumi-language-python", installed("pulumi/bin/pulumi-language-python")),
            ("pulumi-analyzer-nosy", installed("bin/pulumi-analyzer-nosy")),
            ("terraform-provider-hotel", installed("bin/terraform-provider-hotel")),
            ("registry.terraform.io", installed("terraform/plugins/registry.terraform.io")),
        ];
        for (name, target) in links {
            workspace.link(&format!("{PLUGINS}/{name}"), &target);
        }
        workspace
    }

    /// Returns the path of a file, whose directory is created.
    pub fn path(&self, relative: &str) -> PathBuf {
        let path = self.0.path().join("work").join(relative);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }

    pub fn write(&self, relative: &str, contents: impl ToString) {
        fs::write(self.path(relative), contents.to_string()).unwrap();
    }

    pub fn link(&self, relative: &str, target: &Path) {
        std::os::unix::fs::symlink(target, self.path(relative)).unwrap();
    }

    /// Writes a configuration for `tofu` that uses one of the installed providers, and initializes it.
    pub fn write_terraform(&self, provider: &str, mut configuration: Json) {
        let source = format!("registry.terraform.io/hashicorp/{provider}");
        configuration["terraform"] = json!({"required_providers": {provider: {"source": source}}});
        self.write("tofu/main.tf.json", configuration);
        self.run(&format!("tofu init -plugin-dir={}", installed("terraform/plugins").display()));
    }

    /// Returns the command for a line that starts with `provhost`, `tofu` or `pulumi`. `tofu` has a directory of its own.
    pub fn command(&self, line: &str) -> Command {
        let (name, words) = line.split_once(' ').unwrap();
        let mut command = match name {
            "provhost" => self.program(Path::new(PROVHOST)),
            "tofu" => self.program(&installed("terraform/bin/tofu")),
            _ => self.program(&installed("pulumi/bin/pulumi")),
        };
        match name {
            "provhost" => command.args(["--plugin-dir", PLUGINS]),
            "tofu" => command.current_dir(self.path("tofu")),
            _ => command.arg("--non-interactive"),
        };
        command.args(shell_words::split(words).unwrap());
        command
    }

    pub fn run(&self, line: &str) {
        common::run(&mut self.command(line));
    }

    /// Returns a command that runs in this workspace, and that asks no server for anything.
    pub fn program(&self, program: &Path) -> Command {
        let home = self.0.path().join("work");
        let mut command = Command::new(program);
        command.current_dir(&home).env_clear().env("HOME", &home).env("USER", "tester");
        command.env("PATH", format!("{}:/usr/bin:/bin", self.path(PLUGINS).display()));
        command.env("FAKE_CLOUD", home.join("cloud")).env("FAKE_SCHEMA", "routes");
        command.env("PROVHOST_SCHEMA_CACHE", self.0.path().join("cache"));
        command.env("PULUMI_BACKEND_URL", format!("file://{}", home.display())).env("PULUMI_CONFIG_PASSPHRASE", "");
        for name in ["CHECKPOINT_DISABLE", "PULUMI_SKIP_UPDATE_CHECK", "PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION"] {
            command.env(name, "true");
        }
        command
    }

    /// Keeps a copy of the files as they are now.
    pub fn save(&self) {
        self.shell("cp -a work saved");
    }

    /// Puts that copy back, and waits until the disk has it.
    pub fn restore(&self) {
        self.shell("rm -rf work && cp -a saved work && sync --file-system work");
    }

    fn shell(&self, script: &str) {
        common::run(Command::new("sh").args(["-c", script]).current_dir(self.0.path()));
    }
}

/// Reads a file of inputs, as a program that uses the library might.
pub fn read_inputs(path: &str) -> Map {
    serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
}

/// Returns a number that looks random, and is the same in every run.
pub fn scrambled(number: usize) -> usize {
    fastrand::Rng::with_seed(number as u64).u32(..) as usize
}
