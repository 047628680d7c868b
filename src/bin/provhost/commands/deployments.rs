//! The commands that work on a deployment and its `--state` database: `plan`, `apply`, `destroy`, `show` and `forget`.

use std::path::Path;

use provhost::deployment::{Deployment, DeploymentPlan, StoredDeployment};
use provhost::record::Refresh;
use provhost::{Error, Run};

use crate::arguments::deployments::{ApplyArgs, DestroyArgs, PlanArgs, PlanningArgs};
use crate::arguments::resources::{ForgetArgs, ShowArgs};
use crate::database::{Database, is_database};
use crate::error::{CommandError, Result};
use crate::output::deployments::{Approval, ProgressPrinter, announce_plan, print_plan, print_report, print_state};
use crate::output::resources::{describe_record, print_forgotten};
use crate::question;
use crate::session::Session;

pub fn plan(session: &Session, arguments: &PlanArgs) -> Result<()> {
    let deployment = read_deployment(session, Some(&arguments.file), &arguments.planning)?;
    let deployment = deployment.force_replace(&arguments.force_replace);
    let state = &arguments.planning.state;
    let database = Database::open(state)?;
    let result = session.with_run("plan", |host, run| {
        let plan = deployment.plan(host, run, &database)?;
        print_plan(&session.terminal, &plan)?;
        if arguments.exit_code && plan.has_changes() { Err(CommandError::HasChanges) } else { Ok(()) }
    });
    with_hints(result, state)
}

pub fn apply(session: &Session, arguments: &ApplyArgs) -> Result<()> {
    let deployment = read_deployment(session, Some(&arguments.file), &arguments.planning)?;
    let deployment = deployment.force_replace(&arguments.force_replace);
    let approval = if arguments.yes { Approval::Given } else { ask_on_terminal("apply")? };
    let state = &arguments.planning.state;
    let database = Database::open(state)?;
    let result = session.with_run("plan", |host, run| {
        carry_out(session, run, deployment.plan(host, run, &database)?, &database, approval)
    });
    with_hints(result, state)
}

pub fn destroy(session: &Session, arguments: &DestroyArgs) -> Result<()> {
    let deployment = read_deployment(session, arguments.file.as_deref(), &arguments.planning)?;
    let approval = if arguments.yes { Approval::Given } else { ask_on_terminal("destroy")? };
    let state = &arguments.planning.state;
    // A mistyped path must not look like a deployment that is gone.
    let database = Database::open_existing(state)?;
    let result = session.with_run("plan", |host, run| {
        carry_out(session, run, deployment.plan_destroy(host, run, &database)?, &database, approval)
    });
    with_hints(result, state)
}

pub fn show(session: &Session, arguments: &ShowArgs) -> Result<()> {
    with_stored(session, &arguments.state, |stored| match &arguments.name {
        Some(name) => Ok(session.terminal.print_result(describe_record(&stored.resource(name)?)?)?),
        None => print_state(&session.terminal, &stored.resources()?, stored.outputs()?),
    })
}

pub fn forget(session: &Session, arguments: &ForgetArgs) -> Result<()> {
    let Some(name) = &arguments.name else {
        let path = arguments.state.display();
        return Err(CommandError::usage(format!("{path} is a deployment's database, so name the resource to forget")));
    };
    with_stored(session, &arguments.state, |stored| {
        let state = stored.resource(name)?;
        if arguments.pending {
            stored.forget_pending_create(name)?;
        } else {
            stored.forget(name)?;
        }
        print_forgotten(&session.terminal, &state, arguments)
    })
}

/// Reads and checks a deployment's file, and applies the command line's options. With no file, nothing is declared.
fn read_deployment(session: &Session, file: Option<&Path>, arguments: &PlanningArgs) -> Result<Deployment> {
    let mut deployment = match file {
        Some(file) if is_database(file) => {
            return Err(CommandError::usage(format!("{} is a database; give that as --state", file.display())));
        }
        Some(file) => Deployment::open(file).map_err(CommandError::usage)?,
        None => Deployment::new(),
    };
    deployment.validate(session.host()?).map_err(CommandError::usage)?;
    if arguments.no_refresh {
        deployment = deployment.refresh(Refresh::WhenInDoubt);
    }
    if arguments.reconfigure {
        deployment = deployment.accept_config();
    }
    if arguments.upgrade {
        deployment = deployment.upgrade_providers();
    }
    let printer = ProgressPrinter::new(session.terminal.clone());
    Ok(deployment
        .parallel(arguments.parallel.into())
        .only(&arguments.only)
        .on_progress(move |progress| printer.show(progress)))
}

fn ask_on_terminal(command: &str) -> Result<Approval> {
    question::require_terminal(command)?;
    Ok(Approval::Ask)
}

/// Shows a plan, asks if it has to, applies the plan, and prints what was done.
fn carry_out(
    session: &Session,
    run: &Run,
    plan: DeploymentPlan<'_>,
    database: &Database,
    approval: Approval,
) -> Result<()> {
    let terminal = &session.terminal;
    announce_plan(terminal, &plan, approval);
    // A plan with no changes is applied too, since that stores what its refresh has found.
    if approval == Approval::Ask && plan.has_changes() {
        question::confirm(session, "Make these changes?")?;
    }
    if run.is_stopped() {
        return Err(Error::Stopped.into());
    }
    let _lock = database.create()?;
    terminal.start_spinner(session.command_name());
    let report = plan.try_all(run);
    let printed = print_report(terminal, &report);
    // A failure of the apply matters more than one of its output.
    report.into_result()?;
    Ok(printed?)
}

/// Opens a deployment's state, and passes it to `work`. No provider is started.
fn with_stored(session: &Session, state: &Path, work: impl FnOnce(&StoredDeployment<'_>) -> Result<()>) -> Result<()> {
    let stored = StoredDeployment::new(session.host()?, &Database::open_existing(state)?)?;
    with_hints(work(&stored), state)
}

/// Has a failure printed with the hints for the deployment whose database is `state`.
fn with_hints(result: Result<()>, state: &Path) -> Result<()> {
    match result {
        // A stop and a closed pipe are dealt with as they are for every command.
        Err(CommandError::Failed(error)) if !matches!(error, Error::Stopped | Error::Io { .. }) => {
            Err(CommandError::DeploymentFailed(error.into(), state.into()))
        }
        other => other,
    }
}
