//! provhost beside Pulumi's Go host, bare grpcio, `tofu` and `pulumi`, on the same plugin binaries.
//!
//! Prints the table of `docs/performance.md`, and draws `docs/peers.svg`. With an argument, it runs only the rows
//! that have that text, and draws nothing.

mod bare;
mod crowds;
#[allow(dead_code, reason = "the other benchmarks use the rest")]
mod report;
mod worker;

use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::time::Instant;
use std::{env, fs};

use report::{ROUNDS, Row};

const IDLE: &str = env!("CARGO_BIN_EXE_idle-plugin");
const PROVHOST: &str = env!("CARGO_BIN_EXE_provhost");
/// How many items make a megabyte.
const MEGABYTE: usize = 9_260;

type Measure<'a> = Box<dyn Fn() -> f64 + 'a>;

fn installed(relative: &str) -> PathBuf {
    Path::new(&env::var_os("PROVHOST_INTEROP").expect("run this with `make bench`")).join(relative)
}

fn command(program: impl AsRef<Path>, folder: &Path) -> Command {
    let mut command = Command::new(program.as_ref());
    command.current_dir(folder).env_clear().env("PATH", "/usr/bin:/bin").env("HOME", folder).env("USER", "tester");
    command.envs(
        ["CHECKPOINT_DISABLE", "PULUMI_SKIP_UPDATE_CHECK", "PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION"]
            .map(|name| (name, "1")),
    );
    command
}

/// Its output, and how many seconds it took.
fn finish(command: &mut Command) -> (String, f64) {
    let (began, output) = (Instant::now(), command.output().unwrap());
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    (String::from_utf8(output.stdout).unwrap(), began.elapsed().as_secs_f64())
}

fn main() -> ExitCode {
    let words: Vec<String> = env::args().skip(1).filter(|word| word != "--bench").collect();
    if let [task, plugin, threads, items] = &words[..] {
        println!("{}", worker::work(task, plugin, threads.parse().unwrap(), items.parse().unwrap()));
        return ExitCode::SUCCESS;
    }
    let (temporary, mut rows) = (tempfile::tempdir().unwrap(), Vec::new());
    println!("{}", report::HEADING);
    for (work, peer, target, measures) in plan(temporary.path()) {
        if words.iter().all(|word| work.contains(word)) {
            let mut samples = [Vec::new(), Vec::new()];
            // In turn, and each first every other time.
            (0..2 * ROUNDS).map(|turn| turn.div_ceil(2) % 2).for_each(|side| samples[side].push(measures[side]()));
            samples.iter_mut().for_each(|all| all.sort_by(f64::total_cmp));
            let row = Row { work, peer, samples, target };
            println!("{}", row.line());
            rows.push(row);
        }
    }
    if words.is_empty() {
        fs::write(concat!(env!("CARGO_MANIFEST_DIR"), "/docs/peers.svg"), report::chart(&rows)).unwrap();
    }
    if rows.iter().any(Row::is_missed) { ExitCode::FAILURE } else { ExitCode::SUCCESS }
}

