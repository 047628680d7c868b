//! How reading a stack grows with its size, and how many threads a burst of invokes takes.
//!
//! The cases alternate within one run, and each figure is a median.

#[path = "../tests/support/program.rs"]
#[allow(dead_code, reason = "the tests use the rest")]
mod program;
#[path = "../tests/support/mod.rs"]
mod support;

use std::process::ExitCode;
use std::time::{Duration, Instant};

use provhost::query::Backend;
use serde_json::json;
use support::{ECHO, Lab};

const ROUNDS: usize = 9;
const MOST_GROWTH: f64 = 12.0;
const MOST_THREADS: usize = 128;

/// About a kilobyte for each resource, with a secret in every tenth.
fn checkpoint(count: usize) -> String {
    let resource = |n: usize| {
        let token = format!("\"token-{n:08x}\"");
        let secret =
            json!({"4dabf18193072939515e22adb298388d": "1b47061264138c4ac30d75fd1eb44270", "plaintext": token});
        let inputs =
            json!({"name": format!("bucket-{n}"), "tags": {"team": "shop", "tier": n % 7}, "ports": [80, 443]});
        let mut outputs = inputs.clone();
        outputs["token"] = if n.is_multiple_of(10) { secret } else { json!(null) };
        let urn = |n: usize| format!("urn:pulumi:dev::shop::cloud:index:Bucket::bucket-{n}");
        json!({"urn": urn(n), "custom": true, "id": n.to_string(), "inputs": inputs, "outputs": outputs, "dependencies": [urn(n / 2)]})
    };
    format!(
        "{:#}",
        json!({"version": 3, "checkpoint": {"latest": {"resources": (0..count).map(resource).collect::<Vec<_>>()}}})
    )
}

fn reading_grows_linearly() -> bool {
    let (lab, sizes) = (Lab::new(), [10_000, 100_000]);
    sizes.into_iter().for_each(|count| lab.write(&format!(".pulumi/stacks/{count}.json"), checkpoint(count)));
    let mut times = [Vec::new(), Vec::new()];
    for _ in 0..ROUNDS {
        for (count, times) in sizes.into_iter().zip(&mut times) {
            let host = lab.builder().env("PULUMI_BACKEND_URL", "file://.").build().unwrap();
            let (backend, began) = (host.backend(None).unwrap(), Instant::now());
            let resources = backend.resources(&count.to_string()).unwrap();
            times.push(began.elapsed());
            assert_eq!(resources.len(), count);
        }
    }
    let [small, large] = [0, 1].map(|case| median(&format!("{} resources", sizes[case]), &mut times[case]));
    let ratio = large.div_duration_f64(small);
    println!("{:>18}: {ratio:.1} (the target is at most {MOST_GROWTH})", "ratio");
    ratio <= MOST_GROWTH
}

/// Each invoke takes the provider 20 ms.
fn threads_are_bounded() -> bool {
    let mut bounded = true;
    for count in [200, 2000] {
        let lab = Lab::with("Invoke:sleep=20").with_project("");
        let host = lab.host();
        let run = host.begin().unwrap();
        let (_query, program) = lab.play(lab.query(&host), &host, &run);
        let began = Instant::now();
        let calls: Vec<_> =
            (0..count).map(|n| program.begin_invoke(program::function(ECHO), json!({"n": n}))).collect();
        assert!(calls.into_iter().all(|answer| answer().is_ok()));
        // A handler's thread stays for ten idle seconds, so this is the most that there were.
        let (time, threads) = (began.elapsed(), program::handler_threads());
        println!("{count:>10} invokes: {time:.0?} on {threads} threads (the target is at most {MOST_THREADS})");
        bounded &= threads <= MOST_THREADS && time < Duration::from_secs(10);
    }
    bounded
}

fn median(name: &str, times: &mut [Duration]) -> Duration {
    times.sort();
    println!("{name:>18}: {:.0?} ({:.0?} to {:.0?})", times[ROUNDS / 2], times[0], times[ROUNDS - 1]);
    times[ROUNDS / 2]
}

fn main() -> ExitCode {
    if reading_grows_linearly() & threads_are_bounded() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
