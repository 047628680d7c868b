//! The `restapi` provider, which prints whole requests with their credentials.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::thread::{self, JoinHandle};

use serde_json::{Value as Json, json};

use super::servers::Server;
use super::tofu::Tofu;
use crate::installed;
use crate::support::{Lab, assert_has, assert_lacks};

/// `ada:hunter2`, as it is in a request.
const CREDENTIALS: &str = "YWRhOmh1bnRlcjI=";

/// Answers every request with one object. A connection that sends nothing ends it.
struct RestApi {
    port: u16,
    thread: Option<JoinHandle<()>>,
}

impl RestApi {
    fn start() -> RestApi {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        let thread = thread::spawn(move || {
            for stream in listener.incoming() {
                let mut stream = stream.unwrap();
                let head = BufReader::new(&stream).lines().map(Result::unwrap).take_while(|line| !line.is_empty());
                if head.count() == 0 {
                    return;
                }
                let body = r#"{"id":"1"}"#;
                let length = body.len();
                write!(stream, "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: {length}\r\n\r\n{body}")
                    .unwrap();
            }
        });
        RestApi { port, thread: Some(thread) }
    }
}

impl Drop for RestApi {
    fn drop(&mut self) {
        let _ = TcpStream::connect(("127.0.0.1", self.port));
        self.thread.take().map(JoinHandle::join);
    }
}

impl Server for RestApi {
    fn provider(&self) -> &'static str {
        "restapi"
    }

    fn config(&self) -> Json {
        json!({"uri": format!("http://127.0.0.1:{}", self.port), "username": "ada", "password": "hunter2"})
    }
}

#[test]
fn the_requests_that_a_provider_prints_are_shown_only_on_request_as_in_tofu() {
    let api = RestApi::start();
    let lab = Lab::new();
    lab.link("plugins", installed("http-providers/plugins"));
    lab.write("config.json", api.config().to_string());
    let import = "import restapi_object /things/1 --config-file config.json";

    let verbose = lab.cli(&format!("-v {import} --state verbose.json"));
    assert_has(&verbose.succeeds().stderr, &["Authorization: Basic"]);
    let ours = lab.cli(&format!("{import} --state r.json"));

    let binary = lab.cli("plugins which tf:restapi").json()["path"].as_str().unwrap().to_owned();
    let tofu = Tofu::with_provider(&api, std::path::Path::new(&binary).parent().unwrap());
    tofu.declare("restapi_object", &json!({"path": "/things", "data": "{}"}));
    let theirs = tofu.run("import restapi_object.it /things/1");

    for ran in [ours.succeeds(), theirs.succeeds()] {
        for hidden in ["Authorization", CREDENTIALS] {
            assert_lacks(format!("{}{}", ran.stdout, ran.stderr), hidden);
        }
    }
}
