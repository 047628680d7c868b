//! What the test binaries and the benchmarks share: a scratch folder with fake plugins, and ways to wait
//! for what they do.
#![allow(dead_code, reason = "each binary uses a part")]

use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fs, thread};

use parking_lot::{Condvar, Mutex};
use provhost::provisioner::ApplyRequest;
use provhost::{Config, Event, Host, HostBuilder, Map, ProviderHandle, ProvisionerHandle, Run, props};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value as Json;
use tempfile::TempDir;

/// How long a test waits for something that should happen at once, before it calls that a hang.
pub const PATIENCE: Duration = Duration::from_secs(60);
pub const THING: &str = "fake:index:Thing";
pub const ECHO: &str = "fake:index:echo";

/// A value with some fields changed. It stands in for `..base`, which a `#[non_exhaustive]` struct does not allow.
#[macro_export]
macro_rules! with {
    ($base:expr; $($field:ident: $value:expr),+ $(,)?) => {{
        let mut changed = $base;
        $(changed.$field = $value;)+
        changed
    }};
}

/// One test's world. Nothing in it depends on the environment of whoever runs the tests.
pub struct Lab {
    folder: TempDir,
    pub events: Arc<Seen<Event>>,
}

impl Lab {
    pub fn new() -> Lab {
        Lab { folder: tempfile::tempdir().unwrap(), events: Arc::default() }
    }

    /// With the provider `fake` installed, following this script.
    pub fn with(script: &str) -> Lab {
        let lab = Lab::new();
        lab.install("fake", script);
        lab
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        self.folder.path().canonicalize().unwrap().join(relative).components().collect()
    }

    pub fn text(&self, relative: &str) -> String {
        self.path(relative).display().to_string()
    }

