//! `plan`, `apply`, `destroy`, `show` and `forget` on a deployment.

use std::fs;
use std::process::Command;

use rustix::process::Signal;
use serde_json::json;

use super::world::*;
use crate::support::*;
use crate::terminal::OnTerminal;

in_both_ecosystems!(
    a_deployment_is_planned_applied_changed_and_destroyed,
    a_failure_still_prints_the_result_and_has_a_hint,
    a_killed_create_says_what_to_run_or_declare,
    a_signal_waits_for_the_create_in_flight_and_starts_no_other,
    the_options_limit_and_loosen_a_plan,
    destroy_takes_provisioners_and_credentials_from_a_file,
);

const APPLY: &str = "apply d.yaml --yes --state s.db";
const PLAN: &str = "plan d.yaml --state s.db";
const PAIR: &str = "
resources:
  a: {type: TYPE, inputs: {name: a, token: {fn::secret: hunter2}}}
  b: {type: TYPE, inputs: {name: b, size: '${a.id}'}}
outputs: {id: '${b.id}', token: '${a.outputs.token}'}";

/// A database as the first release of deployments wrote it. Never make it again.
const VERSION_1: &[u8] = include_bytes!("deployment-v1.db");

impl World {
    fn declare(&self, text: &str) {
        self.write("d.yaml", text.replace("TYPE", self.token));
    }

    /// The files whose names show that they belong to a database or a key.
    fn state_files(&self) -> Vec<String> {
        let names = fs::read_dir(self.path("")).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
        names.filter(|name| name.contains("s.db") || name.contains(".provhost")).collect()
    }

    fn on_terminal(&self, words: &str) -> OnTerminal {
        let terminal = OnTerminal::start(self.command(words));
        terminal.wait_for("[y/N]");
        terminal
    }
}

fn with_pair() -> World {
    let world = World::new(Ecosystem::Pulumi);
    world.declare(PAIR);
    world
}

fn a_deployment_is_planned_applied_changed_and_destroyed(world: World) {
    world.declare(PAIR);
    let plan = world.cli(PLAN).json();
    assert_eq!((&plan["changes"], &plan["resources"]["b"]["action"]), (&json!(true), &json!("create")));
    assert_eq!(world.cli(&format!("{PLAN} --exit-code")).status, Some(3));
    assert_eq!(world.state_files(), NONE);

    let ran = world.cli(APPLY);
    let created = json!({"action": "create", "status": "done"});
    let outputs = json!({"id": "b", "token": "[secret]"});
    assert_eq!(ran.json(), json!({"resources": {"a": created, "b": created}, "outputs": outputs}));
    assert_has(&ran.stderr, &["Plan: 2 to create.", "a: created (", "b: created (", "Done: 2 created."]);
    assert_eq!(world.cloud()["b"]["size"], "a");
    assert_eq!(world.cli(&format!("{PLAN} --exit-code")).json()["changes"], false);

    let shown = world.cli("show --state s.db").json();
    assert_eq!((&shown["outputs"], &shown["resources"]["b"]), (&outputs, &world.cli("show b --state s.db").json()));
    assert_eq!(world.cli("show --show-secrets --state s.db").json()["outputs"]["token"], "hunter2");
    assert_has(world.cli("show --text --state s.db").stdout, &["STATUS", world.token, "token: [secret]"]);
    world.cli("show c --state s.db").fails(1, &["no resource named c"]);

    world.declare("resources: {a: {type: TYPE, inputs: {name: a, size: big}}}");
    let ran = world.cli(&format!("{APPLY} --text"));
    assert_has(&ran.succeeds().stdout, &["~ update", "- delete", "Done: 1 updated, 1 deleted."]);
    assert_eq!(world.cloud(), json!({"a": {"name": "a", "size": "big"}}));

    fs::remove_file(world.path("d.yaml")).unwrap();
    let destroyed = world.cli("destroy --yes --state s.db").json();
    assert_eq!(destroyed["resources"], json!({"a": {"action": "delete", "status": "done"}}));
    assert_eq!(world.cloud(), json!({}));
}

