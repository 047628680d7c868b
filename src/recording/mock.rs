//! Answers a provider's calls from a log. `docs/mocks.md` has the rules for users.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;

use super::call::{Call, Dialect, TYPES_FIELD, is_configuration, is_private_field, short_name, subject_of};
use super::index::Index;
use super::log::{LoggedAnswer, LoggedCall, ProviderKey, Recording};
use super::matching::Comparison;
use super::placeholder::is_redaction;
use super::redact::{CONFIG_FIELDS, redact};
use super::transcode::write_status;
use crate::discovery::{Found, Via};
use crate::error::{Error, Result};
use crate::formats::sha256_of;
use crate::mock_clock::MockClock;
use crate::rpc::{Answer, Code, Status};
use crate::value::{Map, PropertyPath, Value};

/// The fields of a request that are not compared, because they are random, are addresses and directories of the run,
/// or repeat another field.
const IGNORED_FIELDS: [&str; 8] = [
    "randomSeed",
    "autonaming",
    "engineAddress",
    "monitorEndpoint",
    "rootDirectory",
    "programDirectory",
    "variables",
    TYPES_FIELD,
];

/// The most differences that an error shows.
const MAX_DIFFERENCES: usize = 10;

/// The calls of one log, and how far a host has got in them.
pub(crate) struct Mock {
    path: PathBuf,
    recording: Recording,
    /// By provider, method and subject.
    indexes: HashMap<(ProviderKey, String, String), Index>,
    /// Each provider that the log has calls to, the one that was called last first.
    providers: Vec<(ProviderKey, Found)>,
    label: Option<String>,
    /// Whether each call has been given as an answer.
    is_used: Mutex<Vec<bool>>,
    pub(crate) clock: Arc<MockClock>,
}

/// The responses of a call in their JSON form, of which a unary call has at most one, and how the call ends.
pub(super) struct MockedAnswer {
    pub(super) responses: Vec<Map>,
    pub(super) end: Result<Answer<()>>,
}

impl Mock {
    /// Reads a log. Answers that were recorded under `label` are preferred.
    pub(crate) fn open(path: &Path, label: Option<String>) -> Result<Arc<Mock>> {
        let mut recording = Recording::read(path)?;
        if recording.calls.is_empty() {
            return Err(Error::file(path, "it has no call to a provider, so it can answer nothing"));
        }
        let mut indexes: HashMap<_, Index> = HashMap::new();
        for (position, call) in recording.calls.iter_mut().enumerate() {
            remove_ignored_fields(&call.method, &mut call.request);
            let index = indexes.entry((call.provider_key(), call.method.clone(), call.subject())).or_default();
            index.insert(&call.request.clone().into(), position);
        }
        let is_used = Mutex::new(vec![false; recording.calls.len()]);
        let providers = list_providers(&recording.calls);
        Ok(Arc::new(Mock { path: path.into(), recording, indexes, providers, label, is_used, clock: Arc::default() }))
    }

    /// Returns the providers that the log has calls to.
    pub(crate) fn providers(&self) -> Vec<Found> {
        self.providers.iter().map(|(_, found)| found.clone()).collect()
    }

    /// Returns the key of one of [`providers`](Self::providers).
    fn key_of(&self, provider: &Found) -> &ProviderKey {
        let is_same = |found: &Found| {
            (found.kind, &found.name, &found.version) == (provider.kind, &provider.name, &provider.version)
        };
        &self.providers.iter().find(|(_, found)| is_same(found)).expect("the mock has listed this provider").0
    }

    pub(super) fn schema(&self, provider: &Found) -> &Map {
        static NONE: Map = Map::new();
        self.recording.schemas.get(self.key_of(provider)).unwrap_or(&NONE)
    }

