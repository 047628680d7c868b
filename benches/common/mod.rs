//! What the benchmarks share: the programs that they compare, how a command is timed, and how rows are judged.
#![allow(dead_code, unused_imports, reason = "each benchmark uses a part")]

pub mod charts;
mod report;
mod usage;

use std::env;
use std::path::{Path, PathBuf};

pub use report::{Row, Table, figure, in_turn, median};
pub use usage::{Usage, peak_bytes_of, run, run_for};

pub const PROVHOST: &str = env!("CARGO_BIN_EXE_provhost");
/// With this set, `tofu` talks to its providers without TLS, as provhost does.
pub const NO_TLS: (&str, &str) = ("TF_DISABLE_PLUGIN_TLS", "1");

/// Returns the path of something that `tests/interop/install` has installed.
pub fn installed(relative: &str) -> PathBuf {
    Path::new(&env::var_os("PROVHOST_INTEROP").expect("run this with `make bench`")).join(relative)
}

/// Returns the positive number in an environment variable.
pub fn setting(variable: &str, default: usize) -> usize {
    let Ok(text) = env::var(variable) else { return default };
    text.parse().ok().filter(|number| *number > 0).unwrap_or_else(|| panic!("{variable} must be a positive number"))
}

/// The words on the command line, without cargo's own options.
pub fn words() -> Vec<String> {
    env::args().skip(1).filter(|word| !word.starts_with('-')).collect()
}

/// Whether the command line has no words, or has one that is part of `name`.
pub fn is_chosen(name: &str) -> bool {
    let words = words();
    words.is_empty() || words.iter().any(|word| name.contains(word))
}
