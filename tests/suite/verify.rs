//! `verify`, against a provider that has one defect at a time.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use parking_lot::Mutex;
use provhost::provider::*;
use provhost::record::Target;
use provhost::testing::{Driver, Report, Verdict, Verify};
use provhost::{Context, Error, Map, Resource, Result, Value, props};

use crate::support::*;

/// Keeps its resources in memory, as a provider under test often does.
#[derive(Clone, Default)]
struct Shelf {
    defect: &'static str,
    items: Arc<Mutex<BTreeMap<String, Map>>>,
    checks: Arc<AtomicUsize>,
}

impl Shelf {
    fn has(&self, defect: &str) -> bool {
        self.defect == defect
    }

    fn store(&self, id: &str, inputs: &Map) -> Map {
        let mut state = inputs.clone();
        state.insert("size".into(), inputs["colour"].to_string().len().into());
        self.items.lock().insert(id.into(), state.clone());
        if self.has("unmarks") {
            state.insert("key".into(), inputs["key"].expose().clone());
        }
        state
    }
}

impl Provider for Shelf {
    fn capabilities(&self) -> Capabilities {
        crate::with!(Capabilities::default(); secrets: true, preview: !self.has("is plain"))
    }

    fn check(&self, _: &Context, request: &CheckRequest) -> Result<Map> {
        let (mut inputs, count) = (request.news.clone(), self.checks.fetch_add(1, Ordering::SeqCst));
        let kept = request.olds.get("name").filter(|_| !self.has("renames")).cloned();
        let fresh = if self.has("ignores the seed") { count } else { request.seed[0].into() };
        inputs.insert("name".into(), kept.unwrap_or(format!("item-{fresh}").into()));
        Ok(inputs)
    }

    fn diff(&self, _: &Context, request: &DiffRequest) -> Result<Diff> {
        let colour = |map: &Map| props! { "colour": map["colour"].clone() };
        let (old, new) = (colour(&request.resource.outputs), colour(&request.news));
        let is_first = old["colour"] == "red".into();
        Ok(Diff::of_inputs(&if self.has("always differs") && is_first { Map::new() } else { old }, &new))
    }

    fn create(&self, _: &Context, request: &CreateRequest) -> Result<Resource> {
        if request.preview {
            let size = if self.has("promises wrongly") { 99.into() } else { Value::Unknown };
            return Ok(Resource::new(&request.urn, "", props! { "colour": "red", "size": size }));
        }
        let id = if self.has("has a telling id") { request.inputs["key"].expose().to_string() } else { "one".into() };
        if self.has("cannot create") {
            return Err(Error::with_partial(
                "no room",
                Resource::new(&request.urn, &id, self.store(&id, &request.inputs)),
            ));
        }
        Ok(Resource::new(&request.urn, &id, self.store(&id, &request.inputs)))
    }

    fn read(&self, _: &Context, old: &Resource) -> Result<Option<Resource>> {
        if self.has("is plain") {
            return Err(Error::unimplemented());
        }
        let Some(mut state) = self.items.lock().get(&old.id).cloned() else { return Ok(None) };
        let (importing, is_first) = (old.outputs.is_empty(), state["colour"] == "red".into());
        if (self.has("drifts") && !importing && is_first) || (self.has("imports wrongly") && importing) {
            state.insert("size".into(), 0.into());
        }
        Ok(Some(Resource::new(&old.urn, &old.id, state)))
    }

    fn update(&self, _: &Context, UpdateRequest { resource: old, news, .. }: &UpdateRequest) -> Result<Resource> {
        let news = if self.has("does not update") { &old.inputs } else { news };
        Ok(Resource::new(&old.urn, &old.id, self.store(&old.id, news)))
    }

    fn delete(&self, _: &Context, request: &DeleteRequest) -> Result<()> {
        if self.has("cannot delete") {
            return Err(Error::failed("it is stuck"));
        }
        self.items.lock().retain(|id, _| *id != request.resource.id || self.has("does not delete"));
        Ok(())
    }

    fn cancel(&self, _: &Context) -> Result<()> {
        if self.has("cannot cancel") { Err(Error::failed("busy")) } else { Ok(()) }
    }
}

fn verify(defect: &'static str) -> (Report, Shelf) {
    verify_in(&Lab::new(), defect)
}