    /// Returns the answer of the logged call that a request matches. It fails if there is none.
    pub(super) fn answer(&self, provider: &Found, call: &Call<'_>, mut request: Map) -> Result<MockedAnswer> {
        let dialect = call.dialect.ok_or_else(Error::unimplemented)?;
        remove_ignored_fields(call.method, &mut request);
        let subject = subject_of(&request);
        let index = self.indexes.get(&(self.key_of(provider).clone(), call.method.into(), subject.clone()));
        // The host makes these calls by itself, so a log may lack them.
        match (short_name(call.method), index) {
            ("Cancel" | "StopProvider", _) | ("GetPluginInfo", None) => {
                return Ok(MockedAnswer { responses: Vec::new(), end: Ok(Ok(())) });
            }
            ("Handshake" | "CheckConfig" | "GetSchema", None) => {
                return Ok(MockedAnswer { responses: Vec::new(), end: Ok(Err(Status::new(Code::UNIMPLEMENTED))) });
            }
            _ => {}
        }
        let Some(index) = index else { return Err(self.no_such_call(provider, call.method, &subject)) };

        dialect.decode(&subject, &mut request)?;
        request.remove(TYPES_FIELD);
        let candidates = index.candidates(&request.clone().into());
        // The index does not find a request that matches only by an allowance for a made-up value.
        let take_best = |candidates| self.take_best(candidates, &request, call.resource_name());
        match take_best(candidates).or_else(|| take_best(index.all.clone())) {
            Some((logged, comparison)) => self.answer_as(logged, comparison, dialect, &request),
            None => Err(self.no_match(provider, call, dialect, index, &request)),
        }
    }

    /// Chooses one of the candidates that match a request, and marks it as used.
    fn take_best(
        &self,
        mut candidates: Vec<usize>,
        request: &Map,
        resource: Option<String>,
    ) -> Option<(&LoggedCall, Comparison)> {
        let calls = &self.recording.calls;
        let mut is_used = self.is_used.lock();
        let start = self.clock.start();
        // Within those of the same resource and label, first come the answers that are still to be given, in their
        // order, and then the others, latest first.
        candidates.sort_by_cached_key(|position| {
            let call = &calls[*position];
            let is_past = is_used[*position] || (!start.is_empty() && call.time <= start);
            (
                call.resource != resource,
                call.label != self.label,
                is_past,
                if is_past { 0 } else { *position },
                Reverse(*position),
            )
        });
        let mut best: Option<(usize, Comparison)> = None;
        for position in candidates {
            let comparison = Comparison::of(&calls[position].request, request);
            let is_better = best.as_ref().is_none_or(|(_, best)| comparison.allowances < best.allowances);
            if comparison.differences.is_empty() && is_better {
                let is_perfect = comparison.allowances == 0;
                best = Some((position, comparison));
                if is_perfect {
                    break;
                }
            }
        }
        let (position, comparison) = best?;
        is_used[position] = true;
        let call = &calls[position];
        if call.is_mutation() || matches!(call.name(), "Read" | "ReadResource") {
            self.clock.advance_to(&call.time);
        }
        Some((call, comparison))
    }

    fn answer_as(
        &self,
        logged: &LoggedCall,
        mut comparison: Comparison,
        dialect: &dyn Dialect,
        request: &Map,
    ) -> Result<MockedAnswer> {
        let unusable = |reason: &dyn std::fmt::Display| {
            Error::failed(format_args!(
                "the answer in line {} of {} is unusable: {reason}",
                logged.line,
                self.path.display()
            ))
        };
        // Each mutation generates new secrets. Any other call gets the same ones whenever it is repeated.
        let line = if logged.is_mutation() { logged.line } else { 0 };
        let seed = sha256_of(&format!("{line} {}", Value::from(request.clone()).json().show_secrets(true)));

        let mut responses = logged.stream.clone();
        responses.extend(logged.response().cloned());
        for (index, response) in responses.iter_mut().enumerate() {
            // That time is long past, so the ephemeral resource would be renewed without end.
            response.remove("renewAt");
            comparison.fill_in(response, &format!("{seed} {index}"));
            dialect.encode(&logged.subject(), response).map_err(|error| unusable(&error))?;
        }
        let end = match &logged.answer {
            LoggedAnswer::Response(Value::Map(_) | Value::Null) => Ok(Ok(())),
            LoggedAnswer::Response(_) => return Err(unusable(&"it is not a message")),
            LoggedAnswer::Error(texts) => {
                let mut details = logged.details.clone();
                for detail in &mut details {
                    comparison.fill_in(detail, &seed);
                }
                // An error that is no status was the host's own: the provider had crashed, or the call had timed out.
                write_status(&texts[0], details).map(Err).ok_or_else(|| Error::uncertain(&texts[0]))
            }
        };
        Ok(MockedAnswer { responses, end })
    }

