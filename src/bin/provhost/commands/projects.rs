//! `provhost query`, `capture` and `stack`: run a Pulumi program read-only, and read its stacks.

use provhost::query::{Backend, Query, StackResource};
use provhost::value::PropertyPath;
use provhost::{Host, Map, Project, Run, Urn, Value, props, record};

use crate::arguments::projects::{CaptureArgs, ProgramArgs, StackCommand};
use crate::error::Result;
use crate::inputs::Overrides;
use crate::session::Session;

pub fn query(session: &Session, arguments: &ProgramArgs) -> Result<()> {
    with_query(session, "query", arguments, |host, run, query| {
        let exports = query.start(host, run)?.wait()?;
        Ok(session.terminal.print_result(exports)?)
    })
}

pub fn capture(session: &Session, arguments: &CaptureArgs) -> Result<()> {
    with_query(session, "capture", &arguments.program, |host, run, query| {
        let captured = query.capture(host, run)?.wait()?.captured;
        if let Some(path) = &arguments.out {
            record::write_capture(host, path, &captured)?;
        }
        let mut resources = Vec::new();
        for resource in captured {
            resources.push(props! {
                "type": resource.urn.type_token(),
                "name": host.mask(resource.urn.name()),
                "inputs": resource.inputs,
            });
        }
        Ok(session.terminal.print_result(resources)?)
    })
}

pub fn stack(session: &Session, command: &StackCommand) -> Result<()> {
    let host = session.host()?;
    let backend = host.backend(Project::find(".")?.as_ref())?;
    // If secrets are going to be hidden anyway, a stack that cannot be decrypted can still be printed.
    let hides_secrets = !session.terminal.shows_secrets();
    let mut result: Value = match command {
        StackCommand::List => backend.stacks()?.into(),
        StackCommand::Outputs { name } => match backend.outputs(name) {
            Err(_) if hides_secrets => backend.undecrypted_outputs(name)?.into(),
            outputs => outputs?.into(),
        },
        StackCommand::Resources { name } => {
            let resources = match backend.resources(name) {
                Err(_) if hides_secrets => backend.undecrypted_resources(name)?,
                resources => resources?,
            };
            resources.into_iter().map(describe_resource).collect::<Vec<_>>().into()
        }
    };
    result.mark_copies();
    Ok(session.terminal.print_result(result)?)
}

/// Builds the query that the command line describes, and passes it to `work` inside a run.
fn with_query(
    session: &Session,
    verb: &str,
    arguments: &ProgramArgs,
    work: impl FnOnce(&Host, &Run, Query) -> Result<()>,
) -> Result<()> {
    let project = Project::open(&arguments.dir)?;
    // As in Pulumi, a key of a stack's configuration is not a path, and may contain dots.
    let parse_key = |key: &str| Ok(PropertyPath::key(project.config_key(key)));
    let overrides = Overrides::from_items(&arguments.config, &arguments.secret_config, parse_key)?;
    session.with_run(&format!("{verb} {}", project.name()), |host, run| {
        let stack = host.stack_with_config(&project, arguments.stack.as_deref(), overrides.into_map()?)?;
        work(host, run, Query::new(project.clone(), stack).args(&arguments.args))
    })
}

fn describe_resource(resource: StackResource) -> Map {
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
