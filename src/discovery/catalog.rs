//! Decides which plugin a spec means: one that is already running, registered, installed or built in.

use std::cmp::Reverse;
use std::path::PathBuf;

use super::cli_config::CliConfig;
use super::layout::executables_in;
use super::layout::pulumi::is_bundled;
use super::layout::terraform::address_matches;
use super::registered::find_stand_in;
use super::{Attachments, Discovery, Found, Kind, Location, PluginSpec, Reattachment, Selection, Via};
use crate::error::{Error, Result};
use crate::process::Environment;

/// Every source of plugins that a host has, and the settings that they run with.
pub(crate) struct Catalog {
    pub(crate) environment: Environment,
    pub(crate) discovery: Discovery,
    pub(crate) attachments: Attachments,
    /// The plugins that the embedder has registered to run in this process.
    pub(crate) registered: Vec<(Kind, String)>,
    /// If the host has a mock, the providers that its recording has calls to.
    pub(crate) mocked: Option<Vec<Found>>,
    pub(crate) builtin_provisioners: &'static [&'static str],
    /// The executable that serves the built-in `fs` provider, if that is not to run in this process.
    pub(crate) builtin_server: Option<PathBuf>,
    /// Where plugins run, unless a spec says otherwise.
    pub(crate) working_dir: PathBuf,
}

impl Catalog {
    /// Returns the plugin that a spec means, without starting it.
    pub(crate) fn locate(&self, spec: &PluginSpec) -> Result<Found> {
        let mut result = self.choose(spec);
        if let Err(Error::NotFound { suggestion, installable, .. }) = &mut result
            && spec.kind.is_provider()
            && spec.location == Location::Search
        {
            if !self.is_listed(spec) {
                *suggestion = similar_provider(spec, &self.installed_for(spec));
            }
            if !is_bundled(spec.kind, &spec.name) {
                let version = spec.version.clone().or(spec.preferred_version.clone());
                *installable = Some(PluginSpec { version, ..spec.clone() }.to_string());
            }
        }
        result
    }

    /// Whether a project or a lock file lists the plugin, which shows that its name is no mistake.
    fn is_listed(&self, spec: &PluginSpec) -> bool {
        if spec.kind == Kind::TerraformProvider {
            matches!(Selection::read(&self.working_dir(spec), &spec.name), Ok(Some(_)))
        } else {
            spec.local.iter().any(|listed| listed.satisfies(spec))
        }
    }

    fn installed_for(&self, spec: &PluginSpec) -> Vec<Found> {
        self.discovery.installed(&spec.plugin_dirs, &self.working_dir(spec))
    }

    fn choose(&self, spec: &PluginSpec) -> Result<Found> {
        if let Some(stand_in) = self.stand_in(spec.kind, &spec.name)? {
            return Ok(stand_in);
        }
        if let Some(mocked) = &self.mocked
            && spec.kind.is_provider()
        {
            return self.find_mocked(mocked, spec);
        }
        if spec.version.is_none() && spec.preferred_version.is_some() {
            let exact = PluginSpec { version: spec.preferred_version.clone(), ..spec.clone() };
            if let Ok(found) = self.choose(&exact) {
                return Ok(found);
            }
        }
        if let Some((port, _)) = self.attachment(spec)? {
            return Ok(Found::without_path(spec.kind, &spec.name, Via::Attached(port)));
        }
        if let Some(running) = self.reattachment(spec)? {
            return Ok(Found::without_path(spec.kind, &spec.name, Via::Reattached(running.address().into())));
        }
        if spec.location != Location::Search {
            // The path of a directory does not show which provider is in it.
            let found = self.discovery.find(spec)?;
            return Ok(self.stand_in(found.kind, &found.name)?.unwrap_or(found));
        }
        if spec.kind == Kind::TerraformProvider {
            let installed = self.discovery.find_terraform_provider(spec, &self.working_dir(spec));
            return self.dev_override(spec, installed.as_ref().ok()).unwrap_or(installed);
        }
        let is_wanted = |found: &Found| found.kind == spec.kind && found.name == spec.name;
        if let Some(registered) = self.registered().find(is_wanted) {
            return Ok(registered);
        }
        if let Some(found) = self.discovery.find_in_project(spec)? {
            return Ok(found);
        }
        let installed = self.find_installed(spec);
        let Some(built_in) = self.built_in().find(is_wanted) else { return installed };
        match installed {
            Ok(installed) if may_replace_built_in(&installed) => Ok(installed),
            _ => Ok(built_in),
        }
    }

