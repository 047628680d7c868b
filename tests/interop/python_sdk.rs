//! Providers on both generations of Pulumi's Python SDK, and its real language host.

use std::process::Command;
use std::thread;
use std::time::Duration;

use provhost::{Config, Error, Kind, PluginSpec, Value, Version, props};
use rustix::process::Signal;
use serde_json::json;

use crate::support::*;
use crate::{SDKS, fixture, installed, python};

/// Behind a launcher that does not `exec`, like Pulumi's own.
fn lab(sdk: &str) -> Lab {
    let lab = Lab::new();
    let command =
        format!("'{}' '{}' \"$@\" & echo python $! >&2; wait", python(sdk).display(), fixture("greeter.py").display());
    lab.script("plugins/pulumi-resource-greeter", &command);
    lab
}

#[test]
fn the_library_calls_a_python_provider() {
    for sdk in SDKS {
        let lab = lab(sdk);
        let host = lab.host();
        let run = host.begin().unwrap();
        let greeter = host.provider(&run, "greeter", props! { "mood": "glad" }).unwrap();
        assert_eq!(
            (greeter.info().version.clone(), greeter.capabilities().unwrap().secrets),
            (Some(Version::new(0, 3, 0)), true)
        );

        let greet = |args| greeter.invoke(&run, "greeter:index:greet", args);
        assert_eq!(
            greet(props! { "name": Value::secret("Ada") }).unwrap(),
            props! { "greeting": Value::secret("Hello, Ada") },
            "{sdk}"
        );
        assert_eq!(lab.heard("greeting "), "[secret]");
        assert_has(greet(props! {}).unwrap_err(), &["name: is required"]);
        assert_has(
            greeter.invoke(&run, "greeter:index:nope", props! {}).unwrap_err(),
            &["no function greeter:index:nope"],
        );
        let values = props! { "list": [1.5, 2.0], "map": props! { "é": true }, "large": "x".repeat(20 << 20) };
        assert!(greeter.invoke(&run, "greeter:index:echo", values.clone()).unwrap() == values);
        assert!(matches!(greeter.create(&run, "greeter:index:Thing", props! {}), Err(Error::Unimplemented { .. })));

        run.finish();
        host.close().unwrap();
        dies(lab.heard("python ").parse().unwrap());
    }
}

#[test]
fn the_command_calls_a_python_provider_and_sigkill_leaves_nothing() {
    let lab = lab(SDKS[0]);
    assert_eq!(lab.cli("invoke greeter:index:greet name=Ada").json(), json!({"greeting": "Hello, Ada"}));
    assert_eq!(lab.cli("schema greeter greeter:index:greet").json(), json!({"description": "Greets."}));
    assert_eq!(lab.cli("info greeter").json()["version"], "0.3.0");

    let command = lab.spawn("invoke greeter:index:sleep");
    command.heard("sleeping");
    let python = command.heard("python ").parse().unwrap();
    command.signal(Signal::KILL);
    command.finish();
    dies(python);
}

#[test]
fn a_busy_python_provider_is_cut_off_and_ended() {
    for sdk in SDKS {
        let lab = lab(sdk);
        let host = lab
            .builder()
            .grace_period(Duration::from_millis(300))
            .close_timeout(Duration::from_millis(300))
            .build()
            .unwrap();
        let run = host.begin().unwrap();
        let greeter = host.provider(&run, "greeter", Config::default()).unwrap();
        thread::scope(|scope| {
            let call = scope.spawn(|| greeter.invoke(&run, "greeter:index:sleep", props! {}));
            lab.heard("sleeping");
            run.stopper().stop();
            assert!(matches!(call.join().unwrap(), Err(Error::Aborted { .. })));
        });
        assert!(run.finish().is_stopped());
        dies(lab.heard("python ").parse().unwrap());
    }
}

#[test]
fn a_python_provider_can_be_attached_to_though_it_has_no_attach() {
    let host = Lab::new().host();
    let mut by_hand =
        ByHand::start(Command::new(python(SDKS[0])).arg(fixture("greeter.py")).arg(host.engine_address()));
    let run = host.begin().unwrap();
    let greeter = host.provider(&run, PluginSpec::attached("greeter", by_hand.port), Config::default()).unwrap();
    assert_eq!(
        greeter.invoke(&run, "greeter:index:greet", props! { "name": "Ada" }).unwrap()["greeting"],
        "Hello, Ada".into()
    );
    run.finish();
    host.close().unwrap();
    assert!(by_hand.is_running());
}

#[test]
fn stream_invoke_works_in_both_directions() {
    let lab = Lab::new();
    lab.script(
        "plugins/pulumi-resource-count",
        &format!("exec '{}' '{}' serve", python(SDKS[1]).display(), fixture("streams.py").display()),
    );
    assert_eq!(
        lab.cli("invoke count:index:up --stream").fails(1, &["n: ran out"]).stdout,
        "{\"n\":1}\n{\"n\":2}\n{\"n\":3}\n"
    );

    ["folder/a", "folder/b"].into_iter().for_each(|path| lab.write(path, ""));
    let fs = lab.serve_fs();
    let mut client = Command::new(python(SDKS[1]));
    assert_eq!(
        Running::start(client.arg(fixture("streams.py")).arg(fs.port.to_string()).arg("folder"), "")
            .finish()
            .succeeds()
            .stdout,
        "a\nb\n"
    );
}

#[test]
fn the_real_language_host_is_started_shared_and_stopped() {
    let lab = Lab::new();
    let host = lab.builder().plugin_dir(installed("pulumi/bin")).build().unwrap();
    let run = host.begin().unwrap();
    let ensure = || host.ensure(&run, [PluginSpec::new(Kind::Language, "python")], Kind::ALL).unwrap().remove(0);
    let language = ensure();
    assert_eq!(ensure(), language);
    assert!(host.signal_cancellation().is_empty());
    dies(language.pid.unwrap());
}

#[test]
fn the_last_lines_of_a_plugin_given_as_source_are_shown() {
    let lab = Lab::project(crate::SDKS[0], "program.py");
    lab.source("greeter/PulumiPlugin.yaml", crate::SDKS[0], "greeter.py");
    let events = lab.events.clone();
    let slow_listener = lab.real_builder().on_event(move |event, _| {
        std::thread::sleep(std::time::Duration::from_millis(1));
        events.push(event.clone());
    });
    let host = slow_listener.build().unwrap();
    let run = host.begin().unwrap();
    let greeter = host.provider(&run, lab.path("greeter"), Config::default()).unwrap();
    greeter.invoke(&run, "greeter:index:greet", props! { "name": "\nAda".repeat(200) }).unwrap();
    greeter.close();
    let events = lab.events.all();
    let shown = events.iter().filter(|event| event.message == "Ada" && event.severity == provhost::Severity::Info);
    assert_eq!(shown.count(), 200);
}
