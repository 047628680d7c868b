//! The schema cache: when a provider is spared GetSchema, and when it must not be.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::PathBuf;
use std::process::Command;
use std::thread;

use provhost::provider::Parameters;
use provhost::{Config, Error, Host, HostBuilder, Map, PluginSpec, Value, props};
use serde_json::json;

use crate::support::*;

const FAKE: &str = env!("CARGO_BIN_EXE_fake-plugin");
const PULUMI: &str = "plugins/pulumi-resource-fake";
const TERRAFORM: &str = "plugins/terraform-provider-fake";

/// The fake in both ecosystems, with no script in front of it. Its Pulumi schema calls the result `key` secret.
fn lab() -> Lab {
    let lab = Lab::new();
    list_functions(&lab, &[ECHO]);
    fs::create_dir(lab.path("plugins")).unwrap();
    for name in [PULUMI, TERRAFORM] {
        symlink(FAKE, lab.path(name)).unwrap();
    }
    lab
}

fn list_functions(lab: &Lab, tokens: &[&str]) {
    let function = json!({"outputs": {"properties": {"key": {"secret": true}}}});
    let functions = serde_json::Value::from_iter(tokens.iter().map(|token| (*token, function.clone())));
    lab.write("answer.json", json!({"functions": functions}).to_string());
}

