//! [`Bench`]: what to measure, and for how long.

use std::fmt;
use std::time::Duration;

use super::threshold::Threshold;
use crate::{Config, Error, Map, PluginSpec, Result};

const MAX_CONCURRENCY: usize = 1024;
const MAX_ROUNDS: usize = 1000;
const MIN_RATE: f64 = 0.001;
const MAX_RATE: f64 = 1e6;

/// A benchmark that has a provider do one thing many times. [`Driver::bench`](crate::testing::Driver::bench) runs it.
///
/// ```
/// use provhost::testing::{Bench, Driver};
/// use provhost::{Host, props};
///
/// let mut bench = Bench::new("fs:index:stat", props! { "path": "." })?;
/// bench.calls = 100;
/// bench.thresholds.push("p99<10s".parse()?);
/// let measured = Driver::new(&Host::from_env()?).bench(&bench)?;
/// assert_eq!(measured.latency.count, 100);
/// assert!(measured.missed_thresholds.is_empty());
/// # Ok::<(), provhost::Error>(())
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Bench {
    /// The function or data source to call, or the type of resource. [`Workload::Schema`] does not use it.
    pub token: String,
    /// The arguments of each call, or the resource's inputs. In a resource's, each `${n}` in a string is replaced with
    /// a number that no other resource of this benchmark gets.
    pub args: Map,
    /// What one call does. The default is [`Workload::Invoke`].
    pub workload: Workload,
    /// All of the inputs that a [lifecycle](Workload::Lifecycle) updates its resource to. By default it has no update.
    pub update: Option<Map>,
    /// The provider to start.
    pub provider: PluginSpec,
    /// Another provider to compare it with, such as its previous version. It gets the same configuration and calls.
    pub against: Option<PluginSpec>,
    /// The provider's configuration.
    pub config: Config,
    /// How many times to start the provider, one after another. The default is 5.
    pub starts: usize,
    /// How many threads call at once. The default is 1, and the maximum is 1,024.
    pub concurrency: usize,
    /// How many calls are due each second. A call's latency then counts from when it was due, so it includes any wait
    /// for a free thread. By default each thread calls again as soon as it has an answer.
    pub rate: Option<f64>,
    /// How long to keep calling each provider, unless `calls` is reached first. The default is 3 seconds.
    pub duration: Duration,
    /// How many calls to make to each provider, unless `duration` is reached first. The default is 10 million.
    pub calls: usize,
    /// How long to call each provider before the measuring begins. The default is zero.
    pub warm_up: Duration,
    /// Into how many rounds `duration` and `calls` are divided, if there is a provider to compare with. The two take
    /// turns in each round. The default is 10.
    pub rounds: usize,
    /// Whether a call that fails is counted, instead of ending the benchmark. A threshold on `error_rate` implies this.
    pub keep_going: bool,
    /// The limits that the results should be within.
    pub thresholds: Vec<Threshold>,
}

/// What one call of a [`Bench`] does. It displays as its name in lower case.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Workload {
    /// Calls a function or reads a data source.
    #[default]
    Invoke,
    /// Checks a resource's inputs, and plans or previews its create. Nothing is created.
    Plan,
    /// Reads a resource. **One real resource is created** on each provider, and deleted at the end.
    Read,
    /// **Creates a real resource**, reads it, updates it if [`Bench::update`] is set, and deletes it.
    Lifecycle,
    /// Starts a process, and asks it for its schema. The provider is never configured.
    Schema,
}

impl Workload {
    /// Returns whether it creates real resources.
    pub fn creates_resources(self) -> bool {
        matches!(self, Workload::Read | Workload::Lifecycle)
    }
}

impl fmt::Display for Workload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Workload::Invoke => "invoke",
            Workload::Plan => "plan",
            Workload::Read => "read",
            Workload::Lifecycle => "lifecycle",
            Workload::Schema => "schema",
        })
    }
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
            workload: Workload::default(),
            update: None,
            provider,
            against: None,
            config: Config::default(),
            starts: 5,
            concurrency: 1,
            rate: None,
            duration: Duration::from_secs(3),
            calls: 10_000_000,
            warm_up: Duration::ZERO,
            rounds: 10,
            keep_going: false,
            thresholds: Vec::new(),
        }
    }

    /// Checks that the settings are in range and go together. Running the benchmark does this first.
    ///
    /// # Errors
    ///
    /// Returns [`Error::Invalid`] if they do not.
    pub fn validate(&self) -> Result<()> {
        let is_comparison = self.against.is_some();
        let problem = if self.starts == 0 || self.calls == 0 || !(1..=MAX_CONCURRENCY).contains(&self.concurrency) {
            format!("a bench needs at least one start, at least one call, and from 1 to {MAX_CONCURRENCY} threads")
        } else if self.rate.is_some_and(|rate| !(MIN_RATE..=MAX_RATE).contains(&rate)) {
            format!("the rate has to be from {MIN_RATE} to {MAX_RATE} calls a second")
        } else if is_comparison && (self.calls < 2 || !(2..=MAX_ROUNDS).contains(&self.rounds)) {
            format!("a comparison needs at least two calls, and from 2 to {MAX_ROUNDS} rounds")
        } else if !is_comparison && self.thresholds.iter().any(Threshold::is_on_ratio) {
            "a threshold on the ratio needs a provider to compare against".into()
        } else if self.update.is_some() && self.workload != Workload::Lifecycle {
            "only a lifecycle has an update".into()
        } else if self.workload == Workload::Schema && !(self.args.is_empty() && self.config.values.is_empty()) {
            "asking for a schema takes no inputs and no configuration".into()
        } else {
            return Ok(());
        };
        Err(Error::Invalid(problem))
    }

    pub(super) fn counts_errors(&self) -> bool {
        self.keep_going || self.thresholds.iter().any(Threshold::is_on_error_rate)
    }
}
