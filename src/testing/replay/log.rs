//! Parses the provider calls in a gRPC log, and works out which provider and which process each went to.
//!
//! A log may hold secrets, so no error here quotes it.

use std::collections::HashMap;

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::pulumi::recording::{MethodTypes, contains_redaction};
use crate::value::token;
use crate::{Map, Urn, Value};

const SERVICE_PREFIX: &str = "/pulumirpc.ResourceProvider/";

/// The methods that are sent again. A call to any other is reported as skipped, unless [`IGNORED_METHODS`] has it.
const REPLAYED_METHODS: [&str; 15] = [
    "/pulumirpc.ResourceProvider/Handshake",
    "/pulumirpc.ResourceProvider/Parameterize",
    "/pulumirpc.ResourceProvider/GetSchema",
    "/pulumirpc.ResourceProvider/GetMapping",
    "/pulumirpc.ResourceProvider/GetMappings",
    "/pulumirpc.ResourceProvider/CheckConfig",
    "/pulumirpc.ResourceProvider/DiffConfig",
    "/pulumirpc.ResourceProvider/Configure",
    "/pulumirpc.ResourceProvider/Check",
    "/pulumirpc.ResourceProvider/Diff",
    "/pulumirpc.ResourceProvider/Create",
    "/pulumirpc.ResourceProvider/Read",
    "/pulumirpc.ResourceProvider/Update",
    "/pulumirpc.ResourceProvider/Delete",
    "/pulumirpc.ResourceProvider/Invoke",
];

/// The methods that are left out of the report. The host attaches and cancels by itself, and the version that
/// GetPluginInfo returns is expected to differ.
const IGNORED_METHODS: [&str; 3] = ["GetPluginInfo", "Attach", "Cancel"];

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

/// One call to a provider, with the answer that it got at the time.
#[derive(Clone)]
pub(super) struct LoggedCall {
    pub(super) line: usize,
    /// The method's short name, such as `Create`.
    pub(super) name: String,
    /// The method's full path, or `None` if it cannot be replayed.
    pub(super) method: Option<&'static str>,
    pub(super) request: Map,
    pub(super) answer: LoggedAnswer,
    /// The provider's name. Empty if nothing in the log reveals it.
    pub(super) provider: String,
    /// A key that is the same for all calls that went to one process.
    pub(super) process: String,
}

/// What the provider answered when the log was recorded.
#[derive(Clone)]
pub(super) enum LoggedAnswer {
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
    #[serde(borrow)]
    response: Option<&'a RawValue>,
    errors: Option<Vec<String>>,
    progress: Option<String>,
    metadata: Option<Metadata>,
}

/// The part of an entry that says which plugin was called.
#[derive(Default, Deserialize)]
struct Metadata {
    /// The provider's name.
    name: Option<String>,
    /// A key for the provider's process. Pulumi's logs do not have it.
    instance: Option<String>,
}

impl LoggedCall {
    /// Returns whether the call only prepares a provider for later calls.
    pub(super) fn is_setup(&self) -> bool {
        matches!(self.name.as_str(), "Handshake" | "Parameterize" | "CheckConfig" | "DiffConfig" | "Configure")
    }

    pub(super) fn is_mutation(&self) -> bool {
        matches!(self.name.as_str(), "Create" | "Update" | "Delete")
    }

    /// Returns a string field of the request, or an empty string if it has none.
    pub(super) fn field(&self, name: &str) -> &str {
        self.request.get(name).and_then(Value::as_str).unwrap_or_default()
    }

    pub(super) fn urn(&self) -> Urn {
        Urn::verbatim(self.field("urn"))
    }

    /// Returns the name of this call's case in the report. A request has a URN or a function's token, never both.
    pub(super) fn title(&self) -> String {
        let title = format!("line {}: {} {}{}", self.line, self.name, self.urn().name(), self.field("tok"));
        title.trim_end().into()
    }

    /// Returns the package of the type or function that the request names.
    fn package(&self) -> Option<String> {
        let urn = self.urn();
        let token = [urn.type_token(), self.field("tok")].into_iter().find(|token| !token.is_empty())?;
        Some(token::serving_package(token).into())
    }
}

/// Returns whether the log has a placeholder instead of a secret somewhere in this request.
pub(super) fn has_redacted_secret(request: &Map) -> bool {
    request.values().any(contains_redaction)
}

