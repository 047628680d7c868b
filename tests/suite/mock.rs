//! `MockProvider`, on a small schema of each ecosystem. The interop tests compare it with real providers.

use std::thread;
use std::time::Duration;

use provhost::provider::schema::Schema;
use provhost::record::{Pending, Records, Replace, Target};
use provhost::store::MemoryStore;
use provhost::testing::{MockProvider, Operation};
use provhost::{Action, Config, Error, Health, Host, Map, ProviderHandle, Run, Value, props};
use serde_json::json;

use crate::support::*;

/// A mock, a host on which it is registered, a run and a handle.
struct Rig {
    mock: MockProvider,
    /// The type of resource.
    disk: &'static str,
    /// A data source, or a function that is like one.
    look_up: &'static str,
    provider: ProviderHandle,
    run: Run,
    host: Host,
    _lab: Lab,
}

impl Rig {
    fn new(name: &str, disk: &'static str, look_up: &'static str, schema: serde_json::Value) -> Rig {
        let mock = MockProvider::new(Schema::from_json(schema.to_string()).unwrap());
        let lab = Lab::new();
        let host = lab.builder().provider(name, mock.factory()).build().unwrap();
        let run = host.begin().unwrap();
        let provider = host.provider(&run, name, Config::from(props! { "region": "north" })).unwrap();
        Rig { mock, disk, look_up, provider, run, host, _lab: lab }
    }

    fn terraform() -> Rig {
        let optional = |kind: &str| json!({"type": kind, "optional": true});
        let computed = json!({"type": "string", "computed": true});
        let secret = json!({"type": "string", "computed": true, "sensitive": true});
        let name = json!({"type": "string", "required": true});
        let rule = json!({"attributes": {"port": optional("number"), "note": optional("string"), "arn": computed}});
        let disk = json!({
            "attributes": {
                "id": computed, "name": name, "zone": optional("string"), "size": optional("number"),
                "url": computed, "key": secret, "password": {"type": "string", "optional": true, "write_only": true},
            },
            "block_types": {"rules": {"nesting_mode": "list", "block": rule}},
        });
        let schema = json!({
            "provider": {"block": {"attributes": {"region": optional("string")}}},
            "resource_schemas": {"acme_disk": {"block": disk}},
            "data_source_schemas": {"acme_disk": {"block": {"attributes": {"name": name, "url": computed, "key": secret}}}},
            "functions": {"upper": {"parameters": [{"name": "text", "type": "string"}], "return_type": "string"}},
        });
        let rig = Rig::new("tf:acme", "acme_disk", "data.acme_disk", schema);
        rig.mock.replace_on(rig.disk, ["zone", "rules[*].port"]).unwrap();
        rig
    }

    fn pulumi() -> Rig {
        let text = json!({"type": "string"});
        let secret = json!({"type": "string", "secret": true});
        let inputs = json!({
            "name": text, "zone": {"type": "string", "willReplaceOnChanges": true}, "size": {"type": "integer"},
            "rules": {"type": "array", "items": {"$ref": "#/types/acme:index/Rule:Rule"}},
            "tier": {"$ref": "#/types/acme:index/Tier:Tier", "default": "cold"},
        });
        let mut outputs = inputs.clone();
        outputs["url"] = text.clone();
        outputs["key"] = secret.clone();
        let rule = json!({"port": {"type": "integer", "willReplaceOnChanges": true}, "note": text});
        let schema = json!({
            "name": "acme",
            "config": {"variables": {"region": text}},
            "resources": {"acme:index/disk:Disk": {"inputProperties": inputs, "requiredInputs": ["name"], "properties": outputs}},
            "functions": {"acme:index/getDisk:getDisk": {
                "inputs": {"properties": {"name": text}, "required": ["name"]},
                "outputs": {"properties": {"name": text, "url": text, "key": secret}},
            }},
            "types": {
                "acme:index/Rule:Rule": {"type": "object", "properties": rule},
                "acme:index/Tier:Tier": {"type": "string", "enum": [{"value": "hot"}, {"value": "cold"}]},
            },
        });
        Rig::new("acme", "acme:index:Disk", "acme:index:getDisk", schema)
    }

