//! Runs `provhost verify` on every type in `cases`, and on those in `verify.yaml`. That file lists what it has to find.
//!
//! OpenTofu has to show each of the listed bugs too. The types that are marked `extra` run only with `VERIFY_EXTRA_TYPES=1`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::backends::Backend;
use super::case::Case;
use crate::canary::web_server::WebServer;
use crate::production::servers::{Helm, Kubernetes, Moto, Postgres, Server, Vault};
use crate::production::tofu::{Tofu, provider_directory};
use crate::production::workspace::Workspace;
use crate::support::{Lab, assert_has};

/// An entry of `verify.yaml`. For a type that is in `cases`, it has only the findings.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Entry {
    extra: bool,
    setup: Vec<Json>,
    inputs: Json,
    /// An item for `--update`.
    update: Option<String>,
    import_id: Option<String>,
    /// The checks that have to fail, each with a part of its message.
    bugs: BTreeMap<String, String>,
    /// Likewise, where the provider is not at fault.
    false_alarms: BTreeMap<String, String>,
}

/// The entries of each provider, by type.
type Table = BTreeMap<String, BTreeMap<String, Entry>>;

fn read(name: &str) -> String {
    let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/interop/production/lifecycle");
    std::fs::read_to_string(directory.join(name)).unwrap()
}

fn table() -> Table {
    serde_saphyr::from_str(&read("verify.yaml")).unwrap()
}

/// One provider binary, and the server that it talks to.
struct Subject<'a> {
    server: &'a dyn Server,
    directory: PathBuf,
    write_files: &'a dyn Fn(&Lab),
}

impl Subject<'_> {
    /// Verifies every type, even if one has other findings than it should.
    fn verify_all(&self, entries: &BTreeMap<String, Entry>) {
        let mut surprises = Vec::new();
        // One workspace serves all types, so that the provider's schema is cached.
        let workspace = Workspace::new(self.server);
        (self.write_files)(&workspace.lab);
        for (resource_type, entry) in entries {
            if entry.extra && std::env::var_os("VERIFY_EXTRA_TYPES").is_none() {
                continue;
            }
            let report = self.verify(&workspace, resource_type, entry);
            let expected: BTreeMap<_, _> = entry.bugs.iter().chain(&entry.false_alarms).collect();
            let failed = report.lines().filter_map(|line| line.strip_suffix(" ... FAILED")?.rsplit("::").next());
            let mut failed: Vec<&str> = failed.collect();
            failed.sort_unstable();
            println!("{report}");
            if !failed.iter().eq(expected.keys()) || !report.contains("delete_succeeds ... ok") {
                surprises.push(resource_type);
                continue;
            }
            assert_has(&report, &expected.values().map(|message| message.as_str()).collect::<Vec<_>>());
            for check in entry.bugs.keys() {
                if !self.tofu_shows(check, resource_type, entry) {
                    println!("tofu does not confirm {resource_type}::{check}");
                    surprises.push(resource_type);
                }
            }
        }
        assert!(
            surprises.is_empty(),
            "these types had other findings, or ones that tofu does not confirm: {surprises:?}"
        );
    }

    /// Returns all that the command prints.
    fn verify(&self, workspace: &Workspace<'_>, resource_type: &str, entry: &Entry) -> String {
        workspace.lab.write("inputs.json", entry.inputs.to_string());
        let binary = self.directory.read_dir().unwrap().map(|entry| entry.unwrap().path());
        let binary = binary.filter(|path| path.to_string_lossy().contains("terraform-provider-")).max().unwrap();
        let mut words = format!("verify {resource_type} --input inputs.json --config-file config.json");
        words += &format!(" --provider {}", binary.display());
        for (option, value) in [("--update", &entry.update), ("--import-id", &entry.import_id)] {
            if let Some(value) = value {
                words += &format!(" {option} {value}");
            }
        }
        let ran = workspace.cli(&words);
        ran.stdout + &ran.stderr
    }

    /// Does with OpenTofu what a check does, and returns whether that goes wrong too.
    fn tofu_shows(&self, check: &str, resource_type: &str, entry: &Entry) -> bool {
        let tofu = Tofu::with_provider(self.server, &self.directory);
        (self.write_files)(&tofu.lab);
        tofu.declare(resource_type, &entry.inputs);
        tofu.apply().succeeds();
        let state = tofu.lab.read("terraform.tfstate");
        let has_changes = |options: &str| {
            let ran = tofu.run(&format!("plan {options}-input=false"));
            println!("{}{}", ran.stdout, ran.stderr);
            !ran.stdout.contains("No changes.")
        };
        let is_shown = match check {
            "unchanged_diff_is_empty" => has_changes("-refresh=false "),
            "read_shows_no_drift" => has_changes("-refresh-only "),
            "import_matches" | "import_diff_is_empty" => {
                let attributes =
                    |state: &str| state.parse::<Json>().unwrap()["resources"][0]["instances"][0]["attributes"].take();
                let created = attributes(&state);
                let id = entry.import_id.as_deref().unwrap_or("${id}");
                let id = id.replace("${id}", created["id"].as_str().unwrap_or_default());
                tofu.run(&format!("state rm {resource_type}.it")).succeeds();
                let imported = tofu.run(&format!("import {resource_type}.it {id}"));
                println!("{}{}", imported.stdout, imported.stderr);
                if !imported.stdout.contains("Import successful") {
                    true
                } else if check == "import_diff_is_empty" {
                    has_changes("")
                } else {
                    // The expected message starts with the attribute that differs.
                    let name = entry.bugs[check].split([':', '.', '[']).next().unwrap();
                    attributes(&tofu.lab.read("terraform.tfstate"))[name] != created[name]
                }
            }
            "gone_after_delete" => {
                tofu.run("destroy -auto-approve").succeeds();
                tofu.lab.write("terraform.tfstate", &state);
                let ran = tofu.run("plan");
                println!("{}{}", ran.stdout, ran.stderr);
                return !ran.stdout.contains("will be created");
            }
            other => panic!("there is no way to confirm {other}"),
        };
        tofu.lab.write("terraform.tfstate", &state);
        tofu.run("destroy -auto-approve").succeeds();
        is_shown
    }
}

