//! Finds plugins on disk.
//!
//! The order is: the plugin directories, `PATH`, the directory of the host's own executable, and then where Pulumi or
//! Terraform keeps its plugins. Terraform providers have an order of their own, in [`terraform`]. A plugin whose path
//! is known needs no search, and is in [`given`].

mod given;
mod terraform;

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use semver::Version;

use super::layout::pulumi::{entry_point, is_bundled, versioned_plugins_in};
use super::layout::{self, executables_in};
use super::{Found, Kind, Location, PluginSpec, Via};
use crate::error::{Error, Result};
use crate::process::{Environment, is_executable};

/// The directories to search, and the settings that affect the search.
pub(crate) struct Discovery {
    /// The directory that relative paths start from.
    base: PathBuf,
    plugin_dirs: Vec<PathBuf>,
    /// The absolute entries of `PATH`.
    search_path: Vec<PathBuf>,
    /// Whether `PULUMI_IGNORE_AMBIENT_PLUGINS` forbids taking Pulumi's plugins from `PATH`.
    ignore_ambient: bool,
    /// The directory of the host's own executable.
    executable_dir: Option<PathBuf>,
    pulumi_cache: Option<PathBuf>,
    /// `~/.terraform.d/plugins`, which is searched for provisioners.
    provisioner_dir: Option<PathBuf>,
    terraform_provider_dirs: Vec<PathBuf>,
    /// How versions are matched, for everything but Terraform providers.
    version_match: VersionMatch,
}

/// Which installed versions satisfy a requested one.
#[derive(Clone, Copy, PartialEq, Eq)]
enum VersionMatch {
    Exact,
    /// That version or a later one. `PULUMI_ENABLE_LEGACY_PLUGIN_SEARCH` asks for this.
    AtLeast,
}

/// A directory to search.
struct Place {
    directory: PathBuf,
    /// Why it is searched.
    via: Via,
}

impl Discovery {
    pub(crate) fn new(environment: &Environment, base: &Path, plugin_dirs: &[PathBuf]) -> Discovery {
        // As in Go, a relative entry is skipped: it would run whatever the current directory happens to hold.
        let search_path =
            std::env::split_paths(environment.get("PATH").unwrap_or_default()).filter(|dir| dir.is_absolute());
        let executable = std::env::current_exe().and_then(fs::canonicalize).ok();
        Discovery {
            base: base.into(),
            plugin_dirs: plugin_dirs.to_vec(),
            search_path: search_path.collect(),
            ignore_ambient: environment.is_true("PULUMI_IGNORE_AMBIENT_PLUGINS"),
            executable_dir: executable.as_deref().and_then(Path::parent).map(PathBuf::from),
            pulumi_cache: environment.pulumi_home().map(|home| base.join(home).join("plugins")),
            provisioner_dir: environment.get("HOME").map(|home| base.join(home).join(".terraform.d/plugins")),
            terraform_provider_dirs: layout::terraform::provider_dirs(environment),
            version_match: match environment.get("PULUMI_ENABLE_LEGACY_PLUGIN_SEARCH") {
                Some(_) => VersionMatch::AtLeast,
                None => VersionMatch::Exact,
            },
        }
    }

    /// Resolves a path against the directory that was current when the host was built.
    pub(crate) fn absolute(&self, path: &Path) -> PathBuf {
        self.base.join(path).components().collect()
    }

    /// Finds the plugin at the spec's location, or else searches for it.
    pub(super) fn find(&self, spec: &PluginSpec) -> Result<Found> {
        match &spec.location {
            Location::Path(path) => given::find_at_path(spec, &self.absolute(path)),
            Location::Command(program, _) => self.find_command(spec, program),
            Location::Search | Location::Port(_) => self.search(spec),
        }
    }

