//! What provhost's side and OpenTofu's have in common: a folder, a cloud, and a way to run a command with a fault.

use std::cell::{Cell, RefCell};
use std::fmt;
use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, PidfdFlags, Signal, kill_process, kill_process_group, pidfd_open};

use super::cloud::{Cloud, Settings};
use super::fault::{Fault, Kind};
use crate::installed;
use crate::support::{Lab, PATIENCE, Ran};

/// The address by which OpenTofu knows the provider.
pub const SOURCE: &str = "example.com/tests/cloud";

/// What a user asks of either tool.
#[derive(Clone, Debug, PartialEq)]
pub enum Request {
    /// Create, update or replace the resource, whichever it takes to have these inputs.
    Apply(Settings),
    /// The same, but replace the resource even if nothing differs.
    ForceReplace(Settings),
    /// Take over the object with this id.
    Import(String),
    Refresh,
    Delete,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outcome {
    Done,
    /// A command failed because of the injected fault.
    Faulted,
    /// A create was refused because an outsider's object has the name.
    NameTaken,
}

/// The user of one tool.
pub trait User {
    fn side(&self) -> &Side<'_>;

    /// Runs the commands that a request takes, with the side's fault if it has one. Panics if one of them fails for
    /// any reason that [`Outcome`] does not name.
    fn attempt(&mut self, request: &Request) -> Outcome;
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tool {
    Provhost,
    Tofu,
}

/// All that a sequence has done, for the report of a failure.
#[derive(Default)]
pub struct Transcript(RefCell<Vec<String>>);

impl Transcript {
    pub fn add(&self, line: String) {
        self.0.borrow_mut().push(line);
    }
}

impl fmt::Display for Transcript {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        writeln!(formatter, "{}", self.0.borrow().join("\n"))
    }
}

#[derive(Clone, Copy)]
enum FaultState {
    None,
    Armed(Fault),
    Reached(Fault),
}

pub struct Side<'a> {
    pub lab: Lab,
    pub cloud: Cloud,
    tool: Tool,
    /// The provider connects to this when it reaches its fault.
    listener: UnixListener,
    fault: Cell<FaultState>,
    transcript: &'a Transcript,
}

