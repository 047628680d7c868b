//! A dynamic provider of symbolic links, as the plugin `pulumi-resource-pulumi-rust`.
//!
//! A resource of type `pulumi-rust:dynamic:Link` has the inputs `name` and `target`. Its `__provider` input says which
//! directory the link goes in: `{"version": 1, "name": "symlinks", "state": {"folder": "releases"}}`.
//!
//! An update changes the target atomically, so that a link such as a deployment's `current` is never missing.

use std::io::ErrorKind;
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::{fs, process};

use provhost::dynamic::{Dynamic, Existing, Registry, Result};
use provhost::provider::Diff;
use provhost::{Context, Error};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
struct Symlinks {
    folder: PathBuf,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Link {
    name: String,
    target: PathBuf,
}

impl Dynamic for Symlinks {
    type Inputs = Link;
    type Outputs = Link;

    fn check(&self, _: &Context, _: Option<Link>, link: Link) -> Result<Link> {
        if link.name.is_empty() || link.name.contains('/') {
            return Err(Error::property("name", "has to be a file name").into());
        }
        Ok(link)
    }

    /// Compares with the outputs instead of the old inputs, so that a link which someone has retargeted is put back.
    fn diff(&self, _: &Context, old: Existing<Self>, new: Link) -> Result<Diff> {
        if std::path::absolute(self.folder.join(&new.name))? != *old.id() {
            return Ok(Diff::replace(["name"]));
        }
        Ok(if old.outputs()?.target == new.target { Diff::unchanged() } else { Diff::update(["target"]) })
    }

    fn create(&self, _: &Context, link: Link) -> Result<(String, Link)> {
        let path = std::path::absolute(self.folder.join(&link.name))?;
        symlink(&link.target, &path).map_err(|error| Error::failed(format!("{}: {error}", path.display())))?;
        Ok((path.display().to_string(), link))
    }

    fn update(&self, _: &Context, old: Existing<Self>, link: Link) -> Result<Link> {
        fs::read_link(old.id()).map_err(|_| Error::failed("it is no longer a link; read it, and create it again"))?;
        // Renaming a new link over the old one is atomic.
        let temporary = format!("{}.{}", old.id(), process::id());
        symlink(&link.target, &temporary)?;
        fs::rename(temporary, old.id())?;
        Ok(link)
    }

    fn read(&self, _: &Context, old: Existing<Self>) -> Result<Option<Link>> {
        let name = old.id().rsplit('/').next().unwrap_or_default().into();
        match fs::read_link(old.id()) {
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::InvalidInput) => Ok(None),
            target => Ok(Some(Link { name, target: target? })),
        }
    }

    fn delete(&self, _: &Context, old: Existing<Self>) -> Result<()> {
        // If something other than a link is at this path now, it is not ours to delete.
        if fs::read_link(old.id()).is_ok() {
            fs::remove_file(old.id())?;
        }
        Ok(())
    }
}

fn main() -> provhost::Result<()> {
    provhost::serve(Registry::new().register::<Symlinks>("symlinks").provider())
}
