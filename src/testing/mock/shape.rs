//! What the schema says about one type of resource, data source or function, and the states that follow from it.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::validate::{block_schema, conform_pulumi};
use crate::error::{Error, Result};
use crate::provider::schema::{Definition, Properties, Property, PropertyType, Schema};
use crate::provider::{Conventions, Diff, restore_marks};
use crate::resource::Resource;
use crate::schema::Schema as BlockSchema;
use crate::terraform::{IgnoredPaths, proposed_new_state};
use crate::value::{Map, PropertyPath, Value, compare_maps, suggestion, unmarked};

/// How deep made-up values go into named types, which may contain themselves.
const MAX_INVENTED_DEPTH: usize = 4;

/// The schema of one type of resource, data source or function, with the methods that work out its states.
pub(super) struct Shape {
    schema: Schema,
    definition: Arc<Definition>,
    /// The inputs and outputs as one Terraform block. It is `None` for Pulumi, which is how the methods tell the two
    /// ecosystems apart.
    block: Option<BlockSchema>,
}

/// Is called with a property's name, its description and its value, which is null if it is absent.
type Visitor<'a> = dyn FnMut(&str, &Property, &mut Value) + 'a;

impl Shape {
    pub(super) fn new(schema: &Schema, definition: Arc<Definition>) -> Shape {
        let mut block = None;
        if schema.conventions() == Conventions::Terraform {
            let mut properties = definition.outputs.clone();
            properties.extend(definition.inputs.clone());
            block = Some(block_schema(&properties));
        }
        Shape { schema: schema.clone(), definition, block }
    }

    pub(super) fn token(&self) -> &str {
        &self.definition.token
    }

    /// Returns the key under which the cloud keeps the resource that has this id.
    pub(super) fn key(&self, id: &str) -> (String, String) {
        (self.token().into(), id.into())
    }

    pub(super) fn has_output(&self, name: &str) -> bool {
        self.definition.outputs.contains_key(name)
    }

    pub(super) fn require_input(&self, name: &str) -> Result<()> {
        self.require_property("input", &self.definition.inputs, name)
    }

    /// Validates inputs, and returns them converted to their types and with their secrets marked.
    pub(super) fn check(&self, given: &Map) -> Result<Map> {
        let Some(block) = &self.block else {
            let mut checked = conform_pulumi(&self.schema, &self.definition.inputs, given)?;
            self.visit(&self.definition.inputs, &mut checked, &mut mark_if_secret);
            return Ok(checked);
        };
        let mut checked = block.conform(given)?;
        checked.retain(|name, _| given.contains_key(name));
        Ok(checked)
    }

    pub(super) fn remove_write_only(&self, inputs: &mut Map) {
        if let Some(block) = &self.block {
            block.remove_write_only(inputs);
        }
    }

    /// Returns the state that inputs ask for, with no secret marks. What the provider has computed is kept from `prior`.
    ///
    /// A Terraform resource also keeps its `ignored` paths from `prior`. For Pulumi, the host has put the old inputs
    /// back already.
    pub(super) fn propose(&self, prior: &Map, inputs: &Map, ignored: &[String]) -> Result<Map> {
        let Some(block) = &self.block else {
            let inputs = self.check(inputs)?;
            let mut state = Map::new();
            for (name, output) in &self.definition.outputs {
                let kept = if output.computed { prior.get(name) } else { None };
                if let Some(value) = inputs.get(name).or(kept) {
                    state.set(name, unmarked(value));
                }
            }
            return Ok(state);
        };
        let mut config = block.conform(inputs)?;
        block.clear_write_only(&mut config);
        let ignored = IgnoredPaths::parse(block, ignored)?;
        let prior: Value = block.canonical(prior).into();
        let config: Value = block.canonical(&config).into();
        let config = ignored.apply_to_config(block, &prior, &config).unwrap_or(config);
        let proposed = proposed_new_state(block, &prior, &config);
        Ok(block.canonical(&proposed.try_into()?))
    }

