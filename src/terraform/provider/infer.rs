//! Infers the inputs of an imported resource from its state.
//!
//! A state holds more than a provider accepts as inputs. SDKv2 stores `""` or `0` for much that was never set, and
//! then refuses those values. But every value that is left out is one that the next update would erase. So this
//! searches for the most that validation accepts, and then lets the provider's plan correct the choice.
//!
//! The search only counts the provider's errors, because their paths can be wrong. It decides for all values of one
//! attribute at once, so the number of calls depends on the schema and not on the size of the resource.

use std::collections::BTreeSet;

use super::TerraformProvider;
use super::change::PlannedState;
use super::schema::{Field, Object, members_mut};
use super::state::{ResourceSchema, State};
use crate::error::{Error, Result};
use crate::resource::Resource;
use crate::run::Context;
use crate::value::{Difference, Map, PathStep, PropertyPath, Type, Value, compare_values};

/// The values of one optional attribute or block that are given or left out together.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Group {
    class: Class,
    /// The names of the blocks that it lies in, and its own.
    names: Vec<String>,
}

/// What kind of values a group has, from the most likely to have been given to the least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Class {
    /// Only a configuration can have set them.
    Configured,
    /// The provider may have filled them in. They are still worth keeping, since a name is often one.
    Computed,
    /// `0`, `false`, or an empty list or map.
    Zero,
    EmptyString,
    /// Deprecated values, and zeros that the provider computes. They are given only if the plan needs them.
    Unwanted,
}

type Choice = BTreeSet<Group>;

struct Search<'a> {
    provider: &'a TerraformProvider,
    cx: &'a Context<'a>,
    subject: &'a ResourceSchema,
    state: &'a State,
    outputs: &'a Map,
    groups: Choice,
    chosen: Choice,
    /// How many errors validation reports for `chosen`.
    errors: usize,
}

impl TerraformProvider {
    /// Gives a resource that was read as `state` the best inputs that were found, which may not even be valid.
    pub(super) fn infer_inputs(
        &self,
        cx: &Context,
        subject: &ResourceSchema,
        state: &State,
        resource: &mut Resource,
    ) -> Result<()> {
        let outputs = &resource.outputs;
        let mut groups = Choice::new();
        select(subject, outputs, &mut |group| {
            groups.insert(group);
            true
        });
        let cx = &Context { log: &drop, ..*cx };
        let mut search =
            Search { provider: self, cx, subject, state, outputs, groups, chosen: Choice::new(), errors: usize::MAX };
        search.find_valid_choice()?;
        let left_out = search.groups.difference(&search.chosen);
        let left_out: Vec<Group> = left_out.filter(|group| group.class != Class::Unwanted).cloned().collect();
        search.add_back(&left_out)?;
        if search.errors == 0 {
            let changes = search.changes(&search.chosen)?;
            let was_refused = changes.is_none();
            let changes = search.reduce_changes(changes)?;
            // The first choice that could be planned may have left out more than it had to.
            if was_refused && changes.is_some() {
                search.reduce_changes(changes)?;
            }
            resource.unverified = Some(search.false_or_unset()?).filter(|paths| !paths.is_empty());
        }
        resource.inputs = search.inputs(&search.chosen);
        Ok(())
    }
}

