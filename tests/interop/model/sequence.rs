//! One sequence of steps, played on both sides. Invariants 1 and 2 are checked here.
//!
//! The clouds are equal between steps. A step that fails is either recovered from at once, or left as it is so that
//! the next step meets its remains.

use super::cloud::{Maker, Object, Settings};
use super::coverage::{Coverage, Situation};
use super::fault::{Fault, Kind};
use super::generator::{Generator, Operation, OutsideChange, Step, target_faults};
use super::ours::ProvhostUser;
use super::side::{Outcome, Request, Tool, Transcript, User};
use super::tofu::TofuUser;

/// An operation may miss its fault, as an edit of a deleted object makes no update. It is then tried again.
const TRIES_PER_TARGET: usize = 8;

/// What the user last asked for.
#[derive(Clone, Copy, PartialEq)]
enum Goal {
    /// No resource, and neither tool has one.
    Absent,
    /// No resource, but the delete failed.
    Deleting,
    Present,
}

/// Whether a step that fails may be left for the next step to find.
#[derive(Clone, Copy, PartialEq)]
enum Recovery {
    AtOnce,
    MayWait,
}

pub struct Sequence<'a> {
    ours: ProvhostUser<'a>,
    tofu: TofuUser<'a>,
    generator: Generator,
    inputs: Settings,
    goal: Goal,
    /// The faults that both sides have reached in one step.
    shared_faults: Vec<Fault>,
    transcript: &'a Transcript,
    coverage: &'a Coverage,
}

impl<'a> Sequence<'a> {
    pub fn run(seed: u64, transcript: &'a Transcript, coverage: &'a Coverage) {
        let mut generator = Generator::new(seed);
        let resource_type = generator.resource_type();
        let inputs = generator.settings();
        transcript.add(format!("Seed {seed}, on {}", resource_type.name));
        coverage.count_resource_type(resource_type);
        let mut sequence = Sequence {
            ours: ProvhostUser::new(seed, resource_type, transcript, coverage),
            tofu: TofuUser::new(resource_type, &inputs, transcript),
            generator,
            inputs,
            goal: Goal::Absent,
            shared_faults: Vec::new(),
            transcript,
            coverage,
        };
        for target in target_faults(seed) {
            sequence.reach(target);
            sequence.play_interlude();
        }
        let last = sequence.generator.pick(&[Operation::Reapply, Operation::Delete]);
        sequence.operate(last, None, Recovery::AtOnce);
    }

    fn play_interlude(&mut self) {
        for step in self.generator.interlude() {
            match step {
                Step::User(operation, fault) => self.operate(operation, fault, Recovery::MayWait),
                Step::Outsider(change) => self.change_outside(change),
            }
        }
    }

    fn reach(&mut self, target: Fault) {
        self.shared_faults.clear();
        for _ in 0..TRIES_PER_TARGET {
            let operation = self.generator.operation_that_calls(target.call);
            self.operate(operation, Some(target), Recovery::MayWait);
            if self.shared_faults.contains(&target) {
                return;
            }
        }
    }

    /// Makes the same change in both clouds, if there is an object to change or the name is free.
    fn change_outside(&mut self, change: OutsideChange) {
        let cloud = self.ours.side().cloud.snapshot();
        let mut object = if change == OutsideChange::Create {
            let serial = cloud.next_serial();
            let name = self.inputs.name.clone();
            let id = if self.ours.resource_type.id_is_name { name.clone() } else { format!("object-{serial}") };
            if cloud.find(&id).is_some() {
                return;
            }
            Object { id, serial, maker: Maker::Outsider, settings: Settings { name, ..self.generator.settings() } }
        } else if let Some(object) = cloud.made_by_host().next() {
            object.clone()
        } else if cloud.objects.is_empty() {
            return;
        } else {
            self.generator.pick(&cloud.objects)
        };
        match change {
            OutsideChange::Drift => self.generator.change_size_or_color(&mut object.settings),
            OutsideChange::ZoneDrift => self.generator.change_zone(&mut object.settings),
            OutsideChange::Create | OutsideChange::Delete => {}
        }
        self.transcript.add(format!("Outside: {change:?} {object:?}"));
        self.coverage.count_outside_change(change);
        for side in [self.ours.side(), self.tofu.side()] {
            if change == OutsideChange::Delete {
                side.cloud.delete(&object);
            } else {
                side.cloud.write(&object);
            }
        }
    }

    /// Does an operation, or a create if it needs a resource and there is none.
    fn operate(&mut self, operation: Operation, fault: Option<Fault>, recovery: Recovery) {
        let operation = match operation {
            Operation::Create | Operation::Import => {
                if self.goal != Goal::Absent {
                    self.operate(Operation::Delete, None, Recovery::AtOnce);
                }
                operation
            }
            _ if self.goal == Goal::Absent => Operation::Create,
            _ => operation,
        };
        let request = self.request_for(operation);
        let with_fault = fault.map_or(String::new(), |fault| format!(", with {fault}"));
        self.transcript.add(format!("{operation:?}: {request:?}{with_fault}"));
        self.coverage.count_operation(operation);
        let is_done = self.play(&request, fault, recovery);
        match request {
            Request::Refresh => {}
            Request::Delete if is_done => self.goal = Goal::Absent,
            Request::Delete => self.goal = Goal::Deleting,
            _ => self.goal = Goal::Present,
        }
    }

