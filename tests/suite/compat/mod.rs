//! `provhost compat`: the rules for each ecosystem's schemas, the upgrade of resources, and the command.

mod command;
mod pulumi_schemas;
mod terraform_schemas;
mod upgrades;

use provhost::Schema;
use provhost::testing::{CompatFinding, Compatibility};
use serde_json::Value as Json;

/// Compares two schemas, and returns a line for each finding. A breaking one starts with `!`.
fn compare(old: &Json, new: &Json) -> Vec<String> {
    let schema = |json: &Json| Schema::from_json(json.to_string()).unwrap();
    let found = Compatibility::of_schemas(&schema(old), &schema(new)).unwrap();
    for json in [old, new] {
        let unchanged = Compatibility::of_schemas(&schema(json), &schema(json)).unwrap();
        assert!(unchanged.breaking.is_empty() && unchanged.other.is_empty(), "{unchanged}");
    }
    let line = |sign: &str, CompatFinding { token, path, reason, .. }: &CompatFinding| {
        format!("{sign}{}: {reason}", format!("{token} {path}").trim())
    };
    let breaking = found.breaking.iter().map(|finding| line("!", finding));
    breaking.chain(found.other.iter().map(|finding| line("", finding))).collect()
}
