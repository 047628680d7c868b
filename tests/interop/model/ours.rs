//! The user of provhost, who does only what its documentation and its error messages say. Invariants 3 and 4 are
//! checked here, after every command.

use fastrand::Rng;
use serde_json::Value as Json;

use super::cloud::{ResourceType, Settings, Snapshot};
use super::coverage::{Coverage, Situation};
use super::side::{Outcome, Request, Side, Tool, Transcript, User};
use crate::support::Ran;

const RECORD: &str = "record.json";
const UNFINISHED_CREATE: &str = "a create did not finish";

/// What the user knows of the inputs in the record. An update names only those that differ from the known ones.
enum StoredInputs {
    Unknown,
    Known(Settings),
    /// An update from `old` to `new` failed. To finish it, provhost says to run the same command again.
    Interrupted {
        old: Settings,
        new: Settings,
    },
}

pub struct ProvhostUser<'a> {
    side: Side<'a>,
    pub resource_type: ResourceType,
    stored_inputs: StoredInputs,
    /// Chooses where provhost offers two ways to recover.
    random: Rng,
    coverage: &'a Coverage,
}

impl<'a> ProvhostUser<'a> {
    pub fn new(
        seed: u64,
        resource_type: ResourceType,
        transcript: &'a Transcript,
        coverage: &'a Coverage,
    ) -> ProvhostUser<'a> {
        let side = Side::new(Tool::Provhost, transcript);
        ProvhostUser {
            side,
            resource_type,
            stored_inputs: StoredInputs::Unknown,
            random: Rng::with_seed(seed),
            coverage,
        }
    }

    /// Whether the next command would take the object with this id for its own.
    fn holds(&self, id: &str) -> bool {
        let record = self.record();
        record["id"] == id && record["gone"] != true
    }

    /// Null if there is no record.
    fn record(&self) -> Json {
        if self.side.lab.path(RECORD).exists() { self.side.lab.stored(RECORD) } else { Json::Null }
    }

    /// The command for a request, or nothing if the record shows that there is nothing to do.
    fn words_for(&self, request: &Request) -> Option<String> {
        let has_record = !self.record().is_null();
        let type_name = self.resource_type.name;
        match request {
            Request::Apply(inputs) | Request::ForceReplace(inputs) if !has_record => {
                Some(format!("create {type_name}{}", self.all_inputs(inputs)))
            }
            Request::Apply(inputs) => Some(format!("update{}", self.changed_inputs(inputs))),
            Request::ForceReplace(inputs) => Some(format!("update --force-replace{}", self.changed_inputs(inputs))),
            Request::Import(id) if self.holds(id) => None,
            Request::Import(id) => Some(format!("import {type_name} {id}")),
            Request::Refresh | Request::Delete if !has_record => None,
            Request::Refresh => Some("read".into()),
            Request::Delete => Some("delete".into()),
        }
    }

    fn all_inputs(&self, inputs: &Settings) -> String {
        self.side.lab.write("inputs.json", inputs.to_inputs().to_string());
        " --input inputs.json".into()
    }

    fn changed_inputs(&self, inputs: &Settings) -> String {
        let stored = match &self.stored_inputs {
            StoredInputs::Known(stored) => stored.to_inputs(),
            StoredInputs::Interrupted { old, new } if new == inputs => old.to_inputs(),
            _ => return self.all_inputs(inputs),
        };
        let wanted = inputs.to_inputs();
        let mut words = String::new();
        for key in ["name", "zone", "size", "color"] {
            if wanted[key] == stored[key] {
                continue;
            }
            if wanted[key].is_null() {
                words += &format!(" --unset {key}");
            } else {
                words += &format!(" {key}:={}", wanted[key]);
            }
        }
        words
    }

    /// Looks in the cloud for the object that `show` says was being made, and imports it or forgets the record.
    fn resolve_pending_create(&mut self) -> Outcome {
        let shown = self.run("show").json();
        let inputs: Settings = serde_json::from_value(shown["pending"]["inputs"].clone()).unwrap();
        let cloud = self.side.cloud.snapshot();
        let Some(object) = cloud.made_by_host().find(|object| object.settings.name == inputs.name) else {
            if self.random.bool() {
                self.coverage.count(Situation::PendingMarkForgotten);
                self.run("forget --pending").succeeds();
            } else {
                self.coverage.count(Situation::PendingRecordForgotten);
                self.run("forget").succeeds();
            }
            return Outcome::Done;
        };
        self.coverage.count(Situation::PendingCreateImported);
        let ran = self.run(&format!("import {} {}", self.resource_type.name, object.id));
        if ran.status != Some(0) {
            return self.explain_failure(&ran);
        }
        self.check_success(&Request::Import(object.id.clone()), &cloud, &ran);
        // The record keeps the create's inputs, so a plain `update` finishes it.
        self.stored_inputs = StoredInputs::Known(inputs);
        Outcome::Done
    }

    fn note_failure(&mut self, request: &Request) {
        let (Request::Apply(inputs) | Request::ForceReplace(inputs)) = request else {
            return;
        };
        match &self.stored_inputs {
            StoredInputs::Known(old) => {
                self.stored_inputs = StoredInputs::Interrupted { old: old.clone(), new: inputs.clone() };
            }
            StoredInputs::Interrupted { new, .. } if new == inputs => {}
            _ => self.stored_inputs = StoredInputs::Unknown,
        }
    }

    fn explain_failure(&self, ran: &Ran) -> Outcome {
        if ran.stderr.contains("is taken") {
            return Outcome::NameTaken;
        }
        assert!(self.side.reached_fault().is_some(), "provhost failed without a fault: {}", ran.stderr);
        Outcome::Faulted
    }

    fn run(&self, words: &str) -> Ran {
        let ran = self.side.run(&format!("{words} --state {RECORD}"));
        self.check_nothing_is_lost();
        ran
    }

    /// Invariant 3.
    fn check_nothing_is_lost(&self) {
        let record = self.record();
        let pending = &record["pending"];
        for object in self.side.cloud.snapshot().made_by_host() {
            let is_pending = pending["operation"] == "create" && pending["inputs"]["name"] == object.settings.name;
            assert!(self.holds(&object.id) || is_pending, "invariant 3: {object:?} is not in the record {record}");
        }
        // One pending create accounts for one object, and a replacement deletes first.
        let made = self.side.cloud.snapshot().made_by_host().count();
        assert!(made <= 1, "invariant 3: one record stands for {made} objects");
    }

    /// Invariant 4, for a command other than `delete`.
    fn check_success(&self, request: &Request, before: &Snapshot, ran: &Ran) {
        let after = self.side.cloud.snapshot();
        let printed = ran.json();
        let id = printed["id"].as_str().unwrap();
        let object = after.find(id).unwrap_or_else(|| panic!("invariant 4: there is no object {id}"));
        assert!(self.holds(id), "invariant 4: the record does not have {id}");
        match request {
            Request::Apply(inputs) | Request::ForceReplace(inputs) => {
                assert_eq!(&object.settings, inputs, "invariant 4: the object is not as the inputs say");
            }
            _ => assert_eq!(&after, before, "invariant 4: a command that only reads has changed the cloud"),
        }
        if let Request::ForceReplace(_) = request {
            assert_eq!(object.serial, before.next_serial(), "invariant 4: the object was not replaced");
        }
        let mut outputs = printed["outputs"].clone();
        if outputs["color"].is_null() {
            outputs["color"] = "".into();
        }
        let outputs: Settings = serde_json::from_value(outputs).unwrap();
        assert_eq!(outputs, object.settings, "invariant 4: the outputs are not the object's");
    }

    /// Invariant 4, for `delete`.
    fn check_deleted(&self, held_id: Option<&str>) {
        assert!(self.record().is_null(), "invariant 4: the record is still there");
        if let Some(id) = held_id {
            assert!(self.side.cloud.snapshot().find(id).is_none(), "invariant 4: {id} is still there");
        }
    }

    /// Runs a request's command, and once more with `--replace` if it asks for that.
    fn run_request(&self, request: &Request, words: &str) -> Ran {
        let before = self.side.cloud.snapshot();
        let held = before.objects.iter().find(|object| self.holds(&object.id));
        let mut ran = self.run(words);
        if words.starts_with("update")
            && self.is_refusal(&ran, "--replace")
            && !self.is_refusal(&ran, UNFINISHED_CREATE)
        {
            assert_eq!(self.side.cloud.snapshot(), before, "a command that was refused has changed the cloud");
            self.coverage.count(Situation::ReplacementConfirmed);
            ran = self.run(&format!("{words} --replace"));
        }
        if ran.status == Some(0) {
            match request {
                Request::Delete => self.check_deleted(held.map(|object| object.id.as_str())),
                _ => self.check_success(request, &before, &ran),
            }
        }
        ran
    }

    /// Whether a command failed with this text by its own decision, and not because a call to the provider failed.
    fn is_refusal(&self, ran: &Ran, text: &str) -> bool {
        let has_provider_error = self.side.reached_fault().is_some() || ran.stderr.contains("is taken");
        ran.status == Some(1) && !has_provider_error && ran.stderr.contains(text)
    }
}

