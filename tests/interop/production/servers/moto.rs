//! moto's mock of AWS, in a network namespace that has nothing but loopback.
//!
//! By default the aws provider calls AWS and probes a metadata address. So whatever configures it must be started
//! through `Moto::command`, which checks the namespace and enters it. The provider must never be configured through
//! the library, which would run it in the test's own namespace.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};

use parking_lot::Mutex;
use serde_json::{Value as Json, json};

use super::Server;
use super::process::command;
use crate::installed;
use crate::support::{Lab, Running};

const REGION: &str = "us-east-1";
const VARIABLES: [(&str, &str); 4] = [
    ("AWS_EC2_METADATA_DISABLED", "true"),
    ("AWS_ACCESS_KEY_ID", "made-up-key"),
    ("AWS_SECRET_ACCESS_KEY", "made-up-secret"),
    ("AWS_DEFAULT_REGION", REGION),
];

pub struct Moto {
    host: Mutex<MotoHost>,
    pid: u32,
    url: String,
}

impl Moto {
    pub fn start() -> Moto {
        let mut host = MotoHost::start();
        let url = host.read_line();
        Moto { pid: host.child.id(), host: Mutex::new(host), url }
    }

    /// Calls an operation by its name in boto3. The error is AWS's code, such as `NoSuchEntity`.
    pub fn call(&self, service: &str, operation: &str, parameters: &Json) -> Result<Json, String> {
        let mut host = self.host.lock();
        writeln!(host.child.stdin.as_mut().unwrap(), "{}", json!([service, operation, parameters])).unwrap();
        let mut answer: Json = host.read_line().parse().unwrap();
        match answer["error"].as_str() {
            Some(code) => Err(code.to_owned()),
            None => Ok(answer["result"].take()),
        }
    }

    fn enter_namespace(&self, program: &Path) -> Command {
        let mut nsenter = command("nsenter");
        nsenter.args(["--target", &self.pid.to_string(), "--user", "--net", "--preserve-credentials"]).arg(program);
        nsenter
    }

    /// Looks from inside the namespace, so that the way into it is checked too.
    fn assert_only_loopback(&self) {
        let ran = Running::start(self.enter_namespace(Path::new("cat")).arg("/proc/self/net/dev"), "").finish();
        let rows = ran.succeeds().stdout.lines().filter_map(|line| line.split_once(':'));
        let interfaces: Vec<&str> = rows.map(|(name, _)| name.trim()).collect();
        assert_eq!(interfaces, ["lo"], "the aws provider may only run where there is nothing but loopback");
    }
}

impl Server for Moto {
    fn provider(&self) -> &'static str {
        "aws"
    }

    fn config(&self) -> Json {
        // With few retries, a provider that outlives the mock soon gives up.
        json!({
            "region": REGION,
            "skip_metadata_api_check": "true",
            "skip_credentials_validation": true,
            "max_retries": 2,
        })
    }

    fn command(&self, program: &Path) -> Command {
        self.assert_only_loopback();
        let mut command = self.enter_namespace(program);
        command.envs(VARIABLES).env("AWS_ENDPOINT_URL", &self.url);
        command
    }
}

/// The process of `moto_host.py`, which owns the namespace. It also exits by itself when its stdin is closed.
struct MotoHost {
    child: Child,
    stdout: BufReader<ChildStdout>,
    lab: Lab,
}

impl MotoHost {
    fn start() -> MotoHost {
        let lab = Lab::new();
        let mut unshare = command("unshare");
        unshare.args(["--map-root-user", "--net"]).arg(installed("moto/bin/python"));
        unshare.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/interop/production/servers/moto_host.py"));
        unshare.envs(VARIABLES).env("HOME", lab.path("")).env("TMPDIR", lab.path(""));
        unshare.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(File::create(lab.path("moto.log")).unwrap());
        let mut child = unshare.spawn().unwrap();
        let stdout = BufReader::new(child.stdout.take().unwrap());
        MotoHost { child, stdout, lab }
    }

    fn read_line(&mut self) -> String {
        let mut line = String::new();
        if self.stdout.read_line(&mut line).unwrap() == 0 {
            panic!("moto has exited:\n{}", fs::read_to_string(self.lab.path("moto.log")).unwrap());
        }
        line.trim_end().to_owned()
    }
}

impl Drop for MotoHost {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
