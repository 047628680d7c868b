//! `fuzz` on Pulumi providers: one in this process whose types have a defect each, and the fake.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use parking_lot::Mutex;
use provhost::provider::{Capabilities, CheckRequest, CreateRequest, DeleteRequest, Package, Provider, UpdateRequest};
use provhost::record::Target;
use provhost::testing::{Driver, Fuzz, FuzzFinding, FuzzReport, Scenario};
use provhost::{Context, Error, Host, HostBuilder, Map, Resource, Result, Value, props};
use rustix::process::Signal;
use serde_json::json;

use crate::support::*;

const TYPES: [&str; 9] = ["Sound", "Panic", "Promise", "Unstable", "Quote", "Copy", "Drift", "Picky", "Closed"];
const PASSWORD: &str = "a-password-of-the-user";

/// What all instances of the provider share.
#[derive(Default)]
struct World {
    /// The inputs of every Check.
    checked: Mutex<Vec<Map>>,
    resources: Mutex<BTreeMap<String, Map>>,
    creates: AtomicUsize,
    /// The input, and its value, on which `Picky` fails.
    poison: Mutex<(String, Value)>,
}

struct Flawed(Arc<World>);

fn flaw(urn: &provhost::Urn) -> &str {
    urn.type_token().rsplit(':').next().unwrap()
}

impl Provider for Flawed {
    fn capabilities(&self) -> Capabilities {
        Capabilities::default().with_secrets().with_preview()
    }

    fn schema(&self, _: &Context, _: Option<&Package>) -> Result<String> {
        let string = json!({"type": "string"});
        let properties = json!({
            "name": string,
            "label": string,
            "size": {"type": "integer"},
            "password": {"type": "string", "secret": true},
            "items": {"type": "array", "items": string},
            "tags": {"type": "object"},
            "mode": {"$ref": "#/types/flawed:index:Mode"},
            "rule": {"$ref": "#/types/flawed:index:Rule"},
            "serverUrl": string,
            "target": string,
        });
        let resource = json!({"inputProperties": properties, "requiredInputs": ["name"], "properties": properties});
        let resources: BTreeMap<_, _> = TYPES.iter().map(|name| (format!("flawed:index:{name}"), &resource)).collect();
        let rule = json!({"action": string, "hosts": {"type": "array", "items": string}, "next": properties["rule"]});
        let types = json!({
            "flawed:index:Mode": {"type": "string", "enum": [{"value": "swift"}, {"value": "steady"}]},
            "flawed:index:Rule": {"type": "object", "properties": rule, "required": ["action"]},
        });
        Ok(json!({"name": "flawed", "resources": resources, "types": types}).to_string())
    }

    fn check(&self, _: &Context, request: &CheckRequest) -> Result<Map> {
        let inputs = &request.news;
        self.0.checked.lock().push(inputs.clone());
        let password = inputs["password"].expose().as_str().unwrap_or_default();
        let (key, poison) = self.0.poison.lock().clone();
        match flaw(&request.urn) {
            _ if inputs["size"].as_i64().is_some_and(|size| size < 0) => Err(Error::property("size", "is negative")),
            "Quote" if password.len() > 100 => Err(Error::property("password", format!("{password} is too long"))),
            _ if password.len() > 100 => Err(Error::property("password", "the password is too long")),
            "Closed" => Err(Error::failed("come back tomorrow")),
            "Picky" if inputs[&key] == poison => Err(Error::failed("panic: it is poison")),
            "Panic" if inputs["items"].as_list().is_some_and(<[Value]>::is_empty) => panic!("there is no first item"),
            _ => Ok(inputs.clone()),
        }
    }

    fn create(&self, _: &Context, request: &CreateRequest) -> Result<Resource> {
        let mut outputs = request.inputs.clone();
        match flaw(&request.urn) {
            "Promise" => outputs.set("isLabelled", outputs["label"].as_str().is_some()),
            "Unstable" if outputs.contains_key("mode") => outputs.set("serial", self.0.creates.fetch_add(1, SeqCst)),
            "Copy" if outputs["password"].contains_unknown() => outputs.set("login", Value::Unknown),
            "Copy" => outputs.set("login", format!("me:{}", outputs["password"].expose())),
            _ => {}
        }
        let mut id = String::new();
        if !request.preview {
            id = format!("thing-{}", self.0.creates.fetch_add(1, SeqCst));
            self.0.resources.lock().insert(id.clone(), outputs.clone());
        }
        Ok(Resource::new(&request.urn, id, outputs))
    }

