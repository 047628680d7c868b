//! Refresh, plan and apply: the command beside `tofu` on the same providers, and how the cost grows with a resource's
//! size. Prints the table of `docs/performance.md`.

#[path = "peers/report.rs"]
#[allow(dead_code, reason = "the chart is the other benchmark's")]
mod report;

use std::cell::Cell;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::time::Instant;
use std::{env, fs};

use provhost::provider::{CreateRequest, Provider};
use provhost::{Config, Context, Host, Resource, Value, props};
use report::{Row, measure};
use serde_json::{Value as Json, json};
use tempfile::TempDir;

const APPLY: &[&str] = &["apply", "-auto-approve"];
const UUID: &str = "5b2f6a0e-3c1d-4e8f-9a7b-0c1d2e3f4a5b";

fn installed(relative: &str) -> PathBuf {
    Path::new(&env::var_os("PROVHOST_INTEROP").expect("run this with `make bench`")).join(relative)
}

/// One resource, which provhost and `tofu` each manage in a folder of their own.
struct Twins {
    ours: TempDir,
    theirs: TempDir,
    token: &'static str,
    /// The inputs of each revision.
    inputs: Box<dyn Fn(usize) -> Json>,
    revision: Cell<usize>,
}

impl Twins {
    fn create(token: &'static str, inputs: impl Fn(usize) -> Json + 'static) -> Twins {
        let twins = Twins {
            ours: TempDir::new().unwrap(),
            theirs: TempDir::new().unwrap(),
            token,
            inputs: Box::new(inputs),
            revision: Cell::new(0),
        };
        twins.write_inputs();
        twins.provhost(&["create", token]);
        twins.tofu(&["init", "-plugin-dir", installed("terraform/plugins").to_str().unwrap()]);
        twins.tofu(APPLY);
        twins
    }

    fn write_inputs(&self) {
        let inputs = (self.inputs)(self.revision.get());
        let provider = self.token.split('_').next().unwrap();
        let project = json!({
            "terraform": {"required_providers": {provider: {"source": format!("registry.terraform.io/hashicorp/{provider}")}}},
            "resource": {self.token: {"it": inputs}},
        });
        fs::write(self.ours.path().join("inputs.json"), inputs.to_string()).unwrap();
        fs::write(self.theirs.path().join("main.tf.json"), project.to_string()).unwrap();
    }

    /// Gives both sides inputs that neither has seen.
    fn edit(&self) -> &Twins {
        self.revision.set(self.revision.get() + 1);
        self.write_inputs();
        self
    }

    fn import_ours(&self) -> f64 {
        fs::remove_file(self.ours.path().join("it.json")).unwrap();
        self.provhost(&["import", self.token, UUID])
    }

    fn import_theirs(&self) -> f64 {
        fs::remove_file(self.theirs.path().join("terraform.tfstate")).unwrap();
        self.tofu(&["import", &format!("{}.it", self.token), UUID])
    }

    fn delete_ours(&self) -> f64 {
        let time = self.provhost(&["delete"]);
        self.provhost(&["create", self.token]);
        time
    }

    fn delete_theirs(&self) -> f64 {
        let time = self.tofu(&["destroy", "-auto-approve"]);
        self.tofu(APPLY);
        time
    }

    fn provhost(&self, words: &[&str]) -> f64 {
        let mut command = Command::new(env!("CARGO_BIN_EXE_provhost"));
        command.args(words);
        if matches!(words[0], "create" | "diff" | "update") {
            command.args(["--input", "inputs.json"]);
        }
        command.args(["--state", "it.json", "--text", "--plugin-dir"]);
        seconds(command.arg(installed("terraform/plugins")), self.ours.path())
    }

    fn tofu(&self, words: &[&str]) -> f64 {
        seconds(Command::new(installed("terraform/bin/tofu")).args(words), self.theirs.path())
    }
}

