//! A language runtime, which says what a program needs and runs it.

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
use crate::pulumi::wire::PackageSource;
use crate::pulumi::wire::convert::{self, encode_config, encode_struct};
use crate::rpc::methods::language_runtime as methods;
use crate::rpc::pb::language as pb;
use crate::run::Context;

pub(crate) struct Language {
    pub(crate) client: Connection,
    /// It leads a session, which has all that it runs.
    pub(crate) pid: Option<u32>,
    /// Programs print through their runtime.
    pub(crate) output: Option<Backlog>,
}

/// How to run a program.
pub(crate) struct RunRequest<'a> {
    pub(crate) args: &'a [String],
    pub(crate) deployment: Deployment,
    /// Old SDKs declare no resources under it.
    pub(crate) query_mode: bool,
}

impl Language {
    pub(crate) fn required(&self, cx: &Context, program: &Program) -> Result<Vec<(Kind, PackageSource)>> {
        let request = pb::GetRequiredPackagesRequest { info: info(program)?, ..Default::default() };
        let packages = match optional(call(&self.client, cx, &methods::GET_REQUIRED_PACKAGES, &request))? {
            Some(response) => response.packages,
            None => self.required_plugins(cx, program)?,
        };
        let needed = |each: pb::PackageDependency| {
            let kind = Kind::from_pulumi(&each.kind)?;
            let parameters = each.parameterization.into_option().map(|given| (given.name, given.version, given.value));
            Some(convert::decode_package_source(each.name, &each.version, parameters).map(|source| (kind, source)))
        };
        packages.into_iter().filter_map(needed).collect()
    }

    fn required_plugins(&self, cx: &Context, program: &Program) -> Result<Vec<pb::PackageDependency>> {
        let (pwd, info, program) = (text(&program.folder)?, info(program)?, program.entry.clone());
        let request = pb::GetRequiredPluginsRequest { pwd, program, info, ..Default::default() };
        let package = |pb::PluginDependency { name, kind, version, .. }| pb::PackageDependency {
            name,
            kind,
            version,
            ..Default::default()
        };
        Ok(call(&self.client, cx, &methods::GET_REQUIRED_PLUGINS, &request)?.plugins.into_iter().map(package).collect())
    }

    /// Blocks until the program has ended, and what it printed has been delivered.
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
            pwd: text(&program.folder)?,
            program: program.entry.clone(),
            args: request.args.into(),
            info: info(program)?,
            ..Default::default()
        };
        let response = call(&self.client, cx, &methods::RUN, &request);
        if response.is_err() {
            self.kill(&request.monitor_address);
        }
        self.output.iter().for_each(|output| output.wait(cx.limits.cut.unwrap_or(cx.stop)));
        match response? {
            pb::RunResponse { bail: false, error, .. } if error.is_empty() => Ok(()),
            pb::RunResponse { bail, error, .. } => {
                Err(Error::Program { reason: (!bail).then_some(error), refused: Vec::new() })
            }
        }
    }

    /// Ends the program or plugin that was started with this text for an argument or a variable.
    pub(crate) fn kill(&self, mark: &str) {
        self.pid.into_iter().for_each(|session| kill_marked(session, mark));
    }
}

impl Service for Language {
    fn stop(&self, cx: &Context) -> Result<()> {
        optional(call(&self.client, cx, &methods::CANCEL, &Empty::new())).map(drop)
    }
}

pub(crate) fn info(program: &Program) -> Result<MessageField<pb::ProgramInfo>> {
    Ok(MessageField::some(pb::ProgramInfo {
        root_directory: text(&program.root)?,
        program_directory: text(&program.folder)?,
        entry_point: program.entry.clone(),
        options: encode_struct(&program.options)?,
        ..Default::default()
    }))
}

pub(crate) fn text(path: &Path) -> Result<String> {
    path.to_str().map(String::from).ok_or_else(|| Error::file(path, "a language runtime takes only UTF-8 paths"))
}
