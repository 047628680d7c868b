//! The user of OpenTofu, whose cloud is the oracle.

use serde_json::json;

use super::cloud::{ResourceType, Settings};
use super::side::{Outcome, Request, SOURCE, Side, Tool, Transcript, User};

const STATE: &str = "terraform.tfstate";

pub struct TofuUser<'a> {
    side: Side<'a>,
    resource_type: ResourceType,
    /// OpenTofu keeps no note of a create that it lost track of, so its user has to remember.
    has_lost_create: bool,
}

impl<'a> TofuUser<'a> {
    pub fn new(resource_type: ResourceType, inputs: &Settings, transcript: &'a Transcript) -> TofuUser<'a> {
        let side = Side::new(Tool::Tofu, transcript);
        let user = TofuUser { side, resource_type, has_lost_create: false };
        user.write_configuration(inputs);
        user
    }

    pub fn has_lost_create(&self) -> bool {
        self.has_lost_create
    }

    fn write_configuration(&self, inputs: &Settings) {
        let configuration = json!({
            "terraform": {"required_providers": {"cloud": {"source": SOURCE}}},
            "resource": {self.resource_type.name: {"it": inputs.to_inputs()}},
        });
        self.side.lab.write("main.tf.json", configuration.to_string());
    }

    fn address(&self) -> String {
        format!("{}.it", self.resource_type.name)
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
        let ran = self.side.run(words);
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
