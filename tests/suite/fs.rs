//! The built-in provider, as a child process.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use provhost::provider::{Changes, ListEnd, ListRequest};
use provhost::{Config, Host, Map, ProviderHandle, Run, Value, props};

use crate::support::*;

const FILE: &str = "fs:index:File";

fn setup() -> (Lab, Host, Run, ProviderHandle) {
    let lab = Lab::new();
    let host = lab.builder().builtin_server(crate::cli::PROVHOST).build().unwrap();
    let run = host.begin().unwrap();
    let provider = host.provider(&run, "fs", Config::default()).unwrap();
    assert!(is_alive(provider.info().pid.unwrap()));
    (lab, host, run, provider)
}

fn file(path: &str, content: impl Into<Value>) -> Map {
    props! { "path": path, "content": content.into() }
}

pub fn mode(lab: &Lab, path: &str) -> u32 {
    lab.path(path).metadata().unwrap().permissions().mode() & 0o777
}

#[test]
fn a_file_is_made_changed_refreshed_and_deleted() {
    let (lab, _host, run, provider) = setup();
    assert_eq!(provider.preview_create(&run, FILE, file("a", Value::Unknown)).unwrap().outputs["size"], Value::Unknown);
    assert!(!lab.path("a").exists());
    let made = provider.create(&run, FILE, file("a", "one")).unwrap();
    assert_eq!((made.id.clone(), lab.read("a"), made.outputs["size"].as_i64()), (lab.text("a"), "one".into(), Some(3)));

    assert_eq!(provider.diff(&run, &made, file("a", "one")).unwrap().changes, Changes::None);
    assert!(provider.diff(&run, &made, file("b", "one")).unwrap().needs_replacement());
    assert!(!provider.diff(&run, &made, file("./a", "one")).unwrap().needs_replacement());
    fs::set_permissions(lab.path("a"), fs::Permissions::from_mode(0o767)).unwrap();
    let changed = provider.update(&run, &made, file("a", "two")).unwrap();
    assert_eq!((lab.read("a"), mode(&lab, "a")), ("two".into(), 0o767));

    lab.write("a", "edited");
    let drifted = provider.read(&run, &changed).unwrap().unwrap();
    assert_eq!(provider.diff(&run, &drifted, file("a", "two")).unwrap().changed, ["content"]);
    provider.delete(&run, &drifted).unwrap();
    assert_eq!((provider.read(&run, &drifted).unwrap(), fs::read_dir(lab.path("")).unwrap().count()), (None, 0));
    provider.delete(&run, &drifted).unwrap();
}

#[test]
fn a_file_that_it_did_not_make_is_left_alone() {
    let (lab, _host, run, provider) = setup();
    lab.write("theirs", "precious");
    symlink(lab.path("nowhere"), lab.path("link")).unwrap();
    for path in ["theirs", "link"] {
        let error = provider.create(&run, FILE, file(path, "mine")).unwrap_err();
        assert!(!error.is_uncertain());
        assert_has(error, &["already exists"]);
    }
    let made = provider.create(&run, FILE, file("mine", "one")).unwrap();
    fs::rename(lab.path("theirs"), lab.path("mine")).unwrap();
    let blind = provider.without_refresh().update(&run, &made, file("mine", "two"));
    assert_has(blind.unwrap_err(), &["no longer the file"]);
    assert_has(provider.delete(&run, &made).unwrap_err(), &["no longer the file"]);
    assert_eq!(lab.read("mine"), "precious");

    let adopted = provider.import(&run, FILE, "mine").unwrap().unwrap();
    assert_eq!((&adopted.id, &adopted.inputs), (&made.id, &file("mine", "precious")));
    provider.delete(&run, &adopted).unwrap();
}

#[test]
fn secret_content_is_for_the_owner_alone() {
    let (lab, _host, run, provider) = setup();
    let made = provider.create(&run, FILE, file("key", "hunter2")).unwrap();
    fs::set_permissions(lab.path("key"), fs::Permissions::from_mode(0o644)).unwrap();
    let hidden = provider.update(&run, &made, file("key", Value::secret("hunter2"))).unwrap();
    assert_eq!(mode(&lab, "key"), 0o600);
    lab.write("key", "rotated");
    let read = provider.read(&run, &hidden).unwrap().unwrap();
    assert!(
        read.outputs["content"].is_secret() && read.outputs["sha256"].is_secret() && read.inputs["content"].is_secret()
    );
}

#[test]
fn every_problem_with_the_inputs_is_reported() {
    let (_lab, _host, run, provider) = setup();
    let error = provider.create(&run, FILE, props! { "content": 5, "contents": "x" }).unwrap_err();
    assert_has(error, &["path: is required", "content: must be a string", "contents: is not one of"]);
    assert_has(provider.create(&run, FILE, file("no/folder", "x")).unwrap_err(), &["no/folder", "No such file"]);
    assert_has(provider.create(&run, "fs:index:Folder", props! {}).unwrap_err(), &["fs:index:Folder", "fs:index:File"]);
}

#[test]
fn folders_are_streamed_and_listed() {
    let (lab, _host, run, provider) = setup();
    ["d/b", "d/a", "d/c/inner", "d/e"].into_iter().for_each(|path| lab.write(path, "12"));
    let mut streamed = Vec::new();
    let each = |entry: Map| {
        streamed.push(format!("{} {}", entry["name"], entry["kind"]));
        Ok(())
    };
    provider.stream_invoke(&run, "fs:index:list", props! { "path": "d" }, each).unwrap();
    assert_eq!(streamed, ["a file", "b file", "c directory", "e file"]);
    assert_eq!(provider.invoke(&run, "fs:index:stat", props! { "path": "d/a/x" }).unwrap()["exists"], false.into());

    let ids: Vec<_> =
        provider.list(&run, FILE, props! { "path": "d" }).unwrap().into_iter().map(|listed| listed.id).collect();
    assert_eq!(ids, ["d/a", "d/b", "d/e"].map(|path| lab.text(path)));
    let page = |query, continuation| {
        let request = crate::with!(ListRequest::new(FILE, query); page_size: 2, continuation: continuation);
        provider.protocol(&run).list(&request, |_| Ok(())).unwrap()
    };
    assert_eq!(page(props! { "path": "d" }, None), ListEnd::More("b".into()));
    assert_eq!(page(props! { "path": "d" }, Some("b".into())), ListEnd::Complete);
    assert_eq!(page(props! { "path": Value::Unknown }, None), ListEnd::Unknown);
}

#[test]
fn a_file_is_followed_when_its_project_moves_and_has_one_id_however_it_is_spelled() {
    let lab = Lab::new();
    lab.write("one/sub/keep", "");
    let run_in = |folder, words| Running::start(lab.command(words).current_dir(lab.path(folder)), "").finish();
    assert_eq!(
        run_in("one", "create fs:index:File path=sub/../a content=x --state r.json").json()["id"],
        lab.text("one/a")
    );
    fs::rename(lab.path("one"), lab.path("two")).unwrap();
    run_in("two", "delete --state r.json").succeeds();
    assert!(!lab.path("two/a").exists());
}
