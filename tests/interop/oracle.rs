//! OpenTofu is the oracle: the same inputs go through it and through us, on the same provider binaries.

use std::collections::BTreeSet;
use std::process::Command;

use provhost::provider::Changes;
use provhost::record::{Record, Replace, Target};
use provhost::{Config, Host, Map, PluginSpec, Value};
use serde_json::{Value as Json, json};

use crate::installed;
use crate::support::*;

const REAL: [&str; 8] = ["random", "local", "tls", "time", "null", "external", "archive", "cloudinit"];

struct Case {
    token: &'static str,
    inputs: Json,
    /// The outputs that differ from one create to the next.
    random: &'static str,
    /// Each is laid over the inputs by itself. The first is then applied.
    edits: Vec<Json>,
}

fn cases(key: &str) -> Vec<Case> {
    let case =
        |token, inputs, random, edits: Json| Case { token, inputs, random, edits: edits.as_array().unwrap().clone() };
    let (day, parts) = ("2020-02-12T06:36:13Z", json!([{"content": "a: 1", "filename": "a.cfg"}, {"content": "echo"}]));
    let source = json!([{"content": "one", "filename": "1.txt"}, {"content": "two", "filename": "2.txt"}]);
    let certificate = json!({"private_key_pem": key, "validity_period_hours": 12, "allowed_uses": ["server_auth"], "subject": [{"common_name": "a"}]});
    let (first, second) = (json!({"item": "a", "code": "code-of-a"}), json!({"item": "b"}));
    let order = json!({
        "name": "first", "weight": 0.1, "tags": ["x", "y"], "password": "hunter2", "extra": {"any": [1, "two"]},
        "lines": [first, second], "gifts": {"for": first}, "rule": [first, second], "address": {"country": "NO", "pin": "1234"},
    });
    let order_edits = json!([
        {"rule": [second, {"item": "c"}], "lines": [second], "password": "longer still"}, {"rule": [second, first], "tags": ["y", "x", "x"]},
        {"lines": [second, first]}, {"gifts": {"to": first}}, {"address": {"country": "SE"}}, {"address": null}, {"password": "another"},
        {"weight": "0.1"}, {"extra": {"any": [1, 2]}}, {"tags": []}, {"rule": []}, {"name": "second"},
    ]);
    let rules = json!([{"port": 80, "sources": ["a", "b"]}, {"port": 443, "protocol": "udp"}]);
    let wall = json!({"name": "Outer", "ratio": 0.1, "password": "hunter2", "rule": rules, "zone": [{"region": "north", "key": "key-of-zone"}]});
    let wall_edits = json!([
        {"rule": [{"port": 80}, {"port": 22}]}, {"rule": [rules[1], {"port": 80, "protocol": "tcp", "sources": ["b", "a"]}]}, {"name": "OUTER"},
        {"labels": {}}, {"labels": {"a": 1}}, {"zone": [{"region": "south"}]}, {"zone": [{"region": "north"}]}, {"zone": []}, {"ratio": 0.2},
    ]);
    vec![
        case(
            "random_pet",
            json!({"length": 3}),
            "id",
            json!([{"length": 2}, {"length": "3"}, {"keepers": {}}, {"keepers": {"a": "b"}}, {"separator": "-"}]),
        ),
        case(
            "random_password",
            json!({"length": 20}),
            "result bcrypt_hash",
            json!([{"length": 9}, {"special": true}, {"special": false}]),
        ),
        case(
            "random_string",
            json!({"length": 8, "upper": false}),
            "id result",
            json!([{"upper": null}, {"min_lower": 0}]),
        ),
        case("random_id", json!({"byte_length": 8}), "id hex dec b64_std b64_url", json!([{"prefix": "p"}])),
        case(
            "random_integer",
            json!({"min": 1, "max": 9_007_199_254_740_993_u64, "seed": "s"}),
            "",
            json!([{"seed": "t"}, {"max": 9_007_199_254_740_992_u64}]),
        ),
        case(
            "random_shuffle",
            json!({"input": ["a", "b", "c"], "seed": "s"}),
            "",
            json!([{"result_count": 2}, {"input": ["b", "a", "c"]}]),
        ),
        case("random_uuid", json!({}), "id result", json!([{"keepers": {"a": 1}}])),
        case("random_bytes", json!({"length": 4}), "hex base64", json!([{"length": 5}])),
        case(
            "local_file",
            json!({"filename": "f.txt", "content": "é"}),
            "",
            json!([{"content": "b"}, {"file_permission": "0777"}, {"file_permission": "0600"}]),
        ),
        case(
            "local_sensitive_file",
            json!({"filename": "s.txt", "content": "hunter3"}),
            "",
            json!([{"filename": "t.txt"}]),
        ),
        case(
            "tls_private_key",
            json!({"algorithm": "ED25519"}),
            "id private_key_openssh private_key_pem private_key_pem_pkcs8 public_key_fingerprint_md5 public_key_fingerprint_sha256 public_key_openssh public_key_pem",
            json!([{"algorithm": "ECDSA"}, {"rsa_bits": 2048}]),
        ),
        case(
            "tls_self_signed_cert",
            certificate,
            "id cert_pem validity_start_time validity_end_time",
            json!([{"early_renewal_hours": 1}, {"dns_names": []}, {"subject": [{"common_name": "b"}]}, {"subject": []}]),
        ),
        case(
            "tls_cert_request",
            json!({"private_key_pem": key, "dns_names": ["a.test"]}),
            "",
            json!([{"dns_names": ["b.test"]}]),
        ),
        case("time_static", json!({"rfc3339": day}), "", json!([{"triggers": {"a": "b"}}, {"rfc3339": null}])),
        case(
            "time_offset",
            json!({"base_rfc3339": day, "offset_days": 1}),
            "",
            json!([{"offset_days": 2}, {"triggers": {"a": "b"}}]),
        ),
        case(
            "time_sleep",
            json!({"create_duration": "1ms"}),
            "id",
            json!([{"create_duration": "2ms"}, {"triggers": {"a": "b"}}]),
        ),
        case(
            "null_resource",
            json!({"triggers": {"a": 1}}),
            "id",
            json!([{"triggers": {"a": 2}}, {"triggers": {"a": "1"}}, {"triggers": null}]),
        ),
        case(
            "archive_file",
            json!({"type": "zip", "output_path": "r.zip", "source": source}),
            "",
            json!([{"output_path": "other.zip"}, {"source": [source[0]]}, {"source": [source[1], source[0]]}]),
        ),
        case(
            "cloudinit_config",
            json!({"gzip": false, "base64_encode": false, "part": parts}),
            "",
            json!([{"part": [parts[1], parts[0]]}, {"boundary": "MIMEBOUNDARY"}]),
        ),
        case("shop_order", order, "", order_edits),
        case("legacy_wall", wall, "", wall_edits),
        case("data.local_file", json!({"filename": "given.txt"}), "", json!([])),
        case("data.local_sensitive_file", json!({"filename": "given.txt"}), "", json!([])),
        case("data.external", json!({"program": ["cat"], "query": {"a": 1, "b": true}}), "", json!([])),
        case("data.archive_file", json!({"type": "zip", "output_path": "d.zip", "source": source}), "", json!([])),
        case("data.cloudinit_config", json!({"part": parts}), "", json!([])),
        case("data.tls_public_key", json!({"private_key_pem": key}), "", json!([])),
        case("data.null_data_source", json!({"inputs": {"a": "b"}}), "random", json!([])),
    ]
}

