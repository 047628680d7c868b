//! Starts a Pulumi plugin, or attaches to one, and greets it.

use std::net::{Ipv4Addr, SocketAddr, TcpStream};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use protobuf::well_known_types::empty::Empty;

use super::connection::{self, Connection};
use super::policy::{Analyzer, ConfigVariables};
use super::project::{Program, Stack};
use super::provider::{self, RawProvider, RemoteProvider};
use super::recording::Recorder;
use super::runtime::{Language, Source, SourcePlugin};
use crate::discovery::{Kind, PluginSpec, parse_version};
use crate::error::{Commas, Result};
use crate::event::Severity;
use crate::plugin::{Dialect, Greeted, Startup};
use crate::process::{Command, Scope};
use crate::provider::{Adapter, Handshake, Provider};
use crate::rpc::Client;
use crate::rpc::methods::language_runtime::GET_PLUGIN_INFO;
use crate::value::{Map, Value};

/// A plugin may print its port a moment before it listens there.
const LISTENS_WITHIN: Duration = Duration::from_secs(10);
/// Linux refuses to start a program with a variable of over 128 KiB.
const LONGEST_VARIABLE: usize = 100_000;

const DIALECT: Dialect<u16> = Dialect {
    announcement: "port",
    recognize: port_line,
    classify: |line| (Severity::Info, line.into()),
    hidden_up_to: Severity::Debug,
    begins_crash: |_| false,
};

/// One plugin's launch.
pub(crate) struct Launcher<'a> {
    pub(crate) spec: &'a PluginSpec,
    pub(crate) engine_address: &'a str,
    pub(crate) recorder: Option<&'a Arc<Recorder>>,
    /// It is wanted as a [`RawProvider`].
    pub(crate) bare: bool,
}

/// What a plugin is told as it starts: a provider its configuration, and an analyzer its stack.
#[derive(Clone, Default)]
pub(crate) struct LaunchOptions {
    pub(crate) config: Map,
    pub(crate) stack: Stack,
    /// A provider is not to be greeted.
    pub(crate) bare: bool,
}

/// What a plugin's command is.
pub(crate) enum LaunchMethod {
    /// The plugin itself.
    Executable,
    /// The launcher that older Pulumis have for a policy pack in this language.
    PackLauncher(Program),
    /// Only its environment and folder, for a language runtime to use.
    Runtime(Source),
}

