//! Measures a provider's start-up time, latency, throughput and memory.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::Driver;
use super::interrupt::RunPurpose;
use crate::process::memory_of;
use crate::timings::{Spread, Timings};
use crate::{Config, Error, Map, PluginSpec, ProviderHandle, Result, Run, sync};

const MAX_CONCURRENCY: usize = 1024;

/// A benchmark that calls one function of a provider many times. [`Driver::bench`] runs it.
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
    /// The function or data source to call.
    pub token: String,
    /// The arguments of each call.
    pub args: Map,
    /// The provider to start.
    pub provider: PluginSpec,
    /// The provider's configuration.
    pub config: Config,
    /// How many times to start the provider, one after another. The default is 5.
    pub starts: usize,
    /// How many threads call at once. The default is 1, and the maximum is 1,024.
    pub concurrency: usize,
    /// How long to keep calling, unless `calls` is reached first. The default is 3 seconds.
    pub duration: Duration,
    /// How many calls to make, unless `duration` is reached first. The default is 10 million.
    pub calls: usize,
}

/// The results of a [`Bench`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Measurements {
    /// The time from asking for the provider until it is configured.
    pub startup: Spread,
    /// The time of the first call, which is left out of the other figures.
    pub first_call: Duration,
    /// The time of each later call, as its caller sees it.
    pub latency: Spread,
    /// The throughput of all threads together.
    pub calls_per_second: f64,
    /// The peak resident memory in bytes, summed over the plugin's process and its living descendants. It is known only
    /// on Linux, and only for a process that the host started itself.
    pub peak_memory: Option<u64>,
}

impl Bench {
    /// Returns a benchmark with the default settings, on the provider that the token names.
    ///
    /// # Errors
    ///
    /// Fails if the token names no provider, as [`PluginSpec::for_token`] does.
    pub fn new(token: &str, args: Map) -> Result<Bench> {
        Ok(Bench::on(PluginSpec::for_token(token)?, token, args))
    }

    /// Returns a benchmark with the default settings, on this provider.
    pub fn on(provider: PluginSpec, token: &str, args: Map) -> Bench {
        Bench {
            token: token.into(),
            args,
            provider,
            config: Config::default(),
            starts: 5,
            concurrency: 1,
            duration: Duration::from_secs(3),
            calls: 10_000_000,
        }
    }

    fn time_one_call(&self, run: &Run, provider: &ProviderHandle) -> Result<Duration> {
        let args = self.args.clone();
        let started = Instant::now();
        let _outputs = provider.invoke(run, &self.token, args)?;
        Ok(started.elapsed())
    }

    /// Calls from `concurrency` threads until a limit is reached or a call fails. Always makes at least one call.
    fn time_all_calls(&self, run: &Run, provider: &ProviderHandle) -> Result<Timings> {
        let timings = Mutex::new(Timings::default());
        let calls_begun = AtomicUsize::new(0);
        let has_failed = AtomicBool::new(false);
        let started = Instant::now();
        let keep_calling = || loop {
            let earlier_calls = calls_begun.fetch_add(1, Relaxed);
            let is_over = earlier_calls >= self.calls || started.elapsed() >= self.duration || has_failed.load(Relaxed);
            let is_first_call = earlier_calls == 0;
            if is_over && !is_first_call {
                return Ok(());
            }
            match self.time_one_call(run, provider) {
                Ok(time) => timings.lock().record(time),
                Err(error) => {
                    has_failed.store(true, Relaxed);
                    return Err(error);
                }
            }
        };
        thread::scope(|scope| {
            let mut callers = Vec::new();
            for _ in 0..self.concurrency {
                match sync::thread_builder("bench").spawn_scoped(scope, keep_calling) {
                    Ok(caller) => callers.push(caller),
                    Err(error) => {
                        has_failed.store(true, Relaxed);
                        return Err(Error::io("start a thread", &error));
                    }
                }
            }
            for caller in callers {
                caller.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
            }
            Ok(())
        })?;
        Ok(timings.into_inner())
    }
}

impl Driver<'_> {
    /// Runs a benchmark, and blocks until it ends. It starts the provider [`Bench::starts`] times, and calls the last
    /// of those processes.
    ///
    /// # Errors
    ///
    /// Returns [`Error::Invalid`] if `starts` or `calls` is 0, or `concurrency` is not from 1 to 1,024. Otherwise returns
    /// the error of a start or a call that fails, which is [`Error::Stopped`] after an interrupt.
    pub fn bench(&self, bench: &Bench) -> Result<Measurements> {
        if bench.starts == 0 || bench.calls == 0 || !(1..=MAX_CONCURRENCY).contains(&bench.concurrency) {
            return Err(Error::Invalid(format!(
                "a bench needs at least one start, at least one call, and from 1 to {MAX_CONCURRENCY} threads"
            )));
        }
        let run = self.interrupt.begin_run(self.host, RunPurpose::Test)?;
        let mut startup = Timings::default();
        let provider = loop {
            let started = Instant::now();
            let provider = self.host.provider(&run, &bench.provider, bench.config.clone())?;
            startup.record(started.elapsed());
            if startup.count() == bench.starts {
                break provider;
            }
            provider.close();
        };

        let first_call = bench.time_one_call(&run, &provider)?;
        let started = Instant::now();
        let latency = bench.time_all_calls(&run, &provider)?;
        let calls_per_second = latency.count() as f64 / started.elapsed().as_secs_f64();
        let peak_memory = provider.info().pid.and_then(memory_of).map(|memory| memory.peak);
        provider.close();
        Ok(Measurements {
            startup: startup.spread(),
            first_call,
            latency: latency.spread(),
            calls_per_second,
            peak_memory,
        })
    }
}
