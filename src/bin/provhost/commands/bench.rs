//! `provhost bench`: measures a provider, and prints the figures as a table or as JSON.

use std::time::Duration;

use provhost::testing::{Bench, Measurements, Spread};
use provhost::{Map, props};

use super::plugins::provider_for_token;
use crate::arguments::testing::BenchArgs;
use crate::error::Result;
use crate::inputs::{ConfigOverrides, Overrides};
use crate::output::Format;
use crate::session::Session;

pub fn bench(session: &Session, arguments: &BenchArgs) -> Result<()> {
    let inputs = Overrides::read_inputs(session, &arguments.inputs)?.into_map()?;
    let provider = provider_for_token(&arguments.token, &arguments.provider)?;
    let mut bench = Bench::on(provider, &arguments.token, inputs);
    bench.config = ConfigOverrides::read(&arguments.provider.config)?.into_config()?;
    bench.starts = arguments.starts.into();
    bench.concurrency = arguments.concurrency.into();
    if let Some(calls) = arguments.calls {
        bench.calls = calls as usize;
        bench.duration = Duration::MAX;
    }
    if let Some(duration) = arguments.duration {
        bench.duration = duration;
    }
    session.with_test_driver(&format!("bench {}", bench.token), |driver| {
        let measurements = driver.bench(&bench)?;
        session.terminal.clear_spinner();
        match session.terminal.format() {
            Format::Text => session.terminal.print(to_table(&measurements, bench.concurrency))?,
            Format::Json => session.terminal.print_result(to_map(&measurements, bench.concurrency))?,
        }
        Ok(())
    })
}

fn to_map(measurements: &Measurements, concurrency: usize) -> Map {
    props! {
        "startup_ms": spread_to_map(&measurements.startup),
        "first_call_ms": to_milliseconds(measurements.first_call),
        "latency_ms": spread_to_map(&measurements.latency),
        "calls": measurements.latency.count,
        "concurrency": concurrency,
        "calls_per_second": (measurements.calls_per_second * 10.0).round() / 10.0,
        "peak_memory_bytes": measurements.peak_memory,
    }
}

fn spread_to_map(spread: &Spread) -> Map {
    columns(spread).into_iter().map(|(name, time)| (name.into(), to_milliseconds(time).into())).collect()
}

fn to_milliseconds(time: Duration) -> f64 {
    time.as_micros() as f64 / 1000.0
}

fn to_table(measurements: &Measurements, concurrency: usize) -> String {
    let headings = columns(&measurements.latency).map(|(name, _)| format!("{name:>10}")).concat();
    let peak_memory = match measurements.peak_memory {
        Some(bytes) => format!("{:.1} MB", bytes as f64 / 1e6),
        None => "unknown".into(),
    };
    let lines = [
        format!("{:>21}{headings}", "count"),
        table_row("start-up", &measurements.startup),
        table_row("call", &measurements.latency),
        String::new(),
        format!("first call   {:.2?}", measurements.first_call),
        format!("throughput   {:.0} calls a second, {concurrency} at a time", measurements.calls_per_second),
        format!("peak memory  {peak_memory}"),
    ];
    lines.join("\n") + "\n"
}

fn table_row(name: &str, spread: &Spread) -> String {
    let times = columns(spread).map(|(_, time)| format!("{time:>10.2?}")).concat();
    format!("{name:<12}{:>9}{times}", spread.count)
}

/// Returns a spread's times, each with its name in the table and in the JSON.
fn columns(spread: &Spread) -> [(&'static str, Duration); 5] {
    [("min", spread.min), ("p50", spread.p50), ("p90", spread.p90), ("p99", spread.p99), ("max", spread.max)]
}
