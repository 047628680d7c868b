//! `test`, `fuzz` and `compat` beside `tofu`. The aws provider is only asked for its schema, and is never configured.

mod common;

use std::fs;
use std::path::Path;
use std::process::{Command, ExitCode};

use common::{NO_TLS, PROVHOST, Row, Table, in_turn, installed, is_chosen, run};
use serde_json::json;
use tempfile::TempDir;

const TEST_CASES: usize = 50;
const FUZZ_CASES: usize = 1000;

/// A directory in which both programs run, and whose providers come from one installation.
struct Project {
    directory: TempDir,
    installation: &'static str,
}

impl Project {
    fn new(installation: &'static str) -> Project {
        Project { directory: TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap(), installation }
    }

    fn write(&self, relative: &str, contents: impl ToString) {
        let path = self.directory.path().join(relative);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents.to_string()).unwrap();
    }

    /// Writes a module that uses one provider, and initializes `tofu` with it.
    fn initialize(&self, provider: &str, body: &str) {
        let source = format!("registry.terraform.io/hashicorp/{provider}");
        let requirement = json!({"terraform": {"required_providers": {provider: {"source": source}}}});
        self.write("providers.tf.json", requirement);
        self.write("main.tf", body);
        run(self.tofu("init -plugin-dir").arg(installed(self.installation).join("plugins")));
    }

    fn provhost(&self, words: &str) -> Command {
        let mut command = self.command(Path::new(PROVHOST), words);
        command.arg("--plugin-dir").arg(installed(self.installation).join("plugins"));
        command
    }

    fn tofu(&self, words: &str) -> Command {
        self.command(&installed("terraform/bin/tofu"), words)
    }

    fn command(&self, program: &Path, words: &str) -> Command {
        let mut command = Command::new(program);
        command.args(words.split(' ')).current_dir(&self.directory).env_clear();
        command.env("PATH", "/usr/bin:/bin").env("HOME", self.directory.path()).env("CHECKPOINT_DISABLE", "1");
        command
    }
}

/// Each case creates a `time_offset`, updates it in place, checks its day after both, and deletes it.
fn test_suite(table: &mut Table) {
    let project = Project::new("terraform");
    let base = "2030-01-01T00:00:00Z";
    for number in 0..TEST_CASES {
        let [first, second] = [number % 14, number % 14 + 14];
        let steps = json!([
            {
                "create": "time_offset", "as": "it", "inputs": {"base_rfc3339": base, "offset_days": first},
                "expect": {"outputs": {"day": first + 1}},
            },
            {"update": "it", "inputs": {"offset_days": second}, "expect": {"outputs": {"day": second + 1}}},
            {"delete": "it"},
        ]);
        project.write(&format!("scenarios/case{number}.yaml"), json!({"steps": steps}));
        let step = |name: &str, days: usize| {
            let check = format!("condition = time_offset.it.day == {}\nerror_message = \"Wrong day.\"", days + 1);
            format!("run \"{name}\" {{\nvariables {{ days = {days} }}\nassert {{\n{check}\n}}\n}}\n")
        };
        project.write(&format!("tests/case{number}.tftest.hcl"), step("create", first) + &step("update", second));
    }
    let resource = format!("resource \"time_offset\" \"it\" {{\nbase_rfc3339 = {base:?}\noffset_days = var.days\n}}");
    project.initialize("time", &format!("variable \"days\" {{}}\n{resource}"));

    let work = format!("{TEST_CASES} cases of create, update and delete");
    let rows = [
        Row::new(&work, "tofu test", 0.05),
        Row::new(&work, "the same, without TLS", None),
        Row::new("Those cases with `--isolate`", "tofu test", None),
    ];
    table.compare_all(rows, |round| {
        let [ours, theirs, plain, isolated] = in_turn(
            round,
            [
                &|| run(&mut project.provhost("test scenarios")).seconds,
                &|| run(&mut project.tofu("test")).seconds,
                &|| run(project.tofu("test").envs([NO_TLS])).seconds,
                &|| run(&mut project.provhost("test scenarios --isolate")).seconds,
            ],
        );
        [[ours, theirs], [ours, plain], [isolated, theirs]]
    });
}

fn fuzz(table: &mut Table) {
    let project = Project::new("terraform");
    let fuzz = format!("fuzz random_password length=16 --seed 1 --cases {FUZZ_CASES}");
    let plans = format!("bench random_password length=16 --operation plan --concurrency 4 --calls {FUZZ_CASES}");
    let plans = plans + " --starts 1 --duration 600";
    let each = |words: &str| run(&mut project.provhost(words)).seconds / FUZZ_CASES as f64;
    // A case may be planned more than once: with an unknown input, or to see that its plan is repeatable.
    let trace = project.provhost(&format!("{fuzz} --trace")).output().unwrap().stderr;
    let plans_per_case =
        String::from_utf8_lossy(&trace).matches("PlanResourceChange").count() as f64 / FUZZ_CASES as f64;
    let row = Row::new("A case of `fuzz random_password`", "as many validations and plans, from `bench`", 1.2);
    table.compare(row, [&|| each(&fuzz), &|| each(&plans) * plans_per_case]);
}

fn compat(table: &mut Table) {
    let project = Project::new("production-providers");
    project.initialize("aws", "");
    let compat = || {
        // Without `--ignore`, the breaking changes would make the command fail.
        let mut command = project.provhost("compat tf:aws@5.100.0 tf:aws@6.46.0 --ignore *");
        run(command.arg("--plugin-dir").arg(installed("aws-5/plugins"))).seconds
    };
    // This fills the schema cache.
    compat();
    let row = Row::new("`compat` of aws 5.100 and 6.46", "tofu providers schema -json, of one", 1.0);
    table.compare(row, [&compat, &|| run(&mut project.tofu("providers schema -json")).seconds]);
}

fn main() -> ExitCode {
    let mut table = Table::new();
    for (name, measure) in [("test", test_suite as fn(&mut Table)), ("fuzz", fuzz), ("compat", compat)] {
        if is_chosen(name) {
            measure(&mut table);
        }
    }
    table.exit_code()
}
