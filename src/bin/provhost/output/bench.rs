//! Presents a benchmark's results as JSON, CSV, text or Markdown.

use std::time::Duration;

use provhost::testing::{Bench, Comparison, Measurements, Ratio, Spread};
use provhost::{Map, Value, props};

/// A benchmark with its results.
pub struct BenchOutput<'a> {
    bench: &'a Bench,
    measured: &'a Measurements,
    /// The provider that was measured, and then any that it was measured against, each with its own results.
    pub providers: Vec<(String, &'a Measurements)>,
}

impl<'a> BenchOutput<'a> {
    pub fn new(bench: &'a Bench, measured: &'a Measurements) -> BenchOutput<'a> {
        let mut providers = vec![(bench.provider.to_string(), measured)];
        if let (Some(other), Some(comparison)) = (&bench.against, &measured.comparison) {
            providers.push((other.to_string(), &comparison.against));
        }
        BenchOutput { bench, measured, providers }
    }

    pub fn to_map(&self) -> Map {
        let mut map = provider_to_map(&self.providers[0].0, self.measured);
        map.extend(props! {
            "operation": self.bench.workload.to_string(),
            "concurrency": self.bench.concurrency,
            "rate": self.bench.rate,
            "missed_thresholds": self.measured.missed_thresholds.clone(),
        });
        if let Some(comparison) = &self.measured.comparison {
            let to_map = |ratio: Ratio| {
                props! { "estimate": round(ratio.estimate, 4), "low": round(ratio.low, 4), "high": round(ratio.high, 4) }
            };
            let ratios = ratios(comparison).map(|(name, ratio)| (name.to_owned(), Value::from(ratio.map(to_map))));
            map.set("against", provider_to_map(&self.providers[1].0, &comparison.against));
            map.set("ratio", Map::from_iter(ratios));
        }
        map
    }

    /// Returns a heading, and a row for each provider. The columns are always the same, so that files can be joined.
    pub fn to_csv(&self) -> String {
        let mut csv = String::new();
        for (provider, measured) in &self.providers {
            let (headings, cells): (Vec<_>, Vec<_>) = self.csv_columns(provider, measured).into_iter().unzip();
            if csv.is_empty() {
                csv = headings.join(",") + "\n";
            }
            csv += &(cells.iter().map(csv_cell).collect::<Vec<_>>().join(",") + "\n");
        }
        csv
    }

    fn csv_columns(&self, provider: &str, measured: &Measurements) -> Vec<(String, Value)> {
        let figures = provider_to_map(provider, measured);
        let ratio = measured.comparison.as_ref().and_then(|comparison| comparison.p50);
        let mut columns: Vec<(String, Value)> = vec![
            ("provider".into(), provider.into()),
            ("token".into(), self.bench.token.as_str().into()),
            ("operation".into(), self.bench.workload.to_string().into()),
            ("concurrency".into(), self.bench.concurrency.into()),
            ("rate".into(), self.bench.rate.into()),
        ];
        for key in ["calls", "errors", "error_rate", "unsent", "calls_per_second"] {
            columns.push((key.into(), figures[key].clone()));
        }
        for (name, time) in times(&measured.latency) {
            columns.push((format!("{name}_ms"), to_milliseconds(time).into()));
        }
        columns.push(("startup_p50_ms".into(), to_milliseconds(measured.startup.p50).into()));
        for key in ["first_call_ms", "peak_memory_bytes", "memory_growth_bytes_per_1000_calls"] {
            columns.push((key.into(), figures[key].clone()));
        }
        columns.push(("ratio".into(), ratio.map(|ratio| round(ratio.estimate, 4)).into()));
        columns.push(("ratio_low".into(), ratio.map(|ratio| round(ratio.low, 4)).into()));
        columns.push(("ratio_high".into(), ratio.map(|ratio| round(ratio.high, 4)).into()));
        columns
    }

    pub fn to_text(&self) -> String {
        let mut paragraphs = Vec::new();
        for (provider, measured) in &self.providers {
            let mut table = if self.providers.len() > 1 { format!("{provider}\n") } else { String::new() };
            for row in time_table(measured) {
                let times: String = row[2..].iter().map(|cell| format!("{cell:>10}")).collect();
                table += &format!("{:<12}{:>9}{times}\n", row[0], row[1]);
            }
            paragraphs.push(table);
            paragraphs.push(self.facts(measured).iter().map(|(name, text)| format!("{name:<15}{text}\n")).collect());
        }
        if let Some(comparison) = &self.measured.comparison {
            let lines = ratios(comparison).map(|(name, ratio)| format!("{name:<18}{}\n", ratio_text(ratio)));
            paragraphs.push(format!("{}\n{}", self.ratio_heading(), lines.concat()));
        }
        paragraphs.join("\n")
    }

    pub fn to_markdown(&self) -> String {
        let mut paragraphs = Vec::new();
        for (provider, measured) in &self.providers {
            paragraphs.push(format!("### `{}` on `{provider}`: {}\n", self.bench.token, self.bench.workload));
            let mut rows: Vec<String> =
                time_table(measured).iter().map(|row| format!("| {} |\n", row.join(" | "))).collect();
            rows.insert(1, "|---|--:|--:|--:|--:|--:|--:|\n".into());
            paragraphs.push(rows.concat());
            paragraphs.push(self.facts(measured).iter().map(|(name, text)| format!("- {name}: {text}\n")).collect());
        }
        if let Some(comparison) = &self.measured.comparison {
            let rows = ratios(comparison).map(|(name, ratio)| format!("| `{name}` | {} |\n", ratio_text(ratio)));
            paragraphs.push(format!("### {}\n", self.ratio_heading()));
            paragraphs.push(format!("| figure | ratio |\n|---|---|\n{}", rows.concat()));
        }
        if !self.measured.missed_thresholds.is_empty() {
            paragraphs.push("### Missed thresholds\n".into());
            paragraphs.push(self.measured.missed_thresholds.iter().map(|missed| format!("- `{missed}`\n")).collect());
        }
        paragraphs.join("\n")
    }

    fn ratio_heading(&self) -> String {
        format!("{} over {}, with 95% confidence", self.providers[0].0, self.providers[1].0)
    }

    /// Returns the figures that are not in the table of times, each with its name.
    fn facts(&self, measured: &Measurements) -> Vec<(&'static str, String)> {
        let Bench { concurrency, rate, .. } = self.bench;
        let decimals = if measured.calls_per_second < 100.0 { 2 } else { 0 };
        let mut throughput =
            format!("{:.decimals$} calls a second, {concurrency} at a time", measured.calls_per_second);
        if let Some(rate) = rate {
            throughput += &format!(", at a rate of {rate}");
        }
        let peak = measured.peak_memory.map(|bytes| format!("{:.1} MB", bytes as f64 / 1e6));
        let growth = measured.memory_growth.map(|bytes| format!("{:+.1} kB for each 1,000 calls", bytes / 1e3));
        vec![
            ("first call", format!("{:.2?}", measured.first_call)),
            ("throughput", throughput),
            ("errors", format!("{} ({:.2}%)", measured.errors, 100.0 * measured.error_rate())),
            ("peak memory", peak.unwrap_or("unknown".into())),
            ("memory growth", growth.unwrap_or("unknown".into())),
        ]
    }
}

