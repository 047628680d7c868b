//! The layout in which Terraform keeps providers: `HOST/NAMESPACE/NAME/VERSION/OS_ARCH/terraform-provider-NAME…`.

use std::path::{Path, PathBuf};

use super::{Found, Kind, Via};
use crate::process::{Environment, entries, is_executable};

/// Whether two spellings of a provider's address agree as far as both go, from the right.
pub(crate) fn is_named(address: &str, name: &str) -> bool {
    address.rsplit('/').zip(name.rsplit('/')).all(|(has, wanted)| has.eq_ignore_ascii_case(wanted))
}

/// Such as `linux_amd64`.
pub(crate) fn platform() -> String {
    use std::env::consts::{ARCH, OS};
    format!("{}_{}", OS.replace("macos", "darwin"), ARCH.replace("x86_64", "amd64").replace("aarch64", "arm64"))
}

/// Where Terraform and OpenTofu would have put providers, first to last. Some are relative to the working folder.
pub(crate) fn provider_folders(environment: &Environment) -> Vec<PathBuf> {
    let variable = |name| environment.get(name).map(PathBuf::from);
    let (home, data) = (variable("HOME"), variable("TF_DATA_DIR").unwrap_or(".terraform".into()));
    let own =
        home.iter().map(|home| home.join(".terraform.d/plugins")).flat_map(|own| [own.clone(), own.join(platform())]);
    let shared = variable("XDG_DATA_HOME").or_else(|| Some(home.as_ref()?.join(".local/share")));
    let shared =
        shared.iter().flat_map(|shared| ["terraform/plugins", "opentofu/plugins"].map(|tool| shared.join(tool)));
    let project = [data.join("providers"), "terraform.d/plugins".into()];
    project.into_iter().chain(variable("TF_PLUGIN_CACHE_DIR")).chain(own).chain(shared).collect()
}

/// The providers in a folder with that layout, each named `HOST/NAMESPACE/NAME`. With a name, only those of that name.
pub(crate) fn laid_out(folder: &Path, name: Option<&str>, via: &Via) -> Vec<Found> {
    let text = |path: &Path| path.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let (mut all, platform) = (Vec::new(), platform());
    // A host's name has a dot, which spares us the rest of a folder that holds other things.
    for host in entries(folder).into_iter().filter(|host| text(host).contains('.')) {
        for provider in entries(&host).iter().flat_map(|namespace| entries(namespace)) {
            let address = provider.strip_prefix(folder).unwrap_or(&provider).display().to_string();
            if name.is_some_and(|name| !is_named(&address, name)) {
                continue;
            }
            let prefix = format!("{}{}", Kind::TerraformProvider.prefix(), text(&provider));
            for release in entries(&provider) {
                let path = entries(&release.join(&platform))
                    .into_iter()
                    .find(|path| text(path).starts_with(&prefix) && is_executable(path));
                if let (Some(path), Ok(version)) = (path, text(&release).parse()) {
                    let (kind, name) = (Kind::TerraformProvider, address.clone());
                    all.push(Found { kind, name, version: Some(version), path: Some(path), via: via.clone() });
                }
            }
        }
    }
    all
}
