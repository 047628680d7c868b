//! Properties by name.
//!
//! Most maps have a few entries and never change, and a `BTreeMap` takes over 600 bytes for the first one. So a map is a
//! sorted list, until a change would have to move much of that.

use std::cmp::Ordering;
use std::collections::{BTreeMap, btree_map};
use std::{fmt, mem, slice, vec};

use super::Value;

/// The most entries that one insertion or removal may move.
const MOST_MOVED: usize = 64;

/// Named properties, in the order of their names. [`props!`](crate::props) writes one.
///
/// Its methods cost no more than those of a [`BTreeMap`]. Indexing with a key that it lacks gives [`Value::Null`].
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
pub struct Map(Form<Vec<(String, Value)>, Box<Tree>>);

type Tree = BTreeMap<String, Value>;

#[derive(Clone, Debug)]
enum Form<L, T> {
    List(L),
    Tree(T),
}

/// The order of `str`. Most keys differ in their first byte, which saves a call.
fn order(first: &str, second: &str) -> Ordering {
    first.bytes().next().cmp(&second.bytes().next()).then_with(|| first.cmp(second))
}

fn search(list: &[(String, Value)], key: &str) -> Result<usize, usize> {
    list.binary_search_by(|(each, _)| order(each, key))
}

impl Map {
    /// One with no entries.
    pub const fn new() -> Map {
        Map(Form::List(Vec::new()))
    }

    /// How many entries it has.
    pub fn len(&self) -> usize {
        self.iter().len()
    }

    /// Whether it has none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Whether it has this key, even if its value is null.
    pub fn contains_key(&self, key: &str) -> bool {
        self.get(key).is_some()
    }

    /// The value under this key.
    pub fn get(&self, key: &str) -> Option<&Value> {
        self.get_key_value(key).map(|(_, value)| value)
    }

    /// The entry with this key.
    pub fn get_key_value(&self, key: &str) -> Option<(&String, &Value)> {
        match &self.0 {
            Form::List(list) => search(list, key).ok().map(|at| (&list[at].0, &list[at].1)),
            Form::Tree(tree) => tree.get_key_value(key),
        }
    }

    /// The value under this key, to change.
    pub fn get_mut(&mut self, key: &str) -> Option<&mut Value> {
        match &mut self.0 {
            Form::List(list) => search(list, key).ok().map(|at| &mut list[at].1),
            Form::Tree(tree) => tree.get_mut(key),
        }
    }

    /// Sets a key's value, converting both as [`props!`](crate::props) does.
    pub fn set(&mut self, key: impl Into<String>, value: impl Into<Value>) {
        self.insert(key.into(), value.into());
    }

    /// Sets a key's value, and gives the one that it had.
    pub fn insert(&mut self, key: String, value: Value) -> Option<Value> {
        if let Form::List(list) = &mut self.0 {
            match search(list, &key) {
                Ok(at) => return Some(mem::replace(&mut list[at].1, value)),
                Err(at) if list.len() - at <= MOST_MOVED => {
                    list.insert(at, (key, value));
                    return None;
                }
                Err(_) => {}
            }
        }
        self.tree().insert(key, value)
    }

    /// Takes out a key's value.
    pub fn remove(&mut self, key: &str) -> Option<Value> {
        if let Form::List(list) = &mut self.0 {
            let at = search(list, key).ok()?;
            if list.len() - at <= MOST_MOVED {
                return Some(list.remove(at).1);
            }
        }
        self.tree().remove(key)
    }

    /// Keeps the entries that pass a test.
    pub fn retain(&mut self, mut keep: impl FnMut(&String, &mut Value) -> bool) {
        match &mut self.0 {
            Form::List(list) => list.retain_mut(|(key, value)| keep(key, value)),
            Form::Tree(tree) => tree.retain(keep),
        }
    }

