//! Walks every way that a few commands in a row can go: each goal, each outcome of each call, a failure of each write,
//! and a crash before and after each call. The provider is a small model, so that the walk can compare what is stored
//! with what really exists.

use std::collections::{BTreeMap, HashSet};

use super::Options;
use super::machine::{Answer, ApplyContext, Call, DesiredState, Machine, Next, Write};
use super::model::{Pending, ProviderSetup, State};
use super::rules::{self, Decision, Goal, NewName, Refresh};
use crate::error::{Error, Result};
use crate::host::Config;
use crate::props;
use crate::provider::{Conventions, Diff};
use crate::resource::{Health, Resource};
use crate::value::Map;

const TYPE: &str = "model:index:Thing";
/// How many commands follow one another.
const DEPTH: usize = 3;

/// How the provider gives out ids.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Ids {
    Fresh,
    /// A create overwrites the one object that there can be.
    Constant,
    /// Each object is its own, and all have the id `none`.
    Placeholder,
}

/// The kind of provider and resource that one walk models.
#[derive(Clone, Copy, Debug)]
struct Variant {
    conventions: Conventions,
    ids: Ids,
    has_steps: bool,
    create_before_destroy: bool,
}

/// The stored state and the real objects, at one moment.
#[derive(Clone, Debug)]
struct World {
    /// What a crash would leave in the store.
    stored: Option<State>,
    /// The inputs of each object that exists, by its serial number.
    cloud: BTreeMap<i64, Map>,
}

/// What becomes of one call.
#[derive(Clone, Copy, PartialEq)]
enum Fate {
    Succeeds,
    IsRefused,
    IsLostBeforeItsEffect,
    IsLostAfterItsEffect,
    FailsWithState,
}

/// A search through every outcome of one variant.
struct Walk {
    variant: Variant,
    /// The worlds that the command which is being walked can leave.
    endings: Vec<World>,
    /// The decisions that were made so far. This and `calls` show that the walk covered enough.
    decisions: HashSet<String>,
    calls: usize,
}

fn setup() -> ProviderSetup {
    ProviderSetup { spec: "model".parse().unwrap(), version: None, config: Config::default() }
}

fn serial(resource: &Resource) -> i64 {
    resource.outputs["serial"].as_i64().unwrap()
}

impl World {
    /// The serial numbers of the objects that the store names.
    fn tracked(&self) -> Vec<i64> {
        let Some(state) = &self.stored else { return Vec::new() };
        state.existing().into_iter().chain(state.replaced.iter().map(|old| &old.resource)).map(serial).collect()
    }

    fn untracked(&self) -> Vec<i64> {
        self.cloud.keys().copied().filter(|object| !self.tracked().contains(object)).collect()
    }

    fn pending(&self) -> Option<&Pending> {
        self.stored.as_ref()?.pending.as_ref()
    }

    /// Asserts that the store names every object, except one that a pending create may have made. This has to hold at
    /// every moment, so also after any crash.
    fn assert_nothing_is_lost(&self) {
        let may_be_unknown = usize::from(matches!(self.pending(), Some(Pending::Create { .. })));
        assert!(self.untracked().len() <= may_be_unknown, "an object is lost: {self:#?}");
    }
}

impl Walk {
    fn resource(&self, serial: i64, inputs: &Map) -> Resource {
        let id = match self.variant.ids {
            Ids::Placeholder => "none".into(),
            _ => serial.to_string(),
        };
        Resource::new(TYPE, id, props! { "serial": serial }).with_inputs(inputs.clone())
    }

    /// Does what a user is told to do about a pending create: imports its object if there is one, or forgets it.
    fn recover(&self, world: &mut World) {
        let untracked = world.untracked();
        let Some(state) = &mut world.stored else { return };
        if rules::require_no_pending_create(state).is_ok() {
            return;
        }
        match untracked.first() {
            Some(object) => state.adopt(self.resource(*object, &world.cloud[object]), setup()),
            None => state.pending = None,
        }
    }

