//! [`Map`]: values by key.
//!
//! Most maps have a few entries and never change, and a `BTreeMap` takes over 600 bytes for its first entry. So a map
//! starts as a sorted `Vec`, and becomes a `BTreeMap` only when an insertion or removal would shift many entries.
//!
//! A resource's state is cloned many times on its way to a provider and a store. So clones share their entries, and the
//! first mutable access to one copies them. Code that seldom has anything to change should therefore look first.
//! If it looks at each level, it may read a value once for each level above it, up to [`MAX_DEPTH`](super::MAX_DEPTH).

use std::cmp::Ordering;
use std::collections::{BTreeMap, btree_map};
use std::sync::Arc;
use std::{fmt, mem, slice, vec};

use super::Value;

/// The most entries that one insertion or removal may shift before the list is converted to a tree.
const MAX_SHIFTED_ENTRIES: usize = 64;

/// A map from strings to [`Value`]s, sorted by key. Build one with [`props!`](crate::props).
///
/// Cloning is cheap, since clones share their entries until one of them is changed. Apart from the copy that this takes,
/// its methods cost no more than those of a [`BTreeMap`]. Indexing with a missing key returns [`Value::Null`].
///
/// ```
/// use provhost::{Value, props};
///
/// let mut inputs = props! { "size": 3, "name": "logs" };
/// inputs.set("region", "north");
/// assert!(inputs.keys().eq(["name", "region", "size"]));
/// assert_eq!((inputs["size"].as_i64(), &inputs["colour"]), (Some(3), &Value::Null));
/// ```
#[derive(Clone)]
pub struct Map(Option<Arc<Entries>>);

/// The entries of a map. A new map has `None` in their place, so that it allocates nothing.
type Entries = Storage<Vec<(String, Value)>, Box<Tree>>;

static NO_ENTRIES: Entries = Storage::List(Vec::new());

type Tree = BTreeMap<String, Value>;

/// The two ways in which a map is stored. Its iterators have the same two.
#[derive(Clone, Debug)]
enum Storage<L, T> {
    List(L),
    Tree(T),
}

/// Compares as `str` does. Most keys differ in their first byte, and checking that first saves a function call.
fn compare_keys(first: &str, second: &str) -> Ordering {
    first.bytes().next().cmp(&second.bytes().next()).then_with(|| first.cmp(second))
}

/// Returns the index of `key`, or as an error the index at which it belongs.
fn search(list: &[(String, Value)], key: &str) -> Result<usize, usize> {
    list.binary_search_by(|(each, _)| compare_keys(each, key))
}

impl Map {
    /// Returns an empty map.
    pub const fn new() -> Map {
        Map(None)
    }

    /// Returns the number of entries.
    pub fn len(&self) -> usize {
        self.iter().len()
    }

    /// Whether it has no entries.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Whether it has this key, even if its value is null.
    pub fn contains_key(&self, key: &str) -> bool {
        self.get(key).is_some()
    }

    /// Returns the value under a key.
    pub fn get(&self, key: &str) -> Option<&Value> {
        self.get_key_value(key).map(|(_, value)| value)
    }

    /// Returns the stored key together with its value.
    pub fn get_key_value(&self, key: &str) -> Option<(&String, &Value)> {
        match self.entries() {
            Storage::List(list) => search(list, key).ok().map(|index| (&list[index].0, &list[index].1)),
            Storage::Tree(tree) => tree.get_key_value(key),
        }
    }

    /// Returns a mutable reference to the value under a key.
    pub fn get_mut(&mut self, key: &str) -> Option<&mut Value> {
        // Looking first avoids a copy.
        self.get(key)?;
        match self.entries_mut() {
            Storage::List(list) => search(list, key).ok().map(|index| &mut list[index].1),
            Storage::Tree(tree) => tree.get_mut(key),
        }
    }

    /// Sets a key's value, converting both as [`props!`](crate::props) does.
    pub fn set(&mut self, key: impl Into<String>, value: impl Into<Value>) {
        self.insert(key.into(), value.into());
    }

    /// Sets a key's value, and returns its previous value.
    pub fn insert(&mut self, key: String, value: Value) -> Option<Value> {
        if let Storage::List(list) = self.entries_mut() {
            match search(list, &key) {
                Ok(index) => return Some(mem::replace(&mut list[index].1, value)),
                Err(index) if list.len() - index <= MAX_SHIFTED_ENTRIES => {
                    list.insert(index, (key, value));
                    return None;
                }
                Err(_) => {}
            }
        }
        self.convert_to_tree().insert(key, value)
    }

    /// Removes a key, and returns its value.
    pub fn remove(&mut self, key: &str) -> Option<Value> {
        // Looking first avoids a copy.
        self.get(key)?;
        if let Storage::List(list) = self.entries_mut() {
            let index = search(list, key).ok()?;
            if list.len() - index <= MAX_SHIFTED_ENTRIES {
                return Some(list.remove(index).1);
            }
        }
        self.convert_to_tree().remove(key)
    }

