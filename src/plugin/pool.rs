//! The decisions about the processes of shared providers: when one may start, and which to retire.
//!
//! The [table](super::table) asks these questions on the loader's thread. There are no threads, clocks or I/O here.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// The pause before a start that follows two failures. It doubles with each further failure.
const FIRST_BACK_OFF: Duration = Duration::from_millis(100);
const LONGEST_BACK_OFF: Duration = Duration::from_secs(5);
/// A failure is forgotten when no other has followed within this time.
const FAILURE_MEMORY: Duration = Duration::from_secs(30);
/// How long a start waits for some process to become idle, before a busy one is drained to make room.
const WAIT_FOR_IDLE: Duration = Duration::from_secs(1);
/// How often the pool is reviewed while a start is waiting. It is never reviewed more often.
const SHORTEST_REVIEW_INTERVAL: Duration = Duration::from_millis(10);
const LONGEST_REVIEW_INTERVAL: Duration = Duration::from_secs(1);

/// The limits of a host's pool. [`HostBuilder`](crate::HostBuilder) explains each.
#[derive(Clone, Copy, Debug)]
pub(crate) struct PoolLimits {
    pub(crate) max_processes: usize,
    pub(crate) idle_timeout: Duration,
    pub(crate) max_age: Duration,
    pub(crate) max_calls: u64,
    pub(crate) max_memory: Option<u64>,
}

impl Default for PoolLimits {
    fn default() -> PoolLimits {
        PoolLimits {
            max_processes: 64,
            idle_timeout: Duration::from_secs(5 * 60),
            max_age: Duration::from_secs(15 * 60),
            max_calls: 100_000,
            max_memory: None,
        }
    }
}

/// Identifies a shared provider. Requests with the same key share one process.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct PoolKey {
    /// The provider's name, under which its figures are reported.
    pub(crate) name: Arc<str>,
    /// A hash of all that makes one process differ from another.
    pub(crate) digest: Arc<str>,
    /// Set if the provider belongs to one scenario or query. Its process may hold state that a successor would lack,
    /// and its calls may wait for each other. So no limit applies to it, and its owner closes it.
    pub(crate) group: Option<u64>,
}

/// What has happened to the processes of all shared providers with one name.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct StartCounts {
    pub(crate) starts: u64,
    /// The starts that followed a failure.
    pub(crate) restarts: u64,
}

/// An open process that the limits apply to, as a review finds it.
#[derive(Clone, Copy, Debug)]
pub(super) struct Candidate {
    pub(super) id: u64,
    pub(super) age: Duration,
    /// How long it has had no call, or `None` if it has one.
    pub(super) idle_for: Option<Duration>,
    /// Whether it has been handed to a requester who has yet to make a call. Retiring it then could make two requesters
    /// take turns at starting processes for ever. A process in which an ephemeral resource is open counts as reserved too.
    pub(super) is_reserved: bool,
}

/// The starts that the cap on processes is holding back.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Shortage {
    /// How many more processes have to be retired to make room for all of them.
    pub(super) places: usize,
    /// How many further places are held by closing processes that still have a call in flight. Idle processes are
    /// retired for these too, so that no start waits for such a call.
    pub(super) held_places: usize,
    pub(super) longest_wait: Duration,
}

#[derive(Clone)]
pub(super) struct Pool {
    pub(super) limits: PoolLimits,
    failures: HashMap<PoolKey, Failures>,
    pub(super) counts: BTreeMap<Arc<str>, StartCounts>,
}

/// The recent failures of one shared provider: crashes, and starts or configurations that failed.
#[derive(Clone, Copy)]
struct Failures {
    count: u32,
    last: Instant,
    /// Whether no process has been started since.
    needs_restart: bool,
}

impl Pool {
    pub(super) fn new(limits: PoolLimits) -> Pool {
        Pool { limits, failures: HashMap::new(), counts: BTreeMap::new() }
    }

    pub(super) fn note_failure(&mut self, key: &PoolKey, now: Instant) {
        self.failures.retain(|_, failures| now - failures.last < FAILURE_MEMORY);
        let count = self.failures.get(key).map_or(0, |earlier| earlier.count) + 1;
        self.failures.insert(key.clone(), Failures { count, last: now, needs_restart: true });
    }

    pub(super) fn note_start(&mut self, key: &PoolKey) {
        let counts = self.counts.entry(key.name.clone()).or_default();
        counts.starts += 1;
        if let Some(failures) = self.failures.get_mut(key)
            && std::mem::take(&mut failures.needs_restart)
        {
            counts.restarts += 1;
        }
    }

