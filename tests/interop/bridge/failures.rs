//! Creates that fail or are stopped, and reads that fail. The bridge gives every error the status UNKNOWN.

use std::fs::File;

use rustix::process::Signal;
use serde_json::json;

use super::depot::Depot;
use super::pair::Pair;
use super::{FRAMEWORK_BUCKET, SDK_BUCKET, test_both_buckets};
use crate::support::{Running, assert_has, eventually};

test_both_buckets!(
    a_refused_create_can_be_tried_again,
    a_refused_create_can_be_deleted,
    a_refused_replacement_keeps_the_old_bucket,
    an_unhealthy_read_warns_and_keeps_its_state,
    a_stopped_create_that_succeeds_is_recorded,
    a_stopped_create_that_fails_stays_pending,
    a_killed_create_stays_pending,
);

fn create_words(token: &str) -> String {
    format!("create {token} --name site size:=1")
}

/// Returns a pair whose first create failed for this reason, because of a fault that has been cleared since.
fn after_failed_create(token: &'static str, fault: &str, reason: &str) -> Pair {
    let mut pair = Pair::new(token);
    pair.set_inputs(&json!({"size": 1}));
    for depot in pair.both() {
        depot.set_fault(fault);
    }
    assert_eq!(pair.fail(&create_words(token), reason).calls, ["create main/site#1"]);
    for depot in pair.both() {
        depot.clear_fault(fault);
    }
    pair
}

fn a_refused_create_can_be_tried_again(token: &'static str) {
    let mut pair = after_failed_create(token, "refuse", "the quota is used up");
    assert_eq!(pair.ours.objects(), json!({}));

    let created = pair.up(&create_words(token));
    assert_has(&created.ran.stderr, &["warning"]);
    assert_eq!(pair.ours.objects(), json!({"main/site#2": {"size": 1}}));
    assert!(pair.ours.record()["pending"].is_null());
    pair.assert_settled();
}

fn a_refused_create_can_be_deleted(token: &'static str) {
    let mut pair = after_failed_create(token, "refuse", "the quota is used up");
    let deleted = pair.delete();
    assert_has(&deleted.ran.stderr, &["warning"]);
    assert!(deleted.calls.is_empty(), "{:?}", deleted.calls);
}

fn a_refused_replacement_keeps_the_old_bucket(token: &'static str) {
    let mut pair = Pair::new(token);
    pair.create(&json!({"zone": "north"}));
    let moved = json!({"zone": "south"});
    pair.set_inputs(&moved);
    for depot in pair.both() {
        depot.set_fault("refuse");
    }
    pair.fail("update zone=south --replace", "the quota is used up");
    assert_eq!(pair.ours.objects(), json!({"main/site#1": {"zone": "north"}}));

    for depot in pair.both() {
        depot.clear_fault("refuse");
    }
    assert_eq!(pair.replace(&moved).calls, ["create main/site#3", "delete main/site#1"]);
}

#[test]
fn a_half_made_sdk_bucket_is_updated_in_place() {
    let mut pair = after_failed_create(SDK_BUCKET, "half-made", "could not be set up");
    assert_eq!(pair.ours.objects(), json!({"main/site#1": {}}));
    assert_eq!(pair.ours.record()["id"], pair.ours.generated_names()[0]);

    let updated = pair.up("update");
    assert_eq!(updated.calls, ["update main/site#1"]);
    assert_eq!(updated.ran.json()["action"], "update");
    assert_eq!(pair.ours.objects(), json!({"main/site#1": {"size": 1}}));
    pair.assert_settled();
}

/// The bridge drops the state that a framework resource returns with an error, so `pulumi` loses the bucket.
#[test]
fn a_half_made_framework_bucket_can_be_imported_by_its_pending_name() {
    let depot = after_failed_create(FRAMEWORK_BUCKET, "half-made", "could not be set up").ours;
    let name = pending_name(&depot);
    depot.provhost(&format!("import {FRAMEWORK_BUCKET} {name}")).succeeds();
    depot.provhost("update size:=1").succeeds();
    assert_eq!(depot.calls(), ["create main/site#1", "update main/site#1"]);
    assert_eq!(depot.objects(), json!({"main/site#1": {"size": 1}}));
}

/// The bridge never answers a Read with ErrorResourceInitFailed, so the fixture puts its answer into that error.
fn an_unhealthy_read_warns_and_keeps_its_state(token: &'static str) {
    let mut pair = Pair::new(token);
    pair.create(&json!({"size": 1}));
    for depot in pair.both() {
        depot.put_object("main/site#1", &json!({"size": 9}));
        depot.set_fault("unhealthy");
    }
    let read = pair.succeed("read", "refresh");
    assert_has(&read.ran.stderr, &["warning", "the health check fails"]);
    assert_eq!(pair.ours.record()["outputs"]["size"], 9);

    assert_eq!(pair.up("update").calls, ["update main/site#1"]);
    assert_eq!(pair.ours.objects(), json!({"main/site#1": {"size": 1}}));
    assert_eq!(pair.delete().calls, ["delete main/site#1"]);
}

/// Starts a create, and stops it once the bucket exists. The bridge ignores Cancel, so the create goes on until
/// the returned file is dropped.
fn stop_during_create(depot: &Depot, token: &str) -> (Running, File) {
    let hold = depot.hold_creates();
    let running = depot.spawn(&create_words(token));
    eventually("the bucket is made", || depot.objects() != json!({}));
    running.signal(Signal::INT);
    running.heard("Stopping");
    (running, hold)
}

/// Returns the name in the record's pending create, which has to be that of the bucket in the cloud.
#[track_caller]
fn pending_name(depot: &Depot) -> String {
    let pending = depot.record()["pending"].take();
    let name = depot.generated_names().remove(0);
    assert_eq!(pending["operation"], "create");
    assert_eq!(pending["inputs"], json!({"size": 1}));
    assert_eq!(pending["checked_inputs"]["name"], name);
    name
}

#[track_caller]
fn assert_pending_until_imported(depot: &Depot, token: &str) {
    let name = pending_name(depot);
    for words in [create_words(token).as_str(), "update", "delete"] {
        depot.provhost(words).fails(1, &["a create did not finish"]);
    }
    assert_eq!(depot.provhost(&format!("import {token} {name}")).json()["paths"], json!([]));
    assert_eq!(depot.provhost("update").json()["action"], "none");
    depot.provhost("delete").succeeds();
    assert_eq!(depot.calls(), ["create main/site#1", "delete main/site#1"]);
    assert_eq!(depot.objects(), json!({}));
}

fn a_stopped_create_that_succeeds_is_recorded(token: &'static str) {
    let depot = Depot::new();
    let (running, hold) = stop_during_create(&depot, token);
    drop(hold);
    running.finish();
    assert_eq!(depot.record()["id"], depot.generated_names()[0]);
    assert!(depot.record()["pending"].is_null());
    depot.provhost("delete").succeeds();
    assert_eq!(depot.objects(), json!({}));
}

fn a_stopped_create_that_fails_stays_pending(token: &'static str) {
    let depot = Depot::new();
    depot.set_fault("lose-answer");
    let (running, hold) = stop_during_create(&depot, token);
    drop(hold);
    running.finish().fails(130, &["the connection was lost"]);
    assert_pending_until_imported(&depot, token);
}

fn a_killed_create_stays_pending(token: &'static str) {
    let depot = Depot::new();
    let (running, hold) = stop_during_create(&depot, token);
    running.signal(Signal::INT);
    assert_eq!(running.finish().status, Some(130));
    drop(hold);
    assert_pending_until_imported(&depot, token);
}
