//! Items and input files, as people really write them.

use serde_json::json;

use crate::protocol::{SECRET, SIGNATURE};
use crate::support::*;

fn echo(lab: &Lab, name: &str, text: impl AsRef<[u8]>) -> Ran {
    lab.write(name, text);
    lab.cli(&format!("invoke fake:index:echo --input {name}"))
}

#[test]
fn items_are_text_unless_they_say_json_and_override_the_file() {
    let lab = Lab::with("Configure:accept=secrets");
    let mut command =
        lab.command(r#"invoke fake:index:echo a=1 b:=1.0 c=x=y:=z d:={"e":[null]} f= --secret g:=2 --input -"#);
    let ran = Running::start(&mut command, "a: file\nkept: true").finish();
    assert_eq!(
        ran.json(),
        json!({"a": "1", "b": 1, "c": "x=y:=z", "d": {"e": [null]}, "f": "", "g": "[secret]", "kept": true})
    );
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let lab = Lab::with("Configure:accept=secrets");
    let yaml = "# a comment\n\ncountry: NO\nsize: 10 # another\ntext: |\n  one\n  two\nkey:\n  fn::secret: hunter2\n";
    let wrapped = format!(
        "\n{{\"country\": \"NO\",\n\"size\": 1e1, \"text\": \"one\\ntwo\\n\", \"key\": {{\"{SIGNATURE}\": \"{SECRET}\", \"value\": 1}}}}\n"
    );
    for (name, text) in [("in.yaml", yaml), ("in", yaml), ("in.json", &wrapped), ("in.txt", &wrapped)] {
        for saved in [text.to_owned(), text.replace('\n', "\r\n"), format!("\u{FEFF}{text}"), format!("{text}\n\n")] {
            assert_eq!(
                echo(&lab, name, &saved).json(),
                json!({"country": "NO", "size": 10, "text": "one\ntwo\n", "key": "[secret]"}),
                "{saved:?}"
            );
        }
    }
}

#[test]
fn a_file_that_could_be_misread_is_refused_with_the_cause_and_without_its_values() {
    let lab = Lab::with("");
    let (deep_json, deep_yaml) = (format!("{{\"a\": {}", "[".repeat(100_000)), format!("a: {}", "[".repeat(100_000)));
    let cases: [(&str, &[u8], &str); 18] = [
        ("in.yaml", b"a: !hunter2", "unsupported tag (line 1)"),
        ("in.yaml", b"a: {hunter2, hunter2}", "duplicate"),
        ("in.yaml", b"a: hunter2\nmode: 0644", "line 2 has a number that starts with 0"),
        ("in.yaml", b"a: 123456789012345678901234567890", "would be rounded"),
        ("in.yaml", b"a: hunter2\na: 2", "not YAML"),
        ("in.yaml", b"a: [hunter2\nb: 2", "line"),
        ("in.yaml", b"a: 1\n---\nb: 2", "several YAML documents"),
        ("in.yaml", b"a: hunter2\nb: True", "line 2 has a boolean with capitals"),
        ("in.yaml", b"a: hunter2\nb: 1234e567", "line 2 has a number that is not finite; quote it"),
        ("in.yaml", b"- hunter2", "is not a map"),
        ("in.yaml", b"# nothing\n", "empty"),
        ("in.json", b"\n", "empty"),
        ("in.yaml", b"a:\xC2\xA0hunter2\nb: 2", "line 1 has a no-break space"),
        ("in.yaml", b"a:\n  b:\xC2\xA0hunter2", "line 2 has a no-break space"),
        ("in.yaml", b"a: hunter2 caf\xE9", "UTF-8"),
        ("in", b"{ // note\n\"a\": \"hunter2\"}", "not JSON"),
        ("in.json", deep_json.as_bytes(), "100 levels"),
        ("in.yaml", deep_yaml.as_bytes(), "100 levels"),
    ];
    for (name, text, reason) in cases {
        assert_lacks(&echo(&lab, name, text).fails(2, &[name, reason]).stderr, "hunter2");
    }
    echo(&lab, "in.json", r#"{"a": 1, "a": 2}"#).fails(2, &["\"a\" appears twice"]);
    echo(&lab, "in.json", r#"{"a": 123456789012345678901234567890}"#).fails(1, &["would round"]);
}

#[test]
fn empty_yaml_documents_are_skipped_and_a_key_is_text() {
    let lab = Lab::with("");
    for text in ["007: 1\n---\n", "---\n007: 1\n...\n", "---\n# a heading\n---\n007: 1\n---\n# the end\n"] {
        assert_eq!(echo(&lab, "in.yaml", text).json(), json!({"007": 1}), "{text:?}");
    }
}

#[test]
fn a_mistyped_secret_mark_is_refused_without_its_value() {
    let lab = Lab::with("Configure:accept=secrets");
    let near_misses = [
        "{fn::secret:hunter2}",
        "{fn::secret hunter2}",
        "{Fn::Secret: hunter2}",
        "{fn:secret: hunter2}",
        "{fn::secrets: hunter2}",
        "{fn::secert: hunter2}",
        "{fn::secure: hunter2}",
        "{'fn::secret ': hunter2}",
        "{fn::secret: one,hunter2}",
        "[fn::secret:hunter2]",
        "fn::secret:hunter2",
        "'{fn::secret: hunter2}'",
    ];
    for near_miss in near_misses {
        let ran = echo(&lab, "in.yaml", format!("db:\n  key: {near_miss}"));
        assert_lacks(&ran.fails(2, &["in.yaml: db.key", "mistyped secret mark"]).stderr, "hunter2");
        lab.write("s.yaml", format!("steps:\n- invoke: {ECHO}\n  inputs:\n    key: {near_miss}"));
        assert_lacks(&lab.cli("test s.yaml").fails(2, &["line 4", "mistyped secret mark"]).stderr, "hunter2");
        assert!(provhost::Value::from_yaml(near_miss).unwrap().with_secret_marks().contains_secret());
    }
    for item in [r#"key:={"Fn::Secret":"hunter2"}"#, r#"key={"fn::secret":"hunter2"}"#, "key.fn::secret=hunter2"] {
        assert_lacks(&lab.cli(&format!("invoke {ECHO} {item}")).fails(2, &["mistyped secret mark"]).stderr, "hunter2");
    }
    let unrelated = "{FN_SECRET: a, 'Fn::Select': b, note: use fn::secret, key: {fn::secret: 'fn::secret:c'}}";
    assert_eq!(
        echo(&lab, "in.yaml", unrelated).json(),
        json!({"FN_SECRET": "a", "Fn::Select": "b", "note": "use fn::secret", "key": "[secret]"})
    );
}

#[test]
fn a_file_takes_the_place_of_the_stored_inputs_and_unset_removes_one() {
    let lab = Lab::with("");
    lab.cli(r#"create fake:index:Thing a=1 b=2 db:={"password":{"fn::secret":"old"}} --state r.json"#).succeeds();
    assert_eq!(
        lab.cli("update --unset a --state r.json").json()["outputs"],
        json!({"b": "2", "db": {"password": "[secret]"}})
    );
    lab.cli("update --unset a --state r.json").fails(2, &["no input \"a\""]);
    lab.write("in.yaml", "db: {password: new, user: ada}");
    assert_eq!(
        lab.cli("update --input in.yaml --state r.json").json()["outputs"],
        json!({"db": {"password": "[secret]", "user": "ada"}})
    );
}

#[test]
fn a_list_that_is_given_again_keeps_each_of_its_secrets() {
    let lab = Lab::with("Configure:accept=secrets");
    let (first, second) = (r#"{"fn::secret":"hunter2"}"#, r#"{"fn::secret":"swordfish"}"#);
    lab.cli(&format!(r#"create fake:index:Thing keys:=[{first},{second},"open"] --state r.json"#)).succeeds();
    let ran = lab.cli(&format!(r#"update keys:=[{first},"swordfish","open"] a=1 --state r.json"#));
    assert_eq!(ran.json()["outputs"]["keys"], json!(["[secret]", "[secret]", "open"]));
    assert_eq!(lab.stored("r.json")["inputs"]["keys"][1][SIGNATURE], SECRET);
}

#[test]
fn what_overrides_a_nested_secret_in_a_file_is_secret() {
    let lab = Lab::with("Configure:accept=secrets");
    lab.write("in.yaml", "db: {password: {fn::secret: hunter2}}");
    let ran = lab.cli(r#"invoke fake:index:echo --input in.yaml db:={"password":"swordfish"}"#);
    assert_eq!(ran.json(), json!({"db": {"password": "[secret]"}}));
}

#[test]
fn a_link_passes_an_output_on_with_its_mark_and_a_printed_result_does_not_pass_for_one() {
    let (lab, passphrase) = (Lab::new(), ("PULUMI_CONFIG_PASSPHRASE", "sesame"));
    let first = lab.cli_with(passphrase, "create fs:index:File path=a --secret content=hunter2 --state a.json").json();
    let second = lab.cli_with(passphrase, "create fs:index:File path=b --link content=a.json:content --state b.json");
    assert_eq!((&second.json()["outputs"]["content"], lab.read("b")), (&json!("[secret]"), "hunter2".into()));
    assert_lacks(lab.read("b.json"), "hunter2");
    assert_eq!(lab.cli_with(passphrase, "invoke fs:index:stat --link path=a.json:id").json()["name"], "a");

    let mut piped = lab.command("create fs:index:File path=d --link content=a.json:content --state d.json");
    Running::start(piped.env("PULUMI_CONFIG_PASSPHRASE_FILE", "/dev/stdin"), "sesame").finish().succeeds();
    lab.cli_with(passphrase, "read --state d.json").succeeds();

    lab.cli_with(passphrase, "invoke fs:index:stat --link path=a.json:pth").fails(2, &["it has content, path"]);
    lab.cli("invoke fs:index:stat --link path=a.json").fails(2, &["KEY=RECORD:OUTPUT"]);
    for (outputs, reason) in [(&first["outputs"], "--link"), (&lab.stored("a.json")["outputs"], "encrypted")] {
        lab.write("in.json", json!({"content": outputs["content"]}).to_string());
        lab.cli("create fs:index:File path=c --input in.json --state c.json").fails(2, &[reason]);
    }
}
