//! A provider that is sent exactly the calls that its caller gives it, for replaying a log.

use super::log::LoggedCall;
use crate::error::Result;
use crate::plugin::Service;
use crate::run::Context;
use crate::secrets::Crossing;
use crate::value::Map;

/// What a provider answered: a response in its JSON form, or a gRPC error.
pub(crate) type RawAnswer = Result<Map, RawError>;

/// An error that a provider answered with.
pub(crate) struct RawError {
    /// The status, formatted as in a log.
    pub(crate) text: String,
    /// The id of a resource that exists although the call failed.
    pub(crate) partial_id: Option<String>,
}

/// The client of a [`RawProvider`], in one ecosystem.
pub(crate) trait RawClient: Service {
    /// Makes a unary call, and blocks until it ends. An `Err` means that the provider did not answer.
    fn send(&self, cx: &Context, method: &str, request: &Map) -> Result<RawAnswer>;
}

/// A provider process that has been started, and that the host has not set up.
pub(crate) struct RawProvider(pub(crate) Box<dyn RawClient>);

impl RawProvider {
    /// Sends `request` in the place of a logged call's own. `config` is what the user gave for the provider.
    pub(crate) fn send(&self, cx: &Context, call: &LoggedCall, request: &Map, config: &Map) -> Result<RawAnswer> {
        // The logged response is about to be compared with the real one, and may be quoted.
        cx.secrets.learn([request].into_iter().chain(call.response()).map(Crossing::Properties));
        if call.is_configuration() {
            cx.secrets.learn([Crossing::Config(request), Crossing::Config(config)]);
        }
        let answer = self.0.send(cx, &call.method, request)?;
        cx.secrets.learn(answer.iter().map(Crossing::Properties));
        Ok(answer)
    }
}

impl Service for RawProvider {
    fn stop(&self, cx: &Context) -> Result<()> {
        self.0.stop(cx)
    }

    fn stop_method(&self) -> &'static str {
        self.0.stop_method()
    }

    fn shut_down(&self, cx: &Context) -> bool {
        self.0.shut_down(cx)
    }
}
