//! Builds the client's requests, and decodes the responses that several calls share.

use super::old_assets::encode_old;
use crate::error::{Error, Result};
use crate::provider::{
    CheckRequest, ConfigureRequest, CreateRequest, DeleteRequest, DiffRequest, Parameters, UpdateRequest,
};
use crate::pulumi::wire::convert::{
    StructField, decode_failures, decode_state, decode_struct, encode_proposed_name, encode_struct, encode_timeout,
    salvage_state,
};
use crate::resource::{Resource, Urn};
use crate::rpc::pb::provider as pb;
use crate::rpc::pb::provider::parameterize_request::{ParametersArgs, ParametersValue};
use crate::value::{Map, token};

/// Returns the fields `urn`, `type` and `name`, which every request about a resource has.
fn urn_fields(urn: &Urn) -> (String, String, String) {
    (urn.as_str().into(), urn.type_token().into(), urn.name().into())
}

pub(super) fn parameterize_request(parameters: &Parameters) -> pb::ParameterizeRequest {
    let mut request = pb::ParameterizeRequest::new();
    match parameters.clone() {
        Parameters::Args(args) => request.set_args(ParametersArgs { args, ..Default::default() }),
        Parameters::Value(package, value) => {
            let version = package.version.to_string();
            request.set_value(ParametersValue { name: package.name, version, value, ..Default::default() });
        }
    }
    request
}

pub(super) fn configure_request(request: &ConfigureRequest) -> Result<pb::ConfigureRequest> {
    let (urn, type_, name) = urn_fields(&request.urn);
    let package = token::last_part(&type_);
    // Older providers read `variables` instead of `args`.
    let variables = request.config.iter().filter(|(key, _)| *key != "version");
    Ok(pb::ConfigureRequest {
        variables: variables.map(|(key, value)| (format!("{package}:config:{key}"), value.plain_text())).collect(),
        args: encode_struct(&request.config)?,
        accept_secrets: true,
        accept_resources: true,
        sends_old_inputs: true,
        sends_old_inputs_to_delete: true,
        id: Some(name.clone()),
        urn: Some(urn),
        name: Some(name),
        type_: Some(type_),
        ..Default::default()
    })
}

pub(super) fn check_request(request: &CheckRequest) -> Result<pb::CheckRequest> {
    let (urn, type_, name) = urn_fields(&request.urn);
    Ok(pb::CheckRequest {
        urn,
        type_,
        name,
        olds: encode_struct(&request.olds)?,
        news: encode_struct(&request.news)?,
        random_seed: request.seed.clone(),
        autonaming: request.autonaming.as_ref().map(encode_proposed_name).into(),
        ..Default::default()
    })
}

pub(super) fn diff_request(request: &DiffRequest) -> Result<pb::DiffRequest> {
    let old = &request.resource;
    let (urn, type_, name) = urn_fields(&old.urn);
    let (olds, old_inputs) = encode_old(old)?;
    Ok(pb::DiffRequest {
        id: old.id.clone(),
        urn,
        type_,
        name,
        olds,
        old_inputs,
        news: encode_struct(&request.news)?,
        ignore_changes: request.ignore_changes.clone(),
        ..Default::default()
    })
}

pub(super) fn create_request(request: &CreateRequest) -> Result<pb::CreateRequest> {
    let (urn, type_, name) = urn_fields(&request.urn);
    Ok(pb::CreateRequest {
        urn,
        type_,
        name,
        properties: encode_struct(&request.inputs)?,
        timeout: encode_timeout(request.timeout),
        preview: request.preview,
        ..Default::default()
    })
}

pub(super) fn read_request(old: &Resource) -> Result<pb::ReadRequest> {
    let (urn, type_, name) = urn_fields(&old.urn);
    let (properties, inputs) = encode_old(old)?;
    Ok(pb::ReadRequest { id: old.id.clone(), urn, type_, name, properties, inputs, ..Default::default() })
}

pub(super) fn update_request(request: &UpdateRequest) -> Result<pb::UpdateRequest> {
    let old = &request.resource;
    let (urn, type_, name) = urn_fields(&old.urn);
    let (olds, old_inputs) = encode_old(old)?;
    Ok(pb::UpdateRequest {
        id: old.id.clone(),
        urn,
        type_,
        name,
        olds,
        old_inputs,
        news: encode_struct(&request.news)?,
        ignore_changes: request.ignore_changes.clone(),
        preview: request.preview,
        timeout: encode_timeout(request.timeout),
        ..Default::default()
    })
}

pub(super) fn delete_request(request: &DeleteRequest) -> Result<pb::DeleteRequest> {
    let old = &request.resource;
    let (urn, type_, name) = urn_fields(&old.urn);
    let (properties, old_inputs) = encode_old(old)?;
    let timeout = encode_timeout(request.timeout);
    Ok(pb::DeleteRequest {
        id: old.id.clone(),
        urn,
        type_,
        name,
        properties,
        old_inputs,
        timeout,
        ..Default::default()
    })
}

pub(super) fn invoke_request(token: &str, args: &Map) -> Result<pb::InvokeRequest> {
    Ok(pb::InvokeRequest { tok: token.into(), args: encode_struct(args)?, ..Default::default() })
}

/// Returns the checked inputs. A response without any leaves the request's inputs unchanged.
pub(super) fn check_result(request: &CheckRequest, response: pb::CheckResponse) -> Result<Map> {
    decode_failures(response.failures)?;
    if response.inputs.is_none() { Ok(request.news.clone()) } else { decode_result(&response.inputs) }
}

/// Returns the created resource.
///
/// If its state cannot be decoded, the resource still exists, so the error carries its id.
pub(super) fn create_result(urn: &Urn, response: &pb::CreateResponse) -> Result<Resource> {
    decode_state(urn.clone(), response.id.clone(), &response.properties, &None).map_err(|error| {
        if response.id.is_empty() {
            Error::uncertain(unreadable_answer(&error))
        } else {
            Error::with_partial(unreadable_answer(&error), salvage_state(urn, &response.id, &response.properties))
        }
    })
}

/// Returns the resource that was read, or `None` if it is gone.
pub(super) fn read_result(urn: &Urn, response: pb::ReadResponse) -> Result<Option<Resource>> {
    if response.id.is_empty() || response.properties.is_none() {
        return Ok(None);
    }
    let found = decode_state(urn.clone(), response.id, &response.properties, &response.inputs);
    found.map(Some).map_err(|error| Error::failed(unreadable_answer(&error)))
}

pub(super) fn update_result(old: &Resource, response: &pb::UpdateResponse) -> Result<Resource> {
    decode_state(old.urn.clone(), old.id.clone(), &response.properties, &None)
        .map_err(|error| Error::uncertain(unreadable_answer(&error)))
}

pub(super) fn invoke_result(response: pb::InvokeResponse) -> Result<Map> {
    decode_failures(response.failures)?;
    decode_result(&response.return_)
}

/// Decodes a Struct in a response. A malformed one counts as the provider's failure.
pub(super) fn decode_result(field: &StructField) -> Result<Map> {
    decode_struct(field).map_err(|error| Error::failed(unreadable_answer(&error)))
}

fn unreadable_answer(error: &Error) -> String {
    format!("its answer cannot be read: {error}")
}
