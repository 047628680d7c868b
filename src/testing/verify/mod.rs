//! Checks a provider against the rules that every resource should follow. It needs no scenario.

mod arguments;
mod checks;
mod import;
mod preview;
mod verifier;

pub(super) use arguments::names_verified_resource;
use verifier::{Verifier, not_applicable};

use super::Driver;
use super::fixture::{Fixture, Sharing};
use super::report::{INTERRUPTED, Report, ReportBuilder, Verdict};
use super::timeout::DEFAULT_TIMEOUT;
use crate::formats::references::Scope;
use crate::record::Target;
use crate::value::{PropertyPath, suggestion};
use crate::{Error, Map, Result};

/// A resource to create, read, import, update and delete, in order to check its provider. [`Driver::verify`] runs it.
///
/// The resource is really created, and deleted afterwards.
///
/// ```
/// use provhost::record::Target;
/// use provhost::testing::{Driver, Verify};
/// use provhost::{Host, props};
///
/// # let directory = tempfile::tempdir().unwrap();
/// let host = Host::builder().working_dir(directory.path()).build()?;
/// let file = Verify::new(Target::of("fs:index:File")?, props! { "path": "note", "content": "one" });
/// Driver::new(&host).verify(&file.update(props! { "content": "two" }))?.assert_passed();
/// # Ok::<(), provhost::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Verify {
    target: Target,
    inputs: Map,
    update: Map,
    import_id: Option<String>,
    /// What else the references in `import_id` can name. Only a scenario has any.
    scope: Scope,
    ignored: Vec<PropertyPath>,
    skipped: Vec<&'static str>,
}

/// Who uses the process of the provider that is verified.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum ProviderUse {
    /// Only the verification does.
    Exclusive,
    /// A scenario's other steps do too, so it must not be cancelled.
    Shared,
}

/// One check of a verification. `name` is the name of its case in the report.
struct Check {
    name: &'static str,
    needs: Needs,
    run: fn(&mut Verifier<'_, '_>) -> Result<Verdict>,
}

/// What must exist for a check to apply.
#[derive(PartialEq)]
enum Needs {
    Provider,
    Resource,
}

/// The checks, in the order in which they run.
const CHECKS: [Check; 13] = [
    Check { name: "check_is_repeatable", needs: Needs::Provider, run: |verifier| verifier.check_is_repeatable() },
    Check { name: "create_succeeds", needs: Needs::Provider, run: |verifier| verifier.create_succeeds() },
    Check { name: "preview_agrees", needs: Needs::Resource, run: |verifier| verifier.preview_agrees() },
    Check {
        name: "unchanged_diff_is_empty",
        needs: Needs::Resource,
        run: |verifier| verifier.unchanged_diff_is_empty(),
    },
    Check { name: "read_shows_no_drift", needs: Needs::Resource, run: |verifier| verifier.read_shows_no_drift() },
    Check { name: "import_matches", needs: Needs::Resource, run: |verifier| verifier.import_matches() },
    Check { name: "import_diff_is_empty", needs: Needs::Resource, run: |verifier| verifier.import_diff_is_empty() },
    Check { name: "update_converges", needs: Needs::Resource, run: |verifier| verifier.update_converges() },
    Check { name: "secrets_stay_secret", needs: Needs::Resource, run: |verifier| verifier.secrets_stay_secret() },
    Check { name: "delete_succeeds", needs: Needs::Resource, run: |verifier| verifier.delete_succeeds() },
    Check { name: "gone_after_delete", needs: Needs::Resource, run: |verifier| verifier.gone_after_delete() },
    Check { name: "recreated_when_gone", needs: Needs::Resource, run: |verifier| verifier.recreated_when_gone() },
    Check { name: "cancel_is_answered", needs: Needs::Provider, run: |verifier| verifier.cancel_is_answered() },
];

/// The checks of the calls that every provider must implement. Any other check is skipped if its call is unimplemented.
const REQUIRED_CHECKS: [&str; 2] = ["create_succeeds", "delete_succeeds"];

impl Verify {
    /// Returns a verification of a resource with these inputs. If an input is secret, it checks that it stays secret.
    pub fn new(target: Target, inputs: Map) -> Verify {
        Verify {
            target,
            inputs,
            update: Map::new(),
            import_id: None,
            scope: Scope::default(),
            ignored: Vec::new(),
            skipped: Vec::new(),
        }
    }

