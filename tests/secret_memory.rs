//! A long-lived host forgets its secrets. Alone in its binary, because it counts all that the process allocates.
//!
//! `SOAK_SECRETS` sets how many distinct secrets it sees.

mod support;

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use provhost::{Host, ProviderHandle, Value, props};
use support::*;

const BASELINE: usize = 10_000;
const EACH_RUN: usize = 100;
const EACH_PROCESS: usize = 1_000;

struct Counting;

static ALLOCATED: AtomicUsize = AtomicUsize::new(0);

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: it only passes each call on.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATED.fetch_add(layout.size(), Relaxed);
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        ALLOCATED.fetch_sub(layout.size(), Relaxed);
        unsafe { System.dealloc(pointer, layout) }
    }
}

/// Sends these secrets in short runs, to processes that are recycled and to a provider that is not.
fn serve(host: &Host, lasting: &ProviderHandle, numbers: std::ops::Range<usize>) {
    let secret = |number: usize| format!("tenant-{number}-{:016x}", fastrand::Rng::with_seed(number as u64).u64(..));
    for first in numbers.step_by(EACH_PROCESS) {
        let provider = host.provider(&host.begin().unwrap(), "fake", props! { "key": Value::secret(secret(first)) });
        let provider = provider.unwrap();
        for first in (first..first + EACH_PROCESS).step_by(EACH_RUN) {
            let run = host.begin().unwrap();
            let others: Vec<Value> =
                (first + 1..first + EACH_RUN).map(|number| Value::secret(secret(number))).collect();
            // It prints and fails, so that the run's secrets and the process's both have to be searched for.
            let script = "Invoke:err-json=$key Invoke:fail=2 Invoke:message=$key";
            let args = props! { "do": script, "key": Value::secret(secret(first)), "others": others };
            assert_has(provider.invoke(&run, ECHO, args).unwrap_err(), &["failed: [secret]"]);
            lasting.invoke(&run, "fs:index:stat", props! { "path": Value::secret(secret(first)) }).unwrap();
        }
        provider.close();
    }
}

/// The bytes on the heap, and the kilobytes that are resident.
fn at_rest(host: &Host) -> (usize, usize) {
    // An ended process's secrets are kept for a second, for its last messages.
    std::thread::sleep(Duration::from_millis(1100));
    host.begin().unwrap().finish();
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let resident = status.split_once("RssAnon:").unwrap().1.split_whitespace().next().unwrap().parse().unwrap();
    (ALLOCATED.load(Relaxed), resident)
}

#[test]
fn a_host_that_has_seen_many_secrets_holds_no_more_than_one_that_has_seen_few() {
    let count = std::env::var("SOAK_SECRETS").map_or(3 * BASELINE, |count| count.parse().unwrap());
    let lab = Lab::new();
    lab.script("plugins/pulumi-resource-fake", &format!("exec '{}' \"$@\"", env!("CARGO_BIN_EXE_fake-plugin")));
    let host = lab.builder().on_event(|_, _| {}).build().unwrap();
    let lasting = host.provider(&host.begin().unwrap(), "fs", props! {}).unwrap();

    serve(&host, &lasting, 0..BASELINE);
    let few = at_rest(&host);
    serve(&host, &lasting, BASELINE..count);
    let many = at_rest(&host);
    println!("bytes on the heap and kB resident: {few:?} after {BASELINE} secrets, {many:?} after {count}");
    // The secrets of a single process would take more than this.
    assert!(many.0 < few.0 + 20_000, "{few:?} grew to {many:?}");
}
