//! How fast a stopped `local-exec` returns and what it leaves running, beside Terraform's own; how much
//! memory a command with a gigabyte of output takes; and how fast `file` sends a tree.

#[path = "common/mod.rs"]
mod common;
#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../tests/interop/sshd.rs"]
mod sshd;
#[path = "../tests/support/mod.rs"]
mod support;

use std::cell::Cell;
use std::fs;
use std::io::Read;
use std::process::{Command, ExitCode, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use common::{PROVHOST, Row, Table, in_turn, installed, is_chosen};
use provhost::{Host, Kind, PluginSpec, props};
use serde_json::json;
use support::{Lab, is_alive};

const SETTLE: Duration = Duration::from_millis(50);

/// The time from the stop to the step's return, and how many of its two `sleep`s were alive a moment later.
fn stop_once(host: &Host, spec: &PluginSpec) -> (Duration, usize) {
    let run = host.begin().unwrap();
    let (exec, command) = (host.provisioner(&run, spec).unwrap(), |text| props! { "command": text });
    let ((line, lines), (release, held)) = (crossbeam_channel::unbounded(), crossbeam_channel::bounded::<()>(0));
    thread::scope(|scope| {
        // A second step whose reader is stuck keeps the host from closing the plugin, which would end the
        // survivors for it.
        scope.spawn(|| {
            exec.apply(&run, command("true"), |_| {
                let _ = (line.send(None), held.recv());
                Ok(())
            })
        });
        lines.recv().unwrap();
        let step = scope.spawn(|| {
            let sleeps = command("sleep 100 & echo $!; sleep 100 & echo $!; wait");
            exec.apply(&run, sleeps, |text| line.send(text.parse::<u32>().ok()).map_err(provhost::Error::failed))
                .unwrap_err();
            Instant::now()
        });
        let pids: Vec<_> = lines.iter().flatten().take(2).collect();
        thread::sleep(SETTLE);
        let stopped = Instant::now();
        run.stopper().stop();
        let took = step.join().unwrap() - stopped;
        thread::sleep(SETTLE);
        let survivors = pids.into_iter().filter(|pid| is_alive(*pid)).count();
        drop(release);
        (took, survivors)
    })
}

/// The command's peak resident memory, in bytes, once it has passed on this many bytes of output.
fn peak_memory(lab: &Lab, filter: &str, bytes: u64) -> f64 {
    let script = format!("command=yes {} | {filter} | head -c {bytes}; sleep 100", "x".repeat(79));
    let mut command = Command::new(PROVHOST);
    command
        .args(["provision", "local-exec", &script, "--secret", r#"environment:={"KEY":"hunter2"}"#])
        .current_dir(lab.path(""));
    let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
    // All but what may still be held back as an unfinished line.
    let wanted = bytes * 99 / 100;
    assert_eq!(std::io::copy(&mut child.stdout.as_mut().unwrap().take(wanted), &mut std::io::sink()).unwrap(), wanted);
    let peak = common::peak_bytes_of(child.id());
    child.kill().and_then(|()| child.wait()).unwrap();
    peak
}

/// Adds the rows for sending a tree of small files to a real SSH server on this machine.
fn compare_uploads(table: &mut Table, directories: usize, files_each: usize) {
    let lab = Lab::new();
    let server = lab.sshd("server");
    lab.write("server.config", lab.read("server.config") + "Subsystem sftp internal-sftp\n");
    for number in 0..directories * files_each {
        lab.write(&format!("tree/d{}/f{number}", number % directories), "line\n".repeat(number % 2000));
    }
    let mut connection = lab.connection(server.port);
    connection.remove("script_path");
    let connection = serde_json::to_value(connection).unwrap();
    let step = json!({"source": lab.text("tree"), "destination": lab.text("remote")});
    lab.write("connection.json", connection.to_string());
    lab.write("step.json", step.to_string());
    let configuration =
        json!({"resource": {"terraform_data": {"it": {"connection": connection, "provisioner": [{"file": step}]}}}});
    lab.write("main.tf.json", configuration.to_string());

    let send = |program: &str, words: &str| {
        let _ = (fs::remove_dir_all(lab.path("remote/tree")), fs::remove_file(lab.path("terraform.tfstate")));
        let mut command = Command::new(program);
        command.args(words.split(' ')).current_dir(lab.path("")).env("HOME", lab.path(""));
        let seconds = common::run(command.env("CHECKPOINT_DISABLE", "1")).seconds;
        assert_eq!(fs::read_dir(lab.path("remote/tree/d0")).unwrap().count(), files_each);
        seconds
    };
    let ours = || send(PROVHOST, "provision file --input step.json --connection-file connection.json");
    let tofu = || send(installed("terraform/bin/tofu").to_str().unwrap(), "apply -auto-approve");
    let login = format!("-F none -i client -P {} -o UserKnownHostsFile=known -o StrictHostKeyChecking=no", server.port);
    let scp = || send("scp", &format!("{login} -r tree 127.0.0.1:{}", lab.text("remote")));
    let log_in = || {
        let words = format!("{} 127.0.0.1 true", login.replace(" -P ", " -p "));
        common::run(Command::new("ssh").args(words.split(' ')).current_dir(lab.path(""))).seconds
    };
    let work = format!("Send {} files, {files_each} in each directory", directories * files_each);
    let rows = [("tofu apply", Some(0.5)), ("scp -r", None), ("ssh, only to log in", None)];
    table.compare_all(rows.map(|(baseline, target)| Row::new(&work, baseline, target)), |round| {
        let [ours, tofu, scp, ssh] = in_turn(round, [&ours, &tofu, &scp, &log_in]);
        [[ours, tofu], [ours, scp], [ours, ssh]]
    });
}

fn main() -> ExitCode {
    let mut table = Table::new();
    if is_chosen("file") {
        for (directories, files_each) in [(1, 500), (10, 500), (100, 5)] {
            compare_uploads(&mut table, directories, files_each);
        }
    }
    if is_chosen("local-exec") && !compare_local_exec(&mut table) {
        return ExitCode::FAILURE;
    }
    table.exit_code()
}

/// Adds the rows for `local-exec`, and returns whether ours left no process running.
fn compare_local_exec(table: &mut Table) -> bool {
    let terraform = installed("terraform/bin/terraform");
    let specs = [
        PluginSpec::command("theirs", terraform, ["internal-plugin", "provisioner", "local-exec"]),
        PluginSpec::new(Kind::Provisioner, "local-exec"),
        PluginSpec::command("ours", PROVHOST, ["serve", "local-exec"]),
    ];
    let lab = Lab::new();
    let host = lab.builder().env("CHECKPOINT_DISABLE", "1").env("HOME", lab.path("")).build().unwrap();
    let survivors: [Cell<usize>; 3] = Default::default();
    let stops = Cell::new(0);
    let stop = |side: usize| {
        let (time, left) = stop_once(&host, &specs[side]);
        survivors[side].update(|count| count + left);
        time.as_secs_f64()
    };

    let works = ["Stop local-exec, built in", "Stop local-exec, served as a plugin"];
    table.compare_all(works.map(|work| Row::new(work, "Terraform 0.13.7's plugin", 1.0)), |round| {
        stops.update(|count| count + 1);
        let [theirs, built_in, served] = in_turn(round, [&|| stop(0), &|| stop(1), &|| stop(2)]);
        [[built_in, theirs], [served, theirs]]
    });
    let small = peak_memory(&lab, "cat", 1_000_000);
    for (work, filter) in [("Peak memory to print 1 GB of lines", "cat"), ("The same, as one line", "tr -d '\\n'")] {
        table.compare_once(Row::new(work, "1 MB of lines", 3.0), [peak_memory(&lab, filter, 1_000_000_000), small]);
    }

    let [theirs, built_in, served] = survivors.map(Cell::into_inner);
    println!(
        "\nOf {} background processes, Terraform's left {theirs}, and ours {built_in} and {served}.",
        2 * stops.get()
    );
    built_in + served == 0
}
