//! Errors and warnings to and from Terraform's diagnostics.

use crate::error::{Error, Failure, Problem, Result};
use crate::event::Severity;
use crate::rpc::pb::tfplugin5::attribute_path::{Step, step::Selector};
use crate::rpc::pb::tfplugin5::{AttributePath, Diagnostic, diagnostic};
use crate::run::Context;
use crate::value::{PathStep, PropertyPath};

/// Logs the warnings, and fails if there is anything else.
pub(crate) fn unpack(cx: &Context, diagnostics: Vec<Diagnostic>) -> Result<()> {
    let (mut messages, mut properties) = (Vec::new(), Vec::new());
    for diagnostic in diagnostics {
        let reason = Problem { path: diagnostic.summary, reason: diagnostic.detail }.to_string();
        let path = path_text(&diagnostic.attribute);
        // Ours name the path in the text too, for Terraform does not.
        let problem =
            Problem { path: if reason.starts_with(&format!("{path}:")) { String::new() } else { path }, reason };
        match diagnostic.severity.enum_value() {
            Ok(diagnostic::Severity::WARNING) => cx.log(Severity::Warning, problem.to_string()),
            _ if problem.path.is_empty() => messages.push(problem.reason),
            _ => properties.push(problem),
        }
    }
    if messages.is_empty() && properties.is_empty() {
        return Ok(());
    }
    Err(Failure { message: messages.join("\n"), properties, ..Failure::default() }.into())
}

pub(crate) fn path_text(path: &AttributePath) -> String {
    let steps = path.steps.iter().filter_map(|step| match step.selector.as_ref()? {
        Selector::AttributeName(name) | Selector::ElementKeyString(name) => Some(PathStep::Key(name.clone())),
        Selector::ElementKeyInt(index) => usize::try_from(*index).ok().map(PathStep::Index),
    });
    steps.collect::<PropertyPath>().to_string()
}

/// A served provisioner's error, with no secret in its text.
pub(crate) fn pack(cx: &Context, error: Error) -> Vec<Diagnostic> {
    let error_of = |summary: &str, detail: &str| Diagnostic {
        severity: diagnostic::Severity::ERROR.into(),
        summary: summary.into(),
        detail: detail.into(),
        ..Default::default()
    };
    let failure = match error.leaving("", "", cx.secrets) {
        Error::Failed(failure) => *failure,
        other => Failure { message: other.to_string(), ..Failure::default() },
    };
    let mut diagnostics = Vec::new();
    for problem in &failure.properties {
        // The attribute is enough for Terraform to point at the line. The text has the whole path.
        let name = problem.path.split(['.', '[']).next().filter(|name| !matches!(*name, "" | "connection"));
        let steps = Vec::from_iter(
            name.map(|name| Step { selector: Some(Selector::AttributeName(name.into())), ..Default::default() }),
        );
        let attribute = (!steps.is_empty()).then(|| AttributePath { steps, ..Default::default() });
        diagnostics.push(Diagnostic { attribute: attribute.into(), ..error_of(&problem.to_string(), "") });
    }
    if diagnostics.is_empty() || !failure.message.is_empty() {
        let (summary, detail) = failure.message.split_once('\n').unwrap_or((&failure.message, ""));
        diagnostics.push(error_of(if summary.is_empty() { "the provisioner failed" } else { summary }, detail));
    }
    diagnostics
}
