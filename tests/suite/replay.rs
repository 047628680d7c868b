//! `--record` and `provhost replay`.

use std::os::unix::fs::PermissionsExt;

use serde_json::{Value as Json, json};

use crate::support::*;

const URN: &str = "urn:pulumi:dev::app::fake:index:Thing::it";

fn entry(method: &str, request: Json, response: Json) -> Json {
    json!({"method": format!("/pulumirpc.ResourceProvider/{method}"), "request": request, "response": response})
}

fn echo(args: Json, pattern: Json) -> Json {
    entry("Invoke", json!({"tok": ECHO, "args": args}), json!({"return": pattern}))
}

fn replay(lab: &Lab, entries: &[Json], flags: &str) -> Ran {
    lab.write("log.json", format!("{:#}", json!(entries)));
    lab.cli(format!("replay log.json {flags}").trim())
}

#[test]
fn a_recording_is_for_its_owner_and_has_no_secret_whatever_the_provider_accepts() {
    for script in ["Handshake:accept=secrets", ""] {
        let lab = Lab::with(script);
        lab.write("log", "");
        let secrets = "--secret a=hunter2 --secret flag:=true --secret n:=7 --secret-config token=opensesame --secret-config on:=true";
        lab.cli(&format!("--record log create {THING} copy=xhunter2x plain=shown {secrets} --state s")).succeeds();
        lab.cli_with(
            ("PULUMI_DEBUG_GRPC", "log"),
            &format!("invoke {ECHO} --secret a=hunter2 do=Invoke:fail=2~Invoke:message=$a"),
        )
        .fails(1, &[]);
        let log = lab.read("log");
        for secret in ["hunter2", "opensesame", r#""flag":true"#, r#""n":7"#, r#"on":true"#, r#"on":"true""#] {
            assert_lacks(&log, secret);
        }
        assert_has(
            log,
            &[r#""plain":"shown""#, "desc = [secret]", r#""progress":"request_started""#, r#""name":"fake""#],
        );
        assert_eq!(lab.path("log").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    }
}

#[test]
fn our_recording_replays_and_a_redacted_value_is_never_sent() {
    let lab = Lab::new();
    for (log, flags) in [("plain", " --show-secrets"), ("redacted", "")] {
        lab.cli(&format!("--record {log}{flags} create fs:index:File path=note --secret content=hunter2 --state s"))
            .succeeds();
        lab.cli(&format!("--record {log}{flags} delete --state s")).succeeds();
    }
    lab.cli("replay plain").fails(1, &["is a Create", "--allow-mutations"]);
    let ran = lab.cli("replay redacted --allow-mutations");
    assert_has(
        &ran.fails(1, &[]).stdout,
        &["Create resource ... ignored, its request has a redacted secret", "nothing was replayed"],
    );
    assert!(!lab.path("note").exists());
    let ran = lab.cli("replay plain --allow-mutations");
    assert_has(&ran.succeeds().stdout, &["Create resource ... ok", "Delete resource ... ok"]);
    assert_lacks(ran.stdout + &ran.stderr, "hunter2");
}

#[test]
fn our_recording_of_a_provider_with_an_empty_configuration_replays() {
    let lab = Lab::with("");
    lab.cli(&format!("--record log invoke {ECHO} a=1")).succeeds();
    assert_has(lab.read("log"), &[r#""news":{}"#]);
    assert_has(&lab.cli("replay log").succeeds().stdout, &["CheckConfig"]);
}

#[test]
fn a_replay_leaves_a_spare_for_a_request_that_can_use_it() {
    let lab = Lab::with("");
    lab.write("log.json", json!([echo(json!({"a": 1}), json!("*"))]).to_string());
    let host = lab.host();
    let run = host.begin().unwrap();
    let spare = host.ensure(&run, ["fake"], provhost::Kind::ALL).unwrap().remove(0);
    run.finish();

    let replay = provhost::testing::Replay::open(lab.path("log.json")).unwrap();
    provhost::testing::Driver::new(&host).replay(&replay).unwrap().assert_passed();
    assert_eq!(host.load(&host.begin().unwrap(), "fake").unwrap().info().pid, spare.pid);
}

#[test]
fn patterns_are_providertests() {
    let lab = Lab::with("");
    let secret =
        |value: &str| json!({"4dabf18193072939515e22adb298388d": "1b47061264138c4ac30d75fd1eb44270", "value": value});
    let redacted = "REDACTED BY PROVIDERTEST";
    for (args, pattern, mismatch) in [
        (json!({"a": [1, {"b": 2}]}), json!({"a": [1.0, "*"]}), ""),
        (json!({"a": 1, "b": "x", "c": "x"}), json!({"a": 1, "*": "x"}), ""),
        (json!({"a": "*", "*": 1, "\\b": 2}), json!({"a": {"\\": "*"}, "\\*": 1, "\\b": 2}), ""),
        (json!({"a": secret("hunter2"), "b": 1}), json!({"a": secret(redacted), "b": redacted}), ""),
        (json!({"b": 1}), json!({"a": "*", "b": 1}), "return.a: expected something, got nothing"),
        (json!({"a": 1, "b": 2}), json!({"a": 1}), "return.b: expected nothing, got 2"),
        (json!({"a": "x"}), json!({"a": {"\\": "*"}}), r#"return.a: expected "*", got "x""#),
        (json!({"a": [1, 2]}), json!({"a": [2, 1]}), "return.a[0]: expected 2, got 1"),
        (json!({"a": "hunter2"}), json!({"a": secret(redacted)}), "return.a: expected a secret, got a plain value"),
        (json!({"a": secret("hunter2")}), json!({"a": secret("hunter3")}), "return.a: it is secret, and not what"),
    ] {
        let ran = replay(&lab, &[echo(args, pattern)], "");
        assert_eq!(ran.status, Some(i32::from(!mismatch.is_empty())), "{}{}", ran.stdout, ran.stderr);
        assert_has(&ran.stdout, &[mismatch]);
        assert_lacks(ran.stdout, "hunter");
    }
}

#[test]
fn errors_match_with_or_without_their_prefix() {
    let lab = Lab::with("Invoke:fail=2 Invoke:message=broken");
    let expecting = |errors: Json| {
        let mut call = echo(json!({}), json!({}));
        call["errors"] = errors;
        replay(&lab, &[call], "").status
    };
    for errors in [json!(["*"]), json!(["other", "broken"]), json!(["rpc error: code = Unknown desc = broken"])] {
        assert_eq!(expecting(errors), Some(0));
    }
    assert_eq!([expecting(json!(["brok"])), expecting(json!([]))], [Some(1); 2]);
}

#[test]
fn each_run_gets_a_process_and_a_new_id_takes_the_place_of_the_logged_one() {
    let lab = Lab::with("");
    let configure = entry("Configure", json!({"args": {}}), json!("*"));
    let create = |script: &str| {
        let request = json!({"urn": URN, "properties": {"do": script}, "resourceStatusAddress": "127.0.0.1:1"});
        entry("Create", request, json!({"id": "logged", "properties": "*"}))
    };
    let delete = entry("Delete", json!({"urn": URN, "id": "logged"}), json!({}));
    replay(
        &lab,
        &[configure.clone(), create("Create:id=fresh"), configure.clone(), delete.clone()],
        "--allow-mutations",
    )
    .fails(1, &[]);
    assert_eq!(lab.calls("Delete")[0]["id"], "fresh");
    assert_ne!(lab.calls("Delete")[0]["pid"], lab.calls("Create")[0]["pid"]);
    assert!(lab.calls("Handshake").is_empty());

    let failing =
        |script: &str| json!({"method": create("")["method"], "request": create(script)["request"], "errors": ["*"]});
    replay(&lab, &[failing("Create:fail=2 Create:partial"), delete.clone()], "--allow-mutations").succeeds();
    assert_ne!(lab.calls("Delete")[1]["id"], "logged");
    replay(&lab, &[failing("Create:fail=3"), delete.clone()], "--allow-mutations").succeeds();
    let ran = replay(&lab, &[configure, create("Create:fail=3"), delete], "--allow-mutations");
    assert_eq!(lab.calls("Delete").len(), 2);
    assert_has(ran.stdout, &["Delete it ... ignored, its resource was not created"]);
    replay(&lab, &[create("Create:id=fresh")], "--allow-mutations")
        .fails(1, &["with the id fresh, and has not deleted it"]);
}

#[test]
fn a_log_is_read_however_it_was_saved_and_a_useless_one_fails() {
    let lab = Lab::with("");
    let call = echo(json!({"a": 1}), json!({"a": 1}));
    lab.write("log", format!("\u{FEFF}{call}\r\n\r\n{{\"method\":\"/pulumirpc.Engine/Log\"}}\r\n{call}"));
    assert_has(&lab.cli("replay log").succeeds().stdout, &["line 1: Invoke", "line 4: Invoke", "2 passed"]);
    let unknown = entry("Invoke", json!({"tok": ECHO, "sideEffects": true}), json!({}));
    for (text, message) in [
        (format!("{call}\n{{\"method\": \"hunter2"), "not JSON: EOF while parsing a string at line 2"),
        (format!("{call}\n7"), "line 2: it is not a log entry"),
        (format!("{call}\n{unknown}"), "line 2: InvokeRequest has no field \"sideEffects\""),
        (entry("GetPluginInfo", json!({}), json!({})).to_string(), "nothing to replay"),
        (entry("GetSchema", json!({}), json!({})).to_string(), "name that with --provider"),
    ] {
        lab.write("log", text);
        assert_lacks(&lab.cli("replay log").fails(1, &[message]).stderr, "hunter2");
    }
    let ran = replay(&lab, &[echo(json!({"a": "REDACTED BY PROVHOST"}), json!({}))], "");
    assert_has(&ran.fails(1, &[]).stdout, &["nothing was replayed"]);
    assert_eq!(lab.calls("Invoke").len(), 2);
}
