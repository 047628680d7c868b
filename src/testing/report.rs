//! Test results. Their text has its secrets masked, and is safe to print on a terminal.

use std::fmt;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::Driver;

/// The reason given for a case that an [`Interrupt`](super::Interrupt) skipped or cut short.
pub(super) const INTERRUPTED: &str = "interrupted";

/// The results of one scenario, verification or replay. It displays as `cargo test` prints its results.
#[derive(Clone, Debug, Default)]
#[must_use]
#[non_exhaustive]
pub struct Report {
    /// The name of the scenario, resource type or log that was tested.
    pub name: String,
    /// The result of each step, check or call, in order.
    pub cases: Vec<Case>,
    /// The record files of resources that may still exist: their delete failed, or their create's outcome is unknown.
    pub leftovers: Vec<PathBuf>,
    /// The record files of the resources that were [kept](super::ScenarioRun::keep) on purpose, oldest first.
    pub kept: Vec<PathBuf>,
    /// When the work began and ended, including its set-up and clean-up. Only a driver's reports have this.
    pub(super) period: Option<Range<Instant>>,
}

/// The result of one step, check or call. It displays as one line.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Case {
    /// The name of the report that it belongs to.
    pub suite: String,
    /// The name of the step, check or call.
    pub name: String,
    /// Whether it passed.
    pub verdict: Verdict,
    /// What a check that passed has excused, such as attributes that live only in the client.
    pub note: Option<String>,
    /// How long it took.
    pub time: Duration,
}

/// Whether a [`Case`] passed, failed or was skipped.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// Everything was as expected.
    Passed,
    /// Something was not as expected. The string says what.
    Failed(String),
    /// The case did not apply, or could not be run. The string says why.
    Skipped(String),
}

/// How many cases have each verdict.
#[derive(Default)]
struct Counts {
    passed: usize,
    failed: usize,
    skipped: usize,
}

impl Counts {
    fn of<'a>(cases: impl IntoIterator<Item = &'a Case>) -> Counts {
        let mut counts = Counts::default();
        for case in cases {
            match case.verdict {
                Verdict::Passed => counts.passed += 1,
                Verdict::Failed(_) => counts.failed += 1,
                Verdict::Skipped(_) => counts.skipped += 1,
            }
        }
        counts
    }
}

impl Report {
    /// Returns whether at least one case passed, and none failed.
    pub fn passed(&self) -> bool {
        let counts = Counts::of(&self.cases);
        counts.passed > 0 && counts.failed == 0
    }

    /// Asserts that the report [passed](Report::passed), for use in a `#[test]`.
    ///
    /// # Panics
    ///
    /// Panics if it did not pass, with the whole report as the message.
    #[track_caller]
    pub fn assert_passed(&self) {
        assert!(self.passed(), "\n{self}");
    }

    /// Returns the summary to print after the cases' own lines: each failure in full, the commands that delete
    /// what was kept, and then the totals.
    pub fn conclusion(reports: &[Report]) -> String {
        let cases = || reports.iter().flat_map(|report| &report.cases);
        let Counts { passed, failed, skipped } = Counts::of(cases());
        let mut text = String::new();
        if failed > 0 {
            text += "\nfailures:\n";
        }
        for Case { suite, name, verdict, .. } in cases() {
            if let Verdict::Failed(reason) = verdict {
                text += &format!("\n---- {suite}::{name} ----\n{reason}\n");
            }
        }
        if reports.iter().any(|report| !report.kept.is_empty()) {
            text += "\nresources were kept; these commands delete them:\n";
        }
        for record in reports.iter().flat_map(|report| report.kept.iter().rev()) {
            text += &format!("{}\n", delete_command(record));
        }
        let result = if reports.iter().all(Report::passed) { "ok" } else { "FAILED" };
        let seconds = total_time(reports).as_secs_f64();
        format!(
            "{text}\ntest result: {result}. {passed} passed; {failed} failed; {skipped} ignored; finished in {seconds:.2}s\n"
        )
    }

    /// Returns how long it all took: the cases, and the set-up and clean-up around them.
    pub fn time(&self) -> Duration {
        match &self.period {
            Some(period) => period.end - period.start,
            None => self.cases.iter().map(|case| case.time).sum(),
        }
    }
}

/// Returns the shell command that deletes the resource of a record.
pub(super) fn delete_command(record: &Path) -> String {
    shell_words::join(["provhost", "delete", "--state", &record.to_string_lossy()])
}

