//! The plugin as a Terraform provider on protocol 5, with one type of resource, `fake_thing`, in the [`cloud`].
//!
//! Its stages have the names of Pulumi's methods, so that one script serves both ecosystems.
//!
//! | Stage | Call |
//! |---|---|
//! | `CheckConfig`, `Configure`, `Check` | Validating and taking the configuration, and validating a resource |
//! | `Upgrade`, `Read`, `Import` | UpgradeResourceState, ReadResource and ImportResourceState |
//! | `PlanCreate`, `Diff`, `PlanDelete` | Planning a create, an update and a delete |
//! | `Create`, `Update`, `Delete` | Applying those |
//! | `Cancel` | Stop |
//!
//! | Word | Effect |
//! |---|---|
//! | `fail=ANY`, `message=TEXT` | answers with an error, and with no state |
//! | `partial` | the error comes with the planned state, as SDKv2's do |
//! | `with=JSON` | lays these attributes over the state that it answers with |
//! | `id=ID` | the id of a new resource |
//!
//! If the variable `FAKE_SCHEMA` is set, GetSchema is noted in the journal, and these words in it change the schema.
//!
//! | Word | Effect |
//! |---|---|
//! | `optional` | sets the capability `get_provider_schema_optional` |
//! | `beta` | adds the type `fake_beta`, which is like `fake_thing` |
//! | `routes` | adds `route`, a set of blocks that hold only blocks and computed attributes |
//! | `needs-region` | makes `region` a required part of the configuration |

use grpcio::RpcStatus;
use protobuf::{Message, MessageField};
use rmpv::Value as Packed;
use serde_json::{Value, json};

use crate::actions::{self, Call};
use crate::cloud;
use crate::pb::tfplugin5::attribute_path::{Step, step::Selector};
use crate::pb::tfplugin5::schema::{Attribute, Block, NestedBlock, nested_block::NestingMode};
use crate::pb::tfplugin5::*;

pub const METHODS: [&str; 10] = [
    "GetSchema",
    "PrepareProviderConfig",
    "Configure",
    "ValidateResourceTypeConfig",
    "UpgradeResourceState",
    "ReadResource",
    "PlanResourceChange",
    "ApplyResourceChange",
    "ImportResourceState",
    "Stop",
];

const STRING: &str = r#""string""#;
/// Stands for an unknown value.
const UNKNOWN: &str = "(known after apply)";
/// A change to one of these needs a replacement.
const REPLACING: [&str; 2] = ["name", "zone"];
const ATTRIBUTES: [&str; 9] = ["id", "name", "zone", "size", "prefix", "limit", "tags", "token", "password"];

