//! Infers the inputs of an imported resource from its state.
//!
//! A state holds more than a provider accepts as inputs. SDKv2 stores `""` or `0` for much that was never set, and
//! then refuses those values. But every value that is left out is one that the next update would erase. So this
//! searches for the largest set of values that validation accepts, and then uses the provider's plan to correct it.
//!
//! Required values are always inputs. The optional ones are divided into [`Group`]s, and a [`Choice`] is the set of
//! groups to use as inputs. The search has four steps:
//!
//! 1. Leave groups out until the provider's validation reports no error, or as few as can be found.
//! 2. Add back each group that did not have to be left out.
//! 3. Plan an update with those inputs. Add or remove a group wherever that makes the plan change less.
//! 4. List the inputs that may be wrong although no plan shows it, in [`Resource::unverified`].
//!
//! The last two are skipped if validation still fails.
//!
//! The search only counts the provider's errors, because their paths can be wrong. It decides for a whole group at
//! once, so the number of calls depends on the schema and not on the size of the resource.

use std::collections::BTreeSet;

use super::TerraformProvider;
use super::change::{ResourcePlan, TypeSystem};
use super::ignore::IgnoredPaths;
use super::resource_schema::{ResourceSchema, WireValue};
use crate::error::{Error, Result};
use crate::resource::Resource;
use crate::run::Context;
use crate::schema::{Attribute, Schema};
use crate::value::{Difference, Map, PathStep, PropertyPath, Type, Value, compare_values};

/// The values of one optional attribute or block that have the same [`Class`]. They are all inputs, or none is.
///
/// For example, if three `rule` blocks have the ports 80, 443 and 0, then `rule.port` has two groups: one for 80 and
/// 443, and one for 0.
///
/// Groups sort by class first, so a [`Choice`] in reverse order starts with those least likely to have been inputs.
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

/// What an update with the inputs of one [`Choice`] would do to the imported resource.
enum PlanOutcome {
    /// The provider refuses to plan the update.
    Refused,
    /// The update would change the leaves at these paths.
    Changes(Vec<PropertyPath>),
}

