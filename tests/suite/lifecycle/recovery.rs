//! The record stays truthful when a call fails, is stopped or is killed, and the next command converges.

use std::fs;

use rustix::process::Signal;
use serde_json::json;

use super::world::*;
use crate::support::*;

in_both_ecosystems!(
    nothing_is_made_unless_its_record_can_be_written,
    a_create_that_certainly_made_nothing_leaves_no_record,
    a_killed_create_is_pending_until_it_is_imported,
    a_create_whose_plugin_dies_is_pending_until_it_is_forgotten,
    a_create_that_fails_after_a_stop_is_pending,
    an_update_that_outlasts_a_stop_says_so,
    a_stalled_create_says_what_it_waits_for,
    a_failed_update_fails_again,
    a_killed_update_converges_even_without_a_refresh,
    a_killed_delete_is_not_sent_twice,
    a_failed_delete_keeps_the_record,
    a_replacement_that_fails_after_its_delete_keeps_the_inputs,
    a_resource_whose_record_cannot_be_finished_is_saved_elsewhere,
    a_scenario_keeps_and_names_a_create_that_is_in_doubt,
);

/// Runs a command until the fake reaches a stage, and kills it there.
fn kill_at(world: &World, stage: &str, words: &str) {
    world.follow(&format!("{stage}:say {stage}:hang"));
    let command = world.begin_verbose(words);
    command.heard(&format!("in {stage}"));
    world.run("read").fails(1, &["another command or thread is using it"]);
    command.signal(Signal::KILL);
    command.finish();
    world.follow("");
}

fn nothing_is_made_unless_its_record_can_be_written(world: World) {
    world.write("r.json", "someone else's");
    world.run("create TYPE").fails(1, &["r.json", "already exists"]);
    world.run("import TYPE id").fails(1, &["r.json"]);
    let create = |state: &str| world.cli(&format!("create {} --state {state}", world.token));
    create("no/folder.json").fails(1, &["no/folder.json"]);
    create("plugins").fails(1, &["not a regular file"]);
    assert_eq!(world.read("r.json"), "someone else's");
    assert_eq!(world.mutations(), NONE);
}

fn a_create_that_certainly_made_nothing_leaves_no_record(world: World) {
    for script in ["Check:fail=3", "Create:fail=3"] {
        world.follow(script);
        world.run("create TYPE").fails(1, &["it went wrong"]);
        let names: Vec<_> = fs::read_dir(world.path("")).unwrap().map(|entry| entry.unwrap().file_name()).collect();
        assert!(names.iter().all(|name| !name.to_string_lossy().contains("r.json")), "{script}: {names:?}");
    }
}

fn a_killed_create_is_pending_until_it_is_imported(world: World) {
    kill_at(&world, "Created", "create TYPE name=a size=small --config region=north");
    for words in ["create TYPE", "read", "diff", "update", "delete"] {
        world.run(words).fails(1, &["a create did not finish", "provhost import"]);
    }
    assert_eq!(world.run("show").json()["pending"]["checked_inputs"], json!({"name": "a", "size": "small"}));

    assert_eq!(world.run("import TYPE a").json()["paths"], json!([]));
    let record = world.run("show --show-secrets").json();
    assert_eq!((&record["config"], &record["status"]), (&json!({"region": "north"}), &json!("ok")));
    world.run("delete").succeeds();
    assert_eq!(world.region("north"), json!({}));
}

fn a_create_whose_plugin_dies_is_pending_until_it_is_forgotten(world: World) {
    world.follow("Create:exit=1");
    world.run("create TYPE name=a").fails(1, &["its resource may exist"]);
    world.follow("");
    world.run("forget --pending").succeeds();
    assert_eq!(world.run("update").json()["action"], "create");
    assert_eq!(world.cloud(), json!({"a": {"name": "a"}}));
}

