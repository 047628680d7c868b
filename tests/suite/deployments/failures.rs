//! Failures, stops, and what the next apply makes of them.

use std::thread;

use provhost::Error;
use provhost::deployment::{DataSpec, id, output};
use provhost::steps::Step;

use super::*;

/// `b` depends on `a`, and `c` on nothing.
fn three(cloud: &Cloud) -> Deployment {
    cloud.disks([("a", props! {}), ("b", props! { "note": id("a") }), ("c", props! {})])
}

#[test]
fn a_failure_skips_its_dependents_and_lets_the_rest_finish() {
    for cloud in Cloud::both() {
        let deployment = three(&cloud).output("b", id("b")).output("c", id("c"));
        cloud.mock.next(Operation::Create).when(is_about("a")).fail("out of disks");
        let report = cloud.try_apply(&deployment);
        assert_eq!(statuses(&report), ["a failed", "b skipped", "c done"]);
        assert_eq!(Vec::from_iter(report.outputs.keys()), ["c"]);
        assert_has(report.into_result().unwrap_err(), &["a: Create", "out of disks"]);
        assert_eq!(cloud.apply(&deployment), ["Create a", "Create b"]);
    }
}

#[test]
fn a_plan_reports_every_resource_that_is_refused() {
    let cloud = Cloud::terraform();
    let deployment = cloud.disks([("a", props! { "colour": "red" }), ("b", props! {}), ("c", props! { "shape": 1 })]);
    assert_has(cloud.plan(&deployment).unwrap_err(), &["2 failures", "a: ", "colour", "c: ", "shape"]);
}

#[test]
fn a_stop_starts_nothing_new_and_ends_a_provisioner() {
    let cloud = Cloud::terraform();
    let endless = Step::new("local-exec", props! { "command": "echo running; sleep 600" }).unwrap();
    let deployment = three(&cloud).resource_with("d", cloud.spec("d", props! {}).step(endless));
    let stall = cloud.mock.next(Operation::Create).when(is_about("a")).stall();
    let run = cloud.host.begin().unwrap();
    let plan = cloud.plan(&deployment).unwrap();
    let report = thread::scope(|scope| {
        let apply = scope.spawn(|| plan.try_all(&run));
        let _ = (stall.wait(), cloud.lab.heard("running"));
        eventually("c is stored", || cloud.stored().resource("c").is_ok_and(|state| state.resource.is_some()));
        run.stopper().stop();
        apply.join().unwrap()
    });
    assert_eq!(statuses(&report), ["a failed", "b skipped", "c done", "d failed"]);
    assert!(report.was_stopped && matches!(report.into_result(), Err(Error::Stopped)));
    assert_eq!(actions(&cloud.plan(&deployment).unwrap()), ["a create", "b create", "c none", "d replace"]);
}

#[test]
fn an_interrupted_create_is_named_and_never_made_again_without_being_told() {
    for (cloud, imports) in
        Cloud::both().into_iter().zip([false, true]).chain(Cloud::both().into_iter().zip([true, false]))
    {
        cloud.mock.next(Operation::Create).when(is_about("a")).lose_answer();
        cloud.try_apply(&three(&cloud).only(["b"]));
        let made = cloud.mock.resources().remove(0);

        assert_has(
            cloud.plan(&three(&cloud)).unwrap(),
            &["\"a\" is left alone", "\"b\" is skipped", "1 to create, 1 with an interrupted create, 1 to skip"],
        );
        let report = cloud.try_apply(&three(&cloud));
        assert_eq!(
            (statuses(&report), cloud.mutations()),
            (["a failed", "b skipped", "c done"].map(String::from).into(), vec!["Create c".into()])
        );
        assert!(
            matches!(&report.errors[..], [Error::Step { source, .. }] if matches!(**source, Error::Pending { .. }))
        );
        assert_eq!(
            statuses(&cloud.try_apply(&Deployment::new().only(["a"]))),
            ["a failed"],
            "a delete keeps the evidence"
        );

        if imports {
            let adopting = cloud.disks([("b", props! { "note": id("a") }), ("c", props! {})]);
            assert_eq!(
                cloud.apply(&adopting.resource_with("a", cloud.spec("a", props! {}).import(&made.id))),
                ["Create b"]
            );
        } else {
            cloud.mock.remove(cloud.disk, &made.id).unwrap();
            cloud.stored().forget_pending_create("a").unwrap();
            assert_eq!(cloud.apply(&three(&cloud)), ["Create a", "Create b"]);
        }
        assert_eq!(cloud.names(), ["a", "b", "c"]);
    }
}

