//! The engine service, through which plugins log and share the root resource: our server for it, and the
//! client that a served provider uses.

mod version;

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use protobuf::well_known_types::empty::Empty;

use crate::error::Result;
use crate::event::{Event, Events, Severity, Source};
use crate::pulumi::wire::convert::optional_urn;
use crate::resource::Urn;
use crate::rpc::methods::engine as methods;
use crate::rpc::pb::engine::{self as pb, LogSeverity};
use crate::rpc::{CallControl, Client, Code, Routes, Server, Status};
use crate::sync;

const SEVERITIES: [(LogSeverity, Severity); 4] = [
    (LogSeverity::DEBUG, Severity::Debug),
    (LogSeverity::INFO, Severity::Info),
    (LogSeverity::WARNING, Severity::Warning),
    (LogSeverity::ERROR, Severity::Error),
];

pub(crate) struct Engine {
    server: Server,
    state: Arc<State>,
    address: String,
}

struct State {
    events: Arc<Events>,
    root: Mutex<String>,
}

impl Engine {
    pub(crate) fn start(events: Arc<Events>) -> Result<Engine> {
        let state = Arc::new(State { events, root: Mutex::default() });
        let server = Routes::new(state.clone())
            .unary(&methods::LOG, |state, request| {
                state.events.emit(event(request), &state.events.secrets.of_engine());
                Ok(Empty::new())
            })
            .unary(&methods::GET_ROOT_RESOURCE, |state, _| {
                Ok(pb::GetRootResourceResponse { urn: state.root.lock().clone(), ..Default::default() })
            })
            .unary(&methods::SET_ROOT_RESOURCE, |state, request| {
                *state.root.lock() = request.urn;
                Ok(pb::SetRootResourceResponse::new())
            })
            .unary(&methods::REQUIRE_PULUMI_VERSION, |_, request| {
                let refusal = |error: crate::Error| Status::with_message(Code::FAILED_PRECONDITION, error.to_string());
                version::require(&request.pulumi_version_range)
                    .map(|()| pb::RequirePulumiVersionResponse::new())
                    .map_err(refusal)
            })
            .serve()?;
        Ok(Engine { address: format!("127.0.0.1:{}", server.port()), server, state })
    }

    pub(crate) fn address(&self) -> &str {
        &self.address
    }

    pub(crate) fn root_resource(&self) -> Option<Urn> {
        optional_urn(self.state.root.lock().clone())
    }

    pub(crate) fn shut_down(&self) {
        self.server.shut_down(Duration::ZERO);
    }
}

fn event(request: pb::LogRequest) -> Event {
    let severity = SEVERITIES.iter().find(|(wire, _)| request.severity.enum_value() == Ok(*wire));
    Event {
        source: Source::Log,
        urn: optional_urn(request.urn),
        stream_id: request.stream_id,
        ephemeral: request.ephemeral,
        ..Event::new(severity.map_or(Severity::Info, |(_, ours)| *ours), String::from_utf8_lossy(&request.message))
    }
}

/// Sends an event to someone else's engine. One that does not arrive is no reason to fail a call.
pub(crate) fn forward(engine: &Client, event: &Event) {
    let severity = SEVERITIES.iter().find(|(_, ours)| *ours == event.severity);
    let request = pb::LogRequest {
        severity: severity.map_or(LogSeverity::INFO, |(wire, _)| *wire).into(),
        message: event.message.clone().into_bytes(),
        urn: event.urn.as_ref().map(Urn::to_string).unwrap_or_default(),
        stream_id: event.stream_id,
        ephemeral: event.ephemeral,
        ..Default::default()
    };
    let limits = CallControl { deadline: sync::deadline_in(Duration::from_secs(5)), ..CallControl::default() };
    let _ = engine.unary(&methods::LOG, &request, limits);
}