fn a_create_that_fails_after_a_stop_is_pending(world: World) {
    for code in [2, 3] {
        world.follow(&format!("Created:say Created:await-cancels=1 Created:fail={code} Created:message=canceled"));
        let command = world.begin_verbose(&format!("create TYPE name=n{code}"));
        command.heard("in Created");
        command.signal(Signal::INT);
        command.finish().fails(130, &["canceled", "its resource may exist"]);
        world.run("delete").fails(1, &["a create did not finish"]);
        world.run("forget").succeeds();
    }
}

fn an_update_that_outlasts_a_stop_says_so(world: World) {
    world.create("name=a");
    world.follow("Updated:say Updated:await-cancels=1");
    let command = world.begin_verbose("update size=big");
    command.heard("in Updated");
    command.signal(Signal::INT);
    let ran = command.finish();
    assert_eq!(ran.status, Some(130));
    assert_has(&ran.stderr, &["finished in spite of the stop"]);
    assert_eq!(world.record()["inputs"]["size"], "big");
}

fn a_stalled_create_says_what_it_waits_for(world: World) {
    world.follow("Create:say Create:hang");
    // On a busy machine a timeout may come before the create has begun.
    for timeout in [1, 4, 16] {
        let command = world.begin_verbose(&format!("create TYPE --timeout {timeout}"));
        if !command.heard("").contains("in Create") {
            command.finish().fails(1, &["timed out"]);
            continue;
        }
        assert_has(command.heard("waiting for Create on fake"), &["SIGINT (Ctrl-C) twice", "--kill-after"]);
        command.signal(Signal::INT);
        command.signal(Signal::TERM);
        command.finish().fails(1, &["its resource may exist", "timed out"]);
        return;
    }
    panic!("the create never began");
}

fn a_failed_update_fails_again(world: World) {
    world.create("name=a size=small");
    // The failure comes with the planned values, although none of them was applied.
    world.follow("Update:fail=2 Update:partial");
    for words in ["update size=big", "update size=big", "update size=big --no-refresh"] {
        world.run(words).fails(1, &["it went wrong", "an update did not finish"]);
    }
    assert_eq!(world.mutations(), ["Update"; 3]);
    assert_eq!(world.record()["inputs"]["size"], "small");

    world.follow("");
    world.run("read").succeeds();
    world.run("update size=big").succeeds();
    assert_eq!(world.cloud()["a"]["size"], "big");
    assert_eq!(world.run("update").succeeds().stderr, "");
}

fn a_killed_update_converges_even_without_a_refresh(world: World) {
    world.create("name=a size=small");
    kill_at(&world, "Updated", "update size=big");
    assert_eq!(world.cloud()["a"]["size"], "big");
    let ran = world.run("update --no-refresh");
    assert_has(&ran.succeeds().stderr, &["an update did not finish"]);
    assert_eq!((&world.cloud()["a"]["size"], world.record().get("pending")), (&json!("small"), None));
}

fn a_killed_delete_is_not_sent_twice(world: World) {
    world.create("name=a");
    kill_at(&world, "Deleted", "delete");
    assert_eq!(world.run("delete --no-refresh").json()["deleted"], false);
    assert_eq!(world.mutations(), NONE);
}

fn a_failed_delete_keeps_the_record(world: World) {
    world.create("name=a");
    world.follow("Delete:fail=13");
    world.run("delete").fails(1, &["it went wrong"]);
    world.follow("");
    assert_eq!(world.run("delete").json()["deleted"], true);
    assert_eq!(world.cloud(), json!({}));
}

fn a_replacement_that_fails_after_its_delete_keeps_the_inputs(world: World) {
    world.create("name=a zone=north size=small");
    world.follow("Create:fail=3");
    world.run("update zone=south --replace").fails(1, &["the old resource is deleted"]);
    assert_eq!(world.run("show").json()["status"], "absent");
    world.follow("");
    assert_eq!(world.run("update zone=south").json()["action"], "create");
    assert_eq!(world.cloud(), json!({"a": {"name": "a", "zone": "south", "size": "small"}}));
}

