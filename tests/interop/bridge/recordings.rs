//! `--mock` for a bridged provider, which makes its names from a random seed.

use super::depot::Depot;
use super::test_both_buckets;
use crate::support::{Running, assert_lacks};

fn a_generated_name_is_the_one_that_was_applied(bucket: &str) {
    let depot = Depot::new();
    let lab = &depot.lab;
    let resources = format!("site: {{type: '{bucket}', inputs: {{size: 1, password: hunter2}}}}");
    lab.write(
        "main.yaml",
        format!("version: 1\nresources: {{{resources}}}\noutputs: {{name: '${{site.outputs.name}}'}}"),
    );
    let run_all = |options: &str| {
        let commands = ["plan main.yaml", "apply main.yaml --yes", "plan main.yaml", "destroy --yes"];
        commands.map(|words| Running::start(&mut depot.command(&format!("{words} {options}")), "").finish().json())
    };
    let real = run_all("--state real.db --record calls.log");
    assert_eq!(real[1]["outputs"]["name"], depot.generated_names()[0]);
    assert_lacks(lab.read("calls.log"), "hunter2");

    let calls = lab.read("cloud/calls");
    std::fs::remove_file(lab.path("plugins/pulumi-resource-depot")).unwrap();
    assert_eq!(run_all("--state mocked.db --mock calls.log"), real);
    assert_eq!(lab.read("cloud/calls"), calls);
}

test_both_buckets!(a_generated_name_is_the_one_that_was_applied);
