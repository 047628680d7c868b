//! A set of known secrets: those of one request, one run, one process or one configuration.
//!
//! Learning a secret only notes it. The indexes that find it are brought up to date when a text is first searched, so
//! a call that prints nothing pays for no masking.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use parking_lot::{RwLock, RwLockReadGuard, RwLockWriteGuard};

use super::decoding::search;
use super::escapes::{spellings, without_white_space};
use super::fields::{Role, could_be_password, fields, is_credential_name};
use super::fragments::{Fragments, MIN_SECRET_LEN, PIECE_LEN};
use super::marking::{mark_where, own_text};
use super::wholes::WholeSecrets;
use crate::value::{Map, Value, dynamic_code};

/// The length of the shortest line of a `__provider` that is masked. Node's is source code, whose short lines, such as
/// `id,`, reveal nothing.
const MIN_CODE_LINE_LEN: usize = 20;

/// A set of secrets, with one index for masking text and one for marking values.
#[derive(Default)]
pub(crate) struct Secrets {
    learned: RwLock<Learned>,
    masking: RwLock<Index<Fragments>>,
    marking: RwLock<Index<CopyIndex>>,
    /// In the set of a run, the secrets that are values of its ephemeral resources.
    ephemeral: OnceLock<Box<Secrets>>,
}

