//! An import never guesses inputs silently.

use serde_json::json;

use super::world::*;
use crate::support::*;

in_both_ecosystems!(
    an_import_is_followed_by_an_empty_diff_and_an_edit_keeps_the_rest,
    an_import_takes_items_and_shows_what_they_would_change,
    inputs_that_are_given_in_full_need_no_accepting,
    an_import_of_nothing_or_with_bad_inputs_leaves_no_record,
    a_resource_that_was_found_gone_can_be_imported_again,
    a_resource_is_not_made_again_from_unverified_inputs,
);

fn an_import_is_followed_by_an_empty_diff_and_an_edit_keeps_the_rest(world: World) {
    world.put("a", json!({"name": "a", "size": "small", "tags": {"team": "shop"}}));
    let ran = world.run("import TYPE a");
    assert_eq!((&ran.json()["paths"], ran.stderr.as_str()), (&json!([]), ""));
    assert_eq!(world.run("update").json()["action"], "none");
    world.run("update tags.tier=gold").succeeds();
    assert_eq!(world.cloud()["a"], json!({"name": "a", "size": "small", "tags": {"team": "shop", "tier": "gold"}}));
}

fn an_import_takes_items_and_shows_what_they_would_change(world: World) {
    world.put("a", json!({"name": "a", "size": "small"}));
    let ran = world.run("import TYPE a size=big");
    assert_eq!(
        ran.json()["paths"],
        json!([{"path": "size", "change": "update", "old": "small", "new": "big", "replace": false}])
    );
    assert_has(&ran.stderr, &["an update is refused"]);
    assert_eq!(ran.json()["verified"], false);
    assert_eq!(world.run("show").json()["unverified"], json!(["size"]));

    assert_has(&world.run("diff").succeeds().stderr, &["an update would be refused"]);
    world.run("read").succeeds();
    world.run("update tags.a=1").fails(1, &["an update may change size", "--accept-inputs"]);
    assert_eq!(world.mutations(), NONE);

    world.follow("Update:fail=3");
    world.run("update --accept-inputs").fails(1, &["it went wrong"]);
    world.follow("");
    world.run("update").fails(1, &["--accept-inputs"]);
    world.run("update --accept-inputs").succeeds();
    world.run("update size=huge").succeeds();
    assert_eq!(world.cloud()["a"], json!({"name": "a", "size": "huge"}));
}

fn inputs_that_are_given_in_full_need_no_accepting(world: World) {
    world.put("a", json!({"name": "a", "size": "small"}));
    world.write("inputs.yaml", "{name: a, size: big}");
    assert_eq!(world.run("import TYPE a --input inputs.yaml").json()["paths"][0]["new"], "big");
    world.run("update").succeeds();
    assert_eq!(world.cloud()["a"]["size"], "big");

    world.run("forget").succeeds();
    world.run("import TYPE a size=other").succeeds();
    world.write("inputs.yaml", "{name: a, size: huge}");
    world.run("update --input inputs.yaml").succeeds();
    assert_eq!(world.cloud()["a"]["size"], "huge");
}

fn an_import_of_nothing_or_with_bad_inputs_leaves_no_record(world: World) {
    world.run("import TYPE nope").fails(1, &[&format!("there is no {} with the id \"nope\"", world.token)]);
    world.put("a", json!({"name": "a"}));
    world.follow("Check:fail=3");
    world.run("import TYPE a size=bad").fails(1, &["it went wrong"]);
    assert!(!world.has_record());

    assert_has(&world.run("import TYPE a").succeeds().stderr, &["could not be compared"]);
    world.follow("");
    world.run("update size=big").fails(1, &["--accept-inputs"]);
}

fn a_resource_that_was_found_gone_can_be_imported_again(world: World) {
    world.create("name=a size=small");
    world.run("import TYPE a").fails(1, &["already exists"]);
    world.lose("a");
    world.run("read").fails(1, &["is gone"]);
    world.put("a", json!({"name": "a", "size": "restored"}));
    assert_eq!(world.run("import TYPE a").json()["paths"][0]["new"], "small");
    assert_eq!(world.run("show").json()["replaced"], json!([]));
    world.run("update").fails(1, &["size", "--accept-inputs"]);
    world.run("update --accept-inputs").succeeds();
    assert_eq!(world.cloud()["a"]["size"], "small");
}

fn a_resource_is_not_made_again_from_unverified_inputs(world: World) {
    world.put("a", json!({"name": "a", "size": "small"}));
    assert_eq!(world.run("import TYPE a size=big").json()["verified"], false);
    world.lose("a");
    world.run("update").fails(1, &["size", "--accept-inputs"]);
    assert_eq!(world.run("update --accept-inputs").json()["action"], "create");
}

#[test]
fn a_terraform_import_leaves_out_only_what_the_provider_refuses() {
    let world = World::new(Ecosystem::Terraform);
    let kept = json!({"name": "a", "size": "", "tags": {"team": "shop"}, "rule": [{"port": 0}, {"port": 80}]});
    let mut object = kept.clone();
    object["prefix"] = "".into();
    object["limit"] = 0.into();
    world.put("a", object);
    assert_eq!(world.run("import TYPE a").json()["paths"], json!([]));
    assert_eq!(world.record()["inputs"], kept);
}

#[test]
fn a_pulumi_import_that_reads_no_inputs_is_unverified() {
    let lab = Lab::with(r#"Read:with={"size":"small"}"#);
    assert_has(&lab.cli("import fake:index:Thing a --state r.json").succeeds().stderr, &["an update is refused"]);
    assert_eq!(lab.cli("update --state r.json").json()["action"], "none");
    lab.cli("update colour=red --state r.json").fails(1, &["--accept-inputs"]);
    assert!(lab.calls("Update").is_empty());
}