fn a_failure_still_prints_the_result_and_has_a_hint(world: World) {
    world.put("a", json!({}));
    world
        .declare(&PAIR.replace("outputs:", "  c: {type: TYPE, inputs: {name: c}, options: {protect: true}}\noutputs:"));
    let ran = world.cli(APPLY);
    ran.fails(1, &["a: create failed", "error: a: ", "already exists", "Not finished: 1 created, 1 failed, 1 skipped"]);
    let result: serde_json::Value = ran.stdout.parse().unwrap();
    assert_eq!(["a", "b", "c"].map(|name| &result["resources"][name]["status"]), ["failed", "skipped", "done"]);

    world.cli("destroy --yes --state s.db").fails(1, &["error: c: ", "protect: false", "forget --state s.db c`"]);
    assert_eq!(world.cli("forget c --state s.db").json(), json!({"id": "c", "forgotten": true, "replaced": []}));
    world.cli("show c --state s.db").fails(1, &["no resource named c"]);
    assert_eq!(world.cloud()["c"], json!({"name": "c"}));
}

fn a_killed_create_says_what_to_run_or_declare(world: World) {
    let text = "resources:\n  a: {type: TYPE, inputs: {name: a}}\n  b: {type: TYPE, inputs: {name: b}}";
    world.declare(text);
    world.follow("Created:hang");
    let command = world.spawn(APPLY);
    eventually("both are made", || ["a", "b"].iter().all(|id| world.path(&format!("cloud/home/{id}")).exists()));
    for words in [APPLY, PLAN, "forget a --state s.db"] {
        world.cli(words).fails(1, &["s.db: another command or thread is using it"]);
    }
    assert_eq!(world.cli("show a --state s.db").json()["status"], "pending");
    command.signal(Signal::KILL);
    command.finish();
    world.follow("");

    let hints = ["declare a with `options: {import: ID}`", "`provhost forget --state s.db b --pending`"];
    world.cli(APPLY).fails(1, &hints);
    assert_eq!(world.mutations(), NONE);
    world.put("a", json!({"name": "a"}));
    world.declare(&text.replace("{name: a}", "{name: a}, options: {import: a}"));
    world.lose("b");
    world.cli("forget --state s.db b --pending").succeeds();
    world.cli(APPLY).succeeds();
    assert_eq!(world.mutations(), ["Create"]);
    assert_eq!(world.cloud(), json!({"a": {"name": "a"}, "b": {"name": "b"}}));
}

fn a_signal_waits_for_the_create_in_flight_and_starts_no_other(world: World) {
    world.declare(PAIR);
    world.follow("Created:say Created:await-cancels=1");
    let command = world.spawn(&format!("{APPLY} -v"));
    command.heard("in Created");
    command.signal(Signal::TERM);
    let ran = command.finish();
    let result: serde_json::Value = ran.fails(143, &["the run was stopped"]).stdout.parse().unwrap();
    assert_eq!(["a", "b"].map(|name| &result["resources"][name]["status"]), ["done", "skipped"]);
    world.follow("");
    world.cli(APPLY).succeeds();
    assert_eq!(world.mutations(), ["Create"]);
}

fn the_options_limit_and_loosen_a_plan(world: World) {
    // The provider's bare name leaves its ecosystem to the resources' type.
    let with_region = |region: &str| format!("providers: {{fake: {{config: {{region: {region}}}}}}}{PAIR}");
    world.declare(&with_region("north"));
    world.cli(&format!("{APPLY} --only c")).fails(1, &["no resource is named \"c\""]);
    world.cli(&format!("{APPLY} --parallel 0")).fails(2, &["--parallel"]);
    world.cli(&format!("{APPLY} --only a --parallel 1")).succeeds();
    assert!(world.region("north").as_object().unwrap().keys().eq(["a"]));
    world.cli(APPLY).succeeds();

    fs::rename(world.path("cloud/north"), world.path("cloud/south")).unwrap();
    assert_eq!(world.cli(&format!("{PLAN} --no-refresh")).json()["changes"], false);
    assert_eq!(world.cli(PLAN).json()["resources"]["a"]["action"], "create");
    world.declare(&with_region("south"));
    world.cli(APPLY).fails(1, &["the provider's region", "hint: accept that with --reconfigure"]);
    world.cli(&format!("{APPLY} --reconfigure")).succeeds();
    world.cli("destroy --yes --state s.db").succeeds();
    assert_eq!(world.region("south"), json!({}));
}

