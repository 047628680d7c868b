//! Queries of real programs, on Pulumi's Python and YAML runtimes.

use provhost::query::Query;
use provhost::{Config, Error, Kind, Project, Value, props};
use rustix::process::Signal;
use serde_json::json;

use crate::support::*;
use crate::{SDKS, installed};

fn with_cards(sdk: &str) -> Lab {
    let lab = Lab::project(sdk, "cases.py");
    lab.source("cards/PulumiPlugin.yaml", sdk, "cards.py");
    lab.append("Pulumi.yaml", "packages:\n  cards: ./cards\nconfig:\n  sender: Ada\n");
    lab
}

#[test]
fn a_program_uses_functions_secure_config_providers_a_read_and_a_remote_component() {
    for sdk in SDKS {
        let lab = with_cards(sdk);
        for words in [
            "stack init dev",
            "config set case tour",
            "config set --secret token hunter2",
            "config set notes:folder kept",
        ] {
            lab.pulumi(words).succeeds();
        }
        lab.write("kept/plan", "buy milk");
        let ran = lab.ours("query -- one two");
        let envelope = "urn:pulumi:dev::files::cards:index:Card$cards:index:Envelope::birthday";
        let expected = json!({
            "who": ["organization", "files", "dev", true],
            "greeting": "Hello, Ada",
            "token": "[secret]",
            "careless": "[secret]",
            "folders": ["kept", "explicit", "kept"],
            "note": ["plan", "buy milk"],
            "card": {"text": "Dear Grace, from Ada", "envelope": envelope, "dry": true},
            "signed": "Dear Grace, from Ada / A.",
        });
        assert_eq!(ran.json(), expected, "{sdk}");
        assert_has(&ran.stderr, &["python: arguments: one two"]);
        assert!(!is_alive(ran.stderr.split_once("cards: cards ").unwrap().1.lines().next().unwrap().parse().unwrap()));
        assert_eq!(lab.ours("query --show-secrets").json()["careless"], "Bearer hunter2");
        lab.ours("query --config case=unsigned").fails(1, &["is required"]);
    }
}

#[test]
fn a_program_gets_the_configuration_that_pulumi_gives_it() {
    let lab = Lab::project(SDKS[0], "cases.py");
    let keys = "files:text files:count files:ratio files:no files:list files:db files:filled files:overridden files:tree \
                cloud:tags cloud:old files:empty files:absent";
    let keys = json!(keys.split_whitespace().collect::<Vec<_>>());
    let defaults = "config:\n  filled: {type: integer, default: 3}\n  overridden: mine\n  tree.left: 1\n  tree.right: 2\n  cloud:tags:\n    value: {team: a}\n";
    lab.append("Pulumi.yaml", &format!("{defaults}  keys: {keys}\n"));
    for words in [
        "stack init dev",
        "config set case settings",
        "config set --path db.user ada",
        "config set --secret --path db.key hunter2",
    ] {
        lab.pulumi(words).succeeds();
    }
    let own = [
        "text: é",
        "files:count: 10",
        "ratio: 1.50",
        "no: no",
        "list: [1, two, true]",
        "overridden: theirs",
        "cloud:config:old: x",
        "empty:",
    ];
    let own: String = own.iter().map(|line| format!("  {line}\n")).collect();
    lab.write("Pulumi.dev.yaml", lab.read("Pulumi.dev.yaml").replace("config:\n", &format!("config:\n{own}")));

    let ours = lab.ours("query --show-secrets").json();
    lab.pulumi("up --yes --skip-preview").succeeds();
    assert_eq!(ours, lab.pulumi("stack output --json --show-secrets").json());
    assert_eq!((&ours["secret"], &ours["values"]["files:filled"]), (&json!(["files:db"]), &json!("3")));
}

#[test]
fn a_program_and_the_command_read_a_stack_that_pulumi_deployed() {
    for sdk in SDKS {
        let lab = Lab::published(sdk);
        let checkpoint = lab.read("backend/.pulumi/stacks/files/dev.json");
        let outputs = lab.pulumi("stack output --json --show-secrets").json();
        assert_eq!(outputs["nested"], json!({"inner": {"deeper": "battery staple"}}));
        assert_eq!(lab.ours("stack outputs dev --show-secrets").json(), outputs);
        assert_eq!(lab.ours("stack outputs organization/files/dev").json()["password"], "[secret]");
        let resources = lab.ours("stack resources dev");
        assert_eq!(resources.json().as_array().unwrap().len(), 4);
        assert_lacks(&resources.stdout, "hunter2");

        let refer = "query --config case=refer --config other=organization/files/dev";
        let hidden = lab.ours(refer).json();
        assert_eq!([&hidden["password"], &hidden["nested"], &hidden["careless"]], ["[secret]"; 3], "{sdk}");
        assert_eq!(
            (&hidden["plain"], &hidden["secretNames"]),
            (&json!({"port": 8080}), &json!(["nested", "password"]))
        );
        assert_eq!(hidden["id"], "organization/files/dev");
        assert_eq!(lab.ours(&format!("{refer} --show-secrets")).json()["password"], "correct horse");
        lab.ours("query --config case=refer --config other=prod")
            .fails(1, &["named prod; it has organization/files/dev"]);
        assert_eq!(lab.read("backend/.pulumi/stacks/files/dev.json"), checkpoint);
    }
}

