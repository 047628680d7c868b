//! Makes up a value for one place in the inputs, or changes the value that is there.
//!
//! Every value fits the schema, and is one that a user of Terraform or Pulumi could write. What those programs would
//! refuse by themselves never reaches a provider, so no provider has to cope with it.

use fastrand::Rng;

use super::hints::{Hints, LearnedHints};
use super::holds::Holds;
use super::scalars::{self, NumberRange, below, one_in, pick};
use crate::provider::schema::{Properties, Property, PropertyType};
use crate::testing::planning::shape::{Place, Shape, child, keys};
use crate::value::{Archive, ArchiveSource, Asset, AssetSource, PathStep, PropertyPath};
use crate::{Map, Value};

/// The depth from which a value gets only what it requires.
const MAX_OPTIONAL_DEPTH: usize = 8;
/// The depth at which making a value fails. Only a type that requires itself gets there.
const MAX_DEPTH: usize = 24;
/// The most items that a change gives a list or a map.
const MAX_ITEMS: usize = 8;

/// A source of values for one case.
pub(super) struct ValueMaker<'a> {
    pub(super) rng: Rng,
    pub(super) shape: &'a Shape,
    pub(super) holds: &'a Holds,
    pub(super) hints: &'a LearnedHints,
    pub(super) range: NumberRange,
}

impl<'a> ValueMaker<'a> {
    /// Returns a new value, or `None` if there can be none: it is held, or it needs something that is.
    pub(super) fn make(&mut self, place: Place<'a>, path: &PropertyPath) -> Option<Value> {
        if self.holds.covers(path) || path.steps().len() > MAX_DEPTH {
            return None;
        }
        Some(match place.kind {
            PropertyType::Bool => self.rng.bool().into(),
            PropertyType::Integer | PropertyType::Number => self.number(place, path, None),
            PropertyType::String => self.string(place, path),
            PropertyType::Enum(values) if !values.is_empty() => pick(&mut self.rng, values).clone(),
            PropertyType::OneOf(kinds) if !kinds.is_empty() => {
                let kind = self.shape.resolve(pick(&mut self.rng, kinds));
                self.make(Place { kind, ..place }, path)?
            }
            PropertyType::Object(properties) => self.object(place, path, properties)?.into(),
            PropertyType::List(_) | PropertyType::Set(_) => {
                let count = self.item_count(place, path);
                (0..count).map(|index| self.member(place, path, PathStep::Index(index))).collect::<Option<_>>()?
            }
            PropertyType::Tuple(kinds) => {
                (0..kinds.len()).map(|index| self.member(place, path, PathStep::Index(index))).collect::<Option<_>>()?
            }
            PropertyType::Map(_) => {
                let mut map = Map::new();
                for _ in 0..self.item_count(place, path) {
                    self.add_entry(place, path, &mut map);
                }
                map.into()
            }
            PropertyType::Asset => self.asset(),
            PropertyType::Archive => {
                let assets = Map::from([("fuzz".into(), self.asset())]);
                Archive { source: Some(ArchiveSource::Assets(assets)), hash: None }.into()
            }
            PropertyType::Any => {
                let kind = *pick(&mut self.rng, &[&PropertyType::String, &PropertyType::Integer, &PropertyType::Bool]);
                match below(&mut self.rng, 8) {
                    0 => Map::new().into(),
                    1 => Value::List(Vec::new()),
                    _ => self.make(Place { kind, ..place }, path)?,
                }
            }
            _ => return None,
        })
    }

    /// Returns another value in place of `current`, or `None` if this attempt found none.
    pub(super) fn change(&mut self, mut place: Place<'a>, path: &PropertyPath, current: &Value) -> Option<Value> {
        if self.can_be_null(place) && one_in(&mut self.rng, 8) {
            return Some(Value::Null);
        }
        place.is_secret |= current.is_secret();
        // Where the schema does not say, the value shows its type.
        if *place.kind == PropertyType::Any {
            place.kind = match current.expose() {
                Value::String(_) => &PropertyType::String,
                Value::Number(_) => &PropertyType::Integer,
                Value::Bool(_) => &PropertyType::Bool,
                _ => place.kind,
            };
        }
        let is_any = *place.kind == PropertyType::Any;
        // A secret matches none of the first arms, so nothing is ever derived from one.
        match (current, place.kind) {
            (Value::Bool(flag), PropertyType::Bool) => Some((!flag).into()),
            (Value::Number(_), PropertyType::Integer | PropertyType::Number) => {
                Some(self.number(place, path, current.as_i64()))
            }
            (Value::String(text), PropertyType::String) if !place.is_secret && one_in(&mut self.rng, 3) => {
                Some(scalars::edited_string(&mut self.rng, text).into())
            }
            (Value::List(items), PropertyType::List(_) | PropertyType::Set(_) | PropertyType::Any) => {
                self.changed_list(place, path, items.clone()).map(Value::List)
            }
            (Value::Map(map), _) if is_any || matches!(place.kind, PropertyType::Map(_)) => {
                let mut map = map.clone();
                if map.len() >= MAX_ITEMS || one_in(&mut self.rng, 3) {
                    map = Map::new();
                } else {
                    self.add_entry(place, path, &mut map);
                }
                Some(map.into())
            }
            _ => self.make(place, path),
        }
    }