impl Case {
    fn edited(&self, round: Option<usize>) -> Json {
        let mut inputs = self.inputs.clone();
        let edit = round.and_then(|round| self.edits.get(round)?.as_object());
        edit.into_iter().flatten().for_each(|(key, value)| inputs[key] = value.clone());
        inputs
    }

    fn ours(&self, round: Option<usize>) -> Map {
        Value::from_json(&self.edited(round).to_string()).unwrap().as_map().unwrap().clone()
    }

    #[track_caller]
    fn compare(&self, ours: &Map, state: &Json) {
        let all = state["values"]["root_module"]["resources"].as_array().unwrap();
        let theirs = all.iter().find(|each| each["address"] == format!("{}.it", self.token)).unwrap();
        let (ours, mut marked, mut sensitive) = (Value::from(ours.clone()), BTreeSet::new(), BTreeSet::new());
        secret_paths(&ours, "", &mut marked);
        sensitive_paths(&theirs["sensitive_values"], &theirs["values"], "", &mut sensitive);
        // Its sets cannot hold marks, so it calls a whole set sensitive where we mark the member's attribute.
        let members = theirs["values"]["rule"].as_array();
        if sensitive.remove(".rule") && members.is_some_and(|all| all.iter().any(|each| !each["code"].is_null())) {
            sensitive.insert(".rule.code".into());
        }
        assert_eq!(marked, sensitive, "{}", self.token);
        let [ours, theirs] = [ours.json().show_secrets(true).to_string().parse().unwrap(), theirs["values"].clone()]
            .map(|mut values: Json| {
                self.random.split_whitespace().for_each(|key| values[key] = values[key].is_null().into());
                // The order of a set of blocks means nothing.
                for key in ["rule", "source"] {
                    values
                        .get_mut(key)
                        .and_then(Json::as_array_mut)
                        .into_iter()
                        .for_each(|set| set.sort_by_key(Json::to_string));
                }
                values
            });
        assert_eq!(ours, theirs, "{}", self.token);
    }
}

