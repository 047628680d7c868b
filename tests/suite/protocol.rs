//! What goes to a provider, and what is made of its answers.

use provhost::provider::{Capabilities, Changes, DiffRequest};
use provhost::value::{Asset, AssetSource, MAX_DEPTH, Output, Reference, ReferenceId};
use provhost::{Config, Error, Map, Resource, Urn, Value, props};
use serde_json::json;

use crate::support::*;

pub const SIGNATURE: &str = "4dabf18193072939515e22adb298388d";
pub const SECRET: &str = "1b47061264138c4ac30d75fd1eb44270";
const UNKNOWN: &str = "04da6b54-80e4-46f7-96ec-b56ff0331ba9";

#[test]
fn configuration_is_checked_and_sent_in_both_forms() {
    let lab = Lab::with("boot:show-env=PULUMI_CONFIG CheckConfig:with={\"filled\":true}");
    let host = lab.host();
    let config =
        props! { "region": "north", "retries": 3, "token": Value::secret("hunter2"), "tags": props! { "a": "b" } };
    host.provider(&host.begin().unwrap(), "fake@1.0.0", config).unwrap();
    assert_eq!(lab.methods()[..4], ["Handshake", "GetPluginInfo", "CheckConfig", "Configure"]);
    assert_eq!(lab.calls("Handshake")[0]["root"], lab.text("plugins"));

    let (check, configure) = (&lab.calls("CheckConfig")[0], &lab.calls("Configure")[0]);
    assert_eq!((&check["olds"], &check["properties"]["token"]), (&json!({}), &json!("hunter2")));
    assert_eq!(configure["urn"], "urn:pulumi:default::provhost::pulumi:providers:fake::default");
    let token = json!({SIGNATURE: SECRET, "value": "hunter2"});
    let args = json!({"region": "north", "retries": 3.0, "token": token, "tags": {"a": "b"}, "filled": true, "version": "1.0.0"});
    assert_eq!(configure["properties"], args);
    let variables = json!({
        "fake:config:region": "north", "fake:config:retries": "3", "fake:config:token": "hunter2",
        "fake:config:tags": r#"{"a":"b"}"#, "fake:config:filled": "true",
    });
    assert_eq!(configure["variables"], variables);
    assert_eq!(
        lab.heard("PULUMI_CONFIG="),
        r#"{"region":"north","retries":"3","tags":"{\"a\":\"b\"}","token":"[secret]"}"#
    );
}

#[test]
fn handshake_settles_the_capabilities_and_configure_does_otherwise() {
    let cases = [
        ("", Capabilities::default()),
        ("Configure:accept=secrets,preview", crate::with!(Capabilities::default(); secrets: true, preview: true)),
        (
            "Handshake:accept=outputs Configure:accept=secrets",
            crate::with!(Capabilities::default(); outputs: true, preview: true),
        ),
    ];
    for (script, expected) in cases {
        let lab = Lab::with(script);
        let (host, run, provider) = lab.start();
        assert_eq!(provider.capabilities(), Some(expected));
        assert_eq!(host.load(&run, "fake").unwrap().capabilities().is_some(), script.contains("Handshake"));
    }
}

#[test]
fn values_are_simplified_to_what_the_provider_accepts() {
    let urn = Urn::from(THING);
    let reference = |id| Value::from(Reference { urn: urn.clone(), id, package_version: None });
    let args = props! {
        "custom": reference(ReferenceId::Known("id-1".into())),
        "component": reference(ReferenceId::Component),
        "output": Output { value: Value::secret(5), dependencies: vec![urn.clone()] },
    };
    let lab = Lab::with("");
    lab.install("modern", "Handshake:accept=secrets,references,outputs");
    let (host, run, old) = lab.start();
    old.invoke(&run, ECHO, args.clone()).unwrap();
    assert_eq!(
        lab.calls("Invoke")[0]["properties"],
        json!({"custom": "id-1", "component": urn.as_str(), "output": 5.0})
    );

    let echoed = host.provider(&run, "modern", Config::default()).unwrap().invoke(&run, ECHO, args.clone()).unwrap();
    assert_eq!(
        echoed,
        args.into_iter().chain(props! { "output": Value::secret(5) }).collect(),
        "outputs go to Call and Construct only"
    );
}

