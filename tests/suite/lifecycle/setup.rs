//! A record keeps its provider's configuration, version and folder until it is told otherwise.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::Command;

use provhost::record::Record;
use provhost::{Kind, PluginSpec, props};
use serde_json::json;

use super::world::*;
use crate::support::*;

in_both_ecosystems!(
    another_configuration_is_refused_before_the_provider_starts,
    a_secret_in_the_configuration_may_change,
    an_accepted_configuration_that_finds_nothing_does_not_mark_the_resource_gone,
    the_recorded_version_is_used_until_an_upgrade,
    the_provider_runs_in_the_records_folder_wherever_that_moves,
    a_link_to_a_record_is_followed_even_before_it_exists,
    a_log_of_calls_never_goes_into_a_record,
    a_provider_with_an_unusual_file_name_keeps_its_kind,
);

fn another_configuration_is_refused_before_the_provider_starts(world: World) {
    world.create("name=a --config region=north");
    world.write("cloud/south/a", r#"{"name":"a"}"#);
    for verb in ["read", "diff", "update", "delete"] {
        for option in ["--config", "--secret-config"] {
            world.run(&format!("{verb} {option} region=south")).fails(1, &["the provider's region", "--reconfigure"]);
        }
    }
    assert!(world.journal().is_empty());
    world.run("update --config region=north").succeeds();

    world.run("read --config region=south --reconfigure").succeeds();
    world.run("delete").succeeds();
    assert_eq!([world.region("north"), world.region("south")], [json!({"a": {"name": "a"}}), json!({})]);
}

fn a_secret_in_the_configuration_may_change(world: World) {
    world.create("name=a");
    let stored_token = || world.run("show --show-secrets").json()["config"]["token"].clone();
    world.run("delete --secret-config region=south").fails(1, &["the provider's region", "--reconfigure"]);
    world.run("update --secret-config token=one --reconfigure").succeeds();
    world.run("update --config token=two").succeeds();
    world.run("read --config token=three").succeeds();
    assert_eq!(world.calls("Configure").len(), 3);
    assert_has(&world.calls("Configure")[2], &["three"]);
    assert_eq!(stored_token(), "two", "a read uses a credential once");
}

fn an_accepted_configuration_that_finds_nothing_does_not_mark_the_resource_gone(world: World) {
    world.create("name=a --config region=north");
    for verb in ["read", "update", "delete"] {
        if world.is_terraform() || verb != "delete" {
            let ran = world.run(&format!("{verb} --config region=typo --reconfigure"));
            ran.fails(1, &["with another region", "may still exist", "provhost forget"]);
        }
    }
    assert_eq!(world.mutations(), NONE);
    assert_eq!(world.run("delete").json()["deleted"], true);
    assert_eq!(world.region("north"), json!({}));
}

fn the_recorded_version_is_used_until_an_upgrade(world: World) {
    fs::remove_dir_all(world.path("plugins")).unwrap();
    let path_of = |version: &str| match world.ecosystem {
        Ecosystem::Pulumi => format!("plugins/resource-fake-v{version}/pulumi-resource-fake"),
        Ecosystem::Terraform => format!("plugins/terraform-provider-fake_v{version}"),
    };
    let install = |version: &str| world.install_fake(&path_of(version), "");
    let recorded = || world.run("show").json()["provider"]["version"].clone();
    install("1.0.0");
    world.create("name=a");

    install("2.0.0");
    world.run("read").succeeds();
    assert_eq!(recorded(), "1.0.0");
    world.run("diff --upgrade").succeeds();
    assert_eq!(recorded(), "1.0.0");
    world.run("read --upgrade").succeeds();
    assert_eq!(recorded(), "2.0.0");

    install("3.0.0");
    fs::remove_file(world.path(&path_of("2.0.0"))).unwrap();
    world.write("journal", "");
    world.run("delete").fails(1, &["version 2.0.0", "there is 3.0.0", "--upgrade"]);
    assert!(world.calls("Configure").is_empty());
    let older = if world.is_terraform() { "tf:fake@1.0.0" } else { "fake@1.0.0" };
    world.run(&format!("update --provider {older}")).succeeds();
    assert_eq!(recorded(), "1.0.0");
    world.run("update --upgrade").succeeds();
    assert_eq!(recorded(), "3.0.0");
}

fn the_provider_runs_in_the_records_folder_wherever_that_moves(world: World) {
    let name = if world.is_terraform() { "terraform-provider-fake" } else { "pulumi-resource-fake" };
    fs::remove_dir_all(world.path("plugins")).unwrap();
    world.script(
        &format!("one/bin/{name}"),
        &format!("pwd > ran\nexport FAKE_CLOUD=cloud\nexec {}", world.fake_command("")),
    );
    world.write("one/state/keep", "");
    let create = format!("create {} name=a --plugin-dir bin --state state/r.json", world.token);
    Running::start(world.command(&create).current_dir(world.path("one")), "").finish().succeeds();

    assert!(Command::new("cp").arg("-a").args([world.path("one"), world.path("copy")]).status().unwrap().success());
    fs::rename(world.path("one"), world.path("moved")).unwrap();
    world.cli("delete --state copy/state/r.json").succeeds();
    assert_eq!(world.read("copy/ran").trim(), world.text("copy"));
    assert!(!world.path("copy/cloud/home/a").exists() && world.path("moved/cloud/home/a").exists());

    let elsewhere = |words: &str| world.cli(&format!("{words} --plugin-dir moved/bin --state moved/state/r.json"));
    fs::create_dir(world.path("work")).unwrap();
    fs::rename(world.path("moved/cloud"), world.path("work/cloud")).unwrap();
    elsewhere("read --working-dir work").succeeds();
    fs::rename(world.path("work"), world.path("renamed")).unwrap();
    elsewhere("delete").fails(1, &["which is gone", "--working-dir"]);
    assert_eq!(elsewhere("delete --working-dir renamed").json()["deleted"], true);
}

fn a_link_to_a_record_is_followed_even_before_it_exists(world: World) {
    world.write("records/keep", "");
    symlink("records/real.json", world.path("r.json")).unwrap();
    world.create("name=a");
    world.run("update size=big").succeeds();
    assert!(world.path("r.json").is_symlink());
    assert_eq!(world.stored("records/real.json")["inputs"]["size"], "big");
    assert_eq!(world.path("records/real.json").metadata().map(|it| it.permissions().mode() & 0o777).unwrap(), 0o600);
    world.run("delete").succeeds();
    assert!(!world.path("records/real.json").exists());
}

fn a_log_of_calls_never_goes_into_a_record(world: World) {
    world.run("create TYPE --record ./r.json").fails(2, &["--record names the --state file"]);
    assert!(!world.has_record());
    world.create("name=a");
    let before = world.read("r.json");
    world.run("read --record r.json").fails(2, &["--record names the --state file"]);
    world.cli("info fs --record r.json").fails(1, &["something other than a log"]);
    world.cli_with(("PULUMI_DEBUG_GRPC", "r.json"), "read --state r.json").fails(1, &["something other than a log"]);
    assert_eq!(world.read("r.json"), before);
}

fn a_provider_with_an_unusual_file_name_keeps_its_kind(world: World) {
    fs::remove_dir_all(world.path("plugins")).unwrap();
    world.install_fake("build/main", "");
    world.create("name=a --provider build/main");
    world.run("update size=big").succeeds();
    world.install_fake("build/next", "");
    world.run("delete --provider build/next").succeeds();

    let kind = if world.is_terraform() { Kind::TerraformProvider } else { Kind::Provider };
    let mut target = world.target();
    target.provider = PluginSpec::at(kind, world.path("build/main"));
    let host = world.host();
    drop(Record::create(&host, &host.begin().unwrap(), world.path("r.json"), target, props! { "name": "b" }).unwrap());
    world.run("delete").succeeds();
    assert_eq!(world.cloud(), json!({}));
}

#[test]
fn a_copy_of_a_folder_has_its_own_file() {
    let lab = Lab::new();
    lab.write("one/keep", "");
    lab.cli("create fs:index:File path=note content=x --working-dir one --state one/r.json").succeeds();
    assert!(Command::new("cp").arg("-a").args([lab.path("one"), lab.path("two")]).status().unwrap().success());
    lab.write("note", "unrelated");
    assert_eq!(lab.cli("diff --state two/r.json").json()["changes"], false);
    lab.cli("update content=y --state two/r.json").succeeds();
    assert_eq!([lab.read("one/note"), lab.read("two/note")], ["x", "y"]);

    assert!(Command::new("cp").arg("-a").args([lab.path("one"), lab.path("three")]).status().unwrap().success());
    lab.cli("delete --state three/r.json").succeeds();
    assert!(!lab.path("three/note").exists());
    assert_eq!([lab.read("one/note"), lab.read("note")], ["x", "unrelated"]);
}

#[test]
fn a_resource_that_a_pulumi_configuration_leaves_behind_is_replaced_and_deleted_where_it_was() {
    let world = World::new(Ecosystem::Pulumi);
    world.follow("DiffConfig:replace=region");
    world.create("name=a --config region=north");
    for verb in ["read", "delete"] {
        world.run(&format!("{verb} --config region=south --reconfigure")).fails(1, &["with another region"]);
    }
    world.run("update --config region=south --reconfigure").fails(1, &["the provider's region changed", "--replace"]);

    world.follow("DiffConfig:replace=region Delete:fail=9");
    world.run("update --config region=south --reconfigure --replace").fails(1, &["tries again"]);
    world.follow("DiffConfig:replace=region");
    assert_eq!(world.run("diff --exit-code").status, Some(3), "the leftover is a change");
    world.run("update").succeeds();
    assert_eq!([world.region("north"), world.region("south")], [json!({}), json!({"a": {"name": "a"}})]);
}