    /// Plans as the planner does, with the model in place of a provider.
    fn plan(&mut self, world: &World, goal: Goal, inputs: &Map, refresh: Refresh) -> Machine {
        let Variant { conventions, has_steps, create_before_destroy, .. } = self.variant;
        let options = Options { create_before_destroy, ..Options::default() };
        let mut state = world.stored.clone().unwrap_or_else(|| State::empty(TYPE.into(), setup(), options));
        if rules::needs_refresh(&state, goal, refresh, conventions) {
            let old = state.existing().unwrap();
            let found =
                world.cloud.get(&serial(old)).map(|inputs| old.updated_with(self.resource(serial(old), inputs)));
            state.note_refresh(found, conventions);
        }
        assert_eq!(state.pending, None, "a change was pending, and nothing was refreshed");
        let decision = rules::decide_by_state(&state, goal, &[]).unwrap_or_else(|| {
            let old = &state.existing().unwrap().inputs;
            let mut diff = Diff::of_inputs(old, inputs);
            if old["zone"] != inputs["zone"] {
                diff.replaces.push("zone".into());
                diff.delete_before_replace = conventions == Conventions::Terraform;
            }
            rules::decide_by_diff(&state, goal, &diff, NewName::Same)
        });
        self.decisions.insert(format!("{decision:?}"));
        let desired = DesiredState {
            setup: setup(),
            inputs: inputs.clone(),
            checked_inputs: inputs.clone(),
            write_only: Vec::new(),
            are_verified: true,
        };
        let is_new = world.stored.is_none() && decision != Decision::Delete;
        let context = ApplyContext {
            conventions,
            has_create_steps: has_steps,
            has_destroy_steps: has_steps,
            is_new,
            keeps_replaced: false,
        };
        Machine::new(state, &decision, desired, context)
    }

    /// Advances the machine once, and then follows each fate of the call that it asks for.
    fn step(
        &mut self,
        mut machine: Machine,
        mut world: World,
        outcome: Option<Result<Answer>>,
        goal: Goal,
        inputs: &Map,
    ) {
        let (write, next) = machine.advance(outcome);
        if write != Write::Skip && machine.has_acted {
            // If this write fails, the state is rescued to another place, and that copy has to be as good.
            let mut unwritten = machine.clone();
            unwritten.abandon();
            World { stored: Some(unwritten.state), cloud: world.cloud.clone() }.assert_nothing_is_lost();
        }
        match write {
            Write::Skip => assert_eq!(world.stored.as_ref(), Some(&machine.state), "a change was not written"),
            Write::Save => world.stored = Some(machine.state.clone()),
            Write::Remove => world.stored = None,
        }
        world.assert_nothing_is_lost();
        self.endings.push(world.clone());

        match next {
            Next::Finish(Ok(())) => assert_reached(&world, goal, inputs),
            Next::Finish(Err(_)) => {}
            Next::Call(call) => {
                let fates = [
                    Fate::Succeeds,
                    Fate::IsRefused,
                    Fate::IsLostBeforeItsEffect,
                    Fate::IsLostAfterItsEffect,
                    Fate::FailsWithState,
                ];
                for fate in fates {
                    let mut world = world.clone();
                    let outcome = self.perform(call, fate, &mut world, inputs);
                    world.assert_nothing_is_lost();
                    self.endings.push(world.clone());
                    self.step(machine.clone(), world, Some(outcome), goal, inputs);
                }
            }
        }
    }

    /// Makes a call on the model provider, which changes `world` and answers as `fate` says.
    fn perform(&mut self, call: Call, fate: Fate, world: &mut World, inputs: &Map) -> Result<Answer> {
        self.calls += 1;
        let state = world.stored.as_ref().expect("a call was made with nothing stored");
        let present = || state.existing().expect("something was sent for a resource that is gone");
        let mut cloud = world.cloud.clone();
        let mut partial = None;
        let answer = match call {
            Call::Create => {
                assert!(matches!(state.pending, Some(Pending::Create { .. })));
                let is_taken = |serial: &i64| cloud.contains_key(serial) || world.tracked().contains(serial);
                let serial =
                    if self.variant.ids == Ids::Constant { 0 } else { (0..).find(|it| !is_taken(it)).unwrap() };
                cloud.insert(serial, inputs.clone());
                partial = Some(self.resource(serial, inputs));
                Answer::Resource(self.resource(serial, inputs).into())
            }
            Call::Update => {
                assert!(matches!(state.pending, Some(Pending::Update { .. })));
                cloud.insert(serial(present()), inputs.clone());
                // As SDKv2 does, it fails with the values that it did not apply.
                partial = Some(self.resource(serial(present()), inputs));
                Answer::Resource(self.resource(serial(present()), inputs).into())
            }
            Call::Delete => {
                assert_eq!(state.pending, Some(Pending::Delete));
                cloud.remove(&serial(present()));
                partial = Some(present().clone());
                Answer::Done
            }
            Call::DeleteReplaced => {
                let old = serial(&state.replaced.last().unwrap().resource);
                assert!(state.existing().is_none_or(|present| serial(present) != old), "the new resource was deleted");
                cloud.remove(&old);
                Answer::Done
            }
            Call::RunSteps(_) => {
                present();
                Answer::Done
            }
            Call::RunReplacedSteps => Answer::Done,
            Call::ComparePlaces(_) => Answer::Yes,
            Call::ReadReplaced(index) => {
                let old = &state.replaced[index].resource;
                if cloud.contains_key(&serial(old)) { Answer::Resource(old.clone().into()) } else { Answer::No }
            }
            Call::Read if cloud.contains_key(&serial(present())) => Answer::Yes,
            Call::Read => Answer::No,
        };
        let has_effect = matches!(fate, Fate::Succeeds | Fate::IsLostAfterItsEffect);
        if has_effect || (fate == Fate::FailsWithState && call == Call::Create) {
            world.cloud = cloud;
        }
        match (fate, partial) {
            (Fate::Succeeds, _) => Ok(answer),
            (Fate::IsLostBeforeItsEffect | Fate::IsLostAfterItsEffect, _) => Err(Error::uncertain("lost")),
            (Fate::FailsWithState, Some(partial)) => Err(Error::with_partial("part-way", partial)),
            _ => Err(Error::failed("refused")),
        }
    }

