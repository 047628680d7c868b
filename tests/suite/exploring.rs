//! `types`, `describe`, the completion of tokens, and the suggestion for a provider that is not found.

use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;

use serde_json::json;

use crate::cli::PROVHOST;
use crate::support::*;

/// A Pulumi provider with a type that contains itself, and the Terraform fake.
fn lab() -> Lab {
    let lab = Lab::with("GetSchema:schema-file=schema.json");
    lab.install_at("plugins/terraform-provider-fake", "");
    let rule = json!({"$ref": "#/types/fake:net%2FRule:Rule"});
    let schema = json!({
        "config": {"variables": {"token": {"type": "string", "secret": true}}, "defaults": ["token"]},
        "resources": {"fake:net/gate:Gate": {
            "description": "A <span lang=\"x\">gate</span>.\u{1b}[2J\n\n## Example Usage\nPages of it",
            "inputProperties": {
                "zone": {"type": "string", "willReplaceOnChanges": true},
                "on": {"type": "boolean", "default": "a\nb: c"},
                "old": {"type": "string", "deprecationMessage": "Use zone."},
                "rules": {"type": "array", "items": rule},
            },
            "requiredInputs": ["zone", "rules"],
            "properties": {"zone": {"type": "string"}, "address": {"type": "string"}},
        }},
        "functions": {"fake:index:count": {"outputs": {"type": "number"}}},
        "types": {
            "fake:net/Rule:Rule": {
                "properties": {"mode": {"$ref": "#/types/fake:net:Mode"}, "unless": rule},
                "required": ["mode"],
            },
            "fake:net:Mode": {"type": "string", "enum": [{"value": "allow"}, {"value": "deny"}]},
        },
    });
    lab.write("schema.json", schema.to_string());
    lab
}

#[test]
fn types_lists_tokens_that_describe_takes() {
    let lab = lab();
    let expected =
        json!([{"token": "fake:net/gate:Gate", "kind": "resource"}, {"token": "fake:index:count", "kind": "function"}]);
    assert_eq!(lab.cli("types fake").json(), expected);
    assert_eq!(lab.cli("types fake GATE").json(), json!([expected[0]]));
    for provider in ["fake", "tf:fake", "fs"] {
        for row in lab.cli(&format!("types {provider}")).json().as_array().unwrap() {
            let described = lab.cli(&format!("describe {}", row["token"].as_str().unwrap())).json();
            assert_eq!([&described["token"], &described["kind"]], [&row["token"], &row["kind"]]);
        }
    }
    lab.cli("describe fake:index:coutn").fails(1, &["did you mean \"fake:index:count\""]);
    lab.cli("describe fake_thing rule.nope").fails(1, &["fake_thing has no input or output rule.nope"]);
    lab.cli("describe tf:fake fake_thing").fails(1, &["`provhost describe fake_thing` describes that type"]);
    lab.cli("describe tf:fake_thing").fails(1, &["looks like a type, whose provider is tf:fake"]);
}

