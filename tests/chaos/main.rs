//! Many threads load, call, stop, close and kill plugins at random, in one run and in many. Alone in its binary, because it counts everything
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
use std::time::Duration;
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
const EACH_IN_A_JOB: u64 = 6;
/// How many configurations the shared provider has. The pool has room for fewer.
const CONFIGS: u8 = 4;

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

/// Several runs at once on shared providers, while the pool replaces their processes for every reason that it has.
struct PoolChaos<'a> {
    host: &'a Host,
    operations: &'a AtomicU64,
    reported: &'a Mutex<HashSet<u64>>,
    /// How many processes the test has killed. Only such a kill may fail a call of a run that was not stopped.
    kills: AtomicU64,
}

impl PoolChaos<'_> {
    fn play_a_round(&self, random: &mut Rng) {
        // In most rounds nothing is killed, so that any failure of a live run's call is another run's doing.
        let may_kill = random.u8(..4) == 0;
        let service = &self.host.begin().unwrap();
        thread::scope(|scope| {
            for mut random in (0..THREADS).map(|_| random.fork()) {
                scope.spawn(move || {
                    for _ in 0..4 {
                        let run = if random.bool() { service.child() } else { self.host.begin() };
                        self.play_a_job(&run.unwrap(), may_kill, &mut random);
                    }
                });
            }
        });
        if self.kills.swap(0, SeqCst) > 0 {
            // No call of the next round may meet a process that was killed in this one.
            (0..CONFIGS).for_each(|index| self.provider(index).close());
        }
    }

    fn provider(&self, index: u8) -> ProviderHandle {
        self.host.shared_provider("fake", props! { "key": Value::secret(format!("key-of-config-{index}")) }).unwrap()
    }

    /// Makes a few calls in one run, which another thread may stop at any moment.
    fn play_a_job(&self, run: &Run, may_kill: bool, random: &mut Rng) {
        // The first configuration is by far the most popular, so that its process has many users.
        let provider = self.provider(if random.u8(..16) == 0 { random.u8(..CONFIGS) } else { 0 });
        let (stopper, fate, delay) = (run.stopper(), random.u8(..100), Duration::from_millis(random.u64(..20)));
        thread::scope(|scope| {
            scope.spawn(|| {
                thread::sleep(delay);
                match fate {
                    0..12 => drop(stopper.stop()),
                    12..14 => drop(stopper.kill()),
                    14..16 if may_kill => self.kill_a_process(),
                    _ => {}
                }
            });
            (0..EACH_IN_A_JOB).take_while(|_| !run.is_stopped()).for_each(|_| self.call(&provider, run, random));
        });
    }

    fn call(&self, provider: &ProviderHandle, run: &Run, random: &mut Rng) {
        let number = self.operations.fetch_add(1, SeqCst);
        let secret = format!("secret-{number}-{:016x}", random.u64(..));
        let mut inputs = props! { "number": number, "key": Value::secret(&secret) };
        let answer = if random.u8(..3) == 0 {
            // A Cancel that this process has been sent fails the create.
            inputs.set("do", format!("Create:sleep={} Create:err-json=$key Create:fail-if-cancelled", random.u8(..4)));
            let made = provider.create(run, THING, inputs);
            if made.as_ref().map_or_else(Error::is_uncertain, |_| true) {
                self.reported.lock().insert(number);
            }
            made.map(|resource| resource.outputs)
        } else {
            inputs.set("do", "Invoke:fail-if-cancelled");
            provider.invoke(run, ECHO, inputs)
        };
        match answer {
            Ok(outputs) => assert!(outputs["number"].expose().as_u64() == Some(number) && outputs["key"].is_secret()),
            Err(error) => {
                let is_our_kill =
                    self.kills.load(SeqCst) > 0 && (error.is_plugin_dead() || matches!(error, Error::Start { .. }));
                assert!(run.is_stopped() || is_our_kill, "a live run's call failed: {error}");
                assert_lacks(error, &secret);
            }
        }
    }

    fn kill_a_process(&self) {
        let living = || self.host.pool_snapshot().processes().filter_map(|process| process.pid).collect::<Vec<_>>();
        let Some(&pid) = living().first() else { return };
        let Ok(process) = pidfd_open(Pid::from_raw(pid.cast_signed()).unwrap(), PidfdFlags::empty()) else { return };
        // If the pool still has it, the id was not reused before it was opened.
        if living().contains(&pid) {
            self.kills.fetch_add(1, SeqCst);
            pidfd_send_signal(&process, Signal::KILL).unwrap_or_default();
        }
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
    let (wanted, mut random) = (setting("CHAOS_OPERATIONS", 6000), Rng::with_seed(setting("CHAOS_SEED", 1)));
    // The host contains a panic on one of its own threads, which would otherwise go unnoticed.
    static PANICKED: AtomicBool = AtomicBool::new(false);
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        PANICKED.store(true, SeqCst);
        report(panic);
    }));
    let lab = Lab::with("");
    let before = at_rest(&lab);
    // The lab's own host would keep every event. A panic in the callback is seen by the hook.
    let builder = lab.builder().on_event(|event, _| assert_lacks(&event.message, "secret-"));
    let host = builder.max_shared_processes(3).recycle_after_calls(300).idle_timeout(Duration::from_millis(200));
    let host = host.build().unwrap();
    let chaos = Chaos { host: &host, slots: Default::default(), operations: 0.into(), reported: Mutex::default() };
    let pool = PoolChaos { host: &host, operations: &chaos.operations, reported: &chaos.reported, kills: 0.into() };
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
            pool.play_a_round(&mut random);
            (runs, creates) = (runs + 1, creates + chaos.audit(&lab));
            progress.send(()).unwrap();
        }
        memory.push(resident_kilobytes());
    }
    println!(
        "{:?} operations, {runs} runs, {creates} creates; kB of memory at each quarter: {memory:?}",
        chaos.operations
    );
    let stats = host.pool_snapshot().providers.remove(0);
    println!("the pool: {} calls, {} starts, {} restarts", stats.calls, stats.starts, stats.restarts);
    assert!(stats.starts > u64::from(CONFIGS));
    assert!(creates > 0 && memory[3] < memory[1] + 8000, "{memory:?}");
    drop(chaos);
    drop(host);
    assert_eq!(census().2, before.2);
    settles_to(&before);
    assert!(!PANICKED.load(SeqCst));
}
