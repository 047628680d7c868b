//! A model test: random sequences of changes and faults go through `provhost` and through OpenTofu.
//!
//! Both run `terraform-provider-cloud`, each on a cloud of its own, which is a folder of files. Four things must hold:
//!
//! 1. After recovery the two clouds are equal.
//! 2. provhost never deletes an object that OpenTofu keeps.
//! 3. Between commands, every object that provhost made is in its record, at least as pending.
//! 4. A command that exits 0 has left the cloud as its inputs say.
//!
//! That is for one record. [`deployments`] does the same for graphs of resources.
//!
//! `MODEL_SEQUENCES=N` runs the seeds from 0 to N - 1. `MODEL_SEED=S` replays one, and prints all that it does.

mod cloud;
mod coverage;
mod deployments;
mod fault;
mod generator;
mod ours;
mod sequence;
mod side;
mod tofu;

use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;
use std::{env, thread};

use parking_lot::Mutex;

use self::coverage::Coverage;
use self::sequence::Sequence;
use self::side::Transcript;

/// Enough sequences to reach everything that [`Coverage`] asks for.
const DEFAULT_SEQUENCES: u64 = 40;

#[test]
fn random_sequences_with_faults_end_as_they_do_under_opentofu() {
    run_seeds(
        DEFAULT_SEQUENCES,
        |seed, transcript, coverage| Sequence::run(seed, transcript, coverage),
        Coverage::assert_complete,
    );
}

/// Plays a sequence for each seed. Unless only one is replayed, it then checks what they have covered.
fn run_seeds(least_count: u64, play: fn(u64, &Transcript, &Coverage), check_coverage: fn(&Coverage)) {
    // A broken invariant is a panic, which is caught so that the other seeds still run.
    let passes = |seed, transcript: &Transcript, coverage: &Coverage| {
        panic::catch_unwind(AssertUnwindSafe(|| play(seed, transcript, coverage))).is_ok()
    };
    let coverage = Coverage::default();
    if let Some(seed) = number_in("MODEL_SEED") {
        let transcript = Transcript::default();
        let passed = passes(seed, &transcript, &coverage);
        println!("{transcript}");
        assert!(passed, "seed {seed} failed");
        return;
    }

    let count = number_in("MODEL_SEQUENCES").unwrap_or(least_count);
    assert!(count >= least_count, "MODEL_SEQUENCES must be at least {least_count} to cover every fault");
    let started = Instant::now();
    let next_seed = AtomicU64::new(0);
    let failed_seeds = Mutex::new(Vec::new());
    let work = || {
        loop {
            let seed = next_seed.fetch_add(1, Ordering::Relaxed);
            if seed >= count {
                return;
            }
            let transcript = Transcript::default();
            if !passes(seed, &transcript, &coverage) {
                println!("{transcript}Seed {seed} failed. Replay it with MODEL_SEED={seed}.\n");
                failed_seeds.lock().push(seed);
            }
        }
    };
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().unwrap().get() {
            scope.spawn(work);
        }
    });

    println!("{count} sequences took {:.0?}.\n{coverage}", started.elapsed());
    let mut failed_seeds = failed_seeds.into_inner();
    failed_seeds.sort_unstable();
    assert!(failed_seeds.is_empty(), "{} of {count} seeds failed: {failed_seeds:?}", failed_seeds.len());
    check_coverage(&coverage);
}

fn number_in(variable: &str) -> Option<u64> {
    let text = env::var(variable).ok()?;
    Some(text.parse().unwrap_or_else(|_| panic!("{variable} must be a number, not {text:?}")))
}
