//! Formats a plan as text for people.
//!
//! After its indentation, each line about a change starts with `+`, `-` or `~`, so that a terminal can colour it.
//! Values are written as JSON, which escapes every control character.

use std::fmt;

use super::changes::PathChange;
use super::plan::{Action, Plan};
use crate::provider::Change;
use crate::value::{Pairing, Value, align};

/// Formats a [`Plan`] or a list of changes, through `Display`. Secrets are hidden unless you [ask for
/// them](Self::show_secrets).
#[derive(Clone, Copy, Debug)]
pub struct PlanDisplay<'a> {
    content: Content<'a>,
    show_secrets: bool,
    /// What to call the resource, if not by the name in its URN.
    name: Option<&'a str>,
}

/// What a [`PlanDisplay`] formats.
#[derive(Clone, Copy, Debug)]
enum Content<'a> {
    Plan(&'a Plan),
    Changes(&'a [PathChange]),
}

impl Plan {
    /// Returns the plan's text, as `Display` writes it, with an option to show secrets.
    pub fn display(&self) -> PlanDisplay<'_> {
        PlanDisplay { content: Content::Plan(self), show_secrets: false, name: None }
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.display().fmt(f)
    }
}

impl<'a> PlanDisplay<'a> {
    /// Formats a list of changes, such as a refresh or an import returns, in the way that a plan shows its own.
    pub fn of_changes(changes: &'a [PathChange]) -> PlanDisplay<'a> {
        PlanDisplay { content: Content::Changes(changes), show_secrets: false, name: None }
    }

    /// Sets whether to write the plain value of each secret.
    #[must_use]
    pub fn show_secrets(self, show_secrets: bool) -> PlanDisplay<'a> {
        PlanDisplay { show_secrets, ..self }
    }

    pub(crate) fn named(self, name: &'a str) -> PlanDisplay<'a> {
        PlanDisplay { name: Some(name), ..self }
    }

    fn plan_lines(&self, plan: &Plan) -> Vec<String> {
        let mut lines = Vec::new();
        if plan.is_gone() {
            let id = self.format_value(&plan.id().unwrap_or_default());
            lines.push(match self.name {
                Some(name) => format!("{name:?}, which had the id {id}, is gone."),
                None => format!("The resource {id} is gone."),
            });
        }
        if !plan.drift().is_empty() {
            lines.push(match self.name {
                Some(name) => format!("{name:?} has changed since it was last read:"),
                None => "Changed since it was last read:".into(),
            });
            lines.extend(self.change_lines(plan.drift()));
        }
        if !lines.is_empty() && self.name.is_none() {
            lines.push(String::new());
        }

        lines.push(heading(plan, self.name));
        let mut changes = plan.changes();
        if matches!(plan.action(), Action::Create | Action::Delete) {
            // Each block that a Terraform resource does not use is an empty list, and some types have dozens.
            changes.retain(|change| ![&change.old, &change.new].iter().any(|side| side.as_list() == Some(&[])));
        }
        let mut changes = self.change_lines(&changes);
        if plan.action() == Action::Create {
            changes.extend(plan.write_only().iter().map(|path| format!("  + {path}: [write-only]")));
        }
        if changes.is_empty() && plan.action() == Action::Update {
            lines.push("  (no property changes, but the provider has work to do)".into());
        }
        lines.extend(changes);
        for leftover in plan.leftovers() {
            lines.push(format!("- delete {}, which was replaced earlier", self.format_value(&leftover.id_value())));
        }
        lines
    }

    fn change_lines(&self, changes: &[PathChange]) -> Vec<String> {
        let mut lines = Vec::new();
        for PathChange { path, change, old, new, replace } in changes {
            if path.is_internal() && !replace {
                continue;
            }
            let note = if *replace { "  (forces replacement)" } else { "" };
            match (change, self.text_of(old), self.text_of(new)) {
                (Change::Add, ..) => lines.push(format!("  + {path}: {}{note}", self.format_value(new))),
                (Change::Delete, ..) => lines.push(format!("  - {path}: {}{note}", self.format_value(old))),
                (_, Some(old), Some(new)) if old.trim_end().contains('\n') || new.trim_end().contains('\n') => {
                    lines.push(format!("  ~ {path}:{note}"));
                    lines.extend(changed_lines(old, new));
                }
                _ => lines.push(format!("  ~ {path}: {} -> {}{note}", self.format_value(old), self.format_value(new))),
            }
        }
        lines
    }

    /// Returns the value if it is a string that may be shown.
    fn text_of<'v>(&self, value: &'v Value) -> Option<&'v str> {
        if self.show_secrets { value.expose().as_str() } else { value.as_str() }
    }

    /// Formats a value on one line: as JSON, or as `[secret]` or `[unknown]`.
    fn format_value(&self, value: &Value) -> String {
        match value {
            Value::Secret(inner) if self.show_secrets => self.format_value(inner),
            Value::Secret(_) | Value::Unknown => value.to_string(),
            _ => value.json().show_secrets(self.show_secrets).to_string(),
        }
    }
}

/// Returns the line that names the action and the resource, such as `+ create fs:index:File "note"`.
fn heading(plan: &Plan, name: Option<&str>) -> String {
    let name = name.map_or_else(|| plan.urn().name_value().to_string(), String::from);
    let name = format!("{} {name:?}", plan.urn().type_token().escape_debug());
    match (plan.action(), plan.replace_reason()) {
        (_, Some(reason)) if plan.deletes_first() => format!("-/+ replace {name}, deleting it first, because {reason}"),
        (_, Some(reason)) => format!("+/- replace {name}, making the new one first, because {reason}"),
        (Action::Create, _) => format!("+ create {name}"),
        (Action::Update, _) => format!("~ update {name}"),
        (Action::Delete, _) => format!("- delete {name}"),
        _ if plan.is_gone() => format!("- forget {name}"),
        _ => format!("No changes to {name}."),
    }
}

/// Returns the lines in which two strings differ, each with its line number.
fn changed_lines(old: &str, new: &str) -> Vec<String> {
    let old: Vec<&str> = old.split('\n').collect();
    let new: Vec<&str> = new.split('\n').collect();
    let line =
        |sign: char, index: usize, text: &str| format!("      {sign} {}: {}", index + 1, Value::from(text).json());
    let mut lines = Vec::new();
    for pairing in align(&old, &new) {
        if let Pairing::Changed { from, .. } | Pairing::Removed { from } = pairing {
            lines.push(line('-', from, old[from]));
        }
        if let Pairing::Changed { to, .. } | Pairing::Added { to } = pairing {
            lines.push(line('+', to, new[to]));
        }
    }
    lines
}

impl fmt::Display for PlanDisplay<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lines = match self.content {
            Content::Plan(plan) => self.plan_lines(plan),
            Content::Changes(changes) => self.change_lines(changes),
        };
        f.write_str(&lines.join("\n"))
    }
}
