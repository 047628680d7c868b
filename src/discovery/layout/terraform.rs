//! The layout in which Terraform keeps providers: `HOST/NAMESPACE/NAME/VERSION/OS_ARCH/terraform-provider-NAME…`.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use crate::discovery::{Found, Kind, Via};
use crate::process::{Environment, is_executable, sorted_paths_in};

/// Whether two spellings of a provider's address agree, compared from the right for as many parts as both have.
///
/// For example, `registry.terraform.io/hashicorp/tls` matches `tls` and `hashicorp/tls`.
pub(crate) fn address_matches(address: &str, name: &str) -> bool {
    address.rsplit('/').zip(name.rsplit('/')).all(|(actual, wanted)| actual.eq_ignore_ascii_case(wanted))
}

/// Returns Terraform's name for this system, such as `linux_amd64`.
pub(crate) fn platform() -> String {
    use std::env::consts::{ARCH, OS};
    format!("{}_{}", OS.replace("macos", "darwin"), ARCH.replace("x86_64", "amd64").replace("aarch64", "arm64"))
}

/// Returns the directories in which Terraform and OpenTofu keep providers, in the order of the search. Some are
/// relative to the working directory.
pub(in crate::discovery) fn provider_dirs(environment: &Environment) -> Vec<PathBuf> {
    let variable = |name| environment.get(name).map(PathBuf::from);
    let data_dir = variable("TF_DATA_DIR").unwrap_or(".terraform".into());
    let mut directories = vec![data_dir.join("providers"), "terraform.d/plugins".into()];
    directories.extend(variable("TF_PLUGIN_CACHE_DIR"));
    let home = variable("HOME");
    if let Some(home) = &home {
        let plugins = home.join(".terraform.d/plugins");
        directories.extend([plugins.clone(), plugins.join(platform())]);
    }
    if let Some(data_home) = variable("XDG_DATA_HOME").or(home.map(|home| home.join(".local/share"))) {
        directories.extend([data_home.join("terraform/plugins"), data_home.join("opentofu/plugins")]);
    }
    directories
}

/// Lists the providers in a directory with this layout, each named `HOST/NAMESPACE/NAME`. With a `name`, it lists only
/// those that match it.
pub(in crate::discovery) fn versioned_providers_in(directory: &Path, name: Option<&str>, via: &Via) -> Vec<Found> {
    let platform = platform();
    let mut providers = Vec::new();
    // A registry's host name has a dot or a port. Checking for one avoids walking whatever else the directory holds.
    let is_host = |name: &str| name.contains(['.', ':']) || name == "localhost";
    for host_dir in sorted_paths_in(directory).into_iter().filter(|path| is_host(&lossy_file_name(path))) {
        for provider_dir in sorted_paths_in(&host_dir).iter().flat_map(|namespace_dir| sorted_paths_in(namespace_dir)) {
            let address = provider_dir.strip_prefix(directory).unwrap_or(&provider_dir).display().to_string();
            if name.is_some_and(|name| !address_matches(&address, name)) {
                continue;
            }
            let prefix = Kind::TerraformProvider.executable_name(&lossy_file_name(&provider_dir));
            let is_provider = |path: &PathBuf| lossy_file_name(path).starts_with(&prefix) && is_executable(path);
            for version_dir in sorted_paths_in(&provider_dir) {
                if let Ok(version) = lossy_file_name(&version_dir).parse()
                    && let Some(path) = sorted_paths_in(&version_dir.join(&platform)).into_iter().find(is_provider)
                {
                    providers.push(Found::on_disk(Kind::TerraformProvider, &address, Some(version), path, via));
                }
            }
        }
    }
    providers
}

fn lossy_file_name(path: &Path) -> Cow<'_, str> {
    path.file_name().unwrap_or_default().to_string_lossy()
}