    /// Compares a resource with new inputs and with the state that they [propose](Shape::propose).
    pub(super) fn diff(&self, old: &Resource, inputs: &Map, proposed: &Map, replace_on: &[PropertyPath]) -> Diff {
        let mut before = self.canonical(&old.outputs);
        let mut after = proposed.clone();
        if self.block.is_none() {
            // Not every input of a Pulumi resource is also an output.
            for name in self.definition.inputs.keys().filter(|name| !self.has_output(name)) {
                before.set(name, unmarked(&old.inputs[name]));
                after.set(name, unmarked(&inputs[name]));
            }
        }
        let mut diff = Diff::of_inputs(&before, &after);
        let mut replaces = BTreeSet::new();
        for name in &diff.changed {
            if self.replacing_values(name, &before) != self.replacing_values(name, &after) {
                replaces.insert(name.clone());
            }
        }
        for difference in compare_maps(&before, &after) {
            // A path may also lead into a block that is added or removed as a whole.
            let has_changed =
                |path: &PropertyPath| path.get(&before) != path.get(&after) || difference.new == Value::Unknown;
            let forces_replacement = |pattern: &PropertyPath| {
                let mut paths = pattern.expand_wildcards(&before).into_iter().chain(pattern.expand_wildcards(&after));
                pattern.overlaps(&difference.path) && paths.any(|path| has_changed(&path))
            };
            if replace_on.iter().any(forces_replacement) {
                replaces.insert(difference.path.to_string());
            }
        }
        diff.delete_before_replace = self.block.is_some() && !replaces.is_empty();
        diff.replaces = replaces.into_iter().collect();
        diff
    }

    /// Makes each computed value that a state lacks unknown.
    pub(super) fn mark_computed_unknown(&self, state: &mut Map) {
        self.visit(&self.definition.outputs, state, &mut |_, property, value| {
            if property.computed && value.is_null() {
                *value = Value::Unknown;
            }
        });
    }

    /// Replaces each unknown in a state with a made-up value, which has `serial` in it if it is a string.
    pub(super) fn invent_unknowns(&self, state: &mut Map, serial: u64) {
        self.visit(&self.definition.outputs, state, &mut |name, property, value| {
            if *value == Value::Unknown {
                *value = self.invent(&property.kind, &format!("mock-{name}-{serial}"), 0);
            }
        });
    }

    /// Lays values that the test gave over a state, and leaves it with no secret marks but theirs.
    pub(super) fn set_outputs(&self, state: &mut Map, outputs: Map) -> Result<()> {
        for name in outputs.keys() {
            self.require_property("output", &self.definition.outputs, name)?;
        }
        state.extend(outputs.clone());
        *state = self.canonical(state);
        restore_marks(&outputs, state);
        Ok(())
    }

    /// Marks what the schema calls secret in a state, and what is secret in `source`.
    pub(super) fn mark_secrets(&self, source: &Map, state: &mut Map) {
        let mut source = source.clone();
        self.remove_write_only(&mut source);
        self.visit(&self.definition.outputs, state, &mut mark_if_secret);
        restore_marks(&source, state);
    }

    /// Returns the inputs that describe a resource as it is now.
    pub(super) fn infer_inputs(&self, resource: &Resource) -> Map {
        let mut inputs = Map::new();
        for (name, input) in &self.definition.inputs {
            let source = if self.has_output(name) { &resource.outputs } else { &resource.inputs };
            if !input.computed || resource.inputs.contains_key(name) {
                inputs.set(name, source[name].clone());
            }
        }
        self.visit(&self.definition.inputs, &mut inputs, &mut |_, property, value| {
            if property.read_only {
                *value = Value::Null;
            }
        });
        inputs.retain(|name, value| {
            let is_absent_block = self.definition.inputs[name].block.is_some() && value.is_zero();
            !value.is_null() && !is_absent_block
        });
        inputs
    }

