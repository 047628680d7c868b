//! Installs a Terraform provider as `tofu init` would: it picks a version, checks the package against the lock file,
//! and records it there.

mod address;
mod mirror;
mod package;
mod registry;
mod settings;
mod signature;

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use address::Address;
use mirror::{FilesystemMirror, NetworkMirror};
use package::{Contents, Package, Source};
use registry::Registry;
use semver::Version;
use settings::{Method, Settings};

use super::destination::{Destination, Lock, LockKind, unwritable};
use super::job::{Job, refusal};
use super::request::{Installed, Request, Wanted};
use super::unpack::Unpacker;
use crate::discovery::lock::{LockFile, LockedProvider, VersionConstraints, files_in, hash_files};
use crate::discovery::{Kind, address_matches, terraform_platform};
use crate::error::{Commas, Error, Result};
use crate::process::{is_executable, sorted_paths_in};

const LOCKED_MEANWHILE: &str = "another install has just locked another version of it";

pub(super) fn install(job: &Job<'_>) -> Result<Installed> {
    if job.request.checksum.is_some() {
        return Err(refusal("a Terraform provider takes no checksum, since its hashes are in the lock file"));
    }
    let working_dir = job.working_dir();
    let settings = Settings::read(job.environment(), &working_dir)?;
    let lock_file = LockFile::read(&working_dir)?.unwrap_or_default();
    let address = complete_address(&job.request.name, &lock_file)?;
    let installed =
        |version, path| Installed { kind: Kind::TerraformProvider, name: address.to_string(), version, path };
    if let Some(directory) = settings.config.dev_override(&address.to_string()) {
        job.warn(format!(
            "{address} is not installed or locked, since dev_overrides has it in {}",
            directory.display()
        ));
        return Ok(installed(None, executable_in(&working_dir.join(directory), &address)?));
    }
    let provider = Provider { job, address: &address, settings: &settings };
    let sources = provider.sources()?;
    let (version, constraints) = provider.choose_version(lock_file.get(&address.to_string()), &sources)?;
    let executable = provider.install_version(&version, constraints, &sources)?;
    Ok(installed(Some(version), executable))
}

pub(super) fn locked_requests(working_dir: &Path) -> Result<Vec<Request>> {
    let lock_file = LockFile::read(working_dir)?.unwrap_or_default();
    lock_file.providers().map(|(address, _)| format!("tf:{address}").parse()).collect()
}

/// Returns the whole address for a name. A short name means the provider of that name in the lock file, if there is
/// one.
fn complete_address(name: &str, lock_file: &LockFile) -> Result<Address> {
    let addresses = lock_file.providers().map(|(address, _)| address);
    match &addresses.filter(|address| address_matches(address, name)).collect::<Vec<_>>()[..] {
        [] => Address::parse(name),
        [address] => Address::parse(address),
        several => Err(refusal(format_args!("the lock file has {}; say which", several.join(" and ")))),
    }
}

/// The provider that is being installed.
struct Provider<'a> {
    job: &'a Job<'a>,
    address: &'a Address,
    settings: &'a Settings<'a>,
}

type Sources<'a> = Vec<Box<dyn Source + 'a>>;

