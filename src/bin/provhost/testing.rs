//! The test driver's commands.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::{Args, value_parser};
use provhost::testing::{Bench, Driver, Measurements, Replay, Report, Scenario, Spread, Verify, junit};
use provhost::{Config, Error, Map, PluginSpec, props};

use crate::args::{Inputs, New, Provider, seconds};
use crate::items::{Given, GivenConfig};
use crate::plugins::for_token;
use crate::resources::target;
use crate::session::Session;
use crate::{Fault, Result};

#[derive(Args)]
pub struct Reporting {
    /// Also write the results here, as JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
}

#[derive(Args)]
pub struct VerifyArgs {
    #[command(flatten)]
    new: New,
    #[command(flatten)]
    inputs: Inputs,
    /// An input to change in an update (repeatable)
    #[arg(long, value_name = "ITEM")]
    update: Vec<String>,
    /// What to import it by; ${id} and ${outputs.NAME} stand for those
    #[arg(long, value_name = "TEXT", default_value = "${id}")]
    import_id: String,
    /// Leave out a check (repeatable)
    #[arg(long, value_name = "CHECK")]
    skip: Vec<String>,
    #[command(flatten)]
    reporting: Reporting,
}

#[derive(Args)]
pub struct ReplayArgs {
    /// What --record or Pulumi's PULUMI_DEBUG_GRPC wrote
    log: PathBuf,
    /// Use this provider, not the one that the log names
    #[arg(long)]
    provider: Option<PluginSpec>,
    /// Send Create, Update and Delete too. Their effects are real
    #[arg(long)]
    allow_mutations: bool,
    #[command(flatten)]
    reporting: Reporting,
}

#[derive(Args)]
pub struct BenchArgs {
    /// The function or data source, such as fs:index:stat
    token: String,
    #[command(flatten)]
    inputs: Inputs,
    #[command(flatten)]
    provider: Provider,
    /// How many calls are in flight at once
    #[arg(short, long, value_name = "N", default_value = "1", value_parser = value_parser!(u16).range(1..=1024))]
    concurrency: u16,
    /// How long to go on calling [default: 3, unless --calls is given]
    #[arg(long, value_name = "SECS", value_parser = seconds)]
    duration: Option<Duration>,
    /// How many calls to make
    #[arg(short = 'n', long, value_name = "N", value_parser = value_parser!(u32).range(1..=10_000_000))]
    calls: Option<u32>,
    /// How often to start the provider
    #[arg(long, value_name = "N", default_value = "5", value_parser = value_parser!(u16).range(1..))]
    starts: u16,
}

pub fn test(session: &Session, paths: &[PathBuf], reporting: &Reporting) -> Result<()> {
    let scenarios = files(paths)?.iter().map(Scenario::open).collect::<Result<Vec<_>, _>>().map_err(Fault::usage)?;
    report(session, "test", reporting, |driver, reports| {
        scenarios.iter().try_for_each(|scenario| driver.check(scenario)).map_err(Fault::usage)?;
        let steps: usize = scenarios.iter().map(Scenario::steps).sum();
        let _ =
            session.terminal.write_result(format_args!("running {steps} step{}\n", if steps == 1 { "" } else { "s" }));
        scenarios
            .iter()
            .try_for_each(|scenario| driver.test(scenario).map(|report| reports.push(report)).map_err(Fault::from))
    })
}

/// A folder stands for the YAML files directly in it.
fn files(paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let mut all = Vec::new();
    for path in paths {
        let Ok(entries) = path.read_dir() else {
            all.push(path.clone());
            continue;
        };
        let is_yaml =
            |path: &PathBuf| path.extension().is_some_and(|extension| extension == "yaml" || extension == "yml");
        let mut inside: Vec<_> = entries.flatten().map(|entry| entry.path()).filter(is_yaml).collect();
        if inside.is_empty() {
            return Err(Fault::Usage(format!("{} has no .yaml file", path.display())));
        }
        inside.sort();
        all.append(&mut inside);
    }
    Ok(all)
}

pub fn verify(session: &Session, arguments: &VerifyArgs) -> Result<()> {
    let target = target(&arguments.new)?;
    let inputs = Given::inputs(session, &arguments.inputs)?.over(&Map::new())?;
    let changed = if arguments.update.is_empty() {
        Map::new()
    } else {
        Given::new(None, &arguments.update, &[])?.over(&inputs)?
    };
    let verify = Verify::new(target, inputs).update(changed).import_id(&arguments.import_id);
    let verify = arguments.skip.iter().try_fold(verify, |verify, check| verify.skip(check)).map_err(Fault::usage)?;
    report(session, "verify", &arguments.reporting, |driver, reports| {
        Ok(driver.verify(&verify).map(|report| reports.push(report))?)
    })
}

