//! Alone in its binary, because it counts everything that the process has.

#[path = "support/program.rs"]
#[allow(dead_code, reason = "the other tests use the rest")]
mod program;
mod support;

use std::fs;

use provhost::{Config, props};
use support::*;

/// Our threads, descriptors and children. gRPC's own threads come and go as it pleases.
fn census() -> (Vec<String>, usize, Vec<String>) {
    let tasks: Vec<_> = fs::read_dir("/proc/self/task").unwrap().map(|task| task.unwrap().path()).collect();
    let mut threads: Vec<_> = tasks.iter().filter_map(|task| fs::read_to_string(task.join("comm")).ok()).collect();
    threads.retain(|name| name.starts_with("ph-"));
    threads.sort();
    let stats =
        fs::read_dir("/proc").unwrap().filter_map(|entry| fs::read_to_string(entry.ok()?.path().join("stat")).ok());
    let me = std::process::id().to_string();
    let children =
        stats.filter(|stat| stat.rsplit_once(") ").is_some_and(|(_, rest)| rest.split(' ').nth(1) == Some(&me)));
    (threads, fs::read_dir("/proc/self/fd").unwrap().count(), children.collect())
}

#[track_caller]
fn settles_to(expected: &(Vec<String>, usize, Vec<String>)) {
    // The core closes a socket on its own thread, a moment after it is dropped.
    eventually(&format!("the census goes from {:?} to {expected:?}", census()), || census() == *expected);
}

#[test]
fn five_hundred_loads_and_thirty_queries_leave_no_process_thread_or_descriptor() {
    let lab = Lab::with("").with_project("");
    lab.install("broken", "boot:exit=1");
    // The gRPC core starts with the first host, and stays.
    drop(lab.host());
    let mut last = census();
    eventually("what the first host had is gone", || {
        std::thread::sleep(std::time::Duration::from_millis(100));
        std::mem::replace(&mut last, census()) == last && last.0.len() == 1
    });
    let (before, all_threads) = (census(), fs::read_dir("/proc/self/task").unwrap().count());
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
