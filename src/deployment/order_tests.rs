//! Checks the order of an apply for every deployment of three resources.

use super::*;
use crate::deployment::scheduler::Scheduler;

const FATES: [Fate; 6] =
    [Fate::Stays, Fate::LosesLeftovers, Fate::CreateFirst, Fate::DeleteFirst, Fate::Retyped, Fate::Removed];
const PAIRS: [(usize, usize); 3] = [(1, 0), (2, 0), (2, 1)];

fn entry(index: usize, fate: Fate) -> Entry<'static> {
    Entry {
        fate,
        old_dependencies: Vec::new(),
        removed_type: if fate == Fate::Removed { Some("thing") } else { None },
        created_type: if matches!(fate, Fate::CreateFirst | Fate::DeleteFirst) { Some("thing") } else { None },
        has_create_before_destroy: false,
        prefers_delete_first: false,
        up: if fate == Fate::Removed { None } else { Some(index) },
    }
}

/// Runs every task that can run, and returns which did. The task `held` fails if `fails` is set, and otherwise never ends.
fn ran_without(tasks: &Dependencies, held: Option<TaskId>, fails: bool) -> Vec<bool> {
    let mut scheduler = Scheduler::new(tasks);
    let mut has_run = vec![false; tasks.task_count()];
    while let Some(task) = scheduler.start_next() {
        has_run[task] = true;
        if Some(task) != held || fails {
            scheduler.finish(task, Some(task) != held);
        }
    }
    has_run
}

fn check(entries: &[Entry<'_>], new_dependencies: &[(usize, usize)]) {
    let mut tasks = Dependencies::new(entries.len());
    for &(dependent, dependency) in new_dependencies {
        tasks.add(dependent, Wait::ForSuccess, dependency);
    }
    let order = Order::new(tasks, entries);
    let context = format!("{entries:#?} {new_dependencies:?} {:?}", order.timings);
    assert!(ran_without(&order.tasks, None, false).iter().all(|has_run| *has_run), "a cycle: {context}");
    let deletion = |index: usize| match order.timings[index] {
        Timing::Never => None,
        Timing::Early => Some(order.first_early + index),
        Timing::WithCreate => entries[index].up,
        Timing::Late => Some(order.first_early + entries.len() + index),
    };
    // The second can run neither before the first has ended, nor after it has failed.
    let requires = |first, second: TaskId| {
        [false, true].iter().all(|fails| !ran_without(&order.tasks, Some(first), *fails)[second])
    };

    for (index, entry) in entries.iter().enumerate() {
        assert_eq!(deletion(index).is_none(), entry.fate == Fate::Stays, "{context}");
        let mut below = entry.old_dependencies.clone();
        below.extend(entry.old_dependencies.iter().flat_map(|each| &entries[*each].old_dependencies));
        for dependency in below {
            if let (Some(first), Some(second)) = (deletion(index), deletion(dependency)) {
                assert!(requires(first, second), "{dependency} may be deleted before its dependent {index}: {context}");
            }
        }
        match (entry.up, deletion(index), order.timings[index]) {
            (Some(up), Some(delete), Timing::Early) => assert!(requires(delete, up), "{context}"),
            (Some(up), Some(delete), Timing::Late) => assert!(requires(up, delete), "{context}"),
            _ => {}
        }
        assert!(entry.fate != Fate::DeleteFirst || order.timings[index] != Timing::Late, "{context}");
        for &dependency in entry.old_dependencies.iter().filter(|each| order.timings[**each] == Timing::Late) {
            let delete = deletion(dependency).unwrap();
            assert!(entry.up.is_none_or(|up| requires(up, delete)), "{index} still uses {dependency}: {context}");
        }
    }
}

#[test]
fn no_resource_is_deleted_before_its_dependents_and_no_order_has_a_cycle() {
    for code in 0..FATES.len().pow(3) {
        let fates = [code % 6, code / 6 % 6, code / 36].map(|digit| FATES[digit]);
        for (old_edges, prefers_delete_first) in (0..8).flat_map(|edges| [(edges, false), (edges, true)]) {
            let mut entries =
                Vec::from_iter((0..3).map(|index| Entry { prefers_delete_first, ..entry(index, fates[index]) }));
            for (bit, (dependent, dependency)) in PAIRS.into_iter().enumerate() {
                if old_edges >> bit & 1 == 1 {
                    entries[dependent].old_dependencies.push(dependency);
                }
            }
            let declared = PAIRS.into_iter().filter(|(a, b)| entries[*a].up.is_some() && entries[*b].up.is_some());
            let forwards = Vec::from_iter(declared);
            let backwards = Vec::from_iter(forwards.iter().map(|&(a, b)| (b, a)));
            for new_dependencies in [&[][..], &forwards, &backwards] {
                check(&entries, new_dependencies);
            }
        }
    }
}

#[test]
fn a_removed_resource_goes_before_a_new_one_that_may_need_its_name_unless_it_is_in_use() {
    let timing = |prefers_delete_first, has_create_before_destroy, created_type, dependent_fate| {
        let removed = Entry { prefers_delete_first, has_create_before_destroy, ..entry(0, Fate::Removed) };
        let dependent = Entry { old_dependencies: vec![0], created_type: None, ..entry(1, dependent_fate) };
        let new = Entry { created_type: Some(created_type), ..entry(2, Fate::Stays) };
        let order = Order::new(Dependencies::new(3), &[removed, dependent, new]);
        (order.timings[0], ran_without(&order.tasks, Some(order.first_early), false)[2])
    };
    assert_eq!(timing(true, false, "thing", Fate::CreateFirst), (Timing::Early, false));
    assert_eq!(timing(true, false, "thing", Fate::Stays), (Timing::Late, true));
    assert_eq!(timing(true, false, "other", Fate::CreateFirst), (Timing::Late, true));
    assert_eq!(timing(true, true, "thing", Fate::CreateFirst), (Timing::Late, true));
    assert_eq!(timing(false, false, "thing", Fate::CreateFirst), (Timing::Late, true));
}

#[test]
fn a_cycle_in_the_stored_dependencies_is_broken() {
    let entries = [0, 1].map(|index| Entry { old_dependencies: vec![1 - index], ..entry(index, Fate::Removed) });
    let order = Order::new(Dependencies::new(0), &entries);
    assert!(ran_without(&order.tasks, None, false).iter().all(|has_run| *has_run));
}
