//! A real OpenSSH server on a loopback port. We accept each connection and hand it to `sshd -i`, so a test
//! can also refuse or cut one.

use std::net::{Shutdown, TcpListener, TcpStream};
use std::os::fd::OwnedFd;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::thread::{self, JoinHandle};

use parking_lot::Mutex;
use provhost::{Map, props};

use crate::support::Lab;

const SSHD: &str = "/usr/sbin/sshd";

pub struct Sshd {
    pub port: u16,
    shared: Arc<Shared>,
    acceptor: Option<JoinHandle<()>>,
}

#[derive(Default)]
struct Shared {
    connections: Mutex<Vec<TcpStream>>,
    refusals: AtomicUsize,
    closing: AtomicBool,
}

impl Lab {
    /// Makes a key pair, in place of any of that name.
    pub fn keygen(&self, name: &str) {
        let _ = std::fs::remove_file(self.path(name));
        assert!(
            Command::new("ssh-keygen")
                .args(["-q", "-t", "ed25519", "-N", "", "-f"])
                .arg(self.path(name))
                .status()
                .unwrap()
                .success()
        );
    }

    /// Its host key is the file `NAME`, it lets in the key `client`, and its users' home is the folder `remote`.
    pub fn sshd(&self, name: &str) -> Sshd {
        assert!(Path::new(SSHD).exists(), "{SSHD} is missing; install OpenSSH's server");
        self.keygen(name);
        if !self.path("client").exists() {
            self.keygen("client");
        }
        std::fs::create_dir_all(self.path("remote")).unwrap();
        let (key, client, home) = (self.text(name), self.text("client.pub"), self.text("remote"));
        let config = self.path(&format!("{name}.config"));
        let settings = "StrictModes no\nUsePAM no\nPasswordAuthentication no\nKbdInteractiveAuthentication no\nPermitRootLogin yes";
        std::fs::write(
            &config,
            format!("HostKey {key}\nAuthorizedKeysFile {client}\nSetEnv HOME={home}\n{settings}\n"),
        )
        .unwrap();

        let (listener, shared) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(Shared::default()));
        let (port, state, log) =
            (listener.local_addr().unwrap().port(), shared.clone(), self.path(&format!("{name}.log")));
        let acceptor = thread::spawn(move || {
            let mut servers = Vec::new();
            for stream in listener.incoming().map(Result::unwrap).take_while(|_| !state.closing.load(SeqCst)) {
                if state.refusals.fetch_update(SeqCst, SeqCst, |left| left.checked_sub(1)).is_err() {
                    let end = || OwnedFd::from(stream.try_clone().unwrap());
                    let mut sshd = Command::new(SSHD);
                    let mut server = sshd
                        .args(["-i", "-f"])
                        .arg(&config)
                        .arg("-E")
                        .arg(&log)
                        .stdin(end())
                        .stdout(end())
                        .spawn()
                        .unwrap();
                    state.connections.lock().push(stream.try_clone().unwrap());
                    servers.push(thread::spawn(move || (server.wait(), stream.shutdown(Shutdown::Both))));
                }
            }
            servers.into_iter().for_each(|server| drop(server.join()));
        });
        Sshd { port, shared, acceptor: Some(acceptor) }
    }

    /// How to log in to one of these, as whoever runs the tests.
    pub fn connection(&self, port: u16) -> Map {
        let user = String::from_utf8(Command::new("id").arg("-un").output().unwrap().stdout).unwrap();
        props! {
            "host": "127.0.0.1", "port": port, "user": user.trim(), "private_key": self.read("client"), "timeout": "50s",
            "script_path": self.text("remote/script-%RAND%.sh"),
        }
    }
}

impl Sshd {
    pub fn refuse_next(&self, count: usize) {
        self.shared.refusals.store(count, SeqCst);
    }

    pub fn connections(&self) -> usize {
        self.shared.connections.lock().len()
    }

    pub fn cut(&self) {
        self.shared.connections.lock().iter().for_each(|stream| drop(stream.shutdown(Shutdown::Both)));
    }
}

impl Drop for Sshd {
    fn drop(&mut self) {
        self.shared.closing.store(true, SeqCst);
        self.cut();
        let _ = TcpStream::connect(("127.0.0.1", self.port));
        self.acceptor.take().map(JoinHandle::join);
    }
}
