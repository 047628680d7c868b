//! An HTTP or HTTPS server on loopback that serves files, remembers its requests, and can be told to misbehave.

use std::collections::{HashMap, VecDeque};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use parking_lot::Mutex;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use crate::installed;
use crate::support::*;

/// What to do once, instead of serving the file.
pub enum Fault {
    Status(u16),
    Redirect(String),
    /// Sends half of the file, and closes the connection.
    Cut,
    /// Sends half of the file, and waits for the client to go away.
    Stall,
    /// Serves the file, but not before this channel is closed.
    Wait(crossbeam_channel::Receiver<()>),
    /// Claims that the file has a terabyte.
    Huge,
}

#[derive(Clone, Debug)]
pub struct Heard {
    pub path: String,
    pub authorization: Option<String>,
}

pub struct Server {
    /// Its files are in `www`.
    pub lab: Lab,
    /// `127.0.0.1:PORT`.
    pub host: String,
    scheme: &'static str,
    state: Arc<State>,
}

struct State {
    root: PathBuf,
    faults: Mutex<HashMap<String, VecDeque<Fault>>>,
    heard: Seen<Heard>,
    is_closed: AtomicBool,
}

impl Server {
    pub fn start() -> Server {
        Server::with_scheme("https")
    }

    pub fn with_scheme(scheme: &'static str) -> Server {
        let lab = Lab::new();
        let tls = Arc::new(tls_config(&lab));
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let host = listener.local_addr().unwrap().to_string();
        let state = Arc::new(State {
            root: lab.path("www"),
            faults: Mutex::default(),
            heard: Seen::default(),
            is_closed: AtomicBool::new(false),
        });
        let shared = state.clone();
        thread::spawn(move || {
            for socket in listener.incoming().flatten().take_while(|_| !shared.is_closed.load(Ordering::SeqCst)) {
                let connection = rustls::ServerConnection::new(tls.clone()).unwrap();
                let state = shared.clone();
                thread::spawn(move || match scheme {
                    "http" => state.answer(socket),
                    _ => state.answer(rustls::StreamOwned::new(connection, socket)),
                });
            }
        });
        Server { lab, host, scheme, state }
    }

    pub fn url(&self, path: &str) -> String {
        format!("{}://{}{path}", self.scheme, self.host)
    }

    /// The file that is served at a URL's path.
    pub fn file(&self, path: &str) -> PathBuf {
        self.lab.path(&format!("www{path}"))
    }

    pub fn put(&self, path: &str, contents: impl AsRef<[u8]>) {
        self.lab.write(&format!("www{path}"), contents);
    }

    pub fn authority_file(&self) -> PathBuf {
        self.lab.path("ca.pem")
    }

    /// Each of the next requests for the path gets one of these.
    pub fn inject(&self, path: &str, faults: impl IntoIterator<Item = Fault>) {
        self.state.faults.lock().insert(path.into(), faults.into_iter().collect());
    }

    pub fn heard(&self) -> Vec<Heard> {
        self.state.heard.all()
    }

    pub fn count(&self, path: &str) -> usize {
        self.heard().iter().filter(|each| each.path == path).count()
    }

    pub fn wait_for(&self, path: &str, times: usize) {
        self.state.heard.wait_all(|all| all.iter().filter(|each| each.path == path).nth(times - 1).map(drop));
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.state.is_closed.store(true, Ordering::SeqCst);
        let _ = TcpStream::connect(&self.host);
    }
}

impl State {
    fn answer(&self, mut stream: impl Read + Write) -> io::Result<()> {
        let lines = BufReader::new(&mut stream).lines().map_while(Result::ok);
        let lines: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
        let Some(target) = lines.first().and_then(|line| line.split(' ').nth(1)) else { return Ok(()) };
        let path = percent_encoding::percent_decode_str(target).decode_utf8_lossy().into_owned();
        let mut headers = lines.iter().filter_map(|line| line.split_once(": "));
        let authorization = headers.find(|(name, _)| name.eq_ignore_ascii_case("authorization"));
        let fault = self.faults.lock().get_mut(&path).and_then(VecDeque::pop_front);
        self.heard.push(Heard { path: path.clone(), authorization: authorization.map(|(_, value)| value.into()) });
        if let Some(Fault::Wait(channel)) = &fault {
            let _ = channel.recv();
        }

        let (status, header, body) = match (&fault, std::fs::read(self.root.join(&path[1..]))) {
            (Some(Fault::Status(status)), _) => (*status, "Retry-After: 0".into(), Vec::new()),
            (Some(Fault::Redirect(url)), _) => (302, format!("Location: {url}"), Vec::new()),
            (_, Ok(body)) if path.ends_with(".zip") => (200, "Content-Type: application/zip".into(), body),
            (_, Ok(body)) => (200, "Content-Type: application/json".into(), body),
            (_, Err(_)) => (404, "Content-Type: text/plain".into(), Vec::new()),
        };
        let length = if matches!(fault, Some(Fault::Huge)) { 1 << 40 } else { body.len() };
        write!(stream, "HTTP/1.1 {status} X\r\n{header}\r\nContent-Length: {length}\r\nConnection: close\r\n\r\n")?;
        let is_partial = matches!(fault, Some(Fault::Cut | Fault::Stall));
        stream.write_all(if is_partial { &body[..body.len() / 2] } else { &body })?;
        stream.flush()?;
        if !matches!(fault, Some(Fault::Cut)) {
            io::copy(&mut stream, &mut io::sink())?;
        }
        Ok(())
    }
}

/// Makes a certificate authority, and a certificate for the names of loopback.
fn tls_config(lab: &Lab) -> rustls::ServerConfig {
    let new = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -days 2";
    for rest in [
        "-subj /CN=authority -keyout ca.key -out ca.pem",
        "-subj /CN=server -keyout server.key -out server.pem -CA ca.pem -CAkey ca.key \
         -addext subjectAltName=IP:127.0.0.1,DNS:localhost,DNS:plugins.localhost -addext basicConstraints=CA:FALSE",
    ] {
        run_in(&lab.path(""), &installed("signing/bin/openssl"), &format!("{new} {rest}"));
    }
    let certificate = CertificateDer::from_pem_file(lab.path("server.pem")).unwrap();
    let key = PrivateKeyDer::from_pem_file(lab.path("server.key")).unwrap();
    #[allow(deprecated, reason = "it is what the library uses")]
    let builder = rustls::ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
    builder
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![certificate], key)
        .unwrap()
}

/// Runs a program that has to succeed, and returns what it printed. The words are split at spaces.
#[track_caller]
pub fn run_in(directory: &Path, program: &Path, words: &str) -> String {
    let mut command = Command::new(program);
    command.args(words.split(' ')).current_dir(directory).env("GNUPGHOME", directory);
    Running::start(&mut command, "").finish().succeeds().stdout.clone()
}
