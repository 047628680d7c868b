//! A resource's identity is kept, upgraded, listed and imported by.

use serde_json::json;

use super::Hotel;

#[test]
fn an_identity_is_sent_with_every_call_and_upgraded_once() {
    for hotel in Hotel::both() {
        let lab = &hotel.lab;
        hotel.cli("create hotel_room name=a guest=ada --state r.json").succeeds();
        lab.cli("update guest=bob --state r.json").succeeds();
        lab.cli("update guest=cy --no-refresh --state r.json").succeeds();
        assert_eq!(lab.cli("show --state r.json").json()["identity"], json!({"name": "a"}));

        hotel.install("HOTEL_IDENTITY=1");
        lab.cli("read --state r.json").succeeds();
        lab.cli("update guest=di --state r.json").succeeds();
        assert_eq!(hotel.noted(&["upgrade"]), [r#"upgrade {"name":"a"}"#]);
        assert_eq!(lab.cli("show --state r.json").json()["identity"], json!({"door": "a"}));

        hotel.install("");
        lab.cli("read --state r.json").fails(1, &["a newer version of the provider", "its identity has version 1"]);
        hotel.install("HOTEL_IDENTITY=1");
        lab.cli("delete --state r.json").succeeds();
        assert_eq!(hotel.noted(&["delete"]), ["delete a"]);
    }
}

#[test]
fn an_identity_outlives_a_provider_that_fails_to_give_its_schema() {
    let [_, hotel] = Hotel::both();
    let lab = &hotel.lab;
    hotel.cli("create hotel_room name=a guest=ada --state r.json").succeeds();
    hotel.install("HOTEL_FAILURES=100");
    for words in ["read", "update guest=bob --no-refresh"] {
        lab.cli(&format!("{words} --state r.json")).fails(1, &["the register is mislaid"]);
    }
    hotel.install("HOTEL_FAILURES=1");
    lab.cli("update guest=bob --state r.json").succeeds();
    assert_eq!(lab.cli("show --state r.json").json()["identity"], json!({"name": "a"}));
}

#[test]
fn a_list_is_filtered_and_limited_and_its_resources_can_be_imported() {
    for hotel in Hotel::both() {
        let lab = &hotel.lab;
        for name in ["east1", "east2", "west1"] {
            lab.write(&format!("cloud/{name}.room"), "ada");
        }
        let count = |words: &str| hotel.cli(words).json().as_array().unwrap().len();
        assert_eq!([count("list hotel_room"), count("list list.hotel_room prefix=east")], [3, 2]);
        let first = json!([{"id": null, "identity": {"name": "east1"}, "name": "Room east1"}]);
        assert_eq!(hotel.cli("list hotel_room --limit 1").json(), first);
        hotel.cli("list hotel_room prefix=bad").fails(1, &["No such wing"]);
        hotel.cli("list hotel_suite").fails(1, &["no list of hotel_suite"]);

        let imported = hotel.cli("import hotel_room --identity name=east1 --state r.json").json();
        assert_eq!((&imported["outputs"]["guest"], &imported["verified"]), (&json!("ada"), &json!(true)));
        let changed = hotel.cli("import hotel_room guest=bob --identity name=east2 --state s.json").json();
        assert_eq!(changed["paths"][0]["path"], "guest");
        hotel.cli("import hotel_room --identity nmae=x --state t.json").fails(1, &["its attributes are name"]);
        hotel.cli("import hotel_room --identity name=absent --state t.json").fails(1, &["absent"]);
        hotel.cli("import hotel_room east1 --identity name=east1 --state t.json").fails(2, &[]);
        assert!(!lab.path("t.json").exists());

        hotel.declare(
            "resources:\n  a: {type: hotel_room, inputs: {name: west1, guest: ada}, options: {import: {name: west1}}}",
        );
        assert_eq!(hotel.apply().json()["resources"]["a"]["action"], "none");
        assert!(hotel.noted(&["create", "update"]).is_empty());
    }
}

#[test]
fn an_identity_comes_along_from_terraforms_state() {
    let [hotel, _] = Hotel::both();
    hotel.lab.write("cloud/a.room", "ada");
    let instance =
        json!({"attributes": {"name": "a", "guest": "ada"}, "identity": {"name": "a"}, "identity_schema_version": 0});
    let provider = r#"provider["registry.terraform.io/hashicorp/hotel"]"#;
    let room =
        json!({"mode": "managed", "type": "hotel_room", "name": "a", "provider": provider, "instances": [instance]});
    hotel.lab.write("terraform.tfstate", json!({"version": 4, "resources": [room]}).to_string());
    hotel.install("HOTEL_IDENTITY=1");
    hotel.cli("import --from-tfstate terraform.tfstate hotel_room.a --state r.json").succeeds();
    assert_eq!(hotel.lab.cli("show --state r.json").json()["identity"], json!({"door": "a"}));
}