    /// Returns a provider that is registered, or that the mock answers for. A test must never reach any other.
    fn find_mocked(&self, mocked: &[Found], spec: &PluginSpec) -> Result<Found> {
        let find = |kind: Kind, name: &str| {
            let providers = self.registered().chain(mocked.iter().cloned());
            let matching = providers.filter(|found| found.kind == kind && address_matches(&found.name, name));
            // The recording of an upgrade has several versions. As on disk, the wanted one is taken, or else the highest.
            let wanted = spec.version.as_ref().or(spec.preferred_version.as_ref());
            matching.min_by_key(|found| {
                (found.via == Via::Mocked, found.version.as_ref() != wanted, Reverse(found.version.clone()))
            })
        };
        // The path of a directory does not show which provider is in it.
        let by_contents = || self.discovery.find(spec).ok().and_then(|found| find(found.kind, &found.name));
        find(spec.kind, &spec.name).or_else(by_contents).ok_or_else(|| {
            let names = Vec::from_iter(mocked.iter().map(|found| PluginSpec::new(found.kind, &found.name).to_string()));
            Error::Invalid(format!(
                "providers are mocked, and the recording has no call to {spec}, only to {}",
                names.join(", ")
            ))
        })
    }

    /// Looks in the directory that `dev_overrides` gives for a Terraform provider. Returns `None` if there is none, or
    /// if the `installed` provider was asked for expressly: by its version, as a record does, or by a plugin directory.
    fn dev_override(&self, spec: &PluginSpec, installed: Option<&Found>) -> Option<Result<Found>> {
        if installed.is_some_and(|found| spec.version.is_some() || matches!(found.via, Via::PluginDir(_))) {
            return None;
        }
        // As in Terraform, a configuration that cannot be read does not keep a provider from running.
        let config = CliConfig::read(&self.environment, &self.working_dir).ok()?;
        // A loose executable has no namespace, so the spec's name says more.
        let name = match installed {
            Some(found) if found.name.contains('/') => &found.name,
            _ => &spec.name,
        };
        let directory = self.working_dir.join(config.dev_override(name)?);
        let mut built = executables_in(&directory, &Via::DevOverride).into_iter();
        let found = built.find(|found| found.kind == spec.kind && found.name.eq_ignore_ascii_case(spec.bare_name()));
        let missing = || {
            let reason = format!("{directory:?}, which dev_overrides gives for it, has no such executable");
            Error::Start { plugin: spec.to_string(), reason, output: Vec::new() }
        };
        Some(found.ok_or_else(missing))
    }

    /// Returns the registered provider that takes the place of a Terraform provider, if there is one.
    ///
    /// It wins over a path and over `TF_REATTACH_PROVIDERS`, so that a test can never reach the real provider.
    fn stand_in(&self, kind: Kind, name: &str) -> Result<Option<Found>> {
        if kind == Kind::TerraformProvider { find_stand_in(&self.registered, name) } else { Ok(None) }
    }

    /// Searches the disk. A "not found" error also names the built-in plugins of the same kind.
    fn find_installed(&self, spec: &PluginSpec) -> Result<Found> {
        let mut error = match self.discovery.find(spec) {
            Ok(found) => return Ok(found),
            Err(error) => error,
        };
        if let Some(found) = self.discovery.find_in_node_modules(spec, &self.working_dir(spec)) {
            return Ok(found);
        }
        let names: Vec<_> = self.built_in().filter(|found| found.kind == spec.kind).map(|found| found.name).collect();
        if let Error::NotFound { searched, .. } = &mut error
            && !names.is_empty()
        {
            searched.push(format!("what is built in, which is {}", names.join(", ")));
        }
        Err(error)
    }

