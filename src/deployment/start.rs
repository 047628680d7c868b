//! The first step of a plan: takes the lock, opens the records, and pairs them with the declarations.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use super::declaration::{Deployment, Settings};
use super::graph::Graph;
use super::setup::Setup;
use super::stored::StoredDeployment;
use super::values::Values;
use crate::error::{Error, Result};
use crate::state::record::{Record, Records};
use crate::state::store::Lock;
use crate::value::{closest, suggestion};

/// What a plan is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Goal {
    /// Making the resources match the declarations.
    Match,
    /// Deleting every resource, declared or not.
    Destroy,
}

/// All that a plan starts from.
pub(super) struct Start<'a> {
    pub(super) setup: Setup<'a>,
    pub(super) values: Values<'a>,
    /// Each resource that is declared or stored. The declared ones come first, each at the index of its node.
    pub(super) slots: Vec<Slot<'a>>,
    /// The index of each slot, by its name.
    pub(super) indexes: HashMap<String, usize>,
    /// Whether the plan covers each node of the graph.
    pub(super) is_selected: Vec<bool>,
    pub(super) lock: Option<Lock>,
}

/// One name, and the record that is stored for it.
pub(super) struct Slot<'a> {
    pub(super) name: String,
    pub(super) record: Option<Record<'a>>,
    /// The name that the record is stored under, if that differs from `name`.
    pub(super) moved_from: Option<String>,
    /// Whether the resource is to be deleted for good.
    pub(super) is_removed: bool,
    /// Whether the plan covers it.
    pub(super) is_selected: bool,
}

impl<'a> Start<'a> {
    pub(super) fn new(deployment: &Deployment, records: &Records<'a>, goal: Goal) -> Result<Start<'a>> {
        let host = records.host();
        let settings = deployment.settings.clone();
        let graph = Arc::new(Graph::new(deployment, host)?);
        graph.check_ephemeral_references()?;
        let stored = StoredDeployment::named(records, &settings.name)?;
        let lock = stored.lock()?;
        stored.require_outputs_of_same_world()?;

        let mut slots = pair_up(&graph, stored.open_all_for_change()?, goal)?;
        let indexes: HashMap<_, _> = slots.iter().enumerate().map(|(index, slot)| (slot.name.clone(), index)).collect();
        let old_dependencies = old_dependencies(&graph, &slots, &indexes);
        let creates_first = spread_create_before_destroy(&graph, &slots, &old_dependencies, &indexes)?;
        let is_selected = select(&graph, &settings, &mut slots, &old_dependencies, &indexes)?;
        require_covered(&graph, &is_selected, &settings.replaced)?;

        let directory = host.working_dir(settings.working_dir.as_deref());
        let setup = Setup { host, settings, stored, old_dependencies, creates_first };
        Ok(Start { setup, values: Values::new(host, graph, directory), slots, indexes, is_selected, lock })
    }
}

/// Fails unless each of the resources whose replacement is forced is declared, and is in the plan.
fn require_covered(graph: &Graph, is_selected: &[bool], names: &BTreeSet<String>) -> Result<()> {
    for name in names {
        match graph.find(name) {
            Some(id) if graph.resource(id).is_some() && is_selected[id] => {}
            Some(id) if graph.resource(id).is_some() => {
                return Err(Error::Invalid(format!("{name} is to be replaced, but the plan is limited to others")));
            }
            _ => {
                let hint = suggestion(name, graph.resources().map(|(id, _)| &graph.nodes[id].declared.name));
                return Err(Error::Invalid(format!("no resource is declared as {name:?}{hint}")));
            }
        }
    }
    Ok(())
}

/// Returns a slot for each declared resource, and then one for each record that is left.
fn pair_up<'a>(graph: &Graph, mut records: BTreeMap<String, Record<'a>>, goal: Goal) -> Result<Vec<Slot<'a>>> {
    let mut slots = Vec::new();
    for (id, resource) in graph.resources() {
        let name = graph.name(id).to_owned();
        let mut slot = Slot {
            record: records.remove(&name),
            name,
            moved_from: None,
            is_removed: goal == Goal::Destroy,
            is_selected: true,
        };
        if let Some((old_name, old)) = resource.moved_from.as_ref().and_then(|old_name| records.remove_entry(old_name))
        {
            if slot.record.is_some() {
                let reason =
                    format_args!("moved_from: the state has both {old_name} and {}; forget one of them", slot.name);
                return Err(graph.nodes[id].declared.error(Some(&old_name), reason));
            }
            slot.record = Some(old);
            slot.moved_from = Some(old_name);
        }
        slots.push(slot);
    }
    // Had `moved_from` named one of the records that are left, its resource would be kept, and not deleted.
    for (id, resource) in graph.resources() {
        if let (Some(old_name), None, Goal::Match) = (&resource.moved_from, &slots[id].record, goal)
            && let Some(meant) = closest(old_name, records.keys())
        {
            let reason = format_args!(
                "moved_from: the state has no {old_name}; did you mean \"{meant}\"? If not, remove the option"
            );
            return Err(graph.nodes[id].declared.error(Some(old_name), reason));
        }
    }
    for (name, record) in records {
        slots.push(Slot { name, record: Some(record), moved_from: None, is_removed: true, is_selected: true });
    }
    Ok(slots)
}