/// Returns the time that the reports took together. Those that ran at the same time are not counted twice.
fn total_time(reports: &[Report]) -> Duration {
    let mut total = Duration::ZERO;
    let mut periods = Vec::new();
    for report in reports {
        match &report.period {
            Some(period) => periods.push(period),
            None => total += report.time(),
        }
    }
    periods.sort_by_key(|period| period.start);
    let Some(mut counted_until) = periods.first().map(|period| period.start) else { return total };
    for period in periods {
        total += period.end.saturating_duration_since(period.start.max(counted_until));
        counted_until = counted_until.max(period.end);
    }
    total
}

impl Case {
    /// Returns a case of the report named `suite`, with a time of zero.
    pub fn new(suite: impl Into<String>, name: impl Into<String>, verdict: Verdict) -> Case {
        Case { suite: suite.into(), name: name.into(), verdict, note: None, time: Duration::ZERO }
    }
}

impl Verdict {
    /// Returns `Passed` if there are no failures, and otherwise `Failed` with a line for each.
    pub(super) fn from_failures(failures: Vec<String>) -> Verdict {
        if failures.is_empty() { Verdict::Passed } else { Verdict::Failed(failures.join("\n")) }
    }
}

/// Collects the cases of a [`Report`]. It masks their text, and times each from the end of the one before.
pub(super) struct ReportBuilder<'a> {
    driver: &'a Driver<'a>,
    pub(super) report: Report,
    started: Instant,
    case_started: Instant,
}

impl<'a> ReportBuilder<'a> {
    pub(super) fn new(driver: &'a Driver<'a>, name: &str) -> ReportBuilder<'a> {
        let report = Report { name: mask_as_one_line(driver, name), ..Report::default() };
        ReportBuilder { driver, report, started: Instant::now(), case_started: Instant::now() }
    }

    /// Adds a case, and passes it to the driver's `on_case` callback.
    pub(super) fn add_case(&mut self, name: &str, verdict: Verdict) {
        self.add(mask_as_one_line(self.driver, name), verdict, None);
    }

    /// Adds a check as a case. The note is kept only if it has passed.
    ///
    /// The name is ours, and is not masked: `cancel_is_answe[secret]` would give the secret `red` away.
    pub(super) fn add_check(&mut self, name: &'static str, verdict: Verdict, note: Option<String>) {
        self.add(name.into(), verdict, note);
    }

    fn add(&mut self, name: String, verdict: Verdict, note: Option<String>) {
        let note = match (&verdict, note) {
            (Verdict::Passed, Some(note)) => Some(mask_as_one_line(self.driver, &note)),
            _ => None,
        };
        let verdict = match verdict {
            Verdict::Passed => Verdict::Passed,
            Verdict::Failed(reason) => Verdict::Failed(self.driver.host.mask(&reason)),
            Verdict::Skipped(reason) => Verdict::Skipped(mask_as_one_line(self.driver, &reason)),
        };
        let case = Case { suite: self.report.name.clone(), name, verdict, note, time: self.case_started.elapsed() };
        (self.driver.listener)(&case);
        self.report.cases.push(case);
        self.case_started = Instant::now();
    }

    /// Returns the report. If an interrupt skipped cases and none has failed, adds a failure so that it does not pass.
    pub(super) fn finish(mut self) -> Report {
        let counts = Counts::of(&self.report.cases);
        if self.driver.interrupt.is_stopped() && counts.failed == 0 && counts.skipped > 0 {
            self.add_case("to the end", Verdict::Failed(INTERRUPTED.into()));
        }
        Report { period: Some(self.started..Instant::now()), ..self.report }
    }
}

fn mask_as_one_line(driver: &Driver<'_>, text: &str) -> String {
    driver.host.mask(text).replace('\n', " ")
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "test {}::{} ... ", self.suite, self.name)?;
        match &self.verdict {
            Verdict::Passed => match &self.note {
                Some(note) => write!(f, "ok, but {note}"),
                None => f.write_str("ok"),
            },
            Verdict::Failed(_) => f.write_str("FAILED"),
            Verdict::Skipped(reason) => write!(f, "ignored, {reason}"),
        }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for case in &self.cases {
            writeln!(f, "{case}")?;
        }
        f.write_str(&Report::conclusion(std::slice::from_ref(self)))
    }
}
