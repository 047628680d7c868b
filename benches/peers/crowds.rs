//! Many plugins at once: starting them, and stopping them. Each function gives seconds.

use std::process::Command;
use std::sync::Barrier;
use std::thread;
use std::time::Instant;

use provhost::{Config, Host, Map, ProviderHandle, Run, ToSpec};

use crate::IDLE;
use crate::bare::Bare;
use crate::worker::{echo, request};

fn load(host: &Host, run: &Run, count: usize) -> Vec<ProviderHandle> {
    thread::scope(|scope| {
        let load = |_| scope.spawn(|| host.provider(run, IDLE, Config::default()).unwrap());
        (0..count).map(load).collect::<Vec<_>>().into_iter().map(|load| load.join().unwrap()).collect()
    })
}

/// From asking for the first until the last is configured.
pub fn start(count: usize) -> f64 {
    let host = Host::builder().env("IDLE_START_MS", "200").build().unwrap();
    let (run, began) = (host.begin().unwrap(), Instant::now());
    let _ready = load(&host, &run, count);
    began.elapsed().as_secs_f64()
}

/// The same with no host.
pub fn bare_start(count: usize) -> f64 {
    let (start, began) = (|| Bare::start(Command::new(IDLE).env("IDLE_START_MS", "200")), Instant::now());
    let _ready: Vec<_> = thread::scope(|scope| {
        let starts: Vec<_> = (0..count).map(|_| scope.spawn(start)).collect();
        starts.into_iter().map(|start| start.join().unwrap()).collect()
    });
    began.elapsed().as_secs_f64()
}

/// From `go` until the last thread has its answer. The threads have started by then.
fn until_all_return(
    providers: &[ProviderHandle],
    call: impl Fn(&ProviderHandle) + Sync,
    go: impl FnOnce() -> Instant,
) -> f64 {
    thread::scope(|scope| {
        let call = &call;
        let finish = |provider| {
            scope.spawn(move || {
                call(provider);
                Instant::now()
            })
        };
        let (calls, began): (Vec<_>, _) = (providers.iter().map(finish).collect(), go());
        (calls.into_iter().map(|call| call.join().unwrap()).max().unwrap() - began).as_secs_f64()
    })
}

/// One call to each of 64 plugins at once.
pub fn round() -> f64 {
    let host = Host::from_env().unwrap();
    let run = host.begin().unwrap();
    let (providers, [ready, set]) = (load(&host, &run, 64), [(); 2].map(|()| Barrier::new(65)));
    let call = |provider: &ProviderHandle| {
        let _ = (ready.wait(), set.wait());
        echo(provider, &run, &request(Map::new()));
    };
    until_all_return(&providers, call, || (ready.wait(), Instant::now(), set.wait()).1)
}

/// From a stop until 64 plugins have each heard of it and ended a call, while a 65th never finishes starting.
pub fn stop() -> f64 {
    let (said, heard) = crossbeam_channel::unbounded();
    let host = Host::builder().on_event(move |_, _| said.send(()).unwrap_or_default()).build().unwrap();
    let run = host.begin().unwrap();
    let mut hanging = IDLE.to_spec(provhost::Kind::Provider).unwrap();
    hanging.env.insert("IDLE_START_MS".into(), "600000".into());
    thread::scope(|scope| {
        scope.spawn(|| host.load(&run, hanging).unwrap_err());
        let wait = |provider: &ProviderHandle| drop(provider.invoke(&run, "idle:index:wait", Map::new()).unwrap());
        until_all_return(&load(&host, &run, 64), wait, || {
            heard.iter().take(64).count();
            (Instant::now(), run.stopper().stop()).0
        })
    })
}
