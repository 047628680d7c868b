//! A query's life and its monitor, with the test playing the program.

use provhost::query::{Backend, StackResource};
use provhost::{Error, Kind, Project, Result, Urn, Value, props};
use serde_json::json;

use crate::program::pb::monitor::*;
use crate::program::{function, resource, structs};
use crate::protocol::{SECRET, SIGNATURE};
use crate::support::*;

const UNKNOWN: &str = "04da6b54-80e4-46f7-96ec-b56ff0331ba9";

fn lab(provider: &str, language: &str) -> Lab {
    Lab::with(provider).with_project(language)
}

#[test]
fn the_runtime_is_told_everything_and_stays_for_the_next_query() {
    let lab = lab("", "");
    lab.write("Pulumi.yaml", "name: shop\nmain: src/app.x\nruntime: {name: lang, options: {fast: true}}\n");
    lab.write("src/app.x", "");
    lab.write("Pulumi.prod.yaml", "config: {size: 3, 'cloud:tags': {a: b}}");
    lab.end_program();
    let (host, project) = (lab.host(), Project::open(lab.path("src")).unwrap());
    let (run, mut stack) = (host.begin().unwrap(), host.stack(&project, Some("acme/prod")).unwrap());
    stack.config.insert("shop:db".into(), props! { "key": Value::secret("hunter2") }.into());
    for _ in 0..2 {
        let query = provhost::query::Query::new(project.clone(), stack.clone()).args(["a b", "-c"]);
        assert_eq!(query.start(&host, &run).unwrap().wait().unwrap(), props! {});
    }
    let [first, second] = &lab.calls("Run")[..] else { panic!("it should have run twice") };
    let told = json!({
        "who": ["acme", "shop", "prod"],
        "args": ["a b", "-c"],
        "config": {"shop:size": "3", "cloud:tags": r#"{"a":"b"}"#, "shop:db": r#"{"key":"hunter2"}"#},
        "secret": ["shop:db"],
        "modes": [true, true],
        "where": [lab.text(""), lab.text("src"), "app.x"],
        "options": {"fast": true},
    });
    assert_eq!((&first["told"], &first["pid"]), (&told, &second["pid"]));
}

#[test]
fn each_way_for_a_program_to_fail_has_its_own_result_and_no_exports() {
    let cases = [
        ("Run:bail", "the program failed"),
        ("Run:error=no%20compiler", "the program failed: no compiler"),
        ("Run:fail=2", "Run on lang failed: it went wrong"),
    ];
    for (script, message) in cases {
        let lab = lab("", script);
        let host = lab.host();
        let run = host.begin().unwrap();
        let (query, program) = lab.play(lab.query(&host), &host, &run);
        program.export(json!({"early": 1}));
        lab.end_program();
        assert_eq!(query.wait().unwrap_err().to_string(), message);
    }
    let crashing = lab("", "Run:err=boom Run:exit=3");
    assert_eq!(
        crashing.cli("query").fails(1, &["Run on lang failed because the plugin exited with status 3", "boom"]).stdout,
        ""
    );
    let silent = lab("", "Run:bail");
    silent.end_program();
    silent.cli("query").fails(1, &["error: the program failed"]);
}

#[test]
fn every_resource_that_would_be_made_is_refused_before_any_provider_starts() {
    let lab = lab("", "Run:bail");
    let host = lab.host();
    let run = host.begin().unwrap();
    let (query, program) = lab.play(lab.query(&host), &host, &run);
    for token in [THING, "pulumi:index:Stash", "pulumi:pulumi:Stack"] {
        let refusal = program.register(RegisterResourceRequest { custom: true, ..resource(token, "mine") });
        assert_has(refusal.unwrap_err(), &["read-only", "\"mine\"", token]);
    }
    lab.end_program();
    let Err(Error::Program { reason: None, refused, .. }) = query.wait() else { panic!("it should have bailed") };
    assert_eq!((refused.len(), refused[0].as_str()), (3, "urn:pulumi:dev::shop::fake:index:Thing::mine"));
    assert_eq!(lab.methods(), ["GetPluginInfo", "GetRequiredPlugins", "Run"]);
}

#[test]
fn it_claims_only_the_features_that_it_has() {
    let lab = lab("", "");
    let host = lab.host();
    let run = host.begin().unwrap();
    let (_query, program) = lab.play(lab.query(&host), &host, &run);
    let has = |id: &str| {
        let request = SupportsFeatureRequest { id: id.into(), ..Default::default() };
        program.begin::<_, SupportsFeatureResponse>("SupportsFeature", &request)().unwrap().has_support
    };
    assert!(["secrets", "resourceReferences", "outputValues", "parameterization", "transforms"].into_iter().all(has));
    assert!(!["resourceHooks", "errorHooks", "somethingNew"].into_iter().any(has));
}

#[test]
fn components_get_urns_and_can_be_looked_up_but_not_named_twice() {
    let lab = lab("", "");
    let host = lab.host();
    let run = host.begin().unwrap();
    let (_query, program) = lab.play(lab.query(&host), &host, &run);
    let child = |parent: &str, token| {
        program.register(RegisterResourceRequest { parent: parent.into(), ..resource(token, "x::y") })
    };
    let root = child("", "pulumi:pulumi:Stack").unwrap().urn;
    let outer = child(&root, "my:index:Outer").unwrap().urn;
    let inner = child(&outer, "my:index:Inner").unwrap().urn;
    assert_eq!(inner, "urn:pulumi:dev::shop::my:index:Outer$my:index:Inner::x::y");
    assert_has(child(&outer, "my:index:Inner").unwrap_err(), &["two resources with the URN"]);
    let look_up = |urn: &str| program.invoke("pulumi:pulumi:getResource", json!({"urn": urn}));
    assert_eq!(look_up(&inner).unwrap(), json!({"urn": inner, "id": "", "state": {}}));
    assert_has(look_up("urn:pulumi:dev::shop::a:b:c::d").unwrap_err(), &["no resource has the URN"]);
}

#[test]
fn a_default_provider_starts_on_first_use_once_for_each_version_with_the_stacks_config() {
    let lab =
        lab("boot:show-env=PULUMI_RUNTIME_FAST Configure:accept=secrets", "GetRequiredPlugins:requires=fake@1.2.0");
    lab.write("Pulumi.yaml", "name: shop\nruntime: {name: lang, options: {fast: true}}\nconfig: {'fake:key': {secret: true, value: hunter2}}");
    lab.write("Pulumi.dev.yaml", "config: {'fake:size': 3, 'fake:tags': [a], 'faker:no': 1, own: 2}");
    let host = lab.builder().env("PULUMI_DEV", "1").build().unwrap();
    let run = host.begin().unwrap();
    let (query, program) = lab.play(lab.query(&host), &host, &run);
    assert_eq!(lab.pids(), [0; 0]);
    let call = |version: &str| {
        program.begin_invoke(ResourceInvokeRequest { version: version.into(), ..function(ECHO) }, json!({}))
    };
    let calls: Vec<_> = ["", "1.2.0", "2.0.0"].repeat(10).into_iter().map(call).collect();
    assert!(calls.into_iter().all(|answer| answer().is_ok()));

    let mut configured = lab.calls("Configure");
    configured.sort_by_key(|call| call["urn"].to_string());
    let key = json!({SIGNATURE: SECRET, "value": "hunter2"});
    assert_eq!(configured.len(), 2);
    assert_eq!(configured[0]["properties"], json!({"size": "3", "tags": r#"["a"]"#, "key": key, "version": "1.2.0"}));
    assert_eq!(configured[1]["urn"], "urn:pulumi:dev::shop::pulumi:providers:fake::default_2_0_0");
    assert_eq!(lab.heard("PULUMI_RUNTIME_FAST="), "true");
    lab.end_program();
    query.wait().unwrap();
    assert!(lab.pids().into_iter().all(is_reaped));
}

#[test]
fn with_default_providers_disabled_only_an_explicit_one_serves() {
    for (setting, refusal) in [("[fake]", "rules out"), ("'[\"*\"]'", "rules out"), ("fake", "has to be a list")] {
        let lab = lab("", "");
        lab.write(
            "Pulumi.dev.yaml",
            format!("config:\n  pulumi:disable-default-providers: {setting}\n  fake:region: stack"),
        );
        let host = lab.host();
        let run = host.begin().unwrap();
        let (_query, program) = lab.play(lab.query(&host), &host, &run);
        assert_has(program.invoke(ECHO, json!({})).unwrap_err(), &[refusal]);

        let object = structs::write(&json!({"zone": "own", "__internal": {}}));
        let mine = program
            .register(RegisterResourceRequest { custom: true, object, ..resource("pulumi:providers:fake", "mine") })
            .unwrap();
        let through =
            |provider| program.begin_invoke(ResourceInvokeRequest { provider, ..function(ECHO) }, json!({"a": "b"}))();
        assert_eq!(through(format!("{}::{}", mine.urn, mine.id)).unwrap(), json!({"a": "b"}));
        assert_has(through(format!("{}2::id", mine.urn)).unwrap_err(), &["no provider has the URN"]);
        assert_eq!(
            [&lab.calls("Configure")[0]["properties"], &structs::read(&mine.object)],
            [&json!({"zone": "own"}); 2]
        );
    }
}

#[test]
fn a_provider_that_cannot_be_had_ends_the_query_with_its_cause_and_takes_the_rest_along() {
    let causes = [
        ("absent:index:f", "pulumi-resource-absent"),
        ("crashes:index:f", "exited with status 2"),
        ("fussy:index:f", "missing config key region"),
    ];
    for (token, cause) in causes {
        let lab = lab("Invoke:say Invoke:hang", "Run:child");
        lab.install("crashes", "boot:exit=2");
        lab.install("fussy", "Configure:fail=3 Configure:missing-key=region");
        lab.install("slow", "boot:child boot:hang");
        let host = lab.host();
        let run = host.begin().unwrap();
        let (query, program) = lab.play(lab.query(&host), &host, &run);
        let stuck = [ECHO, "slow:index:f"].map(|token| program.begin_invoke(function(token), json!({})));
        lab.heard("in Invoke");
        let children = lab.events.wait_all(|events| {
            let pids = events.iter().filter_map(|event| event.message.strip_prefix("child ")?.parse().ok());
            <[u32; 2]>::try_from(pids.collect::<Vec<_>>()).ok()
        });
        let fatal = program.begin_invoke(function(token), json!({}));
        assert_has(query.wait().unwrap_err(), &[cause]);
        assert!(fatal().is_err() && stuck.into_iter().all(|answer| answer().is_err()));
        assert!(lab.pids().into_iter().all(is_reaped) && host.plugins().is_empty() && !run.is_stopped());
        children.into_iter().for_each(dies);
    }
}

#[test]
fn a_stopped_query_is_never_a_success_even_with_an_invoke_stuck() {
    for whole_run in [true, false] {
        let lab = lab("Invoke:say Invoke:hang", "");
        let host = lab.host();
        let run = host.begin().unwrap();
        let (query, program) = lab.play(lab.query(&host), &host, &run);
        program.export(json!({"early": 1}));
        let stuck = program.begin_invoke(function(ECHO), json!({}));
        lab.heard("in Invoke");
        if whole_run {
            assert!(run.stopper().stop())
        } else {
            query.stop()
        }
        lab.end_program();
        assert!(matches!(query.wait(), Err(Error::Stopped)) && stuck().is_err());
        assert!(is_reaped(lab.pids()[0]) && is_reaped(lab.calls("Run")[0]["pid"].as_u64().unwrap() as u32));
        assert!(program.invoke(ECHO, json!({})).is_err());
        assert_eq!(matches!(lab.query(&host).start(&host, &run).unwrap().wait(), Err(Error::Stopped)), whole_run);
    }
}

#[test]
fn a_full_queue_for_one_provider_holds_up_neither_another_nor_the_builtin_one() {
    let lab = Lab::new().with_project("");
    lab.install("fake", &format!("Invoke:await-file={}", lab.text("go")));
    lab.install("other", "");
    let host = lab.host();
    let run = host.begin().unwrap();
    let (_query, program) = lab.play(lab.query(&host), &host, &run);
    let calls: Vec<_> = (0..300).map(|n| program.begin_invoke(function(ECHO), json!({"n": n}))).collect();
    eventually("64 calls overlap", || lab.calls("Invoke").len() >= 64);
    let urn = program.register(resource("my:index:Part", "part")).unwrap().urn;
    program.invoke("pulumi:pulumi:getResource", json!({"urn": urn})).unwrap();
    program.invoke("other:index:echo", json!({})).unwrap();
    assert_eq!(lab.calls("Invoke").len(), 65);
    lab.write("go", "");
    assert!(calls.into_iter().enumerate().all(|(n, answer)| answer().unwrap()["n"] == n as f64));
}

#[test]
fn a_providers_refusals_and_failures_go_to_the_program_which_may_carry_on() {
    let lab = lab("Read:gone", "");
    let host = lab.host();
    let run = host.begin().unwrap();
    let (query, program) = lab.play(lab.query(&host), &host, &run);
    assert_eq!(program.invoke(ECHO, json!({"do": "Invoke:refuse=size"})).unwrap_err(), "size");
    assert_eq!(program.invoke(ECHO, json!({"do": "Invoke:fail=14"})).unwrap_err(), "it went wrong");
    let read = ReadResourceRequest { id: "i-1".into(), type_: THING.into(), name: "old".into(), ..Default::default() };
    let absent = program.begin::<_, ReadResourceResponse>("ReadResource", &read)().unwrap_err();
    assert_eq!(absent, "there is no fake:index:Thing with the id \"i-1\"");
    lab.end_program();
    assert_eq!(query.wait().unwrap(), props! {});
}

struct Vault;

impl Backend for Vault {
    fn resources(&self, stack: &str) -> Result<Vec<StackResource>> {
        assert_eq!(stack, "vault");
        let root = StackResource::new(Urn::new("vault", "bank", "pulumi:pulumi:Stack", "root"));
        Ok(vec![
            crate::with!(root; outputs: props! { "db": props! { "key": Value::secret("from a stack") }, "port": 1 }),
        ])
    }
}

#[test]
fn secrets_reach_the_program_marked_and_its_exports_are_marked_even_if_it_drops_that() {
    let wrapped = |text: &str| json!({SIGNATURE: SECRET, "value": text});
    let lab = lab(&format!("Configure:accept=secrets Invoke:with={}", json!({"made": wrapped("from-a-function")})), "");
    lab.write("Pulumi.yaml", "name: shop\nruntime: lang\nconfig: {key: {secret: true, default: from config}}");
    let host = lab.host();
    let run = host.begin().unwrap();
    let (query, program) = lab.play(lab.query(&host).backend(Vault), &host, &run);
    assert_eq!(program.invoke(ECHO, json!({})).unwrap()["made"], wrapped("from-a-function"));
    let outputs = json!({"db": {"key": wrapped("from a stack")}, "port": 1.0});
    assert_eq!(
        program.invoke("pulumi:pulumi:readStackOutputs", json!({"name": "vault"})).unwrap(),
        json!({"name": "vault", "outputs": outputs, "secretOutputNames": ["db"]})
    );
    assert_eq!(
        program.invoke("pulumi:pulumi:readStackResourceOutputs", json!({"stackName": "vault"})).unwrap()["outputs"],
        json!({"urn:pulumi:vault::bank::pulumi:pulumi:Stack::root": {"type": "pulumi:pulumi:Stack", "outputs": outputs}})
    );
    assert_has(program.invoke("pulumi:pulumi:readStackOutputs", json!({"name": "other"})).unwrap_err(), &["panicked"]);

    program.export(json!({"all": ["<from config>", "<from-a-function>", "<from a stack>", "from nowhere"], "from config": 1, "later": UNKNOWN}));
    lab.end_program();
    let shown = r#"{"[secret 1]":1,"all":["[secret]","[secret]","[secret]","from nowhere"],"later":"[unknown]"}"#;
    assert_eq!(Value::from(query.wait().unwrap()).to_string(), shown);
    assert_eq!(lab.heard("the export "), "later cannot be known in a dry run");
}

#[test]
fn required_plugins_are_filtered_by_kind_and_their_spares_serve_the_query() {
    let lab = lab("", "GetRequiredPlugins:requires=fake@1.2.0");
    lab.write("Pulumi.yaml", "name: shop\nruntime: lang\nanalyzers: [rules, rules]");
    let (host, project) = (lab.host(), Project::open(lab.path("")).unwrap());
    let run = host.begin().unwrap();
    let required = |kinds| host.required_plugins(&run, &project, kinds).unwrap();
    let names = |kinds| required(kinds).iter().map(ToString::to_string).collect::<Vec<_>>();
    assert!(names(&[Kind::Language]) == ["lang"] && host.plugins().is_empty());
    assert_eq!(names(Kind::ALL), ["lang", "fake@1.2.0", "rules"]);

    host.ensure(&run, required(&[Kind::Provider]), Kind::ALL).unwrap();
    let (_query, program) = lab.play(lab.query(&host), &host, &run);
    program.invoke(ECHO, json!({})).unwrap();
    assert_eq!((lab.pids().len(), lab.calls("GetPluginInfo").len()), (1, 2));

    std::fs::remove_file(lab.path("plugins/pulumi-language-lang")).unwrap();
    let ran = lab.cli("plugins required");
    assert!(ran.json()[0]["missing"] == true && ran.stderr.contains("what else it needs is unknown"));
}
