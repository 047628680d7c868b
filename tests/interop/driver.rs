//! The test driver, on real providers and on logs that the real `pulumi` wrote.

use std::process::Command;

use crate::support::*;
use crate::{SDKS, fixture, installed, python};

fn failures(ran: &Ran) -> Vec<&str> {
    ran.stdout.lines().filter_map(|line| line.strip_suffix(" ... FAILED")?.rsplit("::").next()).collect()
}

#[test]
fn the_terraform_scenario_passes() {
    let ran = Lab::with_terraform_providers().cli(concat!(
        "test ",
        env!("CARGO_MANIFEST_DIR"),
        "/examples/scenarios/terraform.yaml"
    ));
    assert_has(&ran.succeeds().stdout, &["5 passed"]);
}

#[test]
fn the_example_in_the_deployments_guide_works() {
    let block = |language: &str| {
        let (_, rest) = include_str!("../../docs/deployments.md").split_once(&format!("```{language}\n")).unwrap();
        rest.split_once("```").unwrap().0
    };
    let lab = Lab::with_terraform_providers();
    lab.write("site.yaml", block("yaml"));
    for line in block("sh").lines() {
        let words = line.strip_prefix("provhost ").unwrap().split('#').next().unwrap().trim();
        let result = lab.cli(words).json();
        assert_eq!(lab.path("settings.json").exists(), words.starts_with("apply") || words.starts_with("show"));
        if words.starts_with("apply") {
            assert_eq!(result["outputs"], serde_json::json!({"file": "settings.json", "settings": "[secret]"}));
            let stored = lab.cli("show --show-secrets --state site.db").json();
            assert_eq!(lab.stored("settings.json")["password"], stored["resources"]["password"]["outputs"]["result"]);
            assert_eq!(stored["outputs"]["settings"], lab.read("settings.json"));
            lab.cli("plan site.yaml --exit-code --state site.db").succeeds();
        }
    }
}

#[test]
fn real_terraform_providers_are_verified() {
    let lab = Lab::with_terraform_providers();
    for (words, passes) in [
        ("local_file filename=f content=a --update content=b", "gone_after_delete"),
        ("random_pet --update length=3", "update_converges"),
        ("random_id byte_length=4", "import_matches"),
        ("random_integer min=1 max=5 --import-id ${id},${outputs.min},${outputs.max}", "import_matches"),
        ("time_static --skip import_diff_is_empty", "import_matches"),
        ("tls_private_key algorithm=ED25519", "preview_agrees"),
        ("legacy_wall name=a", "read_shows_no_drift"),
    ] {
        assert_has(&lab.cli(&format!("verify {words}")).succeeds().stdout, &[&format!("{passes} ... ok")]);
    }
    let guessed = lab.cli("verify random_integer min=1 max=5");
    assert_has(&guessed.succeeds().stdout, &["import_matches ... ignored", "give an import id"]);
    assert_eq!(failures(&lab.cli("verify random_integer min=1 max=5 --import-id ${id}")), ["import_matches"]);
}

#[test]
fn a_provider_on_the_go_sdk_is_verified_and_its_careless_read_found() {
    let lab = Lab::new();
    lab.link("plugins/pulumi-resource-notes", installed("bin/pulumi-resource-notes"));
    let words = "verify notes:index:Note title=plan --config folder=kept --update text=later";
    assert_has(&lab.cli(&format!("{words} text=milk")).succeeds().stdout, &["12 passed"]);
    let ran = lab.cli(&format!("{words} --secret text=hunter2"));
    assert_eq!(failures(&ran), ["secrets_stay_secret"]);
    assert_has(&ran.stdout, &["text: Read answered with the secret unmarked"]);
    assert!(!lab.path("kept/plan").exists());
}