    /// Removes the entries for which `keep` returns false.
    pub fn retain(&mut self, mut keep: impl FnMut(&String, &mut Value) -> bool) {
        match self.entries_mut() {
            Storage::List(list) => list.retain_mut(|(key, value)| keep(key, value)),
            Storage::Tree(tree) => tree.retain(keep),
        }
    }

    /// Iterates over the entries, sorted by key.
    pub fn iter(&self) -> Iter<'_> {
        Iter(match self.entries() {
            Storage::List(list) => Storage::List(list.iter()),
            Storage::Tree(tree) => Storage::Tree(tree.iter()),
        })
    }

    /// Iterates over the entries, sorted by key, with mutable values.
    pub fn iter_mut(&mut self) -> IterMut<'_> {
        if self.0.is_none() {
            return IterMut(Storage::List(slice::IterMut::default()));
        }
        IterMut(match self.entries_mut() {
            Storage::List(list) => Storage::List(list.iter_mut()),
            Storage::Tree(tree) => Storage::Tree(tree.iter_mut()),
        })
    }

    /// Iterates over the keys, in sorted order.
    pub fn keys(&self) -> impl ExactSizeIterator<Item = &String> {
        self.iter().map(|(key, _)| key)
    }

    /// Iterates over the values, in the order of their keys.
    pub fn values(&self) -> impl ExactSizeIterator<Item = &Value> {
        self.iter().map(|(_, value)| value)
    }

    /// Iterates over mutable values, in the order of their keys.
    pub fn values_mut(&mut self) -> impl ExactSizeIterator<Item = &mut Value> {
        self.iter_mut().map(|(_, value)| value)
    }

    /// Returns this map as a string of JSON, which is secret or unknown if any part is. See [`Value::to_json_text`].
    ///
    /// ```
    /// use provhost::{Value, props};
    ///
    /// let data = props! { "password": Value::secret("hunter2") };
    /// let inputs = props! { "mount": "secret", "name": "login", "data_json": data.to_json_text() };
    /// assert_eq!(inputs["data_json"], Value::secret(r#"{"password":"hunter2"}"#));
    /// ```
    #[must_use]
    pub fn to_json_text(&self) -> Value {
        Value::Map(self.clone()).to_json_text()
    }

    /// Frees the spare capacity that insertions have left.
    pub(crate) fn shrink_to_fit(&mut self) {
        if let Some(Storage::List(list)) = self.0.as_mut().and_then(Arc::get_mut) {
            list.shrink_to_fit();
        }
    }

    fn entries(&self) -> &Entries {
        self.0.as_deref().unwrap_or(&NO_ENTRIES)
    }

    /// Returns the entries for changing. They are copied first if a clone shares them.
    fn entries_mut(&mut self) -> &mut Entries {
        Arc::make_mut(self.0.get_or_insert_with(|| Arc::new(NO_ENTRIES.clone())))
    }

    fn convert_to_tree(&mut self) -> &mut Tree {
        let entries = self.entries_mut();
        if let Storage::List(list) = entries {
            *entries = Storage::Tree(Box::new(mem::take(list).into_iter().collect()));
        }
        let Storage::Tree(tree) = entries else { unreachable!("the list has just been converted") };
        tree
    }
}

/// Defines a map's iterator types. Each line is `NAME of OWNER, LIST_ITERATOR, TREE_ITERATOR => ITEM;`.
macro_rules! iterators {
    ($($name:ident$(<$life:lifetime>)? of $owner:ty, $list:ty, $tree:ty => $item:ty;)*) => {$(
        #[doc = concat!("An iterator over the entries of a `", stringify!($owner), "`, sorted by key.")]
        #[derive(Debug)]
        pub struct $name$(<$life>)?(Storage<$list, $tree>);

        impl$(<$life>)? Iterator for $name$(<$life>)? {
            type Item = $item;

            #[inline]
            fn next(&mut self) -> Option<$item> {
                match &mut self.0 {
                    Storage::List(list) => list.next().map(|(key, value)| -> $item { (key, value) }),
                    Storage::Tree(tree) => tree.next(),
                }
            }

            fn size_hint(&self) -> (usize, Option<usize>) {
                match &self.0 {
                    Storage::List(list) => list.size_hint(),
                    Storage::Tree(tree) => tree.size_hint(),
                }
            }
        }

        impl$(<$life>)? ExactSizeIterator for $name$(<$life>)? {}
    )*};
}

