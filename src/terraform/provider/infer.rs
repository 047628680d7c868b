//! Infers the inputs of an imported resource from its state.
//!
//! A state holds more than a provider accepts as inputs. SDKv2 stores `""` or `0` for much that was never set, and
//! then refuses those values. But every value that is left out is one that the next update would erase. So this
//! searches for the largest set of values that validation accepts, and then uses the provider's plan to correct it.
//!
//! The search only counts the provider's errors, because their paths can be wrong. It decides for all values of one
//! attribute at once, so the number of calls depends on the schema and not on the size of the resource.

use std::collections::BTreeSet;

use super::TerraformProvider;
use super::change::{ResourcePlan, TypeSystem};
use super::resource_schema::{ResourceSchema, WireValue};
use crate::error::{Error, Result};
use crate::resource::Resource;
use crate::run::Context;
use crate::schema::{Attribute, Schema};
use crate::value::{Difference, Map, PathStep, PropertyPath, Type, Value, compare_values};

/// The values of one optional attribute or block that are given or left out together.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Group {
    class: Class,
    /// The names of the blocks that contain the field, and then the field's own name.
    names: Vec<String>,
}

/// The kind of values in a group. The variants go from the most likely to have been an input to the least likely.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Class {
    /// Values that only a configuration can have set.
    Configured,
    /// Values that the provider may have filled in. They are still worth keeping, since a name is often one of them.
    Computed,
    /// `0`, `false`, or an empty list or map.
    Zero,
    EmptyString,
    /// Deprecated values, and zeros that the provider computes. They are given only if the plan needs them.
    Unwanted,
}

/// The groups that are given as inputs.
type Choice = BTreeSet<Group>;

/// The search for the inputs of one imported resource.
struct InputSearch<'a> {
    provider: &'a TerraformProvider,
    cx: &'a Context<'a>,
    schema: &'a ResourceSchema,
    state: &'a WireValue,
    outputs: &'a Map,
    /// Every group that the state has.
    all_groups: Choice,
    /// The best choice so far.
    chosen: Choice,
    /// How many errors validation reports for `chosen`.
    error_count: usize,
}

impl TerraformProvider {
    /// Sets the inputs of a resource that was read as `state` to the best that can be found. They may not be valid.
    pub(super) fn infer_inputs(
        &self,
        cx: &Context,
        schema: &ResourceSchema,
        state: &WireValue,
        resource: &mut Resource,
    ) -> Result<()> {
        let outputs = &resource.outputs;
        let mut all_groups = Choice::new();
        select_inputs(schema, outputs, &mut |group| {
            all_groups.insert(group);
            true
        });
        // The provider's warnings about the inputs that are tried would mean nothing to the user.
        let cx = &Context { log: &|_| {}, ..*cx };
        let mut search = InputSearch {
            provider: self,
            cx,
            schema,
            state,
            outputs,
            all_groups,
            chosen: Choice::new(),
            error_count: usize::MAX,
        };
        search.find_valid_choice()?;
        let left_out = search.all_groups.difference(&search.chosen);
        let left_out: Vec<Group> = left_out.filter(|group| group.class != Class::Unwanted).cloned().collect();
        search.add_back(&left_out)?;
        if search.error_count == 0 {
            search.correct_with_plan()?;
            let ambiguous = search.ambiguous_false_inputs()?;
            resource.unverified = if ambiguous.is_empty() { None } else { Some(ambiguous) };
        }
        resource.inputs = search.inputs(&search.chosen);
        Ok(())
    }
}

