//! Finding Terraform's providers. None is started.

use provhost::{Kind, PluginSpec};

use crate::support::*;

fn install(lab: &Lab, folder: &str, address: &str, version: &str) -> String {
    let platform = format!("linux_{}", std::env::consts::ARCH.replace("x86_64", "amd64").replace("aarch64", "arm64"));
    let name = address.rsplit('/').next().unwrap();
    let path = format!("{folder}/{address}/{version}/{platform}/terraform-provider-{name}_v{version}_x5");
    lab.script(&path, "exit 1");
    lab.text(&path)
}

#[test]
fn each_place_is_tried_in_turn_and_the_highest_release_wins() {
    let lab = Lab::new();
    let variables = [("HOME", "me"), ("TF_PLUGIN_CACHE_DIR", "cache"), ("PATH", "bin")];
    let host = variables
        .into_iter()
        .fold(lab.builder(), |builder, (name, path)| builder.env(name, lab.path(path)))
        .build()
        .unwrap();
    let which = |spec: &str| host.locate(spec).map(|found| found.path.unwrap().display().to_string());
    assert_has(
        which("tf:pets").unwrap_err(),
        &["tf:pets (terraform-provider-pets)", ".terraform/providers", "cache", "on PATH"],
    );
    lab.script("bin/terraform-provider-pets_v0.1.0", "exit 1");
    assert_eq!(which("tf:acme/pets").unwrap(), lab.text("bin/terraform-provider-pets_v0.1.0"));
    for folder in
        ["me/.local/share/opentofu/plugins", "me/.terraform.d/plugins", "cache", ".terraform/providers", "plugins"]
    {
        let path = install(&lab, folder, "registry.opentofu.org/acme/pets", "1.0.0");
        assert_eq!(which("tf:pets").unwrap(), path);
    }
    let newer = install(&lab, "plugins", "registry.terraform.io/acme/pets", "1.10.0");
    let early = install(&lab, "plugins", "registry.terraform.io/acme/pets", "2.0.0-beta1");
    assert_eq!([which("tf:pets").unwrap(), which("tf:Acme/pets@2.0.0-beta1").unwrap()], [newer, early]);
    assert_has(which("tf:pets@0.1.0").unwrap(), &["bin/"]);
    assert_has(which("tf:registry.opentofu.org/acme/pets@1.10.0").unwrap_err(), &["it has only 1.0.0"]);
    assert_eq!(host.installed().iter().filter(|found| found.kind == Kind::TerraformProvider).count(), 8);
    assert!(host.locate("pets").is_err());
}

#[test]
fn two_namespaces_with_one_name_are_an_error_that_lists_both() {
    let lab = Lab::new();
    install(&lab, "plugins", "registry.terraform.io/acme/pets", "1.0.0");
    let other = install(&lab, ".terraform/providers", "registry.terraform.io/zoo/pets", "1.0.0");
    lab.cli("create pets_cat --state r.json").fails(1, &["tf:pets could be tf:acme/pets or tf:zoo/pets"]);
    let found = lab.cli("plugins which tf:zoo/pets").json();
    assert_eq!(
        [&found["kind"], &found["name"], &found["path"]],
        ["terraform-provider", "registry.terraform.io/zoo/pets", &other]
    );
    assert_eq!(
        lab.cli("plugins list").json().as_array().unwrap().iter().filter(|each| each["version"] == "1.0.0").count(),
        2
    );
    for path in [other.as_str(), other.rsplit_once('/').unwrap().0] {
        let found = lab.cli(&format!("plugins which {path}")).json();
        assert_eq!([&found["kind"], &found["name"], &found["version"]], ["terraform-provider", "pets", "1.0.0"]);
    }
}

#[test]
fn tokens_and_specs_name_their_providers() {
    let cases = [
        ("random_pet", "tf:random"),
        ("external", "tf:external"),
        ("data.local_file", "tf:local"),
        ("provider::time::parse", "tf:time"),
    ];
    cases.into_iter().for_each(|(token, spec)| assert_eq!(PluginSpec::for_token(token).unwrap().to_string(), spec));
    for bad in ["tf:", "tf:a//b", "tf:a/b/c/d", "tf:a b"] {
        assert!(bad.parse::<PluginSpec>().is_err(), "{bad}");
    }
}

#[test]
fn a_bad_handshake_or_reattach_setting_is_explained() {
    let lab = Lab::new();
    lab.script("plugins/terraform-provider-old", "echo '1|4|unix|/s|netrpc|'; exec sleep 600");
    lab.cli("schema tf:old").fails(1, &["it speaks protocol 4 over netrpc, and has to speak 5 or 6 over grpc"]);
    let at = |network: &str| format!(r#"{{"Protocol":"grpc","Addr":{{"Network":"{network}","String":"nowhere"}}}}"#);
    let cases = [
        ("{".into(), "TF_REATTACH_PROVIDERS is not what a provider prints"),
        (format!(r#"{{"a/old":{0},"b/old":{0}}}"#, at("unix")), "has both a/old and b/old"),
        (format!(r#"{{"old":{}}}"#, at("tcp")), "neither a socket's absolute path nor a loopback port"),
    ];
    for (setting, reason) in cases {
        lab.cli_with(("TF_REATTACH_PROVIDERS", &setting), "schema tf:old").fails(1, &[reason]);
    }
}
