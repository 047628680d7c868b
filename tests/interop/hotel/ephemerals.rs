//! An ephemeral resource is renewed, is always closed, and is never stored.

use std::time::Duration;

use provhost::record::{Record, Replace, Target};
use provhost::{Ephemeral, ProviderHandle, Run, Value, props};
use rustix::process::Signal;

use super::Hotel;
use crate::support::*;

fn open(provider: &ProviderHandle, run: &Run, room: &str) -> Ephemeral {
    provider.open_ephemeral(run, "hotel_key", props! { "room": room }).unwrap()
}

#[test]
fn it_is_renewed_and_closed_with_its_newest_private_bytes() {
    for hotel in Hotel::both() {
        let host = hotel.builder().build().unwrap();
        let run = host.begin().unwrap();
        let key = open(&host.provider(&run, "tf:hotel", hotel.config()).unwrap(), &run, "a");
        assert!(key.outputs()["value"].is_secret() && !key.outputs()["room"].is_secret());
        eventually("it is renewed twice", || hotel.noted(&["renew"]).len() == 2);
        assert!(key.is_open());
        key.close().unwrap();
        assert_eq!(hotel.noted(&[""]), ["open a", "renew a 1", "renew a 2", "close a after 2"]);
    }
}

#[test]
fn it_is_closed_however_its_run_its_provider_or_its_host_ends() {
    for hotel in Hotel::both() {
        for is_shared in [false, true] {
            for ending in ["finish", "stop", "provider", "host"] {
                let host = hotel.builder().build().unwrap();
                let run = host.begin().unwrap();
                let provider = if is_shared {
                    host.shared_provider("tf:hotel", hotel.config())
                } else {
                    host.provider(&run, "tf:hotel", hotel.config())
                };
                let provider = provider.unwrap();
                let key = open(&provider, &run, ending);
                assert_eq!(hotel.open_keys(), 1);
                match ending {
                    "finish" => drop(run.finish()),
                    "stop" => assert!(run.stopper().stop()),
                    "provider" => provider.close(),
                    _ => host.close().unwrap(),
                }
                eventually("it is closed", || hotel.open_keys() == 0);
                assert!(!key.is_open());
                key.close().unwrap();
            }
        }
    }
}

#[test]
fn the_end_of_a_run_closes_the_newest_first() {
    let [hotel, _] = Hotel::both();
    for ending in ["finish", "stop", "host"] {
        hotel.lab.write("cloud/journal", "");
        let host = hotel.builder().build().unwrap();
        let run = host.begin().unwrap();
        let keys = [("first", ""), ("second", "slow"), ("third", "")].map(|(room, trouble)| {
            let provider = host.provider(&run, "tf:hotel", hotel.config()).unwrap();
            provider.open_ephemeral(&run, "hotel_key", props! { "room": room, "trouble": trouble }).unwrap()
        });
        match ending {
            "finish" => drop(run.finish()),
            "stop" => assert!(run.stopper().stop()),
            _ => host.close().unwrap(),
        }
        eventually("all are closed", || hotel.open_keys() == 0);
        let closed = hotel.noted(&["close"]);
        let rooms: Vec<_> = closed.iter().map(|line| line.split(' ').nth(1).unwrap()).collect();
        assert_eq!(rooms, ["third", "second", "first"], "{ending}");
        assert!(matches!(keys[0].while_open(|_| ()), Err(provhost::Error::Stopped)));
    }
}

#[test]
fn a_close_that_a_stop_cuts_off_is_sent_again() {
    let [hotel, _] = Hotel::both();
    let host = hotel.builder().build().unwrap();
    let run = host.begin().unwrap();
    let provider = host.provider(&run, "tf:hotel", hotel.config()).unwrap();
    let key = provider.open_ephemeral(&run, "hotel_key", props! { "room": "a", "trouble": "hang" }).unwrap();
    let closing = std::thread::spawn(move || key.close());
    eventually("the close hangs", || hotel.noted(&["hang"]).len() == 1);
    run.stopper().stop();
    closing.join().unwrap().unwrap();
    assert_eq!((hotel.noted(&["close"]).len(), hotel.open_keys()), (2, 0));
}

