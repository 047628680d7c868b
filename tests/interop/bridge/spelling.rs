//! Numbers that are written otherwise than they print. The bridge would turn one into other text than was typed.

use serde_json::json;

use super::depot::Depot;
use super::test_both_buckets;
use crate::support::*;

test_both_buckets!(a_respelled_number_is_refused_for_a_string_and_taken_for_a_number);

fn a_respelled_number_is_refused_for_a_string_and_taken_for_a_number(token: &'static str) {
    let depot = Depot::new();
    let create = format!("create {token} --name site --input in.yaml");
    depot
        .lab
        .write("in.yaml", "zone: 1.10\ntags: {phone: +15550100}\nrules: [{port: 0x50, token: {fn::secret: 1234e5}}]");
    let ran = depot.provhost(&create);
    ran.fails(1, &["zone: must be a string", "tags.phone: must be", "rules[0].token: must be", "quote it"]);
    assert_lacks(&ran.stderr, "port");
    assert_lacks(&ran.stderr, "1234");

    depot.lab.write("in.yaml", "zone: '1.10'\nsize: 1e3\ntags: {build: 17}");
    depot.provhost(&format!("{create} --config account:=1.10")).fails(1, &["account: must be", "quote it"]);
    assert!(depot.calls().is_empty() && !depot.has_record());

    let outputs = &depot.provhost(&create).json()["outputs"];
    assert_eq!(
        [&outputs["zone"], &outputs["size"], &outputs["tags"]["build"]],
        [&json!("1.10"), &json!(1000), &json!("17")]
    );
    depot.provhost("update tags.build:=17.0").fails(1, &["tags.build: must be", "quote it"]);
}
