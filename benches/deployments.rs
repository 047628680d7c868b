//! Deployments: the command beside `tofu`, each with ten steps at once. Prints the table of `docs/performance.md`.
//!
//! The words `pets`, `scale`, `memory` and `aws` on the command line choose rows. `BENCH_ROUNDS` sets the rounds, and
//! `BENCH_TOFU_SECONDS` how long `tofu` may work on 10,000 resources. The aws provider is configured only for a mock in
//! a network namespace of its own.

#[path = "peers/report.rs"]
#[allow(dead_code, reason = "the chart is the other benchmark's")]
mod report;
#[path = "../tests/interop/production/servers/mod.rs"]
#[allow(dead_code, unused_imports, reason = "the tests use the other servers")]
mod servers;
#[path = "../tests/support/mod.rs"]
mod support;

use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};
use std::time::{Duration, Instant};
use std::{env, thread};

use report::Row;
use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::{Value as Json, json};
use servers::{Moto, Server};
use support::{Lab, Running};

const GROUPS: [&str; 4] = ["pets", "scale", "memory", "aws"];
const PARAMETERS: usize = 200;
const FLAT: usize = 1;

fn installed(relative: &str) -> PathBuf {
    Path::new(&env::var_os("PROVHOST_INTEROP").expect("run this with `make bench`")).join(relative)
}

fn setting(variable: &str, default: u64) -> u64 {
    let Ok(text) = env::var(variable) else { return default };
    text.parse().ok().filter(|number| *number > 0).unwrap_or_else(|| panic!("{variable} must be a positive number"))
}

#[derive(Clone, Copy, PartialEq)]
enum Tool {
    Provhost,
    Tofu,
}

/// What one command took.
struct Usage {
    seconds: f64,
    /// The most resident memory of the command's own process, without its providers.
    peak_bytes: f64,
    was_cut_off: bool,
}

/// A directory with the declarations for one tool.
struct Project<'a> {
    tool: Tool,
    lab: Lab,
    plugins: PathBuf,
    moto: Option<&'a Moto>,
}

