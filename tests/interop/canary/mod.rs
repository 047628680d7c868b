//! Gives the command distinct secrets, and then looks for them in all that it prints and every file that it leaves.

mod commands;
mod deployment;
mod servers;
pub mod web_server;

use std::fs;
use std::path::Path;
use std::process::Command;

use base64::Engine;
use base64::prelude::{BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE_NO_PAD};

use crate::support::{Lab, Ran, Running};

/// What has secrets by right: the test's own input, the providers' side of things, and Pulumi's files.
const NOT_OURS: [&str; 8] = ["given", "plugins", "journal", "cloud", "made", "backend", "home", "config.json"];

/// A secret that cannot turn up by chance. Its first part reads the same however the rest is escaped.
fn canary(name: &str) -> String {
    format!("{name}Canary7Qx2\"&'/{name}Tail9Zk4")
}

struct Watch<'a> {
    lab: &'a Lab,
    /// Each form of each secret, with that secret.
    forms: Vec<(String, String)>,
}

impl<'a> Watch<'a> {
    fn new(lab: &'a Lab, secrets: impl IntoIterator<Item = String>) -> Watch<'a> {
        let forms =
            secrets.into_iter().flat_map(|secret| forms(&secret).into_iter().map(move |form| (form, secret.clone())));
        Watch { lab, forms: forms.collect() }
    }

    /// Runs a command with all of its logging on, and searches.
    #[track_caller]
    fn run(&self, command: &mut Command) -> Ran {
        let ran = Running::start(command.env("RUST_LOG", "trace"), "").finish();
        self.search_after(&ran);
        ran
    }

    #[track_caller]
    fn search_after(&self, ran: &Ran) {
        let mut texts = vec![("stdout".into(), ran.stdout.clone()), ("stderr".into(), ran.stderr.clone())];
        let mut forms = self.forms.clone();
        for entry in fs::read_dir(self.lab.path("")).unwrap().flatten() {
            if !NOT_OURS.iter().any(|name| entry.file_name() == *name) {
                read_files(&entry.path(), &mut texts, &mut forms);
            }
        }
        for (place, text) in &texts {
            for (form, secret) in &forms {
                let line = text.lines().find(|line| line.contains(form));
                assert!(line.is_none(), "{place} has {form}, of {secret}:\n{}\n\n{}", line.unwrap(), ran.stderr);
            }
        }
    }
}

/// A key file is not searched. Its key is one more thing to look for.
fn read_files(path: &Path, texts: &mut Vec<(String, String)>, secrets: &mut Vec<(String, String)>) {
    if path.is_symlink() {
        return;
    }
    for entry in fs::read_dir(path).into_iter().flatten().flatten() {
        read_files(&entry.path(), texts, secrets);
    }
    let contents = if path.is_file() { fs::read(path).unwrap() } else { Vec::new() };
    let text = String::from_utf8_lossy(&contents);
    if path.ends_with(".provhost/key") {
        secrets.extend(forms(text.trim()).into_iter().map(|form| (form, "the key file".into())));
    } else {
        texts.push((path.display().to_string(), format!("{}\n{text}", path.display())));
    }
}

/// The parts of a secret that no escaping changes: as they are, in hex, and in base64 at each offset.
fn forms(secret: &str) -> Vec<String> {
    let mut forms = Vec::new();
    for part in secret.split(['"', '&', '\'', '/']).filter(|part| !part.is_empty()) {
        let hex: String = part.bytes().map(|byte| format!("{byte:02x}")).collect();
        forms.extend([part.into(), hex.to_uppercase(), hex]);
        for skipped in 0..3 {
            let whole_groups = &part[skipped..][..(part.len() - skipped) / 3 * 3];
            forms.extend([BASE64_STANDARD_NO_PAD.encode(whole_groups), BASE64_URL_SAFE_NO_PAD.encode(whole_groups)]);
        }
    }
    forms
}

#[test]
fn the_search_finds_a_secret_that_is_let_out_on_purpose() {
    let lab = Lab::with("");
    let secret = canary("input");
    let watch = Watch::new(&lab, [secret.clone()]);
    let finds = |ran: Ran| std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| watch.search_after(&ran))).is_err();
    assert!(!finds(lab.cli(&format!("create fake:index:Thing --secret key={secret} --state r.json"))));
    assert!(finds(lab.cli("show --show-secrets --state r.json")));
    for before in ["", "a", "ab"] {
        let encoded = BASE64_STANDARD_NO_PAD.encode(format!("{before}{secret}"));
        assert!(finds(lab.cli(&format!("invoke fake:index:echo plain={encoded}"))));
    }
    assert!(finds(lab.cli("read --no-encryption --state r.json")));
}
