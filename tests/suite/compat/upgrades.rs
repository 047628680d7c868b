//! Taking the resources of records and scenarios from one version of a provider through another.

use rustix::process::Signal;
use serde_json::{Value as Json, json};

use crate::support::*;

/// Each has a fake see another value than the record has: Terraform's in its Read, and Pulumi's in its Check.
const OTHER_SIZE: &str = r#"Read:with={"size":"big"} Check:with={"size":"big"}"#;
const OTHER_ZONE: &str = r#"Read:with={"zone":"west"} Check:with={"zone":"west"}"#;

/// Two versions of one of the fakes, on one cloud. The old one is installed, and the new one is in `new/`.
struct Pair {
    lab: Lab,
    token: &'static str,
    provider: &'static str,
    file_name: &'static str,
}

impl Pair {
    fn pulumi() -> Pair {
        Pair { lab: Lab::new(), token: THING, provider: "fake", file_name: "pulumi-resource-fake" }.with("", "")
    }

    fn terraform() -> Pair {
        Pair { lab: Lab::new(), token: "fake_thing", provider: "tf:fake", file_name: "terraform-provider-fake" }
            .with("", "")
    }

    fn both() -> [Pair; 2] {
        [Pair::pulumi(), Pair::terraform()]
    }

    fn with(self, old_script: &str, new_script: &str) -> Pair {
        for (directory, script) in [("plugins", old_script), ("new", new_script)] {
            let start = format!("FAKE_CLOUD='{}' exec {}", self.lab.text("cloud"), self.lab.fake_command(script));
            self.lab.script(&format!("{directory}/{}", self.file_name), &start);
        }
        self
    }

    /// Creates the resource `a`, whose record is `r.json`.
    fn created(self, more_words: &str) -> Pair {
        let words = format!("create {} name=a size=small zone=east --state r.json {more_words}", self.token);
        self.lab.cli(words.trim()).succeeds();
        self
    }

    fn words(&self, more_words: &str) -> String {
        format!("compat {} new/{} {more_words}", self.provider, self.file_name)
    }

    /// Runs `compat`, and returns a line for each finding about a resource.
    #[track_caller]
    fn findings(&self, more_words: &str) -> Vec<String> {
        let ran = self.lab.cli(&self.words(more_words));
        let result: Json = ran.stdout.parse().unwrap_or_else(|_| panic!("{ran:#?}"));
        let mut lines = Vec::new();
        for list in ["breaking", "unchecked", "other"] {
            for finding in result[list].as_array().unwrap() {
                let text = |key: &str| finding[key].as_str().unwrap();
                lines.push(
                    format!("{list} {} {}: {}", text("resource"), text("path"), text("reason")).replace(" :", ":"),
                );
            }
        }
        let passes = lines.iter().all(|line| line.starts_with("other"));
        assert_eq!(ran.status, Some(i32::from(!passes)), "{ran:#?}");
        lines
    }

    fn write_scenario(&self, steps: Json) {
        self.lab.write("s.yaml", json!({"steps": steps}).to_string());
    }

    fn cloud_is_empty(&self) -> bool {
        self.lab.path("cloud/home").read_dir().unwrap().next().is_none()
    }
}

#[test]
fn what_the_new_version_does_to_a_record_is_reported_and_nothing_is_changed() {
    for mut pair in Pair::both() {
        pair = pair.created("");
        let before = (pair.lab.read("r.json"), pair.lab.read("cloud/home/a"));
        assert_eq!(pair.lab.cli(&pair.words("--state r.json")).json()["resources"], json!(["r.json"]));
        for (script, expected) in [
            ("Read:fail=3 Read:message=oops", "breaking r.json: the new version fails: Read on fake failed: oops"),
            ("Diff:fail=3 Diff:message=oops", "failed: oops"),
            ("Read:exit=3", "breaking r.json: the new version fails: Read on fake failed because the plugin"),
            (OTHER_SIZE, "r.json size: the resource is updated, from "),
            (OTHER_ZONE, "r.json zone: the resource is replaced, from "),
        ] {
            pair = pair.with("", script);
            let findings = pair.findings("--state r.json");
            assert_eq!(findings.len(), 1, "{findings:?}");
            assert_has(&findings[0], &["breaking", expected]);
        }
        assert_eq!((pair.lab.read("r.json"), pair.lab.read("cloud/home/a")), before);
        assert_eq!((pair.lab.calls("Create").len(), pair.lab.calls("Update").len()), (1, 0));
    }
}

