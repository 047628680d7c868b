//! Real Terraform providers, and two of ours on HashiCorp's SDKs, through the command and the library.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::thread;
use std::time::Duration;

use provhost::{Config, Error, Severity, Value, props};
use rustix::process::Signal;
use serde_json::json;

use crate::installed;
use crate::support::*;

fn lab() -> Lab {
    Lab::with_terraform_providers()
}

#[test]
fn the_command_takes_a_password_through_its_life() {
    let lab = lab();
    let preview = lab.cli("create random_password length=20 --preview").json();
    assert_eq!([&preview["id"], &preview["outputs"]["special"]], [&json!("[unknown]"), &json!(true)]);
    let ran = lab.cli("create random_password length=20 --state pw.json");
    assert_eq!(ran.json()["outputs"]["result"], "[secret]");
    assert!(ran.stderr.lines().count() == 1 && ran.stderr.contains("made the key"), "{}", ran.stderr);
    let password = |length: usize| {
        let password =
            lab.cli("read --state pw.json --show-secrets").json()["outputs"]["result"].as_str().unwrap().to_owned();
        assert_eq!(password.len(), length);
        password
    };
    assert_eq!(password(20), password(20));
    assert_eq!(lab.stored("pw.json")["provider"]["spec"], "tf:hashicorp/random");

    let diff = lab.cli("diff length=9 --state pw.json").json();
    assert_eq!(
        [&diff["changed"], &diff["replaces"], &diff["delete_before_replace"]],
        [&json!(["length"]), &json!(["length"]), &json!(true)]
    );
    lab.cli("update length=9 --state pw.json").fails(1, &["because length changed"]);
    lab.cli("update length=9 --replace --state pw.json").succeeds();
    password(9);
    lab.cli("delete --state pw.json").succeeds();
}

