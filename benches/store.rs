//! What a deployment's saves cost in a SQLite store, compared with the least that this disk allows.
//!
//! The cases alternate within one run, and each figure is a median.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::process::ExitCode;
use std::thread;
use std::time::{Duration, Instant};

use provhost::store::{SqliteStore, Store};

const ROUNDS: usize = 9;
const THREADS: usize = 10;
const RECORD_LEN: usize = 1500;
/// The highest ratio of the time for 10,000 resources to that for 1,000.
const MOST_GROWTH: f64 = 11.0;

/// Saves each resource twice, as a create does. The time includes creating and closing the store.
fn save(path: &Path, resources: usize, threads: usize) {
    let store = &SqliteStore::open(path).unwrap();
    let text = &"x".repeat(RECORD_LEN);
    thread::scope(|scope| {
        for first in 0..threads {
            scope.spawn(move || {
                for number in (first..resources).step_by(threads) {
                    let name = format!("deployment/resource-{number}");
                    let pending = store.save(&name, &text[..RECORD_LEN / 2], None).unwrap();
                    store.save(&name, text, Some(&pending)).unwrap();
                }
            });
        }
    });
}

/// Overwrites the start of a file and waits for the disk, which is the cheapest durable write.
fn sync(path: &Path, count: usize) {
    let file = File::create(path).unwrap();
    for _ in 0..count {
        file.write_all_at(&[1; RECORD_LEN], 0).unwrap();
        file.sync_data().unwrap();
    }
}

fn load(path: &Path) {
    assert_eq!(SqliteStore::open_existing(path).unwrap().load_all("deployment/").unwrap().len(), 10_000);
}

fn main() -> ExitCode {
    type Case = (&'static str, fn(&Path));
    let cases: [Case; 5] = [
        ("2,000 bare writes, each with fdatasync", |directory| sync(&directory.join("bare"), 2000)),
        ("1,000 resources, 1 thread", |directory| save(&directory.join("serial.db"), 1000, 1)),
        ("1,000 resources, 10 threads", |directory| save(&directory.join("small.db"), 1000, THREADS)),
        ("10,000 resources, 10 threads", |directory| save(&directory.join("large.db"), 10_000, THREADS)),
        ("Open, check and load those 10,000", |directory| load(&directory.join("large.db"))),
    ];
    let mut times: [Vec<Duration>; 5] = Default::default();
    for _ in 0..ROUNDS {
        // The system's temporary directory may be in memory.
        let directory = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        for ((_, case), times) in cases.iter().zip(&mut times) {
            let started = Instant::now();
            case(directory.path());
            times.push(started.elapsed());
        }
    }
    for ((name, _), times) in cases.iter().zip(&mut times) {
        times.sort();
        println!("| {name} | {:.0?} ({:.0?} to {:.0?}) |", times[ROUNDS / 2], times[0], times[ROUNDS - 1]);
    }
    let [_, _, small, large, _] = times.map(|times| times[ROUNDS / 2]);
    let growth = large.div_duration_f64(small);
    println!("10,000 resources take {growth:.1} times as long as 1,000; the target is {MOST_GROWTH}");
    if growth <= MOST_GROWTH { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
