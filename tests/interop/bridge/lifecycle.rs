//! The ordinary life of a bridged resource.

use serde_json::{Value as Json, json};

use super::depot::Depot;
use super::pair::Pair;
use super::{FRAMEWORK_BUCKET, SDK_BUCKET, test_both_buckets};
use crate::support::{assert_has, assert_lacks};

test_both_buckets!(
    a_bucket_is_created_edited_and_deleted,
    a_diff_has_each_changed_leaf,
    a_value_that_only_the_user_calls_secret_stays_hidden,
    drift_is_reported_and_corrected,
    a_bucket_deleted_outside_is_made_again,
    an_import_leaves_an_empty_diff,
    a_replacement_with_a_generated_name_creates_first,
    force_replace_needs_no_diff,
    force_replace_with_a_given_name_deletes_first,
);

/// Inputs of every shape. The cloud stores them as they are. The provider calls `password` and `token` sensitive.
fn bucket() -> Json {
    json!({
        "zone": "north",
        "size": 1,
        "password": "first-password",
        "tags": {"team": "web", "example.test/tier": "gold"},
        "rules": [{"port": 80}, {"port": 443, "token": "first-token"}],
    })
}

fn bucket_with(key: &str, value: Json) -> Json {
    let mut inputs = bucket();
    inputs[key] = value;
    inputs
}

/// The same bucket with a change to each kind of leaf.
fn edited_bucket() -> Json {
    json!({
        "zone": "north",
        "size": 2,
        "password": "second-password",
        "tags": {"owner": "ada", "example.test/tier": "silver"},
        "rules": [{"port": 8080}, {"port": 443, "token": "second-token"}],
    })
}

/// The leaves that differ between [`bucket`] and [`edited_bucket`], as [`leaves`] gives them.
fn edited_leaves() -> Json {
    json!({
        "password": ["update", "[secret]", "[secret]"],
        "rules[0].port": ["update", 80, 8080],
        "rules[1].token": ["update", "[secret]", "[secret]"],
        "size": ["update", 1, 2],
        "tags.owner": ["add", null, "ada"],
        "tags.team": ["delete", "web", null],
        "tags[\"example.test/tier\"]": ["update", "gold", "silver"],
    })
}

/// Turns a list of `paths` or `drift` into a map from each path to its change, old value and new value.
fn leaves(list: &Json) -> Json {
    let mut leaves = json!({});
    for leaf in list.as_array().expect("a list of leaves") {
        let path = leaf["path"].as_str().unwrap();
        assert!(leaves.get(path).is_none(), "{path} is listed twice in {list}");
        leaves[path] = json!([leaf["change"], leaf["old"], leaf["new"]]);
    }
    leaves
}

fn a_bucket_is_created_edited_and_deleted(token: &'static str) {
    let mut pair = Pair::new(token);
    let created = pair.create(&bucket());
    assert_eq!(created.calls, ["create main/site#1"]);
    assert_eq!(created.ran.json()["id"], pair.ours.generated_names()[0]);
    assert_eq!(pair.ours.objects(), json!({"main/site#1": bucket()}));
    pair.assert_settled();

    let updated = pair.update(&edited_bucket());
    assert_eq!(updated.calls, ["update main/site#1"]);
    assert_eq!(updated.ran.json()["action"], "update");
    assert_eq!(leaves(&updated.ran.json()["paths"]), edited_leaves());
    assert_eq!(pair.ours.objects(), json!({"main/site#1": edited_bucket()}));
    pair.assert_settled();

    let fewer = json!({"zone": "north", "size": 2, "rules": [{"port": 22}]});
    pair.set_inputs(&fewer);
    pair.up("update rules[0].port:=22 --unset rules[1] --unset tags --unset password");
    assert_eq!(pair.ours.objects(), json!({"main/site#1": fewer}));
    pair.assert_settled();

    assert_eq!(pair.delete().calls, ["delete main/site#1"]);
    assert_eq!(pair.ours.objects(), json!({}));
}

fn a_diff_has_each_changed_leaf(token: &'static str) {
    let mut pair = Pair::new(token);
    pair.create(&bucket());
    let record = pair.ours.record();
    pair.set_inputs(&edited_bucket());

    let ran = pair.ours.provhost("diff --input inputs.json");
    assert_eq!(ran.json()["action"], "update");
    assert_eq!(leaves(&ran.json()["paths"]), edited_leaves());
    for secret in ["first-password", "second-password", "first-token", "second-token"] {
        assert_lacks(format!("{ran:?}"), secret);
    }

    let shown = leaves(&pair.ours.provhost("diff --input inputs.json --show-secrets").json()["paths"]);
    assert_eq!(shown["password"], json!(["update", "first-password", "second-password"]));
    assert_eq!(shown["rules[1].token"], json!(["update", "first-token", "second-token"]));

    assert_eq!(pair.ours.provhost("diff --input inputs.json --exit-code").status, Some(3));
    assert_eq!(pair.ours.record(), record);
    assert!(pair.compare().is_empty());
}