/// The secrets themselves, from which the indexes are built.
#[derive(Default)]
struct Learned {
    /// The secrets in the order in which they were learned, so that an index can resume where it left off.
    entries: Vec<Entry>,
    seen: HashSet<Entry>,
    /// The names of the properties that held them.
    names: HashSet<String>,
    /// The words that also occur outside any secret. See [`Secrets::of`].
    public_words: HashSet<String>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Entry {
    text: Arc<str>,
    kind: Kind,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Kind {
    Secret,
    /// An ordinary word inside a secret map, such as the user's name beside a password.
    Word,
    /// The text of a `__provider`.
    Code,
    /// A configuration value that is not marked, but whose key is named like a credential. It is always masked in text.
    /// Its copies are marked only if it also looks like a password.
    Suspected,
}

/// An index that is built lazily from [`Learned::entries`].
#[derive(Default)]
struct Index<T> {
    index: T,
    /// How many of the entries have been added to it.
    count: usize,
}

/// The index that decides whether a value is a copy of a secret.
#[derive(Default)]
struct CopyIndex {
    /// A value is a copy if it contains one of these.
    contained: WholeSecrets,
    /// A value is a copy if it equals one of these, which are too short or too ordinary to search for.
    equal: HashSet<Box<str>>,
}

impl Secrets {
    /// The secrets of one request or resource.
    ///
    /// An ordinary word inside a secret map or JSON text marks nothing if these maps also have it unmarked. If the
    /// Kubernetes Secret `billing` has the user name `billing`, for example, its name and id stay readable.
    pub(crate) fn of<'a>(maps: impl IntoIterator<Item = &'a Map>) -> Secrets {
        let maps = Vec::from_iter(maps);
        let mut learned = Learned::default();
        for map in &maps {
            learned.learn_map(map, None);
        }
        let may_be_public = |entry: &Entry| entry.kind == Kind::Word || entry.text.trim_start().starts_with(['{', '[']);
        if learned.entries.iter().any(may_be_public) {
            for value in maps.iter().flat_map(|map| map.values()) {
                learned.note_public_words(value);
            }
        }
        Secrets { learned: RwLock::new(learned), ..Secrets::default() }
    }

    /// Every secret in a map, whether or not the map also has it unmarked.
    pub(crate) fn of_marked(map: &Map) -> Secrets {
        let secrets = Secrets::default();
        secrets.add_map(map);
        secrets
    }

    /// Adds every secret in a map.
    pub(super) fn add_map(&self, map: &Map) {
        self.learned.write().learn_map(map, None);
    }

    /// Adds the secrets in a provider's configuration, and the unmarked values whose keys are named like credentials.
    pub(super) fn add_config(&self, config: &Map) {
        let mut learned = self.learned.write();
        learned.learn_map(config, None);
        for (key, value) in config {
            learned.learn_suspected(key, value);
        }
    }

    pub(super) fn add_text(&self, text: &str) {
        self.learned.write().add(Entry { text: text.into(), kind: Kind::Secret });
    }

    /// Adds all that another set knows. The texts are shared, not copied.
    pub(super) fn add_all(&self, other: &Secrets) {
        let theirs = other.learned.read();
        if theirs.entries.is_empty() && theirs.names.is_empty() {
            return;
        }
        let entries = theirs.entries.clone();
        let names = theirs.names.clone();
        drop(theirs);
        let mut learned = self.learned.write();
        learned.names.extend(names);
        for entry in entries {
            learned.add(entry);
        }
    }

    /// Notes that the secrets in the result of an ephemeral resource must not be stored.
    pub(crate) fn note_ephemeral(&self, outputs: &Map) {
        self.ephemeral.get_or_init(Box::default).add_map(outputs);
    }

    /// Whether a value, or any inside it, holds one of those secrets.
    pub(crate) fn has_ephemeral_in(&self, value: &Value) -> bool {
        let Some(ephemeral) = self.ephemeral.get() else { return false };
        value.any(&|inner| own_text(inner).is_some_and(|text| ephemeral.is_in(&text)))
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.learned.read().entries.is_empty()
    }

    pub(super) fn names(&self) -> HashSet<String> {
        self.learned.read().names.clone()
    }

    /// Whether a text is exactly a secret in its own right, and not only a part of one.
    pub(super) fn has_whole(&self, text: &str) -> bool {
        let learned = self.learned.read();
        [Kind::Secret, Kind::Suspected]
            .into_iter()
            .any(|kind| learned.seen.contains(&Entry { text: text.into(), kind }))
    }

    /// Whether a text holds a whole secret, or an encoding of one.
    pub(crate) fn is_in(&self, text: &str) -> bool {
        if self.is_empty() {
            return false;
        }
        let copies = &self.updated_index(&self.marking, CopyIndex::insert).index;
        copies.equal.contains(text) || !search(&copies.contained, text.as_bytes()).is_empty()
    }

    /// Whether a name reveals a secret. A name that only contains a short secret, as `passwords` contains `pass`, does
    /// not.
    pub(crate) fn is_in_name(&self, name: &str) -> bool {
        const DISTINCTIVE_LEN: usize = 8;
        let is_distinctive = |found: &Range<usize>| found.len() >= DISTINCTIVE_LEN.min(name.len());
        self.is_in(name) && self.fragments_in(name.as_bytes()).iter().any(is_distinctive)
    }

    /// Marks each value that [holds](Secrets::is_in) a secret, and `__provider`.
    pub(crate) fn mark_copies(&self, map: &mut Map) {
        dynamic_code::mark_secret(map);
        if !self.is_empty() {
            mark_where(map, &|text| self.is_in(text));
        }
    }

    /// Returns the ranges of `text` that show any part of a secret. They may overlap, and are in no order.
    pub(super) fn fragments_in(&self, text: &[u8]) -> Vec<Range<usize>> {
        if self.is_empty() {
            return Vec::new();
        }
        search(&self.updated_index(&self.masking, insert_fragments).index, text)
    }

    /// Adds the entries that an index lacks, with `insert`, and returns the index locked for reading.
    fn updated_index<'a, T>(
        &self,
        index: &'a RwLock<Index<T>>,
        insert: fn(&mut T, &Entry, &HashSet<String>),
    ) -> RwLockReadGuard<'a, Index<T>> {
        let current = index.read();
        if current.count == self.learned.read().entries.len() {
            return current;
        }
        drop(current);
        let mut current = index.write();
        let learned = self.learned.read();
        for entry in &learned.entries[current.count..] {
            insert(&mut current.index, entry, &learned.public_words);
        }
        current.count = learned.entries.len();
        RwLockWriteGuard::downgrade(current)
    }
}

impl Value {
    /// Marks whatever in this value holds a copy of one of its secrets, as a provider may have left in a stack's state.
    pub fn mark_copies(&mut self) {
        let mut whole = crate::props! { "": std::mem::take(self) };
        Secrets::of_marked(&whole).mark_copies(&mut whole);
        *self = whole.remove("").unwrap_or_default();
    }
}

impl Learned {
    fn add(&mut self, entry: Entry) {
        if !entry.text.is_empty() && self.seen.insert(entry.clone()) {
            self.entries.push(entry);
        }
    }

    /// Learns the secrets in a map. `kind` is `Some` if the map is itself inside a secret.
    fn learn_map(&mut self, map: &Map, kind: Option<Kind>) {
        for (key, value) in map {
            if value.is_secret() || value.as_list().is_some_and(|items| items.iter().any(Value::is_secret)) {
                self.names.insert(key.clone());
            }
            match value.expose().as_str() {
                Some(code) if dynamic_code::is_key(key) => self.add(Entry { text: code.into(), kind: Kind::Code }),
                Some(word) if kind.is_some() && !is_credential_name(key) && !could_be_password(word) => {
                    self.add(Entry { text: word.into(), kind: Kind::Word });
                }
                _ => self.learn_value(value, kind),
            }
        }
    }

