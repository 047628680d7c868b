//! The provisioner service, answered by a [`Provisioner`].

use std::sync::Arc;

use parking_lot::Mutex;
use protobuf::well_known_types::empty::Empty;

use crate::error::{Error, Result, contain};
use crate::event::{Event, Severity};
use crate::provisioner::{Adapter, ApplyRequest, Provisioner};
use crate::rpc::methods::{grpc_controller, provisioner5 as methods};
use crate::rpc::pb::tfplugin5 as pb;
use crate::rpc::{CallControl, Routes};
use crate::run::Context;
use crate::secrets::SecretScope;
use crate::sync::Signal;
use crate::terraform::wire::{diagnostics, msgpack, schema};
use crate::value::{Map, Type, Value};

pub(super) struct Served {
    provisioner: Adapter,
    /// For life, as with Terraform's own, so that a step which arrives just after the stop is stopped too.
    pub(super) stopped: Signal,
    pub(super) shutdown: Signal,
}

pub(super) fn routes(served: Arc<Served>) -> Routes<Served> {
    Routes::new(served)
        .unary(&methods::GET_SCHEMA, |served, _| {
            let schema =
                pb::Schema { block: Some(schema::pack(served.provisioner.schema())).into(), ..Default::default() };
            Ok(pb::SchemaResponse { provisioner: Some(schema).into(), ..Default::default() })
        })
        .unary(&methods::VALIDATE_PROVISIONER_CONFIG, |served, request| {
            let validate = |cx: &Context| served.provisioner.validate_alone(cx, served.config(&request.config)?);
            Ok(pb::ValidateResponse { diagnostics: served.answer(&|_| {}, validate), ..Default::default() })
        })
        .stream(&methods::PROVISION_RESOURCE, |served, request, send| {
            served.provision(&request, send);
            Ok(())
        })
        .unary(&methods::STOP, |served, _| {
            served.stopped.fire();
            let failure = served.answer(&|_| {}, |cx| served.provisioner.stop(cx)).pop();
            Ok(pb::StopResponse {
                error: failure.map(|failure| failure.summary).unwrap_or_default(),
                ..Default::default()
            })
        })
        .unary(&grpc_controller::SHUTDOWN, |served, _| {
            served.shutdown.fire();
            Ok(Empty::new())
        })
}

impl Served {
    pub(super) fn new(provisioner: Arc<dyn Provisioner>) -> Result<Served> {
        let secrets = SecretScope::of_served_call(Arc::default());
        let stopped = Signal::default();
        let cx = Context::new(&stopped, CallControl::default(), &secrets, &|_| {});
        Ok(Served { provisioner: Adapter::new(&cx, provisioner)?, stopped, shutdown: Signal::default() })
    }

    fn answer(
        &self,
        log: &(dyn Fn(Event) + Sync),
        handler: impl FnOnce(&Context) -> Result<()>,
    ) -> Vec<pb::Diagnostic> {
        let secrets = SecretScope::of_served_call(Arc::default());
        let log = |event: Event| log(Event { message: secrets.scrub(&event.message), ..event });
        let cx = Context::new(&self.stopped, CallControl::default(), &secrets, &log);
        contain(|| handler(&cx)).err().map(|error| diagnostics::pack(&cx, error)).unwrap_or_default()
    }

    fn config(&self, value: &pb::DynamicValue) -> Result<Map> {
        unpack(value, &self.provisioner.schema().implied_type())
    }

    /// Terraform stops reading at the first diagnostic, so warnings go as output, and errors once, at the end.
    fn provision(
        &self,
        request: &pb::ProvisionRequest,
        send: &mut (dyn FnMut(pb::ProvisionResponse) -> Result<()> + Send),
    ) {
        let send = Mutex::new(send);
        let say = |line: &str| send.lock()(pb::ProvisionResponse { output: line.into(), ..Default::default() });
        let log = |event: Event| {
            let label = if event.severity > Severity::Info { "Warning: " } else { "" };
            if event.severity > Severity::Debug {
                let _ = say(&format!("{label}{}", event.message));
            }
        };
        let diagnostics = self.answer(&log, |cx| {
            let (config, mut connection) =
                (self.config(&request.config)?, unpack(&request.connection, &Type::String.map())?);
            connection.retain(|_, value| *value != Value::Null);
            self.provisioner.apply(cx, ApplyRequest { config, connection, resource: None }, &mut { say })
        });
        if !diagnostics.is_empty() {
            let _ = send.lock()(pb::ProvisionResponse { diagnostics, ..Default::default() });
        }
    }
}

fn unpack(value: &pb::DynamicValue, kind: &Type) -> Result<Map> {
    match if value.msgpack.is_empty() { Value::Null } else { msgpack::decode(&value.msgpack, kind)? } {
        Value::Map(map) => Ok(map),
        Value::Null => Ok(Map::new()),
        _ => Err(Error::Invalid("the whole of the configuration or connection is unknown".into())),
    }
}
