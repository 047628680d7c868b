//! What a host does for a Pulumi project: its stacks, its backend, and the calls to its language runtime.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use super::Host;
use crate::discovery::{Kind, PluginSpec};
use crate::error::Result;
use crate::plugin::{Effect, Operation, Plugin};
use crate::pulumi::{FileBackend, Language, LaunchOptions, PackageSource, Project, RunRequest, Stack};
use crate::run::Run;
use crate::value::Map;

impl Host {
    /// Reads a stack's configuration from the project's files, and decrypts it.
    ///
    /// With no name, that is `PULUMI_STACK`, or else the only stack that has a file. The first secret under
    /// each salt takes about 0.3 seconds.
    pub fn stack(&self, project: &Project, name: Option<&str>) -> Result<Stack> {
        self.stack_with_config(project, name, Map::new())
    }

    /// Like [`stack`](Host::stack), with these keys overridden. A key with no namespace is the project's.
    ///
    /// A value that is overridden is not decrypted, so its key is not needed. If it was secret, so is the new one.
    pub fn stack_with_config(&self, project: &Project, name: Option<&str>, overrides: Map) -> Result<Stack> {
        let catalog = &self.core.catalog;
        let selected = catalog.environment.get("PULUMI_STACK").map(|name| name.to_string_lossy());
        let deployed = |name: &str| self.backend(Some(project)).is_ok_and(|backend| backend.has(name));
        project.stack(name.or(selected.as_deref()), overrides, &self.core.keyring, deployed)
    }

    /// The backend that `PULUMI_BACKEND_URL` names, or else the project, or else the last `pulumi login`. Any but a
    /// `file://` one is an error. A short stack name means one of this project's.
    pub fn backend(&self, project: Option<&Project>) -> Result<FileBackend> {
        let catalog = &self.core.catalog;
        FileBackend::current(&catalog.environment, &catalog.working_dir, project, self.core.keyring.clone())
    }

    /// Those of a project's plugins that are of one of these kinds, ready for [`ensure`](Host::ensure): its language
    /// runtime, what that says the program needs, and the project's `analyzers`.
    ///
    /// This starts the runtime and blocks on it, unless only [`Kind::Language`] is asked for.
    pub fn required_plugins(&self, run: &Run, project: &Project, kinds: &[Kind]) -> Result<Vec<PluginSpec>> {
        let asks = kinds.iter().any(|kind| *kind != Kind::Language);
        let reported = if asks { self.reported(run, project)? } else { Vec::new() };
        let reported = reported.iter().map(|(kind, source)| source.spec(*kind, project));
        let mut all: Vec<_> =
            [project.language()].into_iter().chain(reported).chain(project.analyzers()).collect::<Result<_>>()?;
        let mut seen = HashSet::new();
        all.retain(|spec| kinds.contains(&spec.kind) && seen.insert(spec.clone()));
        Ok(all)
    }

    /// The providers among what the runtime reports.
    pub(crate) fn required_packages(&self, run: &Run, project: &Project) -> Result<Vec<PackageSource>> {
        let reported = self.reported(run, project)?.into_iter();
        Ok(reported.filter_map(|(kind, source)| (kind == Kind::Provider).then_some(source)).collect())
    }

    fn reported(&self, run: &Run, project: &Project) -> Result<Vec<(Kind, PackageSource)>> {
        let (program, operation) = (project.program()?, unhurried("GetRequiredPackages"));
        self.with_shared(run, &project.language()?, &LaunchOptions::default(), |plugin| {
            plugin.call(run, operation, |language: &Language, cx| language.required(cx, program))
        })?
        .1
    }

    /// Blocks until the program ends or is cut off. Gives the runtime that ran it, and how it ended.
    pub(crate) fn run_program(
        &self,
        run: &Run,
        project: &Project,
        request: &RunRequest<'_>,
    ) -> Result<(Arc<Plugin>, Result<()>)> {
        let program = project.program()?;
        self.with_shared(run, &project.language()?, &LaunchOptions::default(), |plugin| {
            plugin.call(run, unhurried("Run"), |language: &Language, cx| language.run(cx, program, request))
        })
    }
}

fn unhurried(name: &'static str) -> Operation<'static> {
    Operation::new(name, Effect::Arbitrary, Duration::MAX)
}
