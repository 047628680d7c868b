//! Reports as JUnit XML.

use super::{Report, Verdict};

/// A JUnit document, with a suite for each report.
pub fn junit(reports: &[Report]) -> String {
    let mut xml = String::from("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n");
    for report in reports {
        let (suite, tests, [_, failures, skipped]) = (text(&report.name), report.cases.len(), report.count());
        let time = report.time().as_secs_f64();
        xml += &format!(
            "  <testsuite name=\"{suite}\" tests=\"{tests}\" failures=\"{failures}\" errors=\"0\" skipped=\"{skipped}\" time=\"{time:.3}\">\n"
        );
        for case in &report.cases {
            let inside = match &case.verdict {
                Verdict::Passed => String::new(),
                Verdict::Skipped(reason) => format!("<skipped message=\"{}\"/>", text(reason)),
                Verdict::Failed(reason) => {
                    let message = text(reason.lines().next().unwrap_or_default());
                    format!("<failure message=\"{message}\">{}</failure>", text(reason))
                }
            };
            let (name, time) = (text(&case.name), case.time.as_secs_f64());
            xml += &format!(
                "    <testcase classname=\"{suite}\" name=\"{name}\" time=\"{time:.3}\">{inside}</testcase>\n"
            );
        }
        xml += "  </testsuite>\n";
    }
    xml + "</testsuites>\n"
}

/// XML has no spelling at all for some characters.
fn text(raw: &str) -> String {
    let barred =
        |letter: char| matches!(letter, '\u{FFFE}' | '\u{FFFF}') || letter.is_control() && !"\n\t".contains(letter);
    quick_xml::escape::escape(raw.replace(barred, "\u{FFFD}")).into()
}
