//! Pulumi's own dynamic providers under our host, and ours under Pulumi.

use std::process::Command;

use provhost::dynamic::{self, Dynamic, Existing, Registry, Settings};
use provhost::provider::{Changes, Diff};
use provhost::record::{Record, write_capture};
use provhost::{Context, Error, Map, Server, Value, props};
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use crate::support::*;
use crate::{SDKS, cli, fixture, installed, python};

/// Takes the captured `first` through its life, from another folder and with no `--plugin-dir`.
fn live(lab: &Lab, folder: &str, search: &str, prefix: &str) {
    lab.write("elsewhere/keep", "");
    let (file, run) = (format!("{folder}first.txt"), |words: &str| {
        let mut command = Command::new(cli::PROVHOST);
        command.args(words.split(' ')).current_dir(lab.path("elsewhere")).env_clear().envs(lab.environment());
        Running::start(command.env("PATH", search), "").finish()
    });
    assert_eq!(run("create --from ../all.json first --preview").json()["id"], "[unknown]");
    assert!(!lab.path(&file).exists());
    let outputs = json!({"__provider": "[secret]", "path": "first.txt", "text": "hello"});
    assert_eq!(
        run("create --from ../all.json first --state r.json").json(),
        json!({"id": "first.txt", "outputs": outputs})
    );
    assert_eq!(lab.read(&file), format!("{prefix}hello"));
    assert!(lab.stored("elsewhere/r.json")["inputs"]["__provider"]["ciphertext"].is_string());
    assert_eq!(run("diff --state r.json").json()["changes"], false);
    assert_eq!(run("diff path=other.txt --state r.json").json()["replaces"], json!(["path"]));
    run("update text=bye --state r.json").succeeds();
    assert_eq!(lab.read(&file), format!("{prefix}bye"));
    lab.write(&file, "edited");
    assert_eq!(run("read --state r.json").json()["outputs"]["text"], "edited");
    run("delete --state r.json").succeeds();
    assert!(!lab.path(&file).exists());
    run("create --from ../all.json second --state r.json").fails(1, &["\"text\" holds an unknown"]);
}

#[test]
fn a_python_dynamic_resource_is_captured_and_goes_through_its_life() {
    // The older SDK has no `configure`.
    for (sdk, prefix) in SDKS.into_iter().zip(["hunter2 ", ""]) {
        let lab = Lab::project(sdk, "jots.py");
        lab.link("venv", installed(sdk));
        std::fs::create_dir(lab.path("app")).unwrap();
        std::fs::rename(lab.path("__main__.py"), lab.path("app/__main__.py")).unwrap();
        lab.write("Pulumi.yaml", "name: files\nmain: app\nruntime: {name: python, options: {virtualenv: venv}}");
        let mut capture = lab.our_command("capture --out all.json --secret-config prefix=hunter2~");
        let entry = |name: &str, text| {
            let inputs = json!({"__provider": "[secret]", "path": format!("{name}.txt"), "text": text});
            json!({"type": "pulumi-python:dynamic:Resource", "name": name, "inputs": inputs})
        };
        let listed = Running::start(capture.env_remove("PULUMI_CONFIG_PASSPHRASE"), "").finish().json();
        assert_eq!(listed, json!([entry("first", "hello"), entry("second", "[unknown]")]), "{sdk}");
        live(&lab, "app/", "/usr/bin:/bin", prefix);
    }
}

#[test]
fn the_host_makes_up_for_pythons_failure_with_an_unknown_provider() {
    let lab = Lab::project(SDKS[0], "jots.py");
    lab.write("Pulumi.dev.yaml", "config: {prefix: x}");
    let host = lab.real_builder().env_remove("PULUMI_CONFIG_PASSPHRASE").build().unwrap();
    let run = host.begin().unwrap();
    let first = lab.query(&host).capture(&host, &run).unwrap().wait().unwrap().captured.remove(0);
    let mut record =
        Record::create(&host, &run, lab.path("r.json"), (&first).try_into().unwrap(), first.inputs).unwrap();
    let news = props! { "__provider": Value::Unknown, "path": "moved.txt", "text": "hello" };
    assert_eq!(record.diff(&run, news).unwrap().replaces, ["path"]);
}