    fn read(&self, _: &Context, resource: &Resource) -> Result<Option<Resource>> {
        let Some(mut outputs) = self.0.resources.lock().get(&resource.id).cloned() else { return Ok(None) };
        if let ("Drift", Some(label)) = (flaw(&resource.urn), outputs["label"].as_str()) {
            outputs.set("label", label.to_lowercase());
        }
        Ok(Some(Resource::new(&resource.urn, &resource.id, outputs)))
    }

    fn update(&self, _: &Context, request: &UpdateRequest) -> Result<Resource> {
        if !request.preview {
            self.0.resources.lock().insert(request.resource.id.clone(), request.news.clone());
        }
        Ok(Resource::new(&request.resource.urn, &request.resource.id, request.news.clone()))
    }

    fn delete(&self, _: &Context, request: &DeleteRequest) -> Result<()> {
        self.0.resources.lock().remove(&request.resource.id);
        Ok(())
    }
}

struct Bench {
    lab: Lab,
    world: Arc<World>,
}

impl Bench {
    fn new() -> Bench {
        Bench { lab: Lab::new(), world: Arc::default() }
    }

    fn builder(&self) -> HostBuilder {
        let world = self.world.clone();
        self.lab.builder().provider("flawed", move || Flawed(world.clone()))
    }

    fn try_fuzz(&self, fuzz: &Fuzz) -> Result<FuzzReport> {
        self.world.checked.lock().clear();
        Driver::new(&self.builder().build().unwrap()).fuzz(fuzz)
    }

    fn fuzz(&self, fuzz: &Fuzz) -> FuzzReport {
        self.try_fuzz(fuzz).unwrap()
    }

    /// The distinct values that Check was sent for an input.
    fn values_of(&self, path: &str) -> Vec<Value> {
        let path: provhost::value::PropertyPath = path.parse().unwrap();
        let mut values = Vec::new();
        for inputs in self.world.checked.lock().iter() {
            let value = path.get(inputs).unwrap_or_default();
            if !values.contains(&value) {
                values.push(value);
            }
        }
        values
    }

    /// Returns the finding, after checking that its scenario fails the same check.
    #[track_caller]
    fn finding(&self, fuzz: &Fuzz, check: &str) -> FuzzFinding {
        let report = self.fuzz(fuzz);
        let finding = report.finding.clone().unwrap_or_else(|| panic!("{report}"));
        assert_eq!(finding.check, check, "{report}");
        let rerun = test(&self.builder().build().unwrap(), finding.scenario.as_ref().unwrap());
        assert!(!rerun.passed(), "{report}");
        assert_has(rerun, &[check]);
        finding
    }
}

fn test(host: &Host, scenario: &str) -> provhost::testing::Report {
    let parsed = Scenario::from_yaml("found.yaml", scenario).unwrap_or_else(|error| panic!("{error}\n{scenario}"));
    Driver::new(host).test(&parsed).unwrap()
}

fn of(name: &str, example: Map) -> Fuzz {
    Fuzz::new(Target::of(format!("flawed:index:{name}").as_str()).unwrap(), example).cases(400)
}

#[test]
fn a_sound_type_passes_with_inputs_of_every_kind_and_nothing_is_created() {
    let bench = Bench::new();
    let report = bench.fuzz(&of("Sound", props! { "items": ["a", "b"] }).cases(1000));
    report.assert_passed();
    assert_eq!((report.cases, report.planned, report.created), (1000, report.valid, None));
    assert!((800..1000).contains(&report.valid), "{report}");
    assert_eq!(bench.world.creates.load(SeqCst), 0);

    let expected: [(&str, Value); 9] = [
        ("label", "".into()),
        ("label", Value::Unknown),
        ("size", (-1).into()),
        ("size", 0.into()),
        ("items", ["b", "a"].into()),
        ("items", Value::List(Vec::new())),
        ("items", [Value::from("a"), Value::Null].into()),
        ("tags", Map::new().into()),
        ("mode", "steady".into()),
    ];
    for (path, value) in expected {
        assert!(bench.values_of(path).contains(&value), "{path} was never {value:?}");
    }
    assert!(bench.values_of("label").iter().any(|label| !label.to_string().is_ascii()));
    assert!(bench.values_of("size").iter().any(|size| size.as_i64() > Some(i32::MAX.into())));
    assert!(bench.values_of("rule.next.action").len() > 1);
    assert!(bench.values_of("name").iter().all(|name| !name.is_null()));
}