fn destroy_takes_provisioners_and_credentials_from_a_file(world: World) {
    world.declare(
        "providers: {fake: {config: {token: {fn::secret: '${env.TOKEN}'}}}}
resources:
  a:
    type: TYPE
    inputs: {name: a}
    provisioners: [{provision: local-exec, when: destroy, inputs: {command: 'echo ${self.id} > farewell'}}]",
    );
    world.cli_with(("TOKEN", "expired"), APPLY).succeeds();
    world.follow("");
    world.cli_with(("TOKEN", "rotated"), "destroy d.yaml --yes --state s.db").succeeds();
    assert_eq!((world.read("farewell"), world.cloud()), ("a\n".into(), json!({})));
    assert_lacks(json!(world.calls("Configure")), "expired");
}

#[test]
fn a_provider_keeps_its_version_until_an_upgrade() {
    let world = with_pair();
    fs::remove_dir_all(world.path("plugins")).unwrap();
    let install =
        |version: &str| world.install_fake(&format!("plugins/resource-fake-v{version}/pulumi-resource-fake"), "");
    install("1.0.0");
    world.cli(APPLY).succeeds();
    fs::remove_dir_all(world.path("plugins")).unwrap();
    install("2.0.0");
    world.cli(APPLY).fails(1, &["version 1.0.0", "--upgrade"]);
    world.cli(&format!("{APPLY} --upgrade")).succeeds();
    assert_eq!(world.cli("show b --state s.db").json()["provider"]["version"], "2.0.0");
}

#[test]
fn a_command_that_is_refused_leaves_no_database_or_key() {
    let world = with_pair();
    world.cli("apply d.yaml --state s.db").fails(2, &["needs --yes"]);
    world.cli("destroy --state s.db").fails(2, &["needs --yes"]);
    for words in ["destroy --yes", "show", "show a", "forget a"] {
        world.cli(&format!("{words} --state s.db")).fails(1, &["s.db"]);
    }
    world.cli(&format!("{APPLY} --record s.db")).fails(2, &["--record names the --state file"]);
    world.cli("apply d.yaml --yes --state no/s.db").fails(1, &["no"]);
    world.declare(&PAIR.replace("a.id", "c.id"));
    world.cli(APPLY).fails(2, &["d.yaml: line 4: b: ${c.id}"]);
    assert!(world.journal().is_empty());

    world.declare(PAIR);
    world.follow("Check:fail=3");
    world.cli(APPLY).fails(1, &["error: a: "]);
    assert_eq!(world.state_files(), NONE);
}

#[test]
fn a_record_and_a_database_are_not_taken_for_each_other() {
    let world = with_pair();
    world.create("name=single");
    world.cli(APPLY).succeeds();
    world.follow("");
    let contents = || ["r.json", "s.db"].map(|file| fs::read(world.path(file)).unwrap());
    let before = contents();
    for words in ["plan d.yaml", "apply d.yaml --yes", "destroy --yes", "show a", "forget a", "forget a --pending"] {
        world.run(words).fails(1, &["r.json", "the record of one resource"]);
    }
    for words in ["create fake_thing", "import fake_thing a", "diff", "update", "read", "delete"] {
        world.cli(&format!("{words} --state s.db")).fails(1, &["s.db: it is a database"]);
    }
    world.cli("forget --state s.db").fails(2, &["name the resource"]);
    assert!(contents() == before && world.journal().is_empty());
}

