//! Each option that a program gives a captured resource is honoured, or refused by name.

use provhost::record::write_capture;
use serde_json::json;

use crate::program::pb::monitor::RegisterResourceRequest;
use crate::program::pb::monitor::register_resource_request::CustomTimeouts;
use crate::program::{Program, resource, structs};
use crate::support::*;

fn thing(name: &str) -> RegisterResourceRequest {
    RegisterResourceRequest { custom: true, ..resource(THING, name) }
}

/// Captures what `declare` registers into `all.json`. `config` is the stack's, as YAML.
fn capture(script: &str, config: &str, declare: impl FnOnce(&Program)) -> Lab {
    let lab = Lab::with(script).with_project("");
    lab.write("Pulumi.dev.yaml", format!("config: {config}"));
    let host = lab.host();
    let run = host.begin().unwrap();
    let capture = lab.query(&host).capture(&host, &run).unwrap();
    declare(&lab.join(0, &capture));
    lab.end_program();
    write_capture(&host, lab.path("all.json"), &capture.wait().unwrap().captured).unwrap();
    lab
}

fn captured(script: &str, request: RegisterResourceRequest) -> Lab {
    capture(script, "{}", |program| drop(program.register(request).unwrap()))
}

const CREATE: &str = "create --from all.json it --state r.json";

