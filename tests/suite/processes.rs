//! Nothing is left behind, closing is bounded, and a crash is explained.

use std::thread;
use std::time::Duration;

use provhost::{Config, Error, Severity, props};
use rustix::process::Signal;

use crate::support::*;

/// A launcher that does not `exec`, in front of a plugin that has a child and ignores SIGINT.
fn stubborn(script: &str) -> Lab {
    let lab = Lab::new();
    let fake = lab.fake_command(&format!("boot:ignore-sigint boot:child {script}"));
    lab.script("plugins/pulumi-resource-fake", &format!("echo wrapper $$ >&2; {fake}; echo unreachable"));
    lab
}

#[test]
fn closing_ends_the_wrapper_the_plugin_and_its_children() {
    let lab = stubborn("");
    let (host, _run, _provider) = lab.start();
    let tree = [lab.heard("wrapper ").parse().unwrap(), lab.pids()[0], lab.heard("child ").parse().unwrap()];
    assert!(tree.into_iter().all(is_alive));
    drop(host);
    tree.into_iter().for_each(dies);
}

#[test]
fn nothing_survives_a_host_that_gets_sigkill() {
    let lab = stubborn("Invoke:say Invoke:hang");
    let command = lab.spawn("invoke fake:index:echo");
    command.heard("in Invoke");
    let tree = [command.heard("wrapper ").parse().unwrap(), lab.pids()[0], command.heard("child ").parse().unwrap()];
    assert!(tree.into_iter().all(is_alive));
    command.signal(Signal::KILL);
    assert_eq!(command.finish().status, None);
    tree.into_iter().for_each(dies);
}

#[test]
fn nothing_survives_sigkill_behind_a_launcher_that_asks_for_a_group_of_its_own() {
    let lab = Lab::new();
    lab.script(
        "plugins/pulumi-resource-fake",
        &format!("exec timeout 600 {}", lab.fake_command("Invoke:say Invoke:hang")),
    );
    let command = lab.spawn("invoke fake:index:echo");
    command.heard("in Invoke");
    command.signal(Signal::KILL);
    command.finish();
    dies(lab.pids()[0]);
}

#[test]
fn a_host_that_is_suspended_and_resumed_during_a_start_goes_on() {
    use std::os::unix::process::CommandExt;
    let lab = Lab::with("");
    for _ in 0..20 {
        let mut host = lab.command("info fake").process_group(0).stdout(std::process::Stdio::null()).spawn().unwrap();
        let (group, began) = (rustix::process::Pid::from_child(&host), std::time::Instant::now());
        while host.try_wait().unwrap().is_none() {
            let _ = [Signal::TSTP, Signal::CONT].map(|signal| rustix::process::kill_process_group(group, signal));
            thread::sleep(Duration::from_micros(20));
            assert!(began.elapsed() < PATIENCE || host.kill().is_err(), "it hangs");
        }
        assert!(host.wait().unwrap().success());
    }
}

#[test]
fn nothing_survives_sigkill_even_while_the_host_is_closing_the_plugin() {
    let lab = Lab::new();
    let fake = lab.fake_command("boot:ignore-sigint");
    lab.script(
        "plugins/pulumi-resource-fake",
        &format!("trap 'echo interrupted >&2' INT; {fake} & while :; do wait; done"),
    );
    let command = lab.spawn("-v info fake");
    command.heard("interrupted");
    command.signal(Signal::KILL);
    command.finish();
    dies(lab.pids()[0]);
}

#[test]
fn nothing_survives_a_host_that_gets_sigkill_at_any_moment_of_a_start() {
    let lab = Lab::new();
    lab.script(
        "plugins/pulumi-resource-mute",
        "trap '' INT TERM HUP PIPE; echo $$ >> started; echo up >&2; exec sleep 600",
    );
    let (began, first) = (std::time::Instant::now(), lab.spawn("info mute"));
    first.heard("up");
    let span = began.elapsed();
    first.signal(Signal::KILL);
    first.finish();
    for round in 0..100 {
        let command = lab.spawn("info mute");
        thread::sleep(span * round / 80);
        command.signal(Signal::KILL);
        command.finish();
    }
    lab.read("started").lines().for_each(|pid| dies(pid.parse().unwrap()));
}

