//! Converts errors and warnings to and from Terraform's diagnostics.

use crate::error::{Error, Failure, Problem, Result};
use crate::event::Severity;
use crate::rpc::pb::tfplugin6::attribute_path::step::Selector;
use crate::rpc::pb::{tfplugin5 as v5, tfplugin6 as v6};
use crate::run::Context;
use crate::value::{PathStep, PropertyPath};

/// Logs the warnings among a response's diagnostics, and fails if there is any other diagnostic.
pub(crate) fn check(cx: &Context, diagnostics: Vec<v6::Diagnostic>) -> Result<()> {
    let mut messages = Vec::new();
    let mut properties = Vec::new();
    for diagnostic in diagnostics {
        // This `Problem` only joins the two texts as "summary: detail", leaving out a part that is empty.
        let reason = Problem { path: diagnostic.summary, reason: diagnostic.detail }.to_string();
        let mut path = path_text(&diagnostic.attribute);
        // Do not show the path twice. A provisioner that we serve puts it in the summary as well: see `from_error`.
        if reason.starts_with(&format!("{path}:")) {
            path.clear();
        }
        let problem = Problem { path, reason };
        if diagnostic.severity.enum_value() == Ok(v6::diagnostic::Severity::WARNING) {
            cx.log(Severity::Warning, problem.to_string());
        } else if problem.path.is_empty() {
            messages.push(problem.reason);
        } else {
            properties.push(problem);
        }
    }
    if messages.is_empty() && properties.is_empty() {
        return Ok(());
    }
    Err(Failure { message: messages.join("\n"), properties, ..Failure::default() }.into())
}

/// Returns a path as users write it, such as `rule[0].port`.
pub(crate) fn path_text(path: &v6::AttributePath) -> String {
    let steps = path.steps.iter().filter_map(|step| match step.selector.as_ref()? {
        Selector::AttributeName(name) | Selector::ElementKeyString(name) => Some(PathStep::Key(name.clone())),
        Selector::ElementKeyInt(index) => usize::try_from(*index).ok().map(PathStep::Index),
    });
    steps.collect::<PropertyPath>().to_string()
}

/// Returns the diagnostics for an error of a provisioner that we serve, with its secrets masked.
pub(crate) fn from_error(cx: &Context, error: Error) -> Vec<v5::Diagnostic> {
    let failure = match error.scrubbed_with_origin("", "", cx.secrets) {
        Error::Failed(failure) => *failure,
        other => Failure { message: other.to_string(), ..Failure::default() },
    };
    let mut diagnostics = Vec::new();
    for problem in &failure.properties {
        // Terraform uses the attribute to point at a line, but does not print it. So the summary has the whole path.
        let mut diagnostic = error_diagnostic(&problem.to_string(), "");
        diagnostic.attribute = top_level_attribute(&problem.path).into();
        diagnostics.push(diagnostic);
    }
    if diagnostics.is_empty() || !failure.message.is_empty() {
        let (first_line, detail) = failure.message.split_once('\n').unwrap_or((&failure.message, ""));
        let summary = if first_line.is_empty() { "the provisioner failed" } else { first_line };
        diagnostics.push(error_diagnostic(summary, detail));
    }
    diagnostics
}

fn error_diagnostic(summary: &str, detail: &str) -> v5::Diagnostic {
    v5::Diagnostic {
        severity: v5::diagnostic::Severity::ERROR.into(),
        summary: summary.into(),
        detail: detail.into(),
        ..Default::default()
    }
}

/// Returns the attribute of the configuration that a path begins with, or `None` for a path into the connection.
fn top_level_attribute(path: &str) -> Option<v5::AttributePath> {
    let name = path.split(['.', '[']).next()?;
    if name.is_empty() || name == "connection" {
        return None;
    }
    let selector = v5::attribute_path::step::Selector::AttributeName(name.into());
    let step = v5::attribute_path::Step { selector: Some(selector), ..Default::default() };
    Some(v5::AttributePath { steps: vec![step], ..Default::default() })
}
