//! Keeps the schema of each provider's executable, in memory and on disk, so that a new process need not send it again.
//!
//! The cache only ever saves time. Whatever goes wrong in it counts as a miss, and is logged at the debug level.
//!
//! | Module | Job |
//! |---|---|
//! | [`executable`] | Decides whether a plugin may be cached, and notices when its executable has changed |
//! | [`directory`] | Reads and writes the files, if nobody else can have written them, and removes old ones |
//! | [`file`] | The format of one file |
//! | [`hashes`] | Keeps the hashes that a lock file is checked against, in the same directory |

mod directory;
mod executable;
mod file;
mod hashes;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use directory::CacheDirectory;
use executable::Executable;
pub(crate) use hashes::HashCache;
use parking_lot::Mutex;

use super::document::Document;
use crate::discovery::{Found, PluginSpec};
use crate::process::Environment;
use crate::secrets::SecretScope;

/// How many bytes of schemas a host keeps in memory for processes that it may start later.
const MAX_BYTES_IN_MEMORY: usize = 128 << 20;

/// Where a host caches schemas.
#[derive(Clone, Debug, Default)]
pub(crate) enum CacheSetting {
    /// Wherever the host's environment says.
    #[default]
    FromEnvironment,
    Directory(PathBuf),
    Off,
}

/// The schemas that one host knows.
pub(crate) struct SchemaCache {
    /// `None` if the environment names no place for one. Schemas are then kept only in memory.
    directory: Option<CacheDirectory>,
    /// The schemas in memory, with the most recently used one last.
    recent: Mutex<Vec<(Executable, Arc<Document>)>>,
}

/// The place in the cache for one plugin's schema. The default is for a plugin that is not cached: it holds nothing,
/// and keeps nothing.
#[derive(Clone, Default)]
pub(crate) struct CacheSlot(Option<(Arc<SchemaCache>, Executable)>);

impl SchemaCache {
    /// Returns `None` if the cache is turned off. A relative path starts at `base`. No file is touched yet.
    pub(crate) fn new(setting: CacheSetting, environment: &Environment, base: &Path) -> Option<Arc<SchemaCache>> {
        let path = match (setting, environment.get("PROVHOST_SCHEMA_CACHE")) {
            (CacheSetting::Off, _) => return None,
            (CacheSetting::Directory(path), _) => Some(base.join(path)),
            (CacheSetting::FromEnvironment, Some(value)) if value == "off" => return None,
            (CacheSetting::FromEnvironment, Some(path)) => Some(base.join(path)),
            (CacheSetting::FromEnvironment, None) => environment.cache_home().map(|home| home.join("provhost/schemas")),
        };
        Some(Arc::new(SchemaCache { directory: path.map(CacheDirectory::new), recent: Mutex::default() }))
    }

    /// Returns a cache of hashes that shares the directory of a schema cache. With none, it is only in memory.
    pub(crate) fn hash_cache(cache: Option<&SchemaCache>) -> HashCache {
        HashCache::new(cache.and_then(|cache| cache.directory.clone()))
    }

    fn load(&self, executable: &Executable) -> Option<Arc<Document>> {
        let in_memory = self.recent.lock().iter().find(|(known, _)| known == executable).map(|(_, kept)| kept.clone());
        let document = match in_memory {
            Some(document) => document,
            None => match self.directory.as_ref()?.read(executable) {
                Ok(document) => Arc::new(document),
                Err(error) => {
                    log::debug!("no cached schema for {}: {error}", executable.path().display());
                    return None;
                }
            },
        };
        Some(self.keep_in_memory(executable, document))
    }

    /// Makes a document the most recently used one. Returns the copy that all processes of the executable share, which
    /// is an earlier one if that says the same.
    fn keep_in_memory(&self, executable: &Executable, mut document: Arc<Document>) -> Arc<Document> {
        let mut recent = self.recent.lock();
        if let Some(position) = recent.iter().position(|(known, _)| known.key() == executable.key()) {
            let (_, earlier) = recent.remove(position);
            if !Arc::ptr_eq(&earlier, &document) && earlier.is_equivalent(&document) {
                document = earlier;
            }
        }
        let mut total = document.bytes().len() + recent.iter().map(|(_, kept)| kept.bytes().len()).sum::<usize>();
        while total > MAX_BYTES_IN_MEMORY && !recent.is_empty() {
            total -= recent.remove(0).1.bytes().len();
        }
        recent.push((executable.clone(), document.clone()));
        document
    }
}

impl CacheSlot {
    /// Returns the slot for a plugin that has not been started yet, and notes which build its executable is now.
    pub(crate) fn new(cache: Option<&Arc<SchemaCache>>, spec: &PluginSpec, found: &Found) -> CacheSlot {
        CacheSlot(cache.and_then(|cache| Some((cache.clone(), Executable::of_provider(spec, found)?))))
    }

    /// Returns this slot if the process that has been started runs the build that [`new`](Self::new) noted.
    /// Otherwise it returns a slot that caches nothing.
    pub(crate) fn for_process(&self, pid: Option<u32>) -> CacheSlot {
        match (&self.0, pid) {
            (Some((_, executable)), Some(pid)) if executable.is_run_by(pid) => self.clone(),
            _ => CacheSlot::default(),
        }
    }

    pub(crate) fn load(&self) -> Option<Arc<Document>> {
        let (cache, executable) = self.0.as_ref()?;
        cache.load(executable)
    }

    /// Keeps a schema that a process has just sent, unless it quotes a secret of that process's configuration. Returns
    /// the copy that all processes of the executable share.
    pub(crate) fn store(&self, document: Document, secrets: &SecretScope) -> Arc<Document> {
        let Some((cache, executable)) = &self.0 else { return Arc::new(document) };
        if let Some(cached) = cache.load(executable)
            && cached.is_equivalent(&document)
        {
            return cached;
        }
        let secrets = secrets.config();
        if !secrets.is_empty() && secrets.is_in(&String::from_utf8_lossy(document.bytes())) {
            return Arc::new(document);
        }
        if let Some(directory) = &cache.directory
            && let Err(error) = directory.write(executable, &document)
        {
            log::debug!("cannot cache the schema of {}: {error}", executable.path().display());
        }
        cache.keep_in_memory(executable, Arc::new(document))
    }
}
