//! Which of a plugin's lines are shown.

use std::thread;
use std::time::Duration;

use provhost::{Config, Severity, Source};

use crate::support::*;

fn terraform_lab(script: &str) -> Lab {
    let lab = Lab::new();
    lab.install_at("plugins/terraform-provider-fake", script);
    lab
}

#[test]
fn the_lines_before_a_last_answer_are_shown_however_slow_the_listener_is() {
    let lab = Lab::with("");
    let events = lab.events.clone();
    let host = lab.builder().on_event(move |event, _| {
        thread::sleep(Duration::from_millis(1));
        events.push(event.clone());
    });
    let (host, run, provider) = start(host);
    let script = format!("Invoke:out={0} Invoke:err={0}unfinished", "line%0A".repeat(150));
    provider.invoke(&run, ECHO, doing(&script)).unwrap();
    drop(host);
    let events = lab.events.all();
    let shown =
        |source| events.iter().filter(|event| event.source == source && event.severity == Severity::Info).count();
    assert_eq!([shown(Source::Stdout), shown(Source::Stderr)], [150, 151]);
}

#[test]
fn a_terraform_providers_lines_are_debug_events() {
    let lab = terraform_lab("boot:err=early%0A Configure:out=raw%0A Configure:err=raw%0A[ERROR]%20logged%0A");
    let host = lab.host();
    host.provider(&host.begin().unwrap(), "tf:fake", Config::default()).unwrap().close();
    let mut lines = lab.events.all();
    lines.retain(|event| matches!(event.source, Source::Stdout | Source::Stderr));
    assert_eq!(lines.iter().map(|event| event.severity).collect::<Vec<_>>(), [Severity::Debug; 4]);
}

#[test]
fn a_terraform_providers_crash_shows_its_panic_and_nothing_else() {
    let dump = "Create:err=Authorization:%20before%0A";
    let create = "create fake_thing --provider tf:fake --state r.json";
    let ran = terraform_lab(&format!("{dump} Create:exit=1")).cli(create);
    assert_lacks(&ran.fails(1, &["exited with status 1"]).stderr, "Authorization");

    for opening in ["panic:%20boom", "fatal%20error:%20boom"] {
        let panic = format!("Create:err={opening}%0A%0Agoroutine%201%0A[DEBUG]%20Authorization%0A");
        let ran = terraform_lab(&format!("{dump} {panic} Create:out=Authorization%0A Create:exit=2")).cli(create);
        let (events, error) = ran.stderr.split_once("exited with status 2").unwrap();
        assert_has(events, &["boom", "goroutine 1"]);
        assert_has(error, &["boom", "goroutine 1"]);
        assert_lacks(&ran.stderr, "Authorization");
    }
}

#[test]
fn a_terraform_provider_that_fails_to_start_is_quoted() {
    let lab = terraform_lab("boot:out=usage%0A boot:err=[ERROR]%20no%20libc%0A boot:exit=3");
    lab.cli("schema tf:fake").fails(1, &["status 3", "usage", "no libc"]);
}
