//! The conformance suite for a [`Store`].

use std::collections::HashSet;
use std::sync::Barrier;
use std::thread;
use std::time::Instant;

use super::{Case, Report, Verdict};
use crate::error::{Error, Result, catch_panic};
use crate::secrets::random_key;
use crate::state::store::{Entry, MAX_NAME_LEN, Revision, Store};

/// How many threads take part in a race.
const RACERS: usize = 6;
/// How many times each race is run.
const ROUNDS: usize = 10;

/// One check of a store. It returns `Ok` if it passes or is skipped, and otherwise an error that says what the store
/// did wrong.
type Check = fn(&Subject<'_>) -> Result<Verdict, String>;

const CHECKS: [(&str, Check); 12] = [
    ("what is saved is loaded", what_is_saved_is_loaded),
    ("texts are kept exactly", texts_are_kept_exactly),
    ("names are kept apart", names_are_kept_apart),
    ("a first save does not overwrite", a_first_save_does_not_overwrite),
    ("an old revision is refused", an_old_revision_is_refused),
    ("a removed entry stays removed", a_removed_entry_stays_removed),
    ("a revision is not used again", a_revision_is_not_used_again),
    ("a prefix selects entries", a_prefix_selects_entries),
    ("one of several first saves wins", one_of_several_first_saves_wins),
    ("one of several changes wins", one_of_several_changes_wins),
    ("saves to different names all succeed", saves_to_different_names_all_succeed),
    ("a lock has one holder", a_lock_has_one_holder),
];

/// Checks that a store keeps the promises of [`Store`], and blocks until that is done.
///
/// `connect` is called twice, and has to return two connections to the same entries, as two hosts would have. The
/// checks use names that start with `provhost-check-`, and remove their entries afterwards. They cannot tell whether a
/// save would survive a power cut.
///
/// ```
/// use provhost::store::MemoryStore;
/// use provhost::testing::check_store;
///
/// let store = MemoryStore::new();
/// check_store(|| Ok(store.clone()))?.assert_passed();
/// # Ok::<(), provhost::Error>(())
/// ```
///
/// # Errors
///
/// Returns the error of `connect`. A check that fails is in the report.
pub fn check_store<S: Store>(mut connect: impl FnMut() -> Result<S>) -> Result<Report> {
    let one = connect()?;
    let other = connect()?;
    let unique = random_key()?;
    let mut report = Report { name: "store".into(), ..Report::default() };
    for (index, (name, check)) in CHECKS.into_iter().enumerate() {
        let started = Instant::now();
        let subject =
            Subject { one: &one, other: &other, prefix: format!("provhost-check-{}/{index}/", &unique[..12]) };
        let outcome = catch_panic(|| {
            let verdict = check(&subject).unwrap_or_else(Verdict::Failed);
            subject.clean_up();
            Ok(verdict)
        });
        let verdict = outcome.unwrap_or_else(|panic| Verdict::Failed(panic.to_string()));
        report.cases.push(Case { time: started.elapsed(), ..Case::new(&report.name, name, verdict) });
    }
    Ok(report)
}

/// Two connections to a store, and the prefix of the names that one check uses.
struct Subject<'a> {
    one: &'a dyn Store,
    other: &'a dyn Store,
    prefix: String,
}

