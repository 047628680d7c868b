//! Starts a Pulumi plugin or attaches to a running one, and makes its first calls.
//!
//! A plugin gets the engine's address as an argument, and prints the loopback port that it listens on.

use std::net::{Ipv4Addr, SocketAddr, TcpStream};
use std::path::Path;
use std::time::{Duration, Instant};

use protobuf::well_known_types::empty::Empty;
use semver::Version;

use super::connection::{self, Connection};
use super::policy::{Analyzer, ConfigVariables};
use super::project::{Program, Stack};
use super::provider::{self, RawPulumiProvider, RemoteProvider};
use super::runtime::{LanguageRuntime, PluginSource, SourcePlugin};
use crate::discovery::{Found, Kind, PluginSpec, parse_version};
use crate::error::{Commas, Result};
use crate::event::Severity;
use crate::plugin::{OutputFormat, Startup};
use crate::process::{Command, Scope};
use crate::provider::schema::CacheSlot;
use crate::provider::{Adapter, Handshake};
use crate::recording::{RawProvider, Taps};
use crate::rpc::methods::language_runtime::GET_PLUGIN_INFO;
use crate::rpc::{CallControl, Client};
use crate::secrets::Crossing;
use crate::value::{Map, Value};

/// How long to wait for a plugin to listen on its port. It may print the port a moment before it does.
const LISTEN_TIMEOUT: Duration = Duration::from_secs(10);
/// How long one try to connect to that port may take.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(1);
/// The longest `PULUMI_CONFIG` to give a provider. Linux refuses to start a program with a variable of over 128 KiB.
const MAX_CONFIG_VARIABLE_BYTES: usize = 100_000;

/// How to read a Pulumi plugin's output: one line has its port, and every other line is an ordinary message.
const OUTPUT_FORMAT: OutputFormat<u16> = OutputFormat {
    announcement: "port",
    recognize: parse_port_line,
    classify: |line| (Severity::Info, line.into()),
    hidden_up_to: Severity::Debug,
    begins_crash: |_| false,
};

/// Launches one plugin.
pub(crate) struct Launcher<'a> {
    pub(crate) spec: &'a PluginSpec,
    pub(crate) engine_address: &'a str,
    pub(crate) found: &'a Found,
    pub(crate) taps: Taps,
    /// Whether to return a [`RawProvider`], for a replay. It is sent no Handshake.
    pub(crate) raw: bool,
}

/// What a plugin is told as it starts.
#[derive(Clone, Default)]
pub(crate) struct LaunchOptions {
    /// For a provider, its configuration.
    pub(crate) config: Map,
    /// For a policy pack, the stack that it checks.
    pub(crate) stack: Stack,
    /// For a provider, whether to return it as a [`RawProvider`].
    pub(crate) raw: bool,
}

/// How a plugin is started, which decides what its `Command` is.
pub(crate) enum LaunchMethod {
    /// The command is the plugin itself.
    Executable,
    /// The command is the launcher that older versions of Pulumi ship for policy packs in this pack's language.
    PackLauncher(Program),
    /// A language runtime runs the plugin from source. The command supplies only its arguments, environment and
    /// directory.
    Runtime(PluginSource),
}

/// A plugin that has answered its first calls, and is ready for others.
pub(crate) struct ReadyPlugin {
    pub(crate) service: PulumiService,
    /// The version that it reports, if it does.
    pub(crate) version: Option<Version>,
}

/// The client of a plugin, with one variant for each kind of Pulumi plugin.
pub(crate) enum PulumiService {
    Provider(Adapter),
    RawProvider(RawProvider),
    LanguageRuntime(LanguageRuntime),
    Analyzer(Analyzer),
}