#[test]
fn a_failed_upgrade_a_rewritten_output_and_a_lost_resource_break() {
    let pair = Pair::terraform().created("").with("", "Upgrade:fail=3 Upgrade:message=unreadable");
    assert_has(&pair.findings("--state r.json")[0], &["breaking", "unreadable"]);
    let pair = pair.with("", r#"Read:with={"id":"b"}"#);
    assert_eq!(pair.findings("--state r.json"), [r#"breaking r.json id: the stored value goes from "a" to "b""#]);

    let pair = Pair::pulumi().created("").with("", "Read:gone");
    assert_has(&pair.findings("--state r.json")[0], &["breaking", "the new version does not find the resource"]);
}

#[test]
fn what_the_old_version_shows_too_does_not_count_against_the_new_one() {
    for pair in Pair::both() {
        let pair = pair.created("");
        pair.lab.write("cloud/home/a", r#"{"name": "a", "size": "drifted", "zone": "east"}"#);
        assert_eq!(
            pair.findings("--state r.json"),
            ["other r.json: the plan is to update it, as it is with the old version"]
        );

        let pair = pair.with("", OTHER_ZONE);
        assert_has(&pair.findings("--state r.json")[0], &["breaking r.json zone: the resource is replaced"]);

        let pair = pair.with("Read:fail=14 Read:message=down", "Read:fail=14 Read:message=down");
        assert_has(&pair.findings("--state r.json")[0], &["unchecked r.json: the old version fails too", "down"]);

        let pair = pair.with("", "");
        std::fs::remove_file(pair.lab.path("cloud/home/a")).unwrap();
        assert_eq!(pair.findings("--state r.json"), ["unchecked r.json: the old version does not find the resource"]);
    }
}

#[test]
fn a_records_options_count_and_its_lock_is_not_needed() {
    let pair = Pair::terraform().created("--ignore-changes size").with("", OTHER_SIZE);
    let host = pair.lab.host();
    let _open = provhost::record::Record::open(&host, pair.lab.path("r.json")).unwrap();
    let findings = pair.findings("--state r.json");
    assert_eq!(findings, [r#"breaking r.json size: the stored value goes from "small" to "big""#]);
    assert_has(&pair.findings("--state r.json --ignore fake_thing#size")[0], &["other r.json size: ignored: "]);
}

#[test]
fn a_pulumi_provider_may_replace_everything_for_a_new_version() {
    let old = "GetPluginInfo:version=1.0.0";
    let pair = Pair::pulumi().with(old, "GetPluginInfo:version=2.0.0").created("");
    assert!(pair.findings("--state r.json").is_empty());
    let pair = pair.with(old, "GetPluginInfo:version=2.0.0 DiffConfig:replace=version");
    assert_has(&pair.findings("--state r.json")[0], &["breaking", "a change of its version replaces all"]);
}

#[test]
fn a_deployments_resources_of_this_provider_are_checked() {
    let pair = Pair::terraform().with("", OTHER_SIZE);
    let resources = json!({
        "small": {"type": "fake_thing", "inputs": {"size": "small"}},
        "big": {"type": "fake_thing", "inputs": {"size": "big"}},
        "note": {"type": "fs:index:File", "inputs": {"path": "note", "content": ""}},
    });
    pair.lab.write("d.yaml", json!({"resources": resources}).to_string());
    pair.lab.cli("apply d.yaml --yes --state d.db").succeeds();
    let before = std::fs::read(pair.lab.path("d.db")).unwrap();
    let findings = pair.findings("--state d.db");
    assert_eq!(findings, [r#"breaking d.db::small size: the resource is updated, from "big" to "small""#]);
    assert_eq!(std::fs::read(pair.lab.path("d.db")).unwrap(), before);

    pair.lab.cli("create fs:index:File path=other content=x --state f.json").succeeds();
    assert_eq!(pair.findings("--state f.json"), ["unchecked f.json: it has no resource of the provider fake"]);
}

#[test]
fn a_scenarios_resource_is_checked_in_each_state_and_deleted() {
    for pair in Pair::both() {
        let pair = pair.with("", OTHER_SIZE);
        pair.write_scenario(json!([
            {"create": pair.token, "as": "it", "inputs": {"name": "a", "size": "small"}},
            {"update": "it", "inputs": {"size": "medium"}},
            {"delete": "it"},
            {"create": pair.token, "inputs": {"name": "b", "size": "big"}},
        ]));
        let findings = pair.findings("s.yaml");
        assert_eq!(findings.len(), 2, "{findings:?}");
        for (finding, size) in findings.iter().zip(["small", "medium"]) {
            assert_has(finding, &["breaking s::it size: the resource is updated", size]);
        }
        assert!(pair.cloud_is_empty());
    }
}

#[test]
fn a_scenario_that_shows_nothing_does_not_pass() {
    let pair = Pair::pulumi();
    pair.write_scenario(json!([{"invoke": ECHO}]));
    assert_eq!(pair.findings("s.yaml"), ["unchecked s: it creates no resource with the provider fake"]);

    let pair = pair.with("Delete:fail=3", "");
    pair.write_scenario(json!([{"create": THING, "inputs": {"name": "a"}}]));
    let ran = pair.lab.cli(&pair.words("s.yaml"));
    ran.fails(1, &["a resource may be left; its record is "]);
    assert_has(&ran.stdout, &["failed with the old version"]);
}

#[test]
fn a_signal_ends_a_new_version_that_hangs_and_the_scenario_is_cleaned_up() {
    for pair in Pair::both() {
        let pair = pair.with("", "Read:say Read:await-cancels=1 Read:fail=1");
        pair.write_scenario(json!([{"create": pair.token, "inputs": {"name": "a"}}]));
        let running = pair.lab.spawn(&pair.words("s.yaml -v"));
        running.heard("in Read");
        running.signal(Signal::INT);
        let ran = running.finish();
        ran.fails(130, &[]);
        let result: Json = ran.stdout.parse().unwrap();
        assert_eq!((&result["breaking"], &result["unchecked"][0]["reason"]), (&json!([]), &json!("interrupted")));
        assert!(pair.cloud_is_empty());
        assert!(pair.lab.journal().iter().all(|call| !is_alive(call["pid"].as_u64().unwrap() as u32)));
    }
}
