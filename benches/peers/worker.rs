//! One measurement in a process of its own, as `benches/go` makes it: `TASK PLUGIN THREADS ITEMS` prints one number.
//!
//! | Task | Number |
//! |---|---|
//! | `cycle` | Seconds to start a provider, configure it, call it and close it |
//! | `invoke` | Seconds for each call, over all threads |
//! | `bare` | The same through grpcio's own blocking call, with the message encoded beforehand |
//! | `spawn` | Seconds to start a provider, read its port and kill it, which no host can beat |
//! | `memory`, `bare-memory` | This process's peak resident bytes, after `invoke` or `bare` |

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use grpcio::{CallOption, ChannelBuilder, Client, Environment, Marshaller, Method, MethodType, pb_de, pb_ser};
use protobuf::Message;
use protobuf::well_known_types::struct_::{self, Struct};
use provhost::{Host, Map, ProviderHandle, Run, Value, props, provider};

use pb::provider::{InvokeRequest, InvokeResponse};

mod pb {
    include!(concat!(env!("OUT_DIR"), "/pb/mod.rs"));
}

const SPAN: Duration = Duration::from_millis(500);
const ECHO: &str = "idle:index:echo";

/// An item takes 108 bytes on the wire.
fn arguments(items: usize) -> Map {
    let item = |index: usize| {
        let labels = props! { "team": "platform", "tier": "backend" };
        props! { "name": format!("item-{index:07}"), "port": index, "enabled": true, "labels": labels }
    };
    props! { "items": (0..items).map(item).collect::<Vec<_>>() }
}

pub fn echo(provider: &ProviderHandle, run: &Run, request: &provider::InvokeRequest) {
    assert_eq!(provider.protocol(run).invoke(request).unwrap().len(), request.args.len());
}

pub fn request(args: Map) -> provider::InvokeRequest {
    provider::InvokeRequest { token: ECHO.into(), args }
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
        "spawn" => seconds_each(threads, || spawn_and_kill(plugin)),
        "bare" | "bare-memory" => bare(plugin, threads, &args),
        _ => hosted(task, plugin, threads, &request(args)),
    };
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let peak: f64 = status.split_once("VmHWM:").unwrap().1.split_whitespace().next().unwrap().parse().unwrap();
    if task.ends_with("memory") { peak * 1024.0 } else { seconds }
}

fn hosted(task: &str, plugin: &str, threads: usize, request: &provider::InvokeRequest) -> f64 {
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

fn bare(plugin: &str, threads: usize, args: &Map) -> f64 {
    let method: Method<InvokeRequest, InvokeResponse> = Method {
        ty: MethodType::Unary,
        name: "/pulumirpc.ResourceProvider/Invoke",
        req_mar: Marshaller { ser: pb_ser, de: pb_de },
        resp_mar: Marshaller { ser: pb_ser, de: pb_de },
    };
    let request = InvokeRequest { tok: ECHO.into(), args: to_struct(args).write_to_bytes().ok(), ..Default::default() };
    let mut child = Command::new(plugin).stdout(Stdio::piped()).spawn().unwrap();
    let channel = ChannelBuilder::new(Arc::new(Environment::new(1))).enable_http_proxy(false).enable_retry(false);
    let client = Client::new(channel.connect(&format!("127.0.0.1:{}", port(&mut child))));
    let seconds = seconds_each(threads, || {
        drop(client.unary_call(&method, &request, CallOption::default().wait_for_ready(true)).unwrap())
    });
    child.kill().and_then(|()| child.wait()).unwrap();
    seconds
}

fn port(child: &mut Child) -> String {
    BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap()
}

fn spawn_and_kill(plugin: &str) {
    let mut child = Command::new(plugin).stdout(Stdio::piped()).spawn().unwrap();
    port(&mut child);
    child.kill().and_then(|()| child.wait()).unwrap();
}

fn to_struct(map: &Map) -> Struct {
    fn convert(value: &Value) -> struct_::Value {
        let mut out = struct_::Value::new();
        match value {
            Value::Map(map) => out.set_struct_value(to_struct(map)),
            Value::List(items) => out.mut_list_value().values = items.iter().map(convert).collect(),
            Value::Bool(flag) => out.set_bool_value(*flag),
            Value::Number(number) => out.set_number_value(number.as_f64().unwrap()),
            text => out.set_string_value(text.to_string()),
        }
        out
    }
    Struct { fields: map.iter().map(|(key, value)| (key.clone(), convert(value))).collect(), ..Struct::new() }
}