    /// Searches each place in order, and returns the first match.
    fn search(&self, spec: &PluginSpec) -> Result<Found> {
        let file_name = spec.kind.executable_name(&spec.name);
        let mut searched = Vec::new();
        for place in self.places(&spec.plugin_dirs) {
            let Place { directory, via } = &place;
            if !self.may_come_from(via, spec.kind, &spec.name) {
                continue;
            }
            let path = directory.join(&file_name);
            let mut unversioned = None;
            if *via != Via::Cache && is_executable(&path) {
                unversioned = Some(Found::on_disk(spec.kind, &spec.name, None, path, via));
            }
            let mut candidates = match spec.kind {
                // A provisioner's version is in the name of its executable.
                Kind::Provisioner => executables_in(directory, via),
                _ => versioned_plugins_in(directory, via),
            };
            candidates.retain(|each| each.kind == spec.kind && each.name == spec.name);
            match choose_version(unversioned, &candidates, spec.version.as_ref(), self.version_match) {
                Some(found) => return Ok(found),
                None => searched.push(place.describe_miss(&file_name, &candidates)),
            }
        }
        if !self.may_come_from(&Via::SearchPath, spec.kind, &spec.name) {
            searched.push("not PATH, because PULUMI_IGNORE_AMBIENT_PLUGINS is set".into());
        }
        Err(Error::not_found(format!("the {} {spec} ({file_name})", spec.kind), searched))
    }

    /// Looks in `node_modules` for the launcher of Node's dynamic provider, which also comes with the Pulumi SDK.
    /// Returns `None` for any other plugin.
    pub(super) fn find_in_node_modules(&self, spec: &PluginSpec, working_dir: &Path) -> Option<Found> {
        if spec.kind != Kind::Provider || spec.name != "pulumi-nodejs" || spec.location != Location::Search {
            return None;
        }
        for directory in working_dir.ancestors() {
            let sdk = directory.join("node_modules/@pulumi/pulumi");
            if let Some(path) = entry_point(&sdk, spec.kind, &spec.name) {
                return Some(Found::on_disk(spec.kind, &spec.name, None, path, &Via::PluginDir(sdk)));
            }
        }
        None
    }

    /// Lists every installed plugin once, in the order of the search.
    pub(super) fn installed(&self, extra_dirs: &[PathBuf], working_dir: &Path) -> Vec<Found> {
        let mut candidates = Vec::new();
        for Place { directory, via } in self.places(extra_dirs) {
            if via != Via::Cache {
                candidates.extend(executables_in(&directory, &via));
            }
            candidates.extend(versioned_plugins_in(&directory, &via));
        }
        candidates.retain(|each| self.may_come_from(&each.via, each.kind, &each.name));
        candidates.extend(self.installed_terraform_providers(extra_dirs, working_dir));

        let mut seen = HashSet::new();
        candidates.retain(|each| seen.insert(each.path.clone()));
        candidates
    }

    /// Returns a warning for a Pulumi plugin that was taken from `PATH`, since it may be out of date. There is none
    /// for a bundled plugin that is also beside the host's executable. A development build gets one too.
    pub(crate) fn warning(&self, found: &Found) -> Option<String> {
        if found.via == Via::DevOverride {
            return Some(format!("using {}, because of dev_overrides", found.path.as_ref()?.display()));
        }
        if found.via != Via::SearchPath || found.kind.is_terraform() {
            return None;
        }
        let path = found.path.as_ref()?;
        if is_bundled(found.kind, &found.name) && self.is_beside_host(path) {
            return None;
        }
        Some(format!("using {} from PATH, whatever its version", path.display()))
    }

    /// Whether the host's own directory has this same file under the same name, once links are resolved.
    fn is_beside_host(&self, path: &Path) -> bool {
        let Some(directory) = &self.executable_dir else { return false };
        let Some(name) = path.file_name() else { return false };
        match (directory.join(name).canonicalize(), path.canonicalize()) {
            (Ok(beside_host), Ok(found)) => beside_host == found,
            _ => false,
        }
    }

