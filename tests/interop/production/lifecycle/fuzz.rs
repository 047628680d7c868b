//! Runs `provhost fuzz` on every type in `cases`, and on those of the providers that need no server.
//!
//! OpenTofu has to show whatever is found, so that a false alarm fails the test. `FUZZ_CASES` raises the number of cases.

use provhost::value::PropertyPath;
use provhost::{Map, Value};
use serde_json::{Value as Json, json};

use super::backends::Backend;
use super::case::Case;
use crate::installed;
use crate::production::servers::{Helm, Kubernetes, Moto, Postgres, Server, Vault};
use crate::production::tofu::{Tofu, provider_directory};
use crate::production::workspace::Workspace;
use crate::support::{Lab, assert_has};

const DEFAULT_CASES: &str = "16";

/// A provider that needs no server and no configuration.
struct Serverless(&'static str);

impl Server for Serverless {
    fn provider(&self) -> &'static str {
        self.0
    }

    fn config(&self) -> Json {
        json!({})
    }
}

struct Subject<'a> {
    server: &'a dyn Server,
    /// The installation that has the provider.
    installation: &'static str,
    workspace: Workspace<'a>,
    write_files: &'a dyn Fn(&Lab),
}

impl<'a> Subject<'a> {
    fn new(server: &'a dyn Server, installation: &'static str, write_files: &'a dyn Fn(&Lab)) -> Subject<'a> {
        let workspace = Workspace::new(server);
        workspace.lab.link("more-plugins", installed("terraform/plugins"));
        write_files(&workspace.lab);
        Subject { server, installation, workspace, write_files }
    }

    /// Returns the report. Every secret here is made up, by the test or by `fuzz`, so they are shown for OpenTofu.
    fn fuzz(&self, resource_type: &str, example: &Json, options: &str) -> Json {
        self.workspace.lab.write("inputs.json", example.to_string());
        let files = "--input inputs.json --config-file config.json --plugin-dir more-plugins";
        let ran = self.workspace.cli(&format!("fuzz {resource_type} {files} --seed 1 --show-secrets {options}"));
        let report: Json = ran.stdout.parse().unwrap_or_else(|_| panic!("{ran:#?}"));
        println!("{resource_type}: {} of {} cases are valid", report["valid"], report["cases"]);
        assert_eq!(report["first_refusal"], Json::Null, "{report:#}");
        assert_eq!(report["leftovers"], json!([]), "{report:#}");
        report
    }

    /// Plans cases, and has OpenTofu confirm the finding, if there is one. Returns the check that it fails.
    fn plan(&self, resource_type: &str, example: &Json, options: &str) -> Option<String> {
        let report = self.fuzz(resource_type, example, options);
        let check = report["finding"]["check"].as_str()?;
        println!("{}", report["finding"]["scenario"].as_str().unwrap());
        let symptom = match check {
            "does_not_crash" => "Plugin did not respond",
            "handles_null_and_unknown" => "Value Conversion Error",
            "plan_keeps_to_inputs" => "Error: Provider produced",
            _ => panic!("there is no way to confirm this: {report:#}"),
        };
        assert_has(self.tofu_output(resource_type, &report["finding"]), &[symptom]);
        Some(check.to_owned())
    }

    /// Applies a finding's inputs with OpenTofu. Each unknown one comes from a resource that does not exist yet.
    fn tofu_output(&self, resource_type: &str, finding: &Json) -> String {
        let mut inputs: Map = serde_json::from_value(finding["inputs"].clone()).unwrap();
        let mut resources = json!({});
        for (index, path) in finding["unknown"].as_array().unwrap().iter().enumerate() {
            let path: PropertyPath = path.as_str().unwrap().parse().unwrap();
            resources["terraform_data"][format!("late{index}")] = json!({"input": path.get(&inputs)});
            path.set(&mut inputs, Value::from(format!("${{terraform_data.late{index}.output}}"))).unwrap();
        }
        resources[resource_type] = json!({"it": inputs});
        let provider = self.server.provider();
        let tofu = Tofu::with_provider(self.server, &provider_directory(self.installation, provider));
        (self.write_files)(&tofu.lab);
        let configuration = json!({"provider": {provider: self.server.config()}, "resource": resources});
        tofu.lab.write("main.tf.json", configuration.to_string());
        tofu.apply().stderr
    }
}

fn case_count() -> String {
    format!("--cases {}", std::env::var("FUZZ_CASES").unwrap_or(DEFAULT_CASES.into()))
}

/// Plans cases for each type in a table. Those in `created` are also created, and have to be gone afterwards.
fn check<B: Backend>(backend: &B, table: &str, created: &[&str]) {
    let write_files = |lab: &Lab| backend.write_files(lab);
    let subject = Subject::new(backend, "production-providers", &write_files);
    for case in serde_saphyr::from_str::<Vec<Case<B>>>(table).unwrap() {
        for request in &case.setup {
            backend.send(request, "");
        }
        subject.plan(&case.resource_type, &case.inputs, &case_count());
        if created.contains(&case.resource_type.as_str()) {
            let report = subject.fuzz(&case.resource_type, &case.inputs, "--allow-mutations --cases 4");
            assert!(report["created"].as_u64() > Some(0), "{report:#}");
            assert_eq!(backend.fetch(&case.object, ""), None);
        }
    }
}

#[test]
fn aws() {
    check(&Moto::start(), include_str!("cases/aws.yaml"), &[]);
}

#[test]
fn helm_and_kubernetes() {
    // A plan looks at the cluster, so other tests' objects would change the answers.
    let cluster = std::sync::Arc::new(Kubernetes::start());
    check(&*cluster, include_str!("cases/kubernetes.yaml"), &["kubernetes_config_map_v1"]);
    check(&Helm { cluster }, include_str!("cases/helm.yaml"), &[]);
}

#[test]
fn postgresql() {
    check(&Postgres::start(), include_str!("cases/postgresql.yaml"), &["postgresql_database"]);
}

#[test]
fn vault() {
    check(&Vault::start(), include_str!("cases/vault.yaml"), &["vault_identity_oidc_scope"]);
}

#[test]
fn providers_that_need_no_server() {
    let examples = [
        ("local_file", json!({"filename": "note.txt", "content": "one"})),
        ("null_resource", json!({})),
        ("random_id", json!({"byte_length": 4})),
        ("random_integer", json!({"min": 1, "max": 9})),
        ("random_password", json!({"length": 16})),
        ("random_shuffle", json!({"input": ["a", "b"]})),
        ("time_offset", json!({"offset_days": 1})),
        ("time_rotating", json!({"rotation_days": 1})),
        ("tls_private_key", json!({"algorithm": "ECDSA"})),
    ];
    for (resource_type, example) in examples {
        let server = Serverless(resource_type.split('_').next().unwrap());
        Subject::new(&server, "terraform", &|_| {}).plan(resource_type, &example, &case_count());
    }
}

/// The provider takes an unknown validity for none, and so promises that the certificate is due for renewal.
#[test]
fn a_real_bug_in_tls_is_found_and_tofu_has_it_too() {
    let subject = Subject::new(&Serverless("tls"), "terraform", &|_| {});
    let check = subject.plan("tls_self_signed_cert", &json!({"validity_period_hours": 12}), "--cases 1000");
    assert_eq!(check.as_deref(), Some("plan_keeps_to_inputs"));
}