#[test]
fn a_plugin_inherits_no_ignored_signal_and_no_descriptor() {
    let lab = Lab::new();
    lab.script("plugins/pulumi-resource-nosy", "exec grep -E 'SigBlk|SigIgn' /proc/self/status /proc/self/fdinfo/7");
    let mut command = std::process::Command::new("sh");
    let script = r#"trap '' INT QUIT HUP TSTP; exec "$0" info plugins/pulumi-resource-nosy 7</dev/null"#;
    command.args(["-c", script, crate::cli::PROVHOST]).current_dir(lab.path(""));
    let ran = Running::start(&mut command, "").finish();
    ran.fails(1, &["fdinfo/7: No such file"]);
    for name in ["SigBlk:\t", "SigIgn:\t"] {
        let signals = u64::from_str_radix(&ran.stderr.split_once(name).unwrap().1[..16], 16).unwrap();
        // Those from the 32nd on are the C library's own.
        assert_eq!(signals & 0x7FFF_FFFF, 0, "{name}");
    }
}

#[test]
fn what_cannot_be_run_is_explained() {
    let lab = Lab::with("");
    let host = lab.host();
    let run = host.begin().unwrap();
    let copy = "printf '\\357\\273\\277' | cat - pulumi-resource-fake > pulumi-resource-marked; chmod +x *";
    assert!(
        std::process::Command::new("sh")
            .args(["-c", copy])
            .current_dir(lab.path("plugins"))
            .status()
            .unwrap()
            .success()
    );
    assert_has(host.load(&run, "marked").unwrap_err(), &["very first bytes are not #!"]);

    let mut spec: provhost::PluginSpec = "fake".parse().unwrap();
    spec.env.insert("NAME".into(), "a\0b".into());
    assert_has(host.load(&run, spec).unwrap_err(), &["NUL"]);
}

#[test]
fn close_returns_though_the_plugin_ignores_everything_and_its_output_stays_open() {
    let lab = Lab::with("boot:ignore-sigint boot:detach Cancel:hang");
    let (_host, _run, provider) = start(lab.builder().close_timeout(Duration::from_millis(200)));
    let detached = lab.heard("detached ").parse().unwrap();
    provider.close();
    assert!(is_reaped(lab.pids()[0]));
    assert!(is_alive(detached), "close should not have waited for it");
    signal(detached, Signal::KILL);
}

#[test]
fn a_plugin_that_is_frozen_is_ended_too() {
    let lab = Lab::with("");
    let (host, run, frozen) = start(lab.builder().close_timeout(Duration::from_millis(200)));
    signal(frozen.info().pid.unwrap(), Signal::STOP);
    run.finish();
    host.close().unwrap();
    assert!(is_reaped(lab.pids()[0]));
}

#[test]
fn a_crash_in_mid_call_has_the_status_and_the_last_words() {
    let lab = Lab::with("");
    let (host, run, provider) = lab.start();
    let error = provider.create(&run, THING, doing("Create:child Create:err=boom Create:exit=3")).unwrap_err();
    assert!(matches!(&error, Error::Exited { status: Some(status), .. } if status.code() == Some(3)), "{error:?}");
    assert!(error.is_uncertain());
    assert_has(error, &["Create on fake", "status 3", "boom"]);
    dies(lab.heard("child ").parse().unwrap());

    assert_eq!(host.plugins(), []);
    let later = provider.invoke(&run, ECHO, props! {}).unwrap_err();
    assert!(!later.is_uncertain());
    assert_has(later, &["Invoke on fake", "status 3"]);
}

#[test]
fn a_crash_reaches_every_caller() {
    let lab = Lab::with("");
    let (_host, run, provider) = lab.start();
    thread::scope(|scope| {
        let calls = [(); 8].map(|()| scope.spawn(|| provider.invoke(&run, ECHO, doing("Invoke:say Invoke:hang"))));
        lab.heard_times("in Invoke", 8);
        signal(lab.pids()[0], Signal::KILL);
        calls.into_iter().for_each(|call| assert_has(call.join().unwrap().unwrap_err(), &["SIGKILL"]));
    });
}

#[test]
fn an_idle_plugin_that_dies_is_evicted_with_a_warning() {
    let lab = Lab::new();
    lab.install("fake", "");
    let host = lab.host();
    let run = host.begin().unwrap();
    let spare = host.ensure(&run, ["fake"], provhost::Kind::ALL).unwrap()[0].pid.unwrap();
    signal(spare, Signal::TERM);
    assert_has(
        lab.events.wait(|event| (event.severity == Severity::Warning).then(|| event.message.clone())),
        &["SIGTERM", "unexpectedly"],
    );
    assert_eq!(host.plugins(), []);
    host.provider(&run, "fake", Config::default()).unwrap().invoke(&run, ECHO, props! {}).unwrap();
}

