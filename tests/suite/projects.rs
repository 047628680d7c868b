//! Project and stack files, as people write them.

use provhost::{Host, Kind, Map, PluginSpec, Project, Result, Value, Via, props};

use crate::support::*;

/// For the passphrase `test`, from the real `pulumi`.
pub const SALT: &str = "v1:e/lNJ9V81As=:v1:kDmErI820cPtOEca:JskiHc+JDCLH+2g39K7c7YDN4q+abA==";
/// The text `hunter2`.
const HUNTER2: &str = "v1:aZXjK6ko3QcPAfk1:edwfS8vX/UK03L1q8NvyiJ0oqPRi0tk=";

fn config(lab: &Lab, host: &Host, project: &str, stack: &str) -> Result<Map> {
    lab.write("Pulumi.yaml", project);
    lab.write("Pulumi.dev.yaml", stack);
    Ok(host.stack(&Project::open(lab.path(""))?, None)?.config)
}

#[test]
fn the_files_read_the_same_however_they_were_saved() {
    let lab = Lab::new();
    let host = lab.builder().env("PULUMI_CONFIG_PASSPHRASE", "test").build().unwrap();
    let project = "# ours\nname: shop\nruntime: yaml\n\nconfig:\n  size: 1\n  tree.leaf: {default: 2}\n  unset: {type: string}\nresources:\n  a: {mode: 0644}\n";
    let stack = format!(
        "encryptionsalt: {SALT}\nconfig:\n  size: 2 # more\n  country: NO\n  db:\n    keys:\n      - secure: {HUNTER2}\n  text: |\n    a\n    b\n"
    );
    let expected = props! {
        "shop:size": 2,
        "shop:tree": props! { "leaf": 2 },
        "shop:country": "NO",
        "shop:db": props! { "keys": [Value::secret("hunter2")] },
        "shop:text": "a\nb\n",
    };
    let ways: [fn(&str) -> String; 4] = [
        str::to_owned,
        |text| text.replace('\n', "\r\n"),
        |text| format!("\u{FEFF}{text}"),
        |text| format!("---\n\n{text}\n"),
    ];
    for save in ways {
        assert_eq!(config(&lab, &host, &save(project), &save(&stack)).unwrap(), expected);
    }
    assert_eq!(config(&lab, &host, project, "# nothing yet\n").unwrap()["shop:size"], 1.into());
}

#[test]
fn a_passphrase_is_needed_only_for_a_secure_value() {
    let lab = Lab::new();
    let (plain, secure) =
        (format!("encryptionsalt: {SALT}\nconfig:\n  a: 1"), format!("\n  key: {{secure: '{HUNTER2}'}}"));
    let read =
        |builder: provhost::HostBuilder, stack: &str| config(&lab, &builder.build().unwrap(), "name: shop", stack);
    assert!(read(lab.builder().env("PULUMI_CONFIG_PASSPHRASE_FILE", "absent"), &plain).is_ok());
    let stack = plain + &secure;
    assert_has(
        read(lab.builder(), &stack).unwrap_err(),
        &["Pulumi.dev.yaml", "`config.key`", "set PULUMI_CONFIG_PASSPHRASE"],
    );
    assert_has(
        read(lab.builder().env("PULUMI_CONFIG_PASSPHRASE", ""), &stack).unwrap_err(),
        &["the passphrase is wrong"],
    );
    lab.write("phrase", "test\r\n");
    assert!(
        read(lab.builder().env("PULUMI_CONFIG_PASSPHRASE_FILE", lab.path("phrase")), &stack).unwrap()["shop:key"]
            .is_secret()
    );
    assert_has(
        read(lab.builder(), &format!("secretsprovider: awskms://alias/x\nconfig:{secure}")).unwrap_err(),
        &["provider is awskms"],
    );
    assert_has(read(lab.builder(), &format!("config:{secure}")).unwrap_err(), &["Pulumi Cloud"]);
}

#[test]
fn a_passphrase_in_a_pipe_is_read_once_and_waited_for_only_until_a_stop() {
    let (lab, stack) = (Lab::new(), format!("encryptionsalt: {SALT}\nconfig: {{key: {{secure: '{HUNTER2}'}}}}"));
    assert!(std::process::Command::new("mkfifo").arg(lab.path("pipe")).status().unwrap().success());
    let host = lab.builder().env("PULUMI_CONFIG_PASSPHRASE_FILE", lab.path("pipe")).build().unwrap();
    let run = host.begin().unwrap();
    run.stopper().stop();
    assert_has(config(&lab, &host, "name: shop", &stack).unwrap_err(), &["the run was stopped"]);
    run.finish();
    std::thread::scope(|scope| {
        scope.spawn(|| lab.write("pipe", "test\n"));
        (0..2).for_each(|_| assert!(config(&lab, &host, "name: shop", &stack).unwrap()["shop:key"].is_secret()));
    });
}

