//! Chooses the lane in which each call to the monitor runs.
//!
//! A lane is a queue with a limited number of threads. Each provider has its own, which bounds the number of threads
//! and keeps a slow provider from delaying the calls to another. A call with no lane gets a thread at once.

use super::transforms::Transforms;
use crate::rpc::WIDE_LANE;
use crate::rpc::pb::monitor as pb;
use crate::value::token;

/// The lane that is shared by all the calls that never wait for anything. Its name is empty.
pub(super) fn quick<Q>(_: &Q) -> Option<String> {
    Some(String::new())
}

/// No lane, for Construct and Call.
///
/// A provider calls the monitor again while it answers these, so queueing them could deadlock.
pub(super) fn unqueued<Q>(_: &Q) -> Option<String> {
    None
}

/// The lane of GetSchema.
pub(super) fn schemas<Q>(_: &Q) -> Option<String> {
    Some("schemas".into())
}

pub(super) fn invoke(request: &pb::ResourceInvokeRequest) -> Option<String> {
    of_provider(&request.tok, [&request.provider, &request.version, &request.package_ref])
}

pub(super) fn read(request: &pb::ReadResourceRequest) -> Option<String> {
    of_provider(&request.type_, [&request.provider, &request.version, &request.package_ref])
}

/// The lane of RegisterResource, which depends on what the registration may have to wait for.
pub(super) fn register(transforms: &Transforms, request: &pb::RegisterResourceRequest) -> Option<String> {
    if request.remote {
        unqueued(request)
    } else if transforms.may_apply_to(request) {
        // A transform may wait for the outputs of a resource that is registered later.
        Some(WIDE_LANE.into())
    } else if request.custom {
        Some("custom resources".into())
    } else {
        quick(request)
    }
}

/// Names a lane after the token's package and the fields that select a provider.
fn of_provider(token: &str, route: [&String; 3]) -> Option<String> {
    Some(format!("{:?}", (token::package(token), route)))
}