#[test]
fn a_healthy_plugin_that_we_closed_is_no_crash() {
    for script in ["", "Cancel:exit=0", "Cancel:fail=12"] {
        let lab = Lab::with(script);
        let (host, run, provider) = lab.start();
        provider.close();
        assert!(matches!(provider.invoke(&run, ECHO, props! {}), Err(Error::Closed(_))));
        host.close().unwrap();
        assert_eq!((lab.events.all(), lab.calls("Cancel").len()), (vec![], 1), "{script}");
    }
}

#[test]
fn closing_a_provider_waits_for_a_create_and_cuts_off_the_rest() {
    let lab = Lab::with("");
    let (_host, run, provider) = start(lab.builder().close_timeout(Duration::from_millis(50)));
    thread::scope(|scope| {
        let create = scope.spawn(|| provider.create(&run, THING, doing("Create:say Create:await-cancels=2")));
        let invoke = scope.spawn(|| provider.invoke(&run, ECHO, doing("Invoke:say Invoke:hang")));
        let _ = (lab.heard("in Create"), lab.heard("in Invoke"));
        provider.close();
        assert_has(create.join().unwrap().unwrap().id, &["thing-"]);
        assert!(matches!(invoke.join().unwrap(), Err(Error::Aborted { .. })));
    });
}

#[test]
fn what_is_used_after_close_gives_a_typed_error() {
    let lab = Lab::with("");
    let (host, run, provider) = lab.start();
    host.close().unwrap();
    host.close().unwrap();
    provider.close();
    assert!(is_reaped(lab.pids()[0]));
    assert!(matches!(provider.invoke(&run, ECHO, props! {}), Err(Error::Stopped)));
    assert!(matches!(host.load(&run, "fake"), Err(Error::Stopped)));
    assert!(matches!(host.begin(), Err(Error::Closed(_))));
    assert!(host.plugins().is_empty() && host.signal_cancellation().is_empty());
    drop(host);
    assert!(run.finish().is_stopped());
}

#[test]
fn loads_stops_and_closes_may_race() {
    let lab = Lab::new();
    lab.script("plugins/pulumi-resource-fake", &format!("echo $$ >> started; exec {}", lab.fake_command("")));
    // The pauses span an undisturbed load, however long that takes here.
    let began = std::time::Instant::now();
    let span = (lab.start(), began.elapsed()).1 * 3;
    for round in 0..60 {
        let host = lab.host();
        let run = host.begin().unwrap();
        let pause = |factor: u32| thread::sleep(span * (round * factor % 100) / 100);
        thread::scope(|scope| {
            for _ in 0..3 {
                scope.spawn(|| {
                    let answer = host
                        .provider(&run, "fake", Config::default())
                        .and_then(|provider| provider.invoke(&run, ECHO, props! {}));
                    assert!(matches!(answer, Ok(_) | Err(Error::Stopped)), "{answer:?}");
                });
            }
            scope.spawn(|| (pause(7919), run.stopper().stop()));
            scope.spawn(|| (pause(4099), host.close().unwrap()));
            scope.spawn(|| (pause(1009), host.signal_cancellation()));
        });
        let started = std::fs::read_to_string(lab.path("started")).unwrap_or_default();
        assert!(started.lines().all(|pid| is_reaped(pid.parse().unwrap())), "round {round}");
    }
    assert!(lab.pids().len() > 1, "no round got as far as a plugin");
}

#[test]
fn output_of_any_length_and_encoding_is_drained() {
    let lab = Lab::with("");
    let (_host, run, provider) = lab.start();
    provider
        .invoke(
            &run,
            ECHO,
            doing("Invoke:long-line=1000000 Invoke:out=bad%ff%fe%0a Invoke:out=%1b]0;title%07ok%1b[2J%c2%9b%0a"),
        )
        .unwrap();
    assert_eq!(lab.heard("x").len(), 999_999);
    assert_eq!(lab.heard("bad"), "\u{FFFD}\u{FFFD}");
    assert_eq!(lab.heard("ok"), "");
}

#[test]
fn an_event_callback_that_panics_does_not_stop_the_draining() {
    let lab = Lab::with("");
    let events = lab.events.clone();
    let (_host, run, provider) = start(lab.builder().on_event(move |event, _| {
        assert_ne!(event.message, "first");
        events.push(event.clone());
    }));
    provider.invoke(&run, ECHO, doing("Invoke:out=first%0asecond%0a")).unwrap();
    assert_eq!(lab.heard("second"), "");
}