impl Subject<'_> {
    fn name(&self, suffix: &str) -> String {
        format!("{}{suffix}", self.prefix)
    }

    /// Saves a text, which has to succeed, and returns the entry that the store should now have.
    fn save(&self, name: &str, text: &str, replaces: Option<&Entry>) -> Result<Entry, String> {
        let saved = self.one.save(name, text, replaces.map(|entry| &entry.revision));
        Ok(Entry::new(name, text, succeeds("save", saved)?))
    }

    fn remove(&self, entry: &Entry) -> Result<(), String> {
        succeeds("remove", self.other.remove(&entry.name, &entry.revision))
    }

    /// Fails unless both connections load exactly this entry.
    fn expect(&self, name: &str, expected: Option<&Entry>) -> Result<(), String> {
        for (store, connection) in [(self.one, "the first connection"), (self.other, "the second connection")] {
            match (succeeds("load", store.load(name))?.as_ref(), expected) {
                (Some(found), Some(expected)) if found.text != expected.text => {
                    return Err(format!("{connection} loads another text for {name} than was last saved"));
                }
                (found, _) if found != expected => {
                    return Err(format!("{connection} loads {found:?}, but should load {expected:?}"));
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Calls `write` on [`RACERS`] threads at once, with either connection and the thread's number.
    fn race<T: Send>(&self, write: impl Fn(&dyn Store, usize) -> Result<T> + Sync) -> Vec<Result<T>> {
        let start = Barrier::new(RACERS);
        let racer = |number: usize| {
            start.wait();
            catch_panic(|| write([self.one, self.other][number % 2], number))
        };
        thread::scope(|scope| {
            let threads: [_; RACERS] = std::array::from_fn(|number| scope.spawn(move || racer(number)));
            threads.map(|thread| thread.join().expect("a racer catches its panics")).into()
        })
    }

    /// Removes the check's entries. A failure is left for the checks of `remove` and `load_all` to report.
    fn clean_up(&self) {
        for entry in self.one.load_all(&self.prefix).unwrap_or_default() {
            // A broken store may return entries that are not ours.
            if entry.name.starts_with(&self.prefix) {
                let _ = self.one.remove(&entry.name, &entry.revision);
            }
        }
    }
}

/// Returns the value of a call that has to succeed.
fn succeeds<T>(method: &str, result: Result<T>) -> Result<T, String> {
    result.map_err(|error| format!("{method} failed: {error}"))
}

/// Fails unless a call returned [`Error::Conflict`].
fn conflicts<T>(what: &str, result: Result<T>) -> Result<(), String> {
    match result {
        Err(Error::Conflict { .. }) => Ok(()),
        Err(other) => Err(format!("{what} should return Error::conflict, but failed with: {other}")),
        Ok(_) => Err(format!("{what} should return Error::conflict, but succeeded")),
    }
}

/// Returns the result of the one write in a race that succeeded.
fn only_winner<T>(results: Vec<Result<T>>) -> Result<T, String> {
    let mut winners = Vec::new();
    for result in results {
        match result {
            Ok(winner) => winners.push(winner),
            Err(Error::Conflict { .. } | Error::Locked { .. }) => {}
            Err(other) => return Err(format!("a write that loses should return Error::conflict, but got: {other}")),
        }
    }
    match winners.len() {
        1 => Ok(winners.remove(0)),
        count => Err(format!("{count} of {RACERS} writes that replace the same revision succeeded, but one should")),
    }
}

/// Returns a small JSON text that differs for each number.
fn text(number: usize) -> String {
    format!("{{\"number\": {number}}}\n")
}

fn what_is_saved_is_loaded(subject: &Subject<'_>) -> Result<Verdict, String> {
    let name = subject.name("a");
    subject.expect(&name, None)?;
    let first = subject.save(&name, &text(1), None)?;
    subject.expect(&name, Some(&first))?;
    let second = subject.save(&name, &text(2), Some(&first))?;
    subject.expect(&name, Some(&second))?;
    // An apply that changes nothing saves the same text again.
    let third = subject.save(&name, &text(2), Some(&second))?;
    subject.expect(&name, Some(&third))?;
    Ok(Verdict::Passed)
}

fn texts_are_kept_exactly(subject: &Subject<'_>) -> Result<Verdict, String> {
    let name = subject.name("a");
    let awkward = "{\n  \"z\": \"it's \\\"é\\\" 🦀 \\\\ \\u0000 $$ %s ?\",\n  \"a\": 1.0\n}\n";
    let large = format!("[\"{}\"]\n", "0123456789abcdef".repeat(1 << 17));
    let mut entry = None;
    for text in [awkward, &large, "{}"] {
        entry = Some(subject.save(&name, text, entry.as_ref())?);
        subject.expect(&name, entry.as_ref())?;
    }
    Ok(Verdict::Passed)
}

fn names_are_kept_apart(subject: &Subject<'_>) -> Result<Verdict, String> {
    let long = "x".repeat(MAX_NAME_LEN - subject.prefix.len() - 1);
    let suffixes =
        ["a", "A", "a/b", "a.b", "a-b", "a_b", "a/", "a.json", "b/../a", &format!("{long}1"), &format!("{long}2")];
    let mut entries = Vec::new();
    for (number, suffix) in suffixes.into_iter().enumerate() {
        entries.push(subject.save(&subject.name(suffix), &text(number), None)?);
    }
    for entry in &entries {
        subject.expect(&entry.name, Some(entry))?;
        subject.remove(entry)?;
    }
    Ok(Verdict::Passed)
}

fn a_first_save_does_not_overwrite(subject: &Subject<'_>) -> Result<Verdict, String> {
    let entry = subject.save(&subject.name("a"), &text(1), None)?;
    // Two hosts that create one resource may well write the same text.
    for text in [text(1), text(2)] {
        conflicts("a save with no revision, of a name that exists,", subject.other.save(&entry.name, &text, None))?;
    }
    subject.expect(&entry.name, Some(&entry))?;
    Ok(Verdict::Passed)
}

fn an_old_revision_is_refused(subject: &Subject<'_>) -> Result<Verdict, String> {
    let name = subject.name("a");
    let old = subject.save(&name, &text(1), None)?;
    let new = subject.save(&name, &text(2), Some(&old))?;
    for text in [text(2), text(3)] {
        conflicts("a save with an old revision", subject.other.save(&name, &text, Some(&old.revision)))?;
    }
    conflicts("a remove with an old revision", subject.other.remove(&name, &old.revision))?;
    subject.expect(&name, Some(&new))?;
    Ok(Verdict::Passed)
}

fn a_removed_entry_stays_removed(subject: &Subject<'_>) -> Result<Verdict, String> {
    let name = subject.name("a");
    let entry = subject.save(&name, &text(1), None)?;
    subject.remove(&entry)?;
    subject.expect(&name, None)?;
    conflicts("a save that replaces a removed entry", subject.one.save(&name, &text(2), Some(&entry.revision)))?;
    conflicts("a second remove", subject.one.remove(&name, &entry.revision))?;
    subject.expect(&name, None)?;
    Ok(Verdict::Passed)
}

fn a_revision_is_not_used_again(subject: &Subject<'_>) -> Result<Verdict, String> {
    let mut seen: HashSet<Revision> = HashSet::new();
    for number in 0..3 {
        let entry = subject.save(&subject.name("a"), &text(number), None)?;
        if !seen.insert(entry.revision.clone()) {
            return Err(format!(
                "a new entry got revision {}, as a removed one had, so a writer that saw the old could overwrite the new",
                entry.revision
            ));
        }
        subject.remove(&entry)?;
    }
    Ok(Verdict::Passed)
}

fn a_prefix_selects_entries(subject: &Subject<'_>) -> Result<Verdict, String> {
    // `_` and `.` are wildcards in SQL's LIKE and in regular expressions, and LIKE may ignore case.
    let mut entries = Vec::new();
    for (number, suffix) in ["B_1", "a.1", "a/1", "a_", "a_1", "a_1/deep", "ax1", "b_1"].into_iter().enumerate() {
        entries.push(subject.save(&subject.name(suffix), &text(number), None)?);
    }
    subject.remove(&subject.save(&subject.name("a_removed"), &text(0), None)?)?;
    for prefix in ["", "a_", "a.", "a/", "b", "c"].map(|suffix| subject.name(suffix)) {
        let expected: Vec<&Entry> = entries.iter().filter(|entry| entry.name.starts_with(&prefix)).collect();
        let expected_names: Vec<&String> = expected.iter().map(|entry| &entry.name).collect();
        let mut names = succeeds("list", subject.other.list(&prefix))?;
        names.sort();
        if !names.iter().eq(expected_names.iter().copied()) {
            return Err(format!("list({prefix:?}) returned {names:?}, but should return {expected_names:?}"));
        }
        let mut loaded = succeeds("load_all", subject.other.load_all(&prefix))?;
        loaded.sort_by(|left, right| left.name.cmp(&right.name));
        if !loaded.iter().eq(expected.iter().copied()) {
            return Err(format!("load_all({prefix:?}) returned {loaded:?}, but should return {expected:?}"));
        }
    }
    if !succeeds("list", subject.other.list(""))?.contains(&entries[0].name) {
        return Err("list with an empty prefix should return every name".into());
    }
    Ok(Verdict::Passed)
}

fn one_of_several_first_saves_wins(subject: &Subject<'_>) -> Result<Verdict, String> {
    for round in 0..ROUNDS {
        let name = subject.name(&round.to_string());
        let save =
            |store: &dyn Store, number| Ok(Entry::new(&name, text(number), store.save(&name, &text(number), None)?));
        subject.expect(&name, Some(&only_winner(subject.race(save))?))?;
    }
    Ok(Verdict::Passed)
}

fn one_of_several_changes_wins(subject: &Subject<'_>) -> Result<Verdict, String> {
    for round in 0..ROUNDS {
        let old = subject.save(&subject.name(&round.to_string()), &text(RACERS), None)?;
        let save_or_remove = |store: &dyn Store, number| {
            if number == round % RACERS {
                return store.remove(&old.name, &old.revision).map(|()| None);
            }
            let revision = store.save(&old.name, &text(number), Some(&old.revision))?;
            Ok(Some(Entry::new(&old.name, text(number), revision)))
        };
        subject.expect(&old.name, only_winner(subject.race(save_or_remove))?.as_ref())?;
    }
    Ok(Verdict::Passed)
}

fn saves_to_different_names_all_succeed(subject: &Subject<'_>) -> Result<Verdict, String> {
    let save_repeatedly = |store: &dyn Store, number: usize| {
        let name = subject.name(&number.to_string());
        let mut revision = store.save(&name, &text(0), None)?;
        for round in 1..=ROUNDS {
            revision = store.save(&name, &text(round), Some(&revision))?;
        }
        Ok(Entry::new(name, text(ROUNDS), revision))
    };
    for result in subject.race(save_repeatedly) {
        let entry = succeeds("save", result)?;
        subject.expect(&entry.name, Some(&entry))?;
    }
    Ok(Verdict::Passed)
}

fn a_lock_has_one_holder(subject: &Subject<'_>) -> Result<Verdict, String> {
    let name = subject.name("a");
    let Some(lock) = succeeds("lock", subject.one.lock(&name))? else {
        return Ok(Verdict::Skipped("the store has no locks".into()));
    };
    let entry = subject.save(&name, &text(1), None)?;
    subject.expect(&name, Some(&entry))?;
    succeeds("remove", subject.one.remove(&name, &entry.revision))?;
    for store in [subject.one, subject.other] {
        if !matches!(store.lock(&name), Err(Error::Locked { .. })) {
            return Err("locking a name that is locked should return Error::locked".into());
        }
    }
    succeeds("locking another name", subject.other.lock(&subject.name("b")))?;
    drop(lock);
    succeeds("locking a name whose lock was dropped", subject.other.lock(&name))?;
    Ok(Verdict::Passed)
}