/// Returns the stored dependencies of each slot, under their present names, and without those that are gone.
fn old_dependencies(graph: &Graph, slots: &[Slot<'_>], indexes: &HashMap<String, usize>) -> Vec<BTreeSet<String>> {
    let mut new_names = HashMap::new();
    for (id, resource) in graph.resources() {
        new_names.extend(resource.moved_from.as_deref().map(|old_name| (old_name, graph.name(id))));
    }
    let mut all = Vec::new();
    for slot in slots {
        let stored = slot.record.iter().flat_map(|record| &record.state().options.dependencies);
        let renamed = stored.map(|name| new_names.get(name.as_str()).copied().unwrap_or(name));
        all.push(renamed.filter(|name| indexes.contains_key(*name)).map(String::from).collect());
    }
    all
}

/// Returns whether each slot's resource is replaced by creating first. The option spreads to all that a resource
/// depends on, because none of those can be deleted before the old resource is.
fn spread_create_before_destroy(
    graph: &Graph,
    slots: &[Slot<'_>],
    old_dependencies: &[BTreeSet<String>],
    indexes: &HashMap<String, usize>,
) -> Result<Vec<bool>> {
    let declared = |index: usize| if slots[index].is_removed { None } else { graph.resource(index) };
    let has_option = |index: &usize| match (declared(*index), &slots[*index].record) {
        (Some(resource), _) => resource.options.create_before_destroy,
        (None, record) => record.as_ref().is_some_and(|record| record.state().options.create_before_destroy),
    };
    let mut creates_first = vec![false; slots.len()];
    let mut unvisited: Vec<usize> = (0..slots.len()).filter(has_option).collect();
    while let Some(index) = unvisited.pop() {
        if std::mem::replace(&mut creates_first[index], true) {
            continue;
        }
        unvisited.extend(old_dependencies[index].iter().map(|name| indexes[name]));
        if let Some(resource) = declared(index) {
            if resource.options.delete_before_replace {
                let reason =
                    "it has delete_before_replace, but it or something that depends on it has create_before_destroy";
                return Err(graph.nodes[index].declared.error(None, reason));
            }
            unvisited.extend(graph.resource_dependencies(index).iter().map(|name| indexes[name]));
        }
    }
    Ok(creates_first)
}

/// Marks the slots that the plan covers, and returns whether it covers each node of the graph.
fn select(
    graph: &Graph,
    settings: &Settings,
    slots: &mut [Slot<'_>],
    old_dependencies: &[BTreeSet<String>],
    indexes: &HashMap<String, usize>,
) -> Result<Vec<bool>> {
    if settings.only.is_empty() {
        return Ok(vec![true; graph.nodes.len()]);
    }
    let mut named = Vec::new();
    for name in &settings.only {
        let unknown = || Error::Invalid(format!("no resource is named {name:?}{}", suggestion(name, indexes.keys())));
        named.push(*indexes.get(name).ok_or_else(unknown)?);
    }
    let (mut removed, declared): (Vec<usize>, Vec<usize>) =
        named.into_iter().partition(|index| slots[*index].is_removed);
    let is_node_selected = graph.closure(declared);
    let mut dependents = vec![Vec::new(); slots.len()];
    for (index, slot) in slots.iter_mut().enumerate() {
        slot.is_selected = !slot.is_removed && is_node_selected[index];
        for name in &old_dependencies[index] {
            dependents[indexes[name]].push(index);
        }
    }
    // A named resource that is removed brings in its dependents that are removed too.
    while let Some(index) = removed.pop() {
        if slots[index].is_removed && !slots[index].is_selected {
            slots[index].is_selected = true;
            removed.extend(&dependents[index]);
        }
    }
    Ok(is_node_selected)
}
