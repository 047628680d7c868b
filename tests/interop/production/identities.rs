//! Lists and identities of production providers.

use serde_json::json;

use super::servers::{Kubernetes, Moto};
use super::workspace::Workspace;

#[test]
fn an_aws_resource_is_listed_and_then_imported_by_its_identity() {
    let moto = Moto::start();
    let workspace = Workspace::new(&moto);
    for range in ["10.1.0.0/16", "10.2.0.0/16"] {
        let tags = json!([{"ResourceType": "vpc", "Tags": [{"Key": "range", "Value": range}]}]);
        moto.call("ec2", "create_vpc", &json!({"CidrBlock": range, "TagSpecifications": tags})).unwrap();
    }
    let filter = r#"filter:=[{"name":"tag:range","values":["10.2.0.0/16"]}]"#;
    let listed = workspace.cli(&format!("list aws_vpc {filter} --config-file config.json")).json();
    let [vpc] = &listed.as_array().unwrap()[..] else { panic!("{listed}") };
    assert_eq!(vpc["id"], vpc["identity"]["id"]);

    let items = vpc["identity"].as_object().unwrap().iter().map(|(key, value)| format!("{key}:={value}"));
    let identity = Vec::from_iter(items).join(" ");
    let imported =
        workspace.cli(&format!("import aws_vpc --identity {identity} --config-file config.json --state r.json")).json();
    assert_eq!((&imported["outputs"]["cidr_block"], &imported["verified"]), (&json!("10.2.0.0/16"), &json!(true)));
    workspace.assert_no_diff("r.json");
    assert_eq!(workspace.cli("show --state r.json").json()["identity"], vpc["identity"]);
}

#[test]
fn a_kubernetes_resource_is_imported_by_the_identity_that_its_create_gave() {
    let cluster = Kubernetes::shared();
    let workspace = Workspace::new(&*cluster);
    let inputs = json!({"metadata": {"name": "identified"}, "data": {"a": "b"}});
    workspace.create("kubernetes_config_map_v1", &inputs, "made.json").succeeds();
    let identity = workspace.cli("show --state made.json").json()["identity"].take();
    assert_eq!(identity["name"], "identified");

    let items = identity.as_object().unwrap().iter().map(|(key, value)| format!("{key}:={value}"));
    let identity = Vec::from_iter(items).join(" ");
    let import =
        format!("import kubernetes_config_map_v1 --identity {identity} --config-file config.json --state r.json");
    workspace.cli(&import).succeeds();
    workspace.assert_no_diff("r.json");
    workspace.cli("update data.a=c --state r.json").succeeds();
    assert_eq!(cluster.get("configmap/identified").unwrap()["data"]["a"], "c");
}
