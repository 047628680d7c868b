//! Finds what an upgrade from one version of a provider to another would break.
//!
//! | Module | Job |
//! |---|---|
//! | this one | Finds the two versions, and gets their schemas |
//! | [`schemas`], [`properties`], [`types`] | Compare two schemas. They make no call |
//! | [`resources`], [`upgrade`] | Plan the resources of records and scenarios with both versions, and compare the plans |
//! | [`findings`], [`rendering`] | The result, and its formats |

mod findings;
mod properties;
mod rendering;
mod resources;
mod schemas;
mod types;
mod upgrade;

pub use findings::{CompatFinding, Compatibility};
use resources::ResourceChecker;
use schemas::{CONFIG_TOKEN, compare_schemas};

use super::interrupt::RunPurpose;
use super::{Driver, Scenario};
use crate::provider::Parameters;
use crate::record::State;
use crate::{Error, Event, Host, Kind, Location, PluginSpec, Result, Run, Schema, Severity, ToSpec};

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
        let old_path = self.host.locate(&old)?.path;
        if old_path.is_some() && old_path == self.host.locate(&new)?.path {
            let message = format!("{} and {} are the same executable", compat.old, compat.new);
            self.host.log(Event::new(Severity::Warning, message));
        }
        let scenarios: Vec<Scenario> = compat.scenarios.iter().map(|each| each.clone().with_provider(&old)).collect();
        for scenario in &scenarios {
            self.check(scenario)?;
        }
        let run = self.interrupt.begin_run(self.host, RunPurpose::Test)?;
        let schema = |spec| load_schema(self.host, &run, spec, compat.parameters.as_ref());
        let has_resources = !scenarios.is_empty() || !compat.records.is_empty();
        let found = match schema(&old).and_then(|old| Ok((old, schema(&new)?))) {
            Ok((old, new)) => compare_schemas(&old, &new, &|| run.is_stopped())?,
            // A Pulumi provider need not have a schema, and its resources can still be checked.
            Err(error @ Error::Unimplemented { .. }) if has_resources => {
                let reason = format!("the schemas were not compared, since {error}");
                let note = CompatFinding { token: CONFIG_TOKEN.into(), reason, ..CompatFinding::default() };
                Compatibility { other: vec![note], ..Compatibility::default() }
            }
            Err(error) => return Err(error),
        };

        let mut checker = ResourceChecker::new(self.host, &run, [&old, &new], found);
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
/// A record's directory may have a lock file, which would otherwise choose the version for both sides. So may the
/// current one, whose lock file chooses only for a side that names no version.
fn pin(host: &Host, spec: &PluginSpec) -> Result<PluginSpec> {
    let found = host.locate(PluginSpec { ignores_lock_file: spec.version.is_some(), ..spec.clone() })?;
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
