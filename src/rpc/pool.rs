//! The threads that run a server's handlers.
//!
//! The pool grows on demand, because a handler may wait for a call that has yet to arrive. Jobs that never
//! wait for each other can share a lane, where only so many run at once and the rest queue without a thread.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::sync;

/// Past this many busy workers, jobs wait their turn.
const MOST_WORKERS: usize = 4096;
const LANE_WIDTH: usize = 64;
/// The name of a lane for jobs that may wait for each other, and must still leave workers for other jobs.
pub(crate) const WIDE_LANE: &str = "wide";
const WIDE_LANE_WIDTH: usize = 1024;
const IDLE_LIFE: Duration = Duration::from_secs(10);

struct Job {
    lane: Option<String>,
    work: Box<dyn FnOnce() + Send>,
}

#[derive(Default)]
pub(super) struct Pool {
    state: Mutex<State>,
    work: Condvar,
}

#[derive(Default)]
struct State {
    jobs: VecDeque<Job>,
    lanes: HashMap<String, Lane>,
    idle: usize,
    workers: Vec<JoinHandle<()>>,
    closed: bool,
}

#[derive(Default)]
struct Lane {
    admitted: usize,
    waiting: VecDeque<Job>,
}

impl State {
    /// The job that takes the place of one that has left its lane.
    fn next_in(&mut self, name: &str) -> Option<Job> {
        let lane = self.lanes.get_mut(name)?;
        let next = lane.waiting.pop_front();
        lane.admitted -= usize::from(next.is_none());
        if lane.admitted == 0 {
            self.lanes.remove(name);
        }
        next
    }
}

impl Pool {
    /// Never blocks. A job that cannot be run is dropped, which cancels its call.
    pub(super) fn run(self: &Arc<Self>, lane: Option<String>, work: impl FnOnce() + Send + 'static) {
        let (mut state, job) = (self.state.lock(), Job { lane, work: Box::new(work) });
        if state.closed {
            return;
        }
        let width = if job.lane.as_deref() == Some(WIDE_LANE) { WIDE_LANE_WIDTH } else { LANE_WIDTH };
        match job.lane.clone().map(|name| state.lanes.entry(name).or_default()) {
            Some(full) if full.admitted == width => return full.waiting.push_back(job),
            Some(lane) => lane.admitted += 1,
            None => {}
        }
        state.jobs.push_back(job);
        if state.jobs.len() <= state.idle {
            self.work.notify_one();
            return;
        }
        state.workers.extract_if(.., |worker| worker.is_finished()).for_each(|worker| drop(worker.join()));
        if state.workers.len() < MOST_WORKERS {
            let pool = self.clone();
            match sync::spawn("handler", move || pool.serve()) {
                Ok(worker) => state.workers.push(worker),
                Err(_) => drop(state.jobs.pop_back().and_then(|job| state.next_in(&job.lane?))),
            }
        }
    }

    fn serve(&self) {
        let (mut state, mut next) = (self.state.lock(), None);
        loop {
            if let Some(Job { lane, work }) = next.take().or_else(|| state.jobs.pop_front()) {
                MutexGuard::unlocked(&mut state, work);
                next = lane.and_then(|name| state.next_in(&name));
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
