//! Real programs that register transforms.

use std::process::Command;

use provhost::query::{Backend, Query, StackResource};
use provhost::{Project, Value};
use rustix::process::Signal;
use serde_json::json;

use crate::support::*;
use crate::{SDKS, installed};

fn project(sdk: &str, case: &str) -> Lab {
    let lab = Lab::project(sdk, "transforms.py");
    lab.write("Pulumi.dev.yaml", format!("config: {{case: {case}, sender: Ada}}"));
    lab
}

#[test]
fn a_capture_has_what_pulumi_deploys() {
    for sdk in SDKS {
        let lab = project(sdk, "layers");
        lab.pulumi("stack init dev").succeeds();
        lab.pulumi("up --yes --skip-preview").succeeds();
        let host = lab.real_builder().build().unwrap();
        let run = host.begin().unwrap();
        let deployed = host.backend(None).unwrap().resources("dev").unwrap();
        let project = Project::open(lab.path("")).unwrap();
        let stack = host.stack(&project, None).unwrap();
        let capture = Query::new(project, stack).capture(&host, &run).unwrap().wait().unwrap();
        assert!(capture.captured.iter().all(|each| each.unsupported.is_empty()), "{capture:#?}");

        let find = |all: &[StackResource], name: &str| all.iter().find(|each| each.urn.name() == name).unwrap().clone();
        for name in ["nested", "plain", "secret", "guarded", "dependent"] {
            let ours = find(&capture.resources, name);
            let theirs = find(&deployed, name);
            let content = if name == "dependent" { &Value::Unknown } else { &theirs.inputs["content"] };
            assert_eq!(&ours.inputs["content"], content, "{sdk} {name}");
            assert_eq!((&ours.urn, &ours.provider), (&theirs.urn, &theirs.provider), "{sdk}");
            assert_eq!(ours.options.depends_on, theirs.options.depends_on, "{sdk} {name}");
            assert_eq!(ours.options.protect == Some(true), theirs.options.protect == Some(true), "{sdk} {name}");
        }
        let ours = |name| find(&capture.resources, name);
        assert_eq!(ours("nested").inputs["content"], "x first second inner outer stack".into());
        assert_eq!(ours("nested").provider.unwrap().name(), "explicit");
        assert_eq!(ours("secret").inputs["content"], Value::secret("hunter2 stack"));
        assert_eq!(ours("plain").options.replace_on_changes, ["path"]);
        assert_eq!(ours("guarded").options.ignore_changes, ["content"]);
    }
}

#[test]
fn a_query_transforms_a_remote_component_its_children_and_a_function_call() {
    let lab = project(SDKS[0], "remote");
    lab.source("cards/PulumiPlugin.yaml", SDKS[0], "cards.py");
    lab.append("Pulumi.yaml", "packages:\n  cards: ./cards\n");
    let ran = lab.ours("query");
    assert_eq!(ran.json(), json!({"text": "Dear Alan, from Ada"}));
    assert_has(&ran.stderr, &["transforming cards:index:Envelope"]);
    assert_eq!(lab.ours("query --config case=invokes").json(), json!({"greeting": "Hello, Alan"}));
}

#[test]
fn many_transforms_can_wait_for_a_later_resource() {
    let captured = project(SDKS[0], "crowd").ours("capture --timeout 120").json();
    assert_eq!(captured.as_array().unwrap().len(), 101);
    assert_eq!(captured[0]["inputs"]["content"], "urn:pulumi:dev::files::fs:index:File::last");
}

#[test]
fn a_transform_that_fails_is_named_without_its_secret_and_one_that_hangs_is_stopped() {
    let lab = project(SDKS[0], "failing");
    let ran = lab.ours("capture");
    ran.fails(1, &[r#"a transform of the fs:index:File "doomed" failed"#, "no use for [secret]"]);
    assert_lacks(&ran.stderr, "no use for hunter2");

    let running = Running::start(&mut lab.our_command("capture --config case=stuck"), "");
    let pid = running.heard("transform ").parse().unwrap();
    running.signal(Signal::INT);
    running.finish().fails(130, &[]);
    dies(pid);
}

/// No Node runtime can be had, so the test starts the SDK's own entry point as that would.
#[test]
fn a_node_programs_transforms_are_applied() {
    let lab = Lab::new().with_project("");
    lab.link("node_modules", installed("npm/node_modules"));
    lab.write("index.js", include_str!("node/transforms.js"));
    let host = lab.host();
    let run = host.begin().unwrap();
    let capture = lab.query(&host).capture(&host, &run).unwrap();
    lab.join(0, &capture);
    let mut node = Command::new(installed("node/bin/node"));
    node.args(["node_modules/@pulumi/pulumi/cmd/run", "--project", "shop", "--stack", "dev", "--dry-run", "--engine"]);
    node.args([host.engine_address(), "--monitor", lab.calls("Run")[0]["monitor"].as_str().unwrap(), "index.js"]);
    Running::start(node.current_dir(lab.path("")).env_clear().envs(lab.environment()), "").finish().succeeds();
    lab.end_program();
    let captured = capture.wait().unwrap().captured.remove(0);
    assert_eq!(captured.inputs["content"], Value::secret("hunter2 own stack"));
    assert!(captured.options.protect && captured.unsupported.is_empty(), "{captured:#?}");
}
