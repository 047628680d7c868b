//! Starts a plugin by go-plugin's handshake, and keeps its side channel drained.
//!
//! The plugin announces itself with `CORE|PROTOCOL|NETWORK|ADDRESS|KIND|CERTIFICATE`.

use std::borrow::Cow;
use std::net::SocketAddr;
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use protobuf::well_known_types::empty::Empty;

use super::client::RemoteProvisioner;
use super::provider::TerraformProvider;
use super::{CERTIFICATE_VARIABLE, COOKIE, PROTOCOL, VERSIONS_VARIABLE};
use crate::discovery::Reattachment;
use crate::error::{Error, Result};
use crate::event::Severity;
use crate::plugin::{Dialect, Service, Startup};
use crate::process::{Command, Environment, Scope, Scratch, Splitter, Stream};
use crate::provider;
use crate::provisioner::Adapter;
use crate::rpc::methods::{grpc_controller, grpc_stdio};
use crate::rpc::pb::go_plugin::stdio_data::Channel;
use crate::rpc::{self, CallControl, Client};
use crate::run::Context;
use crate::sync::{self, Signal};

// Terraform shows nothing that a plugin prints, so plugins print what must not be shown, such as whole HTTP requests.
const PROVISIONER: Dialect<Endpoint> = Dialect {
    announcement: "handshake",
    recognize: |line| handshake_line(line, &[PROTOCOL]),
    classify,
    hidden_up_to: Severity::Info,
    begins_crash: begins_panic,
};
const PROVIDER: Dialect<Endpoint> = Dialect {
    recognize: |line| handshake_line(line, &PROVIDER_PROTOCOLS),
    // A provider's own failures come as diagnostics, which its log would only repeat.
    hidden_up_to: Severity::Error,
    ..PROVISIONER
};
const PROVIDER_PROTOCOLS: [&str; 2] = ["5", "6"];
const LOG_LEVELS: [(&str, Severity); 5] = [
    ("[TRACE]", Severity::Debug),
    ("[DEBUG]", Severity::Debug),
    ("[INFO]", Severity::Debug),
    ("[WARN]", Severity::Warning),
    ("[ERROR]", Severity::Error),
];

/// The address to dial, and the version of the protocol.
type Endpoint = (String, u8);

/// A provisioner that a host has loaded, from a plugin or in process.
pub(crate) struct Hosted {
    pub(crate) provisioner: Adapter,
    plugin: Option<(Client, SideChannel)>,
}

fn start(
    startup: &mut Startup<'_>,
    mut command: Command,
    environment: &Environment,
    (dialect, protocols): (&Dialect<Endpoint>, &[&str]),
) -> Result<(Client, u8, SideChannel)> {
    let scratch =
        Scratch::for_socket(environment).map_err(|error| Error::io("make a folder for its socket", &error))?;
    command.envs([COOKIE, (VERSIONS_VARIABLE, &protocols.join(","))]);
    command.env_remove(CERTIFICATE_VARIABLE);
    command.env_remove("PLUGIN_MULTIPLEX_GRPC");
    // Older plugins know only the second.
    command.envs([("PLUGIN_UNIX_SOCKET_DIR", scratch.path()), ("TMPDIR", scratch.path())]);
    let (address, protocol) = startup.spawn(command, Scope::Group, dialect, Some(scratch))?;
    let client = Client::new(&address);
    Ok((client.clone(), protocol, SideChannel::drain(startup, client, dialect)?))
}

pub(crate) fn start_provisioner(
    startup: &mut Startup<'_>,
    command: Command,
    environment: &Environment,
) -> Result<Hosted> {
    let (client, _, side_channel) = start(startup, command, environment, (&PROVISIONER, &[PROTOCOL]))?;
    let provisioner =
        startup.call("GetSchema", |cx| Adapter::new(cx, Arc::new(RemoteProvisioner::new(client.clone()))))?;
    Ok(Hosted { provisioner, plugin: Some((client, side_channel)) })
}

pub(crate) fn start_provider(
    startup: &mut Startup<'_>,
    mut command: Command,
    environment: &Environment,
) -> Result<provider::Adapter> {
    // Left alone, the SDKs log more than half of each call's time away.
    command.env("TF_LOG_SDK", environment.get("TF_LOG_SDK").unwrap_or("warn".as_ref()));
    let (client, protocol, output) = start(startup, command, environment, (&PROVIDER, &PROVIDER_PROTOCOLS))?;
    let provider =
        startup.call("GetSchema", |cx| TerraformProvider::new(cx, client.clone(), protocol, Some(output)))?;
    Ok(provider::Adapter::local(Box::new(provider)).with_exit(move |cx| shut_down(&client, cx)))
}