#[test]
fn what_is_unimplemented_has_its_fallback() {
    let all = [
        "CheckConfig",
        "DiffConfig",
        "Configure",
        "Check",
        "Diff",
        "GetSchema",
        "Read",
        "StreamInvoke",
        "List",
        "Cancel",
    ];
    let lab = Lab::with(&all.map(|method| format!("{method}:fail=12")).join(" "));
    let (host, run, provider) = lab.start();
    let resource = provider.create(&run, THING, props! { "a": 1, "b": 2 }).unwrap();
    assert_eq!(resource.inputs, props! { "a": 1, "b": 2 });
    assert_eq!(
        provider.diff(&run, &resource, props! { "a": 1, "b": Value::secret(2) }).unwrap().changes,
        Changes::None
    );
    assert_eq!(provider.diff(&run, &resource, props! { "a": 2, "c": 3 }).unwrap().changed, ["a", "b", "c"]);
    let request = DiffRequest::new(resource.clone(), props! {});
    assert_eq!(provider.protocol(&run).diff_config(&request).unwrap().changes, Changes::Unknown);

    let errors = [
        provider.schema(&run).unwrap_err(),
        provider.read(&run, &resource).unwrap_err(),
        provider.stream_invoke(&run, ECHO, props! {}, |_| Ok(())).unwrap_err(),
        provider.list(&run, THING, props! {}).unwrap_err(),
        provider.parameterize(&run, &provhost::provider::Parameters::Args(vec![])).unwrap_err(),
        host.provider(&run, "fake", props! { "would": "be ignored" }).unwrap_err(),
    ];
    for (error, method) in errors.iter().zip(["GetSchema", "Read", "StreamInvoke", "List", "Parameterize", "Configure"])
    {
        assert!(matches!(error, Error::Unimplemented { origin, .. } if origin.operation == method), "{error:?}");
    }
}

#[test]
fn a_preview_is_never_sent_to_a_provider_that_might_carry_it_out() {
    let (lab, inputs) = (Lab::with(""), props! { "size": Value::Unknown, "key": Value::secret("hunter2") });
    lab.install("able", "Configure:accept=preview Create:id=");
    let (host, run, provider) = lab.start();
    assert_eq!(provider.preview_create(&run, THING, inputs.clone()).unwrap().outputs, inputs);
    let updated = provider.preview_update(&run, &Resource::new(THING, "old", props! {}), inputs.clone()).unwrap();
    assert_eq!((updated.id.as_str(), &updated.outputs), ("old", &inputs));
    assert_eq!(lab.calls("Create").len() + lab.calls("Update").len(), 0);

    let able = host.provider(&run, "able", Config::default()).unwrap();
    assert_eq!(able.preview_create(&run, THING, inputs.clone()).unwrap().outputs, inputs);
    assert_eq!(
        (&lab.calls("Create")[0]["preview"], &lab.calls("Create")[0]["properties"]["size"]),
        (&json!(true), &json!(UNKNOWN))
    );
    assert_has(able.create(&run, THING, inputs.clone()).unwrap_err(), &["\"size\" holds an unknown"]);
    assert_has(able.invoke(&run, ECHO, inputs).unwrap_err(), &["\"size\" holds an unknown"]);
    assert_eq!(lab.calls("Create").len() + lab.calls("Invoke").len(), 1);
}

