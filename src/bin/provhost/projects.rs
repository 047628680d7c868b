//! The commands that work on a Pulumi project and its stacks.

use std::path::Path;

use provhost::query::{Backend, FileBackend, Query, StackResource};
use provhost::{Error, Host, Kind, Map, PluginSpec, Project, Severity, Stack, Urn, Value, Version, props};

use crate::Result;
use crate::args::{Program, StackCommand};
use crate::items::Given;
use crate::plugins::describe;
use crate::session::Session;

/// A program as the command line gives it.
pub struct GivenProgram<'a> {
    project: Project,
    config: Map,
    arguments: &'a Program,
}

impl<'a> GivenProgram<'a> {
    pub fn new(folder: &Path, arguments: &'a Program) -> Result<GivenProgram<'a>> {
        let config = Given::new(None, &arguments.config, &arguments.secret_config)?.over(&Map::new());
        Ok(GivenProgram { project: Project::open(folder)?, config, arguments })
    }

    pub fn stack(&self, host: &Host) -> Result<Stack> {
        let stack = host.stack(&self.project, self.arguments.stack.as_deref())?;
        let full = |key: &String| if key.contains(':') { key.clone() } else { format!("{}:{key}", stack.project) };
        let items = self.config.iter().map(|(key, value)| (full(key), value.clone()));
        Ok(Stack { config: Given::of(items.collect()).over(&stack.config), ..stack })
    }

    pub fn query(&self, stack: Stack) -> Query {
        Query::new(self.project.clone(), stack).args(&self.arguments.args)
    }
}

pub fn query(session: &Session, folder: &Path, arguments: &Program) -> Result<()> {
    let program = GivenProgram::new(folder, arguments)?;
    session.run(&format!("query {}", program.project.name()), |host, run| {
        let exports = program.query(program.stack(host)?).start(host, run)?.wait()?;
        Ok(session.terminal.result(exports)?)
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
    let (_, backend) = backend(&session.host()?)?;
    let mut result: Value = match command {
        StackCommand::List => backend.stacks()?.into(),
        StackCommand::Outputs { name } => backend.outputs(name)?.into(),
        StackCommand::Resources { name } => backend.resources(name)?.into_iter().map(stored).collect::<Vec<_>>().into(),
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