/// What it prints is left to its own terminal.
pub(crate) fn attach_provider(startup: &Startup<'_>, running: &Reattachment) -> Result<provider::Adapter> {
    let (version, network, address) =
        (running.protocol_version.max(5).to_string(), &running.addr.network, running.address());
    let refusal = |reason| startup.failure(format!("{} has it running, but {reason}", Reattachment::VARIABLE));
    let (address, protocol) =
        endpoint([&version, network, address, &running.protocol], &PROVIDER_PROTOCOLS).map_err(refusal)?;
    let provider = startup.call("GetSchema", |cx| TerraformProvider::new(cx, Client::new(&address), protocol, None));
    match provider {
        Err(Error::Disconnected { .. }) => Err(refusal(format!("nothing listens on {}", running.address()))),
        provider => Ok(provider::Adapter::local(Box::new(provider?))),
    }
}

/// These plugins ignore SIGINT. One that obeys this is usually gone before it has answered.
fn shut_down(client: &Client, cx: &Context) -> bool {
    matches!(
        client.unary(&grpc_controller::SHUTDOWN, &Empty::new(), cx.limits),
        Ok(Ok(_)) | Err(Error::Disconnected { .. })
    )
}

impl From<Adapter> for Hosted {
    fn from(provisioner: Adapter) -> Hosted {
        Hosted { provisioner, plugin: None }
    }
}

impl Service for Hosted {
    fn stop(&self, cx: &Context) -> Result<()> {
        self.provisioner.stop(cx)
    }

    fn shut_down(&self, cx: &Context) -> bool {
        self.plugin.as_ref().is_some_and(|(client, _)| shut_down(client, cx))
    }
}

fn handshake_line(line: &str, protocols: &[&str]) -> Option<Result<Endpoint, String>> {
    let line = strip_ansi_escapes::strip_str(line);
    let fields: Vec<&str> = line.trim().split('|').collect();
    let [core, protocol, network, address, rest @ ..] = &fields[..] else { return None };
    core.parse::<u32>().and(protocol.parse::<u32>()).ok()?;
    let (kind, certificate) = (rest.first().copied().unwrap_or("netrpc"), rest.get(1).copied().unwrap_or_default());
    Some(if *core != "1" {
        Err(format!("its handshake is of core {core}, and only 1 is known"))
    } else if !certificate.is_empty() {
        Err("it insists on TLS, which is not supported".into())
    } else {
        endpoint([protocol, network, address, kind], protocols)
    })
}

fn endpoint([protocol, network, address, kind]: [&str; 4], protocols: &[&str]) -> Result<Endpoint, String> {
    let Some(version) = protocol.parse().ok().filter(|_| protocols.contains(&protocol) && kind == "grpc") else {
        return Err(format!(
            "it speaks protocol {protocol} over {kind}, and has to speak {} over grpc",
            protocols.join(" or ")
        ));
    };
    if network == "unix" && address.starts_with('/') {
        // In a URI, two slashes would begin a host's name.
        Ok((rpc::socket_address(&format!("/{}", address.trim_start_matches('/'))), version))
    } else if network == "tcp"
        && address.parse().is_ok_and(|address: SocketAddr| address.ip().is_loopback() && address.port() != 0)
    {
        Ok((address.into(), version))
    } else {
        Err(format!("it listens on {network} {address}, which is neither a socket's whole path nor a loopback port"))
    }
}

/// Plugins log to stderr, as JSON or with a level in brackets. Anything else, such as a Go panic, is ordinary output.
fn classify(line: &str) -> (Severity, Cow<'_, str>) {
    if let Ok(serde_json::Value::Object(entry)) = serde_json::from_str(line)
        && let Some(message) = entry.get("@message").and_then(|message| message.as_str())
    {
        let severity = match entry.get("@level").and_then(|level| level.as_str()) {
            Some("error") => Severity::Error,
            Some("warn") => Severity::Warning,
            _ => Severity::Debug,
        };
        return (severity, message.to_owned().into());
    }
    let start = &line[..line.floor_char_boundary(40)];
    let level = LOG_LEVELS.iter().find(|(label, _)| start.contains(label));
    match level {
        Some((_, severity)) if !begins_panic(line) => (*severity, line.into()),
        _ => (Severity::Info, line.into()),
    }
}

