//! Starts a Pulumi plugin, or attaches to one, and greets it.

use std::net::{Ipv4Addr, SocketAddr, TcpStream};
use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, Instant};

use protobuf::well_known_types::empty::Empty;
use semver::Version;

use super::attach;
use super::client::{self, RemoteProvider};
use super::convert::config_text;
use crate::error::{Error, Result};
use crate::event::Severity;
use crate::plugin::{Dialect, Kind, PluginSpec, Service, Startup, parse_version};
use crate::provider::{Adapter, Handshake, Provider};
use crate::rpc::methods::{analyzer, language_runtime};
use crate::rpc::{Client, Method};
use crate::run::Context;
use crate::value::{Map, Value};

/// A plugin may print its port a moment before it listens there.
const LISTENS_WITHIN: Duration = Duration::from_secs(10);
/// Linux refuses to start a program with a variable of over 128 KiB.
const LONGEST_VARIABLE: usize = 100_000;

const DIALECT: Dialect<u16> =
    Dialect { announcement: "port", recognize: port_line, classify: |line| (Severity::Info, line.into()) };

/// One plugin's launch.
pub(crate) struct Launcher<'a> {
    pub(crate) spec: &'a PluginSpec,
    pub(crate) engine_address: &'a str,
}

/// A plugin that is ready for calls, and the version that it reports.
type Greeted = (Arc<dyn Service>, Option<Version>);

impl Launcher<'_> {
    pub(crate) fn start(&self, startup: &mut Startup<'_>, mut command: Command, config: &Map) -> Result<Greeted> {
        let plugin_dir = Path::new(command.get_program()).parent().map(Path::to_path_buf);
        command.arg(self.engine_address);
        if self.spec.kind == Kind::Provider {
            command.env("PULUMI_CONFIG", config_variable(config));
        }
        let port = startup.spawn(command, &DIALECT, None)?;
        let (give_up, deaf) =
            (Instant::now() + LISTENS_WITHIN, format!("nothing listens on port {port}, which it printed"));
        // Dialling too early would cost a second of gRPC's back-off.
        while !listens(port) {
            if Instant::now() > give_up {
                return Err(startup.failure(deaf));
            }
            startup.pause(Duration::from_millis(10), &deaf)?;
        }
        let client = Client::new(&address(port).to_string());
        let (info, cancel) = match self.spec.kind {
            Kind::Provider => return self.greet_remote(startup, client, plugin_dir.as_deref(), |_| Ok(())),
            Kind::Language => (&language_runtime::GET_PLUGIN_INFO, &language_runtime::CANCEL),
            _ => (&analyzer::GET_PLUGIN_INFO, &analyzer::CANCEL),
        };
        let version = startup.call("GetPluginInfo", |cx| client::call(&client, cx, info, &Empty::new()))?.version;
        Ok((Arc::new(Idle { client, cancel }), parse_version(&version)))
    }

    /// `setting` says where the port came from.
    pub(crate) fn attach(&self, startup: &Startup<'_>, port: u16, setting: &str) -> Result<Greeted> {
        if !listens(port) {
            return Err(
                startup.failure(format!("nothing listens on {}, where {setting} says that it runs", address(port)))
            );
        }
        let client = Client::new(&address(port).to_string());
        let attach = |client: &Client| startup.call("Attach", |cx| client::attach(client, cx, self.engine_address));
        self.greet_remote(startup, client, None, attach)
    }

    fn greet_remote(
        &self,
        startup: &Startup<'_>,
        client: Client,
        plugin_dir: Option<&Path>,
        after_handshake: impl FnOnce(&Client) -> Result<()>,
    ) -> Result<Greeted> {
        let provider = Adapter::new(Box::new(RemoteProvider::new(client.clone())));
        let handshake =
            Handshake { engine_address: self.engine_address.into(), plugin_dir: plugin_dir.map(Into::into) };
        greet(startup, provider, &handshake, || after_handshake(&client))
    }
}

/// Makes a provider's first calls, wherever it runs.
pub(crate) fn greet(
    startup: &Startup<'_>,
    provider: Adapter,
    handshake: &Handshake,
    after_handshake: impl FnOnce() -> Result<()>,
) -> Result<Greeted> {
    startup.call("Handshake", |cx| provider.handshake(cx, handshake))?;
    after_handshake()?;
    let version = startup.call("GetPluginInfo", |cx| provider.version(cx))?;
    Ok((Arc::new(provider), version))
}

impl Service for Adapter {
    fn stop(&self, cx: &Context) -> Result<()> {
        self.cancel(cx)
    }
}

/// A language runtime or an analyzer. The host starts, shares and stops these, and makes no other call.
struct Idle {
    client: Client,
    cancel: &'static Method<Empty, Empty>,
}

impl Service for Idle {
    fn stop(&self, cx: &Context) -> Result<()> {
        match client::call(&self.client, cx, self.cancel, &Empty::new()) {
            Ok(_) | Err(Error::Unimplemented { .. }) => Ok(()),
            Err(error) => Err(error),
        }
    }
}

fn address(port: u16) -> SocketAddr {
    (Ipv4Addr::LOCALHOST, port).into()
}

fn listens(port: u16) -> bool {
    TcpStream::connect_timeout(&address(port), Duration::from_secs(1)).is_ok()
}

/// A line that shows as nothing but digits is the port. Any other is ordinary output.
fn port_line(line: &str) -> Option<Result<u16, String>> {
    // A carriage return starts the line afresh, as progress bars use it.
    let shown = line.rsplit('\r').map(strip_ansi_escapes::strip_str).find(|part| !part.trim().is_empty())?;
    let digits = shown.trim_matches(|letter: char| letter.is_whitespace() || letter == '\u{FEFF}');
    (!digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit())).then(|| {
        attach::port(digits).ok_or_else(|| format!("it printed \"{digits:.20}\", which is not a port from 1 to 65535"))
    })
}

/// Only a courtesy to code that runs before Configure, which always has the whole configuration.
fn config_variable(config: &Map) -> String {
    let known = config.iter().filter(|(_, value)| !value.contains_unknown());
    let texts: Map = known.map(|(key, value)| (key.clone(), config_text(value).into())).collect();
    Some(Value::Map(texts).to_string()).filter(|json| json.len() <= LONGEST_VARIABLE).unwrap_or_else(|| "{}".into())
}

#[cfg(test)]
mod tests {
    use super::port_line;

    #[test]
    fn the_port_is_found_however_it_is_dressed() {
        let dressed = [
            "4242",
            " 4242\t",
            "4242\r",
            "\u{FEFF}4242",
            "\x1b[32m4242\x1b[0m",
            "50%\r\x1b[2K4242",
            "\x1b]9;4;0\x1b\\4242",
        ];
        for line in dressed {
            assert_eq!(port_line(line), Some(Ok(4242)), "{line:?}");
        }
        for line in ["", "listening on 4242", "-1", "+4242", "42.42", "42 42", "\u{FEFF}"] {
            assert_eq!(port_line(line), None, "{line:?}");
        }
        for line in ["0", "65536", "99999999999999999999999"] {
            assert!(matches!(port_line(line), Some(Err(_))), "{line:?}");
        }
    }
}
