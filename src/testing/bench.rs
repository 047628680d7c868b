//! Measures a plugin: how soon it is ready, how fast it answers, and how large it grows.

use std::fs;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use super::Driver;
use super::interrupt::Purpose;
use crate::discovery::PluginSpec;
use crate::error::{Error, Result};
use crate::host::{Config, ProviderHandle};
use crate::run::Run;
use crate::sync;
use crate::value::Map;

/// A function to call over and over.
///
/// ```
/// use provhost::testing::{Bench, Driver};
/// use provhost::{Host, props};
///
/// let mut bench = Bench::new("fs:index:stat", props! { "path": "." })?;
/// bench.calls = 100;
/// let measured = Driver::new(&Host::from_env()?).bench(&bench)?;
/// assert_eq!(measured.latency.count, 100);
/// # Ok::<(), provhost::Error>(())
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Bench {
    /// The function or data source.
    pub token: String,
    /// Its arguments.
    pub args: Map,
    /// Its provider.
    pub provider: PluginSpec,
    /// How to set that up.
    pub config: Config,
    /// How often to start the provider, one after another. 5.
    pub starts: usize,
    /// How many threads call at once. 1, and at most 1,024.
    pub concurrency: usize,
    /// No call begins after this long. 3 seconds.
    pub duration: Duration,
    /// Nor after this many. 10 million.
    pub calls: usize,
}

/// What a [`Bench`] found.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Measurements {
    /// From asking for the provider until it is configured.
    pub startup: Spread,
    /// The first call, which is in no other figure.
    pub first_call: Duration,
    /// Each later call, as its caller sees it.
    pub latency: Spread,
    /// Over all threads.
    pub calls_per_second: f64,
    /// The largest resident size in bytes, summed over the plugin's living processes. Known only on Linux, and for a
    /// process that the host started itself.
    pub peak_memory: Option<u64>,
}

/// Some times, by nearest rank.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Spread {
    /// How many there were.
    pub count: usize,
    /// The shortest.
    pub min: Duration,
    /// The median.
    pub p50: Duration,
    /// Nine in ten took no longer.
    pub p90: Duration,
    /// Ninety-nine in a hundred took no longer.
    pub p99: Duration,
    /// The longest.
    pub max: Duration,
}

impl Bench {
    /// With the provider that the token names, and the defaults.
    pub fn new(token: &str, args: Map) -> Result<Bench> {
        Ok(Bench::on(PluginSpec::for_token(token)?, token, args))
    }

    /// With this provider.
    pub fn on(provider: PluginSpec, token: &str, args: Map) -> Bench {
        let (token, config, duration) = (token.into(), Config::default(), Duration::from_secs(3));
        Bench { token, args, provider, config, starts: 5, concurrency: 1, duration, calls: 10_000_000 }
    }

    fn time(&self, run: &Run, provider: &ProviderHandle) -> Result<Duration> {
        let (args, began) = (self.args.clone(), Instant::now());
        provider.invoke(run, &self.token, args).map(|_| began.elapsed())
    }

    fn load(&self, run: &Run, provider: &ProviderHandle) -> Result<Vec<Duration>> {
        let (began, begun, failed) = (Instant::now(), AtomicUsize::new(0), AtomicBool::new(false));
        let goes_on = || match begun.fetch_add(1, Relaxed) {
            0 => true,
            number => number < self.calls && began.elapsed() < self.duration && !failed.load(Relaxed),
        };
        let give_up = |_: &Error| failed.store(true, Relaxed);
        let call = || -> Result<Vec<_>> {
            std::iter::from_fn(|| goes_on().then(|| self.time(run, provider).inspect_err(give_up))).collect()
        };
        thread::scope(|scope| {
            let spawn = |_| {
                sync::thread_builder("bench")
                    .spawn_scoped(scope, call)
                    .map_err(|error| Error::io("start a thread", &error))
            };
            let callers = (0..self.concurrency).map(spawn).collect::<Result<Vec<_>>>().inspect_err(give_up)?;
            let times = callers
                .into_iter()
                .map(|caller| caller.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
            times.collect::<Result<Vec<_>>>().map(|all| all.concat())
        })
    }
}

impl Driver<'_> {
    /// Starts the provider some times, and then calls the last one. A call that fails ends it with that error.
    pub fn bench(&self, bench: &Bench) -> Result<Measurements> {
        if bench.starts == 0 || bench.calls == 0 || !(1..=1024).contains(&bench.concurrency) {
            return Err(Error::Invalid("a bench needs a start, a call, and from 1 to 1024 threads".into()));
        }
        let (run, mut starts) = (self.interrupt.begin(self.host, Purpose::Work)?, Vec::new());
        let provider = loop {
            let began = Instant::now();
            let provider = self.host.provider(&run, &bench.provider, bench.config.clone())?;
            starts.push(began.elapsed());
            if starts.len() == bench.starts {
                break provider;
            }
            provider.close();
        };
        let (first_call, began) = (bench.time(&run, &provider)?, Instant::now());
        let times = bench.load(&run, &provider)?;
        let calls_per_second = times.len() as f64 / began.elapsed().as_secs_f64();
        let peak_memory = provider.info().pid.and_then(peak_memory);
        provider.close();
        Ok(Measurements {
            startup: Spread::of(starts),
            first_call,
            latency: Spread::of(times),
            calls_per_second,
            peak_memory,
        })
    }
}

impl Spread {
    /// There is at least one.
    fn of(mut times: Vec<Duration>) -> Spread {
        times.sort_unstable();
        let [min, p50, p90, p99, max] =
            [0, 50, 90, 99, 100].map(|part| times[(times.len() * part).div_ceil(100).max(1) - 1]);
        Spread { count: times.len(), min, p50, p90, p99, max }
    }
}

/// A plugin is often a script that starts the real one.
fn peak_memory(pid: u32) -> Option<u64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let own: u64 = status.split_once("VmHWM:")?.1.split_whitespace().next()?.parse().ok()?;
    let threads = fs::read_dir(format!("/proc/{pid}/task")).ok()?.flatten();
    let children: String =
        threads.filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok()).collect();
    Some(own * 1024 + children.split_whitespace().filter_map(|child| peak_memory(child.parse().ok()?)).sum::<u64>())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_go_by_nearest_rank() {
        let seconds = |all: Vec<u64>| {
            let Spread { min, p50, p90, p99, max, .. } = Spread::of(all.into_iter().map(Duration::from_secs).collect());
            [min, p50, p90, p99, max].map(|time| time.as_secs())
        };
        assert_eq!(seconds((1..=200).rev().collect()), [1, 100, 180, 198, 200]);
        assert_eq!(seconds(vec![3, 1, 2]), [1, 2, 3, 3, 3]);
        assert_eq!(seconds(vec![7]), [7; 5]);
    }
}
