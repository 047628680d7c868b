//! `provhost bench` on real providers.

use rustix::process::Signal;
use serde_json::json;

use super::servers::Vault;
use super::workspace::Workspace;
use crate::installed;
use crate::support::{Lab, eventually};

const POLICIES: &str = "sys/policies/acl?list=true";

#[test]
fn lifecycles_in_vault_leave_nothing_when_they_end_or_are_stopped() {
    let vault = Vault::start();
    let workspace = Workspace::new(&vault);
    let policies = || vault.read(POLICIES).unwrap()["keys"].clone();
    let before = policies();
    let policy = json!({"name": "bench-${n}", "policy": r#"path "a" { capabilities = ["read"] }"#});
    workspace.lab.write("inputs.json", policy.to_string());
    let bench = "bench vault_policy --input inputs.json --config-file config.json --starts 1 -c 4";

    let measured = workspace.cli(&format!("{bench} --operation lifecycle --update policy=#none -n 20")).json();
    assert_eq!((&measured["calls"], &measured["errors"]), (&json!(20), &json!(0)));
    assert_eq!(policies(), before);

    for operation in ["lifecycle", "read"] {
        let running = workspace.spawn(&format!("{bench} --operation {operation} --duration 600"));
        eventually("a policy is created", || policies() != before);
        running.signal(Signal::TERM);
        running.finish().fails(143, &[]);
        assert_eq!(policies(), before);
    }
}

/// terraform-plugin-framework keeps something of every call until the provider is stopped.
#[test]
fn two_versions_of_random_are_compared_and_the_growth_of_the_newer_is_seen() {
    let lab = Lab::new();
    lab.link("plugins", installed("terraform/plugins"));
    lab.link("old", installed("sdkv2/plugins"));
    let versions = "--plugin-dir old --provider tf:random@3.9.0 --against tf:random@3.1.0";
    let ran = lab.cli(&format!("bench random_pet --operation plan {versions} -n 600 --threshold memory_growth<1MB"));
    ran.fails(1, &["missed the threshold memory_growth<1MB"]);
    let measured: serde_json::Value = ran.stdout.parse().unwrap();
    assert_eq!(measured["against"]["calls"], 600);
    let [low, estimate, high] = ["low", "estimate", "high"].map(|key| measured["ratio"]["p50"][key].as_f64().unwrap());
    assert!(0.0 < low && low <= estimate && estimate <= high, "{measured:#}");
}