/// The search for the inputs of one imported resource.
struct InputSearch<'a> {
    provider: &'a TerraformProvider,
    cx: &'a Context<'a>,
    schema: &'a ResourceSchema,
    /// The imported state as the provider sent it, which each plan starts from.
    state: &'a WireValue,
    /// The same state with its secret marks, which the inputs are taken from.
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
        // The provider's warnings about the inputs that are tried would mean nothing to the user.
        let cx = &Context { log: &|_| {}, ..*cx };
        let mut search = InputSearch {
            provider: self,
            cx,
            schema,
            state,
            outputs,
            all_groups: groups_in(schema, outputs),
            chosen: Choice::new(),
            error_count: usize::MAX,
        };
        search.find_valid_choice()?;
        search.add_back(&search.wanted_but_left_out())?;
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

    /// Looks for a choice with no errors, and keeps the one with the fewest.
    fn find_valid_choice(&mut self) -> Result<()> {
        // Leave out whole classes: first only `Unwanted`, then `EmptyString` as well, and so on.
        for first_left_out in [Class::Unwanted, Class::EmptyString, Class::Zero, Class::Computed] {
            let choice = self.all_groups.iter().filter(|group| group.class < first_left_out).cloned().collect();
            self.take_if_fewer_errors(choice)?;
        }
        // Then add or remove one group at a time.
        for group in self.all_groups.clone().iter().rev() {
            self.take_if_fewer_errors(toggled(&self.chosen, group))?;
        }
        Ok(())
    }

    /// Returns the groups that are not chosen, except the [`Class::Unwanted`] ones.
    fn wanted_but_left_out(&self) -> Vec<Group> {
        let left_out = self.all_groups.difference(&self.chosen);
        left_out.filter(|group| group.class != Class::Unwanted).cloned().collect()
    }

    /// Adds to the choice each of these groups that causes no further error.
    ///
    /// It tries them all at once. If that causes more errors, it tries each half in the same way.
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
        match self.provider.plan_config(self.cx, self.schema, self.state, &config, &IgnoredPaths::default()) {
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

    /// Plans a choice, and returns what that plan would change.
    fn plan_outcome(&self, choice: &Choice) -> Result<PlanOutcome> {
        let Some(plan) = self.plan(choice)? else { return Ok(PlanOutcome::Refused) };
        let paths = self.differences(&plan).into_iter().map(|difference| difference.path).collect();
        Ok(PlanOutcome::Changes(paths))
    }

    /// Returns the paths of the inputs that are false, but whose default is true.
    ///
    /// Such a false may be wrong. SDKv2 also reads false where the server has no value, in which case the default of
    /// true is in effect. No plan would show the difference, and yet the next update would turn the setting off.
    fn ambiguous_false_inputs(&self) -> Result<Vec<PropertyPath>> {
        // A plan without the zeros shows the default of each.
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
        let outcome = self.plan_outcome(&self.chosen)?;
        let was_refused = matches!(outcome, PlanOutcome::Refused);
        let outcome = self.reduce_changes(outcome)?;
        // The first choice that could be planned may have left out more than it had to, so go through the groups again.
        if was_refused && matches!(outcome, PlanOutcome::Changes(_)) {
            self.reduce_changes(outcome)?;
        }
        Ok(())
    }

    /// Adds or removes each group that the plan would change, if the result is valid and its plan changes less.
    ///
    /// `best` is the outcome of the current choice. Returns the outcome of the new one.
    fn reduce_changes(&mut self, mut best: PlanOutcome) -> Result<PlanOutcome> {
        for group in self.all_groups.iter().rev() {
            let is_worth_trying = match &best {
                PlanOutcome::Refused => true,
                PlanOutcome::Changes(paths) => paths.iter().any(|path| group.overlaps(path)),
            };
            if !is_worth_trying {
                continue;
            }
            let choice = toggled(&self.chosen, group);
            if self.count_errors(&choice)? > 0 {
                continue;
            }
            let outcome = self.plan_outcome(&choice)?;
            if outcome.is_better_than(&best) {
                best = outcome;
                self.chosen = choice;
            }
        }
        Ok(best)
    }
}

impl PlanOutcome {
    /// Returns whether this changes fewer leaves than `other`. Any plan is better than a refusal.
    fn is_better_than(&self, other: &PlanOutcome) -> bool {
        match (self, other) {
            (PlanOutcome::Refused, _) => false,
            (PlanOutcome::Changes(_), PlanOutcome::Refused) => true,
            (PlanOutcome::Changes(paths), PlanOutcome::Changes(other_paths)) => paths.len() < other_paths.len(),
        }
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

/// Returns every group that a state has.
fn groups_in(schema: &ResourceSchema, outputs: &Map) -> Choice {
    let mut groups = Choice::new();
    // Keeping everything makes `select_inputs` ask about every group, at any depth.
    select_inputs(schema, outputs, &mut |group| {
        groups.insert(group);
        true
    });
    groups
}

/// A callback that returns whether the values of a group are kept as inputs.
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
            None => select_within_attribute(&field.kind, value, &names, keep),
        }
        true
    });
}

/// Removes the nulls, and the zeros that `keep` rejects, from the objects inside a plain attribute's value.
///
/// SDKv2 declares some blocks as such attributes, and stores zeros for what is unset in those too.
fn select_within_attribute(kind: &Type, value: &mut Value, parents: &[String], keep: Keep<'_>) {
    match (kind, value) {
        (_, Value::Secret(inner)) => select_within_attribute(kind, inner, parents, keep),
        (Type::List(member) | Type::Set(member), Value::List(items)) if !member.is_primitive() => {
            for item in items {
                select_within_attribute(member, item, parents, keep);
            }
        }
        (Type::Object(attributes), Value::Map(map)) => map.retain(|name, value| {
            let Some(kind) = attributes.get(name) else { return false };
            let names = [parents, std::slice::from_ref(name)].concat();
            select_within_attribute(kind, value, &names, keep);
            match class_of_zero(value.expose()) {
                Some(class) => keep(Group { class, names }),
                None => !value.is_null(),
            }
        }),
        _ => {}
    }
}

/// Returns the class of an optional field's value.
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
