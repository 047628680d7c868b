//! Finds the resources in records and scenarios, and has each one [upgraded](super::upgrade).

use std::collections::{HashMap, HashSet};

use super::findings::{CompatFinding, Compatibility};
use super::properties::Change;
use super::upgrade::Upgrade;
use crate::provider::Conventions;
use crate::record::{self, State};
use crate::testing::report::INTERRUPTED;
use crate::testing::timeout::DEFAULT_TIMEOUT;
use crate::testing::{Driver, Scenario, Verdict};
use crate::{Config, Error, Host, Kind, Map, PluginSpec, ProviderHandle, Result, Run};

/// Takes resources through the upgrade, and adds what it finds to what the schemas showed.
pub(super) struct ResourceChecker<'a> {
    host: &'a Host,
    run: &'a Run,
    old: &'a PluginSpec,
    new: &'a PluginSpec,
    conventions: Conventions,
    /// The paths that the schemas show to be broken, by token.
    broken_paths: HashMap<String, Vec<String>>,
    /// The shared providers that have been used since they were last closed, by their spec and configuration.
    providers: Vec<(PluginSpec, Config, ProviderHandle)>,
    pub(super) found: Compatibility,
    /// What has been reported, since a scenario's resource is checked more than once and may show the same each time.
    reported: HashSet<CompatFinding>,
}

impl<'a> ResourceChecker<'a> {
    pub(super) fn new(
        host: &'a Host,
        run: &'a Run,
        [old, new]: [&'a PluginSpec; 2],
        found: Compatibility,
    ) -> ResourceChecker<'a> {
        let mut broken_paths: HashMap<String, Vec<String>> = HashMap::new();
        for finding in &found.breaking {
            broken_paths.entry(finding.token.clone()).or_default().push(finding.path.clone());
        }
        let conventions =
            if old.kind == Kind::TerraformProvider { Conventions::Terraform } else { Conventions::Pulumi };
        let providers = Vec::new();
        ResourceChecker { host, run, old, new, conventions, broken_paths, providers, found, reported: HashSet::new() }
    }

    pub(super) fn check_records(&mut self, source: &str, states: &[(String, State)]) {
        let mut has_any = false;
        for (name, state) in states {
            if is_resource_of(state, self.old) || is_resource_of(state, self.new) {
                has_any = true;
                self.check_resource(name, state, &state.inputs);
            }
        }
        if !has_any {
            self.add_unchecked(source, "", &format!("it has no resource of the provider {}", self.old.name));
        }
    }

    pub(super) fn check_scenario(&mut self, driver: &Driver<'_>, scenario: &Scenario) {
        let name = scenario.name();
        if self.run.is_stopped() {
            return self.add_unchecked(name, "", INTERRUPTED);
        }
        let mut has_any = false;
        let ran = driver.run_steps_watching(scenario, |resource| {
            let label = format!("{name}::{}", resource.name);
            match record::load(self.host, &resource.record) {
                Ok(state) if is_resource_of(&state, self.old) => self.check_resource(&label, &state, &resource.inputs),
                Ok(_) => return,
                Err(error) => self.add_unchecked(&label, "", &error.to_string()),
            }
            has_any = true;
        });
        // They run in the scenario's directory, which is about to be removed.
        for (_, _, provider) in self.providers.drain(..) {
            provider.close();
        }
        let report = match ran {
            Ok(ran) => ran.clean_up(),
            Err(error) => return self.add_unchecked(name, "", &error.to_string()),
        };
        for case in &report.cases {
            if let Verdict::Failed(reason) = &case.verdict {
                self.add_unchecked(name, "", &format!("\"{}\" failed with the old version: {reason}", case.name));
            }
        }
        if !has_any && report.passed() {
            self.add_unchecked(name, "", &format!("it creates no resource with the provider {}", self.old.name));
        }
        self.found.leftovers.extend(report.leftovers);
    }

    fn check_resource(&mut self, name: &str, state: &State, inputs: &Map) {
        let token = state.urn.type_token();
        let changes = self.try_upgrade(state, inputs);
        // A provider answers a stop with errors, which say nothing about the upgrade.
        if self.run.is_stopped() {
            return self.add_unchecked(name, token, INTERRUPTED);
        }
        let changes = match changes {
            Ok(changes) => changes,
            Err(error) => return self.add_unchecked(name, token, &error.to_string()),
        };
        let checked = self.finding(name, "", "", "");
        if self.reported.insert(checked.clone()) {
            self.found.resources.extend(checked.resource);
        }
        for Change { path, impact, reason } in changes {
            let finding = self.finding(name, token, &path, &reason);
            if self.reported.insert(finding.clone()) {
                self.found.add(impact, finding);
            }
        }
    }

    fn try_upgrade(&mut self, state: &State, inputs: &Map) -> Result<Vec<Change>> {
        if state.existing().is_none() {
            return Err(Error::Invalid("its record holds no resource that exists".into()));
        }
        let old = self.provider(self.old, state)?;
        let new = self.provider(self.new, state)?;
        let broken_paths = self.broken_paths.get(state.urn.type_token()).map_or(&[][..], Vec::as_slice);
        Upgrade { run: self.run, old: &old, new: &new, conventions: self.conventions, state, inputs, broken_paths }
            .check()
    }

    /// Returns one of the versions, set up as a resource's own provider is. Its first call starts it.
    fn provider(&mut self, version: &PluginSpec, state: &State) -> Result<ProviderHandle> {
        let spec = version.in_place_of(&state.setup.spec);
        let config = &state.setup.config;
        if let Some((.., provider)) = self.providers.iter().find(|used| used.0 == spec && used.1 == *config) {
            return Ok(provider.clone());
        }
        let provider = self.host.shared_provider(&spec, config.clone())?.with_timeout(DEFAULT_TIMEOUT);
        self.providers.push((spec, config.clone(), provider.clone()));
        Ok(provider)
    }

    fn add_unchecked(&mut self, resource: &str, token: &str, reason: &str) {
        let finding = self.finding(resource, token, "", reason);
        if self.reported.insert(finding.clone()) {
            self.found.unchecked.push(finding);
        }
    }

    fn finding(&self, resource: &str, token: &str, path: &str, reason: &str) -> CompatFinding {
        let mask = |text| self.host.mask(text);
        CompatFinding { token: token.into(), path: mask(path), reason: mask(reason), resource: Some(mask(resource)) }
    }
}

/// Returns whether a resource was made by some version of a provider.
fn is_resource_of(state: &State, provider: &PluginSpec) -> bool {
    let bare_name = |spec: &PluginSpec| spec.name.rsplit('/').next().map(String::from);
    state.setup.spec.kind == provider.kind && bare_name(&state.setup.spec) == bare_name(provider)
}
