//! Counts what this process has. A test that uses this has to be alone in its binary.

use std::fs;

use crate::support::*;

pub type Census = (Vec<String>, usize, Vec<String>);

/// Our threads, descriptors and children. gRPC's own threads come and go as it pleases.
pub fn census() -> Census {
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
pub fn settles_to(expected: &Census) {
    // The core closes a socket on its own thread, a moment after it is dropped.
    eventually(&format!("the census goes from {:?} to {expected:?}", census()), || census() == *expected);
}

/// With no host, once the gRPC core has started.
pub fn at_rest(lab: &Lab) -> Census {
    // The gRPC core starts with the first host, and stays.
    drop(lab.host());
    let mut last = census();
    eventually("what the first host had is gone", || {
        std::thread::sleep(std::time::Duration::from_millis(100));
        std::mem::replace(&mut last, census()) == last && last.0.len() == 1
    });
    last
}
