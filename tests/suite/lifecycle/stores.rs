//! Records in a store: keys, paths, conflicts and writes that fail.

use std::collections::VecDeque;
use std::sync::{Arc, Barrier};
use std::{fs, thread};

use parking_lot::Mutex;
use provhost::record::{self, Record, Records, Replace};
use provhost::store::{Entry, FileStore, MemoryStore, Revision, Store};
use provhost::{Error, Host, Map, Result, Value, props};

use super::world::*;
use crate::support::*;

in_both_ecosystems!(
    a_resource_lives_its_whole_life_in_a_store,
    a_file_store_holds_the_records_that_the_command_uses,
    of_two_hosts_only_one_creates_the_resource,
    a_record_that_someone_else_has_changed_sends_nothing,
    a_conflict_after_a_create_loses_no_resource,
    a_write_that_failed_can_be_tried_again,
);

const KEY: &str = "0123456789abcdef0123456789abcdef";

fn inputs(size: &str) -> Map {
    props! { "name": "a", "size": size, "token": Value::secret("hunter2") }
}

fn keyed_host(world: &World) -> Host {
    world.builder().encryption_key(KEY).build().unwrap()
}

/// A store like a database's: it has no lock, directory or key. Its next writes go wrong as `mishaps` says.
#[derive(Default)]
struct Database {
    entries: MemoryStore,
    mishaps: Mutex<VecDeque<Mishap>>,
}

#[derive(Clone, Copy, Debug)]
enum Mishap {
    None,
    Down,
    AnswerLost,
    Panic,
    /// Someone else removes the entry just before the write.
    Removed,
}

impl Database {
    fn write<T>(&self, name: &str, write: impl FnOnce() -> Result<T>) -> Result<T> {
        let mishap = self.mishaps.lock().pop_front();
        match mishap.unwrap_or(Mishap::None) {
            Mishap::None => write(),
            Mishap::Down => Err(Error::store("connection refused")),
            Mishap::AnswerLost => write().and(Err(Error::store("connection reset"))),
            Mishap::Panic => panic!("a bug in the store"),
            Mishap::Removed => {
                self.entries.remove(name, &self.load(name)?.unwrap().revision)?;
                write()
            }
        }
    }
}

impl Store for Database {
    fn load(&self, name: &str) -> Result<Option<Entry>> {
        self.entries.load(name)
    }

    fn save(&self, name: &str, text: &str, replaces: Option<&Revision>) -> Result<Revision> {
        self.write(name, || self.entries.save(name, text, replaces))
    }

    fn remove(&self, name: &str, revision: &Revision) -> Result<()> {
        self.write(name, || self.entries.remove(name, revision))
    }

    fn list(&self, prefix: &str) -> Result<Vec<String>> {
        self.entries.list(prefix)
    }
}

fn a_resource_lives_its_whole_life_in_a_store(world: World) {
    let store = MemoryStore::new();
    let host = world.host();
    let run = host.begin().unwrap();
    let records = Records::new(&host, store.clone()).unwrap();
    let record = records.create(&run, "acme/a", world.target(), inputs("small")).unwrap();
    assert!(matches!(records.open("acme/a"), Err(Error::Locked { .. })));
    assert_eq!(records.load("acme/a").unwrap().inputs, inputs("small"));
    assert_lacks(store.load("acme/a").unwrap().unwrap().text, "hunter2");
    assert!(!world.path(".provhost").exists());
    drop(record);
    assert!(matches!(records.new_record("acme/a", world.target()), Err(Error::RecordExists { .. })));
    assert!(matches!(records.open("acme/b"), Err(Error::NoRecord { .. })));
    assert!(matches!(records.open("acme b"), Err(Error::Invalid(_))));

    let mut record = records.open_all("acme/").unwrap().remove("acme/a").unwrap();
    let run = &run;
    thread::scope(|scope| {
        scope.spawn(move || {
            record.update(run, inputs("big"), Replace::Refuse).unwrap();
            record.forget().unwrap();
        });
    });
    assert_eq!(world.cloud()["a"]["size"], "big");
    records.import(run, "other/a", world.target(), "a").unwrap().delete(run).unwrap();
    assert_eq!(world.mutations(), ["Create", "Update", "Delete"]);
    assert_eq!(records.list("").unwrap(), NONE);
}

