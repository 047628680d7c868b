//! Resources that `tofu apply` made, adopted from its state.

use serde_json::json;

use crate::installed;
use crate::support::*;

const CONFIGURATION: &str = r#"
terraform {
  required_providers {
    shop = { source = "example.com/tests/shop" }
    random = { source = "registry.terraform.io/hashicorp/random" }
    local = { source = "registry.terraform.io/hashicorp/local" }
    tls = { source = "registry.terraform.io/hashicorp/tls" }
  }
}
resource "random_password" "it" {
  length = 20
  lifecycle { create_before_destroy = true }
}
resource "tls_private_key" "it" { algorithm = "ED25519" }
resource "random_pet" "many" {
  count   = 2
  keepers = { open = "plain", shut = sensitive("marked-in-hcl") }
}
resource "local_file" "it" {
  filename = "note.txt"
  content  = "hello"
}
resource "shop_order" "it" {
  name   = "first"
  weight = 123456789012345678901234567890
  extra  = { kind = "string", deep = [sensitive("inside-a-dynamic"), 2] }
  lines  = [{ item = "tea", code = "by-the-schema" }]
}
module "child" {
  source   = "./child"
  for_each = toset(["a"])
}
"#;

const CHILD: &str = r#"
terraform {
  required_providers {
    random = { source = "registry.terraform.io/hashicorp/random" }
  }
}
resource "random_id" "it" {
  for_each    = toset(["x.y"])
  byte_length = 4
}
"#;

#[test]
fn what_tofu_applied_is_adopted_with_an_empty_diff() {
    let lab = Lab::new();
    let platform = format!("linux_{}", std::env::consts::ARCH.replace("x86_64", "amd64").replace("aarch64", "arm64"));
    let shop = format!("mirror/example.com/tests/shop/1.0.0/{platform}/terraform-provider-shop");
    lab.script(&shop, &format!("exec '{}'", installed("bin/terraform-provider-shop").display()));
    lab.write("tofu/main.tf", CONFIGURATION);
    lab.write("tofu/child/main.tf", CHILD);
    for words in ["init -plugin-dir ../real -plugin-dir ../mirror", "apply -auto-approve", "taint random_pet.many[0]"] {
        lab.tofu(words).succeeds();
    }
    let state = lab.read("tofu/terraform.tfstate");
    let adopt = |address: &str, name: &str| {
        lab.cli(&format!("import --from-tfstate tofu/terraform.tfstate {address} --state {name}.json"))
    };

    let shown = lab.tofu("show -json").json()["values"]["root_module"].clone();
    let resources = [&shown["resources"], &shown["child_modules"][0]["resources"]].map(|list| list.as_array().unwrap());
    for resource in resources.into_iter().flatten().filter(|resource| resource["tainted"] != true) {
        let name = resource["type"].as_str().unwrap();
        let adopted = adopt(resource["address"].as_str().unwrap(), name).json();
        assert_eq!([&adopted["paths"], &adopted["verified"]], [&json!([]), &json!(true)], "{adopted:#}");
        lab.cli(&format!("diff --exit-code --state {name}.json")).succeeds();
        let outputs = lab.cli(&format!("show --show-secrets --state {name}.json")).json()["outputs"].clone();
        assert_eq!(outputs, resource["values"], "{name}");
        for secret in ["marked-in-hcl", "inside-a-dynamic", "by-the-schema", "PRIVATE KEY"] {
            assert_lacks(format!("{adopted}{}", lab.read(&format!("{name}.json"))), secret);
        }
    }
    let show = |name: &str| lab.cli(&format!("show --state {name}.json")).json();
    assert_eq!(show("random_pet")["inputs"]["keepers"], json!({"open": "plain", "shut": "[secret]"}));
    assert_eq!(show("shop_order")["outputs"]["extra"], json!({"kind": "string", "deep": ["[secret]", 2]}));
    assert_eq!(show("random_password")["options"]["create_before_destroy"], true);
    assert_eq!(show("random_id")["name"], "it");
    assert_has(lab.read("shop_order.json"), &["123456789012345678901234567890"]);

    assert_has(&adopt("random_pet.many[0]", "tainted").succeeds().stderr, &["tainted"]);
    assert_eq!(lab.cli("diff --state tainted.json").json()["action"], "replace");
    // An item is an input, as in any import.
    assert_eq!(adopt("random_pet.many[1] length=3", "changed").json()["paths"][0]["path"], "length");

    // The shop refuses a delete that lacks its private bytes. The file's path is relative to tofu's directory.
    lab.cli("delete --state shop_order.json").succeeds();
    lab.cli("delete --state local_file.json").succeeds();
    assert!(!lab.path("tofu/note.txt").exists());
    adopt("local_file.it", "gone").fails(1, &["there is no local_file"]);
    assert_eq!(lab.read("tofu/terraform.tfstate"), state);
}
