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
use provhost::record::{Pending, Record, Records, Replace, Target};
use provhost::store::FileStore;
use provhost::{Config, Error, Host, Map, ProviderHandle, Result, Run, props};

/// A tenant that takes longer is stopped, which disturbs no other.
const TIME_LIMIT: Duration = Duration::from_secs(120);
/// A create, update or delete that goes on for this long after a stop is cut off, and stays pending.
const KILL_AFTER: Duration = Duration::from_secs(30);
/// As many as Terraform has by default, which is what providers are tested with.
const WORKERS: usize = 10;
/// A tenant's records, in the order of their deletion.
const PARTS: [&str; 3] = ["login", "role", "password"];

struct Service<'a> {
    records: Records<'a>,
    random: ProviderHandle,
    postgres: ProviderHandle,
    vault: ProviderHandle,
}

impl<'a> Service<'a> {
    fn set_up(&self, run: &Run, tenant: &str) -> Result<()> {
        let password = self.ensure(run, tenant, "password", props! { "length": 24 })?["result"].clone();
        self.ensure(run, tenant, "role", props! { "name": tenant, "login": true, "password": password.clone() })?;
        let login = props! { "user": tenant, "password": password }.to_json_text();
        let secret = props! { "mount": "secret", "name": format!("tenants/{tenant}"), "data_json": login };
        self.ensure(run, tenant, "login", secret)?;
        Ok(())
    }

    /// Creates or updates one resource, and returns its outputs.
    fn ensure(&self, run: &Run, tenant: &str, part: &str, inputs: Map) -> Result<Map> {
        let mut record = self.open(run, tenant, part)?;
        record.update(run, inputs, Replace::Refuse)?;
        Ok(record.resource().map(|resource| resource.outputs.clone()).unwrap_or_default())
    }

    fn remove(&self, run: &Run, tenant: &str) -> Result<()> {
        for part in PARTS {
            self.open(run, tenant, part)?.delete(run)?;
        }
        Ok(())
    }

    /// Returns the record of one part. If its create was interrupted, this first looks for what that may have made.
    /// That is right only because nobody else makes a role or a secret with a tenant's name.
    fn open(&self, run: &Run, tenant: &str, part: &str) -> Result<Record<'a>> {
        let (target, id) = match part {
            "password" => (Target::on(&self.random, "random_password"), None),
            "role" => (Target::on(&self.postgres, "postgresql_role"), Some(tenant.to_owned())),
            _ => (Target::on(&self.vault, "vault_kv_secret_v2"), Some(format!("secret/data/tenants/{tenant}"))),
        };
        let name = format!("{tenant}/{part}");
        let record = self.records.open_or_new(&name, target.clone())?;
        if !matches!(record.pending(), Some(Pending::Create { refused: false, .. })) {
            return Ok(record);
        }
        drop(record);
        match id.map(|id| self.records.import(run, &name, target.clone(), &id)) {
            None | Some(Err(Error::Gone { .. })) => self.records.open(&name)?.forget_pending_create()?,
            Some(imported) => drop(imported?),
        }
        self.records.open_or_new(&name, target)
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

    let host = Host::builder().kill_after(KILL_AFTER).on_event(|event, _| eprintln!("{}", event.message)).build()?;
    // The providers take their addresses and credentials from the environment.
    let service = Service {
        records: Records::new(&host, FileStore::open(directory)?)?,
        random: host.shared_provider("tf:random", Config::default())?,
        postgres: host.shared_provider("tf:postgresql", Config::default())?,
        vault: host.shared_provider("tf:vault", Config::default())?,
    };
    let mut tenants = wanted.clone();
    for name in service.records.list("")? {
        tenants.extend(name.rsplit_once('/').map(|(tenant, _part)| tenant.to_owned()));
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