fn a_file_store_holds_the_records_that_the_command_uses(world: World) {
    let host = world.host();
    let run = host.begin().unwrap();
    let records = Records::new(&host, FileStore::open(world.path("state")).unwrap()).unwrap();
    let record = records.create(&run, "acme/a", world.target(), inputs("small")).unwrap();
    world
        .spawn("update size=big --state state/acme+a.json")
        .finish()
        .fails(1, &["another command or thread is using it"]);
    drop(record);
    assert_eq!(world.stored("state/acme+a.json")["provider"]["working_dir"], "..");
    assert_lacks(world.read("state/acme+a.json"), "hunter2");
    assert!(world.path("state/.provhost/key").exists());

    world.spawn("update size=big --state state/acme+a.json").finish().succeeds();
    let by_path = Record::open(&host, world.path("state/acme+a.json")).unwrap();
    assert!(matches!(records.open("acme/a"), Err(Error::Locked { .. })));
    drop(by_path);
    let record = records.open("acme/a").unwrap();
    assert_eq!(*record.inputs(), inputs("big"));
    record.delete(&run).unwrap();
    assert!(!world.path("state/acme+a.json").exists());
}

fn of_two_hosts_only_one_creates_the_resource(world: World) {
    let database = Arc::new(Database::default());
    let both_have_planned = Barrier::new(2);
    let create = || {
        let host = keyed_host(&world);
        let run = host.begin().unwrap();
        let mut record = Records::new(&host, database.clone()).unwrap().new_record("a", world.target()).unwrap();
        // With no name, the cloud would make two.
        let plan = record.plan(&run, props! { "size": "small" });
        both_have_planned.wait();
        record.apply(&run, plan?)
    };
    let results = thread::scope(|scope| [scope.spawn(create), scope.spawn(create)].map(|host| host.join().unwrap()));
    let ([Ok(()), Err(error)] | [Err(error), Ok(())]) = &results else { panic!("{results:?}") };
    assert!(matches!(error, Error::Conflict { name, .. } if name == "a"), "{error}");
    assert_eq!(world.mutations(), ["Create"]);
    assert_eq!(database.list("").unwrap(), ["a"]);
}

fn a_record_that_someone_else_has_changed_sends_nothing(world: World) {
    let host = world.host();
    let run = host.begin().unwrap();
    let records = Records::new(&host, MemoryStore::new()).unwrap().without_locks();
    let mut first = records.create(&run, "a", world.target(), inputs("small")).unwrap();
    let [mut updater, deleter, forgetter] = [(); 3].map(|()| records.open("a").unwrap());
    first.update(&run, inputs("big"), Replace::Refuse).unwrap();

    for result in [updater.update(&run, inputs("huge"), Replace::Refuse), deleter.delete(&run), forgetter.forget()] {
        assert!(matches!(result, Err(Error::Conflict { .. })), "{result:?}");
    }
    assert_eq!(world.mutations(), ["Create", "Update"]);
    assert_eq!(records.load("a").unwrap().inputs, inputs("big"));
}

fn a_conflict_after_a_create_loses_no_resource(world: World) {
    let database = Database { mishaps: Mutex::new([Mishap::None, Mishap::Removed].into()), ..Database::default() };
    let host = keyed_host(&world);
    let run = host.begin().unwrap();
    let error = Records::new(&host, database).unwrap().create(&run, "a", world.target(), inputs("small")).unwrap_err();
    let Error::Unsaved { copy: Some(copy), source, .. } = &error else { panic!("{error}") };
    assert!(matches!(**source, Error::Conflict { .. }), "{source}");
    assert_eq!(error.partial().unwrap().id, "a");
    assert_lacks(fs::read_to_string(copy).unwrap(), "hunter2");
    Record::open(&host, copy).unwrap().delete(&run).unwrap();
    assert_eq!(world.mutations(), ["Create", "Delete"]);
}

