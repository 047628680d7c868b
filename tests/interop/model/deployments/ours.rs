//! The user of provhost's deployments. Invariants 2 to 4 are checked here, after every command.

use std::collections::BTreeMap;

use fastrand::Rng;
use provhost::deployment::StoredDeployment;
use provhost::record::{Pending, State};
use provhost::store::SqliteStore;

use super::audit::Audit;
use super::graph::{Graph, object_name};
use super::{Goal, write_log};
use crate::model::cloud::{LogEntry, Object, Stage};
use crate::model::coverage::Coverage;
use crate::model::fault::{Call, Fault};
use crate::model::side::{Side, Tool, Transcript};
use crate::support::assert_has;

pub const PENDING_NAMED: &str = "a pending create that an apply named";
pub const PENDING_IMPORTED: &str = "a pending create whose object was imported";
pub const PENDING_DELETED: &str = "a pending create whose object was deleted by hand";
pub const PENDING_EMPTY: &str = "a pending create that had made nothing";

pub struct ProvhostUser<'a> {
    pub side: Side<'a>,
    pub audit: Audit,
    /// The objects that the next apply is to take over: the id of each, by its name.
    imports: BTreeMap<String, String>,
    random: Rng,
    transcript: &'a Transcript,
    coverage: &'a Coverage,
}

impl<'a> ProvhostUser<'a> {
    pub fn new(seed: u64, transcript: &'a Transcript, coverage: &'a Coverage) -> ProvhostUser<'a> {
        let side = Side::new(Tool::Provhost, transcript);
        let random = Rng::with_seed(seed);
        ProvhostUser { side, audit: Audit::default(), imports: BTreeMap::new(), random, transcript, coverage }
    }

    /// Applies or destroys once. Returns whether that succeeded, and the provider's log.
    pub fn attempt(&mut self, graph: &Graph, goal: Goal, fault: Option<Fault>) -> (bool, Vec<LogEntry>) {
        self.side.lab.write("main.yaml", graph.for_provhost(&self.imports).to_string());
        let mut pending = self.pending_creates();
        pending.retain(|name| !self.imports.contains_key(object_name(name)));
        self.imports.clear();
        let before = self.side.cloud.snapshot();

        self.side.arm(fault);
        let ran = self.side.run(&match goal {
            Goal::Apply => format!("apply main.yaml --state main.db --yes --parallel {}", self.random.usize(1..=4)),
            Goal::Destroy => "destroy --state main.db --yes".into(),
        });
        let log = self.side.cloud.take_log();
        write_log(&log, self.transcript);
        self.audit.check(graph, before, &log, self.coverage);
        self.check_creates(&pending, &log);
        self.check_nothing_is_lost();

        let has_succeeded = ran.status == Some(0);
        if let Some(fault) = self.side.reached_fault() {
            self.coverage.count_fault(Tool::Provhost, fault);
        } else if pending.is_empty() {
            assert!(has_succeeded, "provhost failed without a fault: {}", ran.stderr);
        } else {
            self.coverage.add(PENDING_NAMED.into());
            ran.fails(1, &["a create did not finish"]);
            assert_has(&ran.stderr, &Vec::from_iter(pending.iter().map(|name| object_name(name))));
        }
        if !has_succeeded {
            self.audit.note_failure(graph, &self.side.cloud.snapshot());
        }
        (has_succeeded, log)
    }

    /// Does what the errors of a failed apply ask for, and applies again.
    pub fn recover(&mut self, graph: &Graph, goal: Goal) {
        if !self.pending_creates().is_empty() && self.random.bool() {
            self.attempt(graph, goal, None);
        }
        self.side.arm(None);
        for name in self.pending_creates() {
            let made = self.unrecorded().into_iter().find(|object| object.settings.name == object_name(&name));
            let can_import = graph.get(object_name(&name)).is_some();
            match made {
                Some(object) if can_import && self.random.u8(0..3) > 0 => {
                    self.coverage.add(PENDING_IMPORTED.into());
                    self.transcript.add(format!("    To import: {object:?}"));
                    self.imports.insert(object.settings.name, object.id);
                    continue;
                }
                Some(object) => {
                    self.coverage.add(PENDING_DELETED.into());
                    self.transcript.add(format!("    Deleted by hand: {object:?}"));
                    self.side.cloud.delete(&object);
                }
                None => self.coverage.add(PENDING_EMPTY.into()),
            }
            self.side.run(&format!("forget --state main.db {name} --pending")).succeeds();
        }
        assert!(self.attempt(graph, goal, None).0, "recovery failed");
    }

    /// Checks that the state has just the declared resources, and that a plan finds nothing to do.
    pub fn check_is_settled(&self, graph: &Graph) {
        let states = self.states();
        let names = Vec::from_iter(states.keys().map(|name| object_name(name)));
        assert_eq!(names, Vec::from_iter(graph.declared().map(|(name, _)| name)), "invariant 1: the state's names");
        self.side.arm(None);
        let ran = self.side.run("plan main.yaml --state main.db --exit-code");
        assert_eq!(ran.status, Some(0), "invariant 1: a further plan is not empty: {}", ran.stdout);
        assert!(self.side.cloud.take_log().is_empty(), "a plan has changed the cloud");
    }

    /// Invariant 3. `pending` are the creates that were pending before the command.
    fn check_creates(&self, pending: &[String], log: &[LogEntry]) {
        let is_in = |names: &[String], entry: &LogEntry| {
            names.iter().any(|name| object_name(name) == entry.object.settings.name)
        };
        for entry in log.iter().filter(|entry| entry.call == Call::Create) {
            assert!(!is_in(pending, entry), "invariant 3: {entry:?} was sent while an earlier one was pending");
            if entry.stage == Stage::Faulted && self.side.reached_fault().is_some_and(Fault::hides_outcome_of_create) {
                assert!(is_in(&self.pending_creates(), entry), "invariant 3: {entry:?} is not pending");
            }
        }
    }

    /// Invariant 4. One pending create accounts for one object.
    fn check_nothing_is_lost(&self) {
        let mut pending = self.pending_creates();
        for object in self.unrecorded() {
            let position = pending.iter().position(|name| object_name(name) == object.settings.name);
            pending
                .remove(position.unwrap_or_else(|| panic!("invariant 4: {object:?} is not in {:#?}", self.states())));
        }
    }

    /// The objects in the cloud that the state does not have.
    fn unrecorded(&self) -> Vec<Object> {
        let mut objects = self.side.cloud.snapshot().objects;
        for state in self.states().values() {
            let present = state.resource.iter().filter(|_| !state.gone);
            for resource in present.chain(state.replaced.iter().map(|replaced| &replaced.resource)) {
                objects.retain(|object| object.id != resource.id);
            }
        }
        objects
    }

    fn pending_creates(&self) -> Vec<String> {
        let mut states = self.states();
        states.retain(|_, state| matches!(state.pending, Some(Pending::Create { refused: false, .. })));
        states.into_keys().collect()
    }

    fn states(&self) -> BTreeMap<String, State> {
        let lab = &self.side.lab;
        if !lab.path("main.db").exists() {
            return BTreeMap::new();
        }
        let store = SqliteStore::open(lab.path("main.db")).unwrap();
        StoredDeployment::new(&lab.host(), &store).unwrap().resources().unwrap()
    }
}