impl<'a> Project<'a> {
    /// Each pet refers to the one before it, unless it is the first of its chain.
    fn pets(tool: Tool, count: usize, chain_length: usize) -> Project<'a> {
        let prefix = if tool == Tool::Tofu { "random_pet." } else { "" };
        let inputs = (0..count).map(|index| match index % chain_length {
            0 => json!({"length": 2}),
            _ => json!({"length": 2, "keepers": {"previous": format!("${{{prefix}r{}.id}}", index - 1)}}),
        });
        let project = Project { tool, lab: Lab::new(), plugins: installed("terraform/plugins"), moto: None };
        project.declare("random", &json!({}), "random_pet", inputs);
        project
    }

    fn parameters(tool: Tool, moto: &'a Moto) -> Project<'a> {
        let inputs = (0..PARAMETERS)
            .map(|index| json!({"name": format!("r{index}"), "type": "String", "value": format!("value-of-r{index}")}));
        let plugins = installed("production-providers/plugins");
        let project = Project { tool, lab: Lab::new(), plugins, moto: Some(moto) };
        project.declare("aws", &moto.config(), "aws_ssm_parameter", inputs);
        project
    }

    /// Writes the declarations. Then `tofu` is initialized, and provhost fills its schema cache.
    fn declare(&self, provider: &str, config: &Json, resource_type: &str, inputs: impl Iterator<Item = Json>) {
        let named = inputs.enumerate().map(|(index, inputs)| (format!("r{index}"), inputs));
        if self.tool == Tool::Tofu {
            let source = format!("registry.terraform.io/hashicorp/{provider}");
            let file = json!({
                "terraform": {"required_providers": {provider: {"source": source}}},
                "provider": {provider: config},
                "resource": {resource_type: Json::from_iter(named)},
            });
            self.lab.write("main.tf.json", format!("{file:#}"));
            self.run(&format!("init -plugin-dir={}", self.plugins.display()), Duration::MAX);
            return;
        }
        let resources =
            named.map(|(name, inputs)| (name, json!({"type": resource_type, "provider": provider, "inputs": inputs})));
        let file = json!({
            "version": 1,
            "providers": {provider: {"plugin": format!("tf:{provider}"), "config": config}},
            "resources": Json::from_iter(resources),
        });
        self.lab.write("main.yaml", format!("{file:#}"));
        self.run(&format!("schema tf:{provider} {resource_type}"), Duration::MAX);
    }

    /// Applies from an empty state.
    fn apply(&self, time_limit: Duration) -> Usage {
        let _ = fs::remove_dir_all(self.lab.path("state"));
        fs::create_dir(self.lab.path("state")).unwrap();
        let words = match self.tool {
            Tool::Provhost => "apply main.yaml --state state/main.db --yes --parallel 10",
            Tool::Tofu => "apply -state=state/main.tfstate -auto-approve -parallelism=10",
        };
        self.run(words, time_limit)
    }

    /// Returns the seconds of an apply, and of a plan after it. That plan fails if it finds a change.
    fn apply_and_plan(&self) -> [f64; 2] {
        let plan = match self.tool {
            Tool::Provhost => "plan main.yaml --state state/main.db --exit-code",
            Tool::Tofu => "plan -state=state/main.tfstate -detailed-exitcode -parallelism=10",
        };
        [self.apply(Duration::MAX).seconds, self.run(plan, Duration::MAX).seconds]
    }

    fn command(&self, words: &str) -> Command {
        let program = match self.tool {
            Tool::Provhost => env!("CARGO_BIN_EXE_provhost").into(),
            Tool::Tofu => installed("terraform/bin/tofu"),
        };
        let mut command = match self.moto {
            Some(moto) => moto.command(&program),
            None => servers::command(program),
        };
        command.args(words.split(' ')).current_dir(self.lab.path("")).envs(self.lab.environment());
        if self.tool == Tool::Provhost {
            command.arg("--plugin-dir").arg(&self.plugins);
        }
        command.env("HOME", self.lab.path("")).env("CHECKPOINT_DISABLE", "1");
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(File::create(self.lab.path("stderr")).unwrap());
        command
    }

    fn run(&self, words: &str, time_limit: Duration) -> Usage {
        let mut command = self.command(words);
        let began = Instant::now();
        let mut child = command.process_group(0).spawn().unwrap();
        let process = procfs::process::Process::new(child.id().cast_signed()).unwrap();
        let mut peak_kib = 0;
        let mut was_cut_off = false;
        while !was_cut_off && child.try_wait().unwrap().is_none() {
            // The kernel keeps the peak, so a sample only has to come before the process ends.
            peak_kib = peak_kib.max(process.status().ok().and_then(|status| status.vmhwm).unwrap_or(0));
            thread::sleep(Duration::from_millis(5));
            was_cut_off = began.elapsed() > time_limit;
        }
        let seconds = began.elapsed().as_secs_f64();
        if was_cut_off {
            kill_process_group(Pid::from_child(&child), Signal::KILL).unwrap();
        }
        assert!(child.wait().unwrap().success() || was_cut_off, "{command:?}: {}", self.lab.read("stderr"));
        Usage { seconds, peak_bytes: peak_kib as f64 * 1024.0, was_cut_off }
    }
}

/// Lets the sides take turns. Returns the sorted samples of each side, for its apply and for its plan.
fn take_turns<const N: usize>(sides: [&dyn Fn() -> [f64; 2]; N]) -> [[Vec<f64>; 2]; N] {
    let mut samples = sides.map(|_| [Vec::new(), Vec::new()]);
    for round in 0..setting("BENCH_ROUNDS", 3) as usize {
        for turn in 0..N {
            let side = (round + turn) % N;
            for (all, sample) in samples[side].iter_mut().zip(sides[side]()) {
                all.push(sample);
                all.sort_by(f64::total_cmp);
            }
        }
    }
    samples
}

/// Prints a row, and returns whether it meets its target.
fn print_row(work: &'static str, peer: &'static str, target: f64, samples: [&[f64]; 2]) -> bool {
    let row = Row { work, peer, samples: samples.map(Vec::from), target: Some(target) };
    println!("{}", row.line());
    !row.is_missed()
}

fn pets() -> Vec<bool> {
    let [ours, theirs] = [Tool::Provhost, Tool::Tofu].map(|tool| Project::pets(tool, 1000, FLAT));
    let [ours, theirs] = take_turns([&|| ours.apply_and_plan(), &|| theirs.apply_and_plan()]);
    vec![
        print_row("Apply 1,000 random_pet", "tofu apply", 0.2, [&ours[0], &theirs[0]]),
        print_row("Plan them again, with no change", "tofu plan", 0.2, [&ours[1], &theirs[1]]),
    ]
}

