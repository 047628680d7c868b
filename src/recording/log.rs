//! Reads the provider calls in a log, and works out which provider and which process each went to.
//!
//! A log may hold secrets, so no error here quotes it.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use semver::Version;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::call::{is_configuration, short_name, subject_of};
use super::redact::CONFIG_FIELDS;
use crate::discovery::{Kind, parse_version};
use crate::error::{Error, Result};
use crate::formats::text::read_text_or_pipe;
use crate::resource::Urn;
use crate::value::{Map, Value, token};

/// The `metadata.format` that is written. Version 1 has no such field, and nor have Pulumi's own logs.
pub(super) const FORMAT_VERSION: u64 = 2;

const MAX_LOG_BYTES: u64 = 1 << 30;

/// The request fields that are removed, because they refer to servers that existed only during the recorded run.
const STALE_FIELDS: [&str; 7] = [
    "resourceStatusAddress",
    "resourceStatusToken",
    "oldViews",
    "supportsViews",
    "mapperTarget",
    "loaderTarget",
    "resolverTarget",
];

/// All that a log has about providers.
#[derive(Default)]
pub(crate) struct Recording {
    /// The calls that have ended, in that order.
    pub(crate) calls: Vec<LoggedCall>,
    /// The excerpts of each provider's schema, merged.
    pub(super) schemas: HashMap<ProviderKey, Map>,
}

/// A provider's kind and name, and its version if the log has several.
pub(super) type ProviderKey = (Kind, String, Option<Version>);

/// One call to a provider, with the answer that it got at the time.
#[derive(Clone)]
pub(crate) struct LoggedCall {
    pub(crate) line: usize,
    /// The method's full path.
    pub(crate) method: String,
    pub(crate) request: Map,
    pub(crate) answer: LoggedAnswer,
    /// The responses of a streaming call.
    pub(super) stream: Vec<Map>,
    /// The details of its error.
    pub(super) details: Vec<Map>,
    pub(crate) kind: Kind,
    /// The provider's name. Empty if nothing in the log reveals it.
    pub(crate) provider: String,
    pub(super) version: Option<Version>,
    /// The version again, but only if the log has several of this provider.
    pub(crate) one_of_versions: Option<Version>,
    /// A key that is the same for all calls that went to one process.
    pub(crate) process: String,
    pub(super) label: Option<String>,
    /// The name of the resource that a Terraform call was for.
    pub(crate) resource: Option<String>,
    /// When it ended. provhost writes a form in which later times are greater strings.
    pub(super) time: String,
}

/// How a call ended when the log was recorded.
#[derive(Clone)]
pub(crate) enum LoggedAnswer {
    /// A response, which may have been edited into a pattern. It is null for a stream.
    Response(Value),
    /// An error, which may have any one of these messages.
    Error(Vec<String>),
}

/// One entry of a log, as it is written.
#[derive(Deserialize)]
struct Entry<'a> {
    method: Option<String>,
    #[serde(borrow)]
    request: Option<&'a RawValue>,
    response: Option<&'a RawValue>,
    responses: Option<Vec<&'a RawValue>>,
    errors: Option<Vec<String>>,
    status: Option<Vec<&'a RawValue>>,
    schema: Option<&'a RawValue>,
    resource: Option<String>,
    progress: Option<String>,
    timestamp: Option<String>,
    metadata: Option<Metadata>,
}

/// The part of an entry that says which plugin was called. Of these fields, Pulumi's logs have only `name`.
#[derive(Default, Deserialize)]
struct Metadata {
    format: Option<u64>,
    name: Option<String>,
    version: Option<String>,
    instance: Option<String>,
    label: Option<String>,
}

impl LoggedCall {
    pub(super) fn provider_key(&self) -> ProviderKey {
        (self.kind, self.provider.clone(), self.one_of_versions.clone())
    }

    /// Returns the method's short name, such as `Create`.
    pub(crate) fn name(&self) -> &str {
        short_name(&self.method)
    }

    /// Returns the type or function that the call is about, or an empty string.
    pub(crate) fn subject(&self) -> String {
        subject_of(&self.request)
    }

    /// Whether the call checks or sets its provider's own configuration.
    pub(crate) fn is_configuration(&self) -> bool {
        is_configuration(&self.method)
    }

    /// Whether a field of its messages holds that configuration.
    pub(crate) fn has_configuration_in(&self, field: &str) -> bool {
        self.is_configuration() && CONFIG_FIELDS.contains(&field)
    }

    /// Whether the method is one that changes resources. The call may still be a preview.
    pub(crate) fn is_mutation(&self) -> bool {
        matches!(self.name(), "Create" | "Update" | "Delete" | "ApplyResourceChange")
    }