/// Without list indices.
fn secret_paths(value: &Value, path: &str, found: &mut BTreeSet<String>) {
    match value {
        Value::Secret(_) => drop(found.insert(path.into())),
        Value::Map(map) => map.iter().for_each(|(key, each)| secret_paths(each, &format!("{path}.{key}"), found)),
        Value::List(items) => items.iter().for_each(|each| secret_paths(each, path, found)),
        _ => {}
    }
}

/// We leave a null unmarked.
fn sensitive_paths(marks: &Json, value: &Json, path: &str, found: &mut BTreeSet<String>) {
    match marks {
        Json::Bool(true) if !value.is_null() => drop(found.insert(path.into())),
        Json::Object(map) => {
            map.iter().for_each(|(key, each)| sensitive_paths(each, &value[key], &format!("{path}.{key}"), found))
        }
        Json::Array(items) => {
            items.iter().enumerate().for_each(|(index, each)| sensitive_paths(each, &value[index], path, found))
        }
        _ => {}
    }
}

impl Lab {
    /// The real providers, and our two fixtures, in Terraform's layout.
    pub fn with_terraform_providers() -> Lab {
        let lab = Lab::new();
        lab.link("plugins/registry.terraform.io", installed("terraform/plugins/registry.terraform.io"));
        let null = installed("terraform/plugins/registry.terraform.io/hashicorp/null/3.3.0");
        let platform = std::fs::read_dir(null).unwrap().next().unwrap().unwrap().file_name();
        for file in ["shop", "legacy"].map(|name| (name, format!("terraform-provider-{name}"))) {
            lab.link(
                &format!("plugins/example.com/tests/{}/1.0.0/{}/{}", file.0, platform.display(), file.1),
                installed(&format!("bin/{}", file.1)),
            );
        }
        lab
    }

    pub fn tofu(&self, words: &str) -> Ran {
        // It follows no link inside a plugin folder.
        let words = words.replace("../real", &installed("terraform/plugins").display().to_string());
        let mut command = Command::new(installed("terraform/bin/tofu"));
        command.args(words.split(' ')).current_dir(self.path("tofu")).env_clear().envs(self.environment());
        Running::start(
            command.env("HOME", self.path("")).env("CHECKPOINT_DISABLE", "1").env("TF_CLI_ARGS", "-no-color"),
            "",
        )
        .finish()
    }

    fn write_tofu(&self, cases: &[Case], round: Option<usize>) {
        let mut whole = json!({});
        let sources = REAL.map(|name| (name, "registry.terraform.io/hashicorp")).into_iter();
        for (name, source) in sources.chain(["shop", "legacy"].map(|name| (name, "example.com/tests"))) {
            whole["terraform"]["required_providers"][name]["source"] = format!("{source}/{name}").into();
        }
        for case in cases {
            let (section, name) =
                case.token.strip_prefix("data.").map_or(("resource", case.token), |name| ("data", name));
            whole[section][name]["it"] = case.edited(round);
        }
        self.write("tofu/main.tf.json", whole.to_string());
    }
}

fn a_key(host: &Host) -> String {
    let run = host.begin().unwrap();
    let tls = host.provider(&run, "tf:tls", Config::default()).unwrap();
    let key = tls.create(&run, "tls_private_key", provhost::props! { "algorithm": "ED25519" }).unwrap();
    key.outputs["private_key_pem"].expose().to_string()
}

