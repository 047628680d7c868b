//! Finds a plugin whose path is already known, from its spec or from its project.

use std::path::{Path, PathBuf};

use super::Discovery;
use crate::discovery::layout::pulumi::entry_point;
use crate::discovery::layout::{executables_in, file_name, manifest_in};
use crate::discovery::{Found, Kind, Location, PluginSpec, Via};
use crate::error::{Error, Result};
use crate::process::is_executable;

impl Discovery {
    /// Finds the plugin in the directory that its project lists for it. Returns `None` if the project lists none.
    ///
    /// If the project does list one and the plugin is not there, that is an error: no other copy will do.
    pub(in crate::discovery) fn find_in_project(&self, spec: &PluginSpec) -> Result<Option<Found>> {
        if spec.location != Location::Search {
            return Ok(None);
        }
        let Some(listed) = spec.local.iter().find(|listed| listed.satisfies(spec)) else { return Ok(None) };
        let path = entry_point(&listed.directory, spec.kind, &spec.name).unwrap_or_else(|| listed.directory.clone());
        let found = find_at_path(spec, &path)?;
        Ok(Some(Found { name: spec.name.clone(), version: listed.version.clone(), via: Via::Project, ..found }))
    }

    /// Finds the program of a [`Location::Command`]. A bare name is looked for on `PATH`.
    pub(super) fn find_command(&self, spec: &PluginSpec, program: &Path) -> Result<Found> {
        if spec.kind != Kind::Provisioner {
            let message = format!("{} can be given as a command only for a provisioner", program.display());
            return Err(Error::Invalid(message));
        }
        if program.components().count() != 1 {
            return find_at_path(spec, &self.absolute(program));
        }
        match self.search_path.iter().map(|directory| directory.join(program)).find(|path| is_executable(path)) {
            Some(path) => Ok(Found::on_disk(spec.kind, &spec.name, None, path, &Via::Given)),
            None => Err(Error::not_found(format!("the program {}", program.display()), vec!["PATH".into()])),
        }
    }
}

/// Finds the plugin at a path. The path may be an executable, a manifest or a directory. A directory has to hold
/// exactly one executable plugin, or else a manifest.
pub(super) fn find_at_path(spec: &PluginSpec, path: &Path) -> Result<Found> {
    let version = Kind::parse_file_name(file_name(path)).and_then(|(_, _, version)| version);
    let found_at = |path: PathBuf| Found::on_disk(spec.kind, &spec.name, version.clone(), path, &Via::Given);
    if is_executable(path) || is_manifest_for(path, spec.kind) {
        return Ok(found_at(path.into()));
    }
    let mut plugins = executables_in(path, &Via::Given);
    plugins.retain(|each| each.kind == spec.kind || (each.kind.is_provider() && spec.kind.is_provider()));
    if plugins.is_empty()
        && let Some(manifest) = manifest_in(path, spec.kind)
    {
        return Ok(found_at(manifest));
    }
    let reason = match plugins.as_slice() {
        [only] => return Ok(only.clone()),
        [] => why_no_plugin(path, spec.kind),
        _ => "it has several; name the executable".into(),
    };
    Err(Error::not_found(format!("the {} {spec}", spec.kind), vec![format!("{} ({reason})", path.display())]))
}

/// Whether `path` is the manifest that makes its directory a plugin of this kind.
fn is_manifest_for(path: &Path, kind: Kind) -> bool {
    path.parent().and_then(|directory| manifest_in(directory, kind)).is_some_and(|manifest| manifest == path)
}

/// Returns why a path holds no plugin of this kind, for a "not found" error.
fn why_no_plugin(path: &Path, kind: Kind) -> String {
    if path.is_dir() {
        let no_manifest = match kind {
            Kind::Provider => ", and no PulumiPlugin.yaml",
            Kind::Analyzer => ", and no PulumiPolicy.yaml",
            _ => "",
        };
        format!("it has no executable {}{no_manifest}", kind.executable_name("NAME"))
    } else if path.exists() {
        "it is not executable".into()
    } else {
        "there is no such file".into()
    }
}
