//! A REST server on loopback that keeps one object, and quotes the whole request back whenever it can.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use parking_lot::Mutex;

/// `/things` holds the object. `/echo` answers with the request, and any other path fails with it.
pub struct WebServer {
    port: u16,
    state: Arc<Mutex<State>>,
    thread: Option<JoinHandle<()>>,
}

#[derive(Default)]
struct State {
    object: Option<String>,
    requests: String,
    is_closed: bool,
}

impl WebServer {
    pub fn start() -> WebServer {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let port = listener.local_addr().unwrap().port();
        let state = Arc::new(Mutex::new(State::default()));
        let shared = state.clone();
        let thread = thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                if shared.lock().is_closed {
                    return;
                }
                answer(&stream, &shared);
            }
        });
        WebServer { port, state, thread: Some(thread) }
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    pub fn object(&self) -> Option<serde_json::Value> {
        self.state.lock().object.as_ref().map(|text| text.parse().unwrap())
    }

    /// The text of every request so far.
    pub fn requests(&self) -> String {
        self.state.lock().requests.clone()
    }
}

fn answer(mut stream: &TcpStream, state: &Mutex<State>) {
    let mut reader = BufReader::new(stream);
    let head: Vec<String> = (&mut reader).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let Some(first_line) = head.first() else { return };
    let length = head.iter().find_map(|line| line.strip_prefix("Content-Length: ")?.parse().ok()).unwrap_or(0);
    let mut body = String::new();
    reader.take(length).read_to_string(&mut body).unwrap();
    let request = format!("{}\n\n{body}", head.join("\n"));

    let mut state = state.lock();
    state.requests += &request;
    let (method, path) = first_line.split_once(' ').unwrap();
    let (status, reply) = if path.starts_with("/things") {
        match method {
            // Reformatted, as a real server would.
            "POST" | "PUT" => state.object = Some(format!("{:#}", body.parse::<serde_json::Value>().unwrap())),
            "DELETE" => state.object = None,
            _ => {}
        }
        let is_missing = method == "GET" && state.object.is_none();
        (if is_missing { 404 } else { 200 }, state.object.clone().unwrap_or("{}".into()))
    } else {
        (if path.starts_with("/echo") { 200 } else { 400 }, request)
    };
    let headers = format!("Content-Type: text/plain\r\nContent-Length: {}\r\nConnection: close", reply.len());
    let _ = write!(stream, "HTTP/1.1 {status} Status\r\n{headers}\r\n\r\n{reply}");
}

impl Drop for WebServer {
    fn drop(&mut self) {
        self.state.lock().is_closed = true;
        let _ = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port));
        let _ = self.thread.take().unwrap().join();
    }
}
