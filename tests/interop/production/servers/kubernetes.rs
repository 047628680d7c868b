//! The API server of Kubernetes, on etcd.
//!
//! There are no controllers and no nodes. Objects are validated, defaulted and stored, but no pod runs, a Deployment
//! never rolls out, and an object with a finalizer, such as a namespace, is never removed.

use std::sync::Arc;

use serde_json::{Value as Json, json};

use super::Server;
use super::process::{Process, ReservedPort, Shared, command};
use crate::installed;
use crate::support::{Lab, Ran, Running};

pub struct Kubernetes {
    _api_server: Process,
    _etcd: Etcd,
    port: ReservedPort,
    lab: Lab,
}

impl Kubernetes {
    pub const TOKEN: &str = "token-of-the-tests";

    /// The cluster that all running tests use, each with its own names for objects.
    pub fn shared() -> Arc<Kubernetes> {
        static CLUSTER: Shared<Kubernetes> = Shared::new();
        CLUSTER.get_or_start(Kubernetes::start)
    }

    pub fn start() -> Kubernetes {
        let lab = Lab::new();
        let etcd = Etcd::start(&lab);
        let port = ReservedPort::new();
        lab.write("tokens.csv", format!("{},admin,1,system:masters\n", Kubernetes::TOKEN));
        let mut openssl = command(installed("servers/bin/openssl"));
        openssl.args(["genrsa", "-out", "accounts.key", "2048"]).current_dir(lab.path(""));
        Running::start(&mut openssl, "").finish().succeeds();

        let mut server = command(installed("servers/bin/kube-apiserver"));
        server.arg(format!("--etcd-servers={}", etcd.client_port.url("http")));
        server.arg(format!("--secure-port={}", port.number));
        server.args([
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--cert-dir=certificates",
            "--token-auth-file=tokens.csv",
            "--service-account-key-file=accounts.key",
            "--service-account-signing-key-file=accounts.key",
            "--service-account-issuer=tests",
            "--service-cluster-ip-range=10.96.0.0/24",
        ]);
        let mut api_server = Process::start(&server, &lab.path(""), "KILL");
        api_server.wait_until(|| {
            let probes = ["/readyz", "/api/v1/namespaces/default"];
            probes.iter().all(|path| kubectl(&lab, &port, &["get", "--raw", path], "").status == Some(0))
        });
        Kubernetes { _api_server: api_server, _etcd: etcd, port, lab }
    }

    pub fn url(&self) -> String {
        self.port.url("https")
    }

    /// Returns an object such as `configmap/settings` from the default namespace, or `None` if there is none.
    pub fn get(&self, object: &str) -> Option<Json> {
        let ran = kubectl(&self.lab, &self.port, &["get", object, "--ignore-not-found", "--output=json"], "");
        if ran.succeeds().stdout.is_empty() {
            return None;
        }
        Some(ran.json())
    }

    pub fn create(&self, manifest: &Json) {
        kubectl(&self.lab, &self.port, &["create", "--filename=-"], &manifest.to_string()).succeeds();
    }

    /// Applies a JSON merge patch.
    pub fn patch(&self, object: &str, patch: &Json) {
        let arguments = ["patch", object, "--type=merge", "--patch", &patch.to_string()];
        kubectl(&self.lab, &self.port, &arguments, "").succeeds();
    }
}

impl Server for Kubernetes {
    fn provider(&self) -> &'static str {
        "kubernetes"
    }

    fn config(&self) -> Json {
        json!({"host": self.url(), "token": Kubernetes::TOKEN, "insecure": true})
    }
}

fn kubectl(lab: &Lab, port: &ReservedPort, arguments: &[&str], stdin: &str) -> Ran {
    let mut kubectl = command(installed("servers/bin/kubectl"));
    kubectl.args(["--server", &port.url("https"), "--token", Kubernetes::TOKEN, "--insecure-skip-tls-verify"]);
    kubectl.args(arguments).env("HOME", lab.path(""));
    Running::start(&mut kubectl, stdin).finish()
}

struct Etcd {
    _process: Process,
    client_port: ReservedPort,
    _peer_port: ReservedPort,
}

impl Etcd {
    fn start(lab: &Lab) -> Etcd {
        let client_port = ReservedPort::new();
        let peer_port = ReservedPort::new();
        let client_url = client_port.url("http");
        let peer_url = peer_port.url("http");
        let mut server = command(installed("servers/bin/etcd"));
        server.args(["--data-dir=etcd", "--unsafe-no-fsync"]);
        server.args(["--listen-client-urls", &client_url, "--advertise-client-urls", &client_url]);
        server.args(["--listen-peer-urls", &peer_url, "--initial-advertise-peer-urls", &peer_url]);
        server.arg(format!("--initial-cluster=default={peer_url}"));
        let mut process = Process::start(&server, &lab.path(""), "KILL");
        process.wait_until(|| {
            let mut etcdctl = command(installed("servers/bin/etcdctl"));
            etcdctl.args(["--endpoints", &client_url, "endpoint", "health"]);
            Running::start(&mut etcdctl, "").finish().status == Some(0)
        });
        Etcd { _process: process, client_port, _peer_port: peer_port }
    }
}
