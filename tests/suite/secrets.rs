//! A secret keeps its mark, and shows nowhere.

use provhost::{Value, props};
use serde_json::json;

use crate::protocol::{SECRET, SIGNATURE};
use crate::support::*;

#[test]
fn a_provider_that_accepts_no_secrets_gets_them_plain_and_its_copies_are_marked() {
    let lab = Lab::with("");
    let (_host, run, provider) = lab.start();
    let inputs = props! {
        "do": "Create:copy=password Create:id=id-hunter2", "password": Value::secret("hunter2"), "open": "plain",
        "nested": props! { "flag": Value::secret(true), "open": 1 },
    };
    let resource = provider.create(&run, THING, inputs.clone()).unwrap();
    let sent = &lab.calls("Create")[0]["properties"];
    assert_eq!((&sent["password"], &sent["nested"]["flag"]), (&json!("hunter2"), &json!(true)));

    assert_eq!(resource.outputs["copy"], props! { "inside": [Value::secret("<hunter2>")] }.into());
    for key in ["password", "open", "nested"] {
        assert_eq!((&resource.outputs[key], &resource.inputs[key]), (&inputs[key], &inputs[key]));
    }
    assert!(resource.id_value().is_secret());
    assert_lacks(format!("{resource:#?}"), "hunter2");
    assert_eq!(provider.read(&run, &resource).unwrap().as_ref(), Some(&resource));

    let partial = provider
        .create(&run, THING, props! { "do": "Create:fail=2 Create:partial", "key": Value::secret("other-one") })
        .unwrap_err();
    assert!(partial.partial().unwrap().outputs["key"].is_secret());
    assert_lacks(format!("{partial:?}"), "other-one");

    let result = provider.invoke(&run, ECHO, props! { "key": Value::secret("k"), "derived": 1 }).unwrap();
    assert!(result.values().all(Value::is_secret), "any result may come from the secret");
}

#[test]
fn a_provider_that_accepts_secrets_and_drops_the_mark_is_caught_too() {
    let lab = Lab::with("Configure:accept=secrets");
    let host = lab.host();
    let run = host.begin().unwrap();
    let provider = host.provider(&run, "fake", props! { "token": Value::secret("from-config") }).unwrap();
    let script = r#"Invoke:with={"a":"is%20hunter2","b":"from-config","c":{"hunter2":1},"d":"fine"}"#;
    let result = provider
        .invoke(&run, ECHO, props! { "do": Value::secret(script), "password": Value::secret("hunter2") })
        .unwrap();
    assert_eq!(lab.calls("Invoke")[0]["properties"]["password"], json!({SIGNATURE: SECRET, "value": "hunter2"}));
    assert_eq!(["a", "b", "c", "d"].map(|key| result[key].is_secret()), [true, true, true, false]);
}

#[test]
fn a_secret_that_a_plugin_prints_is_masked_everywhere() {
    let lab = Lab::with("");
    let (host, run, provider) = lab.start();
    let args = |script: &str| props! { "do": script, "key": Value::secret("s3cr\"et\nsecond-line"), "on": Value::secret(true), "pin": Value::secret("ab") };
    let script = "Invoke:err=$key Invoke:err=%0atrue%20ab%0a Invoke:err-json=$key Invoke:log=$key Invoke:fail=2 Invoke:message=$key";
    let failed = provider.invoke(&run, ECHO, args(script)).unwrap_err();
    let crashed = provider.invoke(&run, ECHO, args("Invoke:err=sec%1b[1mond-line Invoke:exit=1")).unwrap_err();
    host.close().unwrap();

    assert_eq!(failed.to_string(), "Invoke on fake failed: [secret]\n[secret]");
    let mut messages = lab.messages();
    messages.sort();
    assert_eq!(messages, ["\"[secret]\"", "[secret]", "[secret]", "[secret]", "[secret]\n[secret]", "true ab"]);
    let everything = format!("{failed:?} {crashed} {crashed:?} {}", host.mask("s3cr\"et"));
    ["s3cr", "second-line"].into_iter().for_each(|part| assert_lacks(&everything, part));
}