fn a_resource_whose_record_cannot_be_finished_is_saved_elsewhere(world: World) {
    world.follow("Create:say Create:await-file=go");
    world.write("records/keep", "");
    let command = world.spawn(&format!("-v create {} name=precious --state records/r.json", world.token));
    command.heard("in Create");
    fs::remove_dir_all(world.path("records")).unwrap();
    world.write("go", "");
    let copy = command.heard("the record was saved as ");
    let (copy, _) = copy.split_once(" instead").unwrap();
    command.finish().fails(1, &["cannot write the record"]);
    fs::rename(copy, world.path("r.json")).unwrap();
    assert_eq!(world.run("read").json()["id"], "precious");
}

fn a_scenario_keeps_and_names_a_create_that_is_in_doubt(world: World) {
    world.follow(if world.is_terraform() { "Created:exit=1" } else { "Created:fail=2" });
    world.write("s.yaml", format!("steps: [{{create: '{}', inputs: {{name: a}}, expect_error: Create}}]", world.token));
    let ran = world.cli("test s.yaml");
    let record = ran.succeeds().stderr.split_once("its record is ").expect("a record is named").1;
    world.follow("");
    world.cli(&format!("import {} a --state {record}", world.token)).succeeds();
    world.cli(&format!("delete --state {record}")).succeeds();
    assert_eq!(world.cloud(), json!({}));
}

#[test]
fn a_partly_created_terraform_resource_is_tainted() {
    let world = World::new(Ecosystem::Terraform);
    world.follow("Created:fail=2 Created:partial");
    world.run("create TYPE name=a").fails(1, &["it went wrong", "is tainted"]);
    world.follow("");
    world.run("update").fails(1, &["only partly created", "--replace"]);
    world.run("update --replace").succeeds();
    assert_eq!(world.mutations(), ["Delete", "Create"]);
    assert_eq!(world.run("show").json()["status"], "ok");
}

#[test]
fn a_partly_created_pulumi_resource_is_updated_in_place() {
    let world = World::new(Ecosystem::Pulumi);
    world.follow("Created:fail=2 Created:partial");
    world.run("create TYPE name=a").fails(1, &["never became healthy", "to its inputs in place"]);
    world.follow("");
    world.run("read").succeeds();
    assert_eq!(world.run("update").json()["action"], "update");
    assert_eq!(world.run("update").json()["action"], "none");
    assert_eq!(world.mutations(), ["Update"]);
}

#[test]
fn a_create_that_a_pulumi_provider_refuses_warns_and_blocks_nothing() {
    let world = World::new(Ecosystem::Pulumi);
    for (words, left) in [("delete", json!({})), ("create TYPE name=b", json!({"b": {"name": "b"}}))] {
        world.follow("Create:fail=2");
        world.run("create TYPE name=a").fails(1, &["it went wrong", "does not say whether anything was made"]);
        assert_eq!(world.record()["pending"]["operation"], "create");
        world.follow("");
        assert_has(&world.run(words).succeeds().stderr, &["does not say whether anything was made"]);
        assert_eq!(world.cloud(), left);
    }
    assert_eq!(world.record().get("pending"), None);
}

#[test]
fn a_pulumi_read_of_an_unhealthy_resource_warns_and_keeps_its_state() {
    let world = World::new(Ecosystem::Pulumi);
    world.create("name=a size=small");
    world.follow("Read:fail=2 Read:partial");
    let ran = world.run("read");
    assert_eq!(ran.json()["outputs"], json!({"name": "a", "size": "small"}));
    assert_has(&ran.stderr, &["is not healthy", "never became healthy"]);
    world.run("update size=big").succeeds();
    assert_eq!(world.cloud()["a"]["size"], "big");
}

#[test]
fn a_pending_replacement_outlives_a_read() {
    let world = World::new(Ecosystem::Pulumi);
    world.create("name=a");
    kill_at(&world, "Created", "update name=b --replace");
    assert_has(&world.run("read").succeeds().stderr, &["a second resource may exist"]);
    world.run("delete").fails(1, &["a create did not finish"]);
    world.run("import TYPE b").succeeds();
    assert_eq!(world.run("show").json()["replaced"], json!(["a"]));
    world.run("update").succeeds();
    assert_eq!(world.cloud(), json!({"b": {"name": "b"}}));
}
