//! Writing a provisioner, finding one, and starting one as a plugin.

use std::process::Command;
use std::thread;

use crossbeam_channel::select;
use provhost::provisioner::{ApplyRequest, Attribute, Job, Schema, define};
use provhost::{Error, Kind, PluginSpec, Resource, Severity, Value, Via, props};
use serde::Deserialize;

use crate::cli::PROVHOST;
use crate::support::*;

#[derive(Deserialize)]
struct Notice {
    words: Vec<String>,
    token: Option<String>,
}

#[derive(Deserialize)]
struct Address {
    host: String,
    port: u16,
}

fn notify(job: &Job<Notice, Address>) -> provhost::Result<()> {
    let (Notice { words, token }, Address { host, port }) = (&job.config, &job.connection);
    job.say(format!(
        "{host}:{port} {words:?} {token:?}\n{:?}",
        job.resource.map(|resource| resource.outputs["key"].expose().to_string())
    ))?;
    match words[0].as_str() {
        "wait" => {
            job.cx.log(Severity::Warning, "waiting");
            select! { recv(job.cx.stopped()) -> _ => Err(Error::Stopped) }
        }
        "panic" => panic!("a bug"),
        _ => Ok(()),
    }
}

fn with_notifier(lab: &Lab) -> provhost::HostBuilder {
    let words = Attribute::new(provhost::value::Type::String.list()).required().promote();
    let config = Schema::new().attribute("words", words).attribute("token", Attribute::string().sensitive());
    let connection = Schema::new()
        .attribute("host", Attribute::string().required())
        .attribute("port", Attribute::number().default(80));
    lab.builder().provisioner("notify", define(config, connection, notify).unwrap())
}

fn request(words: &str) -> ApplyRequest {
    crate::with!(ApplyRequest::from(props! { "words": words }); connection: props! { "host": "h", "port": "8080" })
}