pub fn replay(session: &Session, arguments: &ReplayArgs) -> Result<()> {
    let log = Replay::open(&arguments.log)?.allow_mutations(arguments.allow_mutations);
    let log = arguments.provider.iter().try_fold(log, Replay::provider)?;
    report(session, "replay", &arguments.reporting, |driver, reports| {
        Ok(driver.replay(&log).map(|report| reports.push(report))?)
    })
}

/// The reports that were made are concluded even if the work then fails, since they may name resources.
fn report(
    session: &Session,
    verb: &str,
    Reporting { junit: path }: &Reporting,
    work: impl FnOnce(&Driver<'_>, &mut Vec<Report>) -> Result<()>,
) -> Result<()> {
    // So that a bad path shows before anything runs, and an old report is not taken for this one.
    let write = |path: &Path, text: &str| {
        std::fs::write(path, text).map_err(|error| format!("cannot write {}: {error}", path.display()))
    };
    path.iter().try_for_each(|path| write(path, &junit(&[]))).map_err(Fault::Usage)?;
    let mut reports = Vec::new();
    let done = session.drive(verb, |driver| work(driver, &mut reports));
    if !reports.is_empty() {
        let _ = session.terminal.write_result(Report::conclusion(&reports));
    }
    // On stderr too, which is there even if nobody reads the report.
    for record in reports.iter().flat_map(|report| &report.leftovers) {
        session.terminal.say(
            provhost::Severity::Warning,
            format_args!("a resource may be left; its record is {}", record.display()),
        );
    }
    path.iter().try_for_each(|path| write(path, &junit(&reports))).map_err(Fault::failed)?;
    match done {
        Ok(()) | Err(Fault::Failed(Error::Io { kind: io::ErrorKind::BrokenPipe, .. }))
            if !reports.iter().all(Report::passed) =>
        {
            Err(Fault::failed(format!("{verb} failed")))
        }
        done => done,
    }
}

pub fn bench(session: &Session, arguments: &BenchArgs) -> Result<()> {
    let args = Given::inputs(session, &arguments.inputs)?.over(&Map::new())?;
    let mut bench = Bench::on(for_token(&arguments.token, &arguments.provider)?, &arguments.token, args);
    bench.config = GivenConfig::new(&arguments.provider.setup)?.over(&Config::default())?;
    bench.starts = arguments.starts.into();
    bench.concurrency = arguments.concurrency.into();
    if let Some(calls) = arguments.calls {
        bench.calls = calls as usize;
        bench.duration = Duration::MAX;
    }
    if let Some(duration) = arguments.duration {
        bench.duration = duration;
    }
    session.drive(&format!("bench {}", bench.token), |driver| {
        let measured = driver.bench(&bench)?;
        session.terminal.end();
        if session.terminal.is_for_people() {
            return Ok(session.terminal.write_result(table(&measured, bench.concurrency))?);
        }
        Ok(session.terminal.result(props! {
            "startup_ms": milliseconds(&measured.startup),
            "first_call_ms": millisecond(measured.first_call),
            "latency_ms": milliseconds(&measured.latency),
            "calls": measured.latency.count,
            "concurrency": bench.concurrency,
            "calls_per_second": (measured.calls_per_second * 10.0).round() / 10.0,
            "peak_memory_bytes": measured.peak_memory,
        })?)
    })
}

fn columns(spread: &Spread) -> [(&'static str, Duration); 5] {
    [("min", spread.min), ("p50", spread.p50), ("p90", spread.p90), ("p99", spread.p99), ("max", spread.max)]
}

fn millisecond(time: Duration) -> f64 {
    time.as_micros() as f64 / 1000.0
}

fn milliseconds(spread: &Spread) -> Map {
    columns(spread).into_iter().map(|(name, time)| (name.into(), millisecond(time).into())).collect()
}

fn table(measured: &Measurements, concurrency: usize) -> String {
    let heading: String = columns(&measured.latency).map(|(name, _)| format!("{name:>10}")).concat();
    let row = |name: &str, spread: &Spread| {
        format!("{name:<12}{:>9}{}", spread.count, columns(spread).map(|(_, time)| format!("{time:>10.2?}")).concat())
    };
    let memory = measured.peak_memory.map_or("unknown".into(), |bytes| format!("{:.1} MB", bytes as f64 / 1e6));
    format!(
        "{:>21}{heading}\n{}\n{}\n\nfirst call   {:.2?}\nthroughput   {:.0} calls a second, {concurrency} at a time\npeak memory  {memory}\n",
        "count",
        row("start-up", &measured.startup),
        row("call", &measured.latency),
        measured.first_call,
        measured.calls_per_second,
    )
}
