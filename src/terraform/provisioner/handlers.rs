//! Answers the calls of the provisioner service with a [`Provisioner`].

use std::sync::Arc;

use parking_lot::Mutex;
use protobuf::MessageField;
use protobuf::well_known_types::empty::Empty;

use crate::error::{Error, Result, catch_panic};
use crate::event::{Event, Severity};
use crate::provisioner::{Adapter, ApplyRequest, Provisioner};
use crate::rpc::methods::{grpc_controller, provisioner5 as methods};
use crate::rpc::pb::tfplugin5 as pb;
use crate::rpc::pb::tfplugin5::{get_provisioner_schema, provision_resource, stop, validate_provisioner_config};
use crate::rpc::{CallControl, Routes};
use crate::run::Context;
use crate::secrets::SecretScope;
use crate::sync::Signal;
use crate::terraform::wire::{self, diagnostics, msgpack};
use crate::value::{Map, Type, Value};

/// The state that the handlers of one served provisioner share.
pub(super) struct ServedProvisioner {
    provisioner: Adapter,
    /// Fired by Stop. As in Terraform's own provisioners it is never reset, so that a step which arrives just after
    /// the Stop is stopped too.
    pub(super) stopped: Signal,
    /// Fired by go-plugin's Shutdown.
    pub(super) shutdown: Signal,
}

/// Returns the handlers of the provisioner service, and of go-plugin's Shutdown.
pub(super) fn routes(served: Arc<ServedProvisioner>) -> Routes<ServedProvisioner> {
    Routes::new(served)
        .unary(&methods::GET_SCHEMA, |served, _| Ok(served.get_schema()))
        .unary(&methods::VALIDATE_PROVISIONER_CONFIG, |served, request| Ok(served.validate(&request)))
        .stream(&methods::PROVISION_RESOURCE, |served, request, send| {
            served.provision(&request, send);
            Ok(())
        })
        .unary(&methods::STOP, |served, _| Ok(served.stop()))
        .unary(&grpc_controller::SHUTDOWN, |served, _| {
            served.shutdown.fire();
            Ok(Empty::new())
        })
}

impl ServedProvisioner {
    pub(super) fn new(provisioner: Arc<dyn Provisioner>) -> Result<ServedProvisioner> {
        let secrets = SecretScope::of_served_call(Arc::default());
        let stopped = Signal::default();
        let cx = Context::new(&stopped, CallControl::default(), &secrets, &|_| {});
        Ok(ServedProvisioner { provisioner: Adapter::new(&cx, provisioner)?, stopped, shutdown: Signal::default() })
    }

    fn get_schema(&self) -> get_provisioner_schema::Response {
        let block = wire::schema::encode(self.provisioner.schema());
        let schema = pb::Schema { block: MessageField::some(block), ..Default::default() };
        get_provisioner_schema::Response { provisioner: MessageField::some(schema), ..Default::default() }
    }

    fn validate(&self, request: &validate_provisioner_config::Request) -> validate_provisioner_config::Response {
        let diagnostics = self.run_handler(&|_| {}, |cx| {
            self.provisioner.validate_without_connection(cx, self.decode_config(&request.config)?)
        });
        validate_provisioner_config::Response { diagnostics, ..Default::default() }
    }

    /// Handles ProvisionResource: carries out a step, and streams its output.
    ///
    /// Terraform stops reading at the first diagnostic. So warnings are sent as output, and errors once, at the end.
    fn provision(
        &self,
        request: &provision_resource::Request,
        send: &mut (dyn FnMut(provision_resource::Response) -> Result<()> + Send),
    ) {
        let send = Mutex::new(send);
        let send_line =
            |line: &str| send.lock()(provision_resource::Response { output: line.into(), ..Default::default() });
        let log = |event: Event| {
            if event.severity > Severity::Debug {
                let label = if event.severity > Severity::Info { "Warning: " } else { "" };
                let _ = send_line(&format!("{label}{}", event.message));
            }
        };
        let diagnostics = self.run_handler(&log, |cx| {
            let config = self.decode_config(&request.config)?;
            let mut connection = decode_map(&request.connection, &Type::String.map())?;
            connection.retain(|_, value| !value.is_null());
            self.provisioner.apply(cx, ApplyRequest::new(config, connection), &mut |line| send_line(line))
        });
        if !diagnostics.is_empty() {
            let _ = send.lock()(provision_resource::Response { diagnostics, ..Default::default() });
        }
    }

    fn stop(&self) -> stop::Response {
        self.stopped.fire();
        let mut response = stop::Response::new();
        if let Some(error) = self.run_handler(&|_| {}, |cx| self.provisioner.stop(cx)).pop() {
            response.Error = error.summary;
        }
        response
    }

    /// Runs one call's handler with a new [`SecretScope`], and returns its error or panic as diagnostics.
    fn run_handler(
        &self,
        log: &(dyn Fn(Event) + Sync),
        handler: impl FnOnce(&Context) -> Result<()>,
    ) -> Vec<pb::Diagnostic> {
        let secrets = SecretScope::of_served_call(Arc::default());
        let log = |event: Event| log(Event { message: secrets.scrub(&event.message), ..event });
        let cx = Context::new(&self.stopped, CallControl::default(), &secrets, &log);
        match catch_panic(|| handler(&cx)) {
            Ok(()) => Vec::new(),
            Err(error) => diagnostics::from_error(&cx, error),
        }
    }

    fn decode_config(&self, message: &pb::DynamicValue) -> Result<Map> {
        decode_map(message, &self.provisioner.schema().implied_type())
    }
}

/// Decodes a configuration or a connection. One that is absent or null is empty.
fn decode_map(message: &pb::DynamicValue, kind: &Type) -> Result<Map> {
    if message.msgpack.is_empty() {
        return Ok(Map::new());
    }
    match msgpack::decode(&message.msgpack, kind)? {
        Value::Map(map) => Ok(map),
        Value::Null => Ok(Map::new()),
        _ => Err(Error::Invalid("the whole of the configuration or connection is unknown".into())),
    }
}
