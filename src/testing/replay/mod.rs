//! Sends the calls in a gRPC log to a provider again, and compares its answers with the logged ones.
//!
//! `player` sends the calls, and `answers` compares. Before a request is sent, `config` gives it the user's
//! configuration, and `pulumi_ids` or `terraform_states` points it at the resource that the replay has made.

mod answers;
mod config;
mod player;
mod pulumi_ids;
mod terraform_states;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt;
use std::path::{Path, PathBuf};

use player::Player;

use super::Driver;
use super::interrupt::RunPurpose;
use super::report::{Case, Report, ReportBuilder, Verdict};
use crate::discovery::address_matches;
use crate::recording::{LoggedCall, MethodTypes, Recording, TYPES_FIELD, contains_redaction};
use crate::{Error, Event, Kind, Location, Map, PluginSpec, Result, Severity, ToSpec, Urn, pulumi, terraform};

/// The methods that are left out of the report. The host attaches and stops a provider by itself, and the version that
/// GetPluginInfo returns is expected to differ.
const IGNORED_METHODS: [&str; 4] = ["GetPluginInfo", "Attach", "Cancel", "StopProvider"];

/// The URN and id of each resource that a replay has created and not deleted.
type Undeleted = BTreeSet<(Urn, String)>;

/// A log of gRPC calls to send again. [`Driver::replay`] runs it.
///
/// The log may be provhost's, of either ecosystem, or Pulumi's, as JSON lines or as one JSON array.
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
    config: Map,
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
        let mut calls = Recording::read(path)?.calls;
        calls.retain(|call| !IGNORED_METHODS.contains(&call.name()));
        for call in &calls {
            check_request(call).map_err(|error| Error::file(path, format_args!("line {}: {error}", call.line)))?;
        }
        if calls.is_empty() {
            return Err(Error::file(path, "it has no call to a provider, so there is nothing to replay"));
        }
        Ok(Replay { path: path.into(), calls, provider: None, config: Map::new(), allows_mutations: false })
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
            self.calls.retain(|call| call.kind == spec.kind && address_matches(&call.provider, &spec.name));
        }
        if self.calls.is_empty() {
            let reason = format!("it has calls to {}, and none to {}", logged_names.join(", "), spec.name);
            return Err(Error::file(&self.path, reason));
        }
        Ok(Replay { provider: Some(spec), ..self })
    }

    /// Configures the provider with these values in place of the logged ones, which are redacted unless the recording
    /// shows secrets. Each redacted key has to be given. One that is given as null is left out.
    pub fn config(self, config: Map) -> Replay {
        Replay { config, ..self }
    }

    /// Sets whether the log may have calls that change real resources. By default it may not.
    pub fn allow_mutations(self, allowed: bool) -> Replay {
        Replay { allows_mutations: allowed, ..self }
    }

    /// Returns the names of the providers that the log has calls to, sorted. Those of Terraform's start with `tf:`.
    pub fn providers(&self) -> Vec<String> {
        let names = self.logged_providers().into_iter().map(|(kind, name)| PluginSpec::new(kind, name).to_string());
        Vec::from_iter(names.collect::<BTreeSet<_>>())
    }

    fn logged_providers(&self) -> BTreeSet<(Kind, &str)> {
        self.calls.iter().map(|call| (call.kind, call.provider.as_str())).collect()
    }

    /// Returns the plugin to start for a provider that the log names.
    fn spec_for(&self, kind: Kind, name: &str) -> Result<PluginSpec> {
        if let Some(spec) = &self.provider {
            return Ok(spec.in_place_of(&PluginSpec::new(kind, name)));
        }
        match PluginSpec::new(kind, name).to_string().to_spec(kind) {
            // A log must not be able to start an arbitrary program by giving its path as the name.
            Ok(spec) if spec.kind == kind && spec.location == Location::Search && !name.starts_with('.') => Ok(spec),
            _ => Err(Error::file(&self.path, "it does not say which provider to call; name that with --provider")),
        }
    }

    /// Returns the plugin to start for a call. If the log has several versions of its provider, as that of an upgrade
    /// does, it is the version that got the call.
    fn spec_for_call(&self, call: &LoggedCall) -> Result<PluginSpec> {
        let mut spec = self.spec_for(call.kind, &call.provider)?;
        if self.provider.is_none() {
            spec.preferred_version.clone_from(&call.one_of_versions);
        }
        Ok(spec)
    }

    /// Returns whether any call that tests the provider was sent. `cases` has a result for each call.
    ///
    /// Calls that only set a provider up do not count, unless the log has no others.
    fn tested_anything(&self, cases: &[Case]) -> bool {
        let has_only_setup = self.calls.iter().all(is_setup);
        for (call, case) in self.calls.iter().zip(cases) {
            let was_sent = !matches!(case.verdict, Verdict::Skipped(_));
            if was_sent && (has_only_setup || !is_setup(call)) {
                return true;
            }
        }
        false
    }

    /// Returns each provider whose calls were skipped for want of its configuration, with the reason.
    fn unconfigured(&self, cases: &[Case]) -> BTreeMap<String, String> {
        let mut providers = BTreeMap::new();
        for (call, case) in self.calls.iter().zip(cases) {
            if let (true, Verdict::Skipped(reason)) = (call.is_configuration(), &case.verdict) {
                let provider = PluginSpec::new(call.kind, &call.provider).to_string();
                let reason = format!("{reason}, and replay each provider by itself with --provider");
                providers.entry(provider).or_insert(reason);
            }
        }
        providers
    }
}