    pub(crate) fn response(&self) -> Option<&Map> {
        match &self.answer {
            LoggedAnswer::Response(response) => response.as_map(),
            LoggedAnswer::Error(_) => None,
        }
    }

    /// Returns a string field of the request, or an empty string if it has none.
    pub(crate) fn field(&self, name: &str) -> &str {
        self.request[name].as_str().unwrap_or_default()
    }

    pub(crate) fn urn(&self) -> Urn {
        Urn::verbatim(self.field("urn"))
    }

    /// Returns the Pulumi package of the type or function that the request names.
    fn package(&self) -> Option<String> {
        let urn = self.urn();
        let token = [urn.type_token(), self.field("tok")].into_iter().find(|token| !token.is_empty())?;
        Some(token::serving_package(token).into())
    }
}

impl Recording {
    /// Reads a log from a file or a pipe.
    pub(crate) fn read(path: &Path) -> Result<Recording> {
        Recording::parse(&read_text_or_pipe(path, MAX_LOG_BYTES)?).map_err(|reason| Error::file(path, reason))
    }

    /// Parses a log, which is a series of JSON documents. Each is an entry, or an array of entries.
    fn parse(text: &str) -> Result<Recording, String> {
        let mut recording = Recording::default();
        let mut line = 1;
        let mut previous_offset = 0;
        let mut excerpts = Vec::new();
        for document in serde_json::Deserializer::from_str(text).into_iter::<&RawValue>() {
            let document = document.map_err(|error| format!("not JSON: {error}"))?;
            // A document that is not an array is a single entry.
            let entries: Vec<&RawValue> = serde_json::from_str(document.get()).unwrap_or_else(|_| vec![document]);
            for entry in entries {
                // A `RawValue` is a slice of `text`, so its address tells where in the log it is.
                let offset = entry.get().as_ptr().addr() - text.as_ptr().addr();
                line += text[previous_offset..offset].matches('\n').count();
                previous_offset = offset;
                recording
                    .add_entry(entry.get(), line, &mut excerpts)
                    .map_err(|reason| format!("line {line}: {reason}"))?;
            }
        }
        infer_providers(&mut recording.calls);
        infer_processes(&mut recording.calls);
        recording.tell_versions_apart(excerpts);
        Ok(recording)
    }

    /// Fills in `one_of_versions`, and merges the excerpts of each provider's schema.
    fn tell_versions_apart(&mut self, excerpts: Vec<(ProviderKey, Map)>) {
        let mut versions: HashMap<(Kind, String), HashSet<Version>> = HashMap::new();
        for call in &self.calls {
            versions.entry((call.kind, call.provider.clone())).or_default().extend(call.version.clone());
        }
        let has_several = |kind, name: &str| versions.get(&(kind, name.into())).is_some_and(|all| all.len() > 1);
        for call in self.calls.iter_mut().filter(|call| has_several(call.kind, &call.provider)) {
            call.one_of_versions.clone_from(&call.version);
        }
        for ((kind, name, version), excerpt) in excerpts {
            let version = if has_several(kind, &name) { version } else { None };
            merge_schema(self.schemas.entry((kind, name, version)).or_default(), excerpt);
        }
    }

    /// Adds one entry, unless it is about another kind of plugin or is only the start of a call. If it has a part of
    /// a schema, that is added to `excerpts`.
    fn add_entry(&mut self, json: &str, line: usize, excerpts: &mut Vec<(ProviderKey, Map)>) -> Result<(), String> {
        let entry: Entry<'_> = match serde_json::from_str(json) {
            // serde would also fill a struct from an array.
            Ok(entry) if json.starts_with('{') => entry,
            _ => {
                return Err(
                    "it is not a log entry: an object with one method, one request, and a response or errors".into()
                );
            }
        };
        let metadata = entry.metadata.unwrap_or_default();
        if let Some(newer) = metadata.format
            && newer > FORMAT_VERSION
        {
            return Err(format!("it has format version {newer}, which needs a newer provhost"));
        }
        let provider = metadata.name.unwrap_or_default();
        let method = entry.method.unwrap_or_default();
        let kind = match method.rsplit_once('/') {
            Some(("/pulumirpc.ResourceProvider", _)) => Kind::Provider,
            Some(("/tfplugin6.Provider", _)) => Kind::TerraformProvider,
            _ => return Ok(()),
        };
        let version = metadata.version.as_deref().and_then(parse_version);
        if entry.schema.is_some() {
            excerpts.push(((kind, provider.clone(), version.clone()), parse_message(entry.schema, "schema")?));
        }
        // In version 1 and in Pulumi's logs, each response of a stream has an entry of its own, with no request.
        let is_stream_message = entry.request.is_none() && matches!(short_name(&method), "List" | "StreamInvoke");
        if entry.progress.as_deref() == Some("request_started") || is_stream_message {
            return Ok(());
        }

