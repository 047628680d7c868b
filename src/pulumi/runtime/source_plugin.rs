//! Runs a plugin from its source code, through a language runtime's RunPlugin.
//!
//! The runtime starts the plugin's process and streams its output back. The plugin runs for as long as that call is
//! open.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use super::language::{LanguageRuntime, path_string, program_info};
use crate::discovery::PluginSpec;
use crate::error::Result;
use crate::plugin::{Child, OnLine, RuntimeRef};
use crate::process::{Command, Line, Splitter, Stream};
use crate::pulumi::project::Program;
use crate::pulumi::wire::status::to_error;
use crate::random::random;
use crate::rpc::methods::language_runtime::RUN_PLUGIN;
use crate::rpc::pb::language::{RunPluginRequest, run_plugin_response::Output};
use crate::rpc::{CallControl, Client};
use crate::secrets::SecretScope;
use crate::sync::{self, FireOnDrop, Signal};

/// How long a plugin must print nothing for its output to count as delivered.
///
/// RunPlugin has no way to ask the runtime whether more output is on its way.
const QUIET_PERIOD: Duration = Duration::from_millis(25);
/// The longest wait for such a pause, since a plugin may never stop printing.
const QUIET_TIMEOUT: Duration = Duration::from_secs(2);

/// A plugin's source code, and the language runtime that will run it.
pub(crate) struct PluginSource {
    pub(crate) program: Program,
    pub(crate) language: Arc<LanguageRuntime>,
    /// Keeps the runtime loaded for as long as the plugin runs.
    pub(crate) _runtime: RuntimeRef,
}

/// A plugin that a language runtime is running.
pub(crate) struct SourcePlugin {
    shared: Arc<Shared>,
    /// Holds the RunPlugin call open, and returns the exit status if the runtime reported one.
    thread: JoinHandle<Option<ExitStatus>>,
    /// A random string in the plugin's environment, by which it and its child processes are found and killed.
    marker: String,
    source: PluginSource,
}

/// What a [`SourcePlugin`] shares with its thread.
#[derive(Default)]
struct Shared {
    /// Fired to cancel the RunPlugin call.
    cancel: Signal,
    /// Fired once that call has ended.
    ended: Signal,
    /// Incremented before and after each line is delivered, so it is odd during a delivery.
    deliveries: AtomicU64,
}

impl SourcePlugin {
    /// Calls RunPlugin on a new thread. `command` supplies only the arguments, environment and working directory.
    pub(crate) fn start(
        source: PluginSource,
        spec: &PluginSpec,
        command: &Command,
        secrets: SecretScope,
        mut on_line: OnLine,
    ) -> Result<SourcePlugin> {
        let env =
            command.env.iter().filter_map(|(name, value)| Some(format!("{}={}", name.to_str()?, value.to_str()?)));
        let marker = format!("{:032x}", u128::from_le_bytes(random()?));
        // Without PYTHONUNBUFFERED, a policy pack in Python never flushes the line with its port.
        let extra_env = [format!("PROVHOST_PLUGIN={marker}"), "PYTHONUNBUFFERED=1".into()];
        let request = RunPluginRequest {
            pwd: path_string(&command.working_dir)?,
            program: path_string(&source.program.directory)?,
            args: command.args.iter().map(|arg| arg.to_string_lossy().into()).collect(),
            env: env.chain(extra_env).collect(),
            info: program_info(&source.program)?,
            kind: spec.kind.pulumi_name().into(),
            name: spec.name.clone(),
            ..Default::default()
        };
        // This bypasses the recording, since the request holds the whole environment.
        let client = source.language.connection.client()?.clone();
        let shared = Arc::new(Shared::default());
        let thread = sync::spawn("source-plugin", {
            let shared = shared.clone();
            move || {
                let _ended = FireOnDrop(&shared.ended);
                run_plugin(&client, &request, &shared.cancel, &secrets, &mut |line| {
                    shared.deliveries.fetch_add(1, SeqCst);
                    on_line(line);
                    shared.deliveries.fetch_add(1, SeqCst);
                })
            }
        })?;
        Ok(SourcePlugin { shared, thread, marker, source })
    }
}

/// Calls RunPlugin and passes each line of output to `on_line`, until the plugin exits or `cancel` fires.
fn run_plugin(
    client: &Client,
    request: &RunPluginRequest,
    cancel: &Signal,
    secrets: &SecretScope,
    on_line: &mut dyn FnMut(Line<'_>),
) -> Option<ExitStatus> {
    let mut stdout = Splitter::new(Stream::Stdout, secrets.clone());
    let mut stderr = Splitter::new(Stream::Stderr, secrets.clone());
    let mut code = None;
    let answer = client.stream(
        &RUN_PLUGIN,
        request,
        CallControl { abort: Some(cancel), ..CallControl::default() },
        |response| {
            match response.output {
                Some(Output::Stdout(bytes)) => stdout.push(&bytes, on_line),
                Some(Output::Stderr(bytes)) => stderr.push(&bytes, on_line),
                Some(Output::Exitcode(given)) => code = Some(given),
                _ => {}
            }
            Ok(())
        },
    );
    stdout.flush(on_line);
    stderr.flush(on_line);
    match answer.and_then(|answer| answer.map_err(|status| to_error(&status, None))) {
        // A runtime does not send an exit code of 0.
        Ok(()) => code = code.or(Some(0)),
        Err(_) if cancel.is_fired() => {}
        Err(error) => {
            let error = error.scrubbed_with_origin("its language runtime", "RunPlugin", secrets);
            on_line(Line { stream: Stream::Stderr, text: &error.to_string() });
        }
    }
    // A runtime reports -1 for a process that a signal killed, which leaves no exit code to return.
    let code = u8::try_from(code?).ok()?;
    // A raw wait status has the exit code in its second byte.
    Some(ExitStatus::from_raw(i32::from(code) << 8))
}

impl Child for SourcePlugin {
    fn exited(&self) -> &Signal {
        &self.shared.ended
    }

    fn output_ended(&self) -> &Signal {
        &self.shared.ended
    }

    fn wait_for_output(&self, abort: &Signal) {
        let deadline = Instant::now() + QUIET_TIMEOUT;
        while !self.shared.ended.is_fired() && Instant::now() < deadline {
            let before = self.shared.deliveries.load(SeqCst);
            if abort.wait_for(QUIET_PERIOD) {
                return;
            }
            let was_delivering = !before.is_multiple_of(2);
            if !was_delivering && before == self.shared.deliveries.load(SeqCst) {
                return;
            }
        }
    }

    fn interrupt(&self) {
        self.shared.cancel.fire();
    }

    fn end(self: Box<Self>) -> Option<ExitStatus> {
        self.shared.cancel.fire();
        let status = self.thread.join().ok().flatten();
        self.source.language.kill(&self.marker);
        status
    }
}
