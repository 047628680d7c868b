//! The options and settings of a resource that was captured from a Python program.
//!
//! Pulumi 3.125 has no `envVarMappings`, `pulumi:autonaming` or `hideDiffs`, so those tests have no oracle.

use serde_json::{Value as Json, json};

use super::depot::{Depot, NAME};
use super::pair::Pair;
use super::{SDK_BUCKET, test_both_buckets};
use crate::support::Running;

test_both_buckets!(
    an_explicit_provider_keeps_its_account,
    env_var_mappings_choose_the_account,
    verbatim_autonaming_adds_no_suffix,
    disabled_autonaming_needs_a_name,
    an_autonaming_pattern_is_filled_in,
    deleted_with_sends_no_delete_once_the_parent_has_gone,
    deleted_with_still_deletes_while_the_parent_exists,
    ignore_changes_keeps_the_old_values,
    replace_on_changes_turns_an_update_into_a_replacement,
);

const CREATE: &str = "create --from all.json site";
const UPDATE: &str = "update --from all.json";
const REPLACE: &str = "update --from all.json --replace";

/// An entry of `program.json`. The options have the names that the Python SDK gives them.
fn resource(token: &str, name: &str, inputs: Json, options: Json) -> Json {
    json!({"type": token, "name": name, "inputs": inputs, "options": options})
}

fn site_program(token: &str, inputs: Json, options: Json) -> Json {
    json!([resource(token, NAME, inputs, options)])
}

/// A program in which `site` has a provider of its own, with these inputs and options.
fn program_with_provider(token: &str, inputs: Json, options: Json) -> Json {
    json!([
        resource("pulumi:providers:depot", "other", inputs, options),
        resource(token, NAME, json!({"size": 1}), json!({"provider": "other"})),
    ])
}

fn an_explicit_provider_keeps_its_account(token: &'static str) {
    let mut pair = Pair::new(token);
    pair.set_program(&program_with_provider(token, json!({"account": "staging"}), json!({})));
    assert_eq!(pair.up(CREATE).calls, ["create staging/site#1"]);
    pair.assert_settled();
    assert_eq!(pair.delete().calls, ["delete staging/site#1"]);
}

fn env_var_mappings_choose_the_account(token: &'static str) {
    let depot = Depot::new();
    let options = json!({"env_var_mappings": {"OTHER_ACCOUNT": "DEPOT_ACCOUNT"}});
    depot.declare(&program_with_provider(token, json!({}), options));
    depot.capture().succeeds();
    let run = |words: &str| {
        let mut command = depot.command(&format!("{words} --state site.json"));
        command.env("DEPOT_ACCOUNT", "production").env("OTHER_ACCOUNT", "staging");
        Running::start(&mut command, "").finish().succeeds();
    };

    run(CREATE);
    assert_eq!(depot.objects(), json!({"staging/site#1": {"size": 1}}));
    run("update size:=2");
    run("delete");
    assert_eq!(depot.calls(), ["create staging/site#1", "update staging/site#1", "delete staging/site#1"]);
}

/// Returns a depot that has captured a bucket with no name, in a stack with this `pulumi:autonaming`.
fn captured_with_autonaming(token: &str, setting: Json) -> Depot {
    let depot = Depot::new();
    depot.lab.write("Pulumi.dev.yaml", format!("config:\n  pulumi:autonaming: {setting}\n"));
    depot.declare(&site_program(token, json!({"zone": "north"}), json!({})));
    depot.capture().succeeds();
    depot
}

fn verbatim_autonaming_adds_no_suffix(token: &'static str) {
    let depot = captured_with_autonaming(token, json!({"mode": "verbatim"}));
    depot.provhost(CREATE).succeeds();
    assert_eq!(depot.objects(), json!({"main/site": {"zone": "north"}}));

    // The replacement has the same name, so the old bucket has to go first.
    depot.provhost("update zone=south --replace").succeeds();
    assert_eq!(depot.calls(), ["create main/site", "delete main/site", "create main/site"]);
    assert_eq!(depot.objects(), json!({"main/site": {"zone": "south"}}));
}

fn disabled_autonaming_needs_a_name(token: &'static str) {
    let depot = captured_with_autonaming(token, json!({"mode": "disabled"}));
    depot.provhost(CREATE).fails(1, &["automatic naming is disabled"]);
    assert!(!depot.has_record());
    depot.provhost(&format!("{CREATE} name=chosen")).succeeds();
    assert_eq!(depot.calls(), ["create main/chosen"]);
}

fn an_autonaming_pattern_is_filled_in(token: &'static str) {
    let depot = captured_with_autonaming(token, json!({"pattern": "${project}-${stack}-${name}-${hex(7)}"}));
    depot.provhost(CREATE).succeeds();
    depot.provhost("update size:=2").succeeds();
    depot.provhost("update zone=south --replace").succeeds();
    let calls = [
        "create main/files-dev-site#1",
        "update main/files-dev-site#1",
        "create main/files-dev-site#2",
        "delete main/files-dev-site#1",
    ];
    assert_eq!(depot.calls(), calls);
}

/// The bridge's framework half ignores timeouts.
#[test]
fn custom_timeouts_reach_an_sdk_resource() {
    let options = json!({"custom_timeouts": {"create": "5m", "update": "90s", "delete": "1h30m"}});
    let mut pair = Pair::new(SDK_BUCKET);
    pair.set_program(&site_program(SDK_BUCKET, json!({"size": 1}), options.clone()));
    assert_eq!(pair.up(CREATE).calls, ["create main/site#1 within 5m0s"]);
    pair.set_program(&site_program(SDK_BUCKET, json!({"size": 2}), options));
    assert_eq!(pair.up(UPDATE).calls, ["update main/site#1 within 1m30s"]);
    assert_eq!(pair.delete().calls, ["delete main/site#1 within 1h30m0s"]);
}