#[test]
fn an_interrupted_create_is_imported_before_it_is_deleted_early() {
    let cloud = Cloud::terraform();
    cloud.mock.next(Operation::Create).when(is_about("b")).lose_answer();
    cloud.try_apply(&cloud.disks([("a", props! { "zone": "one" }), ("b", props! { "zone": id("a") })]));
    let made = cloud.outputs_of("b")["id"].to_string();

    let adopted = cloud.spec("b", props! { "zone": id("a") }).import(&made);
    let deployment = cloud.disks([("a", props! { "zone": "two" })]).resource_with("b", adopted);
    assert_eq!(cloud.apply(&deployment), ["Delete b", "Delete a", "Create a", "Create b"]);
}

#[test]
fn the_new_resource_of_an_interrupted_replacement_can_be_imported() {
    let cloud = Cloud::pulumi();
    let disk = |zone: &str| cloud.spec("a", props! { "zone": zone });
    let deployment = |disk| cloud.disks([("b", props! { "note": id("a") })]).resource_with("a", disk);
    cloud.apply(&deployment(disk("one")));
    cloud.mock.next(Operation::Create).lose_answer();
    cloud.try_apply(&deployment(disk("two")));
    let id_in = |zone: &str| {
        cloud.mock.resources().into_iter().find(|each| each.outputs.get("zone") == Some(&zone.into())).unwrap().id
    };

    assert_has(cloud.plan(&deployment(disk("two").import(id_in("one")))).unwrap(), &["is left alone"]);
    let adopting = deployment(disk("two").import(id_in("two")));
    assert_has(cloud.plan(&adopting).unwrap(), &["+ import", "which was replaced earlier"]);
    assert_eq!(cloud.apply(&adopting), ["Update b", "Delete a"]);
    assert_eq!(cloud.outputs_of("a")["zone"], "two".into());
}

#[test]
fn an_old_resource_outlives_a_dependent_that_could_not_leave_it() {
    let cloud = Cloud::pulumi();
    let deployment = |zone: &str| cloud.disks([("a", props! { "zone": zone }), ("b", props! { "note": id("a") })]);
    cloud.apply(&deployment("one"));
    cloud.mock.next(Operation::Update).fail("no");
    assert_eq!(statuses(&cloud.try_apply(&deployment("two"))), ["a skipped", "b failed"]);
    assert_eq!(cloud.names(), ["a", "a", "b"]);
    assert_has(cloud.plan(&deployment("two")).unwrap(), &["which was replaced earlier"]);
    assert_eq!(cloud.apply(&deployment("two")), ["Update b", "Delete a"]);
    assert_eq!(cloud.outputs_of("a")["zone"], "two".into());
}

#[test]
fn a_replacement_that_the_plan_did_not_show_is_refused() {
    let lab = Lab::with("");
    let host = lab.host();
    let (run, store) = (host.begin().unwrap(), MemoryStore::new());
    let first = Deployment::new().resource("thing", THING, doing("Diff:replace=$key"));
    first.plan(&host, &run, &store).unwrap().apply(&run).unwrap();
    // The fake asks for a replacement only once `key` is known, which is after the create of `trigger`.
    let script = DataSpec::new(ECHO, props! { "key": "key" }).depends_on(["trigger"]);
    let changed =
        Deployment::new().resource("thing", THING, props! { "do": "Diff:replace=$key", "key": output("late", "key") });
    let plan =
        changed.data_with("late", script).resource("trigger", THING, props! {}).plan(&host, &run, &store).unwrap();
    assert_eq!(actions(&plan), ["thing update", "trigger create"]);
    let report = plan.try_all(&run);
    assert_eq!(statuses(&report), ["thing failed", "trigger done"]);
    assert_has(&report.errors[0], &["thing: ", "forces a replacement, which it did not show"]);
    assert!(lab.calls("Delete").is_empty() && lab.calls("Update").iter().all(|call| call["preview"] == true));
}

#[test]
fn drift_is_corrected_and_what_is_gone_is_made_again_with_its_dependents_updated() {
    for cloud in Cloud::both() {
        cloud.apply(&three(&cloud));
        let id_of = |name| cloud.stored().resource(name).unwrap().resource.unwrap().id;
        cloud.mock.remove(cloud.disk, &id_of("a")).unwrap();
        cloud.mock.change(cloud.disk, &id_of("c"), props! { "name": "renamed" }).unwrap();
        assert_eq!(actions(&cloud.plan(&three(&cloud)).unwrap()), ["a create", "b update", "c update"]);
        cloud.apply(&three(&cloud));
        assert_eq!(
            (cloud.names(), &cloud.outputs_of("b")["note"]),
            (["a", "b", "c"].map(String::from).into(), &id_of("a").into())
        );
    }
}

