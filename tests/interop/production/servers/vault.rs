//! A Vault server in development mode, which keeps everything in memory.

use serde_json::{Value as Json, json};
use ureq::http::Request;

use super::Server;
use super::process::{Process, ReservedPort, command};
use crate::installed;
use crate::support::Lab;

const TOKEN: &str = "root-token-of-the-tests";

pub struct Vault {
    _process: Process,
    port: ReservedPort,
    _cluster_port: ReservedPort,
    agent: ureq::Agent,
    _lab: Lab,
}

impl Vault {
    /// Starts a server that has version 2 of the key-value engine at `secret`.
    pub fn start() -> Vault {
        let lab = Lab::new();
        // Vault takes the port after its own for traffic within a cluster.
        let [port, cluster_port] = ReservedPort::pair();
        let mut server = command(installed("servers/bin/vault"));
        server.args(["server", "-dev", "-dev-no-store-token"]);
        server.arg(format!("-dev-root-token-id={TOKEN}"));
        server.arg(format!("-dev-listen-address=127.0.0.1:{}", port.number));
        let mut process = Process::start(&server, &lab.path(""), "KILL");

        let agent = ureq::Agent::config_builder().proxy(None).http_status_as_error(false).build().new_agent();
        // Mounting this engine is the last thing that the server does as it starts.
        let probe = format!("{}/v1/secret/config", port.url("http"));
        process.wait_until(|| {
            let response = agent.get(&probe).header("X-Vault-Token", TOKEN).call();
            response.is_ok_and(|response| response.status().is_success())
        });
        Vault { _process: process, port, _cluster_port: cluster_port, agent, _lab: lab }
    }

    pub fn port(&self) -> u16 {
        self.port.number
    }

    pub fn address(&self) -> String {
        self.port.url("http")
    }

    /// Returns the `data` at an API path such as `sys/policies/acl/default`, or `None` if there is nothing.
    pub fn read(&self, path: &str) -> Option<Json> {
        let (status, body) = self.request("GET", path, String::new());
        // Vault answers 400, not 404, for a mount that does not exist.
        let is_missing_mount = body.contains("No secret engine mount at") || body.contains("No auth engine at");
        if status == 404 || is_missing_mount {
            return None;
        }
        assert_eq!(status, 200, "GET {path}: {body}");
        Some(body.parse::<Json>().unwrap()["data"].take())
    }

    pub fn write(&self, path: &str, data: &Json) {
        let (status, body) = self.request("POST", path, data.to_string());
        assert!(matches!(status, 200 | 204), "POST {path}: {status} {body}");
    }

    fn request(&self, method: &str, path: &str, body: String) -> (u16, String) {
        let url = format!("{}/v1/{path}", self.address());
        let request = Request::builder().method(method).uri(url).header("X-Vault-Token", TOKEN).body(body).unwrap();
        let mut response = self.agent.run(request).unwrap();
        (response.status().as_u16(), response.body_mut().read_to_string().unwrap())
    }
}

impl Server for Vault {
    fn provider(&self) -> &'static str {
        "vault"
    }

    fn config(&self) -> Json {
        json!({"address": self.address(), "token": TOKEN})
    }
}
