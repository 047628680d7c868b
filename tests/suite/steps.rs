//! A resource's provisioners, and what becomes of its record.

use std::thread;

use provhost::record::{Record, Replace, Target};
use provhost::steps::{OnFailure, Step, When};
use provhost::{Error, Host, Result, Run, props};

use crate::support::*;

/// A step that notes its name and the resource's id, and then runs `rest`.
fn step(name: &str, rest: &str) -> Step {
    let config = props! { "command": format!("echo {name} $ID >> log; {rest}"), "quiet": true };
    Step::new("local-exec", config).unwrap().prepare(|resource, request| {
        request.config.insert("environment".into(), props! { "ID": &resource.id }.into());
    })
}

fn lab() -> Lab {
    Lab::with("Create:id=$zone Diff:replace=zone")
}

fn create<'a>(lab: &Lab, host: &'a Host, run: &Run, steps: Vec<Step>) -> Result<Record<'a>> {
    Record::create(
        host,
        run,
        lab.path("r.json"),
        crate::with!(Target::of(THING)?; steps: steps),
        props! { "zone": "a" },
    )
}

#[test]
fn steps_run_in_order_around_a_creation_a_replacement_and_a_delete() {
    let (lab, down) = (lab(), |name, rest| step(name, rest).when(When::Destroy));
    let host = lab.host();
    let run = host.begin().unwrap();
    let tolerated = step("second", "exit 1").on_failure(OnFailure::Continue);
    let steps = vec![
        step("first", "echo hello"),
        down("down", "true"),
        tolerated,
        step("third", "grep -q '\"tainted\": true' r.json"),
    ];
    let mut record = create(&lab, &host, &run, steps).unwrap();
    assert!(!record.is_tainted() && lab.stored("r.json")["tainted"] == false);
    assert_has(lab.heard("going on after"), &["status 1"]);
    assert_eq!(
        lab.events.wait(|event| (event.message == "hello").then(|| event.plugin.clone())).as_deref(),
        Some("local-exec")
    );

    record.update(&run, props! { "zone": "a", "size": 2 }, Replace::Refuse).unwrap();
    record.update(&run, props! { "zone": "b" }, Replace::Allow).unwrap();
    record.delete(&run).unwrap();
    assert_eq!(lab.read("log"), "first a\nsecond a\nthird a\nfirst b\nsecond b\nthird b\ndown a\ndown b\n");
}

#[test]
fn a_failed_creation_step_skips_the_rest_and_leaves_the_resource_tainted() {
    let lab = lab();
    let host = lab.host();
    let (run, down) = (host.begin().unwrap(), step("down", "true").when(When::Destroy));
    assert_has(
        create(&lab, &host, &run, vec![step("first", "exit 1"), step("second", "true")]).unwrap_err(),
        &["status 1"],
    );
    let mut record = Record::open(&host, lab.path("r.json")).unwrap();
    assert!(record.is_tainted() && record.resource().unwrap().id == "a" && lab.calls("Delete").is_empty());

    record.set_steps(vec![step("again", "true"), down]);
    record.update(&run, props! { "zone": "b" }, Replace::Allow).unwrap();
    assert!(!record.is_tainted());
    assert_eq!(lab.read("log"), "first a\nagain b\n", "a tainted resource has no destroy steps");
}

#[test]
fn a_stop_skips_the_rest_and_taints_even_under_continue() {
    let lab = lab();
    let host = lab.host();
    let run = host.begin().unwrap();
    let steps = vec![step("first", "echo ready; sleep 600").on_failure(OnFailure::Continue), step("second", "true")];
    thread::scope(|scope| {
        scope.spawn(|| (lab.heard("ready"), run.stopper().stop()));
        assert!(matches!(create(&lab, &host, &run, steps), Err(Error::Stopped)));
    });
    assert_eq!(
        (lab.read("log"), &lab.stored("r.json")["id"], &lab.stored("r.json")["tainted"]),
        ("first a\n".into(), &"a".into(), &true.into())
    );
}

#[test]
fn a_destroy_step_that_fails_or_is_stopped_leaves_the_resource_untainted() {
    let lab = lab();
    let host = lab.host();
    let run = host.begin().unwrap();
    drop(create(&lab, &host, &run, vec![]).unwrap());
    let delete = |rest| {
        let mut record = Record::open(&host, lab.path("r.json")).unwrap();
        record.set_steps(vec![step("down", rest).when(When::Destroy)]);
        record.delete(&run).unwrap_err()
    };
    let before = lab.read("r.json");
    assert_has(delete("exit 1"), &["status 1"]);
    thread::scope(|scope| {
        scope.spawn(|| (lab.heard("ready"), run.stopper().stop()));
        assert!(matches!(delete("echo ready; sleep 600"), Error::Stopped));
    });
    assert_eq!((lab.read("r.json"), lab.calls("Delete").len()), (before, 0));
}

#[test]
fn the_old_resource_outlasts_a_replacement_whose_steps_fail() {
    let lab = lab();
    let host = lab.host();
    let run = host.begin().unwrap();
    let mut record = create(&lab, &host, &run, vec![step("up", "[ $ID = a ] || [ $ID = d ]")]).unwrap();
    for zone in ["b", "c"] {
        record.update(&run, props! { "zone": zone }, Replace::Allow).unwrap_err();
    }
    record.update(&run, props! { "zone": "d" }, Replace::Allow).unwrap();
    assert_eq!(lab.calls("Delete").iter().map(|call| call["id"].clone()).collect::<Vec<_>>(), ["b", "c", "a"]);
}

#[test]
fn a_mistake_in_any_step_is_found_before_the_resource_is_made() {
    let lab = lab();
    let host = lab.host();
    let steps = vec![
        Step::new("local-exec", props! {}).unwrap().when(When::Destroy),
        Step::new("absent", props! {}).unwrap(),
        Step::new("remote-exec", props! { "inline": "x" })
            .unwrap()
            .connection(props! { "host": provhost::Value::Unknown, "type": "winrm" }),
    ];
    assert_has(
        create(&lab, &host, &host.begin().unwrap(), steps).unwrap_err(),
        &["command: is required", "was not found", "WinRM"],
    );
    assert!(lab.calls("Create").is_empty() && !lab.path("r.json").exists());
}

#[test]
fn a_failed_replacement_with_the_old_ones_id_is_deleted_once() {
    let lab = Lab::with("Create:id=same Diff:replace=zone");
    let host = lab.host();
    let run = host.begin().unwrap();
    let mut record = create(&lab, &host, &run, vec![]).unwrap();
    record.set_steps(vec![step("up", "exit 1"), step("down", "true").when(When::Destroy)]);
    record.update(&run, props! { "zone": "b" }, Replace::Allow).unwrap_err();
    record.delete(&run).unwrap();
    assert_eq!((lab.read("log"), lab.calls("Delete").len()), ("up same\n".into(), 1));
}

#[test]
fn a_resource_that_is_imported_after_an_interrupted_create_has_missed_its_steps() {
    let lab = Lab::with("Create:fail=13");
    let host = lab.host();
    let (run, steps) = (host.begin().unwrap(), vec![step("up", "true")]);
    create(&lab, &host, &run, steps.clone()).unwrap_err();
    let target = crate::with!(Target::of(THING).unwrap(); steps: steps);
    assert!(Record::import(&host, &run, lab.path("r.json"), target, "found").unwrap().is_tainted());
}