fn scale() -> Vec<bool> {
    let shapes = [
        (FLAT, ["Apply 10,000, flat", "Plan 10,000, flat"]),
        (100, ["Apply 10,000, as chains of 100", "Plan 10,000, as chains of 100"]),
    ];
    let mut verdicts = Vec::new();
    for (chain_length, works) in shapes {
        let [large, small] = [10_000, 1000].map(|count| Project::pets(Tool::Provhost, count, chain_length));
        let [large, small] = take_turns([&|| large.apply_and_plan(), &|| small.apply_and_plan()]);
        for (index, work) in works.into_iter().enumerate() {
            verdicts.push(print_row(work, "1,000", 11.0, [&large[index], &small[index]]));
        }
    }
    verdicts
}

/// Each is measured once. If `tofu` is cut off, its peak would have been at least what the row says.
fn memory() -> Vec<bool> {
    let time_limit = Duration::from_secs(setting("BENCH_TOFU_SECONDS", 60));
    let shapes = [(FLAT, "Peak memory to apply 10,000, flat"), (100, "Peak memory to apply 10,000, as chains of 100")];
    let mut verdicts = Vec::new();
    for (chain_length, work) in shapes {
        let ours = Project::pets(Tool::Provhost, 10_000, chain_length).apply(Duration::MAX);
        let theirs = Project::pets(Tool::Tofu, 10_000, chain_length).apply(time_limit);
        let peer = if theirs.was_cut_off { "tofu apply, until it was cut off" } else { "tofu apply" };
        verdicts.push(print_row(work, peer, 0.25, [&[ours.peak_bytes], &[theirs.peak_bytes]]));
    }
    verdicts
}

/// A command has to meet one of its two targets, since no host can be faster than the mock.
fn aws() -> Vec<bool> {
    let moto = Moto::start();
    // The mock loads a service at its first request.
    moto.call("sts", "get_caller_identity", &json!({})).unwrap();
    moto.call("ssm", "describe_parameters", &json!({})).unwrap();
    let and_clear = |seconds: [f64; 2]| {
        let names: Vec<String> = (0..PARAMETERS).map(|index| format!("r{index}")).collect();
        for names in names.chunks(10) {
            let answer = moto.call("ssm", "delete_parameters", &json!({"Names": names})).unwrap();
            assert_eq!(answer["DeletedParameters"], json!(names));
        }
        seconds
    };
    let directly = |work: &str| {
        let mut python = moto.command(&installed("moto/bin/python"));
        python.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/benches/moto_floor.py")).arg(work).arg(PARAMETERS.to_string());
        Running::start(&mut python, "").finish().json().as_f64().unwrap()
    };
    let [ours, theirs] = [Tool::Provhost, Tool::Tofu].map(|tool| Project::parameters(tool, &moto));
    let [ours, theirs, floor] =
        take_turns([&|| and_clear(ours.apply_and_plan()), &|| and_clear(theirs.apply_and_plan()), &|| {
            and_clear(["apply", "plan"].map(directly))
        }]);

    let mut verdicts = Vec::new();
    let commands = [("Apply 200 aws parameters", "tofu apply"), ("Plan those parameters again", "tofu plan")];
    for (index, (work, peer)) in commands.into_iter().enumerate() {
        let beats_tofu = print_row(work, peer, 1.0 / 3.0, [&ours[index], &theirs[index]]);
        let is_near_floor = print_row(work, "the same requests, sent directly", 1.15, [&ours[index], &floor[index]]);
        verdicts.push(beats_tofu || is_near_floor);
    }
    verdicts
}

fn main() -> ExitCode {
    let words: Vec<String> = env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    assert!(words.iter().all(|word| GROUPS.contains(&word.as_str())), "choose rows from {GROUPS:?}");
    println!("{}", report::HEADING);
    let mut verdicts = Vec::new();
    for (name, measure) in GROUPS.into_iter().zip([pets, scale, memory, aws]) {
        if words.is_empty() || words.iter().any(|word| word == name) {
            verdicts.extend(measure());
        }
    }
    if verdicts.contains(&false) { ExitCode::FAILURE } else { ExitCode::SUCCESS }
}
