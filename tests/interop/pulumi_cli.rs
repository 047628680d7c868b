//! The real `pulumi` command drives our `fs` provider.

use serde_json::json;

use crate::SDKS;
use crate::support::*;

/// A project with one stack.
fn project(sdk: &str) -> Lab {
    let lab = Lab::project(sdk, "program.py");
    for words in ["stack init dev", "config set path note.txt", "config set --secret content hunter2"] {
        lab.pulumi(words).succeeds();
    }
    lab
}

#[test]
fn up_refresh_and_destroy() {
    for sdk in SDKS {
        let lab = project(sdk);
        let run = |words| lab.pulumi(words);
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
    std::fs::remove_file(lab.path("plugins/pulumi-resource-fs")).unwrap();
    let mut fs = lab.serve_fs();
    let attach = format!("fs:{}", fs.port);
    let up = || {
        Running::start(lab.pulumi_command("up --yes --skip-preview").env("PULUMI_DEBUG_PROVIDERS", &attach), "")
            .finish()
    };
    lab.write("note.txt", "someone else's");
    let refused = up();
    assert_has(&refused.stdout, &["note.txt already exists"]);
    assert!(refused.status != Some(0) && lab.read("note.txt") == "someone else's");

    std::fs::remove_file(lab.path("note.txt")).unwrap();
    up().succeeds();
    assert!(lab.read("note.txt") == "hunter2" && fs.is_running());
}
