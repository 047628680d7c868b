//! Starts a provider plugin, or attaches to one that is already running.

use super::TerraformProvider;
use super::raw::RawTerraformProvider;
use crate::discovery::{Found, Reattachment};
use crate::error::{Error, Result};
use crate::event::Severity;
use crate::plugin::{OutputFormat, Startup};
use crate::process::{Command, Environment};
use crate::provider::Adapter;
use crate::provider::schema::CacheSlot;
use crate::recording::{RawProvider, Taps};
use crate::rpc::Client;
use crate::run::Context;
use crate::terraform::go_plugin::handshake::{self, Endpoint, Handshake};
use crate::terraform::go_plugin::{self, StartedPlugin, log_lines};

/// The protocol versions that we offer to a provider.
const PROTOCOLS: [&str; 2] = ["5", "6"];

/// How to read what a provider prints.
const OUTPUT_FORMAT: OutputFormat<Endpoint> = OutputFormat {
    announcement: "handshake",
    recognize: |line| handshake::parse(line, &PROTOCOLS),
    classify: log_lines::classify,
    // Terraform shows nothing that a plugin prints, so plugins print what must not be shown, such as whole HTTP
    // requests. Errors are hidden too: a provider reports those as diagnostics, which its log would only repeat.
    hidden_up_to: Severity::Error,
    begins_crash: log_lines::begins_panic,
};

/// Launches one provider.
pub(crate) struct ProviderLauncher<'a> {
    pub(crate) found: &'a Found,
    pub(crate) taps: Taps,
    /// Whether to return a [`RawProvider`], for a replay.
    pub(crate) raw: bool,
}

/// A provider whose schemas we have.
pub(crate) enum StartedProvider {
    Provider(Adapter),
    Raw(RawProvider),
}

impl ProviderLauncher<'_> {
    /// Starts the provider, and blocks until we have its schemas.
    pub(crate) fn start(
        &self,
        startup: &mut Startup<'_>,
        mut command: Command,
        environment: &Environment,
        cache: &CacheSlot,
    ) -> Result<StartedProvider> {
        // At their default level, the SDKs spend more than half of each call's time on logging.
        command.env("TF_LOG_SDK", environment.get("TF_LOG_SDK").unwrap_or("warn".as_ref()));
        let StartedPlugin { client, protocol, stdio } =
            go_plugin::start(startup, command, environment, &OUTPUT_FORMAT, &PROTOCOLS)?;
        let cache = cache.for_process(startup.pid());
        let connection = self.taps.connect(self.found, client.clone());
        let provider =
            startup.call("GetSchema", |cx| TerraformProvider::new(cx, connection, protocol, Some(stdio), cache))?;
        Ok(match self.wrap(provider) {
            StartedProvider::Provider(adapter) => {
                StartedProvider::Provider(adapter.with_exit(move |cx| go_plugin::shut_down(&client, cx)))
            }
            raw => raw,
        })
    }

    /// Connects to a provider that someone else started. Its output is not read, and so stays in its own terminal.
    pub(crate) fn attach(&self, startup: &Startup<'_>, running: &Reattachment) -> Result<StartedProvider> {
        let cannot_attach =
            |reason| startup.failure(format!("{} has it running, but {reason}", Reattachment::VARIABLE));
        let handshake = Handshake {
            // Older SDKs leave the version out, which reads as 0.
            protocol: &running.protocol_version.max(5).to_string(),
            network: &running.addr.network,
            address: running.address(),
            transport: &running.protocol,
        };
        let Endpoint { address, protocol } = handshake.endpoint(&PROTOCOLS).map_err(cannot_attach)?;
        let connection = self.taps.connect(self.found, Client::new(&address));
        let connect = |cx: &Context| TerraformProvider::new(cx, connection, protocol, None, CacheSlot::default());
        match startup.call("GetSchema", connect) {
            Ok(provider) => Ok(self.wrap(provider)),
            Err(Error::Disconnected { .. }) => Err(cannot_attach(format!("nothing listens on {}", running.address()))),
            Err(error) => Err(error),
        }
    }

    /// Returns a provider that the host's mock answers for. A recording is always in protocol 6.
    pub(crate) fn mock(&self, startup: &Startup<'_>) -> Result<StartedProvider> {
        let connection = self.taps.connect_to_mock(self.found)?;
        let connect = |cx: &Context| TerraformProvider::new(cx, connection, 6, None, CacheSlot::default());
        Ok(self.wrap(startup.call("GetSchema", connect)?))
    }

    fn wrap(&self, provider: TerraformProvider) -> StartedProvider {
        if self.raw {
            StartedProvider::Raw(RawProvider(Box::new(RawTerraformProvider(provider))))
        } else {
            StartedProvider::Provider(Adapter::local(Box::new(provider)))
        }
    }
}
