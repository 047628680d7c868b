//! Converts errors to and from gRPC statuses, including the details that Pulumi attaches to a status.

use percent_encoding::{AsciiSet, CONTROLS, percent_encode};
use protobuf::Message;
use protobuf::well_known_types::any::Any;

use super::convert::{decode_state, encode_failures, encode_state, encode_struct, salvage_state};
use crate::error::{Error, Failure, Problem, Result};
use crate::event::Severity;
use crate::resource::{Resource, Urn};
use crate::rpc::pb::errors::{
    self as pb, configure_error_missing_keys::MissingKey, input_properties_error::PropertyError,
};
use crate::rpc::pb::provider::CheckFailure;
use crate::rpc::pb::status::Status as StatusDetails;
use crate::rpc::{Code, Status};
use crate::run::Context;

/// The codes after which a resource may or may not have changed.
///
/// Pulumi treats the first three that way. The other three mean that the call was interrupted.
const UNCERTAIN_CODES: [Code; 6] =
    [Code::INTERNAL, Code::DATA_LOSS, Code::UNKNOWN, Code::CANCELLED, Code::DEADLINE_EXCEEDED, Code::UNAVAILABLE];

/// The longest message to send in a status, in bytes once it is percent-encoded.
///
/// Many gRPC clients drop a status of over 8 KB, and a status holds its message up to three times.
const MAX_MESSAGE_BYTES: usize = 1800;

/// The ASCII bytes that gRPC percent-encodes in the message of a status.
const GRPC_ESCAPED: &AsciiSet = &CONTROLS.add(b'%');

/// Converts a plugin's status to an error. `urn` is the resource that the call was about, if any.
pub(crate) fn to_error(status: &Status, urn: Option<&Urn>) -> Error {
    if status.code() == Code::UNIMPLEMENTED {
        return Error::unimplemented();
    }
    // A provider that provhost serves sends this status for a call that was stopped before it began.
    if status.code() == Code::ABORTED && status.message() == Error::Stopped.to_string() {
        return Error::Stopped;
    }
    let mut failure = Failure {
        message: if status.message().is_empty() { status.code().to_string() } else { status.message().into() },
        uncertain: UNCERTAIN_CODES.contains(&status.code()),
        unclassified: status.code() == Code::UNKNOWN,
        ..Failure::default()
    };
    for detail in StatusDetails::parse_from_bytes(status.details()).unwrap_or_default().details {
        add_detail(&mut failure, &detail, urn);
    }
    // `to_status` fills an empty message with the summary, which would now be shown twice.
    if failure.message == summary(&failure) {
        failure.message.clear();
    }
    failure.into()
}

/// Adds what one detail of a status says to the failure. A detail of an unknown type is ignored.
fn add_detail(failure: &mut Failure, detail: &Any, urn: Option<&Urn>) {
    if let Some(missing) = decode_detail::<pb::ConfigureErrorMissingKeys>(detail) {
        for key in missing.missing_keys {
            failure.missing_keys.push(Problem { path: key.name, reason: key.description });
        }
    } else if let Some(inputs) = decode_detail::<pb::InputPropertiesError>(detail) {
        for error in inputs.errors {
            failure.properties.push(Problem { path: error.property_path, reason: error.reason });
        }
    } else if let Some(cause) = decode_detail::<pb::ErrorCause>(detail) {
        add_line_once(&mut failure.message, &cause.message);
    } else if let Some(failed) = decode_detail::<pb::ErrorResourceInitFailed>(detail) {
        for reason in &failed.reasons {
            add_line_once(&mut failure.message, reason);
        }
        failure.partial = match urn {
            Some(urn) if !failed.id.is_empty() => Some(partial_resource(urn, &failed)),
            _ => None,
        };
        failure.uncertain = failure.partial.is_none();
        failure.unclassified = false;
    }
}

/// Returns the resource that exists although its call failed.
fn partial_resource(urn: &Urn, failed: &pb::ErrorResourceInitFailed) -> Resource {
    decode_state(urn.clone(), failed.id.clone(), &failed.properties, &failed.inputs)
        .unwrap_or_else(|_| salvage_state(urn, &failed.id, &failed.properties))
}

/// Lists a failure's problems on one line, for peers that do not read the details of a status.
fn summary(failure: &Failure) -> String {
    failure.properties.iter().chain(&failure.missing_keys).map(Problem::to_string).collect::<Vec<_>>().join("; ")
}

