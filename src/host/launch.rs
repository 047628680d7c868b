//! Starts the plugin for a spec: finds it, chooses how to start it, and lets the `on_load` callback refuse it.
//!
//! All of this runs on the plugin's supervisor thread.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use super::registered::Registered;
use super::services::{Handout, launched};
use super::{Config, Host};
use crate::discovery::{Found, Kind, Location, PluginInfo, PluginSpec, Selection, Via, is_policy_manifest};
use crate::error::{Error, Result, catch_panic};
use crate::plugin::{Granted, Launched, LoadRequest, Loaded, PoolKey, Startup, Usage};
use crate::process::Command;
use crate::provider::{self, Fs, Handshake, Provider};
use crate::provisioner::{self, LocalContext, Provisioner};
use crate::pulumi::{self, LaunchMethod, LaunchOptions, Launcher, PluginSource, Program, PulumiService, ReadyPlugin};
use crate::recording::Taps;
use crate::run::Run;
use crate::secrets::KEY_VARIABLES;
use crate::terraform::{self, HostedProvisioner, ProviderLauncher, StartedProvider};

/// Builds a request for the loader, including the function that starts the plugin if no loaded one can serve it.
pub(super) fn load_request(
    host: &Host,
    run: &Run,
    spec: &PluginSpec,
    usage: Usage,
    options: LaunchOptions,
) -> LoadRequest<Handout> {
    let launch = PluginLaunch { host: host.non_owning(), run: run.non_owning(), spec: spec.clone(), options };
    let launch = move |startup: &mut Startup<'_>| launch.run(startup, &launch.host.core.catalog.locate(&launch.spec)?);
    LoadRequest { spec: spec.clone(), usage, key: None, deadline: None, launch: Box::new(launch) }
}

/// Like [`load_request`], for a process of a shared provider, whose program has been found already.
pub(super) fn pooled_request(
    host: &Host,
    run: &Run,
    spec: &PluginSpec,
    found: &Found,
    config: &Config,
    key: PoolKey,
    deadline: Option<Instant>,
) -> LoadRequest<Handout> {
    let options = LaunchOptions { config: config.values.clone(), ..LaunchOptions::default() };
    let launch = PluginLaunch { host: host.non_owning(), run: run.non_owning(), spec: spec.clone(), options };
    let found = found.clone();
    let launch = move |startup: &mut Startup<'_>| launch.run(startup, &found);
    LoadRequest { spec: spec.clone(), usage: Usage::Shared, key: Some(key), deadline, launch: Box::new(launch) }
}

/// Asks the loader for one plugin, and blocks until it is ready.
///
/// A start that several runs wait for belongs to the first of them, and may fail because that run has ended. The
/// others then ask again.
pub(super) fn load_one(host: &Host, run: &Run, request: impl Fn() -> LoadRequest<Handout>) -> Result<Granted<Handout>> {
    loop {
        match host.core.loader.load(run, request()) {
            Err(Error::Stopped) if !run.is_stopped() => {}
            answer => return answer,
        }
    }
}

/// The inputs of one plugin's start-up, which are moved to its supervisor thread.
struct PluginLaunch {
    host: Host,
    run: Run,
    spec: PluginSpec,
    options: LaunchOptions,
}

impl PluginLaunch {
    fn run(&self, startup: &mut Startup<'_>, found: &Found) -> Result<Launched<Handout>> {
        match self.start_and_approve(startup, found) {
            // The start may have failed only because its run has ended. This error makes the others that wait try again.
            Err(_) if self.run.is_stopped() || self.run.stopper().is_over() => Err(Error::Stopped),
            result => result,
        }
    }

    fn start_and_approve(&self, startup: &mut Startup<'_>, found: &Found) -> Result<Launched<Handout>> {
        if let Some(warning) = self.host.core.catalog.discovery.warning(found) {
            startup.warn(warning);
        }
        let plugin = self.start(startup, found)?;
        self.warn_if_older(startup, &plugin.info);
        self.call_on_load(&plugin.info)?;
        Ok(plugin)
    }

