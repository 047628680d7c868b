//! A plugin that is given as source, and that a language runtime runs for as long as we keep a call open.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use super::language::{Language, info, text};
use crate::discovery::PluginSpec;
use crate::error::Result;
use crate::plugin::{Child, OnLine, RuntimeRef};
use crate::process::{Command, Line, Splitter, Stream, random};
use crate::pulumi::project::Program;
use crate::pulumi::wire::status::to_error;
use crate::rpc::methods::language_runtime::RUN_PLUGIN;
use crate::rpc::pb::language::{RunPluginRequest, run_plugin_response::Output};
use crate::rpc::{CallControl, Client};
use crate::secrets::SecretScope;
use crate::sync::{self, FireOnDrop, Signal};

/// The runtime cannot say whether output is still on its way, so this much silence has to mean that none is.
const QUIET: Duration = Duration::from_millis(25);
/// A plugin may go on printing for ever.
const QUIET_WITHIN: Duration = Duration::from_secs(2);

/// A plugin's source, and the runtime that has agreed to run it.
pub(crate) struct Source {
    pub(crate) program: Program,
    pub(crate) language: Arc<Language>,
    pub(crate) _runtime: RuntimeRef,
}

pub(crate) struct SourcePlugin {
    signals: Arc<Signals>,
    thread: JoinHandle<Option<ExitStatus>>,
    /// In its environment, and so in that of all that it starts.
    mark: String,
    source: Source,
}

#[derive(Default)]
struct Signals {
    cancel: Signal,
    ended: Signal,
    /// Goes up before and after each line is delivered, and so is odd during a delivery.
    deliveries: AtomicU64,
}

impl SourcePlugin {
    /// `command` has the arguments, environment and folder.
    pub(crate) fn start(
        source: Source,
        spec: &PluginSpec,
        command: &Command,
        secrets: SecretScope,
        mut on_line: OnLine,
    ) -> Result<SourcePlugin> {
        let env =
            command.env.iter().filter_map(|(name, value)| Some(format!("{}={}", name.to_str()?, value.to_str()?)));
        let mark = format!("{:032x}", u128::from_le_bytes(random()?));
        // Python's policy packs do not flush their port.
        let own = [format!("PROVHOST_PLUGIN={mark}"), "PYTHONUNBUFFERED=1".into()];
        let request = RunPluginRequest {
            pwd: text(&command.folder)?,
            program: text(&source.program.folder)?,
            args: command.args.iter().map(|arg| arg.to_string_lossy().into()).collect(),
            env: env.chain(own).collect(),
            info: info(&source.program)?,
            kind: spec.kind.in_pulumi().into(),
            name: spec.name.clone(),
            ..Default::default()
        };
        // Not recorded, since the request has the whole environment.
        let (client, signals) = (source.language.client.client.clone(), Arc::new(Signals::default()));
        let thread = sync::spawn("guest", {
            let signals = signals.clone();
            move || {
                let _ended = FireOnDrop(&signals.ended);
                attend(&client, &request, &signals.cancel, &secrets, &mut |line| {
                    signals.deliveries.fetch_add(1, SeqCst);
                    on_line(line);
                    signals.deliveries.fetch_add(1, SeqCst);
                })
            }
        })?;
        Ok(SourcePlugin { signals, thread, mark, source })
    }
}

fn attend(
    client: &Client,
    request: &RunPluginRequest,
    cancel: &Signal,
    secrets: &SecretScope,
    on_line: &mut dyn FnMut(Line<'_>),
) -> Option<ExitStatus> {
    let [mut stdout, mut stderr] =
        [Stream::Stdout, Stream::Stderr].map(|stream| Splitter::new(stream, secrets.clone()));
    let mut code = None;
    let answer =
        client.stream(&RUN_PLUGIN, request, CallControl { cut: Some(cancel), ..CallControl::default() }, |response| {
            match response.output {
                Some(Output::Stdout(bytes)) => stdout.push(&bytes, on_line),
                Some(Output::Stderr(bytes)) => stderr.push(&bytes, on_line),
                Some(Output::Exitcode(given)) => code = Some(given),
                _ => {}
            }
            Ok(())
        });
    [stdout, stderr].iter_mut().for_each(|lines| lines.flush(on_line));
    match answer.and_then(|answer| answer.map_err(|status| to_error(&status, None))) {
        Ok(()) => code = code.or(Some(0)),
        Err(_) if cancel.is_fired() => {}
        Err(error) => {
            let error = error.leaving("its language runtime", "RunPlugin", secrets);
            on_line(Line { stream: Stream::Stderr, text: &error.to_string() });
        }
    }
    // Go gives -1 for a process that a signal ended.
    code.and_then(|code| u8::try_from(code).ok()).map(|code| ExitStatus::from_raw(i32::from(code) << 8))
}

impl Child for SourcePlugin {
    fn exited(&self) -> &Signal {
        &self.signals.ended
    }

    fn output_ended(&self) -> &Signal {
        &self.signals.ended
    }

    fn wait_for_output(&self, cut: &Signal) {
        let give_up = Instant::now() + QUIET_WITHIN;
        while !self.signals.ended.is_fired() && Instant::now() < give_up {
            let before = self.signals.deliveries.load(SeqCst);
            if cut.wait_for(QUIET) || (before.is_multiple_of(2) && before == self.signals.deliveries.load(SeqCst)) {
                return;
            }
        }
    }

    fn interrupt(&self) {
        self.signals.cancel.fire();
    }

    fn end(self: Box<Self>) -> Option<ExitStatus> {
        self.signals.cancel.fire();
        let status = self.thread.join().ok().flatten();
        self.source.language.kill(&self.mark);
        status
    }
}
