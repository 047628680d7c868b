//! The rules that hold for every provisioner, wherever it runs.
//!
//! Hosts and servers reach one only through an [`Adapter`]. It fits configurations to the schema, and lets no
//! secret out in the output.

use std::sync::Arc;

use super::{ApplyRequest, Lines, Provisioner, Schema};
use crate::error::{Error, Failure, Result};
use crate::provider::{Capabilities, lower};
use crate::run::Context;
use crate::value::{Map, Value, check_depth};

/// Terraform's connection keys that are secret, whether or not they come marked.
const CREDENTIALS: [&str; 5] =
    ["password", "private_key", "bastion_password", "bastion_private_key", "proxy_user_password"];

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

    /// Gives the configuration as the provisioner takes it.
    pub(crate) fn validate(&self, cx: &Context, config: &Map) -> Result<Map> {
        let (mut conformed, properties) = self.schema.examine(config)?;
        // As it was given too, since converting it may have changed its text or dropped it.
        [config, &conformed].into_iter().for_each(|map| cx.secrets.learn(map));
        if !properties.is_empty() {
            return Err(Failure { properties, ..Failure::default() }.into());
        }
        lower(&mut conformed, Capabilities::default());
        self.provisioner.validate(cx, &conformed).map(|()| conformed)
    }

    pub(crate) fn apply(&self, cx: &Context, request: ApplyRequest, output: Lines) -> Result<()> {
        let ApplyRequest { config, mut connection, resource } = request;
        check_depth(&connection)?;
        CREDENTIALS.iter().for_each(|key| connection.get_mut(*key).into_iter().for_each(Value::conceal));
        for map in resource.iter().flat_map(|resource| [&resource.inputs, &resource.outputs]).chain([&connection]) {
            check_depth(map).map(|()| cx.secrets.learn(map))?;
        }
        lower(&mut connection, Capabilities::default());
        let config = self.validate(cx, &config)?;
        if let Some((key, _)) = config.iter().chain(&connection).find(|(_, value)| value.contains_unknown()) {
            return Err(Error::Invalid(format!("\"{key}\" is still unknown")));
        }
        cx.check()?;
        let mut scrubbed = |text: &str| cx.secrets.scrub(text).split('\n').try_for_each(&mut *output);
        self.provisioner.apply(cx, &ApplyRequest { config, connection, resource }, &mut scrubbed)
    }

    pub(crate) fn stop(&self, cx: &Context) -> Result<()> {
        self.provisioner.stop(cx)
    }
}
