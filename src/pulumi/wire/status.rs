//! Errors to and from gRPC statuses, with the details that Pulumi puts in them.

use protobuf::Message;
use protobuf::well_known_types::any::Any;

use super::convert::{pack, pack_failures, pack_state, salvage, unpack_state};
use crate::error::{Error, Failure, Problem, Result};
use crate::event::Severity;
use crate::resource::Urn;
use crate::rpc::pb::errors::{
    self as pb, configure_error_missing_keys::MissingKey, input_properties_error::PropertyError,
};
use crate::rpc::pb::provider::CheckFailure;
use crate::rpc::pb::status::Status as Envelope;
use crate::rpc::{Code, Status};
use crate::run::Context;

/// Codes after which the resource may or may not have changed: Pulumi's three, and those that mean that
/// the work was interrupted.
const UNCERTAIN: [Code; 6] =
    [Code::INTERNAL, Code::DATA_LOSS, Code::UNKNOWN, Code::CANCELLED, Code::DEADLINE_EXCEEDED, Code::UNAVAILABLE];

/// `urn` is the resource that the call was about, if any.
pub(crate) fn to_error(status: &Status, urn: Option<&Urn>) -> Error {
    if status.code() == Code::UNIMPLEMENTED {
        return Error::unimplemented();
    }
    // A provider that provhost serves says so when a stop came before it had begun.
    if status.code() == Code::ABORTED && status.message() == Error::Stopped.to_string() {
        return Error::Stopped;
    }
    let message = if status.message().is_empty() { status.code().to_string() } else { status.message().into() };
    let mut failure = Failure { message, uncertain: UNCERTAIN.contains(&status.code()), ..Failure::default() };
    failure.unclassified = status.code() == Code::UNKNOWN;
    for detail in Envelope::parse_from_bytes(status.details()).unwrap_or_default().details {
        if let Some(missing) = open::<pb::ConfigureErrorMissingKeys>(&detail) {
            let keys = missing.missing_keys.into_iter();
            failure.missing_keys.extend(keys.map(|key| Problem { path: key.name, reason: key.description }));
        } else if let Some(inputs) = open::<pb::InputPropertiesError>(&detail) {
            let errors = inputs.errors.into_iter();
            failure.properties.extend(errors.map(|each| Problem { path: each.property_path, reason: each.reason }));
        } else if let Some(cause) = open::<pb::ErrorCause>(&detail) {
            add_line(&mut failure.message, &cause.message);
        } else if let Some(failed) = open::<pb::ErrorResourceInitFailed>(&detail) {
            failed.reasons.iter().for_each(|reason| add_line(&mut failure.message, reason));
            failure.partial = urn.filter(|_| !failed.id.is_empty()).map(|urn| {
                let whole = unpack_state(urn.clone(), failed.id.clone(), &failed.properties, &failed.inputs);
                whole.unwrap_or_else(|_| salvage(urn, &failed.id, &failed.properties))
            });
            failure.uncertain = failure.partial.is_none();
            failure.unclassified = false;
        }
    }
    if failure.message == summary(&failure) {
        failure.message.clear();
    }
    failure.into()
}

/// Peers that do not read the details still have to learn what is wrong.
fn summary(failure: &Failure) -> String {
    failure.properties.iter().chain(&failure.missing_keys).map(Problem::to_string).collect::<Vec<_>>().join("; ")
}

fn open<M: Message>(detail: &Any) -> Option<M> {
    let named = detail.type_url.rsplit('/').next()?.strip_prefix("pulumirpc.")? == M::NAME;
    M::parse_from_bytes(&detail.value).ok().filter(|_| named)
}

fn add_line(message: &mut String, line: &str) {
    if !message.contains(line) {
        *message = format!("{message}\n{line}");
    }
}

/// A served provider's error, with no secret in its text.
pub(crate) fn to_status(error: Error, cx: &Context) -> Status {
    let error = error.leaving("", "", cx.secrets);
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
    let message = shorten(if failure.message.is_empty() { summary(&failure) } else { failure.message.clone() }, cx);
    let details = details(failure, &message);
    if details.is_empty() {
        return Status::with_message(code, message);
    }
    let envelope = Envelope { code: code.into(), message: message.clone(), details, ..Default::default() };
    Status::with_details(code, message, envelope.write_to_bytes().unwrap_or_default())
}

/// Refused inputs are an answer, not a failed call, where the response has a place for them.
pub(crate) fn or_failures<T: Default>(cx: &Context, answer: Result<T>) -> Result<(T, Vec<CheckFailure>)> {
    match answer.map_err(|error| error.leaving("", "", cx.secrets)) {
        Err(Error::Failed(failure)) if failure.message.is_empty() && !failure.properties.is_empty() => {
            Ok((T::default(), pack_failures(failure.properties)))
        }
        answer => answer.map(|value| (value, Vec::new())),
    }
}

/// Many gRPC clients drop a status of over 8 KB. The message is in it up to three times, and a byte
/// outside printable ASCII takes three, so a long one goes to the engine's log and only its start stays here.
fn shorten(message: String, cx: &Context) -> String {
    let mut room = 1800;
    let past_the_end = message.char_indices().find(|(_, letter)| {
        room -= if matches!(letter, ' '..='$' | '&'..='~') { 1 } else { 3 * letter.len_utf8() as i32 };
        room < 0
    });
    let Some((end, _)) = past_the_end else { return message };
    let start = format!("{}... (the log has the rest)", &message[..end]);
    cx.log(Severity::Error, message);
    start
}

fn details(failure: Failure, message: &str) -> Vec<Any> {
    let mut details = Vec::new();
    if !failure.missing_keys.is_empty() {
        let key = |Problem { path, reason }| MissingKey { name: path, description: reason, ..Default::default() };
        let missing_keys = failure.missing_keys.into_iter().map(key).collect();
        details.push(seal(&pb::ConfigureErrorMissingKeys { missing_keys, ..Default::default() }));
    }
    if !failure.properties.is_empty() {
        let error = |Problem { path, reason }| PropertyError { property_path: path, reason, ..Default::default() };
        let errors = failure.properties.into_iter().map(error).collect();
        details.push(seal(&pb::InputPropertiesError { errors, ..Default::default() }));
    }
    if let Some(partial) = failure.partial {
        details.push(seal(&pb::ErrorResourceInitFailed {
            // If they cannot be encoded, the id alone still saves the resource.
            properties: pack_state(&partial).unwrap_or_default(),
            inputs: pack(&partial.inputs).unwrap_or_default(),
            id: partial.id,
            reasons: vec![message.into()],
            ..Default::default()
        }));
    }
    details
}

fn seal<M: Message>(detail: &M) -> Any {
    let type_url = format!("type.googleapis.com/pulumirpc.{}", M::NAME);
    Any { type_url, value: detail.write_to_bytes().unwrap_or_default(), ..Default::default() }
}

/// As Go's gRPC client words a status.
pub(crate) fn status_text(status: &Status) -> String {
    const CODES: &str = "OK Canceled Unknown InvalidArgument DeadlineExceeded NotFound AlreadyExists PermissionDenied \
        ResourceExhausted FailedPrecondition Aborted OutOfRange Unimplemented Internal Unavailable DataLoss Unauthenticated";
    let code = usize::try_from(i32::from(status.code())).ok().and_then(|number| CODES.split(' ').nth(number));
    format!("rpc error: code = {} desc = {}", code.unwrap_or("Unknown"), status.message())
}