#[test]
fn each_defect_is_found_and_shrunk_to_a_scenario_that_fails() {
    let bench = Bench::new();
    let cases = [
        ("Panic", "does_not_crash", "there is no first item", "items"),
        ("Promise", "plan_keeps_to_inputs", "isLabelled: false -> true", "label"),
        ("Unstable", "plan_is_repeatable", "serial: ", "mode"),
        ("Quote", "secrets_stay_secret", "a diagnostic quotes the secret input password", "password"),
        ("Copy", "secrets_stay_secret", "login holds the secret input password", "password"),
    ];
    for (name, check, reason, input) in cases {
        let example =
            props! { "name": "a", "size": 2, "password": Value::secret(PASSWORD), "tags": props! { "a": "b" } };
        let finding = bench.finding(&of(name, example), check);
        assert_has(&finding.reason, &[reason]);
        assert_eq!(BTreeSet::from_iter(finding.inputs.keys().map(String::as_str)), ["name", input].into(), "{name}");
        let scenario = finding.scenario.unwrap();
        assert_lacks(&scenario, PASSWORD);
        let on_sound_type = scenario.replace(&format!("index:{name}"), "index:Sound");
        test(&bench.builder().build().unwrap(), &on_sound_type).assert_passed();
    }
    bench.fuzz(&of("Copy", Map::new()).skip("secrets_stay_secret").unwrap()).assert_passed();
    bench.fuzz(&of("Panic", Map::new()).hold("items".parse().unwrap())).assert_passed();
}

#[test]
fn a_password_that_an_error_has_by_chance_is_not_a_leak() {
    let bench = Bench::new();
    let report = bench.fuzz(&of("Sound", props! { "size": -1, "password": Value::secret("negative") }));
    assert_has(report.first_refusal.as_ref().unwrap(), &["size: is [secret]"]);
    report.assert_passed();
}

#[test]
fn a_seed_gives_the_same_cases_on_any_number_of_threads() {
    let bench = Bench::new();
    let cases_of = |seed, jobs| {
        let valid = bench.fuzz(&of("Sound", Map::new()).seed(seed).jobs(jobs)).valid;
        let checked = bench.world.checked.lock();
        let mut texts: Vec<String> = checked.iter().map(|inputs| inputs.to_json_text().expose().to_string()).collect();
        texts.sort();
        (valid, texts)
    };
    assert!(cases_of(1, 1) == cases_of(1, 8));
    assert!(cases_of(1, 1) != cases_of(2, 1));
    let finding_of = |jobs| bench.fuzz(&of("Panic", Map::new()).jobs(jobs)).finding.map(|it| (it.case, it.scenario));
    assert_eq!(finding_of(1).unwrap(), finding_of(8).unwrap());
}

#[test]
fn every_value_that_is_made_up_survives_being_written_to_a_scenario() {
    let bench = Bench::new();
    let example = props! { "name": "a", "label": "${not.a.reference} $${x} \"\u{feff}\u{a0}" };
    let fuzz = of("Picky", example).cases(200).jobs(1);
    *bench.world.poison.lock() = ("absent".into(), true.into());
    bench.fuzz(&fuzz).assert_passed();
    let mut poisons = Vec::new();
    for key in ["label", "size", "tags"] {
        let is_usable =
            |value: &Value| !value.contains_unknown() && !value.is_null() && value.as_i64().is_none_or(|n| n >= 0);
        poisons.extend(bench.values_of(key).into_iter().filter(is_usable).map(|value| (key.to_owned(), value)));
    }
    assert!(poisons.len() > 30, "{}", poisons.len());
    for (key, value) in poisons {
        *bench.world.poison.lock() = (key.clone(), value.clone());
        let key = key.as_str();
        let example = props! { "name": "a", key: value.clone() };
        assert_eq!(bench.finding(&of("Picky", example), "does_not_crash").inputs[&key], value);
    }
}

