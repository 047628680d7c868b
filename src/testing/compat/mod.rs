//! Finds what an upgrade from one version of a provider to another would break.
//!
//! | Module | Job |
//! |---|---|
//! | this one | Finds the two versions, and takes scenarios and records through them |
//! | [`schemas`], [`properties`], [`types`] | Compare two schemas. They make no call |
//! | [`upgrade`] | Plans one resource with both versions, and compares the plans |
//! | [`findings`], [`rendering`] | The result, and its formats |

mod findings;
mod properties;
mod rendering;
mod schemas;
mod types;
mod upgrade;

use std::collections::{HashMap, HashSet};

pub use findings::{CompatFinding, Compatibility};
use properties::Change;
use upgrade::Upgrade;

use super::interrupt::RunPurpose;
use super::report::INTERRUPTED;
use super::timeout::DEFAULT_TIMEOUT;
use super::{Driver, Scenario, Verdict};
use crate::provider::{Conventions, Parameters};
use crate::record::State;
use crate::{
    Error, Event, Host, Kind, Location, Map, PluginSpec, ProviderHandle, Result, Run, Schema, Severity, ToSpec,
};

/// Two versions of a provider to compare, and the resources to try the upgrade on. [`Driver::compat`] runs it.
///
/// ```no_run
/// use provhost::Host;
/// use provhost::testing::{Compat, Driver, Scenario};
///
/// let host = Host::from_env()?;
/// let compat = Compat::new("tf:random@3.1.0", "./terraform-provider-random")?
///     .scenario(Scenario::open("tests/pets.yaml")?)
///     .records("db.json", [("db.json".into(), provhost::record::load(&host, "db.json")?)]);
/// Driver::new(&host).compat(&compat)?.assert_passed();
/// # Ok::<(), provhost::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Compat {
    old: PluginSpec,
    new: PluginSpec,
    parameters: Option<Parameters>,
    scenarios: Vec<Scenario>,
    /// Each group of records with its name, and each record with its own.
    records: Vec<(String, Vec<(String, State)>)>,
}

impl Compat {
    /// Returns a comparison of two providers' schemas alone.
    ///
    /// # Errors
    ///
    /// Returns [`Error::Invalid`] if either is not a valid spec.
    pub fn new(old: impl ToSpec, new: impl ToSpec) -> Result<Compat> {
        let old = old.to_spec(Kind::Provider)?;
        let new = new.to_spec(Kind::Provider)?;
        // An executable whose name does not show its ecosystem is of the other version's.
        let (old, new) = (old.in_place_of(&new), new.in_place_of(&old));
        Ok(Compat { old, new, parameters: None, scenarios: Vec::new(), records: Vec::new() })
    }

    /// Compares the schemas of the package that these parameters turn both providers into.
    #[must_use]
    pub fn parameters(self, parameters: Parameters) -> Compat {
        Compat { parameters: Some(parameters), ..self }
    }

    /// Adds a scenario. It is run with the old version, which **creates real resources** and deletes them afterwards.
    /// Each is taken through the new version after every step that creates or changes it.
    #[must_use]
    pub fn scenario(mut self, scenario: Scenario) -> Compat {
        self.scenarios.push(scenario);
        self
    }

    /// Adds the states of some records, each with a name for its findings. `source` says where they are all from, such
    /// as a deployment. Those of other providers are left out, but at least one has to be of this provider.
    ///
    /// Their resources are read and planned, with the stored configuration. Nothing is changed or written.
    #[must_use]
    pub fn records(mut self, source: impl Into<String>, states: impl IntoIterator<Item = (String, State)>) -> Compat {
        self.records.push((source.into(), states.into_iter().collect()));
        self
    }
}

