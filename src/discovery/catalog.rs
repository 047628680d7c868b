//! The settings that decide which plugin a spec means, and how it runs.

use std::path::PathBuf;

use super::{Attachments, Discovery, Found, Kind, Location, PluginSpec, Reattachment, Via};
use crate::error::{Error, Result};
use crate::process::Environment;

pub(crate) struct Catalog {
    pub(crate) environment: Environment,
    pub(crate) discovery: Discovery,
    pub(crate) attachments: Attachments,
    /// The plugins that the embedder has registered to run in this process.
    pub(crate) registered: Vec<(Kind, String)>,
    pub(crate) builtin_provisioners: &'static [&'static str],
    pub(crate) builtin_server: Option<PathBuf>,
    pub(crate) working_dir: PathBuf,
}

impl Catalog {
    pub(crate) fn locate(&self, spec: &PluginSpec) -> Result<Found> {
        if spec.version.is_none() && spec.preferred_version.is_some() {
            let exact = PluginSpec { version: spec.preferred_version.clone(), ..spec.clone() };
            if let Ok(found) = self.locate(&exact) {
                return Ok(found);
            }
        }
        if let Some((port, _)) = self.attachment(spec)? {
            return Ok(pathless(spec.kind, &spec.name, Via::Attached(port)));
        }
        if let Some(running) = self.reattachment(spec)? {
            return Ok(pathless(spec.kind, &spec.name, Via::Reattached(running.address().into())));
        }
        if (spec.kind, &spec.location) == (Kind::TerraformProvider, &Location::Search) {
            return self.discovery.find_terraform_provider(spec, &self.working_dir(spec));
        }
        let by_name =
            |found: &Found| spec.location == Location::Search && (found.kind, &found.name) == (spec.kind, &spec.name);
        if let Some(registered) = self.registered().find(by_name) {
            return Ok(registered);
        }
        if let Some(listed) = self.discovery.listed(spec) {
            return listed;
        }
        let (mut found, built_in) = (self.discovery.find(spec), self.built_in().find(by_name));
        if let (Err(Error::NotFound { searched, .. }), Location::Search) = (&mut found, &spec.location) {
            let names: Vec<_> =
                self.built_in().filter(|found| found.kind == spec.kind).map(|found| found.name).collect();
            searched.extend((!names.is_empty()).then(|| format!("what is built in, which is {}", names.join(", "))));
        }
        found = found.or_else(|error| self.discovery.in_node_modules(spec, &self.working_dir(spec)).ok_or(error));
        // Terraform's own `local-exec` leaves processes behind, so one that merely happens to be around
        // must not take the place of ours.
        let yields = |found: &Found| found.kind != Kind::Provisioner || matches!(found.via, Via::PluginDir(_));
        built_in.filter(|_| !found.as_ref().is_ok_and(yields)).map_or(found, Ok)
    }

    pub(crate) fn installed(&self) -> Vec<Found> {
        self.registered().chain(self.discovery.all(&self.working_dir)).chain(self.built_in()).collect()
    }

    fn registered(&self) -> impl Iterator<Item = Found> {
        self.registered.iter().map(|(kind, name)| pathless(*kind, name, Via::Registered))
    }

    fn built_in(&self) -> impl Iterator<Item = Found> {
        let fs = Found { path: self.builtin_server.clone(), ..pathless(Kind::Provider, "fs", Via::BuiltIn) };
        let provisioners = self.builtin_provisioners.iter().map(|name| pathless(Kind::Provisioner, name, Via::BuiltIn));
        [fs].into_iter()
            .chain(provisioners)
            .map(|found| Found { version: env!("CARGO_PKG_VERSION").parse().ok(), ..found })
    }

    /// The port of a provider that is already running, and the setting that says so.
    pub(crate) fn attachment(&self, spec: &PluginSpec) -> Result<Option<(u16, String)>> {
        match (spec.kind, &spec.location) {
            (Kind::Provider, Location::Port(port)) => Ok(Some((*port, "the request".into()))),
            (Kind::Provider, Location::Search) => self.attachments.find(&spec.name),
            (kind, Location::Port(_)) => {
                Err(Error::Invalid(format!("only a provider can be attached to, not a {kind} plugin")))
            }
            _ => Ok(None),
        }
    }

    pub(crate) fn reattachment(&self, spec: &PluginSpec) -> Result<Option<Reattachment>> {
        let possible = (spec.kind, &spec.location) == (Kind::TerraformProvider, &Location::Search);
        if possible { Reattachment::find(&self.environment, &spec.name) } else { Ok(None) }
    }

    pub(crate) fn working_dir(&self, spec: &PluginSpec) -> PathBuf {
        spec.working_dir.as_ref().map_or_else(|| self.working_dir.clone(), |folder| self.discovery.absolute(folder))
    }
}

fn pathless(kind: Kind, name: &str, via: Via) -> Found {
    Found { kind, name: name.into(), version: None, path: None, via }
}
