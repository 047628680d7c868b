//! Converts the parts of Pulumi's messages that several calls share. Each `encode_` function is beside its `decode_`.

use std::collections::HashMap;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::package::PackageSource;
use crate::discovery::parse_version;
use crate::error::{Error, Failure, Problem, Result};
use crate::provider::{
    Capabilities, Change, Changes, Dependencies, Diff, Package, Parameters, PropertyDiff, ProposedName,
    simplify_unaccepted,
};
use crate::recording::PRIVATE_BYTES_KEY;
use crate::resource::{Resource, Urn};
use crate::rpc::pb::provider as pb;
use crate::rpc::pb::provider::check_request::AutonamingOptions;
use crate::rpc::pb::provider::check_request::autonaming_options::Mode;
use crate::rpc::pb::provider::diff_response::DiffChanges;
use crate::rpc::pb::provider::property_diff::Kind;
use crate::rpc::struct_codec as codec;
use crate::value::Map;

/// A `google.protobuf.Struct` field of a message. `protos/provider.proto` says why it is declared as bytes.
pub(crate) type StructField = Option<Vec<u8>>;

/// Encodes a map. The field is set even for an empty map, because some providers never answer a request without it.
pub(crate) fn encode_struct(map: &Map) -> Result<StructField> {
    codec::encode(map).map(Some)
}

/// Encodes a map for a peer, after replacing each special value that the peer does not accept with a simpler one.
///
/// For example, a peer that does not accept secrets gets the content of each secret.
pub(crate) fn encode_simplified(mut map: Map, accepted: Capabilities) -> Result<StructField> {
    simplify_unaccepted(&mut map, accepted);
    encode_struct(&map)
}

/// Decodes a map. An absent field is an empty map.
pub(crate) fn decode_struct(field: &StructField) -> Result<Map> {
    codec::decode(field.as_deref().unwrap_or_default())
}

/// Encodes a resource's outputs, with its private bytes under [`PRIVATE_BYTES_KEY`].
pub(crate) fn encode_state(resource: &Resource) -> Result<StructField> {
    let mut bytes = codec::encode(&resource.outputs)?;
    if !resource.private.is_empty() {
        // Protobuf reads two concatenated Structs as one Struct with the keys of both.
        bytes.extend(codec::encode(&crate::props! { PRIVATE_BYTES_KEY: BASE64_STANDARD.encode(&resource.private) })?);
    }
    Ok(Some(bytes))
}

/// Decodes a resource, and moves its private bytes out of its outputs.
pub(crate) fn decode_state(urn: Urn, id: String, outputs: &StructField, inputs: &StructField) -> Result<Resource> {
    let mut resource = Resource::new(urn, id, decode_struct(outputs)?);
    resource.inputs = decode_struct(inputs)?;
    if let Some(text) = resource.outputs.get(PRIVATE_BYTES_KEY).and_then(|value| value.expose().as_str())
        && let Ok(private) = BASE64_STANDARD.decode(text)
    {
        resource.private = private;
        resource.outputs.remove(PRIVATE_BYTES_KEY);
    }
    Ok(resource)
}

/// Decodes as much as possible of a state that [`decode_state`] refuses. That may be enough to delete the resource.
pub(crate) fn salvage_state(urn: &Urn, id: &str, outputs: &StructField) -> Resource {
    Resource::new(urn, id, codec::salvage(outputs.as_deref().unwrap_or_default()))
}

/// Returns a stack's configuration as strings, and a list of the keys whose values are secret.
pub(crate) fn encode_config(config: &Map) -> (HashMap<String, String>, Vec<String>) {
    let strings = config.iter().map(|(key, value)| (key.clone(), value.plain_text()));
    let secret_keys = config.iter().filter(|(_, value)| value.contains_secret()).map(|(key, _)| key.clone());
    (strings.collect(), secret_keys.collect())
}

pub(crate) fn decode_config(strings: HashMap<String, String>, secret_keys: &[String]) -> Map {
    let mut config: Map = strings.into_iter().map(|(key, text)| (key, text.into())).collect();
    for key in secret_keys {
        if let Some(value) = config.get_mut(key) {
            value.mark_secret();
        }
    }
    config
}