impl InputSearch<'_> {
    /// Returns the inputs that a choice stands for.
    fn inputs(&self, choice: &Choice) -> Map {
        select_inputs(self.schema, self.outputs, &mut |group| choice.contains(&group))
    }

    /// Validates a choice, and returns how many errors that reports.
    fn count_errors(&self, choice: &Choice) -> Result<usize> {
        let config = self.schema.block.conform(&self.inputs(choice));
        match config.and_then(|config| self.provider.validate_resource(self.cx, self.schema, &config)) {
            Ok(()) => Ok(0),
            Err(Error::Failed(failure)) => Ok(failure.properties.len() + failure.message.lines().count()),
            Err(error) => Err(error),
        }
    }

    /// Makes a choice the best so far if it has fewer errors. Once the best has none, this does nothing.
    fn take_if_fewer_errors(&mut self, choice: Choice) -> Result<()> {
        if self.error_count > 0 {
            let errors = self.count_errors(&choice)?;
            if errors < self.error_count {
                self.error_count = errors;
                self.chosen = choice;
            }
        }
        Ok(())
    }

    /// Looks for a choice with no errors: first by leaving out whole classes, and then by toggling each group.
    fn find_valid_choice(&mut self) -> Result<()> {
        for first_left_out in [Class::Unwanted, Class::EmptyString, Class::Zero, Class::Computed] {
            let choice = self.all_groups.iter().filter(|group| group.class < first_left_out).cloned().collect();
            self.take_if_fewer_errors(choice)?;
        }
        for group in self.all_groups.clone().iter().rev() {
            self.take_if_fewer_errors(toggled(&self.chosen, group))?;
        }
        Ok(())
    }

    /// Adds to the choice each of these groups that causes no further error. It finds the others by bisection.
    fn add_back(&mut self, groups: &[Group]) -> Result<()> {
        if groups.is_empty() {
            return Ok(());
        }
        let choice: Choice = self.chosen.iter().chain(groups).cloned().collect();
        let errors = self.count_errors(&choice)?;
        if errors <= self.error_count {
            self.error_count = errors;
            self.chosen = choice;
        } else if groups.len() > 1 {
            let (first, second) = groups.split_at(groups.len() / 2);
            self.add_back(first)?;
            self.add_back(second)?;
        }
        Ok(())
    }

    /// Returns the plan for a choice, or `None` if the provider refuses to plan it.
    fn plan(&self, choice: &Choice) -> Result<Option<ResourcePlan>> {
        let config = self.schema.encode_config(&self.schema.block.conform(&self.inputs(choice))?)?;
        match self.provider.plan_config(self.cx, self.schema, self.state, &config) {
            Err(Error::Failed(_)) => Ok(None),
            answer => answer.map(Some),
        }
    }

    /// Returns the leaves at which a plan differs from the imported state.
    fn differences(&self, plan: &ResourcePlan) -> Vec<Difference> {
        let mut differences = Vec::new();
        compare_values(PropertyPath::default(), &self.state.value, &plan.planned.value, &mut differences);
        differences
    }

    /// Returns the paths of the leaves that a choice would change, or `None` if it cannot be planned.
    fn changes(&self, choice: &Choice) -> Result<Option<Vec<PropertyPath>>> {
        let paths = |plan| self.differences(&plan).into_iter().map(|difference| difference.path).collect();
        Ok(self.plan(choice)?.map(paths))
    }

    /// Returns the paths of the inputs that are false, but whose default is true.
    ///
    /// Such a false may be wrong. SDKv2 also reads false where the server has no value, in which case the default of
    /// true is in effect. No plan would show the difference, and yet the next update would turn the setting off.
    fn ambiguous_false_inputs(&self) -> Result<Vec<PropertyPath>> {
        let without_zeros: Choice = self.chosen.iter().filter(|group| group.class != Class::Zero).cloned().collect();
        if without_zeros == self.chosen {
            return Ok(Vec::new());
        }
        let plan = match self.plan(&without_zeros)? {
            Some(plan) if plan.type_system == TypeSystem::Legacy => plan,
            _ => return Ok(Vec::new()),
        };
        let mut differences = self.differences(&plan);
        differences.retain(|each| each.old == Value::Bool(false) && each.new == Value::Bool(true));
        Ok(differences.into_iter().map(|difference| difference.path).collect())
    }

    /// Adjusts a valid choice so that its plan changes as little as possible.
    fn correct_with_plan(&mut self) -> Result<()> {
        let changes = self.changes(&self.chosen)?;
        let was_refused = changes.is_none();
        let changes = self.reduce_changes(changes)?;
        // The first choice that could be planned may have left out more than it had to.
        if was_refused && changes.is_some() {
            self.reduce_changes(changes)?;
        }
        Ok(())
    }

    /// Toggles each group that the plan would change, and keeps each toggle that makes the plan smaller.
    ///
    /// `changes` is what [`InputSearch::changes`] returns for the current choice. Returns the same for the new choice.
    fn reduce_changes(&mut self, mut changes: Option<Vec<PropertyPath>>) -> Result<Option<Vec<PropertyPath>>> {
        let size = |changes: &Option<Vec<PropertyPath>>| changes.as_ref().map_or(usize::MAX, Vec::len);
        for group in self.all_groups.iter().rev() {
            // While there is no plan, every group is worth a try.
            if let Some(paths) = &changes
                && !paths.iter().any(|path| group.overlaps(path))
            {
                continue;
            }
            let choice = toggled(&self.chosen, group);
            if self.count_errors(&choice)? > 0 {
                continue;
            }
            let other_changes = self.changes(&choice)?;
            if size(&other_changes) < size(&changes) {
                changes = other_changes;
                self.chosen = choice;
            }
        }
        Ok(changes)
    }
}

