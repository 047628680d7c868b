//! The parts of provider messages that the client and the server both translate, each beside its inverse.

use std::collections::HashMap;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::codec;
use super::package::PackageSource;
use crate::error::{Error, Problem, Result};
use crate::provider::{Change, Changes, Dependencies, Diff, Package, Parameters, PropertyDiff, ProposedName};
use crate::resource::{Resource, Urn};
use crate::rpc::pb::provider as pb;
use crate::rpc::pb::provider::check_request::AutonamingOptions;
use crate::rpc::pb::provider::check_request::autonaming_options::Mode;
use crate::rpc::pb::provider::diff_response::DiffChanges;
use crate::rpc::pb::provider::property_diff::Kind;
use crate::value::{Map, Value};

/// Pulumi has no place for a resource's private bytes, so they ride among its outputs.
pub(crate) const PRIVATE_BYTES_KEY: &str = "__private_bytes";

/// Always present, because some providers never answer a request that lacks a Struct.
pub(crate) fn pack(map: &Map) -> Result<Option<Vec<u8>>> {
    codec::encode(map).map(Some)
}

pub(crate) fn unpack(bytes: &Option<Vec<u8>>) -> Result<Map> {
    codec::decode(bytes.as_deref().unwrap_or_default())
}

pub(crate) fn pack_state(resource: &Resource) -> Result<Option<Vec<u8>>> {
    let mut bytes = codec::encode(&resource.outputs)?;
    if !resource.private.is_empty() {
        // Two encoded Structs, one after the other, are their union.
        bytes.extend(codec::encode(&crate::props! { PRIVATE_BYTES_KEY: BASE64_STANDARD.encode(&resource.private) })?);
    }
    Ok(Some(bytes))
}

pub(crate) fn unpack_state(
    urn: Urn,
    id: String,
    outputs: &Option<Vec<u8>>,
    inputs: &Option<Vec<u8>>,
) -> Result<Resource> {
    let mut outputs = unpack(outputs)?;
    let private = outputs.get(PRIVATE_BYTES_KEY).and_then(|text| BASE64_STANDARD.decode(text.expose().as_str()?).ok());
    if private.is_some() {
        outputs.remove(PRIVATE_BYTES_KEY);
    }
    Ok(Resource { inputs: unpack(inputs)?, private: private.unwrap_or_default(), ..Resource::new(urn, id, outputs) })
}

/// A resource whose state cannot all be read. Its id, and what can be read, may be enough to delete it.
pub(crate) fn salvage(urn: &Urn, id: &str, outputs: &Option<Vec<u8>>) -> Resource {
    Resource::new(urn, id, codec::salvage(outputs.as_deref().unwrap_or_default()))
}

/// A stack's configuration, and the keys that are secret.
pub(crate) fn pack_config(config: &Map) -> (HashMap<String, String>, Vec<String>) {
    let secret_keys = config.iter().filter(|(_, value)| value.contains_secret()).map(|(key, _)| key.clone());
    (config.iter().map(|(key, value)| (key.clone(), value.plain_text())).collect(), secret_keys.collect())
}

pub(crate) fn unpack_config(config: HashMap<String, String>, secret_keys: &[String]) -> Map {
    let mut config: Map = config.into_iter().map(|(key, text)| (key, text.into())).collect();
    secret_keys.iter().for_each(|key| config.get_mut(key).into_iter().for_each(Value::conceal));
    config
}

pub(crate) fn pack_proposed_name(name: &ProposedName) -> AutonamingOptions {
    let (mode, proposed_name) = match name {
        ProposedName::Suggested(name) => (Mode::PROPOSE, name.clone()),
        ProposedName::Enforced(name) => (Mode::ENFORCE, name.clone()),
        ProposedName::Disabled => (Mode::DISABLE, String::new()),
    };
    AutonamingOptions { mode: mode.into(), proposed_name, ..Default::default() }
}

pub(crate) fn unpack_proposed_name(options: AutonamingOptions) -> ProposedName {
    match options.mode.enum_value_or_default() {
        Mode::PROPOSE => ProposedName::Suggested(options.proposed_name),
        Mode::ENFORCE => ProposedName::Enforced(options.proposed_name),
        Mode::DISABLE => ProposedName::Disabled,
    }
}

pub(crate) fn seconds(timeout: Option<Duration>) -> f64 {
    timeout.map_or(0.0, |timeout| timeout.as_secs_f64())
}

pub(crate) fn timeout(seconds: f64) -> Option<Duration> {
    Duration::try_from_secs_f64(seconds).ok().filter(|timeout| !timeout.is_zero())
}

pub(crate) fn package(name: String, version: &str) -> Result<Package> {
    let unreadable = || Error::Invalid(format!("the package {name:?} has the unreadable version {version:?}"));
    Ok(Package { version: crate::discovery::parse_version(version).ok_or_else(unreadable)?, name })
}

