//! A provider registry on the test's own server, whose releases GnuPG signs.

use std::io::{Cursor, Write};
use std::path::PathBuf;

use serde_json::{Value as Json, json};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

use super::server::{Server, run_in};
use super::{ARCH, sha256};
use crate::installed;
use crate::support::*;

pub struct Registry {
    pub server: Server,
    pub key: Key,
}

/// A key pair, in a keyring of its own.
pub struct Key(Lab);

impl Key {
    /// An RSA key that signs with a subkey, as HashiCorp's does.
    pub fn with_subkey() -> Key {
        let key = Key(Lab::new());
        key.gpg("--quick-generate-key tester rsa2048 cert never");
        let listing = key.gpg("--list-keys --with-colons");
        let fingerprint = listing.lines().find_map(|line| line.strip_prefix("fpr")).unwrap().trim_matches(':');
        key.gpg(&format!("--quick-add-key {fingerprint} rsa2048 sign never"));
        key
    }

    pub fn ed25519() -> Key {
        let key = Key(Lab::new());
        key.gpg("--quick-generate-key tester ed25519 sign never");
        key
    }

    /// A key that lived and signs in 2020.
    pub fn expired() -> Key {
        let key = Key(Lab::new());
        key.0.write("gpg.conf", "faked-system-time 20200101T000000!\n");
        key.gpg("--quick-generate-key tester ed25519 sign 1d");
        key
    }

    fn gpg(&self, words: &str) -> String {
        let words = format!("--batch --yes --pinentry-mode loopback --passphrase= {words}");
        run_in(&self.0.path(""), &installed("signing/bin/gpg"), &words)
    }

    /// Imports the revocation certificate that GnuPG made along with the key.
    pub fn revoke(&self) {
        let certificate = std::fs::read_dir(self.0.path("openpgp-revocs.d")).unwrap().next().unwrap().unwrap();
        self.0.write("revocation", std::fs::read_to_string(certificate.path()).unwrap().replace(":-----", "-----"));
        self.gpg("--import revocation");
    }

    pub fn armored(&self) -> String {
        self.gpg("--armor --export")
    }

    pub fn sign(&self, data: &str) -> Vec<u8> {
        self.0.write("data", data);
        self.gpg("--detach-sign data");
        std::fs::read(self.0.path("data.sig")).unwrap()
    }
}

impl Drop for Key {
    fn drop(&mut self) {
        run_in(&self.0.path(""), &installed("signing/bin/gpgconf"), "--kill gpg-agent");
    }
}

impl Registry {
    pub fn start(key: Key) -> Registry {
        let server = Server::start();
        server.put("/.well-known/terraform.json", r#"{"providers.v1": "/v1/"}"#);
        Registry { server, key }
    }

    pub fn address(&self, name: &str) -> String {
        format!("{}/acme/{name}", self.server.host)
    }

    /// Publishes a release, which also has a checksum for another platform. Returns the path of its zip.
    pub fn publish(&self, name: &str, version: &str, zip: &[u8]) -> String {
        let stem = format!("terraform-provider-{name}_{version}");
        let file_name = format!("{stem}_linux_{ARCH}.zip");
        let checksums = format!("{}  {stem}_darwin_arm64.zip\n{}  {file_name}\n", sha256(stem.as_bytes()), sha256(zip));
        self.server.put(&format!("/files/{file_name}"), zip);
        self.server.put(&format!("/files/{stem}_SHA256SUMS"), &checksums);
        self.server.put(&format!("/files/{stem}_SHA256SUMS.sig"), self.key.sign(&checksums));
        let download = json!({
            "protocols": ["5.0"], "os": "linux", "arch": ARCH, "filename": file_name, "shasum": sha256(zip),
            "download_url": format!("/files/{file_name}"),
            "shasums_url": format!("/files/{stem}_SHA256SUMS"),
            "shasums_signature_url": format!("/files/{stem}_SHA256SUMS.sig"),
            "signing_keys": {"gpg_public_keys": [{"ascii_armor": self.key.armored()}]},
        });
        self.server.put(&download_path(name, version), download.to_string());

        let releases = std::fs::read_dir(self.server.file(&format!("/v1/acme/{name}"))).unwrap();
        let versions = releases.map(|entry| entry.unwrap().file_name().into_string().unwrap());
        let versions = versions.filter(|version| version != "versions").map(|version| json!({"version": version}));
        self.server
            .put(&format!("/v1/acme/{name}/versions"), json!({"versions": Vec::from_iter(versions)}).to_string());
        format!("/files/{file_name}")
    }

    /// Publishes a package whose executable is a short script.
    pub fn publish_small(&self, name: &str, version: &str) -> String {
        self.publish(name, version, &package(name, version, format!("#!/bin/sh\n# {version}\n").as_bytes()))
    }

    /// Publishes the real provider `random`.
    pub fn publish_random(&self) -> String {
        self.publish("random", "3.9.0", &package("random", "3.9.0", &std::fs::read(real_random()).unwrap()))
    }

    /// Changes one field of what the registry says about a release.
    pub fn edit(&self, name: &str, version: &str, field: &str, value: Json) {
        let path = download_path(name, version);
        let mut download: Json = std::fs::read_to_string(self.server.file(&path)).unwrap().parse().unwrap();
        download[field] = value;
        self.server.put(&path, download.to_string());
    }
}

pub fn real_random() -> PathBuf {
    let directory = format!("terraform/plugins/registry.terraform.io/hashicorp/random/3.9.0/linux_{ARCH}");
    installed(&directory).join("terraform-provider-random_v3.9.0")
}

pub fn download_path(name: &str, version: &str) -> String {
    format!("/v1/acme/{name}/{version}/download/linux/{ARCH}")
}

pub fn package(name: &str, version: &str, executable: &[u8]) -> Vec<u8> {
    package_with(name, version, executable, |_| {})
}

pub type Zip = ZipWriter<Cursor<Vec<u8>>>;

/// A zip with a provider's executable, a licence in a subdirectory, and whatever `add` adds.
pub fn package_with(name: &str, version: &str, executable: &[u8], add: impl FnOnce(&mut Zip)) -> Vec<u8> {
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    let options = SimpleFileOptions::default();
    // Compressing a real provider would take long in a debug build.
    let stored = options.compression_method(CompressionMethod::Stored).unix_permissions(0o755);
    zip.start_file(format!("terraform-provider-{name}_v{version}"), stored).unwrap();
    zip.write_all(executable).unwrap();
    zip.start_file("docs/LICENSE", options.compression_method(CompressionMethod::Deflated)).unwrap();
    zip.write_all("free ".repeat(100).as_bytes()).unwrap();
    add(&mut zip);
    zip.finish().unwrap().into_inner()
}