impl<'a> Side<'a> {
    pub fn new(tool: Tool, transcript: &'a Transcript) -> Side<'a> {
        let lab = Lab::new();
        let cloud = Cloud::new(lab.path("cloud"));
        let provider = installed("bin/terraform-provider-cloud");
        match tool {
            Tool::Provhost => lab.link("plugins/terraform-provider-cloud", provider),
            // With an override there is no `tofu init`, and so no registry, lock file or hashing.
            Tool::Tofu => {
                let entry = format!("{SOURCE:?} = {:?}", provider.parent().unwrap());
                lab.write("tofurc", format!("provider_installation {{ dev_overrides {{ {entry} }} }}"));
            }
        }
        let listener = UnixListener::bind(lab.path("cloud/faults.socket")).unwrap();
        Side { lab, cloud, tool, listener, fault: FaultState::None.into(), transcript }
    }

    /// Sets the fault for the commands that follow. It is injected at most once.
    pub fn arm(&self, fault: Option<Fault>) {
        self.cloud.forget_calls();
        self.fault.set(fault.map_or(FaultState::None, FaultState::Armed));
    }

    /// The fault that has been injected since [`Side::arm`].
    pub fn reached_fault(&self) -> Option<Fault> {
        match self.fault.get() {
            FaultState::Reached(fault) => Some(fault),
            FaultState::None | FaultState::Armed(_) => None,
        }
    }

    fn command(&self, words: &str) -> Command {
        let lab = &self.lab;
        if self.tool == Tool::Provhost {
            return lab.command(words);
        }
        let mut command = Command::new(installed("terraform/bin/tofu"));
        command.args(words.split(' ')).current_dir(lab.path("")).env_clear().envs(lab.environment());
        command.env("HOME", lab.path("")).env("TF_CLI_CONFIG_FILE", lab.path("tofurc"));
        command.envs([("TF_CLI_ARGS", "-no-color"), ("TF_DISABLE_PLUGIN_TLS", "1"), ("CHECKPOINT_DISABLE", "1")]);
        command
    }

    /// Runs the tool to its end, and sends it the signal that the fault calls for.
    pub fn run(&self, words: &str) -> Ran {
        let mut command = self.command(words);
        command.env("CLOUD_FOLDER", &self.cloud.folder);
        if let FaultState::Armed(fault) = self.fault.get() {
            command.env("CLOUD_FAULT", serde_json::to_string(&fault).unwrap());
        }
        // Logs, garbage collection and idle threads are most of what these short-lived Go processes would spend.
        command.envs([("TF_LOG_SDK", "off"), ("GOGC", "400"), ("GOMAXPROCS", "1")]);
        command.stdin(Stdio::null());
        command.stdout(File::create(self.lab.path("stdout")).unwrap());
        command.stderr(File::create(self.lab.path("stderr")).unwrap());
        let earlier_calls = self.cloud.calls().len();
        self.transcript.add(format!("    {:?}: {words}", self.tool));
        let mut process = Process(command.process_group(0).spawn().unwrap());

        // The provider exits if its connection closes, so that stays open until the command has ended.
        let mut connection = None;
        while let Some(mut provider) = self.wait_for_fault_or_exit(&process) {
            let FaultState::Armed(fault) = self.fault.get() else {
                panic!("the provider reached a fault that was not armed");
            };
            self.fault.set(FaultState::Reached(fault));
            self.transcript.add(format!("        reached {fault}"));
            self.inject(fault, process.pid(), &mut provider);
            connection = Some(provider);
        }
        let status = process.0.wait().unwrap();
        drop(connection);

        let ran = Ran { status: status.code(), stdout: self.lab.read("stdout"), stderr: self.lab.read("stderr") };
        self.transcript.add(format!("        {status}; calls: {}", self.cloud.calls()[earlier_calls..].join(" ")));
        for line in ran.stderr.lines() {
            if !line.trim().is_empty() {
                self.transcript.add(format!("        | {line}"));
            }
        }
        ran
    }

    /// Returns the provider's connection if it has reached its fault, or else nothing once the command has exited.
    fn wait_for_fault_or_exit(&self, process: &Process) -> Option<UnixStream> {
        let exit = pidfd_open(process.pid(), PidfdFlags::empty()).unwrap();
        let mut events = [PollFd::new(&self.listener, PollFlags::IN), PollFd::new(&exit, PollFlags::IN)];
        let timeout = Timespec::try_from(PATIENCE).unwrap();
        let ready = rustix::io::retry_on_intr(|| poll(&mut events, Some(&timeout))).unwrap();
        assert!(ready > 0, "the command hangs:\n{}", self.lab.read("stderr"));
        if events[0].revents().is_empty() {
            return None;
        }
        Some(self.listener.accept().unwrap().0)
    }

    fn inject(&self, fault: Fault, host: Pid, provider: &mut UnixStream) {
        match fault.kind {
            // The provider does these by itself.
            Kind::Fail | Kind::KillProvider => {}
            Kind::Stop | Kind::IgnoredStop => {
                kill_process(host, Signal::INT).unwrap();
                // The call is released, so that the test does not depend on OpenTofu sending Stop during it.
                if self.tool == Tool::Tofu && !fault.call.is_apply() {
                    // The write fails if OpenTofu has ended the provider already.
                    let _ = provider.write_all(b"!");
                }
            }
            Kind::KillHost => {
                match self.tool {
                    Tool::Provhost => kill_process(host, Signal::KILL).unwrap(),
                    // OpenTofu's providers would outlive it.
                    Tool::Tofu => kill_process_group(host, Signal::KILL).unwrap(),
                }
                provider.set_read_timeout(Some(PATIENCE)).unwrap();
                provider.read_to_end(&mut Vec::new()).expect("the provider outlived its host");
            }
        }
    }
}

/// A child that leads a process group. Dropping this kills the group, unless the child has been waited for.
struct Process(Child);

impl Process {
    fn pid(&self) -> Pid {
        Pid::from_child(&self.0)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if let Ok(None) = self.0.try_wait() {
            let _ = kill_process_group(self.pid(), Signal::KILL);
            let _ = self.0.wait();
        }
    }
}
