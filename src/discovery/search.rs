//! Finds plugins on disk: where their project says, in the given folders, on `PATH`, beside our executable, then
//! where Pulumi or Terraform keeps its own.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use super::folder::{describe_miss, executable_name, found, given, loose, pick, startable, versioned};

use super::terraform_layout;
use super::{Found, Kind, Location, PluginSpec, Via};
use crate::error::{Error, Result};
use crate::process::{Environment, is_executable};

pub(crate) struct Discovery {
    /// Where relative paths start.
    base: PathBuf,
    plugin_dirs: Vec<PathBuf>,
    search_path: Vec<PathBuf>,
    /// Pulumi's plugins are not to be taken from `PATH`.
    ignore_ambient: bool,
    beside_host: Option<PathBuf>,
    cache: Option<PathBuf>,
    terraform_dir: Option<PathBuf>,
    provider_folders: Vec<PathBuf>,
    /// A requested version is the least that will do, not the only one.
    at_least: bool,
}

impl Discovery {
    pub(crate) fn new(environment: &Environment, base: &Path, plugin_dirs: &[PathBuf]) -> Discovery {
        // As in Go, a relative entry is skipped: it would run whatever the current folder happens to hold.
        let search_path =
            std::env::split_paths(environment.get("PATH").unwrap_or_default()).filter(|dir| dir.is_absolute());
        let own_path = std::env::current_exe().and_then(fs::canonicalize).ok();
        Discovery {
            base: base.into(),
            plugin_dirs: plugin_dirs.to_vec(),
            search_path: search_path.collect(),
            ignore_ambient: environment.is_true("PULUMI_IGNORE_AMBIENT_PLUGINS"),
            terraform_dir: environment.get("HOME").map(|home| base.join(home).join(".terraform.d/plugins")),
            provider_folders: terraform_layout::provider_folders(environment),
            beside_host: own_path.and_then(|path| Some(path.parent()?.into())),
            cache: environment.pulumi_home().map(|home| base.join(home).join("plugins")),
            at_least: environment.get("PULUMI_ENABLE_LEGACY_PLUGIN_SEARCH").is_some(),
        }
    }

    pub(crate) fn absolute(&self, path: &Path) -> PathBuf {
        self.base.join(path).components().collect()
    }

    /// The folders to look in, first to last.
    fn places(&self, more_dirs: &[PathBuf]) -> Vec<(PathBuf, Via)> {
        let given = self.plugin_dirs.iter().chain(more_dirs).map(|dir| self.absolute(dir));
        let mut places: Vec<_> = given.map(|dir| (dir.clone(), Via::PluginDir(dir))).collect();
        places.extend(self.search_path.iter().map(|dir| (dir.clone(), Via::SearchPath)));
        places.extend(self.beside_host.clone().map(|dir| (dir, Via::BesideHost)));
        places.extend(self.cache.clone().map(|dir| (dir, Via::Cache)));
        let terraforms =
            self.terraform_dir.iter().flat_map(|dir| [dir.clone(), dir.join(terraform_layout::platform())]);
        places.extend(terraforms.map(|dir| (dir, Via::TerraformDir)));
        places
    }

    /// Our executable may well be in a folder of ambient plugins, so ignoring those leaves only Pulumi's own there.
    fn admits(&self, via: &Via, kind: Kind, name: &str) -> bool {
        match via {
            _ if kind == Kind::TerraformProvider => false,
            _ if kind == Kind::Provisioner => *via != Via::Cache,
            Via::SearchPath => !self.ignore_ambient,
            Via::BesideHost => !self.ignore_ambient || is_bundled(kind, name),
            other => *other != Via::TerraformDir,
        }
    }

