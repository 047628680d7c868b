//! A provisioner plugin in another process, as a [`Provisioner`].

use std::sync::OnceLock;

use protobuf::MessageField;
use protobuf::well_known_types::empty::Empty;

use crate::error::{Error, Failure, Result};
use crate::provisioner::{ApplyRequest, Lines, Provisioner, Schema};
use crate::rpc::methods::provisioner5 as methods;
use crate::rpc::pb::tfplugin5 as pb;
use crate::rpc::{Client, Code, Status};
use crate::run::Context;
use crate::terraform::wire::{diagnostics, msgpack, schema};
use crate::value::{Map, Path, Step, Type, Value};

pub(super) struct RemoteProvisioner {
    client: Client,
    /// From its schema.
    config_type: OnceLock<Type>,
}

impl RemoteProvisioner {
    pub(super) fn new(client: Client) -> RemoteProvisioner {
        RemoteProvisioner { client, config_type: OnceLock::new() }
    }

    fn config(&self, config: &Map) -> Result<MessageField<pb::DynamicValue>> {
        pack(&config.clone().into(), self.config_type.get().unwrap_or(&Type::Dynamic))
    }
}

/// Always present, because an absent value crashes Terraform's own provisioners.
fn pack(value: &Value, kind: &Type) -> Result<MessageField<pb::DynamicValue>> {
    Ok(Some(pb::DynamicValue { msgpack: msgpack::encode(value, kind)?, ..Default::default() }).into())
}

/// Ports and booleans travel as strings too.
fn connection(given: &Map) -> Result<MessageField<pb::DynamicValue>> {
    let (kind, mut properties) = (Type::String.map(), Vec::new());
    let strings = kind.convert(&given.clone().into(), &Path::ROOT.join(Step::Name("connection")), &mut properties);
    if !properties.is_empty() {
        return Err(Failure { properties, ..Failure::default() }.into());
    }
    pack(if given.is_empty() { &Value::Null } else { &strings }, &kind)
}

fn to_error(status: Status) -> Error {
    if status.code() == Code::UNIMPLEMENTED { Error::unimplemented() } else { Error::uncertain(status.message()) }
}

impl Provisioner for RemoteProvisioner {
    fn schema(&self, cx: &Context) -> Result<Schema> {
        let response = self.client.unary(&methods::GET_SCHEMA, &Empty::new(), cx.limits)?.map_err(to_error)?;
        diagnostics::unpack(cx, response.diagnostics)?;
        let schema = schema::unpack(&response.provisioner.block)?;
        self.config_type.get_or_init(|| schema.implied_type());
        Ok(schema)
    }

    fn validate(&self, cx: &Context, config: &Map) -> Result<()> {
        let request = pb::ValidateRequest { config: self.config(config)?, ..Default::default() };
        let response = self.client.unary(&methods::VALIDATE_PROVISIONER_CONFIG, &request, cx.limits)?;
        diagnostics::unpack(cx, response.map_err(to_error)?.diagnostics)
    }

    fn apply(&self, cx: &Context, request: &ApplyRequest, output: Lines) -> Result<()> {
        let (config, connection) = (self.config(&request.config)?, connection(&request.connection)?);
        let (request, mut found) = (pb::ProvisionRequest { config, connection, ..Default::default() }, Vec::new());
        // Read to the end: stopping at a warning, as Terraform does, would hide an error after it.
        let ended = self.client.stream(&methods::PROVISION_RESOURCE, &request, cx.limits, |message| {
            let has_line = !message.output.is_empty() || message.diagnostics.is_empty();
            found.extend(message.diagnostics);
            if has_line { output(message.output.trim_end_matches(['\r', '\n'])) } else { Ok(()) }
        })?;
        diagnostics::unpack(cx, found).and(ended.map_err(to_error)).map_err(|error| match error {
            // Such as "signal: killed".
            Error::Failed(_) if cx.is_stopped() => Error::Stopped,
            Error::Failed(failure) => Failure { uncertain: true, ..*failure }.into(),
            other => other,
        })
    }

    fn stop(&self, cx: &Context) -> Result<()> {
        match self.client.unary(&methods::STOP, &Empty::new(), cx.limits)?.map_err(to_error) {
            Ok(response) if !response.error.is_empty() => Err(Error::failed(response.error)),
            Ok(_) | Err(Error::Unimplemented { .. }) => Ok(()),
            Err(error) => Err(error),
        }
    }
}
