//! Many scenarios in one command: `--jobs`, `--filter`, `--keep`, and the providers that they hand on.

use std::path::PathBuf;
use std::time::Duration;

use provhost::testing::{Driver, Scenario};
use rustix::process::Signal;

use crate::support::*;

fn creating(name: &str, script: &str) -> String {
    format!("steps:\n- {{create: '{THING}', as: {name}, inputs: {{name: {name}, do: '{script}'}}}}\n")
}

fn temporary_directories(lab: &Lab) -> Vec<PathBuf> {
    let paths = lab.path("").read_dir().unwrap().map(|entry| entry.unwrap().path());
    paths.filter(|path| path.to_string_lossy().contains("provhost-test-")).collect()
}

#[test]
fn only_a_scenario_that_leaves_no_trace_hands_its_installed_providers_on() {
    let plain = creating("a", "");
    let by_path = format!("providers: {{fake: {{plugin: ./plugins/pulumi-resource-fake}}}}\n{plain}");
    let leaves_a_file = "- {import: 'fs:index:File', as: f, id: '${dir}/file'}
- {update: f, inputs: {path: sub/file}, replace: true}";
    for (first, last, words, processes) in [
        (plain.clone(), &plain, "", 1),
        (plain.clone(), &plain, " --isolate", 2),
        (by_path.clone(), &by_path, "", 2),
        (format!("{plain}- {{read: a, expect: {{exists: false}}}}"), &plain, "", 2),
        (format!("{plain}- {{provision: local-exec, inputs: {{command: 'true'}}}}"), &plain, "", 2),
        (format!("{plain}{leaves_a_file}"), &plain, "", 2),
        (plain.clone(), &format!("{plain}- {{read: a, expect_warning: []}}"), "", 2),
    ] {
        let lab = Lab::with("");
        lab.write("file", "");
        lab.write("first.yaml", &first);
        lab.write("last.yaml", last);
        assert_has(
            lab.cli(&format!("test first.yaml last.yaml{words}")).stdout,
            &["last::1 create fake:index:Thing ... ok"],
        );
        assert_eq!((lab.calls("Configure").len(), lab.calls("Delete").len()), (processes, 2), "{first}{words}");
        assert!(temporary_directories(&lab).is_empty() && !lab.pids().into_iter().any(is_alive));
    }
}

