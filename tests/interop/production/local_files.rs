//! `local_file` must only ever touch the file that it made.

use std::fs;
use std::process::Command;

use serde_json::{Value as Json, json};

use super::servers::Server;
use super::tofu::{Tofu, provider_directory};
use crate::cli::PROVHOST;
use crate::support::{Lab, Ran, Running};

const CREATE: &str = "create local_file filename=note.txt content=original";

/// The provider `local` works on the file system, and has no configuration.
pub struct FileSystem;

impl Server for FileSystem {
    fn provider(&self) -> &'static str {
        "local"
    }

    fn config(&self) -> Json {
        json!({})
    }
}

/// Runs `provhost` in a directory of the lab, which is made if need be.
fn cli_in(lab: &Lab, directory: &str, words: &str) -> Ran {
    fs::create_dir_all(lab.path(directory)).unwrap();
    let mut command = Command::new(PROVHOST);
    command.env_clear().envs(lab.environment()).current_dir(lab.path(directory));
    command.arg("--plugin-dir").arg(lab.path("plugins")).args(words.split(' '));
    Running::start(&mut command, "").finish()
}

/// A lab whose top directory has a file that the provider could not tell from the one that it makes.
fn lab_with_lookalike() -> Lab {
    let lab = Lab::with_terraform_providers();
    lab.write("note.txt", "original");
    lab
}

#[test]
fn deleting_an_edited_file_removes_only_the_record() {
    let tofu = Tofu::with_provider(&FileSystem, &provider_directory("terraform", "local"));
    tofu.declare("local_file", &json!({"filename": "note.txt", "content": "original"}));
    tofu.apply().succeeds();
    tofu.lab.write("note.txt", "edited");
    tofu.run("destroy -auto-approve").succeeds();
    assert_eq!(tofu.lab.read("note.txt"), "edited");

    for reads_first in [false, true] {
        let lab = Lab::with_terraform_providers();
        lab.cli(&format!("{CREATE} --state r.json")).succeeds();
        lab.write("note.txt", "edited");
        if reads_first {
            lab.cli("read --state r.json").fails(1, &["gone"]);
        }
        let deleted = lab.cli("delete --state r.json").json();
        assert_eq!(lab.read("note.txt"), "edited");
        assert_eq!(deleted["deleted"], false);
        assert!(!lab.path("r.json").exists());
    }
}

#[test]
fn a_copied_record_acts_on_the_copied_file() {
    let lab = lab_with_lookalike();
    cli_in(&lab, "first", &format!("{CREATE} --state r.json")).succeeds();
    assert!(Command::new("cp").arg("-a").arg(lab.path("first")).arg(lab.path("copy")).status().unwrap().success());

    lab.cli("delete --state copy/r.json").succeeds();
    assert!(!lab.path("copy/note.txt").exists());
    assert_eq!(lab.read("first/note.txt"), "original");
    assert_eq!(lab.read("note.txt"), "original");
}

#[test]
fn a_moved_record_acts_on_the_moved_file() {
    let lab = lab_with_lookalike();
    cli_in(&lab, "first", &format!("{CREATE} --state r.json")).succeeds();
    fs::rename(lab.path("first"), lab.path("moved")).unwrap();

    lab.cli("update content=changed --replace --state moved/r.json").succeeds();
    assert_eq!(lab.read("moved/note.txt"), "changed");
    assert_eq!(lab.read("note.txt"), "original");
    assert!(!lab.path("first").exists());
}

#[test]
fn a_directory_that_is_gone_is_an_error_until_its_new_place_is_given() {
    let lab = lab_with_lookalike();
    cli_in(&lab, "first", &format!("{CREATE} --state ../r.json")).succeeds();
    fs::rename(lab.path("first"), lab.path("moved")).unwrap();

    lab.cli("delete --state r.json").fails(1, &["first", "--working-dir"]);
    assert_eq!(lab.read("moved/note.txt"), "original");
    lab.cli("delete --working-dir moved --state r.json").succeeds();
    assert!(!lab.path("moved/note.txt").exists());
    assert_eq!(lab.read("note.txt"), "original");
}
