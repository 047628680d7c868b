//! Reports each call to a plugin once it has ended.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::transcode::code_name;
use crate::error::{Error, Result};
use crate::rpc::Answer;
use crate::value::{Map, Value};

/// The callback that a host passes each [`TracedCall`] to.
pub(crate) type Tracer = Arc<dyn Fn(&TracedCall) + Send + Sync>;

/// A gRPC call to a plugin, which has ended. It has none of the call's values or messages, and so no secret.
///
/// [`HostBuilder::on_call`](crate::HostBuilder::on_call) receives these. One displays as a line, such as
/// `random ApplyResourceChange random_pet 1.2ms ok`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TracedCall {
    /// The plugin's name.
    pub plugin: String,
    /// The gRPC method, such as `Create`. A Terraform provider's has its name in protocol 6.
    pub method: String,
    /// The type or function that the call is about, if there is one.
    pub token: Option<String>,
    /// How long the answer took.
    pub duration: Duration,
    /// `None` if the call succeeded. Otherwise one word: `failed` if the response reports an error, the name of a gRPC
    /// status such as `Unimplemented`, or `stopped`, `timeout` or `disconnected` if there was no answer.
    pub failure: Option<&'static str>,
}

impl fmt::Display for TracedCall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} ", self.plugin, self.method)?;
        if let Some(token) = &self.token {
            write!(f, "{token} ")?;
        }
        write!(f, "{:.1?} {}", self.duration, self.failure.unwrap_or("ok"))
    }
}

/// Returns the [`TracedCall::failure`] of a call that ended so, and that had these responses.
pub(super) fn failure<T>(answer: &Result<Answer<T>>, responses: &[Map]) -> Option<&'static str> {
    match answer {
        Ok(Ok(_)) if !responses.iter().any(reports_failure) => None,
        Ok(Err(status)) => Some(code_name(status.code())),
        Err(Error::Stopped | Error::Aborted { .. }) => Some("stopped"),
        Err(Error::Timeout { .. }) => Some("timeout"),
        Err(Error::Disconnected { .. }) => Some("disconnected"),
        Ok(Ok(_)) | Err(_) => Some("failed"),
    }
}

/// Whether a response says that its call has failed, although its gRPC status is OK.
pub(crate) fn reports_failure(response: &Map) -> bool {
    let lists = [&response["diagnostics"], &response["diagnostic"], &response["completed"]["diagnostics"]];
    let is_error = |diagnostic: &Value| diagnostic["severity"].as_str().is_some_and(|severity| severity != "WARNING");
    response.contains_key("error")
        || response.contains_key("failures")
        || lists.into_iter().flat_map(Value::children).any(is_error)
}