#[test]
fn a_stack_under_another_passphrase_gives_its_plain_outputs_and_using_a_secret_one_is_an_error() {
    for (sdk, passphrase, cause) in
        [(SDKS[0], Some("other"), "passphrase is wrong"), (SDKS[1], None, "set PULUMI_CONFIG_PASSPHRASE")]
    {
        let lab = Lab::published(sdk);
        lab.write("Pulumi.reader.yaml", "config: {case: use, other: organization/files/dev}");
        let ours = |words: &str| {
            let mut command = lab.our_command(words);
            command.env_remove("PULUMI_CONFIG_PASSPHRASE");
            Running::start(command.envs(passphrase.map(|text| ("PULUMI_CONFIG_PASSPHRASE", text))), "").finish()
        };
        assert_eq!(ours("stack outputs dev").json(), lab.pulumi("stack output --json").json());
        ours("stack outputs dev --show-secrets").fails(1, &[cause]);

        assert_eq!(ours("query --stack reader --config how=ignore").json(), json!({"plain": {"port": 8080}}));
        for (verb, how) in [("query", "export"), ("query", "format"), ("capture", "declare")] {
            let ran = ours(&format!("{verb} --stack reader --config how={how}"));
            assert_eq!(ran.fails(1, &["the program uses the output password of the stack", cause]).stdout, "");
        }
        ours("query --stack reader --config how=encode").fails(1, &["cannot be used: nested, password", cause]);
    }
}

#[test]
fn an_overridden_value_needs_no_key_and_stays_secret() {
    let lab = Lab::project(SDKS[0], "cases.py");
    let config = "config: {case: settings, keys: ['files:token'], token: {secure: AAAA}}";
    lab.write("Pulumi.dev.yaml", format!("secretsprovider: awskms://alias/x\nencryptedkey: AAAA\n{config}"));
    lab.ours("query").fails(1, &["`config.token` cannot be decrypted", "awskms"]);
    for item in ["--secret-config token=hunter2", "--config files:token=hunter2"] {
        assert_eq!(
            lab.ours(&format!("query {item} --show-secrets")).json(),
            json!({"values": {"files:token": "hunter2"}, "secret": ["files:token"]})
        );
    }
    lab.ours("query --secret-config token:=1.10").fails(1, &["files:token: must be a string", "quote it"]);
}

#[test]
fn a_stack_that_pulumi_compressed_or_wrote_in_its_older_layout_is_read() {
    let settings = [("PULUMI_DIY_BACKEND_GZIP", "files/dev.json.gz"), ("PULUMI_DIY_BACKEND_LEGACY_LAYOUT", "dev.json")];
    for (variable, file) in settings {
        let lab = Lab::project(SDKS[0], "cases.py");
        for words in ["stack init dev", "up --yes --skip-preview --config case=publish --config token=plain"] {
            Running::start(lab.pulumi_command(words).env(variable, "true"), "").finish().succeeds();
        }
        assert!(lab.path("backend/.pulumi/stacks").join(file).exists());
        assert_eq!(lab.ours("stack outputs dev --show-secrets").json()["password"], "correct horse");
    }
}

#[test]
fn a_declared_resource_is_refused_and_its_provider_hears_nothing_of_it() {
    for sdk in SDKS {
        let lab = Lab::project(sdk, "cases.py");
        lab.install("fake", "");
        let ran = lab.ours("query --config case=declare");
        assert_eq!(ran.fails(1, &["refuses the resource \"precious\" of type fake:index:Thing"]).stdout, "");
        assert_eq!(
            lab.methods(),
            ["Handshake", "GetPluginInfo", "CheckConfig", "Configure", "GetSchema", "Invoke", "Cancel"]
        );
    }
}

#[test]
fn a_failure_is_reported_once_and_gives_no_result() {
    for sdk in SDKS {
        let ran = Lab::project(sdk, "cases.py").ours("query --config case=fail --secret-config token=hunter2");
        assert_eq!(ran.fails(1, &["ValueError: the moon is [secret]"]).stdout, "");
        assert_eq!(ran.stderr.matches("error: ").count(), 1, "{}", ran.stderr);
    }
}

