//! Lists the existing resources of a type.

use protobuf::MessageField;

use super::resource_schema::ResourceSchema;
use super::{TerraformProvider, conform_inputs};
use crate::error::{Error, Result};
use crate::provider::{ListEnd, ListRequest, Listed, Sink};
use crate::rpc::pb::tfplugin6 as pb;
use crate::run::Context;
use crate::terraform::wire::{diagnostics, msgpack};
use crate::value::{Type, Value, token};

/// The limit that stands for none. The protocol has no such value, and a provider may convert it to 32 bits.
const NO_LIMIT: i64 = i32::MAX as i64;

impl TerraformProvider {
    /// Passes each resource that matches the query to `sink`. Terraform has no pages, so this is the whole list.
    pub(super) fn list_resources(&self, cx: &Context, request: &ListRequest, sink: Sink<Listed>) -> Result<ListEnd> {
        self.require_configured()?;
        let name = token::terraform_list(&request.token).unwrap_or(&request.token);
        let schema = self.schemas.find_for_inputs(cx, &request.query, |schemas| schemas.list(name))?;
        let query = conform_inputs(cx, &schema, &request.query)?;
        if query.values().any(Value::contains_unknown) {
            return Ok(ListEnd::Unknown);
        }
        let config = schema.encode_config(&query)?.message;
        let limit = if request.limit == 0 { NO_LIMIT } else { NO_LIMIT.min(request.limit.into()) };
        let validation = pb::validate_list_resource_config::Request {
            type_name: name.into(),
            config: config.clone(),
            include_resource_object: encode(&false.into(), &Type::Bool)?,
            limit: encode(&limit.into(), &Type::Number)?,
            ..Default::default()
        };
        diagnostics::check(cx, self.client.validate_list_resource_config(cx, validation)?.diagnostics)?;

        let message = pb::list_resource::Request { type_name: name.into(), config, limit, ..Default::default() };
        let mut count = 0;
        let ended = self.client.list_resource(cx, message, |event| {
            if let Some(listed) = read_event(cx, &schema, event)? {
                sink(listed)?;
                count += 1;
            }
            // Providers do not keep to the limit. Any error cancels the stream, and this one is not passed on.
            if count == limit { Err(Error::Stopped) } else { Ok(()) }
        });
        if count < limit {
            ended?;
        }
        Ok(ListEnd::Complete)
    }
}

fn encode(value: &Value, kind: &Type) -> Result<MessageField<pb::DynamicValue>> {
    Ok(MessageField::some(pb::DynamicValue { msgpack: msgpack::encode(value, kind)?, ..Default::default() }))
}

/// Returns the resource in an event, or `None` if it has only warnings.
fn read_event(cx: &Context, schema: &ResourceSchema, event: pb::list_resource::Event) -> Result<Option<Listed>> {
    diagnostics::check(cx, event.diagnostic)?;
    let Some(identity_schema) = &schema.identity else {
        return Err(Error::failed(format_args!("it lists {}, but has no identity for that type", schema.type_name)));
    };
    let Some(identity) = identity_schema.decode(&event.identity)? else { return Ok(None) };
    let id = identity["id"].as_str().unwrap_or_default().to_owned();
    Ok(Some(Listed { id, name: event.display_name, identity: Some(identity) }))
}
