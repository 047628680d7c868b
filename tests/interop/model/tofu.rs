//! The user of OpenTofu, whose cloud is the oracle.

use std::process::Command;

use serde_json::json;

use super::cloud::{ResourceType, Settings};
use super::side::{Outcome, Request, Side, Tool, Transcript, User};
use crate::installed;

const SOURCE: &str = "example.com/tests/cloud";
const STATE: &str = "terraform.tfstate";

pub struct TofuUser<'a> {
    side: Side<'a>,
    /// OpenTofu keeps no note of a create that it lost track of, so its user has to remember.
    has_lost_create: bool,
}

impl<'a> TofuUser<'a> {
    pub fn new(resource_type: ResourceType, inputs: &Settings, transcript: &'a Transcript) -> TofuUser<'a> {
        let side = Side::new(Tool::Tofu, resource_type, transcript);
        // With an override there is no `tofu init`, and so no registry, lock file or hashing.
        let folder = installed("bin/terraform-provider-cloud").parent().unwrap().to_owned();
        side.lab.write("tofurc", format!("provider_installation {{ dev_overrides {{ {SOURCE:?} = {folder:?} }} }}"));
        let user = TofuUser { side, has_lost_create: false };
        user.write_configuration(inputs);
        user
    }

    pub fn has_lost_create(&self) -> bool {
        self.has_lost_create
    }

    fn write_configuration(&self, inputs: &Settings) {
        let configuration = json!({
            "terraform": {"required_providers": {"cloud": {"source": SOURCE}}},
            "resource": {self.side.resource_type.name: {"it": inputs.to_inputs()}},
        });
        self.side.lab.write("main.tf.json", configuration.to_string());
    }

    fn address(&self) -> String {
        format!("{}.it", self.side.resource_type.name)
    }

    /// Drops whatever the state has from before the lost create, and imports the object if one was made.
    fn find_lost_create(&mut self) -> Outcome {
        // The state has one resource at most, so this is `tofu state rm`.
        self.side.lab.write(STATE, "");
        if let Some(object) = self.side.cloud.snapshot().made_by_host().next() {
            let outcome = self.run(&format!("import {} {}", self.address(), object.id));
            if outcome != Outcome::Done {
                return outcome;
            }
        }
        self.has_lost_create = false;
        Outcome::Done
    }

    fn run(&mut self, words: &str) -> Outcome {
        let lab = &self.side.lab;
        let mut command = Command::new(installed("terraform/bin/tofu"));
        command.args(words.split(' ')).current_dir(lab.path("")).env_clear().envs(lab.environment());
        command.env("HOME", lab.path("")).env("TF_CLI_CONFIG_FILE", lab.path("tofurc"));
        command.envs([("TF_CLI_ARGS", "-no-color"), ("TF_DISABLE_PLUGIN_TLS", "1"), ("CHECKPOINT_DISABLE", "1")]);
        let ran = self.side.run(&mut command, words);
        if ran.status == Some(0) {
            return Outcome::Done;
        }
        if ran.stderr.contains("is taken") {
            return Outcome::NameTaken;
        }
        let fault = self.side.reached_fault().expect("OpenTofu failed without a fault");
        if fault.hides_outcome_of_create() {
            self.has_lost_create = true;
        }
        Outcome::Faulted
    }
}

impl User for TofuUser<'_> {
    fn side(&self) -> &Side<'_> {
        &self.side
    }

    fn attempt(&mut self, request: &Request) -> Outcome {
        if self.has_lost_create {
            let outcome = self.find_lost_create();
            if outcome != Outcome::Done {
                return outcome;
            }
        }
        match request {
            Request::Apply(inputs) => {
                self.write_configuration(inputs);
                self.run("apply -auto-approve")
            }
            Request::ForceReplace(inputs) => {
                self.write_configuration(inputs);
                self.run(&format!("apply -auto-approve -replace={}", self.address()))
            }
            Request::Import(id) => self.run(&format!("import {} {id}", self.address())),
            Request::Refresh => self.run("apply -auto-approve -refresh-only"),
            Request::Delete => self.run("destroy -auto-approve"),
        }
    }
}
