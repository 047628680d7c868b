//! Many threads load, call, stop, close and kill plugins at random. Alone in its binary, because it counts everything
//! that the process has.
//!
//! `CHAOS_OPERATIONS` and `CHAOS_SEED` set its length and each thread's choices. How the threads interleave is up to the system.

#[path = "support/census.rs"]
mod census;
mod support;

use std::collections::HashSet;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::{fs, thread};

use census::*;
use crossbeam_channel::RecvTimeoutError::Timeout;
use fastrand::Rng;
use parking_lot::Mutex;
use provhost::{Config, Error, Host, ProviderHandle, Run, Value, props};
use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal};
use support::*;

const THREADS: u64 = 16;
const EACH_IN_A_RUN: u64 = 40;

struct Loaded {
    provider: ProviderHandle,
    /// An id could be another process's by the time that it is used.
    process: OwnedFd,
    killed: AtomicBool,
}

struct Chaos<'a> {
    host: &'a Host,
    slots: [Mutex<Option<Arc<Loaded>>>; 6],
    operations: AtomicU64,
    /// The creates that returned their resource, or said that they might have made one after we killed the plugin.
    reported: Mutex<HashSet<u64>>,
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

    fn play_a_run(&self, random: &mut Rng) {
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
    fn audit(&self, lab: &Lab) -> usize {
        let (creates, reported) = (lab.calls("Create"), std::mem::take(&mut *self.reported.lock()));
        lab.write("journal", "");
        let numbers = creates.iter().map(|create| create["properties"]["number"].as_f64().unwrap() as u64);
        assert_eq!(numbers.filter(|number| !reported.contains(number)).collect::<Vec<_>>(), [0; 0], "these are lost");
        creates.len()
    }
}

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().unwrap())
}

fn resident_kilobytes() -> u64 {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    status.split_once("RssAnon:").unwrap().1.split_whitespace().next().unwrap().parse().unwrap()
}

#[test]
fn nothing_hangs_panics_leaks_or_is_lost() {
    let (wanted, mut random) = (setting("CHAOS_OPERATIONS", 4000), Rng::with_seed(setting("CHAOS_SEED", 1)));
    // The host contains a panic on one of its own threads, which would otherwise go unnoticed.
    static PANICKED: AtomicBool = AtomicBool::new(false);
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        PANICKED.store(true, SeqCst);
        report(panic);
    }));
    let lab = Lab::with("");
    let before = at_rest(&lab);
    // The lab's own host would keep every event.
    let host = lab.builder().on_event(|_, _| {}).build().unwrap();
    let chaos = Chaos { host: &host, slots: Default::default(), operations: 0.into(), reported: Mutex::default() };
    let (progress, watchdog) = crossbeam_channel::unbounded::<()>();
    thread::spawn(move || {
        if std::iter::repeat_with(|| watchdog.recv_timeout(PATIENCE)).find_map(Result::err) == Some(Timeout) {
            eprintln!("a run hangs");
            std::process::abort();
        }
    });

    let (mut runs, mut creates, mut memory) = (0, 0, Vec::new());
    for quarter in 1..=4 {
        while chaos.operations.load(SeqCst) < wanted * quarter / 4 {
            chaos.play_a_run(&mut random);
            (runs, creates) = (runs + 1, creates + chaos.audit(&lab));
            progress.send(()).unwrap();
        }
        memory.push(resident_kilobytes());
    }
    println!(
        "{:?} operations, {runs} runs, {creates} creates; kB of memory at each quarter: {memory:?}",
        chaos.operations
    );
    assert!(creates > 0 && memory[3] < memory[1] + 8000, "{memory:?}");
    drop(chaos);
    drop(host);
    assert_eq!(census().2, before.2);
    settles_to(&before);
    assert!(!PANICKED.load(SeqCst));
}