#[test]
fn a_provider_whose_configuration_is_unknown_is_asked_only_for_its_schema() {
    let lab = Lab::with("Handshake:accept=secrets");
    let host = lab.host();
    let run = host.begin().unwrap();
    let provider = host.provider(&run, "fake", props! { "region": Value::Unknown }).unwrap();
    let resource = Resource::new(THING, "id", props! { "a": 1 });
    assert_eq!(provider.preview_create(&run, THING, props! { "a": 1 }).unwrap().outputs, props! { "a": 1 });
    assert_eq!(provider.invoke(&run, ECHO, props! { "a": 1 }).unwrap(), props! {});
    assert_eq!(provider.read(&run, &resource).unwrap().as_ref(), Some(&resource));
    assert_eq!(provider.diff(&run, &resource, props! { "a": 2 }).unwrap().changed, ["a"]);
    lab.heard("the provider cannot compare");
    assert!(provider.create(&run, THING, props! {}).is_err() && provider.delete(&run, &resource).is_err());
    assert_eq!(lab.methods(), ["Handshake", "GetPluginInfo", "CheckConfig", "GetSchema"]);
}

#[test]
fn replaces_count_only_when_something_changed() {
    let lab = Lab::with("Diff:replace=zone");
    let (_host, run, provider) = lab.start();
    let resource = provider.create(&run, THING, props! { "zone": "a" }).unwrap();
    assert!(provider.diff(&run, &resource, props! { "zone": "b" }).unwrap().needs_replacement());
    assert_has(
        provider.update(&run, &resource, props! { "zone": "b" }).unwrap_err(),
        &["zone changed", "has to be replaced"],
    );
    let unchanged = provider.diff(&run, &resource, props! { "zone": "b", "do": "Diff:changes=1" }).unwrap();
    assert!(!unchanged.needs_replacement() && unchanged.replaces.is_empty());
    assert_eq!(provider.update(&run, &resource, props! { "zone": "a" }).unwrap(), resource);
    assert_eq!(lab.calls("Update").len(), 0);
}

#[test]
fn failures_keep_their_details() {
    let lab = Lab::with("");
    let (host, run, provider) = lab.start();
    let error = host.provider(&run, "fake", doing("Configure:fail=3 Configure:missing-key=fake:region")).unwrap_err();
    assert_has(
        error,
        &["Configure on fake failed: it went wrong", "set the missing config key fake:region: where things go"],
    );
    assert_has(
        provider.create(&run, THING, doing("Check:refuse=size")).unwrap_err(),
        &["Check on fake", "size: will not do"],
    );
    assert_has(provider.invoke(&run, ECHO, doing("Invoke:refuse=size")).unwrap_err(), &["size: will not do"]);
    assert_has(
        provider.invoke(&run, ECHO, doing("Invoke:fail=3 Invoke:bad-input=a.b")).unwrap_err(),
        &["a.b: is too big"],
    );
    assert!(
        provider
            .invoke(&run, ECHO, doing("Invoke:fail=2 Invoke:pad=20000"))
            .unwrap_err()
            .to_string()
            .ends_with(&"x".repeat(20_000))
    );

    for (code, uncertain) in [(2, true), (13, true), (15, true), (14, true), (3, false), (6, false), (9, false)] {
        let error = provider.create(&run, THING, doing(&format!("Create:fail={code}"))).unwrap_err();
        assert!(matches!(error, Error::Failed(_)) && error.is_uncertain() == uncertain, "{code}: {error:?}");
    }
}