    /// Returns the error for a call whose method the log does not have for that type.
    fn no_such_call(&self, provider: &Found, method: &str, subject: &str) -> Error {
        let calls = self.recording.calls.iter().filter(|call| call.provider == provider.name);
        let distance = |call: &&LoggedCall| (strsim::osa_distance(&call.subject(), subject), call.method != method);
        let mut message = self.not_in_log(provider, method, subject);
        // Of several calls that are as near, the last says best how far the recording went.
        if let Some(nearest) = calls.rev().min_by_key(distance) {
            let _ = write!(
                message,
                "; the nearest is {} in line {}",
                title(&nearest.method, &nearest.subject()),
                nearest.line
            );
        }
        Error::failed(message)
    }

    /// Returns the error for a request that matches none of those in the index. It shows how the nearest one differs.
    fn no_match(
        &self,
        provider: &Found,
        call: &Call<'_>,
        dialect: &dyn Dialect,
        index: &Index,
        request: &Map,
    ) -> Error {
        let subject = subject_of(request);
        let mut message = self.not_in_log(provider, call.method, &subject);
        let compared = index.all.iter().map(|position| &self.recording.calls[*position]);
        let compared = compared.map(|logged| (logged, Comparison::of(&logged.request, request).differences));
        let Some((nearest, paths)) = compared.min_by_key(|(_, paths)| paths.len()) else {
            return Error::failed(message);
        };

        // The log may have been written with its secrets shown, so both sides are redacted.
        let redacted = |request: &Map| {
            let mut request = request.clone();
            redact(call, dialect, &subject, &mut request, &mut []);
            Value::from(request)
        };
        let sides = [redacted(&nearest.request), redacted(request)];
        let mut lines = Vec::from_iter(paths.iter().map(|path| describe_difference(path, &sides)));
        lines.dedup();
        let _ = write!(message, "; the nearest is in line {}, and differs at", nearest.line);
        for line in lines.iter().take(MAX_DIFFERENCES) {
            let _ = write!(message, "\n  {line}");
        }
        if lines.len() > MAX_DIFFERENCES {
            let _ = write!(message, "\n  and {} more", lines.len() - MAX_DIFFERENCES);
        }
        Error::failed(message)
    }

    fn not_in_log(&self, provider: &Found, method: &str, subject: &str) -> String {
        let mut message = format!("this {} is not in the recording {}", title(method, subject), self.path.display());
        if let (_, _, Some(version)) = self.key_of(provider) {
            let _ = write!(message, " for version {version} (for another of its versions, name that in the provider)");
        }
        message
    }
}

fn list_providers(calls: &[LoggedCall]) -> Vec<(ProviderKey, Found)> {
    let mut seen = HashSet::new();
    let mut providers = Vec::new();
    for call in calls.iter().rev().filter(|call| seen.insert(call.provider_key())) {
        let version = call.version.clone();
        let found = Found { kind: call.kind, name: call.provider.clone(), version, path: None, via: Via::Mocked };
        providers.push((call.provider_key(), found));
    }
    providers
}

fn remove_ignored_fields(method: &str, request: &mut Map) {
    if is_configuration(method) {
        // The rest is the provider's own URN and what the host accepts, which differ in a log of Pulumi's.
        request.retain(|name, _| CONFIG_FIELDS.contains(&name.as_str()));
    }
    request.retain(|name, _| !IGNORED_FIELDS.contains(&name.as_str()) && !is_private_field(name));
}

fn title(method: &str, subject: &str) -> String {
    if subject.is_empty() { short_name(method).into() } else { format!("{} of {subject}", short_name(method)) }
}

/// Describes what the redacted logged and actual requests have at a path. The path stops at a secret.
fn describe_difference(path: &PropertyPath, [logged, actual]: &[Value; 2]) -> String {
    let is_hidden = |value: &Value| value.is_secret() || is_redaction(value);
    let mut sides = [logged, actual];
    let mut length = 0;
    for step in path.steps() {
        if sides.into_iter().any(is_hidden) {
            break;
        }
        sides = sides.map(|value| step.follow(value).unwrap_or(&Value::Null));
        length += 1;
    }
    let path = path.prefix(length);
    if sides.into_iter().all(is_hidden) {
        return format!("{path}: a secret that has changed, but had not in the recording");
    }
    let show = |value: &Value| {
        let text = if value.any(&is_hidden) { "[secret]".into() } else { value.json().to_string() };
        if text.len() > 200 { format!("{text:.200}…") } else { text }
    };
    format!("{path}: recorded {}, sent {}", show(sides[0]), show(sides[1]))
}
