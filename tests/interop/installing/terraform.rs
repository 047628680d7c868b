//! Terraform providers, with OpenTofu as the oracle.

use serde_json::json;

use super::registry::{Key, Registry, real_random};
use super::server::Server;
use super::{ARCH, LOCK_FILE, User};
use crate::support::*;

const PROVIDERS: &str = ".terraform/providers";

/// Has each tool install a provider under the same CLI configuration, and compares what they wrote.
#[track_caller]
fn install_with_both(servers: &[&Server], config: &str, address: &str, constraints: &str) -> [User; 2] {
    let [ours, theirs] = [User::of(servers), User::of(servers)];
    for user in [&ours, &theirs] {
        user.lab.write(".tofurc", config);
        user.require(address, constraints);
    }
    ours.start(ours.lab.command("install").arg(format!("tf:{address}@{constraints}"))).finish().succeeds();
    theirs.tofu("init").succeeds();
    assert_eq!(ours.lab.read(LOCK_FILE), theirs.lab.read(LOCK_FILE));
    assert_eq!(ours.files(PROVIDERS), theirs.files(PROVIDERS));
    [ours, theirs]
}

#[test]
fn each_tool_installs_the_same_from_a_registry_and_runs_what_the_other_installed() {
    let registry = Registry::start(Key::with_subkey());
    let zip = registry.publish_random();
    let address = registry.address("random");
    let [ours, theirs] = install_with_both(&[&registry.server], "", &address, "~> 3.6, >= 3.0");

    ours.tofu("apply -auto-approve").succeeds();
    assert_has(ours.lab.read("terraform.tfstate"), &["random_pet"]);
    assert!(theirs.ours("create random_pet --state pet.json").json()["id"].is_string());
    theirs.ours("delete --state pet.json").succeeds();

    // Neither downloads again what the other installed, and we do not even ask.
    ours.tofu("init -lockfile=readonly").succeeds();
    let requests = registry.server.heard().len();
    let path = theirs.lab.text(&format!("{PROVIDERS}/{address}/3.9.0/linux_{ARCH}/terraform-provider-random_v3.9.0"));
    assert_eq!(theirs.ours("install").json(), json!([{"name": address, "version": "3.9.0", "path": path}]));
    assert_eq!((registry.server.heard().len(), registry.server.count(&zip)), (requests, 2));
    assert_eq!(ours.lab.read(LOCK_FILE), theirs.lab.read(LOCK_FILE));
}

#[test]
fn what_tofu_mirrors_serves_as_a_directory_and_over_the_network() {
    let registry = Registry::start(Key::ed25519());
    registry.publish_small("widget", "1.0.0");
    let maker = User::of(&[&registry.server]);
    maker.require(&registry.address("widget"), "1.0.0");
    maker.tofu("providers mirror made").succeeds();
    maker.tofu("init").succeeds();

    // OpenTofu cannot ask a network mirror for a host that has a port, so the provider gets another address. With no
    // `direct` method, no request goes to that host.
    let mirror = Server::start();
    mirror.put("/mirror/keep", "");
    std::fs::rename(maker.lab.path("made").join(&registry.server.host), mirror.file("/mirror/127.0.0.1")).unwrap();
    std::fs::rename(maker.lab.path(PROVIDERS).join(&registry.server.host), maker.lab.path(PROVIDERS).join("127.0.0.1"))
        .unwrap();
    let requests = registry.server.heard().len();
    for method in [
        format!("network_mirror {{ url = {:?} }}", mirror.url("/mirror/")),
        format!("filesystem_mirror {{ path = {:?} }}", mirror.file("/mirror")),
        format!("filesystem_mirror {{ path = {:?} }}", maker.lab.path(PROVIDERS)),
    ] {
        let config = format!("provider_installation {{\n{method}\n}}");
        install_with_both(&[&mirror], &config, "127.0.0.1/acme/widget", ">= 1.0.0");
    }
    assert_eq!(registry.server.heard().len(), requests);

    let user = User::of(&[&mirror]);
    user.ours(&format!("install tf:127.0.0.1/acme/widget --dir plugins --server {}", mirror.url("/mirror"))).succeeds();
    assert_has(user.ours("plugins which tf:widget").json()["path"].clone(), &["/plugins/127.0.0.1/acme/widget/1.0.0/"]);

    mirror.put("/mirror/127.0.0.1/acme/widget/1.0.0.json", {
        let url = format!("terraform-provider-widget_1.0.0_linux_{ARCH}.zip");
        json!({"archives": {format!("linux_{ARCH}"): {"url": url, "hashes": ["h1:other"]}}}).to_string()
    });
    let user = User::of(&[&mirror]);
    let words = format!("install tf:127.0.0.1/acme/widget --server {}", mirror.url("/mirror"));
    user.ours(&words).fails(1, &["matches no hash that its mirror gave"]);
    user.assert_nothing_is_installed();
}

#[test]
fn both_tools_pick_the_same_version_from_a_registry() {
    let registry = Registry::start(Key::ed25519());
    for version in ["0.9.0", "1.2.0", "1.2.7", "1.10.0", "2.0.0-beta.1", "2.1.0"] {
        registry.publish_small("widget", version);
    }
    for constraints in ["1.2", "~> 1.2.0", "~>1.2", "< 2.1, != 1.10.0", "2.0.0-beta.1", "> 0.1"] {
        install_with_both(&[&registry.server], "", &registry.address("widget"), constraints);
    }
    let user = User::of(&[&registry.server]);
    user.ours(&format!("install tf:{}@>3", registry.address("widget"))).fails(1, &["the newest version is 2.1.0"]);
    user.ours(&format!("install tf:{}", registry.address("absent"))).fails(1, &["is not in the registry 127.0.0.1"]);
}

