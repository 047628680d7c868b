//! A host's methods for a Pulumi project: its stacks, its backend, and the calls to its language runtime.

use std::collections::HashSet;
use std::time::Duration;

use super::Host;
use crate::discovery::{Kind, PluginSpec};
use crate::error::Result;
use crate::plugin::{Effect, Loaded, Operation};
use crate::pulumi::{
    FileBackend, LanguageRuntime, LaunchOptions, PackageSource, Project, RequiredPlugin, RunRequest, Stack,
};
use crate::run::{Context, Run};
use crate::value::Map;

impl Host {
    /// Reads a stack's configuration from the project's files, and decrypts it.
    ///
    /// With no name, that is `PULUMI_STACK`, or else the only stack that has a file. The first secret under
    /// each salt takes about 0.3 seconds.
    ///
    /// # Errors
    ///
    /// [`Error::File`](crate::Error::File) if a file is malformed, a secret cannot be decrypted, or it is not clear
    /// which stack is meant.
    pub fn stack(&self, project: &Project, name: Option<&str>) -> Result<Stack> {
        self.stack_with_config(project, name, Map::new())
    }

    /// Like [`stack`](Host::stack), with these keys overridden. A key with no namespace belongs to the project.
    ///
    /// A value that is overridden is not decrypted, so no passphrase is needed for it. If it was secret, so is the new
    /// one.
    ///
    /// # Errors
    ///
    /// As for [`stack`](Host::stack).
    pub fn stack_with_config(&self, project: &Project, name: Option<&str>, overrides: Map) -> Result<Stack> {
        let catalog = &self.core.catalog;
        let selected = catalog.environment.get("PULUMI_STACK").map(|name| name.to_string_lossy());
        let is_deployed = |name: &str| self.backend(Some(project)).is_ok_and(|backend| backend.has(name));
        project.stack(name.or(selected.as_deref()), overrides, &self.core.keyring, is_deployed)
    }

    /// Returns the backend that `PULUMI_BACKEND_URL` names, or else the project's, or else that of the last
    /// `pulumi login`. In it, a short stack name means a stack of this project.
    ///
    /// # Errors
    ///
    /// If none is named, or it is not a `file://` backend.
    pub fn backend(&self, project: Option<&Project>) -> Result<FileBackend> {
        let catalog = &self.core.catalog;
        FileBackend::current(&catalog.environment, &catalog.working_dir, project, self.core.keyring.clone())
    }

    /// Returns the specs of a project's plugins that are of the given `kinds`, ready for [`ensure`](Host::ensure): its
    /// language runtime, the plugins that the runtime says the program needs, and the project's `analyzers`.
    ///
    /// This starts the runtime and blocks until it answers, unless only [`Kind::Language`] is asked for.
    ///
    /// # Errors
    ///
    /// As for [`load`](Host::load) if the runtime cannot be started, and its own error if it cannot read the program.
    pub fn required_plugins(&self, run: &Run, project: &Project, kinds: &[Kind]) -> Result<Vec<PluginSpec>> {
        let needs_runtime = kinds.iter().any(|kind| *kind != Kind::Language);
        let reported = if needs_runtime { self.ask_runtime_for_plugins(run, project)? } else { Vec::new() };
        let mut specs = vec![project.language()?];
        for RequiredPlugin { kind, source, .. } in reported {
            specs.push(source.spec(kind, project)?);
        }
        for analyzer in project.analyzers() {
            specs.push(analyzer?);
        }
        let mut seen = HashSet::new();
        specs.retain(|spec| kinds.contains(&spec.kind) && seen.insert(spec.clone()));
        Ok(specs)
    }

    /// The providers that the runtime says the program needs.
    pub(crate) fn required_packages(&self, run: &Run, project: &Project) -> Result<Vec<PackageSource>> {
        let reported = self.ask_runtime_for_plugins(run, project)?.into_iter();
        Ok(reported.filter(|plugin| plugin.kind == Kind::Provider).map(|plugin| plugin.source).collect())
    }

    pub(crate) fn ask_runtime_for_plugins(&self, run: &Run, project: &Project) -> Result<Vec<RequiredPlugin>> {
        let program = project.program()?;
        let (_, reported) =
            self.call_runtime(run, project, "GetRequiredPackages", |language, cx| language.required(cx, program))?;
        reported
    }

    /// Runs the project's program, and blocks until it ends or is cut off. Returns its runtime, and how it ended.
    pub(crate) fn run_program(
        &self,
        run: &Run,
        project: &Project,
        request: &RunRequest<'_>,
    ) -> Result<(Loaded<LanguageRuntime>, Result<()>)> {
        let program = project.program()?;
        self.call_runtime(run, project, "Run", |language, cx| language.run(cx, program, request))
    }

    /// Makes a call, with no timeout, to the project's language runtime.
    fn call_runtime<T>(
        &self,
        run: &Run,
        project: &Project,
        name: &'static str,
        call: impl Fn(&LanguageRuntime, &Context) -> Result<T>,
    ) -> Result<(Loaded<LanguageRuntime>, Result<T>)> {
        let operation = Operation::new(name, Effect::Arbitrary, Duration::MAX);
        self.with_shared_plugin(run, &project.language()?, &LaunchOptions::default(), |plugin| {
            plugin.call(run, operation, &call)
        })
    }
}
