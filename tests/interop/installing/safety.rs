//! What a bad server, a bad package, a kill or a second install cannot do.

use std::io::Write;

use rustix::process::Signal;
use serde_json::json;
use zip::write::SimpleFileOptions;

use super::registry::{Key, Registry, Zip, download_path, package, package_with};
use super::server::{Fault, Server};
use super::{ARCH, LOCK_FILE, User, sha256};
use crate::support::*;

const CHECKSUMS: &str = "/files/terraform-provider-widget_1.0.0_SHA256SUMS";

/// A registry that has one release, the path of its zip, and the words that install it.
fn with_widget() -> (Registry, String, String) {
    let registry = Registry::start(Key::ed25519());
    let zip = registry.publish_small("widget", "1.0.0");
    let words = format!("install tf:{}", registry.address("widget"));
    (registry, zip, words)
}

#[test]
fn a_package_that_fails_a_check_installs_nothing() {
    let (registry, zip, words) = with_widget();
    let server = &registry.server;
    let user = User::of(&[server]);
    let is_refused = |reason: &str| {
        user.ours(&words).fails(1, &["cannot install tf:", reason]);
        user.assert_nothing_is_installed();
        assert!(!user.lab.path(LOCK_FILE).exists());
        registry.publish_small("widget", "1.0.0");
    };
    let other = package("widget", "1.0.0", b"other");
    server.put(&zip, &other);
    is_refused("its archive has the checksum");
    registry.edit("widget", "1.0.0", "shasum", sha256(&other).into());
    is_refused("not the one in the signed list");
    let checksums = std::fs::read_to_string(server.file(CHECKSUMS)).unwrap();
    server.put(CHECKSUMS, format!("{checksums}\n"));
    is_refused("was not made by any key");
    server.put(&format!("{CHECKSUMS}.sig"), Key::ed25519().sign(&checksums));
    is_refused("was not made by any key");
    server.put(&format!("{CHECKSUMS}.sig"), "");
    is_refused("not a binary OpenPGP signature");
    registry.edit("widget", "1.0.0", "signing_keys", json!({"gpg_public_keys": null}));
    is_refused("no signing key");
    registry.edit("widget", "1.0.0", "protocols", json!(["4.0"]));
    is_refused("neither protocol 5 nor protocol 6");
    server.inject(&zip, [Fault::Huge]);
    is_refused("past the limit of 2048 MiB");
    server.inject(&zip, [Fault::Redirect(format!("http://{}{zip}", server.host))]);
    is_refused("not https");
    registry.publish("widget", "1.0.0", b"no zip");
    is_refused("its archive is damaged");
    registry.publish("widget", "1.0.0", &package("gadget", "1.0.0", b""));
    is_refused("no file named terraform-provider-widget");

    let publish_with =
        |add: &dyn Fn(&mut Zip)| registry.publish("widget", "1.0.0", &package_with("widget", "1.0.0", b"", add));
    let options = SimpleFileOptions::default();
    for name in ["../escaped", &user.lab.text("escaped")] {
        publish_with(&|zip| zip.start_file(name, options).map(|()| zip.write_all(b"x").unwrap()).unwrap());
        is_refused("leaves the plugin's directory");
    }
    publish_with(&|zip| zip.add_symlink("link", "../outside", options).unwrap());
    is_refused("leaves the plugin's directory");
    assert!(!user.lab.path("escaped").exists());
    publish_with(&|zip| zip.start_file("a/".repeat(64) + "file", options).unwrap());
    is_refused("past the limit of 64 levels");

    User::of(&[&Server::start()]).ours(&words).fails(1, &["certificate"]);
    user.ours(&words).succeeds();
}

#[test]
fn a_release_that_was_replaced_does_not_match_the_lock_file() {
    let (registry, _, words) = with_widget();
    let user = User::of(&[&registry.server]);
    user.ours(&words).succeeds();
    let locked = user.lab.read(LOCK_FILE);
    std::fs::remove_dir_all(user.lab.path(".terraform")).unwrap();
    registry.publish("widget", "1.0.0", &package("widget", "1.0.0", b"other"));
    for words in ["install", "install --upgrade"] {
        user.ours(words).fails(1, &["matches no hash in the lock file"]);
    }
    user.assert_nothing_is_installed();
    assert_eq!(user.lab.read(LOCK_FILE), locked);
}

