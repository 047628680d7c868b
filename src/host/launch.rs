//! From a spec to a running plugin: how it is started, and whether it is accepted.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::registered::Registered;
use super::{Core, Host};
use crate::discovery::{Found, Kind, Location, PluginInfo, PluginSpec, Via, is_policy_manifest};
use crate::error::{Error, Result, catch_panic};
use crate::plugin::{Greeted, Launch, Launched, Plugin, Startup};
use crate::provider::{self, Fs, Handshake, Provider};
use crate::provisioner::{self, LocalContext, Provisioner};
use crate::pulumi::{self, LaunchMethod, LaunchOptions, Launcher, PluginSource, Program};
use crate::run::Run;
use crate::secrets::KEY_VARIABLES;
use crate::terraform::{self, Hosted};

/// What the supervisor will run, should the loader decide on a new plugin.
pub(super) fn prepare(host: &Host, run: &Run, spec: PluginSpec, options: LaunchOptions) -> Launch {
    let (host, run) = (host.lend(), run.lend());
    Box::new(move |startup| {
        let launched = launch(&host, &run, startup, &spec, &options)?;
        if let Some(on_load) = &host.core.on_load {
            let verdict = catch_panic(|| Ok(on_load(&launched.info, &host, &run)))
                .unwrap_or_else(|_| Err("the load callback panicked".into()));
            verdict.map_err(|reason| Error::Refused { plugin: spec.name.clone(), reason })?;
        }
        Ok(launched)
    })
}

fn launch(
    host: &Host,
    run: &Run,
    startup: &mut Startup<'_>,
    spec: &PluginSpec,
    options: &LaunchOptions,
) -> Result<Launched> {
    let (core, catalog) = (&*host.core, &host.core.catalog);
    // These go into its environment, so it may print them before any call is made.
    for config in [&options.config, &options.stack.config] {
        startup.secrets().config().learn_config(config);
    }
    let (found, working_dir) = (catalog.locate(spec)?, catalog.working_dir(spec));
    catalog.discovery.warning(&found).into_iter().for_each(|warning| startup.warn(warning));

    let launcher =
        Launcher { spec, engine_address: core.engine.address(), recorder: core.recorder.as_ref(), raw: options.raw };
    let (service, reported) = if let Some((port, setting)) = catalog.attachment(spec)? {
        launcher.attach(startup, port, &setting)?
    } else if let Some(running) = catalog.reattachment(spec)? {
        (Arc::new(terraform::attach_provider(startup, &running)?) as _, None)
    } else if let Some(path) = &found.path {
        if !working_dir.is_dir() {
            return Err(startup.failure(format!("its working folder {} does not exist", working_dir.display())));
        }
        let (program, means) = means(host, run, spec, path)?;
        let pack = is_policy_manifest(path).then(|| path.parent()).flatten();
        let mut command = catalog.environment.command(program, pack.unwrap_or(&working_dir));
        // A provisioner runs the user's own commands, which may be `pulumi` or `provhost`. A language runtime would hand
        // the keys on to the providers that run in it.
        if found.kind != Kind::Provisioner {
            for name in KEY_VARIABLES {
                command.env_remove(name);
            }
        }
        command.envs(&spec.env);
        for (source, target) in &spec.env_mappings {
            if let Some(value) = catalog.environment.raw(source) {
                command.env(target, value);
            }
        }
        match (&found.via, &spec.location) {
            (Via::BuiltIn, _) => command.args(["serve", &found.name]),
            (_, Location::Command(_, args)) => command.args(args),
            _ => {}
        }
        match found.kind {
            Kind::TerraformProvider => {
                (Arc::new(terraform::start_provider(startup, command, &catalog.environment)?) as _, None)
            }
            Kind::Provisioner => {
                (Arc::new(terraform::start_provisioner(startup, command, &catalog.environment)?) as _, None)
            }
            _ => launcher.start(startup, command, means, options)?,
        }
    } else {
        in_process(core, startup, &found, &working_dir)?
    };

    let Found { kind, name, version, path, via } = found;
    let info = PluginInfo { kind, name, version: reported.or(version), path, via, pid: startup.pid() };
    if let (Some(has), Some(wanted)) = (&info.version, &spec.version)
        && has.cmp_precedence(wanted).is_lt()
        && !catalog.environment.is_true("PULUMI_DEV")
    {
        startup.warn(format!("the plugin has version {has}, which is older than the {wanted} that was asked for"));
    }
    Ok(Launched { info, service })
}

/// The program to start for what discovery found. Source needs another plugin: a launcher, or its language runtime.
fn means(host: &Host, run: &Run, spec: &PluginSpec, path: &Path) -> Result<(PathBuf, LaunchMethod)> {
    let Some(program) = Program::of_manifest(path)? else { return Ok((path.into(), LaunchMethod::Executable)) };
    if is_policy_manifest(path) {
        let name = if program.runtime == "nodejs" { "policy".into() } else { format!("policy-{}", program.runtime) };
        if let Ok(Found { path: Some(launcher), .. }) =
            host.core.catalog.locate(&spec.neighbour(Kind::Analyzer, &name)?)
        {
            return Ok((launcher, LaunchMethod::PackLauncher(program)));
        }
    }
    let runtime = spec.neighbour(Kind::Language, &program.runtime)?;
    let (_runtime, language) = host.with_shared(run, &runtime, &LaunchOptions::default(), Plugin::lodge)?.1?;
    Ok((path.into(), LaunchMethod::Runtime(PluginSource { program, language, _runtime })))
}

fn in_process(core: &Core, startup: &Startup<'_>, found: &Found, working_dir: &Path) -> Result<Greeted> {
    let provider = |provider: Box<dyn Provider>| {
        let handshake = Handshake { engine_address: core.engine.address().into(), plugin_dir: None };
        pulumi::greet(startup, provider::Adapter::local(provider), &handshake, || Ok(()))
    };
    let provisioner = |provisioner: Arc<dyn Provisioner>| {
        let adapter = startup.call("GetSchema", |cx| provisioner::Adapter::new(cx, provisioner))?;
        Ok((Arc::new(Hosted::from(adapter)) as _, None))
    };
    match core.registered.get(&(found.kind, found.name.clone())) {
        Some(Registered::Provider(make)) => provider(make()),
        Some(Registered::Provisioner(registered)) => provisioner(registered.clone()),
        None if found.kind == Kind::Provider => provider(Box::new(Fs::in_folder(working_dir))),
        None => {
            let local = LocalContext { environment: core.catalog.environment.clone(), working_dir: working_dir.into() };
            provisioner(provisioner::built_in_with(&found.name, local)?.into())
        }
    }
}
