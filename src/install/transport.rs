//! One HTTP exchange: its proxy, its certificates, and the thread that waits for the server.
//!
//! A blocked socket cannot be woken, so each exchange has a thread, and the caller waits on a channel instead. After a
//! stop that thread is left to end at its next read or timeout. It touches no file.

use std::io::{self, Read};
use std::net::IpAddr;
use std::path::Path;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender, select};
use ureq::tls::{Certificate, RootCerts, TlsConfig};
use ureq::typestate::WithoutBody;
use ureq::{Agent, Proxy, ProxyProtocol, RequestBuilder};
use url::Url;

use crate::error::Error;
use crate::process::Environment;
use crate::sync::{self, Signal};

/// How long a server may stay silent. A whole download has no time limit.
const SILENCE_TIMEOUT: Duration = Duration::from_secs(30);
const CHUNK_BYTES: usize = 64 << 10;
/// The `log` target under which the HTTP client traces every byte that it sends.
const WIRE_LOG_TARGET: &str = "ureq_proto::util";

/// Why an exchange failed.
pub(super) enum Failure {
    /// Another attempt may succeed.
    Transient {
        reason: String,
        retry_after: Option<Duration>,
    },
    Permanent(String),
    /// The run was stopped, or this machine failed.
    Local(Error),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Failure {
        Failure::Local(error)
    }
}

impl From<ureq::Error> for Failure {
    fn from(error: ureq::Error) -> Failure {
        let is_transient = match &error {
            // A refused certificate arrives as `InvalidData`, and would be refused again.
            ureq::Error::Io(error) => error.kind() != io::ErrorKind::InvalidData,
            ureq::Error::Timeout(_) | ureq::Error::ConnectionFailed => true,
            _ => false,
        };
        let reason = match error {
            ureq::Error::Io(error) => error.to_string(),
            // The text of this error has the whole URL, which may hold credentials.
            ureq::Error::BadUri(_) => "it is not a valid URL".into(),
            error => error.to_string(),
        };
        if is_transient { Failure::Transient { reason, retry_after: None } } else { Failure::Permanent(reason) }
    }
}

/// The status of a response, and the headers that matter here.
pub(super) struct Head {
    pub(super) status: u16,
    pub(super) length: Option<u64>,
    pub(super) location: Option<String>,
    pub(super) retry_after: Option<Duration>,
    pub(super) is_rate_limited: bool,
}

/// A response whose body is still arriving.
pub(super) struct Response<'a> {
    pub(super) head: Head,
    /// An empty chunk ends the body.
    chunks: Receiver<Result<Vec<u8>, ureq::Error>>,
    stop: &'a Signal,
    thread: Option<JoinHandle<()>>,
}

impl Response<'_> {
    /// Blocks until more of the body has arrived. Returns `None` at its end.
    pub(super) fn next_chunk(&mut self) -> Result<Option<Vec<u8>>, Failure> {
        let chunk = receive(&self.chunks, self.stop)?;
        if !chunk.is_empty() {
            return Ok(Some(chunk));
        }
        if let Some(thread) = self.thread.take() {
            let _ = thread.join();
        }
        Ok(None)
    }
}

/// An HTTP client that follows a host's environment.
pub(super) struct Transport {
    agent: Agent,
    environment: Environment,
}

impl Transport {
    pub(super) fn new(environment: &Environment) -> Transport {
        #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but is far quicker to build than AWS-LC")]
        let cryptography = rustls::crypto::ring::default_provider();
        let tls = TlsConfig::builder()
            .unversioned_rustls_crypto_provider(Arc::new(cryptography))
            .root_certs(trusted_certificates(environment));
        let config = Agent::config_builder()
            .tls_config(tls.build())
            .proxy(None)
            .max_redirects(0)
            .http_status_as_error(false)
            .user_agent(concat!("provhost/", env!("CARGO_PKG_VERSION")))
            .timeout_resolve(Some(SILENCE_TIMEOUT))
            .timeout_connect(Some(SILENCE_TIMEOUT))
            .timeout_per_read(Some(SILENCE_TIMEOUT))
            .timeout_per_write(Some(SILENCE_TIMEOUT));
        Transport { agent: config.build().new_agent(), environment: environment.clone() }
    }