/// The bridge does not accept secrets, so it answers with such a value in plain.
fn a_value_that_only_the_user_calls_secret_stays_hidden(token: &'static str) {
    let inputs = |key| json!({"tags": {"team": "web", "key": {"fn::secret": key}}});
    let mut pair = Pair::new(token);
    let created = pair.create(&inputs("hidden-one"));
    assert_eq!(pair.ours.objects()["main/site#1"]["tags"]["key"], "hidden-one");
    pair.assert_settled();

    let updated = pair.update(&inputs("hidden-two"));
    assert_eq!(leaves(&updated.ran.json()["paths"]), json!({"tags.key": ["update", "[secret]", "[secret]"]}));
    for depot in pair.both() {
        depot.put_object("main/site#1", &json!({"tags": {"team": "web", "key": "hidden-three"}}));
    }
    let read = pair.ours.provhost("read");
    assert_eq!(leaves(&read.json()["drift"]), json!({"tags.key": ["update", "[secret]", "[secret]"]}));
    let corrected = pair.up("update");
    assert_eq!(pair.ours.objects()["main/site#1"]["tags"]["key"], "hidden-two");

    for ran in [created.ran, updated.ran, read, corrected.ran, pair.ours.provhost("show")] {
        assert_lacks(format!("{:?}", ran.succeeds()), "hidden-");
    }
}

fn drift_is_reported_and_corrected(token: &'static str) {
    let mut pair = Pair::new(token);
    pair.create(&bucket());
    for depot in pair.both() {
        depot.put_object("main/site#1", &edited_bucket());
    }

    let diff = pair.ours.provhost("diff").json();
    assert_eq!(leaves(&diff["drift"]), edited_leaves());
    let corrections = json!({
        "password": ["update", "[secret]", "[secret]"],
        "rules[0].port": ["update", 8080, 80],
        "rules[1].token": ["update", "[secret]", "[secret]"],
        "size": ["update", 2, 1],
        "tags.owner": ["delete", "ada", null],
        "tags.team": ["add", null, "web"],
        "tags[\"example.test/tier\"]": ["update", "silver", "gold"],
    });
    assert_eq!(leaves(&diff["paths"]), corrections);
    assert_eq!(pair.ours.provhost("diff --no-refresh").json()["changes"], false);

    let updated = pair.up("update");
    assert_eq!(updated.calls, ["update main/site#1"]);
    assert_eq!(leaves(&updated.ran.json()["drift"]), edited_leaves());
    assert_eq!(pair.ours.objects(), json!({"main/site#1": bucket()}));
    pair.assert_settled();

    // A `read` stores the drifted state, and must not take it for what the user wants.
    for depot in pair.both() {
        depot.put_object("main/site#1", &bucket_with("size", json!(9)));
    }
    let read = pair.succeed("read", "refresh");
    assert_eq!(leaves(&read.ran.json()["drift"]), json!({"size": ["update", 1, 9]}));
    assert_eq!(pair.up("update").calls, ["update main/site#1"]);
    assert_eq!(pair.ours.objects(), json!({"main/site#1": bucket()}));
}

fn a_bucket_deleted_outside_is_made_again(token: &'static str) {
    let mut pair = Pair::new(token);
    pair.create(&bucket());
    for depot in pair.both() {
        depot.remove_object("main/site#1");
    }
    assert_eq!(pair.ours.provhost("diff").json()["action"], "create");

    let made = pair.up("update");
    assert_eq!(made.calls, ["create main/site#2"]);
    assert_eq!(made.ran.json()["action"], "create");
    assert_eq!(pair.ours.objects(), json!({"main/site#2": bucket()}));
    pair.assert_settled();

    pair.ours.remove_object("main/site#2");
    pair.ours.provhost("read").fails(1, &["gone"]);
    pair.ours.provhost("delete").succeeds();
    assert!(!pair.ours.has_record());
    assert!(!pair.ours.calls().contains(&"delete main/site#2".to_owned()));
}

