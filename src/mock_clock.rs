//! How far a mock has got in its recording. State that is written under a mock stores that time.
//!
//! The time marks such state as not real. It also lets the next command go on where this one ended, when the recording
//! has several answers to one request.

use parking_lot::Mutex;

/// The times are the `timestamp`s of a recording, which sort as text. The empty one comes before all others.
#[derive(Default)]
pub(crate) struct MockClock(Mutex<Times>);

#[derive(Default)]
struct Times {
    start: String,
    now: String,
}

impl MockClock {
    /// The time of the latest state that an earlier host wrote.
    pub(crate) fn start(&self) -> String {
        self.0.lock().start.clone()
    }

    pub(crate) fn now(&self) -> String {
        self.0.lock().now.clone()
    }

    /// Notes that a call which was recorded at this time has been answered.
    pub(crate) fn advance_to(&self, time: &str) {
        let mut times = self.0.lock();
        if time > times.now.as_str() {
            times.now = time.into();
        }
    }

    /// Notes the time of a state that has been read.
    ///
    /// A state that this host has written itself is never ahead of it, and so changes nothing. That matters, because
    /// parallel calls are not answered in the order in which they were recorded.
    pub(crate) fn resume_at(&self, time: &str) {
        let mut times = self.0.lock();
        if time > times.now.as_str() {
            *times = Times { start: time.into(), now: time.into() };
        }
    }
}
