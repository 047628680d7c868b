//! Every command, succeeding and failing, with plugins and a program that show whatever they are given.

use std::collections::BTreeSet;
use std::process::Command;

use serde_json::json;

use super::{Watch, canary};
use crate::SDKS;
use crate::support::*;

const INPUTS: &str = "--input given/inputs.json";
const CONFIG: &str = "--config-file given/config.json";

struct Tour<'a> {
    watch: Watch<'a>,
    /// Each command that was run, and whether it succeeded.
    visited: BTreeSet<(String, bool)>,
}

impl Tour<'_> {
    fn command(&self, words: &str) -> Command {
        let mut command = self.watch.lab.our_command(&format!("{words} -v --trace --record calls.jsonl"));
        command.env("PULUMI_CONFIG_PASSPHRASE", canary("passphrase")).env("PROVHOST_KEY", canary("encryptionKey"));
        command
    }

    #[track_caller]
    fn run(&mut self, words: &str) -> Ran {
        let ran = self.watch.run(&mut self.command(words));
        let depth = if words.starts_with("plugins") || words.starts_with("stack") { 2 } else { 1 };
        self.visited.insert((Vec::from_iter(words.split(' ').take(depth)).join(" "), ran.status == Some(0)));
        ran
    }

    #[track_caller]
    fn succeeds(&mut self, words: &str) {
        self.run(words).succeeds();
    }

    /// The failure has to be one that quotes a secret.
    #[track_caller]
    fn fails_quoting(&mut self, words: &str) {
        let ran = self.run(words);
        assert_eq!(ran.status, Some(1), "{ran:#?}");
        assert_has(format!("{}{}", ran.stdout, ran.stderr), &["[secret]"]);
    }

    #[track_caller]
    fn fails(&mut self, words: &str) {
        let ran = self.run(words);
        assert!(matches!(ran.status, Some(1 | 2)), "{ran:#?}");
    }
}

/// Both fakes, which print their environment and their secrets at every stage, and fail at the stage `failing`.
fn install_fakes(lab: &Lab, failing: &str) {
    install_fakes_with(lab, failing, "");
}

/// The Pulumi fake also follows these words.
fn install_fakes_with(lab: &Lab, failing: &str, words: &str) {
    for (name, is_pulumis) in [("pulumi-resource-fake", true), ("terraform-provider-fake", false)] {
        let mut script = if is_pulumis { format!("{words} ") } else { String::new() };
        for stage in ["CheckConfig", "Configure", "Check", "Diff", "Create", "Read", "Update", "Delete", "Invoke"] {
            for property in ["token", "password"] {
                script += &format!("{stage}:err-json=${property} ");
                if is_pulumis {
                    script += &format!("{stage}:log=${property} ");
                }
            }
        }
        if !failing.is_empty() {
            script += &format!("{failing}:fail=3 {failing}:message=$token");
        }
        let start = format!("export FAKE_CLOUD='{}'\nexec {}", lab.text("cloud"), lab.fake_command(&script));
        lab.script(&format!("plugins/{name}"), &format!("env >&2\nenv | base64 -w0 >&2\necho >&2\n{start}"));
    }
}

fn resources(tour: &mut Tour<'_>, token: &str) {
    let lab = tour.watch.lab;
    let create = format!("create {token} {INPUTS} {CONFIG}");
    let import = format!("import {token} a {INPUTS} {CONFIG} --state imported.json");
    install_fakes(lab, "Create");
    tour.fails_quoting(&format!("{create} --state r.json"));
    let _ = std::fs::remove_file(lab.path("r.json"));
    install_fakes(lab, "");
    tour.succeeds(&format!("{create} --preview --text"));
    tour.succeeds(&format!("{create} --state r.json"));

    install_fakes(lab, "Read");
    tour.fails_quoting("read --state r.json");
    tour.fails_quoting("diff --state r.json");
    tour.fails(&import);
    install_fakes(lab, "Update");
    let change = format!("--secret token={} --state r.json", canary("changed"));
    tour.fails_quoting(&format!("update {change}"));
    install_fakes(lab, "Delete");
    tour.fails_quoting("delete --state r.json");

    install_fakes(lab, "");
    for words in ["show", "show --text", "read", "read --text"] {
        tour.succeeds(&format!("{words} --state r.json"));
    }
    tour.succeeds(&import);
    for words in ["diff", "diff --text", "update --preview", "update --text"] {
        tour.succeeds(&format!("{words} {change}"));
    }
    tour.succeeds("forget --state imported.json");
    tour.succeeds("delete --state r.json");
    tour.fails("show --state given/inputs.json");
    tour.fails("forget --state given/inputs.json");
}