fn an_import_leaves_an_empty_diff(token: &'static str) {
    let mut pair = Pair::new(token);
    for depot in pair.both() {
        depot.put_object("main/legacy", &bucket());
    }
    let their_words = format!("import {token} site legacy --protect=false --generate-code=false");
    let imported = pair.succeed(&format!("import {token} legacy"), &their_words);
    assert_eq!(imported.ran.json()["id"], "legacy");
    assert_eq!(imported.ran.json()["paths"], json!([]));
    let shown = pair.ours.provhost("show");
    for secret in ["first-password", "first-token"] {
        assert_lacks(format!("{:?} {:?}", imported.ran, shown.succeeds()), secret);
    }

    // Only `pulumi` is told the inputs. `provhost` goes on with those that it inferred.
    let mut inputs = bucket_with("name", json!("legacy"));
    pair.set_inputs(&inputs);
    pair.assert_settled();
    inputs["size"] = json!(2);
    pair.set_inputs(&inputs);
    assert_eq!(pair.up("update size:=2").calls, ["update main/legacy"]);
    assert_eq!(pair.ours.objects(), json!({"main/legacy": bucket_with("size", json!(2))}));
    assert_eq!(pair.delete().calls, ["delete main/legacy"]);
}

fn a_replacement_with_a_generated_name_creates_first(token: &'static str) {
    let mut pair = Pair::new(token);
    pair.create(&bucket());
    let paths = pair.ours.provhost("diff zone=south").json()["paths"].take();
    let zone = json!({"path": "zone", "change": "update", "old": "north", "new": "south", "replace": true});
    assert_has(&paths, &[&zone.to_string()]);
    pair.ours.provhost("update zone=south").fails(1, &["--replace"]);
    assert!(pair.compare().is_empty());

    let moved = bucket_with("zone", json!("south"));
    let replaced = pair.replace(&moved);
    assert_eq!(replaced.calls, ["create main/site#2", "delete main/site#1"]);
    assert_eq!(replaced.ran.json()["action"], "replace");
    assert_eq!(pair.ours.objects(), json!({"main/site#2": moved}));
    pair.assert_settled();
}

#[test]
fn an_sdk_replacement_with_a_given_name_deletes_first() {
    let mut pair = Pair::new(SDK_BUCKET);
    pair.create(&json!({"name": "fixed", "zone": "north"}));
    let replaced = pair.replace(&json!({"name": "fixed", "zone": "south"}));
    assert_eq!(replaced.calls, ["delete main/fixed", "create main/fixed"]);
    assert_eq!(pair.ours.objects(), json!({"main/fixed": {"zone": "south"}}));
}

/// The bridge's framework half does not ask for the old one to be deleted first.
#[test]
fn a_framework_replacement_with_a_given_name_fails_and_keeps_the_old_one() {
    let mut pair = Pair::new(FRAMEWORK_BUCKET);
    pair.create(&json!({"name": "fixed", "zone": "north"}));
    pair.set_inputs(&json!({"name": "fixed", "zone": "south"}));
    assert_eq!(pair.fail("update zone=south --replace", "fixed already exists").calls, ["create main/fixed"]);
    assert_eq!(pair.ours.objects(), json!({"main/fixed": {"zone": "north"}}));
    assert_eq!(pair.delete().calls, ["delete main/fixed"]);
}

fn force_replace_needs_no_diff(token: &'static str) {
    let mut pair = Pair::new(token);
    pair.create(&bucket());
    let replaced = pair.force_replace();
    assert_eq!(replaced.calls, ["create main/site#2", "delete main/site#1"]);
    assert_eq!(replaced.ran.json()["action"], "replace");
    assert_eq!(pair.ours.objects(), json!({"main/site#2": bucket()}));
    pair.assert_settled();
}

/// `pulumi up --replace` creates first and fails, since the name is taken, so it is no oracle here.
fn force_replace_with_a_given_name_deletes_first(token: &'static str) {
    let depot = Depot::new();
    depot.provhost(&format!("create {token} name=fixed zone=north")).succeeds();
    depot.provhost("update --force-replace").succeeds();
    assert_eq!(depot.calls(), ["create main/fixed", "delete main/fixed", "create main/fixed"]);
    assert_eq!(depot.objects(), json!({"main/fixed": {"zone": "north"}}));
}

/// Only a framework resource can lack an `id` attribute.
#[test]
fn a_replaced_resource_with_no_id_is_deleted() {
    let mut pair = Pair::new("depot:framework:Grant");
    assert_eq!(pair.create(&json!({"user": "ada", "role": "reader"})).ran.json()["id"], "missing ID");

    let replaced = pair.replace(&json!({"user": "bob", "role": "reader"}));
    assert_eq!(replaced.ran.json()["id"], "missing ID");
    assert_eq!(replaced.calls, ["create main/bob", "delete main/ada"]);
    assert_eq!(pair.ours.objects(), json!({"main/bob": {"role": "reader"}}));
    pair.assert_settled();
    assert_eq!(pair.delete().calls, ["delete main/bob"]);
}