#[test]
fn a_respelled_number_is_refused_for_a_string_and_taken_for_a_number() {
    let lab = lab();
    let create = |yaml: &str| {
        lab.write("in.yaml", yaml);
        lab.cli("create random_pet --input in.yaml --preview")
    };
    for number in
        ["1.10", "+15550100", "1234e5", "007", "0x1F", "0o17", "0b1", "1_000", "1.", ".5", "-0", "1.0", ".inf"]
    {
        let ran = create(&format!("# é\nprefix: {number}"));
        assert!(ran.status != Some(0) && ran.stderr.contains("quote it"), "{number}: {ran:?}");
        assert_eq!(create(&format!("prefix: '{number}'")).json()["outputs"]["prefix"], number);
    }
    for text in
        ["1.1", "-17", "1.10.0", "10.0.0.1", "2024-01-02", "12:30", "0xde0B295669a9FD93d5F28D9Ec85E40f4cb697BAe"]
    {
        assert_eq!(create(&format!("prefix: {text}")).json()["outputs"]["prefix"], text);
    }
    assert_eq!(create("length: 3.0\nprefix: 3").json()["outputs"]["length"], 3);
    let ran = create("length: &n 0x3\nkeepers: {<<: {merged: 1.10}, aliased: *n, plain: 3}");
    assert_lacks(&ran.fails(1, &["keepers.merged: must be", "keepers.aliased: must be"]).stderr, "plain");

    lab.cli("create random_pet prefix=1.1 --state pet.json").succeeds();
    lab.cli("update prefix:=1.10 --replace --state pet.json").fails(1, &["prefix: must be a string", "quote it"]);
    lab.cli(r#"provision local-exec command=true environment:={"V":1.10}"#).fails(1, &["environment.V", "quote it"]);
    lab.write("s.yaml", "steps:\n- create: random_pet\n  inputs: {prefix: 1.10}");
    assert_has(&lab.cli("test s.yaml").fails(1, &[]).stdout, &["prefix: must be a string", "quote it"]);
}

#[test]
fn mistakes_are_named_with_the_nearest_name_and_leave_no_record() {
    let lab = lab();
    let cases = [
        ("create random_pasword", "no resource type random_pasword; did you mean \"random_password\"?"),
        ("create random_password lenght=3", "lenght: is not expected here; did you mean \"length\"?"),
        ("create random_password length=many", "length: must be a number"),
        ("create random_password length=3 result=x", "result: is set by the provider"),
        ("create random_password length=0", "length: Invalid Attribute Value"),
        ("create external", "that is a data source"),
        (
            r#"create shop_order name=a lines:=[{"itm":1}]"#,
            "lines[0].itm: is not expected here; did you mean \"item\"?",
        ),
        (r#"create legacy_wall name=a zone:=[{"region":"a"},{"region":"b"}]"#, "zone: may be given at most 1 times"),
        ("create shop_order name=a --config token=bad-hunter2", "token: Refused: [secret] has expired"),
        ("create shop_order name=a --config tokn=1", "did you mean \"token\"?"),
    ];
    for (words, reason) in cases {
        lab.cli(&format!("{words} --state r.json")).fails(1, &[reason]);
        assert!(!lab.path("r.json").exists());
    }
    lab.cli("invoke local_fle").fails(1, &["did you mean \"local_file\"?"]);
    lab.cli("schema tf:random random_pt").fails(1, &["did you mean \"random_pet\"?"]);
    assert_eq!(lab.cli("schema tf:local data.local_file").json()["block"]["attributes"]["content"]["computed"], true);
}

#[test]
fn functions_take_their_arguments_by_name() {
    let lab = lab();
    assert_eq!(
        lab.cli("invoke provider::time::rfc3339_parse timestamp=2023-07-25T23:43:16Z").json()["result"]["year_day"],
        206
    );
    lab.cli("invoke provider::time::rfc3339_parse timestamp=soon").fails(1, &["timestamp: Error parsing RFC3339"]);
    assert_eq!(lab.cli(r#"invoke provider::shop::join separator=- parts:=["a",1]"#).json(), json!({"result": "a-1"}));
    assert_eq!(
        lab.cli(r#"invoke join --provider tf:shop --secret separator=- parts:=["a"]"#).json(),
        json!({"result": "[secret]"})
    );
    lab.cli("invoke provider::shop::join separator=-").fails(1, &["parts: there is nothing to join"]);
    lab.cli("invoke provider::shop::jion").fails(1, &["did you mean \"join\"?"]);
}

#[test]
fn a_write_only_input_reaches_the_provider_and_no_file() {
    let lab = lab();
    let ran = lab.cli(r#"create shop_order name=a password=hunter2 address:={"country":"NO","street":"x","pin":"pin-9876"} --state r.json"#);
    let outputs = &ran.json()["outputs"];
    assert_eq!(
        [&outputs["strength"], &outputs["password"], &outputs["address"]["pin"]],
        [&json!("7"), &json!(null), &json!(null)]
    );
    assert_has(&ran.stderr, &["warning: ", "address.street: Attribute Deprecated: Nobody reads it."]);
    for words in
        ["update password=hunter22", "update password=hunter222 weight=1", "update password=hunter2222 trouble=crash"]
    {
        lab.cli(&format!("{words} address.pin=pin-9876 --state r.json"));
        ["hunter2", "pin-9876"].into_iter().for_each(|secret| assert_lacks(lab.read("r.json"), secret));
    }
    let stored = lab.stored("r.json");
    assert_eq!([&stored["outputs"]["strength"], &stored["pending"]["operation"]], ["9", "update"]);

    lab.cli("create legacy_wall name=a password=hunter2 --state w.json").succeeds();
    assert_lacks(lab.read("w.json"), "hunter2");
}

#[test]
fn whatever_exists_after_a_failure_is_kept() {
    let lab = lab();
    let failures = [
        ("partial", "lines[0].item: Sold out: The rest was ordered."),
        ("lie", "its result disagrees with its plan at name"),
    ];
    for (trouble, reason) in failures {
        lab.cli(&format!("create shop_order name=a trouble={trouble} --state r.json")).fails(1, &[reason]);
        assert_eq!([&lab.stored("r.json")["id"], &lab.stored("r.json")["tainted"]], [&json!("id-1"), &json!(true)]);
        lab.cli("update trouble=stuck --replace --state r.json").succeeds();
        lab.cli("delete --state r.json").fails(1, &["It cannot be cancelled"]);
        lab.cli("update trouble=partial --state r.json").fails(1, &["Sold out"]);
        assert_eq!(
            [&lab.stored("r.json")["outputs"]["trouble"], &lab.stored("r.json")["tainted"]],
            [&json!("partial"), &json!(false)]
        );
        lab.cli("delete --state r.json").succeeds();
    }
    lab.cli("create shop_order name=a trouble=crash --state r.json")
        .fails(1, &["exited with status 2", "out of cheese"]);
    assert_eq!(lab.stored("r.json")["pending"]["operation"], "create");

    // A bug of this real provider's, which OpenTofu reports too.
    let sources =
        |names: &[&str]| json!(names.iter().map(|name| json!({"content": "x", "filename": name})).collect::<Vec<_>>());
    lab.cli(&format!("create archive_file type=zip output_path=a.zip source:={} --state a.json", sources(&["a", "b"])))
        .succeeds();
    lab.cli(&format!("update source:={} --state a.json", sources(&["a"])))
        .fails(1, &["disagrees with its plan at source"]);

    lab.cli("create local_file filename=/dev/null/x content=a --state f.json").fails(1, &["Create local file error"]);
    assert!(!lab.path("f.json").exists());
}

#[test]
fn an_import_gets_inputs_that_diff_cleanly_and_a_read_sees_what_is_gone() {
    let lab = lab();
    for (token, id) in [
        ("random_integer", "15,1,50"),
        ("random_string", "abcdef"),
        ("random_id", "p-9hUg"),
        ("time_static", "2020-02-12T06:36:13Z"),
    ] {
        lab.cli(&format!("import {token} {id} --state r.json")).succeeds();
        assert_eq!(lab.cli("diff --state r.json").json()["changes"], false, "{token}");
        lab.cli("delete --state r.json").succeeds();
    }
    lab.cli("import local_file x --state r.json").fails(1, &["Resource Import Not Implemented"]);
    lab.cli("create local_file filename=f.txt --secret content=hunter2 --state r.json").succeeds();
    assert_eq!(lab.cli("read --state r.json").json()["outputs"]["content"], "[secret]");
    std::fs::remove_file(lab.path("f.txt")).unwrap();
    lab.cli("read --state r.json").fails(1, &["is gone"]);
}

#[test]
fn a_record_from_sdkv2_reads_and_diffs_cleanly_under_the_current_version() {
    let (lab, older) = (lab(), format!("--plugin-dir {}", installed("sdkv2/plugins").display()));
    for (token, inputs) in
        [("random_password", "length=12"), ("random_pet", r#"keepers:={"a":"b"}"#), ("random_id", "byte_length=4")]
    {
        let made = lab
            .cli(&format!("create {token} {inputs} --provider tf:random@3.1.0 {older} --state r.json --show-secrets"))
            .json();
        assert_eq!(lab.cli("diff --state r.json").json()["changes"], false);
        assert_eq!(lab.cli("diff --provider tf:random --state r.json").json()["changes"], false, "{token}");
        let read = lab.cli("read --provider tf:random --state r.json --show-secrets").json();
        assert_eq!([&read["id"], &read["outputs"]["result"]], [&made["id"], &made["outputs"]["result"]]);
        assert_eq!(lab.stored("r.json")["provider"]["reported_version"], "3.9.0");
        assert_eq!(lab.cli("diff --state r.json").json()["changes"], false, "{token}");
        if token == "random_password" {
            lab.cli(&format!("read --provider tf:random@3.1.0 {older} --state r.json"))
                .fails(1, &["a newer version of the provider wrote"]);
        }
        lab.cli("delete --state r.json").succeeds();
    }
    lab.cli(&format!("create random_nothing --provider tf:random@3.1.0 {older} --state r.json"))
        .fails(1, &["no resource type"]);
}

#[test]
fn a_record_of_format_version_1_still_opens() {
    let lab = lab();
    lab.write("r.json", include_str!("shop-v1.json"));
    assert_eq!(lab.cli("read --state r.json").json()["outputs"]["flavours"], json!(["mint"]));
    assert_eq!(lab.cli("update weight=1 --state r.json").json()["outputs"]["lines"][0]["serial"], "serial-2");
}

/// The sleep would outlast the test's patience many times over.
#[test]
fn a_long_create_ends_at_a_stop_however_the_two_race() {
    let lab = lab();
    let host = lab.host();
    for delay in (0..40).map(|step| Duration::from_micros(step * step * 20)) {
        let run = host.begin().unwrap();
        let time = host.provider(&run, "tf:time", Config::default()).unwrap().with_timeout(PATIENCE);
        let error = thread::scope(|scope| {
            let create = scope.spawn(|| time.create(&run, "time_sleep", props! { "create_duration": "1h" }));
            thread::sleep(delay);
            run.stopper().stop();
            create.join().unwrap().unwrap_err()
        });
        // Once the apply has been sent, its failure may hide a request that had already arrived.
        let was_sent = error.origin().is_some_and(|origin| origin.operation == "Create");
        assert!(error.is_uncertain() == was_sent && error.partial().is_none(), "{error}");
        assert!(matches!(run.finish(), provhost::Outcome::Stopped { unanswered } if unanswered.is_empty()));
    }
    let ran = lab.cli("create time_sleep create_duration=1h --timeout 1 --state r.json");
    let was_sent = ran.fails(1, &["timed out"]).stderr.contains("Create on time");
    assert_eq!(lab.path("r.json").exists(), was_sent, "{ran:?}");
}

#[test]
fn a_provider_is_shut_down_and_does_not_outlive_a_killed_host() {
    let lab = lab();
    // With no time limit on a close, it returns only if Shutdown works.
    let host = lab.builder().close_timeout(Duration::MAX).build().unwrap();
    let run = host.begin().unwrap();
    for name in ["tf:null", "tf:shop"] {
        let provider = host.load(&run, name).unwrap();
        assert_has(
            provider.create(&run, "shop_order", props! { "name": "a" }).unwrap_err(),
            &[if name == "tf:null" { "no resource type" } else { "not configured" }],
        );
        provider.close();
        assert!(is_reaped(provider.info().pid.unwrap()));
    }
    assert!(lab.events.all().iter().all(|event| event.severity == Severity::Debug), "{:?}", lab.messages());

    let command = lab.spawn(r#"invoke external program:=["sh","-c","echo~$PPID~$$>pids;exec~sleep~600"]"#);
    eventually("its program starts", || {
        std::fs::read_to_string(lab.path("pids")).is_ok_and(|text| text.ends_with('\n'))
    });
    command.signal(Signal::KILL);
    command.finish();
    lab.read("pids").split_whitespace().for_each(|pid| dies(pid.parse().unwrap()));
}

#[test]
fn a_provider_under_a_debugger_is_attached_to_and_left_running() {
    let lab = Lab::new();
    let mut command = Command::new(installed("bin/terraform-provider-shop"));
    let mut child =
        command.arg("-debug").env("TMPDIR", lab.path("")).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let mut lines = BufReader::new(child.stdout.as_mut().unwrap()).lines().map(Result::unwrap);
    let setting = lines
        .find_map(|line| Some(line.split_once("TF_REATTACH_PROVIDERS=")?.1.trim_matches('\'').to_owned()))
        .unwrap();
    let (mut by_hand, variable) = (ByHand { child, port: 0 }, ("TF_REATTACH_PROVIDERS", setting.as_str()));
    for words in ["create shop_order name=a --state r.json", "delete --state r.json"] {
        lab.cli_with(variable, words).succeeds();
    }
    let host = lab.builder().env(variable.0, variable.1).build().unwrap();
    let run = host.begin().unwrap();
    let _first = host.provider(&run, "tf:tests/shop", Config::default()).unwrap();
    assert!(matches!(
        host.provider(&run, "tf:shop", props! { "token": Value::secret("x") }),
        Err(Error::Refused { .. })
    ));
    assert!(run.stopper().stop() && run.finish().is_stopped() && host.close().is_ok() && by_hand.is_running());

    drop(by_hand);
    lab.cli_with(variable, "schema tf:shop").fails(1, &["TF_REATTACH_PROVIDERS has it running, but nothing listens"]);
}

#[test]
fn the_example_makes_a_key_and_shows_only_its_public_half() {
    let lab = lab();
    let mut command = Command::new(std::path::Path::new(crate::cli::PROVHOST).with_file_name("examples/terraform"));
    let ran = Running::start(command.env_clear().env("TF_PLUGIN_CACHE_DIR", lab.path("plugins")), "").finish();
    assert_has(
        &ran.succeeds().stdout,
        &["public: ssh-ed25519 ", "private: [secret]\n", "~ algorithm: \"ED25519\" -> \"RSA\"  (forces replacement)"],
    );
}

#[test]
fn a_resource_that_is_found_gone_is_made_again() {
    let lab = Lab::with_terraform_providers();
    lab.cli("create local_file filename=a.txt content=one --state s").succeeds();
    std::fs::remove_file(lab.path("a.txt")).unwrap();
    lab.cli("read --state s").fails(1, &["is gone"]);
    assert_eq!(lab.cli("update content=two --state s").json()["action"], "create");
    assert_eq!((lab.read("a.txt"), &lab.cli("diff --state s").json()["changes"]), ("two".into(), &json!(false)));
}

#[test]
fn a_binary_file_is_read_and_an_import_says_when_its_inputs_cannot_be_exact() {
    let lab = Lab::with_terraform_providers();
    lab.write("binary", b"a\xff\xfeb");
    assert_eq!(lab.cli("invoke local_file filename=binary").json()["content_base64"], "Yf/+Yg==");
    // Its state has zeros that its validation refuses.
    let ran = lab.cli("import time_rotating 2099-02-12T06:36:13Z,0,0,7,0,0 --state s");
    assert_has(&ran.succeeds().stderr, &["may not describe the resource exactly"]);
    assert_eq!(lab.stored("s")["inputs"]["rotation_days"], 7);
    lab.cli("update --state s").fails(1, &["rotation_hours", "--accept-inputs"]);
}

#[test]
fn the_private_bytes_of_a_resource_with_a_secret_are_encrypted() {
    let (lab, passphrase) = (Lab::with_terraform_providers(), ("PULUMI_CONFIG_PASSPHRASE", "open sesame"));
    lab.cli_with(passphrase, r#"create shop_order name=a --secret extra:={"telling":1} --state s"#).succeeds();
    assert!(lab.stored("s")["private"]["ciphertext"].is_string());
    lab.cli_with(passphrase, "delete --state s").succeeds();
}
