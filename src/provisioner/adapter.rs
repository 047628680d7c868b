//! The rules that hold for every provisioner, wherever it runs.
//!
//! Hosts and servers reach one only through an [`Adapter`]. It fits configurations to the schema, and lets no
//! secret out in the output.

use std::sync::Arc;

use super::{ApplyRequest, Lines, Provisioner, Schema};
use crate::error::{Error, Failure, Problem, Result};
use crate::formats::check_depth;
use crate::provider::{Capabilities, lower};
use crate::run::Context;
use crate::value::{Map, Value};

/// Terraform's connection keys that are secret, whether or not they come marked.
const CREDENTIALS: [&str; 5] =
    ["password", "private_key", "bastion_password", "bastion_private_key", "proxy_user_password"];

/// Terraform and OpenTofu send these to every provisioner, whichever it uses.
const TERRAFORMS_KEYS: [&str; 29] = [
    "type",
    "host",
    "port",
    "user",
    "password",
    "timeout",
    "script_path",
    "private_key",
    "certificate",
    "host_key",
    "agent",
    "agent_identity",
    "bastion_host",
    "bastion_host_key",
    "bastion_port",
    "bastion_user",
    "bastion_password",
    "bastion_private_key",
    "bastion_certificate",
    "https",
    "insecure",
    "cacert",
    "use_ntlm",
    "target_platform",
    "proxy_scheme",
    "proxy_host",
    "proxy_port",
    "proxy_user_name",
    "proxy_user_password",
];

pub(crate) struct Adapter {
    provisioner: Arc<dyn Provisioner>,
    schema: Schema,
}

impl Adapter {
    pub(crate) fn new(cx: &Context, provisioner: Arc<dyn Provisioner>) -> Result<Adapter> {
        Ok(Adapter { schema: provisioner.schema(cx)?, provisioner })
    }

    pub(crate) fn schema(&self) -> &Schema {
        &self.schema
    }

    /// Gives the request as the provisioner takes it.
    pub(crate) fn validate(&self, cx: &Context, request: ApplyRequest) -> Result<ApplyRequest> {
        let ApplyRequest { config: given, connection: mut route, resource } = request;
        CREDENTIALS.iter().for_each(|key| route.get_mut(key).into_iter().for_each(Value::mark_secret));
        // As they were given too, since converting them may change their text or drop them.
        for map in resource.iter().flat_map(|resource| [&resource.inputs, &resource.outputs]).chain([&given, &route]) {
            check_depth(map).map(|()| cx.secrets.learn(map))?;
        }
        let mut properties = Vec::new();
        let mut config = self.schema.conform_collecting(&given, &mut properties)?;
        let mut connection = match &self.schema.connection {
            Some(schema) => conform_connection(schema, route, &mut properties)?,
            None => route,
        };
        for map in [&mut config, &mut connection] {
            cx.secrets.learn(map);
            lower(map, Capabilities::default());
        }
        if !properties.is_empty() {
            return Err(Failure { properties, ..Failure::default() }.into());
        }
        self.provisioner.validate(cx, &config).map(|()| ApplyRequest { config, connection, resource })
    }

    /// Terraform validates a configuration with no connection beside it.
    pub(crate) fn validate_without_connection(&self, cx: &Context, config: Map) -> Result<()> {
        let keys = self.schema.connection.iter().flat_map(|schema| schema.attributes().keys());
        let connection = keys.map(|key| (key.clone(), Value::Unknown)).collect();
        self.validate(cx, ApplyRequest { config, connection, resource: None }).map(drop)
    }

    pub(crate) fn apply(&self, cx: &Context, request: ApplyRequest, output: Lines) -> Result<()> {
        let request = self.validate(cx, request)?;
        if let Some((key, _)) =
            request.config.iter().chain(&request.connection).find(|(_, value)| value.contains_unknown())
        {
            return Err(Error::Invalid(format!("\"{key}\" is still unknown")));
        }
        cx.check()?;
        let mut scrubbed = |text: &str| cx.secrets.scrub(text).split('\n').try_for_each(&mut *output);
        self.provisioner.apply(cx, &request, &mut scrubbed)
    }

    pub(crate) fn stop(&self, cx: &Context) -> Result<()> {
        self.provisioner.stop(cx)
    }
}

/// A key that is neither the schema's nor Terraform's is a problem: a misspelt `host_key` must not turn off its
/// check. An empty string is how Terraform modules say that they have no value.
fn conform_connection(schema: &Schema, mut given: Map, problems: &mut Vec<Problem>) -> Result<Map> {
    given.retain(|key, value| {
        let unset = *value.expose() == Value::Null || value.expose().as_str() == Some("");
        !unset && (schema.attributes().contains_key(key) || !TERRAFORMS_KEYS.contains(&key.as_str()))
    });
    let mut found = Vec::new();
    let connection = schema.conform_collecting(&given, &mut found)?;
    let inside =
        |Problem { path, reason }| Problem { path: format!("connection.{path}").trim_end_matches('.').into(), reason };
    problems.extend(found.into_iter().map(inside));
    Ok(connection)
}
