//! Sends a log's calls one at a time, and keeps track of the processes and resources that result.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::Path;

use super::log::{LoggedAnswer, LoggedCall, has_redacted_secret};
use super::{Replay, answers};
use crate::plugin::{Effect, Lease, Operation};
use crate::pulumi::{LaunchOptions, RawError, RawProvider};
use crate::testing::report::{INTERRUPTED, Verdict};
use crate::testing::timeout::DEFAULT_TIMEOUT;
use crate::{Host, Kind, Map, Result, Run, Urn, Value};

/// Stands for the logged id of a Create that failed, since the log does not have that id.
const ANY_ID: &str = "*";

/// What the provider answered: a response, or a gRPC error.
type Answer = Result<Map, RawError>;

/// A replay in progress, with the processes that it has started and the resources that it has created.
pub(super) struct Player<'a> {
    host: &'a Host,
    run: &'a Run,
    replay: &'a Replay,
    /// The running providers, by [`LoggedCall::process`].
    processes: HashMap<String, Lease<RawProvider>>,
    /// The processes that could not be started, or not be set up as they were in the log.
    failed_processes: HashSet<String>,
    /// The id that each Create returned this time, by its URN and its logged id. `None` if it created nothing.
    new_ids: HashMap<(String, String), Option<String>>,
    /// The URN and id of each resource that the replay has created and not deleted.
    pub(super) undeleted: BTreeSet<(Urn, String)>,
}

impl<'a> Player<'a> {
    pub(super) fn new(host: &'a Host, run: &'a Run, replay: &'a Replay) -> Player<'a> {
        Player {
            host,
            run,
            replay,
            processes: HashMap::new(),
            failed_processes: HashSet::new(),
            new_ids: HashMap::new(),
            undeleted: BTreeSet::new(),
        }
    }

    /// Sends a call if that is possible, and compares the answer with the logged one.
    pub(super) fn play(&mut self, call: &LoggedCall) -> Verdict {
        let method = match self.method_to_send(call) {
            Ok(method) => method,
            Err(reason) => {
                self.track_effects(call, None);
                return Verdict::Skipped(reason.into());
            }
        };
        let sent = self.send(call, method);
        self.track_effects(call, sent.as_ref().ok());
        match sent {
            Ok(answer) => {
                let answer = answer.map_err(|error| error.text);
                Verdict::from_failures(answers::mismatches(&call.answer, &answer, &|text| self.host.mask(text)))
            }
            Err(error) => Verdict::Failed(error.to_string()),
        }
    }

    pub(super) fn close_process(&mut self, process: &str) {
        if let Some(lease) = self.processes.remove(process) {
            lease.close();
        }
    }

    /// Returns a call's gRPC method, or the reason to skip the call.
    fn method_to_send(&self, call: &LoggedCall) -> Result<&'static str, &'static str> {
        if self.run.is_stopped() {
            return Err(INTERRUPTED);
        }
        let Some(method) = call.method else {
            return Err("streams, and calls that need a resource monitor, are not replayed");
        };
        if has_redacted_secret(&call.request) {
            return Err("its request has a redacted secret");
        }
        if self.failed_processes.contains(&call.process) {
            return Err("its provider could not be set up as in the log");
        }
        if call.request.contains_key("id") && self.current_id(call).is_none() {
            return Err("its resource was not created");
        }
        Ok(method)
    }

    /// Notes the effects of a call that matter to later ones: a failed setup, a new resource or a deleted one.
    ///
    /// `answer` is `None` if the call was skipped, or never answered.
    fn track_effects(&mut self, call: &LoggedCall, answer: Option<&Answer>) {
        let succeeded = matches!(answer, Some(Ok(_)));
        let logged_response = match &call.answer {
            LoggedAnswer::Response(response) => Some(response),
            LoggedAnswer::Error(_) => None,
        };
        let is_preview = call.request.get("preview") == Some(&Value::from(true));
        match call.name.as_str() {
            "Configure" | "Parameterize" if !succeeded && logged_response.is_some() => {
                self.failed_processes.insert(call.process.clone());
            }
            "Create" if !is_preview => {
                let new_id = match answer {
                    Some(Ok(response)) => response.get("id").map(Value::to_string),
                    Some(Err(error)) => error.partial_id.clone(),
                    None => None,
                };
                if let Some(id) = &new_id {
                    self.undeleted.insert((call.urn(), id.clone()));
                }
                let logged_id = logged_response.and_then(|response| response["id"].as_str()).unwrap_or(ANY_ID);
                self.new_ids.insert((call.field("urn").into(), logged_id.into()), new_id);
            }
            "Delete" if succeeded => {
                if let Some(id) = self.current_id(call) {
                    self.undeleted.remove(&(call.urn(), id));
                }
            }
            _ => {}
        }
    }

    /// Returns the id to send in place of a call's logged one, or `None` if the replay failed to create that resource.
    ///
    /// The logged id may belong to a resource that someone still uses. So if the log itself creates the resource, later
    /// calls get the id of the one that the replay created.
    fn current_id(&self, call: &LoggedCall) -> Option<String> {
        for logged_id in [call.field("id"), ANY_ID] {
            if let Some(new_id) = self.new_ids.get(&(call.field("urn").into(), logged_id.into())) {
                return new_id.clone();
            }
        }
        Some(call.field("id").into())
    }

    /// Sends a call, after starting its process if necessary. An `Err` means that the provider gave no answer.
    fn send(&mut self, call: &LoggedCall, method: &'static str) -> Result<Answer> {
        if !self.processes.contains_key(&call.process) {
            self.start_process(call)?;
        }
        let process = &self.processes[&call.process];
        let request = self.updated_request(call, process.info().path.as_deref());
        let expected = match &call.answer {
            LoggedAnswer::Response(response) => response.as_map(),
            LoggedAnswer::Error(_) => None,
        };
        let name = method.rsplit('/').next().unwrap_or(method);
        let effect = if call.is_mutation() { Effect::Mutation } else { Effect::ReadOnly };
        let operation = Operation::new(name, effect, DEFAULT_TIMEOUT);
        process.call(self.run, operation, |provider: &RawProvider, cx| provider.send(cx, method, &request, expected))
    }

    fn start_process(&mut self, call: &LoggedCall) -> Result<()> {
        let spec = self.replay.spec_for(&call.provider)?;
        let options = LaunchOptions { raw: true, ..LaunchOptions::default() };
        match self.host.lease(self.run, Kind::Provider, &spec, options) {
            Ok(lease) => {
                self.processes.insert(call.process.clone(), lease);
                Ok(())
            }
            Err(error) => {
                self.failed_processes.insert(call.process.clone());
                Err(error)
            }
        }
    }

    /// Returns the logged request with this run's ids, addresses and directories in it.
    fn updated_request(&self, call: &LoggedCall, executable: Option<&Path>) -> Map {
        let plugin_directory = executable.and_then(Path::parent).map(|directory| directory.display().to_string());
        let mut request = call.request.clone();
        for (field, value) in &mut request {
            match field.as_str() {
                "id" => *value = self.current_id(call).into(),
                "engineAddress" => *value = self.host.engine_address().into(),
                "rootDirectory" | "programDirectory" => *value = plugin_directory.clone().into(),
                _ => {}
            }
        }
        request
    }
}
