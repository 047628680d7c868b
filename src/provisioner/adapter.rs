//! The rules that hold for every provisioner, wherever it runs.
//!
//! Hosts and servers call a provisioner only through an [`Adapter`]. It conforms each step to the provisioner's
//! schemas, and masks the secrets in the step's output.

use std::sync::Arc;

use super::{ApplyRequest, Lines, Provisioner, Schema};
use crate::error::{Error, Failure, Problem, Result};
use crate::formats::check_depth;
use crate::provider::{Capabilities, simplify_unaccepted};
use crate::run::Context;
use crate::secrets::Crossing;
use crate::value::{Map, Value};

/// Terraform's connection keys that are secret, whether or not they come marked.
const CREDENTIALS: [&str; 5] =
    ["password", "private_key", "bastion_password", "bastion_private_key", "proxy_user_password"];

/// The connection keys that Terraform and OpenTofu send to every provisioner, whether or not it uses them.
const TERRAFORM_CONNECTION_KEYS: [&str; 29] = [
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

/// A provisioner together with its schema. It checks each step before the provisioner sees it.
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

    /// Checks a step, and returns it as the provisioner takes it: conformed, and without secret marks.
    pub(crate) fn validate(&self, cx: &Context, mut request: ApplyRequest) -> Result<ApplyRequest> {
        for key in CREDENTIALS {
            if let Some(credential) = request.connection.get_mut(key) {
                credential.mark_secret();
            }
        }
        // Secrets are learned before they are conformed as well as after, since that may change or drop them.
        learn_secrets(cx, &request)?;

        let mut problems = Vec::new();
        let mut config = self.schema.conform_collecting(&request.config, &mut problems)?;
        let mut connection = match &self.schema.connection {
            Some(schema) => conform_connection(schema, request.connection, &mut problems)?,
            None => request.connection,
        };
        for map in [&mut config, &mut connection] {
            cx.secrets.learn([Crossing::Properties(map)]);
            // A provisioner accepts no special values, so this removes the secret marks.
            simplify_unaccepted(map, Capabilities::default());
        }
        if !problems.is_empty() {
            return Err(Failure { properties: problems, ..Failure::default() }.into());
        }
        self.provisioner.validate(cx, &config)?;
        Ok(ApplyRequest { config, connection, resource: request.resource })
    }

    /// Checks a configuration alone, as Terraform asks a plugin to. Every key of the connection counts as unknown.
    pub(crate) fn validate_without_connection(&self, cx: &Context, config: Map) -> Result<()> {
        let connection = match &self.schema.connection {
            Some(schema) => schema.attributes().keys().map(|key| (key.clone(), Value::Unknown)).collect(),
            None => Map::new(),
        };
        self.validate(cx, ApplyRequest::new(config, connection))?;
        Ok(())
    }

    /// Checks a step and carries it out. Blocks until it has ended.
    pub(crate) fn apply(&self, cx: &Context, request: ApplyRequest, output: Lines) -> Result<()> {
        let request = self.validate(cx, request)?;
        for (key, value) in request.config.iter().chain(&request.connection) {
            if value.contains_unknown() {
                return Err(Error::Invalid(format!("\"{key}\" is still unknown")));
            }
        }
        cx.check()?;
        let mut masked_output = |text: &str| {
            for line in cx.secrets.scrub(text).split('\n') {
                output(line)?;
            }
            Ok(())
        };
        self.provisioner.apply(cx, &request, &mut masked_output)
    }

    pub(crate) fn stop(&self, cx: &Context) -> Result<()> {
        self.provisioner.stop(cx)
    }
}

/// Learns the secrets in every map of a step. Fails if a map is nested too deeply.
fn learn_secrets(cx: &Context, request: &ApplyRequest) -> Result<()> {
    let resource_maps = request.resource.iter().flat_map(|resource| [&resource.inputs, &resource.outputs]);
    for map in resource_maps.chain([&request.config, &request.connection]) {
        check_depth(map)?;
        cx.secrets.learn([Crossing::Properties(map)]);
    }
    Ok(())
}

/// Conforms a connection, and adds what does not fit to `problems`.
///
/// Terraform's keys are dropped if the schema lacks them. Any other key that it lacks is a problem, so that a misspelt
/// `host_key` cannot turn off the check of the host.
fn conform_connection(schema: &Schema, mut given: Map, problems: &mut Vec<Problem>) -> Result<Map> {
    given.retain(|key, value| {
        // An empty string is how a Terraform module says that it has no value.
        let is_unset = value.expose().is_null() || value.expose().as_str() == Some("");
        let is_unused = !schema.attributes().contains_key(key) && TERRAFORM_CONNECTION_KEYS.contains(&key.as_str());
        !is_unset && !is_unused
    });
    let mut connection_problems = Vec::new();
    let connection = schema.conform_collecting(&given, &mut connection_problems)?;
    for Problem { path, reason } in connection_problems {
        problems.push(Problem { path: format!("connection.{path}").trim_end_matches('.').into(), reason });
    }
    Ok(connection)
}
