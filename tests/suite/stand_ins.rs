//! A registered provider that takes the place of a Terraform provider.

use std::sync::Arc;

use provhost::provider::{CreateRequest, DeleteRequest, Provider};
use provhost::record::{Record, Target};
use provhost::testing::{Driver, Scenario};
use provhost::{Config, Context, Host, HostBuilder, Resource, Result, Via, props};

use crate::support::*;

/// A provider that notes each of its mutations.
struct StandIn(Arc<Seen<&'static str>>);

impl Provider for StandIn {
    fn create(&self, _: &Context, request: &CreateRequest) -> Result<Resource> {
        self.0.push("create");
        Ok(Resource::new(&request.urn, "stood-in", request.inputs.clone()))
    }

    fn read(&self, _: &Context, resource: &Resource) -> Result<Option<Resource>> {
        Ok(Some(resource.clone()))
    }

    fn delete(&self, _: &Context, _: &DeleteRequest) -> Result<()> {
        self.0.push("delete");
        Ok(())
    }
}

fn with_stand_in(builder: HostBuilder, name: &str) -> (Host, Arc<Seen<&'static str>>) {
    let calls = Arc::new(Seen::default());
    let shared = calls.clone();
    (builder.provider(name, move || StandIn(shared.clone())).build().unwrap(), calls)
}

/// Installs the fake as `acme/fake` 1.2.3, and returns its directory.
fn install_real(lab: &Lab) -> String {
    let platform = format!("linux_{}", std::env::consts::ARCH.replace("x86_64", "amd64").replace("aarch64", "arm64"));
    let directory = format!("plugins/registry.terraform.io/acme/fake/1.2.3/{platform}");
    let script = format!("export FAKE_CLOUD='{}'\nexec {}", lab.text("cloud"), lab.fake_command(""));
    lab.script(&format!("{directory}/terraform-provider-fake_v1.2.3"), &script);
    lab.text(&directory)
}

#[test]
fn a_stand_in_answers_to_every_name_of_the_real_provider() {
    let lab = Lab::new();
    let directory = install_real(&lab);
    let executable = format!("{directory}/terraform-provider-fake_v1.2.3");
    let running = format!(
        r#"{{"registry.terraform.io/acme/fake": {{"Protocol": "grpc", "Addr": {{"Network": "unix", "String": "{}"}}}}}}"#,
        lab.text("absent.sock")
    );
    for name in ["tf:fake", "tf:acme/fake", "tf:Acme/Fake"] {
        let (host, calls) = with_stand_in(lab.builder().env("TF_REATTACH_PROVIDERS", &running), name);
        let run = host.begin().unwrap();
        for spec in [
            "tf:fake",
            "tf:fake@1.2.3",
            "tf:acme/fake@9",
            "tf:registry.opentofu.org/acme/fake",
            &executable,
            &directory,
        ] {
            let provider = host.provider(&run, spec, Config::default()).unwrap();
            assert_eq!((&provider.info().via, provider.info().pid), (&Via::Registered, None), "{name} as {spec}");
        }
        let record = Record::create(&host, &run, lab.path("r.json"), Target::of("fake_thing").unwrap(), props! {});
        record.unwrap().delete(&run).unwrap();
        run.finish();
        let scenario = Scenario::from_yaml(lab.path("s.yaml"), "steps:\n- create: fake_thing").unwrap();
        let report = Driver::new(&host).test(&scenario).unwrap();
        assert!(report.passed(), "{report}");
        assert_eq!(calls.all(), ["create", "delete", "create", "delete"]);
    }
    assert!(lab.journal().is_empty());
}

#[test]
fn a_stand_in_gets_the_record_of_the_real_provider_and_leaves_its_version_pinned() {
    let lab = Lab::new();
    install_real(&lab);
    lab.cli("create fake_thing name=a --state real.json").succeeds();
    let pinned = lab.stored("real.json")["provider"].clone();
    assert_eq!([&pinned["spec"], &pinned["reported_version"]], ["tf:acme/fake", "1.2.3"]);
    let calls_to_real = lab.journal().len();

    let (host, calls) = with_stand_in(lab.builder(), "tf:fake");
    let run = host.begin().unwrap();
    let mut record = Record::open(&host, lab.path("real.json")).unwrap();
    record.refresh(&run).unwrap();
    assert_eq!(lab.stored("real.json")["provider"], pinned);
    record.delete(&run).unwrap();
    assert_eq!(calls.all(), ["delete"]);
    assert_eq!(lab.journal().len(), calls_to_real);
}

#[test]
fn the_closest_registered_name_wins_and_another_namespace_is_another_provider() {
    let locate = |names: &[&str], spec: &str| {
        let lab = Lab::new();
        let builder =
            names.iter().fold(lab.builder(), |builder, name| builder.provider(*name, || StandIn(Arc::default())));
        builder.build().unwrap().locate(spec).map(|found| found.name)
    };
    let both = ["tf:pets", "tf:acme/pets"];
    assert_eq!(locate(&both, "tf:pets").unwrap(), "pets");
    assert_eq!(locate(&both, "tf:zoo/pets").unwrap(), "pets");
    assert_eq!(locate(&both, "tf:example.com/acme/pets").unwrap(), "acme/pets");
    assert_has(locate(&["tf:acme/pets", "tf:zoo/pets"], "tf:pets").unwrap_err(), &["tf:acme/pets or tf:zoo/pets"]);
    assert_has(locate(&["tf:acme/pets"], "tf:zoo/pets").unwrap_err(), &["not found"]);
    assert_has(locate(&["tf:pets"], "pets").unwrap_err(), &["not found"]);
}

#[test]
fn a_registered_name_that_could_never_match_is_refused() {
    for (name, reason) in [
        ("tf:pets@1.0.0", "leave the version out"),
        ("pets@1", "leave the version out"),
        ("tf:registry.terraform.io/acme/pets", "every registry"),
        ("acme/pets", "a path"),
        ("terraform:pets", "not a plugin name"),
        ("tf:", "not a plugin name"),
        ("", "not a plugin name"),
    ] {
        let refused = Host::builder().provider(name, || StandIn(Arc::default())).build().unwrap_err();
        assert_has(refused, &["cannot be registered as", name, reason]);
    }
}