/// How Go's runtime begins its last words.
fn begins_panic(line: &str) -> bool {
    line.starts_with("panic: ") || line.starts_with("fatal error: ")
}

/// The thread that reads what a plugin prints after its handshake.
pub(super) struct SideChannel {
    done: Arc<Signal>,
    thread: Option<JoinHandle<()>>,
}

impl SideChannel {
    fn drain(startup: &Startup<'_>, client: Client, dialect: &Dialect<Endpoint>) -> Result<SideChannel> {
        let (mut relay, done) = (startup.relay(dialect), Arc::new(Signal::default()));
        let (mut streams, cut) =
            ([Stream::Stdout, Stream::Stderr].map(|stream| Splitter::new(stream, startup.secrets())), done.clone());
        let thread = sync::spawn("stdio", move || {
            // It ends with the plugin, or at once if the plugin has no such service.
            let _ = client.stream(
                &grpc_stdio::STREAM_STDIO,
                &Empty::new(),
                CallControl { cut: Some(&cut), ..CallControl::default() },
                |chunk| {
                    streams[usize::from(chunk.channel.enum_value() == Ok(Channel::STDERR))]
                        .push(&chunk.data, &mut relay);
                    Ok(())
                },
            );
            streams.iter_mut().for_each(|lines| lines.flush(&mut relay));
        })?;
        Ok(SideChannel { done, thread: Some(thread) })
    }
}

impl Drop for SideChannel {
    fn drop(&mut self) {
        self.done.fire();
        // An event callback on that very thread can be the last to use the plugin.
        self.thread.take().filter(|thread| thread.thread().id() != thread::current().id()).map(JoinHandle::join);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_handshake_is_checked_field_by_field() {
        let read = |line| {
            handshake_line(line, &["5"]).map(|answer| answer.map_or_else(|reason| reason, |(address, _)| address))
        };
        for line in ["", "starting", "a|b|c|d|e", "1|5|unix"] {
            assert_eq!(read(line), None, "{line}");
        }
        let cases = [
            ("1|5|unix|/tmp/a b%/plugin1|grpc|", "unix:/tmp/a%20b%25/plugin1"),
            (" 1|5|tcp|127.0.0.1:9|grpc||true\r", "127.0.0.1:9"),
            ("1|4|unix|/s|netrpc|", "protocol 4 over netrpc"),
            ("1|5|unix|/s", "over netrpc"),
            ("1|6|unix|/s|grpc|", "protocol 6"),
            ("2|5|unix|/s|grpc|", "core 2"),
            ("1|5|unix|/s|grpc|MIIC", "TLS"),
            ("1|5|tcp|0.0.0.0:9|grpc|", "neither"),
            ("1|5|unix|tmp/s|grpc|", "neither"),
            ("1|5|unix|//tmp/s|grpc|", "unix:/tmp/s"),
        ];
        for (line, expected) in cases {
            assert!(read(line).unwrap().contains(expected), "{line}: {:?}", read(line));
        }
    }

    proptest::proptest! {
        #![proptest_config(crate::value::tests::seeded())]

        #[test]
        fn a_damaged_handshake_never_leads_off_this_machine(tcp: bool, damage in crate::value::tests::damage()) {
            let line = if tcp { "1|5|tcp|127.0.0.1:4242|grpc|" } else { "1|5|unix|/tmp/plugin1|grpc|" };
            if let Some(Ok((address, 5))) = handshake_line(&String::from_utf8_lossy(&damage.to(line.into())), &["5"]) {
                let is_socket = address.starts_with("unix:/") && !address.starts_with("unix://");
                assert!(is_socket || address.parse::<SocketAddr>().unwrap().ip().is_loopback(), "{address}");
            }
        }
    }

    #[test]
    fn log_lines_are_told_from_output() {
        let cases = [
            (r#"{"@level":"debug","@message":"address"}"#, Severity::Debug, "address"),
            (r#"{"@level":"error","@message":"bad"}"#, Severity::Error, "bad"),
            ("2020/01/01 10:00:00 [TRACE] x", Severity::Debug, "2020/01/01 10:00:00 [TRACE] x"),
            ("2020/01/01 10:00:00 [WARN] x", Severity::Warning, "2020/01/01 10:00:00 [WARN] x"),
            ("panic: nil map", Severity::Info, "panic: nil map"),
            ("panic: [ERROR] no client", Severity::Info, "panic: [ERROR] no client"),
        ];
        cases.into_iter().for_each(|(line, severity, text)| assert_eq!(classify(line), (severity, text.into())));
    }
}