/// No Node runtime can be had, so the test starts the SDK's own entry point as that would.
#[test]
fn a_node_dynamic_resource_is_captured_and_goes_through_its_life() {
    let lab = Lab::new().with_project("");
    lab.link("node_modules", installed("npm/node_modules"));
    lab.write("index.js", include_str!("node/jots.js"));
    lab.write("Pulumi.dev.yaml", "config: {prefix: 'node: '}");
    let (host, search) = (lab.host(), format!("{}:/usr/bin:/bin", installed("node/bin").display()));
    let run = host.begin().unwrap();
    let capture = lab.query(&host).capture(&host, &run).unwrap();
    lab.join(0, &capture);
    let mut node = Command::new(installed("node/bin/node"));
    node.args(["node_modules/@pulumi/pulumi/cmd/run", "--project", "shop", "--stack", "dev", "--dry-run", "--engine"]);
    node.args([host.engine_address(), "--monitor", lab.calls("Run")[0]["monitor"].as_str().unwrap(), "index.js"]);
    Running::start(node.current_dir(lab.path("")).env_clear().envs(lab.environment()), "").finish().succeeds();
    lab.end_program();
    let captured = capture.wait().unwrap().captured;
    assert!(captured[0].inputs["__provider"].is_secret());
    write_capture(&host, lab.path("all.json"), &captured).unwrap();
    live(&lab, "", &search, "node: ");
}

#[test]
fn a_program_is_judged_before_anything_exists() {
    let lab = Lab::project(SDKS[0], "cases.py");
    lab.source("pack/PulumiPolicy.yaml", SDKS[0], "policies.py");
    lab.write("Pulumi.dev.yaml", "config: {case: publish, token: lengthy}");
    let ran = lab.ours("analyze pack --program . --config few=disabled");
    assert_has(
        &ran.fails(1, &["a mandatory violation"]).stdout,
        &["[secret] is over 5 bytes", "on pulumi:providers:fs with 90s in dev"],
    );
    assert!(!lab.path("long.txt").exists());
}

#[test]
fn pulumi_takes_our_examples_resource_through_its_life() {
    let lab = Lab::project(SDKS[0], "links.py");
    lab.link(
        "plugins/pulumi-resource-pulumi-rust",
        std::path::Path::new(cli::PROVHOST).with_file_name("examples/symlinks"),
    );
    let target = |name: &str| std::fs::read_link(lab.path(name)).ok().map(|path| path.display().to_string());
    lab.pulumi("stack init dev").succeeds();
    assert_has(&lab.pulumi("preview").succeeds().stdout, &["2 to create"]);
    assert_eq!(target("current"), None);
    lab.pulumi("up --yes --skip-preview").succeeds();
    assert_eq!(target("current").unwrap(), "v1");
    assert_lacks(lab.read("backend/.pulumi/stacks/files/dev.json"), "symlinks");
    lab.pulumi("up --yes --skip-preview --expect-no-changes").succeeds();

    std::fs::remove_file(lab.path("current")).unwrap();
    lab.link("current", "tampered");
    assert_has(&lab.pulumi("refresh --yes --skip-preview").succeeds().stdout, &["1 updated"]);
    assert_has(&lab.pulumi("up --yes --skip-preview").succeeds().stdout, &["1 updated"]);
    assert_eq!(target("current").unwrap(), "v1");
    assert_has(&lab.pulumi("up --yes --skip-preview --config name=a/b").stdout, &["has to be a file name"]);
    assert_has(&lab.pulumi("up --yes --skip-preview --config name=live").succeeds().stdout, &["1 replaced"]);
    assert!(target("current").is_none() && target("live").is_some());
    lab.pulumi("destroy --yes --skip-preview").succeeds();
    assert_eq!(target("live"), None);
}

/// The twin of the provider in `table.py`.
#[derive(Serialize, Deserialize)]
struct Puppet {
    #[serde(skip)]
    seen: Vec<Option<String>>,
}

fn deed(map: &Map) -> &str {
    map["do"].as_str().unwrap()
}

impl Dynamic for Puppet {
    type Inputs = Map;
    type Outputs = Map;

    fn configure(&mut self, _: &Context, settings: &Settings) -> dynamic::Result<()> {
        self.seen = vec![settings.get("own")?, settings.get("other:key")?];
        Ok(())
    }