#[test]
fn a_defined_provisioner_gets_typed_data_and_the_resource() {
    let host = with_notifier(&Lab::new()).working_dir("/").build().unwrap();
    let run = host.begin().unwrap();
    let notifier = host.provisioner(&run, "notify").unwrap();
    assert!(notifier.schema().unwrap().attributes()["token"].is_sensitive());

    let mut full = crate::with!(request("hi"); resource: Some(Resource::new(THING, "id", props! { "key": Value::secret("hunter2") })));
    full.config.insert("token".into(), "sesame".into());
    full.connection.insert("use_ntlm".into(), "false".into());
    assert_eq!(apply(&notifier, &run, full).0, [r#"h:8080 ["hi"] Some("[secret]")"#, r#"Some("[secret]")"#]);

    let wrong = crate::with!(request("hi"); connection: props! { "hots": "h", "port": "x" });
    let problems = [
        "connection.hots: is not expected here; did you mean \"host\"?",
        "connection.host: is required",
        "connection.port: must be a number",
    ];
    assert_has(apply(&notifier, &run, wrong).1.unwrap_err(), &problems);
    assert_has(apply(&notifier, &run, request("panic")).1.unwrap_err(), &["Apply on notify failed: panicked: a bug"]);

    let nonsense = Schema::new().attribute("a", Attribute::string().required().default("x"));
    assert_has(define(Schema::new(), nonsense, notify).err().unwrap(), &["makes no sense"]);
}

#[test]
fn one_stop_reaches_providers_and_provisioners_alike() {
    let lab = Lab::with("");
    let (host, run, provider) = start(with_notifier(&lab));
    let notifier = host.provisioner(&run, "notify").unwrap();
    thread::scope(|scope| {
        let call = scope.spawn(|| provider.invoke(&run, ECHO, doing("Invoke:say Invoke:await-cancels=1")));
        let step = scope.spawn(|| apply(&notifier, &run, request("wait")).1);
        let _ = (lab.heard("in Invoke"), lab.heard("waiting"));
        run.stopper().stop();
        assert!(call.join().unwrap().is_ok() && matches!(step.join().unwrap(), Err(Error::Stopped)));
    });
    run.finish();
    let run = host.begin().unwrap();
    assert!(matches!(apply(&notifier, &run, request("hi")).1, Err(Error::Closed(_))));
    apply(&host.provisioner(&run, "notify").unwrap(), &run, request("hi")).1.unwrap();
}

#[test]
fn provisioners_are_found_where_terraform_keeps_them_and_never_displace_a_built_in_by_chance() {
    let lab = Lab::new();
    let files = [
        "bin/terraform-provisioner-local-exec",
        "plugins/terraform-provisioner-file",
        "me/.terraform.d/plugins/terraform-provisioner-x_v1.9.0",
    ];
    files
        .iter()
        .chain(&["me/.terraform.d/plugins/terraform-provisioner-x_v1.10.0_x5"])
        .for_each(|path| lab.script(path, ""));
    let host = lab.builder().env("HOME", lab.path("me")).env("PATH", lab.path("bin")).build().unwrap();
    let find = |text: &str| host.locate(provhost::ToSpec::to_spec(text, Kind::Provisioner).unwrap());
    assert_eq!(find("local-exec").unwrap().via, Via::BuiltIn);
    assert_eq!(find("file").unwrap().via, Via::PluginDir(lab.path("plugins")));
    assert_eq!(["x", "x@1.9.0"].map(|text| find(text).unwrap().version.unwrap().to_string()), ["1.10.0", "1.9.0"]);
    assert_has(find("x@2.0.0").unwrap_err(), &["Terraform's plugin directory; it has only"]);
    assert_eq!(host.installed().iter().filter(|found| found.via == Via::TerraformDir).count(), 2);
    assert_has(host.load(&host.begin().unwrap(), lab.path(files[0])).unwrap_err(), &["is no provider"]);
}

#[test]
fn a_plugin_with_a_bad_handshake_is_an_error_that_leaves_nothing() {
    let cases = [
        ("1|4|unix|/s|netrpc|", "protocol 4 over netrpc"),
        ("1|5|unix|$TMPDIR/absent|grpc|", "lost its connection"),
        ("", "exited with status 0"),
    ];
    for (line, reason) in cases {
        let lab = Lab::new();
        let rest = if line.is_empty() { "" } else { "exec sleep 600" };
        lab.script(
            "plugins/terraform-provisioner-x",
            &format!("echo pid $$; echo \"dir $TMPDIR\"; echo cert $PLUGIN_CLIENT_CERT.; echo \"{line}\"; {rest}"),
        );
        let host = lab.builder().env("PLUGIN_CLIENT_CERT", "inherited").build().unwrap();
        assert_has(
            host.provisioner(&host.begin().unwrap(), "x").unwrap_err(),
            &["x failed to start", reason, "cert ."],
        );
        assert!(is_reaped(lab.heard("pid ").parse().unwrap()) && !std::path::Path::new(&lab.heard("dir ")).exists());
    }
}

#[test]
fn a_served_provisioner_is_shut_down_by_its_protocol_whatever_its_folder_is_called() {
    let lab = Lab::new();
    lab.write("a b%#?/keep", "");
    std::fs::create_dir(lab.path("plugins")).unwrap();
    std::os::unix::fs::symlink(PROVHOST, lab.path("plugins/terraform-provisioner-remote-exec")).unwrap();
    let host = lab.builder().env("TMPDIR", lab.path("a b%#?")).close_timeout(std::time::Duration::MAX).build().unwrap();
    let run = host.begin().unwrap();
    let spare = host.ensure(&run, [PluginSpec::new(Kind::Provisioner, "remote-exec")], Kind::ALL).unwrap().remove(0);
    let exec = host.provisioner(&run, "remote-exec").unwrap();
    assert!(exec.info().pid.is_some() && exec.info().pid == spare.pid);

    exec.validate(&run, props! { "inline": "a lone string" }).unwrap();
    exec.validate(&run, props! { "inline": [Value::Unknown], "script": Value::Unknown }).unwrap();
    let error = exec.validate(&run, props! { "inline": [props! {}], "script": "x" }).unwrap_err();
    assert_has(error, &["inline[0]: must be a string", "script: conflicts with inline"]);
    exec.close();
    assert_eq!(std::fs::read_dir(lab.path("a b%#?")).unwrap().count(), 1);
}

#[test]
fn a_served_provisioner_explains_what_its_host_has_to_do() {
    let cookie = ("TF_PLUGIN_MAGIC_COOKIE", "d602bf8f470bc67ca7faa0386276bbdd4330efaf76d1a219cb4d6991ca9872b2");
    let cases = [
        (vec![], "is a provisioner plugin"),
        (vec![cookie, ("PLUGIN_CLIENT_CERT", "x")], "TF_DISABLE_PLUGIN_TLS=1"),
        (vec![cookie, ("PLUGIN_PROTOCOL_VERSIONS", "4,6")], "protocol 5"),
    ];
    for (variables, reason) in cases {
        Running::start(Command::new(PROVHOST).args(["serve", "file"]).env_clear().envs(variables), "")
            .finish()
            .fails(1, &[reason]);
    }
}

#[test]
fn a_connection_that_ssh_could_misread_never_reaches_it() {
    let lab = Lab::new();
    let cases = [
        ("host=-oProxyCommand=x", "connection.host: must be a host name"),
        ("host=root@localhost", "connection.host: must be a host name"),
        ("host=localhost:2222", "must not include the port"),
        ("host=localhost --connection bastion_host=$(x)", "connection.bastion_host"),
        ("host=localhost --connection user=-x", "connection.user"),
        ("host=localhost --connection type=winrm", "WinRM is not supported"),
        ("host=localhost --connection port=70000 --connection timeout=5", "must be a duration"),
        ("host=localhost --connection private_key=id_ed25519", "not its path"),
        ("host=localhost --connection hostkey=x", "did you mean \"host_key\""),
    ];
    lab.script("bin/ssh", &format!("echo > '{}'", lab.text("reached")));
    for (connection, reason) in cases {
        lab.cli_with(
            ("PATH", &lab.text("bin")),
            &format!("provision remote-exec inline=true --connection {connection}"),
        )
        .fails(1, &[reason]);
    }
    assert!(!lab.path("reached").exists());
}
