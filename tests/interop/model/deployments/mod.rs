//! The model test of deployments: a random graph of resources is edited, and applied by `provhost` and by OpenTofu.
//!
//! OpenTofu goes first and meets no fault, so its cloud shows where each step has to end. provhost meets a fault in one
//! of the calls that OpenTofu needed. Its user then recovers, or leaves the failure for the next edit to find.
//!
//! 1. After recovery the two clouds are equal, and a further plan is empty.
//! 2. No object is deleted before its dependents, and none is deleted that OpenTofu keeps.
//! 3. No create is sent again until the user has said what became of the first.
//! 4. Between commands, every object is in the state, at least as a pending create.
//!
//! A seed fixes the edits and the faults. The order of parallel calls is not fixed, so a replay may have to be repeated.

mod audit;
mod graph;
mod ours;

use std::collections::BTreeSet;

use fastrand::Rng;

use self::graph::{Edit, Graph, ids_in};
use self::ours::ProvhostUser;
use super::cloud::{LogEntry, Settings, Snapshot, Stage};
use super::coverage::Coverage;
use super::fault::{Call, Fault, Kind};
use super::side::{Side, Tool, Transcript};

/// Enough sequences to reach everything that [`check_coverage`] asks for.
const DEFAULT_SEQUENCES: u64 = 18;
const EDITS_PER_SEQUENCE: usize = 6;
const LEFT_FAILED: &str = "a failure that was left for the next edit";

#[test]
fn random_graphs_with_faults_end_as_they_do_under_opentofu() {
    super::run_seeds(DEFAULT_SEQUENCES, play, check_coverage);
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Goal {
    Apply,
    Destroy,
}

struct Sequence<'a> {
    graph: Graph,
    ours: ProvhostUser<'a>,
    tofu: Side<'a>,
    /// Whether the clouds were equal before this step.
    is_settled: bool,
    random: Rng,
    transcript: &'a Transcript,
    coverage: &'a Coverage,
}

fn play(seed: u64, transcript: &Transcript, coverage: &Coverage) {
    transcript.add(format!("Seed {seed}"));
    let mut sequence = Sequence {
        graph: Graph::new(seed),
        ours: ProvhostUser::new(seed, transcript, coverage),
        tofu: Side::new(Tool::Tofu, transcript),
        is_settled: true,
        random: Rng::with_seed(!seed),
        transcript,
        coverage,
    };
    sequence.step(Goal::Apply);
    for _ in 0..EDITS_PER_SEQUENCE {
        for (edit, name) in sequence.graph.edit() {
            transcript.add(format!("Edit: {edit:?} {name}"));
            coverage.add(format!("edit {edit:?}"));
        }
        sequence.step(Goal::Apply);
    }
    sequence.graph.clear();
    sequence.step(Goal::Destroy);
}

