//! `provhost compat`: says what an upgrade of a provider would break, and exits 1 if anything would.

use std::path::Path;

use provhost::deployment::StoredDeployment;
use provhost::provider::Parameters;
use provhost::record::{self, State};
use provhost::testing::{Compat, CompatFinding, Compatibility, Driver, Scenario};
use provhost::{Host, Map, PluginSpec, Schema, Severity, props};

use super::exploring::load_schema;
use super::testing::scenario_files;
use crate::arguments::compat::CompatArgs;
use crate::database::{Database, is_database};
use crate::error::{CommandError, Result};
use crate::inputs::{ConfigOverrides, read_text};
use crate::output::{Format, junit_file};
use crate::session::Session;

/// One of the two things to compare.
enum Version {
    Provider(Box<PluginSpec>),
    SchemaFile(Schema),
}

pub fn compat(session: &Session, arguments: &CompatArgs) -> Result<()> {
    let versions = [read_version(&arguments.old)?, read_version(&arguments.new)?];
    let mut failure = None;
    let mut conclude = |found| conclude(session, arguments, found, &mut failure);
    let result = if let [Version::Provider(old), Version::Provider(new)] = &versions {
        let compat = read_compat(session, arguments, old, new)?;
        // The steps of the scenarios are not printed, since stdout has one document.
        let driver = Driver::new(session.host()?);
        session.with_driver("compat", driver, |driver| conclude(driver.compat(&compat)?))
    } else if arguments.scenarios.is_empty() && arguments.states.is_empty() {
        session.with_run("compat", |host, run| {
            let [old, new] = versions.map(|version| match version {
                Version::Provider(spec) => load_schema(host, run, &spec, &arguments.config.parameters),
                Version::SchemaFile(schema) => Ok(schema),
            });
            conclude(Compatibility::of_schemas(&old?, &new?)?)
        })
    } else {
        Err(CommandError::usage(
            "scenarios and --state need both versions of the provider, and not a file with a schema",
        ))
    };
    match (result, failure) {
        (Err(error), _) if !error.is_broken_pipe() => Err(error),
        // A broken pipe would exit with status 0, so a finding takes precedence over it.
        (_, Some(failure)) => Err(CommandError::failed(failure)),
        (result, None) => result,
    }
}

fn read_version(text: &str) -> Result<Version> {
    if !text.to_lowercase().ends_with(".json") {
        return Ok(Version::Provider(Box::new(text.parse().map_err(CommandError::usage)?)));
    }
    let invalid = |reason: &dyn std::fmt::Display| CommandError::Usage(format!("{text}: {reason}"));
    let schema = Schema::from_json(read_text(Path::new(text))?).map_err(|error| invalid(&error))?;
    // Any other JSON would read as an empty schema, with which every new version is compatible.
    let counts = [
        schema.resource_types().len(),
        schema.data_sources().len(),
        schema.functions().len(),
        schema.ephemeral_resources().len(),
        schema.actions().len(),
    ];
    if counts == [0; 5] {
        return Err(invalid(&"it has no types or functions; it has to be what `provhost schema PROVIDER` prints"));
    }
    Ok(Version::SchemaFile(schema))
}

fn read_compat(session: &Session, arguments: &CompatArgs, old: &PluginSpec, new: &PluginSpec) -> Result<Compat> {
    let mut compat = Compat::new(old, new)?;
    let config = &arguments.config;
    if !config.parameters.is_empty() {
        compat = compat.parameters(Parameters::Args(config.parameters.clone()));
    }
    let has_config = !config.config.is_empty() || !config.secret_config.is_empty() || config.config_file.is_some();
    if has_config && arguments.states.is_empty() {
        return Err(CommandError::usage("a configuration is only for the records of --state; a scenario has its own"));
    }
    for path in scenario_files(&arguments.scenarios)? {
        compat = compat.scenario(Scenario::open(path).map_err(CommandError::usage)?);
    }
    let overrides = ConfigOverrides::read(config)?;
    for path in &arguments.states {
        let mut states = read_states(session.host()?, path)?;
        for (_, state) in &mut states {
            state.setup.config = overrides.clone().apply_to(&state.setup.config)?;
        }
        compat = compat.records(path.display().to_string(), states);
    }
    Ok(compat)
}

/// Reads a record, or each record of a deployment. It takes no lock, and writes nothing.
fn read_states(host: &Host, path: &Path) -> Result<Vec<(String, State)>> {
    if !is_database(path) {
        return Ok(vec![(path.display().to_string(), record::load(host, path)?)]);
    }
    let resources = StoredDeployment::new(host, &Database::open_existing(path)?)?.resources()?;
    Ok(resources.into_iter().map(|(name, state)| (format!("{}::{name}", path.display()), state)).collect())
}

/// Applies `--ignore`, sets `failure` unless the result passes, and writes it everywhere that it was asked for.
fn conclude(
    session: &Session,
    arguments: &CompatArgs,
    mut found: Compatibility,
    failure: &mut Option<String>,
) -> Result<()> {
    let terminal = &session.terminal;
    for pattern in &arguments.ignore {
        if found.ignore(pattern) == 0 {
            terminal.log(Severity::Warning, format_args!("--ignore {pattern} matches no breaking change"));
        }
    }
    if !found.passed() {
        *failure = Some(format!("compat failed: {}", found.totals()));
    }
    terminal.warn_of_leftovers(&found.leftovers);
    if let Some(path) = &arguments.report.junit {
        junit_file::write(path, &found.to_reports())?;
    }
    match terminal.format() {
        _ if arguments.markdown => terminal.print_text_result(&found.to_markdown())?,
        Format::Text => terminal.print_text_result(&found.to_string())?,
        Format::Json => terminal.print_json_result(props! {
            "breaking": to_maps(&found.breaking),
            "other": to_maps(&found.other),
            "unchecked": to_maps(&found.unchecked),
            "resources": found.resources,
        })?,
    }
    Ok(())
}

fn to_maps(findings: &[CompatFinding]) -> Vec<Map> {
    let mut maps = Vec::new();
    for CompatFinding { token, path, reason, resource, .. } in findings {
        let mut map = props! { "token": token, "path": path, "reason": reason };
        if let Some(resource) = resource {
            map.set("resource", resource);
        }
        maps.push(map);
    }
    maps
}