#[test]
fn a_locked_version_stays_until_an_upgrade() {
    let registry = Registry::start(Key::ed25519());
    let address = registry.address("widget");
    registry.publish_small("widget", "1.0.0");
    let [ours, theirs] = install_with_both(&[&registry.server], "", &address, "< 2.0.0");
    registry.publish_small("widget", "1.1.0");
    registry.publish_small("widget", "2.0.0");

    // A fresh checkout has only the lock file.
    std::fs::remove_dir_all(ours.lab.path(".terraform")).unwrap();
    assert_eq!(ours.ours("install").json()[0]["version"], "1.0.0");
    ours.ours(&format!("install tf:{address}@2.0.0")).fails(1, &["the lock file has version 1.0.0", "--upgrade"]);

    let upgraded = ours.ours("install --upgrade");
    assert_eq!(upgraded.json()[0]["version"], "1.1.0");
    assert_has(upgraded.stderr, &["2.0.0 is ruled out by the lock file's \"< 2.0.0\""]);
    theirs.tofu("init -upgrade").succeeds();
    assert_eq!(ours.lab.read(LOCK_FILE), theirs.lab.read(LOCK_FILE));

    // A file that was changed is put right.
    let executable = ours.ours("install").json()[0]["path"].as_str().unwrap().to_owned();
    std::fs::write(executable, "changed").unwrap();
    ours.ours("install").succeeds();
    assert_eq!(ours.files(PROVIDERS), theirs.files(PROVIDERS));
}

#[test]
fn both_tools_share_a_plugin_cache() {
    let registry = Registry::start(Key::ed25519());
    let zip = registry.publish_small("widget", "1.0.0");
    let address = registry.address("widget");
    let cache = Lab::new();
    let [ours, theirs] = [User::of(&[&registry.server]), User::of(&[&registry.server])];
    for user in [&ours, &theirs] {
        user.lab.write(".tofurc", format!("plugin_cache_dir = {:?}", cache.path("")));
    }
    ours.ours(&format!("install tf:{address}@1.0.0")).succeeds();
    theirs.require(&address, "1.0.0");
    theirs.lab.write(LOCK_FILE, ours.lab.read(LOCK_FILE));
    theirs.tofu("init").succeeds();
    assert_eq!(registry.server.count(&zip), 1);
    let link = |user: &User| user.lab.path(&format!("{PROVIDERS}/{address}/1.0.0/linux_{ARCH}")).read_link().unwrap();
    assert_eq!(link(&ours), link(&theirs));
}

#[test]
fn a_provider_in_dev_overrides_is_run_and_not_installed() {
    let server = Server::start();
    let address = format!("{}/acme/random", server.host);
    let user = User::of(&[&server]);
    user.lab.link("build/terraform-provider-random", real_random());
    let overrides = format!("dev_overrides {{ {address:?} = {:?} }}", user.lab.path("build"));
    user.lab.write(".tofurc", format!("provider_installation {{\n{overrides}\ndirect {{}}\n}}"));

    let path = user.lab.text("build/terraform-provider-random");
    assert_eq!(
        user.ours(&format!("install tf:{address}")).json(),
        json!([{"name": address, "version": null, "path": path}])
    );
    assert!(server.heard().is_empty() && !user.lab.path(LOCK_FILE).exists());

    // It also wins over a lock file.
    user.lab.write(LOCK_FILE, format!("provider {address:?} {{\nversion = \"1.0.0\"\nhashes = [\"h1:other\"]\n}}"));
    assert_has(&user.ours("create random_pet --state pet.json").succeeds().stderr, &["warning", "dev_overrides"]);
    user.ours("delete --state pet.json").succeeds();
}

#[test]
fn an_override_is_not_used_for_another_namespace_or_host() {
    let registry = Registry::start(Key::ed25519());
    registry.publish_small("random", "1.0.0");
    let user = User::of(&[&registry.server]);
    user.lab.link("build/terraform-provider-random", real_random());
    let overrides = format!("dev_overrides {{ \"acme/random\" = {:?} }}", user.lab.path("build"));
    user.lab.write(".tofurc", format!("provider_installation {{\n{overrides}\ndirect {{}}\n}}"));

    assert_has(user.ours("plugins which tf:acme/random").json()["path"].clone(), &["/build/"]);
    user.ours("plugins which tf:other/random").fails(1, &["was not found"]);
    assert_eq!(user.ours(&format!("install tf:{}", registry.address("random"))).json()[0]["version"], "1.0.0");
}

#[test]
fn a_misspelt_setting_does_not_lead_to_the_registry() {
    let registry = Registry::start(Key::ed25519());
    let user = User::of(&[&registry.server]);
    for (config, meant) in [
        ("provider_instalation { filesystem_mirror { path = \"mirror\" } }", "provider_installation"),
        ("provider_installation { direct { exlude = [\"*/*/*\"] } }", "exclude"),
    ] {
        user.lab.write(".tofurc", config);
        user.ours(&format!("install tf:{}", registry.address("widget"))).fails(1, &[".tofurc", "did you mean", meant]);
    }
    assert!(registry.server.heard().is_empty());
}

#[test]
fn a_missing_provider_is_not_fetched_but_the_error_has_the_command() {
    let registry = Registry::start(Key::ed25519());
    registry.publish_small("widget", "1.0.0");
    let user = User::of(&[&registry.server]);
    let spec = format!("tf:{}@1.0.0", registry.address("widget"));
    user.ours(&format!("info {spec}")).fails(1, &[&format!("`provhost install {spec}`")]);
    assert!(registry.server.heard().is_empty());
    user.ours("install").fails(2, &["name a PROVIDER"]);
}