fn provider_to_map(provider: &str, measured: &Measurements) -> Map {
    let mut map = props! {
        "provider": provider,
        "startup_ms": spread_to_map(&measured.startup),
        "first_call_ms": to_milliseconds(measured.first_call),
        "latency_ms": spread_to_map(&measured.latency),
        "calls": measured.latency.count,
        "errors": measured.errors,
        "error_rate": measured.error_rate(),
        "unsent": measured.unsent,
        "calls_per_second": round(measured.calls_per_second, if measured.calls_per_second < 10.0 { 3 } else { 1 }),
        "peak_memory_bytes": measured.peak_memory,
        "memory_growth_bytes_per_1000_calls": measured.memory_growth.map(|bytes| bytes.round() as i64),
    };
    if !measured.steps.is_empty() {
        let steps = measured.steps.iter().map(|(name, spread)| (name.to_string(), spread_to_map(spread).into()));
        map.set("steps_ms", steps.collect::<Map>());
    }
    map
}

fn spread_to_map(spread: &Spread) -> Map {
    times(spread).into_iter().map(|(name, time)| (name.into(), to_milliseconds(time).into())).collect()
}

/// Returns the cells of the table of times. The first row has the headings.
fn time_table(measured: &Measurements) -> Vec<Vec<String>> {
    let row = |name: &str, spread: &Spread| {
        let mut cells = vec![name.to_owned(), spread.count.to_string()];
        cells.extend(times(spread).map(|(_, time)| format!("{time:.2?}")));
        cells
    };
    let mut headings = vec![String::new(), "count".into()];
    headings.extend(times(&measured.latency).map(|(name, _)| name.to_owned()));
    let mut rows = vec![headings, row("start-up", &measured.startup), row("call", &measured.latency)];
    rows.extend(measured.steps.iter().map(|(name, spread)| row(&format!("  {name}"), spread)));
    rows
}

/// Returns a spread's times, each with its name in every format.
fn times(spread: &Spread) -> [(&'static str, Duration); 5] {
    [("min", spread.min), ("p50", spread.p50), ("p90", spread.p90), ("p99", spread.p99), ("max", spread.max)]
}

fn ratios(comparison: &Comparison) -> [(&'static str, Option<Ratio>); 4] {
    let Comparison { p50, p99, calls_per_second, startup, .. } = *comparison;
    [("p50", p50), ("p99", p99), ("calls_per_second", calls_per_second), ("startup", startup)]
}

fn ratio_text(ratio: Option<Ratio>) -> String {
    match ratio {
        Some(ratio) if ratio.low <= 1.0 && 1.0 <= ratio.high => format!("{ratio}, no clear difference"),
        Some(ratio) => ratio.to_string(),
        None => "unknown".into(),
    }
}

fn csv_cell(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) if text.contains([',', '"', '\n']) => format!("\"{}\"", text.replace('"', "\"\"")),
        other => other.to_string(),
    }
}

fn to_milliseconds(time: Duration) -> f64 {
    time.as_micros() as f64 / 1000.0
}

fn round(number: f64, decimals: i32) -> f64 {
    (number * 10f64.powi(decimals)).round() / 10f64.powi(decimals)
}
