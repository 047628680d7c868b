//! The real `pulumi` command reads the schemas of typed providers, and drives the one in `examples/catalog.rs`.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use serde_json::{Value as Json, json};

use crate::support::*;
use crate::{cli, zoo};

/// Python's SDK, with the packages that a generated SDK needs.
const SDK: &str = "sdk-generated";
const UP: &str = "up --yes --skip-preview";
const PLUGIN: &str = "plugins/pulumi-resource-catalog";

fn install_example(lab: &Lab) {
    lab.link(PLUGIN, Path::new(cli::PROVHOST).with_file_name("examples/catalog"));
    lab.write("root/.keep", "");
}

/// A project with a configured stack, and the SDK that Pulumi generates from the example's schema.
fn project() -> Lab {
    let lab = Lab::project(SDK, "catalog.py");
    install_example(&lab);
    lab.pulumi(&format!("package gen-sdk ./{PLUGIN} --language python")).succeeds();
    lab.link("pulumi_catalog", lab.path("sdk/python/pulumi_catalog"));
    // The SDK looks up its own version in the file that `pip install` would write.
    lab.write("pulumi_catalog-1.0.0.dist-info/METADATA", "Name: pulumi_catalog\nVersion: 1.0.0\n");
    for words in [
        "stack init dev",
        "config set catalog:root root",
        "config set catalog:maxReplicas 10",
        "config set --path catalog:ports.first 8000",
        "config set --path catalog:ports.last 8999",
    ] {
        lab.pulumi(words).succeeds();
    }
    lab
}

fn service(lab: &Lab, id: &str) -> Json {
    lab.read(&format!("root/{id}.json")).parse().unwrap()
}

#[test]
fn pulumi_takes_the_examples_resources_through_their_life() {
    let lab = project();
    assert_has(&lab.pulumi("preview").succeeds().stdout, &["3 to create"]);
    assert!(!lab.path("root/shop").exists());

    lab.pulumi(UP).succeeds();
    let made = json!({
        "team": "shop", "name": "web", "endpoint": {"port": 8080, "health": null}, "replicas": 1,
        "labels": {"home": lab.text("root/shop")}, "apiKey": "hunter2",
    });
    assert_eq!(service(&lab, "shop/web"), made);
    assert_eq!(lab.path("root/shop").metadata().unwrap().permissions().mode() & 0o777, 0o755);
    let exports = json!({"url": "http://web.shop.internal:8080", "key": "[secret]", "names": ["web"]});
    assert_eq!(lab.pulumi("stack output --json").json(), exports);
    assert_lacks(lab.read("backend/.pulumi/stacks/files/dev.json"), "hunter2");
    lab.pulumi("up --yes --refresh --expect-no-changes").succeeds();

    lab.write(
        "root/shop/web.json",
        lab.read("root/shop/web.json").replace("8080", "8081").replace("hunter2", "stolen"),
    );
    assert_has(&lab.pulumi("refresh --yes --skip-preview").succeeds().stdout, &["1 updated"]);
    assert_lacks(lab.read("backend/.pulumi/stacks/files/dev.json"), "stolen");
    assert_has(&lab.pulumi("up --yes").succeeds().stdout, &["1 to update", "1 updated"]);
    assert_eq!(service(&lab, "shop/web"), made);

    // Both limits reach the provider as text.
    assert_has(&lab.pulumi(&format!("{UP} --config replicas=11")).stdout, &["may be at most 10"]);
    assert_has(&lab.pulumi(&format!("{UP} --config replicas=2 --config port=80")).stdout, &["from 8000 to 8999"]);
    assert_has(&lab.pulumi(&format!("{UP} --config port=8080 --config name=api")).succeeds().stdout, &["1 replaced"]);
    assert!(service(&lab, "shop/api")["replicas"] == 2 && !lab.path("root/shop/web.json").exists());

    lab.write("elsewhere/.keep", "");
    assert_has(&lab.pulumi(&format!("{UP} --config catalog:root=elsewhere")).succeeds().stdout, &["2 replaced"]);
    assert!(lab.path("elsewhere/shop/api.json").exists() && !lab.path("root/shop").exists());

    lab.pulumi("destroy --yes --skip-preview").succeeds();
    assert!(!lab.path("elsewhere/shop").exists());
}

#[test]
fn pulumi_imports_a_service_and_writes_its_code() {
    let lab = project();
    let existing = json!({"team": "old", "name": "db", "endpoint": {"port": 8432}, "replicas": 3, "apiKey": "hunter2"});
    lab.write("root/old/db.json", existing.to_string());
    let import = "import --yes --skip-preview --protect=false catalog:index:Service";
    assert_has(&lab.pulumi(&format!("{import} none old/none")).stdout, &["does not exist"]);
    lab.pulumi(&format!("{import} db old/db --out __main__.py")).succeeds();
    assert_has(lab.read("__main__.py"), &["catalog.Service(\"db\"", "replicas=3", "8432"]);
    assert_lacks(lab.read("backend/.pulumi/stacks/files/dev.json"), "hunter2");
    lab.pulumi("up --yes --expect-no-changes").succeeds();
    assert_eq!(service(&lab, "old/db"), existing);
    lab.pulumi("destroy --yes --skip-preview").succeeds();
    assert!(!lab.path("root/old/db.json").exists());
}

#[test]
fn pulumi_accepts_the_schema_of_the_example_and_of_every_form_of_type() {
    let lab = Lab::project(SDK, "catalog.py");
    install_example(&lab);
    let schema = lab.pulumi(&format!("package get-schema ./{PLUGIN}")).json();
    let inputs = &schema["resources"]["catalog:index:Service"]["inputProperties"];
    assert_eq!([&inputs["apiKey"]["secret"], &inputs["name"]["willReplaceOnChanges"]], [true, true]);
    assert_eq!(
        inputs["replicas"],
        json!({"type": "integer", "default": 1, "description": "How many copies of it run."})
    );

    lab.write("zoo.json", zoo::definition().schema());
    let read_back = lab.pulumi("package get-schema ./zoo.json").json();
    assert_eq!(read_back["types"]["zoo:index:Pen"]["properties"]["code"]["secret"], true);
    lab.pulumi("package gen-sdk ./zoo.json --language python").succeeds();
    assert_has(lab.read("sdk/python/pulumi_zoo/echo.py"), &["What it is called."]);
}

#[test]
fn the_example_passes_every_check_of_verify() {
    let lab = Lab::new();
    install_example(&lab);
    lab.write("root/shop/.keep", "");
    let service = "Service team=shop name=web endpoint.port=8080 --secret apiKey=hunter2";
    for (words, skipped) in [
        (format!("{service} --update replicas=2"), 0),
        (format!("{service} --update name=api"), 0),
        ("Team name=lab --update visibility=public".into(), 1),
    ] {
        let ran = lab.cli(&format!("verify catalog:index:{words} --config root=root --config maxReplicas=10"));
        assert_eq!(ran.succeeds().stdout.matches("not applicable").count(), skipped, "{}", ran.stdout);
    }
    assert_eq!(std::fs::read_dir(lab.path("root/shop")).unwrap().count(), 1);
}
