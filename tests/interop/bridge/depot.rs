//! A project with the provider `depot`, and the cloud that it works on. `provider/cloud.go` describes the folder.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::Command;

use regex::Regex;
use serde_json::{Value as Json, json};

use crate::installed;
use crate::support::{Lab, Ran, Running};

/// The name that every test gives its main resource. A generated name starts with it.
pub const NAME: &str = "site";

/// One cloud, and a project whose program declares what `program.json` lists.
///
/// A generated name is random, so it is shown here by its place among those that the cloud has seen: the first is
/// `site#1`. An object is named with its account, as in `main/site#1`.
pub struct Depot {
    pub lab: Lab,
}

impl Depot {
    pub fn new() -> Depot {
        let lab = Lab::project("sdk-3.272", "../bridge/declare.py");
        lab.write("cloud/calls", "");
        fs::create_dir(lab.path("cloud/faults")).unwrap();
        fs::create_dir_all(lab.path("cloud/accounts/main")).unwrap();
        let cloud = lab.text("cloud");
        let provider = installed("bridge/pulumi-resource-depot");
        let script = format!("DEPOT_CLOUD='{cloud}' exec '{}' \"$@\"", provider.display());
        lab.script("plugins/pulumi-resource-depot", &script);
        Depot { lab }
    }

    /// `provhost` with no passphrase, so that a test can read its files.
    pub fn command(&self, words: &str) -> Command {
        let mut command = self.lab.our_command(words);
        command.env_remove("PULUMI_CONFIG_PASSPHRASE");
        command
    }

    /// Starts `provhost` on the record `site.json`.
    pub fn spawn(&self, words: &str) -> Running {
        Running::start(&mut self.command(&format!("{words} --state site.json")), "")
    }

    /// Runs `provhost` on the record `site.json`.
    pub fn provhost(&self, words: &str) -> Ran {
        self.spawn(words).finish()
    }

    pub fn record(&self) -> Json {
        self.lab.stored("site.json")
    }

    pub fn has_record(&self) -> bool {
        self.lab.path("site.json").exists()
    }

    pub fn declare(&self, program: &Json) {
        self.lab.write("program.json", program.to_string());
    }

    /// Writes what the program declares to `all.json`.
    pub fn capture(&self) -> Ran {
        Running::start(&mut self.command("capture --stack dev --out all.json"), "").finish()
    }

    /// The generated names, in the order of the first call for each.
    pub fn generated_names(&self) -> Vec<String> {
        let pattern = Regex::new(&format!(r"\b{NAME}-[0-9a-f]{{7}}\b")).unwrap();
        let mut names = Vec::new();
        for found in pattern.find_iter(&self.lab.read("cloud/calls")) {
            let name = found.as_str().to_owned();
            if !names.contains(&name) {
                names.push(name);
            }
        }
        names
    }

    fn number_names(&self, mut text: String) -> String {
        for (index, name) in self.generated_names().iter().enumerate() {
            text = text.replace(name, &format!("{NAME}#{}", index + 1));
        }
        text
    }

    /// Every create, update and delete so far, such as `create main/site#1`.
    pub fn calls(&self) -> Vec<String> {
        self.number_names(self.lab.read("cloud/calls")).lines().map(String::from).collect()
    }

    /// Every object, by its name.
    pub fn objects(&self) -> Json {
        let mut objects = json!({});
        for (name, path) in self.object_files() {
            objects[name] = fs::read_to_string(path).unwrap().parse().unwrap();
        }
        objects
    }

    fn object_files(&self) -> Vec<(String, PathBuf)> {
        let accounts = self.lab.path("cloud/accounts");
        let mut files = Vec::new();
        for account in fs::read_dir(&accounts).unwrap() {
            for object in fs::read_dir(account.unwrap().path()).unwrap() {
                let path = object.unwrap().path();
                let name = path.strip_prefix(&accounts).unwrap().display().to_string();
                files.push((self.number_names(name), path));
            }
        }
        files
    }

    fn object_file(&self, name: &str) -> PathBuf {
        match self.object_files().into_iter().find(|(found, _)| found == name) {
            Some((_, path)) => path,
            None => self.lab.path(&format!("cloud/accounts/{name}")),
        }
    }

    /// Makes or overwrites an object without the provider.
    pub fn put_object(&self, name: &str, object: &Json) {
        fs::write(self.object_file(name), object.to_string()).unwrap();
    }

    /// Deletes an object without the provider.
    pub fn remove_object(&self, name: &str) {
        fs::remove_file(self.object_file(name)).unwrap();
    }

    pub fn set_fault(&self, fault: &str) {
        self.lab.write(&format!("cloud/faults/{fault}"), "");
    }

    pub fn clear_fault(&self, fault: &str) {
        fs::remove_file(self.lab.path(&format!("cloud/faults/{fault}"))).unwrap();
    }

    /// Makes a create wait after it has made its object, until the returned file is dropped.
    pub fn hold_creates(&self) -> File {
        let hold = File::create(self.lab.path("cloud/faults/hold")).unwrap();
        hold.lock().unwrap();
        hold
    }

    /// Removes the files in which the bridge keeps assets, as a move to another machine would.
    #[track_caller]
    pub fn empty_asset_cache(&self) {
        let mut removed = 0;
        for entry in fs::read_dir(self.lab.path("")).unwrap() {
            let entry = entry.unwrap();
            if entry.file_name().to_string_lossy().starts_with("pulumi-asset-") {
                fs::remove_file(entry.path()).unwrap();
                removed += 1;
            }
        }
        assert_ne!(removed, 0, "the bridge has cached nothing in TMPDIR");
    }
}
