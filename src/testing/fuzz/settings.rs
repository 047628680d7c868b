//! [`Fuzz`]: what to fuzz, and how.

use std::path::PathBuf;
use std::time::Duration;

use crate::record::Target;
use crate::testing::Verify;
use crate::testing::planning::OPTIONAL_CHECKS;
use crate::value::{PropertyPath, suggestion};
use crate::{Error, Map, Result};

const DEFAULT_PLANNED_CASES: usize = 1000;
const DEFAULT_CREATED_CASES: usize = 20;
const DEFAULT_JOBS: usize = 4;
const MAX_JOBS: usize = 64;
const DEFAULT_CALL_TIMEOUT: Duration = Duration::from_secs(10);

/// A type of resource to try with inputs that are made up. [`Driver::fuzz`](crate::testing::Driver::fuzz) runs it.
///
/// Each case is only validated and planned, unless you [allow mutations](Fuzz::allow_mutations).
///
/// ```
/// use provhost::record::Target;
/// use provhost::testing::{Driver, Fuzz};
/// use provhost::{Host, props};
///
/// let host = Host::from_env()?;
/// let file = Fuzz::new(Target::of("fs:index:File")?, props! { "path": "note", "content": "one" });
/// let report = Driver::new(&host).fuzz(&file.cases(100).seed(7))?;
/// report.assert_passed();
/// assert_eq!(report.held, ["path".parse()?]);
/// # Ok::<(), provhost::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Fuzz {
    pub(super) target: Target,
    pub(super) example: Map,
    cases: Option<usize>,
    pub(super) seed: u64,
    pub(super) jobs: usize,
    pub(super) call_timeout: Duration,
    pub(super) held: Vec<PropertyPath>,
    pub(super) released: Vec<PropertyPath>,
    pub(super) allow_mutations: bool,
    pub(super) skipped_in_plans: Vec<String>,
    pub(super) skipped_in_verify: Vec<String>,
    pub(super) ignored: Vec<PropertyPath>,
    pub(super) import_id: Option<String>,
    pub(super) scenario_dir: Option<PathBuf>,
}

impl Fuzz {
    /// Returns the fuzzing of a type. `example` has inputs that the provider accepts, for the cases to start from. It
    /// may be empty, or lack required inputs.
    pub fn new(target: Target, example: Map) -> Fuzz {
        Fuzz {
            target,
            example,
            cases: None,
            seed: 0,
            jobs: DEFAULT_JOBS,
            call_timeout: DEFAULT_CALL_TIMEOUT,
            held: Vec::new(),
            released: Vec::new(),
            allow_mutations: false,
            skipped_in_plans: Vec::new(),
            skipped_in_verify: Vec::new(),
            ignored: Vec::new(),
            import_id: None,
            scenario_dir: None,
        }
    }

    /// Sets how many cases to try. The default is 1,000, or 20 with mutations.
    pub fn cases(self, cases: usize) -> Fuzz {
        Fuzz { cases: Some(cases), ..self }
    }

    /// Sets the seed, which is 0 by default. The same seed gives the same cases, if the provider gives the same answers.
    pub fn seed(self, seed: u64) -> Fuzz {
        Fuzz { seed, ..self }
    }

    /// Sets how many cases are planned at once, from 1 to 64. The default is 4. It has no effect on the cases, and none
    /// at all with mutations.
    pub fn jobs(self, jobs: usize) -> Fuzz {
        Fuzz { jobs: jobs.clamp(1, MAX_JOBS), ..self }
    }

    /// Sets the time after which a call to validate or plan counts as a hang. The default is ten seconds.
    pub fn call_timeout(self, call_timeout: Duration) -> Fuzz {
        Fuzz { call_timeout, ..self }
    }

    /// Keeps an input as the example has it, or absent if the example lacks it. The path's indexes are ignored, and `*`
    /// stands for any key.
    ///
    /// An input that may name a host, a file or a command is held without this.
    pub fn hold(mut self, path: PropertyPath) -> Fuzz {
        self.held.push(path);
        self
    }

    /// Lets an input vary that would be held by default. The provider may act on whatever is made up for it.
    pub fn vary(mut self, path: PropertyPath) -> Fuzz {
        self.released.push(path);
        self
    }

    /// Sets whether each case that the provider plans also goes through [`Verify`], which creates a real resource and
    /// deletes it again. More inputs are then held, such as names, and numbers stay small.
    pub fn allow_mutations(self, allow_mutations: bool) -> Fuzz {
        Fuzz { allow_mutations, ..self }
    }

    /// Leaves out the check with this name, which may be one of [`Verify`]'s.
    ///
    /// # Errors
    ///
    /// Returns [`Error::Invalid`] if no check that can be left out has this name. Those for a crash and a hang cannot.
    pub fn skip(mut self, check: &str) -> Result<Fuzz> {
        let is_of_plans = OPTIONAL_CHECKS.contains(&check);
        match Verify::new(self.target.clone(), Map::new()).skip(check) {
            Ok(_) => self.skipped_in_verify.push(check.into()),
            Err(_) if is_of_plans => {}
            Err(error) => {
                return Err(match suggestion(check, &OPTIONAL_CHECKS.map(String::from)).as_str() {
                    "" => error,
                    hint => Error::Invalid(format!("there is no check {check:?}{hint}")),
                });
            }
        }
        if is_of_plans {
            self.skipped_in_plans.push(check.into());
        }
        Ok(self)
    }

    /// With mutations, does what [`Verify::ignore`] does.
    pub fn ignore(mut self, path: PropertyPath) -> Fuzz {
        self.ignored.push(path);
        self
    }

    /// With mutations, does what [`Verify::import_id`] does.
    pub fn import_id(self, id: &str) -> Fuzz {
        Fuzz { import_id: Some(id.into()), ..self }
    }

    /// Sets the directory in which a finding's scenario will be saved. Its paths are then relative to that, so that it
    /// also runs in another checkout.
    pub fn scenario_dir(self, directory: impl Into<PathBuf>) -> Fuzz {
        Fuzz { scenario_dir: Some(directory.into()), ..self }
    }

    pub(super) fn case_count(&self) -> usize {
        self.cases.unwrap_or(if self.allow_mutations { DEFAULT_CREATED_CASES } else { DEFAULT_PLANNED_CASES })
    }

    /// Returns the verification of one case.
    pub(super) fn verification(&self, inputs: Map, update: Map) -> Result<Verify> {
        let mut verify = Verify::new(self.target.clone(), inputs).update(update);
        if let Some(id) = &self.import_id {
            verify = verify.import_id(id);
        }
        for path in &self.ignored {
            verify = verify.ignore(path.clone());
        }
        for check in &self.skipped_in_verify {
            verify = verify.skip(check)?;
        }
        Ok(verify)
    }
}