    /// Returns every world that one more command can leave.
    fn worlds_after_one_command(&mut self, mut world: World) -> Vec<World> {
        self.recover(&mut world);
        let commands = [
            (Goal::Match, props! { "zone": 1, "size": 1 }),
            (Goal::Match, props! { "zone": 1, "size": 2 }),
            (Goal::Match, props! { "zone": 2, "size": 1 }),
            (Goal::Replace, props! { "zone": 1, "size": 1 }),
            (Goal::Delete, props! {}),
        ];
        for (goal, inputs) in &commands {
            // Only a create that overwrites can change an object unseen, so elsewhere the refresh may be skipped too.
            let machine = self.plan(&world, *goal, inputs, Refresh::Always);
            if self.variant.ids != Ids::Constant && world.tracked().iter().all(|it| world.cloud.contains_key(it)) {
                let trusting = self.plan(&world, *goal, inputs, Refresh::WhenInDoubt);
                if trusting.state != machine.state {
                    self.step(trusting, world.clone(), None, *goal, inputs);
                }
            }
            self.step(machine, world.clone(), None, *goal, inputs);
        }
        // Someone else deletes the resource.
        if let Some(present) = world.stored.as_ref().and_then(State::existing) {
            world.cloud.remove(&serial(present));
            self.endings.push(world);
        }
        std::mem::take(&mut self.endings)
    }
}

/// Asserts that a command which succeeded has reached its goal.
fn assert_reached(world: &World, goal: Goal, inputs: &Map) {
    if goal == Goal::Delete {
        assert!(world.stored.is_none() && world.cloud.is_empty(), "{world:#?}");
        return;
    }
    let state = world.stored.as_ref().unwrap();
    assert!(world.cloud.values().eq([inputs]), "{world:#?}");
    assert_eq!((&state.inputs, &state.pending, state.health()), (inputs, &None, Some(Health::Sound)));
    assert!(state.replaced.is_empty());
}

#[test]
fn no_sequence_of_outcomes_loses_a_resource_or_takes_a_failure_for_done() {
    for conventions in [Conventions::Pulumi, Conventions::Terraform] {
        for ids in [Ids::Fresh, Ids::Constant, Ids::Placeholder] {
            for (has_steps, create_before_destroy) in [(false, false), (true, false), (false, true), (true, true)] {
                let variant = Variant { conventions, ids, has_steps, create_before_destroy };
                let mut walk = Walk { variant, endings: Vec::new(), decisions: HashSet::new(), calls: 0 };
                let mut seen = HashSet::new();
                let mut worlds = vec![World { stored: None, cloud: BTreeMap::new() }];
                for _ in 0..DEPTH {
                    worlds = worlds.into_iter().flat_map(|world| walk.worlds_after_one_command(world)).collect();
                    worlds.retain(|world| seen.insert(format!("{world:?}")));
                }
                assert!(walk.decisions.len() >= 6 && walk.calls > 1000, "{variant:?} tried {:?}", walk.decisions);
            }
        }
    }
}

#[test]
fn a_protected_resource_is_never_destroyed_and_a_gone_one_needs_no_protection() {
    let mut state = State::empty(TYPE.into(), setup(), Options { protect: true, ..Options::default() });
    state.resource = Some(Resource::new(TYPE, "a", props! {}));
    let is_refused = |state: &State, goal: Goal, diff: Diff| {
        let decision = rules::decide_by_state(state, goal, &[])
            .unwrap_or_else(|| rules::decide_by_diff(state, goal, &diff, NewName::MayDiffer));
        matches!(rules::refusal(state, &decision, None, &[]), Some(rules::Refusal::Protected))
    };
    let cases = [
        (Goal::Match, Diff::update(["a"]), false),
        (Goal::Match, Diff::replace(["a"]), true),
        (Goal::Replace, Diff::unchanged(), true),
        (Goal::Delete, Diff::unchanged(), true),
    ];
    for (goal, diff, expected) in cases {
        assert_eq!(is_refused(&state, goal, diff.clone()), expected, "{goal:?} with {diff:?}");
        assert!(!is_refused(&State { gone: true, ..state.clone() }, goal, diff));
    }
}
