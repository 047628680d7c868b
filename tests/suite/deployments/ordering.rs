//! The order of changes, and how many run at once.

use std::sync::Arc;
use std::thread;

use provhost::deployment::{Progress, id, output};
use provhost::record::Options;

use super::*;
use crate::with;

#[test]
fn a_replacement_runs_in_the_order_of_its_ecosystem() {
    for cloud in Cloud::both() {
        let deployment = |zone: &str| {
            cloud.disks([
                ("a", props! { "zone": zone }),
                ("b", props! { "zone": id("a") }),
                ("c", props! { "note": id("b") }),
            ])
        };
        cloud.apply(&deployment("one"));
        assert_eq!(actions(&cloud.plan(&deployment("two")).unwrap()), ["a replace", "b replace", "c update"]);
        let expected = if cloud.is_terraform {
            ["Delete b", "Delete a", "Create a", "Create b", "Update c"]
        } else {
            ["Create a", "Create b", "Update c", "Delete b", "Delete a"]
        };
        assert_eq!(cloud.apply(&deployment("two")), expected);
        assert_eq!(cloud.names(), ["a", "b", "c"]);
    }
}

#[test]
fn an_order_that_one_resource_asks_for_spreads_as_far_as_it_has_to() {
    for cloud in Cloud::both() {
        let deployment = |zone: &str| {
            let (of_a, of_b) = if cloud.is_terraform {
                (Options::default(), with!(Options::default(); create_before_destroy: true))
            } else {
                (with!(Options::default(); delete_before_replace: true), Options::default())
            };
            Deployment::new()
                .resource_with("a", cloud.spec("a", props! { "zone": zone }).options(of_a))
                .resource_with("b", cloud.spec("b", props! { "zone": id("a") }).options(of_b))
        };
        cloud.apply(&deployment("one"));
        let (arrow, expected) = if cloud.is_terraform {
            ("+/- replace", ["Create a", "Create b", "Delete b", "Delete a"])
        } else {
            ("-/+ replace", ["Delete b", "Delete a", "Create a", "Create b"])
        };
        assert_eq!(cloud.plan(&deployment("two")).unwrap().to_string().matches(arrow).count(), 2);
        assert_eq!(cloud.apply(&deployment("two")), expected);
    }
}

#[test]
fn what_is_no_longer_declared_is_deleted_after_all_that_depended_on_it() {
    for cloud in Cloud::both() {
        let chain = [("a", props! {}), ("b", props! { "note": id("a") }), ("c", props! { "note": id("b") })];
        cloud.apply(&cloud.disks(chain.clone()));
        assert_eq!(cloud.apply(&cloud.disks([("c", props! { "note": "free" })])), ["Update c", "Delete b", "Delete a"]);
        cloud.apply(&cloud.disks(chain));
        assert_eq!(cloud.apply(&Deployment::new()), ["Delete c", "Delete b", "Delete a"]);
    }
}

#[test]
fn a_dependency_is_remembered_until_the_change_that_drops_it_has_succeeded() {
    for cloud in Cloud::both() {
        cloud.apply(&cloud.disks([("a", props! {}), ("b", props! { "note": id("a") })]));
        cloud.mock.next(Operation::Update).fail("no");
        assert_eq!(
            statuses(&cloud.try_apply(&cloud.disks([("b", props! { "note": "free" })]))),
            ["a skipped", "b failed"]
        );
        assert_eq!(cloud.apply(&Deployment::new().parallel(1)), ["Delete b", "Delete a"]);

        cloud.apply(&cloud.disks([("a", props! {}), ("b", props! { "note": id("a") })]));
        cloud.apply(&cloud.disks([("a", props! { "note": id("b") }), ("b", props! {})]));
        assert_eq!(cloud.apply(&Deployment::new()), ["Delete a", "Delete b"]);
    }
}

#[test]
fn a_rename_or_another_type_deletes_the_old_resource_before_its_name_is_needed() {
    for cloud in Cloud::both() {
        cloud.mock.compute(cloud.disk, |inputs| Ok(props! { "id": inputs["name"].clone() })).unwrap();
        let named = |name: &str| Deployment::new().resource_with(name, cloud.spec("unique", props! {}));
        cloud.apply(&named("old"));
        assert_eq!(cloud.apply(&named("new")), ["Delete unique", "Create unique"]);

        let retyped = Deployment::new().resource("new", cloud.tape, props! { "name": "tape" });
        assert_eq!(actions(&cloud.plan(&retyped).unwrap()), ["new replace"]);
        assert_eq!(cloud.apply(&retyped), ["Delete unique", "Create tape"]);
    }
}

#[test]
fn no_more_changes_run_at_once_than_the_bound_and_each_is_reported() {
    let cloud = Cloud::terraform();
    let seen = Arc::new(Seen::default());
    let mut deployment = Deployment::new().parallel(3).on_progress({
        let seen = seen.clone();
        move |progress| match progress {
            Progress::Planned { total, .. } => assert_eq!(*total, 9),
            Progress::Started { .. } => seen.push(1),
            _ => seen.push(-1),
        }
    });
    for name in 'a'..='i' {
        deployment = deployment.resource_with(name, cloud.spec(&name.to_string(), props! {}));
    }
    let stall = cloud.mock.every(Operation::Create).stall();
    thread::scope(|scope| {
        scope.spawn(|| cloud.try_apply(&deployment).into_result().unwrap());
        seen.wait_all(|steps| (steps.len() >= 3).then_some(()));
        stall.release();
    });
    let in_flight = seen.all().into_iter().scan(0, |count, step| {
        *count += step;
        Some(*count)
    });
    assert_eq!((in_flight.max(), seen.all().len(), cloud.names().len()), (Some(3), 18, 9));
}

#[test]
fn only_covers_what_a_name_depends_on_or_what_has_to_be_deleted_before_it() {
    let cloud = Cloud::terraform();
    let all = cloud.disks([
        ("a", props! {}),
        ("b", props! { "note": id("a") }),
        ("c", props! { "note": id("b") }),
        ("d", props! {}),
    ]);
    let all = all.output("url", output("d", "url"));
    assert_eq!(cloud.apply(&all.clone().only(["b"])), ["Create a", "Create b"]);
    cloud.apply(&all);
    cloud.try_apply(&Deployment::new().only(["b"])).into_result().unwrap();
    assert_eq!(cloud.mutations(), ["Delete c", "Delete b"]);
    assert_eq!((cloud.names(), cloud.stored().outputs().unwrap().len()), (vec!["a".into(), "d".into()], 1));
}

#[test]
fn a_chain_of_thousands_needs_no_deep_stack() {
    let cloud = Cloud::terraform();
    let mut deployment = Deployment::new().resource("r0", cloud.disk, props! { "note": id("r19999") });
    for index in 1..20_000 {
        deployment =
            deployment.resource(format!("r{index}"), cloud.disk, props! { "note": id(&format!("r{}", index - 1)) });
    }
    let message = cloud.plan(&deployment).unwrap_err().to_string();
    assert!(message.contains("it depends on itself: r0 -> r19999") && message.len() < 1000, "{message:.1000}");
}
