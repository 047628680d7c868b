//! Sends the calls in a log to a provider again, and compares the answers.

mod answers;
mod log;
mod player;

use std::collections::{BTreeSet, HashMap};
use std::fmt;
use std::path::{Path, PathBuf};

use log::Call;
use player::Player;

use super::interrupt::Purpose;
use super::report::Tally;
use super::{Case, Driver, Report, Verdict};
use crate::discovery::{Kind, PluginSpec, ToSpec};
use crate::error::{Error, Result};
use crate::event::{Event, Severity};
use crate::pulumi::recording::is_redacted;
use crate::resource::Urn;
use crate::text::read_text_or_pipe;
use crate::value::Map;

const LARGEST: u64 = 1 << 30;
const SETUP: [&str; 5] = ["Handshake", "Parameterize", "CheckConfig", "DiffConfig", "Configure"];
const MUTATIONS: [&str; 3] = ["Create", "Update", "Delete"];

/// A log of gRPC calls, ours or Pulumi's, as JSON lines or an array.
///
/// ```
/// use provhost::provider::Fs;
/// use provhost::testing::{Driver, Replay};
/// use provhost::{Config, Host, PluginSpec, Server, props};
///
/// # let folder = tempfile::tempdir().unwrap();
/// # let log = folder.path().join("calls.jsonl");
/// let server = Server::start(Fs::in_folder(folder.path()), None)?;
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
    calls: Vec<Call>,
    provider: Option<PluginSpec>,
    allows_mutations: bool,
}

impl Replay {
    /// Reads a log of at most 1 GiB. One with no provider call in it is refused.
    pub fn open(path: impl AsRef<Path>) -> Result<Replay> {
        let path = path.as_ref();
        let calls = log::read(&read_text_or_pipe(path, LARGEST)?).map_err(|reason| Error::file(path, reason))?;
        if calls.is_empty() {
            return Err(Error::file(path, "it has no call to a provider, so there is nothing to replay"));
        }
        Ok(Replay { path: path.into(), calls, provider: None, allows_mutations: false })
    }

    /// Sends the calls to this provider, and not to those that the log names. If it names several, only the calls
    /// to the one of this name are kept.
    pub fn provider(mut self, provider: impl ToSpec) -> Result<Replay> {
        let (spec, names) = (provider.to_spec(Kind::Provider)?, self.providers());
        if names.len() > 1 {
            self.calls.retain(|call| call.provider == spec.name);
        }
        if self.calls.is_empty() {
            return Err(Error::file(
                &self.path,
                format!("it has calls to {}, and none to {}", names.join(", "), spec.name),
            ));
        }
        Ok(Replay { provider: Some(spec), ..self })
    }

    /// Whether a log with Create, Update or Delete is replayed. Their effects are real.
    pub fn allow_mutations(self, allowed: bool) -> Replay {
        Replay { allows_mutations: allowed, ..self }
    }

    /// The names of the providers that it has calls to.
    pub fn providers(&self) -> Vec<String> {
        self.calls.iter().map(|call| call.provider.clone()).collect::<BTreeSet<_>>().into_iter().collect()
    }

    fn spec(&self, name: &str) -> Result<PluginSpec> {
        match &self.provider {
            Some(spec) => Ok(spec.clone()),
            // A log must not be able to name a program by its path.
            None if name.is_empty() || name.contains(['/', '.', ':']) => {
                Err(Error::file(&self.path, "it does not say which provider it is of; name that with --provider"))
            }
            None => name.to_spec(Kind::Provider),
        }
    }
}

impl Driver<'_> {
    /// Replays a log, with a case for each call. An error means that nothing was sent.
    pub fn replay(&self, replay: &Replay) -> Result<Report> {
        if let Some(call) = replay.calls.iter().find(|call| call.is(&MUTATIONS) && !replay.allows_mutations) {
            let reason = format!(
                "line {} is a {}, whose effect is real; allow that with --allow-mutations",
                call.line, call.name
            );
            return Err(Error::file(&replay.path, reason));
        }
        for name in replay.providers() {
            let found = self.host.locate(replay.spec(&name)?)?;
            if found.kind != Kind::Provider || (found.path.is_none() && !found.via.is_attached()) {
                return Err(Error::Invalid(format!("{} is not a Pulumi provider in a process of its own", found.name)));
            }
        }
        let run = self.interrupt.begin(self.host, Purpose::Work)?;
        let mut tally = Tally::new(self, &replay.path.file_stem().unwrap_or_default().to_string_lossy());
        let mut player = Player::new(self.host, &run, replay);
        let last: HashMap<_, _> = replay.calls.iter().enumerate().map(|(index, call)| (&call.process, index)).collect();
        for (index, call) in replay.calls.iter().enumerate() {
            let verdict = player.play(call);
            let urn = Urn::verbatim(call.text("urn"));
            let title = format!("line {}: {} {}{}", call.line, call.name, urn.name(), call.text("tok"));
            tally.add(title.trim_end(), verdict);
            if last[&call.process] == index {
                player.close(&call.process);
            }
        }
        for (urn, id) in &player.alive {
            let what = format!("the replay created {} with the id {id}, and has not deleted it", urn.type_token());
            self.host.log(Event::new(Severity::Warning, what));
        }
        let was_sent = |(_, case): (&Call, &Case)| !matches!(case.verdict, Verdict::Skipped(_));
        let only_sets_up = replay.calls.iter().all(|call| call.is(&SETUP));
        let mut telling =
            replay.calls.iter().zip(&tally.report.cases).filter(|(call, _)| only_sets_up || !call.is(&SETUP));
        if !telling.any(was_sent) && !run.is_stopped() {
            tally.add(
                "anything",
                Verdict::Failed("nothing was replayed, other than calls that set a provider up".into()),
            );
        }
        Ok(tally.finish())
    }
}

fn has_redaction(message: &Map) -> bool {
    message.values().any(is_redacted)
}

impl fmt::Debug for Replay {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Replay").field("path", &self.path).field("calls", &self.calls.len()).finish_non_exhaustive()
    }
}
