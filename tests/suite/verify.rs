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
    creates: Arc<AtomicUsize>,
    reads: Arc<AtomicUsize>,
}

impl Shelf {
    fn has(&self, defect: &str) -> bool {
        self.defect == defect
    }

    fn store(&self, id: &str, inputs: &Map) -> Map {
        let mut state = inputs.clone();
        state.insert("size".into(), inputs["colour"].to_string().len().into());
        state.insert("__revision".into(), 1.into());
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
        if request.news["colour"] == "plaid".into() {
            return Err(Error::failed("there is no such colour"));
        }
        let (mut inputs, count) = (request.news.clone(), self.checks.fetch_add(1, Ordering::SeqCst));
        let kept = request.olds.get("name").filter(|_| !self.has("renames")).cloned();
        let fresh = if self.has("ignores the seed") { count } else { request.seed[0].into() };
        inputs.insert("name".into(), kept.unwrap_or(format!("item-{fresh}").into()));
        Ok(inputs)
    }

    fn diff(&self, _: &Context, request: &DiffRequest) -> Result<Diff> {
        let colour = |map: &Map| props! { "colour": map["colour"].clone(), "wait": map["wait"].clone() };
        let (old, new) = (colour(&request.resource.outputs), colour(&request.news));
        let is_first = old["colour"] == "red".into();
        let is_lost = request.resource.outputs["__revision"].is_null() || (self.has("always differs") && is_first);
        let mut diff = Diff::of_inputs(&if is_lost { Map::new() } else { old }, &new);
        if self.has("replaces to wait") {
            diff.replaces = diff.changed.iter().filter(|key| *key == "wait").cloned().collect();
        }
        Ok(diff)
    }

