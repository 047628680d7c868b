//! Deployments: the command beside `tofu`, each with ten steps at once. Prints the table of `docs/performance.md`.
//!
//! The words `pets`, `scale`, `memory`, `aws` and `chart` on the command line choose rows. `BENCH_TOFU_SECONDS` sets how
//! long `tofu` may work on 10,000 resources. The aws provider is configured only for a mock in a network namespace of
//! its own.

#[path = "common/mod.rs"]
mod common;
#[path = "../tests/interop/production/servers/mod.rs"]
#[allow(dead_code, unused_imports, reason = "the tests use the other servers")]
mod servers;
#[path = "../tests/support/mod.rs"]
mod support;

use std::fs;
use std::path::PathBuf;
use std::process::{Command, ExitCode};
use std::time::Duration;

use common::charts::{self, Series};
use common::{NO_TLS, PROVHOST, Row, Table, Usage, in_turn, installed, is_chosen, median, setting};
use serde_json::{Value as Json, json};
use servers::{Moto, Server};
use support::{Lab, Running};

const PARAMETERS: usize = 200;
const FLAT: usize = 1;
const WITHOUT_TLS: &str = "the same, without TLS";

#[derive(Clone, Copy, PartialEq)]
enum Tool {
    Provhost,
    Tofu,
    TofuWithoutTls,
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
        let prefix = if tool == Tool::Provhost { "" } else { "random_pet." };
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
        if self.tool != Tool::Provhost {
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
            _ => "apply -state=state/main.tfstate -auto-approve -parallelism=10",
        };
        self.run(words, time_limit)
    }

    /// Returns the seconds of an apply, and of a plan after it. That plan fails if it finds a change.
    fn apply_and_plan(&self) -> [f64; 2] {
        let plan = match self.tool {
            Tool::Provhost => "plan main.yaml --state state/main.db --exit-code",
            _ => "plan -state=state/main.tfstate -detailed-exitcode -parallelism=10",
        };
        [self.apply(Duration::MAX).seconds, self.run(plan, Duration::MAX).seconds]
    }

    fn command(&self, words: &str) -> Command {
        let program = match self.tool {
            Tool::Provhost => PROVHOST.into(),
            _ => installed("terraform/bin/tofu"),
        };
        let mut command = match self.moto {
            Some(moto) => moto.command(&program),
            None => servers::command(program),
        };
        command.args(words.split(' ')).current_dir(self.lab.path("")).envs(self.lab.environment());
        match self.tool {
            Tool::Provhost => command.arg("--plugin-dir").arg(&self.plugins),
            Tool::Tofu => command.env("CHECKPOINT_DISABLE", "1"),
            Tool::TofuWithoutTls => command.env("CHECKPOINT_DISABLE", "1").envs([NO_TLS]),
        };
        command.env("HOME", self.lab.path(""));
        command
    }

    fn run(&self, words: &str, time_limit: Duration) -> Usage {
        common::run_for(&mut self.command(words), time_limit)
    }
}

const TOOLS: [Tool; 3] = [Tool::Provhost, Tool::Tofu, Tool::TofuWithoutTls];

fn pets(table: &mut Table) {
    let [ours, theirs, plain] = TOOLS.map(|tool| Project::pets(tool, 1000, FLAT));
    let [apply, plan] = ["Apply 1,000 random_pet", "Plan them again, with no change"];
    let rows = [
        Row::new(apply, "tofu apply", 0.2),
        Row::new(apply, WITHOUT_TLS, None),
        Row::new(plan, "tofu plan", 0.2),
        Row::new(plan, WITHOUT_TLS, None),
    ];
    table.compare_all(rows, |round| {
        let [ours, theirs, plain] =
            in_turn(round, [&|| ours.apply_and_plan(), &|| theirs.apply_and_plan(), &|| plain.apply_and_plan()]);
        [[ours[0], theirs[0]], [ours[0], plain[0]], [ours[1], theirs[1]], [ours[1], plain[1]]]
    });
}

fn scale(table: &mut Table) {
    for (chain_length, shape) in [(FLAT, "flat"), (100, "as chains of 100")] {
        let [large, small] = [10_000, 1000].map(|count| Project::pets(Tool::Provhost, count, chain_length));
        let rows = ["Apply", "Plan"].map(|verb| Row::new(&format!("{verb} 10,000, {shape}"), "1,000", 11.0));
        table.compare_all(rows, |round| {
            let [large, small] = in_turn(round, [&|| large.apply_and_plan(), &|| small.apply_and_plan()]);
            [[large[0], small[0]], [large[1], small[1]]]
        });
    }
}

/// If `tofu` is cut off, its peak would have been at least what the row says.
fn memory(table: &mut Table) {
    let time_limit = Duration::from_secs(setting("BENCH_TOFU_SECONDS", 60) as u64);
    for (chain_length, shape) in [(FLAT, "flat"), (100, "as chains of 100")] {
        let ours = Project::pets(Tool::Provhost, 10_000, chain_length).apply(Duration::MAX);
        let theirs = Project::pets(Tool::Tofu, 10_000, chain_length).apply(time_limit);
        let baseline = if theirs.was_cut_off { "tofu apply, until it was cut off" } else { "tofu apply" };
        let row = Row::new(&format!("Peak memory to apply 10,000, {shape}"), baseline, 0.25);
        table.compare_once(row, [ours.peak_bytes, theirs.peak_bytes]);
    }
}

/// Each point is the median of three applies.
fn chart() {
    let mut lines = ["provhost", "tofu", "tofu without TLS"].map(|name| Series { name, points: Vec::new() });
    for count in [1, 10, 100, 300, 1000, 2000] {
        let projects = TOOLS.map(|tool| Project::pets(tool, count, FLAT));
        let rounds = [(); 3].map(|()| projects.each_ref().map(|project| project.apply(Duration::MAX).seconds));
        for (index, line) in lines.iter_mut().enumerate() {
            line.points.push((count, median(rounds.map(|round| round[index]))));
        }
    }
    charts::draw_growth("resources.svg", "The time to create random_pet resources", &lines);
}

/// The rows beside the mock alone show the floor, since no host can be faster than that.
fn aws(table: &mut Table) {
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
    let [apply, plan] = ["Apply 200 aws parameters", "Plan those parameters again"];
    let floor = "the same requests, sent directly";
    let rows = [
        Row::new(apply, "tofu apply", 1.0 / 3.0),
        Row::new(apply, floor, None),
        Row::new(plan, "tofu plan", 1.0 / 3.0),
        Row::new(plan, floor, None),
    ];
    table.compare_all(rows, |round| {
        let sides: [&dyn Fn() -> [f64; 2]; 3] =
            [&|| and_clear(ours.apply_and_plan()), &|| and_clear(theirs.apply_and_plan()), &|| {
                and_clear(["apply", "plan"].map(directly))
            }];
        let [ours, theirs, floor] = in_turn(round, sides);
        [[ours[0], theirs[0]], [ours[0], floor[0]], [ours[1], theirs[1]], [ours[1], floor[1]]]
    });
}

fn main() -> ExitCode {
    let mut table = Table::new();
    for (name, measure) in ["pets", "aws", "scale", "memory"].into_iter().zip([pets, aws, scale, memory]) {
        if is_chosen(name) {
            measure(&mut table);
        }
    }
    if is_chosen("chart") {
        chart();
    }
    table.exit_code()
}
