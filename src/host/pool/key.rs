//! Decides which handles share a process: those that would start the same program in the same way.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use crate::discovery::{Found, Kind, PluginSpec};
use crate::formats::sha256_of;
use crate::host::Config;
use crate::plugin::PoolKey;
use crate::resource::Urn;
use crate::value::{Value, unmarked};

/// All that makes one process of a provider differ from another.
pub(in crate::host) struct Identity<'a> {
    pub(in crate::host) spec: &'a PluginSpec,
    pub(in crate::host) found: &'a Found,
    pub(in crate::host) working_dir: &'a Path,
    pub(in crate::host) config: &'a Config,
    /// The provider's own URN, if a program declared it.
    pub(in crate::host) urn: Option<&'a Urn>,
}

impl Identity<'_> {
    /// Returns the key. It is the same however the spec names the provider, and whichever values are marked as secret.
    pub(in crate::host) fn key(&self, group: Option<u64>) -> PoolKey {
        let Identity { spec, found, working_dir, config, urn } = self;
        let program = match &found.path {
            Some(path) => file_identity(path),
            None => format!("{} {:?} {:?}", found.name, found.version, found.via),
        };
        // A Pulumi provider is sent the version that was asked for, as part of its configuration.
        let version = if found.kind == Kind::Provider { spec.version.as_ref() } else { None };
        // A directory that was removed and made again has the same path, but a running process is still in the old one.
        let directory = working_dir.metadata().map(|metadata| (metadata.dev(), metadata.ino())).ok();
        let settings = (found.kind, version, directory, &spec.env, &spec.env_mappings, &config.parameters);
        let values = unmarked(&Value::from(config.values.clone()));
        let values = values.json().show_secrets(true);
        let text = format!("{program}\n{settings:?}\n{:?}\n{values}", urn.map(Urn::as_str));
        PoolKey { name: found.name.as_str().into(), digest: sha256_of(&text).into(), group }
    }
}

/// Describes a file by its real path, and by what changes when it is rebuilt.
fn file_identity(path: &Path) -> String {
    let build = path.metadata().map(|file| (file.ino(), file.len(), file.mtime(), file.mtime_nsec())).ok();
    // The name counts too, since one executable may behave differently under each of its links.
    format!("{:?} {:?} {build:?}", path.canonicalize().ok(), path.file_name())
}