fn deployments(tour: &mut Tour<'_>, token: &str) {
    let lab = tour.watch.lab;
    let declare = |secret: &str| {
        let step = json!({"provision": "local-exec", "inputs": {"command": "env", "environment": {"T": "${self.outputs.token}"}}});
        let file = json!({
            "providers": {"fake": {"config": lab.stored("given/config.json")}},
            "resources": {
                "first": {"type": token, "inputs": {"name": "first", "token": {"fn::secret": secret}}, "provisioners": [step]},
                "second": {"type": token, "inputs": {"name": "second", "token": {"fn::toJSON": ["${first.outputs.token}"]}}},
            },
            "outputs": {"text": "is ${second.outputs.token}"},
        });
        lab.write("given/deployment.json", file.to_string());
    };
    let database = format!("{}.db", token.replace(':', "-"));
    let state = format!("--state {database}");
    let plan = format!("plan given/deployment.json {state}");
    let apply = format!("apply given/deployment.json --yes {state}");
    declare(&format!("${{{}}}", canary("input")));
    tour.fails(&plan);
    declare(&canary("input"));
    install_fakes(lab, "Check");
    tour.fails_quoting(&plan);

    // A kill leaves the database's side files, which hold the pending create.
    for name in ["pulumi-resource-fake", "terraform-provider-fake"] {
        lab.install_at(&format!("plugins/{name}"), "Create:say Create:hang");
    }
    let running = Running::start(&mut tour.command(&apply), "");
    running.heard("in Create");
    running.signal(rustix::process::Signal::KILL);
    let ran = running.finish();
    assert_has(String::from_utf8_lossy(&std::fs::read(lab.path(&format!("{database}-wal"))).unwrap()), &["pending"]);
    tour.watch.search_after(&ran);
    install_fakes(lab, "");
    tour.fails(&apply);
    tour.succeeds(&format!("show first {state}"));
    tour.succeeds(&format!("forget first --pending {state}"));
    tour.succeeds(&apply);

    declare(&canary("changed"));
    install_fakes(lab, "Update");
    tour.fails_quoting(&apply);
    install_fakes(lab, "");
    for format in ["--json", "--text"] {
        for words in [&plan, &format!("show {state}"), &format!("show second {state}")] {
            tour.succeeds(&format!("{words} {format}"));
        }
    }
    tour.succeeds(&format!("{apply} --text"));
    install_fakes(lab, "Delete");
    tour.fails_quoting(&format!("destroy --yes {state}"));
    install_fakes(lab, "");
    tour.succeeds(&format!("destroy given/deployment.json --yes --text {state}"));
}

/// Terraform's state has its secrets in the plain.
fn adoption(tour: &mut Tour<'_>) {
    let lab = tour.watch.lab;
    install_fakes(lab, "");
    tour.succeeds(&format!("create fake_thing {INPUTS} name=adopted --state first.json"));
    let attributes =
        lab.cli_with(("PROVHOST_KEY", &canary("encryptionKey")), "show --show-secrets --state first.json").json();
    let instances = json!([{"attributes": attributes["outputs"]}]);
    let resource = json!({"mode": "managed", "type": "fake_thing", "name": "it", "provider": "provider.fake", "instances": instances});
    lab.write("given/terraform.tfstate", json!({"version": 4, "resources": [resource]}).to_string());

    let adopt = "import --from-tfstate given/terraform.tfstate fake_thing.it --state adopted.json";
    install_fakes(lab, "Upgrade");
    tour.fails_quoting(adopt);
    install_fakes(lab, "");
    tour.succeeds(adopt);
}

