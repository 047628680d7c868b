//! Writes reports as JUnit XML.

use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite};

use super::report::{Report, Verdict};

/// Returns a JUnit XML document with a `<testsuite>` for each report.
pub fn junit(reports: &[Report]) -> String {
    let mut document = quick_junit::Report::unnamed();
    for report in reports {
        document.add_test_suite(test_suite(report));
    }
    document.to_string().expect("writing to memory does not fail")
}

fn test_suite(report: &Report) -> TestSuite {
    let suite_name = xml_safe(&report.name);
    let mut suite = TestSuite::new(&suite_name);
    suite.set_time(report.time());
    for case in &report.cases {
        let mut test_case = TestCase::new(xml_safe(&case.name), status(&case.verdict));
        test_case.set_classname(&suite_name).set_time(case.time);
        if let Some(note) = &case.note {
            test_case.set_system_out(xml_safe(note));
        }
        suite.add_test_case(test_case);
    }
    suite
}

fn status(verdict: &Verdict) -> TestCaseStatus {
    match verdict {
        Verdict::Passed => TestCaseStatus::success(),
        Verdict::Skipped(reason) => {
            let mut status = TestCaseStatus::skipped();
            status.set_message(xml_safe(reason));
            status
        }
        Verdict::Failed(reason) => {
            let first_line = reason.lines().next().unwrap_or_default();
            let mut status = TestCaseStatus::non_success(NonSuccessKind::Failure);
            status.set_message(xml_safe(first_line)).set_description(xml_safe(reason));
            status
        }
    }
}

/// Replaces the chars that `quick_junit` does not handle.
///
/// It passes U+FFFE and U+FFFF through, although XML forbids them. It deletes control chars, and the text after an
/// escape char, without a trace. It deletes tabs too, which would run words together.
fn xml_safe(text: &str) -> String {
    let replace = |char: char| match char {
        '\n' => '\n',
        '\t' => ' ',
        '\u{FFFE}' | '\u{FFFF}' => char::REPLACEMENT_CHARACTER,
        _ if char.is_control() => char::REPLACEMENT_CHARACTER,
        _ => char,
    };
    text.chars().map(replace).collect()
}
