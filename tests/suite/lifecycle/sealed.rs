//! Sealed resources, plans, diffs and configurations.
//!
//! The files in `sealed/` are never edited: a new format gets a new directory beside theirs.

use std::path::Path;

use base64::Engine;
use base64::prelude::BASE64_STANDARD as BASE64;
use provhost::provider::{Diff, Parameters};
use provhost::record::{Options, Record, Records, Replace};
use provhost::store::FileStore;
use provhost::{Action, Config, Error, Health, Host, Map, Plan, ProviderHandle, Resource, Run, Value, props};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::world::*;
use crate::support::*;

in_both_ecosystems!(
    a_records_plan_is_applied_once_by_another_host,
    a_handles_plan_is_applied_only_to_the_resource_that_it_was_made_from,
    a_sealed_plan_keeps_its_refusal,
    version_1_opens_and_its_plan_is_applied,
);

const KEY: &str = "0123456789abcdef0123456789abcdef";

fn inputs(zone: &str, size: &str) -> Map {
    props! { "name": "a", "zone": zone, "size": size, "token": Value::secret("hunter2") }
}

/// A new host with the key, its run, and the fake. The fake runs in `/`, which the frozen plans name.
fn connect(world: &World, config: Map) -> (Host, Run, ProviderHandle) {
    let host = world.builder().encryption_key(KEY).working_dir("/").build().unwrap();
    let run = host.begin().unwrap();
    let provider = host.provider(&run, world.target().provider, Config::from(config)).unwrap();
    (host, run, provider)
}

fn a_records_plan_is_applied_once_by_another_host(world: World) {
    let store = FileStore::open(world.path("state")).unwrap();
    let target = world.target().with_config(props! { "token": "swordfish" });
    let steps = [
        (Some(inputs("north", "small")), Action::Create),
        (Some(inputs("north", "big")), Action::Update),
        (Some(inputs("south", "big")), Action::Replace),
        (None, Action::Delete),
    ];
    for (inputs, action) in steps {
        let with_record = |use_record: &mut dyn FnMut(&Records, &Run, &mut Record)| {
            let host = world.host();
            let records = Records::new(&host, store.clone()).unwrap();
            let mut record = records.open("a").or_else(|_| records.new_record("a", target.clone())).unwrap();
            use_record(&records, &host.begin().unwrap(), &mut record);
        };
        let mut text = String::new();
        let mut shown = String::new();
        with_record(&mut |records, run, record| {
            let plan = match inputs.clone() {
                Some(inputs) => record.plan(run, inputs).unwrap(),
                None => record.plan_delete(run).unwrap(),
            };
            (text, shown) = (records.seal(&plan).unwrap(), plan.to_string());
        });
        assert_lacks(&text, "hunter2");
        assert_lacks(&text, "swordfish");
        with_record(&mut |records, run, record| {
            let plan: Plan = records.unseal(&text).unwrap();
            assert_eq!((plan.action(), plan.to_string()), (action, shown.clone()));
            record.apply(run, plan).unwrap();
        });
        with_record(&mut |records, run, record| {
            let again = record.apply(run, records.unseal(&text).unwrap());
            assert!(matches!(again, Err(Error::StalePlan { .. })), "{action}: {again:?}");
        });
    }
    assert_eq!(world.mutations(), ["Create", "Update", "Delete", "Create", "Delete"]);
}

fn a_handles_plan_is_applied_only_to_the_resource_that_it_was_made_from(world: World) {
    let (host, run, provider) = connect(&world, Map::new());
    let small = provider.create(&run, world.token, inputs("north", "small")).unwrap();
    let plan = provider.plan(&run, world.token, Some(&small), inputs("north", "big")).unwrap();
    let [plan, small] = [host.seal(&plan).unwrap(), host.seal(&small).unwrap()];

    let (host, run, elsewhere) = connect(&world, props! { "region": "away" });
    let small: Resource = host.unseal(&small).unwrap();
    let plan = || host.unseal::<Plan>(&plan).unwrap();
    assert!(matches!(elsewhere.apply_to(&run, Some(&small), plan()), Err(Error::StalePlan { .. })));

    let (_host, run, provider) = connect(&world, Map::new());
    assert_has(provider.apply(&run, plan()).unwrap_err(), &["apply_to"]);
    let big = provider.apply_to(&run, Some(&small), plan()).unwrap();
    assert_eq!(world.cloud()["a"]["size"], "big");
    for stored in [big.as_ref(), None] {
        assert!(matches!(provider.apply_to(&run, stored, plan()), Err(Error::StalePlan { .. })));
    }
    assert_eq!(world.mutations(), ["Create", "Update"]);
}

fn a_sealed_plan_keeps_its_refusal(world: World) {
    let host = world.host();
    let run = host.begin().unwrap();
    let records = Records::new(&host, FileStore::open(world.path("state")).unwrap()).unwrap();
    let mut options = Options::default();
    options.protect = true;
    let mut record = records.new_record("a", world.target().with_options(options)).unwrap();
    record.update(&run, inputs("north", "small"), Replace::Refuse).unwrap();
    let text = records.seal(&record.plan_delete(&run).unwrap()).unwrap();
    assert!(matches!(record.apply(&run, records.unseal(&text).unwrap()), Err(Error::Protected { .. })));
}

