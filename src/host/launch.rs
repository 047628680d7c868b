//! From a spec to a running plugin: which one is meant, how it is started, and whether it is accepted.

use std::collections::BTreeMap;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{Core, Host};
use crate::error::{Error, Result, contain};
use crate::plugin::{Found, Kind, Launch, Launched, Location, PluginInfo, PluginSpec, Startup, Via};
use crate::process::Environment;
use crate::provider::{Adapter, Fs, Handshake, Provider};
use crate::pulumi::{self, Attachments, Discovery, Launcher};
use crate::run::Run;
use crate::value::{Map, Secrets};

pub(super) type Factory = Box<dyn Fn() -> Box<dyn Provider> + Send + Sync>;
pub(super) type Vet = Box<dyn Fn(&PluginInfo, &Host, &Run) -> Result<(), String> + Send + Sync>;

const BUILT_IN: &str = "fs";

/// The settings that decide which plugin a spec means, and how it runs.
pub(super) struct Catalog {
    pub(super) environment: Environment,
    pub(super) discovery: Discovery,
    pub(super) attachments: Attachments,
    pub(super) registered: BTreeMap<String, Factory>,
    pub(super) builtin_server: Option<PathBuf>,
    pub(super) working_dir: PathBuf,
    pub(super) vet: Option<Vet>,
}

impl Catalog {
    pub(super) fn locate(&self, spec: &PluginSpec) -> Result<Found> {
        let named_provider = spec.kind == Kind::Provider && spec.location == Location::Search;
        if let Some((port, _)) = self.attachment(spec)? {
            return Ok(pathless(&spec.name, Via::Attached(port)));
        }
        if named_provider && self.registered.contains_key(&spec.name) {
            return Ok(pathless(&spec.name, Via::Registered));
        }
        self.discovery
            .find(spec)
            .or_else(|error| if named_provider && spec.name == BUILT_IN { Ok(self.built_in()) } else { Err(error) })
    }

    pub(super) fn installed(&self) -> Vec<Found> {
        let registered = self.registered.keys().map(|name| pathless(name, Via::Registered));
        registered.chain(self.discovery.all()).chain([self.built_in()]).collect()
    }

    /// The port of a provider that is already running, and the setting that says so.
    fn attachment(&self, spec: &PluginSpec) -> Result<Option<(u16, String)>> {
        match (spec.kind, &spec.location) {
            (Kind::Provider, Location::Port(port)) => Ok(Some((*port, "the request".into()))),
            (Kind::Provider, Location::Search) => self.attachments.find(&spec.name),
            (kind, Location::Port(_)) => {
                Err(Error::Invalid(format!("only a provider can be attached to, not a {kind} plugin")))
            }
            _ => Ok(None),
        }
    }

    fn built_in(&self) -> Found {
        let version = env!("CARGO_PKG_VERSION").parse().ok();
        Found { version, path: self.builtin_server.clone(), ..pathless(BUILT_IN, Via::BuiltIn) }
    }

    pub(super) fn working_dir(&self, spec: &PluginSpec) -> PathBuf {
        spec.working_dir.as_ref().map_or_else(|| self.working_dir.clone(), |folder| self.discovery.absolute(folder))
    }

    /// Pulumi's two ways to give one. An empty passphrase counts as given.
    pub(super) fn passphrase(&self, secrets: &Secrets) -> Result<Option<Vec<u8>>> {
        let read = |file| {
            let path = self.discovery.absolute(Path::new(file));
            let action = || format!("read {}, which PULUMI_CONFIG_PASSPHRASE_FILE names", path.display());
            std::fs::read(&path).map(|bytes| bytes.trim_ascii().to_vec()).map_err(|error| Error::io(action(), &error))
        };
        let passphrase = match self.environment.raw("PULUMI_CONFIG_PASSPHRASE") {
            Some(given) => Some(given.as_bytes().to_vec()),
            None => self.environment.get("PULUMI_CONFIG_PASSPHRASE_FILE").map(read).transpose()?,
        };
        // Plugins inherit it, and may print their environment.
        Ok(passphrase.inspect(|passphrase| secrets.learn_text(&String::from_utf8_lossy(passphrase))))
    }
}

fn pathless(name: &str, via: Via) -> Found {
    Found { kind: Kind::Provider, name: name.into(), version: None, path: None, via }
}

/// What the supervisor will run, should the loader decide on a new plugin.
pub(super) fn prepare(core: &Arc<Core>, run: &Run, spec: PluginSpec, config: Map) -> Launch {
    let (host, run) = (Host { core: core.clone(), owner: false }, Run::lend(run.gate()));
    Box::new(move |startup| {
        let launched = launch(&host.core, startup, &spec, &config)?;
        if let Some(vet) = &host.core.catalog.vet {
            let verdict = contain(|| Ok(vet(&launched.info, &host, &run)))
                .unwrap_or_else(|_| Err("the load callback panicked".into()));
            verdict.map_err(|reason| Error::Refused { plugin: spec.name.clone(), reason })?;
        }
        Ok(launched)
    })
}

fn launch(core: &Core, startup: &mut Startup<'_>, spec: &PluginSpec, config: &Map) -> Result<Launched> {
    let (catalog, engine_address) = (&core.catalog, core.engine.address());
    let (found, working_dir) = (catalog.locate(spec)?, catalog.working_dir(spec));
    catalog.discovery.warning(&found).into_iter().for_each(|warning| startup.warn(warning));

    let launcher = Launcher { spec, engine_address };
    let (service, reported) = if let Some((port, setting)) = catalog.attachment(spec)? {
        launcher.attach(startup, port, &setting)?
    } else if let Some(path) = &found.path {
        if !working_dir.is_dir() {
            return Err(startup.failure(format!("its working folder {} does not exist", working_dir.display())));
        }
        let mut command = catalog.environment.command(path);
        command.current_dir(&working_dir).env("PWD", &working_dir);
        if found.via == Via::BuiltIn {
            command.args(["serve", &found.name]);
        }
        launcher.start(startup, command, config)?
    } else {
        let provider = catalog
            .registered
            .get(&found.name)
            .map_or_else(|| Box::new(Fs::in_folder(working_dir)) as _, |make| make());
        let handshake = Handshake { engine_address: engine_address.into(), plugin_dir: None };
        pulumi::greet(startup, Adapter::local(provider), &handshake, || Ok(()))?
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
