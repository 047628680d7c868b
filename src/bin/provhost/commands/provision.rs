//! `provhost provision`: runs a provisioner once.

use provhost::provisioner::ApplyRequest;
use provhost::{Kind, PluginSpec, ToSpec};

use crate::arguments::plugins::ProvisionArgs;
use crate::error::{CommandError, Result};
use crate::inputs::Overrides;
use crate::session::Session;

pub fn provision(session: &Session, arguments: &ProvisionArgs) -> Result<()> {
    let spec = provisioner_spec(arguments)?;
    let config = Overrides::read_inputs(session, &arguments.inputs)?.into_map()?;
    let connection = Overrides::read(arguments.connection_file.as_deref(), &arguments.connection, &[])?.into_map()?;
    session.with_run(&format!("provision {}", arguments.name), |host, run| {
        let provisioner = host.provisioner(run, spec)?;
        provisioner.apply(run, ApplyRequest::new(config, connection), |line| {
            // A failure to print is ignored, so that `| head` does not stop the provisioner half way.
            let _ = session.terminal.print(format_args!("{line}\n"));
            Ok(())
        })?;
        Ok(())
    })
}

/// Returns the provisioner to start: the command in `--plugin` if there is one, or else the named plugin.
fn provisioner_spec(arguments: &ProvisionArgs) -> Result<PluginSpec> {
    let Some(command) = &arguments.plugin else {
        return arguments.name.to_spec(Kind::Provisioner).map_err(CommandError::usage);
    };
    match shell_words::split(command).as_deref() {
        Ok([program, program_arguments @ ..]) => Ok(PluginSpec::command(&arguments.name, program, program_arguments)),
        _ => Err(CommandError::usage("--plugin is empty, or has a quote that is not closed")),
    }
}
