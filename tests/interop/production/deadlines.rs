//! `with_timeout` on a Terraform create. The protocol has no deadline, so the provider is sent Stop instead.

use std::time::{Duration, Instant};

use provhost::{Error, props};

use super::servers::{Hold, Postgres, Vault, VaultProxy};
use super::workspace::{Workspace, library_config};
use crate::support::assert_has;

/// The calls before the create have this deadline too, and must meet it on a busy machine.
const TIMEOUT: Duration = Duration::from_secs(4);

#[test]
fn a_provider_is_told_to_stop_and_then_closed() {
    let vault = Vault::start();
    let proxy = VaultProxy::start(&vault);
    let workspace = Workspace::new(&proxy);
    let host = workspace.lab.host();
    let run = host.begin().unwrap();
    let provider = host.provider(&run, "tf:vault", library_config(&proxy)).unwrap();
    let inputs = props! { "path": "notes", "type": "kv" };

    proxy.hold_next(Hold::Request, "POST", "sys/mounts/notes");
    let error = provider.with_timeout(TIMEOUT).create(&run, "vault_mount", inputs.clone()).unwrap_err();
    assert!(error.is_uncertain(), "{error:?}");
    // On a busy machine the provider's answer to Stop can miss the deadline.
    if !matches!(error, Error::Timeout { .. }) {
        assert_has(&error, &["context canceled"]);
    }

    // A provider that had not been told would send the request again, and the proxy would let that one through.
    proxy.wait_until_abandoned();
    let refused = provider.create(&run, "vault_mount", inputs).unwrap_err();
    assert!(refused.is_plugin_dead(), "{refused:?}");
    host.close().unwrap();
    assert_eq!(vault.read("sys/mounts/notes"), None);
}

/// The provider for PostgreSQL does not cancel a statement when it is sent Stop.
#[test]
fn only_a_caller_that_waits_gets_an_answer_that_comes_after_the_deadline() {
    let postgres = Postgres::start();
    let delay = TIMEOUT + Duration::from_secs(2);
    postgres.execute(&format!(
        "CREATE FUNCTION stall() RETURNS event_trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep({}); END';
         CREATE EVENT TRIGGER stall ON ddl_command_start WHEN TAG IN ('CREATE SCHEMA') EXECUTE FUNCTION stall()",
        delay.as_secs()
    ));
    let workspace = Workspace::new(&postgres);
    let host = workspace.lab.host();
    let run = host.begin().unwrap();
    let start_provider = || host.provider(&run, "tf:postgresql", library_config(&postgres)).unwrap();

    let waiting = start_provider().with_timeout(TIMEOUT).waiting_for_mutations();
    let started = Instant::now();
    let schema = waiting.create(&run, "postgresql_schema", props! { "name": "awaited" }).unwrap();
    assert!(started.elapsed() >= delay);
    assert_eq!(schema.id, "postgres.awaited");
    assert!(postgres.row("SELECT oid FROM pg_namespace WHERE nspname = 'awaited'").is_some());

    let impatient = start_provider().with_timeout(TIMEOUT);
    let error = impatient.create(&run, "postgresql_schema", props! { "name": "abandoned" }).unwrap_err();
    assert!(matches!(error, Error::Timeout { .. }), "{error:?}");
    assert!(error.is_uncertain());
}