#[test]
fn a_log_of_pulumi_up_is_green_on_the_same_provider_and_red_on_another() {
    let lab = Lab::project(SDKS[0], "program.py");
    let program = "import pulumi\npulumi.CustomResource('notes:index:Note', 'plan', {'title': 'plan', 'text': pulumi.Config().require_secret('text')})";
    lab.write("__main__.py", program);
    lab.pulumi("stack init dev").succeeds();
    lab.pulumi("config set notes:folder kept").succeeds();
    for (text, words) in
        [("hunter2", "up --yes"), ("hunter3", "up --yes --refresh"), ("hunter3", "destroy --yes --skip-preview")]
    {
        lab.pulumi(&format!("config set --secret text {text}")).succeeds();
        Running::start(lab.pulumi_command(words).env("PULUMI_DEBUG_GRPC", lab.path("log")), "").finish().succeeds();
    }
    lab.cli("replay log").fails(1, &["--allow-mutations"]);
    let ran = lab.cli("replay log --allow-mutations");
    let calls =
        ["CheckConfig default", "Configure", "Create plan", "Read plan", "Diff plan", "Update plan", "Delete plan"];
    calls.iter().for_each(|call| assert_has(&ran.succeeds().stdout, &[&format!(": {call} ... ok")]));
    assert_lacks(ran.stdout + &ran.stderr, "hunter");

    let changed = format!("NOTES_COUNT_FROM=1 exec '{}' \"$@\"", installed("bin/pulumi-resource-notes").display());
    lab.script("changed/pulumi-resource-notes", &changed);
    let ran = lab.cli("replay log --allow-mutations --provider changed/pulumi-resource-notes");
    assert_has(&ran.fails(1, &[]).stdout, &["properties.length: expected 7, got 8"]);
}

#[test]
fn a_scenario_runs_a_query_and_other_programs_read_its_recording_and_its_junit() {
    let lab = Lab::project(SDKS[0], "program.py");
    lab.write("__main__.py", "import pulumi\npulumi.export('word', pulumi.Config().require_secret('word'))");
    lab.source("pack/PulumiPolicy.yaml", SDKS[0], "policies.py");
    lab.write(
        "s.yaml",
        r#"providers: {notes: {config: {folder: kept}}}
steps:
- {name: "<a> & \e\x01", create: 'notes:index:Note', as: a, inputs: {title: a, text: {fn::secret: hunter2}}}
- {update: a, inputs: {text: another}}
- {read: a}
- {invoke: 'notes:index:refuse', expect_error: bad arguments}
- {query: ., stack: dev, config: {word: '${a.outputs.text}'}, expect: {outputs: {word: {$secret: true, $literal: another}}}}
"#,
    );
    lab.pulumi("stack init dev").succeeds();
    lab.ours("--record log test s.yaml --junit out.xml").succeeds();
    lab.ours("--record log create fs:index:File path=f content=x --state s").succeeds();
    lab.ours("--record log analyze ./pack --state s");
    ["hunter2", "another"].iter().for_each(|secret| assert_lacks(lab.read("log"), secret));

    let mut strict = Command::new(python(SDKS[0]));
    let read =
        Running::start(strict.arg(fixture("strict.py")).args([lab.path("log"), lab.path("out.xml")]), "").finish();
    assert_has(
        &read.succeeds().stdout,
        &["Provider/Diff\n", "Provider/Delete\n", "Runtime/Run\n", "Analyzer/Analyze\n", "<a> &"],
    );
    assert_has(
        &lab.cli("replay log --provider notes --config folder=kept --allow-mutations").succeeds().stdout,
        &["Invoke notes:index:refuse ... ok"],
    );
}

#[test]
fn a_program_gets_the_recorded_answer_to_its_function() {
    let lab = Lab::project(SDKS[0], "program.py");
    let program =
        "import pulumi\npulumi.export('size', pulumi.runtime.invoke('fs:index:stat', {'path': 'a'}).value['size'])";
    lab.write("__main__.py", program);
    lab.write("a", "four");
    assert_eq!(lab.ours("query --stack dev --record log").json()["size"], 4);
    lab.write("a", "seventeen");
    assert_eq!(lab.ours("query --stack dev --mock log").json()["size"], 4);
}

#[test]
fn the_example_keeps_the_resource_of_a_create_that_it_stops() {
    let example = std::path::Path::new(crate::cli::PROVHOST).with_file_name("examples/stop");
    let ran = Running::start(&mut Command::new(example), "").finish();
    assert_has(&ran.succeeds().stdout, &["baking", r#"id: "loaf-1""#, "Stopped { unanswered: [] }"]);
}
