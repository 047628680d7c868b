//! A frozen recording of each form that has been written, which must always replay and mock. Never edit these files.
//!
//! | File | Written by |
//! |---|---|
//! | `pulumi.jsonl` | `pulumi up` and `pulumi destroy` 3.125, with `PULUMI_DEBUG_GRPC` |
//! | `v1.jsonl` | provhost 0.1.0 |
//! | `v2.jsonl` | provhost 0.2.0, for the deployment in `v2.yaml` |
//!
//! Their directories have been renamed to `/project` and `/plugins`.

use crate::support::*;

fn lab_with(log: &str) -> Lab {
    let lab = Lab::new();
    lab.write("log", log.replace("/project", &lab.text("")));
    lab
}

#[test]
fn a_log_of_pulumi_replays_and_answers_a_function() {
    let lab = lab_with(include_str!("pulumi.jsonl"));
    let ran = lab.cli("replay log --allow-mutations");
    assert_has(&ran.succeeds().stdout, &["Create note ... ok", "Delete note ... ok", " 0 ignored"]);
    lab.write("absent.txt", "");
    assert_eq!(lab.cli("invoke fs:index:stat path=absent.txt --mock log").json()["exists"], false);
}

#[test]
fn version_1_replays_and_mocks() {
    let lab = lab_with(include_str!("v1.jsonl"));
    let ran = lab.cli("replay log --allow-mutations");
    let calls = ["Create resource ... ok", "Update resource ... ok", "Delete resource ... ok", "has a redacted secret"];
    assert_has(&ran.succeeds().stdout, &calls);
    let created =
        lab.cli("create fs:index:File path=key.txt --secret content=other --state r.json --show-secrets --mock log");
    assert_eq!(created.json()["outputs"]["content"], "other");
    assert!(!lab.path("key.txt").exists());
}

#[test]
fn version_2_mocks_a_deployment_in_which_a_generated_secret_flows() {
    let lab = lab_with(include_str!("v2.jsonl"));
    lab.write("main.yaml", include_str!("v2.yaml"));
    let run = |words: &str| lab.cli(&format!("{words} --state main.db --mock log --show-secrets")).json();
    assert_eq!(run("plan main.yaml")["changes"], true);
    let outputs = run("apply main.yaml --yes")["outputs"].take();
    let [name, password] = ["name", "password"].map(|key| outputs[key].as_str().unwrap());
    assert!(password.starts_with("MockedSecret"));
    assert_eq!(outputs["login"], format!("{name}:{password}"));
    assert!(!lab.path(&format!("{name}.txt")).exists());
    assert_eq!(run("plan main.yaml")["changes"], false);
    assert_eq!(run("destroy --yes")["resources"]["login"]["status"], "done");
    assert_has(&lab.cli("replay log --provider fs --allow-mutations").succeeds().stdout, &["Create login ... ignored"]);
}

#[test]
fn a_log_that_cannot_be_a_mock_is_refused() {
    let log = include_str!("v2.jsonl");
    for (text, message) in [
        (
            log.replace(r#""format":2"#, r#""format":3"#),
            "line 1: it has format version 3, which needs a newer provhost",
        ),
        (log[..log.len() - 20].into(), "not JSON"),
        (String::new(), "it has no call to a provider"),
    ] {
        lab_with(&text).cli("invoke fs:index:stat path=a --mock log").fails(1, &[message]);
    }
}
