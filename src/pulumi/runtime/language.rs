//! The client of a language runtime: the plugin that reports which packages a program needs, and runs the program.

use std::path::Path;

use protobuf::MessageField;
use protobuf::well_known_types::empty::Empty;

use crate::discovery::Kind;
use crate::error::{Error, Result};
use crate::plugin::Service;
use crate::process::{Backlog, kill_marked};
use crate::provider::Deployment;
use crate::pulumi::connection::{Connection, call, optional};
use crate::pulumi::project::Program;
use crate::pulumi::wire::RequiredPlugin;
use crate::pulumi::wire::convert::{self, encode_config, encode_struct};
use crate::rpc::methods::language_runtime as methods;
use crate::rpc::pb::language as pb;
use crate::run::Context;

/// A language runtime that has started.
pub(crate) struct LanguageRuntime {
    pub(crate) connection: Connection,
    /// The runtime's process id. It is a session leader, so this also identifies the session of all that it runs.
    pub(crate) pid: Option<u32>,
    /// The runtime's output that has not been delivered yet. It includes what its programs print.
    pub(crate) output: Option<Backlog>,
}

/// How to run a program.
pub(crate) struct RunRequest<'a> {
    pub(crate) args: &'a [String],
    pub(crate) deployment: Deployment,
    /// Whether to set `queryMode`, under which older SDKs declare no resources.
    pub(crate) query_mode: bool,
}

impl LanguageRuntime {
    /// Returns the plugins that a program needs. A plugin is left out if its kind is unknown to us.
    pub(crate) fn required(&self, cx: &Context, program: &Program) -> Result<Vec<RequiredPlugin>> {
        let request = pb::GetRequiredPackagesRequest { info: program_info(program)?, ..Default::default() };
        let packages = match optional(call(&self.connection, cx, &methods::GET_REQUIRED_PACKAGES, &request))? {
            Some(response) => response.packages,
            None => self.required_plugins(cx, program)?,
        };
        let mut required = Vec::new();
        for package in packages {
            let Some(kind) = Kind::from_pulumi_name(&package.kind) else { continue };
            let parameters =
                package.parameterization.into_option().map(|given| (given.name, given.version, given.value));
            required.push(RequiredPlugin {
                kind,
                source: convert::decode_package_source(package.name, &package.version, parameters)?,
                server: if package.server.is_empty() { None } else { Some(package.server) },
                checksums: package.checksums,
            });
        }
        Ok(required)
    }

    /// Calls GetRequiredPlugins, which older runtimes have instead of GetRequiredPackages.
    fn required_plugins(&self, cx: &Context, program: &Program) -> Result<Vec<pb::PackageDependency>> {
        let request = pb::GetRequiredPluginsRequest {
            pwd: path_string(&program.directory)?,
            program: program.entry.clone(),
            info: program_info(program)?,
            ..Default::default()
        };
        let response = call(&self.connection, cx, &methods::GET_REQUIRED_PLUGINS, &request)?;
        let to_package = |plugin: pb::PluginDependency| pb::PackageDependency {
            name: plugin.name,
            kind: plugin.kind,
            version: plugin.version,
            server: plugin.server,
            checksums: plugin.checksums,
            ..Default::default()
        };
        Ok(response.plugins.into_iter().map(to_package).collect())
    }

    /// Runs a program, and blocks until it has ended and its output has been delivered.
    pub(crate) fn run(&self, cx: &Context, program: &Program, request: &RunRequest<'_>) -> Result<()> {
        let deployment = request.deployment.clone();
        let (config, config_secret_keys) = encode_config(&deployment.config);
        let request = pb::RunRequest {
            organization: deployment.organization,
            project: deployment.project,
            stack: deployment.stack,
            config,
            config_secret_keys,
            dry_run: deployment.dry_run,
            query_mode: request.query_mode,
            parallel: deployment.parallel,
            loader_target: deployment.monitor.clone(),
            monitor_address: deployment.monitor,
            pwd: path_string(&program.directory)?,
            program: program.entry.clone(),
            args: request.args.into(),
            info: program_info(program)?,
            ..Default::default()
        };
        let response = call(&self.connection, cx, &methods::RUN, &request);
        if response.is_err() {
            // Not every runtime kills the program when Run is cancelled. So find the program by its monitor's address,
            // which no other program has.
            self.kill(&request.monitor_address);
        }
        if let Some(output) = &self.output {
            output.wait(cx.control.abort.unwrap_or(cx.stop));
        }
        let response = response?;
        if response.bail {
            // The program has already reported why it failed.
            return Err(Error::Program { reason: None, refused: Vec::new() });
        }
        if !response.error.is_empty() {
            return Err(Error::Program { reason: Some(response.error), refused: Vec::new() });
        }
        Ok(())
    }

    /// Kills the program or plugin in this runtime's session that has `marker` in an argument or environment variable.
    pub(crate) fn kill(&self, marker: &str) {
        if let Some(session) = self.pid {
            kill_marked(session, marker);
        }
    }
}

impl Service for LanguageRuntime {
    fn stop(&self, cx: &Context) -> Result<()> {
        optional(call(&self.connection, cx, &methods::CANCEL, &Empty::new())).map(drop)
    }
}

/// Returns the `info` field of a request to a runtime, which says where a program is.
pub(super) fn program_info(program: &Program) -> Result<MessageField<pb::ProgramInfo>> {
    Ok(MessageField::some(pb::ProgramInfo {
        root_directory: path_string(&program.root)?,
        program_directory: path_string(&program.directory)?,
        entry_point: program.entry.clone(),
        options: encode_struct(&program.options)?,
        ..Default::default()
    }))
}

pub(super) fn path_string(path: &Path) -> Result<String> {
    path.to_str().map(String::from).ok_or_else(|| Error::file(path, "a language runtime takes only UTF-8 paths"))
}
