//! The stores that come with provhost, and the conformance suite itself.

use std::collections::BTreeMap;
use std::sync::{Arc, Barrier};

use parking_lot::Mutex;
use provhost::store::{Entry, FileStore, Lock, MemoryStore, Revision, Store};
use provhost::testing::{Report, Verdict, check_store};
use provhost::{Error, Result};

use crate::support::*;

pub fn assert_every_check_passed(report: &Report) {
    assert!(report.cases.len() == 12 && report.cases.iter().all(|case| case.verdict == Verdict::Passed), "{report}");
}

#[test]
fn the_memory_store_conforms() {
    let store = MemoryStore::new();
    store.save("mine", "{}", None).unwrap();
    assert_every_check_passed(&check_store(|| Ok(store.clone())).unwrap());
    assert_eq!(store.list("").unwrap(), ["mine"]);
}

/// The checks need names that differ only in case, which macOS does not keep apart.
#[cfg(target_os = "linux")]
#[test]
fn the_file_store_conforms_whether_or_not_its_users_share_it() {
    let lab = Lab::new();
    assert_every_check_passed(&check_store(|| FileStore::open(lab.path("state"))).unwrap());
    let shared = FileStore::open(lab.path("state")).unwrap();
    assert_every_check_passed(&check_store(|| Ok(shared.clone())).unwrap());
    assert_eq!(std::fs::read_dir(lab.path("state")).unwrap().count(), 0);
}

#[test]
fn the_file_store_refuses_bad_names_links_and_a_lost_directory() {
    let lab = Lab::new();
    let store = FileStore::open(lab.path("state")).unwrap();
    for name in ["", "../a", ".a", "/a", "a b", "a+b", "é", "a\0", &"a".repeat(201)] {
        assert!(matches!(store.save(name, "{}", None), Err(Error::Invalid(_))), "{name:?}");
    }
    lab.write("elsewhere.json", "{}");
    std::os::unix::fs::symlink(lab.path("elsewhere.json"), store.path("link").unwrap()).unwrap();
    assert_has(store.save("link", "[]", Some(&Revision::of_text("{}"))).unwrap_err(), &["symbolic link"]);

    std::fs::rename(lab.path("state"), lab.path("moved")).unwrap();
    assert!(matches!(store.load("a"), Err(Error::Io { .. })));
}

/// A mistake that the author of a store might make.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Flaw {
    None,
    Upserts,
    IgnoresRevisions,
    RemovesAnyRevision,
    RevivesRemovedEntries,
    CountsRevisionsByName,
    ComparesThenWrites,
    ReportsConflictsAsFailures,
    Truncates,
    ReformatsJson,
    IgnoresCase,
    TreatsUnderscoreAsWildcard,
    SharesNothing,
    LocksNothing,
    Panics,
}

#[derive(Clone)]
struct FlawedStore {
    flaw: Flaw,
    entries: Arc<Mutex<BTreeMap<String, Entry>>>,
    /// Lets the first two racers meet between their comparison and their write.
    meeting: Arc<(Mutex<usize>, Barrier)>,
}

impl FlawedStore {
    fn key(&self, name: &str) -> String {
        if self.flaw == Flaw::IgnoresCase { name.to_lowercase() } else { name.into() }
    }

    fn conflict(&self, name: &str) -> Error {
        if self.flaw == Flaw::ReportsConflictsAsFailures {
            Error::store("duplicate key")
        } else {
            Error::conflict(name)
        }
    }

    fn meet(&self) {
        let (arrivals, barrier) = &*self.meeting;
        let mut arrivals = arrivals.lock();
        *arrivals += 1;
        if *arrivals <= 2 {
            drop(arrivals);
            barrier.wait();
        }
    }
}

impl Store for FlawedStore {
    fn load(&self, name: &str) -> Result<Option<Entry>> {
        Ok(self.entries.lock().get(&self.key(name)).cloned())
    }

