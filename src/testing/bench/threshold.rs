//! [`Threshold`]: a limit on one figure of a benchmark.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use super::measurements::Measurements;
use crate::{Error, Result};

/// A limit on one figure of a [`Bench`](crate::testing::Bench). It is parsed from text such as `p99<5ms`: a figure,
/// one of `<`, `<=`, `>` and `>=`, and a value.
///
/// | Figure | Value |
/// |---|---|
/// | `min`, `p50`, `p90`, `p99`, `max`, `first_call`, `startup` | A time, such as `250us`, `5ms` or `1.5s` |
/// | `calls_per_second`, `ratio` | A number |
/// | `error_rate` | `0.5%` or `0.005` |
/// | `peak_memory`, `memory_growth` | A size, such as `64kB` or `1GiB` |
///
/// `startup` is the median. `ratio` is that of the median latencies, and is missed only if all of its confidence
/// interval is past the limit. A figure that could not be measured misses its threshold.
#[derive(Clone)]
pub struct Threshold {
    text: String,
    figure: &'static Figure,
    holds: Operator,
    /// In seconds, in bytes, or a plain number.
    limit: f64,
}

type Operator = fn(&f64, &f64) -> bool;

/// Something that a benchmark measures.
struct Figure {
    name: &'static str,
    unit: Unit,
    read: fn(&Measurements) -> Option<f64>,
}

#[derive(Clone, Copy)]
enum Unit {
    Time,
    Number,
    Share,
    Size,
}

const ERROR_RATE: &str = "error_rate";
const RATIO: &str = "ratio";

static FIGURES: [Figure; 12] = [
    Figure { name: "min", unit: Unit::Time, read: |measured| latency(measured, measured.latency.min) },
    Figure { name: "p50", unit: Unit::Time, read: |measured| latency(measured, measured.latency.p50) },
    Figure { name: "p90", unit: Unit::Time, read: |measured| latency(measured, measured.latency.p90) },
    Figure { name: "p99", unit: Unit::Time, read: |measured| latency(measured, measured.latency.p99) },
    Figure { name: "max", unit: Unit::Time, read: |measured| latency(measured, measured.latency.max) },
    Figure { name: "first_call", unit: Unit::Time, read: |measured| Some(measured.first_call.as_secs_f64()) },
    Figure { name: "startup", unit: Unit::Time, read: |measured| Some(measured.startup.p50.as_secs_f64()) },
    Figure { name: "calls_per_second", unit: Unit::Number, read: |measured| Some(measured.calls_per_second) },
    Figure { name: ERROR_RATE, unit: Unit::Share, read: |measured| Some(measured.error_rate()) },
    Figure { name: "peak_memory", unit: Unit::Size, read: |measured| Some(measured.peak_memory? as f64) },
    Figure { name: "memory_growth", unit: Unit::Size, read: |measured| measured.memory_growth },
    Figure { name: RATIO, unit: Unit::Number, read: |measured| Some(measured.comparison.as_ref()?.p50?.estimate) },
];

/// How many times its lower end the upper end of a ratio's interval may be, for that interval to excuse a miss.
const MAX_INTERVAL_FACTOR: f64 = 2.0;

/// The longer operators come first, since the shorter ones are their prefixes.
const OPERATORS: [(&str, Operator); 4] = [("<=", f64::le), (">=", f64::ge), ("<", f64::lt), (">", f64::gt)];

/// Returns a latency in seconds. It is not known if calls went unsent, since those would have been the slowest.
fn latency(measured: &Measurements, time: Duration) -> Option<f64> {
    if measured.unsent == 0 { Some(time.as_secs_f64()) } else { None }
}