#[test]
fn a_protected_resource_stays_and_its_secret_outputs_are_hidden() {
    let request =
        RegisterResourceRequest { additional_secret_outputs: vec!["made".into()], protect: Some(true), ..thing("it") };
    let lab = captured(r#"Create:with={"made":"hunter2","url":"db://hunter2"}"#, request);
    assert_eq!(lab.cli(CREATE).json()["outputs"], json!({"made": "[secret]", "url": "[secret]"}));
    lab.cli("delete --state r.json").fails(1, &["is protected"]);
    lab.cli("update a=1 do=Diff:replace=a --replace --state r.json").fails(1, &["is protected"]);
    assert_eq!((lab.calls("Delete").len(), lab.calls("Create").len()), (0, 1));

    lab.install("fake", r#"Read:with={"made":"swordfish"}"#);
    let ran = lab.cli("diff --state r.json");
    assert_eq!(ran.json()["drift"][0]["new"], "[secret]");
    assert_lacks(&ran.stdout, "swordfish");
}

#[test]
fn a_retained_resource_is_only_forgotten() {
    let lab = captured("", RegisterResourceRequest { retain_on_delete: Some(true), ..thing("it") });
    lab.cli(CREATE).succeeds();
    lab.cli("update --secret key=swordfish --state r.json").succeeds();
    let rotated = lab.cli("update --from all.json key=rotated --state r.json");
    assert_lacks(&rotated.succeeds().stdout, "rotated");
    assert!(lab.stored("r.json")["inputs"]["key"].is_object());
    assert_eq!(lab.cli("delete --state r.json").json()["deleted"], false);
    assert!(!lab.path("r.json").exists() && lab.calls("Delete").is_empty());
}

#[test]
fn changes_are_ignored_or_force_a_replacement_by_path() {
    let request = RegisterResourceRequest {
        object: structs::write(&json!({"tags": {"a": "1"}, "rules": [{"port": "80", "note": "x"}]})),
        ignore_changes: vec!["tags.*".into()],
        replace_on_changes: vec!["rules[*].port".into()],
        ..thing("it")
    };
    let lab = captured("", request);
    lab.cli(CREATE).succeeds();
    let action = |items: &str| lab.cli(&format!("diff {items} --state r.json")).json()["action"].clone();
    assert_eq!(
        [action("tags.a=2 tags.b=3"), action("rules.note=y"), action("rules.port=81")],
        ["none", "update", "replace"]
    );
    lab.cli("update tags.a=2 rules.note=y --state r.json").succeeds();
    assert_eq!(lab.calls("Update")[0]["properties"]["tags"], json!({"a": "1"}));
}

#[test]
fn timeouts_reach_the_provider_and_a_resource_that_goes_with_another_is_looked_for() {
    let timeouts = CustomTimeouts { create: "1m30s".into(), update: "1.5h".into(), ..Default::default() };
    let deleted_with = "urn:pulumi:dev::shop::fake:index:Thing::box".into();
    let lab =
        captured("", RegisterResourceRequest { custom_timeouts: Some(timeouts).into(), deleted_with, ..thing("it") });
    lab.cli(CREATE).succeeds();
    lab.cli("update a=1 --state r.json").succeeds();
    assert_eq!([&lab.calls("Create")[0]["timeout"], &lab.calls("Update")[0]["timeout"]], [90.0, 5400.0]);
    lab.install("fake", "Read:gone");
    assert_eq!(lab.cli("delete --state r.json").json()["deleted"], false);
    assert!(lab.calls("Delete").is_empty());
}

#[test]
fn a_providers_variables_are_mapped_and_their_values_not_stored() {
    let lab = capture("Configure:show-env=ACCOUNT", "{}", |program| {
        let env_var_mappings = [("OTHER_ACCOUNT".into(), "ACCOUNT".into())].into();
        let provider =
            RegisterResourceRequest { custom: true, env_var_mappings, ..resource("pulumi:providers:fake", "p") };
        let provider = program.register(provider).unwrap();
        let provider = format!("{}::{}", provider.urn, provider.id);
        program.register(RegisterResourceRequest { provider, ..thing("it") }).unwrap();
    });
    for words in [CREATE, "update --from all.json --state r.json", "delete --state r.json"] {
        let variables = [("ACCOUNT", "usual"), ("OTHER_ACCOUNT", "staging")];
        let ran = Running::start(lab.command(words).envs(variables), "").finish();
        assert_has(&ran.succeeds().stderr, &["ACCOUNT=staging"]);
        assert_lacks(std::fs::read_to_string(lab.path("r.json")).unwrap_or_default(), "staging");
    }
}

#[test]
fn the_most_specific_autonaming_of_the_stack_applies() {
    let pattern = "pattern: '${stack}-${config.team}-${name}-${num(3)}'";
    let cases = [
        ("{mode: verbatim}".to_owned(), "^ENFORCE it$"),
        (format!("{{{pattern}}}"), "^PROPOSE dev-blue-it-[0-9]{3}$"),
        (format!("{{mode: disabled, providers: {{fake: {{{pattern}, enforce: true}}}}}}"), "^ENFORCE dev-blue-it-"),
        (format!("{{{pattern}, providers: {{fake: {{resources: {{'{THING}': {{mode: disabled}}}}}}}}}}"), "^DISABLE $"),
        ("{mode: verbatim, providers: {fake: {mode: default}}}".to_owned(), "^$"),
    ];
    for (setting, expected) in cases {
        let config = format!("{{'shop:team': blue, 'pulumi:autonaming': {setting}}}");
        let lab =
            capture("Configure:accept=autonaming", &config, |program| drop(program.register(thing("it")).unwrap()));
        assert_eq!(lab.cli(CREATE).succeeds().stderr, "");
        let sent = lab.calls("Check")[0]["autonaming"].as_str().unwrap_or_default().to_owned();
        assert!(regex::Regex::new(expected).unwrap().is_match(&sent), "{setting} gave {sent:?}");
        let diff = lab.cli("diff a=1 do=Diff:replace=a --state r.json").json();
        assert_eq!(diff["delete_before_replace"], !sent.contains("dev-blue") && !sent.is_empty(), "{setting}");
    }
}

#[test]
fn an_option_that_cannot_be_honoured_is_refused_by_name() {
    let request = RegisterResourceRequest { import_id: "i-1".into(), hide_diffs: vec!["a".into()], ..thing("it") };
    let lab = captured("", request);
    lab.cli(CREATE).fails(1, &["not supported: hideDiffs, import"]);
    assert!(lab.calls("Create").is_empty());
}
