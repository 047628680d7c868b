//! Finds Terraform's providers, whose names mean something only within a namespace.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::Discovery;
use super::folder::{describe_miss, executable_name, loose, pick};
use crate::error::{Error, Result};
use crate::plugin::{Found, Kind, PluginSpec, Via};
use crate::terraform;

impl Discovery {
    pub(super) fn terraform_places(&self, more_dirs: &[PathBuf], working_dir: &Path) -> Vec<(PathBuf, Via)> {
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

pub(super) fn terraform_providers(folder: &Path, name: Option<&str>, via: &Via) -> Vec<Found> {
    let mut all = loose(folder, via);
    all.retain(|each| {
        each.kind == Kind::TerraformProvider && name.is_none_or(|name| terraform::is_named(&each.name, name))
    });
    all.extend((*via != Via::SearchPath).then(|| terraform::laid_out(folder, name, via)).into_iter().flatten());
    all
}
