//! `provhost install`: download providers, and put them where they are found.

use std::path::Path;

use provhost::install::{Installer, Request};
use provhost::{Map, Project, Run, Version, props};

use crate::arguments::plugins::InstallArgs;
use crate::error::{CommandError, Result};
use crate::session::Session;

pub fn install(session: &Session, arguments: &InstallArgs) -> Result<()> {
    if arguments.checksum.is_some() && arguments.providers.len() != 1 {
        return Err(CommandError::usage("--checksum is for exactly one PROVIDER"));
    }
    session.with_run("install", |host, run| {
        let mut installer = Installer::new(host)
            .upgrade(arguments.upgrade)
            .on_progress(|progress| session.terminal.show_progress(progress.received, progress.total));
        if let Some(directory) = &arguments.dir {
            installer = installer.dir(directory);
        }
        let requests = match &arguments.providers[..] {
            [] => needed_here(&installer, run)?,
            given => given.to_vec(),
        };
        let mut results = Vec::new();
        for mut request in requests {
            if let Some(server) = &arguments.server {
                request = request.server(server);
            }
            if let Some(checksum) = &arguments.checksum {
                request = request.checksum(checksum);
            }
            session.terminal.start_spinner(&format!("install {request}"));
            let installed = installer.install(run, &request)?;
            results.push(describe(&installed.name, installed.version.as_ref(), &installed.path));
        }
        Ok(session.terminal.print_result(results)?)
    })
}

/// Returns what the lock file and the Pulumi project in the current directory need.
fn needed_here(installer: &Installer<'_>, run: &Run) -> Result<Vec<Request>> {
    let mut requests = installer.locked()?;
    match Project::find(".")? {
        Some(project) => requests.extend(installer.missing(run, &project)?),
        None if requests.is_empty() => {
            return Err(CommandError::usage(
                "name a PROVIDER, since this directory has no Pulumi project, and no .terraform.lock.hcl that lists one",
            ));
        }
        None => {}
    }
    Ok(requests)
}

fn describe(name: &str, version: Option<&Version>, path: &Path) -> Map {
    props! { "name": name, "version": version.map(Version::to_string), "path": path.display().to_string() }
}
