//! The options that the command line stores in a record, and what they do in each ecosystem.

use provhost::Map;
use provhost::record::{Options, Record};
use provhost::{Value, props};
use serde_json::json;

use super::world::*;
use crate::support::*;

in_both_ecosystems!(
    options_are_stored_until_they_are_cleared,
    a_protected_resource_stays,
    a_retained_resource_is_never_deleted_or_lost,
    an_ignored_input_keeps_its_value,
    a_replacement_can_create_first,
    an_old_resource_that_cannot_be_deleted_is_tried_again,
    an_import_changes_only_the_options_that_it_is_given,
);

fn options_are_stored_until_they_are_cleared(world: World) {
    world.create(
        "name=a --protect --retain-on-delete --create-before-destroy --ignore-changes size --create-timeout 5m",
    );
    world.run("update --ignore-changes tags.a --update-timeout 90 --delete-timeout 1h").succeeds();
    let options = world.run("show").json()["options"].clone();
    assert_eq!(options["ignore_changes"], json!(["size", "tags.a"]));
    assert_eq!(options["timeouts"], json!({"create": "5m", "update": "1m 30s", "delete": "1h"}));
    assert_eq!([&options["protect"], &options["retain_on_delete"], &options["create_before_destroy"]], [true; 3]);

    world.run("update --delete-before-replace").fails(1, &["opposite orders"]);
    world.run("update --create-timeout soon").fails(2, &["such as 90, 5m"]);
    world.run("diff --no-protect").succeeds();
    assert_eq!(world.record()["options"], options);

    world.run("update --no-protect --no-retain-on-delete --no-create-before-destroy --no-ignore-changes").succeeds();
    world.run("update --create-timeout 0 --update-timeout 0 --delete-timeout 0s").succeeds();
    assert_eq!(world.record().get("options"), None);
    assert_eq!(world.mutations(), NONE);
}

fn a_protected_resource_stays(world: World) {
    world.create("name=a --protect");
    for words in ["delete", "update --force-replace", "update name=b --force-replace --create-before-destroy"] {
        world.run(words).fails(1, &["is protected", "--no-protect"]);
    }
    assert_eq!(world.mutations(), NONE);
    world.run("delete --no-protect").succeeds();
    assert_eq!(world.cloud(), json!({}));
}

fn a_retained_resource_is_never_deleted_or_lost(world: World) {
    world.create("name=a --retain-on-delete");
    world.run("update --force-replace").fails(1, &["already exists"]);
    assert_eq!(world.record()["id"], "a");

    world.run("update name=b --force-replace").succeeds();
    assert_eq!(world.run("delete").json()["deleted"], false);
    assert_eq!(world.cloud(), json!({"a": {"name": "a"}, "b": {"name": "b"}}));
    assert!(!world.has_record());
}

fn an_ignored_input_keeps_its_value(world: World) {
    world.create("name=a size=small tags.a=1 --ignore-changes tags.a");
    let action = |words: &str| world.run(&format!("diff {words}")).json()["action"].clone();
    assert_eq!(action("tags.a=2"), "none");
    assert_eq!(action("tags.b=2"), "update");
    assert_eq!(action("name=b size=large --ignore-changes all"), "none");
    assert_eq!(action("tags.a=2 --no-ignore-changes"), "update");

    world.run("update name=b tags.a=2 --force-replace").succeeds();
    assert_eq!(world.cloud(), json!({"b": {"name": "b", "size": "small", "tags": {"a": "2"}}}));
}

fn a_replacement_can_create_first(world: World) {
    world.create("name=a --create-before-destroy");
    if !world.is_terraform() {
        world.follow("Diff:replace=name Diff:delete-first");
    }
    world.run("update name=b --replace").succeeds();
    assert_eq!(world.mutations(), ["Create", "Delete"]);

    // The new resource collides with the old, which stays.
    world.run("update --force-replace").fails(1, &["already exists"]);
    assert_eq!(world.cloud(), json!({"b": {"name": "b"}}));
    assert_eq!(world.record()["id"], "b");
}

fn an_old_resource_that_cannot_be_deleted_is_tried_again(world: World) {
    world.create("name=a --create-before-destroy");
    world.follow("Delete:fail=9");
    world.run("update name=b --force-replace").fails(1, &["tries again"]);
    world.run("update").fails(1, &["tries again"]);
    world.follow("");
    world.run("update").succeeds();
    assert_eq!(world.cloud(), json!({"b": {"name": "b"}}));
    assert_eq!(world.record().get("replaced"), None);
}

