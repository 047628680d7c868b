//! The real `pulumi` command drives our `fs` provider.

use std::process::Command;

use serde_json::json;

use crate::support::*;
use crate::{SDKS, cli, fixture, installed};

/// A project with one stack, on a backend in the lab.
fn project(sdk: &str) -> Lab {
    let lab = Lab::new();
    lab.write(
        "Pulumi.yaml",
        format!("name: files\nruntime:\n  name: python\n  options:\n    virtualenv: {}\n", installed(sdk).display()),
    );
    lab.write("__main__.py", std::fs::read(fixture("program.py")).unwrap());
    lab.write("backend/keep", "");
    for words in ["stack init dev", "config set path note.txt", "config set --secret content hunter2"] {
        pulumi(&lab, words, None).succeeds();
    }
    lab
}

fn pulumi(lab: &Lab, words: &str, attach: Option<u16>) -> Ran {
    let mut command = Command::new(installed("pulumi/bin/pulumi"));
    command
        .args(words.split(' '))
        .arg("--non-interactive")
        .current_dir(lab.path(""))
        .env_clear()
        .envs(lab.environment());
    command.env("PATH", format!("{}:{}:/usr/bin:/bin", lab.text("plugins"), installed("pulumi/bin").display()));
    command
        .env("PULUMI_BACKEND_URL", format!("file://{}", lab.text("backend")))
        .env("PULUMI_CONFIG_PASSPHRASE", "a passphrase");
    command.envs([
        ("PULUMI_SKIP_UPDATE_CHECK", "true"),
        ("PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION", "true"),
        ("USER", "tester"),
    ]);
    command.env("HOME", lab.path("")).envs(attach.map(|port| ("PULUMI_DEBUG_PROVIDERS", format!("fs:{port}"))));
    Running::start(&mut command, "").finish()
}

#[test]
fn up_refresh_and_destroy() {
    for sdk in SDKS {
        let lab = project(sdk);
        lab.link("plugins/pulumi-resource-fs", cli::PROVHOST);
        let run = |words| pulumi(&lab, words, None);
        assert_has(&run("preview").succeeds().stdout, &["3 to create"]);
        assert!(!lab.path("note.txt").exists());

        run("up --yes --skip-preview").succeeds();
        assert_eq!([lab.read("note.txt"), lab.read("length.txt")], ["hunter2", "7"]);
        assert_eq!(run("stack output --json").json(), json!({"kind": "directory", "sha256": "[secret]"}));
        assert_lacks(lab.read("backend/.pulumi/stacks/files/dev.json"), "hunter2");
        run("up --yes --skip-preview --refresh --expect-no-changes").succeeds();

        lab.write("length.txt", "edited");
        run("config set path moved.txt").succeeds();
        assert_has(&run("up --yes --skip-preview --refresh").succeeds().stdout, &["1 updated", "1 replaced"]);
        assert!(lab.read("moved.txt") == "hunter2" && lab.read("length.txt") == "7" && !lab.path("note.txt").exists());

        run("destroy --yes --skip-preview").succeeds();
        assert!(!lab.path("moved.txt").exists() && !lab.path("length.txt").exists());
    }
}

#[test]
fn pulumi_attaches_to_our_server_and_shows_its_errors() {
    let lab = project(SDKS[0]);
    let mut fs = lab.serve_fs();
    lab.write("note.txt", "someone else's");
    let refused = pulumi(&lab, "up --yes --skip-preview", Some(fs.port));
    assert_has(&refused.stdout, &["note.txt already exists"]);
    assert!(refused.status != Some(0) && lab.read("note.txt") == "someone else's");

    std::fs::remove_file(lab.path("note.txt")).unwrap();
    pulumi(&lab, "up --yes --skip-preview", Some(fs.port)).succeeds();
    assert!(lab.read("note.txt") == "hunter2" && fs.is_running());
}
