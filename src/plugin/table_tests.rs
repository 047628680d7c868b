//! Walks every order in which requests, abandonments, supervisors' reports and a shutdown can arrive.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::*;

/// What the table has done so far, as its requesters and supervisors see it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
struct World {
    asked: BTreeSet<Ticket>,
    granted: BTreeMap<Ticket, Id>,
    denied: BTreeSet<Ticket>,
    abandoned: BTreeSet<Ticket>,
    /// Each living plugin: whether it has reported ready, and whether it was told to stop.
    living: BTreeMap<Id, (bool, bool)>,
    shut_down: bool,
}

struct Scenario<'a> {
    requests: &'a [(Kind, Usage)],
    max_parallel_starts: usize,
}

fn request(ticket: Ticket, (kind, usage): (Kind, Usage), parent: Option<Id>) -> Message<()> {
    Message::Load(Box::new(Request {
        ticket,
        spec: PluginSpec::new(kind, "p"),
        usage,
        key: None,
        nested: parent.is_some(),
        parent,
        launch: (),
    }))
}

impl Scenario<'_> {
    /// Each message that could come next, with the world after it was sent.
    fn moves(&self, world: &World) -> Vec<(Message<()>, World)> {
        let mut moves = Vec::new();
        let mut add = |message, change: &dyn Fn(&mut World) -> bool| {
            let mut next = world.clone();
            if change(&mut next) {
                moves.push((message, next));
            }
        };
        for (ticket, wanted) in (0..).zip(self.requests) {
            add(request(ticket, *wanted, None), &|next| next.asked.insert(ticket));
            add(Message::Abandon(ticket), &|next| next.asked.contains(&ticket) && next.abandoned.insert(ticket));
        }
        for (&id, &(ready, stopped)) in &world.living {
            add(Message::Ready(id), &|next| next.living.insert(id, (true, stopped)).is_some() && !ready);
            add(Message::Closing(id), &|next| next.living.insert(id, (ready, true)).is_some() && ready && !stopped);
            add(Message::Ended(id, (!ready).then_some(Error::Stopped)), &|next| next.living.remove(&id).is_some());
        }
        add(Message::Shutdown, &|next| !std::mem::replace(&mut next.shut_down, true));
        moves
    }

    fn apply(&self, world: &mut World, action: Action<()>) {
        let usage = |ticket: Ticket| self.requests[ticket as usize].1;
        let kind = |id: Id| self.requests[id as usize].0;
        let is_unanswered = |world: &World, ticket| {
            !world.granted.contains_key(&ticket)
                && !world.denied.contains(&ticket)
                && !world.abandoned.contains(&ticket)
        };
        match action {
            Action::Start(id, ..) => assert!(!world.shut_down && world.living.insert(id, (false, false)).is_none()),
            Action::Stop(id) => {
                let others_gone = world.living.keys().all(|other| kind(*other) == Kind::Language);
                assert!(
                    !world.shut_down
                        || kind(id) != Kind::Language
                        || others_gone
                        || world.abandoned.iter().any(|ticket| kind(*ticket) == kind(id))
                );
                let in_use = world.granted.iter().any(|(ticket, held)| {
                    *held == id && usage(*ticket) != Usage::Spare && !world.abandoned.contains(ticket)
                });
                assert!(world.shut_down || !in_use, "a plugin in use was stopped");
                assert!(!std::mem::replace(&mut world.living.get_mut(&id).unwrap().1, true), "stopped twice");
            }
            Action::Retire(_) => panic!("there is no shared provider to retire"),
            Action::Grant(ticket, id) => {
                assert!(is_unanswered(world, ticket) && world.living[&id] == (true, false) && kind(id) == kind(ticket));
                let owned = world
                    .granted
                    .iter()
                    .any(|(other, held)| *held == id && matches!(usage(*other), Usage::Own | Usage::Fresh));
                assert!(usage(ticket) != Usage::Fresh || id == ticket, "a fresh request got a spare");
                assert!(!owned || usage(ticket) == Usage::Spare, "one process for two requests");
                world.granted.insert(ticket, id);
            }
            Action::Deny(ticket, _) => assert!(is_unanswered(world, ticket) && world.denied.insert(ticket)),
        }
    }

    fn check(&self, table: &Table<()>, world: &World) {
        let active = || world.living.iter().filter(|(_, (_, stopped))| !stopped);
        assert!(active().filter(|(_, (ready, _))| !ready).count() <= self.max_parallel_starts);
        assert!(
            active().filter(|(id, _)| self.requests[**id as usize].1 == Usage::Shared).count() <= 1,
            "a shared plugin started twice"
        );
        assert_eq!(table.is_finished(), world.shut_down && world.living.is_empty());
        let answered = |ticket| {
            world.granted.contains_key(ticket) || world.denied.contains(ticket) || world.abandoned.contains(ticket)
        };
        let starting = active().any(|(_, (ready, _))| !ready);
        assert!(
            world.asked.iter().all(answered) || (starting && !world.shut_down),
            "a request waits for nothing: {world:?}"
        );
        for (ticket, id) in world.granted.iter().filter(|(ticket, _)| world.abandoned.contains(ticket)) {
            assert!(
                !matches!(self.requests[*ticket as usize].1, Usage::Own | Usage::Fresh)
                    || active().all(|(living, _)| living != id),
                "an abandoned plugin lives on"
            );
        }
    }

    fn explore(&self, table: &Table<()>, world: &World, seen: &mut HashSet<(World, String)>) {
        for (message, mut world) in self.moves(world) {
            let mut table = table.clone();
            for action in table.handle(message, Instant::now()) {
                self.apply(&mut world, action);
            }
            self.check(&table, &world);
            let entries = table.entries.iter().map(|(id, entry)| format!("{id}{:?}{:?}", entry.owner, entry.waiters));
            if seen.insert((world.clone(), entries.collect())) {
                self.explore(&table, &world, seen);
            }
        }
    }
}

