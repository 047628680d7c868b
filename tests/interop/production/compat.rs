//! `provhost compat` on real pairs of versions. What it says of each resource is compared with what `tofu` plans.

use std::path::Path;

use serde_json::{Value as Json, json};

use super::servers::{Kubernetes, Server};
use super::tofu::{Tofu, provider_directory};
use super::workspace::Workspace;
use crate::installed;
use crate::support::{Lab, Ran};

/// A provider that needs no server.
struct Local(&'static str);

impl Server for Local {
    fn provider(&self) -> &'static str {
        self.0
    }

    fn config(&self) -> Json {
        json!({})
    }
}

/// Has today's providers in `plugins`, and the old ones in `old`.
fn lab_with(old_installation: &str, new_installation: &str) -> Lab {
    let lab = Lab::new();
    lab.link("old", installed(&format!("{old_installation}/plugins")));
    lab.link("plugins", installed(&format!("{new_installation}/plugins")));
    lab
}

#[track_caller]
fn result_of(ran: &Ran) -> Json {
    let result: Json = ran.stdout.parse().unwrap_or_else(|_| panic!("{ran:#?}"));
    assert_eq!(result["unchecked"], json!([]));
    assert_eq!(ran.status, Some(i32::from(result["breaking"] != json!([]))));
    result
}

/// Returns each finding in the schemas as `TOKEN PATH: REASON`.
fn in_schemas(findings: &Json) -> Vec<String> {
    let findings = findings.as_array().unwrap().iter().filter(|finding| finding["resource"].is_null());
    let text = |finding: &Json, key: &str| finding[key].as_str().unwrap().to_owned();
    findings.map(|each| format!("{} {}: {}", text(each, "token"), text(each, "path"), text(each, "reason"))).collect()
}

/// Returns what the breaking findings say is planned for a resource, in the words of [`tofu_after_upgrade`].
fn our_verdict(result: &Json, resource: &str) -> &'static str {
    assert!(result["resources"].as_array().unwrap().contains(&json!(resource)), "{result:#}");
    let about_it = result["breaking"].as_array().unwrap().iter().filter(|finding| finding["resource"] == resource);
    let reasons: String = about_it.map(|finding| finding["reason"].as_str().unwrap()).collect();
    let verdicts = [("the new version fails", "error"), ("is replaced", "replace"), ("is updated", "update")];
    match verdicts.into_iter().find(|(words, _)| reasons.contains(words)) {
        Some((_, verdict)) => verdict,
        None if reasons.is_empty() => "none",
        None => panic!("{resource} breaks in a way that tofu's plan cannot confirm: {reasons}"),
    }
}

/// Applies a resource with the old version, and returns the action that the new one plans, or `error`.
fn tofu_after_upgrade(server: &dyn Server, [old, new]: [&Path; 2], token: &str, inputs: &Json) -> String {
    let tofu = Tofu::with_provider(server, old);
    tofu.declare(token, inputs);
    tofu.apply().succeeds();
    tofu.use_provider(new);
    if tofu.run("validate").status == Some(0) { tofu.planned_action(&[]) } else { "error".into() }
}

/// Takes these resources from 3.1.0 to today's version, and returns the result and the verdict on each.
fn upgrade_like_tofu(name: &'static str, new_version: &str, resources: &[(&str, Json)]) -> (Json, Vec<&'static str>) {
    let lab = lab_with("sdkv2", "terraform");
    let steps = Vec::from_iter(resources.iter().map(|(token, inputs)| json!({"create": token, "inputs": inputs})));
    lab.write("s.yaml", json!({"steps": steps}).to_string());
    let result =
        result_of(&lab.cli(&format!("compat tf:{name}@3.1.0 tf:{name}@{new_version} s.yaml --plugin-dir old")));

    let (old, new) = (provider_directory("sdkv2", name), provider_directory("terraform", name));
    let mut verdicts = Vec::new();
    for (index, (token, inputs)) in resources.iter().enumerate() {
        let ours = our_verdict(&result, &format!("s::step {}", index + 1));
        assert_eq!(ours, tofu_after_upgrade(&Local(name), [&old, &new], token, inputs), "{token}\n{result:#}");
        verdicts.push(ours);
    }
    (result, verdicts)
}