#[test]
fn on_a_terminal_nothing_changes_unless_the_answer_is_yes() {
    let world = with_pair();
    // The last of these is Ctrl-D.
    for answer in ["no\n", "\n", "\u{4}"] {
        let mut terminal = world.on_terminal("apply d.yaml --state s.db");
        terminal.type_in(answer);
        let (status, screen) = terminal.finish();
        assert_eq!(status, Some(1), "{screen}");
        assert_has(screen, &["\u{1b}[32m+ create", "Plan: 2 to create.", "nothing was changed"]);
    }
    let terminal = world.on_terminal("apply d.yaml --state s.db --json --quiet");
    terminal.signal(Signal::INT);
    let (status, screen) = terminal.finish();
    assert_eq!(status, Some(130), "{screen}");
    assert_has(screen, &["Plan: 2 to create."]);
    assert_eq!([world.state_files(), world.mutations()], [NONE; 2]);
}

#[test]
fn on_a_terminal_an_apply_shows_its_progress() {
    let world = with_pair();
    world.follow(&format!("Created:await-file={}", world.text("go")));
    let mut terminal = world.on_terminal("apply d.yaml --state s.db");
    terminal.type_in("yes\n");
    terminal.wait_for("0 finished, 1 running: a");
    world.write("go", "");
    let (status, screen) = terminal.finish();
    assert_eq!(status, Some(0), "{screen}");
    assert_has(screen, &["b: created", "Done: 2 created.", "token: [secret]"]);

    let (status, screen) = OnTerminal::start(world.command("apply d.yaml --state s.db")).finish();
    assert!(status == Some(0) && screen.contains("No changes.") && !screen.contains("[y/N]"), "{screen}");
    let mut terminal = world.on_terminal("destroy --state s.db");
    terminal.type_in("y\n");
    assert_eq!((terminal.finish().0, world.cloud()), (Some(0), json!({})));
}

#[test]
fn a_plan_for_a_missing_database_is_not_applied_to_one_that_has_appeared() {
    let world = with_pair();
    let mut terminal = world.on_terminal("apply d.yaml --state s.db");
    world.cli(APPLY).succeeds();
    terminal.type_in("y\n");
    let (status, screen) = terminal.finish();
    assert!(status == Some(1) && screen.contains("another command has created it"), "{screen}");
    assert_eq!(world.mutations(), ["Create"; 2]);
}

#[test]
fn a_database_of_version_1_keeps_its_outputs_and_its_order_of_deletion() {
    let world = World::new(Ecosystem::Pulumi);
    world.write("s.db", VERSION_1);
    let key = "0123456789abcdef".repeat(4);
    let run = |words: &str| world.cli_with(("PROVHOST_KEY", &key), &format!("{words} --state s.db")).json();
    assert_eq!(run("show --show-secrets")["outputs"], json!({"id": "a", "token": "hunter2"}));
    world.cli("show --state s.db").fails(1, &["its secrets are encrypted", "hint: "]);

    for name in ["a", "b", "c"] {
        world.put(name, json!({"name": name}));
    }
    run("destroy --yes --parallel 1");
    assert_eq!(Vec::from_iter(world.calls("Delete").iter().map(|call| call["id"].clone())), ["c", "a", "b"]);
    assert_eq!(run("show"), json!({"resources": {}, "outputs": {}}));
}

#[test]
fn the_demo_leaves_nothing_behind() {
    let lab = Lab::new();
    let mut command = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/examples/deployments/demo.sh"));
    command.arg(crate::cli::PROVHOST).env_clear().envs(lab.environment()).current_dir(lab.path(""));
    let ran = Running::start(&mut command, "").finish();
    assert_has(&ran.succeeds().stdout, &["Done: 3 created.", "defaced", "token: [secret]", "Done: 3 deleted."]);
    assert_eq!(fs::read_dir(lab.path("")).unwrap().count(), 0);
}
