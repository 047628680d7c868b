//! Which secrets mask which text, and when they are forgotten.

use provhost::provisioner::ApplyRequest;
use provhost::{Config, Value, props};

use crate::support::*;

const FAILURE: &str = "Invoke:fail=2 Invoke:message=the%20role%20exists%20at%20sesame";

#[test]
fn one_jobs_secret_does_not_garble_anothers_errors_on_the_same_process() {
    let lab = Lab::with("");
    let host = lab.host();
    let run = host.begin().unwrap();
    let provider = host.provider(&run, "fake", props! { "key": Value::secret("sesame") }).unwrap();
    let own = provider.invoke(&run, ECHO, props! { "do": FAILURE, "key": Value::secret("role") }).unwrap_err();
    assert_has(own, &["the [secret] exists at [secret]"]);
    assert_has(provider.invoke(&run, ECHO, doing(FAILURE)).unwrap_err(), &["the [secret] exists"]);
    run.finish();

    let run = host.begin().unwrap();
    assert_has(provider.invoke(&run, ECHO, doing(FAILURE)).unwrap_err(), &["the role exists at [secret]"]);
    let echoed = provider.invoke(&run, ECHO, props! { "word": "role" }).unwrap();
    assert_eq!(echoed["word"], "role".into());
}

#[test]
fn a_process_masks_all_that_it_was_ever_sent_and_no_other_process_does() {
    let lab = Lab::with("");
    let (host, run, first) = lab.start();
    first.invoke(&run, ECHO, props! { "key": Value::secret("role") }).unwrap();
    run.finish();

    let run = host.begin().unwrap();
    let second = host.provider(&run, "fake", Config::default()).unwrap();
    first.invoke(&run, ECHO, doing("Invoke:err=first:%20role%0a Invoke:log=logged:%20role")).unwrap();
    second.invoke(&run, ECHO, doing("Invoke:err=second:%20role%0a")).unwrap();
    assert_eq!(["first: ", "logged: ", "second: "].map(|start| lab.heard(start)), ["[secret]", "[secret]", "role"]);
}

#[test]
fn a_secret_is_forgotten_once_its_run_and_its_process_are_over() {
    let lab = Lab::with("");
    let (host, run, provider) = lab.start();
    let (in_process, stopper) = (host.provisioner(&run, "local-exec").unwrap(), run.stopper());
    provider.invoke(&run, ECHO, props! { "key": Value::secret("hunter2") }).unwrap();
    apply(&in_process, &run, props! { "command": Value::secret("true swordfish") }).1.unwrap();
    assert_eq!(host.mask("hunter2, true swordfish"), "[secret], [secret]");
    run.finish();
    assert_eq!(host.mask("hunter2, true swordfish"), "[secret], true swordfish");
    provider.close();
    assert_eq!(host.mask("hunter2"), "hunter2");
    assert!(!stopper.stop(), "a stopper that is kept keeps no secret");
}

#[test]
fn keys_and_passphrases_are_always_masked_and_only_a_provisioner_inherits_them() {
    let lab = Lab::new();
    lab.script("plugins/pulumi-resource-fake", &format!("env > inherited\nexec {}", lab.fake_command("")));
    let (key, given) = ("variable-key-".repeat(3), "given-key-".repeat(4));
    lab.write("passphrase.txt", "from the file\n");
    let builders = [
        lab.builder().env("PROVHOST_KEY", &key).env("PULUMI_CONFIG_PASSPHRASE", "from the variable"),
        lab.builder().env("PULUMI_CONFIG_PASSPHRASE_FILE", lab.path("passphrase.txt")).encryption_key(&given),
    ];
    let commands = [
        r#"echo "$PROVHOST_KEY"; echo "$PULUMI_CONFIG_PASSPHRASE""#.to_owned(),
        format!(r#"cat "$PULUMI_CONFIG_PASSPHRASE_FILE"; echo {given}"#),
    ];
    for (builder, command) in builders.into_iter().zip(commands) {
        let (host, run, _provider) = start(builder);
        assert_has(lab.read("inherited"), &["PULUMI_HOME"]);
        assert_lacks(lab.read("inherited"), "PASSPHRASE");
        assert_lacks(lab.read("inherited"), "PROVHOST_KEY");
        let request = ApplyRequest::from(props! { "command": command });
        let (lines, result) = apply(&host.provisioner(&run, "local-exec").unwrap(), &run, request);
        assert_eq!((&lines[1..], result.is_ok()), (&["[secret]".to_owned(), "[secret]".to_owned()][..], true));
    }
}
