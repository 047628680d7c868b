//! [`Measurements`]: the results of a benchmark.

use std::time::Duration;

use super::statistics::Ratio;
use crate::Error;
use crate::testing::Spread;

/// The results of a [`Bench`](crate::testing::Bench), for one provider.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Measurements {
    /// The time from asking for the provider until it is configured.
    pub startup: Spread,
    /// The time of the first call, which is left out of the other figures.
    pub first_call: Duration,
    /// The time of each later call that succeeded, as its caller sees it.
    pub latency: Spread,
    /// The time of each step of a lifecycle, in order: `create`, `read`, `update` and `delete`.
    pub steps: Vec<(&'static str, Spread)>,
    /// The throughput of all threads together, counting the calls that succeeded.
    pub calls_per_second: f64,
    /// How many calls failed.
    pub errors: usize,
    /// The error of the first of those.
    pub first_error: Option<Error>,
    /// How many calls were due at a fixed rate, and were given up because the provider had fallen too far behind. If
    /// there are any, the true latencies are longer than the measured ones.
    pub unsent: usize,
    /// The peak resident memory in bytes, summed over the plugin's process and its living descendants. It is known only
    /// on Linux, and only for a process that the host started itself.
    pub peak_memory: Option<u64>,
    /// By how many bytes that memory grew for each thousand calls, over the later half of them. It is known only if
    /// one process has had at least 100 calls.
    pub memory_growth: Option<f64>,
    /// The results of the provider that this one was measured against, if there was one.
    pub comparison: Option<Box<Comparison>>,
    /// A sentence for each threshold that was missed.
    pub missed_thresholds: Vec<String>,
}

/// How a provider compares with the one that it was measured against. Each ratio is its figure over the other's.
///
/// A ratio is `None` if there were fewer than two rounds, or starts, to take it from.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Comparison {
    /// The results of the other provider.
    pub against: Measurements,
    /// The ratio of the median latencies. Above 1 is slower.
    pub p50: Option<Ratio>,
    /// The ratio of the 99th percentiles.
    pub p99: Option<Ratio>,
    /// The ratio of the throughputs. Above 1 is faster.
    pub calls_per_second: Option<Ratio>,
    /// The ratio of the start-up times.
    pub startup: Option<Ratio>,
}

impl Measurements {
    /// Returns the share of the calls that failed, from 0 to 1.
    pub fn error_rate(&self) -> f64 {
        self.errors as f64 / (self.errors + self.latency.count) as f64
    }
}
