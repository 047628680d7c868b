//! Production providers whose schemas come from the cache, and which therefore never get GetProviderSchema.

use provhost::provider::schema::{Properties, PropertyType};
use provhost::{Host, Schema, props};
use serde_json::{Value as Json, json};

use super::servers::{Kubernetes, Moto, Server, Vault};
use super::tofu::Tofu;
use super::workspace::Workspace;
use crate::installed;
use crate::support::{Lab, assert_has};

fn builder(lab: &Lab) -> provhost::HostBuilder {
    lab.builder().plugin_dir(installed("production-providers/plugins")).env("HOME", lab.path("home"))
}

/// Returns a provider's schema from the cache in a lab's home, with a host that refuses to start any plugin.
fn cached_schema(lab: &Lab, name: &str) -> Schema {
    let host = builder(lab).on_load(|_, _, _| Err("it was started".into())).build().unwrap();
    host.schema(&host.begin().unwrap(), format!("tf:{name}").as_str()).unwrap()
}

/// Takes a resource through its life on a warm cache. `exists` asks the server.
fn manage_with_warm_cache(server: &dyn Server, resource_type: &str, inputs: &Json, exists: impl Fn() -> bool) {
    let workspace = Workspace::new(server);
    let words = format!("schema tf:{} {resource_type}", server.provider());
    assert_eq!(workspace.cli(&words).json(), workspace.cli(&words).json());
    assert_same_as_tofu(server, &cached_schema(&workspace.lab, server.provider()));

    // A schema that is still the cached one shows that the process was not asked.
    let host = builder(&workspace.lab).build().unwrap();
    let run = host.begin().unwrap();
    let unconfigured = host.load(&run, format!("tf:{}", server.provider()).as_str()).unwrap();
    assert!(unconfigured.typed_schema(&run).unwrap().is_cached());
    unconfigured.close();

    workspace.create(resource_type, inputs, "it.json").succeeds();
    assert!(exists());
    workspace.assert_no_diff("it.json");
    workspace.cli("delete --state it.json").succeeds();
    assert!(!exists());
}

/// Compares every resource and data source with what `tofu providers schema` prints.
fn assert_same_as_tofu(server: &dyn Server, ours: &Schema) {
    let tofu = Tofu::new(server);
    tofu.lab.write("main.tf.json", json!({"provider": {server.provider(): {}}}).to_string());
    let ran = tofu.run("providers schema -json");
    // A warning about the development override may come first.
    let printed: Json = ran.succeeds().stdout.lines().find(|line| line.starts_with('{')).unwrap().parse().unwrap();
    let theirs = printed["provider_schemas"].as_object().unwrap().values().next().unwrap();
    let names = |section: &str| Vec::from_iter(theirs[section].as_object().unwrap().keys().map(String::as_str));
    assert_eq!(Vec::from_iter(ours.resource_types()), names("resource_schemas"));
    assert_eq!(Vec::from_iter(ours.data_sources()), names("data_source_schemas"));
    for name in ours.resource_types() {
        let resource = ours.resource(name).unwrap();
        assert_eq!(resource.version, theirs["resource_schemas"][name]["version"], "{name}");
        assert_same_block(&resource.outputs, &theirs["resource_schemas"][name]["block"], name);
    }
    for name in ours.data_sources() {
        assert_same_block(
            &ours.data_source(name).unwrap().outputs,
            &theirs["data_source_schemas"][name]["block"],
            name,
        );
    }
}

fn assert_same_block(ours: &Properties, theirs: &Json, owner: &str) {
    let count = |key: &str| theirs[key].as_object().map_or(0, |members| members.len());
    assert_eq!(ours.len(), count("attributes") + count("block_types"), "{owner}");
    for (name, property) in ours {
        let Some(block) = property.block else {
            let flags = ["required", "computed", "sensitive", "write_only", "deprecated"];
            let deprecated = property.deprecation.is_some();
            assert_eq!(
                [property.required, property.computed, property.secret, property.write_only, deprecated],
                flags.map(|flag| theirs["attributes"][name][flag] == true),
                "{owner}: {name}"
            );
            assert_eq!(property.kind == PropertyType::String, theirs["attributes"][name]["type"] == "string");
            continue;
        };
        let nested = &theirs["block_types"][name];
        assert_eq!(block.min_items as u64, nested["min_items"].as_u64().unwrap_or(0), "{owner}: {name}");
        let member = match &property.kind {
            PropertyType::List(member) | PropertyType::Set(member) | PropertyType::Map(member) => member,
            single => single,
        };
        let PropertyType::Object(members) = member else { panic!("{owner}: {name} is {member:?}") };
        assert_same_block(members, &nested["block"], owner);
    }
}

#[test]
fn aws_works_on_a_warm_cache() {
    let moto = Moto::start();
    let inputs = json!({"name": "cached", "type": "String", "value": "one-of-a-kind"});
    let exists = || moto.call("ssm", "get_parameter", &json!({"Name": "cached"})).is_ok();
    manage_with_warm_cache(&moto, "aws_ssm_parameter", &inputs, exists);
}

#[test]
fn kubernetes_works_on_a_warm_cache() {
    let cluster = Kubernetes::shared();
    let inputs = json!({"metadata": [{"name": "cached", "namespace": "default"}], "data": {"key": "one"}});
    manage_with_warm_cache(&*cluster, "kubernetes_config_map_v1", &inputs, || {
        cluster.get("configmap/cached").is_some()
    });
}

#[test]
fn vault_works_on_a_warm_cache() {
    let vault = Vault::start();
    let inputs = json!({"name": "cached", "policy": r#"path "a" { capabilities = ["read"] }"#});
    manage_with_warm_cache(&vault, "vault_policy", &inputs, || vault.read("sys/policies/acl/cached").is_some());
}

/// The provider needs an `address` unless `VAULT_ADDR` is set.
#[test]
fn the_provider_decides_what_its_configuration_needs_in_each_environment() {
    let vault = Vault::start();
    let lab = Lab::new();
    let configure = |host: Host| {
        let run = host.begin().unwrap();
        let provider = host.provider(&run, "tf:vault", props! { "token": vault.config()["token"].as_str() })?;
        provider.create(&run, "vault_policy", props! { "name": "by-variable", "policy": "# none" }).map(drop)
    };
    assert_has(configure(builder(&lab).build().unwrap()).unwrap_err(), &["address"]);

    configure(builder(&lab).env("VAULT_ADDR", vault.address()).build().unwrap()).unwrap();
    assert!(vault.read("sys/policies/acl/by-variable").is_some());
    assert_has(configure(builder(&lab).build().unwrap()).unwrap_err(), &["address"]);
}