    /// Sets the inputs to change in an update. Without any, the update is not checked.
    pub fn update(self, changes: Map) -> Verify {
        Verify { update: changes, ..self }
    }

    /// Sets the id to import the resource by, if that is not its own id.
    ///
    /// `${id}` and `${outputs.NAME}` in it are replaced with the resource's id and outputs. Without this, the checks of
    /// an import do not apply to a Terraform resource whose provider refuses its own id.
    pub fn import_id(self, id: &str) -> Verify {
        Verify { import_id: Some(id.into()), ..self }
    }

    /// Like [`import_id`](Verify::import_id), but the id may also refer to what is in `scope`.
    pub(super) fn import_id_in(self, id: &str, scope: Scope) -> Verify {
        Verify { scope, ..self.import_id(id) }
    }

    /// Leaves the value at this path, and all that is inside it, out of every comparison. A `*` in it matches any key or
    /// index.
    pub fn ignore(mut self, path: PropertyPath) -> Verify {
        self.ignored.push(path);
        self
    }

    /// Skips the check that has this name in the report.
    ///
    /// # Errors
    ///
    /// Returns [`Error::Invalid`] if no check has this name.
    pub fn skip(mut self, check: &str) -> Result<Verify> {
        self.skipped.push(check_name(check)?);
        Ok(self)
    }

    fn skips(&self, check: &str) -> bool {
        self.skipped.contains(&check)
    }
}

/// Returns the check's own spelling of its name, or an error if there is no such check.
pub(super) fn check_name(name: &str) -> Result<&'static str> {
    match CHECKS.iter().find(|check| check.name == name) {
        Some(check) => Ok(check.name),
        None => {
            let hint = suggestion(name, &CHECKS.map(|check| check.name.to_owned()));
            Err(Error::Invalid(format!("there is no check {name:?}{hint}")))
        }
    }
}

impl Driver<'_> {
    /// Runs every check that applies, and then deletes the resource if it still exists. Blocks until all that is done.
    ///
    /// # Errors
    ///
    /// A check that fails is in the report, and is not an error. An error means that nothing was created:
    ///
    /// - [`Error::Invalid`] if the update changes nothing or the provider rejects it, or if the import id or an ignored
    ///   path names a property that the type lacks.
    /// - The error from starting and configuring the provider, or from setting up a run or the temporary directory.
    pub fn verify(&self, verify: &Verify) -> Result<Report> {
        let mut builder = ReportBuilder::new(self, verify.target.urn.type_token());
        let mut fixture = Fixture::new(self, Sharing::Allowed)?;
        let mut run_checks = || {
            let provider = fixture.provider(&verify.target.provider, &verify.target.config)?;
            verify.check_arguments(&provider, &fixture.run()?)?;
            let add_case = |name, verdict, note| builder.add_check(name, verdict, note);
            verify.run_checks(&mut fixture, ProviderUse::Exclusive, add_case)
        };
        let result = run_checks();
        fixture.clean_up(&mut builder, DEFAULT_TIMEOUT);
        result?;
        Ok(builder.finish())
    }
}

impl Verify {
    /// Starts the provider, and passes the name, verdict and note of each of [`CHECKS`] to `report`.
    pub(super) fn run_checks(
        &self,
        fixture: &mut Fixture<'_>,
        provider_use: ProviderUse,
        mut report: impl FnMut(&'static str, Verdict, Option<String>),
    ) -> Result<()> {
        let interrupt = fixture.driver.interrupt();
        let mut verifier = Verifier::new(fixture, self, provider_use)?;
        for check in CHECKS {
            let verdict = if interrupt.is_stopped() || verifier.run.is_stopped() {
                Verdict::Skipped(INTERRUPTED.into())
            } else if self.skips(check.name) {
                not_applicable("it was left out")
            } else if check.needs == Needs::Resource && verifier.resource.is_none() {
                not_applicable("nothing was created")
            } else {
                match (check.run)(&mut verifier) {
                    Ok(verdict) => verdict,
                    Err(error @ Error::Unimplemented { .. }) if !REQUIRED_CHECKS.contains(&check.name) => {
                        not_applicable(error)
                    }
                    Err(error) => Verdict::Failed(error.to_string()),
                }
            };
            report(check.name, verdict, verifier.note.take());
        }
        Ok(())
    }
}
