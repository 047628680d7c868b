//! Pulumi plugins, with the `pulumi` command as the oracle.

use std::io::Write;

use rustix::fs::{FlockOperation, flock};
use serde_json::json;
use tar::EntryType;

use super::server::{Fault, Server};
use super::{ARCH, User, sha256};
use crate::support::*;
use crate::{SDKS, installed};

const EXECUTABLE: &str = "pulumi-resource-notes";
const DIRECTORY: &str = "home/plugins/resource-notes-v1.2.0";

pub fn archive_name() -> String {
    format!("pulumi-resource-notes-v1.2.0-linux-{ARCH}.tar.gz")
}

/// A name, and a file's contents or a link's target.
type Entry<'a> = (EntryType, &'a str, &'a [u8]);

fn tar_gz(entries: &[Entry<'_>]) -> Vec<u8> {
    let mut tar = tar::Builder::new(Vec::new());
    for &(kind, name, data) in entries {
        let mut header = tar::Header::new_gnu();
        // The setters refuse the paths that some tests need.
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        let contents = if kind == EntryType::Regular { data } else { &[] };
        if kind != EntryType::Regular {
            header.as_old_mut().linkname[..data.len()].copy_from_slice(data);
        }
        header.set_entry_type(kind);
        header.set_mode(0o755);
        header.set_size(contents.len() as u64);
        header.set_cksum();
        tar.append(&header, contents).unwrap();
    }
    gzip(&tar.into_inner().unwrap())
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::none());
    gzip.write_all(bytes).unwrap();
    gzip.finish().unwrap()
}

pub fn small_archive() -> Vec<u8> {
    tar_gz(&[(EntryType::Regular, EXECUTABLE, b"#!/bin/sh\n")])
}

fn pulumi(user: &User, words: &str) -> Ran {
    user.start(&mut user.lab.pulumi_command(words)).finish()
}

#[test]
fn each_tool_installs_the_same_from_a_server_and_uses_what_the_other_installed() {
    let server = Server::start();
    let provider = std::fs::read(installed("bin/pulumi-resource-notes")).unwrap();
    let archive = tar_gz(&[
        (EntryType::Regular, EXECUTABLE, &provider),
        (EntryType::Directory, "docs/", b""),
        (EntryType::Regular, "./docs/README", b"read me"),
    ]);
    server.put(&format!("/notes/1.2.0/{}", archive_name()), &archive);
    let options = format!("--server {}", server.url("/${NAME}/${VERSION}"));
    let [ours, theirs] = [User::of(&[&server]), User::of(&[&server])];
    let path = ours.lab.text(&format!("{DIRECTORY}/{EXECUTABLE}"));
    let result = ours.ours(&format!("install notes@1.2.0 {options} --checksum {}", sha256(&archive))).json();
    assert_eq!(result, json!([{"name": "notes", "version": "1.2.0", "path": path}]));
    pulumi(&theirs, &format!("plugin install resource notes 1.2.0 {options}")).succeeds();
    assert_eq!(ours.files("home/plugins"), theirs.files("home/plugins"));

    let server_option = format!("--server {}", server.url("/nothing"));
    pulumi(&ours, &format!("plugin install resource notes 1.2.0 {server_option}")).succeeds();
    // This answer is the provider's own, so Pulumi has found and started it.
    pulumi(&ours, "package get-schema notes@1.2.0").fails(255, &["GetSchema is not yet implemented"]);
    theirs.ours(&format!("install notes {server_option}")).succeeds();
    assert_eq!(theirs.ours("info notes@1.2.0").json()["path"], theirs.lab.text(&format!("{DIRECTORY}/{EXECUTABLE}")));
    assert_eq!(server.heard().len(), 2);
}

#[test]
fn github_and_gitlab_are_asked_as_pulumi_asks_them() {
    let [server, storage] = [Server::start(), Server::start()];
    let latest = json!({"tag_name": "v1.2.0"}).to_string();
    let assets =
        json!([{"name": "other", "url": server.url("/x")}, {"name": archive_name(), "url": server.url("/asset")}]);
    server.put("/repos/acme/pulumi-notes/releases/latest", &latest);
    server.put("/repos/acme/pulumi-notes/releases/tags/v1.2.0", json!({"assets": assets}).to_string());
    server.put("/api/v4/projects/7/releases/permalink/latest", &latest);
    server.put(&format!("/api/v4/projects/7/releases/v1.2.0/downloads/{}", archive_name()), small_archive());
    server.put("/asset", small_archive());
    storage.put("/blob", small_archive());

    for (scheme, path, host_variable) in [("github", "acme", "GITHUB_API_URL"), ("gitlab", "7", "GITLAB_HOST")] {
        let option = format!("--server {scheme}://{}/{path}", server.host);
        let heard_during = |install: &dyn Fn() -> Ran| {
            let earlier = server.heard().len();
            install().succeeds();
            server.heard().split_off(earlier).into_iter().map(|each| (each.path, each.authorization)).unzip()
        };
        let theirs = User::of(&[&server]);
        let expected: (Vec<_>, Vec<_>) =
            heard_during(&|| pulumi(&theirs, &format!("plugin install resource notes {option}")));

        // The token is not for this host until a variable says so.
        let mut ours = User::of(&[&server, &storage]);
        ours.set(&format!("{}_TOKEN", scheme.to_uppercase()), "hunter2");
        assert_eq!(heard_during(&|| ours.ours(&format!("install notes {option}"))), expected);
        assert_eq!(ours.files("home/plugins"), theirs.files("home/plugins"));

        std::fs::remove_dir_all(ours.lab.path(DIRECTORY)).unwrap();
        ours.set(host_variable, &server.url(""));
        server.inject(expected.0.last().unwrap(), [Fault::Redirect(storage.url("/blob"))]);
        let (_, tokens) = heard_during(&|| ours.ours(&format!("install notes {option}")));
        assert_eq!(tokens, vec![Some("Bearer hunter2".to_owned()); expected.0.len()]);
    }
    assert_eq!(Vec::from_iter(storage.heard().into_iter().map(|each| each.authorization)), [None, None]);
}