/// Returns a call's method if it can be sent again. Any other call is reported as skipped.
fn replayed_method(call: &LoggedCall) -> Option<&'static str> {
    pulumi::RAW_METHODS.iter().chain(terraform::RAW_METHODS).copied().find(|method| *method == call.method)
}

/// Fails if a request is malformed, so that this is found before anything is sent.
fn check_request(call: &LoggedCall) -> Result<()> {
    let Some(types) = replayed_method(call).and_then(MethodTypes::of) else { return Ok(()) };
    // Terraform's values can be encoded only with the provider's schema.
    if call.kind == Kind::Provider && !call.request.values().any(contains_redaction) {
        types.write_request(&call.request)?;
    }
    for name in call.request.keys().filter(|name| *name != TYPES_FIELD) {
        types.require_request_field(name)?;
    }
    Ok(())
}

/// Returns whether a call only prepares a provider for later calls.
fn is_setup(call: &LoggedCall) -> bool {
    call.is_configuration() || matches!(call.name(), "Handshake" | "Parameterize")
}

/// Returns the name of a call's case in the report.
fn title(call: &LoggedCall) -> String {
    let subject = if call.request.contains_key("urn") { call.urn().name().into() } else { call.subject() };
    format!("line {}: {} {subject}", call.line, call.name()).trim_end().into()
}

impl Driver<'_> {
    /// Replays a log, and returns a report with a case for each call. Blocks until the last call is answered.
    ///
    /// # Errors
    ///
    /// An answer that differs is in the report, and is not an error. An error means that nothing was sent: the log has a
    /// mutation that was not [allowed](Replay::allow_mutations), a provider is not found or has no process of its own, a
    /// [configuration](Replay::config) was given for several providers, or a run could not begin.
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
            builder.add_case(&title(call), verdict);
            if last_call_of_process[&call.process] == index {
                player.close_process(&call.process);
            }
        }

        for (urn, id) in &player.undeleted {
            let warning = format!("the replay created {} with the id {id}, and has not deleted it", urn.type_token());
            self.host.log(Event::new(Severity::Warning, warning));
        }
        if run.is_stopped() {
            return Ok(builder.finish());
        }
        if !replay.tested_anything(&builder.report.cases) {
            let reason = "nothing was replayed, other than calls that set a provider up";
            builder.add_case("anything", Verdict::Failed(reason.into()));
        } else {
            for (provider, reason) in replay.unconfigured(&builder.report.cases) {
                builder.add_case(&format!("configure {provider}"), Verdict::Failed(reason));
            }
        }
        Ok(builder.finish())
    }

    /// Fails if the log has a mutation that is not allowed, or a provider that gRPC calls cannot be sent to.
    fn require_replayable(&self, replay: &Replay) -> Result<()> {
        if !replay.allows_mutations
            && let Some(call) = replay.calls.iter().find(|call| call.is_mutation())
        {
            let article = if call.name().starts_with(['A', 'U']) { "an" } else { "a" };
            let reason = format!(
                "line {} is {article} {}, which changes a real resource; allow that with --allow-mutations",
                call.line,
                call.name()
            );
            return Err(Error::file(&replay.path, reason));
        }
        if !replay.config.is_empty() && replay.providers().len() > 1 {
            let names = replay.providers().join(", ");
            let reason = format!("it has calls to {names}; say which the configuration is for, with --provider");
            return Err(Error::file(&replay.path, reason));
        }
        for (kind, name) in replay.logged_providers() {
            let found = self.host.locate(replay.spec_for(kind, name)?)?;
            let is_in_process = found.path.is_none() && !found.via.is_attached();
            if found.kind != kind || is_in_process {
                let ecosystem = if kind == Kind::Provider { "Pulumi" } else { "Terraform" };
                return Err(Error::Invalid(format!(
                    "{} is not a {ecosystem} provider in a process of its own",
                    found.name
                )));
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