#[test]
fn an_expired_key_draws_a_warning_unless_that_is_forbidden() {
    let registry = Registry::start(Key::expired());
    registry.publish_small("widget", "1.0.0");
    let words = format!("install tf:{}", registry.address("widget"));
    assert_has(&User::of(&[&registry.server]).ours(&words).succeeds().stderr, &["warning: the key", "has expired"]);
    let mut strict = User::of(&[&registry.server]);
    strict.set("OPENTOFU_ENFORCE_GPG_EXPIRATION", "true");
    strict.ours(&words).fails(1, &["has expired"]);
}

#[test]
fn a_revoked_key_is_refused() {
    let (registry, _, words) = with_widget();
    registry.key.revoke();
    let keys = json!({"gpg_public_keys": [{"ascii_armor": registry.key.armored()}]});
    registry.edit("widget", "1.0.0", "signing_keys", keys);
    User::of(&[&registry.server]).ours(&words).fails(1, &["has been revoked"]);
}

#[test]
fn a_token_goes_only_to_its_own_host_and_is_never_shown() {
    let (registry, zip, words) = with_widget();
    let other = Server::start();
    let mut user = User::of(&[&registry.server, &other]);
    let versions = "/v1/acme/widget/versions";
    registry.server.inject(versions, [Fault::Status(401)]);
    user.ours(&words).fails(1, &["status 401, and there is no token for its host"]);

    user.lab.write(
        ".terraform.d/credentials.tfrc.json",
        json!({"credentials": {&registry.server.host: {"token": "hunter2"}}}).to_string(),
    );
    user.set("TF_TOKEN_example_com", "another");
    registry.server.inject(versions, [Fault::Status(403)]);
    assert_lacks(&user.ours(&words).fails(1, &["refused the token"]).stderr, "hunter2");

    other.put("/moved", std::fs::read(registry.server.file(versions)).unwrap());
    registry.server.inject(versions, [Fault::Redirect(other.url("/moved"))]);
    let earlier = registry.server.heard().len();
    assert_lacks(&user.ours(&format!("{words} -v")).succeeds().stderr, "hunter2");
    let heard = registry.server.heard().split_off(earlier);
    let with_token = heard.iter().filter(|each| each.authorization.as_deref() == Some("Bearer hunter2"));
    let with_token: Vec<_> = with_token.map(|each| each.path.as_str()).collect();
    assert_eq!(with_token, ["/.well-known/terraform.json", versions, &download_path("widget", "1.0.0")]);
    assert!(heard.iter().any(|each| each.path == zip));
    assert_eq!(Vec::from_iter(other.heard().into_iter().map(|each| each.authorization)), [None]);
}

#[test]
fn a_failure_that_may_pass_is_tried_five_times() {
    let (registry, zip, words) = with_widget();
    let user = User::of(&[&registry.server]);
    registry.server.inject(&zip, [503; 5].map(Fault::Status));
    user.ours(&words).fails(1, &["status 503"]);
    registry.server.inject(&zip, [Fault::Cut, Fault::Status(429), Fault::Status(500)]);
    user.ours(&words).succeeds();
    assert_eq!(registry.server.count(&zip), 9);
}

