//! Finds Terraform providers: in the plugin directories, then where Terraform and OpenTofu keep them, then on `PATH`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use semver::Version;

use super::{Discovery, Place, VersionMatch, choose_version};
use crate::discovery::layout::executables_in;
use crate::discovery::layout::terraform::{address_matches, versioned_providers_in};
use crate::discovery::{Found, Kind, PluginSpec, Selection, Via};
use crate::error::{Error, Result};

impl Discovery {
    /// Finds a Terraform provider. The first place that has a match wins.
    ///
    /// Every place is read first. If two namespaces have a provider of this name, those are two different providers,
    /// and the spec is refused as ambiguous. A lock file in `working_dir` that lists the provider decides instead.
    pub(in crate::discovery) fn find_terraform_provider(&self, spec: &PluginSpec, working_dir: &Path) -> Result<Found> {
        let places = self.terraform_places(&spec.plugin_dirs, working_dir);
        let candidates_by_place: Vec<_> = places.iter().map(|place| providers_in(place, Some(&spec.name))).collect();
        if !spec.ignores_lock_file
            && let Some(selection) = Selection::read(working_dir, &spec.name)?
        {
            return find_selected(spec, &selection, &places, &candidates_by_place);
        }
        check_one_namespace(spec, candidates_by_place.iter().flatten().map(|each| each.name.as_str()))?;
        for candidates in &candidates_by_place {
            let unversioned = candidates.iter().find(|each| each.version.is_none()).cloned();
            if let Some(found) = choose_version(unversioned, candidates, spec.version.as_ref(), VersionMatch::Exact) {
                return Ok(found);
            }
        }
        let short_name = spec.name.rsplit('/').next().unwrap_or_default();
        let file_name = spec.kind.executable_name(short_name);
        let mut searched = Vec::new();
        for (place, candidates) in places.iter().zip(&candidates_by_place) {
            searched.push(place.describe_miss(&file_name, candidates));
        }
        Err(Error::not_found(format!("the provider {spec} ({file_name})"), searched))
    }

    pub(super) fn installed_terraform_providers(&self, extra_dirs: &[PathBuf], working_dir: &Path) -> Vec<Found> {
        self.terraform_places(extra_dirs, working_dir).iter().flat_map(|place| providers_in(place, None)).collect()
    }

    /// Returns the places to search for a Terraform provider, in order.
    fn terraform_places(&self, extra_dirs: &[PathBuf], working_dir: &Path) -> Vec<Place> {
        let mut places = self.plugin_dir_places(extra_dirs);
        for directory in &self.terraform_provider_dirs {
            places.push(Place { directory: working_dir.join(directory), via: Via::TerraformDir });
        }
        places.extend(self.search_path_places());
        places
    }
}

/// Returns the first candidate that has the address and the version in a lock file.
fn find_selected(
    spec: &PluginSpec,
    selection: &Selection,
    places: &[Place],
    candidates_by_place: &[Vec<Found>],
) -> Result<Found> {
    check_one_namespace(spec, selection.entries.iter().map(|(address, _)| address.as_str()))?;
    let is_wanted =
        |version: &Version| spec.version.as_ref().is_none_or(|wanted| wanted.cmp_precedence(version).is_eq());
    if !selection.entries.iter().any(|(_, entry)| is_wanted(&entry.version)) {
        return Err(Error::Invalid(format!("{spec} was asked for, but {}", selection.describe())));
    }
    for candidate in candidates_by_place.iter().flatten() {
        if selection.entry_for(candidate).is_some_and(|entry| is_wanted(&entry.version)) {
            return Ok(candidate.clone());
        }
    }
    let mut searched = vec![selection.describe()];
    for (place, candidates) in places.iter().zip(candidates_by_place) {
        let others: Vec<String> = candidates.iter().map(describe_unselected).collect();
        if !others.is_empty() {
            searched.push(format!("{} (it has only {})", place.directory.display(), others.join(", ")));
        } else if place.via != Via::SearchPath {
            searched.push(place.describe_miss(&spec.kind.executable_name(spec.bare_name()), &[]));
        }
    }
    Err(Error::not_found(format!("the locked version of the provider {spec}"), searched))
}

fn describe_unselected(found: &Found) -> String {
    match &found.version {
        Some(version) if found.name.contains('/') => format!("{} {version}", found.name),
        _ => "a loose executable, which a lock file cannot vouch for".into(),
    }
}

/// Lists the Terraform providers in one place. With a `name`, it lists only those that match it.
fn providers_in(Place { directory, via }: &Place, name: Option<&str>) -> Vec<Found> {
    let mut providers = executables_in(directory, via);
    providers.retain(|each| {
        each.kind == Kind::TerraformProvider && name.is_none_or(|name| address_matches(&each.name, name))
    });
    if *via != Via::SearchPath {
        providers.extend(versioned_providers_in(directory, name, via));
    }
    providers
}

/// Fails if these providers come from more than one namespace. Their registry hosts may differ.
fn check_one_namespace<'a>(spec: &PluginSpec, names: impl Iterator<Item = &'a str>) -> Result<()> {
    let mut addresses = BTreeSet::new();
    for name in names {
        if let Some((_host, address)) = name.split_once('/') {
            addresses.insert(format!("tf:{address}"));
        }
    }
    if addresses.len() > 1 {
        return Err(Error::Invalid(format!("{spec} could be {}; say which", Vec::from_iter(addresses).join(" or "))));
    }
    Ok(())
}