#[test]
fn a_secret_that_a_plugin_made_is_masked_from_then_on() {
    let lab = Lab::with(&format!(
        r#"Create:with={{"made":{{"{SIGNATURE}":"{SECRET}","value":"generated"}}}} Invoke:err=it%20is%20generated%0a"#
    ));
    let (_host, run, provider) = lab.start();
    assert_eq!(provider.create(&run, THING, props! {}).unwrap().outputs["made"], Value::secret("generated"));
    provider.invoke(&run, ECHO, props! {}).unwrap();
    assert_eq!(lab.heard("it is "), "[secret]");
}

#[test]
fn the_command_shows_a_secret_only_when_asked_and_never_in_its_log() {
    let lab = Lab::with("boot:show-env=PULUMI_CONFIG Create:err=$key Create:log=$key Create:id=$key");
    let ran = lab.cli_with(
        ("RUST_LOG", "trace"),
        "-v create fake:index:Thing --secret key=hunter2 --secret-config token=sesame --state r.json",
    );
    assert_eq!(ran.json(), json!({"id": "[secret]", "outputs": {"key": "[secret]"}}));
    assert_has(&ran.stderr, &["WARN", "provhost", "[secret]"]);
    ["hunter2", "sesame"].into_iter().for_each(|secret| assert_lacks(format!("{ran:?}"), secret));
    assert_eq!(
        lab.cli("read --state r.json --show-secrets").json(),
        json!({"id": "hunter2", "outputs": {"key": "hunter2"}, "drift": []})
    );
    let rotated = lab.cli("update key=changed --state r.json").json();
    assert_eq!([&rotated["id"], &rotated["outputs"]["key"]], ["[secret]"; 2], "what was secret stays so");
    assert_lacks(&rotated, "changed");
    assert_eq!(lab.stored("r.json")["id"][SIGNATURE], SECRET);

    for words in ["--secret hunter2", "--secret key=my hunter2", "--secret key:=hunter2", "--secret-config =hunter2"] {
        assert_lacks(&lab.cli(&format!("invoke fake:index:echo {words}")).fails(2, &[]).stderr, "hunter2");
    }
}