fn calls_and_tests(tour: &mut Tour<'_>) {
    let lab = tour.watch.lab;
    let echo = format!("{ECHO} {INPUTS} {CONFIG}");
    let verify = format!("verify {THING} {INPUTS} {CONFIG} --update size=big --junit verify.xml");
    let steps = json!([
        {"create": THING, "as": "it", "inputs": {"name": "tested", "token": {"fn::secret": canary("input")}}},
        {"provision": "local-exec", "inputs": {"command": "env; echo $T | base64 -w0", "environment": {"T": "${it.outputs.token}"}}},
        {"read": "it", "expect": {"outputs": {"token": {"fn::secret": canary("input")}}}},
        {"plan": THING, "inputs": {"name": "planned", "token": "${it.outputs.token}"}, "repeat": true},
        {"verify": THING, "inputs": {"name": "verified", "token": "${it.outputs.token}"}},
    ]);
    let config: serde_json::Value = lab.stored("given/config.json");
    lab.write("given/scenario.json", json!({"providers": {"fake": {"config": config}}, "steps": steps}).to_string());
    let wrong = json!([steps[0], {"provision": "local-exec", "inputs": {"command": "env"}, "expect": {"output": "x"}}]);
    lab.write("given/wrong.json", json!({"steps": wrong}).to_string());

    tour.succeeds(&format!("invoke {echo}"));
    tour.succeeds(&format!("bench {echo} --calls 2 --starts 1"));
    tour.succeeds(&format!("info fake {CONFIG}"));
    tour.succeeds(&verify);
    tour.succeeds("test given/scenario.json --junit test.xml");
    let kept = json!({"create": THING, "inputs": {"name": "kept", "token": {"fn::secret": canary("input")}}});
    lab.write("given/kept.json", json!({"steps": [kept]}).to_string());
    tour.succeeds("test given/kept.json --keep");
    tour.fails("test given/wrong.json --junit wrong.xml");
    // A log that the user chose to write in the plain. Only its marks tell a replay what is secret.
    install_fakes_with(lab, "", "Handshake:accept=secrets");
    lab.cli(&format!("invoke {echo} --record given/calls.jsonl --show-secrets")).succeeds();
    tour.succeeds("replay given/calls.jsonl --junit replay.xml");

    install_fakes_with(lab, "Invoke", "Handshake:accept=secrets");
    tour.fails_quoting(&format!("invoke {echo}"));
    tour.fails_quoting(&format!("bench {echo} --calls 2 --starts 1"));
    tour.fails_quoting("replay given/calls.jsonl --junit replay.xml");
    // This leaves the records of what could not be deleted.
    install_fakes(lab, "Delete");
    tour.fails_quoting(&verify);
    tour.fails_quoting("test given/scenario.json --junit test.xml");
    install_fakes(lab, "Configure");
    tour.fails_quoting(&format!("info fake {CONFIG}"));

    let environment = json!({"T": {"fn::secret": canary("input")}});
    let command = r#"env; printf %s "$T" | od -An -tx1 | tr -d ' \n'; echo; echo "x$T" | base64; exit $STATUS"#;
    lab.write("given/step.json", json!({"command": command, "environment": environment}).to_string());
    tour.succeeds("provision local-exec --input given/step.json environment.STATUS=0");
    tour.fails_quoting("provision local-exec --input given/step.json environment.STATUS=1");
}