impl User for ProvhostUser<'_> {
    fn side(&self) -> &Side<'_> {
        &self.side
    }

    fn attempt(&mut self, request: &Request) -> Outcome {
        let had_record = !self.record().is_null();
        if !had_record {
            self.stored_inputs = StoredInputs::Unknown;
        }
        let Some(words) = self.words_for(request) else {
            return Outcome::Done;
        };
        let ran = self.run_request(request, &words);
        if self.is_refusal(&ran, UNFINISHED_CREATE) {
            let outcome = self.resolve_pending_create();
            if outcome != Outcome::Done {
                return outcome;
            }
            assert!(self.record()["pending"].is_null(), "the create is still pending");
            return self.attempt(request);
        }
        // A command that was stopped, or that left a tainted resource, may have stored its inputs all the same.
        if matches!(self.stored_inputs, StoredInputs::Interrupted { .. }) && ran.stderr.contains("to unset") {
            assert!(self.record()["pending"].is_null(), "a pending update cannot be run again");
            self.stored_inputs = StoredInputs::Unknown;
            return self.attempt(request);
        }
        if *request == Request::Refresh && self.is_refusal(&ran, "gone") {
            return Outcome::Done;
        }
        if ran.status != Some(0) {
            self.note_failure(request);
            return self.explain_failure(&ran);
        }
        match request {
            Request::Apply(inputs) | Request::ForceReplace(inputs) => {
                self.stored_inputs = StoredInputs::Known(inputs.clone());
            }
            // An import into a record keeps that record's inputs, and one that is not verified asks for them in full.
            Request::Import(_) if had_record || ran.json()["verified"] == false => {
                self.stored_inputs = StoredInputs::Unknown;
            }
            Request::Import(id) => {
                let cloud = self.side.cloud.snapshot();
                self.stored_inputs = StoredInputs::Known(cloud.find(id).unwrap().settings.clone());
            }
            Request::Refresh | Request::Delete => {}
        }
        Outcome::Done
    }
}