#[test]
fn a_page_has_each_input_once_and_no_examples() {
    let lab = lab();
    let page = "\
fake:net/gate:Gate (resource)
  A gate.\u{FFFD}[2J

Inputs:
  rules: list of object, required
    mode: \"allow\" | \"deny\", required
    unless: object, 2 not shown
  zone: string, required, a change replaces
  old: string, deprecated
      Use zone.
  on: bool, default \"a\\nb: c\"

Other outputs:
  address: string
";
    assert_eq!(lab.cli("describe fake:net:Gate --text --depth 99").succeeds().stdout, page);
    let inner = lab.cli("describe fake:net:Gate rules[0].unless.unless").json();
    assert_eq!(inner["inputs"]["rules[0].unless.unless"]["properties"]["mode"]["required"], true);
    for words in ["fake", "--provider fake", "plugins/pulumi-resource-fake"] {
        let config = lab.cli(&format!("describe {words}")).json();
        assert_eq!([&config["kind"], &config["inputs"]["token"]["secret"]], [&json!("provider"), &json!(true)]);
    }
    assert_has(&lab.cli("describe tf:fake --text").succeeds().stdout, &["tf:fake (provider)", "region: string"]);
}

#[test]
fn a_skeleton_is_yaml_with_or_without_its_optional_inputs() {
    let skeleton = lab().cli("describe fake:net:Gate --skeleton").succeeds().stdout.clone();
    let read = |yaml: &str| provhost::Value::from_yaml(yaml).unwrap().json().to_string();
    assert_eq!(read(&skeleton), r#"{"rules":[{"mode":null}],"zone":null}"#);
    let uncommented = skeleton.replace("# \"on", "\"on").replace("# unless", "unless");
    assert_eq!(read(&uncommented), r#"{"on":null,"rules":[{"mode":null,"unless":null}],"zone":null}"#);
}

#[test]
fn types_that_contain_each_other_cannot_make_a_page_explode() {
    let lab = lab();
    let both = |level: usize| {
        let next = json!({"$ref": format!("#/types/fake:a:T{level}")});
        json!({"left": next, "right": next})
    };
    let types = (0..60).map(|level| (format!("fake:a:T{level}"), json!({"properties": both(level + 1)})));
    let resources = json!({"fake:a:Tree": {"inputProperties": both(0)}});
    lab.write("schema.json", json!({"resources": resources, "types": serde_json::Value::from_iter(types)}).to_string());
    lab.cli("describe fake:a:Tree").succeeds();
    lab.cli("describe fake:a:Tree --depth 60").fails(1, &["past the limit of 100000 properties"]);
}

#[test]
fn bash_completes_tokens_from_the_cache_and_starts_no_provider() {
    let lab = Lab::new();
    lab.write("bin/keep", "");
    symlink(env!("CARGO_BIN_EXE_fake-plugin"), lab.path("bin/terraform-provider-fake")).unwrap();
    let bash = |script: &str, line: &str| {
        let path = format!("{}:/usr/bin:/bin", Path::new(PROVHOST).parent().unwrap().display());
        let mut command = Command::new("bash");
        command.args(["-c", script]).env_clear().envs(lab.environment()).current_dir(lab.path(""));
        command.env("PATH", path).env("HOME", lab.path("")).env("COMP_LINE", line);
        Running::start(command.env("FAKE_JOURNAL", lab.path("journal")), "").finish().succeeds().stdout.clone()
    };
    let script = r#"eval "$(provhost completions bash)"
        COMP_WORDBREAKS=' :=' COMP_POINT=${#COMP_LINE} COMP_WORDS=($COMP_LINE) COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
        _provhost_with_tokens provhost "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; echo "${COMPREPLY[*]}""#;
    let complete = |line: &str| bash(script, line).trim().to_owned();

    assert_lacks(complete("provhost --plugin-dir bin create fake_"), "fake_thing");
    assert!(lab.journal().is_empty());
    bash("provhost --plugin-dir bin types tf:fake", "");
    assert_eq!(complete("provhost --plugin-dir bin create fake_"), "fake_thing");
    assert_eq!(complete("provhost describe --plugin-dir bin fa"), "fake_thing");
    // Bash replaces only what follows the last colon.
    assert_eq!(complete("provhost create --state r.json fs:index:"), "File");
    assert_eq!(complete("provhost invoke fs:in"), "index:list index:stat");
    assert_eq!(complete("provhost describe --skel"), "--skeleton");
    assert_lacks(complete("provhost create --state fs:"), "File");
}

#[test]
fn a_provider_that_is_not_found_suggests_one_that_is_installed() {
    let lab = Lab::new();
    lab.install_at("plugins/terraform-provider-kubernetes_v1.0.0", "");
    lab.install("random", "");
    for (asked, meant) in [("kubernetes", "tf:kubernetes"), ("tf:kuberentes", "tf:kubernetes"), ("tf:random", "random")]
    {
        let ran = lab.cli(&format!("types {asked}"));
        assert_lacks(&ran.fails(1, &[&format!("did you mean {meant}?")]).stderr, "on PATH");
    }
    lab.cli("types kubernetes -v").fails(1, &["did you mean tf:kubernetes?", "/usr/bin (on PATH)"]);
    lab.cli("types tf:kubernetes@2.0.0").fails(1, &["it has only 1.0.0"]);
    lab.cli("types tf:unheard").fails(1, &["Looked in"]);
}