impl Driver<'_> {
    /// Compares two versions of a provider, and blocks until that is done and the scenarios' resources are deleted.
    /// Neither version is configured unless there are scenarios or records.
    ///
    /// # Errors
    ///
    /// An error means that nothing was created: a provider was not found or gave no schema, a scenario failed its
    /// [check](Driver::check), or an interrupt came before the schemas were compared. What goes wrong later is in
    /// [`Compatibility::unchecked`].
    pub fn compat(&self, compat: &Compat) -> Result<Compatibility> {
        let old = pin(self.host, &compat.old)?;
        let new = pin(self.host, &compat.new)?;
        if self
            .host
            .locate(&old)?
            .path
            .is_some_and(|path| self.host.locate(&new).is_ok_and(|new| new.path == Some(path)))
        {
            let message = format!("{} and {} are the same executable", compat.old, compat.new);
            self.host.log(Event::new(Severity::Warning, message));
        }
        let scenarios: Vec<Scenario> = compat.scenarios.iter().map(|each| each.clone().with_provider(&old)).collect();
        for scenario in &scenarios {
            self.check(scenario)?;
        }
        let run = self.interrupt.begin_run(self.host, RunPurpose::Test)?;
        let old_schema = load_schema(self.host, &run, &old, compat.parameters.as_ref())?;
        let new_schema = load_schema(self.host, &run, &new, compat.parameters.as_ref())?;
        let found = schemas::compare_schemas(&old_schema, &new_schema, &|| run.is_stopped())?;

        let mut checker = ResourceChecker::new(self.host, &run, [&old, &new], old_schema.conventions(), found);
        for (source, states) in &compat.records {
            checker.check_records(source, states);
        }
        for scenario in &scenarios {
            checker.check_scenario(self, scenario);
        }
        Ok(checker.found)
    }
}

/// Returns a spec that names the same executable in any working directory.
///
/// A record's directory may have a lock file, which would otherwise choose the version for both sides.
fn pin(host: &Host, spec: &PluginSpec) -> Result<PluginSpec> {
    let found = host.locate(spec)?;
    let mut pinned = spec.clone();
    pinned.kind = found.kind;
    if let (Kind::TerraformProvider, Some(path)) = (found.kind, found.path) {
        pinned.location = Location::Path(path);
    }
    Ok(pinned)
}

fn load_schema(host: &Host, run: &Run, spec: &PluginSpec, parameters: Option<&Parameters>) -> Result<Schema> {
    let Some(parameters) = parameters else { return host.schema(run, spec) };
    let provider = host.load(run, spec)?;
    provider.parameterize(run, parameters)?;
    provider.typed_schema(run)
}

/// Takes resources through the upgrade, and adds what it finds to what the schemas showed.
struct ResourceChecker<'a> {
    host: &'a Host,
    run: &'a Run,
    old: &'a PluginSpec,
    new: &'a PluginSpec,
    conventions: Conventions,
    /// The paths that the schemas show to be broken, by token.
    broken_paths: HashMap<String, Vec<String>>,
    /// The shared providers that have been used since they were last closed, by their spec and configuration.
    providers: Vec<(PluginSpec, crate::Config, ProviderHandle)>,
    found: Compatibility,
    /// What has been reported, since a scenario's resource is checked more than once and may show the same each time.
    reported: HashSet<CompatFinding>,
}

impl<'a> ResourceChecker<'a> {
    fn new(
        host: &'a Host,
        run: &'a Run,
        [old, new]: [&'a PluginSpec; 2],
        conventions: Conventions,
        found: Compatibility,
    ) -> ResourceChecker<'a> {
        let mut broken_paths: HashMap<String, Vec<String>> = HashMap::new();
        for finding in &found.breaking {
            broken_paths.entry(finding.token.clone()).or_default().push(finding.path.clone());
        }
        let providers = Vec::new();
        ResourceChecker { host, run, old, new, conventions, broken_paths, providers, found, reported: HashSet::new() }
    }

    fn check_records(&mut self, source: &str, states: &[(String, State)]) {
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

    fn check_scenario(&mut self, driver: &Driver<'_>, scenario: &Scenario) {
        let name = scenario.name();
        if self.run.is_stopped() {
            return self.add_unchecked(name, "", INTERRUPTED);
        }
        let mut has_any = false;
        let ran = driver.run_steps_watching(scenario, |resource| {
            let label = format!("{name}::{}", resource.name);
            match crate::record::load(self.host, &resource.record) {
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