    /// Returns the places to search for anything but a Terraform provider, in order.
    fn places(&self, extra_dirs: &[PathBuf]) -> Vec<Place> {
        let mut places = self.plugin_dir_places(extra_dirs);
        places.extend(self.search_path_places());
        if let Some(directory) = &self.executable_dir {
            places.push(Place { directory: directory.clone(), via: Via::BesideHost });
        }
        if let Some(directory) = &self.pulumi_cache {
            places.push(Place { directory: directory.clone(), via: Via::Cache });
        }
        if let Some(directory) = &self.provisioner_dir {
            places.push(Place { directory: directory.clone(), via: Via::TerraformDir });
            places.push(Place { directory: directory.join(layout::terraform::platform()), via: Via::TerraformDir });
        }
        places
    }

    /// Returns the host's plugin directories, and then a spec's `extra_dirs`.
    fn plugin_dir_places(&self, extra_dirs: &[PathBuf]) -> Vec<Place> {
        let directories = self.plugin_dirs.iter().chain(extra_dirs).map(|directory| self.absolute(directory));
        directories.map(|directory| Place { directory: directory.clone(), via: Via::PluginDir(directory) }).collect()
    }

    fn search_path_places(&self) -> impl Iterator<Item = Place> {
        self.search_path.iter().map(|directory| Place { directory: directory.clone(), via: Via::SearchPath })
    }

    /// Whether this plugin may be taken from one of the [`places`](Self::places).
    fn may_come_from(&self, via: &Via, kind: Kind, name: &str) -> bool {
        match (kind, via) {
            (Kind::TerraformProvider, _) => false,
            (Kind::Provisioner, _) => *via != Via::Cache,
            (_, Via::SearchPath) => !self.ignore_ambient,
            // The host's own directory may well be on `PATH`. So if the plugins on `PATH` are ignored, only the bundled
            // ones are taken from that directory.
            (_, Via::BesideHost) => !self.ignore_ambient || is_bundled(kind, name),
            (_, Via::TerraformDir) => false,
            _ => true,
        }
    }
}

impl Place {
    /// Describes this place for a "not found" error. `candidates` are the other versions of the plugin that it holds.
    fn describe_miss(&self, file_name: &str, candidates: &[Found]) -> String {
        let role = match self.via {
            Via::PluginDir(_) => "a plugin directory",
            Via::SearchPath => "on PATH",
            Via::BesideHost => "beside this executable",
            Via::TerraformDir => "Terraform's plugin directory",
            _ => "Pulumi's plugin cache",
        };
        let versions: Vec<_> =
            candidates.iter().filter_map(|each| each.version.as_ref()).map(Version::to_string).collect();
        let note = if !versions.is_empty() {
            format!("; it has only {}", versions.join(", "))
        } else if self.via != Via::Cache && self.directory.join(file_name).exists() {
            format!("; its {file_name} is not an executable file")
        } else if self.via != Via::SearchPath && !self.directory.is_dir() {
            "; there is no such directory".into()
        } else {
            String::new()
        };
        format!("{} ({role}{note})", self.directory.display())
    }
}

/// Chooses among the copies of one plugin in one place.
///
/// If a version is wanted, a copy with a matching version beats the unversioned executable. Otherwise the unversioned
/// executable wins. Among matching versions the highest wins, and any release beats any prerelease.
fn choose_version(
    unversioned: Option<Found>,
    candidates: &[Found],
    wanted: Option<&Version>,
    version_match: VersionMatch,
) -> Option<Found> {
    let is_match = |version: &Version| match (wanted, version_match) {
        (None, _) => true,
        (Some(wanted), VersionMatch::Exact) => version.cmp_precedence(wanted).is_eq(),
        (Some(wanted), VersionMatch::AtLeast) => version.cmp_precedence(wanted).is_ge(),
    };
    let best = candidates
        .iter()
        .filter_map(|found| Some((found.version.as_ref()?, found)))
        .filter(|(version, _)| is_match(version))
        .max_by_key(|(version, _)| (version.pre.is_empty(), *version))
        .map(|(_, found)| found.clone());
    if wanted.is_some() { best.or(unversioned) } else { unversioned.or(best) }
}