#[test]
fn an_interrupted_install_leaves_nothing_and_the_next_one_takes_over() {
    let (registry, zip, words) = with_widget();
    let user = User::of(&[&registry.server]);
    registry.server.inject(&zip, [Fault::Stall, Fault::Stall]);
    let stopped = user.spawn(&words);
    registry.server.wait_for(&zip, 1);
    stopped.signal(Signal::INT);
    assert_eq!(stopped.finish().status, Some(130));
    user.assert_nothing_is_installed();

    let killed = user.spawn(&words);
    registry.server.wait_for(&zip, 2);
    let waiting = [user.spawn(&words), user.spawn(&words)];
    for each in &waiting {
        each.heard("waiting for another install");
    }
    user.assert_nothing_is_installed();
    // This is what a kill leaves if it comes while the archive is being unpacked.
    let staging = format!(".terraform/providers/{}/1.0.0/.linux_{ARCH}.staging", registry.address("widget"));
    user.lab.script(&format!("{staging}/terraform-provider-widget_half"), "");
    user.ours("plugins which tf:widget").fails(1, &["was not found"]);
    killed.signal(Signal::KILL);
    killed.finish();
    for each in waiting {
        each.finish().succeeds();
    }
    assert_eq!(registry.server.count(&zip), 3);
    assert_eq!(user.files(".terraform").len(), 3);
}

#[test]
fn of_two_installs_of_different_versions_only_the_first_to_finish_is_locked() {
    let (registry, zip, words) = with_widget();
    registry.publish_small("widget", "2.0.0");
    let user = User::of(&[&registry.server]);
    let (release, released) = crossbeam_channel::bounded(0);
    registry.server.inject(&zip, [Fault::Wait(released)]);
    let slow = user.spawn(&format!("{words}@1.0.0"));
    registry.server.wait_for(&zip, 1);
    user.ours(&format!("{words}@2.0.0")).succeeds();
    drop(release);
    slow.finish().fails(1, &["has just locked another version"]);
    assert_eq!(user.ours("plugins which tf:widget").json()["version"], "2.0.0");
}

#[test]
fn a_directory_that_is_reached_by_two_paths_is_locked_once() {
    let (registry, _, words) = with_widget();
    let lab = Lab::new();
    lab.write("below/keep", "");
    lab.write(&format!("cache/{}/keep", registry.server.host), "");
    lab.link(&format!(".terraform/providers/{}", registry.server.host), lab.path("cache").join(&registry.server.host));
    let builder = lab.builder().working_dir(lab.path("below/..")).env("TF_PLUGIN_CACHE_DIR", lab.path("cache"));
    let host = builder.env("SSL_CERT_FILE", registry.server.authority_file()).build().unwrap();
    let request = words.trim_start_matches("install ").parse().unwrap();
    let installed = provhost::install::Installer::new(&host).install(&host.begin().unwrap(), &request).unwrap();
    assert!(installed.path.canonicalize().unwrap().starts_with(lab.path("cache")));
    assert_has(lab.read(LOCK_FILE), &["1.0.0"]);
}

#[test]
fn an_install_waits_for_one_that_tofu_is_making() {
    let (registry, zip, words) = with_widget();
    let user = User::of(&[&registry.server]);
    user.require(&registry.address("widget"), "1.0.0");
    registry.server.inject(&zip, [Fault::Stall]);
    let tofu = user.spawn_tofu("init");
    registry.server.wait_for(&zip, 1);
    let ours = user.spawn(&words);
    ours.heard("waiting for another install");
    tofu.signal(Signal::KILL);
    tofu.finish();
    ours.finish().succeeds();
}

#[test]
fn threads_that_install_at_once_download_once_and_lose_no_entry() {
    let registry = Registry::start(Key::ed25519());
    let names = ["a", "b", "c", "d"];
    let zips = names.map(|name| registry.publish_small(name, "1.0.0"));
    let lab = Lab::new();
    let host = lab.builder().env("SSL_CERT_FILE", registry.server.authority_file()).build().unwrap();
    let run = host.begin().unwrap();
    let finished = Seen::default();
    let installer = provhost::install::Installer::new(&host).on_progress(|progress| {
        if progress.total == Some(progress.received) {
            finished.push(progress.request.to_string());
        }
    });
    std::thread::scope(|scope| {
        for name in names.repeat(3) {
            let request = format!("tf:{}", registry.address(name)).parse().unwrap();
            let (installer, run) = (&installer, &run);
            scope.spawn(move || installer.install(run, &request).unwrap());
        }
    });
    assert_eq!(zips.map(|zip| registry.server.count(&zip)), [1; 4]);
    assert_eq!((installer.locked().unwrap().len(), finished.all().len()), (4, 4));
}