fn add_line_once(message: &mut String, line: &str) {
    if !message.contains(line) {
        *message = format!("{message}\n{line}");
    }
}

/// Converts an error to the status that one of our servers sends. Secrets in its text are masked.
pub(crate) fn to_status(error: Error, cx: &Context) -> Status {
    let error = error.scrubbed_with_origin("", "", cx.secrets);
    let code = match &error {
        Error::Unimplemented { .. } => Code::UNIMPLEMENTED,
        Error::Stopped => Code::ABORTED,
        Error::Invalid(_) => Code::INVALID_ARGUMENT,
        error if error.is_uncertain() || error.partial().is_some() => Code::UNKNOWN,
        _ => Code::FAILED_PRECONDITION,
    };
    let failure = match error {
        Error::Failed(failure) => *failure,
        other => Failure { message: other.to_string(), ..Failure::default() },
    };
    let full_message = if failure.message.is_empty() { summary(&failure) } else { failure.message.clone() };
    let message = truncate_and_log(full_message, cx);
    let details = encode_details(failure, &message);
    if details.is_empty() {
        return Status::with_message(code, message);
    }
    let details = StatusDetails { code: code.into(), message: message.clone(), details, ..Default::default() };
    Status::with_details(code, message, details.write_to_bytes().unwrap_or_default())
}

/// Converts a result for a response that has a `failures` field, such as that of Check or Invoke.
///
/// An error that only refuses some inputs becomes `failures`, beside a default value. Any other error fails the call.
pub(crate) fn split_check_failures<T: Default>(cx: &Context, result: Result<T>) -> Result<(T, Vec<CheckFailure>)> {
    match result.map_err(|error| error.scrubbed_with_origin("", "", cx.secrets)) {
        Ok(value) => Ok((value, Vec::new())),
        Err(Error::Failed(failure)) if failure.message.is_empty() && !failure.properties.is_empty() => {
            Ok((T::default(), encode_failures([failure.properties, failure.missing_keys].concat())))
        }
        Err(error) => Err(error),
    }
}

/// Cuts a message to [`MAX_MESSAGE_BYTES`]. If it was longer, the whole of it goes to the engine's log.
fn truncate_and_log(message: String, cx: &Context) -> String {
    let mut encoded_length = 0;
    for (index, char) in message.char_indices() {
        let bytes = &message.as_bytes()[index..index + char.len_utf8()];
        encoded_length += percent_encode(bytes, GRPC_ESCAPED).map(str::len).sum::<usize>();
        if encoded_length > MAX_MESSAGE_BYTES {
            let truncated = format!("{}... (the log has the rest)", &message[..index]);
            cx.log(Severity::Error, message);
            return truncated;
        }
    }
    message
}

fn encode_details(failure: Failure, message: &str) -> Vec<Any> {
    let mut details = Vec::new();
    if !failure.missing_keys.is_empty() {
        let key = |Problem { path, reason }| MissingKey { name: path, description: reason, ..Default::default() };
        let missing_keys = failure.missing_keys.into_iter().map(key).collect();
        details.push(encode_detail(&pb::ConfigureErrorMissingKeys { missing_keys, ..Default::default() }));
    }
    if !failure.properties.is_empty() {
        let error = |Problem { path, reason }| PropertyError { property_path: path, reason, ..Default::default() };
        let errors = failure.properties.into_iter().map(error).collect();
        details.push(encode_detail(&pb::InputPropertiesError { errors, ..Default::default() }));
    }
    if let Some(partial) = failure.partial {
        details.push(encode_detail(&pb::ErrorResourceInitFailed {
            // If the properties cannot be encoded, the id alone still keeps the host from losing the resource.
            properties: encode_state(&partial).unwrap_or_default(),
            inputs: encode_struct(&partial.inputs).unwrap_or_default(),
            id: partial.id,
            reasons: vec![message.into()],
            ..Default::default()
        }));
    }
    details
}

fn encode_detail<M: Message>(detail: &M) -> Any {
    let type_url = format!("type.googleapis.com/pulumirpc.{}", M::NAME);
    Any { type_url, value: detail.write_to_bytes().unwrap_or_default(), ..Default::default() }
}

/// Decodes a detail if it is a message of type `M`.
fn decode_detail<M: Message>(detail: &Any) -> Option<M> {
    let type_name = detail.type_url.rsplit('/').next()?.strip_prefix("pulumirpc.")?;
    if type_name == M::NAME { M::parse_from_bytes(&detail.value).ok() } else { None }
}
