//! A resource's state is moved to another type.

use serde_json::json;

use super::Hotel;
use crate::support::*;

#[test]
fn a_record_is_moved_with_its_private_bytes_identity_and_secrets() {
    for hotel in Hotel::both() {
        let lab = &hotel.lab;
        hotel.cli("create hotel_room name=a --secret guest=incognito code=1234 --state r.json").succeeds();
        let moved = lab.cli("move hotel_suite --state r.json").json();
        assert_eq!((&moved["outputs"]["title"], &moved["paths"]), (&json!("a"), &json!([])));
        assert_eq!(hotel.noted(&["move"]), [r#"move registry.terraform.io/hashicorp/hotel floor=7 {"name":"a"}"#]);
        let shown = lab.cli("show --state r.json").json();
        assert_eq!(shown["type"], "hotel_suite");
        assert_eq!(shown["inputs"], json!({"title": "a", "guest": "[secret]"}));
        assert_eq!(shown["write_only"], json!(["code"]));

        let stored = lab.read("r.json");
        assert_lacks(&stored, "incognito");
        lab.cli("move hotel_room --state r.json").fails(1, &["Unable to Move"]);
        lab.cli("move hotel_suite --state r.json").fails(1, &["it has that type already"]);
        lab.cli("move fs:index:File --state r.json").fails(1, &["only Terraform's"]);
        assert_eq!(lab.read("r.json"), stored);
        lab.cli("delete --state r.json").succeeds();
        assert_eq!(hotel.noted(&["create", "update", "delete"]), ["create a code=1234", "delete a"]);
    }
}

#[test]
fn a_record_is_moved_to_another_provider_which_is_told_the_whole_address() {
    let [hotel, _] = Hotel::both();
    let lab = &hotel.lab;
    std::fs::remove_file(lab.path("plugins/terraform-provider-hotel")).unwrap();
    let platform = format!("linux_{}", if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" });
    for namespace in ["one", "two"] {
        let path = format!("plugins/example.com/{namespace}/hotel/1.0.0/{platform}/terraform-provider-hotel");
        lab.link(&path, crate::installed("bin/terraform-provider-hotel"));
    }
    let provider = || lab.cli("show --state r.json").json()["provider"]["spec"].clone();
    hotel.cli("create hotel_room name=a guest=ada --provider tf:one/hotel --state r.json").succeeds();
    assert_eq!(provider(), "tf:example.com/one/hotel");
    lab.cli("move hotel_suite --provider tf:two/hotel --state r.json").succeeds();
    assert_eq!(provider(), "tf:example.com/two/hotel");
    assert_has(hotel.noted(&["move"]).concat(), &["move example.com/one/hotel "]);
    lab.cli("diff --exit-code --state r.json").succeeds();
}

#[test]
fn a_deployment_moves_a_resource_under_a_new_name_or_its_own() {
    for hotel in Hotel::both() {
        hotel.declare(
            "resources:
  a: {type: hotel_room, inputs: {name: a, guest: ada}}
  b: {type: hotel_room, inputs: {name: b, guest: bob}}",
        );
        hotel.apply().succeeds();
        hotel.declare(
            "resources:
  a: {type: hotel_suite, inputs: {title: a, guest: ada}, options: {moved_from: a}}
  c: {type: hotel_suite, inputs: {title: b, guest: '${a.outputs.title}'}, options: {moved_from: b}}",
        );
        let plan = hotel.lab.cli("plan main.yaml --state main.db").json();
        assert_eq!([&plan["resources"]["a"]["action"], &plan["resources"]["c"]["action"]], ["none", "update"]);
        assert_eq!(hotel.lab.cli("show --state main.db a").json()["type"], "hotel_room");

        hotel.apply().succeeds();
        assert_eq!(hotel.lab.cli("show --state main.db a").json()["type"], "hotel_suite");
        assert_eq!(hotel.noted(&["update", "delete"]), ["update b code="]);
        assert_eq!(hotel.noted(&["create"]).len(), 2);
        hotel.lab.cli("plan main.yaml --state main.db --exit-code").succeeds();
    }
}
