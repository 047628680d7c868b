//! Sends a log's calls one by one, and keeps track of what that has started and made.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::Path;

use super::log::{Call, Expected};
use super::{MUTATIONS, Replay, answers, has_redaction};
use crate::discovery::Kind;
use crate::error::Result;
use crate::host::Host;
use crate::plugin::{Effect, Lease, Operation};
use crate::pulumi::LaunchOptions;
use crate::pulumi::{RawError, RawProvider};
use crate::resource::Urn;
use crate::run::Run;
use crate::testing::Verdict;
use crate::testing::report::INTERRUPTED;
use crate::testing::rig::TIMEOUT;
use crate::value::{Map, Value};

pub(super) struct Player<'a> {
    host: &'a Host,
    run: &'a Run,
    replay: &'a Replay,
    processes: HashMap<String, Lease>,
    /// The processes that were not set up as the log has it.
    unsound: HashSet<String>,
    /// For a URN and the id that its create gave in the log, the id that it gave now, if it made anything.
    ids: HashMap<(String, String), Option<String>>,
    /// What was created and not deleted, with its id.
    pub(super) alive: BTreeSet<(Urn, String)>,
}

impl<'a> Player<'a> {
    pub(super) fn new(host: &'a Host, run: &'a Run, replay: &'a Replay) -> Player<'a> {
        let (processes, unsound, ids, alive) = Default::default();
        Player { host, run, replay, processes, unsound, ids, alive }
    }

    pub(super) fn close(&mut self, process: &str) {
        self.processes.remove(process).inspect(|process| process.close());
    }

    pub(super) fn play(&mut self, call: &Call) -> Verdict {
        let (urn, is_real) = (call.text("urn"), call.request.get("preview") != Some(&true.into()));
        let answer = self.sendable(call).map(|method| self.send(call, method));
        let answered = answer.as_ref().ok().and_then(|answer| answer.as_ref().ok());
        let logged = if let Expected::Response(logged) = &call.expected { Some(logged) } else { None };
        match (call.name.as_str(), answered) {
            ("Configure" | "Parameterize", None | Some(Err(_))) if logged.is_some() => {
                self.unsound.extend([call.process.clone()])
            }
            ("Create", _) if is_real => {
                let made = answered.and_then(|answer| match answer {
                    Ok(response) => response.get("id").map(Value::to_string),
                    Err(refusal) => refusal.partial_id.clone(),
                });
                // The log does not have the id of a create that failed.
                let logged = logged.and_then(|logged| logged["id"].as_str()).unwrap_or("*");
                self.alive.extend(made.clone().map(|id| (Urn::verbatim(urn), id)));
                self.ids.insert((urn.into(), logged.into()), made);
            }
            ("Delete", Some(Ok(_))) => {
                self.id(call).map(|id| self.alive.remove(&(Urn::verbatim(urn), id)));
            }
            _ => {}
        }
        match answer {
            Err(why) => Verdict::Skipped(why.into()),
            Ok(Err(error)) => Verdict::Failed(error.to_string()),
            Ok(Ok(answer)) => {
                let answer = answer.map_err(|refusal| refusal.text);
                Verdict::of(answers::faults(&call.expected, &answer, &|text| self.host.mask(text)))
            }
        }
    }

    fn sendable(&self, call: &Call) -> Result<&'static str, &'static str> {
        match call.method {
            _ if self.run.is_stopped() => Err(INTERRUPTED),
            None => Err("streams, and calls that need a resource monitor, are not replayed"),
            _ if has_redaction(&call.request) => Err("its request has a redacted secret"),
            _ if self.unsound.contains(&call.process) => Err("its provider could not be set up as in the log"),
            _ if call.request.contains_key("id") && self.id(call).is_none() => Err("its resource was not created"),
            Some(method) => Ok(method),
        }
    }

    /// The log's id may be that of a resource which someone still has, so one that the log creates goes by its new id.
    fn id(&self, call: &Call) -> Option<String> {
        let now = [call.text("id"), "*"].into_iter().find_map(|id| self.ids.get(&(call.text("urn").into(), id.into())));
        now.cloned().unwrap_or_else(|| Some(call.text("id").into()))
    }

    fn send(&mut self, call: &Call, method: &'static str) -> Result<Result<Map, RawError>> {
        if !self.processes.contains_key(&call.process) {
            let (spec, raw) =
                (self.replay.spec(&call.provider)?, LaunchOptions { raw: true, ..LaunchOptions::default() });
            let started = self.host.lease(self.run, Kind::Provider, &spec, raw);
            let process = started.inspect_err(|_| self.unsound.extend([call.process.clone()]))?;
            self.processes.insert(call.process.clone(), process);
        }
        let (process, mut request) = (&self.processes[&call.process], call.request.clone());
        let folder = process.info().path.as_deref().and_then(Path::parent).map(|folder| folder.display().to_string());
        for (field, value) in &mut request {
            match field.as_str() {
                "id" => *value = self.id(call).into(),
                "engineAddress" => *value = self.host.engine_address().into(),
                "rootDirectory" | "programDirectory" => *value = folder.clone().into(),
                _ => {}
            }
        }
        if let Expected::Response(Value::Map(logged)) = &call.expected {
            self.run.secrets().learn(logged);
        }
        let name = method.rsplit('/').next().unwrap_or(method);
        let effect = if call.is(&MUTATIONS) { Effect::Mutation } else { Effect::ReadOnly };
        let operation = Operation::new(name, effect, TIMEOUT);
        process.call(self.run, operation, |wire: &RawProvider, cx| wire.send(cx, method, &request))
    }
}