/// Verifies the types of a provider that has a table in `cases`.
fn verify_on<B: Backend>(backend: &B) {
    let name = backend.provider();
    let mut entries = table().remove(name).unwrap_or_default();
    for case in serde_saphyr::from_str::<Vec<Case<B>>>(&read(&format!("cases/{name}.yaml"))).unwrap() {
        for request in &case.setup {
            backend.send(request, "");
        }
        let entry = entries.entry(case.resource_type).or_default();
        entry.inputs = case.inputs;
        entry.update = Some(case.edit.item);
        entry.import_id = case.import.id;
    }
    for request in entries.values().flat_map(|entry| &entry.setup) {
        backend.send(&serde_json::from_value(request.clone()).unwrap(), "");
    }
    let directory = provider_directory("production-providers", name);
    Subject { server: backend, directory, write_files: &|lab| backend.write_files(lab) }.verify_all(&entries);
}

/// A provider's name and configuration.
struct Configured(&'static str, Json);

impl Server for Configured {
    fn provider(&self) -> &'static str {
        self.0
    }

    fn config(&self) -> Json {
        self.1.clone()
    }
}

#[test]
fn aws() {
    verify_on(&Moto::start());
}

#[test]
fn kubernetes_and_helm() {
    // The shared cluster has objects with the same names, from the tests of the lifecycle.
    let cluster = std::sync::Arc::new(Kubernetes::start());
    verify_on(&*cluster);
    verify_on(&Helm { cluster });
}

#[test]
fn postgresql() {
    verify_on(&Postgres::start());
}

#[test]
fn vault() {
    verify_on(&Vault::start());
}

#[test]
fn restapi() {
    let api = WebServer::start();
    let server = Configured("restapi", json!({"uri": api.url(), "write_returns_object": true}));
    let directory = provider_directory("http-providers", "restapi");
    Subject { server: &server, directory, write_files: &|_| {} }.verify_all(&table()["restapi"]);
    assert_eq!(api.object(), None);
}

#[test]
fn providers_with_no_server() {
    let key =
        Lab::with_terraform_providers().cli("create tls_private_key algorithm=ED25519 --state k --show-secrets").json();
    let mut table = table();
    for entry in table.values_mut().flat_map(BTreeMap::values_mut) {
        if entry.inputs["private_key_pem"] == "KEY" {
            entry.inputs["private_key_pem"] = key["outputs"]["private_key_pem"].clone();
        }
    }
    for name in ["local", "null", "random", "time", "tls"] {
        let directory = provider_directory("terraform", name);
        Subject { server: &Configured(name, json!({})), directory, write_files: &|_| {} }.verify_all(&table[name]);
    }
    for name in ["random", "tls"] {
        let directory = provider_directory("sdkv2", name);
        let entries = &table[&format!("{name}-3.1.0")];
        Subject { server: &Configured(name, json!({})), directory, write_files: &|_| {} }.verify_all(entries);
    }
}

#[test]
fn at_most_one_type_in_twenty_raises_a_false_alarm() {
    let entries: Vec<Entry> = table().into_values().flat_map(BTreeMap::into_values).collect();
    let mut types = entries.iter().filter(|entry| !entry.inputs.is_null()).count();
    for name in ["aws", "helm", "kubernetes", "postgresql", "vault"] {
        types += serde_saphyr::from_str::<Vec<Json>>(&read(&format!("cases/{name}.yaml"))).unwrap().len();
    }
    let false_alarms = entries.iter().filter(|entry| !entry.false_alarms.is_empty()).count();
    assert!(types >= 40 && false_alarms * 20 <= types, "{false_alarms} of {types}");
}
