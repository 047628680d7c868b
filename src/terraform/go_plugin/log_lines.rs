//! Tells a plugin's log lines from its ordinary output.

use std::borrow::Cow;

use crate::event::Severity;

const LOG_LEVELS: [(&str, Severity); 5] = [
    ("[TRACE]", Severity::Debug),
    ("[DEBUG]", Severity::Debug),
    ("[INFO]", Severity::Debug),
    ("[WARN]", Severity::Warning),
    ("[ERROR]", Severity::Error),
];
/// How far into a line, in bytes, a level is looked for. A timestamp may come before it.
const LEVEL_SEARCH_LENGTH: usize = 40;

/// Returns the severity and the message of a line from a plugin's stderr.
///
/// Plugins log as JSON or with a level in brackets. Any other line, such as a Go panic, is ordinary output.
pub(crate) fn classify(line: &str) -> (Severity, Cow<'_, str>) {
    if let Ok(serde_json::Value::Object(entry)) = serde_json::from_str(line)
        && let Some(message) = entry.get("@message").and_then(|message| message.as_str())
    {
        let severity = match entry.get("@level").and_then(|level| level.as_str()) {
            Some("error") => Severity::Error,
            Some("warn") => Severity::Warning,
            _ => Severity::Debug,
        };
        return (severity, message.to_owned().into());
    }
    let start = &line[..line.floor_char_boundary(LEVEL_SEARCH_LENGTH)];
    match LOG_LEVELS.iter().find(|(label, _)| start.contains(label)) {
        Some((_, severity)) if !begins_panic(line) => (*severity, line.into()),
        _ => (Severity::Info, line.into()),
    }
}

/// Returns whether this is the first line of a crash report from Go's runtime.
pub(crate) fn begins_panic(line: &str) -> bool {
    line.starts_with("panic: ") || line.starts_with("fatal error: ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn log_lines_are_told_from_output() {
        let cases = [
            (r#"{"@level":"debug","@message":"address"}"#, Severity::Debug, "address"),
            (r#"{"@level":"error","@message":"bad"}"#, Severity::Error, "bad"),
            ("2020/01/01 10:00:00 [TRACE] x", Severity::Debug, "2020/01/01 10:00:00 [TRACE] x"),
            ("2020/01/01 10:00:00 [WARN] x", Severity::Warning, "2020/01/01 10:00:00 [WARN] x"),
            ("panic: nil map", Severity::Info, "panic: nil map"),
            ("panic: [ERROR] no client", Severity::Info, "panic: [ERROR] no client"),
        ];
        for (line, severity, text) in cases {
            assert_eq!(classify(line), (severity, text.into()));
        }
    }
}
