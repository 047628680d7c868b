//! Sends a log's calls one at a time, and keeps track of the processes and resources that result.

use std::collections::{HashMap, HashSet};

use super::pulumi_ids::PulumiIds;
use super::terraform_states::{TerraformStates, remove_uncompared_fields};
use super::{Replay, Undeleted, answers, config, replayed_method};
use crate::plugin::{Effect, Lease, Operation};
use crate::pulumi::LaunchOptions;
use crate::recording::{
    LoggedAnswer, LoggedCall, RawAnswer, RawProvider, TYPES_FIELD, contains_redaction, reports_failure,
};
use crate::testing::report::{INTERRUPTED, Verdict};
use crate::testing::timeout::DEFAULT_TIMEOUT;
use crate::{Host, Kind, Map, Result, Run};

/// A replay in progress, with the processes that it has started and the resources that it has created.
pub(super) struct Player<'a> {
    host: &'a Host,
    run: &'a Run,
    replay: &'a Replay,
    /// The running providers, by [`LoggedCall::process`].
    processes: HashMap<String, Lease<RawProvider>>,
    /// The processes that could not be started, or not be set up as they were in the log.
    failed_processes: HashSet<String>,
    /// What CheckConfig has returned in each process.
    checked_configs: HashMap<String, Map>,
    pulumi: PulumiIds,
    terraform: TerraformStates,
    pub(super) undeleted: Undeleted,
}

impl<'a> Player<'a> {
    pub(super) fn new(host: &'a Host, run: &'a Run, replay: &'a Replay) -> Player<'a> {
        Player {
            host,
            run,
            replay,
            processes: HashMap::new(),
            failed_processes: HashSet::new(),
            checked_configs: HashMap::new(),
            pulumi: PulumiIds::default(),
            terraform: TerraformStates::default(),
            undeleted: Undeleted::new(),
        }
    }

    /// Sends a call if that is possible, and compares the answer with the logged one.
    pub(super) fn play(&mut self, call: &LoggedCall) -> Verdict {
        let (request, expected) = match self.prepare(call) {
            Ok(prepared) => prepared,
            Err(reason) => {
                self.track_effects(call, None);
                return Verdict::Skipped(reason);
            }
        };
        let sent = self.send(call, request);
        self.track_effects(call, sent.as_ref().ok());
        let mut answer = match sent {
            Ok(answer) => answer.map_err(|error| error.text),
            Err(error) => return Verdict::Failed(error.to_string()),
        };
        if let (Kind::TerraformProvider, Ok(response)) = (call.kind, &mut answer) {
            remove_uncompared_fields(response);
        }
        Verdict::from_failures(answers::mismatches(&expected, &answer, &|text| self.host.mask(text)))
    }

    pub(super) fn close_process(&mut self, process: &str) {
        if let Some(lease) = self.processes.remove(process) {
            lease.close();
        }
    }

    /// Returns the request to send and the answer to expect, or the reason to skip the call.
    fn prepare(&self, call: &LoggedCall) -> Result<(Map, LoggedAnswer), String> {
        if self.run.is_stopped() {
            return Err(INTERRUPTED.into());
        }
        if replayed_method(call).is_none() {
            return Err("streams, and calls that need a resource monitor, are not replayed".into());
        }
        if self.failed_processes.contains(&call.process) {
            return Err("its provider could not be set up as in the log".into());
        }
        let mut request = call.request.clone();
        let mut expected = call.response().cloned().unwrap_or_default();
        if call.is_configuration() {
            let checked = self.checked_configs.get(&call.process).cloned().unwrap_or_default();
            config::update(call, &mut request, &self.replay.config, &checked)
                .map_err(|keys| format!("its configuration is redacted; give {} with --config", keys.join(", ")))?;
            if let (false, Some(inputs)) = (self.replay.config.is_empty(), expected.get_mut("inputs")) {
                *inputs = "*".into();
            }
        }
        let is_followed = if call.kind == Kind::TerraformProvider {
            remove_uncompared_fields(&mut expected);
            self.terraform.update(call, &mut request, &mut expected)
        } else {
            self.pulumi.update(call, &mut request)
        };
        if is_followed.is_none() {
            return Err("its resource was not created, or an earlier call for it was skipped".into());
        }
        // The types of dynamic values are only a hint.
        if request.iter().any(|(name, value)| name != TYPES_FIELD && contains_redaction(value)) {
            return Err("its request has a redacted secret".into());
        }
        let expected =
            if call.response().is_some() { LoggedAnswer::Response(expected.into()) } else { call.answer.clone() };
        Ok((request, expected))
    }

    /// Notes the effects of a call that matter to later ones: a failed setup, a new resource or a deleted one.
    ///
    /// `answer` is `None` if the call was skipped, or never answered.
    fn track_effects(&mut self, call: &LoggedCall, answer: Option<&RawAnswer>) {
        let response = answer.and_then(|answer| answer.as_ref().ok());
        let has_failed = response.is_none_or(reports_failure);
        let had_succeeded =
            matches!(call.answer, LoggedAnswer::Response(_)) && !call.response().is_some_and(reports_failure);
        match (call.name(), response) {
            ("Configure" | "ConfigureProvider" | "Parameterize", _) if has_failed && had_succeeded => {
                self.failed_processes.insert(call.process.clone());
            }
            ("CheckConfig", Some(response)) => {
                self.checked_configs
                    .insert(call.process.clone(), response["inputs"].as_map().cloned().unwrap_or_default());
            }
            _ if call.kind == Kind::TerraformProvider => self.terraform.track(call, answer, &mut self.undeleted),
            _ => self.pulumi.track(call, answer, &mut self.undeleted),
        }
    }

    /// Sends a call, after starting its process if necessary. An `Err` means that the provider gave no answer.
    fn send(&mut self, call: &LoggedCall, mut request: Map) -> Result<RawAnswer> {
        if !self.processes.contains_key(&call.process) {
            self.start_process(call)?;
        }
        let process = &self.processes[&call.process];
        let plugin_directory = process.info().path.as_deref().and_then(|executable| executable.parent());
        for (field, value) in &mut request {
            match field.as_str() {
                "engineAddress" => *value = self.host.engine_address().into(),
                "rootDirectory" | "programDirectory" => {
                    *value = plugin_directory.map(|path| path.display().to_string()).into()
                }
                _ => {}
            }
        }
        let effect = if call.is_mutation() { Effect::Mutation } else { Effect::ReadOnly };
        let name = replayed_method(call).and_then(|method| method.rsplit('/').next()).unwrap_or_default();
        let operation = Operation::new(name, effect, DEFAULT_TIMEOUT);
        process.call(self.run, operation, |provider: &RawProvider, cx| {
            provider.send(cx, call, &request, &self.replay.config)
        })
    }

    fn start_process(&mut self, call: &LoggedCall) -> Result<()> {
        let spec = self.replay.spec_for_call(call)?;
        let options = LaunchOptions { raw: true, config: self.replay.config.clone(), ..LaunchOptions::default() };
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
}