impl Group {
    /// Returns whether a path leads into this group's field, or to something that contains it.
    fn overlaps(&self, path: &PropertyPath) -> bool {
        let keys = path.steps().iter().filter_map(|step| match step {
            PathStep::Key(key) => Some(key),
            PathStep::Index(_) => None,
        });
        self.names.iter().zip(keys).all(|(name, key)| name == key)
    }
}

/// Returns the choice with this group added if it was absent, or removed if it was present.
fn toggled(choice: &Choice, group: &Group) -> Choice {
    let mut other = choice.clone();
    if !other.remove(group) {
        other.insert(group.clone());
    }
    other
}

/// Decides whether the values of a group are given.
type Keep<'a> = &'a mut dyn FnMut(Group) -> bool;

/// Returns the part of a state that is given as inputs: what is required, and the optional values that `keep` picks.
fn select_inputs(schema: &ResourceSchema, outputs: &Map, keep: Keep<'_>) -> Map {
    let mut inputs = outputs.clone();
    // SDKv2 declares every `id` as optional, though it cannot be given.
    if schema.block.field("id").is_some_and(|id| id.computed) {
        inputs.remove("id");
    }
    select_fields(&schema.block, &mut inputs, &[], keep);
    inputs
}

/// Removes from an object the fields that are not given as inputs. `parents` names the blocks that contain it.
fn select_fields(schema: &Schema, map: &mut Map, parents: &[String], keep: Keep<'_>) {
    map.retain(|name, value| {
        let Some(field) = schema.field(name) else { return false };
        let is_absent = match value.expose() {
            Value::Null => true,
            Value::List(members) => field.block_count().is_some() && members.is_empty(),
            _ => false,
        };
        if is_absent || !field.is_configurable() {
            return false;
        }
        let names = [parents, std::slice::from_ref(name)].concat();
        let is_required = field.required || field.block_count().is_some_and(|count| *count.start() > 0);
        if !is_required && !keep(Group { class: classify(field, value.expose()), names: names.clone() }) {
            return false;
        }
        match &field.nested {
            Some(nested) => {
                for member in nested.nesting.members_mut(value) {
                    select_fields(&nested.schema, member, &names, keep);
                }
            }
            None => select_attributes(&field.kind, value, &names, keep),
        }
        true
    });
}

/// Removes the nulls, and the zeros that `keep` rejects, from the objects inside a plain attribute's value.
///
/// SDKv2 declares some blocks as such attributes, and stores zeros for what is unset in those too.
fn select_attributes(kind: &Type, value: &mut Value, parents: &[String], keep: Keep<'_>) {
    match (kind, value) {
        (_, Value::Secret(inner)) => select_attributes(kind, inner, parents, keep),
        (Type::List(member) | Type::Set(member), Value::List(items)) if !member.is_primitive() => {
            for item in items {
                select_attributes(member, item, parents, keep);
            }
        }
        (Type::Object(attributes), Value::Map(map)) => map.retain(|name, value| {
            let Some(kind) = attributes.get(name) else { return false };
            let names = [parents, std::slice::from_ref(name)].concat();
            select_attributes(kind, value, &names, keep);
            match class_of_zero(value.expose()) {
                Some(class) => keep(Group { class, names }),
                None => !value.is_null(),
            }
        }),
        _ => {}
    }
}

fn classify(field: &Attribute, value: &Value) -> Class {
    if field.deprecated {
        return Class::Unwanted;
    }
    match class_of_zero(value) {
        Some(_) if field.computed => Class::Unwanted,
        Some(class) => class,
        None if field.computed => Class::Computed,
        None => Class::Configured,
    }
}

/// Returns the class of a value that is the zero of its type, and `None` for any other value.
fn class_of_zero(value: &Value) -> Option<Class> {
    if !value.is_zero() {
        return None;
    }
    match value {
        Value::String(_) => Some(Class::EmptyString),
        _ => Some(Class::Zero),
    }
}