    fn require_property(&self, noun: &str, properties: &Properties, name: &str) -> Result<()> {
        if properties.contains_key(name) {
            return Ok(());
        }
        Err(Error::Invalid(format!("{} has no {noun} {name}{}", self.token(), suggestion(name, properties.keys()))))
    }

    /// Returns a state with no secret marks, in the one form in which `==` can compare it.
    fn canonical(&self, state: &Map) -> Map {
        match &self.block {
            Some(block) => block.canonical(state),
            None => state.iter().map(|(name, value)| (name.clone(), unmarked(value))).collect(),
        }
    }

    /// Returns the values in one input, at any depth, whose change the schema says replaces the resource.
    fn replacing_values(&self, name: &str, state: &Map) -> Vec<Value> {
        let mut found = Vec::new();
        let mut only_this = Map::from_iter([(name.to_owned(), state[name].clone())]);
        self.visit(&self.definition.inputs, &mut only_this, &mut |_, property, value| {
            if property.forces_replacement && !value.is_null() {
                found.push(value.clone());
            }
        });
        found
    }

    /// Returns a value of this type. A string is `text`, and anything else is as empty as it can be.
    fn invent(&self, kind: &PropertyType, text: &str, depth: usize) -> Value {
        match kind {
            PropertyType::Any | PropertyType::String => text.into(),
            PropertyType::Bool => false.into(),
            PropertyType::Integer | PropertyType::Number => 0.into(),
            PropertyType::List(_) | PropertyType::Set(_) => Value::List(Vec::new()),
            PropertyType::Map(_) => Map::new().into(),
            PropertyType::Tuple(items) => {
                Value::List(items.iter().map(|item| self.invent(item, text, depth)).collect())
            }
            PropertyType::Object(members) => {
                // A Terraform object has all of its members, and a Pulumi one needs only those that are required.
                let needed = members.iter().filter(|(_, member)| member.required || self.block.is_some());
                let invent = |(name, member): (&String, &Property)| {
                    (name.clone(), self.invent(&member.kind, &format!("{text}-{name}"), depth))
                };
                Value::Map(needed.map(invent).collect())
            }
            PropertyType::Enum(cases) => cases.first().cloned().unwrap_or_default(),
            PropertyType::OneOf(kinds) => kinds.first().map_or(Value::Null, |kind| self.invent(kind, text, depth)),
            PropertyType::Named(token) if depth < MAX_INVENTED_DEPTH => {
                self.schema.named_type(token).map_or(Value::Null, |named| self.invent(&named, text, depth + 1))
            }
            _ => Value::Null,
        }
    }

    /// Calls `visitor` for each of an object's properties, and for those of the objects inside it, innermost first.
    fn visit(&self, properties: &Properties, object: &mut Map, visitor: &mut Visitor<'_>) {
        for (name, property) in properties {
            // The visitor gets this null for a property that is absent. If it sets a value, the property is added.
            let mut absent = Value::Null;
            let value = object.get_mut(name).unwrap_or(&mut absent);
            self.visit_inside(&property.kind, value, visitor);
            visitor(name, property, value);
            if !absent.is_null() {
                object.set(name, absent);
            }
        }
    }

    fn visit_inside(&self, kind: &PropertyType, value: &mut Value, visitor: &mut Visitor<'_>) {
        match (kind, value) {
            (_, Value::Secret(content)) => self.visit_inside(kind, content, visitor),
            (PropertyType::Object(properties), Value::Map(object)) => self.visit(properties, object, visitor),
            (PropertyType::List(item) | PropertyType::Set(item) | PropertyType::Map(item), collection) => {
                for member in collection.children_mut() {
                    self.visit_inside(item, member, visitor);
                }
            }
            (PropertyType::Named(token), value @ Value::Map(_)) => {
                if let Ok(named) = self.schema.named_type(token) {
                    self.visit_inside(&named, value, visitor);
                }
            }
            _ => {}
        }
    }
}

fn mark_if_secret(_: &str, property: &Property, value: &mut Value) {
    if property.secret && !value.is_null() {
        value.mark_secret();
    }
}
