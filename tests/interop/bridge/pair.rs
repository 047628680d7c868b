//! Takes each step with `provhost` and with `pulumi`, and compares their clouds afterwards.

use serde_json::{Value as Json, json};

use super::depot::{Depot, NAME};
use crate::support::Ran;

/// Two clouds that should always be the same.
pub struct Pair {
    /// Changed by `provhost`.
    pub ours: Depot,
    /// Changed by `pulumi`.
    pub theirs: Depot,
    token: &'static str,
    /// How many calls earlier steps have made.
    calls_seen: usize,
}

/// What one step did.
pub struct Step {
    /// What `provhost` printed.
    pub ran: Ran,
    /// The calls that both clouds received.
    pub calls: Vec<String>,
}

impl Pair {
    /// `token` is the type of the resource `site`.
    pub fn new(token: &'static str) -> Pair {
        let theirs = Depot::new();
        theirs.lab.pulumi("stack init dev").succeeds();
        Pair { ours: Depot::new(), theirs, token, calls_seen: 0 }
    }

    pub fn both(&self) -> [&Depot; 2] {
        [&self.ours, &self.theirs]
    }

    /// Writes the inputs of `site` to our `inputs.json` and to Pulumi's program.
    pub fn set_inputs(&self, inputs: &Json) {
        self.ours.lab.write("inputs.json", inputs.to_string());
        self.theirs.declare(&json!([{"type": self.token, "name": NAME, "inputs": inputs}]));
    }

    /// Gives both the same program, and captures ours.
    #[track_caller]
    pub fn set_program(&self, program: &Json) {
        for depot in self.both() {
            depot.declare(program);
        }
        self.ours.capture().succeeds();
    }

    #[track_caller]
    pub fn create(&mut self, inputs: &Json) -> Step {
        self.set_inputs(inputs);
        self.up(&format!("create {} --name {NAME} --input inputs.json", self.token))
    }

    #[track_caller]
    pub fn update(&mut self, inputs: &Json) -> Step {
        self.set_inputs(inputs);
        self.up("update --input inputs.json")
    }

    #[track_caller]
    pub fn replace(&mut self, inputs: &Json) -> Step {
        self.set_inputs(inputs);
        self.up("update --input inputs.json --replace")
    }

    #[track_caller]
    pub fn force_replace(&mut self) -> Step {
        let urn = format!("urn:pulumi:dev::files::{}::{NAME}", self.token);
        self.succeed("update --force-replace", &format!("up --refresh --replace {urn}"))
    }

    #[track_caller]
    pub fn delete(&mut self) -> Step {
        let step = self.succeed("delete", "destroy");
        assert!(!self.ours.has_record());
        step
    }

    /// Runs a command of ours beside `pulumi up --refresh`.
    #[track_caller]
    pub fn up(&mut self, our_words: &str) -> Step {
        self.succeed(our_words, "up --refresh")
    }

    /// Runs a command of each, and requires that both succeed.
    #[track_caller]
    pub fn succeed(&mut self, our_words: &str, their_words: &str) -> Step {
        self.pulumi(their_words).succeeds();
        let ran = self.ours.provhost(our_words);
        ran.succeeds();
        Step { ran, calls: self.compare() }
    }

    /// Runs a command of ours beside `pulumi up`, and requires that both fail for this reason.
    #[track_caller]
    pub fn fail(&mut self, our_words: &str, reason: &str) -> Step {
        let theirs = self.pulumi("up");
        assert!(theirs.status != Some(0) && theirs.stdout.contains(reason), "{theirs:#?}");
        let ran = self.ours.provhost(our_words);
        ran.fails(1, &[reason]);
        Step { ran, calls: self.compare() }
    }

    /// Runs a `pulumi` command that changes the stack.
    pub fn pulumi(&self, words: &str) -> Ran {
        self.theirs.lab.pulumi(&format!("{words} --yes --skip-preview"))
    }

    /// Requires that the clouds are the same, and returns the calls since they were last compared.
    #[track_caller]
    pub fn compare(&mut self) -> Vec<String> {
        let mut calls = self.ours.calls();
        assert_eq!(calls, self.theirs.calls(), "provhost (left) and pulumi (right) made different calls");
        assert_eq!(self.ours.objects(), self.theirs.objects(), "provhost (left) and pulumi (right) disagree");
        let new_calls = calls.split_off(self.calls_seen);
        self.calls_seen += new_calls.len();
        new_calls
    }

    /// Requires that neither program finds anything to change.
    #[track_caller]
    pub fn assert_settled(&mut self) {
        let step = self.succeed("diff --exit-code", "up --refresh --expect-no-changes");
        let diff = step.ran.json();
        assert_eq!(diff["action"], "none");
        assert_eq!(diff["paths"], json!([]));
        assert_eq!(diff["drift"], json!([]));
        assert!(step.calls.is_empty(), "{:?}", step.calls);
    }
}
