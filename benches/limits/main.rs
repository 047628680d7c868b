//! The command on input that is close to each limit of size, and on a quarter of that, under a memory cap.
//!
//! Words on the command line choose the rows whose name has one of them.

mod cases;
#[path = "../common/mod.rs"]
mod common;

use std::path::Path;
use std::process::{Command, ExitCode};

use cases::{CASES, Case};
use common::{PROVHOST, Usage, figure, installed, is_chosen, setting};
use tempfile::TempDir;

const CAP_IN_GIB: usize = 4;
/// Four times the input may take this many times as long. Much of the time goes to the kernel's fresh pages, whose cost
/// is not linear.
const MOST_TIME_GROWTH: f64 = 8.0;
const MOST_MEMORY_GROWTH: f64 = 5.0;

/// Runs a case's command in an empty directory, whose parent has the input.
fn measure(case: &Case, input: &Path) -> Usage {
    let home = TempDir::new_in(input).unwrap();
    let mut command = Command::new("sh");
    command.args(["-c", &format!(r#"ulimit -d {}; exec "$@""#, CAP_IN_GIB << 20), "sh", PROVHOST]);
    command.args(case.command.replace("HOME", &home.path().to_string_lossy()).split(' '));
    command.args(["--plugin-dir", "plugins", "--plugin-dir"]).arg(installed("terraform/plugins"));
    command.current_dir(input).env_clear().env("HOME", home.path());
    common::run(command.env("PULUMI_BACKEND_URL", "file://.").env("TF_CLI_CONFIG_FILE", "cli.tfrc"))
}

/// Returns a directory that has a case's input, of this many parts.
fn prepare(case: &Case, parts: usize) -> TempDir {
    let directory = TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let plugins = directory.path().join("plugins");
    std::fs::create_dir(&plugins).unwrap();
    std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_idle-plugin"), plugins.join("pulumi-resource-idle")).unwrap();
    std::fs::write(directory.path().join("cli.tfrc"), "").unwrap();
    (case.write)(directory.path(), parts);
    common::run(Command::new("sync").arg("--file-system").arg(directory.path()));
    directory
}

fn main() -> ExitCode {
    let mut is_met = true;
    println!("| Input | Time | Its growth | Peak memory | Its growth |\n|---|---|---|---|---|");
    for case in CASES.iter().filter(|case| is_chosen(case.name)) {
        let inputs = [case.parts, case.parts / 4].map(|parts| prepare(case, parts));
        let mut samples: [Vec<Usage>; 2] = Default::default();
        for _ in 0..setting("BENCH_ROUNDS", 3) {
            for (samples, input) in samples.iter_mut().zip(&inputs) {
                samples.push(measure(case, input.path()));
            }
        }
        let [whole, quarter] = samples.map(|samples| Usage::typical(&samples));
        let time_growth = whole.seconds / quarter.seconds;
        let memory_growth = whole.peak_bytes / quarter.peak_bytes;
        let is_linear = time_growth <= MOST_TIME_GROWTH && memory_growth <= MOST_MEMORY_GROWTH;
        println!(
            "| {}{} | {} | {time_growth:.1} | {} | {memory_growth:.1} |",
            case.name,
            if is_linear { "" } else { ", **missed**" },
            figure(whole.seconds),
            figure(whole.peak_bytes),
        );
        is_met &= is_linear;
    }
    if is_met { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
