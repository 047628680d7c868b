//! Starts and ends a server's process, finds it a port, and shares it between tests.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::net::{Ipv4Addr, SocketAddrV4};
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Weak};
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustix::net::{AddressFamily, SocketFlags, SocketType, bind, getsockname, socket_with, sockopt};

/// How long a server may take to become ready. The API server of Kubernetes is slow on a busy machine.
const START_TIMEOUT: Duration = Duration::from_secs(180);
const PROBE_INTERVAL: Duration = Duration::from_millis(100);

/// Replaces the shell with the server, and leaves a watcher that signals their process group once stdin is closed.
/// The kernel closes it however the test binary ends.
const WATCHER: &str = r#"exec 3<&0; (read -r _ <&3; kill -s "$0" 0) & exec "$@" </dev/null 3<&-"#;

/// A command whose only variable is the system's `PATH`.
pub fn command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    command.env_clear().env("PATH", "/usr/bin:/bin");
    command
}

/// A running server. Dropping this ends it and waits for it.
pub struct Process {
    child: Child,
    log: PathBuf,
}

impl Process {
    /// Runs the program and arguments of `server` in `directory`, which is also its home and holds its log.
    /// `end_signal` names the signal that ends it, such as `KILL`.
    pub fn start(server: &Command, directory: &Path, end_signal: &str) -> Process {
        let name = Path::new(server.get_program()).file_name().unwrap();
        let log = directory.join(name).with_extension("log");
        let output = File::create(&log).unwrap();

        let mut shell = command("sh");
        shell.args(["-c", WATCHER, end_signal]).arg(server.get_program()).args(server.get_args());
        shell.current_dir(directory).env("HOME", directory).process_group(0);
        shell.stdin(Stdio::piped()).stdout(output.try_clone().unwrap()).stderr(output);
        Process { child: shell.spawn().unwrap(), log }
    }

    /// Probes until the server is ready. Fails with its log if it exits or takes too long.
    pub fn wait_until(&mut self, is_ready: impl Fn() -> bool) {
        let deadline = Instant::now() + START_TIMEOUT;
        while !is_ready() {
            if self.child.try_wait().unwrap().is_some() || Instant::now() > deadline {
                panic!("the server did not become ready:\n{}", fs::read_to_string(&self.log).unwrap());
            }
            thread::sleep(PROBE_INTERVAL);
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        drop(self.child.stdin.take());
        let _ = self.child.wait();
    }
}

/// A free loopback port that is kept for one server.
///
/// The socket has `SO_REUSEADDR` and never listens. A server that is told the number can therefore bind it,
/// but the kernel does not hand it to anyone who asks for a free port.
pub struct ReservedPort {
    pub number: u16,
    _socket: OwnedFd,
}

impl ReservedPort {
    pub fn new() -> ReservedPort {
        ReservedPort::bind(0).unwrap()
    }

    /// Two ports in a row.
    pub fn pair() -> [ReservedPort; 2] {
        loop {
            let first = ReservedPort::new();
            if let Some(next) = first.number.checked_add(1)
                && let Ok(second) = ReservedPort::bind(next)
            {
                return [first, second];
            }
        }
    }

    fn bind(number: u16) -> rustix::io::Result<ReservedPort> {
        let socket = socket_with(AddressFamily::INET, SocketType::STREAM, SocketFlags::CLOEXEC, None)?;
        bind(&socket, &SocketAddrV4::new(Ipv4Addr::LOCALHOST, number))?;
        // Setting this only after the bind makes the bind fail on a port that is reserved already.
        sockopt::set_socket_reuseaddr(&socket, true)?;
        let address = SocketAddrV4::try_from(getsockname(&socket)?)?;
        Ok(ReservedPort { number: address.port(), _socket: socket })
    }

    pub fn url(&self, scheme: &str) -> String {
        format!("{scheme}://127.0.0.1:{}", self.number)
    }
}

/// One server for all the tests that are running. It ends when the last of them lets go.
pub struct Shared<T>(Mutex<Weak<T>>);

impl<T> Shared<T> {
    pub const fn new() -> Shared<T> {
        Shared(Mutex::new(Weak::new()))
    }

    pub fn get_or_start(&self, start: impl FnOnce() -> T) -> Arc<T> {
        let mut current = self.0.lock();
        if let Some(server) = current.upgrade() {
            return server;
        }
        let server = Arc::new(start());
        *current = Arc::downgrade(&server);
        server
    }
}
