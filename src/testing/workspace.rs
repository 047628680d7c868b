//! The temporary directory and the provider processes that a test runs with.
//!
//! Starting a provider takes longer than a small test does. So a test that leaves no trace can hand both to the next.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use crate::host::ProviderGroup;
use crate::recording::TEST_DIRECTORY_PREFIX;
use crate::{Config, Error, Host, PluginSpec, ProviderHandle, Result, Via};

/// The subdirectory in which a scenario's plugins run.
const WORKING_DIR: &str = "work";
/// The most providers that go on running between two tests.
const MAX_IDLE_PROVIDERS: usize = 8;

/// A temporary directory that holds the records and [`WORKING_DIR`], and the providers that run there.
///
/// Dropping it closes the providers. It never removes the directory, which may hold the only record of a resource.
pub(super) struct Workspace {
    directory: PathBuf,
    group: ProviderGroup,
    /// The providers that have been asked for, the latest last. Looking for a plugin on disk again would take longer than
    /// most calls to it.
    providers: Vec<(PluginSpec, Config, ProviderHandle)>,
}

/// A workspace that is waiting for the next test. It holds no record, so dropping it also removes its directory.
pub(super) struct IdleWorkspace(Option<Workspace>);

impl Workspace {
    pub(super) fn new(host: &Host) -> Result<Workspace> {
        let directory =
            create_directory(host.temp_dir()).map_err(|error| Error::io("make a temporary directory", &error))?;
        Ok(Workspace { directory, group: host.provider_group(), providers: Vec::new() })
    }

    pub(super) fn directory(&self) -> &Path {
        &self.directory
    }

    pub(super) fn working_dir(&self) -> PathBuf {
        self.directory.join(WORKING_DIR)
    }

    /// Returns a provider, which starts on its first call.
    ///
    /// The same spec and configuration always get the same process, because a provider may keep its resources in memory.
    pub(super) fn provider(&mut self, spec: &PluginSpec, config: &Config) -> Result<ProviderHandle> {
        let known = self.providers.iter().rposition(|known| (&known.0, &known.1) == (spec, config));
        let entry = match known {
            Some(position) => self.providers.remove(position),
            None => (spec.clone(), config.clone(), self.group.provider(spec, config, None)?),
        };
        let provider = entry.2.clone();
        self.providers.push(entry);
        Ok(provider)
    }

    /// Prepares a workspace that holds no record for the next test. If this test has left a file in the working
    /// directory, a provider may be using that, so the workspace is removed instead.
    pub(super) fn into_idle(mut self) -> Option<IdleWorkspace> {
        let is_empty = fs::read_dir(self.working_dir()).is_ok_and(|mut entries| entries.next().is_none());
        if !is_empty {
            self.remove();
            return None;
        }
        let surplus = self.providers.len().saturating_sub(MAX_IDLE_PROVIDERS);
        for (position, (spec, config, provider)) in std::mem::take(&mut self.providers).into_iter().enumerate() {
            if position < surplus || may_hold_resources_in_memory(&provider.info().via) {
                provider.close();
            } else {
                self.providers.push((spec, config, provider));
            }
        }
        Some(IdleWorkspace(Some(self)))
    }

    /// Closes the providers, and removes the directory with all that is in it.
    pub(super) fn remove(self) {
        self.group.close();
        let _ = fs::remove_dir_all(&self.directory);
    }

    /// Closes the providers, and makes sure that these records in the directory would survive a power cut.
    pub(super) fn keep(self, records: &[PathBuf]) {
        for path in records.iter().chain([&self.directory]) {
            let _ = File::open(path).and_then(|file| file.sync_all());
        }
    }
}

impl Drop for Workspace {
    fn drop(&mut self) {
        self.group.close();
    }
}

impl IdleWorkspace {
    pub(super) fn into_workspace(mut self) -> Workspace {
        self.0.take().expect("only this method and the drop take the workspace")
    }
}

impl Drop for IdleWorkspace {
    fn drop(&mut self) {
        if let Some(workspace) = self.0.take() {
            workspace.remove();
        }
    }
}

/// Returns whether a provider is one that is still being written. Those often keep their resources and their counters
/// in memory, so that a test would depend on the ones before it.
fn may_hold_resources_in_memory(via: &Via) -> bool {
    matches!(via, Via::Given | Via::DevOverride | Via::Registered) || via.is_attached()
}

/// Creates a workspace's directory, which only its owner can read, and returns its canonical path.
fn create_directory(parent: &Path) -> io::Result<PathBuf> {
    let owner_only = fs::Permissions::from_mode(0o700);
    let directory =
        tempfile::Builder::new().prefix(TEST_DIRECTORY_PREFIX).permissions(owner_only).tempdir_in(parent)?;
    fs::create_dir(directory.path().join(WORKING_DIR))?;
    directory.keep().canonicalize()
}
