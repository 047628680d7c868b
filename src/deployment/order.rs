//! Decides when each old resource is deleted, and so in which order an apply runs. Nothing here makes a call.
//!
//! Each resource has three tasks, any of which may have nothing to do:
//!
//! | Task | Does | Waits for |
//! |---|---|---|
//! | Early | Deletes a resource that may be in the way | The early tasks of its old dependents |
//! | Up | Creates or updates it | Its early task, and the up tasks of what it now depends on |
//! | Late | Deletes what is no longer needed | The up and late tasks of its old dependents |
//!
//! No task waits for one in a later row, so there is no cycle. *Old* dependencies are the stored ones, and a resource's
//! *old dependents* are those that have it among theirs.

use std::collections::{HashMap, HashSet};

use super::scheduler::{Dependencies, TaskId, Wait};

/// What a plan does to the resource that is stored under one name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Fate {
    /// Nothing is deleted. This includes a resource that is only now created.
    Stays,
    /// It stays, but the resources that it replaced earlier are deleted.
    LosesLeftovers,
    /// It is replaced, and the new one is created first.
    CreateFirst,
    /// It is replaced, and has to be deleted first.
    DeleteFirst,
    /// A resource of another type takes its name. A name has only one record, so the old resource is deleted first.
    Retyped,
    /// It is no longer declared.
    Removed,
}

/// When an old resource is deleted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Timing {
    Never,
    Early,
    /// In the up task, as the first half of an ordinary replacement. By then its new inputs are known to be valid.
    WithCreate,
    Late,
}

/// What the order needs to know about one resource. Resources refer to each other by index.
#[derive(Clone, Debug)]
pub(super) struct Entry<'a> {
    pub(super) fate: Fate,
    pub(super) old_dependencies: Vec<usize>,
    /// The type of the stored resource, if that is removed.
    pub(super) removed_type: Option<&'a str>,
    /// The type of the resource that the plan creates, if it creates one.
    pub(super) created_type: Option<&'a str>,
    pub(super) has_create_before_destroy: bool,
    /// Whether its ecosystem deletes first in a replacement, because names are not generated there.
    pub(super) prefers_delete_first: bool,
    /// Its task in the deployment's graph, which is its up task, if it is declared.
    pub(super) up: Option<TaskId>,
}

/// The tasks of an apply.
pub(super) struct Order {
    /// The graph's own tasks keep their ids. The early and late tasks follow them.
    pub(super) tasks: Dependencies,
    pub(super) timings: Vec<Timing>,
    first_early: TaskId,
}

/// What a task of an [`Order`] does. `Early` and `Late` hold the index of their resource.
pub(super) enum Task {
    /// The task of a node of the graph.
    Node(usize),
    Early(usize),
    Late(usize),
    /// A task that does nothing. It stands between the deletes and the creates of one type.
    Barrier,
}

