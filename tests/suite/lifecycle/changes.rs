//! Refreshing, planning and applying when nothing fails.

use serde_json::json;

use super::world::*;
use crate::support::*;

in_both_ecosystems!(
    an_edit_changes_one_leaf_and_keeps_its_siblings,
    drift_is_reported_and_corrected,
    drift_that_a_read_has_stored_is_still_corrected,
    no_refresh_trusts_the_record,
    a_resource_that_is_gone_is_made_again_without_a_replacement,
    nothing_is_sent_for_a_resource_that_was_found_gone,
    a_replacement_has_to_be_allowed,
    a_replacement_can_be_forced,
    a_replacement_whose_create_cannot_be_planned_keeps_the_old_resource,
    a_link_takes_paths_and_keeps_a_secret,
    a_record_can_be_shown_and_forgotten_without_its_provider,
    a_script_with_an_unknown_word_ends_the_fake,
);

fn an_edit_changes_one_leaf_and_keeps_its_siblings(world: World) {
    world.create(r#"name=a tags.team=shop tags["a.b/c=d"]=1 tags.old=x"#);
    assert_eq!(world.run("diff --exit-code").json()["action"], "none");

    let edit = r#"tags["a.b/c=d"]=2 size=big --unset tags.old"#;
    let before = world.read("r.json");
    let diff = world.run(&format!("diff {edit} --exit-code"));
    assert_eq!(diff.status, Some(3), "{diff:?}");
    let paths = json!([
        {"path": "size", "change": "add", "old": null, "new": "big", "replace": false},
        {"path": r#"tags["a.b/c=d"]"#, "change": "update", "old": "1", "new": "2", "replace": false},
        {"path": "tags.old", "change": "delete", "old": "x", "new": null, "replace": false},
    ]);
    assert_eq!(diff.stdout.parse::<serde_json::Value>().unwrap()["paths"], paths);
    assert_eq!(world.read("r.json"), before);
    assert_eq!(world.mutations(), NONE);

    let updated = world.run(&format!("update {edit}")).json();
    assert_eq!((&updated["action"], &updated["paths"]), (&json!("update"), &paths));
    assert_eq!(world.cloud(), json!({"a": {"name": "a", "size": "big", "tags": {"team": "shop", "a.b/c=d": "2"}}}));
    assert_eq!(world.run("update").json()["action"], "none");
    assert_eq!(world.run("delete").json(), json!({"id": "a", "deleted": true}));
    assert_eq!(world.mutations(), ["Update", "Delete"]);
    assert!(world.cloud() == json!({}) && !world.has_record());
}

fn drift_is_reported_and_corrected(world: World) {
    world.create("name=a size=small");
    world.put("a", json!({"name": "a", "size": "huge"}));
    let change = |old, new| json!([{"path": "size", "change": "update", "old": old, "new": new, "replace": false}]);
    for command in ["diff", "update"] {
        let result = world.run(command).json();
        assert_eq!((&result["drift"], &result["paths"]), (&change("small", "huge"), &change("huge", "small")));
    }
    assert_eq!(world.cloud()["a"]["size"], "small");
    assert_eq!(world.run("diff").json()["drift"], json!([]));
}

fn drift_that_a_read_has_stored_is_still_corrected(world: World) {
    world.create("name=a size=small");
    world.put("a", json!({"name": "a", "size": "huge"}));
    assert_eq!(world.run("read").json()["drift"][0]["new"], "huge");
    assert_eq!(world.run("read").json()["drift"], json!([]));
    assert_eq!(world.run("update").json()["action"], "update");
    assert_eq!(world.cloud()["a"]["size"], "small");
}

fn no_refresh_trusts_the_record(world: World) {
    world.create("name=a size=small");
    world.put("a", json!({"name": "a", "size": "huge"}));
    assert_eq!(world.run("update --no-refresh").json()["action"], "none");
    world.run("delete --no-refresh").succeeds();
    assert!(world.calls("Read").is_empty());
    assert_eq!(world.cloud(), json!({}));
}

fn a_resource_that_is_gone_is_made_again_without_a_replacement(world: World) {
    world.create("name=a size=small");
    world.lose("a");
    let diff = world.run("diff").json();
    assert_eq!([&diff["action"], &diff["changes"], &diff["replace"]], [&json!("create"), &json!(true), &json!(false)]);
    assert_eq!(world.run("update").json()["action"], "create");
    assert_eq!(world.mutations(), ["Create"]);
    assert_eq!(world.cloud(), json!({"a": {"name": "a", "size": "small"}}));
}

fn nothing_is_sent_for_a_resource_that_was_found_gone(world: World) {
    world.create("name=a");
    world.lose("a");
    world.run("read").fails(1, &["is gone"]);
    let theirs = json!({"name": "a", "size": "theirs"});
    world.put("a", theirs.clone());

    world.follow("");
    world.run("read").fails(1, &["is gone"]);
    world.run("update --replace").fails(1, &["a already exists"]);
    assert_eq!(world.run("delete").json(), json!({"id": "a", "deleted": false}));
    assert!(world.calls("Read").is_empty() && !world.has_record());
    assert_eq!(world.cloud(), json!({"a": theirs}));
}

#[test]
fn a_terraform_delete_refreshes_first() {
    let world = World::new(Ecosystem::Terraform);
    world.create("name=a");
    world.lose("a");
    let ran = world.run("delete");
    assert_eq!(ran.json()["deleted"], false);
    assert_has(&ran.stderr, &["no delete was sent"]);
    assert_eq!(world.mutations(), NONE);
}

fn a_replacement_has_to_be_allowed(world: World) {
    world.create("zone=north size=small");
    let old = world.record()["id"].clone();
    let diff = world.run("diff zone=south").json();
    let zone = json!({"path": "zone", "change": "update", "old": "north", "new": "south", "replace": true});
    assert_eq!(diff["paths"].as_array().unwrap().last(), Some(&zone));
    assert_eq!(diff["delete_before_replace"], world.is_terraform());
    world.run("update zone=south").fails(1, &["has to be replaced, because zone changed", "--replace"]);
    assert_eq!(world.mutations(), NONE);

    let replaced = world.run("update zone=south --replace").json();
    assert!(replaced["action"] == "replace" && replaced["id"] != old);
    assert_eq!(world.mutations(), if world.is_terraform() { ["Delete", "Create"] } else { ["Create", "Delete"] });
    assert_eq!(world.cloud(), json!({replaced["id"].as_str().unwrap(): {"zone": "south", "size": "small"}}));
}

fn a_replacement_can_be_forced(world: World) {
    world.create("name=a");
    assert_eq!(world.run("update --force-replace").json()["action"], "replace");
    assert_eq!(world.mutations(), ["Delete", "Create"], "the new one has the old one's name");
    assert_eq!(world.cloud(), json!({"a": {"name": "a"}}));
}

fn a_replacement_whose_create_cannot_be_planned_keeps_the_old_resource(world: World) {
    world.create("name=a zone=north");
    let before = world.read("r.json");
    world.follow(if world.is_terraform() { "PlanCreate:fail=2" } else { "Configure:accept=preview Create:fail=2" });
    world.run("update zone=south --replace").fails(1, &["it went wrong"]);
    assert_eq!(world.mutations(), NONE);
    assert_eq!(world.cloud()["a"]["zone"], "north");
    assert_eq!(world.read("r.json"), before);
}

#[test]
fn a_terraform_change_is_planned_once_and_in_full_before_it_is_applied() {
    let world = World::new(Ecosystem::Terraform);
    world.create("name=a zone=north");
    world.run("update zone=south --replace").succeeds();
    let mut calls = world.methods();
    calls.retain(|method| !["CheckConfig", "Configure", "Check", "Cancel"].contains(&method.as_str()));
    assert_eq!(calls, ["Upgrade", "Read", "Diff", "PlanCreate", "PlanDelete", "Delete", "Create"]);
}

#[test]
fn a_terraform_result_that_breaks_its_plan_is_an_error_at_the_leaf() {
    let world = World::new(Ecosystem::Terraform);
    world.follow(r#"Create:with={"tags":{"a":"1","b":"other"}}"#);
    world.run("create TYPE name=a tags.a=1 tags.b=2").fails(1, &["its result disagrees with its plan at tags.b,"]);
    assert_eq!(world.run("show").json()["status"], "tainted");
}

fn a_link_takes_paths_and_keeps_a_secret(world: World) {
    let source = format!("create {} name=source tags.plain=1 --secret tags.key=hunter2 --state s.json", world.token);
    world.cli(&source).succeeds();
    world.create(r#"name=a --link tags.copy=s.json:tags.plain --link tags["x:y"]=s.json:tags["key"]"#);
    assert_eq!(world.cloud()["a"]["tags"], json!({"copy": "1", "x:y": "hunter2"}));

    let ran = world.run(r#"update tags["x:y"]=swordfish"#);
    let change =
        json!({"path": "tags.x:y", "change": "update", "old": "[secret]", "new": "[secret]", "replace": false});
    assert_eq!(ran.json()["paths"], json!([change]));
    assert_lacks(format!("{ran:?}"), "swordfish");
    world.run("update --link size=s.json:tags.nope").fails(2, &["there is no output \"tags.nope\""]);
}

fn a_record_can_be_shown_and_forgotten_without_its_provider(world: World) {
    world.create("name=a --secret token=hunter2 --config token=unmarked");
    let ran = world.run("show");
    let shown = ran.json();
    assert_eq!([&shown["type"], &shown["id"], &shown["status"]], [world.token, "a", "ok"]);
    assert_eq!(shown["inputs"], json!({"name": "a", "token": "[secret]"}));
    assert_lacks(&ran.stdout, "unmarked");

    world.run("forget --pending").fails(1, &["no pending create"]);
    assert_eq!(world.run("forget").json()["forgotten"], true);
    assert!(world.journal().is_empty() && !world.has_record());
    assert_eq!(world.cloud()["a"]["token"], "hunter2");
    world.run("show").fails(1, &["no such record"]);
}

fn a_script_with_an_unknown_word_ends_the_fake(world: World) {
    for word in ["Create:fial=2", "Craete:fail=2", "fail"] {
        world.follow(word);
        world.run("create TYPE").fails(1, &["a word that is not known", word]);
    }
}
