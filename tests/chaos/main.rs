//! Many threads load, call, stop, close and kill plugins at random: in one run, in many, and in deployments. This is
//! alone in its binary, because it counts everything that the process has.
//!
//! `CHAOS_OPERATIONS` and `CHAOS_SEED` set its length and each thread's choices. How the threads interleave is up to the system.

#[path = "../support/census.rs"]
mod census;
mod deployments;
mod plugins;
mod pool;
#[path = "../support/mod.rs"]
mod support;

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;
use std::{fs, thread};

use census::*;
use crossbeam_channel::RecvTimeoutError::Timeout;
use deployments::DeploymentChaos;
use fastrand::Rng;
use parking_lot::Mutex;
use plugins::Chaos;
use pool::{CONFIGS, PoolChaos};
use support::*;

const THREADS: u64 = 16;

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
    let deployments = DeploymentChaos::new(&host, &chaos.operations);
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
            deployments.play_a_round(&mut random);
            (runs, creates) = (runs + 1, creates + chaos.audit(&lab));
            progress.send(()).unwrap();
        }
        memory.push(resident_kilobytes());
    }
    println!(
        "{:?} operations, {runs} runs, {creates} creates; kB of memory at each quarter: {memory:?}",
        chaos.operations
    );
    let [completed, stopped] = deployments.applies();
    println!("deployments: {completed} applies completed, and {stopped} were stopped");
    assert!(completed > 0 && stopped > 0);
    let stats = host.pool_snapshot().providers.remove(0);
    println!("the pool: {} calls, {} starts, {} restarts", stats.calls, stats.starts, stats.restarts);
    assert!(stats.starts > u64::from(CONFIGS));
    assert!(creates > 0 && memory[3] < memory[1] + 8000, "{memory:?}");
    drop(deployments);
    drop(chaos);
    drop(host);
    assert_eq!(census().2, before.2);
    settles_to(&before);
    assert!(!PANICKED.load(SeqCst));
}
