//! What a person sees.

use serde_json::json;

use super::world::*;
use crate::support::*;

#[test]
fn a_plan_is_a_coloured_diff_with_values() {
    let world = World::new(Ecosystem::Terraform);
    world.write(
        "inputs.json",
        r#"{"name": "a", "size": "one\ntwo\nthree", "token": "hunter2", "tags": {"old": "x", "k": "1"}}"#,
    );
    world.create("--input inputs.json");
    world.put("a", json!({"name": "a", "size": "one\n2\nthree", "token": "hunter2", "tags": {"old": "x", "k": "1"}}));
    let words = "diff token=swordfish tags.new=\u{1b}[2J zone=south --unset tags.old --text";
    let expected = r#"Changed since it was last read:
  ~ size:
      - 2: "two"
      + 2: "2"

-/+ replace fake_thing "resource", deleting it first, because zone changed
  ~ id: "a" -> [unknown]
  ~ size:
      - 2: "2"
      + 2: "two"
  + tags.new: "\u001b[2J"
  - tags.old: "x"
  ~ token: [secret] -> [secret]
  + zone: "south"  (forces replacement)
"#;
    assert_eq!(world.run(words).succeeds().stdout, expected);
    assert_has(&world.run(&format!("{words} --show-secrets")).stdout, &[r#"~ token: "hunter2" -> "swordfish""#]);
    let coloured = world.run(&format!("{words} --color always")).stdout;
    assert_has(coloured, &["\u{1b}[31m  - tags.old: \"x\"\u{1b}[0m", "\u{1b}[32m  + tags.new", "\u{1b}[33m  ~ token"]);
}

#[test]
fn outputs_are_shown_without_nulls_or_the_providers_own_data() {
    let lab =
        Lab::with(r#"Create:id=a Create:with={"__meta":"own","none":null,"list":[{"__defaults":[],"a":"1"},true]}"#);
    let ran =
        lab.cli("create fake:index:Thing files[\"__init__.py\"]=one\ntwo --secret key=hunter2 --state r.json --text");
    let expected = r#"id: a
outputs:
  files:
    __init__.py: |
      one
      two
  key: [secret]
  list:
    - a: "1"
    - true
"#;
    assert_eq!(ran.succeeds().stdout, expected);
}

#[test]
fn a_list_of_records_is_a_table() {
    let listed = Lab::new().cli("plugins list --text").succeeds().stdout.clone();
    let cells =
        |line: &str| line.split("  ").map(str::trim).filter(|cell| !cell.is_empty()).collect::<Vec<_>>().join("|");
    assert_eq!(cells(listed.lines().next().unwrap()), "KIND|NAME|VERSION|PATH|REASON");
    assert!(
        listed
            .lines()
            .any(|line| cells(line) == concat!("provisioner|local-exec|", env!("CARGO_PKG_VERSION"), "|-|built in")),
        "{listed}"
    );
}

#[test]
fn a_terminal_gets_text_unless_json_is_asked_for() {
    use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
    use std::io::Read;

    let lab = Lab::new();
    let on_terminal = |words: &str| {
        let controller = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
        grantpt(&controller).and_then(|()| unlockpt(&controller)).unwrap();
        let name = ptsname(&controller, Vec::new()).unwrap().into_string().unwrap();
        let flags = rustix::fs::OFlags::WRONLY | rustix::fs::OFlags::NOCTTY | rustix::fs::OFlags::CLOEXEC;
        let terminal = rustix::fs::open(name, flags, rustix::fs::Mode::empty()).unwrap();
        assert!(lab.command(words).env("TERM", "xterm").stdout(terminal).status().unwrap().success());
        let mut shown = Vec::new();
        // It ends with an error, once the other side is closed.
        let _ = std::fs::File::from(controller).read_to_end(&mut shown);
        String::from_utf8(shown).unwrap()
    };
    lab.cli("create fs:index:File path=note content=one --state r.json").succeeds();
    assert_has(on_terminal("diff content=two --state r.json"), &["\u{1b}[33m  ~ content: \"one\" -> \"two\""]);
    assert_has(on_terminal("diff content=two --state r.json --json"), &["\"action\": \"update\""]);
}