#[test]
fn a_resource_that_exists_is_never_dropped_with_its_error() {
    let lab = Lab::with("");
    let (_host, run, provider) = lab.start();
    let cases = [
        ("Create:fail=2 Create:partial".into(), "half-made", "never became healthy"),
        ("Create:fail=2 Create:partial Create:raw=%ff".into(), "half-made", "never became healthy"),
        ("Create:id=made Create:raw=%0a%05".into(), "made", "cannot be read"),
        (format!(r#"Create:id=made Create:with={{"x":{{"{SIGNATURE}":"what"}}}}"#), "made", "no known kind"),
        (format!(r#"Create:id=made Create:with={{"x":["{UNKNOWN}"]}}"#), "made", "unknown in \"x\""),
    ];
    for (script, id, reason) in cases {
        let error = provider.create(&run, THING, doing(&script)).unwrap_err();
        let partial = error.partial().unwrap();
        assert_eq!((partial.id.as_str(), &partial.inputs), (id, &doing(&script)));
        assert_has(&error, &[reason]);
        provider.delete(&run, partial).unwrap();
    }
    let mixed = format!(r#"Create:with={{"keep":1,"x":{{"{SIGNATURE}":"what"}}}}"#);
    assert_eq!(provider.create(&run, THING, doing(&mixed)).unwrap_err().partial().unwrap().outputs["keep"], 1.into());
    for (script, reason) in [("Create:id=", "no id"), ("Create:no-message", "no message")] {
        let error = provider.create(&run, THING, doing(script)).unwrap_err();
        assert!(error.is_uncertain());
        assert_has(error, &[reason]);
    }
}

#[test]
fn read_tells_gone_from_found() {
    let lab = Lab::with("");
    let (_host, run, provider) = lab.start();
    for (script, found) in [("", true), ("Read:gone", false), ("Read:id=", false)] {
        let resource = provider.create(&run, THING, doing(script)).unwrap();
        assert_eq!(provider.read(&run, &resource).unwrap(), found.then_some(resource));
    }
}

#[test]
fn a_stream_that_fails_still_delivers_every_item_first() {
    let lab = Lab::with("");
    let (_host, run, provider) = lab.start();
    for _ in 0..20 {
        let mut items = Vec::new();
        let each = |item| {
            items.push(item);
            Ok(())
        };
        assert_has(
            provider.stream_invoke(&run, ECHO, doing("StreamInvoke:items=5 StreamInvoke:fail=9"), each).unwrap_err(),
            &["it went wrong"],
        );
        assert_eq!(items.len(), 5);
    }
    let enough =
        provider.stream_invoke(&run, ECHO, doing("StreamInvoke:items=100000"), |_| Err(Error::failed("enough")));
    assert_has(enough.unwrap_err(), &["enough"]);
    assert_has(provider.list(&run, THING, props! {}).unwrap_err(), &["List on fake", "the same page token twice"]);
}

#[test]
fn a_changed_asset_file_shows_in_a_diff() {
    let lab = Lab::with("");
    let (_host, run, provider) = lab.start();
    let inputs = props! { "source": Asset::from(AssetSource::Path("page.html".into())) };
    assert_has(provider.create(&run, THING, inputs.clone()).unwrap_err(), &["page.html"]);
    lab.write("page.html", "abc");
    let resource = provider.create(&run, THING, inputs.clone()).unwrap();
    assert_eq!(
        lab.calls("Create")[0]["properties"]["source"]["hash"],
        "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"
    );
    assert_eq!(provider.diff(&run, &resource, inputs.clone()).unwrap().changes, Changes::None);
    lab.write("page.html", "abcd");
    assert_eq!(provider.diff(&run, &resource, inputs).unwrap().changed, ["source"]);
}

fn nested(levels: usize) -> Map {
    props! { "deep": (1..levels).fold(Value::from(1), |inner, _| Value::from([inner])) }
}

#[test]
fn large_and_deep_values_work_up_to_their_limits() {
    let lab = Lab::with("");
    let (_host, run, provider) = lab.start();
    for args in [props! { "blob": "x".repeat(100 << 20) }, nested(MAX_DEPTH)] {
        assert!(provider.invoke(&run, ECHO, args.clone()).unwrap() == args);
    }
    let refused = [
        (props! { "blob": "x".repeat(401 << 20) }, "400 MiB"),
        (nested(MAX_DEPTH + 1), "100 levels"),
        (props! { "id": 9_007_199_254_740_993u64 }, "\"id\" holds a number that"),
    ];
    for (args, reason) in refused {
        let error = provider.invoke(&run, ECHO, args).unwrap_err();
        assert!(matches!(error, Error::Invalid(_)));
        assert_has(error, &[reason]);
    }
    assert_eq!(lab.calls("Invoke").len(), 2);
    assert_has(provider.invoke(&run, ECHO, doing(&format!("Invoke:flood={}", 401 << 20))).unwrap_err(), &["400 MiB"]);
}