    /// Attaches to the plugin if it is running already, and otherwise starts it, in its own process or in this one.
    fn start(&self, startup: &mut Startup<'_>, found: &Found) -> Result<Launched<Handout>> {
        if found.via == Via::Registered {
            return self.start_in_process(startup, found);
        }
        if found.via == Via::Mocked {
            return self.start_mocked(startup, found);
        }
        let catalog = &self.host.core.catalog;
        if let Some((port, setting)) = catalog.attachment(&self.spec)? {
            let ready = self.pulumi_launcher(found).attach(startup, port, &setting)?;
            return Ok(launched_pulumi(plugin_info(startup, found), ready));
        }
        if let Some(running) = catalog.reattachment(&self.spec)? {
            let provider = self.terraform_launcher(found).attach(startup, &running)?;
            return Ok(launched_terraform(plugin_info(startup, found), provider));
        }
        match &found.path {
            Some(path) => self.start_process(startup, found, path),
            None => self.start_in_process(startup, found),
        }
    }

    fn start_process(&self, startup: &mut Startup<'_>, found: &Found, path: &Path) -> Result<Launched<Handout>> {
        let catalog = &self.host.core.catalog;
        let working_dir = catalog.working_dir(&self.spec);
        if !working_dir.is_dir() {
            return Err(startup.failure(format!("its working directory {} does not exist", working_dir.display())));
        }
        if let Some(selection) = Selection::governing(&self.spec, found, &working_dir)? {
            let hashes = &self.host.core.hash_cache;
            startup.prepare(|check_cancelled| {
                selection.check(found, |directory, accepted| hashes.hash(directory, accepted, check_cancelled))
            })?;
        }
        let (program, method) = self.launch_method(path)?;
        let command = match path.parent() {
            Some(pack_dir) if is_policy_manifest(path) => self.command(found, program, pack_dir),
            _ => self.command(found, program, &working_dir),
        };
        let cache = self.host.cache_slot(&self.spec, found);
        match found.kind {
            Kind::TerraformProvider => {
                let provider = self.terraform_launcher(found).start(startup, command, &catalog.environment, &cache)?;
                Ok(launched_terraform(plugin_info(startup, found), provider))
            }
            Kind::Provisioner => {
                let connect = |client| self.taps().connect(found, client);
                let provisioner = terraform::start_provisioner(startup, command, &catalog.environment, connect)?;
                Ok(launched(plugin_info(startup, found), provisioner))
            }
            Kind::Provider | Kind::Language | Kind::Analyzer => {
                let ready = self.pulumi_launcher(found).start(startup, command, method, &self.options, &cache)?;
                Ok(launched_pulumi(plugin_info(startup, found), ready))
            }
        }
    }

    /// Builds the plugin's command, without the arguments and variables that its protocol adds.
    fn command(&self, found: &Found, program: PathBuf, working_dir: &Path) -> Command {
        let environment = &self.host.core.catalog.environment;
        let mut command = environment.command(program, working_dir);
        // Only a provisioner inherits the encryption keys, since it runs the user's own commands, which may be `pulumi`
        // or `provhost`. A language runtime does not, since it would hand them on to the providers that run in it.
        if found.kind != Kind::Provisioner {
            for name in KEY_VARIABLES {
                command.env_remove(name);
            }
        }
        command.envs(&self.spec.env);
        for (source, target) in &self.spec.env_mappings {
            if let Some(value) = environment.raw(source) {
                command.env(target, value);
            }
        }
        if found.via == Via::BuiltIn {
            command.args(["serve", &found.name]);
        } else if let Location::Command(_, args) = &self.spec.location {
            command.args(args);
        }
        command
    }

    /// Returns the program to run for the file that discovery found, and how to run it. Source code needs another
    /// plugin to run it: a policy pack's launcher, or a language runtime.
    fn launch_method(&self, path: &Path) -> Result<(PathBuf, LaunchMethod)> {
        let Some(program) = Program::of_manifest(path)? else { return Ok((path.into(), LaunchMethod::Executable)) };
        if is_policy_manifest(path) {
            let name =
                if program.runtime == "nodejs" { "policy".into() } else { format!("policy-{}", program.runtime) };
            let launcher = self.host.core.catalog.locate(&self.spec.neighbour(Kind::Analyzer, &name)?);
            if let Ok(Found { path: Some(launcher), .. }) = launcher {
                return Ok((launcher, LaunchMethod::PackLauncher(program)));
            }
        }
        let runtime_spec = self.spec.neighbour(Kind::Language, &program.runtime)?;
        let (_, hosted) =
            self.host.with_shared_plugin(&self.run, &runtime_spec, &LaunchOptions::default(), Loaded::host_plugin)?;
        let (runtime, language) = hosted?;
        Ok((path.into(), LaunchMethod::Runtime(PluginSource { program, language, _runtime: runtime })))
    }

