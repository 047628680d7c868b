//! Checks a provider against the rules that every resource should follow. It needs no scenario.

mod checks;
mod comparison;

use checks::{Verifier, not_applicable};

use super::Driver;
use super::fixture::Fixture;
use super::report::{INTERRUPTED, Report, ReportBuilder, Verdict};
use super::timeout::DEFAULT_TIMEOUT;
use crate::record::Target;
use crate::value::suggestion;
use crate::{Error, Map, Result, Value};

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
    import_id: Value,
    skipped: Vec<String>,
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
const CHECKS: [Check; 11] = [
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
    Check { name: "update_converges", needs: Needs::Resource, run: |verifier| verifier.update_converges() },
    Check { name: "secrets_stay_secret", needs: Needs::Resource, run: |verifier| verifier.secrets_stay_secret() },
    Check { name: "delete_succeeds", needs: Needs::Resource, run: |verifier| verifier.delete_succeeds() },
    Check { name: "gone_after_delete", needs: Needs::Resource, run: |verifier| verifier.gone_after_delete() },
    Check { name: "cancel_is_answered", needs: Needs::Provider, run: |verifier| verifier.cancel_is_answered() },
];

/// The checks of the calls that every provider must implement. Any other check is skipped if its call is unimplemented.
const REQUIRED_CHECKS: [&str; 2] = ["create_succeeds", "delete_succeeds"];

impl Verify {
    /// Returns a verification of a resource with these inputs. If an input is secret, it checks that it stays secret.
    pub fn new(target: Target, inputs: Map) -> Verify {
        Verify { target, inputs, update: Map::new(), import_id: "${id}".into(), skipped: Vec::new() }
    }

    /// Sets the inputs to change in an update. Without any, the update is not checked.
    pub fn update(self, changes: Map) -> Verify {
        Verify { update: changes, ..self }
    }

    /// Sets the id to import the resource by, if that is not its own id.
    ///
    /// `${id}` and `${outputs.NAME}` in it are replaced with the resource's id and outputs.
    pub fn import_id(self, id: &str) -> Verify {
        Verify { import_id: id.into(), ..self }
    }

    /// Skips the check that has this name in the report.
    ///
    /// # Errors
    ///
    /// Returns [`Error::Invalid`] if no check has this name.
    pub fn skip(mut self, check: &str) -> Result<Verify> {
        let names = CHECKS.map(|known| known.name.to_owned());
        if !names.iter().any(|name| name == check) {
            return Err(Error::Invalid(format!("there is no check {check:?}{}", suggestion(check, &names))));
        }
        self.skipped.push(check.into());
        Ok(self)
    }

    fn skips(&self, check: &str) -> bool {
        self.skipped.iter().any(|name| name == check)
    }
}

impl Driver<'_> {
    /// Runs every check that applies, and then deletes the resource if it still exists. Blocks until all that is done.
    ///
    /// # Errors
    ///
    /// A check that fails is in the report, and is not an error. An error means that the provider could not be started
    /// and configured, or that a run or the temporary directory could not be set up.
    pub fn verify(&self, verify: &Verify) -> Result<Report> {
        let mut fixture = Fixture::new(self)?;
        let mut builder = ReportBuilder::new(self, verify.target.urn.type_token());
        let result = self.run_checks(verify, &mut fixture, &mut builder);
        fixture.clean_up(&mut builder, DEFAULT_TIMEOUT);
        result?;
        Ok(builder.finish())
    }

    /// Starts the provider, and adds a case to the report for each of [`CHECKS`].
    fn run_checks<'a>(
        &'a self,
        verify: &Verify,
        fixture: &mut Fixture<'a>,
        builder: &mut ReportBuilder<'_>,
    ) -> Result<()> {
        let mut verifier = Verifier::new(self.host, fixture, verify)?;
        for check in CHECKS {
            let verdict = if self.interrupt.is_stopped() {
                Verdict::Skipped(INTERRUPTED.into())
            } else if verify.skips(check.name) {
                not_applicable("it was left out")
            } else if check.needs == Needs::Resource && !verifier.has_resource() {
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
            builder.add_case(check.name, verdict);
        }
        Ok(())
    }
}
