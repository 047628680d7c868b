//! Lock files, hashes and version constraints, against those of `tofu init` on a mirror in a directory.

use std::fs;

use provhost::Version;
use provhost::lock::{LockFile, LockedProvider, VersionConstraints, hash_directory};
use serde_json::{Value as Json, json};

use crate::support::*;

const INIT: &str = "init -plugin-dir ../mirror";

fn platform() -> String {
    format!("linux_{}", std::env::consts::ARCH.replace("x86_64", "amd64").replace("aarch64", "arm64"))
}

fn require(lab: &Lab, providers: Json) {
    lab.write("tofu/main.tf.json", json!({"terraform": {"required_providers": providers}}).to_string());
}

#[test]
fn tofu_and_we_start_and_refuse_the_same_provider() {
    let lab = Lab::new();
    let package = |version: &str| format!("mirror/example.com/tests/shop/{version}/{}", platform());
    for version in ["1.0.0", "2.0.0"] {
        // Sorting these by bytes, and directory by directory, give different orders.
        for name in ["docs/a", "docs-a", "docs.a", "Z", "é"] {
            lab.write(&format!("{}/{name}", package(version)), version);
        }
        let executable = lab.path(&format!("{}/terraform-provider-shop", package(version)));
        let mut copy = std::process::Command::new("cp");
        assert!(copy.arg(crate::installed("bin/terraform-provider-shop")).arg(executable).status().unwrap().success());
    }
    // The newer version stays in `.terraform`, and only the lock file says that it is no longer used.
    for constraint in ["2.0.0", "~> 1.0"] {
        require(&lab, json!({"shop": {"source": "example.com/tests/shop", "version": constraint}}));
        lab.tofu(&format!("{INIT} -upgrade")).succeeds();
    }
    let create = "create shop_order name=a --working-dir tofu --state";
    lab.cli(&format!("{create} r.json")).succeeds();
    assert_eq!(lab.stored("r.json")["provider"]["reported_version"], "1.0.0");
    lab.tofu("providers schema -json").succeeds();

    lab.write(&format!("{}/docs/a", package("1.0.0")), "1.0.1");
    lab.cli(&format!("{create} other.json")).fails(1, &["which is not in", ".terraform.lock.hcl"]);
    lab.tofu("providers schema -json").fails(1, &["checksums"]);
}

fn random_version(random: &mut fastrand::Rng, numbers: usize) -> String {
    let text = Vec::from_iter((0..numbers).map(|_| random.u8(0..3).to_string())).join(".");
    let suffixes = ["-alpha", "-beta.2", "-beta.10"];
    if numbers == 3 && random.u8(0..5) == 0 { text + random.choice(suffixes).unwrap() } else { text }
}

/// Returns constraints, and the versions to choose from.
fn random_case(random: &mut fastrand::Rng) -> (String, Vec<Version>) {
    let versions: Vec<String> = (0..8).map(|_| random_version(random, 3)).collect();
    let mut terms = Vec::new();
    for _ in 0..random.usize(1..4) {
        let operator = random.choice(["", "=", "!=", "!=", ">", ">=", ">=", "<", "<=", "~>", "~>", "~>"]).unwrap();
        let numbers = random.usize(1..4);
        let version =
            if random.bool() { random.choice(&versions).unwrap().clone() } else { random_version(random, numbers) };
        let gap = if !operator.is_empty() && random.bool() { " " } else { "" };
        terms.push(format!("{operator}{gap}{version}"));
    }
    let separator = random.choice([",", ", ", " , "]).unwrap();
    (terms.join(separator), versions.iter().map(|version| version.parse().unwrap()).collect())
}

#[test]
fn constraints_choose_what_tofu_chooses_and_give_the_same_lock_file() {
    let lab = Lab::new();
    let mut random = fastrand::Rng::with_seed(17);
    let mut expected = LockFile::default();
    let (mut met, mut unmet) = (json!({}), json!({}));
    for number in 0..400 {
        let (text, versions) = random_case(&mut random);
        let name = format!("p{number}x");
        let address = format!("example.com/{}/{name}", random.choice(["acme", "acme-labs", "acme2"]).unwrap());
        let package = |version: &Version| format!("mirror/{address}/{version}/{}", platform());
        for version in &versions {
            lab.write(&format!("{}/terraform-provider-{name}", package(version)), version.to_string());
        }
        let requirement = json!({"source": address, "version": text});
        let constraints: VersionConstraints = text.parse().unwrap();
        let Some(version) = constraints.highest(&versions) else {
            unmet[&name] = requirement;
            continue;
        };
        met[&name] = requirement;
        let mut provider = LockedProvider::new(version.clone());
        provider.hashes.insert(hash_directory(&lab.path(&package(version))).unwrap());
        provider.constraints = constraints;
        expected.insert(&address, provider).unwrap();
    }
    let unmet_count = unmet.as_object().unwrap().len();
    assert!((50..250).contains(&unmet_count), "{unmet_count}");

    require(&lab, met);
    lab.tofu(INIT).succeeds();
    let written = lab.read("tofu/.terraform.lock.hcl");
    for (theirs, ours) in written.split("\n\n").zip(expected.to_string().split("\n\n")) {
        assert_eq!(theirs, ours);
    }
    assert_eq!(written, expected.to_string());
    assert_eq!(LockFile::read(&lab.path("tofu")).unwrap(), Some(expected));

    fs::remove_file(lab.path("tofu/.terraform.lock.hcl")).unwrap();
    require(&lab, unmet.clone());
    let names = Vec::from_iter(unmet.as_object().unwrap().keys().map(String::as_str));
    assert_lacks(&lab.tofu(INIT).fails(1, &names).stdout, "Installing");
}

#[test]
fn tofu_and_we_refuse_the_same_constraints() {
    let lab = Lab::new();
    lab.write(&format!("mirror/example.com/acme/p/1.0.0/{}/terraform-provider-p", platform()), "");
    let refused =
        ["v1.0.0", "^1.0", "~1.0", "1.*", "1 || 2", ">= 1 < 2", "1.0.0.0", "== 1", "=> 1", ">=", "1,", ">=  1"];
    for text in refused.into_iter().chain(["1", " >=0.1 ", "01.0"]) {
        require(&lab, json!({"p": {"source": "example.com/acme/p", "version": text}}));
        let ran = lab.tofu(&format!("{INIT} -upgrade"));
        assert_eq!(text.parse::<VersionConstraints>().is_ok(), ran.status == Some(0), "{text:?}: {}", ran.stderr);
    }
}