impl Threshold {
    /// Returns a sentence if the results miss this threshold.
    pub(super) fn missed_by(&self, measured: &Measurements) -> Option<String> {
        let is_within = |value: f64| (self.holds)(&value, &self.limit);
        let name = self.figure.name;
        if self.is_on_ratio()
            && let Some(comparison) = &measured.comparison
            && let Some(ratio) = comparison.p50
        {
            let may_be_within = is_within(ratio.low) || is_within(ratio.high);
            // Noise must not fail a build, but an interval this wide would pass any limit.
            let is_too_uncertain = ratio.high > MAX_INTERVAL_FACTOR * ratio.low;
            return match (is_within(ratio.estimate), may_be_within, is_too_uncertain) {
                (true, _, _) | (false, true, false) => None,
                (false, true, true) => Some(format!("{self}: {name} is {ratio}, which needs more calls or rounds")),
                (false, false, _) => Some(format!("{self}: {name} is {ratio}")),
            };
        }
        match (self.figure.read)(measured) {
            Some(value) if is_within(value) => None,
            Some(value) => Some(format!("{self}: {name} is {}", self.figure.unit.format(value))),
            None => Some(format!("{self}: {name} could not be measured")),
        }
    }

    pub(super) fn is_on_ratio(&self) -> bool {
        self.figure.name == RATIO
    }

    pub(super) fn is_on_error_rate(&self) -> bool {
        self.figure.name == ERROR_RATE
    }
}

impl FromStr for Threshold {
    type Err = Error;

    fn from_str(text: &str) -> Result<Threshold> {
        let split = |(symbol, holds): (&str, Operator)| Some((text.split_once(symbol)?, holds));
        let Some(((name, value), holds)) = OPERATORS.into_iter().find_map(split) else {
            return Err(Error::Invalid("a threshold looks like p99<5ms, and needs quotes in a shell".into()));
        };
        let name = name.trim();
        let Some(figure) = FIGURES.iter().find(|figure| figure.name == name) else {
            let names: Vec<&str> = FIGURES.iter().map(|figure| figure.name).collect();
            return Err(Error::Invalid(format!("there is no figure {name:?}; there are {}", names.join(", "))));
        };
        let Some(limit) = figure.unit.parse(value.trim()) else {
            return Err(Error::Invalid(format!("the limit of {name} has to be {}", figure.unit.description())));
        };
        Ok(Threshold { text: text.trim().into(), figure, holds, limit })
    }
}

impl Unit {
    /// Returns each suffix that a value may have, with what it multiplies the number by.
    fn suffixes(self) -> &'static [(&'static str, f64)] {
        const KIB: f64 = 1024.0;
        match self {
            Unit::Time => &[("ns", 1e-9), ("us", 1e-6), ("µs", 1e-6), ("ms", 1e-3), ("s", 1.0), ("m", 60.0)],
            Unit::Number => &[("", 1.0)],
            Unit::Share => &[("", 1.0), ("%", 0.01)],
            Unit::Size => &[
                ("B", 1.0),
                ("kB", 1e3),
                ("KB", 1e3),
                ("MB", 1e6),
                ("GB", 1e9),
                ("KiB", KIB),
                ("MiB", KIB * KIB),
                ("GiB", KIB * KIB * KIB),
            ],
        }
    }

    fn parse(self, text: &str) -> Option<f64> {
        let (number, suffix) = text.split_at(text.find(|char| !matches!(char, '0'..='9' | '.')).unwrap_or(text.len()));
        let (_, factor) = self.suffixes().iter().find(|(known, _)| *known == suffix.trim())?;
        let value = number.parse::<f64>().ok()? * factor;
        // `error_rate<5` was surely meant as 5%, and could never be missed.
        if matches!(self, Unit::Share) && value > 1.0 { None } else { Some(value) }
    }

    fn description(self) -> &'static str {
        match self {
            Unit::Time => "a time with its unit, such as 250us, 5ms or 1.5s",
            Unit::Number => "a number",
            Unit::Share => "a share from 0 to 1, or a percentage such as 0.5%",
            Unit::Size => "a size with its unit, such as 64kB or 1GiB",
        }
    }

    fn format(self, value: f64) -> String {
        match self {
            Unit::Time => format!("{:.2?}", Duration::from_secs_f64(value)),
            Unit::Number => format!("{value:.2}"),
            Unit::Share => format!("{:.2}%", value * 100.0),
            Unit::Size => format!("{:.3} MB", value / 1e6),
        }
    }
}

impl fmt::Display for Threshold {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl fmt::Debug for Threshold {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Threshold").field(&self.text).finish()
    }
}