/// Parses a log, which is a series of JSON documents. Each is an entry, or an array of entries.
pub(super) fn parse(text: &str) -> Result<Vec<LoggedCall>, String> {
    let mut calls = Vec::new();
    let mut line = 1;
    let mut previous_offset = 0;
    for document in serde_json::Deserializer::from_str(text).into_iter::<&RawValue>() {
        let document = document.map_err(|error| format!("not JSON: {error}"))?;
        // A document that is not an array is a single entry.
        let entries: Vec<&RawValue> = serde_json::from_str(document.get()).unwrap_or_else(|_| vec![document]);
        for entry in entries {
            // A `RawValue` is a slice of `text`, so its address tells where in the log it is.
            let offset = entry.get().as_ptr().addr() - text.as_ptr().addr();
            line += text[previous_offset..offset].matches('\n').count();
            previous_offset = offset;
            if let Some(call) = parse_entry(entry.get(), line).map_err(|reason| format!("line {line}: {reason}"))? {
                calls.push(call);
            }
        }
    }
    infer_providers(&mut calls);
    infer_processes(&mut calls);
    Ok(calls)
}

/// Parses one entry. Returns `None` if it is not a provider call, or if it gets no case in the report.
fn parse_entry(json: &str, line: usize) -> Result<Option<LoggedCall>, String> {
    let entry: Entry<'_> = match serde_json::from_str(json) {
        // serde would also fill a struct from an array.
        Ok(entry) if json.starts_with('{') => entry,
        _ => {
            return Err(
                "it is not a log entry: an object with one method, one request, and a response or errors".into()
            );
        }
    };
    let path = entry.method.unwrap_or_default();
    let Some(name) = path.strip_prefix(SERVICE_PREFIX) else { return Ok(None) };
    let method = REPLAYED_METHODS.into_iter().find(|method| *method == path);
    let is_unfinished = entry.progress.as_deref() == Some("request_started");
    // A stream has an entry for each message, and only one of those has the request.
    let is_stream_message = method.is_none() && entry.request.is_none();
    if IGNORED_METHODS.contains(&name) || is_unfinished || is_stream_message {
        return Ok(None);
    }

    let request = parse_request(entry.request, method)?;
    let answer = match (entry.errors, entry.response) {
        (Some(errors), _) if !errors.is_empty() => LoggedAnswer::Error(errors),
        (_, Some(response)) => LoggedAnswer::Response(parse_message(response, "response")?),
        // Pulumi's providertest drops the errors from a log that it rewrites, so any error will do.
        (_, None) => LoggedAnswer::Error(vec!["*".into()]),
    };
    let metadata = entry.metadata.unwrap_or_default();
    Ok(Some(LoggedCall {
        line,
        name: name.into(),
        method,
        request,
        answer,
        provider: metadata.name.unwrap_or_default(),
        process: metadata.instance.unwrap_or_default(),
    }))
}

/// Parses an entry's request, and removes its [`STALE_FIELDS`].
fn parse_request(json: Option<&RawValue>, method: Option<&'static str>) -> Result<Map, String> {
    let message = match json {
        Some(json) => parse_message(json, "request")?,
        None => Value::Null,
    };
    let Value::Map(mut request) = message else {
        return Err("it has no request".into());
    };
    request.retain(|field, _| !STALE_FIELDS.contains(&field.as_str()));
    // Encode it once now, so that a malformed request is found before anything is sent.
    if let Some(types) = method.and_then(MethodTypes::of)
        && !has_redacted_secret(&request)
    {
        types.write_request(&request).map_err(|error| error.to_string())?;
    }
    Ok(request)
}

fn parse_message(json: &RawValue, field: &str) -> Result<Value, String> {
    Value::from_json(json.get()).map_err(|error| format!("its {field} is unusable: {error}"))
}

/// Fills in `provider` for the calls whose entries have no metadata.
fn infer_providers(calls: &mut [LoggedCall]) {
    // Most requests name a package. Configure does not, but it follows its provider's CheckConfig.
    let mut previous = String::new();
    for call in calls.iter_mut() {
        if call.provider.is_empty() {
            if let Some(package) = call.package() {
                call.provider = package;
            } else if call.name == "Configure" {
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
        let number = by_provider.entry(call.provider.clone()).or_default().assign(&call.name);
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
