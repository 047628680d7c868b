//! Generates the cases. It makes no call and has no thread.
//!
//! A case depends only on the seed, its number, and what the generator had learned when it was asked. So the cases of
//! one batch can be generated on any threads, in any order.

use std::sync::Arc;

use fastrand::Rng;

use super::hints::LearnedHints;
use super::holds::Holds;
use super::scalars::{NumberRange, below, one_in, pick};
use super::settings::Fuzz;
use super::values::{ValueMaker, is_settable};
use crate::provider::schema::PropertyType;
use crate::testing::planning::shape::{Place, Shape, child, nodes};
use crate::value::{PathStep, PropertyPath};
use crate::{Error, Map, Result, Value};

/// The most accepted inputs that are kept as starting points.
const MAX_ACCEPTED: usize = 64;
/// How many values a starting point may have, beyond those of the example. Without a limit, cases would only grow.
const MAX_GROWTH: usize = 40;
/// How often to try for a change that is possible, and that keeps what is held.
const ATTEMPTS: usize = 20;

/// One set of inputs to try.
#[derive(Clone, Default, PartialEq)]
pub(super) struct FuzzCase {
    pub(super) inputs: Map,
    /// The inputs that are unknown in a first plan.
    pub(super) unknown: Vec<PropertyPath>,
    /// The top-level inputs that an update changes. There are none unless mutations are allowed.
    pub(super) update: Map,
}

impl FuzzCase {
    pub(super) fn updated_inputs(&self) -> Map {
        let mut inputs = self.inputs.clone();
        inputs.extend(self.update.clone());
        inputs
    }
}

pub(super) struct Generator {
    pub(super) shape: Arc<Shape>,
    pub(super) holds: Holds,
    pub(super) example: Map,
    seed: u64,
    range: NumberRange,
    makes_updates: bool,
    hints: LearnedHints,
    /// Inputs that the provider has accepted. Varying those gets further than starting anew.
    accepted: Vec<Map>,
    max_size: usize,
}

impl Generator {
    /// `example` has been [normalized](super::example::normalize). Fails if it lacks a required input that cannot be
    /// made up.
    pub(super) fn new(fuzz: &Fuzz, shape: Arc<Shape>, example: Map) -> Result<Generator> {
        let range = match (fuzz.allow_mutations, shape.is_terraform()) {
            (true, _) => NumberRange::Modest,
            (false, true) => NumberRange::Any,
            (false, false) => NumberRange::Float,
        };
        let generator = Generator {
            holds: Holds::new(fuzz, &shape, &example)?,
            max_size: nodes(&example).len() + MAX_GROWTH,
            shape,
            example,
            seed: fuzz.seed,
            range,
            makes_updates: fuzz.allow_mutations,
            hints: LearnedHints::default(),
            accepted: Vec::new(),
        };
        generator.completed_example(&mut generator.maker(0))?;
        Ok(generator)
    }

    /// Returns the case with this number. The first is the example itself, with whatever else the schema requires.
    pub(super) fn case(&self, number: usize) -> FuzzCase {
        let maker = &mut self.maker(number);
        let mut inputs = if self.accepted.is_empty() || one_in(&mut maker.rng, 4) {
            self.completed_example(maker).unwrap_or_else(|_| self.example.clone())
        } else {
            pick(&mut maker.rng, &self.accepted).clone()
        };
        if number == 1 {
            return FuzzCase { inputs, ..FuzzCase::default() };
        }
        for _ in 0..*pick(&mut maker.rng, &[1, 1, 1, 2, 2, 4]) {
            self.vary(maker, &mut inputs);
        }
        let unknown = if one_in(&mut maker.rng, 6) { self.unknown_paths(&mut maker.rng, &inputs) } else { Vec::new() };
        let update = if self.makes_updates { self.update(maker, &inputs) } else { Map::new() };
        FuzzCase { inputs, unknown, update }
    }

    pub(super) fn learn_accepted(&mut self, number: usize, inputs: Map) {
        if nodes(&inputs).len() > self.max_size || self.accepted.contains(&inputs) {
            return;
        }
        if self.accepted.len() < MAX_ACCEPTED {
            self.accepted.push(inputs);
        } else {
            self.accepted[number % MAX_ACCEPTED] = inputs;
        }
    }

    pub(super) fn learn_refusal(&mut self, refusal: &Error) {
        self.hints.learn(refusal);
    }

