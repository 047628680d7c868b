//! The command's conventions: output, exit status and signals.

use rustix::process::Signal;
use serde_json::json;

use crate::support::*;

#[test]
fn a_file_goes_through_its_whole_life() {
    let lab = Lab::new();
    let preview = lab.cli("create fs:index:File path=a.txt content=hello --state r.json --preview").json();
    assert!(preview["outputs"]["size"] == 5 && !lab.path("a.txt").exists() && !lab.path("r.json").exists());

    let created = lab.cli("create fs:index:File path=a.txt content=hello --state r.json");
    assert_eq!((&created.json()["id"], created.stderr.as_str()), (&json!(lab.text("a.txt")), ""));
    assert_has(&created.stdout, &["\"size\": 5\n"]);
    assert_eq!(lab.cli("diff --state r.json").json()["changes"], false);
    let diff = lab.cli("diff content=bye --state r.json").json();
    assert_eq!(
        [&diff["changes"], &diff["replace"], &diff["changed"]],
        [&json!(true), &json!(false), &json!(["content"])]
    );
    lab.cli("update content=bye --preview --state r.json").succeeds();
    assert_eq!(lab.read("a.txt"), "hello");
    lab.cli("update content=bye path=b.txt --replace --state r.json").succeeds();
    assert!(lab.read("b.txt") == "bye" && !lab.path("a.txt").exists());

    lab.write("b.txt", "drift");
    assert_eq!(lab.cli("read --state r.json").json()["outputs"]["content"], "drift");
    assert_eq!(lab.cli("import fs:index:File b.txt --state twin.json").json()["outputs"]["content"], "drift");
    lab.cli("update --state r.json").succeeds();
    assert_eq!(lab.read("b.txt"), "bye");
    lab.cli("delete --state r.json").succeeds();
    assert!(!lab.path("b.txt").exists() && !lab.path("r.json").exists());
}

#[test]
fn plugins_are_listed_and_described() {
    let lab = Lab::with("GetPluginInfo:version=1.2.3 Configure:accept=secrets");
    lab.install("picky", "Configure:fail=3 GetSchema:schema=oops");
    let names: Vec<_> =
        lab.cli("plugins list").json().as_array().unwrap().iter().map(|plugin| plugin["name"].clone()).collect();
    assert_eq!(names, ["fake", "picky", "fs", "local-exec", "remote-exec", "file"]);
    assert_eq!(lab.cli("plugins which fake").json()["path"], lab.text("plugins/pulumi-resource-fake"));
    lab.cli("plugins which absent").fails(1, &["was not found", "/usr/bin"]);
    assert_eq!(lab.journal().len(), 0, "none of that starts a plugin");

    let info = lab.cli("info ./plugins/pulumi-resource-fake").json();
    assert_eq!([&info["name"], &info["version"]], ["fake", "1.2.3"]);
    assert_eq!(info["capabilities"], json!({"secrets": true, "references": false, "outputs": false, "preview": false}));
    assert!(lab.cli("info picky").json()["capabilities"].is_null());

    assert_eq!(lab.cli("schema fs").json()["version"], env!("CARGO_PKG_VERSION"));
    assert_eq!(lab.cli("schema fs fs:index:File").json()["requiredInputs"], json!(["path", "content"]));
    lab.cli("schema fs fs:index:Nope").fails(1, &["fs:index:Nope"]);
    lab.cli("schema picky").fails(1, &["not JSON"]);
    assert_has(&lab.cli("completions bash").succeeds().stdout, &["--plugin-dir"]);
}

#[test]
fn a_stream_is_one_document_a_line_and_may_be_cut_short() {
    let lab = Lab::with("");
    let ran = lab.cli("invoke fake:index:echo do=StreamInvoke:items=2 --stream");
    assert_eq!(ran.succeeds().stdout, "{\"do\":\"StreamInvoke:items=2\"}\n".repeat(2));

    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let output =
        lab.command("invoke fake:index:echo do=StreamInvoke:items=100000 --stream").stdout(writer).output().unwrap();
    assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
}

#[test]
fn bad_usage_is_status_2_and_starts_nothing() {
    let lab = Lab::with("");
    let cases = [
        ("frobnicate", "unrecognized"),
        ("create fake:index:Thing", "--state"),
        ("create fake::Thing --preview", "not a type"),
        ("invoke fake:index:echo novalue", "neither key=text nor key:=json"),
        ("invoke fake:index:echo a:={", "not JSON"),
        ("invoke fake:index:echo --input absent.json", "absent.json"),
        ("invoke fake:index:echo --timeout soon", "not a time"),
        ("invoke no/such", "names no provider"),
        ("info fake@one", "is not a version"),
        ("serve nope", "fs"),
    ];
    for (words, reason) in cases {
        assert_eq!(lab.cli(words).fails(2, &[reason]).stdout, "");
    }
    assert_eq!(lab.journal().len(), 0);
}

