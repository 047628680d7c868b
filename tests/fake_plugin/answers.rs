//! The plugin's answers. Left alone it is an older provider that accepts nothing special and echoes its inputs.
//! With the variable `FAKE_CLOUD` its resources are real objects in the [`cloud`].
//!
//! | Word | Effect |
//! |---|---|
//! | `fail=CODE`, `message=TEXT`, `pad=BYTES` | fails with this status, after any stream items |
//! | `fail-if-cancelled` | fails if the plugin has been sent Cancel, as a real provider's calls do |
//! | `partial`, `missing-key=KEY`, `bad-input=PATH` | adds that detail to the failure |
//! | `refuse=PATH` | succeeds, with a check failure |
//! | `accept=secrets,references,outputs,preview,autonaming` | in Handshake, which is otherwise UNIMPLEMENTED, or Configure |
//! | `version=`, `id=`, `items=COUNT`, `gone`, `replace=KEY`, `delete-first`, `changes=0..2` | what they say |
//! | `schema=JSON`, `schema-file=PATH` | its schema, which is otherwise `{}` |
//! | `with=JSON`, `copy=KEY` | adds to the outputs; `copy` puts a property inside a longer text |
//! | `requires=NAME@VERSION`, `bail`, `error=TEXT` | as a language runtime |
//! | `raw=BYTES`, `flood=BYTES`, `no-message` | these properties, that many bytes, or no answer at all |

use grpcio::RpcStatus;
use protobuf::well_known_types::any::Any;
use protobuf::{EnumOrUnknown, Message};
use serde_json::{Value, json};

use crate::actions::{self, ATTACHED_ENGINE, Call};
use crate::cloud;
use crate::pb::{errors, language, plugin, provider::*, status};
use crate::structs::{read, write};

pub const METHODS: [&str; 17] = [
    "Handshake",
    "Attach",
    "GetPluginInfo",
    "GetSchema",
    "CheckConfig",
    "DiffConfig",
    "Configure",
    "Check",
    "Diff",
    "Create",
    "Read",
    "List",
    "Update",
    "Delete",
    "Invoke",
    "StreamInvoke",
    "Cancel",
];

macro_rules! message {
    ($type:ty { $($field:ident: $value:expr),* }) => {{
        let mut message = <$type>::new();
        $(message.$field = $value;)*
        message.write_to_bytes().expect("a message")
    }};
}

fn parse<M: Message>(bytes: &[u8]) -> M {
    M::parse_from_bytes(bytes).expect("a well-formed request")
}

/// A request's main properties, and what else the journal should have.
fn open(method: &str, bytes: &[u8]) -> (Option<Vec<u8>>, Value) {
    macro_rules! pick {
        ($type:ty, $request:ident => $main:expr, $rest:tt) => {{
            let $request: $type = parse(bytes);
            ($main, json!($rest))
        }};
    }
    match method {
        "Handshake" => {
            pick!(ProviderHandshakeRequest, r => None, {"engine": r.engine_address, "root": r.root_directory})
        }
        "Attach" => pick!(plugin::PluginAttach, r => None, {"engine": r.address}),
        "Configure" => pick!(ConfigureRequest, r => r.args, {"variables": r.variables, "urn": r.urn}),
        "CheckConfig" | "Check" => {
            pick!(CheckRequest, r => r.news, {
                "olds": read(&r.olds),
                "urn": r.urn,
                "seed": r.random_seed,
                "autonaming": r.autonaming.as_ref().map(|naming| format!("{:?} {}", naming.mode, naming.proposed_name)),
            })
        }
        "DiffConfig" | "Diff" => {
            pick!(DiffRequest, r => r.news, {"olds": read(&r.olds), "old_inputs": read(&r.old_inputs)})
        }
        "Create" => {
            pick!(CreateRequest, r => r.properties, {"preview": r.preview, "timeout": r.timeout, "name": r.name})
        }
        "Read" => pick!(ReadRequest, r => r.properties, {"id": r.id}),
        "Update" => {
            pick!(UpdateRequest, r => r.news, {"id": r.id, "preview": r.preview, "olds": read(&r.olds), "timeout": r.timeout})
        }
        "Delete" => pick!(DeleteRequest, r => r.properties, {"id": r.id}),
        "List" => pick!(ListRequest, r => r.query, {}),
        "Invoke" | "StreamInvoke" => pick!(InvokeRequest, r => r.args, {"token": r.tok}),
        "Run" => pick!(language::RunRequest, r => None, {"monitor": r.monitor_address, "told": {
            "who": [r.organization, r.project, r.stack],
            "args": r.args,
            "config": r.config,
            "secret": r.config_secret_keys,
            "modes": [r.dry_run, r.query_mode],
            "where": [r.info.root_directory, r.info.program_directory, r.info.entry_point],
            "options": read(&r.info.options),
        }}),
        _ => (None, json!({})),
    }
}