#[test]
fn jobs_run_at_once_and_their_reports_stay_in_order() {
    let lab = Lab::with("");
    // The first cannot end before the second has run.
    lab.write("all/first.yaml", creating("a", &format!("Create:await-file={}", lab.text("go"))));
    lab.write("all/second.yaml", "steps: [{provision: local-exec, inputs: {command: 'touch ${dir}/../go'}}]");
    lab.cli("test all --jobs 2 --junit out.xml").succeeds();
    let junit = lab.read("out.xml");
    assert!(junit.find(r#"name="first""#).unwrap() < junit.find(r#"name="second""#).unwrap());
    lab.cli("test all --jobs 0").fails(2, &["--jobs"]);
}

#[test]
fn a_signal_stops_every_job_and_each_cleans_up() {
    let lab = Lab::with("");
    for name in ["a", "b", "c"] {
        lab.write(&format!("all/{name}.yaml"), creating(name, &format!("Create:log=in-{name} Create:await-cancels=1")));
    }
    let running = lab.spawn("test all --jobs 2");
    running.heard("in-a");
    running.heard("in-b");
    running.signal(Signal::INT);
    assert_has(&running.finish().fails(130, &[]).stdout, &["c::1 create fake:index:Thing ... ignored, interrupted"]);
    assert_eq!((lab.calls("Create").len(), lab.calls("Delete").len()), (2, 2));
    assert!(temporary_directories(&lab).is_empty());
}

#[test]
fn a_killed_command_leaves_a_record_of_each_resource() {
    let lab = Lab::with("");
    lab.write("first.yaml", creating("a", ""));
    let hanging = format!("- {{create: '{THING}', as: c, inputs: {{do: 'Create:log=waiting Create:hang'}}}}");
    lab.write("last.yaml", creating("b", "") + "- {update: b, inputs: {name: renamed}}\n" + &hanging);
    let running = lab.spawn("test first.yaml last.yaml");
    running.heard("waiting");
    running.signal(Signal::KILL);
    running.finish();

    let [directory] = &temporary_directories(&lab)[..] else { panic!("there is not just one directory") };
    let record = |name: &str| directory.join(name).display().to_string();
    assert!(!lab.stored(&record("2-c.json"))["pending"].is_null());
    lab.cli(&format!("delete --state {}", record("1-b.json"))).succeeds();
    assert_eq!(lab.calls("Delete").last().unwrap()["properties"]["name"], "renamed");
}

#[test]
fn scenarios_of_the_same_name_are_told_apart_by_their_paths() {
    let lab = Lab::new();
    let yaml = "steps: [{create: 'fs:index:File', inputs: {path: note, content: Hello}}]";
    for path in ["a/basic.yaml", "b/basic.yaml", "b/other.yaml"] {
        lab.write(path, yaml);
    }
    lab.cli("test a b --junit report.xml").succeeds();
    assert_has(lab.read("report.xml"), &["\"basic (a/basic.yaml)\"", "\"basic (b/basic.yaml)\"", "\"other\""]);
}

#[test]
fn a_filter_chooses_by_name_or_path() {
    let lab = Lab::with("");
    lab.write("all/one.yaml", format!("name: apples\n{}", creating("a", "")));
    lab.write("all/two.yaml", creating("b", ""));
    lab.write("all/three.yaml", "steps: [{invoke: 'absent:index:f'}]");
    assert_has(&lab.cli("test all --filter apple").succeeds().stdout, &["running 1 step\n", "test apples::"]);
    assert_has(&lab.cli("test all --filter one.yaml --filter two").succeeds().stdout, &["2 passed"]);
    lab.cli("test all --filter pears").fails(2, &["no scenario"]);
}

#[test]
fn what_is_kept_is_deleted_by_the_commands_that_are_printed() {
    let lab = Lab::new();
    lab.write("theirs", "");
    let yaml = "steps:
- {create: 'fs:index:File', as: first, inputs: {path: '${dir}/first', content: {fn::secret: hunter2}}}
- {create: 'fs:index:File', as: second, inputs: {path: '${dir}/second', content: b}}
- {import: 'fs:index:File', id: '${dir}/theirs'}
- {read: first, expect: {exists: false}}";
    lab.write("s.yaml", yaml);
    let ran = lab.cli("test s.yaml --keep");
    let commands: Vec<_> = ran.fails(1, &[]).stdout.lines().filter_map(|line| line.strip_prefix("provhost ")).collect();
    assert_eq!(commands.len(), 2);
    for (command, name) in commands.iter().zip(["second", "first"]) {
        assert!(lab.path(name).exists());
        lab.cli(command).succeeds();
        assert!(!lab.path(name).exists());
    }
}

#[test]
fn the_resources_of_a_run_last_until_it_is_cleaned_up_or_dropped() {
    let lab = Lab::with("");
    let host = lab.host();
    let driver = Driver::new(&host);
    let scenario = Scenario::from_yaml(lab.path("s.yaml"), &creating("a", "Delete:sleep=200")).unwrap();

    let ran = driver.run_steps(&scenario).unwrap();
    let [resource] = &ran.resources()[..] else { panic!("there is not just one resource") };
    assert_eq!((resource.name.as_str(), &resource.inputs["name"]), ("a", &"a".into()));
    assert!(resource.record.exists() && lab.calls("Delete").is_empty());
    let report = ran.clean_up();
    assert!(report.time() >= report.cases[0].time + Duration::from_millis(200), "the clean-up is not counted");

    drop(driver.run_steps(&scenario).unwrap());
    assert_eq!(lab.calls("Delete").len(), 2);
    assert!(temporary_directories(&lab).is_empty());
}

#[test]
fn a_build_that_no_step_uses_is_refused_in_place_of_testing_the_installed_release() {
    let lab = Lab::with("");
    lab.write("s.yaml", format!("providers:\n  dev: {{plugin: ./provider}}\nsteps: [{{create: '{THING}'}}]"));
    lab.cli("test s.yaml").fails(2, &["line 2", "nothing uses this provider, and fake would run undeclared"]);
    lab.write("s.yaml", format!("providers: {{spare: {{plugin: other}}}}\nsteps: [{{create: '{THING}'}}]"));
    lab.cli("test s.yaml").succeeds();
}

#[test]
fn a_crash_is_not_just_any_error() {
    let lab = Lab::with("Create:exit=1");
    lab.write("all/S.YAML", format!("steps: [{{create: '{THING}', expect_error: '*'}}]"));
    assert_has(&lab.cli("test all").fails(1, &[]).stdout, &["expected the plugin to refuse, but"]);
}

#[test]
fn a_junit_file_never_passes_for_a_command_that_failed_and_replaces_nothing_else() {
    let lab = Lab::with("");
    let scenario = format!("steps: [{{create: '{THING}'}}]");
    lab.write("a.yaml", &scenario);
    lab.write("empty.yaml", "steps: []");
    for (words, status) in
        [("test empty.yaml", 2), ("test a.yaml --filter a --filter typo", 2), ("compat nope nope", 1)]
    {
        lab.cli("test a.yaml --junit out.xml").succeeds();
        assert_lacks(lab.read("out.xml"), "<failure");
        lab.cli(&format!("{words} --junit out.xml")).fails(status, &[]);
        assert_has(lab.read("out.xml"), &["<failure", "ended before it had results"]);
    }
    lab.cli("test --junit a.yaml empty.yaml").fails(2, &["would overwrite a.yaml"]);
    assert_eq!(lab.read("a.yaml"), scenario);
}
