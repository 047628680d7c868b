//! What only the provider's schema can tell: which results are secret, and which token a short one stands for.

use provhost::{Config, Map};
use serde_json::json;

use super::depot::{Depot, NAME};
use crate::installed;
use crate::support::{Lab, Ran, Running, assert_has, assert_lacks};

const LOGIN: &str = "depot:auth/getLogin:getLogin";
const KEYS: &str = "depot:index/getKeys:getKeys";
const LOCKER: &str = "depot:storage/locker:Locker";
const DISPLAYED_LOCKER: &str = "depot:storage:Locker";

fn run(depot: &Depot, words: &str) -> Ran {
    Running::start(&mut depot.command(words), "").finish()
}

#[test]
fn what_a_data_source_calls_sensitive_is_secret() {
    let depot = Depot::new();
    let login = run(&depot, &format!("invoke {LOGIN}")).json();
    let rules = json!([{"port": 22, "token": "[secret]"}]);
    assert_eq!(
        login,
        json!({"id": "login", "user": "ada", "password": "[secret]", "headers": "[secret]", "rules": rules})
    );
    let keys = run(&depot, &format!("invoke {KEYS}")).json();
    assert_eq!(keys["master"], "[secret]");
    assert_eq!(keys["byZone"], json!({"north": {"port": 443, "token": "[secret]"}}));

    let shown = run(&depot, &format!("--record log invoke {LOGIN} --show-secrets")).json();
    assert_eq!(shown["password"], "password-hush");
    // The bridge itself has not marked it.
    assert_has(depot.lab.read("log"), &[r#""password":"password-hush""#]);
}

#[test]
fn a_recording_has_neither_those_secrets_nor_the_schema_and_replays() {
    let depot = Depot::new();
    for function in [LOGIN, KEYS] {
        run(&depot, &format!("--record log invoke {function}")).succeeds();
    }
    let log = depot.lab.read("log");
    assert_has(&log, &[r#""user":"ada""#]);
    assert_lacks(&log, "hush");
    assert_lacks(&log, "GetSchema");
    let replayed = run(&depot, "replay log");
    assert_has(&replayed.succeeds().stdout, &["getLogin ... ok", "getKeys ... ok"]);
}

#[test]
fn the_type_that_pulumi_displays_is_stored_as_the_one_that_pulumi_stores() {
    let theirs = Depot::new();
    theirs.declare(&json!([{"type": LOCKER, "name": NAME, "inputs": {"name": "one"}}]));
    theirs.lab.pulumi("stack init dev").succeeds();
    assert_has(&theirs.lab.pulumi("up --yes --skip-preview").succeeds().stdout, &[DISPLAYED_LOCKER]);
    assert_has(&theirs.lab.pulumi("stack export").succeeds().stdout, &[&format!("::{LOCKER}::{NAME}")]);

    let ours = Depot::new();
    let assert_real_token = || {
        assert_eq!(ours.record()["type"], LOCKER);
        assert_has(&ours.record()["urn"], &[&format!("::{LOCKER}::{NAME}")]);
    };
    ours.provhost(&format!("create {DISPLAYED_LOCKER} --name {NAME} name=one")).succeeds();
    assert_eq!(ours.objects(), theirs.objects());
    assert_real_token();
    ours.provhost("update size=2").succeeds();

    ours.provhost("forget").succeeds();
    ours.provhost(&format!("import {DISPLAYED_LOCKER} one --name {NAME}")).succeeds();
    assert_real_token();
    ours.provhost("delete").succeeds();
    assert_eq!(ours.objects(), json!({}));
}

#[test]
fn a_failed_create_is_taken_up_again_under_the_short_token() {
    let depot = Depot::new();
    let create = format!("create {DISPLAYED_LOCKER} name=one");
    depot.set_fault("refuse");
    depot.provhost(&create).fails(1, &["the quota is used up"]);
    assert_eq!(depot.record()["type"], LOCKER);

    depot.clear_fault("refuse");
    depot.set_fault("lose-answer");
    depot.provhost(&create).fails(1, &["the connection was lost"]);
    depot.provhost(&format!("import {DISPLAYED_LOCKER} one")).succeeds();
    assert_eq!(depot.record()["type"], LOCKER);
}

#[test]
fn every_command_takes_a_short_token() {
    let depot = Depot::new();
    assert_eq!(run(&depot, "invoke depot:auth:getLogin").json()["password"], "[secret]");
    assert_eq!(run(&depot, "invoke depot:getKeys").json()["master"], "[secret]");
    assert_eq!(
        run(&depot, &format!("schema depot {DISPLAYED_LOCKER}")).json(),
        run(&depot, &format!("schema depot {LOCKER}")).json()
    );
    assert_has(&run(&depot, &format!("create {DISPLAYED_LOCKER} name=one --preview")).succeeds().stdout, &["one"]);
    let verified = run(&depot, &format!("verify {DISPLAYED_LOCKER} name=one"));
    assert_eq!(verified.status, run(&depot, &format!("verify {LOCKER} name=one")).status, "{verified:#?}");
    // Each verification creates it a second time, after deleting it.
    assert_eq!(depot.calls().iter().filter(|call| *call == "create main/one").count(), 4);
}

#[test]
fn an_ambiguous_token_is_refused_with_its_meanings() {
    let depot = Depot::new();
    let meanings = "depot:storage:Crate is ambiguous; use one of depot:storage/large:Crate, depot:storage/small:Crate";
    depot.provhost("create depot:storage:Crate name=one").fails(1, &[meanings]);
    assert!(!depot.has_record() && depot.calls().is_empty());
    depot.provhost("create depot:storage/small:Crate name=one").succeeds();
}

#[test]
fn a_cached_schema_marks_the_same_secrets_and_is_what_the_provider_sent() {
    let depot = Depot::new();
    let provider = installed("bridge/pulumi-resource-depot");
    let lab = Lab::new();
    // The depot's own launcher is a script, which is never cached.
    lab.link("plugins/pulumi-resource-depot", &provider);
    let builder = || lab.builder().env("HOME", lab.path("")).env("DEPOT_CLOUD", depot.lab.path("cloud"));
    for _ in 0..2 {
        let host = builder().build().unwrap();
        let run = host.begin().unwrap();
        let provider = host.provider(&run, "depot", Config::default()).unwrap();
        assert!(provider.invoke(&run, "depot:auth:getLogin", Map::new()).unwrap()["password"].is_secret());
    }

    let host = builder().on_load(|_, _, _| Err("it was started".into())).build().unwrap();
    let schema = host.schema(&host.begin().unwrap(), "depot").unwrap();
    let sent = run(&depot, "schema depot").json();
    assert_eq!(schema.to_json().unwrap().parse::<serde_json::Value>().unwrap(), sent);
    assert!(schema.resource_types().eq(sent["resources"].as_object().unwrap().keys()));
    let login = schema.function(LOGIN).unwrap();
    assert!(login.outputs["password"].secret && !login.outputs["user"].secret);
    let bucket = schema.resource(super::SDK_BUCKET).unwrap();
    assert!(bucket.inputs["name"].forces_replacement, "{bucket:#?}");
}
