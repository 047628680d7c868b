//! A write-only input is never stored, and never dropped silently.

use provhost::{Error, props};
use serde_json::json;

use super::world::*;
use crate::support::*;

#[test]
fn a_change_has_to_give_each_write_only_input_again_or_unset_it() {
    let world = World::new(Ecosystem::Terraform);
    world.create("name=a password=hunter2 rule.port:=80 rule.key=swordfish");
    assert_eq!(world.record()["write_only"], json!(["password", "rule.key"]));
    assert_lacks(world.read("r.json"), "hunter2");
    assert_lacks(world.read("r.json"), "swordfish");

    assert_eq!(world.run("update").json()["action"], "none");
    world.run("update size=big").fails(1, &["password, rule.key", "--unset"]);
    world.run("update --force-replace password=hunter2").fails(1, &[": rule.key"]);
    assert_eq!(world.mutations(), NONE);

    world.run("update size=big password=hunter2 rule[0].key=swordfish").succeeds();
    let rules = json!([{"port": 80, "key": "swordfish"}]);
    assert_eq!(world.cloud()["a"], json!({"name": "a", "size": "big", "password": "hunter2", "rule": rules}));

    world.run("update size=small --unset password --unset rule[0].key").succeeds();
    assert_eq!(world.cloud()["a"].get("password"), None);
    world.run("update size=big").succeeds();
    world.run("update --unset password").fails(2, &["no input \"password\""]);
}

#[test]
fn removing_a_block_drops_its_write_only_input() {
    let world = World::new(Ecosystem::Terraform);
    world.create("name=a rule[0].port:=80 rule[1].key=swordfish");
    world.run("update --unset rule[1]").succeeds();
    assert_eq!(world.cloud()["a"]["rule"], json!([{"port": 80, "key": null}]));
}

#[test]
fn a_write_only_input_alone_sends_nothing_and_says_so() {
    let world = World::new(Ecosystem::Terraform);
    world.create("name=a password=hunter2");
    let ran = world.run("update password=swordfish");
    assert_eq!(ran.json()["action"], "none");
    assert_has(&ran.stderr, &["nothing was sent", "password"]);
    assert_eq!(world.cloud()["a"]["password"], "hunter2");
}

#[test]
fn the_paths_outlive_a_gone_resource_and_a_pending_create() {
    let world = World::new(Ecosystem::Terraform);
    world.follow("Created:exit=1");
    world.run("create TYPE name=a password=hunter2").fails(1, &["may exist"]);
    world.follow("");
    world.run("import TYPE a").succeeds();
    world.run("update size=big").fails(1, &["password"]);
    world.lose("a");
    world.run("update").fails(1, &["password"]);

    world.follow("Check:fail=3");
    world.run("update").fails(1, &["password", "Without them", "it went wrong"]);
}

#[test]
fn a_handle_keeps_the_paths_in_the_resource() {
    let world = World::new(Ecosystem::Terraform);
    let (_host, run, provider) = world.provider();
    let made = provider.create(&run, world.token, props! { "name": "a", "password": "hunter2" }).unwrap();
    let read = provider.read(&run, &made).unwrap().unwrap();
    assert_eq!(read, made);
    let error = provider.update(&run, &read, props! { "name": "a", "size": "big" }).unwrap_err();
    assert!(matches!(&error, Error::MissingWriteOnly { paths, .. } if paths == &["password".parse().unwrap()]));
    let dropped = props! { "name": "a", "size": "big", "password": provhost::Value::Null };
    assert!(provider.update(&run, &read, dropped).unwrap().write_only.is_empty());
}

#[test]
fn a_write_only_input_is_followed_when_its_block_moves() {
    let world = World::new(Ecosystem::Terraform);
    world.create("name=a rule[0].port:=80 rule[1].port:=443 rule[1].key=swordfish");
    world.run("update --unset rule[0]").fails(1, &["rule[1].key"]);
    world.run("update --unset rule[0] rule[1].port:=8443").fails(1, &["rule[1].key"]);
    assert_eq!(world.mutations(), NONE);

    world.run("update --unset rule[0] rule[1].key=swordfish").succeeds();
    assert_eq!(world.cloud()["a"]["rule"], json!([{"port": 443, "key": "swordfish"}]));
    assert_eq!(world.record()["write_only"], json!(["rule[0].key"]));
}

#[test]
fn a_write_only_input_of_an_interrupted_update_counts_as_given() {
    let world = World::new(Ecosystem::Terraform);
    world.create("name=a");
    world.follow("Updated:exit=1");
    world.run("update size=big password=hunter2").fails(1, &["did not finish"]);
    world.follow("");
    world.run("update size=small").fails(1, &["password", "--unset"]);
    assert_eq!(world.cloud()["a"]["password"], "hunter2");
    world.run("update size=small --unset password").succeeds();
}