fn plan(folder: &Path) -> Vec<(&'static str, &'static str, Option<f64>, [Measure<'_>; 2])> {
    let (idle, notes) = (folder.join("pulumi-resource-idle"), installed("bin/pulumi-resource-notes"));
    std::os::unix::fs::symlink(IDLE, &idle).unwrap();
    let (ours, go) = (env::current_exe().unwrap(), installed("bin/bench-host"));
    let worker = |program: &Path, task: &'static str, plugin: &Path, threads: usize, items: usize| -> Measure<'_> {
        let (program, plugin, sizes) =
            (program.to_owned(), plugin.to_owned(), [threads, items].map(|size| size.to_string()));
        Box::new(move || {
            finish(command(&program, folder).arg(task).arg(&plugin).args(&sizes)).0.trim().parse().unwrap()
        })
    };
    let both = |task, plugin, threads, items| [&ours, &go].map(|host| worker(host, task, plugin, threads, items));
    let bare = |threads| ["invoke", "bare"].map(|task| worker(&ours, task, &idle, threads, 1));
    let sizes = [10 * MEGABYTE, MEGABYTE].map(|items| worker(&ours, "invoke", &idle, 1, items));

    let (plugins, tofu) = (installed("terraform/plugins").display().to_string(), installed("terraform/bin/tofu"));
    let pet = serde_json::json!({
        "terraform": {"required_providers": {"random": {"source": "registry.terraform.io/hashicorp/random"}}},
        "resource": {"random_pet": {"it": {}}},
    });
    fs::write(folder.join("main.tf.json"), pet.to_string()).unwrap();
    finish(command(&tofu, folder).args(["init", "-plugin-dir", &plugins]));
    let timed = |program: &Path, args: &[&str]| -> Measure<'_> {
        let (program, args): (_, Vec<String>) = (program.to_owned(), args.iter().map(|word| (*word).into()).collect());
        Box::new(move || {
            let _ = fs::remove_file(folder.join("terraform.tfstate"));
            finish(command(&program, folder).args(&args)).1
        })
    };
    let create = ["create", "random_pet", "--state", "terraform.tfstate", "--plugin-dir", &plugins];
    let pets = [timed(PROVHOST.as_ref(), &create), timed(&tofu, &["apply", "-auto-approve"])];
    let schemas = [
        timed(PROVHOST.as_ref(), &["schema", "./pulumi-resource-idle"]),
        timed(&installed("pulumi/bin/pulumi"), &["package", "get-schema", "./pulumi-resource-idle"]),
    ];

    const GO: &str = "the Go host";
    vec![
        ("Start, configure, call, close", GO, Some(0.5), both("cycle", &idle, 1, 1)),
        (
            "Start, configure, call, close",
            "bare grpcio",
            None,
            ["cycle", "bare-cycle"].map(|task| worker(&ours, task, &idle, 1, 1)),
        ),
        (
            "Start, configure, call, close, from a program of 1 GB",
            "a small program",
            None,
            ["large-cycle", "cycle"].map(|task| worker(&ours, task, &idle, 1, 1)),
        ),
        (
            "Start 32 plugins that take 200 ms each",
            "starting one",
            Some(1.25),
            [Box::new(|| crowds::start(32)), Box::new(|| crowds::start(1))],
        ),
        (
            "Start 32 plugins that take 200 ms each",
            "bare grpcio",
            None,
            [Box::new(|| crowds::start(32)), Box::new(|| crowds::bare_start(32))],
        ),
        ("Small invoke, 1 thread", GO, Some(1.0), both("invoke", &idle, 1, 1)),
        ("Small invoke, 1 thread", "bare grpcio", Some(1.0 / 0.85), bare(1)),
        ("Small invoke, 64 threads", GO, Some(1.0), both("invoke", &idle, 64, 1)),
        ("Small invoke, 64 threads", "bare grpcio", Some(1.0 / 0.85), bare(64)),
        (
            "Small invoke, 64 runs on a shared provider",
            "64 threads in one run",
            Some(1.1),
            ["runs", "invoke"].map(|task| worker(&ours, task, &idle, 64, 1)),
        ),
        (
            "Begin a run, call a shared provider, finish",
            "the Go host's start, call and close",
            Some(0.1),
            [worker(&ours, "job", &idle, 1, 1), worker(&go, "cycle", &idle, 1, 1)],
        ),
        ("Invoke with 1 MB", GO, Some(1.0 / 3.0), both("invoke", &idle, 1, MEGABYTE)),
        ("Invoke with 10 MB", "1 MB", Some(12.0), sizes),
        (
            "Stop 64 busy plugins while a load hangs",
            "one call to each",
            Some(2.0),
            [Box::new(crowds::stop), Box::new(crowds::round)],
        ),
        ("Peak memory with one plugin", GO, Some(0.25), both("memory", &idle, 1, 1)),
        (
            "Peak memory with one plugin",
            "bare grpcio",
            None,
            ["memory", "bare-memory"].map(|task| worker(&ours, task, &idle, 1, 1)),
        ),
        ("Memory that is not mapped from a file", GO, None, both("private-memory", &idle, 1, 1)),
        ("Create a random_pet", "tofu apply", Some(0.2), pets),
        ("Print a schema", "pulumi package get-schema", Some(0.1), schemas),
        ("Go SDK: start, configure, call, close", GO, None, both("cycle", &notes, 1, 1)),
        ("Go SDK: small invoke, 1 thread", GO, None, both("invoke", &notes, 1, 1)),
        ("Go SDK: small invoke, 64 threads", GO, None, both("invoke", &notes, 64, 1)),
        ("Go SDK: invoke with 1 MB", GO, None, both("invoke", &notes, 1, MEGABYTE)),
    ]
}
