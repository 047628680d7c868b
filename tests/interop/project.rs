//! Pulumi projects in a lab, and the two commands that run them.

use std::process::Command;

use provhost::HostBuilder;

use crate::support::*;
use crate::{cli, fixture, installed, python};

pub const PASSPHRASE: &str = "open sesame";

impl Lab {
    /// The project `files`, whose program is this fixture, with the real runtimes and a backend in the lab.
    pub fn project(sdk: &str, program: &str) -> Lab {
        let lab = Lab::new();
        lab.write("Pulumi.yaml", format!("name: files\n{}", runtime(sdk)));
        lab.write("__main__.py", std::fs::read(fixture(program)).unwrap());
        lab.write("backend/keep", "");
        lab.link("plugins/pulumi-resource-fs", cli::PROVHOST);
        lab.link("plugins/pulumi-resource-notes", installed("bin/pulumi-resource-notes"));
        let greeter = format!("exec '{}' '{}' \"$@\"", python(sdk).display(), fixture("greeter.py").display());
        lab.script("plugins/pulumi-resource-greeter", &greeter);
        lab
    }

    /// A folder with a plugin's or a pack's source.
    pub fn source(&self, manifest: &str, sdk: &str, program: &str) {
        self.write(manifest, runtime(sdk));
        std::fs::copy(fixture(program), self.path(manifest).with_file_name("__main__.py")).unwrap();
    }

    pub fn append(&self, relative: &str, text: &str) {
        self.write(relative, self.read(relative) + text);
    }

    fn pulumi_environment(&self) -> [(&'static str, String); 2] {
        [
            ("PULUMI_BACKEND_URL", format!("file://{}", self.text("backend"))),
            ("PULUMI_CONFIG_PASSPHRASE", PASSPHRASE.into()),
        ]
    }

    pub fn pulumi_command(&self, words: &str) -> Command {
        let mut command = Command::new(installed("pulumi/bin/pulumi"));
        command
            .args(words.split(' ').map(|word| word.replace('~', " ")))
            .arg("--non-interactive")
            .current_dir(self.path(""));
        command.env_clear().envs(self.environment()).envs(self.pulumi_environment());
        command.env("PATH", format!("{}:{}:/usr/bin:/bin", self.text("plugins"), installed("pulumi/bin").display()));
        command.env("HOME", self.path("")).envs([
            ("PULUMI_SKIP_UPDATE_CHECK", "true"),
            ("PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION", "true"),
            ("USER", "tester"),
        ]);
        command
    }

    pub fn pulumi(&self, words: &str) -> Ran {
        Running::start(&mut self.pulumi_command(words), "").finish()
    }

    /// `provhost`, which finds the real runtimes too.
    pub fn our_command(&self, words: &str) -> Command {
        let folders = ["pulumi/bin", "yaml/bin"].map(|folder| format!("--plugin-dir {}", installed(folder).display()));
        let mut command = self.command(&format!("{} {words}", folders.join(" ")));
        command.envs(self.pulumi_environment());
        command
    }

    pub fn ours(&self, words: &str) -> Ran {
        Running::start(&mut self.our_command(words), "").finish()
    }

    pub fn real_builder(&self) -> HostBuilder {
        let builder = self.builder().plugin_dir(installed("pulumi/bin"));
        self.pulumi_environment().into_iter().fold(builder, |builder, (name, value)| builder.env(name, value))
    }

    /// Has the real `pulumi up` deploy the case `publish`, as the stack `dev`.
    pub fn published(sdk: &str) -> Lab {
        let lab = Lab::project(sdk, "cases.py");
        for words in [
            "stack init dev",
            "config set case publish",
            "config set --secret token hunter2",
            "up --yes --skip-preview",
        ] {
            lab.pulumi(words).succeeds();
        }
        lab
    }
}

fn runtime(sdk: &str) -> String {
    format!("runtime:\n  name: python\n  options:\n    virtualenv: {}\n", installed(sdk).display())
}
