//! `provhost provision`.

use provhost::provisioner::ApplyRequest;
use provhost::{Kind, Map, PluginSpec, ToSpec};

use crate::args::Provision;
use crate::items::Given;
use crate::session::Session;
use crate::{Fault, Result};

pub fn provision(session: &Session, arguments: &Provision) -> Result<()> {
    let spec = match arguments.plugin.as_deref().map(shell_words::split) {
        None => arguments.name.to_spec(Kind::Provisioner).map_err(Fault::usage)?,
        Some(Ok(words)) if !words.is_empty() => PluginSpec::command(&arguments.name, &words[0], &words[1..]),
        Some(_) => return Err(Fault::usage("--plugin is empty, or has a quote that is not closed")),
    };
    let config = Given::inputs(session, &arguments.inputs)?.over(&Map::new())?;
    let connection = Given::new(arguments.connection_file.as_deref(), &arguments.connection, &[])?.over(&Map::new())?;
    session.run(&format!("provision {}", arguments.name), |host, run| {
        let request = ApplyRequest::new(config, connection);
        Ok(host.provisioner(run, spec)?.apply(run, request, |line| {
            // The step matters more than its output: `| head` must not cut it short.
            let _ = session.terminal.write_result(format_args!("{line}\n"));
            Ok(())
        })?)
    })
}
