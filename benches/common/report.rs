//! Rows of paired measurements: how many are taken, what they say of a target, and how they are printed.
//!
//! A row's two sides take turns, and each round gives one ratio. The row's ratio is the median of those. Rounds are
//! added until the confidence interval of that median is clear of the target, so that noise does not decide a verdict.

use std::process::ExitCode;
use std::time::{Duration, Instant};

use super::setting;

/// With this many rounds, the lowest and the highest ratio enclose the true median 97 times in 100.
const FEWEST_ROUNDS: usize = 6;
/// A row that is decided still gets this many rounds, if they take no longer than [`QUICK`].
const USUAL_ROUNDS: usize = 9;
const QUICK: Duration = Duration::from_secs(15);
/// A row that is undecided after this many rounds, or after this long, is level with its target.
const MOST_ROUNDS: usize = 61;
const LONGEST: Duration = Duration::from_secs(90);

/// provhost beside something else. Less is better for both.
pub struct Row {
    pub work: String,
    pub baseline: String,
    /// The highest ratio that passes.
    pub target: Option<f64>,
    /// For each round, provhost's figure and the baseline's.
    rounds: Vec<[f64; 2]>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Verdict {
    Met,
    /// The target is inside the confidence interval.
    Level,
    Missed,
}

impl Row {
    pub fn new(work: &str, baseline: &str, target: impl Into<Option<f64>>) -> Row {
        Row { work: work.into(), baseline: baseline.into(), target: target.into(), rounds: Vec::new() }
    }

    pub fn ratio(&self) -> f64 {
        median(self.ratios())
    }

    pub fn is_missed(&self) -> bool {
        self.verdict() == Verdict::Missed
    }

    fn ratios(&self) -> Vec<f64> {
        sorted(self.rounds.iter().map(|[ours, theirs]| ours / theirs))
    }

    /// The 95% confidence interval of the median ratio, by the sign test, which assumes no distribution.
    fn interval(&self) -> [f64; 2] {
        let ratios = self.ratios();
        let count = ratios.len() as f64;
        let left_out = ((count - 1.96 * count.sqrt()) / 2.0).max(0.0) as usize;
        [ratios[left_out], ratios[ratios.len() - 1 - left_out]]
    }

    fn verdict(&self) -> Verdict {
        let [low, high] = self.interval();
        match self.target {
            Some(target) if low > target => Verdict::Missed,
            Some(target) if high > target => Verdict::Level,
            _ => Verdict::Met,
        }
    }

    fn line(&self) -> String {
        let [ours, theirs] = [0, 1].map(|side| figure(median(self.rounds.iter().map(|round| round[side]))));
        let decimals = if self.ratio() < 0.05 { 3 } else { 2 };
        let [low, high] = self.interval();
        let mut ratio = format!("{:.decimals$}", self.ratio());
        if self.rounds.len() > 1 {
            ratio += &format!(" ({low:.decimals$} to {high:.decimals$})");
        }
        let verdict = match self.verdict() {
            Verdict::Met => "",
            Verdict::Level => ", level",
            Verdict::Missed => ", **missed**",
        };
        let target = self.target.map(|target| format!("{target:.2}{verdict}")).unwrap_or_default();
        format!("| {} | {ours} | {} | {theirs} | {ratio} | {target} |", self.work, self.baseline)
    }
}

/// Measures rows, and prints each as a line of a Markdown table.
pub struct Table {
    pub rows: Vec<Row>,
}

impl Table {
    pub fn new() -> Table {
        println!("| Work | provhost | Baseline | Its figure | Ratio | Target |\n|---|---|---|---|---|---|");
        Table { rows: Vec::new() }
    }

    /// Measures one row, whose sides are provhost and the baseline.
    pub fn compare(&mut self, row: Row, sides: [&dyn Fn() -> f64; 2]) {
        self.compare_all([row], |round| [in_turn(round, sides)]);
    }

    /// Measures rows that share their work. `measure` gets the round's number, and returns both figures for each row.
    ///
    /// `BENCH_ROUNDS` lowers the most rounds, for a quick look.
    pub fn compare_all<const N: usize>(&mut self, mut rows: [Row; N], measure: impl Fn(usize) -> [[f64; 2]; N]) {
        let began = Instant::now();
        for round in 0..setting("BENCH_ROUNDS", MOST_ROUNDS) {
            let needs_more = round < FEWEST_ROUNDS
                || (round < USUAL_ROUNDS && began.elapsed() < QUICK)
                || (rows.iter().any(|row| row.verdict() == Verdict::Level) && began.elapsed() < LONGEST);
            if !needs_more {
                break;
            }
            for (row, figures) in rows.iter_mut().zip(measure(round)) {
                row.rounds.push(figures);
            }
        }
        for row in rows {
            self.add(row);
        }
    }

    /// Adds a row whose figures hardly vary, and take too long to measure twice.
    pub fn compare_once(&mut self, mut row: Row, figures: [f64; 2]) {
        row.rounds.push(figures);
        self.add(row);
    }

    fn add(&mut self, row: Row) {
        println!("{}", row.line());
        self.rows.push(row);
    }

    pub fn exit_code(&self) -> ExitCode {
        if self.rows.iter().any(Row::is_missed) { ExitCode::FAILURE } else { ExitCode::SUCCESS }
    }
}

/// Calls each side once, and returns their results. Another side goes first in each round.
pub fn in_turn<T, const N: usize>(round: usize, sides: [&dyn Fn() -> T; N]) -> [T; N] {
    let mut results = sides.map(|_| None);
    for turn in 0..N {
        let side = (round + turn) % N;
        results[side] = Some(sides[side]());
    }
    results.map(|result| result.expect("each side has had its turn"))
}

pub fn median(samples: impl IntoIterator<Item = f64>) -> f64 {
    let samples = sorted(samples);
    (samples[(samples.len() - 1) / 2] + samples[samples.len() / 2]) / 2.0
}

fn sorted(samples: impl IntoIterator<Item = f64>) -> Vec<f64> {
    let mut samples = Vec::from_iter(samples);
    samples.sort_by(f64::total_cmp);
    samples
}

/// Writes seconds or bytes with their unit. Nothing here takes a thousand seconds, or fewer bytes than that.
pub fn figure(value: f64) -> String {
    let (scaled, unit) = match value {
        1000.0.. => (value / 1e6, "MB"),
        1.0.. => (value, "s"),
        0.001.. => (value * 1e3, "ms"),
        _ => (value * 1e6, "µs"),
    };
    let decimals = match scaled {
        100.0.. => 0,
        10.0.. => 1,
        _ => 2,
    };
    format!("{scaled:.decimals$} {unit}")
}