    /// The plugin that the spec's project has a folder for. If it is not there, no other will do.
    pub(crate) fn listed(&self, spec: &PluginSpec) -> Option<Result<Found>> {
        let listed = spec.local.iter().filter(|_| spec.location == Location::Search).find(|each| {
            let differs = each.version.as_ref().zip(spec.version.as_ref()).is_some_and(|(has, wanted)| has != wanted);
            (each.kind, &each.name) == (spec.kind, &spec.name) && !differs
        })?;
        let path = startable(&listed.folder, spec.kind, &spec.name).unwrap_or_else(|| listed.folder.clone());
        let (name, version) = (spec.name.clone(), listed.version.clone());
        Some(given(spec, &path).map(|found| Found { name, version, via: Via::Project, ..found }))
    }

    pub(crate) fn find(&self, spec: &PluginSpec) -> Result<Found> {
        match &spec.location {
            Location::Command(program, _) if spec.kind != Kind::Provisioner => {
                return Err(Error::Invalid(format!(
                    "{} can be given as a command only for a provisioner",
                    program.display()
                )));
            }
            Location::Command(program, _) if program.components().count() == 1 => {
                let mut on_path = self.search_path.iter().map(|folder| folder.join(program));
                let path = on_path.find(|path| is_executable(path));
                let absent = || Error::NotFound {
                    plugin: format!("the program {}", program.display()),
                    searched: vec!["PATH".into()],
                };
                return Ok(found(spec.kind, &spec.name, None, path.ok_or_else(absent)?, &Via::Given));
            }
            Location::Path(path) | Location::Command(path, _) => return given(spec, &self.absolute(path)),
            _ => {}
        }
        let (file_name, mut searched) = (executable_name(spec.kind, &spec.name), Vec::new());
        for (folder, via) in self.places(&spec.plugin_dirs) {
            if !self.admits(&via, spec.kind, &spec.name) {
                continue;
            }
            let path = Some(folder.join(&file_name)).filter(|path| via != Via::Cache && is_executable(path));
            let loose = path.map(|path| found(spec.kind, &spec.name, None, path, &via));
            let mut versioned =
                if spec.kind == Kind::Provisioner { self::loose(&folder, &via) } else { versioned(&folder, &via) };
            versioned.retain(|each| each.kind == spec.kind && each.name == spec.name);
            let picked = pick(&versioned, spec.version.as_ref(), self.at_least);
            match if spec.version.is_some() { picked.or(loose) } else { loose.or(picked) } {
                Some(found) => return Ok(found),
                None => searched.push(describe_miss(&folder, &via, &file_name, &versioned)),
            }
        }
        if !self.admits(&Via::SearchPath, spec.kind, &spec.name) {
            searched.push("not PATH, because PULUMI_IGNORE_AMBIENT_PLUGINS is set".into());
        }
        Err(Error::NotFound { plugin: format!("the {} {spec} ({file_name})", spec.kind), searched })
    }

    /// The launcher of Node's dynamic provider also comes with the SDK.
    pub(crate) fn in_node_modules(&self, spec: &PluginSpec, working_dir: &Path) -> Option<Found> {
        let wanted =
            (spec.kind, spec.name.as_str(), &spec.location) == (Kind::Provider, "pulumi-nodejs", &Location::Search);
        working_dir.ancestors().filter(|_| wanted).map(|folder| folder.join("node_modules/@pulumi/pulumi")).find_map(
            |sdk| {
                let path = startable(&sdk, spec.kind, &spec.name)?;
                Some(found(spec.kind, &spec.name, None, path, &Via::PluginDir(sdk)))
            },
        )
    }

    /// Everything that is installed, in the order of the search.
    pub(crate) fn all(&self, working_dir: &Path) -> Vec<Found> {
        let mut all: Vec<Found> = Vec::new();
        for (folder, via) in self.places(&[]) {
            let loose = if via == Via::Cache { Vec::new() } else { loose(&folder, &via) };
            for each in loose.into_iter().chain(versioned(&folder, &via)) {
                if self.admits(&via, each.kind, &each.name) && !all.iter().any(|earlier| earlier.path == each.path) {
                    all.push(each);
                }
            }
        }
        for (folder, via) in self.terraform_places(&[], working_dir) {
            for each in terraform_providers(&folder, None, &via) {
                all.extend(all.iter().all(|earlier| earlier.path != each.path).then_some(each));
            }
        }
        all
    }

