//! The results of fuzzing. Their text has its secrets masked.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use crate::Map;
use crate::value::PropertyPath;

/// What [`Driver::fuzz`](crate::testing::Driver::fuzz) tried, and what it found. It displays as a summary for a person.
#[derive(Clone, Debug, Default)]
#[must_use]
#[non_exhaustive]
pub struct FuzzReport {
    /// The type of resource.
    pub token: String,
    /// The seed that gives these cases again.
    pub seed: u64,
    /// How many cases were tried, not counting those that shrank a finding.
    pub cases: usize,
    /// How many of them got past validation.
    pub valid: usize,
    /// How many of those the provider planned.
    pub planned: usize,
    /// How many of those it created, or `None` if mutations were not allowed.
    pub created: Option<usize>,
    /// The inputs that were held, among those at the top level and those in the example.
    pub held: Vec<PropertyPath>,
    /// Why the provider refused the first case, which is the example, if it did.
    pub first_refusal: Option<String>,
    /// The defect that ended the fuzzing, if one did.
    pub finding: Option<FuzzFinding>,
    /// The record files of resources that may still exist. The first such resource ends the fuzzing.
    pub leftovers: Vec<PathBuf>,
    /// Whether an [`Interrupt`](crate::testing::Interrupt) ended the fuzzing, or the shrinking of its finding.
    pub was_stopped: bool,
    /// How long the cases took, without the provider's start and without shrinking.
    pub time: Duration,
}

/// A defect of a provider, with the smallest inputs that were found to show it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct FuzzFinding {
    /// The name of the check that failed, such as `does_not_crash`.
    pub check: String,
    /// What happened.
    pub reason: String,
    /// The number of the case that first showed it, from 1.
    pub case: usize,
    /// The inputs, after shrinking.
    pub inputs: Map,
    /// Those of them that were unknown in a first plan.
    pub unknown: Vec<PropertyPath>,
    /// The inputs that an update changed, if it takes one.
    pub update: Map,
    /// The text of a [scenario](crate::testing::Scenario) that fails because of it. There is none if the provider
    /// crashed, and no case does that by itself.
    pub scenario: Option<String>,
    /// The environment variables that the scenario reads in place of your secrets and the provider's configuration. Each
    /// has a description of its value.
    pub variables: BTreeMap<String, String>,
}

impl FuzzReport {
    /// Returns why the fuzzing did not pass, or `None` if it did.
    ///
    /// It does not pass if it found a defect, may have left a resource, was interrupted, or tested nothing because the
    /// provider refused every case.
    pub fn failure(&self) -> Option<String> {
        Some(match &self.finding {
            Some(finding) => format!("case {} fails {}", finding.case, finding.check),
            None if !self.leftovers.is_empty() => "a resource may be left".into(),
            None if self.was_stopped => "it was interrupted".into(),
            None if self.created.unwrap_or(self.planned) == 0 => {
                "the provider refused every case; give an example that it accepts".into()
            }
            None => return None,
        })
    }

    /// Asserts that there is no [failure](FuzzReport::failure), for use in a `#[test]`.
    ///
    /// # Panics
    ///
    /// Panics if there is one, with the whole report as the message.
    #[track_caller]
    pub fn assert_passed(&self) {
        assert!(self.failure().is_none(), "\n{self}");
    }
}

impl fmt::Display for FuzzReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let FuzzReport { token, seed, cases, valid, planned, .. } = self;
        let plural = if *cases == 1 { "" } else { "s" };
        writeln!(f, "{token}: {cases} case{plural} in {:.2}s, with the seed {seed}", self.time.as_secs_f64())?;
        write!(f, "{valid} got past validation ({}%), {planned} planned", valid * 100 / (*cases).max(1))?;
        match self.created {
            Some(created) => writeln!(f, ", {created} created")?,
            None => writeln!(f)?,
        }
        if !self.held.is_empty() {
            writeln!(f, "held: {}", self.held.iter().map(PropertyPath::to_string).collect::<Vec<_>>().join(", "))?;
        }
        if let Some(refusal) = &self.first_refusal {
            writeln!(f, "\nthe first case was refused: {refusal}")?;
        }
        if let Some(finding) = &self.finding {
            writeln!(f, "\n---- {} ----\n{}", finding.check, finding.reason)?;
            if let Some(scenario) = &finding.scenario {
                write!(f, "\n{scenario}")?;
            }
        }
        match self.failure() {
            Some(failure) => writeln!(f, "\nfuzz result: FAILED. {failure}"),
            None => writeln!(f, "\nfuzz result: ok"),
        }
    }
}
