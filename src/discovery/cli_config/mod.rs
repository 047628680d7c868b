//! Finds and reads the CLI configuration of Terraform and OpenTofu, such as `~/.terraformrc`.

mod hcl;

use std::path::{Path, PathBuf};

pub(crate) use hcl::Node;

use super::layout::terraform::address_matches;
use crate::error::{Error, Result};
use crate::formats::text::read_text;
use crate::process::{Environment, sorted_paths_in};

/// The registries whose host names may be left out of a provider's name, because both have the same providers.
pub(crate) const PUBLIC_REGISTRIES: [&str; 2] = ["registry.terraform.io", "registry.opentofu.org"];

const MAX_FILE_BYTES: u64 = 1 << 20;

/// The files of the configuration, parsed. The main one comes first.
pub(crate) struct CliConfig {
    files: Vec<(PathBuf, Node)>,
}

impl CliConfig {
    pub(crate) fn read(environment: &Environment, working_dir: &Path) -> Result<CliConfig> {
        let mut files = Vec::new();
        for path in paths(environment) {
            let path = working_dir.join(path);
            // `/dev/null` is the usual way to have no configuration.
            if path != Path::new("/dev/null") {
                let root =
                    hcl::parse(&read_text(&path, MAX_FILE_BYTES)?).map_err(|reason| Error::file(&path, reason))?;
                files.push((path, root));
            }
        }
        Ok(CliConfig { files })
    }

    /// Returns each file with all that it holds.
    #[cfg(feature = "install")]
    pub(crate) fn files(&self) -> &[(PathBuf, Node)] {
        &self.files
    }

    /// Returns each top-level setting or block of this name, with its file.
    pub(crate) fn all(&self, name: &str) -> Vec<(&Path, &Node)> {
        let mut found = Vec::new();
        for (path, root) in &self.files {
            found.extend(root.all(name).into_iter().map(|node| (path.as_path(), node)));
        }
        found
    }

    /// Returns the directory that `dev_overrides` gives for a provider, whose `name` may lack its host or namespace.
    pub(crate) fn dev_override(&self, name: &str) -> Option<&Path> {
        let blocks = self.all("provider_installation").into_iter().flat_map(|(_, block)| block.all("dev_overrides"));
        // An override with no host is for a public registry's provider, and not for a private one of the same name.
        let has_host = |address: &str| address.split('/').count() == 3;
        let is_public = name.split_once('/').is_some_and(|(host, _)| PUBLIC_REGISTRIES.contains(&host));
        let applies =
            |address: &str| address_matches(address, name) && (has_host(address) || !has_host(name) || is_public);
        let (_, directory) = blocks.flat_map(Node::entries).find(|(address, _)| applies(address))?;
        directory.text().map(Path::new)
    }
}

/// Returns the files of the configuration, with the main one first.
///
/// A file that a variable names is returned even if it is missing, so that reading it fails. Skipping it could send a
/// request to a registry that the file rules out.
fn paths(environment: &Environment) -> Vec<PathBuf> {
    if let Some(path) = environment.get("TF_CLI_CONFIG_FILE").or(environment.get("TERRAFORM_CONFIG")) {
        return vec![path.into()];
    }
    let Some(home) = environment.get("HOME").map(Path::new) else { return Vec::new() };
    let config_home = environment.get("XDG_CONFIG_HOME").map_or(home.join(".config"), PathBuf::from);
    let main_files = [home.join(".tofurc"), home.join(".terraformrc"), config_home.join("opentofu/tofurc")];
    let mut paths = Vec::from_iter(main_files.into_iter().find(|path| path.exists()));
    for directory in [home.join(".terraform.d"), config_home.join("opentofu")] {
        let is_part = |path: &PathBuf| [".tfrc", ".tfrc.json"].iter().any(|end| path.to_string_lossy().ends_with(end));
        paths.extend(sorted_paths_in(&directory).into_iter().filter(is_part));
    }
    paths
}
