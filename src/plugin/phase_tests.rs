//! Walks every order in which a plugin's callers, its supervisor and a stopping run can act on it.

use std::collections::{BTreeSet, HashSet};

use super::*;

/// No more than this many of each kind of work are in flight at once.
const MAX_IN_FLIGHT: usize = 2;

/// What the plugin's users have done, as they themselves count it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
struct World {
    reads: usize,
    mutations: usize,
    /// Mutations whose answer has come, and whose call has yet to end.
    answered: usize,
    hosted: usize,
    close_was_asked: bool,
}

/// Each thing that could happen next.
fn moves(state: &PluginState, world: World) -> Vec<(PluginState, World)> {
    let create = Origin { operation: "Create", ..Origin::default() };
    let was_open = state.phase() == Phase::Open;
    let mut moves = Vec::new();
    let mut add = |is_possible: bool, act: &dyn Fn(&mut PluginState, &mut World)| {
        if is_possible {
            let (mut next, mut world) = (state.clone(), world);
            act(&mut next, &mut world);
            moves.push((next, world));
        }
    };
    let count = |is_accepted: bool| {
        assert_eq!(is_accepted, was_open, "only an open plugin accepts work: {state:?}");
        usize::from(is_accepted)
    };

    add(world.reads < MAX_IN_FLIGHT, &|state, world| world.reads += count(state.begin_call(None)));
    add(world.mutations + world.answered < MAX_IN_FLIGHT, &|state, world| {
        world.mutations += count(state.begin_call(Some(&create)))
    });
    add(world.hosted < MAX_IN_FLIGHT, &|state, world| world.hosted += count(state.begin_hosting()));
    add(world.reads > 0, &|state, world| {
        state.end_call();
        world.reads -= 1;
    });
    add(world.mutations > 0, &|state, world| {
        state.end_mutation(&create);
        world.mutations -= 1;
        world.answered += 1;
    });
    add(world.answered > 0, &|state, world| {
        state.end_call();
        world.answered -= 1;
    });
    add(world.hosted > 0, &|state, world| {
        state.end_hosting();
        world.hosted -= 1;
    });
    add(true, &|state, world| {
        state.advance_to(Phase::Draining);
        world.close_was_asked = true;
    });
    add(true, &|state, world| {
        state.raise_urgency(Urgency::Killed);
        world.close_was_asked = true;
    });
    add(true, &|state, world| {
        let is_idle = world.reads + world.mutations + world.answered + world.hosted == 0;
        assert_eq!(state.close_if_idle(), is_idle);
        world.close_was_asked |= is_idle;
    });
    add(true, &|state, _| state.raise_urgency(Urgency::Cancelled));
    add(true, &|state, _| state.advance_to(Phase::Open));
    add(true, &|state, _| state.advance_to(Phase::Refusing));
    add(state.phase() == Phase::Drained, &|state, _| state.advance_to(Phase::Exiting));
    // A process can crash at any time.
    add(true, &|state, _| state.advance_to(Phase::Gone));
    moves
}

fn check(state: &PluginState, world: World) {
    assert_eq!(state.mutations().len(), world.mutations);
    assert_eq!(state.has_calls(), world.reads + world.mutations + world.answered > 0);
    let could_lose_a_resource = world.mutations + world.hosted > 0;
    match state.phase() {
        Phase::Starting | Phase::Open | Phase::Refusing => assert!(!world.close_was_asked, "{state:?}"),
        Phase::Draining => assert!(world.close_was_asked && could_lose_a_resource, "it waits for nothing: {state:?}"),
        Phase::Drained | Phase::Exiting => assert!(world.close_was_asked && !could_lose_a_resource, "{state:?}"),
        Phase::Gone => {}
    }
}

#[test]
fn a_plugin_drains_exactly_when_it_was_closed_and_can_lose_no_resource() {
    let mut seen = HashSet::new();
    let mut unexplored = vec![(PluginState::default(), World::default())];
    while let Some((state, world)) = unexplored.pop() {
        check(&state, world);
        for (next, world) in moves(&state, world) {
            assert!(next.phase() >= state.phase() && next.urgency() >= state.urgency(), "{state:?} became {next:?}");
            if seen.insert((next.phase(), next.urgency(), world)) {
                unexplored.push((next, world));
            }
        }
    }
    assert_eq!(BTreeSet::from_iter(seen.iter().map(|(phase, ..)| phase)).len(), 7, "every phase was reached");
}
