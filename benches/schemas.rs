//! The schema cache: the command beside `tofu` on the aws provider, which is configured only for a mock in a network
//! namespace of its own. Prints the table of `docs/performance.md`.

#[path = "common/mod.rs"]
mod common;
#[path = "../tests/interop/production/servers/mod.rs"]
#[allow(dead_code, unused_imports, reason = "the tests use the other servers")]
mod servers;
#[path = "../tests/support/mod.rs"]
mod support;

use std::path::Path;
use std::process::{Command, ExitCode, Stdio};
use std::thread;
use std::time::Duration;

use common::{NO_TLS, PROVHOST, Row, Table, in_turn, installed};
use serde_json::json;
use servers::{Moto, Server};
use support::Lab;

const TYPE: &str = "aws_ssm_parameter";

/// One parameter for provhost and one for `tofu`, on the same mock. Creating ours has filled the cache.
struct Twins {
    moto: Moto,
    lab: Lab,
}

impl Twins {
    fn create() -> Twins {
        let twins = Twins { moto: Moto::start(), lab: Lab::new() };
        let inputs = |name: &str| json!({"name": name, "type": "String", "value": "one-of-a-kind"});
        let project = json!({
            "terraform": {"required_providers": {"aws": {"source": "registry.terraform.io/hashicorp/aws"}}},
            "provider": {"aws": twins.moto.config()},
            "resource": {TYPE: {"it": inputs("theirs")}},
        });
        twins.lab.write("theirs/main.tf.json", project.to_string());
        twins.lab.write("ours/inputs.json", inputs("ours").to_string());
        twins.lab.write("ours/config.json", twins.moto.config().to_string());
        let files = ["--input", "inputs.json", "--config-file", "config.json", "--state", "it.json"];
        seconds(twins.provhost(&[&["create", TYPE][..], &files].concat()));
        seconds(twins.tofu(&["init", "-plugin-dir", installed("production-providers/plugins").to_str().unwrap()]));
        seconds(twins.tofu(&["apply", "-auto-approve"]));
        twins
    }

    fn provhost(&self, words: &[&str]) -> Command {
        let mut command = self.command(Path::new(PROVHOST), "ours");
        command.args(words).arg("--plugin-dir").arg(installed("production-providers/plugins"));
        command
    }

    fn tofu(&self, words: &[&str]) -> Command {
        let mut command = self.command(&installed("terraform/bin/tofu"), "theirs");
        command.args(words);
        command
    }

    fn command(&self, program: &Path, directory: &str) -> Command {
        let mut command = self.moto.command(program);
        command.current_dir(self.lab.path(directory)).env("HOME", self.lab.path(directory));
        command.env("CHECKPOINT_DISABLE", "1").stdout(Stdio::null());
        command
    }
}

fn seconds(mut command: Command) -> f64 {
    common::run(&mut command).seconds
}

/// The most resident memory, in bytes, that any one of the command's provider processes has had.
fn provider_peak_memory(mut command: Command) -> f64 {
    let mut child = command.spawn().unwrap();
    let mut peak_kib = 0;
    while child.try_wait().unwrap().is_none() {
        for process in procfs::process::all_processes().unwrap().flatten() {
            // The kernel keeps the peak, so a sample only has to come before the process ends.
            if let Ok(status) = process.status()
                && status.ppid.cast_unsigned() == child.id()
                && status.name.starts_with("terraform-prov")
            {
                peak_kib = peak_kib.max(status.vmhwm.unwrap_or(0));
            }
        }
        thread::sleep(Duration::from_millis(5));
    }
    assert!(child.wait().unwrap().success() && peak_kib > 0, "{command:?}");
    peak_kib as f64 * 1024.0
}

fn main() -> ExitCode {
    let twins = Twins::create();
    let diff = || twins.provhost(&["diff", "--state", "it.json"]);
    let plan = || twins.tofu(&["plan"]);
    let our_schema = || seconds(twins.provhost(&["schema", "tf:aws", TYPE]));
    let their_schema = || seconds(twins.tofu(&["providers", "schema", "-json"]));
    let plain_plan = || common::run(plan().envs([NO_TLS])).seconds;

    let mut table = Table::new();
    let work = "Plan one aws resource";
    table.compare_all(
        [Row::new(work, "tofu plan", 1.0 / 6.0), Row::new(work, "the same, without TLS", None)],
        |round| {
            let [ours, theirs, plain] = in_turn(round, [&|| seconds(diff()), &|| seconds(plan()), &plain_plan]);
            [[ours, theirs], [ours, plain]]
        },
    );
    table.compare(
        Row::new("The provider's peak memory in that plan", "under tofu plan", 0.6),
        [&|| provider_peak_memory(diff()), &|| provider_peak_memory(plan())],
    );
    let row = Row::new("Print the schema of one aws type", "tofu providers schema -json", 0.01);
    table.compare(row, [&our_schema, &their_schema]);
    table.exit_code()
}
