//! The contract that any resource should keep, checked with no scenario written.

mod checks;
mod likeness;

use checks::{Trial, not_applicable};

use super::report::{INTERRUPTED, Tally};
use super::rig::{Rig, TIMEOUT};
use super::{Driver, Report, Verdict};
use crate::error::{Error, Result};
use crate::state::record::Target;
use crate::value::{Map, Value, suggestion};

/// A resource to take through its life. It is really created, and then deleted.
///
/// ```
/// use provhost::record::Target;
/// use provhost::testing::{Driver, Verify};
/// use provhost::{Host, props};
///
/// # let folder = tempfile::tempdir().unwrap();
/// let host = Host::builder().working_dir(folder.path()).build()?;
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

type Check = fn(&mut Trial<'_, '_>) -> Result<Verdict>;

/// Each with whether it needs the resource.
const CHECKS: [(&str, bool, Check); 11] = [
    ("check_is_repeatable", false, |trial| trial.check_is_repeatable()),
    ("create_succeeds", false, |trial| trial.create()),
    ("preview_agrees", true, |trial| trial.preview_agrees()),
    ("unchanged_diff_is_empty", true, |trial| trial.diff_is_empty().map(Verdict::of)),
    ("read_shows_no_drift", true, |trial| trial.drift().map(Verdict::of)),
    ("import_matches", true, |trial| trial.import_matches()),
    ("update_converges", true, |trial| trial.update_converges()),
    ("secrets_stay_secret", true, |trial| trial.secrets_stay_secret()),
    ("delete_succeeds", true, |trial| trial.delete()),
    ("gone_after_delete", true, |trial| trial.is_gone()),
    ("cancel_is_answered", false, |trial| trial.cancel()),
];

impl Verify {
    /// Mark an input as secret to have that checked too.
    pub fn new(target: Target, inputs: Map) -> Verify {
        Verify { target, inputs, update: Map::new(), import_id: "${id}".into(), skipped: Vec::new() }
    }

    /// Inputs to lay over the first ones, for an update.
    pub fn update(self, changes: Map) -> Verify {
        Verify { update: changes, ..self }
    }

    /// What to import it by, if not by its id. `${id}` and `${outputs.NAME}` in it stand for those.
    pub fn import_id(self, id: &str) -> Verify {
        Verify { import_id: id.into(), ..self }
    }

    /// Leaves out a check, by the name that a report has for it.
    pub fn skip(mut self, check: &str) -> Result<Verify> {
        let known = CHECKS.map(|(name, ..)| name.to_owned());
        if !known.iter().any(|name| name == check) {
            return Err(Error::Invalid(format!("there is no check {check:?}{}", suggestion(check, &known))));
        }
        self.skipped.push(check.into());
        Ok(self)
    }
}

impl Driver<'_> {
    /// Runs every check that applies, and cleans up. An error means that the provider could not be set up.
    pub fn verify(&self, verify: &Verify) -> Result<Report> {
        let (mut rig, mut tally) = (Rig::new(self)?, Tally::new(self, verify.target.urn.type_token()));
        let tried = Trial::new(self, &mut rig, verify).map(|mut trial| {
            for (name, needs_resource, check) in CHECKS {
                let verdict = match () {
                    () if self.interrupt.is_stopped() => Verdict::Skipped(INTERRUPTED.into()),
                    () if verify.skipped.iter().any(|skipped| skipped == name) => not_applicable("it was left out"),
                    () if needs_resource && trial.made.is_none() => not_applicable("nothing was created"),
                    () => match check(&mut trial) {
                        Err(error @ Error::Unimplemented { .. }) if !name.ends_with("succeeds") => {
                            not_applicable(error)
                        }
                        verdict => verdict.unwrap_or_else(|error| Verdict::Failed(error.to_string())),
                    },
                };
                tally.add(name, verdict);
            }
        });
        rig.clean_up(&mut tally, TIMEOUT);
        tried.map(|()| tally.finish())
    }
}