#[test]
fn an_archive_that_fails_a_check_installs_nothing() {
    let server = Server::start();
    let user = User::of(&[&server]);
    let words = format!("install notes@1.2.0 --server {}", server.url(""));
    let is_refused = |archive: Vec<u8>, options: &str, reason: &str| {
        server.put(&format!("/{}", archive_name()), archive);
        user.ours(&format!("{words}{options}")).fails(1, &[reason]);
        user.assert_nothing_is_installed();
    };
    let executable: Entry<'_> = (EntryType::Regular, EXECUTABLE, b"#!/bin/sh\n");
    let link = |name, target: &'static str| (EntryType::Symlink, name, target.as_bytes());
    let outside = user.lab.text("escaped");
    for (entries, reason) in [
        (vec![(EntryType::Regular, "../escaped", &b"x"[..])], "leaves"),
        (vec![(EntryType::Regular, &outside, b"x")], "leaves"),
        (vec![(EntryType::Symlink, "link", outside.as_bytes())], "leaves"),
        (vec![link("a/link", "../..")], "leaves"),
        (vec![link("here", "."), link("link", "here/..")], "leaves"),
        (vec![link("here", "."), link("here/link", "..")], "File exists"),
        (vec![(EntryType::Link, "hard", EXECUTABLE.as_bytes())], "no file, directory or symbolic link"),
    ] {
        is_refused(tar_gz(&[&[executable], &entries[..]].concat()), "", reason);
    }
    assert!(!user.lab.path("escaped").exists());

    let mut header = tar::Header::new_gnu();
    header.set_path("large").unwrap();
    header.set_mode(0o644);
    header.set_size(5 << 30);
    header.set_cksum();
    is_refused(gzip(header.as_bytes()), "", "past the limit of 4 GiB");
    header.set_entry_type(EntryType::GNULongName);
    header.set_size(2 << 20);
    header.set_cksum();
    is_refused(gzip(&[&header.as_bytes()[..], &vec![b'a'; 2 << 20]].concat()), "", "past the limit of 1 MiB");
    is_refused(small_archive()[..small_archive().len() - 4].to_vec(), "", "damaged");
    is_refused(small_archive(), &format!(" --checksum {}", sha256(b"other")), "its archive has the checksum");
    is_refused(tar_gz(&[(EntryType::Regular, "README", b"")]), "", "no executable named");
    is_refused(tar_gz(&[(EntryType::Regular, "PulumiPlugin.yaml", b"runtime: python")]), "", "source code");

    server.put(&format!("/{}", archive_name()), tar_gz(&[executable, link("bin/link", "../pulumi-resource-notes")]));
    user.ours(&words).succeeds();
    assert_eq!(user.lab.read(&format!("{DIRECTORY}/bin/link")), "#!/bin/sh\n");
}

#[test]
fn an_install_waits_for_pulumis_lock_and_replaces_what_it_left_half_done() {
    let server = Server::start();
    server.put(&format!("/new/{}", archive_name()), small_archive());
    let mut user = User::of(&[&server]);
    user.set("PULUMI_PLUGIN_DOWNLOAD_URL_OVERRIDES", &format!("/old$={}", server.url("/new")));
    user.lab.script(&format!("{DIRECTORY}/{EXECUTABLE}"), "half");
    user.lab.write(&format!("{DIRECTORY}.partial"), "");
    let lock = std::fs::File::create(user.lab.path(&format!("{DIRECTORY}.lock"))).unwrap();
    flock(&lock, FlockOperation::LockExclusive).unwrap();

    let running = user.spawn(&format!("install notes@1.2.0 --server {}", server.url("/old")));
    running.heard("waiting for another install");
    flock(&lock, FlockOperation::Unlock).unwrap();
    running.finish().succeeds();
    assert_eq!(user.lab.read(&format!("{DIRECTORY}/{EXECUTABLE}")), "#!/bin/sh\n");
    assert_eq!(user.files("home/plugins").len(), 2);
}

#[test]
fn a_project_gets_its_providers_from_the_server_that_their_sdk_names() {
    let server = Server::start();
    server.put(&format!("/{}", archive_name()), small_archive());
    let user = User { lab: Lab::project(SDKS[0], "cases.py"), ..User::of(&[]) };
    std::fs::copy(server.authority_file(), user.lab.path("trusted.pem")).unwrap();
    std::fs::remove_file(user.lab.path("plugins").join(EXECUTABLE)).unwrap();
    let metadata = "Metadata-Version: 2.1\nName: pulumi_notes\nVersion: 1.2.0\n";
    user.lab.write("site/pulumi_notes-1.2.0.dist-info/METADATA", metadata);
    let plugin = json!({"resource": true, "name": "notes", "server": server.url("")});
    user.lab.write("site/pulumi_notes/pulumi-plugin.json", plugin.to_string());

    let install = || {
        let mut command = user.lab.our_command("install");
        // Should the SDK's server get lost on the way, the default is this server too.
        command.env("PULUMI_PLUGIN_DOWNLOAD_URL_OVERRIDES", format!("^github={}", server.url("/default")));
        user.start(command.env("PYTHONPATH", user.lab.path("site"))).finish().json()
    };
    assert_eq!(install()[0]["path"], user.lab.text(&format!("{DIRECTORY}/{EXECUTABLE}")));
    assert_eq!(install(), json!([]));
}
