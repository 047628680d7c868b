//! The deployment file: what it can say, and how its mistakes are reported.

use provhost::deployment::Deployment;
use provhost::store::MemoryStore;
use provhost::{Value, props};

use crate::support::*;

const FILE: &str = "type: fs:index:File";

#[track_caller]
fn mistake_in(text: &str) -> String {
    let deployment = Deployment::from_yaml("d.yaml", text);
    deployment.and_then(|deployment| deployment.validate(&Lab::new().host())).unwrap_err().to_string()
}

#[test]
fn references_secrets_and_json_are_resolved_in_the_files_directory() {
    let lab = Lab::new();
    lab.write("site/motd", "four");
    lab.write(
        "site/d.yaml",
        r#"
resources:
  z: {type: fs:index:File, inputs: {path: z, content: {fn::secret: "${env.WORD}"}}}
  a:
    type: fs:index:File
    inputs:
      path: a
      content: {fn::toJSON: {word: "${z.outputs.content}", size: "${motd.outputs.size}", text: "$${z.id}"}}
    provisioners:
      - {provision: local-exec, inputs: {command: 'cp "$A" copy', environment: {A: "${self.id}"}}}
data:
  motd: {token: "fs:index:stat", inputs: {path: motd}}
outputs: {json: "${a.outputs.content}", place: "${dir}"}
"#,
    );
    let host = lab.builder().env("WORD", "hunter2").build().unwrap();
    let run = host.begin().unwrap();
    let plan = Deployment::open(lab.path("site/d.yaml")).unwrap().plan(&host, &run, &MemoryStore::new()).unwrap();
    assert!(plan.resources().map(|each| each.name()).eq(["z", "a"]), "a plan keeps the file's order");

    let json = r#"{"size":4,"text":"${z.id}","word":"hunter2"}"#;
    assert_eq!(plan.apply(&run).unwrap().outputs, props! { "json": Value::secret(json), "place": lab.text("site") });
    assert_eq!(lab.read("site/copy"), json);
}

#[test]
fn a_mistake_in_a_resource_has_its_own_line() {
    for (lines, expected) in [
        ("inputs:\n      x: 1\n      y: ['${b.id}']", "line 6: a: ${b.id}: nothing is declared as \"b\""),
        ("inputs:\n      x: {fn::secret: '${env.UNSET}'}", "line 5: a: ${env.UNSET}: that environment variable"),
        ("inputs:\n      x: '${b'", "line 5: a ${ is not closed"),
        ("inputs:\n      x: {fn::toJson: 1}", "line 5: write {fn::toJSON: VALUE}"),
        ("inputs:\n      x: {fn::toJSON: 1, y: 2}", "line 5: write {fn::toJSON: VALUE}"),
        ("inputs: {x: '${a.id}'}", "line 2: a: it depends on itself"),
        ("input: {}", "line 4: there is no key \"input\" here; did you mean \"inputs\"?"),
        ("depends_on:\n      - b", "line 5: a: nothing is declared as \"b\""),
        ("depends_on: b", "line 4: depends_on has to be a list"),
        ("provider: b", "line 4: a: no provider is declared as \"b\""),
        ("options:\n      moved_from: b\n  b: {type: 'fs:index:File'}", "line 5: a: moved_from: b is still declared"),
        ("options:\n      dependencies: [b]", "line 5: there is no key \"dependencies\" here"),
        ("options:\n      protect: true\n      timeouts: {create: 5}", "line 6: timeouts.create"),
        ("options:\n      import: 007x\n      protect: yes", "line 6: protect"),
        ("options:\n      import: 1.10", "line 5: import has to be the resource's id as text"),
        ("options: {create_before_destroy: true, delete_before_replace: true}", "line 4: the options"),
        ("provisioners:\n      - {provision: local-exec, when: later}", "line 5: when has to be create or destroy"),
    ] {
        assert_has(mistake_in(&format!("resources:\n  a:\n    {FILE}\n    {lines}\n")), &["d.yaml: ", expected]);
    }
}

#[test]
fn a_file_of_another_shape_is_refused() {
    for (text, expected) in [
        ("", "a deployment has to be a map"),
        ("version: 2", "only version 1"),
        ("version: '1'", "with no quotes"),
        ("steps: []", "there is no key \"steps\""),
        ("resources: [a]", "resources has to be a map"),
        ("resources: {a: {}}", "a has to be a resource with a type"),
        ("data: {a: {}}", "a has to be data with a token"),
        ("outputs:\n  a: 1\n  b: ${c.id}", "line 3: b: ${c.id}"),
        ("providers:\n  p:\n    config:\n      x: ${c.id}", "line 4: p: ${c.id}"),
        ("providers: {x: {}}\nresources: {a: {type: x_y}, b: {type: 'x:index:Y'}}", "both Pulumi's and Terraform's"),
        ("providers: {v: {plugin: 'tf:valt'}}\nresources: {a: {type: vault_mount}}", "tf:vault would run undeclared"),
        ("providers: {v: {plugin: vault}}\nresources: {a: {type: vault_mount}}", "line 1: v: nothing uses this"),
        ("outputs: {a: ${c.id}}", "line 1 has a ${…} inside braces or brackets; quote it"),
    ] {
        assert_has(mistake_in(text), &[expected]);
    }
    let lab = Lab::new();
    std::fs::File::create(lab.path("large.yaml")).unwrap().set_len((64 << 20) + 1).unwrap();
    assert_has(Deployment::open(lab.path("large.yaml")).unwrap_err(), &["limit of 64 MiB"]);
}

#[test]
fn a_secret_that_only_looks_like_a_reference_is_not_quoted() {
    for value in ["{fn::secret: 'a${hunter2}b'}", "{fn::secret: {key: '${hunter2[}'}}", "{fn::secret:hunter2}"] {
        let error = mistake_in(&format!("version: 1\noutputs:\n  a: {value}"));
        assert_has(&error, &["line 3"]);
        assert_lacks(error, "hunter2");
    }
}

#[test]
fn the_last_of_ten_thousand_resources_has_its_line() {
    let mut text = String::from("resources:\n");
    for index in 0..10_000 {
        text += &format!("  r{index}: {{{FILE}, inputs: {{content: '${{r{}.id}}'}}}}\n", index + 1);
    }
    assert_has(mistake_in(&text), &["line 10001: r9999: ${r10000.id}"]);
}