    fn create(&self, _: &Context, request: &CreateRequest) -> Result<Resource> {
        if request.preview {
            let size = if self.has("promises wrongly") { 99.into() } else { Value::Unknown };
            return Ok(Resource::new(&request.urn, "", props! { "colour": "red", "size": size }));
        }
        let id = if self.has("has a telling id") { request.inputs["key"].expose().to_string() } else { "one".into() };
        if self.creates.fetch_add(1, Ordering::SeqCst) > 0 && self.has("keeps a tombstone") {
            return Err(Error::failed("the name is taken"));
        }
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
        if self.has("imports no revision") && importing {
            state.remove("__revision");
        }
        // Only the client knows whether to wait.
        state.insert("wait".into(), old.outputs["wait"].clone());
        if self.has("never reads the colour") {
            state.insert("colour".into(), old.outputs["colour"].clone());
        }
        if self.has("reads zero for null") {
            state.extend(props! { "label": "", "spare": false, "limits": [props! { "count": 0 }] });
        }
        if self.has("counts its reads") {
            state.set("status", [props! { "reads": self.reads.fetch_add(1, Ordering::SeqCst) + 1 }]);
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
    let (report, shelf) = try_verify(lab, defect, |verify| verify);
    let report = report.unwrap();
    assert_lacks(&report, "hunter2");
    (report, shelf)
}

fn try_verify(lab: &Lab, defect: &'static str, adjust: impl Fn(Verify) -> Verify) -> (Result<Report>, Shelf) {
    let shelf = Shelf { defect, ..Shelf::default() };
    let shared = shelf.clone();
    let host = lab.builder().provider("shelf", move || shared.clone()).build().unwrap();
    let inputs = props! { "colour": "red", "wait": true, "key": Value::secret("hunter2") };
    let verify = Verify::new(Target::of("shelf:index:Item").unwrap(), inputs).update(props! { "colour": "green" });
    let report = Driver::new(&host).verify(&adjust(verify));
    (report, shelf)
}

fn names(report: &Report, wanted: fn(&Verdict) -> bool) -> Vec<&str> {
    report.cases.iter().filter(|case| wanted(&case.verdict)).map(|case| case.name.as_str()).collect()
}

#[test]
fn each_defect_fails_its_own_check_and_no_other() {
    assert_eq!(names(&verify("").0, |verdict| *verdict == Verdict::Passed).len(), 13);
    for (defect, check, message) in [
        ("ignores the seed", "check_is_repeatable", "the same request got another answer"),
        ("renames", "check_is_repeatable", r#"name: "item-1" -> "item-2""#),
        ("cannot create", "create_succeeds", "no room"),
        ("promises wrongly", "preview_agrees", "size: expected 99, got 3"),
        ("always differs", "unchanged_diff_is_empty", "would update the resource:\n  colour: "),
        ("drifts", "read_shows_no_drift", "size: 3 -> 0"),
        ("imports wrongly", "import_matches", "size: 3 -> 0"),
        ("never reads the colour", "import_matches", r#"colour: "red" -> null"#),
        ("imports no revision", "import_diff_is_empty", "after an import, the same inputs would update"),
        ("replaces to wait", "import_diff_is_empty", "would replace the resource:\n  wait: null -> true"),
        ("does not update", "update_converges", r#"colour: "red" -> "green""#),
        ("unmarks", "secrets_stay_secret", "key: Create answered with the secret unmarked"),
        ("has a telling id", "secrets_stay_secret", "id: it holds a secret"),
        ("does not delete", "gone_after_delete", "Read still finds it"),
        ("keeps a tombstone", "recreated_when_gone", "the name is taken"),
        ("cannot cancel", "cancel_is_answered", "busy"),
    ] {
        let (report, shelf) = verify(defect);
        assert_eq!(names(&report, |verdict| matches!(verdict, Verdict::Failed(_))), [check], "{defect}\n{report}");
        assert_has(&report, &[message]);
        assert_eq!(shelf.items.lock().len(), usize::from(defect == "does not delete"), "{defect}");
    }
}

#[test]
fn what_is_no_defect_is_excused() {
    let (report, _) = verify("reads zero for null");
    report.assert_passed();
    assert_has(
        &report,
        &["import_matches ... ok, but only the client has wait\n", "import_diff_is_empty ... ok, but only"],
    );
}

#[test]
fn an_ignored_path_excuses_only_its_own_leaves() {
    let lab = Lab::new();
    for (path, passes) in [
        ("status", true),
        ("status.reads", true),
        ("status[0].reads", true),
        ("status[*].*", true),
        ("status.writes", false),
        ("size", false),
    ] {
        let (report, _) = try_verify(&lab, "counts its reads", |verify| verify.ignore(path.parse().unwrap()));
        let report = report.unwrap();
        assert_eq!(report.passed(), passes, "{path}\n{report}");
        assert_eq!(report.to_string().contains("status[0].reads: null -> 1"), !passes, "{path}\n{report}");
    }
    for (defect, path) in [("promises wrongly", "size"), ("never reads the colour", "colour")] {
        try_verify(&lab, defect, |verify| verify.ignore(path.parse().unwrap())).0.unwrap().assert_passed();
    }
}

#[test]
fn a_mistake_in_the_arguments_is_found_before_anything_is_created() {
    let lab = Lab::new();
    let (result, shelf) = try_verify(&lab, "", |verify| verify.update(props! { "colour": "plaid" }));
    assert_has(result.unwrap_err(), &["the update is not valid", "no such colour"]);
    assert_eq!(shelf.creates.load(Ordering::SeqCst), 0);

    for (words, message) in [
        ("--update content=a", "the update changes no input"),
        ("--update contents=b", "the update is not valid"),
        ("--ignore sise", r#"an ignored path names "sise", which a fs:index:File lacks; did you mean "size""#),
        ("--ignore size[", "--ignore"),
        ("--import-id ${outputs.pth}", r#"the import id names "pth""#),
        ("--import-id ${path}", "names neither id nor outputs.NAME"),
        ("--import-id ${id", "is not closed"),
    ] {
        let ran = lab.cli(&format!("verify fs:index:File path=note content=a {words}"));
        assert_eq!(ran.fails(2, &[message]).stdout, "");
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
    assert_eq!(
        skipped,
        [
            "preview_agrees",
            "read_shows_no_drift",
            "import_matches",
            "import_diff_is_empty",
            "gone_after_delete",
            "recreated_when_gone"
        ]
    );
}

#[test]
fn the_built_in_provider_keeps_the_contract() {
    let lab = Lab::new();
    let ran = lab.cli("verify fs:index:File path=note --secret content=hunter2 --update content=another");
    assert_has(&ran.succeeds().stdout, &["13 passed; 0 failed; 0 ignored"]);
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

#[test]
fn a_secret_that_is_part_of_a_checks_name_is_not_given_away_by_a_mask() {
    let lab = Lab::new();
    let ran = lab.cli("verify fs:index:File path=note --secret content=answered");
    assert_has(&ran.succeeds().stdout, &["::cancel_is_answered ... ok"]);
}
