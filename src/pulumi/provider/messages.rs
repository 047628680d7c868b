//! The client's side of the provider messages that several calls share: requests to pack, and answers to read.

use super::old_assets::pack_old;
use crate::error::{Error, Result};
use crate::provider::{CheckRequest, DiffRequest};
use crate::pulumi::wire::convert::{self, pack, unpack, unpack_failures};
use crate::resource::{Resource, Urn};
use crate::rpc::pb::provider as pb;
use crate::value::Map;

/// The URN, the type and the name.
pub(crate) fn names(urn: &Urn) -> (String, String, String) {
    (urn.as_str().into(), urn.type_token().into(), urn.name().into())
}

pub(crate) fn check_request(request: &CheckRequest) -> Result<pb::CheckRequest> {
    let (urn, type_, name) = names(&request.urn);
    Ok(pb::CheckRequest {
        urn,
        type_,
        name,
        olds: pack(&request.olds)?,
        news: pack(&request.news)?,
        random_seed: request.seed.clone(),
        autonaming: request.autonaming.as_ref().map(convert::pack_proposed_name).into(),
        ..Default::default()
    })
}

pub(crate) fn check_result(request: &CheckRequest, response: pb::CheckResponse) -> Result<Map> {
    unpack_failures(response.failures)?;
    if response.inputs.is_none() { Ok(request.news.clone()) } else { result(&response.inputs) }
}

pub(crate) fn diff_request(request: &DiffRequest) -> Result<pb::DiffRequest> {
    let old = &request.resource;
    let (urn, type_, name) = names(&old.urn);
    let (olds, old_inputs) = pack_old(old)?;
    Ok(pb::DiffRequest {
        id: old.id.clone(),
        urn,
        type_,
        name,
        olds,
        old_inputs,
        news: pack(&request.news)?,
        ignore_changes: request.ignore_changes.clone(),
        ..Default::default()
    })
}

pub(crate) fn invoke_request(token: &str, args: &Map) -> Result<pb::InvokeRequest> {
    Ok(pb::InvokeRequest { tok: token.into(), args: pack(args)?, ..Default::default() })
}

pub(crate) fn invoke_result(response: pb::InvokeResponse) -> Result<Map> {
    unpack_failures(response.failures).and_then(|()| result(&response.return_))
}

pub(crate) fn unreadable(error: &Error) -> String {
    format!("its answer cannot be read: {error}")
}

pub(crate) fn result(bytes: &Option<Vec<u8>>) -> Result<Map> {
    unpack(bytes).map_err(|error| Error::failed(unreadable(&error)))
}

/// A resource whose state cannot be read exists all the same, so its id is kept.
pub(crate) fn state(urn: &Urn, id: String, outputs: &Option<Vec<u8>>, old: Option<&Resource>) -> Result<Resource> {
    convert::unpack_state(urn.clone(), id.clone(), outputs, &None).map_err(|error| match old {
        None if !id.is_empty() => Error::with_partial(unreadable(&error), convert::salvage(urn, &id, outputs)),
        _ => Error::uncertain(unreadable(&error)),
    })
}