    fn check(&self, _: &Context, _: Option<Map>, mut news: Map) -> dynamic::Result<Map> {
        news.insert("filled".into(), true.into());
        if deed(&news) == "refuse" { Err(Error::property("size", "is too big").into()) } else { Ok(news) }
    }

    fn diff(&self, _: &Context, _: Existing<Self>, news: Map) -> dynamic::Result<Diff> {
        let some = crate::with!(Diff::default(); changes: Changes::Some);
        Ok(match deed(&news) {
            "some" => some,
            "none" => crate::with!(some; changes: Changes::None),
            "replace" => crate::with!(some; replaces: vec!["size".into()], delete_before_replace: true),
            "stable" => crate::with!(some; stables: vec!["name".into()]),
            _ => Diff::default(),
        })
    }

    fn create(&self, _: &Context, inputs: Map) -> dynamic::Result<(String, Map)> {
        let mut outputs = props! { "seen": self.seen.clone(), "length": deed(&inputs).len() };
        outputs.extend((deed(&inputs) == "null").then(|| ("nothing".into(), Value::Null)));
        if deed(&inputs) == "fail" { Err("no room".into()) } else { Ok(("id-1".into(), outputs)) }
    }

    fn update(&self, _: &Context, old: Existing<Self>, news: Map) -> dynamic::Result<Map> {
        Ok(props! { "was": deed(&old.outputs()?), "is": deed(&news) })
    }

    fn read(&self, _: &Context, old: Existing<Self>) -> dynamic::Result<Option<Map>> {
        Ok((deed(&old.outputs()?) != "gone").then(|| props! { "found": true }))
    }

    fn delete(&self, _: &Context, old: Existing<Self>) -> dynamic::Result<()> {
        if deed(&old.outputs()?) == "fail" { Err("in use".into()) } else { Ok(()) }
    }
}

#[test]
fn our_server_answers_a_table_of_requests_as_pythons_does_except_where_that_is_at_fault() {
    let ours = Server::start(Registry::new().register::<Puppet>("puppet").provider(), None).unwrap();
    let mut theirs = Command::new(python(SDKS[0]));
    let theirs = ByHand::start(theirs.args(["-u", "-m", "pulumi.dynamic"]).env("PULUMI_PROJECT", "shop"));
    let [mut ours, mut theirs] = [(ours.port(), "rust"), (theirs.port, "python")].map(|(port, language)| {
        let mut command = Command::new(python(SDKS[0]));
        command.arg(fixture("table.py")).args([&port.to_string(), language]).env_clear();
        let Json::Object(answers) = Running::start(&mut command, "").finish().json() else { panic!("no table") };
        answers
    });

    let made =
        |own: &str| json!({"id": "id-1", "properties": {"__provider": "CODE", "length": 4.0, "seen": [own, "theirs"]}});
    let (mut with_null, unknown) = (made("mine"), "04da6b54-80e4-46f7-96ec-b56ff0331ba9");
    with_null["properties"]["nothing"] = Json::Null;
    // `docs/dynamic-providers.md` has this list.
    let faults = [
        (
            "check, provider unknown",
            json!({"inputs": {"__provider": unknown, "do": "fill", "filled": true}}),
            json!("UNKNOWN"),
        ),
        ("diff, provider unknown", json!({"changes": "DIFF_SOME"}), json!("UNKNOWN")),
        ("diff stable", json!({"changes": "DIFF_SOME", "stables": ["name"]}), json!({"changes": "DIFF_SOME"})),
        ("create preview", json!({"properties": {"__provider": "CODE", "do": "make"}}), made("mine")),
        ("create, provider secret", made("mine"), json!("UNKNOWN")),
        ("create, null output", with_null, made("mine")),
        ("read gone", json!({}), json!("UNKNOWN")),
        ("create, configured again", made("newer"), made("mine")),
    ];
    for (name, right, wrong) in faults {
        assert_eq!((ours.remove(name), theirs.remove(name)), (Some(right), Some(wrong)), "{name}");
    }
    assert_eq!((ours.len(), &ours["create"], &ours["check config"]), (20, &made("mine"), &json!("UNIMPLEMENTED")));
    ours.iter().for_each(|(name, answer)| assert_eq!(answer, &theirs[name], "{name}"));
}
