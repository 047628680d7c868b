//! Changes that are killed, stopped or timed out while Vault has their request.

use std::thread;

use provhost::props;
use provhost::record::{Record, Target};
use rustix::process::Signal;
use serde_json::json;

use super::servers::{Hold, Vault, VaultProxy};
use super::workspace::{Workspace, library_config, paths};
use crate::support::assert_has;

const CREATE_MOUNT: &str = "create vault_mount path=notes type=kv --config-file config.json --state r.json";
const MOUNT: &str = "sys/mounts/notes";
const POLICY: &str = "sys/policies/acl/reader";
const OLD_POLICY: &str = r#"path"old"{capabilities=["read"]}"#;
const NEW_POLICY: &str = r#"path"new"{capabilities=["read"]}"#;

#[test]
fn an_update_that_was_killed_converges_on_the_next_updates_inputs() {
    let vault = Vault::start();
    let again = format!("update policy={NEW_POLICY} --state r.json");
    let plain = "update --state r.json";
    // Each case has what is held, the next command, its action, and the policy that Vault must then have.
    let cases = [
        (Hold::Answer, plain, "update", OLD_POLICY),
        (Hold::Answer, again.as_str(), "none", NEW_POLICY),
        (Hold::Request, plain, "none", OLD_POLICY),
        (Hold::Request, again.as_str(), "update", NEW_POLICY),
    ];
    for (hold, next_command, action, policy) in cases {
        let proxy = VaultProxy::start(&vault);
        let workspace = Workspace::new(&proxy);
        workspace.create("vault_policy", &json!({"name": "reader", "policy": OLD_POLICY}), "r.json").succeeds();

        proxy.hold_next(hold, "PUT", POLICY);
        let running = workspace.spawn(&again);
        proxy.wait_until_holding();
        running.signal(Signal::KILL);
        assert_eq!(running.finish().status, None);
        assert_eq!(vault.read(POLICY).unwrap()["policy"] == NEW_POLICY, hold == Hold::Answer);
        assert_eq!(workspace.lab.stored("r.json")["pending"]["operation"], "update");

        let finished = workspace.cli(next_command).json();
        assert_eq!(vault.read(POLICY).unwrap()["policy"], policy, "{hold:?}, then {next_command}");
        assert_eq!(finished["action"], action, "{hold:?}, then {next_command}");
        let record = workspace.cli("show --state r.json").json();
        assert!(record["pending"].is_null(), "{record:#}");
        assert_eq!(record["inputs"]["policy"], policy);
    }
}

#[test]
fn a_create_that_a_signal_stops_stays_pending() {
    let vault = Vault::start();
    let proxy = proxy_that_holds_the_mount(&vault);
    let workspace = Workspace::new(&proxy);

    let running = workspace.spawn(CREATE_MOUNT);
    proxy.wait_until_holding();
    running.signal(Signal::INT);
    running.finish().fails(130, &[]);
    assert_pending_until_imported(&vault, &workspace);
}

#[test]
fn a_create_that_times_out_stays_pending() {
    // On a busy machine the time can run out before the request is sent. That is tried again with more time.
    for seconds in [3, 10, 40] {
        let vault = Vault::start();
        let proxy = proxy_that_holds_the_mount(&vault);
        let workspace = Workspace::new(&proxy);

        workspace.cli(&format!("{CREATE_MOUNT} --timeout {seconds}")).fails(1, &[]);
        if proxy.is_holding() {
            assert_pending_until_imported(&vault, &workspace);
            return;
        }
    }
    panic!("the request never came");
}

#[test]
fn a_create_whose_host_is_closed_stays_pending() {
    let vault = Vault::start();
    let proxy = proxy_that_holds_the_mount(&vault);
    let workspace = Workspace::new(&proxy);
    let host = workspace.lab.host();
    let mut target = Target::of("vault_mount").unwrap();
    target.config = library_config(&proxy);

    let error = thread::scope(|scope| {
        let create = scope.spawn(|| {
            let run = host.begin().unwrap();
            let inputs = props! { "path": "notes", "type": "kv" };
            Record::create(&host, &run, workspace.lab.path("r.json"), target, inputs).unwrap_err()
        });
        proxy.wait_until_holding();
        host.close().unwrap();
        create.join().unwrap()
    });
    assert!(error.is_uncertain(), "{error:?}");
    assert_pending_until_imported(&vault, &workspace);
}

/// A record keeps its provider to itself, so closing only the provider is tried on a handle.
#[test]
fn a_create_whose_provider_is_closed_is_uncertain() {
    let vault = Vault::start();
    let proxy = proxy_that_holds_the_mount(&vault);
    let workspace = Workspace::new(&proxy);
    let host = workspace.lab.host();
    let run = host.begin().unwrap();
    let provider = host.provider(&run, "tf:vault", library_config(&proxy)).unwrap();

    let error = thread::scope(|scope| {
        let create = scope.spawn(|| provider.create(&run, "vault_mount", props! { "path": "notes", "type": "kv" }));
        proxy.wait_until_holding();
        provider.close();
        create.join().unwrap().unwrap_err()
    });
    assert!(vault.read(MOUNT).is_some());
    assert_has(&error, &["context canceled"]);
    assert!(error.is_uncertain(), "{error:?}");
}

fn proxy_that_holds_the_mount(vault: &Vault) -> VaultProxy {
    let proxy = VaultProxy::start(vault);
    proxy.hold_next(Hold::Answer, "POST", MOUNT);
    proxy
}

/// The provider has answered "context canceled" with no state, although the mount exists.
fn assert_pending_until_imported(vault: &Vault, workspace: &Workspace) {
    let mount = vault.read(MOUNT).expect("the request did not make the mount");
    assert!(workspace.lab.path("r.json").exists(), "the mount exists, and its record does not");
    let pending = workspace.cli("show --state r.json").json()["pending"].take();
    assert_eq!(pending["operation"], "create");
    assert_eq!(pending["inputs"]["path"], "notes");
    for command in [CREATE_MOUNT, "update --state r.json", "delete --state r.json"] {
        workspace.cli(command).fails(1, &["a create did not finish"]);
    }

    let imported = workspace.cli("import vault_mount notes --state r.json").json();
    assert!(paths(&imported["paths"]).is_empty(), "{imported:#}");
    assert!(workspace.cli("show --state r.json").json()["pending"].is_null());
    assert_eq!(workspace.cli("update --state r.json").json()["action"], "none");
    assert_eq!(vault.read(MOUNT), Some(mount));

    workspace.cli("delete --state r.json").succeeds();
    assert_eq!(vault.read(MOUNT), None);
}