iterators! {
    Iter<'a> of &Map, slice::Iter<'a, (String, Value)>, btree_map::Iter<'a, String, Value> => (&'a String, &'a Value);
    IterMut<'a> of &mut Map, slice::IterMut<'a, (String, Value)>, btree_map::IterMut<'a, String, Value> => (&'a String, &'a mut Value);
    IntoIter of Map, vec::IntoIter<(String, Value)>, btree_map::IntoIter<String, Value> => (String, Value);
}

impl<'a> IntoIterator for &'a Map {
    type Item = (&'a String, &'a Value);
    type IntoIter = Iter<'a>;

    fn into_iter(self) -> Iter<'a> {
        self.iter()
    }
}

impl<'a> IntoIterator for &'a mut Map {
    type Item = (&'a String, &'a mut Value);
    type IntoIter = IterMut<'a>;

    fn into_iter(self) -> IterMut<'a> {
        self.iter_mut()
    }
}

impl IntoIterator for Map {
    type Item = (String, Value);
    type IntoIter = IntoIter;

    fn into_iter(self) -> IntoIter {
        let Some(entries) = self.0 else { return IntoIter(Storage::List(vec::IntoIter::default())) };
        IntoIter(match Arc::unwrap_or_clone(entries) {
            Storage::List(list) => Storage::List(list.into_iter()),
            Storage::Tree(tree) => Storage::Tree(tree.into_iter()),
        })
    }
}

/// If a key is repeated, its last value is kept.
impl FromIterator<(String, Value)> for Map {
    fn from_iter<I: IntoIterator<Item = (String, Value)>>(entries: I) -> Map {
        let mut list = Vec::from_iter(entries);
        if !list.is_sorted_by(|first, second| compare_keys(&first.0, &second.0).is_lt()) {
            // The sort is stable and `dedup_by` keeps the first of each key, so reversing makes the last one win.
            list.reverse();
            list.sort_by(|first, second| compare_keys(&first.0, &second.0));
            list.dedup_by(|second, first| first.0 == second.0);
        }
        if list.is_empty() { Map::new() } else { Map(Some(Arc::new(Storage::List(list)))) }
    }
}

impl<const N: usize> From<[(String, Value); N]> for Map {
    fn from(entries: [(String, Value); N]) -> Map {
        Map::from_iter(entries)
    }
}

impl Extend<(String, Value)> for Map {
    fn extend<I: IntoIterator<Item = (String, Value)>>(&mut self, entries: I) {
        for (key, value) in entries {
            self.insert(key, value);
        }
    }
}

impl<K: AsRef<str> + ?Sized> std::ops::Index<&K> for Map {
    type Output = Value;

    fn index(&self, key: &K) -> &Value {
        self.get(key.as_ref()).unwrap_or(&Value::Null)
    }
}

impl Default for Map {
    fn default() -> Map {
        Map::new()
    }
}

impl PartialEq for Map {
    fn eq(&self, other: &Map) -> bool {
        std::ptr::eq(self.entries(), other.entries()) || (self.len() == other.len() && self.iter().eq(other))
    }
}

impl fmt::Debug for Map {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self).finish()
    }
}

/// Shows the map as JSON, with secrets masked.
impl fmt::Display for Map {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&Value::Map(self.clone()), f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_does_what_a_btreemap_does_in_both_forms() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut trees = 0;
        for round in 0..60 {
            let entry = |random: &mut fastrand::Rng| (random.usize(..=round * 8).to_string(), random.u16(..).into());
            let first: Vec<(String, Value)> = (0..round * 3).map(|_| entry(&mut random)).collect();
            let mut ours = Map::from_iter(first.clone());
            let mut theirs = BTreeMap::from_iter(first);
            let our_clone = ours.clone();
            let their_clone = theirs.clone();
            for _ in 0..200 {
                let (key, value) = entry(&mut random);
                match random.u8(..50) {
                    0 => {
                        ours.retain(|each, _| !each.starts_with(&key));
                        theirs.retain(|each, _| !each.starts_with(&key));
                    }
                    1..20 => assert_eq!(ours.insert(key.clone(), value.clone()), theirs.insert(key, value)),
                    20..30 => assert_eq!(ours.remove(&key), theirs.remove(&key)),
                    30..40 => assert_eq!(ours.get_mut(&key), theirs.get_mut(&key)),
                    _ => assert_eq!(ours.get_key_value(&key), theirs.get_key_value(&key)),
                }
            }
            assert!(our_clone.iter().eq(&their_clone), "a change has reached a clone");
            trees += usize::from(matches!(ours.entries(), Storage::Tree(_)));
            assert_eq!((ours.len(), &ours), (theirs.len(), &Map::from_iter(theirs.clone())));
            assert!(ours.iter_mut().eq(&mut theirs) && ours.iter().eq(&theirs) && ours.into_iter().eq(theirs));
        }
        assert!((1..60).contains(&trees), "only one form was tried");
    }
}