#[test]
fn plugin_text_goes_to_stderr_and_cannot_drive_the_terminal() {
    let lab =
        Lab::with(r#"Invoke:out=%1b[2Jhello%0a Invoke:log=%1b]0;x%07careful Invoke:with={"a":"\u001b[2J\u009b"}"#);
    let ran = lab.cli("invoke fake:index:echo");
    assert_eq!(ran.json(), json!({"a": "\u{1b}[2J\u{9b}"}));
    assert_has(&ran.stderr, &["fake: hello", "warning: fake:index:Thing: careful"]);
    let failed = lab.cli("invoke fake:index:echo do=Invoke:fail=2~Invoke:message=%1b[31mred%0dover");
    assert!(!format!("{}{}{}", ran.stdout, ran.stderr, failed.stderr).contains(['\u{1b}', '\u{9b}', '\u{7}', '\r']));
    assert_eq!(lab.cli("-q invoke fake:index:echo").stderr, "warning: fake:index:Thing: careful");
    assert_has(lab.cli("--color always invoke fake:index:echo").stderr, &["\u{1b}[33m"]);
}

/// It hears SIGHUP even if these tests run under `nohup`.
fn create_within_earshot(lab: &Lab) -> Running {
    use std::os::unix::process::CommandExt;
    let mut command = lab.command("create fake:index:Thing --state r.json");
    // SAFETY: the closure makes one system call.
    unsafe {
        command.pre_exec(|| {
            libc::signal(libc::SIGHUP, libc::SIG_DFL);
            Ok(())
        })
    };
    Running::start(&mut command, "")
}

#[test]
fn the_first_signal_stops_and_a_resource_made_meanwhile_is_kept() {
    for (signal, status) in [(Signal::INT, 130), (Signal::TERM, 143), (Signal::HUP, 129)] {
        let lab = Lab::with("Create:say Create:await-cancels=1 Create:id=kept");
        let command = create_within_earshot(&lab);
        command.heard("in Create");
        command.signal(signal);
        assert_has(&command.finish().fails(status, &["Stopping"]).stdout, &["kept"]);
        assert!(lab.stored("r.json")["id"] == "kept" && is_reaped(lab.pids()[0]));
    }
}

#[test]
fn a_hang_up_never_kills_and_does_nothing_under_nohup() {
    let lab = Lab::with("Create:say Create:await-file=go Create:id=kept Cancel:say");
    let command = create_within_earshot(&lab);
    command.heard("in Create");
    command.signal(Signal::HUP);
    command.heard("in Cancel");
    command.signal(Signal::HUP);

    let mut nohup = std::process::Command::new("nohup");
    nohup.arg(crate::cli::PROVHOST).args(lab.command("create fake:index:Thing --state s.json").get_args());
    let deaf = Running::start(nohup.current_dir(lab.path("")), "");
    deaf.heard("in Create");
    deaf.signal(Signal::HUP);

    lab.write("go", "");
    assert_has(&command.finish().fails(129, &["Stopping"]).stdout, &["kept"]);
    assert_eq!(deaf.finish().json()["id"], "kept");
}

#[test]
fn the_second_signal_kills() {
    let lab = Lab::with("boot:ignore-sigint Create:say Create:hang Cancel:say Cancel:hang");
    let command = lab.spawn("create fake:index:Thing --state r.json");
    command.heard("in Create");
    command.signal(Signal::INT);
    command.heard("in Cancel");
    command.signal(Signal::INT);
    command.finish().fails(130, &["cut off", "may exist"]);
    assert!(lab.stored("r.json")["pending"].is_object() && is_reaped(lab.pids()[0]));
}

#[test]
fn time_limits_end_the_command() {
    let lab = Lab::with("boot:hang");
    lab.cli("info fake --start-timeout 0.2").fails(1, &["no port within 200ms"]);
    lab.cli("create fake:index:Thing --state r.json --timeout 0.2").fails(1, &["timed out after 200ms"]);
    assert!(!lab.path("r.json").exists());

    lab.install("fake", "Create:say Create:hang");
    let command = lab.spawn("create fake:index:Thing --state r.json --kill-after 0.1");
    command.heard("in Create");
    command.signal(Signal::TERM);
    command.finish().fails(143, &["cut off"]);
}

#[test]
fn output_that_nobody_reads_does_not_keep_a_stopped_command_alive() {
    let lab = Lab::with("");
    for script in
        ["StreamInvoke:items=100000", "StreamInvoke:long-line=1000000~StreamInvoke:long-line=1000000~StreamInvoke:hang"]
    {
        let (_unread, writer) = std::io::pipe().unwrap();
        let mut command = lab.command(&format!("invoke fake:index:echo do={script} --stream --timeout 1"));
        let mut child = command.stdout(writer.try_clone().unwrap()).stderr(writer).spawn().unwrap();
        eventually("it exits", || child.try_wait().unwrap().is_some());
        assert_eq!(child.wait().unwrap().code(), Some(1));
    }
}

#[test]
fn plugin_folders_count_on_both_sides_of_the_subcommand() {
    let lab = Lab::with("");
    lab.install_at("more/pulumi-resource-extra", "");
    let names = lab.cli("plugins --plugin-dir absent list --plugin-dir more").json();
    assert_eq!([&names[0]["name"], &names[1]["name"]], ["fake", "extra"]);
}
