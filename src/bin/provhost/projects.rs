//! The commands that work on a Pulumi project and its stacks.

use std::path::Path;

use provhost::query::{Backend, Captured, FileBackend, Query, StackResource};
use provhost::value::PropertyPath;
use provhost::{Error, Host, Kind, Map, PluginSpec, Project, Run, Severity, Urn, Value, Version, props, record};

use crate::Result;
use crate::args::{Program, StackCommand};
use crate::items::Given;
use crate::plugins::describe;
use crate::session::Session;

/// Does some work on a program, as the command line sets it up.
fn with_query(
    session: &Session,
    verb: &str,
    (folder, arguments): (&Path, &Program),
    work: impl FnOnce(&Host, &Run, Query) -> Result<()>,
) -> Result<()> {
    let project = Project::open(folder)?;
    // As in Pulumi, a key of a stack's configuration is no path, and may have dots in it.
    let read_key = |key: &str| Ok(PropertyPath::key(project.config_key(key)));
    let items = Given::with_keys(&arguments.config, &arguments.secret_config, read_key)?;
    session.run(&format!("{verb} {}", project.name()), |host, run| {
        let stack = host.stack_with_config(&project, arguments.stack.as_deref(), items.over(&Map::new())?)?;
        work(host, run, Query::new(project.clone(), stack).args(&arguments.args))
    })
}

pub fn query(session: &Session, folder: &Path, arguments: &Program) -> Result<()> {
    with_query(session, "query", (folder, arguments), |host, run, query| {
        Ok(session.terminal.result(query.start(host, run)?.wait()?)?)
    })
}

pub fn capture(session: &Session, folder: &Path, arguments: &Program, out: Option<&Path>) -> Result<()> {
    with_query(session, "capture", (folder, arguments), |host, run, query| {
        let captured = query.capture(host, run)?.wait()?.captured;
        out.map(|path| record::write_capture(host, path, &captured)).transpose()?;
        let entry = |Captured { urn, inputs, .. }| props! { "type": urn.type_token(), "name": host.mask(urn.name()), "inputs": inputs };
        Ok(session.terminal.result(captured.into_iter().map(entry).collect::<Vec<_>>())?)
    })
}

pub fn required(session: &Session, folder: &Path, kinds: &[Kind]) -> Result<()> {
    let (project, kinds) = (Project::open(folder)?, if kinds.is_empty() { Kind::ALL } else { kinds });
    session.run(&format!("plugins required {}", project.name()), |host, run| {
        let specs = match host.required_plugins(run, &project, kinds) {
            Err(Error::NotFound { .. }) if kinds.contains(&Kind::Language) => {
                session.terminal.say(Severity::Warning, "without its language runtime, what else it needs is unknown");
                vec![project.language()?]
            }
            specs => specs?,
        };
        let entry = |spec: &PluginSpec| {
            let mut entry = match host.locate(spec) {
                Ok(found) => describe(&found),
                Err(Error::NotFound { .. }) => props! { "kind": spec.kind.to_string(), "name": &spec.name, "path": Value::Null, "reason": Value::Null },
                Err(error) => return Err(error),
            };
            entry.extend(props! { "version": spec.version.as_ref().map(Version::to_string), "missing": entry["reason"] == Value::Null });
            Ok(entry)
        };
        Ok(session.terminal.result(specs.iter().map(entry).collect::<Result<Vec<_>, _>>()?)?)
    })
}

/// That of the project around the current folder, if there is one.
pub fn backend(host: &Host) -> Result<(Option<Project>, FileBackend)> {
    let project = Project::find(".")?;
    let backend = host.backend(project.as_ref())?;
    Ok((project, backend))
}

pub fn stack(session: &Session, command: &StackCommand) -> Result<()> {
    let (_, backend) = backend(session.host()?)?;
    let mut result: Value = match command {
        StackCommand::List => backend.stacks()?.into(),
        StackCommand::Outputs { name } => match backend.outputs(name) {
            Err(_) if !session.terminal.shows_secrets() => backend.undecrypted_outputs(name)?.into(),
            outputs => outputs?.into(),
        },
        StackCommand::Resources { name } => {
            let resources = match backend.resources(name) {
                Err(_) if !session.terminal.shows_secrets() => backend.undecrypted_resources(name)?,
                resources => resources?,
            };
            resources.into_iter().map(stored).collect::<Vec<_>>().into()
        }
    };
    result.mark_copies();
    Ok(session.terminal.result(result)?)
}

fn stored(resource: StackResource) -> Map {
    let StackResource { urn, id, inputs, outputs, provider, options, .. } = resource;
    props! {
        "urn": urn.as_str(),
        "type": urn.type_token(),
        "name": urn.name(),
        "id": id,
        "parent": options.parent.as_ref().map(Urn::as_str),
        "provider": provider.as_ref().map(Urn::as_str),
        "inputs": inputs,
        "outputs": outputs,
    }
}