    pub fn write(&self, relative: &str, contents: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(relative).parent().unwrap()).unwrap();
        fs::write(self.path(relative), contents).unwrap();
    }

    pub fn read(&self, relative: &str) -> String {
        fs::read_to_string(self.path(relative)).unwrap()
    }

    pub fn install(&self, name: &str, script: &str) {
        self.install_at(&format!("plugins/pulumi-resource-{name}"), script);
    }

    pub fn install_at(&self, relative: &str, script: &str) {
        self.script(relative, &format!("exec {}", self.fake_command(script)));
    }

    /// The shell command that runs the fake.
    pub fn fake_command(&self, script: &str) -> String {
        let (journal, fake) = (self.text("journal"), env!("CARGO_BIN_EXE_fake-plugin"));
        format!("env FAKE_SCRIPT='{script}' FAKE_JOURNAL='{journal}' '{fake}' \"$@\"")
    }

    /// Writes an executable. Another process does the writing, because a file that one of our threads has
    /// open while another forks cannot be run.
    pub fn script(&self, relative: &str, body: &str) {
        let path = self.path(relative);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        let mut writer = Command::new("sh");
        writer
            .args(["-c", r#"printf '#!/bin/sh\n%s\n' "$1" > "$0.new" && chmod +x "$0.new" && mv "$0.new" "$0""#])
            .arg(path)
            .arg(body);
        assert!(writer.status().unwrap().success());
    }

    pub fn environment(&self) -> [(&'static str, String); 3] {
        [("PATH", "/usr/bin:/bin".into()), ("PULUMI_HOME", self.text("home")), ("TMPDIR", self.text(""))]
    }

    pub fn builder(&self) -> HostBuilder {
        let builder = self
            .environment()
            .into_iter()
            .fold(Host::builder().env_clear(), |builder, (name, value)| builder.env(name, value));
        let events = self.events.clone();
        builder
            .plugin_dir(self.path("plugins"))
            .working_dir(self.path(""))
            .on_event(move |event, _| events.push(event.clone()))
    }

    pub fn host(&self) -> Host {
        self.builder().build().unwrap()
    }

    /// A host, its run, and the provider `fake`.
    pub fn start(&self) -> (Host, Run, ProviderHandle) {
        start(self.builder())
    }

    /// Waits for an event that starts with this text, and gives the rest.
    pub fn heard(&self, start: &str) -> String {
        self.events.wait(|event| event.message.strip_prefix(start).map(String::from))
    }

    pub fn heard_times(&self, message: &str, times: usize) {
        self.events
            .wait_all(|events| (events.iter().filter(|event| event.message == message).count() >= times).then_some(()));
    }

    pub fn messages(&self) -> Vec<String> {
        self.events.all().into_iter().map(|event| event.message).collect()
    }

    /// Every call that a fake has received.
    pub fn journal(&self) -> Vec<Json> {
        let text = fs::read_to_string(self.path("journal")).unwrap_or_default();
        text.split_inclusive('\n').filter(|line| line.ends_with('\n')).map(|line| line.parse().unwrap()).collect()
    }

    pub fn calls(&self, method: &str) -> Vec<Json> {
        self.journal().into_iter().filter(|call| call["method"] == method).collect()
    }

    pub fn methods(&self) -> Vec<String> {
        self.journal().iter().map(|call| call["method"].as_str().unwrap().into()).collect()
    }

    /// The process of each fake that has been sent Handshake.
    pub fn pids(&self) -> Vec<u32> {
        self.calls("Handshake").iter().map(|call| call["pid"].as_u64().unwrap() as u32).collect()
    }

    /// Starts a fake as a user would under a debugger.
    pub fn run_by_hand(&self, script: &str) -> ByHand {
        ByHand::start(Command::new("sh").arg("-c").arg(format!("exec {}", self.fake_command(script))))
    }
}

pub fn start(builder: HostBuilder) -> (Host, Run, ProviderHandle) {
    let host = builder.build().unwrap();
    let run = host.begin().unwrap();
    let provider = host.provider(&run, "fake", Config::default()).unwrap();
    (host, run, provider)
}

/// Properties that give the fake a script for one call.
pub fn doing(script: &str) -> Map {
    props! { "do": script }
}

/// A plugin that no host started. Dropping this kills it.
pub struct ByHand {
    pub child: Child,
    pub port: u16,
}

impl ByHand {
    pub fn start(command: &mut Command) -> ByHand {
        let (mut child, mut line) =
            (command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap(), String::new());
        BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        ByHand { port: line.trim().parse().unwrap(), child }
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }
}

impl Drop for ByHand {
    fn drop(&mut self) {
        let _ = (self.child.kill(), self.child.wait());
    }
}

/// A list that other threads add to.
pub struct Seen<T>(Mutex<Vec<T>>, Condvar);

impl<T> Default for Seen<T> {
    fn default() -> Self {
        Seen(Mutex::default(), Condvar::new())
    }
}

impl<T: Clone + std::fmt::Debug> Seen<T> {
    pub fn push(&self, item: T) {
        self.0.lock().push(item);
        self.1.notify_all();
    }

    pub fn all(&self) -> Vec<T> {
        self.0.lock().clone()
    }

    #[track_caller]
    pub fn wait<R>(&self, pick: impl Fn(&T) -> Option<R>) -> R {
        self.wait_all(|items| items.iter().find_map(&pick))
    }

    #[track_caller]
    pub fn wait_all<R>(&self, pick: impl Fn(&[T]) -> Option<R>) -> R {
        let (mut items, deadline) = (self.0.lock(), Instant::now() + PATIENCE);
        loop {
            if let Some(found) = pick(&items) {
                return found;
            }
            assert!(!self.1.wait_until(&mut items, deadline).timed_out(), "it never came; there was only {items:#?}");
        }
    }
}

/// For what gives no event, such as the end of a process that is not our child.
#[track_caller]
pub fn eventually(what: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !condition() {
        assert!(Instant::now() < deadline, "never happened: {what}");
        thread::sleep(Duration::from_millis(2));
    }
}

/// A zombie counts as dead: reaping an orphan is up to init.
pub fn is_alive(pid: u32) -> bool {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).unwrap_or_default();
    stat.rsplit_once(") ").is_some_and(|(_, rest)| !rest.starts_with(['Z', 'X']))
}

/// Reaped as well as dead.
pub fn is_reaped(pid: u32) -> bool {
    assert!(Path::new("/proc/self").exists(), "these tests need /proc");
    !Path::new(&format!("/proc/{pid}")).exists()
}

#[track_caller]
pub fn dies(pid: u32) {
    eventually(&format!("process {pid} ends"), || !is_alive(pid));
}

pub fn signal(pid: u32, signal: Signal) {
    kill_process(Pid::from_raw(pid as i32).unwrap(), signal).unwrap();
}

#[track_caller]
pub fn assert_has(text: impl ToString, parts: &[&str]) {
    let text = text.to_string();
    parts.iter().for_each(|part| assert!(text.contains(part), "{part:?} is not in:\n{text}"));
}

#[track_caller]
pub fn assert_lacks(text: impl ToString, part: &str) {
    let text = text.to_string();
    assert!(!text.contains(part), "{part:?} is in:\n{text}");
}

/// A command that is running, whose stderr can be waited on.
pub struct Running {
    child: Child,
    stderr: Arc<Seen<String>>,
    reader: thread::JoinHandle<()>,
}

/// A command that has ended.
#[derive(Debug)]
pub struct Ran {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Running {
    pub fn start(command: &mut Command, stdin: &str) -> Running {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let _ = child.stdin.take().unwrap().write_all(stdin.as_bytes());
        let (pipe, stderr) = (child.stderr.take().unwrap(), Arc::new(Seen::default()));
        let lines = stderr.clone();
        let reader = thread::spawn(move || BufReader::new(pipe).lines().for_each(|line| lines.push(line.unwrap())));
        Running { child, stderr, reader }
    }

    /// Waits for a line with this text, and gives what follows it.
    #[track_caller]
    pub fn heard(&self, text: &str) -> String {
        self.stderr.wait(|line| line.split_once(text).map(|(_, rest)| rest.to_owned()))
    }

    pub fn signal(&self, number: Signal) {
        signal(self.child.id(), number);
    }

    pub fn finish(self) -> Ran {
        let output = self.child.wait_with_output().unwrap();
        self.reader.join().unwrap();
        Ran {
            status: output.status.code(),
            stdout: String::from_utf8(output.stdout).unwrap(),
            stderr: self.stderr.all().join("\n"),
        }
    }
}

impl Ran {
    /// Asserts success, and gives the one JSON document on stdout.
    #[track_caller]
    pub fn json(&self) -> Json {
        self.succeeds().stdout.parse().unwrap()
    }

    #[track_caller]
    pub fn succeeds(&self) -> &Ran {
        assert_eq!(self.status, Some(0), "{}\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn fails(&self, status: i32, parts: &[&str]) -> &Ran {
        assert_eq!(self.status, Some(status), "{self:#?}");
        assert_has(&self.stderr, parts);
        self
    }
}

/// A port of ours on which nothing listens, and which nobody else can take while this lives.
pub struct UnusedPort {
    pub port: u16,
    _socket: std::os::fd::OwnedFd,
}

impl UnusedPort {
    pub fn new() -> UnusedPort {
        use rustix::net::{AddressFamily, SocketAddrV4, SocketType, bind, getsockname, socket};
        let socket = socket(AddressFamily::INET, SocketType::STREAM, None).unwrap();
        bind(&socket, &SocketAddrV4::new(std::net::Ipv4Addr::LOCALHOST, 0)).unwrap();
        UnusedPort { port: SocketAddrV4::try_from(getsockname(&socket).unwrap()).unwrap().port(), _socket: socket }
    }
}

/// Carries out a step, and gives its lines as well as its result.
pub fn apply(
    provisioner: &ProvisionerHandle,
    run: &Run,
    request: impl Into<ApplyRequest>,
) -> (Vec<String>, provhost::Result<()>) {
    let mut lines = Vec::new();
    let result = provisioner.apply(run, request, |line| {
        lines.push(line.to_owned());
        Ok(())
    });
    (lines, result)
}

/// Carries out a step, and stops the run at the line `ready`. Gives the numbers that were printed before it.
#[track_caller]
pub fn apply_and_stop(provisioner: &ProvisionerHandle, run: &Run, request: impl Into<ApplyRequest>) -> Vec<u32> {
    let mut pids = Vec::new();
    let result = provisioner.apply(run, request, |line| {
        pids.extend(line.parse::<u32>());
        assert!(line != "ready" || (pids.iter().all(|pid| is_alive(*pid)) && run.stopper().stop()));
        Ok(())
    });
    assert!(matches!(result, Err(provhost::Error::Stopped)), "{result:?}");
    pids
}
