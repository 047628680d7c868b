//! A provisioner plugin in another process, as a [`Provisioner`].

use std::sync::OnceLock;

use protobuf::{Message, MessageField};

use crate::error::{Error, Failure, Result};
use crate::provisioner::{ApplyRequest, Lines, Provisioner};
use crate::recording::{Call, Connection};
use crate::rpc::methods::provisioner5 as methods;
use crate::rpc::pb::tfplugin5 as pb;
use crate::rpc::{Answer, Code, Method, Status};
use crate::run::Context;
use crate::schema::Schema;
use crate::terraform::wire::protocol5::Convert;
use crate::terraform::wire::{self, diagnostics, msgpack};
use crate::value::{BorrowedPath, BorrowedStep, Map, Type, Value};

/// The gRPC client of one provisioner plugin.
pub(super) struct RemoteProvisioner {
    connection: Connection,
    /// The type of the configuration. It is set when the plugin has sent its schema.
    config_type: OnceLock<Type>,
}

impl RemoteProvisioner {
    pub(super) fn new(connection: Connection) -> RemoteProvisioner {
        RemoteProvisioner { connection, config_type: OnceLock::new() }
    }

    /// Makes a call that is traced. A provisioner's calls are never recorded.
    fn unary<Q: Message, R: Message + Unpin>(
        &self,
        cx: &Context,
        method: &Method<Q, R>,
        request: &Q,
    ) -> Result<Answer<R>> {
        let call = Call { cx, method: method.name, dialect: None };
        self.connection.unary(call, request, |client| client.unary(method, request, cx.control))
    }

    fn encode_config(&self, config: &Map) -> Result<MessageField<pb::DynamicValue>> {
        encode(&config.clone().into(), self.config_type.get().unwrap_or(&Type::Dynamic))
    }
}

/// Encodes a field of a request. Even a null is sent, because an absent field crashes Terraform's own provisioners.
fn encode(value: &Value, kind: &Type) -> Result<MessageField<pb::DynamicValue>> {
    Ok(MessageField::some(pb::DynamicValue { msgpack: msgpack::encode(value, kind)?, ..Default::default() }))
}

/// Encodes a connection. The protocol has it as a map of strings, so ports and booleans are converted.
fn encode_connection(connection: &Map) -> Result<MessageField<pb::DynamicValue>> {
    let kind = Type::String.map();
    if connection.is_empty() {
        return encode(&Value::Null, &kind);
    }
    let mut problems = Vec::new();
    let path = BorrowedPath::ROOT.join(BorrowedStep::Name("connection"));
    let strings = kind.convert(&connection.clone().into(), &path, &mut problems);
    if !problems.is_empty() {
        return Err(Failure { properties: problems, ..Failure::default() }.into());
    }
    encode(&strings, &kind)
}

fn to_error(status: Status) -> Error {
    if status.code() == Code::UNIMPLEMENTED { Error::unimplemented() } else { Error::uncertain(status.message()) }
}

impl Provisioner for RemoteProvisioner {
    fn schema(&self, cx: &Context) -> Result<Schema> {
        let response = self.unary(cx, &methods::GET_SCHEMA, &Default::default())?.map_err(to_error)?;
        diagnostics::check(cx, response.diagnostics.convert())?;
        let schema = wire::schema::decode(&response.provisioner.unwrap_or_default().convert().block)?;
        self.config_type.get_or_init(|| schema.implied_type());
        Ok(schema)
    }

    fn validate(&self, cx: &Context, config: &Map) -> Result<()> {
        let request =
            pb::validate_provisioner_config::Request { config: self.encode_config(config)?, ..Default::default() };
        let response = self.unary(cx, &methods::VALIDATE_PROVISIONER_CONFIG, &request)?;
        diagnostics::check(cx, response.map_err(to_error)?.diagnostics.convert())
    }

    fn apply(&self, cx: &Context, request: &ApplyRequest, output: Lines) -> Result<()> {
        let request = pb::provision_resource::Request {
            config: self.encode_config(&request.config)?,
            connection: encode_connection(&request.connection)?,
            ..Default::default()
        };
        // The stream is read to its end. Stopping at a warning, as Terraform does, would hide an error after it.
        let mut all_diagnostics = Vec::new();
        let mut on_message = |message: pb::provision_resource::Response| {
            // A message with neither output nor diagnostics is a blank line.
            if !message.output.is_empty() || message.diagnostics.is_empty() {
                output(message.output.trim_end_matches(['\r', '\n']))?;
            }
            all_diagnostics.extend(message.diagnostics);
            Ok(())
        };
        let method = &methods::PROVISION_RESOURCE;
        let call = Call { cx, method: method.name, dialect: None };
        let status = self.connection.stream(call, &request, &mut on_message, |client, on_message| {
            client.stream(method, &request, cx.control, on_message)
        })?;
        // An error among the diagnostics wins over the call's status.
        let outcome = diagnostics::check(cx, all_diagnostics.convert()).and(status.map_err(to_error));
        match outcome {
            // After a stop, a failure such as "signal: killed" is only the effect of that stop.
            Err(Error::Failed(_)) if cx.is_stopped() => Err(Error::Stopped),
            Err(Error::Failed(failure)) => Err(Failure { uncertain: true, ..*failure }.into()),
            other => other,
        }
    }

    fn stop(&self, cx: &Context) -> Result<()> {
        match self.unary(cx, &methods::STOP, &Default::default())?.map_err(to_error) {
            Ok(response) if !response.Error.is_empty() => Err(Error::failed(response.Error)),
            Ok(_) | Err(Error::Unimplemented { .. }) => Ok(()),
            Err(error) => Err(error),
        }
    }
}
