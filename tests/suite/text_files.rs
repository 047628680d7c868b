//! Every kind of text file, in each encoding that editors and shells save, and through pipes.

use std::process::Command;

use serde_json::json;

use crate::cli::PROVHOST;
use crate::support::*;

const SCENARIO: &str =
    "steps:\n- invoke: fs:index:stat\n  inputs: {path: '${dir}/café'}\n  expect: {outputs: {name: café}}\n";
const LOG: &str = r#"{"method": "/pulumirpc.ResourceProvider/Invoke", "request": {"tok": "fake:index:echo", "args": {"a": "é"}}, "response": {"return": {"a": "é"}}}"#;

/// The text in UTF-8 with a byte-order mark, and in UTF-16 of either byte order, all with Windows line ends.
fn encodings(text: &str) -> [Vec<u8>; 3] {
    let marked = format!("\u{FEFF}{}", text.replace('\n', "\r\n"));
    let little_endian = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let big_endian = marked.encode_utf16().flat_map(u16::to_be_bytes).collect();
    [marked.into_bytes(), little_endian, big_endian]
}

/// Runs a line of bash, in which `provhost` is the command.
fn bash(lab: &Lab, line: &str) -> Ran {
    let script = format!(r#"provhost() {{ "$0" --plugin-dir plugins "$@"; }}; {line}"#);
    let mut command = Command::new("bash");
    command.args(["-c", &script, PROVHOST]).env_clear().envs(lab.environment()).current_dir(lab.path(""));
    Running::start(&mut command, "").finish()
}

#[test]
fn inputs_are_read_in_any_encoding_from_a_file_a_pipe_or_stdin() {
    let lab = Lab::with("");
    for text in ["a: é😀\n", "{\"a\": \"é😀\"}\n"] {
        for saved in encodings(text) {
            lab.write("in", saved);
            for source in ["in", "<(cat in)", "- < in"] {
                let ran = bash(&lab, &format!("provhost invoke fake:index:echo --input {source}"));
                assert_eq!(ran.json(), json!({"a": "é😀"}), "{source}");
            }
        }
    }
}

#[test]
fn a_scenario_is_read_in_any_encoding_and_a_piped_one_is_relative_to_the_current_folder() {
    let lab = Lab::new();
    lab.write("café", "");
    for saved in encodings(SCENARIO) {
        lab.write("s.yaml", saved);
        for source in ["s.yaml", "<(cat s.yaml)", "/dev/stdin < s.yaml"] {
            assert_has(&bash(&lab, &format!("provhost test {source}")).succeeds().stdout, &["1 passed"]);
        }
    }
}

#[test]
fn a_recording_is_read_in_any_encoding_from_a_file_or_a_pipe() {
    let lab = Lab::with("");
    for saved in encodings(LOG) {
        lab.write("log", saved);
        for source in ["log", "<(cat log)"] {
            assert_has(&bash(&lab, &format!("provhost replay {source}")).succeeds().stdout, &["1 passed"]);
        }
    }
}

#[test]
fn project_files_and_checkpoints_are_read_in_any_encoding() {
    let root = json!({"urn": "urn:pulumi:dev::shop::pulumi:pulumi:Stack::shop-dev", "outputs": {"a": "é"}});
    let checkpoint = json!({"version": 3, "checkpoint": {"latest": {"resources": [root]}}});
    for index in 0..3 {
        let lab = Lab::new();
        lab.write("Pulumi.yaml", &encodings("name: shop\nbackend:\n  url: file://.\n")[index]);
        lab.write("Pulumi.dev.yaml", &encodings("config:\n  a: é\n")[index]);
        lab.write(".pulumi/stacks/dev.json", &encodings(&format!("{checkpoint:#}"))[index]);
        let project = provhost::Project::open(lab.path("")).unwrap();
        assert_eq!(lab.host().stack(&project, None).unwrap().config["shop:a"].as_str(), Some("é"));
        assert_eq!(lab.cli("stack outputs dev").json(), json!({"a": "é"}));
    }
}

#[test]
fn malformed_text_is_refused_with_the_name_of_its_file() {
    let lab = Lab::new();
    let latin_1 = b"a: caf\xE9".as_slice();
    let half_a_unit = b"\xFF\xFEa\0:".as_slice();
    let lone_surrogate = b"\xFF\xFEa\0\x00\xD8".as_slice();
    for bytes in [latin_1, half_a_unit, lone_surrogate] {
        lab.write("given", bytes);
        lab.cli("invoke fs:index:stat --input given").fails(2, &["given: it is not UTF-8"]);
        lab.cli("test given").fails(2, &["given: it is not UTF-8"]);
        lab.cli("replay given").fails(1, &["given: it is not UTF-8"]);
    }
}
