//! One pass of a service that gives each tenant a PostgreSQL role, and puts that role's password in Vault.
//!
//! ```sh
//! export PGHOST=… PGUSER=… PGPASSWORD=… VAULT_ADDR=… VAULT_TOKEN=…
//! cargo run --example tenants -- state acme globex
//! ```
//!
//! Run it again with other names, and it adds and removes tenants. It also repairs whatever has drifted.

use std::collections::BTreeSet;
use std::process::ExitCode;
use std::thread;
use std::time::Duration;

use provhost::crossbeam_channel::{self, RecvTimeoutError};
use provhost::record::{Records, Replace, Target};
use provhost::store::FileStore;
use provhost::{Config, Error, Host, Map, ProviderHandle, Result, Run, props};

/// A tenant that takes longer is stopped, which disturbs no other.
const TIME_LIMIT: Duration = Duration::from_secs(120);
const WORKERS: usize = 16;

struct Service<'a> {
    records: Records<'a>,
    random: ProviderHandle,
    postgres: ProviderHandle,
    vault: ProviderHandle,
}

impl Service<'_> {
    fn set_up(&self, run: &Run, tenant: &str) -> Result<()> {
        let ensure = |part, provider, resource_type, inputs| {
            self.ensure(run, &format!("{tenant}/{part}"), Target::on(provider, resource_type), inputs)
        };
        let password = ensure("password", &self.random, "random_password", props! { "length": 24 })?["result"].clone();
        let role = props! { "name": tenant, "login": true, "password": password.clone() };
        ensure("role", &self.postgres, "postgresql_role", role)?;
        let login = props! { "user": tenant, "password": password }.to_json_text();
        let secret = props! { "mount": "secret", "name": format!("tenants/{tenant}"), "data_json": login };
        ensure("login", &self.vault, "vault_kv_secret_v2", secret)?;
        Ok(())
    }

    /// Creates or updates one resource, and returns its outputs.
    fn ensure(&self, run: &Run, name: &str, target: Target, inputs: Map) -> Result<Map> {
        let mut record = match self.records.open(name) {
            Err(Error::NoRecord { .. }) => self.records.new_record(name, target)?,
            opened => opened?,
        };
        record.update(run, inputs, Replace::Refuse)?;
        Ok(record.resource().map(|resource| resource.outputs.clone()).unwrap_or_default())
    }

    fn remove(&self, run: &Run, tenant: &str) -> Result<()> {
        for name in self.records.list(&format!("{tenant}/"))? {
            self.records.open(&name)?.delete(run)?;
        }
        Ok(())
    }
}

/// Does one tenant's work in a run of its own, which is stopped at the time limit.
fn with_time_limit(pass: &Run, work: impl FnOnce(&Run) -> Result<()>) -> Result<()> {
    let run = pass.child()?;
    let stopper = run.stopper();
    let (_working, ended) = crossbeam_channel::bounded::<()>(0);
    thread::spawn(move || {
        if ended.recv_timeout(TIME_LIMIT) == Err(RecvTimeoutError::Timeout) {
            stopper.stop();
        }
    });
    work(&run)
}

fn main() -> Result<ExitCode> {
    let mut arguments = std::env::args().skip(1);
    let directory =
        arguments.next().ok_or_else(|| Error::Invalid("usage: tenants STATE_DIRECTORY [TENANT…]".into()))?;
    let wanted: BTreeSet<String> = arguments.collect();

    let host = Host::builder().on_event(|event, _| eprintln!("{}", event.message)).build()?;
    // The providers take their addresses and credentials from the environment.
    let service = Service {
        records: Records::new(&host, FileStore::open(directory)?)?,
        random: host.shared_provider("tf:random", Config::default())?,
        postgres: host.shared_provider("tf:postgresql", Config::default())?,
        vault: host.shared_provider("tf:vault", Config::default())?,
    };
    let mut tenants = wanted.clone();
    for name in service.records.list("")? {
        tenants.extend(name.split('/').next().map(String::from));
    }

    // Stopping this run, as a real service would on SIGTERM, stops every tenant.
    let pass = host.begin()?;
    let (queue, waiting) = crossbeam_channel::unbounded();
    for tenant in &tenants {
        let _ = queue.send(tenant);
    }
    drop(queue);
    let reconcile = |run: &Run, tenant: &str| {
        if wanted.contains(tenant) { service.set_up(run, tenant) } else { service.remove(run, tenant) }
    };
    let work = || {
        let mut failures = 0;
        for tenant in &waiting {
            if let Err(error) = with_time_limit(&pass, |run| reconcile(run, tenant)) {
                eprintln!("{tenant}: {error}");
                failures += 1;
            }
        }
        failures
    };
    let failures: usize = thread::scope(|scope| {
        let workers: Vec<_> = (0..WORKERS).map(|_| scope.spawn(work)).collect();
        workers.into_iter().map(|worker| worker.join().unwrap_or(1)).sum()
    });

    for provider in host.pool_snapshot().providers {
        println!("{}: {} started, {} calls", provider.name, provider.starts, provider.calls);
    }
    Ok(if failures == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