fn seconds(command: &mut Command, folder: &Path) -> f64 {
    command.current_dir(folder).env_clear().env("HOME", folder).env("CHECKPOINT_DISABLE", "1");
    let began = Instant::now();
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    began.elapsed().as_secs_f64()
}

fn triggers(count: usize) -> impl Fn(usize) -> Json {
    move |revision| json!({"triggers": Json::from_iter((0..count).map(|key| (format!("key-{key}"), format!("{revision}"))))})
}

/// A provider that does no work, so that only the host's is measured.
struct Echo;

impl Provider for Echo {
    fn create(&self, _: &Context, request: &CreateRequest) -> provhost::Result<Resource> {
        Ok(Resource::new(&request.urn, "it", request.inputs.clone()))
    }

    fn read(&self, _: &Context, resource: &Resource) -> provhost::Result<Option<Resource>> {
        Ok(Some(resource.clone()))
    }
}

/// The time that the library takes to plan and print a list of blocks, of which the first is new and every other changed.
fn plan_in_process(count: usize) -> f64 {
    let block = |index: usize, port: usize| Value::from(props! { "name": format!("rule-{index}"), "port": port });
    let old: Vec<Value> = (1..count).map(|index| block(index, 80)).collect();
    let new: Vec<Value> = (0..count).map(|index| block(index, 80 + index % 2)).collect();
    let host = Host::builder().provider("echo", || Echo).build().unwrap();
    let run = host.begin().unwrap();
    let echo = host.provider(&run, "echo", Config::default()).unwrap();
    let resource = echo.create(&run, "echo:index:Thing", props! { "rules": old }).unwrap();

    let began = Instant::now();
    let text = echo.plan(&run, &resource.urn, Some(&resource), props! { "rules": new }).unwrap().to_string();
    assert!(text.lines().count() > count / 2);
    began.elapsed().as_secs_f64()
}

fn main() -> ExitCode {
    let file = Twins::create("local_file", |revision| json!({"filename": "note", "content": format!("{revision}")}));
    let offset = Twins::create("time_offset", |revision| json!({"offset_days": revision + 1}));
    let large = Twins::create("null_resource", triggers(2_000));
    let content = |revision: usize| format!("revision {revision:02} ").repeat(10_000);
    let large_file =
        Twins::create("local_file", move |revision| json!({"filename": "note", "content": content(revision)}));
    let uuid = Twins::create("random_uuid", |_| json!({}));

    println!("{}", report::HEADING);
    let rows = [
        measure(
            "Plan a local_file, with no change",
            "tofu plan",
            0.5,
            [&|| file.provhost(&["diff"]), &|| file.tofu(&["plan"])],
        ),
        measure(
            "Update a time_offset in place",
            "tofu apply",
            0.5,
            [&|| offset.edit().provhost(&["update"]), &|| offset.edit().tofu(APPLY)],
        ),
        measure(
            "Replace a local_file",
            "tofu apply",
            0.5,
            [&|| file.edit().provhost(&["update", "--replace"]), &|| file.edit().tofu(APPLY)],
        ),
        measure(
            "Plan 2,000 changed leaves",
            "tofu plan",
            0.5,
            [&|| large.edit().provhost(&["diff"]), &|| large.edit().tofu(&["plan"])],
        ),
        measure(
            "Replace a local_file of 120 KB",
            "tofu apply",
            0.5,
            [&|| large_file.edit().provhost(&["update", "--replace"]), &|| large_file.edit().tofu(APPLY)],
        ),
        measure("Import a random_uuid", "tofu import", 0.5, [&|| uuid.import_ours(), &|| uuid.import_theirs()]),
        measure("Delete a random_uuid", "tofu destroy", 0.5, [&|| uuid.delete_ours(), &|| uuid.delete_theirs()]),
        measure(
            "Plan 100,000 blocks in process",
            "10,000",
            15.0,
            [&|| plan_in_process(100_000), &|| plan_in_process(10_000)],
        ),
    ];
    if rows.iter().any(Row::is_missed) { ExitCode::FAILURE } else { ExitCode::SUCCESS }
}