impl Launcher<'_> {
    /// Starts the plugin, and blocks until it has answered its first calls.
    pub(crate) fn start(
        &self,
        startup: &mut Startup<'_>,
        mut command: Command,
        method: LaunchMethod,
        options: &LaunchOptions,
        cache: &CacheSlot,
    ) -> Result<ReadyPlugin> {
        let plugin_dir = match &method {
            LaunchMethod::PackLauncher(pack) => Some(pack.root.clone()),
            _ => command.program.parent().map(Path::to_path_buf),
        };
        self.prepare_command(startup, &mut command, &method, options);
        let port = match method {
            LaunchMethod::Runtime(source) => {
                let secrets = startup.secrets();
                let start = |on_line| SourcePlugin::start(source, self.spec, &command, secrets, on_line);
                startup.adopt(&OUTPUT_FORMAT, |on_line| start(on_line).map_err(|error| error.to_string()))?
            }
            // A runtime's programs may create process groups of their own, so only a session contains them all.
            _ if self.spec.kind == Kind::Language => startup.spawn(command, Scope::Session, &OUTPUT_FORMAT, None)?,
            _ => startup.spawn(command, Scope::Group, &OUTPUT_FORMAT, None)?,
        };
        let client = Client::new(&loopback_address(port).to_string());
        wait_until_listening(startup, &client, port)?;
        let connection = self.taps.connect(self.found, client);
        match self.spec.kind {
            Kind::Provider => {
                self.initialize_remote_provider(startup, connection, plugin_dir.as_deref(), cache, |_| Ok(()))
            }
            Kind::Language => {
                let info = startup
                    .call("GetPluginInfo", |cx| connection::call(&connection, cx, &GET_PLUGIN_INFO, &Empty::new()))?;
                let language = LanguageRuntime { connection, pid: startup.pid(), output: startup.backlog() };
                Ok(ReadyPlugin {
                    service: PulumiService::LanguageRuntime(language),
                    version: parse_version(&info.version),
                })
            }
            _ => {
                let analyzer = Analyzer(connection);
                let version =
                    analyzer.initialize(startup, self.engine_address, plugin_dir.as_deref(), &options.stack)?;
                Ok(ReadyPlugin { service: PulumiService::Analyzer(analyzer), version })
            }
        }
    }

    /// Adds the arguments and environment variables that this kind of plugin expects.
    fn prepare_command(
        &self,
        startup: &Startup<'_>,
        command: &mut Command,
        method: &LaunchMethod,
        options: &LaunchOptions,
    ) {
        // The configuration goes into the plugin's environment, so the plugin may print it before any call is made.
        startup.secrets().learn([Crossing::Config(&options.config), Crossing::Config(&options.stack.config)]);
        command.args([self.engine_address]);
        if self.spec.kind == Kind::Provider {
            // Only code that runs before Configure needs this variable, since Configure has every value. So a
            // configuration that is too long for it can be left out.
            let json = provider_config_json(&options.config);
            command.env("PULUMI_CONFIG", if json.len() <= MAX_CONFIG_VARIABLE_BYTES { json.as_str() } else { "{}" });
        } else if self.spec.kind == Kind::Analyzer {
            prepare_pack_command(startup, command, method, &options.stack);
        }
    }

    /// Connects to a provider that is already running. `setting` names where the port came from, for the error message.
    pub(crate) fn attach(&self, startup: &Startup<'_>, port: u16, setting: &str) -> Result<ReadyPlugin> {
        if !is_listening(port) {
            return Err(startup
                .failure(format!("nothing listens on {}, where {setting} says that it runs", loopback_address(port))));
        }
        let connection = self.taps.connect(self.found, Client::new(&loopback_address(port).to_string()));
        let attach = |connection: &Connection| {
            startup.call("Attach", |cx| provider::attach(connection, cx, self.engine_address))
        };
        self.initialize_remote_provider(startup, connection, None, &CacheSlot::default(), attach)
    }

    /// Makes the first calls to a provider that the host's mock answers for.
    pub(crate) fn mock(&self, startup: &Startup<'_>) -> Result<ReadyPlugin> {
        let connection = self.taps.connect_to_mock(self.found)?;
        self.initialize_remote_provider(startup, connection, None, &CacheSlot::default(), |_| Ok(()))
    }

    /// Makes the first calls to a provider in another process.
    ///
    /// `after_handshake` sends Attach to an attached provider, and nothing otherwise.
    /// A raw provider gets no other call.
    fn initialize_remote_provider(
        &self,
        startup: &Startup<'_>,
        connection: Connection,
        plugin_dir: Option<&Path>,
        cache: &CacheSlot,
        after_handshake: impl FnOnce(&Connection) -> Result<()>,
    ) -> Result<ReadyPlugin> {
        if self.raw {
            after_handshake(&connection)?;
            let provider = RawProvider(Box::new(RawPulumiProvider(connection)));
            return Ok(ReadyPlugin { service: PulumiService::RawProvider(provider), version: None });
        }
        let provider =
            Adapter::new(Box::new(RemoteProvider::new(connection.clone(), cache.for_process(startup.pid()))));
        let handshake =
            Handshake { engine_address: self.engine_address.into(), plugin_dir: plugin_dir.map(Into::into) };
        initialize_provider(startup, provider, &handshake, || after_handshake(&connection))
    }
}

/// Makes a provider's first calls, Handshake and GetPluginInfo. The provider may be in this process or another.
pub(crate) fn initialize_provider(
    startup: &Startup<'_>,
    provider: Adapter,
    handshake: &Handshake,
    after_handshake: impl FnOnce() -> Result<()>,
) -> Result<ReadyPlugin> {
    startup.call("Handshake", |cx| provider.handshake(cx, handshake))?;
    after_handshake()?;
    let version = startup.call("GetPluginInfo", |cx| provider.version(cx))?;
    Ok(ReadyPlugin { service: PulumiService::Provider(provider), version })
}

fn wait_until_listening(startup: &Startup<'_>, client: &Client, port: u16) -> Result<()> {
    let deadline = Instant::now() + LISTEN_TIMEOUT;
    let problem = format!("nothing listens on port {port}, which it printed");
    if client.connect(CallControl { deadline: Some(Instant::now() + CONNECT_TIMEOUT), ..startup.control() }) {
        return Ok(());
    }
    // If the port is open and gRPC fails there, the first call reports why.
    while !is_listening(port) {
        if Instant::now() > deadline {
            return Err(startup.failure(problem));
        }
        startup.pause(Duration::from_millis(10), &problem)?;
    }
    Ok(())
}