fn schemas() -> get_provider_schema::Response {
    let optional = |name: &str, kind: &str| Attribute {
        name: name.into(),
        type_: kind.into(),
        optional: true,
        ..Default::default()
    };
    let write_only = |name: &str| Attribute { write_only: true, ..optional(name, STRING) };
    let block = |attributes, block_types| MessageField::some(Block { attributes, block_types, ..Default::default() });
    let rule = NestedBlock {
        type_name: "rule".into(),
        nesting: NestingMode::LIST.into(),
        block: block(vec![optional("port", r#""number""#), write_only("key")], Vec::new()),
        ..Default::default()
    };
    let attributes = vec![
        Attribute { optional: false, computed: true, ..optional("id", STRING) },
        optional("name", STRING),
        optional("zone", STRING),
        optional("size", STRING),
        optional("prefix", STRING),
        optional("limit", r#""number""#),
        optional("tags", r#"["map","string"]"#),
        Attribute { sensitive: true, ..optional("token", STRING) },
        write_only("password"),
    ];
    let config = block(vec![optional("region", STRING), optional("token", STRING)], Vec::new());
    get_provider_schema::Response {
        provider: Some(Schema { block: config, ..Default::default() }).into(),
        resource_schemas: [(
            "fake_thing".into(),
            Schema { block: block(attributes, vec![rule]), ..Default::default() },
        )]
        .into(),
        server_capabilities: Some(ServerCapabilities { plan_destroy: true, ..Default::default() }).into(),
        ..Default::default()
    }
}

fn vary(mut schemas: get_provider_schema::Response) -> get_provider_schema::Response {
    let Ok(words) = std::env::var("FAKE_SCHEMA") else { return schemas };
    actions::note(json!({"method": "GetSchema"}));
    for word in words.split_whitespace() {
        match word {
            "optional" => schemas.server_capabilities.mut_or_insert_default().get_provider_schema_optional = true,
            "beta" => {
                let thing = schemas.resource_schemas["fake_thing"].clone();
                schemas.resource_schemas.insert("fake_beta".into(), thing);
            }
            "routes" => {
                let thing = schemas.resource_schemas.get_mut("fake_thing").expect("the type is there");
                thing.block.mut_or_insert_default().block_types.push(route_block());
            }
            "needs-region" => {
                let region = &mut schemas.provider.mut_or_insert_default().block.mut_or_insert_default().attributes[0];
                region.required = true;
                region.optional = false;
            }
            _ => panic!("FAKE_SCHEMA has the unknown word {word}"),
        }
    }
    schemas
}

fn route_block() -> NestedBlock {
    let computed = |name: &str| Attribute {
        name: name.into(),
        type_: STRING.into(),
        optional: true,
        computed: true,
        ..Default::default()
    };
    let nested = |name: &str, nesting: NestingMode, attributes, block_types| NestedBlock {
        type_name: name.into(),
        nesting: nesting.into(),
        block: MessageField::some(Block { attributes, block_types, ..Default::default() }),
        ..Default::default()
    };
    let target = nested("target", NestingMode::LIST, vec![computed("host"), computed("id")], Vec::new());
    nested("route", NestingMode::SET, vec![computed("from"), computed("to")], vec![target])
}

/// Replaces the `id` of each route's targets, where it is `old`.
fn replace_target_ids(state: &mut Value, old: &Value, new: &str) {
    let routes = state.get_mut("route").and_then(Value::as_array_mut);
    for target in routes.into_iter().flatten().filter_map(|route| route["target"].as_array_mut()).flatten() {
        if target["id"] == *old {
            target["id"] = new.into();
        }
    }
}

pub fn answer(method: &'static str, request: &[u8]) -> (Vec<Vec<u8>>, Option<RpcStatus>) {
    let response = match method {
        "GetSchema" => bytes(vary(schemas())),
        "PrepareProviderConfig" => {
            let call = enter("CheckConfig", &decode(&parse::<prepare_provider_config::Request>(request).config));
            bytes(prepare_provider_config::Response { diagnostics: errors(&call), ..Default::default() })
        }
        "Configure" => {
            let config = decode(&parse::<configure::Request>(request).config);
            cloud::configure(&config);
            bytes(configure::Response { diagnostics: errors(&enter("Configure", &config)), ..Default::default() })
        }
        "ValidateResourceTypeConfig" => {
            bytes(validate(&decode(&parse::<validate_resource_type_config::Request>(request).config)))
        }
        "UpgradeResourceState" => {
            let request: upgrade_resource_state::Request = parse(request);
            let state = serde_json::from_slice(&request.raw_state.json).expect("a state is JSON");
            let diagnostics = errors(&enter("Upgrade", &state));
            bytes(upgrade_resource_state::Response {
                upgraded_state: encode(&state),
                diagnostics,
                ..Default::default()
            })
        }
        "ReadResource" => bytes(refresh(&decode(&parse::<read_resource::Request>(request).current_state))),
        "PlanResourceChange" => bytes(plan(&parse(request))),
        "ApplyResourceChange" => bytes(apply(&parse(request))),
        "ImportResourceState" => {
            let request: import_resource_state::Request = parse(request);
            let state = json!({"id": request.id});
            let diagnostics = errors(&enter("Import", &state));
            let found = import_resource_state::ImportedResource {
                type_name: request.type_name,
                state: encode(&state),
                ..Default::default()
            };
            bytes(import_resource_state::Response {
                imported_resources: vec![found],
                diagnostics,
                ..Default::default()
            })
        }
        _ => {
            enter("Cancel", &Value::Null);
            bytes(stop::Response::new())
        }
    };
    (vec![response], None)
}

/// Notes a call in the journal, and carries out its part of the script.
fn enter(stage: &'static str, properties: &Value) -> Call {
    actions::note(json!({"method": stage, "id": properties["id"], "properties": properties}));
    Call::performed(stage, properties)
}

/// Like SDKv2, it refuses the zeros that it reads for what was never set, and points at the wrong attribute.
fn validate(config: &Value) -> validate_resource_type_config::Response {
    let mut diagnostics = errors(&enter("Check", config));
    if config["prefix"] == "" {
        diagnostics.push(Diagnostic { attribute: Some(path("name")).into(), ..error("a prefix must not be empty") });
    }
    if config["limit"] == 0 {
        diagnostics.push(Diagnostic { attribute: Some(path("size")).into(), ..error("a limit must be at least 1") });
    }
    validate_resource_type_config::Response { diagnostics, ..Default::default() }
}

fn refresh(state: &Value) -> read_resource::Response {
    let call = enter("Read", state);
    let mut found = cloud::read(id_of(state)).unwrap_or_default();
    if !found.is_null() {
        found["id"] = state["id"].clone();
        call.overlay(&mut found);
    }
    read_resource::Response { new_state: encode(&found), diagnostics: errors(&call), ..Default::default() }
}

fn plan(request: &plan_resource_change::Request) -> plan_resource_change::Response {
    let prior = decode(&request.prior_state);
    let mut planned = decode(&request.proposed_new_state);
    let call = match (prior.is_null(), planned.is_null()) {
        (true, _) => enter("PlanCreate", &planned),
        (_, true) => enter("PlanDelete", &prior),
        _ => enter("Diff", &planned),
    };
    if prior.is_null() {
        planned["id"] = UNKNOWN.into();
    }
    replace_target_ids(&mut planned, &Value::Null, UNKNOWN);
    // Like SDKv2, it sees no change between a zero and nothing.
    for (name, zero) in [("prefix", json!("")), ("limit", json!(0))] {
        if !planned.is_null() && planned[name].is_null() && prior[name] == zero {
            planned[name] = zero;
        }
    }
    plan_resource_change::Response {
        planned_state: encode(&planned),
        requires_replace: REPLACING.map(path).into(),
        diagnostics: errors(&call),
        legacy_type_system: !prior.is_null(),
        // Whoever applies this plan has to hand these back.
        planned_private: b"planned".into(),
        ..Default::default()
    }
}

fn apply(request: &apply_resource_change::Request) -> apply_resource_change::Response {
    assert_eq!(request.planned_private, b"planned", "an apply did not come from a plan");
    let prior = decode(&request.prior_state);
    let mut state = decode(&request.planned_state);
    let (before, after) = match (prior.is_null(), state.is_null()) {
        (true, _) => ("Create", "Created"),
        (_, true) => ("Delete", "Deleted"),
        _ => ("Update", "Updated"),
    };
    // The write-only values reach the cloud, and no state.
    let mut object = if state.is_null() { prior.clone() } else { decode(&request.config) };
    replace_target_ids(&mut state, &UNKNOWN.into(), "made");
    replace_target_ids(&mut object, &Value::Null, "made");
    object["id"] = prior["id"].clone();

    let mut call = enter(before, &object);
    if call.option("fail").is_none() {
        match before {
            "Create" => match cloud::create(&object) {
                Ok(id) => state["id"] = call.option("id").unwrap_or(id).into(),
                Err(message) => {
                    return apply_resource_change::Response {
                        diagnostics: vec![error(&message)],
                        ..Default::default()
                    };
                }
            },
            "Update" => cloud::write(id_of(&prior), &object),
            _ => cloud::delete(id_of(&prior)),
        }
        call.overlay(&mut state);
        call = Call::performed(after, &object);
    }
    if call.option("fail").is_some() && call.option("partial").is_none() {
        state = Value::Null;
    }
    apply_resource_change::Response { new_state: encode(&state), diagnostics: errors(&call), ..Default::default() }
}

fn id_of(state: &Value) -> &str {
    state["id"].as_str().expect("a state has an id")
}

fn errors(call: &Call) -> Vec<Diagnostic> {
    match call.option("fail") {
        Some(_) => vec![error(&call.option("message").unwrap_or("it went wrong".into()))],
        None => Vec::new(),
    }
}

fn error(summary: &str) -> Diagnostic {
    Diagnostic { severity: diagnostic::Severity::ERROR.into(), summary: summary.into(), ..Default::default() }
}

fn path(name: &str) -> AttributePath {
    let step = Step { selector: Some(Selector::AttributeName(name.into())), ..Default::default() };
    AttributePath { steps: vec![step], ..Default::default() }
}

fn parse<M: Message>(bytes: &[u8]) -> M {
    M::parse_from_bytes(bytes).expect("a well-formed request")
}

fn bytes(message: impl Message) -> Vec<u8> {
    message.write_to_bytes().expect("a message")
}

fn decode(wire: &DynamicValue) -> Value {
    unpack(rmpv::decode::read_value(&mut &wire.msgpack[..]).expect("MessagePack"))
}

/// Encodes a state, with every attribute present and every write-only value null.
fn encode(state: &Value) -> MessageField<DynamicValue> {
    let mut whole = Value::Null;
    if !state.is_null() {
        for name in ATTRIBUTES {
            whole[name] = state[name].clone();
        }
        whole["password"] = Value::Null;
        let rules = state["rule"].as_array().into_iter().flatten();
        whole["rule"] = rules.map(|rule| json!({"port": rule["port"], "key": null})).collect();
        if let Some(routes) = state.get("route") {
            whole["route"] = routes.clone();
        }
    }
    let mut msgpack = Vec::new();
    rmpv::encode::write_value(&mut msgpack, &pack(&whole)).expect("room in memory");
    Some(DynamicValue { msgpack, ..Default::default() }).into()
}

fn unpack(value: Packed) -> Value {
    match value {
        Packed::Nil => Value::Null,
        Packed::Integer(number) => number.as_i64().into(),
        Packed::String(text) => text.into_str().into(),
        Packed::Array(items) => items.into_iter().map(unpack).collect(),
        Packed::Map(entries) => {
            entries.into_iter().map(|(key, value)| (key.as_str().expect("a key").to_owned(), unpack(value))).collect()
        }
        Packed::Ext(..) => UNKNOWN.into(),
        other => panic!("no attribute has the type of {other}"),
    }
}

fn pack(value: &Value) -> Packed {
    match value {
        Value::Null => Packed::Nil,
        Value::Bool(flag) => (*flag).into(),
        Value::Number(number) => number.as_i64().expect("an integer").into(),
        Value::String(text) if text == UNKNOWN => Packed::Ext(0, vec![0]),
        Value::String(text) => text.as_str().into(),
        Value::Array(items) => Packed::Array(items.iter().map(pack).collect()),
        Value::Object(map) => Packed::Map(map.iter().map(|(key, value)| (key.as_str().into(), pack(value))).collect()),
    }
}