pub fn answer(method: &'static str, request: &[u8]) -> (Vec<Vec<u8>>, Option<RpcStatus>) {
    let (bytes, mut entry) = open(method, request);
    let properties = read(&bytes);
    entry["method"] = method.into();
    entry["properties"] = if request.len() < 1 << 20 { properties.clone() } else { "large".into() };
    if method == "Attach" {
        *ATTACHED_ENGINE.lock() = entry["engine"].as_str().map(String::from);
    }
    actions::note(entry.clone());

    let mut call = Call::performed(method, &properties);
    if call.is_cancelled() {
        return (Vec::new(), Some(RpcStatus::with_message(2, "cancelled".into())));
    }
    let mut outputs = outputs(&call, bytes, properties.clone());
    if cloud::is_in_use() && call.option("fail").is_none() && entry["preview"] != true {
        match reach_cloud(method, &properties, &mut entry, &mut outputs) {
            Ok(Some(stage)) => call = Call::performed(stage, &properties),
            Ok(None) => {}
            Err(message) => return (Vec::new(), Some(RpcStatus::with_message(6, message))),
        }
    }
    let failure = failure(&call, method, &entry, &outputs);
    let count = call.option("items").map_or(usize::from(failure.is_none()), |count| count.parse().expect("a count"));
    let count = if call.option("no-message").is_some() { 0 } else { count };
    (vec![success(&call, method, &entry, outputs); count], failure)
}

/// Carries out a call on the cloud, and puts the id in `entry`. Returns the stage that follows a change.
fn reach_cloud(
    method: &str,
    properties: &Value,
    entry: &mut Value,
    outputs: &mut Option<Vec<u8>>,
) -> Result<Option<&'static str>, String> {
    let id = entry["id"].as_str().unwrap_or_default().to_owned();
    match method {
        "Configure" => cloud::configure(properties),
        "Read" => *outputs = cloud::read(&id).and_then(|object| write(&object)),
        "Create" => {
            entry["id"] = cloud::create(properties)?.into();
            return Ok(Some("Created"));
        }
        "Update" => {
            cloud::write(&id, properties);
            return Ok(Some("Updated"));
        }
        "Delete" => {
            cloud::delete(&id);
            return Ok(Some("Deleted"));
        }
        _ => {}
    }
    Ok(None)
}

fn outputs(call: &Call, bytes: Option<Vec<u8>>, mut properties: Value) -> Option<Vec<u8>> {
    if let Some(size) = call.option("flood") {
        return Some(vec![0; size.parse().expect("a size")]);
    }
    let copy = call
        .option("copy")
        .map(|key| json!({"copy": {"inside": [format!("<{}>", properties[key].as_str().unwrap_or_default())]}}));
    let Some(Value::Object(more)) = call.option("with").map(|json| json.parse().expect("JSON")).or(copy) else {
        return call.bytes("raw").or(bytes);
    };
    more.into_iter().for_each(|(key, value)| properties[key] = value);
    write(&properties)
}