fn loopback_address(port: u16) -> SocketAddr {
    (Ipv4Addr::LOCALHOST, port).into()
}

fn is_listening(port: u16) -> bool {
    TcpStream::connect_timeout(&loopback_address(port), CONNECT_TIMEOUT).is_ok()
}

/// Parses the line on which a plugin prints its port: one that a terminal would show as only digits.
///
/// Returns `None` for any other line, which is ordinary output.
fn parse_port_line(line: &str) -> Option<Result<u16, String>> {
    // Progress bars use a carriage return to overwrite the line, so only the last part that is not blank counts.
    let shown = line.rsplit('\r').map(strip_ansi_escapes::strip_str).find(|part| !part.trim().is_empty())?;
    let digits = shown.trim_matches(|char: char| char.is_whitespace() || char == '\u{FEFF}');
    if digits.is_empty() || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let port = crate::discovery::parse_port(digits);
    Some(port.ok_or_else(|| format!("it printed \"{digits:.20}\", which is not a port from 1 to 65535")))
}

/// Tells a policy pack about its stack, and where its code is.
fn prepare_pack_command(startup: &Startup<'_>, command: &mut Command, method: &LaunchMethod, stack: &Stack) {
    let variables = [
        ("ORGANIZATION", &*stack.organization),
        ("PROJECT", &stack.project),
        ("STACK", &stack.name),
        ("DRY_RUN", "true"),
    ];
    for (name, value) in variables {
        command.envs([(format!("PULUMI_{name}"), value), (format!("PULUMI_NODEJS_{name}"), value)]);
    }
    set_pack_config(startup, command, method, &stack.config);
    match method {
        LaunchMethod::Executable => command.args([command.working_dir.clone()]),
        LaunchMethod::PackLauncher(pack) => {
            let options = pack.options.iter().map(|(key, value)| format!("-{key}={}", value.plain_text()));
            command.args([pack.directory.join(&pack.entry).components().as_path()]);
            command.args(options);
        }
        LaunchMethod::Runtime(_) => {}
    }
}

/// Puts the stack's configuration in a pack's environment, and warns of the keys that do not fit.
fn set_pack_config(startup: &Startup<'_>, command: &mut Command, method: &LaunchMethod, config: &Map) {
    let runtime = match method {
        LaunchMethod::Executable => None,
        LaunchMethod::PackLauncher(program) | LaunchMethod::Runtime(PluginSource { program, .. }) => {
            Some(program.runtime.as_str())
        }
    };
    let ConfigVariables { variables, left_out } = ConfigVariables::new(config, runtime);
    command.envs(variables);
    if !left_out.is_empty() {
        startup.warn(format!(
            "the stack's configuration is too large for the environment; unless the pack reads it from ConfigureStack, \
             as Go's SDK does, it will not see {}",
            Commas(&left_out)
        ));
    }
}

/// Returns a provider's `PULUMI_CONFIG`: a JSON object of strings, without the values that are unknown.
fn provider_config_json(config: &Map) -> String {
    let known = config.iter().filter(|(_, value)| !value.contains_unknown());
    let texts: Map = known.map(|(key, value)| (key.clone(), value.plain_text().into())).collect();
    Value::Map(texts).to_string()
}

#[cfg(test)]
mod tests {
    use super::parse_port_line;

    proptest::proptest! {
        #![proptest_config(crate::value::tests::seeded())]

        #[test]
        fn a_damaged_line_gives_no_port_that_it_does_not_show(damage in crate::value::tests::damage()) {
            let line = String::from_utf8_lossy(&damage.to(b"50%\r\x1b[32m4242\x1b[0m".into())).into_owned();
            if let Some(Ok(port)) = parse_port_line(&line) {
                let shows = |part| strip_ansi_escapes::strip_str(part).contains(&port.to_string());
                assert!(port > 0 && line.split('\r').any(shows), "{line:?}");
            }
        }
    }

    #[test]
    fn the_port_is_found_among_whitespace_and_escape_codes() {
        let lines = [
            "4242",
            " 4242\t",
            "4242\r",
            "\u{FEFF}4242",
            "\x1b[32m4242\x1b[0m",
            "50%\r\x1b[2K4242",
            "\x1b]9;4;0\x1b\\4242",
        ];
        for line in lines {
            assert_eq!(parse_port_line(line), Some(Ok(4242)), "{line:?}");
        }
        for line in ["", "listening on 4242", "-1", "+4242", "42.42", "42 42", "\u{FEFF}"] {
            assert_eq!(parse_port_line(line), None, "{line:?}");
        }
        for line in ["0", "65536", "99999999999999999999999"] {
            assert!(matches!(parse_port_line(line), Some(Err(_))), "{line:?}");
        }
    }
}