fn an_import_changes_only_the_options_that_it_is_given(world: World) {
    world.put("a", json!({"name": "a"}));
    world.run("import TYPE a --protect --retain-on-delete").succeeds();
    world.lose("a");
    world.run("read").fails(1, &["gone"]);
    world.put("a", json!({"name": "a"}));
    world.run("import TYPE a --no-protect").succeeds();
    let options = &world.record()["options"];
    assert_eq!([&options["protect"], &options["retain_on_delete"]], [false, true]);
}

#[test]
fn a_tainted_resource_is_replaced_by_creating_first() {
    let world = World::new(Ecosystem::Terraform);
    world.follow("Created:fail=1 Created:partial");
    world.run("create TYPE name=a --create-before-destroy").fails(1, &["tainted"]);
    world.follow("Delete:fail=1");
    world.run("update name=b --replace").fails(1, &["tries again"]);
    assert_eq!(world.mutations(), ["Create", "Delete"]);
    assert_eq!(world.record()["replaced"][0]["tainted"], true);
    world.follow("");
    world.run("update").succeeds();
    assert_eq!(world.cloud(), json!({"b": {"name": "b"}}));
}

#[test]
fn a_terraform_provider_is_stopped_when_a_resources_timeout_has_passed() {
    for (stage, words) in [("Update", "update size=large"), ("Delete", "delete")] {
        let world = World::new(Ecosystem::Terraform);
        world.create("name=a --update-timeout 0.5 --delete-timeout 500ms");
        world.follow(&format!("{stage}:await-cancels=1 {stage}:fail=1"));
        world.run(words).fails(1, &[]);
        assert!(!world.calls("Cancel").is_empty());
        assert_eq!(world.record()["pending"]["operation"], stage.to_lowercase());
    }
    let world = World::new(Ecosystem::Terraform);
    world.run("create TYPE name=a --create-timeout 1e19").succeeds();
    world.run("delete").succeeds();
}

#[test]
fn a_path_that_a_terraform_resource_lacks_is_refused_before_the_create() {
    let world = World::new(Ecosystem::Terraform);
    world.run("create TYPE name=a --ignore-changes sise").fails(1, &["cannot ignore changes to sise", "\"size\""]);
    assert!(!world.has_record() && world.mutations().is_empty());
}

#[test]
fn an_ignored_secret_stays_secret() {
    let world = World::new(Ecosystem::Terraform);
    let host = world.host();
    let run = host.begin().unwrap();
    let target = world.target().with_options(props! { "ignore_changes": ["size"] }.to_serde().unwrap());
    let inputs = props! { "name": "a", "size": Value::secret("s"), "password": "p" };
    let mut record = Record::create(&host, &run, world.path("r.json"), target, inputs).unwrap();

    // A sealed plan with a write-only input is planned again, which has to ignore the same paths.
    let inputs = props! { "name": "a", "size": "plain", "limit": 2, "password": "p" };
    let plan = serde_json::to_string(&record.plan(&run, inputs.clone()).unwrap()).unwrap();
    let mut plan: provhost::Plan = serde_json::from_str(&plan).unwrap();
    plan.set_write_only(&inputs).unwrap();
    record.apply(&run, plan).unwrap();
    assert_eq!(record.resource().unwrap().outputs["size"], Value::secret("s"));
}

#[test]
fn options_are_read_with_serde() {
    let read = |options: Map| options.to_serde::<Options>();
    assert_eq!(read(props! { "ignore_changes": "all" }).unwrap().ignore_changes, ["*".parse().unwrap()]);
    assert_eq!(read(props! { "ignore_changes": ["a.b"] }).unwrap().ignore_changes, ["a.b".parse().unwrap()]);
    let mistakes = [
        (props! { "ignore_changes": "tags" }, ["ignore_changes", "a list of paths, or the word all"]),
        (props! { "ignore_changes": ["a..b"] }, ["ignore_changes[0]", "a key is empty"]),
        (props! { "timeouts": props! { "create": 300 } }, ["timeouts.create", "with its unit"]),
        (props! { "timeouts": props! { "read": "5m" } }, ["timeouts", "read"]),
        (props! { "protected": true }, ["protected", "create_before_destroy"]),
    ];
    for (options, expected) in mistakes {
        assert_has(read(options).unwrap_err(), &expected);
    }
}