fn upgrades_and_benchmarks(tour: &mut Tour<'_>, token: &str, provider: &str) {
    let lab = tour.watch.lab;
    let resource = format!("{token} {INPUTS} {CONFIG}");
    let file_name = if provider == "fake" { "pulumi-resource-fake" } else { "terraform-provider-fake" };
    let compat = format!("compat {provider} given/new/{file_name} --state upgraded.json --junit compat.xml");
    let install_new = |script: &str| {
        let start = format!("export FAKE_CLOUD='{}'\nexec {}", lab.text("cloud"), lab.fake_command(script));
        lab.script(&format!("given/new/{file_name}"), &start);
    };
    let bench = format!("bench {resource} name=benched --operation lifecycle --calls 2 --starts 1");

    install_fakes(lab, "");
    tour.succeeds(&format!("create {resource} name=upgraded --state upgraded.json"));
    install_new("");
    tour.succeeds(&compat);
    for script in ["Read:fail=3 Read:message=$token", r#"Read:with={"token":"other"} Check:with={"token":"other"}"#] {
        install_new(script);
        for format in ["--json", "--text"] {
            tour.fails_quoting(&format!("{compat} {format}"));
        }
        tour.fails(&format!("{compat} --markdown"));
    }
    tour.succeeds("delete --state upgraded.json");
    tour.succeeds(&format!("{bench} --csv"));
    // This leaves the record of what could not be deleted.
    install_fakes(lab, "Delete");
    tour.fails_quoting(&bench);
    std::fs::remove_file(lab.path("cloud/home/benched")).unwrap();
}

fn projects(tour: &mut Tour<'_>) {
    let lab = tour.watch.lab;
    let set_token = format!("config set --secret token {}", canary("stack"));
    for words in ["stack init dev", &set_token, "config set declare yes", "up --yes --skip-preview"] {
        let mut command = lab.pulumi_command(words);
        Running::start(command.env("PULUMI_CONFIG_PASSPHRASE", canary("passphrase")), "").finish().succeeds();
    }
    std::fs::remove_file(lab.path("made/note.txt")).unwrap();
    lab.source("given/pack/PulumiPolicy.yaml", SDKS[0], "policies.py");

    tour.succeeds("query --config declare=");
    tour.succeeds(&format!("query --config declare= --secret-config token={}", canary("changed")));
    tour.fails_quoting("query --config fail=yes");
    tour.fails_quoting("query");
    tour.succeeds("capture --out capture.json");
    tour.fails_quoting("capture --config fail=yes");
    tour.succeeds("create --from capture.json note --state note.json");
    tour.fails_quoting("create --from capture.json other --state other.json");
    for subject in ["--program .", "--stack dev", "--state note.json"] {
        tour.fails_quoting(&format!("analyze given/pack --config few=disabled {subject}"));
    }
    tour.succeeds("analyze given/pack --config few=disabled --program . --config all=advisory");
    for words in ["stack list", "stack outputs dev", "stack resources dev", "plugins required"] {
        tour.succeeds(words);
    }
    for words in ["stack list extra", "stack outputs absent", "stack resources absent", "plugins required /"] {
        tour.fails(words);
    }
}

/// The commands that only some Terraform providers serve.
fn lists_actions_and_moves(tour: &mut Tour<'_>) {
    let lab = tour.watch.lab;
    crate::hotel::install(lab, "");
    lab.write("cloud/hotel/journal", "");
    let config = format!("--config directory=cloud/hotel --secret-config token={}", canary("config"));
    // A room is a file, so its name can have only the first part of a canary.
    let secret = canary("input").split('"').next().unwrap().to_owned();
    tour.succeeds(&format!("create hotel_room --secret name={secret} guest=ada {config} --state room.json"));
    tour.succeeds(&format!("list hotel_room --secret prefix={secret} {config}"));
    tour.fails_quoting(&format!("list hotel_room --secret prefix=bad{secret} {config}"));
    tour.succeeds(&format!("action hotel_ring --secret room={secret} {config}"));
    tour.fails_quoting(&format!("action hotel_ring --secret room={secret} outcome=fail {config}"));
    tour.succeeds(&format!("invoke ephemeral.hotel_key --secret room={secret} {config}"));
    tour.succeeds("move hotel_suite --state room.json");
    tour.fails("move hotel_room --state room.json");
    tour.succeeds("show --state room.json");
}

