//! Adopting from `terraform.tfstate`: what is refused, and what is hidden. `tests/interop` has states that tofu wrote.

use std::path::Path;

use proptest::prelude::*;
use provhost::record::TerraformResource;
use serde_json::{Value as Json, json};

use crate::support::*;

const SECRET: &str = "hunter2-hunter2";

fn state() -> Json {
    let instance = json!({
        "index_key": "a",
        "schema_version": 0,
        "attributes": {"id": "a", "name": "a", "tags": {"open": "plain", "shut": SECRET}, "token": "by-the-schema"},
        "sensitive_attributes": [[
            {"type": "get_attr", "value": "tags"},
            {"type": "index", "value": {"value": "shut", "type": "string"}},
        ]],
    });
    let resource = json!({
        "module": "module.m[0]",
        "mode": "managed",
        "type": "fake_thing",
        "name": "it",
        "provider": "module.m.provider[\"registry.opentofu.org/acme/fake\"].west",
        "instances": [instance],
    });
    json!({"version": 4, "terraform_version": "1.11.5", "resources": [resource]})
}

const ADDRESS: &str = "module.m[0].fake_thing.it[\"a\"]";

fn parse(text: &str, address: &str) -> provhost::Result<TerraformResource> {
    TerraformResource::parse(text, Path::new("s.tfstate"), address)
}

/// Sets or adds the member at a JSON pointer.
fn state_with(pointer: &str, value: Json) -> String {
    let mut state = state();
    let (parent, key) = pointer.rsplit_once('/').unwrap();
    state.pointer_mut(parent).unwrap()[key] = value;
    state.to_string()
}

#[test]
fn the_provider_and_the_options_come_from_the_state() {
    let cases = [
        ("provider[\"registry.terraform.io/acme/fake\"]", "tf:acme/fake"),
        ("provider[\"example.com/acme/fake\"].by_region[\"eu\"]", "tf:example.com/acme/fake"),
        ("provider[\"registry.terraform.io/-/fake\"]", "tf:fake"),
        ("module.provider.provider.fake.west", "tf:fake"),
    ];
    for (reference, spec) in cases {
        let found = parse(&state_with("/resources/0/provider", json!(reference)), ADDRESS).unwrap();
        assert_eq!(found.target().provider.to_string(), spec);
        assert_lacks(format!("{found:?}"), SECRET);
    }
    let options = |key| {
        let state = state_with(&format!("/resources/0/instances/0/{key}"), json!(true));
        parse(&state, ADDRESS).unwrap().target().options
    };
    assert!(options("create_before_destroy").create_before_destroy && options("skip_destroy").retain_on_delete);
}

#[test]
fn a_state_that_cannot_be_adopted_says_why_and_quotes_no_value() {
    let cases = [
        ("/version", json!(3), "it has version 3"),
        ("/encrypted_data", json!("AAAA"), "it is encrypted"),
        ("/format_version", json!("1.0"), "`show -json`"),
        ("/resources", json!(SECRET), "it is not Terraform's state, at line 1"),
        ("/resources/0/provider", json!("provider[\"terraform.io/builtin/terraform\"]"), "Terraform itself"),
        ("/resources/0/provider", json!("provider[\"../../../bin/sh\"]"), "a provider that cannot be used"),
        ("/resources/0/instances/0/deposed", json!("0a0a0a0a"), "deposed"),
        ("/resources/0/instances/0/attributes", Json::Null, "Terraform 0.12 or later"),
        ("/resources/0/instances/0/private", json!(SECRET), "not base64"),
        ("/resources/0/instances/0/sensitive_attributes", json!([[{"type": "other"}]]), "sensitive path"),
    ];
    for (pointer, value, reason) in cases {
        let error = parse(&state_with(pointer, value), ADDRESS).unwrap_err();
        assert_has(&error, &[reason]);
        assert_lacks(error, SECRET);
    }
    assert_has(parse(&state().to_string(), "fake_thing.it").unwrap_err(), &["; it has ", ADDRESS]);
    let data = state_with("/resources/0/mode", json!("data"));
    assert_has(parse(&data, &ADDRESS.replace("fake_", "data.fake_")).unwrap_err(), &["is a data source"]);
}

#[test]
fn a_provider_that_quotes_the_stored_state_shows_no_secret() {
    let lab = Lab::new();
    lab.write("s.tfstate", state().to_string());
    let import = format!("import --from-tfstate s.tfstate {ADDRESS} --state r.json");
    for stage in ["Upgrade", "Read"] {
        for secret in [SECRET, "by-the-schema"] {
            let fake = lab.fake_command(&format!("{stage}:fail=3 {stage}:message={secret}"));
            lab.script("plugins/terraform-provider-fake", &format!("export FAKE_CLOUD=cloud\nexec {fake}"));
            assert_lacks(&lab.cli(&import).fails(1, &["[secret]"]).stderr, secret);
        }
    }
    assert!(!lab.path("r.json").exists());
}

#[test]
fn the_state_is_never_written() {
    let lab = Lab::new();
    lab.install_at("plugins/terraform-provider-fake", "");
    lab.write("s.tfstate", state().to_string());
    let import = format!("import --from-tfstate s.tfstate {ADDRESS}");
    lab.cli(&format!("{import} --state s.tfstate")).fails(1, &["Terraform's state"]);
    assert_ne!(lab.cli(&format!("{import} --state r.json --record s.tfstate")).status, Some(0));
    assert_eq!(lab.read("s.tfstate"), state().to_string());
}

proptest! {
    #![proptest_config(ProptestConfig { failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_damaged_state_never_shows_its_secret(at: prop::sample::Index, cut in 0..12_usize, noise in "[\"{}\\[\\],:0a\\\\é]{0,3}") {
        let mut text = state().to_string();
        let start = at.index(text.len());
        text.replace_range(start..text.len().min(start + cut), &noise);
        let outcome = format!("{:?}", parse(&text, ADDRESS));
        prop_assert!(!outcome.contains(SECRET), "{outcome}");
    }

    #[test]
    fn any_key_can_be_addressed(key in prop_oneof!["\\PC{0,8}".prop_map(Json::from), any::<u32>().prop_map(Json::from)]) {
        let text = state_with("/resources/0/instances/0/index_key", key.clone());
        let address = format!("module.m[0].fake_thing.it[{key}]");
        prop_assert!(parse(&text, &address).is_ok());
    }
}