#[test]
fn a_provider_that_cannot_be_had_ends_a_program_that_would_go_on() {
    for (function, cause) in
        [("absent:index:f", "pulumi-resource-absent"), ("notes:index:folder", "missing config key notes:folder")]
    {
        let ran = Lab::project(SDKS[0], "cases.py")
            .ours(&format!("query --config case=stubborn --config function={function}"));
        assert_eq!(ran.fails(1, &[cause]).stderr.matches("error: ").count(), 1);
        assert!(!is_alive(ran.stderr.split_once("program ").unwrap().1.lines().next().unwrap().parse().unwrap()));
    }
}

#[test]
fn a_query_with_an_invoke_stuck_is_stopped_or_killed_and_leaves_no_program() {
    let lab = Lab::project(SDKS[0], "cases.py");
    for (signal, status) in [(Signal::INT, Some(130)), (Signal::KILL, None)] {
        let words = "query --config case=stubborn --config function=greeter:index:sleep";
        let command = Running::start(&mut lab.our_command(words), "");
        command.heard("sleeping");
        let program = command.heard("program ").parse().unwrap();
        command.signal(signal);
        let ran = command.finish();
        assert_eq!((ran.status, ran.stdout.as_str()), (status, ""));
        dies(program);
    }
}

#[test]
fn stopping_one_query_ends_its_program_and_spares_another_on_the_same_runtime() {
    let lab = Lab::project(SDKS[0], "cases.py");
    lab.install("fake", &format!("Invoke:say Invoke:await-file={}", lab.text("go")));
    let (host, project) = (lab.real_builder().build().unwrap(), Project::open(lab.path("")).unwrap());
    let run = host.begin().unwrap();
    let start = |config| {
        let stack = crate::with!(host.stack(&project, None).unwrap(); config: config);
        Query::new(project.clone(), stack).start(&host, &run).unwrap()
    };
    let stuck = start(props! { "files:case": "stubborn", "files:function": "fake:index:echo" });
    let other = start(props! { "files:case": "required" });
    lab.heard_times("in Invoke", 2);
    stuck.stop();
    assert!(matches!(stuck.wait(), Err(Error::Stopped)));
    assert!(!is_alive(lab.heard("program ").parse().unwrap()));
    lab.write("go", "");
    assert_eq!(other.wait().unwrap(), props! { "echo": props! { "n": 1 } });
}

