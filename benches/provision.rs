//! How fast a stopped `local-exec` returns and what it leaves running, beside Terraform's own; and how much
//! memory a command with a gigabyte of output takes.
//!
//! The cases alternate within one run, and each time is a median.

#[path = "../tests/support/mod.rs"]
mod support;

use std::io::Read;
use std::path::Path;
use std::process::{Command, ExitCode, Stdio};
use std::time::{Duration, Instant};
use std::{fs, thread};

use provhost::{Host, Kind, PluginSpec, props};
use support::{Lab, is_alive};

const PROVHOST: &str = env!("CARGO_BIN_EXE_provhost");
const ROUNDS: usize = 31;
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

/// The command's peak resident memory, in MB, once it has passed on this many bytes of output.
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
    let status = fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap();
    let _ = (child.kill(), child.wait());
    let kilobytes =
        status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.trim().strip_suffix(" kB")?.parse::<f64>().ok());
    kilobytes.unwrap() * 1024.0 / 1e6
}

fn main() -> ExitCode {
    let terraform = Path::new(&std::env::var_os("PROVHOST_INTEROP").expect("run this with `make bench`"))
        .join("terraform/bin/terraform");
    let cases = [
        (
            "Terraform 0.13.7's plugin",
            PluginSpec::command("theirs", terraform, ["internal-plugin", "provisioner", "local-exec"]),
        ),
        ("ours as a plugin", PluginSpec::command("ours", PROVHOST, ["serve", "local-exec"])),
        ("ours in process", PluginSpec::new(Kind::Provisioner, "local-exec")),
    ];
    let lab = Lab::new();
    let host = lab.builder().env("CHECKPOINT_DISABLE", "1").env("HOME", lab.path("")).build().unwrap();
    let rounds: Vec<_> = (0..ROUNDS).map(|_| cases.each_ref().map(|(_, spec)| stop_once(&host, spec))).collect();
    let (mut theirs, mut met) = (None, true);
    for (index, (name, _)) in cases.iter().enumerate() {
        let mut times: Vec<_> = rounds.iter().map(|round| round[index].0).collect();
        times.sort();
        let (median, survivors) = (times[ROUNDS / 2], rounds.iter().map(|round| round[index].1).sum::<usize>());
        let ratio = median.div_duration_f64(*theirs.get_or_insert(median));
        println!(
            "{name:>26}: {median:.2?} ({:.2?} to {:.2?}), ratio {ratio:.2}, {survivors} of {} survive",
            times[0],
            times[ROUNDS - 1],
            2 * ROUNDS
        );
        // The time is a target for the built-in one, which is what a host runs.
        met &= (index == 0 || survivors == 0) && (index != 2 || ratio <= 1.0);
    }

    let small = peak_memory(&lab, "cat", 1_000_000);
    println!("{:>26}: {small:.1} MB", "1 MB of lines");
    for (name, filter) in [("1 GB of lines", "cat"), ("1 GB as one line", "tr -d '\\n'")] {
        let peak = peak_memory(&lab, filter, 1_000_000_000);
        println!("{name:>26}: {peak:.1} MB, ratio {:.2}", peak / small);
        met &= peak < 50.0;
    }
    if met { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
