//! The identity of a provider's executable, which is what a cached schema belongs to.
//!
//! Hashing an executable would take longer than asking it for its schema, since it can be a gigabyte. So its identity
//! is what `stat` says. That includes the inode and the time of the last change, which a copy or a rebuild cannot keep.

use std::fs::{self, File, Metadata};
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::discovery::{Found, Location, PluginSpec, Via};
use crate::formats::sha256_of;

/// The first bytes of machine code: ELF, 64-bit Mach-O, and Mach-O for several architectures.
const MACHINE_CODE_MAGIC: [[u8; 4]; 3] = [*b"\x7fELF", [0xcf, 0xfa, 0xed, 0xfe], [0xca, 0xfe, 0xba, 0xbe]];

/// One build of a provider, at one place.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Executable {
    /// The path that is run, which may be a link.
    path: PathBuf,
    /// Stays the same when the executable is rebuilt, so that the new schema takes the place of the old one.
    key: String,
    /// Changes when the executable is rebuilt.
    fingerprint: String,
}

impl Executable {
    /// Returns `None` unless the executable alone decides the schema.
    ///
    /// That rules out a provider that is attached or runs in this process, which has no path. It also rules out a script,
    /// the manifest of source code and a command with arguments, since each of those runs code from somewhere else.
    pub(super) fn of_provider(spec: &PluginSpec, found: &Found) -> Option<Executable> {
        let path = found.path.as_ref()?;
        let is_command = matches!(spec.location, Location::Command(..));
        if !found.kind.is_provider() || found.via == Via::BuiltIn || is_command {
            return None;
        }
        let real_path = path.canonicalize().ok()?;
        // The fingerprint is taken first. If the file is then replaced, nothing is ever stored under it.
        let fingerprint = fingerprint(&real_path)?;
        if !is_machine_code(&real_path) {
            return None;
        }
        // One executable may serve as several providers, and choose by the name of the link that it is run through.
        let key = sha256_of(&format!("{} {real_path:?} {:?}", found.kind, path.file_name()?));
        Some(Executable { path: path.clone(), key, fingerprint })
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    pub(super) fn key(&self) -> &str {
        &self.key
    }

    pub(super) fn fingerprint(&self) -> &str {
        &self.fingerprint
    }

    /// Whether a process that was started from this path runs this build. It does not if the file was replaced in the
    /// meantime, or if it is a launcher that has executed another program.
    pub(super) fn is_run_by(&self, pid: u32) -> bool {
        let Ok(real_path) = self.path.canonicalize() else { return false };
        // Only Linux shows what a process runs. Inodes are not compared, since an overlay file system may show two.
        if let (Ok(running), Ok(installed)) = (fs::metadata(format!("/proc/{pid}/exe")), real_path.metadata())
            && (running.len() != installed.len() || running.modified().ok() != installed.modified().ok())
        {
            return false;
        }
        fingerprint(&real_path).as_ref() == Some(&self.fingerprint)
    }
}

/// Describes an executable, and the two files beside it that are known to hold a provider's schema: the assembly of a
/// .NET program, and `schema.json`.
fn fingerprint(path: &Path) -> Option<String> {
    let mut fingerprint = describe(&path.metadata().ok()?);
    for companion in [path.with_added_extension("dll"), path.with_file_name("schema.json")] {
        if let Ok(metadata) = companion.metadata() {
            fingerprint += &describe(&metadata);
        }
    }
    Some(fingerprint)
}

/// Returns what `stat` says about a file that would change if it were written or replaced.
pub(super) fn describe(file: &Metadata) -> String {
    let modified = (file.mtime(), file.mtime_nsec());
    let changed = (file.ctime(), file.ctime_nsec());
    format!("{:?}", (file.dev(), file.ino(), file.len(), modified, changed))
}

fn is_machine_code(path: &Path) -> bool {
    let mut magic = [0; 4];
    // Opening a named pipe would block.
    path.is_file()
        && File::open(path).and_then(|mut file| file.read_exact(&mut magic)).is_ok()
        && MACHINE_CODE_MAGIC.contains(&magic)
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;
    use crate::discovery::Kind;

    #[test]
    fn a_process_that_runs_another_program_is_noticed() {
        let is_run_by_us = |path: PathBuf| {
            let found =
                Found { kind: Kind::Provider, name: "it".into(), version: None, path: Some(path), via: Via::Given };
            Executable::of_provider(&"it".parse().unwrap(), &found).unwrap().is_run_by(std::process::id())
        };
        assert!(is_run_by_us(std::env::current_exe().unwrap()));
        assert!(!is_run_by_us("/bin/sh".into()));
    }
}
