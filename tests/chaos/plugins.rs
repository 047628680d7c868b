//! The threads of one run load, call, stop, close and kill plugins of their own.

use std::collections::HashSet;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::thread;

use fastrand::Rng;
use parking_lot::Mutex;
use provhost::{Config, Error, Host, ProviderHandle, Run, Value, props};
use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal};

use crate::THREADS;
use crate::support::*;

const EACH_IN_A_RUN: u64 = 40;

pub struct Loaded {
    provider: ProviderHandle,
    /// An id could be another process's by the time that it is used.
    process: OwnedFd,
    killed: AtomicBool,
}

pub struct Chaos<'a> {
    pub host: &'a Host,
    pub slots: [Mutex<Option<Arc<Loaded>>>; 6],
    pub operations: AtomicU64,
    /// The creates that returned their resource, or said that they might have made one after we killed the plugin.
    pub reported: Mutex<HashSet<u64>>,
}

impl Chaos<'_> {
    fn load(&self, run: &Run) -> provhost::Result<Arc<Loaded>> {
        let provider = self.host.provider(run, "fake", Config::default())?;
        let pid = Pid::from_raw(provider.info().pid.unwrap().cast_signed()).unwrap();
        // A stop may have ended it already.
        let process = pidfd_open(pid, PidfdFlags::empty()).ok().filter(|_| !run.is_stopped()).ok_or(Error::Stopped)?;
        Ok(Arc::new(Loaded { provider, process, killed: false.into() }))
    }

    fn act(&self, run: &Run, random: &mut Rng) {
        let (number, slot) = (self.operations.fetch_add(1, SeqCst), &self.slots[random.usize(..self.slots.len())]);
        let (choice, present) = (random.u32(..1000), slot.lock().clone());
        let Some(loaded) = present.filter(|_| choice >= 10) else {
            match self.load(run) {
                Ok(loaded) => drop(slot.lock().replace(loaded)),
                Err(error) => assert!(run.is_stopped(), "{error}"),
            }
            return;
        };
        let answer = match choice {
            10..15 => return assert!(run.stopper().stop()),
            15..20 => return loaded.provider.close(),
            20..28 => {
                loaded.killed.store(true, SeqCst);
                return pidfd_send_signal(&loaded.process, Signal::KILL).unwrap_or_default();
            }
            28..300 => {
                let inputs = props! { "number": number, "do": format!("Create:sleep={}", random.u8(..4)) };
                let made = loaded.provider.create(run, THING, inputs);
                if made.as_ref().map_or_else(|error| error.is_uncertain() && loaded.killed.load(SeqCst), |_| true) {
                    self.reported.lock().insert(number);
                }
                made.map(|resource| resource.outputs)
            }
            _ => loaded.provider.invoke(run, ECHO, props! { "number": number }),
        };
        match answer {
            Ok(outputs) => assert_eq!(outputs["number"], Value::from(number)),
            Err(Error::Stopped) => assert!(run.is_stopped()),
            Err(Error::Closed(_) | Error::Aborted { .. }) => drop(slot.lock().take_if(|now| Arc::ptr_eq(now, &loaded))),
            Err(error) => {
                assert!(loaded.killed.load(SeqCst), "{error}");
                slot.lock().take_if(|now| Arc::ptr_eq(now, &loaded));
            }
        }
    }

    pub fn play_a_run(&self, random: &mut Rng) {
        let run = &self.host.begin().unwrap();
        thread::scope(|scope| {
            for mut random in (0..THREADS).map(|_| random.fork()) {
                scope.spawn(move || {
                    (0..EACH_IN_A_RUN).take_while(|_| !run.is_stopped()).for_each(|_| self.act(run, &mut random))
                });
            }
        });
    }

    /// Gives how many creates the plugins took since it was last called.
    pub fn audit(&self, lab: &Lab) -> usize {
        let (creates, reported) = (lab.calls("Create"), std::mem::take(&mut *self.reported.lock()));
        lab.write("journal", "");
        let numbers = creates.iter().map(|create| create["properties"]["number"].as_f64().unwrap() as u64);
        assert_eq!(numbers.filter(|number| !reported.contains(number)).collect::<Vec<_>>(), [0; 0], "these are lost");
        creates.len()
    }
}