    /// Sends one GET, and blocks until the response's headers have arrived or `stop` fires.
    pub(super) fn get<'a>(
        &self,
        url: &Url,
        accept: &str,
        authorization: Option<&str>,
        stop: &'a Signal,
    ) -> Result<Response<'a>, Failure> {
        let proxy = proxy_for(url, &self.environment);
        let has_credentials =
            authorization.is_some() || !url.username().is_empty() || proxy.is_some_and(|proxy| proxy.contains('@'));
        if has_credentials && log::log_enabled!(target: WIRE_LOG_TARGET, log::Level::Trace) {
            let reason = format!("its credentials would be logged, since the log target {WIRE_LOG_TARGET} is at trace");
            return Err(Failure::Permanent(reason));
        }
        let mut request = self.request(url, proxy)?.header("Accept", accept);
        if let Some(authorization) = authorization {
            request = request.header("Authorization", authorization);
        }
        send(request, stop)
    }

    fn request(&self, url: &Url, proxy: Option<&str>) -> Result<RequestBuilder<WithoutBody>, Failure> {
        let proxy = proxy.map(Proxy::new).transpose()?;
        if proxy.as_ref().is_some_and(|proxy| !matches!(proxy.protocol(), ProxyProtocol::Http | ProxyProtocol::Https)) {
            return Err(Failure::Permanent("its proxy is a SOCKS proxy, which is not supported".into()));
        }
        Ok(self.agent.get(url.as_str()).config().proxy(proxy).build())
    }
}

/// Makes a request on a new thread, and blocks until its headers have arrived or `stop` fires. The body is read only if
/// the status is 200.
fn send(request: RequestBuilder<WithoutBody>, stop: &Signal) -> Result<Response<'_>, Failure> {
    if stop.is_fired() {
        return Err(Error::Stopped.into());
    }
    let (head_sender, heads) = crossbeam_channel::bounded(1);
    let (chunk_sender, chunks) = crossbeam_channel::bounded(16);
    let thread = sync::spawn("download", move || match request.call() {
        Ok(response) => {
            let head = head_of(&response);
            let has_wanted_body = head.status == 200;
            if head_sender.send(Ok(head)).is_ok() && has_wanted_body {
                forward_body(response.into_body().into_reader(), &chunk_sender);
            }
        }
        Err(error) => drop(head_sender.send(Err(error))),
    })?;
    Ok(Response { head: receive(&heads, stop)?, chunks, stop, thread: Some(thread) })
}

fn head_of(response: &ureq::http::Response<ureq::Body>) -> Head {
    let header = |name: &str| response.headers().get(name)?.to_str().ok();
    Head {
        status: response.status().as_u16(),
        length: response.body().content_length(),
        location: header("location").map(String::from),
        retry_after: header("retry-after").and_then(|seconds| seconds.parse().ok()).map(Duration::from_secs),
        is_rate_limited: header("x-ratelimit-remaining") == Some("0"),
    }
}

fn forward_body(mut body: impl Read, chunks: &Sender<Result<Vec<u8>, ureq::Error>>) {
    let mut buffer = vec![0; CHUNK_BYTES];
    loop {
        let chunk = match body.read(&mut buffer) {
            Ok(length) => Ok(buffer[..length].to_vec()),
            Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
            Err(error) => Err(error.into()),
        };
        let has_more = chunk.as_ref().is_ok_and(|bytes| !bytes.is_empty());
        if chunks.send(chunk).is_err() || !has_more {
            return;
        }
    }
}

fn receive<T>(messages: &Receiver<Result<T, ureq::Error>>, stop: &Signal) -> Result<T, Failure> {
    select! {
        recv(stop.channel()) -> _ => Err(Error::Stopped.into()),
        recv(messages) -> message => match message {
            Ok(result) => Ok(result?),
            Err(_) => Err(Failure::Permanent("the download ended without an answer".into())),
        },
    }
}

/// Returns the certificates in `SSL_CERT_FILE` and `SSL_CERT_DIR` if either is set, and otherwise the system's.
fn trusted_certificates(environment: &Environment) -> RootCerts {
    let file = environment.get("SSL_CERT_FILE").map(Path::new);
    let directories = environment.get("SSL_CERT_DIR");
    if file.is_none() && directories.is_none() {
        return to_roots(&rustls_native_certs::load_native_certs().certs);
    }
    let mut certificates = rustls_native_certs::load_certs_from_paths(file, None).certs;
    for directory in directories.into_iter().flat_map(std::env::split_paths) {
        certificates.extend(rustls_native_certs::load_certs_from_paths(None, Some(&directory)).certs);
    }
    to_roots(&certificates)
}

