//! Scenarios on real Terraform providers.

use serde_json::json;

use crate::installed;
use crate::support::*;

/// The providers `random` and `tls` are there both in today's version and in 3.1.0, which is on SDKv2.
fn lab_with_two_versions() -> Lab {
    let lab = Lab::new();
    for name in ["random", "tls"] {
        for installation in ["terraform", "sdkv2"] {
            let provider = format!("plugins/registry.terraform.io/hashicorp/{name}");
            for version in installed(&format!("{installation}/{provider}")).read_dir().unwrap() {
                let version = version.unwrap();
                lab.link(&format!("{provider}/{}", version.file_name().display()), version.path());
            }
        }
    }
    lab
}

#[test]
fn a_later_step_upgrades_what_an_old_provider_made() {
    let lab = lab_with_two_versions();
    lab.write(
        "s.yaml",
        r#"providers:
  old_random: {plugin: "tf:random@3.1.0"}
  new_random: {plugin: "tf:random"}
  old_tls: {plugin: "tf:tls@3.1.0"}
  new_tls: {plugin: "tf:tls"}
steps:
- {create: random_password, as: password, provider: old_random, inputs: {length: 8}, expect: {outputs: {bcrypt_hash: null}}}
- {read: password, as: before}
- {diff: password, provider: new_random, expect: {action: none}}
- {read: password, expect: {outputs: {bcrypt_hash: null}}}
- {update: password, provider: new_random, expect: {action: none, outputs: {result: "${before.outputs.result}", bcrypt_hash: {$secret: true}}}}
- {read: password, expect: {outputs: {bcrypt_hash: "*"}}}
- {read: password, provider: old_random, expect_error: a newer version of the provider}
- {create: tls_private_key, as: key, provider: old_tls, inputs: {algorithm: ECDSA, ecdsa_curve: P256}}
- {read: key, provider: new_tls, expect: {id: "${key.id}", outputs: {private_key_pem_pkcs8: {$secret: true}}}}
- {diff: key, expect: {action: none}}
"#,
    );
    assert_has(&lab.cli("test s.yaml").succeeds().stdout, &["10 passed"]);
}

#[test]
fn plans_imports_verifications_and_warnings_work_on_a_real_provider() {
    let lab = Lab::with_terraform_providers();
    let steps = json!([
        {"plan": "random_string", "inputs": {"length": 3}, "repeat": true, "expect_warning": [], "expect": {"outputs": {"special": true}}},
        {"plan": "random_string", "inputs": {"length": 3, "number": true}, "expect_warning": "deprecated"},
        {"plan": "random_string", "inputs": {"length": 0}, "expect_error": "at least 1"},
        {"create": "random_id", "as": "made", "inputs": {"byte_length": 3}},
        {"import": "random_id", "id": "${made.id}", "expect": {"outputs": {"hex": "${made.outputs.hex}"}, "paths": []}},
        {"verify": "random_integer", "inputs": {"min": 1, "max": 5}, "update": {"max": 9}, "import_id": "${id},1,${outputs.max}",
         "expect": {"passed": {"$contains": "import_diff_is_empty"}}},
    ]);
    for name in ["a", "b", "c"] {
        lab.write(&format!("all/{name}.yaml"), json!({"steps": steps}).to_string());
    }
    assert_has(&lab.cli("test all --jobs 3").succeeds().stdout, &["18 passed"]);
}

#[test]
fn an_upgrade_in_a_temporary_directory_is_mocked_and_replayed_from_its_recording() {
    let lab = lab_with_two_versions();
    lab.write(
        "s.yaml",
        r#"providers:
  old: {plugin: "tf:random@3.1.0"}
  new: {plugin: "tf:random"}
steps:
- {create: random_pet, as: pet, provider: old, inputs: {keepers: {file: "at ${tmp}/x"}}}
- {update: pet, provider: new, expect: {action: none, outputs: {keepers: {file: "at ${tmp}/x"}}}}
- {create: random_password, as: password, provider: old, inputs: {length: 8}}
- {update: password, provider: new, expect: {action: none}}"#,
    );
    lab.cli("test s.yaml --record calls.log").succeeds();
    lab.cli("replay calls.log --allow-mutations").succeeds();

    let elsewhere = Lab::new();
    for name in ["s.yaml", "calls.log"] {
        elsewhere.write(name, lab.read(name));
    }
    elsewhere.cli("test s.yaml --mock calls.log").succeeds();
}