    /// Pulumi's SDKs leave out a property that is null, but keep such an item.
    fn can_be_null(&self, place: Place<'_>) -> bool {
        !place.is_block() && !place.is_required() && (place.is_item || self.shape.is_terraform())
    }

    fn changed_list(&mut self, place: Place<'a>, path: &PropertyPath, mut items: Vec<Value>) -> Option<Vec<Value>> {
        match below(&mut self.rng, 6) {
            0 => items.clear(),
            1 | 2 if items.len() > 1 => {
                let turn = 1 + below(&mut self.rng, items.len() - 1);
                items.rotate_left(turn);
            }
            3 if !items.is_empty() => items.push(pick(&mut self.rng, &items).clone()),
            _ => items.push(self.member(place, path, PathStep::Index(items.len()))?),
        }
        let (fewest, most) = item_bounds(place);
        if (fewest..=most).contains(&items.len()) { Some(items) } else { None }
    }

    fn member(&mut self, place: Place<'a>, path: &PropertyPath, step: PathStep) -> Option<Value> {
        self.make(self.shape.step(place, &step), &child(path, step))
    }

    fn object(&mut self, place: Place<'a>, path: &PropertyPath, properties: &Properties) -> Option<Map> {
        let mut object = Map::new();
        // About two optional properties for each object: the more there are, the likelier it is that one is refused.
        let odds = (properties.len() / 2).max(2);
        for (name, property) in properties {
            let step = PathStep::Key(name.clone());
            if property.required {
                object.set(name, self.member(place, path, step)?);
            } else if is_settable(self.shape, path, name, property)
                && path.steps().len() < MAX_OPTIONAL_DEPTH
                && one_in(&mut self.rng, odds)
                && let Some(value) = self.member(place, path, step)
            {
                object.set(name, value);
            }
        }
        Some(object)
    }

    fn add_entry(&mut self, place: Place<'a>, path: &PropertyPath, map: &mut Map) {
        let key = scalars::map_key(&mut self.rng);
        if let Some(value) = self.member(place, path, PathStep::Key(key.clone())) {
            map.set(key, value);
        }
    }

    fn item_count(&mut self, place: Place<'_>, path: &PropertyPath) -> usize {
        let (fewest, most) = item_bounds(place);
        if path.steps().len() >= MAX_OPTIONAL_DEPTH {
            return fewest;
        }
        (*pick(&mut self.rng, &[0, 1, 1, 1, 2, 3])).min(most).max(fewest)
    }

    fn string(&mut self, place: Place<'_>, path: &PropertyPath) -> Value {
        let name = keys(path).next_back().unwrap_or_default();
        let about = format!("{name} {}", description(place)).to_lowercase();
        if place.is_secret {
            return Value::secret(scalars::secret_string(&mut self.rng, name, &about));
        }
        let hints = self.hints_for(place, path);
        scalars::string(&mut self.rng, &about, &hints).into()
    }

    fn number(&mut self, place: Place<'_>, path: &PropertyPath, current: Option<i64>) -> Value {
        if *place.kind == PropertyType::Number && one_in(&mut self.rng, 12) {
            return scalars::fraction(&mut self.rng);
        }
        let hints = self.hints_for(place, path);
        scalars::integer(&mut self.rng, self.range, current, &hints)
    }

    fn asset(&mut self) -> Value {
        let text = scalars::string(&mut self.rng, "", &Hints::default());
        Asset { source: Some(AssetSource::Text(text)), hash: None }.into()
    }

    fn hints_for(&self, place: Place<'_>, path: &PropertyPath) -> Hints {
        self.hints.for_input(keys(path).next_back().unwrap_or_default(), description(place))
    }
}

/// Whether a user can give this property of the object at `parent`.
pub(super) fn is_settable(shape: &Shape, parent: &PropertyPath, name: &str, property: &Property) -> bool {
    // SDKv2 declares every resource's id as optional, and then refuses one that is given.
    let is_own_id = shape.is_terraform() && parent.steps().is_empty() && name == "id" && property.computed;
    !property.read_only && !is_own_id
}

/// Returns the fewest and the most items that a list or a map may have.
fn item_bounds(place: Place<'_>) -> (usize, usize) {
    match place.property.and_then(|property| property.block) {
        Some(block) => (block.min_items, block.max_items.unwrap_or(MAX_ITEMS.max(block.min_items))),
        None => (0, MAX_ITEMS),
    }
}

fn description(place: Place<'_>) -> &str {
    place.property.map_or("", |property| &property.description)
}