#[test]
fn an_input_that_may_name_a_place_is_held_unless_it_is_let_vary() {
    let bench = Bench::new();
    let rule = props! { "action": "a", "hosts": ["db"] };
    let example = props! { "name": "a", "target": "https://127.0.0.1/", "rule": rule, "size": 2 };
    let report = bench.fuzz(&of("Sound", example.clone()).hold("size".parse().unwrap()));
    let held: Vec<String> = report.held.iter().map(ToString::to_string).collect();
    assert_eq!(held, ["rule.hosts", "serverUrl", "size", "target"]);
    assert_eq!(bench.values_of("target"), [example["target"].clone()]);
    assert_eq!(bench.values_of("rule.hosts"), [example["rule"]["hosts"].clone()]);
    assert_eq!(bench.values_of("size"), [2.into()]);
    assert_eq!(bench.values_of("serverUrl"), [Value::Null]);
    assert!(bench.values_of("rule.action").len() > 1);

    bench.fuzz(&of("Sound", example).vary("serverUrl".parse().unwrap()).cases(1000)).assert_passed();
    let urls = bench.values_of("serverUrl");
    assert!(urls.len() > 10);
    for url in urls.iter().filter_map(Value::as_str) {
        assert!(!url.contains(['/', '.', ':', ';', '|', '&', '$', '`', '*']), "{url:?} could be a place or a command");
    }
}

#[test]
fn mistakes_are_refused_before_any_case() {
    let bench = Bench::new();
    let mistakes = [
        (of("Sound", Map::new()).hold("rule.host".parse().unwrap()), "there is no input rule.host"),
        (of("Sound", Map::new()).vary("lable".parse().unwrap()), "label"),
        (of("Sound", Map::new()).hold("name".parse().unwrap()), "the input name is required"),
        (of("Sound", Map::new()).allow_mutations(true), "the input name is required"),
        (of("Sound", props! { "name": Value::Unknown }), "holds an unknown"),
        (of("Absent", Map::new()), "Absent"),
    ];
    for (fuzz, message) in mistakes {
        let error = bench.try_fuzz(&fuzz).unwrap_err();
        assert!(matches!(error, Error::Invalid(_)), "{error}");
        assert_has(error, &[message]);
        assert!(bench.world.checked.lock().is_empty());
    }
    assert_has(of("Sound", Map::new()).skip("plan_is_repeatble").unwrap_err(), &["plan_is_repeatable"]);
}

#[test]
fn fuzzing_that_tested_nothing_does_not_pass() {
    let report = Bench::new().fuzz(&of("Closed", Map::new()).cases(10));
    assert_has(&report, &["0 got past validation", "come back tomorrow", "FAILED. the provider refused every case"]);
}

#[test]
fn with_mutations_it_finds_what_verify_finds_and_leaves_nothing() {
    let bench = Bench::new();
    let example = props! { "name": "a", "label": "plain", "size": 2 };
    let report = bench.fuzz(&of("Sound", example.clone()).allow_mutations(true).cases(20));
    report.assert_passed();
    assert_eq!(report.created, Some(report.planned));
    assert_eq!(bench.values_of("name"), ["a".into()]);
    assert!(bench.values_of("size").iter().all(|size| size.as_i64() < Some(20)));

    bench.fuzz(&of("Drift", example.clone())).assert_passed();
    let report = bench.fuzz(&of("Drift", example).allow_mutations(true));
    let finding = report.finding.unwrap();
    assert_has(
        test(&bench.builder().build().unwrap(), &finding.scenario.unwrap()),
        &["FAILED", &finding.check, "label"],
    );
    assert!(bench.world.resources.lock().is_empty() && report.leftovers.is_empty());
}

#[test]
fn a_hang_of_a_provider_with_no_schema_is_found() {
    let lab = Lab::with("Check:hang");
    let ran = lab.cli(&format!("fuzz {THING} name=a --call-timeout 0.2 --out found.yaml --junit fuzz.xml"));
    ran.fails(1, &["case 1 fails answers_in_time"]);
    assert_has(lab.read("found.yaml"), &["timeout: 200ms"]);
    assert_has(lab.read("fuzz.xml"), &["<failure", "answers_in_time"]);
    assert!(lab.pids().into_iter().all(|pid| !is_alive(pid)));
}

#[test]
fn a_signal_ends_it_and_leaves_no_process() {
    let lab = Lab::with("Check:say Check:hang");
    let running = lab.spawn(&format!("fuzz {THING} name=a --call-timeout 600 -v --text"));
    running.heard("in Check");
    running.signal(Signal::INT);
    let ran = running.finish();
    assert_eq!(ran.status, Some(130), "{ran:?}");
    assert_has(&ran.stdout, &["it was interrupted"]);
    assert!(lab.pids().into_iter().all(|pid| !is_alive(pid)));
}

#[test]
fn a_file_that_cannot_be_written_is_refused_before_the_provider_starts() {
    let lab = Lab::with("");
    lab.cli(&format!("fuzz {THING} name=a --out absent/found.yaml")).fails(2, &["cannot write absent/found.yaml"]);
    assert!(!lab.path("journal").exists());
}