fn verify_in(lab: &Lab, defect: &'static str) -> (Report, Shelf) {
    let shelf = Shelf { defect, ..Shelf::default() };
    let shared = shelf.clone();
    let host = lab.builder().provider("shelf", move || shared.clone()).build().unwrap();
    let inputs = props! { "colour": "red", "key": Value::secret("hunter2") };
    let verify = Verify::new(Target::of("shelf:index:Item").unwrap(), inputs).update(props! { "colour": "green" });
    let report = Driver::new(&host).verify(&verify).unwrap();
    assert_lacks(&report, "hunter2");
    (report, shelf)
}

fn names(report: &Report, wanted: fn(&Verdict) -> bool) -> Vec<&str> {
    report.cases.iter().filter(|case| wanted(&case.verdict)).map(|case| case.name.as_str()).collect()
}

#[test]
fn each_defect_fails_its_own_check_and_no_other() {
    assert_eq!(names(&verify("").0, |verdict| *verdict == Verdict::Passed).len(), 11);
    for (defect, check, message) in [
        ("ignores the seed", "check_is_repeatable", "the same request got another answer"),
        ("renames", "check_is_repeatable", r#"name: expected "item-1", got "item-2""#),
        ("cannot create", "create_succeeds", "no room"),
        ("promises wrongly", "preview_agrees", "size: expected 99, got 3"),
        ("always differs", "unchanged_diff_is_empty", "would change [colour]"),
        ("drifts", "read_shows_no_drift", "outputs.size: expected 3, got 0"),
        ("imports wrongly", "import_matches", "outputs.size: expected 3, got 0"),
        ("does not update", "update_converges", "would change [colour]"),
        ("unmarks", "secrets_stay_secret", "key: Create answered with the secret unmarked"),
        ("has a telling id", "secrets_stay_secret", "id: it holds a secret"),
        ("does not delete", "gone_after_delete", "Read still finds it"),
        ("cannot cancel", "cancel_is_answered", "busy"),
    ] {
        let (report, shelf) = verify(defect);
        assert_eq!(names(&report, |verdict| matches!(verdict, Verdict::Failed(_))), [check], "{defect}\n{report}");
        assert_has(&report, &[message]);
        assert_eq!(shelf.items.lock().len(), usize::from(defect == "does not delete"), "{defect}");
    }
}

#[test]
fn what_cannot_be_deleted_keeps_its_record() {
    let lab = Lab::new();
    let (report, _) = verify_in(&lab, "cannot delete");
    assert_eq!(
        names(&report, |verdict| matches!(verdict, Verdict::Failed(_))),
        ["delete_succeeds", "clean up resource"]
    );
    assert_has(std::fs::read_to_string(&report.leftovers[0]).unwrap(), &[r#""id": "one""#]);
    assert!(report.leftovers[0].starts_with(lab.path("")), "it is not in the host's TMPDIR");
}

#[test]
fn what_a_provider_lacks_is_not_applicable() {
    let (report, _) = verify("is plain");
    report.assert_passed();
    let skipped = names(&report, |verdict| matches!(verdict, Verdict::Skipped(_)));
    assert_eq!(skipped, ["preview_agrees", "read_shows_no_drift", "import_matches", "gone_after_delete"]);
}

#[test]
fn the_built_in_provider_keeps_the_contract() {
    let lab = Lab::new();
    let ran = lab.cli("verify fs:index:File path=note --secret content=hunter2 --update content=another");
    assert_has(&ran.succeeds().stdout, &["11 passed; 0 failed; 0 ignored"]);
    assert!(!lab.path("note").exists());
    lab.cli("verify fs:index:File --skip import_match").fails(2, &["did you mean \"import_matches\""]);
}

#[test]
fn bench_counts_its_calls_and_starts_and_ends_at_a_failure() {
    let lab = Lab::with("");
    let measured = lab.cli("bench fake:index:echo --calls 50 --concurrency 4 --starts 2").succeeds().json();
    assert_eq!(
        (measured["calls"].as_u64(), lab.calls("Invoke").len(), lab.calls("Configure").len()),
        (Some(50), 51, 2)
    );
    assert!(measured["peak_memory_bytes"].as_u64() > Some(1 << 20), "{measured}");
    lab.cli("bench fs:index:stat").fails(1, &["path"]);
}
