//! A store of the user's own, in a real PostgreSQL table, and sealed plans on real providers.

use std::sync::{Arc, Barrier};
use std::thread;

use provhost::record::{Record, Records, Target};
use provhost::store::{Entry, Revision, Store};
use provhost::testing::check_store;
use provhost::{Error, Host, Map, Plan, Result, Value, props};
use serde_json::json;

use super::servers::{Postgres, Vault};
use super::workspace::{Workspace, library_config};
use crate::support::{Lab, assert_lacks};

/// The store that `docs/stores.md` describes. Each call is one statement, which `psql` sends.
#[derive(Clone)]
struct TableStore(Arc<Postgres>);

impl TableStore {
    fn create() -> TableStore {
        let postgres = Postgres::start();
        postgres.execute("CREATE TABLE records (name text PRIMARY KEY, body text NOT NULL, revision bigserial)");
        TableStore(Arc::new(postgres))
    }

    fn select(&self, condition: &str) -> Vec<Entry> {
        let query = format!("SELECT coalesce(json_agg(records), '[]') AS rows FROM records WHERE {condition}");
        let found = self.0.row(&query).unwrap();
        let entry = |row: &serde_json::Value| {
            Entry::new(row["name"].as_str().unwrap(), row["body"].as_str().unwrap(), Revision::new(&row["revision"]))
        };
        found["rows"].as_array().unwrap().iter().map(entry).collect()
    }

    /// Runs a write. It is a conflict if that touches no row.
    fn write(&self, name: &str, statement: &str) -> Result<Revision> {
        match self.0.output(&format!("{statement} RETURNING revision")).trim() {
            "" => Err(Error::conflict(name)),
            revision => Ok(Revision::new(revision)),
        }
    }
}

impl Store for TableStore {
    fn load(&self, name: &str) -> Result<Option<Entry>> {
        Ok(self.select(&format!("name = '{name}'")).pop())
    }

    fn save(&self, name: &str, text: &str, replaces: Option<&Revision>) -> Result<Revision> {
        let text = text.replace('\'', "''");
        let statement = match replaces {
            None => format!("INSERT INTO records (name, body) VALUES ('{name}', '{text}') ON CONFLICT DO NOTHING"),
            Some(old) => format!(
                "UPDATE records SET body = '{text}', revision = DEFAULT WHERE name = '{name}' AND revision = {old}"
            ),
        };
        self.write(name, &statement)
    }

    fn remove(&self, name: &str, revision: &Revision) -> Result<()> {
        self.write(name, &format!("DELETE FROM records WHERE name = '{name}' AND revision = {revision}")).map(drop)
    }

    fn list(&self, prefix: &str) -> Result<Vec<String>> {
        Ok(self.load_all(prefix)?.into_iter().map(|entry| entry.name).collect())
    }

    fn load_all(&self, prefix: &str) -> Result<Vec<Entry>> {
        Ok(self.select(&format!("starts_with(name, '{prefix}')")))
    }
}

fn keyed_host(lab: &Lab) -> Host {
    lab.builder().encryption_key("0123456789abcdef0123456789abcdef").build().unwrap()
}

#[test]
fn a_store_in_a_postgresql_table_conforms() {
    let store = TableStore::create();
    check_store(|| Ok(store.clone())).unwrap().assert_passed();
    assert!(store.list("").unwrap().is_empty());
}

#[test]
fn of_several_hosts_with_one_sealed_plan_only_one_applies_it() {
    let store = TableStore::create();
    let postgres = &*store.0;
    let lab = Workspace::new(postgres).lab;
    let target = Target::of("postgresql_role").unwrap().with_config(library_config(postgres));
    let role =
        |limit: i32| props! { "name": "acme", "password": Value::secret("role-password"), "connection_limit": limit };
    let live_limit = || postgres.row("SELECT rolconnlimit FROM pg_roles WHERE rolname = 'acme'");

    for (inputs, expected) in [(Some(role(5)), Some(5)), (Some(role(9)), Some(9)), (None::<Map>, None)] {
        let sealed = with_records(&lab, &store, |host, records| {
            let run = host.begin().unwrap();
            let plan = match inputs {
                Some(inputs) => open(records, &target).plan(&run, inputs),
                None => open(records, &target).plan_delete(&run),
            };
            host.seal(&plan.unwrap()).unwrap()
        });
        let all_have_opened = Barrier::new(3);
        let apply = || {
            with_records(&lab, &store, |host, records| {
                let mut record = open(records, &target);
                all_have_opened.wait();
                record.apply(&host.begin()?, host.unseal(&sealed)?)
            })
        };
        let results = thread::scope(|scope| [(); 3].map(|()| scope.spawn(apply)).map(|host| host.join().unwrap()));
        let conflicts = results.iter().filter(|result| matches!(result, Err(Error::Conflict { .. }))).count();
        assert!(conflicts == 2 && results.iter().any(Result::is_ok), "{results:?}");
        assert_eq!(live_limit(), expected.map(|limit| json!({"rolconnlimit": limit})));

        let late = with_records(&lab, &store, |host, records| {
            open(records, &target).apply(&host.begin()?, host.unseal(&sealed)?)
        });
        assert!(matches!(late, Err(Error::StalePlan { .. })), "{late:?}");
        let rows = store.load_all("").unwrap();
        assert_eq!(rows.len(), expected.iter().count());
        for text in rows.iter().map(|entry| &entry.text).chain([&sealed]) {
            assert_lacks(text, "role-password");
            assert_lacks(text, "password-of-the-tests");
        }
    }
}

fn open<'a>(records: &Records<'a>, target: &Target) -> Record<'a> {
    match records.open("acme/role") {
        Err(Error::NoRecord { .. }) => records.new_record("acme/role", target.clone()).unwrap(),
        opened => opened.unwrap(),
    }
}

/// Runs `work` on a host of its own.
fn with_records<T>(lab: &Lab, store: &TableStore, work: impl FnOnce(&Host, &Records<'_>) -> T) -> T {
    let host = keyed_host(lab);
    work(&host, &Records::new(&host, store.clone()).unwrap())
}

#[test]
fn a_sealed_plan_sends_the_write_only_input_that_it_is_given_again() {
    let vault = Vault::start();
    let lab = Workspace::new(&vault).lab;
    let mut stored = None;
    for (version, password) in [(1, "first-password"), (2, "second-password")] {
        let data = json!({"password": password});
        let inputs = props! { "mount": "secret", "name": "login", "data_json_wo": data.to_string(), "data_json_wo_version": version };
        let planner = keyed_host(&lab);
        let run = planner.begin().unwrap();
        let provider = planner.provider(&run, "tf:vault", library_config(&vault)).unwrap();
        let plan = provider.plan(&run, "vault_kv_secret_v2", stored.as_ref(), inputs.clone()).unwrap();
        assert_lacks(serde_json::to_string(&plan).unwrap(), password);
        let sealed = planner.seal(&plan).unwrap();
        planner.close().unwrap();

        let host = keyed_host(&lab);
        let run = host.begin().unwrap();
        let provider = host.provider(&run, "tf:vault", library_config(&vault)).unwrap();
        let mut plan: Plan = host.unseal(&sealed).unwrap();
        assert!(matches!(plan.require_applicable(), Err(Error::MissingWriteOnly { .. })));
        plan.set_write_only(&inputs).unwrap();
        stored = provider.apply_to(&run, stored.as_ref(), plan).unwrap();
        assert_eq!(vault.read("secret/data/login").unwrap()["data"], data);
    }
}
