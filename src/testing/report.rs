//! What came of some tests. Its text has been masked, and is safe on a terminal.

use std::fmt;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use super::Driver;

/// The results of one scenario, verification or replay. It shows as `cargo test` would print it.
#[derive(Clone, Debug, Default)]
#[must_use]
#[non_exhaustive]
pub struct Report {
    /// What was tested.
    pub name: String,
    /// Each step, check or call, in order.
    pub cases: Vec<Case>,
    /// The records of resources that could not be deleted, and of creates that may have made one.
    pub leftovers: Vec<PathBuf>,
}

/// One step, check or call. It shows as one line.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Case {
    /// The name of its report.
    pub suite: String,
    /// Its own.
    pub name: String,
    /// What came of it.
    pub verdict: Verdict,
    /// How long it took.
    pub time: Duration,
}

impl Case {
    /// A case of the report named `suite`, which took no time.
    pub fn new(suite: impl Into<String>, name: impl Into<String>, verdict: Verdict) -> Case {
        Case { suite: suite.into(), name: name.into(), verdict, time: Duration::ZERO }
    }
}

/// What came of a [`Case`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// All was as expected.
    Passed,
    /// It was not, for this reason.
    Failed(String),
    /// It did not apply or could not be run, for this reason.
    Skipped(String),
}

impl Report {
    /// Whether something passed, and nothing failed.
    pub fn passed(&self) -> bool {
        matches!(self.count(), [(1..), 0, _])
    }

    /// For use in a `#[test]`.
    ///
    /// # Panics
    ///
    /// With the whole report, unless it [passed](Report::passed).
    #[track_caller]
    pub fn assert_passed(&self) {
        assert!(self.passed(), "\n{self}");
    }

    /// What follows the lines of the cases: each failure in full, and the totals.
    pub fn conclusion(reports: &[Report]) -> String {
        let all =
            Report { cases: reports.iter().flat_map(|report| report.cases.clone()).collect(), ..Report::default() };
        let ([passed, failed, ignored], seconds) = (all.count(), all.time().as_secs_f64());
        let mut text = String::from(if failed > 0 { "\nfailures:\n" } else { "" });
        for Case { suite, name, verdict, .. } in &all.cases {
            if let Verdict::Failed(reason) = verdict {
                text += &format!("\n---- {suite}::{name} ----\n{reason}\n");
            }
        }
        let result = if reports.iter().all(Report::passed) { "ok" } else { "FAILED" };
        format!(
            "{text}\ntest result: {result}. {passed} passed; {failed} failed; {ignored} ignored; finished in {seconds:.2}s\n"
        )
    }

    /// Passed, failed and skipped.
    pub(super) fn count(&self) -> [usize; 3] {
        self.cases.iter().fold([0; 3], |mut counts, case| {
            counts[match case.verdict {
                Verdict::Passed => 0,
                Verdict::Failed(_) => 1,
                Verdict::Skipped(_) => 2,
            }] += 1;
            counts
        })
    }

    pub(super) fn time(&self) -> Duration {
        self.cases.iter().map(|case| case.time).sum()
    }
}

/// A report that is being made. Each case is timed from the end of the one before.
pub(super) struct Tally<'a> {
    driver: &'a Driver<'a>,
    pub(super) report: Report,
    since: Instant,
}

impl<'a> Tally<'a> {
    pub(super) fn new(driver: &'a Driver<'a>, name: &str) -> Tally<'a> {
        let name = driver.host.mask(name).replace('\n', " ");
        Tally { driver, report: Report { name, ..Report::default() }, since: Instant::now() }
    }

    pub(super) fn add(&mut self, name: &str, verdict: Verdict) {
        let mask = |text: &str| self.driver.host.mask(text);
        let verdict = match verdict {
            Verdict::Passed => Verdict::Passed,
            Verdict::Failed(reason) => Verdict::Failed(mask(&reason)),
            Verdict::Skipped(reason) => Verdict::Skipped(mask(&reason).replace('\n', " ")),
        };
        let (suite, name) = (self.report.name.clone(), mask(name).replace('\n', " "));
        let case = Case { suite, name, verdict, time: self.since.elapsed() };
        (self.driver.listener)(&case);
        self.report.cases.push(case);
        self.since = Instant::now();
    }

    /// Work that was cut short has not passed.
    pub(super) fn finish(mut self) -> Report {
        if self.driver.interrupt.is_stopped() && matches!(self.report.count(), [_, 0, (1..)]) {
            self.add("to the end", Verdict::Failed(INTERRUPTED.into()));
        }
        self.report
    }
}

pub(super) const INTERRUPTED: &str = "interrupted";

impl Verdict {
    pub(super) fn of(faults: Vec<String>) -> Verdict {
        if faults.is_empty() { Verdict::Passed } else { Verdict::Failed(faults.join("\n")) }
    }
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "test {}::{} ... ", self.suite, self.name)?;
        match &self.verdict {
            Verdict::Passed => f.write_str("ok"),
            Verdict::Failed(_) => f.write_str("FAILED"),
            Verdict::Skipped(reason) => write!(f, "ignored, {reason}"),
        }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.cases.iter().try_for_each(|case| writeln!(f, "{case}"))?;
        f.write_str(&Report::conclusion(std::slice::from_ref(self)))
    }
}
