//! Installing, finding, exploring and calling plugins.

use std::fs::File;
use std::io::{self, Read};

use provhost::install::Installer;
use provhost::{Config, Host, Map, ProviderHandle, Result, Run, props};
use serde_json::json;
use zip::write::SimpleFileOptions;

use crate::Case;
use crate::common::installed;
use crate::echo::{self, ECHO, THING};
use crate::workspace::{Workspace, read_inputs};

pub fn cases() -> Vec<Case> {
    [finding(), exploring(), calling(), terraform_calls()].into_iter().flatten().collect()
}

fn finding() -> Vec<Case> {
    vec![
        Case {
            name: "install from a mirror",
            unit: "MB",
            smallest: 2,
            prepare: write_mirror,
            command: "install tf:acme/widget",
            library: |host, run| Installer::new(host).install(run, &"tf:acme/widget".parse()?).map(drop),
            peer: Some("tofu init"),
        },
        Case {
            name: "plugins list",
            unit: "plugins",
            smallest: 100,
            prepare: write_plugins,
            command: "plugins list",
            library: |host, _| {
                assert!(host.installed().len() > 100);
                Ok(())
            },
            peer: Some("pulumi plugin ls"),
        },
        Case {
            name: "plugins which",
            unit: "plugins",
            smallest: 100,
            prepare: write_plugins,
            command: "plugins which p7",
            library: |host, _| host.locate("p7").map(drop),
            peer: None,
        },
    ]
}

fn exploring() -> Vec<Case> {
    let with_types = |name, command, library, peer| Case {
        name,
        unit: "types",
        smallest: 50,
        prepare: |workspace, size| workspace.write("plugins.json", echo::schema(size, 0)),
        command,
        library,
        peer,
    };
    vec![
        with_types("info", "info echo", |host, run| host.load(run, "echo").map(drop), None),
        with_types(
            "schema",
            "schema echo",
            |host, run| host.schema(run, "echo")?.to_json().map(drop),
            Some("pulumi package get-schema ./plugins/pulumi-resource-echo"),
        ),
        with_types(
            "types",
            "types echo",
            |host, run| {
                assert!(host.schema(run, "echo")?.resource_types().count() > 50);
                Ok(())
            },
            None,
        ),
        Case {
            name: "describe",
            unit: "inputs",
            smallest: 300,
            prepare: |workspace, size| workspace.write("plugins.json", echo::schema(0, size)),
            command: "describe echo:index:Thing --text",
            library: |host, run| host.schema(run, "echo")?.resource(THING).map(drop),
            peer: None,
        },
    ]
}

fn calling() -> Vec<Case> {
    vec![
        Case {
            name: "invoke a served function",
            unit: "rules",
            smallest: 300,
            prepare: |workspace, size| workspace.write("inputs.json", echo::rules(size, 0)),
            command: "invoke echo:index:echo --input inputs.json",
            library: |host, run| invoke(host, run, "echo", ECHO),
            peer: None,
        },
        Case {
            name: "invoke a data source",
            unit: "blocks",
            smallest: 10,
            prepare: |workspace, size| {
                let parts = Vec::from_iter((0..size).map(|number| json!({"content": format!("echo {number}")})));
                workspace.write("inputs.json", json!({"part": parts}));
                workspace.write_terraform("cloudinit", json!({"data": {"cloudinit_config": {"it": {"part": parts}}}}));
            },
            command: "invoke cloudinit_config --input inputs.json",
            library: |host, run| invoke(host, run, "tf:cloudinit", "cloudinit_config"),
            peer: Some("tofu plan"),
        },
        Case {
            name: "provision",
            unit: "lines",
            smallest: 3000,
            prepare: |workspace, size| {
                let step = json!({"command": format!("seq {size}")});
                workspace.write("inputs.json", &step);
                let resource = json!({"null_resource": {"it": {"provisioner": [{"local-exec": step}]}}});
                workspace.write_terraform("null", json!({"resource": resource}));
            },
            command: "provision local-exec --input inputs.json",
            library: |host, run| {
                host.provisioner(run, "local-exec")?.apply(run, read_inputs("inputs.json"), |_| Ok(()))
            },
            peer: Some("tofu apply -auto-approve"),
        },
    ]
}

fn terraform_calls() -> Vec<Case> {
    let with_long_input = |name, command, library| Case {
        name,
        unit: "KB",
        smallest: 10,
        prepare: |workspace, size| workspace.write("inputs.json", json!({"room": "x".repeat(size * 1000)})),
        command,
        library,
        peer: None,
    };
    vec![
        Case {
            name: "list",
            unit: "resources",
            smallest: 100,
            prepare: |workspace, size| (0..size).for_each(|number| workspace.write(&format!("r{number}.room"), "ada")),
            command: "list hotel_room --config directory=.",
            library: |host, run| hotel(host, run)?.list(run, "hotel_room", Map::new()).map(drop),
            peer: None,
        },
        with_long_input("action", "action hotel_ring --input inputs.json --config directory=.", |host, run| {
            hotel(host, run)?.run_action(run, "hotel_ring", read_inputs("inputs.json"))
        }),
        with_long_input(
            "invoke an ephemeral resource",
            "invoke ephemeral.hotel_key --input inputs.json --config directory=.",
            |host, run| hotel(host, run)?.open_ephemeral(run, "hotel_key", read_inputs("inputs.json"))?.close(),
        ),
    ]
}

fn hotel(host: &Host, run: &Run) -> Result<ProviderHandle> {
    host.provider(run, "tf:hotel", props! { "directory": "." })
}

fn invoke(host: &Host, run: &Run, provider: &str, token: &str) -> Result<()> {
    host.provider(run, provider, Config::default())?.invoke(run, token, read_inputs("inputs.json")).map(drop)
}

/// Writes ten versions of each plugin.
fn write_plugins(workspace: &Workspace, count: usize) {
    for number in 0..count {
        let name = format!("p{}", number / 10);
        let path = format!(".pulumi/plugins/resource-{name}-v1.{}.0/pulumi-resource-{name}", number % 10);
        workspace.link(&path, "/bin/true".as_ref());
    }
}

/// Writes a mirror with one package, whose executable is the start of a real provider's. Nothing else is a source.
fn write_mirror(workspace: &Workspace, megabytes: usize) {
    let host = Host::builder().plugin_dir(installed("production-providers/plugins")).build().unwrap();
    let real = File::open(host.locate("tf:aws").unwrap().path.unwrap()).unwrap();
    let arch = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };
    let name = format!("mirror/registry.opentofu.org/acme/widget/terraform-provider-widget_1.0.0_linux_{arch}.zip");
    let mut zip = zip::ZipWriter::new(File::create(workspace.path(&name)).unwrap());
    zip.start_file("terraform-provider-widget_v1.0.0", SimpleFileOptions::default().unix_permissions(0o755)).unwrap();
    io::copy(&mut real.take(megabytes as u64 * 1_000_000), &mut zip).unwrap();
    zip.finish().unwrap();

    let mirror = workspace.path("mirror");
    workspace.write(".tofurc", format!("provider_installation {{\nfilesystem_mirror {{ path = {mirror:?} }}\n}}"));
    workspace.write(
        "tofu/main.tf.json",
        json!({"terraform": {"required_providers": {"widget": {"source": "acme/widget"}}}}),
    );
}
