//! Runs the tasks that a [`Scheduler`] hands out, on a bounded number of workers.

use std::thread;

use parking_lot::{Condvar, Mutex, MutexGuard};

use super::scheduler::{Dependencies, Scheduler, TaskId};
use crate::error::{Error, Result, catch_panic};
use crate::run::Run;
use crate::sync;

/// Runs each task once those that it waits for have ended, and blocks until no more can run. Returns the errors, in the
/// order of their tasks.
///
/// After the run is stopped, no task begins. The calling thread is one of the workers.
pub(super) fn walk(
    run: &Run,
    dependencies: &Dependencies,
    workers: usize,
    work: impl Fn(TaskId) -> Result<()> + Sync,
) -> Vec<(TaskId, Error)> {
    let scheduler = Mutex::new(Scheduler::new(dependencies));
    let changed = Condvar::new();
    let errors = Mutex::new(Vec::new());
    let worker = || {
        let mut scheduler = scheduler.lock();
        while !scheduler.is_done() && !run.is_stopped() {
            let Some(task) = scheduler.start_next() else {
                changed.wait(&mut scheduler);
                continue;
            };
            // Each worker that takes a task wakes the next, so a task that makes only one other ready wakes nobody.
            if scheduler.ready_count() > 0 {
                changed.notify_one();
            }
            let result = MutexGuard::unlocked(&mut scheduler, || catch_panic(|| work(task)));
            scheduler.finish(task, result.is_ok());
            if let Err(error) = result {
                errors.lock().push((task, error));
            }
        }
        changed.notify_all();
    };
    thread::scope(|scope| {
        for _ in 1..workers.min(dependencies.task_count()) {
            // A thread that cannot be started is no error: the other workers take its tasks.
            let _ = sync::thread_builder("worker").spawn_scoped(scope, worker);
        }
        worker();
    });
    let mut errors = errors.into_inner();
    errors.sort_by_key(|(task, _)| *task);
    errors
}