    fn both() -> [Rig; 2] {
        [Rig::terraform(), Rig::pulumi()]
    }

    fn mutations(&self) -> Vec<Operation> {
        let operations = self.mock.take_calls().into_iter().map(|call| call.operation);
        operations.filter(|each| matches!(each, Operation::Create | Operation::Update | Operation::Delete)).collect()
    }
}

#[test]
fn it_validates_inputs_and_configuration() {
    for Rig { mock, disk, provider, run, host, .. } in &Rig::both() {
        let inputs = props! { "siez": 1, "size": "big", "url": "x", "rules": [props! { "port": true }] };
        let Error::Failed(failure) = provider.create(run, *disk, inputs).unwrap_err() else { panic!() };
        let mut paths: Vec<&str> = failure.properties.iter().map(|problem| problem.path.as_str()).collect();
        paths.sort();
        assert_eq!(paths, ["name", "rules[0].port", "siez", "size", "url"]);
        assert!(mock.resources().is_empty());

        let spec = Target::of(*disk).unwrap().provider;
        assert_has(host.provider(run, spec, Config::from(props! { "regoin": "x" })).unwrap_err(), &["did you mean"]);
        assert_has(mock.replace_on(disk, ["zoen"]).unwrap_err(), &["no input zoen; did you mean \"zone\""]);
        assert_has(mock.change(disk, "nothing", Map::new()).unwrap_err(), &["the mock has no"]);
        assert_has(mock.get("acme_dusk", "a").unwrap_err(), &["has no resource type"]);
    }
    let Rig { disk, provider, run, .. } = &Rig::pulumi();
    let error = provider.create(run, *disk, props! { "name": "a", "size": 1.5, "tier": "warm" }).unwrap_err();
    assert_has(error, &["size: must be an integer", "tier: must be one of hot, cold"]);
    assert_eq!(provider.create(run, *disk, props! { "name": "a" }).unwrap().outputs["tier"], "cold".into());
}

#[test]
fn it_computes_outputs_once_and_plans_each_action() {
    for rig in &Rig::both() {
        let Rig { mock, disk, provider, run, .. } = rig;
        let inputs = |zone: &str, port: i32, note: &str| {
            props! { "name": "a", "size": "10", "zone": zone, "rules": [props! { "port": port, "note": note }] }
        };
        assert_eq!(
            provider.preview_create(run, *disk, inputs("north", 80, "web")).unwrap().outputs["url"],
            Value::Unknown
        );
        let mut stored = provider.create(run, *disk, inputs("north", 80, "web")).unwrap();
        assert_eq!((&stored.outputs["size"], &stored.outputs["url"]), (&10.into(), &"mock-url-1".into()));
        assert_eq!(stored.outputs["key"], Value::secret("mock-key-1"));

        let steps = [
            (inputs("north", 80, "web"), Action::None),
            (inputs("north", 80, "site"), Action::Update),
            (inputs("north", 443, "site"), Action::Replace),
            (inputs("south", 443, "site"), Action::Replace),
            (props! { "name": "a", "zone": "south" }, Action::Replace),
        ];
        for (inputs, action) in steps {
            let plan = provider.plan(run, *disk, Some(&stored), inputs.clone()).unwrap();
            assert_eq!(plan.action(), action, "{disk}: {plan}");
            let new = provider.apply(run, plan).unwrap().unwrap();
            let is_same = new.id == stored.id && new.outputs["key"] == stored.outputs["key"];
            assert_eq!(is_same, action != Action::Replace);
            assert!(!provider.plan(run, *disk, Some(&new), inputs).unwrap().has_changes());
            assert_eq!(mock.resources().iter().map(|each| &each.outputs).collect::<Vec<_>>(), [&new.outputs]);
            stored = new;
        }
        provider.delete(run, &stored).unwrap();
        assert!(mock.resources().is_empty());
        assert_eq!(rig.mutations().len(), 9);
    }
}