#[test]
fn every_ordering_keeps_the_invariants() {
    let own = (Kind::Provider, Usage::Own);
    let spare = (Kind::Provider, Usage::Spare);
    let shared = (Kind::Language, Usage::Shared);
    let fresh = (Kind::Provider, Usage::Fresh);
    for requests in
        [[own, own, spare], [own, fresh, spare], [own, spare, spare], [shared, shared, own], [shared, shared, shared]]
    {
        for max_parallel_starts in [1, usize::MAX] {
            let mut seen = HashSet::new();
            let scenario = Scenario { requests: &requests, max_parallel_starts };
            scenario.explore(&Table::new(max_parallel_starts, PoolLimits::default()), &World::default(), &mut seen);
            assert!(seen.len() > 500, "only {} states", seen.len());
        }
    }
}

#[test]
fn a_nested_load_skips_the_queue_and_a_circle_of_them_is_refused() {
    let language = (Kind::Language, Usage::Shared);
    let analyzer = (Kind::Analyzer, Usage::Shared);
    let mut table = Table::new(1, PoolLimits::default());
    assert!(matches!(table.handle(request(0, language, None), Instant::now())[..], [Action::Start(0, ..)]));
    assert!(table.handle(request(1, analyzer, None), Instant::now()).is_empty());
    assert!(matches!(table.handle(request(2, analyzer, Some(0)), Instant::now())[..], [Action::Start(1, ..)]));
    assert!(matches!(
        table.handle(request(3, language, Some(1)), Instant::now())[..],
        [Action::Deny(3, Error::WouldDeadlock(_))]
    ));
}

fn pooled_request(ticket: Ticket, digest: &str) -> Message<()> {
    let Message::Load(mut request) = request(ticket, (Kind::Provider, Usage::Shared), None) else { unreachable!() };
    request.key = Some(PoolKey { name: "p".into(), digest: digest.into(), group: None });
    Message::Load(request)
}

#[test]
fn a_start_past_the_cap_waits_until_a_retired_process_has_ended() {
    let now = Instant::now();
    let mut table = Table::new(usize::MAX, PoolLimits { max_processes: 1, ..PoolLimits::default() });
    assert!(matches!(table.handle(pooled_request(0, "a"), now)[..], [Action::Start(0, ..)]));
    assert!(table.handle(pooled_request(1, "a"), now).is_empty());
    assert!(table.handle(pooled_request(2, "b"), now).is_empty());
    assert!(matches!(table.handle(Message::Ready(0), now)[..], [Action::Grant(0, 0), Action::Grant(1, 0)]));

    let idle = Candidate { id: 0, age: Duration::ZERO, idle_for: Some(Duration::ZERO), is_reserved: false };
    assert!(matches!(
        table.handle(Message::Review { candidates: vec![idle], busy_closing: 0 }, now)[..],
        [Action::Retire(0)]
    ));
    assert!(table.handle(pooled_request(3, "a"), now).is_empty());
    assert!(matches!(table.handle(Message::Ended(0, None), now)[..], [Action::Start(2, ..)]));
}

#[test]
fn a_provider_that_has_failed_twice_is_started_after_a_pause() {
    let now = Instant::now();
    let mut table = Table::new(usize::MAX, PoolLimits::default());
    for id in [0, 1] {
        assert!(matches!(table.handle(pooled_request(id, "a"), now)[..], [Action::Start(..)]));
        for message in [Message::Ready(id), Message::Failed(id), Message::Ended(id, None)] {
            table.handle(message, now);
        }
    }
    assert!(table.handle(pooled_request(2, "a"), now).is_empty());
    assert!(matches!(table.handle(pooled_request(3, "b"), now)[..], [Action::Start(3, ..)]));
    assert!(table.review_interval().is_some());
    let later = now + Duration::from_secs(1);
    assert!(matches!(
        table.handle(Message::Review { candidates: Vec::new(), busy_closing: 0 }, later)[..],
        [Action::Start(2, ..)]
    ));
    assert_eq!((table.pool.counts["p"].starts, table.pool.counts["p"].restarts), (4, 2));
}