pub(crate) fn encode_proposed_name(name: &ProposedName) -> AutonamingOptions {
    let (mode, proposed_name) = match name {
        ProposedName::Suggested(name) => (Mode::PROPOSE, name.clone()),
        ProposedName::Enforced(name) => (Mode::ENFORCE, name.clone()),
        ProposedName::Disabled => (Mode::DISABLE, String::new()),
    };
    AutonamingOptions { mode: mode.into(), proposed_name, ..Default::default() }
}

pub(crate) fn decode_proposed_name(options: AutonamingOptions) -> ProposedName {
    match options.mode.enum_value_or_default() {
        Mode::PROPOSE => ProposedName::Suggested(options.proposed_name),
        Mode::ENFORCE => ProposedName::Enforced(options.proposed_name),
        Mode::DISABLE => ProposedName::Disabled,
    }
}

/// Returns a timeout in seconds. The protocol uses 0 for no timeout.
pub(crate) fn encode_timeout(timeout: Option<Duration>) -> f64 {
    timeout.map_or(0.0, |timeout| timeout.as_secs_f64())
}

pub(crate) fn decode_timeout(seconds: f64) -> Option<Duration> {
    match Duration::try_from_secs_f64(seconds) {
        Ok(timeout) if !timeout.is_zero() => Some(timeout),
        _ => None,
    }
}

pub(crate) fn decode_package(name: String, version: &str) -> Result<Package> {
    match parse_version(version) {
        Some(version) => Ok(Package { name, version }),
        None => Err(Error::Invalid(format!("the package {name:?} has the unreadable version {version:?}"))),
    }
}

/// Decodes the plugin that provides a package.
///
/// `parameterization` is the package's name, version and parameter. It is a tuple because three messages each declare
/// their own type for it.
pub(crate) fn decode_package_source(
    plugin: String,
    plugin_version: &str,
    parameterization: Option<(String, String, Vec<u8>)>,
) -> Result<PackageSource> {
    let version = optional_version(plugin_version)?;
    let parameters = match parameterization {
        Some((name, package_version, value)) => Some(Parameters::Value(decode_package(name, &package_version)?, value)),
        None => None,
    };
    Ok(PackageSource { plugin, version, parameters })
}

/// Reads a string field. Protobuf uses the empty string for one that is not set.
pub(crate) fn optional_string(text: String) -> Option<String> {
    if text.is_empty() { None } else { Some(text) }
}

pub(crate) fn optional_urn(text: String) -> Option<Urn> {
    optional_string(text).map(Urn::verbatim)
}

pub(crate) fn optional_version(text: &str) -> Result<Option<semver::Version>> {
    if text.is_empty() {
        return Ok(None);
    }
    match parse_version(text) {
        Some(version) => Ok(Some(version)),
        None => Err(Error::Invalid(format!("{text:?} is not a version like 1.2.3"))),
    }
}

/// Returns the URN in a reference to a provider, which has the form `URN::ID`.
pub(crate) fn provider_urn(reference: &str) -> Option<Urn> {
    reference.rsplit_once("::").map(|(urn, _)| Urn::verbatim(urn))
}

pub(crate) fn encode_urns(urns: &[Urn]) -> Vec<String> {
    urns.iter().map(|urn| urn.as_str().into()).collect()
}

pub(crate) fn decode_urns(strings: Vec<String>) -> Vec<Urn> {
    strings.into_iter().map(Urn::verbatim).collect()
}

/// Encodes the URNs that each property depends on.
///
/// Four messages each declare their own type `M` for a list of URNs, so `urns_field` selects the list in it.
pub(crate) fn encode_dependencies<M: Default>(
    dependencies: &Dependencies,
    urns_field: fn(&mut M) -> &mut Vec<String>,
) -> HashMap<String, M> {
    let mut messages = HashMap::with_capacity(dependencies.len());
    for (property, urns) in dependencies {
        let mut message = M::default();
        *urns_field(&mut message) = encode_urns(urns);
        messages.insert(property.clone(), message);
    }
    messages
}

pub(crate) fn decode_dependencies<M>(messages: HashMap<String, M>, urns_field: fn(M) -> Vec<String>) -> Dependencies {
    messages.into_iter().map(|(property, message)| (property, decode_urns(urns_field(message)))).collect()
}