/// The fake crashes on any inputs, so the scenario has to stand for the user's secrets.
fn fuzzing(tour: &mut Tour<'_>) {
    let lab = tour.watch.lab;
    let fuzz = format!("fuzz {THING} {INPUTS} {CONFIG} --cases 8 --seed 1 --hold token --junit fuzz.xml");
    install_fakes(lab, "");
    tour.succeeds(&fuzz);
    tour.succeeds(&format!("{fuzz} --text"));
    install_fakes_with(lab, "Check", "");
    tour.fails_quoting(&fuzz);
    install_fakes_with(lab, "", "Check:err-json=$token Check:exit=3");
    for format in ["--json", "--text"] {
        tour.fails_quoting(&format!("{fuzz} {format} --out found.yaml"));
    }
    assert_has(lab.read("found.yaml"), &["${env.FUZZ_INPUT_TOKEN}", "${env.FUZZ_CONFIG_TOKEN}"]);
    install_fakes(lab, "");
}

/// These take no secret, but have the keys in their environment.
fn the_rest(tour: &mut Tour<'_>) {
    for words in ["plugins list", "plugins which fake", "schema fs", "completions bash"] {
        tour.succeeds(words);
    }
    for words in ["plugins list extra", "plugins which absent", "schema absent", "completions absent", "serve absent"] {
        tour.fails(words);
    }
    for words in ["types fs", "describe fs:index:File", "describe tf:fake --skeleton"] {
        tour.succeeds(words);
    }
    for words in ["types absent", "describe fs:index:Absent"] {
        tour.fails(words);
    }
    // `installing` follows tokens to a server. The first of these finds its provider installed, and the second is refused
    // before any request.
    tour.watch.lab.script("home/plugins/resource-kept-v1.0.0/pulumi-resource-kept", "");
    let port = UnusedPort::new();
    let server = format!("--server https://me:{}@127.0.0.1:{}", canary("input"), port.port);
    tour.succeeds(&format!("install kept {server}"));
    tour.fails(&format!("install absent {server}"));
    // The command starts itself with `serve fs` for this.
    tour.succeeds(&format!(
        "create fs:index:File path=made/served --secret content={} --state fs.json",
        canary("input")
    ));
    tour.visited.insert(("serve".into(), true));
}

/// What the help lists under its headings for commands.
fn commands(lab: &Lab, parent: &str) -> Vec<String> {
    let help = lab.cli(format!("{parent} --help").trim()).succeeds().stdout.clone();
    let is_of_commands = |part: &&str| part.lines().next().is_some_and(|heading| heading.ends_with("ommands:"));
    let lines = help.split("\n\n").filter(is_of_commands).flat_map(str::lines);
    let names = lines.filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    let mut all = Vec::new();
    for name in names.filter(|name| !matches!(*name, "" | "help")) {
        let command = format!("{parent} {name}").trim().to_owned();
        let below = commands(lab, &command);
        all.extend(if below.is_empty() { vec![command] } else { below });
    }
    all
}

#[test]
fn no_command_shows_or_leaves_a_secret() {
    let lab = Lab::project(SDKS[0], "careless.py");
    lab.write("made/keep", "");
    lab.write("given/inputs.json", json!({"name": "a", "token": {"fn::secret": canary("input")}}).to_string());
    lab.write("given/config.json", json!({"token": {"fn::secret": canary("config")}}).to_string());
    let secrets = ["input", "changed", "config", "stack", "passphrase", "encryptionKey"].map(canary);
    let mut tour = Tour { watch: Watch::new(&lab, secrets), visited: BTreeSet::new() };

    resources(&mut tour, THING);
    resources(&mut tour, "fake_thing");
    deployments(&mut tour, THING);
    deployments(&mut tour, "fake_thing");
    adoption(&mut tour);
    calls_and_tests(&mut tour);
    upgrades_and_benchmarks(&mut tour, THING, "fake");
    upgrades_and_benchmarks(&mut tour, "fake_thing", "tf:fake");
    fuzzing(&mut tour);
    projects(&mut tour);
    lists_actions_and_moves(&mut tour);
    the_rest(&mut tour);

    let all = commands(&lab, "").into_iter().flat_map(|command| [(command.clone(), true), (command, false)]);
    assert_eq!(tour.visited, all.collect(), "each command has to be in this test, succeeding and failing");
}
