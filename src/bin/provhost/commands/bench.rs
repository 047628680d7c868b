//! `provhost bench`: measures a provider, and exits 1 if it misses a threshold.

use std::time::Duration;

use provhost::testing::{Bench, Measurements, Workload};
use provhost::{PluginSpec, Severity};

use super::exploring::is_token;
use super::plugins::provider_for_token;
use crate::arguments::bench::BenchArgs;
use crate::error::{CommandError, Result};
use crate::inputs::{ConfigOverrides, Overrides};
use crate::output::Format;
use crate::output::bench::BenchOutput;
use crate::session::Session;

pub fn bench(session: &Session, arguments: &BenchArgs) -> Result<()> {
    let bench = read_bench(session, arguments)?;
    bench.validate().map_err(CommandError::usage)?;
    if bench.workload.creates_resources() {
        let message = format_args!("This benchmark creates and deletes real resources of the type {}.", bench.token);
        session.terminal.log(Severity::Info, message);
    }
    let mut missed_thresholds = Vec::new();
    let result = session.with_test_driver(&format!("bench {}", bench.token), |driver| {
        let measured = driver.bench(&bench)?;
        missed_thresholds.clone_from(&measured.missed_thresholds);
        print(session, arguments, &BenchOutput::new(&bench, &measured))
    });
    // A broken pipe would exit with status 0, so a missed threshold takes precedence over it.
    if missed_thresholds.is_empty() {
        return result;
    }
    let lines: Vec<String> = missed_thresholds.iter().map(|missed| format!("missed the threshold {missed}")).collect();
    Err(CommandError::failed(lines.join("\n")))
}

fn read_bench(session: &Session, arguments: &BenchArgs) -> Result<Bench> {
    let inputs = Overrides::read_inputs(session, &arguments.inputs)?.into_map()?;
    let mut bench = Bench::on(read_provider(arguments)?, &arguments.token, inputs);
    bench.workload = arguments.operation.into();
    if !arguments.update.is_empty() {
        bench.update = Some(Overrides::read(None, &arguments.update, &[])?.apply_to(&bench.args)?);
    }
    bench.against = arguments.against.as_ref().map(|other| other.in_place_of(&bench.provider));
    bench.config = ConfigOverrides::read(&arguments.provider.config)?.into_config()?;
    bench.starts = arguments.starts.into();
    bench.concurrency = arguments.concurrency.into();
    bench.rate = arguments.rate;
    bench.warm_up = arguments.warm_up;
    bench.keep_going = arguments.keep_going;
    bench.thresholds.clone_from(&arguments.thresholds);
    if let Some(rounds) = arguments.rounds {
        bench.rounds = rounds;
    }
    if let Some(calls) = arguments.calls {
        bench.calls = calls as usize;
        bench.duration = Duration::MAX;
    }
    if let Some(duration) = arguments.duration {
        bench.duration = duration;
    }
    Ok(bench)
}

fn read_provider(arguments: &BenchArgs) -> Result<PluginSpec> {
    let names_a_provider = Workload::from(arguments.operation) == Workload::Schema && !is_token(&arguments.token);
    if names_a_provider && arguments.provider.spec.is_none() {
        return arguments.token.parse().map_err(CommandError::usage);
    }
    provider_for_token(&arguments.token, &arguments.provider)
}

fn print(session: &Session, arguments: &BenchArgs, output: &BenchOutput<'_>) -> Result<()> {
    let terminal = &session.terminal;
    for (provider, measured) in &output.providers {
        warn_of_lost_calls(session, provider, measured);
    }
    match terminal.format() {
        _ if arguments.csv => terminal.print_text_result(&output.to_csv())?,
        _ if arguments.markdown => terminal.print_text_result(&output.to_markdown())?,
        Format::Text => terminal.print_text_result(&output.to_text())?,
        Format::Json => terminal.print_result(output.to_map())?,
    }
    Ok(())
}

fn warn_of_lost_calls(session: &Session, provider: &str, measured: &Measurements) {
    if let Some(error) = &measured.first_error {
        let message = format_args!("{} calls to {provider} failed. The first: {error}", measured.errors);
        session.terminal.log(Severity::Warning, message);
    }
    if measured.unsent > 0 {
        let message = format_args!(
            "{provider} fell behind the rate, and {} calls were never sent, so the true latencies are longer. Lower \
             --rate, or raise --concurrency",
            measured.unsent
        );
        session.terminal.log(Severity::Warning, message);
    }
}
