//! The file that `--junit` names.

use std::fs::{self, File};
use std::io::Read;
use std::path::Path;

use provhost::testing::{Case, Report, Verdict, junit};

use crate::error::{CommandError, Result};

/// Writes a report that fails, for the command's own to replace. So a bad path fails before anything runs, and a command
/// that ends early leaves neither an old report nor one that passes.
pub fn begin(path: &Path, command: &str) -> Result<()> {
    if is_other_file(path) {
        let path = path.display();
        return Err(CommandError::usage(format!("--junit would overwrite {path}, which is not a JUnit report")));
    }
    // A pipe would get both reports.
    if path.exists() && !path.is_file() && !path.is_dir() {
        return Ok(());
    }
    let reason = format!("provhost {command} ended before it had results; its error message says why");
    let report = report_of(Case::new("provhost", command, Verdict::Failed(reason)));
    write(path, &[report]).map_err(CommandError::usage)
}

pub fn write(path: &Path, reports: &[Report]) -> provhost::Result<()> {
    fs::write(path, junit(reports)).map_err(|error| provhost::Error::io(format!("write {}", path.display()), &error))
}

/// Returns a report that has only this case.
pub fn report_of(case: Case) -> Report {
    let mut report = Report::default();
    report.name.clone_from(&case.suite);
    report.cases.push(case);
    report
}

/// Whether there is a file that does not start as XML does, such as a scenario after a forgotten file name.
fn is_other_file(path: &Path) -> bool {
    let mut first = [0];
    path.is_file() && File::open(path).and_then(|mut file| file.read_exact(&mut first)).is_ok() && first != *b"<"
}