    /// Whether a start has to wait because of recent failures. After a single one it does not.
    pub(super) fn is_backing_off(&self, key: &PoolKey, now: Instant) -> bool {
        match self.failures.get(key) {
            Some(Failures { count: count @ 2.., last, .. }) => {
                let pause = FIRST_BACK_OFF.saturating_mul(2u32.saturating_pow(count - 2));
                now - *last < pause.min(LONGEST_BACK_OFF)
            }
            _ => false,
        }
    }

    /// The time until the next review of a pool that has a process or a waiting start.
    pub(super) fn review_interval(&self, is_start_waiting: bool) -> Duration {
        if is_start_waiting {
            return SHORTEST_REVIEW_INTERVAL;
        }
        let nearest_limit = self.limits.idle_timeout.min(self.limits.max_age);
        (nearest_limit / 4).clamp(SHORTEST_REVIEW_INTERVAL, LONGEST_REVIEW_INTERVAL)
    }

    /// Returns the ids of the processes to retire: those past a limit, and then enough others to make room.
    pub(super) fn choose_retirees(&self, mut candidates: Vec<Candidate>, shortage: Shortage) -> Vec<u64> {
        candidates.retain(|candidate| !candidate.is_reserved);
        // Those that have been idle the longest come first, and the busy ones last, oldest first.
        candidates.sort_by_key(|candidate| std::cmp::Reverse((candidate.idle_for, candidate.age)));
        let (mut retirees, others): (Vec<_>, Vec<_>) = candidates.into_iter().partition(|candidate| {
            let has_idled = candidate.idle_for.is_some_and(|idle_for| idle_for >= self.limits.idle_timeout);
            has_idled || candidate.age >= self.limits.max_age
        });
        for candidate in others {
            let places = match candidate.idle_for {
                Some(_) => shortage.places + shortage.held_places,
                None if shortage.longest_wait >= WAIT_FOR_IDLE => shortage.places,
                None => 0,
            };
            if retirees.len() < places {
                retirees.push(candidate);
            }
        }
        retirees.iter().map(|candidate| candidate.id).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn candidate(id: u64, age: u64, idle_for: Option<u64>) -> Candidate {
        Candidate { id, age: Duration::from_secs(age), idle_for: idle_for.map(Duration::from_secs), is_reserved: false }
    }

    #[test]
    fn the_longest_idle_gives_way_first_and_a_busy_one_only_after_a_wait() {
        let pool = Pool::new(PoolLimits::default());
        let reserved = Candidate { is_reserved: true, ..candidate(4, 9000, Some(9000)) };
        let candidates = vec![candidate(0, 50, None), candidate(1, 9, Some(2)), candidate(2, 9, Some(7)), reserved];
        let choose = |places, longest_wait| {
            pool.choose_retirees(candidates.clone(), Shortage { places, held_places: 0, longest_wait })
        };
        assert_eq!(choose(0, WAIT_FOR_IDLE), [0u64; 0]);
        assert_eq!(choose(1, Duration::ZERO), [2]);
        assert_eq!(choose(9, Duration::ZERO), [2, 1]);
        assert_eq!(choose(9, WAIT_FOR_IDLE), [2, 1, 0]);
    }

    #[test]
    fn a_process_past_a_limit_is_retired_and_makes_room() {
        let candidates = vec![candidate(0, 900, None), candidate(1, 400, Some(300)), candidate(2, 400, Some(299))];
        let shortage = Shortage { places: 2, held_places: 0, longest_wait: Duration::ZERO };
        assert_eq!(Pool::new(PoolLimits::default()).choose_retirees(candidates, shortage), [1, 0]);
    }

    #[test]
    fn the_back_off_doubles_up_to_its_limit_and_is_forgotten() {
        let key = PoolKey { name: "p".into(), digest: "".into(), group: None };
        let mut pool = Pool::new(PoolLimits::default());
        let mut now = Instant::now();
        let mut fail = |after: Duration| {
            now += after;
            pool.note_failure(&key, now);
            (0..).step_by(100).find(|&millis| !pool.is_backing_off(&key, now + Duration::from_millis(millis))).unwrap()
        };
        let pauses: Vec<u64> = (0..100).map(|_| fail(Duration::from_secs(1))).collect();
        assert_eq!(pauses[..9], [0, 100, 200, 400, 800, 1600, 3200, 5000, 5000]);
        assert_eq!(pauses[99], 5000);
        assert_eq!(fail(FAILURE_MEMORY), 0);
    }
}