impl Order {
    /// Adds the deletions to the `tasks` of a deployment's graph.
    pub(super) fn new(mut tasks: Dependencies, entries: &[Entry<'_>]) -> Order {
        // An apply that failed part-way can leave a cycle in the stored dependencies. Sorting breaks it.
        let Sorted { order, dependencies, .. } =
            sort(&Vec::from_iter(entries.iter().map(|entry| entry.old_dependencies.clone())));
        let timings = choose_timings(entries, &order, &dependencies);
        let first_early = tasks.task_count();
        for _ in 0..2 * entries.len() {
            tasks.add_task();
        }
        let early = |index: usize| first_early + index;
        let late = |index: usize| first_early + entries.len() + index;

        for (index, entry) in entries.iter().enumerate() {
            tasks.add(late(index), Wait::ForSuccess, early(index));
            if let Some(up) = entry.up {
                let deletes_first = matches!(timings[index], Timing::Early | Timing::WithCreate);
                tasks.add(up, if deletes_first { Wait::ForSuccess } else { Wait::ForEnd }, early(index));
                if timings[index] != Timing::Never {
                    tasks.add(late(index), Wait::ForSuccess, up);
                }
            }
            for &dependency in &dependencies[index] {
                tasks.add(early(dependency), Wait::ForSuccess, early(index));
                tasks.add(late(dependency), Wait::ForSuccess, late(index));
                if let (Some(up), Timing::Late) = (entry.up, timings[dependency]) {
                    tasks.add(late(dependency), Wait::ForSuccess, up);
                }
            }
        }

        // A new resource may have the real name of a removed one, as after a rename. So it waits for those of its type.
        // If it were made over one whose delete has failed, the next try of that delete would destroy it.
        let mut early_deletes = Vec::new();
        // A removed resource that had `create_before_destroy` stays until those that may take its place exist.
        let mut late_deletes = Vec::new();
        let mut creates = Vec::new();
        for (index, entry) in entries.iter().enumerate() {
            match (entry.removed_type, timings[index]) {
                (Some(removed_type), Timing::Early) => early_deletes.push((removed_type, early(index))),
                (Some(removed_type), Timing::Late) if entry.has_create_before_destroy => {
                    late_deletes.push((removed_type, late(index)));
                }
                _ => {}
            }
            creates.extend(entry.created_type.zip(entry.up));
        }
        add_barriers(&mut tasks, &early_deletes, &creates);
        add_barriers(&mut tasks, &creates, &late_deletes);
        Order { tasks, timings, first_early }
    }

    pub(super) fn task(&self, id: TaskId) -> Task {
        let count = self.timings.len();
        match id.checked_sub(self.first_early) {
            None => Task::Node(id),
            Some(index) if index < count => Task::Early(index),
            Some(index) if index < 2 * count => Task::Late(index - count),
            Some(_) => Task::Barrier,
        }
    }
}

/// Makes each task of `second` wait for the success of all those of `first` that have its resource type.
fn add_barriers(tasks: &mut Dependencies, first: &[(&str, TaskId)], second: &[(&str, TaskId)]) {
    let mut barriers = HashMap::new();
    for &(resource_type, task) in first {
        let barrier = *barriers.entry(resource_type).or_insert_with(|| tasks.add_task());
        tasks.add(barrier, Wait::ForSuccess, task);
    }
    for (resource_type, task) in second {
        if let Some(&barrier) = barriers.get(resource_type) {
            tasks.add(*task, Wait::ForSuccess, barrier);
        }
    }
}

/// Decides when each old resource is deleted. In `order`, each comes after its `dependencies`.
fn choose_timings(entries: &[Entry<'_>], order: &[usize], dependencies: &[Vec<usize>]) -> Vec<Timing> {
    let created_types: HashSet<&str> = entries.iter().filter_map(|entry| entry.created_type).collect();
    let mut timings = vec![Timing::Never; entries.len()];

    // Whether something that is not deleted depends on each resource, directly or through others.
    let mut is_in_use = vec![false; entries.len()];
    for &index in order.iter().rev() {
        let stays = matches!(entries[index].fate, Fate::Stays | Fate::LosesLeftovers);
        for &dependency in &dependencies[index] {
            is_in_use[dependency] |= stays || is_in_use[index];
        }
    }

    // What depends on a resource that is deleted first has to be deleted before that, if it is deleted at all.
    let mut forces_early = vec![false; entries.len()];
    for &index in order {
        let entry = &entries[index];
        let is_forced = !entry.has_create_before_destroy && dependencies[index].iter().any(|each| forces_early[*each]);
        let may_collide = entry.prefers_delete_first
            && !entry.has_create_before_destroy
            && !is_in_use[index]
            && entry.removed_type.is_some_and(|removed| created_types.contains(removed));
        timings[index] = match entry.fate {
            Fate::Stays => Timing::Never,
            Fate::Retyped => Timing::Early,
            _ if is_forced || may_collide => Timing::Early,
            Fate::DeleteFirst => Timing::WithCreate,
            Fate::LosesLeftovers | Fate::CreateFirst | Fate::Removed => Timing::Late,
        };
        forces_early[index] = is_forced || matches!(timings[index], Timing::Early | Timing::WithCreate);
    }

    // A removed resource that nothing needs any longer does not have to wait.
    let mut is_needed = vec![false; entries.len()];
    for &index in order.iter().rev() {
        let entry = &entries[index];
        if entry.fate == Fate::Removed && !entry.has_create_before_destroy && !is_needed[index] {
            timings[index] = Timing::Early;
        }
        let is_gone_early = timings[index] == Timing::Early && entry.fate != Fate::LosesLeftovers;
        for &dependency in &dependencies[index] {
            is_needed[dependency] |= !is_gone_early;
        }
    }
    timings
}

/// A graph's nodes in an order in which each follows its dependencies.
pub(super) struct Sorted {
    order: Vec<usize>,
    /// The dependencies of each node, without those that closed a cycle.
    dependencies: Vec<Vec<usize>>,
    /// The nodes of the first cycle that was found, each of which depends on the next.
    pub(super) first_cycle: Option<Vec<usize>>,
}

/// Sorts a graph by a depth-first search. It keeps a stack of its own, since a chain may be very long.
pub(super) fn sort(dependencies: &[Vec<usize>]) -> Sorted {
    #[derive(Clone, Copy, PartialEq)]
    enum Mark {
        New,
        OnPath,
        Done,
    }
    let mut sorted =
        Sorted { order: Vec::new(), dependencies: vec![Vec::new(); dependencies.len()], first_cycle: None };
    let mut marks = vec![Mark::New; dependencies.len()];
    for root in 0..dependencies.len() {
        if marks[root] != Mark::New {
            continue;
        }
        marks[root] = Mark::OnPath;
        let mut path = vec![(root, dependencies[root].iter())];
        while let Some((node, remaining)) = path.last_mut() {
            let node = *node;
            let Some(&next) = remaining.next() else {
                marks[node] = Mark::Done;
                sorted.order.push(node);
                path.pop();
                continue;
            };
            if marks[next] == Mark::OnPath {
                let cycle = || path.iter().map(|(each, _)| *each).skip_while(|each| *each != next).collect();
                sorted.first_cycle.get_or_insert_with(cycle);
                continue;
            }
            sorted.dependencies[node].push(next);
            if marks[next] == Mark::New {
                marks[next] = Mark::OnPath;
                path.push((next, dependencies[next].iter()));
            }
        }
    }
    sorted
}

#[cfg(test)]
#[path = "order_tests.rs"]
mod tests;
