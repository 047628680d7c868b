//! A PostgreSQL server with a new, empty cluster.

use std::process::Command;

use serde_json::{Value as Json, json};

use super::Server;
use super::process::{Process, ReservedPort, command};
use crate::installed;
use crate::support::{Lab, Ran, Running};

const USER: &str = "admin";
const PASSWORD: &str = "password-of-the-tests";

pub struct Postgres {
    _process: Process,
    port: ReservedPort,
    _lab: Lab,
}

impl Postgres {
    pub fn start() -> Postgres {
        let lab = Lab::new();
        let port = ReservedPort::new();
        lab.write("password", PASSWORD);
        let mut initdb = unprivileged("initdb");
        initdb.args(["--pgdata=data", "--no-sync", "--auth=scram-sha-256", "--pwfile=password", "--encoding=UTF8"]);
        initdb.args(["--username", USER]).current_dir(lab.path(""));
        Running::start(&mut initdb, "").finish().succeeds();

        let mut server = unprivileged("postgres");
        server.args(["-D", "data", "-h", "127.0.0.1", "-p", &port.number.to_string()]);
        server.args(["--fsync=off", "--unix_socket_directories="]);
        // SIGQUIT ends it at once too, but lets it end its children and free its shared memory.
        let mut process = Process::start(&server, &lab.path(""), "QUIT");
        process.wait_until(|| psql(&port, "SELECT 1").status == Some(0));
        Postgres { _process: process, port, _lab: lab }
    }

    /// Runs statements in the database `postgres`, as the superuser.
    pub fn execute(&self, statements: &str) {
        psql(&self.port, statements).succeeds();
    }

    /// Whether the server lets this user log in with this password.
    pub fn accepts(&self, user: &str, password: &str) -> bool {
        let ran = psql_as(&self.port, user, password, "SELECT 1");
        assert!(ran.status == Some(0) || ran.stderr.contains("password authentication failed"), "{ran:?}");
        ran.status == Some(0)
    }

    /// Runs a statement, and returns the values that it gives, with no headings.
    pub fn output(&self, statement: &str) -> String {
        psql(&self.port, statement).succeeds().stdout.clone()
    }

    /// Returns the only row of a query as an object, or `None` if there is no row.
    pub fn row(&self, query: &str) -> Option<Json> {
        let ran = psql(&self.port, &format!("SELECT to_json(found) FROM ({query}) AS found"));
        if ran.succeeds().stdout.is_empty() {
            return None;
        }
        Some(ran.json())
    }
}

impl Server for Postgres {
    fn provider(&self) -> &'static str {
        "postgresql"
    }

    fn config(&self) -> Json {
        json!({
            "host": "127.0.0.1",
            "port": self.port.number,
            "username": USER,
            "password": PASSWORD,
            "sslmode": "disable",
        })
    }
}

/// PostgreSQL does not run as root. A user namespace gives it another id and no privileges, and unlike another
/// account can still read programs that are installed in root's home.
fn unprivileged(name: &str) -> Command {
    let program = installed(&format!("servers/bin/{name}"));
    if !rustix::process::geteuid().is_root() {
        return command(program);
    }
    let mut unshare = command("unshare");
    unshare.args(["--map-user=65534", "--map-group=65534"]).arg(program);
    unshare
}

fn psql(port: &ReservedPort, statements: &str) -> Ran {
    psql_as(port, USER, PASSWORD, statements)
}

fn psql_as(port: &ReservedPort, user: &str, password: &str, statements: &str) -> Ran {
    let mut psql = command(installed("servers/bin/psql"));
    psql.args(["--no-psqlrc", "--no-align", "--tuples-only", "--quiet", "--set=ON_ERROR_STOP=1"]);
    psql.arg(format!("host=127.0.0.1 port={} user={user} dbname=postgres", port.number)).env("PGPASSWORD", password);
    Running::start(&mut psql, statements).finish()
}