    fn learn_value(&mut self, value: &Value, kind: Option<Kind>) {
        match value {
            Value::Map(map) => self.learn_map(map, kind),
            Value::Secret(inner) => self.learn_value(inner, Some(Kind::Secret)),
            _ => {
                if let Some(kind) = kind
                    && let Some(text) = own_text(value)
                {
                    self.add(Entry { text: text.into(), kind });
                }
                for child in value.children() {
                    self.learn_value(child, kind);
                }
            }
        }
    }

    /// Adds the unmarked strings in a value, and their segments and words, to `public_words`.
    fn note_public_words(&mut self, value: &Value) {
        /// A longer text is no name, path or id.
        const MAX_NAME_LEN: usize = 256;
        match value {
            Value::Secret(_) => {}
            Value::String(text) if text.len() <= MAX_NAME_LEN => {
                let segments = text.split(['/', ':']);
                let words = text.split(|char: char| !char.is_alphanumeric());
                self.public_words.extend(segments.chain(words).chain([text.as_str()]).map(String::from));
            }
            _ => {
                for child in value.children() {
                    self.note_public_words(child);
                }
            }
        }
    }

    /// Learns the unmarked configuration values that are probably credentials. `name` is the nearest key above `value`.
    fn learn_suspected(&mut self, name: &str, value: &Value) {
        match value {
            Value::String(text) if is_credential_name(name) => {
                self.add(Entry { text: text.as_str().into(), kind: Kind::Suspected });
            }
            // A URL may have a password in it.
            Value::String(text) if text.contains("://") => {
                for field in fields(text).into_iter().filter(|field| field.role == Role::Credential) {
                    self.add(Entry { text: field.text.into(), kind: Kind::Suspected });
                }
            }
            Value::Map(map) => {
                for (key, each) in map {
                    self.learn_suspected(key, each);
                }
            }
            Value::List(items) => {
                for item in items {
                    self.learn_suspected(name, item);
                }
            }
            _ => {}
        }
    }
}

/// Adds a secret to the masking index, with its fields and the other spellings of each.
fn insert_fragments(fragments: &mut Fragments, entry: &Entry, _: &HashSet<String>) {
    let secret: Arc<[u8]> = entry.text.clone().into();
    if entry.kind == Kind::Code {
        return fragments.insert(secret, MIN_CODE_LINE_LEN);
    }
    let fields = fields(&entry.text).into_iter().map(|field| field.text.into_bytes().into());
    for text in fields.chain([secret]) {
        for spelling in spellings(&text) {
            fragments.insert(spelling.into(), MIN_SECRET_LEN);
        }
        fragments.insert(text, MIN_SECRET_LEN);
    }
}

impl CopyIndex {
    fn insert(&mut self, entry: &Entry, public_words: &HashSet<String>) {
        match entry.kind {
            Kind::Code => return self.contained.insert(entry.text.clone().into()),
            Kind::Word if public_words.contains(&*entry.text) => return,
            Kind::Suspected if !could_be_password(&entry.text) => return,
            Kind::Secret | Kind::Word | Kind::Suspected => self.insert_whole(&entry.text),
        }
        for field in fields(&entry.text) {
            match field.role {
                Role::Credential => self.insert_whole(&field.text.into()),
                Role::JsonWord if field.text.len() >= MIN_SECRET_LEN && !public_words.contains(&field.text) => {
                    self.insert_whole(&format!("\"{}\"", field.text).into());
                    self.equal.insert(field.text.into());
                }
                Role::JsonWord | Role::Part => {}
            }
        }
    }

    fn insert_whole(&mut self, secret: &Arc<str>) {
        let trimmed = secret.trim();
        if trimmed.len() < MIN_SECRET_LEN {
            self.equal.insert((**secret).into());
            return;
        }
        for spelling in spellings(trimmed.as_bytes()) {
            self.contained.insert(spelling.into());
        }
        // So that it is still found once it has been indented or wrapped.
        if let Some(joined) = without_white_space(trimmed.as_bytes())
            && joined.text.len() >= PIECE_LEN
        {
            self.contained.insert(joined.text.into());
        }
        let has_nothing_to_trim = trimmed.len() == secret.len();
        self.contained.insert(if has_nothing_to_trim { secret.clone().into() } else { trimmed.as_bytes().into() });
    }
}