#[test]
fn the_version_that_pip_has_picks_the_provider() {
    let lab = Lab::project(SDKS[0], "cases.py");
    lab.append("Pulumi.yaml", "analyzers: [audit]\n");
    lab.write(
        "site/pulumi_fake-1.2.0.dist-info/METADATA",
        "Metadata-Version: 2.1\nName: pulumi_fake\nVersion: 1.2.0\n",
    );
    lab.write("site/pulumi_fake/pulumi-plugin.json", r#"{"resource": true, "name": "fake"}"#);
    for version in ["1.2.0", "2.0.0"] {
        let script = format!("Invoke:with={{\"version\":\"{version}\"}}");
        lab.install_at(&format!("home/plugins/resource-fake-v{version}/pulumi-resource-fake"), &script);
    }
    let ours = |words| Running::start(lab.our_command(words).env("PYTHONPATH", lab.path("site")), "").finish().json();
    assert_eq!(ours("query --config case=required")["echo"]["version"], "1.2.0");
    let required = ours("plugins required");
    let brief = required
        .as_array()
        .unwrap()
        .iter()
        .map(|each| json!([each["kind"], each["name"], each["version"], each["missing"]]));
    assert_eq!(
        brief.collect::<Vec<_>>(),
        [
            json!(["language", "python", null, false]),
            json!(["provider", "fake", "1.2.0", false]),
            json!(["analyzer", "audit", null, true])
        ]
    );
}

#[test]
fn the_newer_sdk_asks_for_a_version_and_registers_a_parameterized_package() {
    let lab = Lab::project(SDKS[0], "cases.py");
    lab.link("plugins/pulumi-resource-parameterized", installed("bin/conformance"));
    assert_eq!(lab.ours("query --config case=parameterized").json(), json!({"output": "a Widget"}));
    assert_eq!(lab.ours("query --config case=ranged --config range=>=3.100.0").json(), json!({}));
    lab.ours("query --config case=ranged --config range=>=4.0.0").fails(1, &["stands in for Pulumi 3.272.0"]);
}

#[test]
fn the_older_sdks_stubs_stream_through_the_monitor() {
    let lab = Lab::project(SDKS[1], "streams.py");
    ["folder/a", "folder/b"].into_iter().for_each(|path| lab.write(path, ""));
    assert_eq!(lab.ours("query -- query folder").json(), json!({"names": ["a", "b"]}));
}

#[test]
fn a_source_plugin_shares_the_runtime_and_keeps_it_through_a_stop() {
    let lab = with_cards(SDKS[0]);
    lab.source("greeter/PulumiPlugin.yaml", SDKS[0], "greeter.py");
    let (host, project) =
        (lab.real_builder().max_parallel_starts(1).build().unwrap(), Project::open(lab.path("")).unwrap());
    let run = host.begin().unwrap();
    let spec = project.plugin(lab.path("greeter")).unwrap();
    let greeter = host.provider(&run, &spec, Config::default()).unwrap();
    let cards = host.load(&run, project.plugin("cards").unwrap()).unwrap();
    run.finish();

    let run = host.begin().unwrap();
    let required = host.required_plugins(&run, &project, Kind::ALL).unwrap();
    let language = host.ensure(&run, required, Kind::ALL).unwrap()[0].pid.unwrap();
    cards.close();
    assert!(!is_alive(lab.heard("cards ").parse().unwrap()));
    assert!(run.stopper().stop() && run.finish().is_stopped());

    let run = host.begin().unwrap();
    let greeting = greeter.invoke(&run, "greeter:index:greet", props! { "name": "Ada" }).unwrap();
    assert!(greeting["greeting"] == Value::from("Hello, Ada") && is_alive(language));
    greeter.close();
    dies(language);

    lab.write("greeter/__main__.py", "import sys\nsys.exit('no good')\n");
    assert_has(host.load(&run, &spec).unwrap_err(), &["greeter failed to start: it exited with status 1", "no good"]);
}

const YAML: &str = r#"
name: files
runtime: yaml
config:
  token: {type: string, secret: true}
variables:
  hello:
    fn::invoke: {function: simple-invoke:index:myInvoke, arguments: {value: hello}, return: result, options: {version: 10.0.0}}
  hidden:
    fn::invoke: {function: simple-invoke:index:secretInvoke, arguments: {value: psst, secretResponse: true}, return: response, options: {version: 10.0.0}}
outputs:
  hello: ${hello}
  hidden: ${hidden}
  token: ${token}
  password: ${other.outputs["password"]}
  read: ${existing.value}
resources:
  other:
    type: pulumi:pulumi:StackReference
    properties: {name: organization/files/dev}
  existing:
    type: read:index:Resource
    get: {id: some-id, state: {lookup: key}}
    options: {version: 39.0.0}
"#;

#[test]
fn a_yaml_program_runs_on_the_current_protocol() {
    let lab = Lab::published(SDKS[0]);
    for name in ["simple-invoke", "read", "component"] {
        lab.link(&format!("plugins/pulumi-resource-{name}"), installed("bin/conformance"));
    }
    lab.write("Pulumi.yaml", YAML);
    let expected = json!({"hello": "hello world", "hidden": "[secret]", "token": "[secret]", "password": "[secret]", "read": true});
    assert_eq!(lab.ours("query").json(), expected);
    let required = lab.ours("plugins required --kind provider").json();
    assert_eq!(
        required.as_array().unwrap().iter().map(|each| &each["name"]).collect::<Vec<_>>(),
        ["read", "simple-invoke"]
    );

    // The Go provider that builds this component gives it a custom resource for a child.
    lab.append(
        "Pulumi.yaml",
        "  outer:\n    type: component:index:ComponentCustomRefOutput\n    properties: {value: x}\n    options: {version: 13.3.7}\n",
    );
    assert_eq!(
        lab.ours("query").fails(1, &["refuses the resource \"outer-child\" of type component:index:Custom"]).stdout,
        ""
    );
}

#[test]
fn the_example_prints_exports_and_explains_a_refusal() {
    let lab = Lab::project(SDKS[0], "cases.py");
    lab.install("fake", "");
    let example = std::path::Path::new(crate::cli::PROVHOST).with_file_name("examples/query");
    let search = format!("{}:{}:/usr/bin:/bin", lab.text("plugins"), installed("pulumi/bin").display());
    for (case, expected) in
        [("required", "echo = {\"n\":1}\n"), ("declare", "This is no query: it would create precious.\n")]
    {
        lab.write("Pulumi.dev.yaml", format!("config: {{case: {case}}}"));
        let mut command = std::process::Command::new(&example);
        command.arg(lab.path("")).env_clear().envs(lab.environment()).env("PATH", &search);
        assert_eq!(Running::start(&mut command, "").finish().succeeds().stdout, expected);
    }
}