fn success(call: &Call, method: &str, entry: &Value, outputs: Option<Vec<u8>>) -> Vec<u8> {
    let accepts = |what| call.option("accept").is_some_and(|all| all.contains(what));
    let refusal = |property| CheckFailure { property, reason: "will not do".into(), ..Default::default() };
    let failures = Vec::from_iter(call.option("refuse").map(refusal));
    let fresh_id = || format!("thing-{}", std::time::UNIX_EPOCH.elapsed().expect("a clock").as_nanos());
    let id = call.option("id").or(entry["id"].as_str().map(String::from)).unwrap_or_else(fresh_id);
    match method {
        "Handshake" => message!(ProviderHandshakeResponse {
            accept_secrets: accepts("secrets"),
            accept_resources: accepts("references"),
            accept_outputs: accepts("outputs")
        }),
        "Configure" => message!(ConfigureResponse {
            accept_secrets: accepts("secrets"),
            accept_resources: accepts("references"),
            accept_outputs: accepts("outputs"),
            supports_preview: accepts("preview"),
            supports_autonaming_configuration: accepts("autonaming")
        }),
        "GetPluginInfo" => message!(plugin::PluginInfo { version: call.option("version").unwrap_or_default() }),
        "GetSchema" => {
            let from_file = call.option("schema-file").map(|path| std::fs::read_to_string(path).expect("a schema"));
            message!(GetSchemaResponse { schema: call.option("schema").or(from_file).unwrap_or("{}".into()) })
        }
        "CheckConfig" | "Check" => message!(CheckResponse { inputs: outputs, failures: failures }),
        "DiffConfig" | "Diff" => {
            let mut replaces = Vec::from_iter(call.option("replace"));
            if cloud::is_in_use() && method == "Diff" {
                replaces.extend(["name".into(), "zone".into()]);
            }
            replaces.retain(|key| entry["properties"][key] != entry["old_inputs"][key]);
            let changes = call
                .option("changes")
                .map_or(2 * i32::from(!replaces.is_empty()), |code| code.parse().expect("a code"));
            let name = &entry["properties"]["name"];
            let keeps_its_name = cloud::is_in_use() && name.is_string() && *name == entry["old_inputs"]["name"];
            message!(DiffResponse {
                replaces: replaces,
                changes: EnumOrUnknown::from_i32(changes),
                delete_before_replace: call.option("delete-first").is_some() || keeps_its_name
            })
        }
        "Create" => message!(CreateResponse { id: id, properties: outputs }),
        // An import, which has no old inputs to keep.
        "Read" if cloud::is_in_use() && entry["properties"] == json!({}) => {
            message!(ReadResponse { id: id, inputs: outputs.clone(), properties: outputs })
        }
        "Read" if call.option("gone").is_none() => message!(ReadResponse { id: id, properties: outputs }),
        "Update" => message!(UpdateResponse { properties: outputs }),
        "List" => {
            let again = list_response::Continuation { continuation_token: "again".into(), ..Default::default() };
            message!(ListResponse { response: Some(list_response::Response::Continuation(again)) })
        }
        "Invoke" | "StreamInvoke" => message!(InvokeResponse { return_: outputs, failures: failures }),
        "GetRequiredPlugins" => {
            let plugin = |text: String| {
                let (name, version) = text.split_once('@').map(|(name, version)| (name.into(), version.into()))?;
                Some(language::PluginDependency { name, version, kind: "resource".into(), ..Default::default() })
            };
            message!(language::GetRequiredPluginsResponse {
                plugins: Vec::from_iter(call.option("requires").and_then(plugin))
            })
        }
        "Run" => message!(language::RunResponse {
            bail: call.option("bail").is_some(),
            error: call.option("error").unwrap_or_default()
        }),
        _ => Vec::new(),
    }
}

fn failure(call: &Call, method: &str, entry: &Value, outputs: &Option<Vec<u8>>) -> Option<RpcStatus> {
    let old_plugin = method == "Handshake" && call.option("accept").is_none();
    let code: i32 = call.option("fail").map(|code| code.parse().expect("a code")).or(old_plugin.then_some(12))?;
    let padding = "x".repeat(call.option("pad").map_or(0, |size| size.parse().expect("a size")));
    let message = call.option("message").unwrap_or("it went wrong".into()) + &padding;

    let any =
        |name, value| Any { type_url: format!("type.googleapis.com/pulumirpc.{name}"), value, ..Default::default() };
    let partial = call.option("partial").map(|_| {
        let reasons = vec!["it never became healthy".into()];
        any(
            "ErrorResourceInitFailed",
            message!(errors::ErrorResourceInitFailed {
                id: entry["id"].as_str().unwrap_or("half-made").into(),
                properties: outputs.clone(),
                reasons: reasons
            }),
        )
    });
    let missing = call.option("missing-key").map(|name| {
        let key = errors::configure_error_missing_keys::MissingKey {
            name,
            description: "where things go".into(),
            ..Default::default()
        };
        any("ConfigureErrorMissingKeys", message!(errors::ConfigureErrorMissingKeys { missing_keys: vec![key] }))
    });
    let bad_input = call.option("bad-input").map(|property_path| {
        let error = errors::input_properties_error::PropertyError {
            property_path,
            reason: "is too big".into(),
            ..Default::default()
        };
        any("InputPropertiesError", message!(errors::InputPropertiesError { errors: vec![error] }))
    });
    let details = partial.into_iter().chain(missing).chain(bad_input).collect();
    Some(RpcStatus::with_details(code, message, message!(status::Status { code: code, details: details })))
}
