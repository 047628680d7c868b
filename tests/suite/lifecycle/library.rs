//! Plans and typed errors, through handles and records.

use std::error::Error as _;
use std::io;
use std::thread;
use std::time::Duration;

use provhost::record::{self, Options, Record, Replace};
use provhost::{Action, Error, Health, ReplaceReason, Value, props};
use serde_json::json;

use super::world::*;
use crate::support::*;

in_both_ecosystems!(
    a_handle_plans_and_applies_each_action,
    a_plan_shows_unknowns_and_is_not_applied_with_them,
    a_replacement_that_stops_half_way_gives_every_resource,
    a_partial_resource_can_be_handed_back,
    a_record_refuses_a_plan_that_is_out_of_date,
    errors_say_what_a_program_can_act_on,
    a_timeout_before_the_change_is_certain,
    a_create_that_fails_once_its_provider_is_closed_is_uncertain,
);

fn a_handle_plans_and_applies_each_action(world: World) {
    let (_host, run, provider) = world.provider();
    let inputs = |zone: &str, token: &str| props! { "name": "a", "zone": zone, "token": Value::secret(token) };
    let steps = [
        (inputs("north", "hunter2"), Action::Create, "  + token: [secret]"),
        (inputs("north", "hunter2"), Action::None, "No changes"),
        (inputs("north", "swordfish"), Action::Update, "  ~ token: [secret] -> [secret]"),
        (inputs("south", "swordfish"), Action::Replace, r#"  ~ zone: "north" -> "south"  (forces replacement)"#),
    ];
    let mut stored = None;
    for (inputs, action, line) in steps {
        let before = world.cloud();
        let plan = provider.plan(&run, world.token, stored.as_ref(), inputs.clone()).unwrap();
        assert_eq!((plan.action(), world.cloud()), (action, before));
        assert_has(&plan, &[line]);
        assert_lacks(format!("{plan} {plan:?}"), inputs["token"].expose().as_str().unwrap());
        stored = provider.apply(&run, plan).unwrap();
        assert_eq!(world.cloud()["a"]["zone"], inputs["zone"].as_str().unwrap());
    }

    let plan = provider.plan_delete(&run, &stored.unwrap()).unwrap();
    assert_has(&plan, &["- delete", "  - zone: \"south\"", "  - token: [secret]"]);
    assert_eq!(provider.apply(&run, plan).unwrap(), None);
    assert_eq!(world.mutations(), ["Create", "Update", "Delete", "Create", "Delete"]);
}

fn a_plan_shows_unknowns_and_is_not_applied_with_them(world: World) {
    let (_host, run, provider) = world.provider();
    let made = provider.create(&run, world.token, props! { "name": "a", "zone": "north" }).unwrap();
    let plan = provider.plan(&run, world.token, Some(&made), props! { "name": "a", "zone": Value::Unknown }).unwrap();
    assert_has(&plan, &[r#"~ zone: "north" -> [unknown]  (forces replacement)"#]);
    assert_has(provider.apply(&run, plan).unwrap_err(), &["\"zone\" holds an unknown"]);
    assert_eq!(world.mutations(), ["Create"]);
}

fn a_replacement_that_stops_half_way_gives_every_resource(world: World) {
    let made = {
        let (_host, run, provider) = world.provider();
        provider.create(&run, world.token, props! { "name": "a" }).unwrap()
    };
    world.follow(if world.is_terraform() { "Create:fail=3" } else { "Delete:fail=3" });
    let (_host, run, provider) = world.provider();
    let plan = provider.plan(&run, world.token, Some(&made), props! { "name": "b" }).unwrap();
    let error = provider.apply(&run, plan).unwrap_err();
    assert_has(error.source().unwrap().downcast_ref::<Error>().unwrap(), &["it went wrong"]);
    let Error::PartlyReplaced { old, new, .. } = error else { panic!("{error:?}") };
    let ids: Vec<String> = old.into_iter().chain(new).map(|resource| resource.id).collect();
    assert_eq!(ids, world.cloud().as_object().unwrap().keys().cloned().collect::<Vec<_>>());
    assert_eq!(ids.len(), if world.is_terraform() { 0 } else { 2 });
}

fn a_partial_resource_can_be_handed_back(world: World) {
    world.follow("Created:fail=2 Created:partial");
    let (_host, run, provider) = world.provider();
    let error = provider.create(&run, world.token, props! { "name": "a" }).unwrap_err();
    let partial = error.partial().unwrap();
    let plan = provider.plan(&run, world.token, Some(partial), props! { "name": "a" }).unwrap();
    let expected =
        if world.is_terraform() { (Health::Tainted, Action::Replace) } else { (Health::Incomplete, Action::Update) };
    assert_eq!((partial.health, plan.action()), expected);
}

fn a_record_refuses_a_plan_that_is_out_of_date(world: World) {
    let (host, run, provider) = world.provider();
    let open = || Record::open(&host, world.path("r.json")).unwrap();
    let inputs = |size: &str| props! { "name": "a", "size": size };
    let mut record = Record::new(&host, world.path("r.json"), world.target()).unwrap();
    let plan = record.plan(&run, inputs("small")).unwrap();
    assert!(!world.has_record());
    record.apply(&run, plan).unwrap();

    let [first, second, third] = ["big", "huge", "vast"].map(|size| record.plan(&run, inputs(size)).unwrap());
    assert_has(provider.apply(&run, third).unwrap_err(), &["by that record"]);
    drop(record);
    open().apply(&run, first).unwrap();
    let error = open().apply(&run, second).unwrap_err();
    assert!(matches!(error, Error::StalePlan { .. }), "{error:?}");

    let mut record = open();
    let plan = record.plan(&run, inputs("huge")).unwrap();
    record.set_config(props! { "region": "south" }.into());
    record.accept_config();
    assert!(matches!(record.apply(&run, plan), Err(Error::StalePlan { .. })));

    let plan = provider.plan(&run, world.token, record.resource(), inputs("huge")).unwrap();
    let elsewhere = host.provider(&run, world.target().provider, props! { "region": "south" }).unwrap();
    assert!(matches!(elsewhere.apply(&run, plan), Err(Error::StalePlan { .. })));
    assert_eq!((&world.cloud()["a"]["size"], world.region("south")), (&json!("big"), json!({})));
}

fn errors_say_what_a_program_can_act_on(world: World) {
    let host = world.builder().env("PULUMI_CONFIG_PASSPHRASE", "right").build().unwrap();
    let run = host.begin().unwrap();
    let path = world.path("r.json");
    let inputs = |zone: &str| props! { "name": "a", "zone": zone, "token": Value::secret("hunter2") };
    assert!(matches!(Record::open(&host, &path), Err(Error::NoRecord { .. })));
    assert!(matches!(Record::import(&host, &run, &path, world.target(), "a"), Err(Error::Gone { .. })));

    let mut record = Record::create(&host, &run, &path, world.target(), inputs("north")).unwrap();
    assert!(matches!(Record::open(&host, &path), Err(Error::Locked { .. })));
    assert!(matches!(record::load(&world.host(), &path), Err(Error::WrongKey { missing: true, .. })));

    let error = record.update(&run, inputs("south"), Replace::Refuse).unwrap_err();
    assert!(
        matches!(&error, Error::NeedsReplacement { reason: ReplaceReason::Changed(paths), .. } if paths == &["zone"])
    );
    assert_eq!(error.urn(), Some(record.urn()));
    assert_lacks(&error, "--");

    record.set_options(crate::with!(Options::default(); protect: true));
    assert!(matches!(record.update(&run, inputs("south"), Replace::Allow), Err(Error::Protected { .. })));
    record.set_config(props! { "region": "south" }.into());
    assert!(matches!(record.read(&run), Err(Error::ConfigChanged { keys, .. }) if keys == ["region"]));

    world.follow("Read:exit=3");
    record.set_config(props! {}.into());
    let error = record.read(&run).unwrap_err();
    assert!(error.is_plugin_dead() && !error.is_uncertain(), "{error:?}");
    assert_eq!(error.urn(), Some(record.urn()));

    let error = Record::open(&host, world.path("no/r.json")).unwrap_err();
    assert_eq!(error.source().unwrap().downcast_ref::<io::Error>().unwrap().kind(), io::ErrorKind::NotFound);
}

fn a_timeout_before_the_change_is_certain(world: World) {
    world.put("a", json!({"name": "a"}));
    let found = {
        let (_host, run, provider) = world.provider();
        provider.import(&run, world.token, "a").unwrap().unwrap()
    };
    for stage in ["Read", "Check", "Diff"] {
        world.follow(&format!("{stage}:hang"));
        let (_host, run, provider) = world.provider();
        let error = provider.with_timeout(Duration::from_millis(200)).update(&run, &found, props! {}).unwrap_err();
        assert!(matches!(error, Error::Timeout { .. }) && !error.is_uncertain(), "{error:?}");
        assert_lacks(error, "effect is unknown");
    }
}

fn a_create_that_fails_once_its_provider_is_closed_is_uncertain(world: World) {
    world.follow("Created:say Created:await-cancels=1 Created:fail=3");
    let (_host, run, provider) = world.provider();
    let error = thread::scope(|scope| {
        let create = scope.spawn(|| provider.create(&run, world.token, props! { "name": "a" }));
        world.heard("in Created");
        provider.close();
        create.join().unwrap().unwrap_err()
    });
    assert!(error.is_uncertain(), "{error:?}");
}

#[test]
fn a_terraform_create_is_told_of_its_timeout_and_can_be_waited_for() {
    let world = World::new(Ecosystem::Terraform);
    // It answers only once it has been sent Stop twice, which is after its timeout.
    world.follow("Create:await-cancels=2");
    let (_host, run, provider) = world.provider();
    let plan = provider.plan(&run, world.token, None, props! { "name": "a" }).unwrap();
    let patient = provider.with_timeout(Duration::from_millis(100)).waiting_for_mutations();
    assert_eq!(patient.apply(&run, plan).unwrap().unwrap().id, "a");
    assert!(provider.create(&run, world.token, props! {}).unwrap_err().is_plugin_dead());
    assert!(!run.finish().is_stopped());
}

#[test]
fn a_terraform_create_that_passes_its_deadline_is_stopped_and_makes_nothing_later() {
    let world = World::new(Ecosystem::Terraform);
    world.follow("Create:hang");
    let (_host, run, provider) = world.provider();
    let plan = provider.plan(&run, world.token, None, props! { "name": "a" }).unwrap();
    let error = provider.with_timeout(Duration::from_secs(1)).apply(&run, plan).unwrap_err();
    assert!(matches!(error, Error::Timeout { .. }) && error.is_uncertain(), "{error:?}");
    dies(provider.info().pid.unwrap());
}

#[test]
fn a_terraform_replacement_that_an_option_forces_deletes_first() {
    let world = World::new(Ecosystem::Terraform);
    let (host, run, _provider) = world.provider();
    let mut target = world.target();
    target.options.replace_on_changes = vec!["size".parse().unwrap()];
    let mut record = Record::create(&host, &run, world.path("r.json"), target, props! { "name": "a" }).unwrap();
    record.update(&run, props! { "name": "a", "size": "big" }, Replace::Allow).unwrap();
    assert_eq!(world.mutations(), ["Create", "Delete", "Create"]);
}
