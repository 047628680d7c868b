//! Rows of paired measurements, as a Markdown table and as a chart.

/// Ours beside something else. Less is better for both.
pub struct Row {
    pub work: &'static str,
    pub peer: &'static str,
    /// Each sorted.
    pub samples: [Vec<f64>; 2],
    /// The highest ratio of the medians that meets it.
    pub target: Option<f64>,
}

pub const ROUNDS: usize = 9;
pub const HEADING: &str =
    "| Work | provhost's figure | Baseline | Baseline's figure | Ratio | Target |\n|---|---|---|---|---|---|";

impl Row {
    pub fn ratio(&self) -> f64 {
        let [ours, theirs] = self.samples.each_ref().map(|all| all[all.len() / 2]);
        ours / theirs
    }

    pub fn is_missed(&self) -> bool {
        self.target.is_some_and(|target| self.ratio() > target)
    }

    pub fn line(&self) -> String {
        let [ours, theirs] = self.samples.each_ref().map(|all| {
            let median = all[all.len() / 2];
            // Nothing here takes a thousand seconds, or fewer bytes.
            let (scale, unit) = [(1e3, (1e-6, "MB")), (1e-3, (1e3, "ms"))]
                .into_iter()
                .find_map(|(least, unit)| (median >= least).then_some(unit))
                .unwrap_or((1e6, "µs"));
            let decimals = usize::from(median * scale < 100.0);
            let [median, low, high] =
                [median, all[0], all[all.len() - 1]].map(|each| format!("{:.decimals$}", each * scale));
            format!("{median} {unit} ({low} to {high})")
        });
        let verdict = if self.is_missed() { ", **missed**" } else { "" };
        let target = self.target.map(|target| format!("{target:.2}{verdict}")).unwrap_or_default();
        let decimals = if self.ratio() < 0.02 { 3 } else { 2 };
        format!("| {} | {ours} | {} | {theirs} | {:.decimals$} | {target} |", self.work, self.peer, self.ratio())
    }
}

/// Measures both sides in turn, and prints the row.
pub fn measure(work: &'static str, peer: &'static str, target: f64, sides: [&dyn Fn() -> f64; 2]) -> Row {
    let mut samples = [Vec::new(), Vec::new()];
    for round in 0..ROUNDS {
        // Each side goes first every other time.
        for side in [round % 2, 1 - round % 2] {
            samples[side].push(sides[side]());
        }
    }
    for side in &mut samples {
        side.sort_by(f64::total_cmp);
    }
    let row = Row { work, peer, samples, target: Some(target) };
    println!("{}", row.line());
    row
}

/// A bar for each ratio, on a logarithmic axis, with a tick at its target.
pub fn chart(rows: &[Row]) -> String {
    let (x, height) = (|ratio: f64| 690.0 + 110.0 * ratio.clamp(0.01, 20.0).log10(), 60 + 24 * rows.len());
    let mut svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='900' height='{height}' font-family='sans-serif' font-size='12'>\n\
         <rect width='100%' height='100%' fill='white'/>\n\
         <text x='10' y='18' font-weight='bold'>Our time or memory, divided by the other's. A tick is a target, and orange a miss.</text>\n"
    );
    for ratio in [0.01, 0.1, 1.0, 10.0] {
        let (x, bottom) = (x(ratio), height - 22);
        svg += &format!(
            "<path d='M{x} 30V{bottom}' stroke='#ccc'/><text x='{x}' y='{}' text-anchor='middle'>{ratio}</text>\n",
            bottom + 14
        );
    }
    for (index, row) in rows.iter().enumerate() {
        let (y, ratio, colour) = (36 + 24 * index, row.ratio(), if row.is_missed() { "#d95f02" } else { "#1f78b4" });
        let (left, width, text) = (x(ratio).min(x(1.0)), (x(ratio) - x(1.0)).abs(), y + 12);
        svg += &format!(
            "<text x='10' y='{text}'>{}, beside {}</text><rect x='{left:.1}' y='{y}' width='{width:.1}' height='16' fill='{colour}'/>\
             <text x='890' y='{text}' text-anchor='end'>{ratio:.2}</text>\n",
            row.work, row.peer
        );
        svg.extend(
            row.target
                .map(|target| format!("<path d='M{:.1} {}v20' stroke='black' stroke-width='2'/>\n", x(target), y - 2)),
        );
    }
    svg + "</svg>\n"
}
