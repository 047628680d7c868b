//! A Terraform provider whose types have one defect each. Each has to be caught by the right tool, and by no cheaper one.

use serde_json::Value as Json;

use crate::installed;
use crate::support::*;

const CONFIG: &str = "--config directory=cloud --secret-config token=a-token-of-the-user";
const EXAMPLE: &str = "name=first label=plain size=2 tags.team=shop items:=[\"a\",\"b\"] url=http://127.0.0.1/first";

fn lab() -> Lab {
    let lab = Lab::new();
    lab.link("plugins/terraform-provider-flawed", installed("bin/terraform-provider-flawed"));
    std::fs::create_dir(lab.path("cloud")).unwrap();
    lab
}

fn fuzz(lab: &Lab, flaw: &str, options: &str) -> (Ran, Json) {
    let ran = lab.cli(&format!("fuzz flawed_{flaw} {EXAMPLE} {CONFIG} --seed 1 --out found.yaml {options}"));
    let report = ran.stdout.parse().unwrap_or_else(|_| panic!("{ran:#?}"));
    (ran, report)
}

/// Runs the scenario that `fuzz` wrote, with the variables that it asks for.
fn test(lab: &Lab, scenario: &str) -> Ran {
    let mut command = lab.command(&format!("test {scenario}"));
    command.env("FUZZ_CONFIG_DIRECTORY", "cloud").env("FUZZ_CONFIG_TOKEN", "a-token-of-the-user");
    Running::start(command.env("FUZZ_INPUT_PASSWORD", "a-password-of-the-user"), "").finish()
}

fn resources(lab: &Lab) -> usize {
    lab.path("cloud").read_dir().unwrap().count()
}

/// Returns the finding, once its scenario has failed on the flawed type and passed on the sound one.
#[track_caller]
fn finding(flaw: &str, options: &str, check: &str, reason: &str) -> Json {
    let lab = lab();
    let (ran, mut report) = fuzz(&lab, flaw, options);
    ran.fails(1, &[check]);
    let finding = report["finding"].take();
    assert_eq!(finding["check"], check);
    assert_has(finding["reason"].as_str().unwrap(), &[reason]);
    let scenario = lab.read("found.yaml");
    assert_lacks(format!("{ran:?}{scenario}"), "of-the-user");
    assert_eq!(resources(&lab), 0);

    let rerun = test(&lab, "found.yaml");
    rerun.fails(1, &["test failed"]);
    assert_has(&rerun.stdout, &[if flaw == "hang" { "it took longer than" } else { check }]);
    lab.write("sound.yaml", scenario.replace(&format!("flawed_{flaw}"), "flawed_sound"));
    test(&lab, "sound.yaml").succeeds();
    finding
}

#[test]
fn the_sound_type_is_caught_by_nothing() {
    let lab = lab();
    let (ran, report) = fuzz(&lab, "sound", "--cases 500 --secret password=a-password-of-the-user");
    ran.succeeds();
    assert!(report["valid"].as_u64() > Some(350), "{report:#}");
    assert_eq!(report["held"], serde_json::json!(["url"]));
    assert!(lab.read("urls").lines().all(|url| url == "\"http://127.0.0.1/first\""));

    let (ran, report) = fuzz(&lab, "sound", "--allow-mutations");
    ran.succeeds();
    assert!(report["created"].as_u64() > Some(10), "{report:#}");
    lab.cli(&format!("verify flawed_sound {EXAMPLE} {CONFIG} --update size=5")).succeeds();
    assert!(resources(&lab) == 0 && !lab.path("found.yaml").exists());
}

#[test]
fn the_defects_of_a_plan_are_found_without_creating_anything() {
    let defects = [
        ("panic", "does_not_crash", "panic: runtime error: index out of range", "label"),
        ("contradiction", "plan_keeps_to_inputs", "its plan disagrees with the inputs at label", "label"),
        ("promise", "plan_keeps_to_inputs", r#"summary: "of size 0" -> "of size 2""#, "size"),
        ("unstable", "plan_is_repeatable", "summary: ", "tags"),
        ("null", "handles_null_and_unknown", "Value Conversion Error", "items"),
        ("quote", "secrets_stay_secret", "[secret] is too long", "password"),
        ("warning", "secrets_stay_secret", "Odd password", "password"),
        ("copy", "secrets_stay_secret", "summary holds the secret input password", "password"),
    ];
    for (flaw, check, reason, input) in defects {
        let finding = finding(flaw, "--secret password=a-password-of-the-user", check, reason);
        let mut inputs: Vec<&String> = finding["inputs"].as_object().unwrap().keys().collect();
        inputs.retain(|name| *name != "name" && *name != "url");
        assert_eq!(inputs, [input], "{flaw}");
    }
}

#[test]
fn a_hang_is_found() {
    let finding = finding("hang", "--call-timeout 2", "answers_in_time", "did not answer before its deadline");
    assert_eq!(finding["inputs"]["size"], 0);
}

#[test]
fn a_held_secret_reaches_the_scenario_through_the_environment() {
    let options = "--secret password=a-password-of-the-user --hold password";
    let finding = finding("copy", options, "secrets_stay_secret", "summary holds the secret input password");
    assert_eq!(finding["variables"]["FUZZ_INPUT_PASSWORD"], "the example's password");
}

#[test]
fn a_crash_that_takes_calls_in_parallel_is_found_and_has_no_scenario() {
    let lab = lab();
    fuzz(&lab, "race", "--cases 20 --jobs 1").0.succeeds();
    let (ran, report) = fuzz(&lab, "race", "--jobs 8");
    ran.fails(1, &["does_not_crash"]);
    assert_has(&report["finding"]["reason"], &["two plans at once", "No case does this alone"]);
    assert!(!lab.path("found.yaml").exists());
}

#[test]
fn the_defects_of_a_real_resource_take_mutations_and_inputs_that_are_made_up() {
    // Holding the other inputs keeps the search short.
    let others = "--hold label --hold size --hold mode --hold enabled --hold password --hold rule";
    let defects = [
        ("create", "items", "create_succeeds", "its result disagrees with its plan at tags"),
        ("drift", "tags", "read_shows_no_drift", "items["),
    ];
    for (flaw, held, check, reason) in defects {
        let lab = lab();
        fuzz(&lab, flaw, "--cases 100").0.succeeds();
        lab.cli(&format!("verify flawed_{flaw} {EXAMPLE} {CONFIG}")).succeeds();
        let options = format!("--allow-mutations --cases 200 --skip update_converges --hold {held} {others}");
        finding(flaw, &options, check, reason);
    }
}

#[test]
fn a_resource_that_cannot_be_deleted_ends_the_fuzzing_and_is_named() {
    let lab = lab();
    let (ran, report) = fuzz(&lab, "stuck", "--allow-mutations --cases 200");
    ran.fails(1, &["delete_succeeds", "a resource may be left"]);
    assert_eq!(resources(&lab), 1);
    let [record] = report["leftovers"].as_array().unwrap().as_slice() else { panic!("{report:#}") };
    let record = record.as_str().unwrap();
    lab.cli(&format!("update enabled:=false --state {record}")).succeeds();
    lab.cli(&format!("delete --state {record}")).succeeds();
    assert_eq!(resources(&lab), 0);
}
