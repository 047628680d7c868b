//! Terraform's lock file: its parser, the version that it selects, and the check of its hashes.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use proptest::prelude::*;
use provhost::lock::{LockFile, LockedProvider, VersionConstraints, hash_directory};
use provhost::{Config, Error, Version};

use crate::support::*;

const ADDRESS: &str = "example.com/acme/fake";

/// Installs the fake with a second file, and returns its directory.
fn install(lab: &Lab, address: &str, version: &str) -> String {
    let platform = format!("linux_{}", std::env::consts::ARCH.replace("x86_64", "amd64").replace("aarch64", "arm64"));
    let directory = format!(".terraform/providers/{address}/{version}/{platform}");
    let script = format!("export FAKE_CLOUD='{}'\nexec {}", lab.text("cloud"), lab.fake_command(""));
    lab.script(&format!("{directory}/terraform-provider-fake"), &script);
    lab.write(&format!("{directory}/LICENSE"), "free");
    directory
}

fn lock(lab: &Lab, version: &str, hashes: &[&str]) {
    let mut provider = LockedProvider::new(version.parse().unwrap());
    provider.hashes.extend(hashes.iter().map(|hash| hash.to_string()));
    let mut lock_file = LockFile::default();
    lock_file.insert(ADDRESS, provider).unwrap();
    lock_file.write(&lab.path("")).unwrap();
}

fn lock_as_installed(lab: &Lab, version: &str, directory: &str) {
    lock(lab, version, &["h1:another/platform=", &hash_directory(&lab.path(directory)).unwrap(), "zh:00"]);
}

fn parse(text: &str) -> provhost::Result<LockFile> {
    LockFile::parse(text, Path::new("lock.hcl"))
}

#[test]
fn the_lock_file_selects_the_address_and_the_version() {
    let lab = Lab::new();
    install(&lab, ADDRESS, "1.0.0");
    install(&lab, ADDRESS, "2.0.0");
    install(&lab, "example.com/other/fake", "1.0.0");
    lab.install_at("plugins/terraform-provider-fake", "");
    lock(&lab, "1.0.0", &[]);
    for spec in ["tf:fake", "tf:Acme/fake", "tf:fake@1.0.0"] {
        let found = lab.cli(&format!("plugins which {spec}")).json();
        assert_eq!([&found["name"], &found["version"]], [ADDRESS, "1.0.0"]);
    }
    lab.cli("plugins which tf:fake@2.0.0").fails(1, &[".terraform.lock.hcl selects example.com/acme/fake 1.0.0"]);
    // It says nothing about another namespace, or about a path.
    lab.cli("schema tf:other/fake").succeeds();
    lab.cli("schema plugins/terraform-provider-fake").succeeds();

    lock(&lab, "3.0.0", &[]);
    let reasons = ["selects example.com/acme/fake 3.0.0", "example.com/acme/fake 2.0.0", "a loose executable"];
    lab.cli("schema tf:fake").fails(1, &reasons);
    lab.write(LockFile::FILE_NAME, "\n<<<<<<< HEAD\n");
    lab.cli("schema tf:fake").fails(1, &[".terraform.lock.hcl: line 2: expected a provider block"]);
}

