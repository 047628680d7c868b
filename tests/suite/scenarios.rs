//! `provhost test`.

use provhost::testing::{Case, Driver, Report, Scenario, Verdict, junit};
use rustix::process::Signal;

use crate::support::*;

fn play(lab: &Lab, yaml: &str) -> Report {
    let host = lab.builder().env("WORD", "*").build().unwrap();
    Driver::new(&host).test(&Scenario::from_yaml(lab.path("s.yaml"), yaml).unwrap()).unwrap()
}

fn deleted(lab: &Lab) -> Vec<String> {
    lab.calls("Delete").iter().map(|call| call["properties"]["name"].as_str().unwrap().into()).collect()
}

#[test]
fn the_demo_passes() {
    let ran = Lab::new().cli(concat!("test ", env!("CARGO_MANIFEST_DIR"), "/examples/scenarios/demo.yaml"));
    assert_has(
        &ran.succeeds().stdout,
        &["running 7 steps\n", "test demo::it is gone ... ok\n", "ok. 7 passed; 0 failed"],
    );
}

#[test]
fn each_kind_of_expectation_passes_and_fails_as_it_should() {
    let lab = Lab::with("Handshake:accept=secrets");
    let inputs =
        "{n: 1, word: '${env.WORD}', list: [a, b], map: {x: 1, y: 2}, key: {fn::secret: hunter2}, cost: '$${5}'}";
    for (outputs, mismatch) in [
        ("{n: 1.0, map: {x: 1}, list: ['*', b], absent: null, cost: {$regex: '^\\$\\{5}$'}}", ""),
        ("{map: {$exact: {x: 1, y: '*'}}, list: {$unordered: ['*', a], $contains: b}, word: {$literal: '*'}}", ""),
        ("{key: {$secret: true, $regex: '^hunt'}, n: {$secret: false}}", ""),
        ("{key: hunter2}", ""),
        ("{n: '1'}", r#"outputs.n: expected "1", got 1"#),
        ("{n: '${env.WORD}'}", r#"outputs.n: expected "*", got 1"#),
        ("{list: [a, c]}", r#"outputs.list[1]: expected "c", got "b""#),
        ("{list: [a]}", r#"outputs.list: expected ["a"], got ["a","b"]"#),
        ("{list: {$unordered: [a, a]}}", "in any order"),
        ("{map: {$exact: {x: 1}}}", "outputs.map.y: expected nothing, got 2"),
        ("{absent: '*'}", "outputs.absent: expected something, got nothing"),
        ("{word: {$regex: '^a'}}", r#"outputs.word: expected a match for /^a/, got "*""#),
        ("{n: {$secret: true}}", "outputs.n: expected a secret, got a plain value"),
        ("{key: {$secret: false}}", "outputs.key: expected no secret, got a secret"),
        ("{key: hunter3}", "outputs.key: it is secret, and not what was expected"),
    ] {
        let report =
            play(&lab, &format!("steps:\n- invoke: {ECHO}\n  inputs: {inputs}\n  expect: {{outputs: {outputs}}}"));
        assert_eq!(report.passed(), mismatch.is_empty(), "{outputs}\n{report}");
        assert_has(&report, &[mismatch]);
        assert_lacks(&report, "hunter");
    }
}

#[test]
fn a_mistake_is_named_with_its_line_before_anything_runs() {
    let lab = Lab::with("");
    for (step, message) in [
        ("- creat: x:y:Z", "line 4: there is no key \"creat\" here; did you mean \"create\""),
        ("- read: a\n  delete: a", "line 4: a step has exactly one of"),
        ("- read: b", "line 4: no earlier step creates a resource as \"b\""),
        ("- read: a\n  inputs: {}", "line 5: there is no key \"inputs\""),
        ("- read: a\n  as: a", "line 5: the name \"a\" is taken"),
        ("- read: a\n  expect:\n    output: {}", "line 6: there is no key \"output\" here; did you mean \"outputs\""),
        ("- read: a\n  expect:\n    id: {$regex: '('}", "line 6: regex parse error"),
        ("- read: a\n  expect:\n    id: {$regexp: a}", "line 6: there is no key \"$regexp\""),
        ("- read: a\n  stop_after: 100", "line 5: stop_after has to be a time with its unit"),
        ("- update: a\n  replace: yes", "line 5: replace has to be true or false"),
        ("- update: a\n  inputs:\n    x: [1,\n      '${b.id}']", "line 7: a ${…} names no earlier result"),
        ("- update: a\n  inputs:\n    x: ${a.size}", "line 6: ${a} has only id, outputs"),
        ("- update: a\n  inputs:\n    x: ${env.UNSET}", "line 6: the variable UNSET is not set"),
        ("- import: x:y:Z", "line 4: an import has either an id or an identity"),
        ("- import: x:y:Z\n  id: 7", "line 5: id has to be text"),
        ("- verify: x:y:Z\n  skip: [import_match]", "line 5: there is no check \"import_match\""),
        ("- verify: x:y:Z\n  import_id: ${b.id}", "line 5: a ${…} names no earlier result"),
        ("- action: x_y\n  expect: {outputs: 1}", "line 5: an action has no result"),
        ("- read: a\n  provider: newer", "line 5: providers has no \"newer\""),
        ("- read: a\n  expect_warning: true", "line 5: expect_warning has to be part of the message"),
        ("- invoke: absent:index:f", "was not found"),
        ("- read: a\n  read: a", "line 5"),
    ] {
        lab.write("good.yaml", format!("steps: [{{create: '{THING}'}}]"));
        lab.write(
            "s.yaml",
            format!("\u{FEFF}steps:\n- create: {THING} # first\n  as: a\n{step}\n").replace('\n', "\r\n"),
        );
        lab.cli("test good.yaml s.yaml").fails(2, &["s.yaml", message]);
        assert!(lab.journal().is_empty());
    }
}

#[test]
fn one_process_serves_a_scenario_and_what_it_made_goes_in_reverse_after_a_failure() {
    let lab = Lab::with("");
    let yaml = format!(
        "steps:
- {{create: '{THING}', as: a, inputs: {{name: a, n: 7}}}}
- {{create: '{THING}', as: b, inputs: {{name: b, of: '${{a.outputs.n}}'}}, expect: {{outputs: {{of: 7}}}}}}
- {{create: '{THING}', as: c, inputs: {{name: c}}}}
- {{delete: b}}
- {{create: '{THING}', as: d, inputs: {{name: d}}, expect_error: full}}
- {{read: a}}"
    );
    let report = play(&lab, &yaml);
    assert_has(
        &report,
        &["expected an error, but it succeeded\nat ", "s.yaml:6", "6 read a ... ignored", "4 passed; 1 failed"],
    );
    assert_eq!((deleted(&lab), lab.calls("Configure").len()), (["b", "d", "c", "a"].map(String::from).into(), 1));
}

#[test]
fn provisioners_run_with_their_resource_and_at_its_clean_up() {
    let lab = Lab::new();
    let yaml = "steps:
- create: fs:index:File
  inputs: {path: note, content: hello}
  provisioners:
  - {provision: local-exec, inputs: {command: exit 3}, on_failure: continue}
  - {provision: local-exec, inputs: {command: 'cp \"$A\" \"$B\"', environment: {A: '${self.id}', B: '${dir}/copy'}}, when: destroy}
- {provision: local-exec, inputs: {command: 'test -e \"$B\"', environment: {B: '${dir}/copy'}}, expect_error: {$regex: 'status:? 1'}}";
    play(&lab, yaml).assert_passed();
    assert_eq!(lab.read("copy"), "hello");
}

#[test]
fn a_step_that_is_to_be_stopped_has_to_be_running_and_to_end() {
    let lab = Lab::with("");
    let stopping = |script: &str, times: &str| {
        play(
            &lab,
            &format!("steps: [{{create: '{THING}', inputs: {{do: '{script}'}}, {times}}}, {{invoke: '{ECHO}'}}]"),
        )
    };
    stopping("Create:await-cancels=1", "stop_after: 500ms, within: 1m").assert_passed();
    assert_has(stopping("", "stop_after: 1m"), &["it had ended before its stop"]);
    let stuck = play(
        &lab,
        &format!("steps: [{{invoke: '{ECHO}', inputs: {{do: 'Invoke:hang'}}, stop_after: 300ms, within: 50ms}}]"),
    );
    assert_has(stuck, &["it did not end within 50ms of its stop"]);
    let slow = play(&lab, "timeout: 50ms\nsteps: [{provision: local-exec, inputs: {command: sleep 600}}]");
    assert_has(slow, &["it took longer than 50ms"]);
}

#[test]
fn a_signal_skips_the_rest_and_cleans_up_and_what_will_not_go_is_left_as_a_record() {
    let lab = Lab::with("");
    let yaml = format!(
        "steps:
- {{create: '{THING}', as: a, inputs: {{name: a}}}}
- {{create: '{THING}', as: b, inputs: {{name: b, do: 'Delete:fail=9'}}}}
- {{create: '{THING}', as: c, inputs: {{name: c, do: 'Create:log=waiting Create:await-cancels=1'}}}}
- {{create: '{THING}', as: d, inputs: {{name: d}}}}"
    );
    lab.write("s.yaml", yaml);
    let running = Running::start(&mut lab.command("test s.yaml --junit out.xml"), "");
    running.heard("waiting");
    running.signal(Signal::INT);
    let ran = running.finish();
    ran.fails(130, &["a resource may be left"]);
    assert_eq!(deleted(&lab), ["c", "b", "a"]);
    assert_has(lab.read("out.xml"), &[r#"name="clean up b""#, r#"<skipped message="interrupted"/>"#]);
    let record = ran.stdout.split("provhost delete --state ").nth(1).unwrap().lines().next().unwrap();
    lab.cli(&format!("update do= --state {record}")).succeeds();
    lab.cli(&format!("delete --state {record}")).succeeds();
}

#[test]
fn junit_has_no_markup_or_control_character_from_a_name_or_message() {
    let text = "<a href=\"x\"> & ]]> \u{1}\u{1b}\u{FFFF}";
    let case = |verdict| Case::new(text, text, verdict);
    let cases = [Verdict::Passed, Verdict::Failed(text.into()), Verdict::Skipped(text.into())].map(case).into();
    let xml = junit(&[crate::with!(Report::default(); name: text.into(), cases: cases)]);
    assert_eq!(xml.matches("&lt;a href=&quot;x&quot;&gt; &amp; ]]&gt; \u{FFFD}\u{FFFD}\u{FFFD}").count(), 10);
    assert_has(xml, &[r#"tests="3" skipped="1" errors="0" failures="1""#]);
}

#[test]
fn junit_keeps_the_words_of_a_message_apart() {
    let cases = vec![Case::new("suite", "case", Verdict::Failed("one\ttwo\nthree".into()))];
    let xml = junit(&[crate::with!(Report::default(); name: "suite".into(), cases: cases)]);
    assert_has(xml, &[r#"name="case" classname="suite""#, "<failure message=\"one two\">one two\nthree</failure>"]);
}

#[test]
fn only_a_plugins_own_failure_is_an_expected_error() {
    let lab = Lab::with("");
    play(&lab, &format!("steps: [{{create: '{THING}', inputs: {{do: 'Create:fail=2'}}, expect_error: went wrong}}]"))
        .assert_passed();
    let late = "provisioners: [{provision: local-exec, inputs: {command: '${self.outputs.nope}'}}]";
    for (step, message) in [
        ("diff: a, unset: [nope]".into(), "no input \"nope\""),
        (format!("create: '{THING}', {late}"), "names nothing"),
    ] {
        let report = play(&lab, &format!("steps: [{{create: '{THING}', as: a}}, {{{step}, expect_error: '*'}}]"));
        assert_has(report, &[message, "1 passed; 1 failed"]);
    }
    lab.write("s.yaml", "steps: [{provision: local-exec, inputs: {command: sleep 600}, expect_error: '*'}]");
    assert_has(&lab.cli("test s.yaml --timeout 0.3").fails(1, &[]).stdout, &["result: FAILED"]);
}
