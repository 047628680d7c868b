//! The figures of a host's pool, for a service's metrics.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde::Serialize;

use crate::host::Host;
use crate::plugin::Plugin;
use crate::process::memory_of;
use crate::timings::{Spread, Timings};

/// The state of a host's shared providers at one moment. It comes from [`Host::pool_snapshot`].
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct PoolSnapshot {
    /// One entry for each provider that has been used, in order of name. All configurations of a provider count
    /// together, so the names make good labels.
    pub providers: Vec<ProviderStats>,
}

/// The figures of all shared providers with one name. The counts only grow, for as long as the host lives.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct ProviderStats {
    /// The provider's name.
    pub name: String,
    /// Its living processes, oldest first.
    pub processes: Vec<ProcessStats>,
    /// How many calls are waiting for a process to start.
    pub waiting: usize,
    /// How many processes have been started.
    pub starts: u64,
    /// How many of those starts followed a crash, or a start or a configuration that failed.
    pub restarts: u64,
    /// How many calls have returned.
    pub calls: u64,
    /// How many of those calls failed.
    pub failed_calls: u64,
    /// The sum of their durations.
    pub total_time: Duration,
    /// The spread of their durations, unless there were none. The wait for a process is left out.
    pub latency: Option<Spread>,
}

/// The figures of one process of a shared provider.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ProcessStats {
    /// Its process id, if it is a child of the host.
    pub pid: Option<u32>,
    /// Whether it takes no new calls, and will be closed once those in flight have returned.
    pub is_draining: bool,
    /// How many calls it has in flight.
    pub calls_in_flight: usize,
    /// How many calls it has been sent, including those that configured it.
    pub calls: u64,
    /// The time since it was started.
    pub age: Duration,
    /// The resident bytes of the process and its descendants. This is known only on Linux.
    pub memory: Option<u64>,
}

impl PoolSnapshot {
    /// Every living process, of all providers.
    pub fn processes(&self) -> impl Iterator<Item = &ProcessStats> {
        self.providers.iter().flat_map(|provider| &provider.processes)
    }
}

/// The durations of the calls to each provider, by its name.
#[derive(Default)]
pub(in crate::host) struct CallTimesByName(Mutex<BTreeMap<Arc<str>, Arc<CallTimes>>>);

#[derive(Default)]
pub(in crate::host) struct CallTimes(Mutex<Recorded>);

#[derive(Default)]
struct Recorded {
    timings: Timings,
    failed: u64,
    total: Duration,
}

impl CallTimesByName {
    pub(super) fn of(&self, name: &Arc<str>) -> Arc<CallTimes> {
        self.0.lock().entry(name.clone()).or_default().clone()
    }
}

impl CallTimes {
    pub(super) fn record(&self, time: Duration, has_succeeded: bool) {
        let mut recorded = self.0.lock();
        recorded.timings.record(time);
        recorded.failed += u64::from(!has_succeeded);
        recorded.total += time;
    }
}

impl Host {
    /// Returns the figures of the [shared providers](Host::shared_provider): their processes, calls, latencies, memory
    /// and restarts. It waits for no call, and holds no secret.
    pub fn pool_snapshot(&self) -> PoolSnapshot {
        let report = self.core.loader.pool_report();
        let mut providers = Vec::new();
        for (name, times) in self.core.call_times.0.lock().iter() {
            let recorded = times.0.lock();
            let counts = report.counts.get(name).copied().unwrap_or_default();
            let calls = recorded.timings.count() as u64;
            providers.push(ProviderStats {
                name: name.to_string(),
                starts: counts.starts,
                restarts: counts.restarts,
                calls,
                failed_calls: recorded.failed,
                total_time: recorded.total,
                latency: if calls == 0 { None } else { Some(recorded.timings.spread()) },
                ..ProviderStats::default()
            });
        }
        for provider in &mut providers {
            for entry in report.entries.iter().filter(|entry| *entry.key.name == provider.name) {
                provider.waiting += entry.waiting;
                provider.processes.extend(entry.plugin.as_deref().map(process_stats));
            }
        }
        PoolSnapshot { providers }
    }
}

fn process_stats(plugin: &Plugin) -> ProcessStats {
    let activity = plugin.activity();
    let pid = plugin.pid();
    ProcessStats {
        pid,
        is_draining: activity.is_closing,
        calls_in_flight: activity.calls_in_flight,
        calls: activity.calls_accepted,
        age: activity.age,
        memory: pid.and_then(memory_of).map(|memory| memory.current),
    }
}
