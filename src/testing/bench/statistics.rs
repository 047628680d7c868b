//! The estimates that a benchmark makes from its samples. Nothing here measures anything.

use std::fmt;

/// Student's t for a two-sided 95% interval, from 1 to 30 degrees of freedom.
const T_95: [f64; 30] = [
    12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262, 2.228, 2.201, 2.179, 2.160, 2.145, 2.131, 2.120,
    2.110, 2.101, 2.093, 2.086, 2.080, 2.074, 2.069, 2.064, 2.060, 2.056, 2.052, 2.048, 2.045, 2.042,
];
/// With fewer calls, one page of memory would look like a steep growth.
const MIN_CALLS_FOR_GROWTH: usize = 100;

/// One provider's figure over another's, with its 95% confidence interval. It displays as `1.25 (1.21 to 1.30)`.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Ratio {
    /// The geometric mean of the rounds' ratios.
    pub estimate: f64,
    /// The lower end of the interval.
    pub low: f64,
    /// The upper end of the interval.
    pub high: f64,
}

impl Ratio {
    /// Estimates the ratio from pairs of figures, each of which was measured in one round.
    ///
    /// The sample is the rounds and not the calls, because one call's time is not independent of the next one's. Taking
    /// the ratio within each round cancels a slow change in the machine's load. The interval is Student's, on the
    /// logarithms, so that swapping the providers gives exactly the inverse.
    pub(super) fn of_pairs(pairs: impl IntoIterator<Item = (f64, f64)>) -> Option<Ratio> {
        let logarithms: Vec<f64> =
            pairs.into_iter().map(|(ours, theirs)| (ours / theirs).ln()).filter(|log| log.is_finite()).collect();
        if logarithms.len() < 2 {
            return None;
        }
        let count = logarithms.len() as f64;
        let mean = logarithms.iter().sum::<f64>() / count;
        let variance = logarithms.iter().map(|log| (log - mean).powi(2)).sum::<f64>() / (count - 1.0);
        let margin = student_t(logarithms.len() - 1) * (variance / count).sqrt();
        Some(Ratio { estimate: mean.exp(), low: (mean - margin).exp(), high: (mean + margin).exp() })
    }
}

impl fmt::Display for Ratio {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.2} ({:.2} to {:.2})", self.estimate, self.low, self.high)
    }
}

fn student_t(degrees_of_freedom: usize) -> f64 {
    match T_95.get(degrees_of_freedom - 1) {
        Some(value) => *value,
        // Past the table, this is within 0.001 of the true value.
        None => 1.96 + 2.45 / degrees_of_freedom as f64,
    }
}

/// How much memory a process had after a number of calls.
#[derive(Clone, Copy)]
pub(super) struct MemorySample {
    pub(super) calls: usize,
    pub(super) bytes: u64,
}

/// Returns the slope of a least-squares line through the samples, in bytes for each thousand calls.
///
/// Only the later half of the calls counts. A heap grows at first until it has its working size, and that is no leak.
pub(super) fn growth_per_thousand_calls(samples: &[MemorySample]) -> Option<f64> {
    let total_calls = samples.last()?.calls;
    if total_calls < MIN_CALLS_FOR_GROWTH {
        return None;
    }
    let later_half = &samples[samples.iter().rposition(|sample| sample.calls <= total_calls / 2).unwrap_or(0)..];
    let count = later_half.len() as f64;
    let mean_calls = later_half.iter().map(|sample| sample.calls as f64).sum::<f64>() / count;
    let mean_bytes = later_half.iter().map(|sample| sample.bytes as f64).sum::<f64>() / count;
    let mut covariance = 0.0;
    let mut variance = 0.0;
    for sample in later_half {
        let calls = sample.calls as f64 - mean_calls;
        covariance += calls * (sample.bytes as f64 - mean_bytes);
        variance += calls * calls;
    }
    if variance > 0.0 { Some(1000.0 * covariance / variance) } else { None }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_ratio_is_the_geometric_mean_with_students_interval() {
        // The logarithms are 0, ln 2 and ln 4. Their mean and their standard deviation are both ln 2.
        let ratio = Ratio::of_pairs([(5.0, 5.0), (2.0, 1.0), (40.0, 10.0)]).unwrap();
        assert_eq!(ratio.to_string(), "2.00 (0.36 to 11.19)");
        assert_eq!(Ratio::of_pairs([(2.0, 1.0)]), None);
        assert_eq!(Ratio::of_pairs([(2.0, 1.0), (0.0, 1.0), (f64::NAN, 1.0)]), None);
    }

    #[test]
    fn the_interval_holds_the_true_ratio_19_times_in_20_although_the_load_drifts() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut noise = move || (random.f64() + random.f64() + random.f64()).exp();
        for rounds in [2, 10, 50] {
            let mut hits = 0;
            for _ in 0..2000 {
                let pairs = (1..=rounds).map(f64::from).map(|load| (1.5 * load * noise(), load * noise()));
                let ratio = Ratio::of_pairs(pairs).unwrap();
                hits += usize::from((ratio.low..ratio.high).contains(&1.5));
            }
            assert!((1860..1940).contains(&hits), "{hits} of 2,000 with {rounds} rounds");
        }
    }

    #[test]
    fn growth_leaves_out_the_start() {
        let growth = |total: usize, bytes: fn(usize) -> usize| {
            let sample = |calls| MemorySample { calls, bytes: bytes(calls) as u64 };
            growth_per_thousand_calls(&Vec::from_iter((0..=total).step_by(10).map(sample))).map(f64::round)
        };
        assert_eq!(growth(1000, |calls| 500 * calls.min(400)), Some(0.0));
        assert_eq!(growth(1000, |calls| 500 * calls.min(400) + 7 * calls), Some(7000.0));
        assert_eq!(growth(90, |calls| calls), None);
    }
}
