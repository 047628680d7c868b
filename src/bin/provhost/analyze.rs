//! `provhost analyze`.

use std::path::Path;

use provhost::policy::{Remediation, Report, Setup, Violation};
use provhost::query::{Backend, Query, StackResource};
use provhost::record::Record;
use provhost::{Host, Kind, Map, PluginSpec, Project, Run, Stack, ToSpec, Urn, props};

use crate::args::Analyze;
use crate::items::Given;
use crate::session::Session;
use crate::{Fault, Result, projects};

pub fn analyze(session: &Session, arguments: &Analyze) -> Result<()> {
    let spec = match Path::new(&arguments.pack) {
        folder if folder.is_dir() => PluginSpec::at(Kind::Analyzer, folder),
        _ => arguments.pack.to_spec(Kind::Analyzer).map_err(Fault::usage)?,
    };
    let config = Given::new(arguments.config_file.as_deref(), &arguments.config, &[])?.over(&Map::new())?;
    session.run(&format!("analyze {}", arguments.pack), |host, run| {
        let (stack, resources) = match (&arguments.state, &arguments.program, arguments.stack.as_deref()) {
            (Some(path), ..) => recorded(host, path)?,
            (_, Some(folder), name) => declared(host, run, folder, name)?,
            (.., name) => deployed(host, name.unwrap_or_default())?,
        };
        let report = host.policy_pack(run, spec, &Setup::new(stack, config))?.check(run, &resources)?;
        let mandatory = || report.violations.iter().filter(|violation| violation.is_mandatory());
        let failures = mandatory().filter(|violation| !violation.not_judged).count();
        let has_unjudged = mandatory().any(|violation| violation.not_judged);
        session.terminal.result(describe(report))?;
        match failures {
            0 if has_unjudged && !arguments.allow_unknown => Err(Fault::failed(
                "a mandatory policy was not judged, because a value is not known yet; --allow-unknown lets that pass",
            )),
            0 => Ok(()),
            1 => Err(Fault::failed("there is a mandatory violation")),
            _ => Err(Fault::failed(format!("there are {failures} mandatory violations"))),
        }
    })
}

fn declared(host: &Host, run: &Run, folder: &Path, name: Option<&str>) -> Result<(Stack, Vec<StackResource>)> {
    let project = Project::open(folder)?;
    let stack = host.stack(&project, name)?;
    Ok((stack.clone(), Query::new(project, stack).capture(host, run)?.wait()?.resources))
}

/// With its configuration, if it is of the current project.
fn deployed(host: &Host, name: &str) -> Result<(Stack, Vec<StackResource>)> {
    let (project, backend) = projects::backend(host)?;
    let (resources, short) = (backend.resources(name)?, name.rsplit('/').next().unwrap_or(name));
    let mut stack = Stack::default();
    stack.name = short.into();
    resources.first().inspect(|first| stack.project = first.urn.project().into());
    let own = project.filter(|project| project.name() == stack.project);
    Ok((own.map_or(Ok(stack), |project| host.stack(&project, Some(short)))?, resources))
}

/// Its resource, and a provider resource for its configuration.
fn recorded(host: &Host, path: &Path) -> Result<(Stack, Vec<StackResource>)> {
    let record = Record::open(host, path)?;
    let absent = || Fault::failed(format!("{}: it holds no resource yet", path.display()));
    let (resource, config) = (record.resource().ok_or_else(absent)?, &record.config().values);
    let package = PluginSpec::for_token(resource.urn.type_token())?.name;
    let urn = Urn::from(format!("pulumi:providers:{package}").as_str()).with_name("default");
    let mut provider = StackResource::new(&urn).with_outputs(config.clone());
    provider.custom = true;
    provider.inputs = config.clone();
    let mut resource = StackResource::from(resource);
    resource.provider = Some(urn);
    Ok((Stack::default(), vec![provider, resource]))
}

fn describe(Report { violations, remediations, .. }: Report) -> Map {
    let violation = |Violation { pack, policy, level, message, urn, .. }| {
        let urn = urn.as_ref().map(Urn::to_value);
        props! { "pack": pack, "policy": policy, "level": level.to_string(), "message": message, "urn": urn }
    };
    let remediation = |Remediation { pack, policy, urn, inputs, .. }| {
        let message = inputs.as_ref().err().cloned();
        props! { "pack": pack, "policy": policy, "urn": urn.to_value(), "inputs": inputs.ok(), "message": message }
    };
    let (not_judged, violations): (Vec<_>, Vec<_>) = violations.into_iter().partition(|each| each.not_judged);
    props! {
        "not_judged": not_judged.into_iter().map(violation).collect::<Vec<_>>(),
        "violations": violations.into_iter().map(violation).collect::<Vec<_>>(),
        "remediations": remediations.into_iter().map(remediation).collect::<Vec<_>>(),
    }
}