#[test]
fn a_test_supplies_what_the_schema_does_not_say() {
    for Rig { mock, disk, provider, run, .. } in &Rig::both() {
        mock.set_defaults(disk, props! { "size": 8 }).unwrap();
        let compute = |state: &Map| Ok(props! { "id": &state["name"], "url": format!("disk://{}", state["size"]) });
        mock.compute(disk, compute).unwrap();
        let small = provider.create(run, *disk, props! { "name": "a" }).unwrap();
        assert_eq!((small.id.as_str(), &small.outputs["url"]), ("a", &"disk://8".into()));
        assert!(!provider.plan(run, *disk, Some(&small), props! { "name": "a" }).unwrap().has_changes());
        assert_has(provider.create(run, *disk, props! { "name": "a" }).unwrap_err(), &["a already exists"]);
        let big = provider.update(run, &small, props! { "name": "a", "size": 9 }).unwrap();
        assert_eq!(big.outputs["url"], "disk://9".into());
    }
}

#[test]
fn it_drifts_loses_resources_and_imports() {
    for Rig { mock, disk, provider, run, .. } in &Rig::both() {
        let inputs = props! { "name": "a", "size": 1, "rules": [props! { "port": 80 }] };
        let id = mock.insert(disk, inputs.clone()).unwrap().id;
        assert_eq!(provider.import(run, *disk, "nothing").unwrap(), None);
        let imported = provider.import(run, *disk, &id).unwrap().unwrap();
        assert_eq!((&imported.inputs["size"], &imported.unverified), (&1.into(), &None));

        mock.change(disk, &id, props! { "size": 2 }).unwrap();
        let plan = provider.plan(run, *disk, Some(&imported), inputs.clone()).unwrap();
        assert_has(&plan, &["size: 1 -> 2", "size: 2 -> 1"]);
        let corrected = provider.apply(run, plan).unwrap().unwrap();
        assert_eq!(mock.get(disk, &id).unwrap().unwrap().outputs["size"], 1.into());

        mock.remove(disk, &id).unwrap();
        let plan = provider.plan(run, *disk, Some(&corrected), inputs).unwrap();
        assert!(plan.is_gone() && plan.action() == Action::Create);
    }
}

#[test]
fn a_write_only_input_reaches_the_cloud_and_no_state() {
    let Rig { mock, disk, provider, run, .. } = &Rig::terraform();
    let made = provider.create(run, *disk, props! { "name": "a", "password": "hunter2" }).unwrap();
    assert_lacks(serde_json::to_string(&made).unwrap(), "hunter2");
    assert_eq!(mock.resources()[0].inputs["password"], Value::secret("hunter2"));
    let imported = provider.import(run, *disk, &made.id).unwrap().unwrap();
    assert_lacks(serde_json::to_string(&imported).unwrap(), "hunter2");
    let error = provider.update(run, &made, props! { "name": "b" }).unwrap_err();
    assert!(matches!(error, Error::MissingWriteOnly { .. }), "{error}");
}

#[test]
fn it_fails_the_calls_that_it_is_told_to() {
    for Rig { mock, disk, provider, run, .. } in &Rig::both() {
        let create = |name: &str| provider.create(run, *disk, props! { "name": name });
        mock.next(Operation::Create).when(|call| call.inputs["name"] == "b".into()).times(2).fail("over quota");
        assert_eq!(["a", "b", "b", "b"].map(|name| create(name).is_ok()), [true, false, false, true]);
        assert_eq!(mock.resources().len(), 2);

        mock.every(Operation::Plan).fail_with(Error::property("name", "is taken"));
        for _ in 0..2 {
            assert_has(create("c").unwrap_err(), &["name: is taken"]);
        }
        mock.clear_faults();
        create("c").unwrap();
    }
}

