//! Pulumi's `Engine` service, which plugins call to log, to share the root resource, and to check Pulumi's version.
//!
//! [`Engine`] is the host's server for it. [`forward`] is the client that a served provider uses.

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
use crate::run::LiveRuns;
use crate::sync;

/// How long a served provider waits for its host to accept one log message.
const LOG_TIMEOUT: Duration = Duration::from_secs(5);

/// Each of the protocol's severities, paired with ours.
const SEVERITIES: [(LogSeverity, Severity); 4] = [
    (LogSeverity::DEBUG, Severity::Debug),
    (LogSeverity::INFO, Severity::Info),
    (LogSeverity::WARNING, Severity::Warning),
    (LogSeverity::ERROR, Severity::Error),
];

/// A running `Engine` server.
pub(crate) struct Engine {
    server: Server,
    service: Arc<EngineService>,
    address: String,
}

/// What the server's handlers share.
struct EngineService {
    events: Arc<Events>,
    runs: Arc<LiveRuns>,
    /// Empty until a plugin calls SetRootResource.
    root_urn: Mutex<String>,
}

impl Engine {
    /// Starts the server on a free loopback port. What plugins log is emitted to `events`.
    pub(crate) fn start(events: Arc<Events>, runs: Arc<LiveRuns>) -> Result<Engine> {
        let service = Arc::new(EngineService { events, runs, root_urn: Mutex::default() });
        let server = Routes::new(service.clone())
            .unary(&methods::LOG, |service, request| {
                let mut event = decode_event(request);
                event.run = service.runs.guess_run(event.urn.as_ref());
                service.events.emit(event, &service.events.secrets.of_engine());
                Ok(Empty::new())
            })
            .unary(&methods::GET_ROOT_RESOURCE, |service, _| {
                Ok(pb::GetRootResourceResponse { urn: service.root_urn.lock().clone(), ..Default::default() })
            })
            .unary(&methods::SET_ROOT_RESOURCE, |service, request| {
                *service.root_urn.lock() = request.urn;
                Ok(pb::SetRootResourceResponse::new())
            })
            .unary(&methods::REQUIRE_PULUMI_VERSION, |_, request| {
                match version::require(&request.pulumi_version_range) {
                    Ok(()) => Ok(pb::RequirePulumiVersionResponse::new()),
                    Err(error) => Err(Status::with_message(Code::FAILED_PRECONDITION, error.to_string())),
                }
            })
            .serve()?;
        Ok(Engine { address: format!("127.0.0.1:{}", server.port()), server, service })
    }

    pub(crate) fn address(&self) -> &str {
        &self.address
    }

    pub(crate) fn root_resource(&self) -> Option<Urn> {
        optional_urn(self.service.root_urn.lock().clone())
    }

    pub(crate) fn shut_down(&self) {
        self.server.shut_down(Duration::ZERO);
    }
}

fn decode_event(request: pb::LogRequest) -> Event {
    let severity = SEVERITIES.iter().find(|(wire, _)| request.severity.enum_value() == Ok(*wire));
    Event {
        source: Source::Log,
        urn: optional_urn(request.urn),
        stream_id: request.stream_id,
        ephemeral: request.ephemeral,
        ..Event::new(severity.map_or(Severity::Info, |(_, ours)| *ours), String::from_utf8_lossy(&request.message))
    }
}

/// Logs an event to the engine of the host that runs a served provider.
///
/// A failure is ignored, because a lost log message is no reason to fail the provider's call.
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
    let control = CallControl { deadline: sync::deadline_in(LOG_TIMEOUT), ..CallControl::default() };
    let _ = engine.unary(&methods::LOG, &request, control);
}
