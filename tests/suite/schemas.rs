//! The schema that a Pulumi provider is asked for, to find its secrets and its tokens.

use std::thread;
use std::time::Duration;

use provhost::provider::{InvokeRequest, Package, Parameters, Provider};
use provhost::{Config, Context, Error, Host, Map, PluginSpec, Result, Server, Severity, Urn, Value, Version, props};
use serde_json::json;

use crate::support::*;

const REAL_THING: &str = "fake:things/thing:Thing";

/// The fake, whose schema calls the input `password` and the outputs `password`, `key` and `pin` secret.
fn lab(script: &str) -> Lab {
    let lab = Lab::new();
    let secret = json!({"secret": true});
    let properties = json!({"password": secret, "key": secret, "pin": secret});
    let schema = json!({
        "resources": {REAL_THING: {"inputProperties": {"password": secret}, "properties": properties}},
        "functions": {ECHO: {"inputs": {"properties": {"password": secret}}, "outputs": {"properties": properties}}},
    });
    lab.write("schema.json", schema.to_string());
    lab.install("fake", &format!("GetSchema:schema-file=schema.json {script}"));
    lab
}

#[test]
fn every_answer_is_marked_from_one_fetch() {
    let lab = lab(r#"Create:with={"key":"made"} Read:with={"key":"read"} Update:with={"key":"updated"}"#);
    let (_host, run, provider) = lab.start();
    thread::scope(|scope| {
        for _ in 0..8 {
            scope
                .spawn(|| assert!(provider.invoke(&run, ECHO, props! { "key": "echoed" }).unwrap()["key"].is_secret()));
        }
    });
    let mut streamed = Vec::new();
    let each = |item| {
        streamed.push(item);
        Ok(())
    };
    provider.stream_invoke(&run, ECHO, props! { "pin": 7 }, each).unwrap();
    assert_eq!(streamed, [props! { "pin": Value::secret(7) }]);

    let made = provider.create(&run, "fake:things:Thing", props! { "password": "hunter2", "size": 1 }).unwrap();
    assert_eq!(made.urn.type_token(), REAL_THING);
    assert_eq!(made.inputs, props! { "password": Value::secret("hunter2"), "size": 1 });
    assert_eq!(made.outputs["key"], Value::secret("made"));
    let imported = provider.import(&run, "fake:things:Thing", "id").unwrap().unwrap();
    assert_eq!((imported.urn.type_token(), &imported.outputs["key"]), (REAL_THING, &Value::secret("read")));
    let plan = provider.plan(&run, "fake:things:Thing", Some(&made), props! { "size": 2 }).unwrap();
    assert_eq!(provider.apply(&run, plan).unwrap().unwrap().outputs["key"], Value::secret("updated"));
    let failed = provider.create(&run, REAL_THING, doing("Create:fail=2 Create:partial")).unwrap_err();
    assert_eq!(failed.partial().unwrap().outputs["key"], Value::secret("made"));

    assert_eq!(lab.calls("GetSchema").len(), 1);
}

#[test]
fn a_resolved_urn_keeps_its_parents_and_its_secret_name() {
    let lab = lab("");
    let (_host, run, provider) = lab.start();
    let urn = |token: &str| Urn::new("dev", "shop", &format!("my:index:Parent${token}"), "it").with_secret_name();
    let resolved = provider.protocol(&run).resolve_type(&urn("fake:things:Thing")).unwrap();
    assert_eq!(resolved.to_value(), urn(REAL_THING).to_value());
}

#[test]
fn a_recording_has_no_secret_that_only_the_schema_knows() {
    let lab = lab(r#"Create:with={"key":"made-key","pin":7,"url":"//made-key@db"}"#);
    lab.cli(&format!("--record log create {REAL_THING} password=hunter2 size=large --state s")).succeeds();
    lab.cli(&format!("--record log invoke {ECHO} password=opensesame")).succeeds();
    let log = lab.read("log");
    for hidden in ["hunter2", "opensesame", "made-key", r#""pin":7"#, "GetSchema"] {
        assert_lacks(&log, hidden);
    }
    assert_has(log, &[r#""size":"large""#]);
}

#[test]
fn a_provider_with_no_usable_schema_works_and_is_asked_once() {
    let cases =
        [("GetSchema:fail=12", 0), ("GetSchema:schema=", 0), ("GetSchema:fail=2", 1), ("GetSchema:schema=not-json", 1)];
    for (script, warnings) in cases {
        let lab = Lab::with(script);
        let (_host, run, provider) = lab.start();
        provider.create(&run, THING, props! {}).unwrap();
        assert_eq!(provider.invoke(&run, ECHO, props! { "key": 1 }).unwrap(), props! { "key": 1 });
        assert_eq!(lab.calls("GetSchema").len(), 1);
        let events = lab.events.all();
        assert_eq!(events.iter().filter(|event| event.severity == Severity::Warning).count(), warnings, "{script}");
    }
}

#[test]
fn a_fetch_that_times_out_sends_nothing_else_and_is_tried_again() {
    let lab = lab("GetSchema:await-file=go");
    let (_host, run, provider) = lab.start();
    let error = provider.with_timeout(Duration::from_millis(50)).create(&run, REAL_THING, props! {}).unwrap_err();
    assert!(matches!(error, Error::Timeout { .. }) && !error.is_uncertain(), "{error:?}");
    assert!(lab.calls("Check").is_empty());
    lab.write("go", "");
    assert!(provider.invoke(&run, ECHO, props! { "key": "echoed" }).unwrap()["key"].is_secret());
}

#[test]
fn a_call_that_waits_for_anothers_fetch_keeps_its_own_deadline() {
    let lab = lab("GetSchema:say GetSchema:await-file=go");
    let (_host, run, provider) = lab.start();
    thread::scope(|scope| {
        let patient = scope.spawn(|| provider.invoke(&run, ECHO, props! {}));
        lab.heard("in GetSchema");
        let hasty = provider.with_timeout(Duration::from_millis(50)).invoke(&run, ECHO, props! {});
        lab.write("go", "");
        assert!(matches!(hasty, Err(Error::Timeout { .. })), "{hasty:?}");
        patient.join().unwrap().unwrap();
    });
}

#[test]
fn a_close_during_the_fetch_is_not_taken_for_a_stop() {
    let lab = lab("GetSchema:say GetSchema:await-file=go Cancel:say Cancel:await-file=done");
    let (_host, run, provider) = lab.start();
    thread::scope(|scope| {
        let call = scope.spawn(|| provider.invoke(&run, ECHO, props! {}));
        lab.heard("in GetSchema");
        scope.spawn(|| provider.close());
        lab.heard("in Cancel");
        lab.write("go", "");
        let answer = call.join().unwrap();
        lab.write("done", "");
        assert!(matches!(answer, Err(Error::Closed(_))), "{answer:?}");
    });
    assert!(lab.calls("Invoke").is_empty());
}

/// Has a schema only for the package that it is parameterized with. Its function answers with the token it was given.
struct Generic;

impl Provider for Generic {
    fn parameterize(&self, _: &Context, _: &Parameters) -> Result<Package> {
        Ok(Package::new("shop", Version::new(1, 0, 0)))
    }

    fn schema(&self, _: &Context, package: Option<&Package>) -> Result<String> {
        let token = format!("{}:index/getKey:getKey", package.ok_or_else(Error::unimplemented)?.name);
        Ok(json!({"functions": {token: {"outputs": {"properties": {"key": {"secret": true}}}}}}).to_string())
    }

    fn invoke(&self, _: &Context, request: &InvokeRequest) -> Result<Map> {
        Ok(props! { "key": &request.token })
    }
}

#[test]
fn a_parameterized_package_has_its_own_schema() {
    let server = Server::start(Generic, None).unwrap();
    let host = Host::from_env().unwrap();
    let run = host.begin().unwrap();
    let config = crate::with!(Config::default(); parameters: Some(Parameters::Args(Vec::new())));
    let provider = host.provider(&run, PluginSpec::attached("generic", server.port()), config).unwrap();
    let result = provider.invoke(&run, "shop:getKey", props! {}).unwrap();
    assert_eq!(result["key"], Value::secret("shop:index/getKey:getKey"));
}