fn a_write_that_failed_can_be_tried_again(world: World) {
    let database = Arc::new(Database::default());
    let host = keyed_host(&world);
    let run = host.begin().unwrap();
    let records = Records::new(&host, database.clone()).unwrap();
    for mishap in [Mishap::Down, Mishap::AnswerLost, Mishap::Panic] {
        let mut record = records.new_record("a", world.target()).unwrap();
        record.retry_save().unwrap();
        assert_eq!(records.list("").unwrap(), NONE);

        database.mishaps.lock().extend([Mishap::None, mishap, Mishap::Down]);
        let error = record.update(&run, inputs("small"), Replace::Refuse).unwrap_err();
        assert!(matches!(error, Error::Unsaved { .. }), "{mishap:?}: {error}");
        assert!(matches!(record.retry_save(), Err(Error::Store { .. })));
        record.retry_save().unwrap();
        let state = records.load("a").unwrap();
        assert_eq!((state.resource.unwrap().id.as_str(), state.pending), ("a", None));

        database.mishaps.lock().extend([Mishap::None, mishap]);
        let plan = record.plan_delete(&run).unwrap();
        assert!(matches!(record.apply(&run, plan), Err(Error::Unsaved { .. })));
        record.retry_save().unwrap();
        assert_eq!(records.list("").unwrap(), NONE);
    }
}

#[test]
fn a_store_with_no_directory_needs_the_hosts_key() {
    let world = World::new(Ecosystem::Pulumi);
    let database = Arc::new(Database::default());
    for builder in [world.builder(), world.builder().env("PULUMI_CONFIG_PASSPHRASE", "")] {
        assert!(matches!(Records::new(&builder.build().unwrap(), database.clone()), Err(Error::NoKey)));
    }
    let host = world.builder().env("PROVHOST_KEY", KEY).build().unwrap();
    let run = host.begin().unwrap();
    Records::new(&host, database.clone()).unwrap().create(&run, "a", world.target(), inputs("small")).unwrap();
    assert_lacks(database.load("a").unwrap().unwrap().text, "hunter2");

    let other = world.builder().encryption_key(KEY.replace('0', "1")).build().unwrap();
    let error = Records::new(&other, database).unwrap().open("a").unwrap_err();
    assert_eq!(error.to_string(), "a: its secrets are encrypted, and the key is wrong; set PROVHOST_KEY to theirs");
}

#[test]
fn paths_are_absolute_unless_the_caller_says_where_they_start() {
    let world = World::new(Ecosystem::Pulumi);
    world.write("old/file", "");
    world.write("new/file", "");
    let host = world.builder().working_dir(world.path("old")).build().unwrap();
    let run = host.begin().unwrap();
    let records = Records::new(&host, MemoryStore::new()).unwrap();
    let relative_to = |directory: &str| records.clone().relative_to(world.path(directory)).unwrap();
    records.create(&run, "absolute", world.target(), Map::new()).unwrap();
    relative_to("old").create(&run, "relative", world.target(), Map::new()).unwrap();

    let working_dir = |state: record::State| state.setup.spec.working_dir.unwrap();
    assert!(working_dir(relative_to("new").load("absolute").unwrap()).ends_with("old"));
    assert!(working_dir(relative_to("new").load("relative").unwrap()).ends_with("new"));
    assert_has(records.open("relative").unwrap_err(), &["its paths are relative"]);
}