#[test]
fn a_provider_whose_files_differ_is_never_started() {
    let lab = Lab::new();
    let directory = install(&lab, ADDRESS, "1.0.0");
    lock_as_installed(&lab, "1.0.0", &directory);
    let host = lab.builder().env("XDG_CACHE_HOME", lab.path("cache")).build().unwrap();
    let run = host.begin().unwrap();
    let start = || host.provider(&run, "tf:fake", Config::default()).map(|provider| provider.close());
    let assert_refused = || {
        let calls = lab.journal().len();
        let error = start().unwrap_err();
        assert!(matches!(error, Error::Refused { .. }), "{error}");
        assert_has(error, &["has the hash h1:", "which is not in"]);
        assert_eq!(lab.journal().len(), calls);
    };
    eventually("the hash is cached", || start().is_ok() && lab.path("cache/provhost/schemas").exists());

    // The size and the modification time stay the same.
    let license = format!("{directory}/LICENSE");
    let modified = lab.path(&license).metadata().unwrap().modified().unwrap();
    lab.write(&license, "paid");
    fs::File::open(lab.path(&license)).unwrap().set_modified(modified).unwrap();
    assert_refused();
    lab.write(&license, "free");
    start().unwrap();

    lab.write(&format!("{directory}/lib/extra"), "");
    assert_refused();
    fs::remove_dir_all(lab.path(&format!("{directory}/lib"))).unwrap();
    lock(&lab, "1.0.0", &["zh:00", "h9:later"]);
    assert_refused();
}

#[test]
fn a_provider_is_hashed_once_unless_the_cache_cannot_be_trusted() {
    let lab = Lab::new();
    lock_as_installed(&lab, "1.0.0", &install(&lab, ADDRESS, "1.0.0"));
    let hashes = || {
        let mut command = lab.command("info tf:fake");
        command.env("PROVHOST_SCHEMA_CACHE", "cache").env("RUST_LOG", "provhost=debug");
        Running::start(&mut command, "").finish().succeeds().stderr.contains("] hashing ")
    };
    assert!(hashes());
    eventually("the hash is cached", || !hashes());

    let entry = fs::read_dir(lab.path("cache")).unwrap().next().unwrap().unwrap().path();
    fs::set_permissions(&entry, Permissions::from_mode(0o666)).unwrap();
    assert!(hashes() && !hashes());
    fs::write(&entry, "damaged").unwrap();
    assert!(hashes() && !hashes());
}

#[test]
fn a_record_follows_the_lock_file_only_when_told_to() {
    let lab = Lab::new();
    lock_as_installed(&lab, "1.0.0", &install(&lab, ADDRESS, "1.0.0"));
    lab.cli("create fake_thing name=a --state r.json").succeeds();
    lock_as_installed(&lab, "2.0.0", &install(&lab, ADDRESS, "2.0.0"));
    lab.cli("read --state r.json").fails(1, &["1.0.0", ".terraform.lock.hcl does not select", "--upgrade"]);
    lab.cli("read --state r.json --upgrade").succeeds();
    assert_eq!(lab.stored("r.json")["provider"]["reported_version"], "2.0.0");
}

#[test]
fn a_shared_provider_that_was_found_before_the_lock_file_changed_is_refused() {
    let lab = Lab::new();
    lock_as_installed(&lab, "1.0.0", &install(&lab, ADDRESS, "1.0.0"));
    let host = lab.host();
    let provider = host.shared_provider("tf:fake", Config::default()).unwrap();
    lock(&lab, "2.0.0", &[]);
    assert_has(provider.start(&host.begin().unwrap()).unwrap_err(), &["selects example.com/acme/fake 2.0.0 now"]);
}

#[test]
fn a_malformed_lock_file_is_refused_with_its_line() {
    let cases = [
        ("provider \"a.b/c/d\" {\n}", "line 1: the provider has no version"),
        ("provider \"a.b/../d\" { version = \"1.0.0\" }", "is not a provider's address"),
        ("provider \"d\" { version = \"1.0.0\" }", "is not a provider's address"),
        ("provider \"a.b/c/d\" {\nversion = \"1\" }", "line 2: expected a version"),
        ("provider \"a.b/c/d\" {\nversion = \"1.0.0\"\nhashes = [] }", "line 3: hashes is empty"),
        ("provider \"a.b/c/d\" { version = \"1.0.0\"\nhashs = [\"h1:a\"] }", "line 2: expected version, constraints"),
        ("provider \"a.b/c/d\" { version = \"1.0.0\" }\nprovider \"A.b/c/d\" {", "line 2: A.b/c/d is locked twice"),
        ("provider \"a.b/c/d\" { version = \"1.0.0\"", "or else }"),
        ("/* provider", "a comment is not closed"),
    ];
    for (text, reason) in cases {
        assert_has(parse(text).unwrap_err(), &[reason]);
    }
    assert_has(parse(&format!("module \"m\" {}", "{".repeat(1 << 20))).unwrap_err(), &["expected }"]);
    assert_eq!(parse("module \"m\" { a = { b = \"}\" } } // done").unwrap(), LockFile::default());
}

