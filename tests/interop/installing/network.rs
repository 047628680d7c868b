//! Proxies, plain HTTP, and what a person sees of a download.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::thread;

use provhost::install::{Installer, Request};
use rustix::process::Signal;
use serde_json::json;

use super::pulumi::{archive_name, small_archive};
use super::registry::{Key, Registry, package};
use super::server::{Fault, Server};
use super::{ARCH, User, sha256};
use crate::support::*;
use crate::terminal::OnTerminal;

/// Takes one CONNECT request, joins it to `server` whatever it asks for, and returns its lines.
fn tunnel_once(listener: &TcpListener, server: &str) -> Vec<String> {
    let (client, _) = listener.accept().unwrap();
    let request = BufReader::new(&client).lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
    let server = TcpStream::connect(server).unwrap();
    (&client).write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
    thread::scope(|scope| {
        scope.spawn(|| io::copy(&mut &server, &mut &client));
        let _ = io::copy(&mut &client, &mut &server);
        let _ = server.shutdown(Shutdown::Both);
    });
    request
}

#[test]
fn a_download_goes_through_the_proxy_with_its_login() {
    let server = Server::start();
    server.put(&format!("/{}", archive_name()), small_archive());
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut user = User::of(&[&server]);
    user.set("HTTPS_PROXY", &format!("http://me:hunter2@{}", listener.local_addr().unwrap()));
    // This is another name for loopback. Unlike `localhost` itself, it is not exempt from a proxy.
    let authority = server.host.replace("127.0.0.1", "plugins.localhost");

    let running = user.spawn(&format!("install notes@1.2.0 --server https://{authority}"));
    let request = tunnel_once(&listener, &server.host);
    assert_lacks(&running.finish().succeeds().stderr, "hunter2");
    assert_eq!(request[0], format!("CONNECT {authority} HTTP/1.1"));
    assert_has(request.concat(), &["bWU6aHVudGVyMg=="]);
    assert_eq!(server.count(&format!("/{}", archive_name())), 1);
}

#[test]
fn a_server_can_lead_to_plain_http_only_with_a_hash() {
    let (secure, plain) = (Server::start(), Server::with_scheme("http"));
    let archive = format!("/{}", archive_name());
    plain.put(&archive, small_archive());
    User::of(&[]).ours(&format!("install notes@1.2.0 --server {}", plain.url(""))).succeeds();

    let user = User::of(&[&secure]);
    let assets = json!({"assets": [{"name": archive_name(), "url": plain.url(&archive)}]});
    secure.put("/repos/acme/pulumi-notes/releases/tags/v1.2.0", assets.to_string());
    let words = format!("install notes@1.2.0 --server github://{}/acme", secure.host);
    user.ours(&words).fails(1, &["not https, and there is no checksum"]);
    user.ours(&format!("{words} --checksum {}", sha256(&small_archive()))).succeeds();

    let zip = package("widget", "1.0.0", b"");
    plain.put("/widget.zip", &zip);
    secure.put("/127.0.0.1/acme/widget/index.json", json!({"versions": {"1.0.0": {}}}).to_string());
    let install_with = |hashes: &[String]| {
        let release =
            json!({"archives": {format!("linux_{ARCH}"): {"url": plain.url("/widget.zip"), "hashes": hashes}}});
        secure.put("/127.0.0.1/acme/widget/1.0.0.json", release.to_string());
        user.ours(&format!("install tf:127.0.0.1/acme/widget --server {}", secure.url("/")))
    };
    install_with(&[]).fails(1, &["neither a hash nor an https URL"]);
    install_with(&[format!("zh:{}", sha256(&zip))]).succeeds();
}

#[test]
fn a_provider_from_a_host_with_no_dot_is_found_again() {
    let registry = Registry::start(Key::ed25519());
    registry.publish_small("widget", "1.0.0");
    let user = User::of(&[&registry.server]);
    let address = registry.address("widget").replace("127.0.0.1", "localhost");
    let installed = user.ours(&format!("install tf:{address}")).json();
    assert_eq!(user.ours("plugins which tf:widget").json()["path"], installed[0]["path"]);
}

#[test]
fn a_terminal_shows_how_much_has_arrived() {
    let server = Server::start();
    let archive = format!("/{}", archive_name());
    server.put(&archive, vec![0; 2 << 20]);
    server.inject(&archive, [Fault::Stall]);
    let lab = Lab::new();
    let mut command = lab.command(&format!("install notes@1.2.0 --server {}", server.url("")));
    command.env("SSL_CERT_FILE", server.authority_file());
    let terminal = OnTerminal::start(command);
    terminal.wait_for("1.00 MiB/2.00 MiB");
    terminal.signal(Signal::INT);
    assert_eq!(terminal.finish().0, Some(130));
}

/// A logger that traces the HTTP client's bytes, as far as one thread can tell.
struct WireLogger(thread::ThreadId);

impl log::Log for WireLogger {
    fn enabled(&self, metadata: &log::Metadata<'_>) -> bool {
        metadata.target() == "ureq_proto::util" && thread::current().id() == self.0
    }

    fn log(&self, _: &log::Record<'_>) {}

    fn flush(&self) {}
}

#[test]
fn credentials_are_not_sent_while_the_wire_is_logged() {
    log::set_logger(Box::leak(Box::new(WireLogger(thread::current().id())))).unwrap();
    log::set_max_level(log::LevelFilter::Trace);
    let server = Server::start();
    server.put(&format!("/{}", archive_name()), small_archive());
    let lab = Lab::new();
    let host = lab.builder().env("SSL_CERT_FILE", server.authority_file()).build().unwrap();
    let install_from = |url: String| {
        let request = "notes@1.2.0".parse::<Request>().unwrap().server(url);
        Installer::new(&host).install(&host.begin().unwrap(), &request)
    };
    assert_has(install_from(format!("https://me:hunter2@{}", server.host)).unwrap_err(), &["would be logged"]);
    assert!(server.heard().is_empty());
    install_from(server.url("")).unwrap();
}
