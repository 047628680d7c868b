//! `provhost compat` and `bench` on the bridge, which keeps data of its own in a resource's inputs and state.

use serde_json::json;

use super::depot::{Depot, NAME};
use super::{FRAMEWORK_BUCKET, SDK_BUCKET};
use crate::support::Running;

#[test]
fn the_same_provider_breaks_nothing_and_a_benchmark_leaves_nothing() {
    let depot = Depot::new();
    let run = |words: &str| Running::start(&mut depot.command(words), "").finish().json();
    let inputs = json!({"zone": "north", "password": "a-password", "tags": {"a": "b"}, "rules": [{"port": 80}]});
    let steps = json!([
        {"create": SDK_BUCKET, "as": NAME, "inputs": inputs},
        {"update": NAME, "inputs": {"size": 2}},
        {"create": FRAMEWORK_BUCKET, "as": "other", "inputs": inputs},
    ]);
    depot.lab.write("s.yaml", json!({"steps": steps}).to_string());
    let resources = [format!("s::{NAME}"), "s::other".into()];
    assert_eq!(
        run("compat depot depot s.yaml"),
        json!({"breaking": [], "other": [], "unchecked": [], "resources": resources})
    );
    assert_eq!(depot.objects(), json!({}));

    let calls_before = depot.calls().len();
    let measured =
        run(&format!("bench {SDK_BUCKET} zone=north --update size:=2 --operation lifecycle -n 5 -c 2 --starts 1"));
    assert_eq!((&measured["calls"], depot.calls().len() - calls_before), (&json!(5), 6 * 3));
    assert_eq!(depot.objects(), json!({}));
}
