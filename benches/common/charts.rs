//! Draws the charts of `docs/performance.md`, as SVG.

use std::fs;
use std::path::Path;

use super::{Row, figure};

const BLUE: &str = "#1f78b4";
const ORANGE: &str = "#d95f02";
const GREY: &str = "#666";

/// A named line, with the seconds that were taken for each number of resources.
pub struct Series {
    pub name: &'static str,
    pub points: Vec<(usize, f64)>,
}

/// Draws a bar for each ratio, on a logarithmic axis, with a tick at its target.
pub fn draw_ratios(file_name: &str, rows: &[Row]) {
    let x = |ratio: f64| 690.0 + 110.0 * ratio.clamp(0.01, 20.0).log10();
    let height = 60 + 24 * rows.len();
    let mut shapes = Vec::new();
    for ratio in [0.01, 0.1, 1.0, 10.0] {
        shapes.push(format!("<path d='M{} 30V{}' stroke='#ccc'/>", x(ratio), height - 22));
        shapes.push(text(x(ratio), height as f64 - 8.0, "middle", &ratio.to_string()));
    }
    for (index, row) in rows.iter().enumerate() {
        let top = 36.0 + 24.0 * index as f64;
        let left = x(row.ratio()).min(x(1.0));
        let width = (x(row.ratio()) - x(1.0)).abs();
        let colour = if row.is_missed() { ORANGE } else { BLUE };
        shapes.push(text(10.0, top + 12.0, "start", &format!("{}, beside {}", row.work, row.baseline)));
        shapes.push(format!("<rect x='{left:.1}' y='{top}' width='{width:.1}' height='16' fill='{colour}'/>"));
        shapes.push(text(890.0, top + 12.0, "end", &format!("{:.2}", row.ratio())));
        if let Some(target) = row.target {
            shapes.push(format!("<path d='M{:.1} {}v20' stroke='black' stroke-width='2'/>", x(target), top - 2.0));
        }
    }
    let title = "Our time or memory, divided by the other's. A tick is a target, and orange a miss.";
    write(file_name, title, [900, height], &shapes);
}

/// Draws up to three lines of time against the number of resources. Both axes are logarithmic.
pub fn draw_growth(file_name: &str, title: &str, lines: &[Series]) {
    let x = |count: usize| 80.0 + 130.0 * (count as f64).log10();
    let y = |seconds: f64| 170.0 - 75.0 * seconds.log10();
    let mut shapes = vec![text(x(100), 362.0, "middle", "resources")];
    for count in [1, 10, 100, 1000, 10_000] {
        shapes.push(format!("<path d='M{} 30V{}' stroke='#ddd'/>", x(count), y(0.01)));
        shapes.push(text(x(count), y(0.01) + 18.0, "middle", &count.to_string()));
    }
    for (seconds, label) in [(0.01, "10 ms"), (0.1, "100 ms"), (1.0, "1 s"), (10.0, "10 s")] {
        shapes.push(format!("<path d='M{} {}H{}' stroke='#ddd'/>", x(1), y(seconds), x(10_000)));
        shapes.push(text(x(1) - 8.0, y(seconds) + 4.0, "end", label));
    }
    for (index, (line, colour)) in lines.iter().zip([BLUE, ORANGE, GREY]).enumerate() {
        let mut points = String::new();
        for &(count, seconds) in &line.points {
            points += &format!("{:.1},{:.1} ", x(count), y(seconds));
            let tip = format!("<title>{count}: {}</title>", figure(seconds));
            shapes.push(format!(
                "<circle cx='{:.1}' cy='{:.1}' r='3' fill='{colour}'>{tip}</circle>",
                x(count),
                y(seconds)
            ));
        }
        shapes.push(format!("<polyline points='{points}' fill='none' stroke='{colour}' stroke-width='2'/>"));
        let legend = 50.0 + 18.0 * index as f64;
        shapes.push(format!("<path d='M95 {legend}h20' stroke='{colour}' stroke-width='3'/>"));
        shapes.push(text(122.0, legend + 4.0, "start", line.name));
    }
    write(file_name, title, [640, 372], &shapes);
}

fn text(x: f64, y: f64, anchor: &str, content: &str) -> String {
    format!("<text x='{x:.1}' y='{y:.1}' text-anchor='{anchor}'>{content}</text>")
}

fn write(file_name: &str, title: &str, [width, height]: [usize; 2], shapes: &[String]) {
    let svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='{width}' height='{height}' font-family='sans-serif' font-size='12'>\n\
         <rect width='100%' height='100%' fill='white'/>\n\
         <text x='10' y='18' font-weight='bold'>{title}</text>\n{}\n</svg>\n",
        shapes.join("\n")
    );
    fs::write(Path::new(env!("CARGO_MANIFEST_DIR")).join("docs").join(file_name), svg).unwrap();
}