impl Sequence<'_> {
    fn step(&mut self, goal: Goal) {
        self.transcript.add(format!("{goal:?}"));
        for (name, node) in self.graph.declared() {
            let option = if node.create_before_destroy { ", create_before_destroy" } else { "" };
            self.transcript.add(format!("  {name}: {:?}{option}", node.links));
        }
        let their_log = self.apply_with_tofu();
        let fault = self.choose_fault();
        let (has_succeeded, our_log) = self.ours.attempt(&self.graph, goal, fault);
        if self.is_settled {
            let needless = &deleted_names(&our_log) - &deleted_names(&their_log);
            assert!(needless.is_empty(), "invariant 2: provhost deleted {needless:?}, which OpenTofu keeps");
        }
        let may_wait = self.random.u8(0..3) == 0;
        self.is_settled = has_succeeded || !may_wait || goal == Goal::Destroy;
        if !self.is_settled {
            self.coverage.add(LEFT_FAILED.into());
            return;
        }
        if !has_succeeded {
            self.transcript.add("  Recovery".into());
            self.ours.recover(&self.graph, goal);
        }

        let ours = self.ours.side.cloud.snapshot();
        let theirs = self.tofu.cloud.snapshot();
        assert_eq!(without_ids(&ours), without_ids(&theirs), "invariant 1: provhost's cloud (left) is not OpenTofu's");
        self.ours.check_is_settled(&self.graph);
        self.ours.audit.note_success(&self.graph, &ours);
    }

    fn apply_with_tofu(&mut self) -> Vec<LogEntry> {
        self.tofu.lab.write("main.tf.json", self.graph.for_tofu().to_string());
        self.tofu.arm(None);
        let ran = self.tofu.run("apply -auto-approve");
        // OpenTofu finds no order for some edits around `create_before_destroy`. From nothing, it reaches the same end.
        if ran.stderr.contains("Error: Cycle") && !self.tofu.cloud.snapshot().objects.is_empty() {
            self.coverage.add("an edit for which OpenTofu had to start again".into());
            self.tofu = Side::new(Tool::Tofu, self.transcript);
            self.is_settled = false;
            return self.apply_with_tofu();
        }
        ran.succeeds();
        let log = self.tofu.cloud.take_log();
        write_log(&log, self.transcript);
        log
    }

    /// Chooses a fault in one of the calls that OpenTofu has just made, and mostly in one that changes the cloud.
    fn choose_fault(&mut self) -> Option<Fault> {
        let mut random = self.random.fork();
        let calls: Vec<Call> =
            self.tofu.cloud.calls().into_iter().map(|name| serde_json::from_value(name.into()).unwrap()).collect();
        let count = |call| calls.iter().filter(|each| **each == call).count();
        let is_apply = match random.u8(0..10) {
            0..2 => return None,
            2 => false,
            _ => true,
        };
        let mut faults = Fault::all();
        faults.retain(|fault| fault.call.is_apply() == is_apply && count(fault.call) > 0);
        let fault = random.choice(faults)?;
        // OpenTofu repeats the other calls more often than provhost does.
        let most = if is_apply { count(fault.call) } else { count(fault.call).div_ceil(2) };
        Some(Fault { occurrence: random.usize(1..=most) as u8, ..fault })
    }
}

fn write_log(log: &[LogEntry], transcript: &Transcript) {
    for LogEntry { call, stage, object } in log {
        let Settings { name, zone, size, color } = &object.settings;
        transcript.add(format!("        {call:?} {stage:?}: {name} [{}] {zone} {size} {color}", object.id));
    }
}

fn deleted_names(log: &[LogEntry]) -> BTreeSet<&str> {
    let deletes = log.iter().filter(|entry| entry.call == Call::Delete && entry.stage == Stage::Received);
    deletes.map(|entry| entry.object.settings.name.as_str()).collect()
}

/// The settings of every object, with the name of its object in place of each id. Ids depend on the order of calls.
fn without_ids(cloud: &Snapshot) -> Vec<Settings> {
    let rewrite = |text: &str| {
        let names = ids_in(text).map(|id| cloud.find(id).map_or("MISSING", |object| &object.settings.name));
        Vec::from_iter(text.split('+').take(1).chain(names)).join("+")
    };
    let mut all = Vec::new();
    for settings in cloud.objects.iter().map(|object| &object.settings) {
        all.push(Settings { zone: rewrite(&settings.zone), color: rewrite(&settings.color), ..settings.clone() });
    }
    all.sort_by(|one, other| one.name.cmp(&other.name));
    all
}

fn check_coverage(coverage: &Coverage) {
    let situations = [
        LEFT_FAILED,
        audit::ORDERED_DELETE,
        audit::CREATE_FIRST,
        audit::DELETE_FIRST,
        ours::PENDING_NAMED,
        ours::PENDING_IMPORTED,
        ours::PENDING_DELETED,
        ours::PENDING_EMPTY,
    ];
    let edits = Edit::ALL.map(|edit| format!("edit {edit:?}"));
    let kinds = [Kind::Fail, Kind::Stop, Kind::IgnoredStop, Kind::KillHost, Kind::KillProvider];
    let kinds = kinds.map(|kind| format!("fault under Provhost, of kind {kind:?}"));
    let calls =
        [Call::Create, Call::Update, Call::Delete].map(|call| format!("fault under Provhost, at call {call:?}"));
    let missing = coverage.missing(situations.map(String::from).into_iter().chain(edits).chain(kinds).chain(calls));
    assert!(missing.is_empty(), "no sequence had: {missing:#?}");
}
