//! `provhost fuzz`: tries a type of resource with inputs that are made up, and prints what it finds.

use std::path::{Path, PathBuf};

use provhost::testing::{Case, Fuzz, FuzzFinding, FuzzReport, Verdict};
use provhost::value::PropertyPath;
use provhost::{Error, Map, Severity, props};

use super::resources::read_target;
use crate::arguments::fuzz::FuzzArgs;
use crate::error::{CommandError, Result};
use crate::inputs::Overrides;
use crate::output::{Format, junit_file};
use crate::session::Session;

pub fn fuzz(session: &Session, arguments: &FuzzArgs) -> Result<()> {
    let fuzz = read_fuzz(session, arguments)?;
    // A bad path has to fail before the cases are run.
    if let Some(path) = &arguments.out {
        require_writable(path)?;
    }
    // A provider repeats its warnings for each of thousands of cases.
    session.terminal.show_plugin_messages_only_if_verbose();
    session.with_test_driver(&format!("fuzz {}", arguments.target.token), |driver| {
        let report = match driver.fuzz(&fuzz) {
            Err(Error::Invalid(mistake)) => return Err(CommandError::Usage(mistake)),
            report => report?,
        };
        session.terminal.clear_spinner();
        let printed = match session.terminal.format() {
            Format::Text => session.terminal.print(&report),
            Format::Json => session.terminal.print_result(to_map(&report)),
        };
        session.terminal.warn_of_leftovers(&report.leftovers);
        write_files(session, arguments, &report)?;
        // A broken pipe would exit with status 0, so a finding takes precedence over it.
        match report.failure() {
            Some(failure) => Err(CommandError::failed(format!("fuzz failed: {failure}"))),
            None => Ok(printed?),
        }
    })
}

fn read_fuzz(session: &Session, arguments: &FuzzArgs) -> Result<Fuzz> {
    let example = Overrides::read_inputs(session, &arguments.example)?.into_map()?;
    let mut fuzz = Fuzz::new(read_target(&arguments.target)?, example)
        .seed(arguments.seed.unwrap_or_else(|| fastrand::u32(..).into()))
        .jobs(arguments.jobs.into())
        .call_timeout(arguments.call_timeout)
        .allow_mutations(arguments.allow_mutations);
    if let Some(cases) = arguments.cases {
        fuzz = fuzz.cases(cases as usize);
    }
    if let Some(id) = &arguments.import_id {
        fuzz = fuzz.import_id(id);
    }
    if let Some(path) = &arguments.out {
        fuzz = fuzz.scenario_dir(directory_of(path));
    }
    fuzz = arguments.hold.iter().cloned().fold(fuzz, Fuzz::hold);
    fuzz = arguments.vary.iter().cloned().fold(fuzz, Fuzz::vary);
    fuzz = arguments.ignore.iter().cloned().fold(fuzz, Fuzz::ignore);
    for check in &arguments.skip {
        fuzz = fuzz.skip(check).map_err(CommandError::usage)?;
    }
    Ok(fuzz)
}

fn write_files(session: &Session, arguments: &FuzzArgs, report: &FuzzReport) -> Result<()> {
    if let Some(path) = &arguments.out
        && let Some(FuzzFinding { scenario: Some(scenario), .. }) = &report.finding
    {
        std::fs::write(path, scenario).map_err(|error| Error::io(format!("write {}", path.display()), &error))?;
        session.terminal.log(Severity::Info, format_args!("wrote {}; run it with provhost test", path.display()));
    }
    if let Some(path) = &arguments.report.junit {
        let verdict = match report.failure() {
            Some(failure) => Verdict::Failed(format!("{failure}\n\n{report}")),
            None => Verdict::Passed,
        };
        let mut case = Case::new(&report.token, "fuzz", verdict);
        case.time = report.time;
        junit_file::write(path, &[junit_file::report_of(case)])?;
    }
    Ok(())
}

/// Fails unless a file could be written at this path. One that is there is left as it is.
fn require_writable(path: &Path) -> Result<()> {
    let tried = if path.exists() {
        std::fs::OpenOptions::new().append(true).open(path)
    } else {
        tempfile::tempfile_in(directory_of(path))
    };
    match tried {
        Ok(_) => Ok(()),
        Err(error) => Err(CommandError::usage(Error::io(format!("write {}", path.display()), &error))),
    }
}

fn directory_of(file: &Path) -> PathBuf {
    Path::new(".").join(file).parent().unwrap_or(file).into()
}

fn to_map(report: &FuzzReport) -> Map {
    let finding = report.finding.as_ref().map(|finding| {
        let variables: Map = finding.variables.iter().map(|(name, value)| (name.clone(), value.into())).collect();
        props! {
            "check": &finding.check,
            "reason": &finding.reason,
            "case": finding.case,
            "inputs": finding.inputs.clone(),
            "unknown": finding.unknown.iter().map(PropertyPath::to_string).collect::<Vec<_>>(),
            "update": finding.update.clone(),
            "scenario": finding.scenario.as_ref(),
            "variables": variables,
        }
    });
    props! {
        "type": &report.token,
        "seed": report.seed,
        "cases": report.cases,
        "valid": report.valid,
        "planned": report.planned,
        "created": report.created,
        "seconds": report.time.as_millis() as f64 / 1000.0,
        "held": report.held.iter().map(PropertyPath::to_string).collect::<Vec<_>>(),
        "first_refusal": report.first_refusal.as_ref(),
        "finding": finding,
        "leftovers": report.leftovers.iter().map(|path| path.display().to_string()).collect::<Vec<_>>(),
    }
}