#[test]
fn many_records_open_without_reading_the_key_again() {
    let world = World::new(Ecosystem::Pulumi);
    let host = world.host();
    let run = host.begin().unwrap();
    let store = FileStore::open(world.path("state")).unwrap();
    let records = Records::new(&host, store.clone()).unwrap().without_locks();
    records.create(&run, "first", world.target(), inputs("small")).unwrap();
    for number in 0..100 {
        fs::copy(store.path("first").unwrap(), store.path(&format!("copy/{number}")).unwrap()).unwrap();
    }
    records.open("first").unwrap();
    fs::remove_file(world.path("state/.provhost/key")).unwrap();
    let all = records.open_all("copy/").unwrap();
    assert!(all.len() == 100 && all.values().all(|record| *record.inputs() == inputs("small")));
}

#[test]
fn an_interrupted_rename_never_leaves_two_records_and_can_be_finished() {
    let world = World::new(Ecosystem::Terraform);
    let host = keyed_host(&world);
    let run = host.begin().unwrap();
    let database = Arc::new(Database::default());
    let records = Records::new(&host, database.clone()).unwrap();
    let state = records.create(&run, "old", world.target(), inputs("small")).unwrap().state().clone();

    for good_writes in 0..3 {
        for mishap in [Mishap::Down, Mishap::AnswerLost] {
            database.mishaps.lock().extend(vec![Mishap::None; good_writes].into_iter().chain([mishap]));
            records.rename("old", "new").unwrap_err();
            assert!(records.open("old").is_err() || records.open("new").is_err());
            assert!(matches!(records.rename("old", "new"), Ok(()) | Err(Error::NoRecord { .. })));
            assert_eq!(records.list("").unwrap(), ["new"]);
            assert_eq!(records.load("new").unwrap(), state);
            records.rename("new", "old").unwrap();
        }
    }

    // Another resource takes the new name after a crash, so the rename can only be undone.
    database.mishaps.lock().extend([Mishap::None, Mishap::Down]);
    records.rename("old", "new").unwrap_err();
    assert_has(records.open("old").unwrap_err(), &["renaming it to new did not finish"]);
    records.create(&run, "new", world.target(), props! { "name": "b" }).unwrap();
    assert!(matches!(records.rename("old", "new"), Err(Error::RecordExists { .. })));
    assert_has(records.rename("old", "third").unwrap_err(), &["did not finish"]);
    records.rename("old", "old").unwrap();
    assert_eq!(records.load("old").unwrap(), state);
    assert_eq!(world.mutations(), ["Create", "Create"]);
}

#[test]
fn a_record_in_a_file_store_is_renamed_unless_it_is_open() {
    let world = World::new(Ecosystem::Pulumi);
    let host = world.host();
    let run = host.begin().unwrap();
    let records = Records::new(&host, FileStore::open(world.path("state")).unwrap()).unwrap();
    let record = records.create(&run, "old", world.target(), inputs("small")).unwrap();
    assert!(matches!(records.rename("old", "acme/new"), Err(Error::Locked { .. })));
    drop(record);
    records.rename("old", "acme/new").unwrap();
    records.open("acme/new").unwrap().delete(&run).unwrap();
    assert!(records.list("").unwrap().is_empty() && world.cloud() == serde_json::json!({}));
}

#[test]
fn a_record_has_the_timeout_of_the_handle_that_its_target_is_on() {
    let lab = Lab::with("");
    let host = lab.builder().build().unwrap();
    let (run, records) = (host.begin().unwrap(), Records::new(&host, MemoryStore::new()).unwrap());
    let provider = host.shared_provider("fake", Map::new()).unwrap();
    provider.start(&run).unwrap();
    let target = record::Target::on(&provider.with_timeout(std::time::Duration::from_secs(1)), THING);

    records.open_or_new("a", target.clone()).unwrap().delete(&run).unwrap();
    let mut record = records.open_or_new("a", target).unwrap();
    let error = record.update(&run, props! { "do": "Create:await-file=never" }, Replace::Refuse).unwrap_err();
    assert!(error.is_uncertain() && record.pending().is_some(), "{error}");
}