#[test]
fn nothing_is_deleted_that_an_interrupted_create_keeps_from_being_made_again() {
    let cloud = Cloud::terraform();
    let deployment = |zone: Value| {
        cloud.disks([("x", props! { "zone": zone }), ("y", props! { "zone": id("x") }), ("p", props! {})])
    };
    cloud.mock.next(Operation::Create).when(is_about("p")).lose_answer();
    cloud.try_apply(&deployment("one".into()));
    assert_eq!(statuses(&cloud.try_apply(&deployment(id("p")))), ["p failed", "x skipped", "y skipped"]);
    assert_eq!(cloud.mutations(), NONE);
}

#[test]
fn a_failed_delete_holds_back_a_create_that_may_take_its_name_and_keeps_the_outputs() {
    let cloud = Cloud::terraform();
    cloud.apply(&cloud.disks([("old", props! {})]).output("id", id("old")));
    cloud.mock.every(Operation::Delete).fail("in use");
    assert_eq!(statuses(&cloud.try_apply(&cloud.disks([("new", props! {})]))), ["new skipped", "old failed"]);
    assert_eq!(cloud.stored().outputs().unwrap().len(), 1);
}

#[test]
fn a_create_that_runs_out_of_time_fails_the_apply() {
    let cloud = Cloud::terraform();
    let mut options = provhost::record::Options::default();
    options.timeouts.create = Some(std::time::Duration::from_millis(20));
    let _stall = cloud.mock.next(Operation::Create).stall();
    let report = cloud.try_apply(&Deployment::new().resource_with("a", cloud.spec("a", props! {}).options(options)));
    assert!(!report.was_stopped && matches!(report.into_result(), Err(Error::Step { .. })));
}

#[test]
fn a_resource_can_be_imported_after_its_create_was_refused() {
    let lab = Lab::with("");
    let host = lab.builder().env("FAKE_CLOUD", lab.path("cloud")).build().unwrap();
    let (run, store) = (host.begin().unwrap(), MemoryStore::new());
    lab.write("cloud/home/a", r#"{"name": "a", "do": "Create:fail=2"}"#);
    let thing = ResourceSpec::new(THING, props! { "name": "a", "do": "Create:fail=2" });
    let apply = |thing| Deployment::new().resource_with("a", thing).plan(&host, &run, &store).unwrap().apply(&run);
    apply(thing.clone()).unwrap_err();
    apply(thing.import("a")).unwrap();
    assert_eq!(StoredDeployment::new(&host, &store).unwrap().resource("a").unwrap().resource.unwrap().id, "a");
}

#[test]
fn a_removed_resource_that_had_create_before_destroy_stays_if_its_successor_fails() {
    for cloud in Cloud::both() {
        let options = crate::with!(provhost::record::Options::default(); create_before_destroy: true);
        cloud.apply(&Deployment::new().resource_with("old", cloud.spec("old", props! {}).options(options)));
        cloud.mock.next(Operation::Create).fail("no quota");
        let successor = cloud.disks([("new", props! {})]);
        assert_eq!(statuses(&cloud.try_apply(&successor)), ["new failed", "old skipped"]);
        assert_eq!(cloud.names(), ["old"]);
    }
}

#[test]
fn a_resource_that_a_delete_takes_with_it_is_reported_and_then_made_again() {
    for cloud in Cloud::both() {
        let deployment = |zone: &str| {
            let inner = cloud.spec("inner", props! {}).depends_on(["outer"]);
            cloud.disks([("outer", props! { "zone": zone })]).resource_with("inner", inner)
        };
        cloud.apply(&deployment("one"));
        let inner = cloud.mock.resources().into_iter().find(|each| each.outputs["name"] == "inner".into()).unwrap();
        let delete = cloud.mock.next(Operation::Delete).stall();
        let report = thread::scope(|scope| {
            let apply = scope.spawn(|| cloud.try_apply(&deployment("two")));
            delete.wait();
            cloud.mock.remove(cloud.disk, &inner.id).unwrap();
            delete.release();
            apply.join().unwrap()
        });
        assert_eq!(statuses(&report), ["inner failed", "outer done"]);
        assert_has(report.into_result().unwrap_err(), &["inner: ", "has taken this one with it"]);
        assert_eq!(cloud.apply(&deployment("two")), ["Create inner"]);
    }
}
