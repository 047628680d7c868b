//! What one folder has to offer, and how to say that it lacks a plugin.

use std::path::{Path, PathBuf};

use semver::Version;

use super::manifest::manifest_in;
use super::{Found, Kind, PluginSpec, Via};
use crate::error::{Error, Result};
use crate::process::{entries, is_executable};

/// An exact match, or else the highest, where any release beats any prerelease.
pub(super) fn pick(versioned: &[Found], wanted: Option<&Version>, at_least: bool) -> Option<Found> {
    let fits = |version: &Version| {
        wanted
            .map(|wanted| version.cmp_precedence(wanted))
            .is_none_or(|order| order.is_eq() || (at_least && order.is_gt()))
    };
    let fitting =
        versioned.iter().filter_map(|found| Some((found.version.as_ref().filter(|version| fits(version))?, found)));
    fitting.max_by_key(|(version, _)| (version.pre.is_empty(), *version)).map(|(_, found)| found.clone())
}

pub(super) fn executable_name(kind: Kind, name: &str) -> String {
    format!("{}{name}", kind.prefix())
}

/// A plugin's executable in its own folder, or else the file that describes its source.
pub(super) fn startable(folder: &Path, kind: Kind, name: &str) -> Option<PathBuf> {
    Some(folder.join(executable_name(kind, name)))
        .filter(|path| is_executable(path))
        .or_else(|| manifest_in(folder, kind))
}

pub(super) fn found(kind: Kind, name: &str, version: Option<Version>, path: PathBuf, via: &Via) -> Found {
    Found { kind, name: name.into(), version, path: Some(path), via: via.clone() }
}

/// The executables directly in a folder.
pub(super) fn loose(folder: &Path, via: &Via) -> Vec<Found> {
    let plugin = |path: &PathBuf| {
        // `pulumi-language-python-exec` and its like are a language host's helpers.
        let (kind, name, version) = Kind::split(path.file_name()?.to_str()?)
            .filter(|(kind, name, _)| *kind != Kind::Language || !name.ends_with("-exec"))?;
        is_executable(path).then(|| found(kind, name, version, path.clone(), via))
    };
    entries(folder).iter().filter_map(plugin).collect()
}

/// The plugins in subfolders named `KIND-NAME-vVERSION`, in the places that may have that layout.
pub(super) fn versioned(folder: &Path, via: &Via) -> Vec<Found> {
    let plugin = |subfolder: &PathBuf| {
        let folder_name = subfolder.file_name()?.to_str()?;
        let (kind, name, version) = parse_folder_name(folder_name)?;
        let path = startable(subfolder, kind, name)?;
        let half_installed = folder.join(format!("{folder_name}.partial")).exists();
        (!half_installed).then(|| found(kind, name, Some(version), path, via))
    };
    let laid_out = matches!(via, Via::PluginDir(_) | Via::Cache);
    if laid_out { entries(folder).iter().filter_map(plugin).collect() } else { Vec::new() }
}

fn parse_folder_name(folder_name: &str) -> Option<(Kind, &str, Version)> {
    if folder_name.rsplit_once(".tmp").is_some_and(|(_, digits)| digits.parse::<u64>().is_ok()) {
        return None;
    }
    let (kind, rest) = Kind::ALL
        .iter()
        .find_map(|kind| Some((*kind, folder_name.strip_prefix(kind.prefix().strip_prefix("pulumi-")?)?)))?;
    rest.rmatch_indices("-v").find_map(|(at, _)| Some((kind, &rest[..at], rest[at + 2..].parse().ok()?)))
}

pub(super) fn describe_miss(folder: &Path, via: &Via, file_name: &str, versioned: &[Found]) -> String {
    let role = match via {
        Via::PluginDir(_) => "a plugin folder",
        Via::SearchPath => "on PATH",
        Via::BesideHost => "beside this executable",
        Via::TerraformDir => "Terraform's plugin folder",
        _ => "Pulumi's plugin cache",
    };
    let versions: Vec<_> = versioned.iter().filter_map(|each| Some(each.version.as_ref()?.to_string())).collect();
    let note = if !versions.is_empty() {
        format!("; it has only {}", versions.join(", "))
    } else if *via != Via::Cache && folder.join(file_name).exists() {
        format!("; its {file_name} is not an executable file")
    } else if !folder.is_dir() && *via != Via::SearchPath {
        "; there is no such folder".into()
    } else {
        String::new()
    };
    format!("{} ({role}{note})", folder.display())
}

/// An executable, or a folder that holds exactly one plugin or the source of one.
pub(super) fn given(spec: &PluginSpec, path: &Path) -> Result<Found> {
    let version = path.file_name().and_then(|name| Kind::split(name.to_str()?)?.2);
    let itself = |path: PathBuf| found(spec.kind, &spec.name, version.clone(), path, &Via::Given);
    if is_executable(path)
        || path.parent().and_then(|folder| manifest_in(folder, spec.kind)).is_some_and(|manifest| manifest == path)
    {
        return Ok(itself(path.into()));
    }
    let mut inside = loose(path, &Via::Given);
    inside.retain(|each| each.kind == spec.kind || (each.kind.is_provider() && spec.kind.is_provider()));
    if inside.is_empty() {
        inside.extend(manifest_in(path, spec.kind).map(itself));
    }
    let note = match (inside.as_slice(), path.is_dir(), path.exists()) {
        ([only], ..) => return Ok(only.clone()),
        ([_, _, ..], ..) => "it has several; name the executable".into(),
        (_, true, _) => {
            let source = match spec.kind {
                Kind::Provider => ", and no PulumiPlugin.yaml",
                Kind::Analyzer => ", and no PulumiPolicy.yaml",
                _ => "",
            };
            format!("it has no executable {}{source}", executable_name(spec.kind, "NAME"))
        }
        (.., true) => "it is not executable".into(),
        _ => "there is no such file".into(),
    };
    Err(Error::NotFound {
        plugin: format!("the {} {spec}", spec.kind),
        searched: vec![format!("{} ({note})", path.display())],
    })
}
