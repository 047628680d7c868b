//! What the deployment commands print: a plan, the progress of an apply, its result, and the stored state.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, IsTerminal};

use parking_lot::Mutex;
use provhost::deployment::{DeploymentPlan, Progress, Report};
use provhost::record::State;
use provhost::{Action, Map, Resource, Severity, props};

use super::resources::{describe_record, status};
use super::terminal::{Format, Terminal};
use crate::error::Result;

/// The most running changes that are named beside the spinner.
const MAX_NAMES_SHOWN: usize = 10;

/// Whether the user is asked before a plan is applied.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Approval {
    Ask,
    Given,
}

/// Prints a plan as the command's result.
pub fn print_plan(terminal: &Terminal, plan: &DeploymentPlan<'_>) -> provhost::Result<()> {
    terminal.clear_spinner();
    match terminal.format() {
        Format::Text => terminal.print_diff_text(&plan.to_text(terminal.shows_secrets())),
        Format::Json => terminal.print_result(plan.summary()),
    }
}

/// Shows the plan that is about to be applied: on stdout as text, and on stderr if stdout is for JSON.
pub fn announce_plan(terminal: &Terminal, plan: &DeploymentPlan<'_>, approval: Approval) {
    terminal.clear_spinner();
    let is_text = terminal.format() == Format::Text;
    if is_text {
        // A reader that has gone must not keep the apply from being made. Printing the result reports the failure.
        let _ = print_plan(terminal, plan).and_then(|()| terminal.flush());
    }
    if approval == Approval::Ask && !(is_text && io::stdout().is_terminal()) {
        // Whoever is asked has to see the plan, even with `--quiet`.
        terminal.log_diff_text(Severity::Warning, &plan.to_text(false));
    } else if !is_text {
        terminal.log_diff_text(Severity::Info, &plan.to_text(false));
    }
}

/// Prints what an apply has done, whether or not it has succeeded.
pub fn print_report(terminal: &Terminal, report: &Report) -> provhost::Result<()> {
    terminal.clear_spinner();
    let summary = format!("{}: {report}.", if report.is_success() { "Done" } else { "Not finished" });
    if terminal.format() == Format::Json {
        terminal.log(Severity::Info, summary);
        return terminal.print_result(report.summary());
    }
    terminal.flush()?;
    terminal.print(format_args!("\n{summary}\n"))?;
    print_outputs(terminal, &report.outputs)
}

/// Prints a deployment's state. A person gets a table of the resources, and a script gets the whole record of each.
pub fn print_state(terminal: &Terminal, resources: &BTreeMap<String, State>, outputs: Map) -> Result<()> {
    if terminal.format() == Format::Json {
        let mut records = Map::new();
        for (name, state) in resources {
            records.set(name, describe_record(state)?);
        }
        return Ok(terminal.print_result(props! { "resources": records, "outputs": outputs })?);
    }
    let mut rows = Vec::new();
    for (name, state) in resources {
        let id = state.resource.as_ref().map(Resource::id_value);
        rows.push(props! { "name": name, "type": state.urn.type_token(), "id": id, "status": status(state) });
    }
    terminal.print_result(rows)?;
    Ok(print_outputs(terminal, &outputs)?)
}

fn print_outputs(terminal: &Terminal, outputs: &Map) -> provhost::Result<()> {
    if outputs.is_empty() {
        return Ok(());
    }
    terminal.print("\n")?;
    terminal.print_result(props! { "outputs": outputs.clone() })
}

/// Logs a line for each change that ends, and says beside the spinner what is going on.
pub struct ProgressPrinter {
    terminal: Terminal,
    counts: Mutex<Counts>,
}

#[derive(Default)]
struct Counts {
    planned: usize,
    finished: usize,
    running: BTreeSet<String>,
}

impl ProgressPrinter {
    pub fn new(terminal: Terminal) -> ProgressPrinter {
        ProgressPrinter { terminal, counts: Mutex::default() }
    }

    pub fn show(&self, progress: &Progress<'_>) {
        let mut counts = self.counts.lock();
        match *progress {
            Progress::Planned { total, .. } => {
                counts.planned += 1;
                self.terminal.set_status(|| format!("{} of {total} planned", counts.planned));
                return;
            }
            Progress::Started { name, .. } => {
                counts.running.insert(name.into());
            }
            Progress::Finished { name, action, time, error, .. } => {
                counts.running.remove(name);
                counts.finished += 1;
                let outcome = if error.is_some() { format!("{action} failed") } else { past_tense(action).into() };
                self.terminal.log(Severity::Info, format_args!("{name}: {outcome} ({:.1}s)", time.as_secs_f64()));
            }
            _ => return,
        }
        self.terminal.set_status(|| {
            let names: Vec<&str> = counts.running.iter().take(MAX_NAMES_SHOWN).map(String::as_str).collect();
            format!("{} finished, {} running: {}", counts.finished, counts.running.len(), names.join(" "))
        });
    }
}

fn past_tense(action: Action) -> &'static str {
    match action {
        Action::Create => "created",
        Action::Replace => "replaced",
        Action::Delete => "deleted",
        _ => "updated",
    }
}
