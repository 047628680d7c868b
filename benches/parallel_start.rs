//! How much longer 16 plugins take to start than one, when each takes 200 ms.
//!
//! The cases alternate within one run, and each figure is a median.

#[path = "../tests/support/mod.rs"]
mod support;

use std::process::ExitCode;
use std::thread;
use std::time::{Duration, Instant};

use provhost::{Config, HostBuilder};
use support::Lab;

const ROUNDS: usize = 15;
const TARGET: f64 = 1.5;

/// From asking for the first until the last is configured.
fn time_to_ready(builder: HostBuilder, count: usize) -> Duration {
    let host = builder.build().unwrap();
    let (run, began) = (host.begin().unwrap(), Instant::now());
    thread::scope(|scope| {
        let loads: Vec<_> =
            (0..count).map(|_| scope.spawn(|| host.provider(&run, "fake", Config::default()).unwrap())).collect();
        let _ready: Vec<_> = loads.into_iter().map(|load| load.join().unwrap()).collect();
        began.elapsed()
    })
}

fn main() -> ExitCode {
    let lab = Lab::with("boot:sleep=200");
    let (mut one, mut sixteen) = (Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        one.push(time_to_ready(lab.builder(), 1));
        sixteen.push(time_to_ready(lab.builder(), 16));
    }
    let [one, sixteen] = [("1 plugin", one), ("16 plugins", sixteen)].map(|(name, mut times)| {
        times.sort();
        println!("{name:>10}: {:.0?} ({:.0?} to {:.0?})", times[ROUNDS / 2], times[0], times[ROUNDS - 1]);
        times[ROUNDS / 2]
    });
    let ratio = sixteen.div_duration_f64(one);
    println!("{:>10}: {ratio:.2} (the target is at most {TARGET})", "ratio");
    if ratio <= TARGET { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