impl<'a> Provider<'a> {
    fn sources(&self) -> Result<Sources<'a>> {
        let Provider { job, address, settings } = *self;
        let methods = match &job.request.server {
            Some(url) => vec![Method::network_mirror(url)?],
            None => settings.methods_for(address)?,
        };
        let mut sources = Sources::new();
        for method in methods {
            sources.push(match method {
                Method::Direct => Box::new(Registry::new(job, address, settings)),
                Method::NetworkMirror(base) => {
                    Box::new(NetworkMirror { job, address, token: settings.token_for(&base), base })
                }
                Method::FilesystemMirror(root) => Box::new(FilesystemMirror { job, address, root }),
            });
        }
        Ok(sources)
    }

    /// Returns the version to install, and the constraints to record. A request with none keeps those of the lock file.
    fn choose_version(
        &self,
        locked: Option<&LockedProvider>,
        sources: &Sources<'_>,
    ) -> Result<(Version, VersionConstraints)> {
        let constraints = match (&self.job.request.wanted, locked) {
            (Wanted::Within(constraints), _) => constraints.clone(),
            (_, Some(locked)) if !self.job.is_upgrade => {
                return Ok((locked.version.clone(), locked.constraints.clone()));
            }
            (_, Some(locked)) => locked.constraints.clone(),
            (_, None) => VersionConstraints::default(),
        };
        if let Some(locked) = locked
            && !self.job.is_upgrade
        {
            if !constraints.allows(&locked.version) {
                let locked = Box::new(locked.version.clone());
                return Err(Error::VersionLocked { plugin: self.job.request.to_string(), locked });
            }
            return Ok((locked.version.clone(), constraints));
        }
        let mut versions = Vec::new();
        for source in sources {
            versions.extend(source.versions()?);
        }
        match (constraints.highest(&versions), versions.iter().max()) {
            (Some(version), newest) => {
                if let Some(newest) = newest
                    && newest > version
                    && newest.pre.is_empty()
                    && !matches!(self.job.request.wanted, Wanted::Within(_))
                {
                    self.job
                        .inform(format!("{} {newest} is ruled out by the lock file's \"{constraints}\"", self.address));
                }
                Ok((version.clone(), constraints))
            }
            (None, Some(newest)) => Err(refusal(format_args!("no release fits; the newest version is {newest}"))),
            (None, None) => Err(refusal(format_args!("{} is not in {}", self.address, Commas(sources)))),
        }
    }

    /// Puts one version in place and in the lock file. Returns its executable.
    fn install_version(
        &self,
        version: &Version,
        constraints: VersionConstraints,
        sources: &Sources<'_>,
    ) -> Result<PathBuf> {
        let working_dir = self.job.working_dir();
        let root = self.providers_dir();
        let destination = Destination::lock(self.job, &self.address.package_in(&root, version), LockKind::Fcntl)?;

        // The lock file is read again, since another install of this provider may have finished while we waited.
        let mut entry = match LockFile::read(&working_dir)?.unwrap_or_default().get(&self.address.to_string()) {
            Some(locked) if locked.version == *version => locked.clone(),
            Some(_) if !self.job.is_upgrade => return Err(refusal(LOCKED_MEANWHILE)),
            _ => LockedProvider::new(version.clone()),
        };
        entry.constraints = constraints;
        if !self.has_package(&destination.path, &entry.hashes) {
            match self.cache_dir(&root, version) {
                Some(cache) => {
                    let cached =
                        Destination::lock(self.job, &self.address.package_in(&cache, version), LockKind::Fcntl)?;
                    if !self.has_package(&cached.path, &entry.hashes) {
                        self.fetch_into(&cached, &mut entry, sources)?;
                    }
                    destination.link_to(&cached.path)?;
                }
                None => self.fetch_into(&destination, &mut entry, sources)?,
            }
        }
        self.record(entry)?;
        executable_in(&destination.path, self.address)
    }

    /// Returns the directory that the caller chose, or else the one in which `tofu init` keeps a project's providers.
    fn providers_dir(&self) -> PathBuf {
        if let Some(directory) = self.job.directory {
            return directory.into();
        }
        let data_dir = self.job.environment().get("TF_DATA_DIR").unwrap_or(".terraform".as_ref());
        self.job.working_dir().join(data_dir).join("providers")
    }

    /// Returns the plugin cache, if a version that is to be installed below `root` goes through it.
    fn cache_dir(&self, root: &Path, version: &Version) -> Option<PathBuf> {
        if self.job.directory.is_some() {
            return None;
        }
        let configured = self.settings.cache_dir()?;
        let Ok(cache) = configured.canonicalize() else {
            self.job.warn(format!("the plugin cache {} does not exist, and is not used", configured.display()));
            return None;
        };
        // The project's directory may be the cache, or a link into it. Locking it a second time would wait for ever.
        let real_path = |root: &Path| self.address.package_in(root, version).parent()?.canonicalize().ok();
        if real_path(&cache) == real_path(root) { None } else { Some(cache) }
    }

    /// Fetches the entry's version from the first source that has it.
    fn fetch_into(&self, destination: &Destination, entry: &mut LockedProvider, sources: &Sources<'_>) -> Result<()> {
        for source in sources {
            if let Some(package) = source.fetch(&entry.version)? {
                return self.unpack_into(destination, entry, package);
            }
        }
        let platform = terraform_platform();
        Err(refusal(format_args!("version {} for {platform} is not in {}", entry.version, Commas(sources))))
    }

    /// Unpacks a package and checks it. If it passes, puts it in place and adds its hashes to the entry.
    fn unpack_into(&self, destination: &Destination, entry: &mut LockedProvider, package: Package) -> Result<()> {
        let staging = destination.stage()?;
        let mut hashes = BTreeSet::new();
        match &package.contents {
            Contents::Directory(source) => Unpacker::new(self.job, staging).copy(source)?,
            Contents::Zip(archive) => {
                Unpacker::new(self.job, staging).zip(&archive.file)?;
                hashes.insert(format!("zh:{}", archive.sha256));
            }
        }
        let h1 = self.hash(staging)?;
        hashes.insert(h1.clone());
        let mismatch = |whose: &str| refusal(format_args!("the package, whose hash is {h1}, matches no hash {whose}"));
        if !package.claimed_hashes.is_empty() && package.claimed_hashes.is_disjoint(&hashes) {
            return Err(mismatch("that its mirror gave"));
        }
        if !entry.hashes.is_empty() && entry.hashes.is_disjoint(&hashes) {
            return Err(mismatch(&format!(
                "in the lock file. Either the release has been changed, or {} was written on another platform than {}. \
                 If you trust this package, add its hash to that file",
                LockFile::FILE_NAME,
                terraform_platform()
            )));
        }
        let executable = executable_in(staging, self.address)?;
        // A zip that was made on Windows has no modes.
        if !is_executable(&executable) {
            fs::set_permissions(&executable, fs::Permissions::from_mode(0o755))
                .map_err(|error| unwritable(&executable, &error))?;
        }
        self.job.check_stop()?;
        // An identical copy is left in place, since another project may be starting it just now.
        if !self.has_package(&destination.path, &hashes) {
            destination.commit()?;
        }
        entry.hashes.extend(package.claimed_hashes.intersection(&hashes).cloned());
        entry.hashes.extend(package.signed_hashes);
        entry.hashes.insert(h1);
        Ok(())
    }

    /// Whether a directory holds a package that has one of these hashes, and something to run.
    fn has_package(&self, directory: &Path, hashes: &BTreeSet<String>) -> bool {
        !hashes.is_empty()
            && executable_in(directory, self.address).is_ok_and(|path| is_executable(&path))
            && self.hash(directory).is_ok_and(|hash| hashes.contains(&hash))
    }

    fn hash(&self, directory: &Path) -> Result<String> {
        hash_files(directory, &files_in(directory)?, &|| self.job.check_stop())
    }

    /// Writes the entry to the lock file. The directory is locked meanwhile, so that no other install's entry is lost.
    fn record(&self, mut entry: LockedProvider) -> Result<()> {
        let working_dir = self.job.working_dir();
        let _lock = Lock::acquire(self.job, &working_dir, LockKind::Flock)?;
        let mut lock_file = LockFile::read(&working_dir)?.unwrap_or_default();
        let address = self.address.to_string();
        match lock_file.get(&address) {
            Some(locked) if locked.version == entry.version => entry.hashes.extend(locked.hashes.iter().cloned()),
            Some(_) if !self.job.is_upgrade => return Err(refusal(LOCKED_MEANWHILE)),
            _ => {}
        }
        if lock_file.get(&address) == Some(&entry) {
            return Ok(());
        }
        lock_file.insert(&address, entry)?;
        lock_file.write(&working_dir)
    }
}

/// Returns the file that Terraform would run.
fn executable_in(directory: &Path, address: &Address) -> Result<PathBuf> {
    let stem = format!("terraform-provider-{}", address.name);
    for path in sorted_paths_in(directory) {
        let file_name = path.file_name().unwrap_or_default().to_string_lossy();
        let is_named =
            file_name.strip_prefix(&stem).is_some_and(|rest| rest.is_empty() || rest.starts_with(['_', '.']));
        if is_named && path.is_file() {
            return Ok(path);
        }
    }
    Err(refusal(format_args!("its package has no file named {stem}")))
}
