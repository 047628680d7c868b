//! Sends the calls in a gRPC log to a Pulumi provider again, and compares its answers with the logged ones.
//!
//! `log` parses the file, `player` sends the calls, and `answers` compares.

mod answers;
mod log;
mod player;

use std::collections::{BTreeSet, HashMap};
use std::fmt;
use std::path::{Path, PathBuf};

use log::LoggedCall;
use player::Player;

use super::Driver;
use super::interrupt::RunPurpose;
use super::report::{Case, Report, ReportBuilder, Verdict};
use crate::text::read_text_or_pipe;
use crate::{Error, Event, Kind, PluginSpec, Result, Severity, ToSpec};

const MAX_LOG_BYTES: u64 = 1 << 30;

/// A log of gRPC calls to send again. [`Driver::replay`] runs it.
///
/// The log may be provhost's or Pulumi's, as JSON lines or as one JSON array.
///
/// ```
/// use provhost::provider::Fs;
/// use provhost::testing::{Driver, Replay};
/// use provhost::{Config, Host, PluginSpec, Server, props};
///
/// # let directory = tempfile::tempdir().unwrap();
/// # let log = directory.path().join("calls.jsonl");
/// let server = Server::start(Fs::in_folder(directory.path()), None)?;
/// let plugin = PluginSpec::attached("fs", server.port());
///
/// let recording = Host::builder().record_calls(&log).build()?;
/// let run = recording.begin()?;
/// recording.provider(&run, &plugin, Config::default())?.invoke(&run, "fs:index:stat", props! { "path": "a" })?;
///
/// Driver::new(&Host::from_env()?).replay(&Replay::open(&log)?.provider(plugin)?)?.assert_passed();
/// # Ok::<(), provhost::Error>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct Replay {
    path: PathBuf,
    calls: Vec<LoggedCall>,
    provider: Option<PluginSpec>,
    allows_mutations: bool,
}

impl Replay {
    /// Reads a log from a file or a pipe. Blocks until a pipe's writer closes it.
    ///
    /// # Errors
    ///
    /// Fails if the file cannot be read, is larger than 1 GiB, is not a valid log, or has no call to a provider.
    pub fn open(path: impl AsRef<Path>) -> Result<Replay> {
        let path = path.as_ref();
        let text = read_text_or_pipe(path, MAX_LOG_BYTES)?;
        let calls = log::parse(&text).map_err(|reason| Error::file(path, reason))?;
        if calls.is_empty() {
            return Err(Error::file(path, "it has no call to a provider, so there is nothing to replay"));
        }
        Ok(Replay { path: path.into(), calls, provider: None, allows_mutations: false })
    }

    /// Sends the calls to this provider instead of the one that the log names.
    ///
    /// If the log has calls to several providers, only those to the provider with the same name as this one are kept.
    ///
    /// # Errors
    ///
    /// Fails if `provider` is not a valid spec, or if the log has several providers and none has its name.
    pub fn provider(mut self, provider: impl ToSpec) -> Result<Replay> {
        let spec = provider.to_spec(Kind::Provider)?;
        let logged_names = self.providers();
        if logged_names.len() > 1 {
            self.calls.retain(|call| call.provider == spec.name);
        }
        if self.calls.is_empty() {
            let reason = format!("it has calls to {}, and none to {}", logged_names.join(", "), spec.name);
            return Err(Error::file(&self.path, reason));
        }
        Ok(Replay { provider: Some(spec), ..self })
    }

    /// Sets whether the log may have Create, Update or Delete calls, which change real resources. By default it may not.
    pub fn allow_mutations(self, allowed: bool) -> Replay {
        Replay { allows_mutations: allowed, ..self }
    }

    /// Returns the names of the providers that the log has calls to, sorted.
    pub fn providers(&self) -> Vec<String> {
        let names: BTreeSet<&String> = self.calls.iter().map(|call| &call.provider).collect();
        names.into_iter().cloned().collect()
    }

    /// Returns the plugin to start for a provider that the log names.
    fn spec_for(&self, name: &str) -> Result<PluginSpec> {
        match &self.provider {
            Some(spec) => Ok(spec.clone()),
            // A log must not be able to start an arbitrary program by giving its path as the name.
            None if name.is_empty() || name.contains(['/', '.', ':']) => {
                Err(Error::file(&self.path, "it does not say which provider to call; name that with --provider"))
            }
            None => name.to_spec(Kind::Provider),
        }
    }

    /// Returns whether any call that tests the provider was sent. `cases` has a result for each call.
    ///
    /// Calls that only set a provider up do not count, unless the log has no others.
    fn tested_anything(&self, cases: &[Case]) -> bool {
        let has_only_setup = self.calls.iter().all(LoggedCall::is_setup);
        for (call, case) in self.calls.iter().zip(cases) {
            let was_sent = !matches!(case.verdict, Verdict::Skipped(_));
            if was_sent && (has_only_setup || !call.is_setup()) {
                return true;
            }
        }
        false
    }
}

impl Driver<'_> {
    /// Replays a log, and returns a report with a case for each call. Blocks until the last call is answered.
    ///
    /// # Errors
    ///
    /// An answer that differs is in the report, and is not an error. An error means that nothing was sent: the log has a
    /// mutation that was not [allowed](Replay::allow_mutations), a provider is not found or is not a Pulumi provider in
    /// its own process, or a run could not begin.
    pub fn replay(&self, replay: &Replay) -> Result<Report> {
        self.require_replayable(replay)?;
        let run = self.interrupt.begin_run(self.host, RunPurpose::Test)?;
        let mut builder = ReportBuilder::new(self, &replay.path.file_stem().unwrap_or_default().to_string_lossy());
        let mut player = Player::new(self.host, &run, replay);

        let mut last_call_of_process = HashMap::new();
        for (index, call) in replay.calls.iter().enumerate() {
            last_call_of_process.insert(&call.process, index);
        }
        for (index, call) in replay.calls.iter().enumerate() {
            let verdict = player.play(call);
            builder.add_case(&call.title(), verdict);
            if last_call_of_process[&call.process] == index {
                player.close_process(&call.process);
            }
        }

        for (urn, id) in &player.undeleted {
            let warning = format!("the replay created {} with the id {id}, and has not deleted it", urn.type_token());
            self.host.log(Event::new(Severity::Warning, warning));
        }
        if !replay.tested_anything(&builder.report.cases) && !run.is_stopped() {
            let reason = "nothing was replayed, other than calls that set a provider up";
            builder.add_case("anything", Verdict::Failed(reason.into()));
        }
        Ok(builder.finish())
    }

    /// Fails if the log has a mutation that is not allowed, or a provider that gRPC calls cannot be sent to.
    fn require_replayable(&self, replay: &Replay) -> Result<()> {
        if !replay.allows_mutations
            && let Some(call) = replay.calls.iter().find(|call| call.is_mutation())
        {
            let reason = format!(
                "line {} is a {}, which changes a real resource; allow that with --allow-mutations",
                call.line, call.name
            );
            return Err(Error::file(&replay.path, reason));
        }
        for name in replay.providers() {
            let found = self.host.locate(replay.spec_for(&name)?)?;
            let is_in_process = found.path.is_none() && !found.via.is_attached();
            if found.kind != Kind::Provider || is_in_process {
                return Err(Error::Invalid(format!("{} is not a Pulumi provider in a process of its own", found.name)));
            }
        }
        Ok(())
    }
}

impl fmt::Debug for Replay {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Replay").field("path", &self.path).field("calls", &self.calls.len()).finish_non_exhaustive()
    }
}