    /// Lists every plugin that is registered, installed or built in, in the order of the search.
    pub(crate) fn installed(&self) -> Vec<Found> {
        self.registered().chain(self.discovery.installed(&[], &self.working_dir)).chain(self.built_in()).collect()
    }

    fn registered(&self) -> impl Iterator<Item = Found> {
        self.registered.iter().map(|(kind, name)| Found::without_path(*kind, name, Via::Registered))
    }

    fn built_in(&self) -> impl Iterator<Item = Found> {
        let built_in = |kind, name: &str| Found {
            version: env!("CARGO_PKG_VERSION").parse().ok(),
            ..Found::without_path(kind, name, Via::BuiltIn)
        };
        let fs = Found { path: self.builtin_server.clone(), ..built_in(Kind::Provider, "fs") };
        let provisioners = self.builtin_provisioners.iter().map(move |name| built_in(Kind::Provisioner, name));
        [fs].into_iter().chain(provisioners)
    }

    /// If the spec means a Pulumi provider that is already running, returns its port and a description of the setting
    /// that says so.
    pub(crate) fn attachment(&self, spec: &PluginSpec) -> Result<Option<(u16, String)>> {
        match (spec.kind, &spec.location) {
            (Kind::Provider, Location::Port(port)) => Ok(Some((*port, "the request".into()))),
            (Kind::Provider, Location::Search) => self.attachments.find(&spec.name),
            (kind, Location::Port(_)) => {
                Err(Error::Invalid(format!("only a provider can be attached to, not a {kind} plugin")))
            }
            _ => Ok(None),
        }
    }

    /// If the spec means a Terraform provider that is already running, returns how to reach it.
    pub(crate) fn reattachment(&self, spec: &PluginSpec) -> Result<Option<Reattachment>> {
        match (spec.kind, &spec.location) {
            (Kind::TerraformProvider, Location::Search) => Reattachment::find(&self.environment, &spec.name),
            _ => Ok(None),
        }
    }

    /// Returns the absolute path of the directory in which the plugin is to run.
    pub(crate) fn working_dir(&self, spec: &PluginSpec) -> PathBuf {
        match &spec.working_dir {
            Some(directory) => self.discovery.absolute(directory),
            None => self.working_dir.clone(),
        }
    }
}

/// Whether an installed plugin wins over a built-in one of the same name.
///
/// A provisioner does so only from a plugin directory. Terraform's own `local-exec` leaves processes behind, so a copy
/// that merely happens to be installed must not replace ours.
fn may_replace_built_in(installed: &Found) -> bool {
    installed.kind != Kind::Provisioner || matches!(installed.via, Via::PluginDir(_))
}

/// Returns the spec of an installed provider that was probably meant: one of the same name in the other ecosystem, or
/// one whose name is a single typing mistake away.
fn similar_provider(spec: &PluginSpec, installed: &[Found]) -> Option<String> {
    let wanted = spec.bare_name();
    let mut similar = Vec::new();
    for found in installed.iter().filter(|found| found.kind.is_provider()) {
        let other = PluginSpec::new(found.kind, found.name.rsplit('/').next().unwrap_or_default());
        let is_same_kind = other.kind == spec.kind;
        let distance = strsim::osa_distance(wanted, &other.name);
        if is_same_kind && distance == 0 {
            // Only the version or the namespace is wrong, and the list of places says which there are.
            return None;
        }
        // Short names such as `tls` and `tfe` are all close to each other.
        if distance == 0 || (distance == 1 && wanted.len() > 4) {
            similar.push((distance, !is_same_kind, other.to_string()));
        }
    }
    similar.into_iter().min().map(|(_, _, spec)| spec)
}
