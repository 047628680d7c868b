//! How fast a stopped `local-exec` returns and what it leaves running, beside Terraform's own; and how much
//! memory a command with a gigabyte of output takes.

#[path = "common/mod.rs"]
mod common;
#[path = "../tests/support/mod.rs"]
mod support;

use std::cell::Cell;
use std::io::Read;
use std::process::{Command, ExitCode, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use common::{PROVHOST, Row, Table, in_turn, installed};
use provhost::{Host, Kind, PluginSpec, props};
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

fn main() -> ExitCode {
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

    let mut table = Table::new();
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
    if built_in + served == 0 { table.exit_code() } else { ExitCode::FAILURE }
}
