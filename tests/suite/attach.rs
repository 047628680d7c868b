//! Providers that are already running.

use provhost::{Config, Error, PluginSpec, Via, props};

use crate::support::*;

#[test]
fn attaching_skips_discovery_and_leaves_the_process_alone() {
    let lab = Lab::new();
    lab.install("my-fake", "boot:exit=1");
    let mut by_hand = lab.run_by_hand("Invoke:log=attached");
    let port = by_hand.port;
    let settings = [
        ("PULUMI_DEBUG_PROVIDERS", format!(" other:1, my-fake : {port} ,,")),
        ("PULUMI_PROVIDER_MY_FAKE", port.to_string()),
    ];
    for (round, (variable, value)) in settings.into_iter().enumerate() {
        let host = lab.builder().env(variable, value).build().unwrap();
        let run = host.begin().unwrap();
        let provider = host.provider(&run, "my-fake@1.0.0", Config::default()).unwrap();
        assert_eq!((&provider.info().via, provider.info().pid), (&Via::Attached(port), None));
        provider.invoke(&run, ECHO, props! {}).unwrap();
        lab.heard_times("attached", round + 1);
        assert_eq!(lab.calls("Attach")[round]["engine"], host.engine_address());
    }
    assert!(by_hand.is_running());
    let round = ["Handshake", "Attach", "GetPluginInfo", "CheckConfig", "Configure", "GetSchema", "Invoke"];
    assert_eq!(lab.methods(), round.repeat(2));
    assert!(lab.calls("Handshake")[0]["root"].is_null());
}

#[test]
fn a_provider_need_not_implement_attach() {
    let lab = Lab::new();
    let (tolerated, failing, host) = (lab.run_by_hand("Attach:fail=12"), lab.run_by_hand("Attach:fail=13"), lab.host());
    let run = host.begin().unwrap();
    host.load(&run, PluginSpec::attached("fake", tolerated.port)).unwrap();
    assert_has(host.load(&run, PluginSpec::attached("fake", failing.port)).unwrap_err(), &["Attach on fake failed"]);
}

#[test]
fn errors_name_the_variable_and_the_entry() {
    let lab = Lab::new();
    for entry in ["aws", "a:x", "a:0", "a:65536", ":1", "a:1:2", "ok:2"] {
        let error = lab.builder().env("PULUMI_DEBUG_PROVIDERS", format!("ok:1, {entry}")).build().unwrap_err();
        assert_has(error, &["PULUMI_DEBUG_PROVIDERS", &format!("\"{entry}\"")]);
    }
    let unused = UnusedPort::new();
    let builder =
        lab.builder().env("PULUMI_DEBUG_PROVIDERS", format!("a:{}", unused.port)).env("PULUMI_PROVIDER_C", "soon");
    let host = builder.env("PULUMI_PROVIDER_B", unused.port.to_string()).build().unwrap();
    let run = host.begin().unwrap();
    assert_has(
        host.load(&run, "a").unwrap_err(),
        &["nothing listens", "PULUMI_DEBUG_PROVIDERS", &format!("a:{}", unused.port)],
    );
    assert_has(host.load(&run, "b").unwrap_err(), &["nothing listens", "PULUMI_PROVIDER_B"]);
    assert_has(host.load(&run, "c").unwrap_err(), &["PULUMI_PROVIDER_C", "\"soon\""]);
}

#[test]
fn a_second_configuration_of_one_process_is_refused() {
    let lab = Lab::new();
    let (by_hand, host) = (lab.run_by_hand(""), lab.host());
    let run = host.begin().unwrap();
    let load =
        |region: &str| host.provider(&run, PluginSpec::attached("fake", by_hand.port), props! { "region": region });
    let (first, same) = (load("north").unwrap(), load("north").unwrap());
    assert!(matches!(load("south"), Err(Error::Refused { .. })));
    assert!(matches!(same.configure(&run, &props! { "region": "south" }.into()), Err(Error::Refused { .. })));
    first.close();
    assert!(matches!(load("south"), Err(Error::Refused { .. })));
    assert!(lab.calls("Configure").iter().all(|call| call["properties"]["region"] == "north"));
    same.invoke(&run, ECHO, props! {}).unwrap();
    drop(same);
    load("south").unwrap();
}

#[test]
fn an_attached_provider_that_dies_is_a_lost_connection() {
    let lab = Lab::new();
    let (by_hand, host) = (lab.run_by_hand("Create:exit=1"), lab.host());
    let run = host.begin().unwrap();
    let provider = host.provider(&run, PluginSpec::attached("fake", by_hand.port), Config::default()).unwrap();
    let error = provider.create(&run, THING, props! {}).unwrap_err();
    assert!(matches!(error, Error::Disconnected { .. }) && error.is_uncertain(), "{error:?}");
}
