//! Walks every order in which two runs, a plugin's owner and its supervisor can act on it.

use std::collections::{BTreeSet, HashSet};

use super::*;

/// What one run has done, as it counts that itself.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
struct RunView {
    has_called: bool,
    is_reading: bool,
    is_mutating: bool,
    is_stopped: bool,
    was_stopped_while_mutating: bool,
    was_left_alone: bool,
    is_to_cancel: bool,
    is_killed: bool,
    has_ended: bool,
}

impl RunView {
    fn is_busy(&self) -> bool {
        self.is_reading || self.is_mutating
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
struct World {
    runs: [RunView; 2],
    is_hosting: bool,
    /// Whether the plugin's owner has closed it, or its process has crashed. Either may cut off anyone's call.
    was_closed: bool,
}

type Move = (PluginState, World);

fn create() -> Work {
    Work::Mutation(Origin { operation: "Create", ..Origin::default() })
}

/// Each thing that the run with this index could do next.
fn moves_of_run(state: &PluginState, world: World, index: usize, id: RunId) -> Vec<Move> {
    let run = world.runs[index];
    let other = world.runs[1 - index];
    let is_accepted = state.phase() == Phase::Open && !run.is_stopped;
    let mut moves = Vec::new();
    let mut add = |is_possible: bool, act: &dyn Fn(&mut PluginState, &mut RunView)| {
        if is_possible && !run.has_ended {
            let (mut next, mut world) = (state.clone(), world);
            act(&mut next, &mut world.runs[index]);
            moves.push((next, world));
        }
    };
    // A call that was admitted before a stop can reach the plugin after it, so a stopped run tries to call too.
    let call = |state: &mut PluginState, run: &mut RunView, work: &Work| {
        assert_eq!(state.begin_call(id, work), is_accepted, "{state:?}");
        run.has_called |= is_accepted;
        is_accepted
    };
    add(!run.is_reading, &|state, run| run.is_reading = call(state, run, &Work::Read));
    add(!run.is_mutating, &|state, run| run.is_mutating = call(state, run, &create()));
    add(run.is_reading, &|state, run| {
        state.end_call(id);
        run.is_reading = false;
    });
    add(run.is_mutating, &|state, run| {
        state.note_answer(id, &create());
        state.end_call(id);
        run.is_mutating = false;
    });
    add(true, &|state, run| {
        state.note_stopped(id);
        run.is_stopped = true;
        run.was_stopped_while_mutating |= run.is_mutating;
    });
    add(run.is_stopped && !run.was_left_alone && !run.is_to_cancel, &|state, run| {
        let is_shared = other.has_called && !other.is_stopped && !other.has_ended;
        let expected = match (is_shared, run.was_stopped_while_mutating) {
            (false, _) => Treatment::Cancel,
            (true, false) => Treatment::LeaveAlone,
            (true, true) => Treatment::Drain,
        };
        let phase_before = state.phase();
        assert_eq!(state.choose_treatment(id), expected);
        run.was_left_alone = expected == Treatment::LeaveAlone;
        run.is_to_cancel = !run.was_left_alone;
        assert!(if run.was_left_alone { state.phase() == phase_before } else { state.phase() > Phase::Open });
    });
    add(run.is_to_cancel && state.is_safe_to_cancel(), &|state, _| state.note_cancelled());
    add(run.is_to_cancel, &|state, run| {
        state.request_kill(id);
        run.is_killed = true;
    });
    add(!run.is_busy(), &|state, run| {
        state.release(id);
        run.has_ended = true;
    });
    moves
}

/// Each thing that the plugin's owner, its supervisor or the pool could do next.
fn other_moves(state: &PluginState, world: World) -> Vec<Move> {
    let mut moves = Vec::new();
    let mut add = |is_possible: bool, act: &dyn Fn(&mut PluginState, &mut World)| {
        if is_possible {
            let (mut next, mut world) = (state.clone(), world);
            act(&mut next, &mut world);
            moves.push((next, world));
        }
    };
    add(!world.is_hosting, &|next, world| {
        world.is_hosting = next.begin_hosting();
        assert_eq!(world.is_hosting, state.phase() == Phase::Open);
    });
    add(world.is_hosting, &|state, world| {
        state.end_hosting();
        world.is_hosting = false;
    });
    for phase in [Phase::Draining, Phase::Gone] {
        add(true, &|state, world| {
            state.advance_to(phase);
            world.was_closed = true;
        });
    }
    add(true, &|state, world| {
        let is_idle = !world.is_hosting && !world.runs.iter().any(RunView::is_busy);
        assert_eq!(state.close_if_idle(), is_idle);
    });
    for phase in [Phase::Open, Phase::Refusing, Phase::Retiring] {
        add(true, &|state, _| state.advance_to(phase));
    }
    add(state.phase() == Phase::Drained, &|state, _| state.advance_to(Phase::Exiting));
    moves
}

fn check(state: &PluginState, world: World, ids: [RunId; 2]) {
    let context = || format!("{state:?}\n{world:?}");
    let any = |test: fn(&RunView) -> bool| world.runs.iter().any(test);
    for (run, id) in world.runs.iter().zip(ids) {
        assert_eq!(state.mutations(id).len(), usize::from(run.is_mutating));
    }
    // No run's stop or kill ever reaches a call of another.
    if state.urgency() >= Urgency::Cancelled || state.is_safe_to_cancel() {
        assert!(!any(|run| run.is_busy() && !run.is_stopped), "{}", context());
    }
    let has_call_to_spare = any(|run| run.is_busy() && !run.is_killed) || world.is_hosting;
    assert_eq!(state.urgency() == Urgency::Killed, any(|run| run.is_killed) && !has_call_to_spare, "{}", context());
    if state.phase() >= Phase::Draining && !world.was_closed {
        assert!(!has_call_to_spare, "{}", context());
    }

    let could_lose_a_resource = any(|run| run.is_mutating) || world.is_hosting;
    match state.phase() {
        Phase::Starting | Phase::Open | Phase::Refusing => assert!(!world.was_closed, "{}", context()),
        Phase::Retiring => assert!(any(RunView::is_busy) || world.is_hosting, "it waits for nothing: {}", context()),
        Phase::Draining => assert!(could_lose_a_resource, "it waits for nothing: {}", context()),
        Phase::Drained | Phase::Exiting => assert!(!could_lose_a_resource, "{}", context()),
        Phase::Gone => {}
    }
}

#[test]
fn no_stop_reaches_another_runs_call_and_a_closed_plugin_loses_no_resource() {
    let ids = [RunId::unique(), RunId::unique()];
    let mut seen = HashSet::new();
    let mut unexplored = vec![(PluginState::default(), World::default())];
    while let Some((state, world)) = unexplored.pop() {
        check(&state, world, ids);
        let mut moves = other_moves(&state, world);
        for (index, id) in ids.into_iter().enumerate() {
            moves.extend(moves_of_run(&state, world, index, id));
        }
        for (next, world) in moves {
            assert!(next.phase() >= state.phase() && next.urgency() >= state.urgency(), "{state:?} became {next:?}");
            if seen.insert((next.phase(), next.urgency(), world)) {
                unexplored.push((next, world));
            }
        }
    }
    assert_eq!(BTreeSet::from_iter(seen.iter().map(|(phase, ..)| phase)).len(), 8, "every phase was reached");
}

#[test]
fn a_plugin_retires_with_its_last_allowed_call() {
    let run = RunId::unique();
    let mut state = PluginState::default();
    state.advance_to(Phase::Open);
    state.retire_after(2);
    assert_eq!([(); 3].map(|()| state.begin_call(run, &Work::Read)), [true, true, false]);
    state.end_call(run);
    assert_eq!(state.phase(), Phase::Retiring);
    state.end_call(run);
    assert_eq!(state.phase(), Phase::Drained);
}
