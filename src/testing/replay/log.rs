//! Reads the provider calls out of a log, and works out which process each went to.

use std::collections::HashMap;

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::pulumi::recording::MethodTypes;
use crate::resource::Urn;
use crate::value::{Map, Value, token};

const SERVICE: &str = "/pulumirpc.ResourceProvider/";

/// What is sent again. Cancel goes to each process as it closes, and a version is expected to differ.
const REPLAYED: [&str; 15] = [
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

/// They name, or promise, servers that were part of the recorded run.
const OF_THAT_RUN: [&str; 7] = [
    "resourceStatusAddress",
    "resourceStatusToken",
    "oldViews",
    "supportsViews",
    "mapperTarget",
    "loaderTarget",
    "resolverTarget",
];

#[derive(Clone)]
pub(super) struct Call {
    pub(super) line: usize,
    pub(super) name: String,
    /// Absent if it cannot be replayed.
    pub(super) method: Option<&'static str>,
    pub(super) request: Map,
    pub(super) expected: Expected,
    /// Empty if nothing in the log says.
    pub(super) provider: String,
    pub(super) process: String,
}

#[derive(Clone)]
pub(super) enum Expected {
    Response(Value),
    /// Any one of these.
    Error(Vec<String>),
}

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

#[derive(Default, Deserialize)]
struct Metadata {
    name: Option<String>,
    instance: Option<String>,
}

impl Call {
    pub(super) fn is(&self, names: &[&str]) -> bool {
        names.contains(&self.name.as_str())
    }

    pub(super) fn text(&self, field: &str) -> &str {
        self.request.get(field).and_then(Value::as_str).unwrap_or_default()
    }

    /// The package that the request itself names.
    fn package(&self) -> Option<String> {
        let urn = Urn::verbatim(self.text("urn"));
        let token = [urn.type_token(), self.text("tok")].into_iter().find(|token| !token.is_empty())?;
        Some(token::serving_package(token).into())
    }
}

/// No error quotes the log, which may hold secrets.
pub(super) fn read(text: &str) -> Result<Vec<Call>, String> {
    let (mut calls, mut line, mut counted) = (Vec::new(), 1, 0);
    for document in serde_json::Deserializer::from_str(text).into_iter::<&RawValue>() {
        let document = document.map_err(|error| format!("not JSON: {error}"))?;
        for entry in serde_json::from_str(document.get()).unwrap_or_else(|_| vec![document]) {
            let start = entry.get().as_ptr().addr() - text.as_ptr().addr();
            line += text[std::mem::replace(&mut counted, start)..start].matches('\n').count();
            calls.extend(call(entry, line).map_err(|reason| format!("line {line}: {reason}"))?);
        }
    }
    name_providers(&mut calls);
    name_processes(&mut calls);
    Ok(calls)
}

fn call(entry: &RawValue, line: usize) -> Result<Option<Call>, String> {
    let entry = serde_json::from_str(entry.get()).ok().filter(|_| entry.get().starts_with('{'));
    let entry: Entry<'_> =
        entry.ok_or("it is no entry, with one each of method, request, and response or a list of errors")?;
    let path = entry.method.unwrap_or_default();
    let Some(name) = path.strip_prefix(SERVICE).filter(|name| !["GetPluginInfo", "Attach", "Cancel"].contains(name))
    else {
        return Ok(None);
    };
    let method = REPLAYED.into_iter().find(|method| *method == path);
    // A stream has a line for each message, and only one has the request.
    if entry.progress.as_deref() == Some("request_started") || (method.is_none() && entry.request.is_none()) {
        return Ok(None);
    }
    let value =
        |raw: &RawValue, what| Value::from_json(raw.get()).map_err(|error| format!("its {what} is unusable: {error}"));
    let Some(Value::Map(mut request)) = entry.request.map(|raw| value(raw, "request")).transpose()? else {
        return Err("it has no request".into());
    };
    request.retain(|field, _| !OF_THAT_RUN.contains(&field.as_str()));
    if let Some(shape) = method.and_then(MethodTypes::of).filter(|_| !super::has_redaction(&request)) {
        shape.write_request(&request).map_err(|error| error.to_string())?;
    }
    let expected = match (entry.errors.filter(|errors| !errors.is_empty()), entry.response) {
        (Some(errors), _) => Expected::Error(errors),
        (None, Some(response)) => Expected::Response(value(response, "response")?),
        // providertest drops the errors of a log that it rewrites.
        (None, None) => Expected::Error(vec!["*".into()]),
    };
    let Metadata { name: provider, instance } = entry.metadata.unwrap_or_default();
    let (provider, process) = (provider.unwrap_or_default(), instance.unwrap_or_default());
    Ok(Some(Call { line, name: name.into(), method, request, expected, provider, process }))
}

/// Where the metadata is gone, a call that names no package goes with its neighbour.
fn name_providers(calls: &mut [Call]) {
    let mut last = String::new();
    for call in calls.iter_mut() {
        if call.provider.is_empty() {
            let follows = call.is(&["Configure"]).then(|| last.clone());
            call.provider = call.package().or(follows).unwrap_or_default();
        }
        last.clone_from(&call.provider);
    }
    last = calls.iter().rev().map(|call| call.provider.clone()).find(|name| !name.is_empty()).unwrap_or_default();
    for call in calls.iter_mut().rev() {
        if call.provider.is_empty() { call.provider.clone_from(&last) } else { last.clone_from(&call.provider) }
    }
}

/// Pulumi does not say which process took a call. A Handshake begins one, and so does a second configuration.
/// Work on resources goes to the one that was configured last.
fn name_processes(calls: &mut [Call]) {
    #[derive(Default)]
    struct Processes {
        newest: usize,
        configured: Option<usize>,
        /// Those that have shaken hands and are waiting for their configuration.
        waiting: Vec<usize>,
    }
    let mut all: HashMap<String, Processes> = HashMap::new();
    for call in calls.iter_mut().filter(|call| call.process.is_empty()) {
        let Processes { newest, configured, waiting } = all.entry(call.provider.clone()).or_default();
        let number = match call.name.as_str() {
            "Handshake" => {
                *newest += 1;
                waiting.push(*newest);
                *newest
            }
            "Configure" => {
                *newest += usize::from(waiting.is_empty() && configured.is_some());
                *configured.insert(waiting.pop().unwrap_or(*newest))
            }
            "Check" | "Diff" | "Create" | "Read" | "Update" | "Delete" | "Invoke" => configured.unwrap_or(*newest),
            _ => *newest,
        };
        call.process = format!("{} {number}", call.provider);
    }
}