fn parent(token: &str) -> Json {
    resource(token, "parent", json!({"name": "parent"}), json!({}))
}

/// Returns a pair with the bucket `parent`, whose record is `parent.json`, and with `site`, which the cloud deletes
/// along with it. The cloud fails a delete of what does not exist.
fn with_parent_and_child(token: &'static str) -> Pair {
    let child = resource(token, NAME, json!({"parent": "parent"}), json!({"deleted_with": "parent"}));
    let mut pair = Pair::new(token);
    pair.set_program(&json!([parent(token)]));
    pair.pulumi("up").succeeds();
    pair.ours.lab.cli("create --from all.json parent --state parent.json").succeeds();
    pair.set_program(&json!([parent(token), child]));
    assert_eq!(pair.up(CREATE).calls, ["create main/parent", "create main/site#1"]);
    pair
}

fn deleted_with_sends_no_delete_once_the_parent_has_gone(token: &'static str) {
    let mut pair = with_parent_and_child(token);
    pair.ours.lab.cli("delete --state parent.json").succeeds();
    let deleted = pair.delete();
    assert_eq!(deleted.calls, ["delete main/parent"]);
    assert_eq!(deleted.ran.json()["deleted"], false);
    assert_eq!(pair.ours.objects(), json!({}));
}

fn deleted_with_still_deletes_while_the_parent_exists(token: &'static str) {
    let mut pair = with_parent_and_child(token);
    pair.theirs.declare(&json!([parent(token)]));
    assert_eq!(pair.up("delete").calls, ["delete main/site#1"]);
    assert_eq!(pair.ours.objects(), json!({"main/parent": {}}));
}

fn ignore_changes_keeps_the_old_values(token: &'static str) {
    let program = |inputs| site_program(token, inputs, json!({"ignore_changes": ["zone", "size", "tags.owner"]}));
    let mut pair = Pair::new(token);
    pair.set_program(&program(json!({"zone": "north", "size": 1, "tags": {"owner": "ada", "team": "web"}})));
    pair.up(CREATE);

    pair.set_program(&program(json!({"zone": "south", "size": 2, "tags": {"owner": "bob", "team": "web"}})));
    assert_eq!(pair.up(UPDATE).ran.json()["action"], "none");

    // An ignored value that was changed in the cloud survives an update of another.
    for depot in pair.both() {
        depot.put_object("main/site#1", &json!({"zone": "north", "size": 9, "tags": {"owner": "ada", "team": "web"}}));
    }
    pair.set_program(&program(json!({"zone": "south", "size": 2, "tags": {"owner": "bob", "team": "data"}})));
    assert_eq!(pair.up(UPDATE).calls, ["update main/site#1"]);
    let expected = json!({"zone": "north", "size": 9, "tags": {"owner": "ada", "team": "data"}});
    assert_eq!(pair.ours.objects(), json!({"main/site#1": expected}));
}

fn replace_on_changes_turns_an_update_into_a_replacement(token: &'static str) {
    let program = |inputs| site_program(token, inputs, json!({"replace_on_changes": ["tags"]}));
    let mut pair = Pair::new(token);
    pair.set_program(&program(json!({"size": 1, "tags": {"team": "web"}})));
    pair.up(CREATE);
    pair.set_program(&program(json!({"size": 2, "tags": {"team": "web"}})));
    assert_eq!(pair.up(UPDATE).calls, ["update main/site#1"]);

    let retagged = json!({"size": 2, "tags": {"team": "data"}});
    pair.set_program(&program(retagged.clone()));
    pair.ours.provhost(UPDATE).fails(1, &["--replace"]);
    assert_eq!(pair.up(REPLACE).calls, ["create main/site#2", "delete main/site#1"]);
    assert_eq!(pair.ours.objects(), json!({"main/site#2": retagged}));
}

#[test]
fn an_option_that_is_not_honoured_is_refused_by_name() {
    let depot = Depot::new();
    depot.declare(&site_program(SDK_BUCKET, json!({"size": 1}), json!({"hide_diffs": ["size"]})));
    depot.capture().succeeds();
    depot.provhost(CREATE).fails(1, &["hideDiffs"]);
    assert!(depot.calls().is_empty(), "{:?}", depot.calls());
    assert!(!depot.has_record());
}

/// The SDK answers such an Update with no outputs but `__provider`. `pulumi` stores that, so it is no oracle here.
#[test]
fn new_code_in_a_dynamic_provider_with_no_update_keeps_the_outputs() {
    let program = include_str!("receipt.py");
    let depot = Depot::new();
    depot.lab.write("__main__.py", program);
    depot.capture().succeeds();
    let created = depot.provhost(CREATE).json();
    assert_eq!(created["outputs"]["path"], "receipt.txt");

    depot.lab.write("__main__.py", program.replace("first edition", "second edition"));
    depot.capture().succeeds();
    assert_eq!(depot.provhost(UPDATE).json()["outputs"], created["outputs"]);
    assert_eq!(depot.lab.read("receipt.txt"), "paid");

    depot.provhost("delete").succeeds();
    assert!(!depot.lab.path("receipt.txt").exists());
    assert_eq!(depot.lab.read("deleted-by.txt"), "second edition");
}
