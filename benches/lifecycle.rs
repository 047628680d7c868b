//! Refresh, plan and apply: the command beside `tofu` on the same providers, and how the cost grows with a resource's
//! size. Prints the table of `docs/performance.md`.

#[path = "common/mod.rs"]
mod common;

use std::cell::Cell;
use std::fs;
use std::path::Path;
use std::process::{Command, ExitCode};
use std::time::Instant;

use common::{NO_TLS, PROVHOST, Row, Table, in_turn, installed};
use provhost::provider::{CreateRequest, Provider};
use provhost::{Config, Context, Host, Resource, Value, props};
use serde_json::{Value as Json, json};
use tempfile::TempDir;

const APPLY: &[&str] = &["apply", "-auto-approve"];
const UUID: &str = "5b2f6a0e-3c1d-4e8f-9a7b-0c1d2e3f4a5b";

/// One resource, which provhost and `tofu` each manage in a directory of their own.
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

    fn create_ours(&self) -> f64 {
        fs::remove_file(self.ours.path().join("it.json")).unwrap();
        self.provhost(&["create", self.token])
    }

    fn create_theirs(&self, variables: &[(&str, &str)]) -> f64 {
        fs::remove_file(self.theirs.path().join("terraform.tfstate")).unwrap();
        self.tofu_with(variables, APPLY)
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
        let mut command = in_directory(PROVHOST, self.ours.path());
        command.args(words);
        if matches!(words[0], "create" | "diff" | "update") {
            command.args(["--input", "inputs.json"]);
        }
        command.args(["--state", "it.json", "--text", "--plugin-dir"]);
        common::run(command.arg(installed("terraform/plugins"))).seconds
    }

    fn tofu(&self, words: &[&str]) -> f64 {
        self.tofu_with(&[], words)
    }

    fn tofu_with(&self, variables: &[(&str, &str)], words: &[&str]) -> f64 {
        let mut command = in_directory(installed("terraform/bin/tofu"), self.theirs.path());
        common::run(command.envs(variables.iter().copied()).args(words)).seconds
    }
}

fn in_directory(program: impl AsRef<Path>, directory: &Path) -> Command {
    let mut command = Command::new(program.as_ref());
    command.current_dir(directory).env_clear().env("HOME", directory).env("CHECKPOINT_DISABLE", "1");
    command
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
    let pet = Twins::create("random_pet", |_| json!({}));

    let mut table = Table::new();
    let rows = [
        Row::new("Create a random_pet", "tofu apply", 0.2),
        Row::new("Create a random_pet", "the same, without TLS", None),
    ];
    table.compare_all(rows, |round| {
        let [ours, theirs, plain] =
            in_turn(round, [&|| pet.create_ours(), &|| pet.create_theirs(&[]), &|| pet.create_theirs(&[NO_TLS])]);
        [[ours, theirs], [ours, plain]]
    });
    table.compare(
        Row::new("Plan a local_file, with no change", "tofu plan", 0.5),
        [&|| file.provhost(&["diff"]), &|| file.tofu(&["plan"])],
    );
    table.compare(
        Row::new("Update a time_offset in place", "tofu apply", 0.5),
        [&|| offset.edit().provhost(&["update"]), &|| offset.edit().tofu(APPLY)],
    );
    table.compare(
        Row::new("Replace a local_file", "tofu apply", 0.5),
        [&|| file.edit().provhost(&["update", "--replace"]), &|| file.edit().tofu(APPLY)],
    );
    table.compare(
        Row::new("Plan 2,000 changed leaves", "tofu plan", 0.5),
        [&|| large.edit().provhost(&["diff"]), &|| large.edit().tofu(&["plan"])],
    );
    table.compare(
        Row::new("Replace a local_file of 120 KB", "tofu apply", 0.5),
        [&|| large_file.edit().provhost(&["update", "--replace"]), &|| large_file.edit().tofu(APPLY)],
    );
    table.compare(
        Row::new("Import a random_uuid", "tofu import", 0.5),
        [&|| uuid.import_ours(), &|| uuid.import_theirs()],
    );
    table.compare(
        Row::new("Delete a random_uuid", "tofu destroy", 0.5),
        [&|| uuid.delete_ours(), &|| uuid.delete_theirs()],
    );
    table.compare(
        Row::new("Plan 100,000 blocks in process", "10,000 blocks", 15.0),
        [&|| plan_in_process(100_000), &|| plan_in_process(10_000)],
    );
    table.exit_code()
}