fn to_roots(certificates: &[rustls::pki_types::CertificateDer<'_>]) -> RootCerts {
    let certificates: Vec<_> = certificates.iter().map(|der| Certificate::from_der(der).to_owned()).collect();
    RootCerts::new_with_certs(&certificates)
}

/// Returns the proxy for a URL, by the rules of Go, in which Terraform and Pulumi are written.
fn proxy_for<'a>(url: &Url, environment: &'a Environment) -> Option<&'a str> {
    let variable = |name: &str| environment.get(&name.to_uppercase()).or(environment.get(name))?.to_str();
    let host = url.host_str()?.trim_matches(['[', ']']);
    if host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback()) {
        return None;
    }
    let port = url.port_or_known_default()?;
    let exceptions = variable("no_proxy").unwrap_or_default().to_lowercase();
    if exceptions.split(',').any(|exception| is_exception(exception.trim(), host, port)) {
        return None;
    }
    variable(&format!("{}_proxy", url.scheme()))
}

/// Whether one entry of `NO_PROXY` covers a server.
fn is_exception(entry: &str, host: &str, port: u16) -> bool {
    if let Some((network, prefix)) = entry.split_once('/') {
        let common_bits = match (network.parse(), host.parse()) {
            (Ok(IpAddr::V4(network)), Ok(IpAddr::V4(host))) => (network.to_bits() ^ host.to_bits()).leading_zeros(),
            (Ok(IpAddr::V6(network)), Ok(IpAddr::V6(host))) => (network.to_bits() ^ host.to_bits()).leading_zeros(),
            _ => return false,
        };
        return prefix.parse().is_ok_and(|prefix: u32| prefix <= common_bits);
    }
    let name = entry.strip_suffix(&format!(":{port}")).unwrap_or(entry).trim_matches(['[', ']']);
    let domain = name.trim_start_matches(['*', '.']);
    name == "*" || name == host || (!domain.is_empty() && host.ends_with(&format!(".{domain}")))
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader, Write};
    use std::net::TcpListener;

    use super::*;

    #[test]
    fn the_proxy_variables_choose_the_proxy() {
        let mut environment = Environment::default();
        environment.set("HTTPS_PROXY".into(), "secure".into());
        environment.set("http_proxy".into(), "plain".into());
        environment.set("no_proxy".into(), "a.example, .b.example,c.example:8443,192.0.2.0/24".into());
        for (url, expected) in [
            ("https://other.example", Some("secure")),
            ("http://other.example", Some("plain")),
            ("https://localhost:8443", None),
            ("https://[::1]", None),
            ("https://a.example", None),
            ("https://x.a.example", None),
            ("https://xa.example", Some("secure")),
            ("https://b.example", Some("secure")),
            ("https://x.b.example", None),
            ("https://c.example", Some("secure")),
            ("https://c.example:8443", None),
            ("https://192.0.2.9", None),
            ("https://198.51.100.9", Some("secure")),
        ] {
            assert_eq!(proxy_for(&url.parse().unwrap(), &environment), expected, "{url}");
        }
    }

    #[test]
    fn a_socks_proxy_is_refused() {
        let url = "https://127.0.0.1/file".parse().unwrap();
        let request = Transport::new(&Environment::default()).request(&url, Some("socks5://127.0.0.1:1"));
        assert!(matches!(request, Err(Failure::Permanent(reason)) if reason.contains("SOCKS")));
    }

    #[test]
    fn a_request_goes_through_its_proxy() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let proxy = std::thread::spawn(move || {
            let (mut stream, _) = listener.accept().unwrap();
            let lines = BufReader::new(&stream).lines().map(Result::unwrap);
            let request: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            stream.write_all(b"HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\n\r\n").unwrap();
            request
        });
        let url = format!("https://{address}/file").parse().unwrap();
        let request = Transport::new(&Environment::default()).request(&url, Some(&address.to_string())).ok().unwrap();
        assert!(matches!(send(request, &Signal::default()), Err(Failure::Permanent(reason)) if reason.contains("403")));
        assert_eq!(proxy.join().unwrap()[0], format!("CONNECT {address} HTTP/1.1"));
    }
}