/// Decodes the resource options that `RegisterResourceRequest` and `ConstructRequest` have in common.
///
/// It is a macro because the two messages share no type. The arguments after the message are the remaining fields of
/// `ResourceOptions`, written as in a struct literal.
macro_rules! decode_options {
    ($message:ident, $($rest:tt)*) => {{
        use $crate::provider::{CustomTimeouts, ResourceOptions};
        use $crate::pulumi::wire::convert::{optional_urn, decode_urns};
        let timeouts = $message.custom_timeouts.into_option();
        ResourceOptions {
            parent: optional_urn($message.parent),
            depends_on: decode_urns($message.dependencies),
            providers: $message.providers.into_iter().collect(),
            protect: $message.protect,
            retain_on_delete: $message.retain_on_delete,
            deleted_with: optional_urn($message.deleted_with),
            ignore_changes: $message.ignore_changes,
            replace_on_changes: $message.replace_on_changes,
            additional_secret_outputs: $message.additional_secret_outputs,
            timeouts: timeouts.map(|it| CustomTimeouts { create: it.create, update: it.update, delete: it.delete }),
            $($rest)*
        }
    }};
}
pub(crate) use decode_options;

pub(crate) fn encode_failures(problems: Vec<Problem>) -> Vec<pb::CheckFailure> {
    let failure = |Problem { path, reason }| pb::CheckFailure { property: path, reason, ..Default::default() };
    problems.into_iter().map(failure).collect()
}

/// Turns the `failures` of a response into an error. A provider refuses inputs this way, with a gRPC status of OK.
pub(crate) fn decode_failures(failures: Vec<pb::CheckFailure>) -> Result<()> {
    if failures.is_empty() {
        return Ok(());
    }
    let problems = failures.into_iter().map(|failure| Problem { path: failure.property, reason: failure.reason });
    Err(Failure { properties: problems.collect(), ..Failure::default() }.into())
}

fn encode_property_diff(diff: PropertyDiff) -> pb::PropertyDiff {
    let kind = match (diff.change, diff.replace) {
        (Change::Add, false) => Kind::ADD,
        (Change::Add, true) => Kind::ADD_REPLACE,
        (Change::Delete, false) => Kind::DELETE,
        (Change::Delete, true) => Kind::DELETE_REPLACE,
        (Change::Update, false) => Kind::UPDATE,
        (Change::Update, true) => Kind::UPDATE_REPLACE,
    };
    pb::PropertyDiff { kind: kind.into(), input_diff: diff.against_inputs, ..Default::default() }
}

fn decode_property_diff(diff: &pb::PropertyDiff) -> PropertyDiff {
    let (change, replace) = match diff.kind.enum_value_or(Kind::UPDATE) {
        Kind::ADD => (Change::Add, false),
        Kind::ADD_REPLACE => (Change::Add, true),
        Kind::DELETE => (Change::Delete, false),
        Kind::DELETE_REPLACE => (Change::Delete, true),
        Kind::UPDATE => (Change::Update, false),
        Kind::UPDATE_REPLACE => (Change::Update, true),
    };
    PropertyDiff { change, replace, against_inputs: diff.input_diff }
}

pub(crate) fn encode_diff(diff: Diff) -> pb::DiffResponse {
    let changes = match diff.changes {
        Changes::Unknown => DiffChanges::DIFF_UNKNOWN,
        Changes::None => DiffChanges::DIFF_NONE,
        Changes::Some => DiffChanges::DIFF_SOME,
    };
    pb::DiffResponse {
        changes: changes.into(),
        diffs: diff.changed,
        replaces: diff.replaces,
        stables: diff.stables,
        delete_before_replace: diff.delete_before_replace,
        has_detailed_diff: diff.detailed.is_some(),
        detailed_diff: diff
            .detailed
            .into_iter()
            .flatten()
            .map(|(path, diff)| (path, encode_property_diff(diff)))
            .collect(),
        ..Default::default()
    }
}

pub(crate) fn decode_diff(response: pb::DiffResponse) -> Diff {
    // The Go SDK sends a detailed diff without setting the flag.
    let detailed = if response.has_detailed_diff || !response.detailed_diff.is_empty() {
        Some(response.detailed_diff.into_iter().map(|(path, diff)| (path, decode_property_diff(&diff))).collect())
    } else {
        None
    };
    Diff {
        changes: match response.changes.enum_value_or_default() {
            DiffChanges::DIFF_UNKNOWN => Changes::Unknown,
            DiffChanges::DIFF_NONE => Changes::None,
            DiffChanges::DIFF_SOME => Changes::Some,
        },
        changed: response.diffs,
        replaces: response.replaces,
        stables: response.stables,
        delete_before_replace: response.delete_before_replace,
        detailed,
    }
}
