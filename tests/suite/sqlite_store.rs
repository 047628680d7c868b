//! The SQLite store: its file, its locks, and what survives a kill.

use std::collections::HashMap;
use std::fs::{self, Permissions};
use std::io::{BufRead, BufReader, ErrorKind};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::Barrier;
use std::thread;

use provhost::Error;
use provhost::store::{Revision, SqliteStore, Store};
use provhost::testing::check_store;
use rusqlite::Connection;
use rusqlite::config::DbConfig;
use tempfile::tempdir;

use crate::stores::assert_every_check_passed;
use crate::support::*;

/// A store as version 1 wrote it. Never make it again.
const VERSION_1: &[u8] = include_bytes!("store-v1.db");
const PAGE_LEN: usize = 4096;

/// Returns the names of the files in a directory, in order.
fn files_in(directory: &Path) -> Vec<String> {
    let files = fs::read_dir(directory).unwrap();
    let mut names: Vec<String> = files.map(|file| file.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

/// Asserts that both ways to open `state.db` fail with these words, and leave everything in its directory as it was.
fn assert_refused(directory: &Path, words: &str) {
    let contents = || -> Vec<_> {
        files_in(directory).into_iter().map(|name| (fs::read(directory.join(&name)).unwrap(), name)).collect()
    };
    let before = contents();
    assert_has(SqliteStore::open(directory.join("state.db")).unwrap_err(), &["state.db", words]);
    assert_has(SqliteStore::open_existing(directory.join("state.db")).unwrap_err(), &["state.db", words]);
    assert!(contents() == before, "{words}: {:?}", files_in(directory));
}

#[test]
fn it_conforms_whether_or_not_its_users_share_it() {
    let directory = tempdir().unwrap();
    let name = "a ?#%41 é.db";
    let path = directory.path().join(name);
    assert_every_check_passed(&check_store(|| SqliteStore::open(&path)).unwrap());
    let shared = SqliteStore::open_existing(&path).unwrap();
    assert_every_check_passed(&check_store(|| Ok(shared.clone())).unwrap());
    assert!(matches!(shared.save("é", "{}", None), Err(Error::Invalid(_))));
    drop(shared);
    assert_eq!(files_in(directory.path()), [name]);
}

#[test]
fn its_files_are_private_and_a_closed_store_is_one_file() {
    let directory = tempdir().unwrap();
    let mut path = directory.path().join("state.db");
    assert!(matches!(SqliteStore::open_existing(&path), Err(Error::Io { kind: ErrorKind::NotFound, .. })));
    assert!(files_in(directory.path()).is_empty());

    for count in 1..=3 {
        let store = SqliteStore::open(&path).unwrap();
        let lock = store.lock("acme").unwrap();
        store.save(&format!("acme/{count}"), "{}", None).unwrap();
        assert_eq!(store.list("acme/").unwrap().len(), count);
        let files = files_in(directory.path());
        assert_eq!(files.len(), 4, "{files:?}");
        for name in files {
            assert_eq!(directory.path().join(&name).metadata().unwrap().permissions().mode() & 0o777, 0o600, "{name}");
        }
        drop((store, lock));

        let copy = directory.path().join(format!("copy-{count}.db"));
        fs::copy(&path, &copy).unwrap();
        fs::set_permissions(&copy, Permissions::from_mode(0o644)).unwrap();
        fs::remove_file(&path).unwrap();
        path = copy;
    }
}

#[test]
fn many_can_create_it_at_once() {
    let directory = tempdir().unwrap();
    let path = &directory.path().join("state.db");
    let start = &Barrier::new(8);
    thread::scope(|scope| {
        for number in 0..8 {
            scope.spawn(move || {
                start.wait();
                SqliteStore::open(path).unwrap().save(&number.to_string(), "{}", None).unwrap();
            });
        }
    });
    assert_eq!(SqliteStore::open(path).unwrap().list("").unwrap().len(), 8);
    assert_eq!(files_in(directory.path()), ["state.db"]);
}

#[test]
fn a_conflict_does_not_fail_the_saves_that_are_committed_with_it() {
    let directory = tempdir().unwrap();
    let store = &SqliteStore::open(directory.path().join("state.db")).unwrap();
    thread::scope(|scope| {
        for writer in 0..10 {
            scope.spawn(move || {
                for round in 0..50 {
                    let name = format!("{writer}/{round}");
                    store.save(&name, "{}", None).unwrap();
                    assert!(matches!(store.save(&name, "[]", None), Err(Error::Conflict { .. })));
                }
            });
        }
    });
    let entries = store.load_all("").unwrap();
    assert!(entries.len() == 500 && entries.iter().all(|entry| entry.text == "{}"));
}

#[test]
fn a_link_leads_to_the_same_store_and_the_same_locks() {
    let (here, there) = (tempdir().unwrap(), tempdir().unwrap());
    symlink(there.path().join("state.db"), here.path().join("link.db")).unwrap();
    let linked = SqliteStore::open(here.path().join("link.db")).unwrap();
    assert_eq!(linked.directory().unwrap(), there.path().canonicalize().unwrap());
    let _lock = linked.lock("acme").unwrap();
    let direct = SqliteStore::open_existing(there.path().join("state.db")).unwrap();
    assert!(matches!(direct.lock("acme"), Err(Error::Locked { .. })));
    assert_eq!(files_in(here.path()), ["link.db"]);
}

#[test]
fn version_1_opens() {
    let directory = tempdir().unwrap();
    fs::write(directory.path().join("state.db"), VERSION_1).unwrap();
    let store = SqliteStore::open_existing(directory.path().join("state.db")).unwrap();
    assert_eq!(store.list("").unwrap(), ["acme/role", "other"]);
    let entry = store.load("acme/role").unwrap().unwrap();
    assert_eq!(entry.text, "{\"name\": \"é\"}\n");
    store.save("acme/role", "{}", Some(&entry.revision)).unwrap();
}

#[test]
fn a_file_that_is_not_an_intact_store_is_refused_and_left_alone() {
    let mut newer = VERSION_1.to_vec();
    // This is the last byte of the header's `user_version`.
    newer[63] = 2;
    let mut wrong_index = VERSION_1.to_vec();
    let in_index = wrong_index.windows(9).rposition(|bytes| bytes == b"acme/role").unwrap();
    wrong_index[in_index] = b'b';
    let cases: [(&[u8], &str); 10] = [
        (include_bytes!("record-v1.json"), "the record of one resource"),
        (br#"{"version": 4, "terraform_version": "1.11.5", "resources": []}"#, "Terraform's state"),
        (b"", "it is empty"),
        (b"\n", "not a SQLite store"),
        (&[0xff; PAGE_LEN], "not a SQLite store"),
        (&newer, "Use a newer provhost"),
        (&VERSION_1[..100], "damaged"),
        (&VERSION_1[..2 * PAGE_LEN], "damaged"),
        (&[&VERSION_1[..PAGE_LEN], &[0; 2 * PAGE_LEN]].concat(), "damaged"),
        (&wrong_index, "damaged"),
    ];
    for (bytes, words) in cases {
        let directory = tempdir().unwrap();
        fs::write(directory.path().join("state.db"), bytes).unwrap();
        assert_refused(directory.path(), words);
        assert_has(SqliteStore::open(directory.path()).unwrap_err(), &["not a regular file"]);
    }
}

#[test]
fn another_programs_database_keeps_even_its_log() {
    let directory = tempdir().unwrap();
    let theirs = Connection::open(directory.path().join("state.db")).unwrap();
    theirs.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true).unwrap();
    theirs.execute_batch("PRAGMA journal_mode = WAL; CREATE TABLE entries (name)").unwrap();
    drop(theirs);
    assert_refused(directory.path(), "another program's");
}

#[cfg(target_os = "linux")]
#[test]
fn a_read_only_directory_is_named() {
    let directory = tempdir().unwrap();
    fs::write(directory.path().join("state.db"), VERSION_1).unwrap();
    fs::set_permissions(directory.path().join("state.db"), Permissions::from_mode(0o666)).unwrap();
    fs::set_permissions(directory.path(), Permissions::from_mode(0o555)).unwrap();
    thread::scope(|scope| {
        scope.spawn(|| {
            // SAFETY: The call takes no pointer. If we are root, it makes modes apply to this one thread.
            unsafe { libc::setfsuid(65534) };
            for name in ["state.db", "new.db"] {
                let error = SqliteStore::open(directory.path().join(name)).unwrap_err();
                assert_has(error, &["write to the store's directory", "ermission denied"]);
            }
        });
    });
    fs::set_permissions(directory.path(), Permissions::from_mode(0o700)).unwrap();
}

#[test]
fn a_database_that_is_moved_while_open_takes_no_saves_and_is_not_made_again() {
    let directory = tempdir().unwrap();
    let store = SqliteStore::open(directory.path().join("state.db")).unwrap();
    store.save("a", "{}", None).unwrap();
    fs::rename(store.path(), directory.path().join("moved.db")).unwrap();
    assert_has(store.save("b", "{}", None).unwrap_err(), &["moved, removed or replaced"]);
    assert_has(SqliteStore::open(store.path()).unwrap_err(), &["state.db-wal", "Put the database back"]);
}

#[test]
fn a_transaction_that_never_ends_fails_a_save_and_holds_up_no_reader() {
    let directory = tempdir().unwrap();
    let store = SqliteStore::open(directory.path().join("state.db")).unwrap();
    store.save("a", "{}", None).unwrap();
    let other = Connection::open(store.path()).unwrap();
    other.execute_batch("BEGIN EXCLUSIVE; DELETE FROM entries").unwrap();
    assert_eq!(SqliteStore::open(store.path()).unwrap().list("").unwrap(), ["a"]);
    assert_has(store.save("b", "{}", None).unwrap_err(), &["kept it busy for 10 seconds"]);
    drop(other);
    store.save("b", "{}", None).unwrap();
}

/// Holds a lock, starts a child that lasts until our input is closed, and prints each save until it is killed.
fn save_until_killed(path: &Path) {
    let store = &SqliteStore::open(path).unwrap();
    let _lock = store.lock("acme").unwrap();
    let mut child = Command::new("cat").stdout(Stdio::null()).spawn().unwrap();
    thread::scope(|scope| {
        for writer in 0..10 {
            scope.spawn(move || {
                for number in 0.. {
                    let name = format!("acme/{}-{writer}-{number}", std::process::id());
                    let revision = store.save(&name, &name.repeat(200), None).unwrap();
                    println!("saved {name} {revision}");
                }
            });
        }
    });
    child.wait().unwrap();
}

#[test]
fn a_kill_loses_no_save_and_frees_the_lock() {
    // The process to kill is this same test.
    if let Some(path) = std::env::var_os("STORE_TO_FILL") {
        return save_until_killed(path.as_ref());
    }
    let directory = tempdir().unwrap();
    let path = directory.path().join("state.db");
    let mut acknowledged = HashMap::new();
    for saves_before_kill in [1, 100, 1500] {
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.args(["--exact", "--nocapture", "sqlite_store::a_kill_loses_no_save_and_frees_the_lock"]);
        command.env("STORE_TO_FILL", &path).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut writer = command.spawn().unwrap();
        let _keeps_its_child_alive = writer.stdin.take();
        let kill_at = acknowledged.len() + saves_before_kill;
        for line in BufReader::new(writer.stdout.take().unwrap()).lines() {
            let line = line.unwrap();
            let Some((_, save)) = line.split_once("saved ") else { continue };
            let (name, revision) = save.split_once(' ').unwrap();
            acknowledged.insert(name.to_string(), Revision::new(revision));
            if acknowledged.len() == kill_at {
                // This store is closed before the kill, so the next one has to recover the log.
                let locked = SqliteStore::open_existing(&path).and_then(|store| store.lock("acme"));
                writer.kill().unwrap();
                assert!(matches!(locked, Err(Error::Locked { .. })), "{locked:?}");
            }
        }
        writer.wait().unwrap();
        assert!(acknowledged.len() >= kill_at);

        let store = SqliteStore::open_existing(&path).unwrap();
        let _lock = store.lock("acme").unwrap();
        for (name, revision) in &acknowledged {
            let entry = store.load(name).unwrap().unwrap();
            assert!(entry.revision == *revision && entry.text == name.repeat(200), "{name}");
        }
    }
    assert_eq!(files_in(directory.path()), ["state.db"]);
}
