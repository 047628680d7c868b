//! Alone in its binary, because it counts everything that the process has.

#[path = "support/census.rs"]
mod census;
#[path = "support/program.rs"]
#[allow(dead_code, reason = "the other tests use the rest")]
mod program;
mod support;

use std::fs;

use census::*;
use provhost::{Config, props};
use support::*;

#[test]
fn five_hundred_loads_and_thirty_queries_leave_no_process_thread_or_descriptor() {
    let lab = Lab::with("").with_project("");
    lab.install("broken", "boot:exit=1");
    let (before, all_threads) = (at_rest(&lab), fs::read_dir("/proc/self/task").unwrap().count());
    assert_eq!((before.0.len(), before.2.len()), (1, 0), "{before:?}");

    let host = lab.host();
    let mut kept = Vec::new();
    let idle = {
        eventually("the loader has its name", || census().0.len() == 2);
        census()
    };
    for cycle in 0..500 {
        let run = host.begin().unwrap();
        let provider = host.provider(&run, "fake", Config::default()).unwrap();
        provider.invoke(&run, ECHO, props! { "cycle": cycle }).unwrap();
        match cycle % 5 {
            0 => assert!(run.stopper().stop()),
            1 => assert!(provider.invoke(&run, ECHO, doing("Invoke:exit=1")).is_err()),
            2 => assert!(host.load(&run, "broken").is_err()),
            3 => host
                .provisioner(&run, "local-exec")
                .unwrap()
                .apply(&run, props! { "command": "true" }, |_| Ok(()))
                .unwrap(),
            _ => {}
        }
        provider.close();
        // A handle that is kept must not keep anything else.
        kept.push(provider);
    }
    assert!(lab.pids().len() == 500 && lab.pids().into_iter().all(is_reaped));
    settles_to(&idle);

    for cycle in 0..30 {
        let run = host.begin().unwrap();
        let (query, program) = lab.play(lab.query(&host), &host, &run);
        program.invoke(ECHO, serde_json::json!({})).unwrap();
        match cycle % 3 {
            0 => query.stop(),
            1 => assert!(run.stopper().stop()),
            _ => assert!(program.invoke("broken:index:f", serde_json::json!({})).is_err()),
        }
        assert!(query.wait().is_err());
    }
    settles_to(&idle);

    let run = host.begin().unwrap();
    host.provider(&run, "fake", Config::default()).unwrap().invoke(&run, ECHO, doing("Invoke:log=x")).unwrap();
    run.finish();
    drop(host);
    assert_eq!(census().2, before.2);
    settles_to(&before);
    assert!(fs::read_dir("/proc/self/task").unwrap().count() < all_threads + 16, "gRPC's threads grew with the cycles");
}