#[test]
fn a_secret_shows_neither_in_a_path_nor_after_it_has_changed() {
    let lab = Lab::with(r#"Handshake:accept=secrets Read:with={"key":"rotated"} Diff:replace=hunter2"#);
    let (_host, run, provider) = lab.start();
    let resource = provider.create(&run, THING, props! { "key": Value::secret("hunter2") }).unwrap();
    assert_eq!(provider.read(&run, &resource).unwrap().unwrap().outputs["key"], Value::secret("rotated"));
    assert_eq!(provider.diff(&run, &resource, props! { "hunter2": 1 }).unwrap().replaces, ["[secret]"]);

    let asset = provhost::value::Asset::from(provhost::value::AssetSource::Path("sesame.pem".into()));
    assert_has(provider.create(&run, THING, props! { "file": Value::secret(asset) }).unwrap_err(), &["/[secret]"]);
    for words in ["--preview", "--state a.json", "--state b.json"] {
        assert_lacks(
            format!("{:?}", lab.cli(&format!("create fs:index:File --secret path=./sesame content=x {words}"))),
            "sesame",
        );
    }
}

#[test]
fn a_mark_that_only_the_host_put_on_a_providers_own_data_is_not_sent_back() {
    let own = format!(r#""__token":{{"{SIGNATURE}":"{SECRET}","value":"its-own"}}"#);
    let lab = Lab::with(&format!(r#"Handshake:accept=secrets Create:with={{"__initialApiVersion":"v1",{own}}}"#));
    let (_host, run, provider) = lab.start();
    let resource = provider.create(&run, THING, props! { "data": Value::secret("v1") }).unwrap();
    assert!(resource.outputs["__initialApiVersion"].is_secret());
    assert_eq!(provider.read(&run, &resource).unwrap().as_ref(), Some(&resource));
    provider.delete(&run, &resource).unwrap();
    for method in ["Read", "Delete"] {
        let sent = &lab.calls(method)[0]["properties"];
        assert_eq!(sent["__initialApiVersion"], "v1");
        assert_eq!([&sent["data"][SIGNATURE], &sent["__token"][SIGNATURE]], [SECRET; 2]);
    }
}

#[test]
fn a_result_that_holds_an_encoding_or_a_field_of_a_secret_is_marked() {
    let results =
        r#"{"basic":"Basic%20YWRhOnAmc3N3MHJk","query":"?p=p%2526ssw0rd","field":"p&ssw0rd","host":"db.example"}"#;
    let lab = Lab::with(&format!("Handshake:accept=secrets Invoke:with={results}"));
    let (_host, run, provider) = lab.start();
    let result = provider.invoke(&run, ECHO, props! { "url": Value::secret("pg://ada:p%26ssw0rd@db.example/shop") });
    let result = result.unwrap();
    assert_eq!(["basic", "query", "field", "host"].map(|key| result[key].is_secret()), [true, true, true, false]);
}

#[test]
fn a_secret_in_a_commands_wrapped_base64_is_masked() {
    let lab = Lab::new();
    let host = lab.host();
    let run = host.begin().unwrap();
    let shell = host.provisioner(&run, "local-exec").unwrap();
    // The secret lies across the end of the first line, or is packed.
    for command in [r#"printf '%050d%s' 0 "$S" | base64"#, r#"(seq 60; echo "$S") | gzip | base64"#] {
        let environment = props! { "S": Value::secret("hunter2-swordfish") };
        let (lines, result) =
            apply(&shell, &run, props! { "command": command, "environment": environment, "quiet": true });
        assert!(
            result.is_ok() && lines.len() == 1 && lines[0].trim_end_matches('=').ends_with("[secret]"),
            "{lines:?}"
        );
    }
}

#[test]
fn an_id_is_hidden_once_an_input_that_it_holds_is_secret() {
    let lab = Lab::new();
    lab.cli("create fs:index:File path=sesame content=x --state late.json").succeeds();
    let runs = [
        lab.cli("import fs:index:File sesame --secret path=sesame --state imported.json"),
        lab.cli("update --secret path=sesame --state late.json"),
    ];
    for ran in &runs {
        assert_eq!(ran.json()["id"], "[secret]");
    }
    let absent = lab.cli("import fs:index:File sesame2 --secret path=sesame2 --state absent.json");
    assert_lacks(format!("{runs:?} {absent:?} {} {}", lab.read("late.json"), lab.read("imported.json")), "sesame");
}

#[test]
fn a_copy_of_a_secret_that_the_provider_made_or_changed_is_marked_at_once() {
    let made = format!(r#""made":{{"{SIGNATURE}":"{SECRET}","value":"generated"}}"#);
    let lab = Lab::with(&format!(r#"Create:with={{{made},"url":"db://generated"}}"#));
    let (_host, run, provider) = lab.start();
    assert!(provider.create(&run, THING, props! {}).unwrap().outputs["url"].is_secret());

    let mut found = props! { "key": "rotated", "url": "db://rotated" };
    provhost::provider::restore_marks(&props! { "key": Value::secret("hunter2") }, &mut found);
    assert!(found["url"].is_secret());
}

#[test]
fn two_paths_that_are_masked_alike_keep_their_replacement() {
    use provhost::provider::{Change, Diff, DiffRequest, PropertyDiff, Provider};

    struct Keyed;
    impl Provider for Keyed {
        fn diff(&self, _: &provhost::Context, _: &DiffRequest) -> provhost::Result<Diff> {
            let mut replacing = PropertyDiff::new(Change::Delete);
            replacing.replace = true;
            let mut diff = Diff::update(["users"]);
            let paths = [("users.aaaa-1111", replacing), ("users.zzzz-9999", PropertyDiff::new(Change::Add))];
            diff.detailed = Some(paths.map(|(path, property)| (path.to_owned(), property)).into());
            Ok(diff)
        }
    }

    let host = provhost::Host::builder().provider("keyed", || Keyed).build().unwrap();
    let run = host.begin().unwrap();
    let keyed = host.provider(&run, "keyed", provhost::Config::default()).unwrap();
    let old = provhost::Resource::new("keyed:index:Thing", "id", props! { "user": Value::secret("aaaa-1111") });
    let diff =
        keyed.protocol(&run).diff(&DiffRequest::new(old, props! { "user": Value::secret("zzzz-9999") })).unwrap();
    assert!(diff.needs_replacement());
    assert_eq!(Vec::from_iter(diff.detailed.unwrap().into_keys()), ["users.[secret]"]);
}