    /// A plugin from `PATH` may be stale, unless it is simply the one that came with us.
    pub(crate) fn warning(&self, found: &Found) -> Option<String> {
        let path = found.path.as_ref().filter(|_| found.via == Via::SearchPath && !found.kind.is_terraforms())?;
        let twin = self.beside_host.as_ref().and_then(|folder| folder.join(path.file_name()?).canonicalize().ok());
        let ours = is_bundled(found.kind, &found.name) && twin.is_some() && twin == path.canonicalize().ok();
        (!ours).then(|| format!("using {} from PATH, whatever its version", path.display()))
    }
}

/// The plugins that Pulumi ships beside its own executable.
fn is_bundled(kind: Kind, name: &str) -> bool {
    match kind {
        Kind::Provider => matches!(name, "pulumi-nodejs" | "pulumi-python"),
        Kind::Language => matches!(name, "nodejs" | "python" | "go" | "dotnet" | "yaml" | "java"),
        Kind::Analyzer => matches!(name, "policy" | "policy-python"),
        Kind::Provisioner | Kind::TerraformProvider => false,
    }
}

impl Discovery {
    fn terraform_places(&self, more_dirs: &[PathBuf], working_dir: &Path) -> Vec<(PathBuf, Via)> {
        let (given, rest) =
            self.places(more_dirs).into_iter().partition::<Vec<_>, _>(|(_, via)| matches!(via, Via::PluginDir(_)));
        let own = self.provider_folders.iter().map(|folder| (working_dir.join(folder), Via::TerraformDir));
        given.into_iter().chain(own).chain(rest.into_iter().filter(|(_, via)| *via == Via::SearchPath)).collect()
    }

    /// Every place is searched, because two namespaces that have the name are two different providers.
    pub(crate) fn find_terraform_provider(&self, spec: &PluginSpec, working_dir: &Path) -> Result<Found> {
        let places = self.terraform_places(&spec.plugin_dirs, working_dir);
        let offers: Vec<_> =
            places.iter().map(|(folder, via)| terraform_providers(folder, Some(&spec.name), via)).collect();
        let addresses: BTreeSet<_> =
            offers.iter().flatten().filter_map(|each| Some(format!("tf:{}", each.name.split_once('/')?.1))).collect();
        if addresses.len() > 1 {
            return Err(Error::Invalid(format!(
                "{spec} could be {}; say which",
                Vec::from_iter(addresses).join(" or ")
            )));
        }
        let pick = |offered: &Vec<Found>| {
            let (bare, picked) = (
                offered.iter().find(|each| each.version.is_none()).cloned(),
                pick(offered, spec.version.as_ref(), false),
            );
            if spec.version.is_some() { picked.or(bare) } else { bare.or(picked) }
        };
        let file_name = executable_name(spec.kind, spec.name.rsplit('/').next().unwrap_or_default());
        offers.iter().find_map(pick).ok_or_else(|| {
            let searched = places
                .iter()
                .zip(&offers)
                .map(|((folder, via), offered)| describe_miss(folder, via, &file_name, offered));
            Error::NotFound { plugin: format!("the provider {spec} ({file_name})"), searched: searched.collect() }
        })
    }
}

fn terraform_providers(folder: &Path, name: Option<&str>, via: &Via) -> Vec<Found> {
    let mut all = loose(folder, via);
    all.retain(|each| {
        each.kind == Kind::TerraformProvider && name.is_none_or(|name| terraform_layout::is_named(&each.name, name))
    });
    all.extend((*via != Via::SearchPath).then(|| terraform_layout::laid_out(folder, name, via)).into_iter().flatten());
    all
}