#[test]
fn random_upgrades_as_it_does_in_tofu() {
    let resources = [
        ("random_password", json!({"length": 20})),
        ("random_string", json!({"length": 8, "number": false})),
        ("random_pet", json!({"keepers": {"a": "b"}})),
        ("random_shuffle", json!({"input": ["a", "b"]})),
        // 3.1.0 accepts this length, and today's version wants at least 1.
        ("random_password", json!({"length": 0})),
        // SDKv2 stores neither an empty map nor a null in one, and the framework does.
        ("random_pet", json!({"keepers": {}})),
        ("random_password", json!({"length": 5, "keepers": {"a": null, "b": "x"}})),
    ];
    let (result, verdicts) = upgrade_like_tofu("random", "3.9.0", &resources);
    assert_eq!(verdicts, ["none", "none", "none", "none", "error", "update", "update"]);
    assert_eq!(in_schemas(&result["breaking"]), [""; 0]);
    assert!(in_schemas(&result["other"]).contains(&"random_password number: now deprecated".into()));
}

/// The three breaks in the schema are those that the changelog of 4.0.0 lists as "now read-only".
#[test]
fn tls_upgrades_as_it_does_in_tofu() {
    let lab = lab_with("sdkv2", "terraform");
    let key = lab.cli("create tls_private_key algorithm=ECDSA --show-secrets --state key.json").json();
    let key = &key["outputs"]["private_key_pem"];
    let resources = [
        ("tls_private_key", json!({"algorithm": "ECDSA"})),
        (
            "tls_cert_request",
            json!({"key_algorithm": "ECDSA", "private_key_pem": key, "subject": {"common_name": "a"}}),
        ),
    ];
    let (result, verdicts) = upgrade_like_tofu("tls", "4.3.0", &resources);
    assert_eq!(verdicts, ["none", "error"]);
    let attributes = [
        "tls_cert_request key_algorithm",
        "tls_locally_signed_cert ca_key_algorithm",
        "tls_self_signed_cert key_algorithm",
    ];
    assert_eq!(in_schemas(&result["breaking"]), attributes.map(|name| format!("{name}: can no longer be given")));
}

/// A lock file beside a record chooses the version for every other command.
#[test]
fn a_record_is_checked_with_the_two_versions_whatever_its_lock_file_says() {
    let lab = lab_with("sdkv2", "terraform");
    lab.cli("create random_password length:=0 --provider tf:random@3.1.0 --plugin-dir old --state r.json").succeeds();
    lab.write(
        ".terraform.lock.hcl",
        "provider \"registry.terraform.io/hashicorp/random\" {\n  version = \"3.1.0\"\n}\n",
    );
    let before = lab.read("r.json");
    let mut command = lab.command(&format!(
        "compat tf:random@3.1.0 tf:random --plugin-dir {} --plugin-dir {} --state {}",
        lab.text("plugins"),
        lab.text("old"),
        lab.text("r.json")
    ));
    lab.write("elsewhere/keep", "");
    let ran = crate::support::Running::start(command.current_dir(lab.path("elsewhere")), "").finish();
    assert_eq!(our_verdict(&result_of(&ran), &lab.text("r.json")), "error");
    assert_eq!(lab.read("r.json"), before);

    // In the project itself, the lock file says which version is the old one.
    let ran = lab.cli("compat tf:random tf:random@3.9.0 --plugin-dir old --state r.json");
    assert_eq!(our_verdict(&result_of(&ran), "r.json"), "error");
}

