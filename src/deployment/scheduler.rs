//! Hands out tasks as they become ready. There are no threads, clocks or I/O here, so a test can walk every order.

use std::collections::VecDeque;

/// The index of a task.
pub(super) type TaskId = usize;

/// What each task has to wait for. There must be no cycle.
#[derive(Clone, Debug, Default)]
pub(super) struct Dependencies {
    /// For each task, those that wait for it.
    waiters: Vec<Vec<(TaskId, Wait)>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Wait {
    /// The waiting task is skipped unless the other succeeds.
    ForSuccess,
    /// The waiting task only comes later, however the other ends.
    ForEnd,
}

impl Dependencies {
    pub(super) fn new(task_count: usize) -> Dependencies {
        Dependencies { waiters: vec![Vec::new(); task_count] }
    }

    /// Adds a task that waits for nothing yet.
    pub(super) fn add_task(&mut self) -> TaskId {
        self.waiters.push(Vec::new());
        self.waiters.len() - 1
    }

    /// Makes `task` wait for `awaited`.
    pub(super) fn add(&mut self, task: TaskId, wait: Wait, awaited: TaskId) {
        self.waiters[awaited].push((task, wait));
    }

    pub(super) fn task_count(&self) -> usize {
        self.waiters.len()
    }
}

/// One walk over the tasks.
#[derive(Clone, Debug)]
pub(super) struct Scheduler<'a> {
    dependencies: &'a Dependencies,
    /// For each task, how many of the tasks that it waits for have yet to end.
    unmet: Vec<usize>,
    /// For each task, whether one that it needed has failed or was skipped.
    must_skip: Vec<bool>,
    ready: VecDeque<TaskId>,
    running: usize,
}

impl<'a> Scheduler<'a> {
    pub(super) fn new(dependencies: &'a Dependencies) -> Scheduler<'a> {
        let count = dependencies.task_count();
        let mut unmet = vec![0; count];
        for (waiter, _) in dependencies.waiters.iter().flatten() {
            unmet[*waiter] += 1;
        }
        let ready = (0..count).filter(|task| unmet[*task] == 0).collect();
        Scheduler { dependencies, unmet, must_skip: vec![false; count], ready, running: 0 }
    }

    /// Takes the task that has been ready the longest. [`finish`](Self::finish) has to follow.
    pub(super) fn start_next(&mut self) -> Option<TaskId> {
        let task = self.ready.pop_front()?;
        self.running += 1;
        Some(task)
    }

    /// Notes that a task has ended. That makes others ready, or skips them.
    pub(super) fn finish(&mut self, task: TaskId, has_succeeded: bool) {
        self.running -= 1;
        let mut ended = vec![(task, has_succeeded)];
        while let Some((task, has_succeeded)) = ended.pop() {
            for &(waiter, wait) in &self.dependencies.waiters[task] {
                self.must_skip[waiter] |= wait == Wait::ForSuccess && !has_succeeded;
                self.unmet[waiter] -= 1;
                match (self.unmet[waiter], self.must_skip[waiter]) {
                    (0, true) => ended.push((waiter, false)),
                    (0, false) => self.ready.push_back(waiter),
                    _ => {}
                }
            }
        }
    }

    pub(super) fn ready_count(&self) -> usize {
        self.ready.len()
    }

    /// Whether every task has ended or been skipped.
    pub(super) fn is_done(&self) -> bool {
        self.running == 0 && self.ready.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TASKS: usize = 4;

    #[derive(Clone, Copy, Debug, PartialEq)]
    enum Stage {
        Waiting,
        Running,
        Succeeded,
        Failed,
    }

    /// Whether a task has ended, or can never run.
    fn is_settled(task: TaskId, stages: &[Stage], edges: &[(TaskId, Wait, TaskId)]) -> bool {
        let awaited = || edges.iter().filter(|edge| edge.0 == task);
        match stages[task] {
            Stage::Succeeded | Stage::Failed => true,
            Stage::Running => false,
            Stage::Waiting => {
                awaited().all(|edge| is_settled(edge.2, stages, edges))
                    && awaited().any(|edge| edge.1 == Wait::ForSuccess && stages[edge.2] != Stage::Succeeded)
            }
        }
    }

    /// Tries every next move, and returns the number of complete walks.
    fn explore(scheduler: &Scheduler<'_>, stages: [Stage; TASKS], edges: &[(TaskId, Wait, TaskId)]) -> usize {
        let may_start = |task: TaskId| {
            let mut awaited = edges.iter().filter(|edge| edge.0 == task);
            stages[task] == Stage::Waiting
                && awaited.all(|&(_, wait, other)| match wait {
                    Wait::ForSuccess => stages[other] == Stage::Succeeded,
                    Wait::ForEnd => is_settled(other, &stages, edges),
                })
        };
        let mut ready = Vec::from(scheduler.ready.clone());
        ready.sort_unstable();
        assert_eq!(ready, Vec::from_iter((0..TASKS).filter(|task| may_start(*task))), "{edges:?} {stages:?}");
        assert_eq!(scheduler.is_done(), (0..TASKS).all(|task| is_settled(task, &stages, edges)));

        let mut walks = usize::from(scheduler.is_done());
        let (mut next, mut next_stages) = (scheduler.clone(), stages);
        if let Some(task) = next.start_next() {
            next_stages[task] = Stage::Running;
            walks += explore(&next, next_stages, edges);
        }
        for task in (0..TASKS).filter(|task| stages[*task] == Stage::Running) {
            for end in [Stage::Succeeded, Stage::Failed] {
                let (mut next, mut next_stages) = (scheduler.clone(), stages);
                next.finish(task, end == Stage::Succeeded);
                next_stages[task] = end;
                walks += explore(&next, next_stages, edges);
            }
        }
        walks
    }

    #[test]
    fn in_every_order_of_every_small_graph_exactly_the_right_tasks_are_ready() {
        let pairs = [(1, 0), (2, 0), (2, 1), (3, 0), (3, 1), (3, 2)];
        let mut walks = 0;
        for mut code in 0..3usize.pow(6) {
            let mut dependencies = Dependencies::new(TASKS);
            let mut edges = Vec::new();
            for (task, awaited) in pairs {
                if let Some(wait) = [None, Some(Wait::ForSuccess), Some(Wait::ForEnd)][code % 3] {
                    dependencies.add(task, wait, awaited);
                    edges.push((task, wait, awaited));
                }
                code /= 3;
            }
            walks += explore(&Scheduler::new(&dependencies), [Stage::Waiting; TASKS], &edges);
        }
        assert!(walks > 20_000, "only {walks} walks");
    }
}