/// Puts a new copy of the fake in the Pulumi plugin's place, with the same size and modification time as any other.
fn rebuild(lab: &Lab) {
    let mut copy = Command::new("sh");
    copy.args(["-c", r#"cp -p "$0" "$1.new" && mv "$1.new" "$1""#, FAKE]).arg(lab.path(PULUMI));
    assert!(copy.status().unwrap().success());
}

fn builder(lab: &Lab) -> HostBuilder {
    lab.builder()
        .env("XDG_CACHE_HOME", lab.path("cache"))
        .env("FAKE_JOURNAL", lab.path("journal"))
        .env("FAKE_SCRIPT", "GetSchema:schema-file=answer.json")
}

fn terraform_builder(lab: &Lab, schema_words: &str) -> HostBuilder {
    builder(lab).env_remove("FAKE_SCRIPT").env("FAKE_SCHEMA", schema_words)
}

/// How many times a process has been asked for its schema.
fn fetches(lab: &Lab) -> usize {
    lab.calls("GetSchema").len()
}

fn cached_files(lab: &Lab) -> Vec<PathBuf> {
    let listing = fs::read_dir(lab.path("cache/provhost/schemas"));
    listing.into_iter().flatten().map(|entry| entry.unwrap().path()).collect()
}

/// Calls a function on a new process, and requires that the schema has marked its result.
#[track_caller]
fn call(host: &Host, spec: &PluginSpec, config: impl Into<Config>, token: &str) {
    let run = host.begin().unwrap();
    let provider = host.provider(&run, spec, config).unwrap();
    assert!(provider.invoke(&run, token, props! { "key": "echoed" }).unwrap()["key"].is_secret());
}

#[track_caller]
fn call_on_new_host(builder: HostBuilder) {
    call(&builder.build().unwrap(), &"fake".parse().unwrap(), Map::new(), ECHO);
}

fn preview(builder: HostBuilder, config: Map, resource_type: &str) -> provhost::Result<()> {
    let host = builder.build()?;
    let run = host.begin()?;
    host.provider(&run, "tf:fake", config)?.plan(&run, resource_type, None, props! { "name": "it" }).map(drop)
}

#[test]
fn a_later_host_neither_asks_nor_starts_a_process_for_the_schema() {
    let lab = lab();
    call_on_new_host(builder(&lab));
    call_on_new_host(builder(&lab));
    assert_eq!(fetches(&lab), 1);

    let host = builder(&lab).on_load(|_, _, _| Err("it was started".into())).build().unwrap();
    let run = host.begin().unwrap();
    let schema = host.schema(&run, "fake").unwrap();
    assert!(schema.is_cached() && schema.function(ECHO).unwrap().outputs["key"].secret);
    assert_eq!(schema.to_json().unwrap(), lab.read("answer.json"));
    assert_has(host.fetch_schema(&run, "fake").unwrap_err(), &["it was started"]);
    run.stopper().stop();
    assert!(matches!(host.schema(&run, "fake"), Err(Error::Stopped)));
}

#[test]
fn the_command_starts_a_provider_only_for_a_type_that_the_cache_lacks() {
    let lab = lab();
    let schema = |token: &str, words: &str| {
        let mut command = lab.command(&format!("schema tf:fake {token}"));
        command.env("HOME", lab.path("me")).env("FAKE_JOURNAL", lab.path("journal")).env("FAKE_SCHEMA", words);
        Running::start(&mut command, "").finish()
    };
    assert_eq!(schema("fake_thing", "").json(), schema("fake_thing", "").json());
    assert!(lab.path("me/.cache/provhost/schemas").is_dir());
    assert_eq!(fetches(&lab), 1);
    schema("fake_beta", "beta").succeeds();
    schema("fake_thinf", "").fails(1, &["the schema of tf:fake has no", "did you mean \"fake_thing\"?"]);
}

#[test]
fn a_terraform_provider_is_spared_the_call_only_if_it_says_that_it_may_be() {
    for (words, expected) in [("optional", 1), ("", 2)] {
        let lab = lab();
        for _ in 0..2 {
            preview(terraform_builder(&lab, words), Map::new(), "fake_thing").unwrap();
        }
        assert_eq!(fetches(&lab), expected, "{words}");
    }
}

#[test]
fn a_cached_terraform_schema_refuses_nothing_that_the_process_accepts() {
    let lab = lab();
    preview(terraform_builder(&lab, "optional needs-region"), props! { "region": "north" }, "fake_thing").unwrap();
    preview(terraform_builder(&lab, "optional"), Map::new(), "fake_thing").unwrap();
    preview(terraform_builder(&lab, "optional beta"), Map::new(), "fake_beta").unwrap();
    assert_eq!(fetches(&lab), 3);
    // The newest answer has replaced the others.
    preview(terraform_builder(&lab, "optional beta"), Map::new(), "fake_beta").unwrap();
    assert_eq!(fetches(&lab), 3);
    let error = preview(terraform_builder(&lab, "optional"), Map::new(), "fake_thinf").unwrap_err();
    assert_has(error, &["has no resource type fake_thinf; did you mean \"fake_thing\"?"]);
}

#[test]
fn a_token_that_the_cached_schema_lacks_still_gets_its_secrets_marked() {
    let lab = lab();
    call_on_new_host(builder(&lab));
    list_functions(&lab, &[ECHO, "fake:index:beta"]);
    call(&builder(&lab).build().unwrap(), &"fake".parse().unwrap(), Map::new(), "fake:index:beta");
    assert_eq!(fetches(&lab), 2);
}

#[test]
fn a_rebuilt_executable_is_asked_again_and_its_schema_replaces_the_old_one() {
    let lab = lab();
    let host = builder(&lab).build().unwrap();
    for expected in [1, 2] {
        rebuild(&lab);
        call(&host, &"fake".parse().unwrap(), Map::new(), ECHO);
        call_on_new_host(builder(&lab));
        assert_eq!((fetches(&lab), cached_files(&lab).len()), (expected, 1));
    }
    lab.write("plugins/schema.json", "{}");
    call_on_new_host(builder(&lab));
    assert_eq!(fetches(&lab), 3);
}

#[test]
fn an_executable_that_is_replaced_while_it_starts_neither_reads_nor_fills_the_cache() {
    let lab = lab();
    rebuild(&lab);
    call_on_new_host(builder(&lab));
    let before = fs::read(&cached_files(&lab)[0]).unwrap();
    list_functions(&lab, &[ECHO, "fake:index:beta"]);
    let script = "boot:err=starting%0A boot:await-file=go GetSchema:schema-file=answer.json";
    thread::scope(|scope| {
        scope.spawn(|| call_on_new_host(builder(&lab).env("FAKE_SCRIPT", script)));
        lab.heard("starting");
        rebuild(&lab);
        lab.write("go", "");
    });
    assert_eq!(fetches(&lab), 2);
    assert_eq!(fs::read(&cached_files(&lab)[0]).unwrap(), before);
}

#[test]
fn a_provider_whose_executable_does_not_decide_its_schema_is_never_cached() {
    let lab = lab();
    lab.install("scripted", "GetSchema:schema-file=answer.json");
    let by_hand = lab.run_by_hand(&format!("GetSchema:schema-file={}", lab.text("answer.json")));
    let host = builder(&lab).build().unwrap();
    for spec in ["scripted".parse().unwrap(), PluginSpec::attached("fake", by_hand.port)] {
        let before = fetches(&lab);
        call(&host, &spec, Map::new(), ECHO);
        call(&host, &spec, Map::new(), ECHO);
        assert_eq!((fetches(&lab) - before, cached_files(&lab).len()), (2, 0), "{spec}");
    }
}

#[test]
fn a_provider_that_was_sent_parameters_neither_reads_nor_fills_the_cache() {
    let lab = lab();
    call_on_new_host(builder(&lab));
    let before = fs::read(&cached_files(&lab)[0]).unwrap();
    list_functions(&lab, &["shop:index:get"]);
    let host = builder(&lab).build().unwrap();
    let run = host.begin().unwrap();
    let provider = host.load(&run, "fake").unwrap();
    // Even a provider that fails this call may have changed what it serves.
    let _ = provider.parameterize(&run, &Parameters::Args(vec!["shop".into()]));
    assert_eq!(Vec::from_iter(provider.typed_schema(&run).unwrap().functions()), ["shop:index:get"]);
    assert_eq!(fs::read(&cached_files(&lab)[0]).unwrap(), before);
}

#[test]
fn a_schema_that_quotes_a_secret_is_not_kept() {
    let lab = lab();
    list_functions(&lab, &[ECHO, "fake:index:hunter2-of-ada"]);
    let host = builder(&lab).build().unwrap();
    call(&host, &"fake".parse().unwrap(), props! { "token": Value::secret("hunter2-of-ada") }, ECHO);
    assert!(cached_files(&lab).is_empty());
    assert!(!host.schema(&host.begin().unwrap(), "fake").unwrap().is_cached());
}

#[test]
fn a_damaged_file_is_written_again() {
    let lab = lab();
    call_on_new_host(builder(&lab));
    let file = cached_files(&lab).remove(0);
    let sound = fs::read(&file).unwrap();
    let mut unmarked = sound.clone();
    let position = sound.windows(4).position(|word| word == b"true").unwrap();
    unmarked[position..position + 4].copy_from_slice(b"null");
    for damaged in [&unmarked, &sound[..sound.len() / 2], b""] {
        fs::write(&file, damaged).unwrap();
        call_on_new_host(builder(&lab));
        assert_eq!(fs::read(&file).unwrap(), sound);
    }
}

#[test]
fn what_another_user_can_write_is_not_trusted() {
    let lab = lab();
    call_on_new_host(builder(&lab));
    let file = cached_files(&lab).remove(0);
    let directory = file.parent().unwrap();
    let mode = |path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    assert_eq!((mode(directory), mode(&file)), (0o700, 0o600));

    fs::set_permissions(&file, Permissions::from_mode(0o620)).unwrap();
    call_on_new_host(builder(&lab));
    assert_eq!((fetches(&lab), mode(&file)), (2, 0o600));

    fs::set_permissions(directory, Permissions::from_mode(0o777)).unwrap();
    call_on_new_host(builder(&lab));
    assert_eq!(fetches(&lab), 3);
}

#[test]
fn a_cache_that_cannot_be_written_is_no_error_and_still_serves_its_own_host() {
    let lab = lab();
    lab.write("cache", "a file, where a directory should be");
    let host = builder(&lab).build().unwrap();
    call(&host, &"fake".parse().unwrap(), Map::new(), ECHO);
    call(&host, &"fake".parse().unwrap(), Map::new(), ECHO);
    assert_eq!(fetches(&lab), 1);
    assert!(lab.messages().is_empty());
}

#[test]
fn the_cache_can_be_moved_or_turned_off() {
    let lab = lab();
    for off in [builder(&lab).no_schema_cache(), builder(&lab).env("PROVHOST_SCHEMA_CACHE", "off")] {
        let host = off.build().unwrap();
        call(&host, &"fake".parse().unwrap(), Map::new(), ECHO);
        call(&host, &"fake".parse().unwrap(), Map::new(), ECHO);
    }
    assert_eq!(fetches(&lab), 4);
    call_on_new_host(builder(&lab).schema_cache_dir(lab.path("moved")));
    call_on_new_host(builder(&lab).env("PROVHOST_SCHEMA_CACHE", lab.path("moved")));
    assert_eq!(fetches(&lab), 5);
    assert!(!lab.path("cache").exists());
}

#[test]
fn hosts_that_fill_the_cache_at_once_leave_one_sound_file() {
    let lab = lab();
    thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| call_on_new_host(builder(&lab)));
        }
    });
    let before = fetches(&lab);
    call_on_new_host(builder(&lab));
    assert_eq!((fetches(&lab), cached_files(&lab).len()), (before, 1));
}
