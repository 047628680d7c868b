//! Installs a Pulumi plugin as `pulumi plugin install` would.

mod source;

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use semver::Version;
use serde::Deserialize;
use source::{Plugin, Source};
use url::Url;

use super::destination::{Destination, LockKind, beside, unwritable};
use super::http::{Archive, Token, is_sha256};
use super::job::{Job, refusal};
use super::request::{Installed, Request, Wanted};
use super::unpack::Unpacker;
use crate::discovery::{PluginSpec, Via, entry_point, is_bundled, is_manifest, parse_version, versioned_plugins_in};
use crate::error::{Error, Result};
use crate::formats::hex;
use crate::pulumi::RequiredPlugin;

#[derive(Deserialize)]
struct LatestRelease {
    tag_name: String,
}

#[derive(Deserialize)]
struct Release {
    assets: Vec<Asset>,
}

#[derive(Deserialize)]
struct Asset {
    name: String,
    url: String,
}

pub(super) fn install(job: &Job<'_>) -> Result<Installed> {
    let request = job.request;
    let plugin = Plugin { kind: request.kind, name: &request.name };
    if is_bundled(plugin.kind, plugin.name) {
        return Err(refusal("it comes with Pulumi itself, and has no download of its own"));
    }
    if request.checksum.as_deref().is_some_and(|checksum| !is_sha256(checksum)) {
        return Err(refusal("its checksum is not a SHA-256 of 64 hex digits"));
    }
    let root = plugins_dir(job)?;
    let sources = Source::all(plugin, request.server.as_deref(), job.environment())?;
    let version = match (&request.wanted, installed_versions(&root, plugin).pop()) {
        (Wanted::Exactly(version), _) => version.clone(),
        (_, Some((version, _))) if !job.is_upgrade => version,
        _ => latest_version(job, &sources[0])?,
    };
    let executable = match executable_to_keep(job, &root, plugin, &version) {
        Some(executable) => executable,
        None => install_version(job, &root, plugin, &version, &sources)?,
    };
    Ok(Installed { kind: plugin.kind, name: plugin.name.into(), version: Some(version), path: executable })
}

/// Returns the request for a provider that a program's SDK needs.
pub(super) fn request_for_package(spec: &PluginSpec, required: &RequiredPlugin) -> Result<Request> {
    let checksum = required.checksums.get(&source::platform()).map(|bytes| hex(bytes));
    Ok(Request { server: required.server.clone(), checksum, ..Request::for_spec(spec)? })
}

fn plugins_dir(job: &Job<'_>) -> Result<PathBuf> {
    match (job.directory, job.environment().pulumi_home()) {
        (Some(directory), _) => Ok(directory.into()),
        (None, Some(home)) => Ok(job.host.absolute(&home).join("plugins")),
        (None, None) => Err(refusal("there is no place for it, since neither PULUMI_HOME nor HOME is set")),
    }
}

/// Lists a plugin's complete installs with their executables. The one that a search prefers comes last.
fn installed_versions(root: &Path, plugin: Plugin<'_>) -> Vec<(Version, PathBuf)> {
    let mut found = versioned_plugins_in(root, &Via::Cache);
    found.retain(|each| each.kind == plugin.kind && each.name == plugin.name);
    let mut versions: Vec<_> = found.into_iter().filter_map(|each| each.version.zip(each.path)).collect();
    versions.sort_by_key(|(version, _)| (version.pre.is_empty(), version.clone()));
    versions
}

/// Returns the executable of this version, if it is installed and need not be downloaded again. A request with a
/// checksum is always downloaded, since the checksum is of the archive, which an install does not keep.
fn executable_to_keep(job: &Job<'_>, root: &Path, plugin: Plugin<'_>, version: &Version) -> Option<PathBuf> {
    let (_, executable) = installed_versions(root, plugin).into_iter().find(|(each, _)| each == version)?;
    if job.request.checksum.is_some() { None } else { Some(executable) }
}

fn latest_version(job: &Job<'_>, source: &Source) -> Result<Version> {
    let Some(url) = source.latest_release_url() else {
        return Err(refusal("its server does not list versions; name one, as in NAME@1.2.3"));
    };
    let release: LatestRelease = job.fetch(&url, source.token(job.environment()).as_ref())?.json()?;
    parse_version(&release.tag_name).ok_or_else(|| refusal("the tag of its latest release is not a version"))
}

fn install_version(
    job: &Job<'_>,
    root: &Path,
    plugin: Plugin<'_>,
    version: &Version,
    sources: &[Source],
) -> Result<PathBuf> {
    let destination = Destination::lock(job, &root.join(plugin.directory_name(version)), LockKind::Flock)?;
    // Another install may have finished while we waited for the lock.
    if let Some(executable) = executable_to_keep(job, root, plugin, version) {
        return Ok(executable);
    }
    let archive = download(job, plugin, version, sources)?;
    if let Some(checksum) = &job.request.checksum {
        archive.require_sha256(checksum)?;
    }
    let staging = destination.stage()?;
    Unpacker::new(job, staging).tar_gz(&archive.file)?;
    let file_name = format!("{}{}", plugin.kind.prefix(), plugin.name);
    match entry_point(staging, plugin.kind, plugin.name) {
        Some(path) if is_manifest(&path) => {
            return Err(refusal("it is source code, whose dependencies only `pulumi plugin install` can install"));
        }
        Some(_) => {}
        None => return Err(refusal(format_args!("its archive has no executable named {file_name}"))),
    }
    job.check_stop()?;
    destination.commit()?;
    // Pulumi leaves this marker if its own install of this version was interrupted.
    let marker = beside(&destination.path, "", ".partial");
    match fs::remove_file(&marker) {
        Err(error) if error.kind() != ErrorKind::NotFound => Err(unwritable(&marker, &error)),
        _ => Ok(destination.path.join(file_name)),
    }
}

/// Downloads the archive from the first source that has it: by its direct URL, or else through GitHub's list of the
/// release's assets. If every try fails, the error has each reason.
fn download(job: &Job<'_>, plugin: Plugin<'_>, version: &Version, sources: &[Source]) -> Result<Archive> {
    let mut reasons = Vec::new();
    for source in sources {
        let token = source.token(job.environment());
        if let Some(url) = source.archive_url(plugin, version)? {
            match job.download(&url, token.as_ref()) {
                Err(Error::Install { reason, .. }) => reasons.push(reason),
                result => return result,
            }
        }
        if let Some(url) = source.assets_url(version) {
            match download_asset(job, &url, &plugin.archive_name(version), token.as_ref()) {
                Err(Error::Install { reason, .. }) => reasons.push(reason),
                result => return result,
            }
        }
    }
    Err(refusal(reasons.join("; ")))
}

/// Downloads the asset with this name, of the GitHub release that is described at `release_url`.
fn download_asset(job: &Job<'_>, release_url: &Url, name: &str, token: Option<&Token>) -> Result<Archive> {
    let document = job.fetch(release_url, token)?;
    let Some(asset) = document.json::<Release>()?.assets.into_iter().find(|asset| asset.name == name) else {
        return Err(refusal(format_args!("its release has no {name}")));
    };
    let url = document.resolve(&asset.url)?;
    if url.scheme() != "https" && job.request.checksum.is_none() {
        return Err(refusal("its release names a URL that is not https, and there is no checksum"));
    }
    job.download(&url, token)
}