#[test]
fn a_write_only_input_is_left_out_of_a_plan_and_has_to_be_given_again() {
    let world = World::new(Ecosystem::Terraform);
    let (_host, run, provider) = connect(&world, Map::new());
    let mut stored = None;
    for (zone, size) in [("north", "small"), ("north", "big"), ("south", "big")] {
        let rule = props! { "port": 80, "key": "open-sesame" };
        let inputs = props! { "name": "a", "zone": zone, "size": size, "password": "open-sesame", "rule": rule };
        let plan = provider.plan(&run, world.token, stored.as_ref(), inputs.clone()).unwrap();
        // Nothing is encrypted here, so this is everything that a sealed plan holds.
        let json = serde_json::to_value(&plan).unwrap();
        assert_lacks(&json, "open-sesame");
        for token in ["change_token", "delete_token"] {
            let bytes = BASE64.decode(json["value"][token].as_str().unwrap()).unwrap();
            assert_lacks(String::from_utf8_lossy(&bytes), "open-sesame");
        }
        let restore = || Plan::deserialize(&json).unwrap();
        let error = provider.apply_to(&run, stored.as_ref(), restore()).unwrap_err();
        assert!(matches!(&error, Error::MissingWriteOnly { paths, .. } if paths.len() == 2), "{error}");

        let mut plan = restore();
        assert_has(plan.set_write_only(&props! { "password": "x" }).unwrap_err(), &[": rule.key"]);
        let mut given_again = inputs;
        given_again.set("size", "not what was planned");
        plan.set_write_only(&given_again).unwrap();
        stored = provider.apply_to(&run, stored.as_ref(), plan).unwrap();
        let rule = json!([{"port": 80, "key": "open-sesame"}]);
        assert_eq!(
            world.cloud()["a"],
            json!({"name": "a", "zone": zone, "size": size, "password": "open-sesame", "rule": rule})
        );
    }

    let inputs = props! { "name": "a", "zone": "south", "password": "open-sesame", "rule": Value::Null };
    let mut json =
        serde_json::to_value(provider.plan(&run, world.token, stored.as_ref(), inputs.clone()).unwrap()).unwrap();
    // This stands for a provider whose first plan differed from its second.
    json["value"]["after"]["outputs"]["limit"] = 7.into();
    world.write("journal", "");
    let mut plan = Plan::deserialize(json).unwrap();
    plan.set_write_only(&inputs).unwrap();
    assert_has(provider.apply_to(&run, stored.as_ref(), plan).unwrap_err(), &["plans another change"]);
    assert_eq!(world.mutations(), NONE);
}

#[test]
fn sealing_needs_a_key_and_its_errors_show_no_secret() {
    let lab = Lab::new();
    let keyless = lab.host();
    assert!(matches!(keyless.require_key(), Err(Error::NoKey)));
    assert!(matches!(keyless.seal(&Diff::unchanged()), Err(Error::NoKey)));

    let host = lab.builder().encryption_key(KEY).build().unwrap();
    let text = host.seal(&Config::from(props! { "token": "hunter2" })).unwrap();
    assert_lacks(&text, "hunter2");
    assert!(matches!(keyless.unseal::<Config>(&text), Err(Error::WrongKey { missing: true, .. })));
    assert_has(host.unseal::<Resource>(&text).unwrap_err(), &["does not hold a", "Resource"]);
    assert_has(
        host.unseal::<Config>(&text.replace("\"version\": 1", "\"version\": 2")).unwrap_err(),
        &["newer provhost"],
    );
    assert_has(host.unseal::<Config>(&text.replace("v1:", "v1:AAAA")).unwrap_err(), &["damaged"]);
    for broken in ["", "null", "{}", "[1]", &text[..text.len() / 2]] {
        assert!(matches!(host.unseal::<Config>(broken), Err(Error::File { .. })), "{broken}");
    }
}

/// What a service might keep in one column.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Tenant {
    resource: Resource,
    config: Config,
    diff: Diff,
}

fn frozen(name: &str) -> String {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/suite/lifecycle/sealed/v1/{name}.json"));
    std::fs::read_to_string(path).unwrap()
}

#[test]
fn version_1_of_a_resource_a_configuration_and_a_diff_opens() {
    let outputs = props! { "size": 5, "token": Value::secret("hunter2") };
    let mut resource = Resource::new("fake_thing", "id-hunter2", outputs).with_inputs(inputs("north", "small"));
    resource.private = b"private".into();
    resource.secret_id = true;
    resource.health = Health::Tainted;
    resource.write_only = vec!["rule[0].key".parse().unwrap()];
    resource.unverified = Some(Vec::new());
    let config = Config::from(props! { "token": "hunter2" }).with_parameters(Parameters::Args(vec!["hunter2".into()]));
    let tenant = Tenant { resource, config, diff: Diff::replace(["zone"]).deleting_first() };

    let lab = Lab::new();
    let host = lab.builder().encryption_key(KEY).build().unwrap();
    for text in [frozen("tenant"), host.seal(&tenant).unwrap()] {
        assert_lacks(&text, "hunter2");
        assert_lacks(&text, &BASE64.encode("private"));
        assert_eq!(host.unseal::<Tenant>(&text).unwrap(), tenant);
    }
}

fn version_1_opens_and_its_plan_is_applied(world: World) {
    let ecosystem = if world.is_terraform() { "terraform" } else { "pulumi" };
    let (host, run, provider) = connect(&world, Map::new());
    let old = provider.create(&run, world.token, inputs("north", "small")).unwrap();
    world.put("a", json!({"name": "a", "zone": "north", "size": "drifted", "token": "hunter2"}));
    let text = frozen(&format!("{ecosystem}-plan"));
    let plan: Plan = host.unseal(&text).unwrap();
    assert_has(&plan, &[r#"zone: "north" -> "south"  (forces replacement)"#]);
    assert_eq!(plan.drift()[0].new, "drifted".into());
    provider.apply_to(&run, Some(&old), plan).unwrap();
    assert_eq!(world.cloud()["a"], json!({"name": "a", "zone": "south", "size": "big", "token": "hunter2"}));
}
