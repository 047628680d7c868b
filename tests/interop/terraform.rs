//! Terraform's own provisioners under our host, and ours under real Terraform and OpenTofu.

use std::path::Path;
use std::process::Command;

use provhost::provisioner::ApplyRequest;
use provhost::{PluginSpec, Source, Value, props};
use rustix::process::Signal;

use crate::cli::PROVHOST;
use crate::installed;
use crate::support::*;

fn terraforms(name: &str) -> PluginSpec {
    PluginSpec::command(name, installed("terraform/bin/terraform"), ["internal-plugin", "provisioner", name])
}

fn builder(lab: &Lab) -> provhost::HostBuilder {
    lab.builder().env("CHECKPOINT_DISABLE", "1").env("HOME", lab.path(""))
}

#[test]
fn we_drive_terraforms_local_exec() {
    let lab = Lab::new();
    let host = builder(&lab).close_timeout(std::time::Duration::MAX).build().unwrap();
    let run = host.begin().unwrap();
    let exec = host.provisioner(&run, terraforms("local-exec")).unwrap();
    assert!(exec.schema().unwrap().attributes()["command"].is_required());
    exec.validate(&run, props! { "command": Value::Unknown, "interpreter": [Value::Unknown] }).unwrap();
    assert_has(
        exec.validate(&run, props! { "comand": "x" }).unwrap_err(),
        &["did you mean \"command\"", "command: is required"],
    );

    let environment = props! { "KEY": Value::secret("hunter2"), "N": 5 };
    let (lines, result) = apply(
        &exec,
        &run,
        props! { "command": "echo $KEY $N; exit 3", "environment": environment, "interpreter": ["bash", "-c"] },
    );
    assert_eq!(lines, [r#"Executing: ["bash" "-c" "echo $KEY $N; exit 3"]"#, "[secret] 5"]);
    assert_has(result.unwrap_err(), &["Apply on local-exec failed", "exit status 3", "[secret] 5"]);
    assert!(
        apply(&exec, &run, props! { "command": "head -c 5000000 /dev/zero | tr '\\0' x" }).0.concat().len() > 5_000_000
    );

    // With no time limit on a close, this returns only if Shutdown works.
    exec.close();
    assert!(lab.events.all().iter().all(|event| event.severity == provhost::Severity::Debug), "{:?}", lab.messages());
}

#[test]
fn we_stop_terraforms_local_exec_and_end_what_it_leaves_behind() {
    let lab = Lab::new();
    let host = builder(&lab).build().unwrap();
    for _ in 0..2 {
        let run = host.begin().unwrap();
        let exec = host.provisioner(&run, terraforms("local-exec")).unwrap();
        let pids = apply_and_stop(
            &exec,
            &run,
            props! { "command": "sleep 600 & echo $!; sleep 600 & echo $!; echo ready; wait" },
        );
        assert!(matches!(run.finish(), provhost::Outcome::Stopped { unanswered } if unanswered.is_empty()));
        assert_eq!(pids.into_iter().map(dies).count(), 2);
    }
    let plugin = format!("{}~internal-plugin~provisioner~local-exec", installed("terraform/bin/terraform").display());
    let ran = lab.cli_with(("CHECKPOINT_DISABLE", "1"), &format!("provision theirs command=echo~hi --plugin {plugin}"));
    assert!(ran.succeeds().stdout.ends_with("\nhi\n"));
}

#[test]
fn terraforms_remote_exec_and_file_take_our_connection() {
    let lab = Lab::new();
    let (sshd, host) = (lab.sshd("server"), builder(&lab).build().unwrap());
    let run = host.begin().unwrap();
    let request = |config| ApplyRequest::new(config, lab.connection(sshd.port));
    let [file, exec] = ["file", "remote-exec"].map(|name| host.provisioner(&run, terraforms(name)).unwrap());
    assert_has(file.validate(&run, props! { "destination": "d" }).unwrap_err(), &["Validate on file failed", "source"]);

    apply(&file, &run, request(props! { "content": "sent", "destination": lab.text("remote/f") })).1.unwrap();
    // Its last lines of output are not always sent, so the test looks at what it did.
    apply(&exec, &run, request(props! { "inline": ["cp ~/f ~/copy"] })).1.unwrap();
    assert_eq!(lab.read("remote/copy"), "sent");
}

#[test]
fn what_a_go_plugin_prints_after_its_handshake_is_drained() {
    let lab = Lab::new();
    let host = lab.builder().plugin_dir(installed("bin")).build().unwrap();
    let run = host.begin().unwrap();
    let noisy = host.provisioner(&run, "noisy").unwrap();
    apply(&noisy, &run, props! {}).1.unwrap();
    assert_eq!(lab.events.wait(|event| (event.message == "line 19999").then_some(event.source)), Source::Stdout);
    assert_eq!(lab.events.wait(|event| (event.message == "a complaint").then_some(event.source)), Source::Stderr);
    assert!(lab.events.all().iter().all(|event| event.severity == provhost::Severity::Debug));
}

/// A folder with one resource and these provisioner blocks, where our provisioners take the place of the built-in ones.
fn project(cli: &str, provisioners: &str) -> Lab {
    let lab = Lab::new();
    for name in ["local-exec", "remote-exec", "file"] {
        lab.link(&format!("terraform-provisioner-{name}"), PROVHOST);
    }
    let example = "terraform-provisioner-wait-for-file";
    lab.link(example, Path::new(PROVHOST).with_file_name("examples").join(example));
    assert!(lab.path(example).exists(), "the examples are not built; `make interop` builds them");
    let kind = if cli == "tofu" { "terraform_data" } else { "null_resource" };
    lab.write("main.tf", format!("resource \"{kind}\" \"it\" {{\n{provisioners}\n}}\n"));
    lab.write(
        "cli.tfrc",
        format!(
            "provider_installation {{\n filesystem_mirror {{\n path = {:?}\n }}\n}}\n",
            installed("terraform/plugins")
        ),
    );
    terraform(&lab, cli, "init").finish().succeeds();
    lab
}

fn terraform_command(lab: &Lab, cli: &str, words: &str) -> Command {
    let mut command = Command::new(installed(&format!("terraform/bin/{cli}")));
    command.args(words.split(' ')).arg("-no-color").current_dir(lab.path("")).env_clear().envs(lab.environment());
    command
        .envs([("CHECKPOINT_DISABLE", "1"), ("TF_DISABLE_PLUGIN_TLS", "1"), ("TF_CLI_CONFIG_FILE", "cli.tfrc")])
        .env("HOME", lab.path(""));
    command
}

fn terraform(lab: &Lab, cli: &str, words: &str) -> Running {
    Running::start(&mut terraform_command(lab, cli, words), "")
}

fn is_tainted(lab: &Lab) -> bool {
    lab.stored("terraform.tfstate")["resources"][0]["instances"][0]["status"] == "tainted"
}

#[test]
fn real_applies_run_ours() {
    for cli in ["tofu", "terraform"] {
        let blocks = r#"
            connection {
              host = "127.0.0.1"
              port = file("port")
              user = file("user")
              private_key = file("client")
              script_path = "~/script"
            }
            provisioner "file" {
              content = "id ${self.id}"
              destination = "~/sent"
            }
            provisioner "remote-exec" { inline = "cat ~/sent" }
            provisioner "remote-exec" { inline = ["echo first", true] }
            provisioner "local-exec" {
              command = "echo $A $B > made; exit 7"
              environment = { A = 0.1, B = 9007199254740993 }
              on_failure = continue
            }
            provisioner "wait-for-file" {
              paths = "made"
              seconds = 5
            }"#;
        let lab = project(cli, blocks);
        let sshd = lab.sshd("server");
        ["port", "user"].into_iter().for_each(|key| lab.write(key, lab.connection(sshd.port)[key].to_string()));
        let ran = terraform(&lab, cli, "apply -auto-approve").finish();
        assert_has(
            &ran.succeeds().stdout,
            &["(remote-exec): id ", "(remote-exec): first", "(wait-for-file): all there"],
        );
        assert!(lab.read("made") == "0.1 9007199254740993\n" && !is_tainted(&lab));
    }
}

#[test]
fn opentofu_shows_our_diagnostics() {
    let lab = project(
        "tofu",
        "provisioner \"remote-exec\" {\n inline = \"a\"\n script = \"b\"\n}\n connection { host = \"127.0.0.1\" }",
    );
    terraform(&lab, "tofu", "validate").finish().fails(1, &["script: conflicts with inline"]);

    let lab = project("tofu", "provisioner \"local-exec\" { command = \"echo boom; exit 3\" }");
    terraform(&lab, "tofu", "apply -auto-approve").finish().fails(1, &["exited with status 3", "boom"]);
    assert!(is_tainted(&lab));
    let with_tls =
        Running::start(terraform_command(&lab, "tofu", "apply -auto-approve").env_remove("TF_DISABLE_PLUGIN_TLS"), "");
    with_tls.finish().fails(1, &["TF_DISABLE_PLUGIN_TLS=1"]);
}

#[test]
fn an_interrupted_or_killed_opentofu_leaves_none_of_our_processes() {
    for how in [Signal::INT, Signal::KILL] {
        let lab = project(
            "tofu",
            "provisioner \"local-exec\" { command = \"sleep 600 & echo $PPID $$ $! > p; mv p pids; sleep 600\" }",
        );
        let apply = terraform(&lab, "tofu", "apply -auto-approve");
        eventually("the command runs", || lab.path("pids").exists());
        let pids: Vec<u32> = lab.read("pids").split_whitespace().map(|pid| pid.parse().unwrap()).collect();
        // As Ctrl-C would.
        signal(pids[0], Signal::INT);
        apply.signal(how);
        let ran = apply.finish();
        assert_eq!(pids.into_iter().map(dies).count(), 3);
        assert!(how == Signal::KILL || is_tainted(&lab) && ran.fails(1, &["the run was stopped"]).status.is_some());
    }
}
