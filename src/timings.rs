//! Collects measured times, and summarizes them.

use std::time::Duration;

use hdrhistogram::Histogram;
use serde::Serialize;

/// A summary of measured times. The percentiles go by nearest rank, and are accurate to 0.1%.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Spread {
    /// The number of measurements.
    pub count: usize,
    /// The shortest time.
    pub min: Duration,
    /// The median.
    pub p50: Duration,
    /// The 90th percentile.
    pub p90: Duration,
    /// The 99th percentile.
    pub p99: Duration,
    /// The longest time.
    pub max: Duration,
}

/// Collects measured times. The histogram rounds them, so the extremes are kept beside it.
pub(crate) struct Timings {
    nanoseconds: Histogram<u64>,
    min: Duration,
    max: Duration,
}

impl Default for Timings {
    fn default() -> Timings {
        const SIGNIFICANT_DIGITS: u8 = 3;
        let nanoseconds = Histogram::new(SIGNIFICANT_DIGITS).expect("a histogram supports up to 5 digits");
        Timings { nanoseconds, min: Duration::MAX, max: Duration::ZERO }
    }
}

impl Timings {
    pub(crate) fn record(&mut self, time: Duration) {
        self.nanoseconds.record(time.as_nanos() as u64).expect("the histogram grows to fit");
        self.min = self.min.min(time);
        self.max = self.max.max(time);
    }

    pub(crate) fn count(&self) -> usize {
        self.nanoseconds.len() as usize
    }

    pub(crate) fn spread(&self) -> Spread {
        // The histogram rounds up, which could put a percentile above the maximum.
        let quantile = |quantile| Duration::from_nanos(self.nanoseconds.value_at_quantile(quantile)).min(self.max);
        Spread {
            count: self.count(),
            min: self.min,
            p50: quantile(0.5),
            p90: quantile(0.9),
            p99: quantile(0.99),
            max: self.max,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn spread_of(seconds: Vec<u64>) -> Spread {
        let mut timings = Timings::default();
        for time in seconds {
            timings.record(Duration::from_secs(time));
        }
        timings.spread()
    }

    #[test]
    fn percentiles_go_by_nearest_rank() {
        let seconds = |all: Vec<u64>| {
            let Spread { min, p50, p90, p99, max, .. } = spread_of(all);
            [min, p50, p90, p99, max].map(|time| time.as_secs())
        };
        assert_eq!(seconds((1..=200).rev().collect()), [1, 100, 180, 198, 200]);
        assert_eq!(seconds(vec![3, 1, 2]), [1, 2, 3, 3, 3]);
        assert_eq!(seconds(vec![7]), [7; 5]);
    }

    #[test]
    fn the_extremes_are_exact_and_no_percentile_is_beyond_them() {
        let Spread { min, p50, p90, p99, max, .. } = spread_of(vec![7]);
        assert_eq!([min, p50, p90, p99, max], [Duration::from_secs(7); 5]);
    }
}
