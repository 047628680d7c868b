//! Records that earlier releases wrote open whole, and their resources can still be managed.
//!
//! The files in `records/` are never edited: a new format gets a new folder beside theirs.

use std::path::Path;

use provhost::record::{self, Pending};
use provhost::{Health, Value, props};
use serde_json::{Value as Json, json};

use super::world::*;
use crate::support::*;

in_both_ecosystems!(
    version_1_opens_whole,
    a_version_1_resource_is_updated_and_deleted,
    a_pending_version_1_create_is_settled_by_an_import,
    a_file_that_is_no_record_of_ours_is_refused_and_left_as_it_is,
);

const PASSPHRASE: (&str, &str) = ("PULUMI_CONFIG_PASSPHRASE", "fixture");

/// Makes a frozen record the world's.
fn thaw(world: &World, version: u32, name: &str) {
    let ecosystem = if world.is_terraform() { "terraform" } else { "pulumi" };
    let file = format!("tests/suite/lifecycle/records/v{version}/{ecosystem}-{name}.json");
    world.write("r.json", std::fs::read(Path::new(env!("CARGO_MANIFEST_DIR")).join(file)).unwrap());
}

fn version_1_opens_whole(world: World) {
    let host = world.builder().env(PASSPHRASE.0, PASSPHRASE.1).build().unwrap();
    let inputs = props! { "name": "a", "size": "small", "token": Value::secret("hunter2") };
    for name in ["plain", "encrypted", "pending-create", "pending-update", "pending-delete", "tainted", "gone"] {
        thaw(&world, 1, name);
        let state = record::load(&host, world.path("r.json")).unwrap();
        assert_eq!((&state.inputs, &state.setup.config.values), (&inputs, &props! { "region": "home" }), "{name}");
        assert_eq!(state.setup.spec.working_dir.as_deref(), Some(Path::new("/srv/frozen")), "{name}");
        assert_eq!(state.gone, name == "gone");
        match (&state.pending, name) {
            (Some(Pending::Create { inputs: meant, refused: false, .. }), "pending-create") => {
                assert_eq!(*meant, inputs)
            }
            (Some(Pending::Update { inputs, .. }), "pending-update") => assert_eq!(inputs["size"], "big".into()),
            (Some(Pending::Delete), "pending-delete") => {}
            (pending, _) => assert!(pending.is_none() && !name.starts_with("pending"), "{name}"),
        }
        let Some(resource) = &state.resource else {
            assert_eq!(name, "pending-create");
            continue;
        };
        assert_eq!((resource.id.as_str(), &resource.outputs["token"]), ("a", &inputs["token"]), "{name}");
        assert_eq!(resource.health == Health::Tainted, name == "tainted");
        assert_eq!(resource.private.is_empty(), !world.is_terraform());
    }
}

fn a_version_1_resource_is_updated_and_deleted(world: World) {
    let object = |size: &str| json!({"name": "a", "size": size, "token": "hunter2"});
    let run = |words: &str| world.cli_with(PASSPHRASE, &format!("{words} --state r.json"));
    thaw(&world, 1, "plain");
    run("read").fails(1, &["/srv/frozen, which is gone", "--working-dir"]);
    for name in ["plain", "encrypted", "pending-update", "pending-delete", "tainted", "gone"] {
        thaw(&world, 1, name);
        if name != "gone" {
            world.put("a", object("small"));
        }
        run("update size=huge --replace --working-dir .").succeeds();
        assert_eq!((world.cloud(), &world.record()["version"]), (json!({"a": object("huge")}), &json!(2)), "{name}");
        assert_lacks(world.read("r.json"), "hunter2");
        run("delete").succeeds();
        assert_eq!(world.cloud(), json!({}), "{name}");
    }
}

fn a_pending_version_1_create_is_settled_by_an_import(world: World) {
    thaw(&world, 1, "pending-create");
    world.put("a", json!({"name": "a", "size": "small", "token": "hunter2"}));
    world.run("delete").fails(1, &["a create did not finish"]);
    let imported = world.run("import TYPE a --working-dir .").json();
    assert_eq!((&imported["paths"], &imported["outputs"]["token"]), (&json!([]), &json!("[secret]")));
    world.run("delete").succeeds();
    assert_eq!(world.cloud(), json!({}));
}

fn a_file_that_is_no_record_of_ours_is_refused_and_left_as_it_is(world: World) {
    let cases = [
        (r#"{"version": 3, "shape": "new"}"#, "newer provhost"),
        ("[]", "not a resource record"),
        ("{\"ver", "damaged"),
        ("", "damaged"),
    ];
    for (text, reason) in cases {
        world.write("r.json", text);
        for verb in ["delete", "show", "forget"] {
            world.run(verb).fails(1, &["r.json", reason]);
        }
        assert_eq!(world.read("r.json"), text);
    }
}

#[test]
fn a_version_1_leftover_is_deleted() {
    let world = World::new(Ecosystem::Pulumi);
    thaw(&world, 1, "replaced");
    for id in ["a", "b"] {
        world.put(id, json!({"name": id, "size": "small", "token": "hunter2"}));
    }
    world.run("update --working-dir .").succeeds();
    assert_eq!(world.cloud().as_object().map(|objects| objects.keys().collect::<Vec<_>>()).unwrap(), ["b"]);
    assert_eq!(world.record().get("replaced"), None::<&Json>);
}
