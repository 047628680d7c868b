//! `provhost analyze`: checks resources against a Pulumi policy pack.

use std::path::Path;

use provhost::policy::{Remediation, Report, Setup, Violation};
use provhost::query::{Backend, Query, StackResource};
use provhost::record::Record;
use provhost::{Host, Kind, Map, PluginSpec, Project, Run, Stack, ToSpec, Urn, props};

use crate::arguments::projects::AnalyzeArgs;
use crate::error::{CommandError, Result};
use crate::inputs::Overrides;
use crate::session::Session;

pub fn analyze(session: &Session, arguments: &AnalyzeArgs) -> Result<()> {
    let pack_path = Path::new(&arguments.pack);
    let spec = if pack_path.is_dir() {
        PluginSpec::at(Kind::Analyzer, pack_path)
    } else {
        arguments.pack.to_spec(Kind::Analyzer).map_err(CommandError::usage)?
    };
    let config = Overrides::read(arguments.config_file.as_deref(), &arguments.config, &[])?.into_map()?;
    session.with_run(&format!("analyze {}", arguments.pack), |host, run| {
        let stack_name = arguments.stack.as_deref();
        let (stack, resources) = if let Some(path) = &arguments.state {
            resources_of_record(host, path)?
        } else if let Some(directory) = &arguments.program {
            resources_of_program(host, run, directory, stack_name)?
        } else {
            resources_of_stack(host, stack_name.unwrap_or_default())?
        };
        let report = host.policy_pack(run, spec, &Setup::new(stack, config))?.check(run, &resources)?;
        let verdict = require_mandatory_policies_pass(&report, arguments);
        session.terminal.print_result(describe_report(report))?;
        verdict
    })
}

/// Fails if a mandatory policy is violated, or if one could not be judged and `--allow-unknown` was not given.
fn require_mandatory_policies_pass(report: &Report, arguments: &AnalyzeArgs) -> Result<()> {
    let mut failures = 0;
    let mut has_unjudged = false;
    for violation in report.violations.iter().filter(|violation| violation.is_mandatory()) {
        if violation.not_judged {
            has_unjudged = true;
        } else {
            failures += 1;
        }
    }
    match failures {
        0 if has_unjudged && !arguments.allow_unknown => Err(CommandError::failed(
            "a mandatory policy was not judged, because a value is not known yet; --allow-unknown lets that pass",
        )),
        0 => Ok(()),
        1 => Err(CommandError::failed("there is a mandatory violation")),
        _ => Err(CommandError::failed(format!("there are {failures} mandatory violations"))),
    }
}

/// Runs a program as a dry run, and returns the resources that it declares.
fn resources_of_program(
    host: &Host,
    run: &Run,
    directory: &Path,
    stack_name: Option<&str>,
) -> Result<(Stack, Vec<StackResource>)> {
    let project = Project::open(directory)?;
    let stack = host.stack(&project, stack_name)?;
    let resources = Query::new(project, stack.clone()).capture(host, run)?.wait()?.resources;
    Ok((stack, resources))
}

/// Returns a deployed stack's resources. The stack has its configuration only if it belongs to the current project.
fn resources_of_stack(host: &Host, name: &str) -> Result<(Stack, Vec<StackResource>)> {
    let current_project = Project::find(".")?;
    let resources = host.backend(current_project.as_ref())?.resources(name)?;
    let short_name = name.rsplit('/').next().unwrap_or(name);
    let mut stack = Stack::default();
    stack.name = short_name.into();
    if let Some(first) = resources.first() {
        stack.project = first.urn.project().into();
    }
    if let Some(project) = current_project
        && project.name() == stack.project
    {
        stack = host.stack(&project, Some(short_name))?;
    }
    Ok((stack, resources))
}

/// Returns a record's resource, and a provider resource that holds the record's configuration.
fn resources_of_record(host: &Host, path: &Path) -> Result<(Stack, Vec<StackResource>)> {
    let record = Record::open(host, path)?;
    let Some(resource) = record.resource() else {
        return Err(CommandError::failed(format!("{}: the record holds no resource yet", path.display())));
    };
    let config = &record.config().values;
    let package = PluginSpec::for_token(resource.urn.type_token())?.name;
    let provider_urn = Urn::from(format!("pulumi:providers:{package}").as_str()).with_name("default");
    let mut provider = StackResource::new(&provider_urn).with_outputs(config.clone());
    provider.custom = true;
    provider.inputs = config.clone();
    let mut resource = StackResource::from(resource);
    resource.provider = Some(provider_urn);
    Ok((Stack::default(), vec![provider, resource]))
}

fn describe_report(report: Report) -> Map {
    let mut not_judged = Vec::new();
    let mut violations = Vec::new();
    for violation in report.violations {
        if violation.not_judged {
            not_judged.push(describe_violation(violation));
        } else {
            violations.push(describe_violation(violation));
        }
    }
    let remediations: Vec<Map> = report.remediations.into_iter().map(describe_remediation).collect();
    props! { "not_judged": not_judged, "violations": violations, "remediations": remediations }
}

fn describe_violation(violation: Violation) -> Map {
    let Violation { pack, policy, level, message, urn, .. } = violation;
    let urn = urn.as_ref().map(Urn::to_value);
    props! { "pack": pack, "policy": policy, "level": level.to_string(), "message": message, "urn": urn }
}

fn describe_remediation(remediation: Remediation) -> Map {
    let Remediation { pack, policy, urn, inputs, .. } = remediation;
    // A remediation has either new inputs or a message.
    let message = inputs.as_ref().err().cloned();
    props! { "pack": pack, "policy": policy, "urn": urn.to_value(), "inputs": inputs.ok(), "message": message }
}