#[test]
fn a_failure_to_renew_or_to_close_is_reported_without_the_value() {
    let [hotel, _] = Hotel::both();
    let host = hotel.builder().build().unwrap();
    let run = host.begin().unwrap();
    let provider = host.provider(&run, "tf:hotel", hotel.config()).unwrap();
    let with =
        |trouble: &str| provider.open_ephemeral(&run, "hotel_key", props! { "room": "a", "trouble": trouble }).unwrap();
    let expiring = with("renew");
    hotel.lab.heard("hotel_key is no longer renewed");
    assert_has(expiring.close().unwrap_err(), &["It has expired", "[secret]"]);
    assert_eq!(hotel.open_keys(), 0);
    assert_has(with("close").close().unwrap_err(), &["It is stuck", "[secret]"]);

    let orphan = with("");
    signal(provider.info().pid.unwrap(), Signal::KILL);
    eventually("the crash is noticed", || !orphan.is_open());
    assert!(orphan.close().unwrap_err().is_plugin_dead());
}

#[test]
fn the_pool_neither_retires_its_process_nor_waits_for_its_place() {
    let [_, hotel] = Hotel::both();
    let builder = hotel.builder().max_shared_processes(1).recycle_after_calls(3);
    let host = builder.idle_timeout(Duration::from_millis(50)).build().unwrap();
    let run = host.begin().unwrap();
    let provider = host.shared_provider("tf:hotel", hotel.config()).unwrap();
    let key = open(&provider, &run, "a");
    for _ in 0..5 {
        provider.list(&run, "hotel_room", props! {}).unwrap();
    }
    // This provider is refused its configuration unless the key is open.
    let mut config = hotel.config();
    config.values.set("token", key.outputs()["value"].clone());
    host.shared_provider("tf:hotel", config).unwrap().start(&run).unwrap();
    eventually("it is renewed twice", || hotel.noted(&["renew"]).len() == 2);
    key.close().unwrap();
    assert_eq!(hotel.open_keys(), 0);
}

#[test]
fn a_record_stores_no_ephemeral_value() {
    let [hotel, _] = Hotel::both();
    let host = hotel.builder().no_encryption().build().unwrap();
    let path = hotel.lab.path("r.json");
    let with_key = |run: &Run| {
        let key = open(&host.shared_provider("tf:hotel", hotel.config()).unwrap(), run, "a");
        let (mut config, value) = (hotel.config(), key.outputs()["value"].clone());
        config.values.set("token", value.clone());
        (key, config, value)
    };

    let run = host.begin().unwrap();
    let (_key, config, value) = with_key(&run);
    let target = Target::new("hotel_room", "tf:hotel".parse::<provhost::PluginSpec>().unwrap()).with_config(config);
    let stored = props! { "name": "a", "guest": Value::concat(["has ".into(), value.clone()]) };
    let refused = Record::create(&host, &run, &path, target.clone(), stored).unwrap_err();
    assert_has(refused, &["guest", "only a write-only input"]);
    let mut record =
        Record::create(&host, &run, &path, target, props! { "name": "a", "guest": "ada", "code": value.clone() })
            .unwrap();
    assert_eq!(hotel.noted(&["create"]), [format!("create a code={}", value.expose().as_str().unwrap())]);
    assert_lacks(hotel.lab.read("r.json"), "key-");
    let plan = record.plan_delete(&run).unwrap();
    assert_has(host.seal(&plan).unwrap_err(), &["ephemeral"]);
    drop((record, run));

    let run = host.begin().unwrap();
    let mut record = Record::open(&host, &path).unwrap();
    assert_has(record.refresh(&run).unwrap_err(), &["ephemeral value in \"token\"", "given again"]);
    let (_key, config, value) = with_key(&run);
    record.set_config(config);
    // Another run does not know the value, but the record does.
    let plan = record.plan_delete(&host.begin().unwrap()).unwrap();
    assert_has(host.seal(&plan).unwrap_err(), &["ephemeral"]);
    record.update(&run, props! { "name": "a", "guest": "bob", "code": value }, Replace::Refuse).unwrap();
    assert_eq!(hotel.lab.read("cloud/a.room"), "bob");
    assert_lacks(hotel.lab.read("r.json"), "key-");
}