impl Launcher<'_> {
    pub(crate) fn start(
        &self,
        startup: &mut Startup<'_>,
        mut command: Command,
        means: LaunchMethod,
        options: &LaunchOptions,
    ) -> Result<Greeted> {
        let plugin_dir = match &means {
            LaunchMethod::PackLauncher(pack) => Some(pack.root.clone()),
            _ => command.program.parent().map(Path::to_path_buf),
        };
        self.brief(startup, &mut command, &means, options);
        let port = match means {
            LaunchMethod::Runtime(source) => {
                let secrets = startup.secrets();
                let start = |on_line| SourcePlugin::start(source, self.spec, &command, secrets, on_line);
                startup.adopt(&DIALECT, |on_line| start(on_line).map_err(|error| error.to_string()))?
            }
            // What a runtime runs may make process groups of its own.
            _ if self.spec.kind == Kind::Language => startup.spawn(command, Scope::Session, &DIALECT, None)?,
            _ => startup.spawn(command, Scope::Group, &DIALECT, None)?,
        };
        await_listener(startup, port)?;
        let client = self.connect(port);
        match self.spec.kind {
            Kind::Provider => self.greet_remote(startup, client, plugin_dir.as_deref(), |_| Ok(())),
            Kind::Language => {
                let info = startup
                    .call("GetPluginInfo", |cx| connection::call(&client, cx, &GET_PLUGIN_INFO, &Empty::new()))?;
                Ok((
                    Arc::new(Language { client, pid: startup.pid(), output: startup.backlog() }),
                    parse_version(&info.version),
                ))
            }
            _ => {
                let analyzer = Analyzer(client);
                let version = analyzer.greet(startup, self.engine_address, plugin_dir.as_deref(), &options.stack)?;
                Ok((Arc::new(analyzer), version))
            }
        }
    }

    /// Adds the arguments and variables that this kind of plugin expects.
    fn brief(
        &self,
        startup: &Startup<'_>,
        command: &mut Command,
        means: &LaunchMethod,
        LaunchOptions { config, stack, .. }: &LaunchOptions,
    ) {
        command.args([self.engine_address]);
        if self.spec.kind == Kind::Provider {
            // Only a courtesy to code that runs before Configure, which always has the whole configuration.
            let json = Some(config_variable(config)).filter(|json| json.len() <= LONGEST_VARIABLE);
            command.env("PULUMI_CONFIG", json.as_deref().unwrap_or("{}"));
        }
        if self.spec.kind != Kind::Analyzer {
            return;
        }
        let names = [
            ("ORGANIZATION", &*stack.organization),
            ("PROJECT", &stack.project),
            ("STACK", &stack.name),
            ("DRY_RUN", "true"),
        ];
        for (name, value) in names {
            command.envs([(format!("PULUMI_{name}"), value), (format!("PULUMI_NODEJS_{name}"), value)]);
        }
        set_pack_config(startup, command, means, &stack.config);
        match means {
            LaunchMethod::Executable => command.args([command.folder.clone()]),
            LaunchMethod::PackLauncher(pack) => {
                let options = pack.options.iter().map(|(key, value)| format!("-{key}={}", value.plain_text()));
                command.args([pack.folder.join(&pack.entry).components().as_path()]);
                command.args(options);
            }
            LaunchMethod::Runtime(_) => {}
        }
    }

    /// `setting` says where the port came from.
    pub(crate) fn attach(&self, startup: &Startup<'_>, port: u16, setting: &str) -> Result<Greeted> {
        if !listens(port) {
            return Err(
                startup.failure(format!("nothing listens on {}, where {setting} says that it runs", address(port)))
            );
        }
        let client = self.connect(port);
        let attach =
            |client: &Connection| startup.call("Attach", |cx| provider::attach(client, cx, self.engine_address));
        self.greet_remote(startup, client, None, attach)
    }

    fn connect(&self, port: u16) -> Connection {
        let recorder = match self.recorder {
            Some(recorder) if !self.bare => Some(recorder.for_plugin(self.spec)),
            _ => None,
        };
        Connection { client: Client::new(&address(port).to_string()), recorder }
    }

    fn greet_remote(
        &self,
        startup: &Startup<'_>,
        client: Connection,
        plugin_dir: Option<&Path>,
        after_handshake: impl FnOnce(&Connection) -> Result<()>,
    ) -> Result<Greeted> {
        if self.bare {
            return after_handshake(&client).map(|()| (Arc::new(RawProvider(client)) as _, None));
        }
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

fn await_listener(startup: &Startup<'_>, port: u16) -> Result<()> {
    let (give_up, deaf) =
        (Instant::now() + LISTENS_WITHIN, format!("nothing listens on port {port}, which it printed"));
    while !listens(port) {
        if Instant::now() > give_up {
            return Err(startup.failure(deaf));
        }
        startup.pause(Duration::from_millis(10), &deaf)?;
    }
    Ok(())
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
        crate::discovery::parse_port(digits)
            .ok_or_else(|| format!("it printed \"{digits:.20}\", which is not a port from 1 to 65535"))
    })
}

fn set_pack_config(startup: &Startup<'_>, command: &mut Command, means: &LaunchMethod, config: &Map) {
    let runtime = match means {
        LaunchMethod::Executable => None,
        LaunchMethod::PackLauncher(program) | LaunchMethod::Runtime(Source { program, .. }) => {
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

fn config_variable(config: &Map) -> String {
    let known = config.iter().filter(|(_, value)| !value.contains_unknown());
    let texts: Map = known.map(|(key, value)| (key.clone(), value.plain_text().into())).collect();
    Value::Map(texts).to_string()
}

#[cfg(test)]
mod tests {
    use super::port_line;

    proptest::proptest! {
        #![proptest_config(crate::value::tests::seeded())]

        #[test]
        fn a_damaged_line_gives_no_port_that_it_does_not_show(damage in crate::value::tests::damage()) {
            let line = String::from_utf8_lossy(&damage.to(b"50%\r\x1b[32m4242\x1b[0m".into())).into_owned();
            if let Some(Ok(port)) = port_line(&line) {
                let shows = |part| strip_ansi_escapes::strip_str(part).contains(&port.to_string());
                assert!(port > 0 && line.split('\r').any(shows), "{line:?}");
            }
        }
    }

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