pub(crate) fn optional_version(text: &str) -> Result<Option<semver::Version>> {
    let unreadable = || Error::Invalid(format!("{text:?} is no version like 1.2.3"));
    (!text.is_empty()).then(|| crate::discovery::parse_version(text).ok_or_else(unreadable)).transpose()
}

/// Three messages each have a type of their own for a package's name, version and parameter.
pub(crate) fn package_source(
    plugin: String,
    version: &str,
    parameterization: Option<(String, String, Vec<u8>)>,
) -> Result<PackageSource> {
    let parameters = parameterization
        .map(|(name, version, value)| package(name, &version).map(|package| Parameters::Value(package, value)));
    Ok(PackageSource { plugin, version: optional_version(version)?, parameters: parameters.transpose()? })
}

pub(crate) fn optional_urn(text: String) -> Option<Urn> {
    (!text.is_empty()).then(|| Urn::verbatim(text))
}

/// A reference to a provider is its URN, `::`, and its id.
pub(crate) fn provider_urn(reference: &str) -> Option<Urn> {
    reference.rsplit_once("::").map(|(urn, _)| Urn::verbatim(urn))
}

pub(crate) fn texts(urns: &[Urn]) -> Vec<String> {
    urns.iter().map(|urn| urn.as_str().into()).collect()
}

pub(crate) fn urns(texts: Vec<String>) -> Vec<Urn> {
    texts.into_iter().map(Urn::verbatim).collect()
}

/// Four messages each have a type of their own for a list of URNs. `field` finds the list in one.
pub(crate) fn pack_dependencies<M: Default>(
    all: &Dependencies,
    field: fn(&mut M) -> &mut Vec<String>,
) -> HashMap<String, M> {
    let message = |urns| {
        let mut message = M::default();
        *field(&mut message) = texts(urns);
        message
    };
    all.iter().map(|(key, urns)| (key.clone(), message(urns))).collect()
}

pub(crate) fn unpack_dependencies<M>(all: HashMap<String, M>, field: fn(M) -> Vec<String>) -> Dependencies {
    all.into_iter().map(|(key, message)| (key, urns(field(message)))).collect()
}

/// Two messages have nearly the same fields for resource options, but share no type. The rest follow the message.
macro_rules! unpack_options {
    ($message:ident, $($rest:tt)*) => {{
        use $crate::provider::{CustomTimeouts, ResourceOptions};
        use $crate::pulumi::wire::convert::{optional_urn, urns};
        let timeouts = $message.custom_timeouts.into_option();
        ResourceOptions {
            parent: optional_urn($message.parent),
            depends_on: urns($message.dependencies),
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
pub(crate) use unpack_options;

pub(crate) fn pack_failures(problems: Vec<Problem>) -> Vec<pb::CheckFailure> {
    let failure = |Problem { path, reason }| pb::CheckFailure { property: path, reason, ..Default::default() };
    problems.into_iter().map(failure).collect()
}

/// A call can succeed on the wire and still refuse its inputs.
pub(crate) fn unpack_failures(failures: Vec<pb::CheckFailure>) -> Result<()> {
    let properties: Vec<_> =
        failures.into_iter().map(|each| Problem { path: each.property, reason: each.reason }).collect();
    if properties.is_empty() { Ok(()) } else { Err(crate::Failure { properties, ..Default::default() }.into()) }
}

const KINDS: [(Kind, Change, bool); 6] = [
    (Kind::ADD, Change::Add, false),
    (Kind::ADD_REPLACE, Change::Add, true),
    (Kind::DELETE, Change::Delete, false),
    (Kind::DELETE_REPLACE, Change::Delete, true),
    (Kind::UPDATE, Change::Update, false),
    (Kind::UPDATE_REPLACE, Change::Update, true),
];

pub(crate) fn pack_diff(diff: Diff) -> pb::DiffResponse {
    let property = |diff: PropertyDiff| {
        let kind = KINDS.iter().find(|(_, change, replace)| (*change, *replace) == (diff.change, diff.replace));
        let kind = kind.map_or(Kind::UPDATE, |(kind, ..)| *kind).into();
        pb::PropertyDiff { kind, input_diff: diff.against_inputs, ..Default::default() }
    };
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
        detailed_diff: diff.detailed.into_iter().flatten().map(|(path, diff)| (path, property(diff))).collect(),
        ..Default::default()
    }
}

pub(crate) fn unpack_diff(response: pb::DiffResponse) -> Diff {
    let property = |diff: pb::PropertyDiff| {
        let known = KINDS.iter().find(|(kind, ..)| diff.kind.enum_value() == Ok(*kind));
        let (change, replace) = known.map_or((Change::Update, false), |(_, change, replace)| (*change, *replace));
        PropertyDiff { change, replace, against_inputs: diff.input_diff }
    };
    // The Go SDK sends the detail without setting the flag.
    let has_detail = response.has_detailed_diff || !response.detailed_diff.is_empty();
    let detailed = response.detailed_diff.into_iter().map(|(path, diff)| (path, property(diff)));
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
        detailed: has_detail.then(|| detailed.collect()),
    }
}