        let mut request = parse_message(entry.request, "request")?;
        request.retain(|field, _| !STALE_FIELDS.contains(&field.as_str()));
        let answer = match (entry.errors, entry.response) {
            (Some(errors), _) if !errors.is_empty() => LoggedAnswer::Error(errors),
            (_, Some(response)) => LoggedAnswer::Response(parse_value(response, "response")?),
            (_, None) if entry.responses.is_some() => LoggedAnswer::Response(Value::Null),
            // Pulumi's providertest drops the errors from a log that it rewrites, so any error will do.
            (_, None) => LoggedAnswer::Error(vec!["*".into()]),
        };
        self.calls.push(LoggedCall {
            line,
            method,
            request,
            answer,
            stream: parse_messages(entry.responses, "response")?,
            details: parse_messages(entry.status, "status")?,
            kind,
            provider,
            version,
            one_of_versions: None,
            process: metadata.instance.unwrap_or_default(),
            label: metadata.label,
            resource: entry.resource,
            time: entry.timestamp.unwrap_or_default(),
        });
        Ok(())
    }
}

fn parse_value(json: &RawValue, field: &str) -> Result<Value, String> {
    Value::from_json(json.get()).map_err(|error| format!("its {field} is unusable: {error}"))
}

fn parse_message(json: Option<&RawValue>, field: &str) -> Result<Map, String> {
    match json.map(|json| parse_value(json, field)).transpose()? {
        Some(Value::Map(message)) => Ok(message),
        _ => Err(format!("it has no {field}")),
    }
}

fn parse_messages(json: Option<Vec<&RawValue>>, field: &str) -> Result<Vec<Map>, String> {
    json.into_iter().flatten().map(|message| parse_message(Some(message), field)).collect()
}

/// Adds an excerpt to a schema. Both have sections, such as `resources`, and a later entry replaces an earlier one.
fn merge_schema(schema: &mut Map, excerpt: Map) {
    for (name, section) in excerpt {
        match (schema.get_mut(&name), section) {
            (Some(Value::Map(entries)), Value::Map(more)) => entries.extend(more),
            (_, section) => schema.set(name, section),
        }
    }
}

/// Fills in `provider` for the calls whose entries have no metadata.
fn infer_providers(calls: &mut [LoggedCall]) {
    // Most requests name a package. Configure does not, but it follows its provider's CheckConfig.
    let mut previous = String::new();
    for call in calls.iter_mut() {
        if call.provider.is_empty() {
            if let Some(package) = call.package() {
                call.provider = package;
            } else if call.name() == "Configure" {
                call.provider.clone_from(&previous);
            }
        }
        previous.clone_from(&call.provider);
    }
    // Any other call goes to the next provider that is known, or at the end of the log, to the last one.
    let Some(last_known) = calls.iter().rfind(|call| !call.provider.is_empty()) else { return };
    let mut next = last_known.provider.clone();
    for call in calls.iter_mut().rev() {
        if call.provider.is_empty() {
            call.provider.clone_from(&next);
        } else {
            next.clone_from(&call.provider);
        }
    }
}

/// Fills in `process` for the calls whose entries do not have it, as Pulumi's never do.
fn infer_processes(calls: &mut [LoggedCall]) {
    let mut by_provider: HashMap<String, ProcessNumbers> = HashMap::new();
    for call in calls.iter_mut().filter(|call| call.process.is_empty()) {
        let number = by_provider.entry(call.provider.clone()).or_default().assign(call.name());
        call.process = format!("{} {number}", call.provider);
    }
}

/// Numbers the processes of one provider, going by the order of its calls.
#[derive(Default)]
struct ProcessNumbers {
    newest: usize,
    last_configured: Option<usize>,
    /// The processes that have had their Handshake, but not yet their Configure.
    unconfigured: Vec<usize>,
}

impl ProcessNumbers {
    /// Returns the process that the next call went to.
    ///
    /// A Handshake begins a new process, and so does a second Configure. Calls about resources and functions go to the
    /// process that was configured last.
    fn assign(&mut self, method_name: &str) -> usize {
        match method_name {
            "Handshake" => {
                self.newest += 1;
                self.unconfigured.push(self.newest);
                self.newest
            }
            "Configure" => {
                if self.unconfigured.is_empty() && self.last_configured.is_some() {
                    self.newest += 1;
                }
                let process = self.unconfigured.pop().unwrap_or(self.newest);
                self.last_configured = Some(process);
                process
            }
            "Check" | "Diff" | "Create" | "Read" | "Update" | "Delete" | "Invoke" => {
                self.last_configured.unwrap_or(self.newest)
            }
            _ => self.newest,
        }
    }
}