#[test]
fn what_could_be_misread_is_refused_with_its_place_and_without_its_value() {
    let (lab, shop) = (Lab::new(), "name: shop\n");
    let cases = [
        ("runtime: go", "", "`name` is missing"),
        ("name: ../up", "", "`name` may have only"),
        ("name: shop\nname: other", "", "duplicate"),
        ("- hunter2", "", "is not a map"),
        ("name: shop\nconfig: {'a:tags': {team: hunter2}}", "", "`config.a:tags` is a map"),
        ("name: shop\nconfig: here\nstackConfigDir: there", "", "as `stackConfigDir` does"),
        ("name: shop\nplugins: {providers: [{name: a}]}", "", "`plugins.providers[0].path` is missing"),
        ("name: shop\nplugins: {providers: [{name: a, path: b, version: 1.10}]}", "", "put quotes around it"),
        ("name: shop\nbase: &base {default: 010}\nconfig: {a: *base}", "", "line 2 has a number that starts with 0"),
        (shop, "config:\n  a: hunter2\n  zip: 01234", "line 3 has a number that starts with 0"),
        (shop, "config: {a: hunter2, 'shop:a': 2}", "another spelling"),
        (shop, "config: {'a:b:c': hunter2}", "not a key like"),
        (shop, "config: [hunter2]", "`config` has to be a map"),
        (shop, "environment: [cloud/dev]", "Pulumi ESC"),
        (shop, "environment: cloud/dev", "Pulumi ESC"),
        (shop, "config: {a: 'hunter2", "not YAML"),
    ];
    let host = lab.host();
    for (project, stack, reason) in cases {
        let error = config(&lab, &host, project, stack).unwrap_err();
        assert_has(&error, &[if project == shop { "Pulumi.dev.yaml" } else { "Pulumi.yaml" }, reason]);
        assert_lacks(error, "hunter2");
    }
    lab.write("Pulumi.yaml", "name: shop\nruntime: go\nmain: gone");
    assert_has(
        Project::open(lab.path("")).unwrap().language().unwrap_err(),
        &["`main` leads to", "gone, which does not exist"],
    );
}

#[test]
fn a_stack_is_picked_only_when_there_is_no_doubt() {
    let lab = Lab::new();
    lab.write("Pulumi.json", r#"{"name": "shop", "stackConfigDir": "stacks"}"#);
    let (host, project) = (lab.host(), Project::open(lab.path("")).unwrap());
    let pick = |name| host.stack(&project, name).map(|stack| (stack.name, stack.config.len()));
    assert_eq!([pick(None).unwrap(), pick(Some("any")).unwrap()], [("dev".into(), 0), ("any".into(), 0)]);
    lab.write("stacks/Pulumi.prod.json", r#"{"config": {"a": 1}}"#);
    assert_eq!(pick(None).unwrap(), ("prod".into(), 1));
    lab.write("stacks/Pulumi.v1.2.yml", "");
    assert_has(pick(None).unwrap_err(), &["say which stack", "prod, v1.2"]);
    assert_has(pick(Some("prdo")).unwrap_err(), &["no Pulumi.prdo.yaml", "prod, v1.2"]);
    lab.write(".pulumi/stacks/bare.json", "");
    let with_backend = lab.builder().env("PULUMI_BACKEND_URL", "file://.").build().unwrap();
    assert_eq!(with_backend.stack(&project, Some("bare")).unwrap().name, "bare");
    assert_has(pick(Some("organization/mall/prod")).unwrap_err(), &["is shop, not mall"]);
    assert_has(pick(Some("../prod")).unwrap_err(), &["is not a stack name"]);
    assert_eq!(lab.builder().env("PULUMI_STACK", "v1.2").build().unwrap().stack(&project, None).unwrap().name, "v1.2");
}

#[test]
fn a_projects_own_plugins_come_first() {
    let lab = Lab::with("");
    let plugins = "plugins:\n  providers:\n    - {name: fake, path: own, version: 1.0.0}\n    - {name: lost, path: gone}\n  languages: [{name: lang, path: own}]";
    lab.write("Pulumi.yaml", format!("name: shop\nruntime: lang\n{plugins}\npackages:\n  cards: {{source: ./cards}}\n  far: example.com/far@1.0.0"));
    [
        "own/pulumi-resource-fake",
        "own/pulumi-resource-other",
        "own/pulumi-language-lang",
        "plugins/pulumi-resource-lost",
    ]
    .into_iter()
    .for_each(|path| lab.install_at(path, ""));
    lab.write("cards/PulumiPlugin.yaml", "runtime: lang");
    lab.write("home/plugins/resource-far-v1.0.0/PulumiPlugin.yaml", "runtime: lang");
    let (host, project) = (lab.host(), Project::open(lab.path("")).unwrap());
    let locate = |spec: PluginSpec| host.locate(project.plugin(spec)?).map(|found| (found.via, found.path.unwrap()));
    let provider = |text: &str| locate(text.parse().unwrap());
    assert_eq!(provider("fake").unwrap(), (Via::Project, lab.path("own/pulumi-resource-fake")));
    assert_eq!(provider("fake@2.0.0").unwrap().1, lab.path("plugins/pulumi-resource-fake"));
    assert_eq!(provider("cards").unwrap(), (Via::Project, lab.path("cards/PulumiPlugin.yaml")));
    assert_eq!(provider("far").unwrap().0, Via::Cache);
    assert_eq!(locate(PluginSpec::new(Kind::Language, "lang")).unwrap().0, Via::Project);
    assert_has(provider("lost").unwrap_err(), &["gone (there is no such file)"]);
}