    fn save(&self, name: &str, text: &str, replaces: Option<&Revision>) -> Result<Revision> {
        let mut entries = self.entries.lock();
        let found = entries.get(&self.key(name)).map(|entry| entry.revision.clone());
        let is_allowed = match (self.flaw, &found, replaces) {
            (Flaw::Upserts, _, None) | (Flaw::IgnoresRevisions, Some(_), Some(_)) => true,
            (Flaw::RevivesRemovedEntries, None, _) => true,
            _ => found.as_ref() == replaces,
        };
        if !is_allowed {
            return Err(self.conflict(name));
        }
        // The racers' threads have no name.
        if self.flaw == Flaw::ComparesThenWrites && std::thread::current().name().is_none() {
            drop(entries);
            self.meet();
            entries = self.entries.lock();
        }
        let revision = match self.flaw {
            Flaw::CountsRevisionsByName => {
                Revision::new(found.map_or(1, |old| old.as_str().parse::<u32>().unwrap() + 1))
            }
            _ => Revision::of_text(text),
        };
        let text = match self.flaw {
            Flaw::Truncates => text.chars().take(65_535).collect(),
            Flaw::ReformatsJson => text.parse::<serde_json::Value>().unwrap().to_string(),
            _ => text.to_owned(),
        };
        entries.insert(self.key(name), Entry::new(name, text, revision.clone()));
        Ok(revision)
    }

    fn remove(&self, name: &str, revision: &Revision) -> Result<()> {
        let mut entries = self.entries.lock();
        match entries.get(&self.key(name)) {
            Some(entry) if entry.revision == *revision || self.flaw == Flaw::RemovesAnyRevision => {
                entries.remove(&self.key(name));
                Ok(())
            }
            _ => Err(self.conflict(name)),
        }
    }

    fn list(&self, mut prefix: &str) -> Result<Vec<String>> {
        if self.flaw == Flaw::TreatsUnderscoreAsWildcard {
            prefix = prefix.trim_end_matches('_');
        }
        Ok(self.entries.lock().keys().filter(|name| name.starts_with(prefix)).cloned().collect())
    }

    fn lock(&self, _: &str) -> Result<Option<Lock>> {
        assert_ne!(self.flaw, Flaw::Panics);
        Ok((self.flaw == Flaw::LocksNothing).then(|| Lock::new(())))
    }
}

fn check_flawed(flaw: Flaw) -> Report {
    let store = FlawedStore { flaw, entries: Arc::default(), meeting: Arc::new((Mutex::new(0), Barrier::new(2))) };
    let connect = || match flaw {
        Flaw::SharesNothing => Ok(FlawedStore { entries: Arc::default(), ..store.clone() }),
        _ => Ok(store.clone()),
    };
    // `FlawedStore::save` tells this thread from the racers by its name.
    std::thread::scope(|scope| {
        let checker = std::thread::Builder::new().name("checker".into()).spawn_scoped(scope, || check_store(connect));
        checker.unwrap().join().unwrap().unwrap()
    })
}

#[test]
fn the_suite_catches_each_broken_store() {
    check_flawed(Flaw::None).assert_passed();
    let flaws = [
        (Flaw::Upserts, "a first save does not overwrite"),
        (Flaw::IgnoresRevisions, "an old revision is refused"),
        (Flaw::RemovesAnyRevision, "an old revision is refused"),
        (Flaw::RevivesRemovedEntries, "a removed entry stays removed"),
        (Flaw::CountsRevisionsByName, "a revision is not used again"),
        (Flaw::ComparesThenWrites, "one of several first saves wins"),
        (Flaw::ReportsConflictsAsFailures, "one of several changes wins"),
        (Flaw::Truncates, "texts are kept exactly"),
        (Flaw::ReformatsJson, "texts are kept exactly"),
        (Flaw::IgnoresCase, "names are kept apart"),
        (Flaw::TreatsUnderscoreAsWildcard, "a prefix selects entries"),
        (Flaw::SharesNothing, "what is saved is loaded"),
        (Flaw::LocksNothing, "a lock has one holder"),
        (Flaw::Panics, "a lock has one holder"),
    ];
    for (flaw, check) in flaws {
        let report = check_flawed(flaw);
        let case = report.cases.iter().find(|case| case.name == check).unwrap();
        assert!(matches!(case.verdict, Verdict::Failed(_)) && !report.passed(), "{flaw:?}:\n{report}");
    }
}
