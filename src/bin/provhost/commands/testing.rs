//! `provhost test`, `verify` and `replay`: the commands that print a test report.

use std::path::PathBuf;

use provhost::testing::{Driver, Replay, Report, Scenario, Suite, Verify};
use provhost::{Error, Map};

use super::resources::read_target;
use crate::arguments::testing::{ReplayArgs, ReportArgs, TestArgs, VerifyArgs};
use crate::error::{CommandError, Result};
use crate::inputs::{ConfigOverrides, Overrides};
use crate::output::junit_file;
use crate::session::Session;

pub fn test(session: &Session, arguments: &TestArgs) -> Result<()> {
    let mut scenarios = Vec::new();
    let mut unmatched = Vec::from_iter(&arguments.filter);
    for path in scenario_files(&arguments.scenarios)? {
        let scenario = Scenario::open(&path).map_err(CommandError::usage)?;
        let matches = |text: &String| scenario.name().contains(text) || path.to_string_lossy().contains(text);
        unmatched.retain(|text| !matches(text));
        if arguments.filter.is_empty() || arguments.filter.iter().any(matches) {
            scenarios.push(scenario);
        }
    }
    if let Some(text) = unmatched.first() {
        return Err(CommandError::usage(format!("--filter matches the name or path of no scenario: {text}")));
    }
    let steps: usize = scenarios.iter().map(Scenario::steps).sum();
    let suite = Suite::new(scenarios).jobs(arguments.jobs.into()).keep(arguments.keep).isolate(arguments.isolate);
    run_and_report(session, "test", &arguments.report, |driver, reports| {
        driver.check_suite(&suite).map_err(CommandError::usage)?;
        let plural = if steps == 1 { "" } else { "s" };
        let _ = session.terminal.print(format_args!("running {steps} step{plural}\n"));
        *reports = driver.test_suite(&suite)?;
        Ok(())
    })
}

pub fn verify(session: &Session, arguments: &VerifyArgs) -> Result<()> {
    let target = read_target(&arguments.target)?;
    let inputs = Overrides::read_inputs(session, &arguments.inputs)?.into_map()?;
    let updated_inputs = if arguments.update.is_empty() {
        Map::new()
    } else {
        Overrides::read(None, &arguments.update, &[])?.apply_to(&inputs)?
    };
    let mut verify = Verify::new(target, inputs).update(updated_inputs);
    if let Some(id) = &arguments.import_id {
        verify = verify.import_id(id);
    }
    for path in &arguments.ignore {
        verify = verify.ignore(path.clone());
    }
    for check in &arguments.skip {
        verify = verify.skip(check).map_err(CommandError::usage)?;
    }
    run_and_report(session, "verify", &arguments.report, |driver, reports| {
        match driver.verify(&verify) {
            Ok(report) => reports.push(report),
            Err(mistake @ Error::Invalid(_)) => return Err(CommandError::usage(mistake)),
            Err(error) => return Err(error.into()),
        }
        Ok(())
    })
}

pub fn replay(session: &Session, arguments: &ReplayArgs) -> Result<()> {
    let config = ConfigOverrides::read(&arguments.config)?.into_config()?;
    if config.parameters.is_some() {
        return Err(CommandError::usage("a replay sends the parameters that are in its log, and takes no --parameter"));
    }
    let mut replay = Replay::open(&arguments.log)?.config(config.values).allow_mutations(arguments.allow_mutations);
    if let Some(provider) = &arguments.provider {
        replay = replay.provider(provider)?;
    }
    run_and_report(session, "replay", &arguments.report, |driver, reports| {
        reports.push(driver.replay(&replay)?);
        Ok(())
    })
}

/// Returns the paths, with each directory replaced by the YAML files directly in it.
pub fn scenario_files(paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let is_yaml = |path: &PathBuf| {
        let extension = path.extension().unwrap_or_default();
        extension.eq_ignore_ascii_case("yaml") || extension.eq_ignore_ascii_case("yml")
    };
    let mut files = Vec::new();
    for path in paths {
        let Ok(entries) = path.read_dir() else {
            files.push(path.clone());
            continue;
        };
        let mut yaml_files: Vec<PathBuf> = entries.flatten().map(|entry| entry.path()).filter(is_yaml).collect();
        if yaml_files.is_empty() {
            return Err(CommandError::Usage(format!("{} has no .yaml file", path.display())));
        }
        yaml_files.sort();
        files.extend(yaml_files);
    }
    Ok(files)
}

/// Runs `work`, and then prints the totals of the reports that it added, and writes them as JUnit if asked to.
///
/// That happens even if `work` fails part way, because a report may name resources that were left behind.
fn run_and_report(
    session: &Session,
    verb: &str,
    arguments: &ReportArgs,
    work: impl FnOnce(&Driver<'_>, &mut Vec<Report>) -> Result<()>,
) -> Result<()> {
    let mut reports = Vec::new();
    let result = session.with_test_driver(verb, |driver| work(driver, &mut reports));

    if !reports.is_empty() {
        let _ = session.terminal.print(Report::conclusion(&reports));
    }
    // Leftovers go to stderr too, where they are seen even if nobody reads the report.
    for report in &reports {
        session.terminal.warn_of_leftovers(&report.leftovers);
    }
    if let (Some(path), false) = (&arguments.junit, reports.is_empty()) {
        junit_file::write(path, &reports)?;
    }

    match result {
        Err(error) if !error.is_broken_pipe() => Err(error),
        // A broken pipe would exit with status 0, so a failed test takes precedence over it.
        _ if !reports.iter().all(Report::passed) => Err(CommandError::failed(format!("{verb} failed"))),
        result => result,
    }
}
