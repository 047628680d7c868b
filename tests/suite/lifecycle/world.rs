//! One fake provider, its cloud, and one record.

use std::fs;
use std::ops::Deref;

use provhost::record::Target;
use provhost::{Config, Host, ProviderHandle, Run};
use serde_json::Value as Json;

use crate::support::{Lab, Ran, Running};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ecosystem {
    Pulumi,
    Terraform,
}

pub struct World {
    lab: Lab,
    pub ecosystem: Ecosystem,
    /// The type of the fake's resources.
    pub token: &'static str,
}

impl Deref for World {
    type Target = Lab;

    fn deref(&self) -> &Lab {
        &self.lab
    }
}

impl World {
    pub fn new(ecosystem: Ecosystem) -> World {
        let token = if ecosystem == Ecosystem::Pulumi { "fake:index:Thing" } else { "fake_thing" };
        let world = World { lab: Lab::new(), ecosystem, token };
        world.follow("");
        world
    }

    pub fn is_terraform(&self) -> bool {
        self.ecosystem == Ecosystem::Terraform
    }

    /// The fake's executable, which follows this script from its next start on. The journal starts afresh.
    pub fn follow(&self, script: &str) {
        let name = if self.is_terraform() { "terraform-provider-fake" } else { "pulumi-resource-fake" };
        self.install_fake(&format!("plugins/{name}"), script);
        self.write("journal", "");
    }

    pub fn install_fake(&self, relative: &str, script: &str) {
        let cloud = self.text("cloud");
        self.script(relative, &format!("export FAKE_CLOUD='{cloud}'\nexec {}", self.fake_command(script)));
    }

    /// Starts a command on the record `r.json`. `TYPE` stands for the fake's type.
    pub fn begin(&self, words: &str) -> Running {
        self.spawn(&format!("{} --state r.json", words.replace("TYPE", self.token)))
    }

    /// The same, showing what a Terraform provider prints, so that a test can wait for it.
    pub fn begin_verbose(&self, words: &str) -> Running {
        self.begin(&format!("-v {words}"))
    }

    pub fn run(&self, words: &str) -> Ran {
        self.begin(words).finish()
    }

    /// Creates the record's resource, and starts the journal afresh.
    #[track_caller]
    pub fn create(&self, items: &str) {
        self.run(&format!("create TYPE {items}")).succeeds();
        self.write("journal", "");
    }

    pub fn record(&self) -> Json {
        self.stored("r.json")
    }

    pub fn has_record(&self) -> bool {
        self.path("r.json").exists()
    }

    /// The objects in the default region, by id.
    pub fn cloud(&self) -> Json {
        self.region("home")
    }

    pub fn region(&self, name: &str) -> Json {
        let mut objects = serde_json::Map::new();
        for entry in fs::read_dir(self.path(&format!("cloud/{name}"))).into_iter().flatten() {
            let entry = entry.unwrap();
            let object = fs::read_to_string(entry.path()).unwrap().parse().unwrap();
            objects.insert(entry.file_name().into_string().unwrap(), object);
        }
        objects.into()
    }

    /// Makes or changes an object behind our back.
    pub fn put(&self, id: &str, object: Json) {
        self.write(&format!("cloud/home/{id}"), object.to_string());
    }

    /// Deletes an object behind our back.
    pub fn lose(&self, id: &str) {
        fs::remove_file(self.path(&format!("cloud/home/{id}"))).unwrap();
    }

    /// The creates, updates and deletes in the journal.
    pub fn mutations(&self) -> Vec<String> {
        let mut calls = self.journal();
        calls.retain(|call| matches!(call["method"].as_str(), Some("Create" | "Update" | "Delete")));
        calls.retain(|call| call["preview"] != true);
        calls.iter().map(|call| call["method"].as_str().unwrap().into()).collect()
    }

    pub fn target(&self) -> Target {
        Target::of(self.token).unwrap()
    }

    /// A host, its run, and the fake.
    pub fn provider(&self) -> (Host, Run, ProviderHandle) {
        let host = self.host();
        let run = host.begin().unwrap();
        let provider = host.provider(&run, self.target().provider, Config::default()).unwrap();
        (host, run, provider)
    }
}

/// An empty list of names, to compare with.
pub const NONE: [&str; 0] = [];
