//! The threads that run a server's handlers.
//!
//! The pool grows on demand, because a handler may wait for a call that has yet to arrive.
//!
//! A *lane* is a named limit on concurrency. Only a fixed number of the jobs in one lane run at once, and the rest
//! queue without taking a thread. Jobs that never wait for each other can safely share one.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::sync;

/// When this many workers are busy, further jobs queue.
const MAX_WORKERS: usize = 4096;
/// How many jobs of one lane run at once.
const LANE_WIDTH: usize = 64;
/// The name of a lane with a far higher limit. It is for jobs that may wait for each other, but must still leave
/// workers for other jobs.
pub(crate) const WIDE_LANE: &str = "wide";
const WIDE_LANE_WIDTH: usize = 1024;
/// A worker exits after it has had no job for this long.
const IDLE_TIMEOUT: Duration = Duration::from_secs(10);

/// One call's handler, and the name of the lane that it runs in.
struct Job {
    lane: Option<String>,
    work: Box<dyn FnOnce() + Send>,
}

/// The worker threads of one server, and the jobs that wait for them.
#[derive(Default)]
pub(super) struct Pool {
    queue: Mutex<Queue>,
    /// Notified when a job is ready, or when the pool closes.
    changed: Condvar,
}

/// The state of a [`Pool`], behind its lock.
#[derive(Default)]
struct Queue {
    /// The jobs that only need a worker.
    ready: VecDeque<Job>,
    lanes: HashMap<String, Lane>,
    idle_workers: usize,
    workers: Vec<JoinHandle<()>>,
    is_closed: bool,
}

/// The state of a lane that has jobs.
#[derive(Default)]
struct Lane {
    /// How many of its jobs are ready or running.
    admitted: usize,
    /// The jobs that wait for one of those to finish.
    waiting: VecDeque<Job>,
}

impl Queue {
    /// Admits a job to its lane, if it has one, and returns the job. If the lane is full, this queues the job there and
    /// returns `None`.
    fn enter_lane(&mut self, job: Job) -> Option<Job> {
        let Some(name) = job.lane.clone() else { return Some(job) };
        let width = if name == WIDE_LANE { WIDE_LANE_WIDTH } else { LANE_WIDTH };
        let lane = self.lanes.entry(name).or_default();
        if lane.admitted == width {
            lane.waiting.push_back(job);
            return None;
        }
        lane.admitted += 1;
        Some(job)
    }

    /// Gives up a place in a lane. Returns the waiting job that takes the place, if there is one.
    fn leave_lane(&mut self, name: &str) -> Option<Job> {
        let lane = self.lanes.get_mut(name)?;
        if let Some(next) = lane.waiting.pop_front() {
            return Some(next);
        }
        lane.admitted -= 1;
        if lane.admitted == 0 {
            self.lanes.remove(name);
        }
        None
    }
}

impl Pool {
    /// Queues a job, and never blocks. A job that cannot be run is dropped, which cancels its call.
    pub(super) fn run(self: &Arc<Self>, lane: Option<String>, work: impl FnOnce() + Send + 'static) {
        let mut queue = self.queue.lock();
        if queue.is_closed {
            return;
        }
        let Some(job) = queue.enter_lane(Job { lane, work: Box::new(work) }) else { return };
        queue.ready.push_back(job);
        if queue.ready.len() <= queue.idle_workers {
            self.changed.notify_one();
            return;
        }
        for finished in queue.workers.extract_if(.., |worker| worker.is_finished()) {
            let _ = finished.join();
        }
        if queue.workers.len() >= MAX_WORKERS {
            return;
        }
        let pool = self.clone();
        match sync::spawn("handler", move || pool.work()) {
            Ok(worker) => queue.workers.push(worker),
            Err(_) => {
                // No thread could be started, so drop the job that was just queued.
                if let Some(Job { lane: Some(name), .. }) = queue.ready.pop_back() {
                    queue.leave_lane(&name);
                }
            }
        }
    }

    /// The loop of a worker thread.
    fn work(&self) {
        let mut queue = self.queue.lock();
        let mut next_in_lane = None;
        loop {
            if let Some(Job { lane, work }) = next_in_lane.take().or_else(|| queue.ready.pop_front()) {
                MutexGuard::unlocked(&mut queue, work);
                if let Some(name) = lane {
                    next_in_lane = queue.leave_lane(&name);
                }
                continue;
            }
            if queue.is_closed {
                return;
            }
            queue.idle_workers += 1;
            let timed_out = self.changed.wait_for(&mut queue, IDLE_TIMEOUT).timed_out();
            queue.idle_workers -= 1;
            if timed_out && queue.ready.is_empty() {
                return;
            }
        }
    }

    /// Refuses new jobs, and blocks until those that were accepted have finished.
    pub(super) fn close(&self) {
        let workers = {
            let mut queue = self.queue.lock();
            queue.is_closed = true;
            std::mem::take(&mut queue.workers)
        };
        self.changed.notify_all();
        for worker in workers {
            let _ = worker.join();
        }
    }
}