impl Search<'_> {
    fn inputs(&self, choice: &Choice) -> Map {
        select(self.subject, self.outputs, &mut |group| choice.contains(&group))
    }

    fn count_errors(&self, choice: &Choice) -> Result<usize> {
        let config = self.subject.fields.conform(&self.inputs(choice));
        match config.and_then(|config| self.provider.validate(self.cx, self.subject, &config)) {
            Ok(()) => Ok(0),
            Err(Error::Failed(failure)) => Ok(failure.properties.len() + failure.message.lines().count()),
            Err(error) => Err(error),
        }
    }

    fn take_if_fewer_errors(&mut self, choice: Choice) -> Result<()> {
        if self.errors > 0 {
            let errors = self.count_errors(&choice)?;
            if errors < self.errors {
                self.errors = errors;
                self.chosen = choice;
            }
        }
        Ok(())
    }

    /// Leaves out whole classes, and if that is not enough, tries each group by itself.
    fn find_valid_choice(&mut self) -> Result<()> {
        for first_left_out in [Class::Unwanted, Class::EmptyString, Class::Zero, Class::Computed] {
            self.take_if_fewer_errors(
                self.groups.iter().filter(|group| group.class < first_left_out).cloned().collect(),
            )?;
        }
        for group in self.groups.clone().iter().rev() {
            self.take_if_fewer_errors(toggled(&self.chosen, group))?;
        }
        Ok(())
    }

    /// Adds all of these groups that cause no error, finding the others by halving.
    fn add_back(&mut self, groups: &[Group]) -> Result<()> {
        if groups.is_empty() {
            return Ok(());
        }
        let choice: Choice = self.chosen.iter().chain(groups).cloned().collect();
        let errors = self.count_errors(&choice)?;
        if errors <= self.errors {
            self.errors = errors;
            self.chosen = choice;
        } else if groups.len() > 1 {
            let (first, second) = groups.split_at(groups.len() / 2);
            self.add_back(first)?;
            self.add_back(second)?;
        }
        Ok(())
    }

    /// `None` if the provider refuses to plan this choice.
    fn plan(&self, choice: &Choice) -> Result<Option<PlannedState>> {
        let config = self.subject.config(&self.subject.fields.conform(&self.inputs(choice))?)?;
        match self.provider.plan_state(self.cx, self.subject, self.state, &config) {
            Err(Error::Failed(_)) => Ok(None),
            answer => answer.map(Some),
        }
    }

    fn differences(&self, plan: &PlannedState) -> Vec<Difference> {
        let mut differences = Vec::new();
        compare_values(PropertyPath::default(), &self.state.value, &plan.planned.value, &mut differences);
        differences
    }

    /// The leaves that a choice would change, if it can be planned.
    fn changes(&self, choice: &Choice) -> Result<Option<Vec<PropertyPath>>> {
        let paths = |plan| self.differences(&plan).into_iter().map(|difference| difference.path).collect();
        Ok(self.plan(choice)?.map(paths))
    }

    /// The inputs that are false and have the default true. SDKv2 also reads false where the server has nothing, and so
    /// uses that default. No plan would show it, and yet the next update would turn the setting off.
    fn false_or_unset(&self) -> Result<Vec<PropertyPath>> {
        let without_zeros: Choice = self.chosen.iter().filter(|group| group.class != Class::Zero).cloned().collect();
        if without_zeros == self.chosen {
            return Ok(Vec::new());
        }
        let Some(plan) = self.plan(&without_zeros)?.filter(|plan| plan.is_legacy) else { return Ok(Vec::new()) };
        let mut differences = self.differences(&plan);
        differences.retain(|each| each.old == Value::Bool(false) && each.new == Value::Bool(true));
        Ok(differences.into_iter().map(|difference| difference.path).collect())
    }

    /// Tries the other way for each group that the plan would change, and keeps what makes the plan smaller. Takes and
    /// returns the [changes](Search::changes) of the chosen groups.
    fn reduce_changes(&mut self, mut changes: Option<Vec<PropertyPath>>) -> Result<Option<Vec<PropertyPath>>> {
        let size = |changes: &Option<Vec<PropertyPath>>| changes.as_ref().map_or(usize::MAX, Vec::len);
        for group in self.groups.iter().rev() {
            if changes.as_ref().is_some_and(|paths| !paths.iter().any(|path| group.overlaps(path))) {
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
    fn overlaps(&self, path: &PropertyPath) -> bool {
        let keys = path.steps().iter().filter_map(|step| match step {
            PathStep::Key(key) => Some(key),
            PathStep::Index(_) => None,
        });
        self.names.iter().zip(keys).all(|(name, key)| name == key)
    }
}

fn toggled(choice: &Choice, group: &Group) -> Choice {
    let mut other = choice.clone();
    if !other.remove(group) {
        other.insert(group.clone());
    }
    other
}

/// Decides whether the values of a group are given.
type Keep<'a> = &'a mut dyn FnMut(Group) -> bool;

/// The part of a state that can be given as inputs: what is required, and the optional values that `keep` picks.
fn select(subject: &ResourceSchema, outputs: &Map, keep: Keep<'_>) -> Map {
    let mut inputs = outputs.clone();
    // SDKv2 calls every `id` optional.
    if subject.fields.0.get("id").is_some_and(|id| id.computed) {
        inputs.remove("id");
    }
    select_fields(&subject.fields, &mut inputs, &[], keep);
    inputs
}

fn select_fields(object: &Object, map: &mut Map, parents: &[String], keep: Keep<'_>) {
    map.retain(|name, value| {
        let Some(field) = object.0.get(name) else { return false };
        let is_absent = match value.expose() {
            Value::Null => true,
            Value::List(members) => field.block.is_some() && members.is_empty(),
            _ => false,
        };
        if is_absent || !(field.required || field.optional) {
            return false;
        }
        let names = [parents, std::slice::from_ref(name)].concat();
        let is_required = field.required || field.block.as_ref().is_some_and(|count| *count.start() > 0);
        if !is_required && !keep(Group { class: classify(field, value.expose()), names: names.clone() }) {
            return false;
        }
        match &field.nested {
            Some((nesting, inner)) => {
                for member in members_mut(*nesting, value) {
                    select_fields(inner, member, &names, keep);
                }
            }
            None => select_attributes(&field.kind, value, &names, keep),
        }
        true
    });
}

/// SDKv2 passes some blocks off as attributes that hold objects, whose unset attributes are zeros as well.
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

fn classify(field: &Field, value: &Value) -> Class {
    match class_of_zero(value) {
        _ if field.deprecated => Class::Unwanted,
        Some(_) if field.computed => Class::Unwanted,
        Some(class) => class,
        None if field.computed => Class::Computed,
        None => Class::Configured,
    }
}

fn class_of_zero(value: &Value) -> Option<Class> {
    match value {
        _ if !value.is_zero() => None,
        Value::String(_) => Some(Class::EmptyString),
        _ => Some(Class::Zero),
    }
}
