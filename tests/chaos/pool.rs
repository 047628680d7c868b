//! Many runs at once call shared providers, and are stopped and killed.

use std::collections::HashSet;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use fastrand::Rng;
use parking_lot::Mutex;
use provhost::{Error, Host, ProviderHandle, Run, Value, props};
use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal};

use crate::THREADS;
use crate::support::*;

const EACH_IN_A_JOB: u64 = 6;
/// How many configurations the shared provider has. The pool has room for fewer.
pub const CONFIGS: u8 = 4;

/// Several runs at once on shared providers, while the pool replaces their processes for every reason that it has.
pub struct PoolChaos<'a> {
    pub host: &'a Host,
    pub operations: &'a AtomicU64,
    pub reported: &'a Mutex<HashSet<u64>>,
    /// How many processes the test has killed. Only such a kill may fail a call of a run that was not stopped.
    pub kills: AtomicU64,
}

impl PoolChaos<'_> {
    pub fn play_a_round(&self, random: &mut Rng) {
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
