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
    use std::io::Read;

    let lab = Lab::new();
    let on_terminal = |words: &str| {
        let (mut controller, terminal) = crate::terminal::open_terminal();
        assert!(lab.command(words).env("TERM", "xterm").stdout(terminal).status().unwrap().success());
        let mut shown = Vec::new();
        // It ends with an error, once the other side is closed.
        let _ = controller.read_to_end(&mut shown);
        String::from_utf8(shown).unwrap()
    };
    lab.cli("create fs:index:File path=note content=one --state r.json").succeeds();
    assert_has(on_terminal("diff content=two --state r.json"), &["\u{1b}[33m  ~ content: \"one\" -> \"two\""]);
    assert_has(on_terminal("diff content=two --state r.json --json"), &["\"action\": \"update\""]);
}

#[test]
fn drift_to_a_new_secret_shows_neither_it_nor_its_hash() {
    let lab = Lab::new();
    lab.cli("create fs:index:File path=note content=placeholder --state r.json").succeeds();
    lab.write("note", "hunter2");
    let drift = lab.cli("update --secret content=hunter2 --state r.json").json()["drift"].clone();
    let shown: Vec<_> = drift.as_array().unwrap().iter().map(|change| change["new"].as_str()).collect();
    assert_eq!(shown, [Some("[secret]"); 3]);
}

#[test]
fn a_plan_hides_an_input_that_only_the_result_shows_to_be_secret() {
    let secret =
        r#"{"token":{"4dabf18193072939515e22adb298388d":"1b47061264138c4ac30d75fd1eb44270","value":"hunter2"}}"#;
    let lab = Lab::with(&format!("Configure:accept=secrets,preview Create:with={secret}"));
    let ran = lab.cli("create fake:index:Thing token=hunter2 --preview");
    assert_eq!(ran.json()["paths"][0]["new"], "[secret]");

    let lab = Lab::with(&format!("Configure:accept=secrets Update:with={secret}"));
    lab.cli("create fake:index:Thing --state r.json").succeeds();
    assert_eq!(lab.cli("update token=hunter2 --state r.json").json()["paths"][0]["new"], "[secret]");
}

#[test]
fn a_plan_shows_the_removal_of_a_false_value() {
    let world = World::new(Ecosystem::Pulumi);
    world.create("name=a size=small public:=false");
    let paths = world.run("diff size=big --unset public").json()["paths"].clone();
    assert_eq!([&paths[0]["path"], &paths[1]["path"]], ["public", "size"]);
}