    fn maker(&self, number: usize) -> ValueMaker<'_> {
        // The seed is scrambled first, so that one seed's cases are not another's under other numbers.
        let rng =
            Rng::with_seed(Rng::with_seed(self.seed).u64(..) ^ Rng::with_seed(number as u64).u64(..).rotate_left(1));
        ValueMaker { rng, shape: &self.shape, holds: &self.holds, hints: &self.hints, range: self.range }
    }

    /// Returns the example, with a made-up value for each required input that it lacks.
    fn completed_example<'a>(&'a self, maker: &mut ValueMaker<'a>) -> Result<Map> {
        let mut inputs = self.example.clone();
        let PropertyType::Object(properties) = &self.shape.inputs else { return Ok(inputs) };
        for (name, property) in properties {
            if !property.required || !inputs[name].is_null() {
                continue;
            }
            let path = PropertyPath::key(name);
            let Some(value) = (0..ATTEMPTS).find_map(|_| maker.make(self.place(&path), &path)) else {
                return Err(Error::Invalid(format!(
                    "the input {name} is required, and is not made up, because it or a part of it is held or refers to \
                     another resource; give it in the example"
                )));
            };
            inputs.set(name, value);
        }
        Ok(inputs)
    }

    fn place(&self, path: &PropertyPath) -> Place<'_> {
        self.shape.place(&self.shape.inputs, path)
    }

    /// Adds, changes or removes one value. The inputs stay as they are if everything is held.
    fn vary<'a>(&'a self, maker: &mut ValueMaker<'a>, inputs: &mut Map) {
        let present: Vec<PropertyPath> = nodes(inputs).into_iter().map(|node| node.path).collect();
        let absent = self.absent_paths(inputs);
        for _ in 0..ATTEMPTS {
            let paths = if absent.is_empty() || (!present.is_empty() && maker.rng.bool()) { &present } else { &absent };
            if paths.is_empty() {
                return;
            }
            let path = pick(&mut maker.rng, paths);
            if !self.holds.covers(path)
                && let Some(varied) = self.varied_at(maker, inputs, path)
                && varied != *inputs
                && self.holds.allow(&varied)
            {
                *inputs = varied;
                return;
            }
        }
    }

    fn varied_at<'a>(&'a self, maker: &mut ValueMaker<'a>, inputs: &Map, path: &PropertyPath) -> Option<Map> {
        let place = self.place(path);
        let mut varied = inputs.clone();
        let value = match path.get(inputs) {
            None | Some(Value::Null) => maker.make(place, path)?,
            Some(_) if self.can_remove(inputs, path) && one_in(&mut maker.rng, 5) => {
                path.remove(&mut varied);
                return Some(varied);
            }
            Some(current) => maker.change(place, path, &current)?,
        };
        path.set(&mut varied, value).ok()?;
        Some(varied)
    }

    /// Whether the inputs still fit the schema without the value at this path.
    pub(super) fn can_remove(&self, inputs: &Map, path: &PropertyPath) -> bool {
        let place = self.place(path);
        if !place.is_item {
            return !place.is_required();
        }
        let parent: PropertyPath = path.steps()[..path.steps().len() - 1].iter().cloned().collect();
        let fewest = place.property.and_then(|property| property.block).map_or(0, |block| block.min_items);
        let siblings = parent.get(inputs).and_then(|list| list.as_list().map(<[Value]>::len));
        !matches!(self.place(&parent).kind, PropertyType::Tuple(_)) && siblings.is_none_or(|count| count > fewest)
    }

    /// Returns the paths of the properties that could be added to the objects in the inputs.
    fn absent_paths(&self, inputs: &Map) -> Vec<PropertyPath> {
        let mut objects = vec![(PropertyPath::default(), inputs)];
        objects.extend(nodes(inputs).into_iter().filter_map(|node| Some((node.path, node.value.as_map()?))));
        let mut absent = Vec::new();
        for (path, object) in objects {
            let PropertyType::Object(properties) = self.place(&path).kind else { continue };
            for (name, property) in properties {
                if !object.contains_key(name) && is_settable(&self.shape, &path, name, property) {
                    absent.push(child(&path, PathStep::Key(name.clone())));
                }
            }
        }
        absent
    }

    /// Chooses one or two inputs to be unknown, as those are that come from a resource which does not exist yet.
    fn unknown_paths(&self, rng: &mut Rng, inputs: &Map) -> Vec<PropertyPath> {
        let mut candidates = nodes(inputs);
        candidates.retain(|node| !node.value.is_null() && !self.place(&node.path).is_block());
        let mut paths: Vec<PropertyPath> = Vec::new();
        for _ in 0..candidates.len().min(1 + below(rng, 2)) {
            let path = &pick(rng, &candidates).path;
            let overlaps = paths.iter().any(|other| other.starts_with(path) || path.starts_with(other));
            if !overlaps && self.holds.allow_unknown(inputs, path) {
                paths.push(path.clone());
            }
        }
        paths
    }

    /// Returns the top-level inputs that one more variation changes. One that it removes is null.
    fn update<'a>(&'a self, maker: &mut ValueMaker<'a>, inputs: &Map) -> Map {
        let mut updated = inputs.clone();
        self.vary(maker, &mut updated);
        let changed = inputs.keys().chain(updated.keys()).filter(|key| inputs[*key] != updated[*key]);
        changed.map(|key| (key.clone(), updated[key].clone())).collect()
    }
}
