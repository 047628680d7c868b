//! `MockProvider` against the real providers whose schemas it follows.

use provhost::provider::schema::{Properties, PropertyType, Schema};
use provhost::record::{Records, Target};
use provhost::store::MemoryStore;
use provhost::testing::MockProvider;
use provhost::{Action, Config, Error, Host, Map, Value, props};

use super::servers::Postgres;
use super::workspace::{Workspace, library_config};
use crate::installed;
use crate::support::{Lab, assert_has};

/// Stands for a user's code: a reconciler of one resource, which notes down what it sees.
pub struct Reconciler<'a> {
    host: &'a Host,
    records: Records<'a>,
    target: Target,
    /// The outputs that it looks at.
    watched: &'a [&'a str],
    pub notes: Vec<String>,
}

impl<'a> Reconciler<'a> {
    pub fn new(host: &'a Host, target: Target, watched: &'a [&'a str]) -> Reconciler<'a> {
        Reconciler {
            host,
            records: Records::new(host, MemoryStore::new()).unwrap(),
            target,
            watched,
            notes: Vec::new(),
        }
    }

    /// Brings the resource to these inputs, or deletes it if there are none.
    pub fn reconcile(&mut self, inputs: Option<Map>) {
        let run = self.host.begin().unwrap();
        let mut record =
            self.records.open("it").or_else(|_| self.records.new_record("it", self.target.clone())).unwrap();
        let planned = match inputs {
            Some(inputs) => record.plan(&run, inputs),
            None => record.plan_delete(&run),
        };
        let plan = match planned {
            Ok(plan) => plan,
            Err(Error::Failed(failure)) => {
                return self.notes.push(format!("invalid, with {} problems", failure.properties.len()));
            }
            Err(other) => panic!("{other}"),
        };
        let drift: Vec<String> = plan.drift().iter().map(|change| change.path.to_string()).collect();
        let mut note = format!("{} gone={} drift={drift:?}", plan.action(), plan.is_gone());
        if plan.action() == Action::Update {
            for change in plan.changes() {
                note += &format!(" {}: {} -> {};", change.path, change.old, change.new);
            }
        }
        record.apply(&run, plan).unwrap();
        if let Some(resource) = record.resource() {
            for name in self.watched {
                note += &format!(" {name}={}", resource.outputs[*name]);
            }
        }
        self.notes.push(note);
    }

    /// Forgets the resource and imports it again.
    pub fn import_again(&mut self) {
        let record = self.records.open("it").unwrap();
        let id = record.resource().unwrap().id.clone();
        record.forget().unwrap();
        let record = self.records.import(&self.host.begin().unwrap(), "it", self.target.clone(), &id).unwrap();
        self.notes.push(format!("imported name={}", record.inputs()["name"]));
    }
}

/// Manages a database through its whole life. `drift` and `lose` change the server behind the reconciler's back.
fn manage_database(host: &Host, config: Config, drift: impl Fn(), lose: impl Fn()) -> Vec<String> {
    let target = Target::of("postgresql_database").unwrap().with_config(config);
    let mut user = Reconciler::new(host, target, &["id", "name", "connection_limit", "allow_connections", "encoding"]);
    let database = |limit: &str, encoding: &str| {
        Some(
            props! { "name": "orders", "connection_limit": limit, "encoding": encoding, "template": "template0", "lc_collate": "C", "lc_ctype": "C" },
        )
    };
    user.reconcile(Some(props! { "nmae": "orders", "connection_limit": "many" }));
    user.reconcile(database("5", "UTF8"));
    user.reconcile(database("5", "UTF8"));
    user.reconcile(database("9", "UTF8"));
    drift();
    user.reconcile(database("9", "UTF8"));
    user.reconcile(database("9", "LATIN1"));
    lose();
    user.reconcile(database("9", "LATIN1"));
    user.import_again();
    user.reconcile(None);
    user.notes
}

#[test]
fn the_same_code_sees_the_same_on_the_mock_and_on_postgresql() {
    let postgres = Postgres::start();
    let workspace = Workspace::new(&postgres);
    let lab = &workspace.lab;
    let real_host = lab.host();
    let real = manage_database(
        &real_host,
        library_config(&postgres),
        || postgres.execute("ALTER DATABASE orders CONNECTION LIMIT 1"),
        || postgres.execute("DROP DATABASE orders"),
    );
    assert_eq!(postgres.row("SELECT oid FROM pg_database WHERE datname = 'orders'"), None);

    const DATABASE: &str = "postgresql_database";
    let mock = MockProvider::new(Schema::from_json(&workspace.cli("schema tf:postgresql").succeeds().stdout).unwrap());
    mock.replace_on(DATABASE, ["encoding"]).unwrap();
    mock.set_defaults(DATABASE, props! { "allow_connections": true }).unwrap();
    mock.compute(DATABASE, |state| Ok(props! { "id": &state["name"] })).unwrap();
    // The real provider is still installed, and the configuration still leads to the real server.
    let mocked = manage_database(
        &lab.builder().provider("tf:postgresql", mock.factory()).build().unwrap(),
        library_config(&postgres),
        || {
            assert_eq!(postgres.row("SELECT oid FROM pg_database WHERE datname = 'orders'"), None);
            mock.change(DATABASE, "orders", props! { "connection_limit": 1 }).unwrap();
        },
        || mock.remove(DATABASE, "orders").unwrap(),
    );
    assert!(mock.resources().is_empty());
    assert_eq!(mocked, real);
    assert_has(real.join("\n"), &["3 problems", "connection_limit: 1 -> 9", "replace gone=false", "create gone=true"]);
}

/// Returns a value for every input that can be given, down to a few levels, and below that for the required ones.
fn sample_inputs(schema: &Schema, properties: &Properties, depth: usize) -> Map {
    let mut inputs = Map::new();
    for (name, property) in properties {
        if property.required || (depth < 3 && !property.read_only && name != "id") {
            let mut value = sample(schema, &property.kind, depth);
            if let (Some(block), Value::List(members)) = (property.block, &mut value) {
                members.resize(block.min_items.max(1), members[0].clone());
            }
            inputs.set(name, value);
        }
    }
    inputs
}

fn sample(schema: &Schema, kind: &PropertyType, depth: usize) -> Value {
    match kind {
        PropertyType::Bool => true.into(),
        PropertyType::Integer | PropertyType::Number => 7.into(),
        PropertyType::List(item) | PropertyType::Set(item) => [sample(schema, item, depth)].into(),
        PropertyType::Map(item) => props! { "key": sample(schema, item, depth) }.into(),
        PropertyType::Object(members) => sample_inputs(schema, members, depth + 1).into(),
        PropertyType::Named(token) => sample(schema, &schema.named_type(token).unwrap(), depth),
        _ => "sample".into(),
    }
}

/// Creates, plans again, imports and deletes a resource of each of these types, on a mock of the provider `spec`.
pub fn assert_each_type_converges<'a>(lab: &Lab, spec: &str, schema: &Schema, tokens: impl Iterator<Item = &'a str>) {
    let mock = MockProvider::new(schema.clone());
    let host = lab.builder().provider(spec, mock.factory()).build().unwrap();
    let run = host.begin().unwrap();
    let mut config = schema.config().unwrap().inputs.clone();
    config.retain(|_, property| property.required);
    let provider = host.provider(&run, spec, Config::from(sample_inputs(schema, &config, 0))).unwrap();
    for token in tokens {
        let definition = schema.resource(token).unwrap();
        for depth in [0, 3] {
            let inputs = sample_inputs(schema, &definition.inputs, depth);
            let made = provider.create(&run, token, inputs.clone()).unwrap_or_else(|error| panic!("{token}: {error}"));
            for (name, output) in &definition.outputs {
                let value = &made.outputs[name];
                assert!(!output.computed || !value.is_null(), "{token} has no {name}");
                assert!(!output.secret || value.is_null() || value.is_secret(), "{token} shows {name}");
            }
            let plan = provider.plan(&run, token, Some(&made), inputs).unwrap();
            assert!(!plan.has_changes() && plan.drift().is_empty(), "{plan}");
            let imported = provider.import(&run, token, &made.id).unwrap().unwrap();
            // A required write-only input cannot be inferred.
            assert!(imported.unverified.is_none() || !made.write_only.is_empty(), "{token}: {:?}", imported.unverified);
            provider.delete(&run, &made).unwrap();
        }
    }
    assert!(mock.resources().is_empty() && mock.take_calls().len() > 10);
}

#[test]
fn every_type_of_the_production_providers_converges_on_a_mock() {
    let lab = Lab::new();
    lab.link("plugins", installed("production-providers/plugins"));
    let host = lab.host();
    for spec in ["tf:postgresql", "tf:vault", "tf:kubernetes", "tf:helm"] {
        let schema = host.schema(&host.begin().unwrap(), spec).unwrap();
        assert_each_type_converges(&lab, spec, &schema, schema.resource_types());
    }
}