#[test]
fn a_deployment_opens_one_for_each_command_and_stores_none() {
    for hotel in Hotel::both() {
        let declare = |rest: &str| {
            hotel.declare(&format!(
                "  guarded: {{plugin: 'tf:hotel', config: {{directory: cloud, token: '${{key.outputs.value}}'}}}}
data:
  key: {{token: ephemeral.hotel_key, inputs: {{room: a}}}}
{rest}"
            ));
        };
        let room = |inputs: &str| format!("resources:\n  a: {{type: hotel_room, provider: guarded, inputs: {inputs}}}");
        let run = |command: &str| hotel.lab.cli(&format!("{command} --state main.db --no-encryption"));
        declare("outputs: {leak: '${key.outputs.value}'}");
        hotel.apply().fails(1, &["line 7", "is ephemeral, and an output is stored"]);
        declare(&room("{name: a, guest: '${key.outputs.value}'}"));
        hotel.apply().fails(1, &["the input guest is not write-only"]);
        assert!(hotel.noted(&["create"]).is_empty());

        for guest in ["ada", "bob"] {
            declare(&room(&format!("{{name: a, guest: {guest}, code: '${{key.outputs.value}}'}}")));
            run("apply main.yaml --yes").succeeds();
            assert_eq!(hotel.lab.read("cloud/a.room"), guest);
            run("plan main.yaml --exit-code").succeeds();
            assert_lacks(String::from_utf8_lossy(&std::fs::read(hotel.lab.path("main.db")).unwrap()), "key-");
        }
        assert_has(hotel.noted(&["update"]).concat(), &["update a code=key-"]);
        run("destroy --yes").fails(1, &["ephemeral value in \"token\""]);
        run("destroy main.yaml --yes").succeeds();
        assert_eq!((hotel.noted(&["delete"]).len(), hotel.open_keys()), (1, 0));
    }
}

#[test]
fn a_port_in_a_providers_configuration_is_not_stored() {
    let [hotel, _] = Hotel::both();
    let declare = |gate: &str, guest: &str| {
        hotel.declare(&format!(
            "  tunnelled: {{plugin: 'tf:hotel', config: {{directory: cloud, port: '${{key.outputs.port}}'}}}}
data:
  key: {{token: ephemeral.hotel_key, inputs: {{room: gate}}, depends_on: [gate]}}
resources:
  gate: {gate}
  a: {{type: hotel_room, provider: tunnelled, inputs: {{name: a, guest: {guest}}}}}"
        ));
    };
    // The last of these replaces the resource that the key depends on.
    let north = "{type: hotel_room, inputs: {name: north, guest: porter}}";
    let south = "{type: hotel_suite, inputs: {title: south, guest: porter}}";
    for (gate, guest) in [(north, "ada"), (north, "bob"), (south, "cy")] {
        declare(gate, guest);
        hotel.apply().succeeds();
        assert_eq!(hotel.lab.read("cloud/a.room"), guest);
    }
    hotel.lab.cli("destroy --state main.db --yes").fails(1, &["ephemeral value in \"port\""]);
    hotel.lab.cli("destroy main.yaml --state main.db --yes").succeeds();
    assert_eq!(hotel.noted(&["delete"]), ["delete north", "delete a", "delete south"]);
}

#[test]
fn a_command_runs_while_it_is_open_and_a_signal_closes_it() {
    for hotel in Hotel::both() {
        let invoke = "invoke ephemeral.hotel_key room=a";
        assert_eq!(hotel.cli(invoke).json()["value"], "[secret]");
        hotel.cli("invoke hotel_key room=a").fails(1, &["to be opened as ephemeral.hotel_key"]);
        hotel.lab.script("use", "echo \"$PROVHOST_RESULT\"; ls cloud >during; exit $1");
        let result = hotel.cli(&format!("{invoke} -- ./use 0")).json();
        assert_has(hotel.lab.read("during"), &[result["value"].as_str().unwrap()]);
        hotel.cli(&format!("{invoke} -- ./use 3")).fails(1, &["./use ended with exit status: 3"]);
        hotel.cli(&format!("{invoke} -- ./absent")).fails(1, &["cannot run ./absent"]);

        // After the signal, it gives a wrong close the time to happen, and then looks for the key.
        let on_signal = "trap 'sleep 0.3; ls cloud >last; exit 1' TERM";
        hotel.lab.script("stay", &format!("{on_signal}; echo staying >&2; while sleep 0.05; do :; done"));
        let running = hotel.lab.spawn(&format!("{invoke} --config-file config.json -- ./stay"));
        running.heard("staying");
        running.signal(Signal::TERM);
        assert_eq!(running.finish().status, Some(143));
        assert_has(hotel.lab.read("last"), &["key-"]);
        assert_eq!((hotel.noted(&["close"]).len(), hotel.open_keys()), (5, 0));
    }
}