#[test]
fn kubernetes_upgrades_as_it_does_in_tofu() {
    let cluster = Kubernetes::shared();
    let resources = |name: &str| {
        let container = json!({"name": "main", "image": "none"});
        let template = json!({"metadata": {"labels": {"app": name}}, "spec": {"container": container}});
        let spec = json!({"selector": {"match_labels": {"app": name}}, "template": template});
        [
            ("kubernetes_priority_class_v1", json!({"metadata": {"name": name}, "value": 10})),
            ("kubernetes_secret_v1", json!({"metadata": {"name": name}, "data": {"key": "of compat"}})),
            ("kubernetes_deployment_v1", json!({"metadata": {"name": name}, "spec": spec, "wait_for_rollout": false})),
        ]
    };
    let workspace = Workspace::new(&*cluster);
    let old_directory = installed("kubernetes-2/bin");
    let steps = resources("compat-ours").map(|(token, inputs)| json!({"create": token, "inputs": inputs}));
    let scenario = json!({"providers": {"kubernetes": {"config": cluster.config()}}, "steps": steps});
    workspace.lab.write("s.yaml", scenario.to_string());
    let old = old_directory.join("terraform-provider-kubernetes_v2.10.0_x4");
    let result = result_of(&workspace.cli(&format!("compat {} tf:kubernetes@3.1.0 s.yaml", old.display())));
    for kind in ["priorityclass", "secret", "deployment"] {
        assert_eq!(cluster.get(&format!("{kind}/compat-ours")), None);
    }

    let new_directory = provider_directory("production-providers", "kubernetes");
    for (index, (token, inputs)) in resources("compat-theirs").iter().enumerate() {
        let theirs = tofu_after_upgrade(&*cluster, [&old_directory, &new_directory], token, inputs);
        assert_eq!(
            our_verdict(&result, &format!("s::step {}", index + 1)),
            theirs,
            "{token}\n{:#}",
            result["breaking"]
        );
    }
    // `provider_changes` shows that tofu replaces it too, with `-refresh=false`.
    let about_the_class = result["other"].as_array().unwrap().iter().find(|finding| finding["resource"] == "s::step 1");
    let reason = about_the_class.unwrap()["reason"].as_str().unwrap();
    assert!(reason.starts_with("without a refresh, the resource is replaced"), "{reason}");
    assert!(in_schemas(&result["breaking"]).contains(&"kubernetes_pod_security_policy : removed".into()));
}

/// Each of these is in the provider's guide to upgrading to version 6. Neither version is configured.
#[test]
fn the_schemas_of_two_aws_majors_show_what_its_upgrade_guide_lists() {
    let lab = lab_with("aws-5", "production-providers");
    let result = result_of(&lab.cli("compat tf:aws@5.100.0 tf:aws@6.46.0 --plugin-dir old"));
    let breaking = in_schemas(&result["breaking"]);
    for expected in [
        "provider endpoints.opsworks: removed",
        "aws_opsworks_stack : removed",
        "aws_simpledb_domain : removed",
        "aws_eip vpc: removed",
        "aws_api_gateway_deployment invoke_url: removed",
        "aws_cloudfront_response_headers_policy etag: can no longer be given",
        "aws_guardduty_organization_configuration auto_enable_organization_members: now required",
        "aws_verifiedpermissions_schema definition: retyped from object to list of object",
        "data.aws_batch_compute_environment name: added, and required",
        "data.aws_lb_listener_rule action.forward.stickiness: retyped from object to list of object",
    ] {
        assert!(breaking.iter().any(|line| line.starts_with(expected)), "{expected} is not in {breaking:#?}");
    }
    for unbroken in ["aws_s3_bucket ", "aws_iam_role ", "aws_vpc ", "data.aws_redshift_data_shares "] {
        assert!(!breaking.iter().any(|line| line.starts_with(unbroken)), "{unbroken} is in {breaking:#?}");
    }
    assert!(in_schemas(&result["other"]).contains(&"data.aws_region name: now deprecated".into()));
}
