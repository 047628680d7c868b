//! Runs the commands in `docs/tutorial.md`, as the page has them, against the tests' own Vault.

use std::path::Path;

use serde_json::json;

use super::servers::{Server, Vault};
use crate::cli::PROVHOST;
use crate::installed;
use crate::support::{Lab, Ran, Running};

const PAGE: &str = include_str!("../../../docs/tutorial.md");
/// The page's server and token. The test puts its own in their place.
const PAGE_ADDRESS: &str = "http://127.0.0.1:8200";
const PAGE_TOKEN: &str = "tutorial-token";

/// The reader's directory, as it is after `tofu init`.
struct Tutorial<'a> {
    lab: Lab,
    vault: &'a Vault,
}

impl<'a> Tutorial<'a> {
    fn new(vault: &'a Vault) -> Tutorial<'a> {
        let lab = Lab::new();
        lab.link(".terraform/providers", installed("production-providers/plugins"));
        lab.link("bin/provhost", PROVHOST);
        lab.link("bin/vault", installed("servers/bin/vault"));
        Tutorial { lab, vault }
    }

    /// Runs each `console` block under a heading, and each `sh` block there that writes a YAML file.
    fn follow(&self, heading: &str) {
        let mut sections = PAGE.split("\n## ");
        let section = sections.find(|section| section.lines().next() == Some(heading)).expect(heading);
        for block in section.split("```").skip(1).step_by(2) {
            let (language, body) = block.split_once('\n').unwrap();
            if language == "console" {
                for example in format!("\n{body}").split("\n$ ").skip(1) {
                    self.check_example(example);
                }
            } else if body.contains(".yaml <<") {
                self.shell(body).succeeds();
            }
        }
    }

    /// Runs the command on the first line, and checks that it prints the other lines, in their order.
    fn check_example(&self, example: &str) {
        let mut lines = example.lines();
        let mut command = lines.next().unwrap().to_owned();
        if command.starts_with("provhost ") && !command.contains('|') {
            // The page shows what a terminal gets.
            command.push_str(" --text");
        }
        let ran = self.shell(&command);
        let expected_status = if example.contains("\nerror: ") { 1 } else { 0 };
        assert_eq!(ran.status, Some(expected_status), "{command}: {ran:#?}");

        let mut stdout = ran.stdout.lines();
        for shown in lines {
            if shown.contains('…') {
                continue;
            }
            let is_printed = if shown.starts_with("error: ") || shown.starts_with("hint: ") {
                ran.stderr.contains(shown)
            } else {
                stdout.any(|line| line == shown)
            };
            assert!(is_printed, "`{command}` did not print `{shown}`: {ran:#?}");
        }
    }

    fn shell(&self, script: &str) -> Ran {
        let address = self.vault.address();
        let config = self.vault.config();
        let token = config["token"].as_str().unwrap();
        let script = script.replace(PAGE_ADDRESS, &address).replace(PAGE_TOKEN, token);

        let mut command = self.vault.command(Path::new("/bin/sh"));
        command.arg("-c").arg(script).current_dir(self.lab.path("")).envs(self.lab.environment());
        command.env("PATH", format!("{}:/usr/bin:/bin", self.lab.text("bin"))).env("HOME", self.lab.path("home"));
        command.env("VAULT_ADDR", &address).env("VAULT_TOKEN", token);
        Running::start(&mut command, "").finish()
    }
}

#[test]
fn the_tutorial_does_what_it_says() {
    let vault = Vault::start();
    let tutorial = Tutorial::new(&vault);
    let data = || vault.read("secret/data/shop/database").unwrap()["data"].clone();
    let metadata = || vault.read("secret/metadata/shop/database").unwrap();

    tutorial.follow("Get the provider");
    tutorial.follow("Create a resource");
    assert_eq!(data(), json!({"password": "correct-horse"}));
    assert_eq!(metadata()["max_versions"], 5);
    assert_eq!(metadata()["custom_metadata"], json!({"owner": "shop"}));

    tutorial.follow("Change it");
    assert_eq!(metadata()["max_versions"], 10);
    assert_eq!(vault.read("secret/metadata/shop/db"), None);

    tutorial.follow("Correct drift");
    assert_eq!(metadata()["max_versions"], 10);

    tutorial.follow("Change a secret");
    assert_eq!(data(), json!({"password": "battery-staple"}));
    assert!(!tutorial.lab.read("login.json").contains("battery-staple"));

    tutorial.follow("Import a resource");
    assert!(vault.read("sys/policies/acl/shop").is_some());

    tutorial.follow("Delete");
    assert_eq!(vault.read("secret/metadata/shop/database"), None);
    assert_eq!(vault.read("sys/policies/acl/shop"), None);
    assert!(!tutorial.lab.path("login.json").exists());
}
