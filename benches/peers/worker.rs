//! One measurement in a process of its own, as `benches/go` makes it: `TASK PLUGIN THREADS ITEMS` prints one number.
//!
//! | Task | Number |
//! |---|---|
//! | `cycle` | Seconds to start a provider, configure it, call it and close it |
//! | `invoke` | Seconds for each call, over all threads |
//! | `runs` | The same, on a shared provider and with a run for each thread |
//! | `job` | Seconds to begin a run, call a warm shared provider and finish the run |
//! | `bare` | `invoke` through grpcio's own blocking call, with the message encoded beforehand |
//! | `bare-cycle` | Seconds to start a provider, configure it and call it with bare grpcio, and kill it |
//! | `bare-protocol` | The same, with the other calls that provhost makes in a `cycle` |
//! | `large-cycle` | `cycle`, in a process that has a gigabyte in use |
//! | `memory`, `bare-memory` | This process's peak resident bytes, after `invoke` or `bare` |
//! | `private-memory` | Its resident bytes after `invoke` that are not those of a file |

use std::cell::OnceCell;
use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use provhost::provider::InvokeRequest;
use provhost::{Host, Map, ProviderHandle, Run, props};

use crate::bare::{Bare, encoded};

const SPAN: Duration = Duration::from_millis(500);
const OTHER_CALLS: [&str; 4] = [
    "/pulumirpc.ResourceProvider/Handshake",
    "/pulumirpc.ResourceProvider/GetPluginInfo",
    "/pulumirpc.ResourceProvider/CheckConfig",
    "/pulumirpc.ResourceProvider/Cancel",
];
pub const ECHO: &str = "idle:index:echo";

/// An item takes 108 bytes on the wire.
fn arguments(items: usize) -> Map {
    let item = |index: usize| {
        let labels = props! { "team": "platform", "tier": "backend" };
        props! { "name": format!("item-{index:07}"), "port": index, "enabled": true, "labels": labels }
    };
    props! { "items": (0..items).map(item).collect::<Vec<_>>() }
}

pub fn echo(provider: &ProviderHandle, run: &Run, request: &InvokeRequest) {
    assert_eq!(provider.protocol(run).invoke(request).unwrap().len(), request.args.len());
}

pub fn request(args: Map) -> InvokeRequest {
    InvokeRequest::new(ECHO, args)
}

fn seconds_each(threads: usize, work: impl Fn() + Sync) -> f64 {
    work();
    let (done, began) = (AtomicU32::new(0), Instant::now());
    thread::scope(|scope| {
        for _ in 0..threads {
            scope.spawn(|| {
                while began.elapsed() < SPAN {
                    work();
                    done.fetch_add(1, Ordering::Relaxed);
                }
            });
        }
    });
    began.elapsed().as_secs_f64() / f64::from(done.into_inner())
}

pub fn work(task: &str, plugin: &str, threads: usize, items: usize) -> f64 {
    let args = arguments(items);
    let seconds = match task {
        "bare" | "bare-memory" | "bare-cycle" | "bare-protocol" => bare(task, plugin, threads, &args),
        "large-cycle" => {
            let _ballast = std::hint::black_box(vec![1u8; 1 << 30]);
            hosted("cycle", plugin, threads, &request(args))
        }
        "runs" | "job" => shared(task, plugin, threads, &request(args)),
        _ => hosted(task, plugin, threads, &request(args)),
    };
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let bytes =
        |key| status.split_once(key).unwrap().1.split_whitespace().next().unwrap().parse::<f64>().unwrap() * 1024.0;
    match task {
        "memory" | "bare-memory" => bytes("VmHWM:"),
        "private-memory" => bytes("RssAnon:"),
        _ => seconds,
    }
}

fn hosted(task: &str, plugin: &str, threads: usize, request: &InvokeRequest) -> f64 {
    let host = Host::from_env().unwrap();
    let run = host.begin().unwrap();
    let start = || host.provider(&run, plugin, props! { "folder": "." }).unwrap();
    if task == "cycle" {
        return seconds_each(threads, || {
            let provider = start();
            echo(&provider, &run, request);
            provider.close();
        });
    }
    let provider = start();
    seconds_each(threads, || echo(&provider, &run, request))
}

fn shared(task: &str, plugin: &str, threads: usize, request: &InvokeRequest) -> f64 {
    thread_local!(static RUN: OnceCell<Run> = const { OnceCell::new() });
    let host = Host::from_env().unwrap();
    let provider = host.shared_provider(plugin, props! { "folder": "." }).unwrap();
    let begin = || host.begin().unwrap();
    if task == "job" {
        return seconds_each(threads, || echo(&provider, &begin(), request));
    }
    seconds_each(threads, || RUN.with(|run| echo(&provider, run.get_or_init(begin), request)))
}

fn bare(task: &str, plugin: &str, threads: usize, args: &Map) -> f64 {
    let (start, request) = (|| Bare::start(&mut Command::new(plugin)), encoded(args));
    if task == "bare-cycle" {
        return seconds_each(threads, || start().invoke(&request));
    }
    if task == "bare-protocol" {
        return seconds_each(threads, || {
            let provider = start();
            provider.call_empty(&OTHER_CALLS);
            provider.invoke(&request);
        });
    }
    let provider = start();
    seconds_each(threads, || provider.invoke(&request))
}
