//! provhost beside Pulumi's Go host and bare grpcio, on the same plugin binaries.
//!
//! Prints a table of `docs/performance.md`, and draws `docs/peers.svg`. With an argument, it runs only the rows that
//! have that text, and draws nothing.

mod bare;
#[path = "../common/mod.rs"]
mod common;
mod crowds;
mod worker;

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use common::{Row, Table, charts, installed, is_chosen};
use tempfile::TempDir;

const IDLE: &str = env!("CARGO_BIN_EXE_idle-plugin");
/// How many items make a megabyte.
const MEGABYTE: usize = 9_260;
const GO: &str = "the Go host";
const BARE: &str = "bare grpcio";
const CYCLE: &str = "Start, configure, call, close";

/// A program that makes one measurement, as [`worker`] describes, and the plugin that it does that on.
struct Worker<'a> {
    program: PathBuf,
    plugin: PathBuf,
    directory: &'a Path,
}

impl Worker<'_> {
    fn measure(&self, task: &str, threads: usize, items: usize) -> f64 {
        let mut command = Command::new(&self.program);
        command.arg(task).arg(&self.plugin).args([threads.to_string(), items.to_string()]);
        command.current_dir(self.directory).env_clear().env("PATH", "/usr/bin:/bin").env("USER", "tester");
        let output = command.env("HOME", self.directory).output().unwrap();
        assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8_lossy(&output.stdout).trim().parse().unwrap()
    }
}

/// Both hosts on one plugin, and the table that their rows go into.
struct Hosts<'a> {
    ours: Worker<'a>,
    go: Worker<'a>,
    table: &'a mut Table,
}

impl<'a> Hosts<'a> {
    fn on(plugin: &Path, directory: &'a Path, table: &'a mut Table) -> Hosts<'a> {
        let worker = |program| Worker { program, plugin: plugin.into(), directory };
        Hosts { ours: worker(env::current_exe().unwrap()), go: worker(installed("bin/bench-host")), table }
    }

    fn beside_go(&mut self, work: &str, target: Option<f64>, task: &str, threads: usize, items: usize) {
        let sides: [&dyn Fn() -> f64; 2] =
            [&|| self.ours.measure(task, threads, items), &|| self.go.measure(task, threads, items)];
        compare(self.table, Row::new(work, GO, target), sides);
    }

    /// Compares two tasks of our own worker.
    fn two_tasks(&mut self, row: Row, tasks: [&str; 2], threads: usize) {
        let sides: [&dyn Fn() -> f64; 2] =
            [&|| self.ours.measure(tasks[0], threads, 1), &|| self.ours.measure(tasks[1], threads, 1)];
        compare(self.table, row, sides);
    }
}

fn compare(table: &mut Table, row: Row, sides: [&dyn Fn() -> f64; 2]) {
    if is_chosen(&row.work) {
        table.compare(row, sides);
    }
}

fn starts(hosts: &mut Hosts<'_>) {
    hosts.beside_go(CYCLE, Some(0.9), "cycle", 1, 1);
    hosts.two_tasks(Row::new(CYCLE, BARE, None), ["cycle", "bare-cycle"], 1);
    let floor = Row::new("Start, configure, call, close: those calls with bare grpcio", GO, None);
    compare(hosts.table, floor, [&|| hosts.ours.measure("bare-protocol", 1, 1), &|| hosts.go.measure("cycle", 1, 1)]);
    let from_large = Row::new(&format!("{CYCLE}, from a program of 1 GB"), "a small program", None);
    hosts.two_tasks(from_large, ["large-cycle", "cycle"], 1);
    let crowd = Row::new("Start 32 plugins that take 200 ms each", BARE, 1.05);
    compare(hosts.table, crowd, [&|| crowds::start(32), &|| crowds::bare_start(32)]);
    let stop = Row::new("Stop 64 busy plugins while a load hangs", "one call to each", 2.0);
    compare(hosts.table, stop, [&crowds::stop, &crowds::round]);
}

fn calls(hosts: &mut Hosts<'_>) {
    for (work, threads) in [("Small invoke, 1 thread", 1), ("Small invoke, 64 threads", 64)] {
        hosts.beside_go(work, Some(1.0), "invoke", threads, 1);
        hosts.two_tasks(Row::new(work, BARE, 1.0 / 0.85), ["invoke", "bare"], threads);
    }
    let shared = Row::new("Small invoke, 64 runs on a shared provider", "64 threads in one run", 1.1);
    hosts.two_tasks(shared, ["runs", "invoke"], 64);
    let job = Row::new("Begin a run, call a shared provider, finish", "the Go host's start, call and close", 0.1);
    compare(hosts.table, job, [&|| hosts.ours.measure("job", 1, 1), &|| hosts.go.measure("cycle", 1, 1)]);
    hosts.beside_go("Invoke with 1 MB", Some(1.0 / 3.0), "invoke", 1, MEGABYTE);
    let invoke = |items| hosts.ours.measure("invoke", 1, items);
    compare(
        hosts.table,
        Row::new("Invoke with 10 MB", "1 MB", 12.0),
        [&|| invoke(10 * MEGABYTE), &|| invoke(MEGABYTE)],
    );
}

fn memory(hosts: &mut Hosts<'_>) {
    hosts.beside_go("Peak memory with one plugin", Some(0.35), "memory", 1, 1);
    hosts.two_tasks(Row::new("Peak memory with one plugin", BARE, None), ["memory", "bare-memory"], 1);
    hosts.beside_go("Memory that is not mapped from a file", None, "private-memory", 1, 1);
}

fn go_sdk(hosts: &mut Hosts<'_>) {
    hosts.beside_go("Go SDK: start, configure, call, close", None, "cycle", 1, 1);
    hosts.beside_go("Go SDK: small invoke, 1 thread", None, "invoke", 1, 1);
    hosts.beside_go("Go SDK: small invoke, 64 threads", None, "invoke", 64, 1);
    hosts.beside_go("Go SDK: invoke with 1 MB", None, "invoke", 1, MEGABYTE);
}

fn main() -> ExitCode {
    if let [task, plugin, threads, items] = &common::words()[..]
        && let (Ok(threads), Ok(items)) = (threads.parse(), items.parse())
    {
        println!("{}", worker::work(task, plugin, threads, items));
        return ExitCode::SUCCESS;
    }
    // After `&` or `nohup` this signal is ignored. The Go host's plugins would inherit that, and take 5 seconds to close.
    // SAFETY: the default action is not a handler function.
    unsafe { libc::signal(libc::SIGINT, libc::SIG_DFL) };
    let directory = TempDir::new().unwrap();
    let idle = directory.path().join("pulumi-resource-idle");
    std::os::unix::fs::symlink(IDLE, &idle).unwrap();

    let mut table = Table::new();
    let mut hosts = Hosts::on(&idle, directory.path(), &mut table);
    starts(&mut hosts);
    calls(&mut hosts);
    memory(&mut hosts);
    go_sdk(&mut Hosts::on(&installed("bin/pulumi-resource-notes"), directory.path(), &mut table));
    if common::words().is_empty() {
        charts::draw_ratios("peers.svg", &table.rows);
    }
    table.exit_code()
}