    /// Its entries.
    pub fn iter(&self) -> Iter<'_> {
        Iter(match &self.0 {
            Form::List(list) => Form::List(list.iter()),
            Form::Tree(tree) => Form::Tree(tree.iter()),
        })
    }

    /// Its entries, with the values to change.
    pub fn iter_mut(&mut self) -> IterMut<'_> {
        IterMut(match &mut self.0 {
            Form::List(list) => Form::List(list.iter_mut()),
            Form::Tree(tree) => Form::Tree(tree.iter_mut()),
        })
    }

    /// Its keys.
    pub fn keys(&self) -> impl ExactSizeIterator<Item = &String> {
        self.iter().map(|(key, _)| key)
    }

    /// Its values.
    pub fn values(&self) -> impl ExactSizeIterator<Item = &Value> {
        self.iter().map(|(_, value)| value)
    }

    /// Its values, to change.
    pub fn values_mut(&mut self) -> impl ExactSizeIterator<Item = &mut Value> {
        self.iter_mut().map(|(_, value)| value)
    }

    /// This map as a string of JSON, which is secret or unknown if any part is. See [`Value::to_json_text`].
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

    /// Gives back the room that insertions have left over.
    pub(crate) fn shrink_to_fit(&mut self) {
        if let Form::List(list) = &mut self.0 {
            list.shrink_to_fit();
        }
    }

    fn tree(&mut self) -> &mut Tree {
        if let Form::List(list) = &mut self.0 {
            self.0 = Form::Tree(Box::new(mem::take(list).into_iter().collect()));
        }
        let Form::Tree(tree) = &mut self.0 else { unreachable!("it has just become one") };
        tree
    }
}

macro_rules! iterators {
    ($($name:ident$(<$life:lifetime>)? of $owner:ty, $list:ty, $tree:ty => $item:ty;)*) => {$(
        #[doc = concat!("The entries of a `", stringify!($owner), "`, in order.")]
        #[derive(Debug)]
        pub struct $name$(<$life>)?(Form<$list, $tree>);

        impl$(<$life>)? Iterator for $name$(<$life>)? {
            type Item = $item;

            #[inline]
            fn next(&mut self) -> Option<$item> {
                match &mut self.0 {
                    Form::List(list) => list.next().map(|(key, value)| -> $item { (key, value) }),
                    Form::Tree(tree) => tree.next(),
                }
            }

            fn size_hint(&self) -> (usize, Option<usize>) {
                match &self.0 {
                    Form::List(list) => list.size_hint(),
                    Form::Tree(tree) => tree.size_hint(),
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
        IntoIter(match self.0 {
            Form::List(list) => Form::List(list.into_iter()),
            Form::Tree(tree) => Form::Tree(tree.into_iter()),
        })
    }
}

/// Of a key that is repeated, the last value counts.
impl FromIterator<(String, Value)> for Map {
    fn from_iter<I: IntoIterator<Item = (String, Value)>>(entries: I) -> Map {
        let mut list = Vec::from_iter(entries);
        if !list.is_sorted_by(|first, second| order(&first.0, &second.0).is_lt()) {
            list.reverse();
            list.sort_by(|first, second| order(&first.0, &second.0));
            list.dedup_by(|second, first| first.0 == second.0);
        }
        Map(Form::List(list))
    }
}

impl<const N: usize> From<[(String, Value); N]> for Map {
    fn from(entries: [(String, Value); N]) -> Map {
        Map::from_iter(entries)
    }
}

impl Extend<(String, Value)> for Map {
    fn extend<I: IntoIterator<Item = (String, Value)>>(&mut self, entries: I) {
        entries.into_iter().for_each(|(key, value)| drop(self.insert(key, value)));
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
        self.len() == other.len() && self.iter().eq(other)
    }
}

impl fmt::Debug for Map {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self).finish()
    }
}

/// As JSON, with no secret shown.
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
        let (mut random, mut trees) = (fastrand::Rng::with_seed(1), 0);
        for round in 0..60 {
            let entry = |random: &mut fastrand::Rng| (random.usize(..=round * 8).to_string(), random.u16(..).into());
            let first: Vec<(String, Value)> = (0..round * 3).map(|_| entry(&mut random)).collect();
            let (mut ours, mut theirs) = (Map::from_iter(first.clone()), BTreeMap::from_iter(first));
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
            trees += usize::from(matches!(ours.0, Form::Tree(_)));
            assert_eq!((ours.len(), &ours), (theirs.len(), &Map::from_iter(theirs.clone())));
            assert!(ours.iter_mut().eq(&mut theirs) && ours.iter().eq(&theirs) && ours.into_iter().eq(theirs));
        }
        assert!((1..60).contains(&trees), "only one form was tried");
    }
}