#[test]
fn a_record_sees_partial_state_and_lost_answers_as_it_would_from_a_real_provider() {
    for (rig, health) in [(Rig::terraform(), Health::Tainted), (Rig::pulumi(), Health::Incomplete)] {
        let Rig { mock, disk, run, host, .. } = &rig;
        let records = Records::new(host, MemoryStore::new()).unwrap();
        let create = |name: &str| records.create(run, name, Target::of(*disk).unwrap(), props! { "name": name });

        mock.next(Operation::Create).fail_partly("it did not become ready");
        assert_has(create("a").unwrap_err(), &["it did not become ready"]);
        assert_eq!(records.load("a").unwrap().resource.unwrap().health, health);
        records.open("a").unwrap().update(run, props! { "name": "a" }, Replace::Allow).unwrap();
        assert_eq!(records.load("a").unwrap().resource.unwrap().health, Health::Sound);
        assert_eq!(mock.resources().len(), 1);

        mock.next(Operation::Create).lose_answer();
        assert!(create("b").unwrap_err().is_uncertain());
        assert!(matches!(records.load("b").unwrap().pending, Some(Pending::Create { .. })));
        assert!(matches!(create("b"), Err(Error::Pending { .. })));
        assert_eq!(mock.resources().len(), 2);
    }
}

#[test]
fn a_stalled_call_waits_for_its_release_its_deadline_or_a_stop() {
    for Rig { mock, disk, provider, run, .. } in &Rig::both() {
        let create = || provider.create(run, *disk, props! { "name": "a" });
        let made = thread::scope(|scope| {
            let stall = mock.next(Operation::Create).stall();
            let creating = scope.spawn(create);
            assert_eq!(stall.wait().inputs["name"], "a".into());
            assert!(mock.resources().is_empty());
            stall.release();
            creating.join().unwrap().unwrap()
        });

        let stall = mock.every(Operation::Read).stall();
        let error = provider.with_timeout(Duration::from_millis(1)).read(run, &made).unwrap_err();
        assert!(matches!(error, Error::Timeout { .. }), "{error}");
        drop(stall);
        assert!(provider.read(run, &made).unwrap().is_some());

        thread::scope(|scope| {
            let stall = mock.next(Operation::Create).stall();
            let creating = scope.spawn(create);
            stall.wait();
            run.stopper().stop();
            assert!(matches!(creating.join().unwrap(), Err(Error::Stopped)));
        });
        assert_eq!(mock.resources().len(), 1);
    }
}

#[test]
fn functions_and_data_sources_give_the_answers_of_the_test() {
    for Rig { mock, look_up, provider, run, .. } in &Rig::both() {
        assert_has(provider.invoke(run, look_up, props! { "name": "a" }).unwrap_err(), &["has no answer"]);
        mock.answer(look_up, |args| Ok(props! { "url": format!("disk://{}", args["name"]) })).unwrap();
        assert_has(provider.invoke(run, look_up, Map::new()).unwrap_err(), &["name: is required"]);
        let found = provider.invoke(run, look_up, props! { "name": "a" }).unwrap();
        assert_eq!(found, props! { "name": "a", "url": "disk://a", "key": Value::secret("mock-key-1") });

        mock.answer(look_up, |_| Ok(props! { "uri": "x" })).unwrap();
        assert_has(provider.invoke(run, look_up, props! { "name": "a" }).unwrap_err(), &["no output uri"]);
    }
    let Rig { mock, provider, run, .. } = &Rig::terraform();
    mock.answer("upper", |args| Ok(props! { "result": args["text"].expose().to_string().to_uppercase() })).unwrap();
    let upper = |text: Value| provider.invoke(run, "provider::acme::upper", props! { "text": text }).unwrap();
    assert_eq!(upper("a".into()), props! { "result": "A" });
    assert_eq!(upper(Value::secret("hunter2")), props! { "result": Value::secret("HUNTER2") });
    assert_has(mock.answer("uper", |_| Ok(Map::new())).unwrap_err(), &["did you mean \"upper\""]);
}
