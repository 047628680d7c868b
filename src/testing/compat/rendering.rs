//! Writes a [`Compatibility`] as text, as Markdown, and as the reports that become JUnit XML.

use std::collections::{BTreeMap, HashMap};
use std::fmt;

use super::findings::{CompatFinding, Compatibility};
use crate::testing::{Case, Report, Verdict};

/// A harmless change that more types than this share is shown once. Each of aws's 2,000 types gained `region` at once.
const MAX_REPEATS: usize = 10;

impl Compatibility {
    /// Returns the findings as Markdown, for a pull request or for release notes. The harmless ones are folded away.
    pub fn to_markdown(&self) -> String {
        let mut text = format!("**{}**\n", self.totals());
        for (heading, findings) in [("Breaking changes", &self.breaking), ("Not checked", &self.unchecked)] {
            if !findings.is_empty() {
                text += &format!("\n### {heading}\n\n{}", markdown_table(findings));
            }
        }
        if !self.other.is_empty() {
            let table = markdown_table(&without_repeats(&self.other));
            text += &format!("\n<details><summary>Other changes</summary>\n\n{table}\n</details>\n");
        }
        text
    }

    /// Returns the findings as test reports, for [`junit`](crate::testing::junit).
    ///
    /// The report `schema` has a failure for each token that breaks, and `upgrade` has a case for each resource.
    pub fn to_reports(&self) -> Vec<Report> {
        let mut by_token: BTreeMap<&str, Vec<String>> = BTreeMap::new();
        let mut by_resource: BTreeMap<&str, Vec<String>> =
            self.resources.iter().map(|name| (name.as_str(), Vec::new())).collect();
        let breaking = self.breaking.iter().map(|finding| (finding, ""));
        for (finding, note) in breaking.chain(self.unchecked.iter().map(|finding| (finding, "not checked: "))) {
            let failures = match &finding.resource {
                Some(resource) => by_resource.entry(resource),
                None => by_token.entry(&finding.token),
            };
            failures.or_default().push(format!("{note}{}", describe(finding)));
        }
        if by_token.is_empty() {
            by_token.insert("no breaking change", Vec::new());
        }
        let mut reports = Vec::new();
        for (name, failures_by_case) in [("schema", by_token), ("upgrade", by_resource)] {
            let to_case = |(case, failures)| Case::new(name, case, Verdict::from_failures(failures));
            let cases: Vec<Case> = failures_by_case.into_iter().map(to_case).collect();
            if !cases.is_empty() {
                reports.push(Report { name: name.into(), cases, ..Report::default() });
            }
        }
        reports
    }

    /// Returns the totals, such as `2 breaking changes, 14 other changes, 3 resources checked`.
    pub fn totals(&self) -> String {
        let count = |count: usize, noun: &str| format!("{count} {noun}{}", if count == 1 { "" } else { "s" });
        let mut text =
            format!("{}, {}", count(self.breaking.len(), "breaking change"), count(self.other.len(), "other change"));
        if !self.resources.is_empty() {
            text += &format!(", {} checked", count(self.resources.len(), "resource"));
        }
        if !self.unchecked.is_empty() {
            text += &format!(", {} not checked", self.unchecked.len());
        }
        text
    }
}

/// What breaks comes last, where it is still on the screen after a long list.
impl fmt::Display for Compatibility {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let other = without_repeats(&self.other);
        for (heading, findings) in [("other", &other), ("not checked", &self.unchecked), ("breaking", &self.breaking)] {
            if findings.is_empty() {
                continue;
            }
            writeln!(f, "{heading}:")?;
            for group in
                findings.chunk_by(|first, next| (&first.token, &first.resource) == (&next.token, &next.resource))
            {
                write_group(f, group)?;
            }
            writeln!(f)?;
        }
        writeln!(f, "{}", self.totals())
    }
}

/// Writes the findings about one type, or about one resource.
fn write_group(f: &mut fmt::Formatter<'_>, group: &[CompatFinding]) -> fmt::Result {
    let subject = match (&group[0].resource, group[0].token.as_str()) {
        (None, token) => token.to_owned(),
        (Some(resource), "") => resource.clone(),
        (Some(resource), token) => format!("{token} ({resource})"),
    };
    if let [only] = group
        && only.path.is_empty()
        && only.resource.is_none()
    {
        return writeln!(f, "  {subject}: {}", only.reason);
    }
    writeln!(f, "  {subject}")?;
    for finding in group {
        writeln!(f, "    {}", describe(finding).replace('\n', "\n      "))?;
    }
    Ok(())
}

fn describe(CompatFinding { path, reason, .. }: &CompatFinding) -> String {
    if path.is_empty() { reason.clone() } else { format!("{path}: {reason}") }
}

/// Replaces the findings that very many types share with one each, whose token is their number.
fn without_repeats(findings: &[CompatFinding]) -> Vec<CompatFinding> {
    let is_of_a_property = |finding: &CompatFinding| finding.resource.is_none() && !finding.path.is_empty();
    let mut counts: HashMap<(&str, &str), usize> = HashMap::new();
    for finding in findings.iter().filter(|finding| is_of_a_property(finding)) {
        *counts.entry((&finding.path, &finding.reason)).or_default() += 1;
    }
    let mut shared = BTreeMap::new();
    let mut kept = Vec::new();
    for finding in findings {
        let key = (finding.path.as_str(), finding.reason.as_str());
        if is_of_a_property(finding) && counts[&key] > MAX_REPEATS {
            shared
                .entry(key)
                .or_insert_with(|| CompatFinding { token: format!("{} types", counts[&key]), ..finding.clone() });
        } else {
            kept.push(finding.clone());
        }
    }
    kept.extend(shared.into_values());
    kept
}

fn markdown_table(findings: &[CompatFinding]) -> String {
    let mut table = String::from("| Type | Path | Change |\n|---|---|---|\n");
    for CompatFinding { token, path, reason, resource } in findings {
        let mut subject = markdown_code(token);
        if let Some(resource) = resource {
            subject += &format!(" ({})", markdown_text(resource));
        }
        table += &format!("| {} | {} | {} |\n", subject.trim_start(), markdown_code(path), markdown_text(reason));
    }
    table
}

fn markdown_code(text: &str) -> String {
    if text.is_empty() || text.contains(['`', '|', '\n']) { markdown_text(text) } else { format!("`{text}`") }
}

/// Escapes text for a cell of a table. It comes from a provider, and must not become markup or a link.
fn markdown_text(text: &str) -> String {
    let mut escaped = String::new();
    for char in text.chars() {
        match char {
            '\n' => escaped += "<br>",
            '\\' | '`' | '*' | '_' | '[' | ']' | '<' | '>' | '|' | '&' | '~' => escaped.extend(['\\', char]),
            _ => escaped.push(char),
        }
    }
    escaped
}
