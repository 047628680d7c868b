//! The formats of `provhost compat`, and what it refuses.

use serde_json::json;

use crate::support::*;

/// Has `old.json` and `new.json`, in which 12 types gain `region`, and the first of them also loses `a|b`.
fn lab_with_schemas() -> Lab {
    let lab = Lab::with("");
    let mut old = json!({});
    let mut new = json!({});
    for number in 10..22 {
        old[format!("r{number}")] = json!({"block": {"attributes": {}}});
        new[format!("r{number}")] = json!({"block": {"attributes": {"region": {"type": "string", "optional": true}}}});
    }
    old["r10"]["block"]["attributes"]["a|b"] = json!({"type": "string", "optional": true});
    lab.write("old.json", json!({"resource_schemas": old}).to_string());
    lab.write("new.json", json!({"resource_schemas": new}).to_string());
    lab
}

#[test]
fn each_format_has_the_findings() {
    let lab = lab_with_schemas();
    let print =
        |more: &str| lab.cli(&format!("compat old.json new.json {more}")).fails(1, &["1 breaking"]).stdout.clone();
    let result: serde_json::Value = print("--junit out.xml").parse().unwrap();
    assert_eq!(result["breaking"], json!([{"token": "r10", "path": "a|b", "reason": "removed"}]));
    assert_eq!(result["other"].as_array().unwrap().len(), 12);
    assert_has(lab.read("out.xml"), &[r#"failures="1""#, r#"<testcase name="r10""#, "a|b: removed"]);
    assert_eq!(
        print("--text"),
        "other:\n  12 types\n    region: added\n\nbreaking:\n  r10\n    a|b: removed\n\n1 breaking change, 12 other changes\n"
    );
    assert_has(
        print("--markdown"),
        &["| `r10` | a\\|b | removed |\n", "<details>", "| `12 types` | `region` | added |"],
    );
}

#[test]
fn an_ignored_change_passes_and_a_pattern_that_matches_nothing_is_a_warning() {
    let lab = lab_with_schemas();
    for pattern in ["r10", "r1*", "r10#a|b", "*#a|b"] {
        let ran = lab.cli(&format!("compat old.json new.json --ignore {pattern} --junit out.xml"));
        assert_has(&ran.succeeds().stdout, &["ignored: removed"]);
        assert_has(lab.read("out.xml"), &[r#"tests="1""#, r#"failures="0""#]);
    }
    for pattern in ["r1", "r10#a"] {
        lab.cli(&format!("compat old.json new.json --ignore {pattern}")).fails(1, &["matches no breaking change"]);
    }
}

#[test]
fn a_file_that_schema_wrote_stands_for_its_provider() {
    let lab = Lab::new();
    lab.write("fs.json", &lab.cli("schema fs").succeeds().stdout);
    assert_eq!(lab.cli("compat fs.json fs --text").succeeds().stdout, "0 breaking changes, 0 other changes\n");
}

#[test]
fn a_comparison_that_could_only_mislead_is_refused_or_warned_of() {
    let lab = lab_with_schemas();
    lab.write("other.json", r#"{"provider_schemas": {}}"#);
    lab.write("broken.json", "{");
    lab.write("r.json", "kept");
    lab.cli("compat other.json new.json").fails(2, &["other.json: it has no types or functions"]);
    lab.cli("compat broken.json new.json").fails(2, &["broken.json: the schema is not JSON"]);
    lab.cli("compat old.json fs").fails(1, &["a Pulumi provider cannot be compared with a Terraform one"]);
    lab.cli("compat old.json new.json --state r.json").fails(2, &["need both versions of the provider"]);
    lab.cli("compat fake fake --config region=x").fails(2, &["only for the records of --state"]);
    lab.cli("compat fake absent").fails(1, &["absent) was not found"]);
    lab.cli("compat fake fake --state r.json --junit ./r.json").fails(2, &["would overwrite"]);
    assert_eq!(lab.read("r.json"), "kept");
    assert_has(&lab.cli("compat fake fake@1.0.0").succeeds().stderr, &["are the same executable"]);
    assert!(lab.calls("Configure").is_empty());
}
