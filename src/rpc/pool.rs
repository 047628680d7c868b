//! The threads that run a server's handlers.
//!
//! The pool grows on demand, because a handler may wait for a call that has yet to arrive.

use std::collections::VecDeque;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::sync;

/// Past this many busy workers, jobs wait their turn.
const MOST_WORKERS: usize = 4096;
const IDLE_LIFE: Duration = Duration::from_secs(10);

type Job = Box<dyn FnOnce() + Send>;

#[derive(Default)]
pub(super) struct Pool {
    state: Mutex<State>,
    work: Condvar,
}

#[derive(Default)]
struct State {
    jobs: VecDeque<Job>,
    idle: usize,
    workers: Vec<JoinHandle<()>>,
    closed: bool,
}

impl Pool {
    /// Never blocks. A job that cannot be run is dropped, which cancels its call.
    pub(super) fn run(self: &Arc<Self>, job: impl FnOnce() + Send + 'static) {
        let mut state = self.state.lock();
        if state.closed {
            return;
        }
        state.jobs.push_back(Box::new(job));
        if state.jobs.len() <= state.idle {
            self.work.notify_one();
            return;
        }
        state.workers.extract_if(.., |worker| worker.is_finished()).for_each(|worker| drop(worker.join()));
        if state.workers.len() < MOST_WORKERS {
            let pool = self.clone();
            match sync::spawn("handler", move || pool.serve()) {
                Ok(worker) => state.workers.push(worker),
                Err(_) => drop(state.jobs.pop_back()),
            }
        }
    }

    fn serve(&self) {
        let mut state = self.state.lock();
        loop {
            if let Some(job) = state.jobs.pop_front() {
                MutexGuard::unlocked(&mut state, job);
                continue;
            }
            if state.closed {
                return;
            }
            state.idle += 1;
            let unneeded = self.work.wait_for(&mut state, IDLE_LIFE).timed_out();
            state.idle -= 1;
            if unneeded && state.jobs.is_empty() {
                return;
            }
        }
    }

    /// Takes no more jobs, and waits for those that it has.
    pub(super) fn close(&self) {
        let workers = {
            let mut state = self.state.lock();
            state.closed = true;
            std::mem::take(&mut state.workers)
        };
        self.work.notify_all();
        workers.into_iter().for_each(|worker| drop(worker.join()));
    }
}
