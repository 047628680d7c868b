//! Which plugin a request picks.

use provhost::{Error, Found, Host, Kind, Via};

use crate::support::*;

fn cache(lab: &Lab, versions: &[&str]) {
    for version in versions {
        lab.install_at(&format!("home/plugins/resource-my-vault-v{version}/pulumi-resource-my-vault"), "");
    }
}

fn version(host: &Host, spec: &str) -> Option<String> {
    host.locate(spec).ok().and_then(|found| Some(found.version?.to_string()))
}

#[test]
fn the_cache_gives_an_exact_match_or_else_the_highest_release() {
    let lab = Lab::new();
    cache(&lab, &["1.0.0", "1.1.0", "1.9.0", "1.10.0", "2.0.0-alpha", "3.0.0", "4.0.0-x.tmp123", "5.0"]);
    lab.write("home/plugins/resource-my-vault-v3.0.0.partial", "");
    lab.write("home/plugins/resource-my-vault-v1.10.0.lock", "");
    lab.write("home/plugins/resource-my-vault-v6.0.0", "a file");
    lab.write("home/plugins/resource-my-vault-v7.0.0/README", "no executable");
    let host = lab.host();
    let cases = [
        ("", Some("1.10.0")),
        ("@1.0.0", Some("1.0.0")),
        ("@v1.1", Some("1.1.0")),
        ("@2.0.0-alpha", Some("2.0.0-alpha")),
    ];
    for (wanted, picked) in cases.into_iter().chain([("@1.0.1", None), ("@3.0.0", None), ("@4.0.0-x.tmp123", None)]) {
        assert_eq!(version(&host, &format!("my-vault{wanted}")).as_deref(), picked, "{wanted}");
    }
    assert_eq!(
        host.load(&host.begin().unwrap(), "my-vault").unwrap().info().version.as_ref().unwrap().to_string(),
        "1.10.0"
    );

    let legacy = lab.builder().env("PULUMI_ENABLE_LEGACY_PLUGIN_SEARCH", "1").build().unwrap();
    assert_eq!(version(&legacy, "my-vault@1.0.1").as_deref(), Some("1.10.0"));
}

#[test]
fn a_prerelease_is_picked_when_there_is_nothing_else() {
    let lab = Lab::new();
    cache(&lab, &["2.0.0-alpha", "2.0.0-beta-v2"]);
    assert_eq!(version(&lab.host(), "my-vault").as_deref(), Some("2.0.0-beta-v2"));
}

#[test]
fn given_folders_come_before_path_and_path_before_the_cache() {
    let lab = Lab::new();
    let builder = || lab.builder().env("PATH", format!("relative:{}:/usr/bin:/bin", lab.text("bin")));
    let via = |builder: provhost::HostBuilder| builder.build().unwrap().locate("my-vault@1.0.0").unwrap().via;
    cache(&lab, &["1.0.0"]);
    lab.write("bin/pulumi-resource-my-vault", "not executable");
    assert_eq!(via(builder()), Via::Cache);

    lab.install_at("bin/pulumi-resource-my-vault", "");
    assert_eq!(via(builder()), Via::SearchPath);
    assert_eq!(via(builder().env("PULUMI_IGNORE_AMBIENT_PLUGINS", "True")), Via::Cache);
    let host = builder().build().unwrap();
    host.load(&host.begin().unwrap(), "my-vault@1.0.0").unwrap();
    assert_has(lab.heard("using "), &[&lab.text("bin/pulumi-resource-my-vault"), "PATH"]);

    lab.install_at("plugins/resource-my-vault-v1.0.0/pulumi-resource-my-vault", "");
    assert_eq!(via(builder()), Via::PluginDir(lab.path("plugins")));
    let listed: Vec<_> =
        host.installed().into_iter().filter(|found| found.name == "my-vault").map(|found| found.via).collect();
    assert_eq!(listed, [Via::PluginDir(lab.path("plugins")), Via::SearchPath, Via::Cache]);
}

#[test]
fn a_plugin_beside_the_executable_comes_before_the_cache() {
    let lab = Lab::new();
    cache(&lab, &["1.0.0"]);
    lab.install_at("tools/pulumi-resource-my-vault", "");
    lab.install_at("tools/pulumi-resource-pulumi-python", "");
    let copy = std::process::Command::new("cp").arg(crate::cli::PROVHOST).arg(lab.path("tools")).status();
    assert!(copy.unwrap().success());
    std::os::unix::fs::symlink(lab.path("tools/provhost"), lab.path("link")).unwrap();
    let run = |words: &[&str], variable: (&str, &str)| {
        let mut command = std::process::Command::new(lab.path("link"));
        Running::start(command.args(words).env_clear().envs(lab.environment()).envs([variable]), "").finish()
    };
    let reason = |name, ignore| {
        run(&["plugins", "which", name], ("PULUMI_IGNORE_AMBIENT_PLUGINS", ignore)).json()["reason"].clone()
    };
    assert_eq!(reason("my-vault", ""), "beside this executable");
    assert_eq!(reason("my-vault", "1"), "in Pulumi's plugin cache");
    assert_eq!(reason("pulumi-python", "1"), "beside this executable");
    let path = format!("{}:/usr/bin:/bin", lab.text("tools"));
    assert_eq!(
        run(&["info", "pulumi-python"], ("PATH", &path)).succeeds().stderr,
        "",
        "our own plugin on PATH is not stale"
    );
}

#[test]
fn not_found_lists_where_we_looked() {
    let lab = Lab::new();
    cache(&lab, &["1.0.0", "1.1.0"]);
    lab.write("plugins/pulumi-resource-my-vault", "not executable");
    let error = lab.host().locate("my-vault@9.0.0").unwrap_err();
    assert!(matches!(error, Error::NotFound { .. }));
    let places = [
        &lab.text("plugins"),
        "not an executable file",
        "/usr/bin (on PATH)",
        "beside this executable",
        "only 1.0.0, 1.1.0",
    ];
    assert_has(error, &places);
}

#[test]
fn a_path_may_be_an_executable_or_a_folder_with_one_plugin() {
    let lab = Lab::with("");
    lab.install_at("build/server", "");
    let host = lab.host();
    for (path, name) in [("plugins", "fake"), ("plugins/pulumi-resource-fake", "fake"), ("build/server", "server")] {
        let Found { kind, name: found, via, .. } = host.locate(lab.text(path)).unwrap();
        assert_eq!((kind, found.as_str(), via), (Kind::Provider, name, Via::Given));
    }
    lab.install("second", "");
    for (path, reason) in [("plugins", "several"), ("build", "no executable"), ("absent", "no such file")] {
        assert_has(host.locate(lab.path(path)).unwrap_err(), &[reason]);
    }
}

#[test]
fn a_name_cannot_lead_out_of_the_search() {
    let host = Lab::new().host();
    for name in ["", "a b", "a:b", "x@one", "$(x)"] {
        assert!(matches!(host.locate(name), Err(Error::Invalid(_))), "{name}");
    }
    assert!(provhost::PluginSpec::for_token("../../x:index:y").is_err());
    assert!(matches!(host.locate(provhost::PluginSpec::new(Kind::Provider, "a/../b")), Err(Error::Invalid(_))));
}