    /// Starts a plugin that the embedder registered, or a built-in one.
    fn start_in_process(&self, startup: &Startup<'_>, found: &Found) -> Result<Launched<Handout>> {
        let core = &self.host.core;
        let working_dir = core.catalog.working_dir(&self.spec);
        let start_provider = |provider: Box<dyn Provider>| {
            let handshake = Handshake { engine_address: core.engine.address().into(), plugin_dir: None };
            let ready =
                pulumi::initialize_provider(startup, provider::Adapter::local(provider), &handshake, || Ok(()))?;
            Ok(launched_pulumi(plugin_info(startup, found), ready))
        };
        let start_provisioner = |provisioner: Arc<dyn Provisioner>| {
            let adapter = startup.call("GetSchema", |cx| provisioner::Adapter::new(cx, provisioner))?;
            Ok(launched(plugin_info(startup, found), HostedProvisioner::from(adapter)))
        };
        match core.registered.get(&(found.kind, found.name.clone())) {
            Some(Registered::Provider(make)) => start_provider(make()),
            Some(Registered::Provisioner(provisioner)) => start_provisioner(provisioner.clone()),
            None if found.kind == Kind::Provider => start_provider(Box::new(Fs::in_folder(working_dir))),
            None => {
                let local = LocalContext { environment: core.catalog.environment.clone(), working_dir };
                start_provisioner(provisioner::built_in_with(&found.name, local)?.into())
            }
        }
    }

    fn start_mocked(&self, startup: &Startup<'_>, found: &Found) -> Result<Launched<Handout>> {
        let info = plugin_info(startup, found);
        if found.kind == Kind::TerraformProvider {
            Ok(launched_terraform(info, self.terraform_launcher(found).mock(startup)?))
        } else {
            Ok(launched_pulumi(info, self.pulumi_launcher(found).mock(startup)?))
        }
    }

    fn pulumi_launcher<'a>(&'a self, found: &'a Found) -> Launcher<'a> {
        let engine_address = self.host.core.engine.address();
        Launcher { spec: &self.spec, found, engine_address, taps: self.taps(), raw: self.options.raw }
    }

    fn terraform_launcher<'a>(&self, found: &'a Found) -> ProviderLauncher<'a> {
        ProviderLauncher { found, taps: self.taps(), raw: self.options.raw }
    }

    /// Returns the host's taps. The calls of a replay are not recorded again.
    fn taps(&self) -> Taps {
        let taps = self.host.core.taps.clone();
        if self.options.raw { Taps { recorder: None, ..taps } } else { taps }
    }

    fn warn_if_older(&self, startup: &Startup<'_>, info: &PluginInfo) {
        if let (Some(actual), Some(wanted)) = (&info.version, &self.spec.version)
            && actual.cmp_precedence(wanted).is_lt()
            && !self.host.core.catalog.environment.is_true("PULUMI_DEV")
        {
            let warning =
                format!("the plugin has version {actual}, which is older than the {wanted} that was asked for");
            startup.warn(warning);
        }
    }

    /// Calls the [`on_load`](super::HostBuilder::on_load) callback, if there is one.
    fn call_on_load(&self, info: &PluginInfo) -> Result<()> {
        let Some(on_load) = &self.host.core.on_load else { return Ok(()) };
        let reason = match catch_panic(|| Ok(on_load(info, &self.host, &self.run))) {
            Ok(Ok(())) => return Ok(()),
            Ok(Err(reason)) => reason,
            Err(_) => "the load callback panicked".into(),
        };
        Err(Error::Refused { plugin: self.spec.name.clone(), reason })
    }
}

/// What is known of a plugin once its process, if it has one, has been started.
fn plugin_info(startup: &Startup<'_>, found: &Found) -> PluginInfo {
    let Found { kind, name, version, path, via } = found.clone();
    PluginInfo { kind, name, version, path, via, pid: startup.pid() }
}

fn launched_terraform(info: PluginInfo, provider: StartedProvider) -> Launched<Handout> {
    match provider {
        StartedProvider::Provider(provider) => launched(info, provider),
        StartedProvider::Raw(provider) => launched(info, provider),
    }
}

/// Like [`launched`], for a Pulumi plugin. The version that the plugin reports overrides the one in its directory's name.
fn launched_pulumi(mut info: PluginInfo, ready: ReadyPlugin) -> Launched<Handout> {
    info.version = ready.version.or(info.version);
    match ready.service {
        PulumiService::Provider(provider) => launched(info, provider),
        PulumiService::RawProvider(provider) => launched(info, provider),
        PulumiService::LanguageRuntime(language) => launched(info, language),
        PulumiService::Analyzer(analyzer) => launched(info, analyzer),
    }
}
