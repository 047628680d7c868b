//! Keys and machines as people have them, against real SSH servers.

use std::process::Command;

use provhost::provisioner::ApplyRequest;
use provhost::{Config, Host, Map, Result, Run, Value, props};

use crate::sshd::Sshd;
use crate::support::*;

fn run_script(lab: &Lab, sshd: &Sshd, (host, run): (&Host, &Run), script: &str, more: Map) -> Result<Vec<String>> {
    let mut connection = lab.connection(sshd.port);
    connection.set("known_hosts", "known_hosts");
    connection.extend(more);
    let request = ApplyRequest::new(props! { "inline": script }, connection);
    let (lines, result) = apply(&host.provisioner(run, "remote-exec")?, run, request);
    result.map(|()| lines)
}

#[test]
fn every_key_of_the_tls_provider_logs_in_unless_ssh_lacks_its_curve() {
    let lab = Lab::with_terraform_providers();
    let sshd = lab.sshd("server");
    let host = lab.host();
    let run = host.begin().unwrap();
    let tls = host.provider(&run, "tf:tls", Config::default()).unwrap();
    let log_in = |key: &Value| run_script(&lab, &sshd, (&host, &run), "echo in", props! { "private_key": key });

    let curve = |name: &str| props! { "algorithm": "ECDSA", "ecdsa_curve": name };
    let kinds =
        [props! { "algorithm": "ED25519" }, props! { "algorithm": "RSA" }, curve("P256"), curve("P384"), curve("P521")];
    for kind in kinds {
        let key = tls.create(&run, "tls_private_key", kind.clone()).unwrap().outputs;
        lab.write("client.pub", key["public_key_openssh"].expose().as_str().unwrap());
        for form in ["private_key_pem", "private_key_pem_pkcs8", "private_key_openssh"] {
            assert_eq!(log_in(&key[form]).unwrap_or_else(|error| panic!("{kind} as {form}: {error}")), ["in"]);
        }
        let saved_on_windows = key["private_key_pem"].expose().as_str().unwrap().replace('\n', "\r\n  ");
        log_in(&format!("\u{FEFF}{saved_on_windows}").into()).unwrap();
    }

    let key = tls.create(&run, "tls_private_key", curve("P224")).unwrap().outputs;
    assert_has(log_in(&key["private_key_pem"]).unwrap_err(), &["private key cannot be used", "P224"]);
}

/// An agent of the test's own. Dropping this ends it.
struct Agent(std::process::Child);

impl Agent {
    /// It listens at `agent` in the lab, and has a new key of each name.
    fn start(lab: &Lab, names: &[&str]) -> Agent {
        let mut command = Command::new("ssh-agent");
        command.args(["-D", "-a"]).arg(lab.path("agent")).stdout(std::process::Stdio::null());
        let agent = Agent(command.spawn().unwrap());
        for name in names {
            lab.keygen(name);
            let mut add = Command::new("ssh-add");
            add.arg(lab.path(name)).env("SSH_AUTH_SOCK", lab.path("agent"));
            eventually("the agent has the key", || add.output().unwrap().status.success());
        }
        agent
    }
}

impl Drop for Agent {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

#[test]
fn the_given_key_goes_before_an_agents_many_and_those_are_tried_next() {
    let lab = Lab::new();
    let sshd = lab.sshd("server");
    let jump = lab.sshd("jump");
    let _agent = Agent::start(&lab, &["a", "b", "c", "d", "e", "f", "g"]);
    let host = lab.builder().env("SSH_AUTH_SOCK", lab.path("agent")).build().unwrap();
    let run = host.begin().unwrap();
    let count_forwarded_keys = |mut more: Map| {
        more.set("agent", true);
        run_script(&lab, &sshd, (&host, &run), "ssh-add -l | wc -l", more).unwrap()
    };
    let via_jump = |bastion_key: &str| {
        props! { "bastion_host": "127.0.0.1", "bastion_port": jump.port, "bastion_private_key": lab.read(bastion_key) }
    };

    assert_eq!(count_forwarded_keys(props! {}), ["7"]);
    assert_eq!(count_forwarded_keys(via_jump("client")), ["7"]);
    assert_eq!([sshd.connections(), jump.connections()], [2, 1]);

    // Now both servers also let in one of the agent's keys.
    lab.append("client.pub", &lab.read("b.pub"));
    lab.keygen("stranger");
    assert_eq!(count_forwarded_keys(props! { "private_key": lab.read("stranger") }), ["7"]);
    assert_eq!(count_forwarded_keys(via_jump("stranger")), ["7"]);
}

#[test]
fn a_script_in_a_noexec_folder_names_script_path() {
    let lab = Lab::new();
    let sshd = lab.sshd("server");
    // Each session gets a mount namespace of its own, in which `remote/noexec` is such a folder.
    lab.write("remote/noexec/keep", "");
    lab.script("session", r#"mount -t tmpfs -o noexec none "$HOME/noexec" && exec sh -c "$SSH_ORIGINAL_COMMAND""#);
    let forced = format!("unshare --map-root-user --mount {}", lab.text("session"));
    lab.write("client.pub", format!("command=\"{forced}\" {}", lab.read("client.pub")));
    let host = lab.host();
    let run = host.begin().unwrap();
    let fail = |script, more| run_script(&lab, &sshd, (&host, &run), script, more).unwrap_err().to_string();

    assert_has(fail("true", props! { "script_path": "~/noexec/script" }), &["script_path", "noexec;"]);
    for script in ["exit 126", "rm \"$0\"; exit 126"] {
        let own_failure = fail(script, props! {});
        assert_has(&own_failure, &["status 126"]);
        assert_lacks(own_failure, "script_path");
    }
}