    fn request_for(&mut self, operation: Operation) -> Request {
        match operation {
            Operation::Create => self.inputs = self.generator.settings(),
            Operation::Edit => self.generator.change_size_or_color(&mut self.inputs),
            Operation::Replace => self.generator.change_name_or_zone(&mut self.inputs),
            Operation::Reapply => {}
            Operation::ForceReplace => return Request::ForceReplace(self.inputs.clone()),
            Operation::Refresh => return Request::Refresh,
            Operation::Delete => return Request::Delete,
            Operation::Import => {
                self.change_outside(OutsideChange::Create);
                let object = self.generator.pick(&self.ours.side().cloud.snapshot().objects);
                self.inputs = object.settings;
                return Request::Import(object.id);
            }
        }
        Request::Apply(self.inputs.clone())
    }

    /// Gives both users the request, and compares the clouds. Returns false if it was left failed.
    fn play(&mut self, request: &Request, fault: Option<Fault>, recovery: Recovery) -> bool {
        let next_serial = self.ours.side().cloud.snapshot().next_serial();
        let starts_with_import = matches!(request, Request::Import(_)) || self.tofu.has_lost_create();
        self.ours.side().arm(fault);
        self.tofu.side().arm(fault);
        let ours = self.ours.attempt(request);
        let theirs = self.tofu.attempt(request);

        let our_fault = self.ours.side().reached_fault();
        let their_fault = self.tofu.side().reached_fault();
        if let Some(fault) = our_fault {
            self.coverage.count_fault(Tool::Provhost, fault);
        }
        if let Some(fault) = their_fault {
            self.coverage.count_fault(Tool::Tofu, fault);
        }
        // The tools repeat calls in different places, and make different calls for an import. So only some faults
        // catch both at the same stage, and after any other the clouds can be compared only once both have recovered.
        let is_same_stage = match (our_fault, their_fault) {
            (None, None) => {
                self.check_clouds_are_equal();
                assert_eq!(ours, theirs, "without a fault, provhost and OpenTofu had different outcomes");
                true
            }
            (Some(fault), Some(_)) => {
                self.shared_faults.push(fault);
                // provhost repeats a call that changes nothing if its provider has crashed, and so may get further.
                let was_repeated = fault.kind == Kind::KillProvider && ours != Outcome::Faulted;
                fault.call.is_apply() || (fault.occurrence == 1 && !starts_with_import && !was_repeated)
            }
            _ => false,
        };
        if is_same_stage {
            self.check_deletions();
        }
        if ours == Outcome::NameTaken {
            self.coverage.count(Situation::NameTaken);
        }

        let both_failed = ours != Outcome::Done && theirs != Outcome::Done;
        let may_wait = recovery == Recovery::MayWait && is_same_stage && both_failed;
        if may_wait && self.ours.side().cloud.snapshot() == self.tofu.side().cloud.snapshot() && self.generator.coin() {
            self.coverage.count(Situation::FailureLeftAsItWas);
            return false;
        }
        if ours != Outcome::Done || theirs != Outcome::Done {
            self.transcript.add("  Recovery".into());
            self.coverage.count(Situation::Recovery);
        }
        recover(&mut self.ours, request, ours, next_serial);
        recover(&mut self.tofu, request, theirs, next_serial);
        self.check_clouds_are_equal();
        true
    }

    /// Invariant 2.
    fn check_deletions(&self) {
        let theirs = self.tofu.side().cloud.snapshot();
        for deleted in self.ours.side().cloud.snapshot().deletions {
            let is_kept = theirs.objects.iter().any(|object| object.serial == deleted.serial);
            assert!(!is_kept, "invariant 2: provhost deleted {deleted:?}, which OpenTofu keeps");
        }
    }

    /// Invariant 1. Serial numbers and deletions count too, so a needless replacement makes the clouds differ.
    fn check_clouds_are_equal(&self) {
        self.check_deletions();
        let ours = self.ours.side().cloud.snapshot();
        let theirs = self.tofu.side().cloud.snapshot();
        assert_eq!(ours, theirs, "invariant 1: provhost's cloud (left) differs from OpenTofu's (right)");
    }
}

/// Repeats a request that failed, with no fault. If an outsider has the name, the user imports that object first.
/// `next_serial` is the cloud's from before the request.
fn recover(user: &mut impl User, request: &Request, mut outcome: Outcome, next_serial: usize) {
    user.side().arm(None);
    let mut request = request.clone();
    // A user does not force a second replacement if the cloud shows that the first has made its object.
    if let Request::ForceReplace(inputs) = &request
        && user.side().cloud.snapshot().next_serial() > next_serial
    {
        request = Request::Apply(inputs.clone());
    }
    if outcome == Outcome::Faulted {
        outcome = user.attempt(&request);
    }
    if outcome == Outcome::NameTaken
        && let Request::Apply(inputs) | Request::ForceReplace(inputs) = &request
    {
        assert_eq!(user.attempt(&Request::Import(inputs.name.clone())), Outcome::Done);
        outcome = user.attempt(&request);
    }
    assert_eq!(outcome, Outcome::Done, "recovery failed");
}