#[test]
fn outputs_sensitivity_and_every_edits_action_agree() {
    let lab = Lab::with_terraform_providers();
    ["given.txt", "tofu/given.txt"].into_iter().for_each(|path| lab.write(path, "given"));
    let host = lab.host();
    let (cases, run) = (cases(&a_key(&host)), host.begin().unwrap());
    lab.write_tofu(&cases, None);
    for words in ["init -plugin-dir ../plugins -plugin-dir ../real", "apply -auto-approve"] {
        lab.tofu(words).succeeds();
    }
    let (state, mut records) = (lab.tofu("show -json").json(), Vec::new());
    for case in &cases {
        if case.token.starts_with("data.") {
            let provider = host.provider(&run, PluginSpec::for_token(case.token).unwrap(), Config::default()).unwrap();
            case.compare(&provider.invoke(&run, case.token, case.ours(None)).unwrap(), &state);
            continue;
        }
        let path = lab.path(&format!("{}.json", case.token));
        drop(Record::create(&host, &run, &path, Target::of(case.token).unwrap(), case.ours(None)).unwrap());
        let mut record = Record::open(&host, path).unwrap();
        case.compare(&record.resource().unwrap().outputs, &state);
        let [mut created, mut read] = [BTreeSet::new(), BTreeSet::new()];
        secret_paths(&record.resource().unwrap().outputs.clone().into(), "", &mut created);
        assert_eq!(record.refresh(&run).unwrap(), [], "{}", case.token);
        secret_paths(&record.resource().unwrap().outputs.clone().into(), "", &mut read);
        assert_eq!(read, created, "{}", case.token);
        records.push((case, record));
    }

    // One round more than any has edits, so that each is also planned unchanged.
    let mut seen = BTreeSet::new();
    for round in 0..=cases.iter().map(|case| case.edits.len()).max().unwrap() {
        lab.write_tofu(&cases, Some(round));
        lab.tofu("plan -refresh=false -out plan").succeeds();
        let plan = lab.tofu("show -json plan").json();
        for (case, record) in &mut records {
            let diff = record.diff(&run, case.ours(Some(round))).unwrap();
            let ours = match (diff.changes, diff.needs_replacement() && diff.delete_before_replace) {
                (_, true) => json!(["delete", "create"]),
                (Changes::Some, _) => json!(["update"]),
                _ => json!(["no-op"]),
            };
            let theirs = plan["resource_changes"]
                .as_array()
                .unwrap()
                .iter()
                .find(|each| each["address"] == format!("{}.it", case.token));
            assert_eq!(ours, theirs.unwrap()["change"]["actions"], "{} with {:?}", case.token, case.edits.get(round));
            seen.insert(ours.to_string());
        }
    }
    assert_eq!(seen.len(), 3);

    lab.write_tofu(&cases, Some(0));
    lab.tofu("apply -auto-approve").succeeds();
    let state = lab.tofu("show -json").json();
    for (case, mut record) in records {
        record.read(&run).unwrap().unwrap();
        record.update(&run, case.ours(Some(0)), Replace::Allow).unwrap();
        case.compare(&record.resource().unwrap().outputs, &state);
        record.delete(&run).unwrap();
    }
    assert!(!lab.path("f.txt").exists() && !lab.path("s.txt").exists() && !lab.path("t.txt").exists());
}

/// Without what we leave out: empty text, how descriptions are formatted, and why something is deprecated.
fn brief(json: &Json) -> Json {
    let Json::Object(map) = json else {
        return json.as_array().map_or(json.clone(), |items| items.iter().map(brief).collect());
    };
    let kept = map
        .iter()
        .filter(|(key, value)| *value != "" && !matches!(key.as_str(), "description_kind" | "deprecation_message"));
    kept.map(|(key, value)| (key.clone(), brief(value))).collect()
}

#[test]
fn schemas_agree() {
    let lab = Lab::with_terraform_providers();
    lab.write_tofu(&[], None);
    lab.tofu("init -plugin-dir ../plugins -plugin-dir ../real").succeeds();
    let theirs = lab.tofu("providers schema -json").json();
    assert_eq!(theirs["provider_schemas"].as_object().unwrap().len(), 10);
    for (address, theirs) in theirs["provider_schemas"].as_object().unwrap() {
        let ours = lab.cli(&format!("schema tf:{address}")).json();
        for section in ["provider", "resource_schemas", "data_source_schemas", "functions"] {
            assert_eq!(ours[section], brief(&theirs[section]), "{address} {section}");
        }
    }
}
