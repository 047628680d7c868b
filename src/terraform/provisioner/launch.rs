//! Starts a provisioner plugin.

use std::sync::Arc;

use super::PROTOCOL;
use super::client::RemoteProvisioner;
use crate::error::Result;
use crate::event::Severity;
use crate::plugin::{OutputFormat, Service, Startup};
use crate::process::{Command, Environment};
use crate::provisioner::Adapter;
use crate::recording::Connection;
use crate::rpc::Client;
use crate::run::Context;
use crate::terraform::go_plugin::handshake::{self, Endpoint};
use crate::terraform::go_plugin::{self, StartedPlugin, log_lines};

/// How to read what a provisioner prints.
const OUTPUT_FORMAT: OutputFormat<Endpoint> = OutputFormat {
    announcement: "handshake",
    recognize: |line| handshake::parse(line, &[PROTOCOL]),
    classify: log_lines::classify,
    // Terraform shows nothing that a plugin prints, so plugins print what must not be shown, such as whole HTTP
    // requests.
    hidden_up_to: Severity::Info,
    begins_crash: log_lines::begins_panic,
};

/// A provisioner that a host has loaded.
pub(crate) struct HostedProvisioner {
    pub(crate) provisioner: Adapter,
    /// `None` if the provisioner runs in this process.
    plugin: Option<StartedPlugin>,
}

/// Starts a provisioner, and blocks until it has sent its schema.
pub(crate) fn start_provisioner(
    startup: &mut Startup<'_>,
    command: Command,
    environment: &Environment,
    connect: impl FnOnce(Client) -> Connection,
) -> Result<HostedProvisioner> {
    let plugin = go_plugin::start(startup, command, environment, &OUTPUT_FORMAT, &[PROTOCOL])?;
    let remote = Arc::new(RemoteProvisioner::new(connect(plugin.client.clone())));
    let provisioner = startup.call("GetSchema", |cx| Adapter::new(cx, remote))?;
    Ok(HostedProvisioner { provisioner, plugin: Some(plugin) })
}

impl From<Adapter> for HostedProvisioner {
    fn from(provisioner: Adapter) -> HostedProvisioner {
        HostedProvisioner { provisioner, plugin: None }
    }
}

impl Service for HostedProvisioner {
    fn stop(&self, cx: &Context) -> Result<()> {
        self.provisioner.stop(cx)
    }

    fn stop_method(&self) -> &'static str {
        "Stop"
    }

    fn shut_down(&self, cx: &Context) -> bool {
        match &self.plugin {
            Some(plugin) => go_plugin::shut_down(&plugin.client, cx),
            None => false,
        }
    }
}