const VERSION: &str = "[0-3]\\.[0-3]\\.[0-3](-(alpha|rc\\.[12]))?(\\+b1)?";
const TERM: &str = "(|=|!=|>|>=|<|<=|~>) ?[0-3](\\.[0-3]){0,2}(-(alpha|rc\\.[12]))?";

fn lock_files() -> impl Strategy<Value = LockFile> {
    let address = "[a-c]\\.(io|com)(:8443)?/[a-c](-[a-c])?/[a-c]{1,2}";
    let terms = prop::collection::vec(TERM, 0..4);
    let hashes = prop::collection::btree_set("(h1|zh):[A-Za-z0-9+/=#]{1,12}", 0..4);
    prop::collection::vec((address, VERSION, terms, hashes), 0..5).prop_map(|entries| {
        let mut lock_file = LockFile::default();
        for (address, version, terms, hashes) in entries {
            let mut provider = LockedProvider::new(version.parse().unwrap());
            provider.constraints = terms.join(",").parse().unwrap();
            provider.hashes = hashes;
            lock_file.insert(&address, provider).unwrap();
        }
        lock_file
    })
}

proptest! {
    #![proptest_config(ProptestConfig { failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_lock_file_reads_back_however_it_is_spaced(lock_file in lock_files(), gap in "(\n|\r\n|\n\t | # \"}\n|/\\* \\] \\*/\n)") {
        prop_assert_eq!(parse(&lock_file.to_string().replace('\n', &gap)).unwrap(), lock_file);
    }

    #[test]
    fn a_lock_file_that_is_cut_short_never_loses_only_a_hash(lock_file in lock_files(), cut: prop::sample::Index) {
        let text = lock_file.to_string();
        if let Ok(shorter) = parse(&text[..cut.index(text.len())]) {
            for (address, provider) in shorter.providers() {
                prop_assert_eq!(lock_file.get(address), Some(provider));
            }
        }
    }

    #[test]
    fn a_damaged_lock_file_is_refused_or_can_be_written(lock_file in lock_files(), at: prop::sample::Index, noise in "[\"{}\\[\\],=#/*\\\\é\n a]{1,3}") {
        let mut text = lock_file.to_string();
        text.insert_str(at.index(text.len()), &noise);
        if let Ok(read) = parse(&text) {
            prop_assert_eq!(parse(&read.to_string()).unwrap(), read);
        }
    }

    #[test]
    fn constraints_mean_the_same_in_their_canonical_form(terms in prop::collection::vec(TERM, 1..4), version in VERSION) {
        let constraints: VersionConstraints = terms.join(" , ").parse().unwrap();
        prop_assert_eq!(&constraints.to_string().parse::<VersionConstraints>().unwrap(), &constraints);
        let version: Version = version.parse().unwrap();
        if version.pre.is_empty() {
            let each_holds = terms.iter().all(|term| term.parse::<VersionConstraints>().unwrap().allows(&version));
            prop_assert_eq!(constraints.allows(&version), each_holds);
        }
    }

    #[test]
    fn any_text_is_refused_as_constraints_or_reads_back(text in "[0-9.,=<>~!+ av*é-]{0,12}") {
        if let Ok(constraints) = text.parse::<VersionConstraints>() {
            prop_assert_eq!(constraints.to_string().parse::<VersionConstraints>().unwrap(), constraints);
        }
    }
}
