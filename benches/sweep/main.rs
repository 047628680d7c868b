//! Every command, and the library call behind it, on a small input and on one ten and a hundred times the size.
//!
//! A row fails if its last tenfold step takes more than [`MOST_GROWTH`] times as long, or if the command takes more than
//! half the time of its peer. Words on the command line choose the rows whose name has one of them.

#[path = "../common/mod.rs"]
mod common;
mod deployments;
mod echo;
mod plugins;
mod pulumi;
mod records;
mod testing;
mod workspace;

use std::env;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use common::{Usage, figure, is_chosen};
use provhost::{Host, Run};
use workspace::Workspace;

const MOST_GROWTH: f64 = 13.0;
const MOST_OF_PEER: f64 = 0.5;
/// The rows that cannot meet that, because four fifths of their CPU time is the Python program's own.
const AT_THEIR_FLOOR: [&str; 2] = ["query", "capture"];
/// A measurement is repeated this often, unless that takes longer than [`REPEAT_FOR`].
const ROUNDS: usize = 5;
const REPEAT_FOR: Duration = Duration::from_secs(4);
/// A peer is cut off after this long, and its time then counts as this.
const PEER_LIMIT: Duration = Duration::from_secs(20);
/// The variable that makes this program call the library for the case that it names.
const LIBRARY_CASE: &str = "SWEEP_LIBRARY_CASE";

/// One job, as the command does it, as the library does it, and as a peer does if there is one.
pub struct Case {
    name: &'static str,
    /// What the size counts.
    unit: &'static str,
    smallest: usize,
    /// Writes the input of a size. Each measurement starts from a fresh copy of it.
    prepare: fn(&Workspace, usize),
    command: &'static str,
    /// Runs in the workspace, in a process of its own.
    library: fn(&Host, &Run) -> provhost::Result<()>,
    /// A command line of `tofu` or `pulumi`.
    peer: Option<&'static str>,
}

/// The medians for one size.
struct Measured {
    size: usize,
    command: Usage,
    library: Usage,
    peer: Option<Usage>,
}

fn all_cases() -> Vec<Case> {
    let groups = [plugins::cases(), records::cases(), deployments::cases(), pulumi::cases(), testing::cases()];
    groups.into_iter().flatten().collect()
}

fn measure(case: &Case, size: usize) -> Measured {
    let workspace = Workspace::new();
    (case.prepare)(&workspace, size);
    workspace.save();
    let run = |mut command, limit| {
        workspace.restore();
        common::run_for(&mut command, limit)
    };
    let mut samples: [Vec<Usage>; 3] = Default::default();
    let began = Instant::now();
    // The first round fills the schema cache, and is one of several if it is quick enough for that to matter.
    while samples[0].len() < ROUNDS && began.elapsed() < REPEAT_FOR {
        samples[0].push(run(workspace.command(&format!("provhost {}", case.command)), Duration::MAX));
        let mut library = workspace.program(&env::current_exe().unwrap());
        library.env(LIBRARY_CASE, case.name);
        samples[1].push(run(library, Duration::MAX));
        samples[2].extend(case.peer.map(|words| run(workspace.command(words), PEER_LIMIT)));
    }
    let [command, library, peer] = samples;
    let peer = case.peer.map(|_| Usage::typical(&peer));
    Measured { size, command: Usage::typical(&command), library: Usage::typical(&library), peer }
}

/// Prints a case's row, and returns whether it meets both targets.
fn print_row(case: &Case, sizes: &[Measured; 3]) -> bool {
    let [_, middle, large] = sizes;
    let times = sizes.each_ref().map(|measured| figure(measured.command.seconds)).join(", ");
    // What one more unit costs, so that the fixed cost of starting is left out.
    let per_unit = |usage: fn(&Measured) -> Usage| {
        let units = (large.size - middle.size) as f64;
        let seconds = (usage(large).seconds - usage(middle).seconds).max(0.0) / units;
        let kilobytes = (usage(large).peak_bytes - usage(middle).peak_bytes).max(0.0) / units / 1e3;
        format!("{}, {kilobytes:.1} KB", figure(seconds))
    };
    let growth = (large.command.seconds / middle.command.seconds).max(large.library.seconds / middle.library.seconds);
    let mut is_met = growth <= MOST_GROWTH;
    let mut ratios = Vec::new();
    for measured in sizes {
        let Some(peer) = measured.peer else { continue };
        let ratio = measured.command.seconds / peer.seconds;
        is_met &= ratio <= if AT_THEIR_FLOOR.contains(&case.name) { 1.0 } else { MOST_OF_PEER };
        ratios.push(format!("{}{ratio:.2}", if peer.was_cut_off { "under " } else { "" }));
    }
    let peer = case.peer.map(|words| format!("{} of `{}`", ratios.join(", "), first_words(words))).unwrap_or_default();
    println!(
        "| {}{} | {} {} | {times} | {} | {} | {growth:.1} | {peer} |",
        case.name,
        if is_met { "" } else { ", **missed**" },
        case.smallest,
        case.unit,
        per_unit(|measured| measured.command),
        per_unit(|measured| measured.library),
    );
    is_met
}

/// Returns a command line up to its first option or path.
fn first_words(line: &str) -> String {
    Vec::from_iter(line.split(' ').take_while(|word| !word.starts_with(['-', '.']))).join(" ")
}

fn call_library(name: &str) -> provhost::Result<()> {
    let case = all_cases().into_iter().find(|case| case.name == name).expect("the case exists");
    let host = Host::builder().plugin_dir(workspace::PLUGINS).build()?;
    (case.library)(&host, &host.begin()?)
}

fn main() -> ExitCode {
    if echo::is_requested() {
        provhost::serve(echo::Echo).unwrap();
        return ExitCode::SUCCESS;
    }
    if let Ok(name) = env::var(LIBRARY_CASE) {
        call_library(&name).unwrap();
        return ExitCode::SUCCESS;
    }
    println!(
        "| Job | Smallest size | The command at each size | Its cost for each unit | The library's | Growth | Ratio at each size |"
    );
    println!("|---|---|---|---|---|---|---|");
    let mut is_met = true;
    for case in all_cases().iter().filter(|case| is_chosen(case.name)) {
        is_met &= print_row(case, &[1, 10, 100].map(|factor| measure(case, factor * case.smallest)));
    }
    if is_met { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
