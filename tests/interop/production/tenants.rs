//! A service with many tenants, on one process of each provider.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;
use std::sync::Barrier;
use std::thread;

use provhost::record::{Import, Pending, Records, Replace, Target};
use provhost::store::MemoryStore;
use provhost::{Error, Host, Map, ProviderHandle, Result, Run, Value, props};
use rustix::process::Signal;
use serde_json::json;

use super::servers::{Postgres, Server, Vault};
use super::workspace::library_config;
use crate::cli::PROVHOST;
use crate::installed;
use crate::support::*;

const TENANTS: usize = 100;

struct Service<'a> {
    records: Records<'a>,
    postgres: ProviderHandle,
    vault: ProviderHandle,
}

fn password(tenant: usize) -> String {
    format!("password-{:016x}", fastrand::Rng::with_seed(tenant as u64).u64(..))
}

impl Service<'_> {
    fn reconcile(&self, run: &Run, tenant: usize) -> Result<()> {
        let name = format!("tenant_{tenant}");
        let secret = Value::secret(password(tenant));
        let role = props! { "name": &name, "connection_limit": tenant + 1, "password": secret.clone() };
        self.ensure(run, &format!("{name}/role"), Target::on(&self.postgres, "postgresql_role"), &name, role)?;
        let login =
            props! { "mount": "secret", "name": &name, "data_json": props! { "password": secret }.to_json_text() };
        let target = Target::on(&self.vault, "vault_kv_secret_v2");
        self.ensure(run, &format!("{name}/login"), target, &format!("secret/data/{name}"), login)
    }

    /// Creates or updates a resource. An interrupted create is settled by looking for the `id` that it would have made.
    fn ensure(&self, run: &Run, name: &str, target: Target, id: &str, inputs: Map) -> Result<()> {
        if matches!(self.records.load(name), Ok(state) if matches!(state.pending, Some(Pending::Create { .. }))) {
            match self.records.import_with(run, name, target.clone(), Import::new(id).inputs(inputs.clone())) {
                Err(Error::Gone { .. }) => self.records.open(name)?.forget()?,
                imported => drop(imported?),
            }
        }
        self.records.open_or_new(name, target)?.update(run, inputs, Replace::Allow)
    }
}

/// Reconciles every tenant at once, each in its own run, while this thread does something to those runs.
fn pass(host: &Host, service: &Service<'_>, meanwhile: impl FnOnce(&[Run])) -> Vec<Result<()>> {
    let runs: Vec<Run> = (0..TENANTS).map(|_| host.begin().unwrap()).collect();
    let start = &Barrier::new(TENANTS + 1);
    thread::scope(|scope| {
        let spawn = |(tenant, run)| {
            scope.spawn(move || {
                start.wait();
                service.reconcile(run, tenant)
            })
        };
        let threads: Vec<_> = runs.iter().enumerate().map(spawn).collect();
        start.wait();
        meanwhile(&runs);
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

fn roles(postgres: &Postgres) -> BTreeSet<String> {
    postgres.output("SELECT rolname FROM pg_roles WHERE rolname LIKE 'tenant%'").lines().map(String::from).collect()
}

#[test]
fn a_hundred_tenants_outlive_the_stops_of_a_third_and_a_killed_provider() {
    let (postgres, vault, lab) = (Postgres::start(), Vault::start(), Lab::new());
    let host = lab.builder().plugin_dir(installed("production-providers/plugins")).build().unwrap();
    let service = Service {
        records: Records::new(&host, MemoryStore::new()).unwrap(),
        postgres: host.shared_provider("tf:postgresql", library_config(&postgres)).unwrap(),
        vault: host.shared_provider("tf:vault", library_config(&vault)).unwrap(),
    };
    let warm_up = host.begin().unwrap();
    service.vault.start(&warm_up).unwrap();
    let vault_pid = host.pool_snapshot().processes().next().unwrap().pid.unwrap();
    warm_up.finish();

    let mut mid_create = 0;
    let first = pass(&host, &service, |runs| {
        // By now every tenant is somewhere in its work, and the first have reached Vault.
        eventually("some have a login", || {
            service.records.list("").unwrap().iter().any(|name| name.ends_with("login"))
        });
        for run in runs.iter().step_by(3) {
            run.stopper().stop();
            mid_create += run.stopper().awaited().len();
        }
        if is_alive(vault_pid) {
            signal(vault_pid, Signal::KILL);
        }
    });
    assert!(mid_create > 0, "no stop met a create");
    for (tenant, result) in first.iter().enumerate().filter(|(tenant, _)| tenant % 3 != 0) {
        // Only a mutation that was inside the killed process may fail.
        if let Err(error) = result {
            let origin = error.origin().unwrap();
            assert!(matches!(error, Error::Exited { .. }) && origin.operation == "Create", "{tenant}: {error}");
            assert_has(&origin.plugin, &["vault"]);
        }
        assert!(roles(&postgres).contains(&format!("tenant_{tenant}")));
    }
    for role in roles(&postgres) {
        let state = service.records.load(&format!("{role}/role")).expect("a role was lost");
        assert!(state.resource.is_some() || state.pending.is_some());
    }

    pass(&host, &service, |_| {}).into_iter().for_each(|result| result.unwrap());
    assert_eq!(roles(&postgres).len(), TENANTS);
    for tenant in 0..TENANTS {
        let role = postgres.row(&format!("SELECT rolconnlimit FROM pg_roles WHERE rolname = 'tenant_{tenant}'"));
        assert_eq!(role, Some(json!({"rolconnlimit": tenant + 1})));
        assert_eq!(vault.read(&format!("secret/data/tenant_{tenant}")).unwrap()["data"]["password"], password(tenant));
        assert_lacks(lab.messages().join("\n"), &password(tenant));
    }

    // A third pass changes nothing, and starts nothing.
    let written = || postgres.output("SELECT xmin FROM pg_authid ORDER BY rolname");
    let starts = || host.pool_snapshot().providers.iter().map(|provider| provider.starts).sum::<u64>();
    let before = (written(), starts());
    pass(&host, &service, |_| {}).into_iter().for_each(|result| result.unwrap());
    assert_eq!((written(), starts()), before);
    eventually("one process is left for each provider", || host.pool_snapshot().processes().count() == 2);
}

#[test]
fn the_example_adds_repairs_and_removes_tenants() {
    let (postgres, vault, lab) = (Postgres::start(), Vault::start(), Lab::new());
    lab.link("terraform.d/plugins", installed("terraform/plugins"));
    let run = |tenants: &[&str]| {
        let mut command = Command::new(Path::new(PROVHOST).with_file_name("examples/tenants"));
        command.current_dir(lab.path("")).env_clear().envs(lab.environment()).arg("state").args(tenants);
        command.env("TF_PLUGIN_CACHE_DIR", installed("production-providers/plugins"));
        let variables = [("PGHOST", "host"), ("PGPORT", "port"), ("PGUSER", "username"), ("PGPASSWORD", "password")];
        for (name, key) in variables {
            command.env(name, postgres.config()[key].to_string().trim_matches('"'));
        }
        command.env("PGSSLMODE", "disable").env("VAULT_ADDR", vault.address());
        command.env("VAULT_TOKEN", vault.config()["token"].as_str().unwrap());
        Running::start(&mut command, "").finish()
    };
    let ran = run(&["tenant_a", "tenant_b"]);
    assert_eq!(ran.succeeds().stdout.matches(": 1 started").count(), 3, "{}", ran.stdout);
    let login = vault.read("secret/data/tenants/tenant_a").unwrap()["data"].take();
    assert_eq!((login["user"].as_str(), login["password"].as_str().unwrap().len()), (Some("tenant_a"), 24));

    postgres.execute("DROP ROLE tenant_a");
    run(&["tenant_a", "tenant_c"]).succeeds();
    assert_eq!(roles(&postgres), ["tenant_a", "tenant_c"].map(String::from).into());
    assert_eq!(vault.read("secret/data/tenants/tenant_a").unwrap()["data"], login);
    assert_eq!(vault.read("secret/data/tenants/tenant_b"), None);
}

#[test]
fn an_existing_record_gets_a_rotated_password_and_is_not_taken_for_another_type() {
    let (postgres, lab) = (Postgres::start(), Lab::new());
    let host = lab.builder().plugin_dir(installed("production-providers/plugins")).build().unwrap();
    let (run, records) = (host.begin().unwrap(), Records::new(&host, MemoryStore::new()).unwrap());
    postgres.execute("CREATE ROLE operator SUPERUSER LOGIN PASSWORD 'first-Passw0rd'");
    let target = |password: &str, resource_type: &str| {
        let mut config = library_config(&postgres);
        config.values.extend(props! { "username": "operator", "password": Value::secret(password) });
        Target::on(&host.shared_provider("tf:postgresql", config).unwrap(), resource_type)
    };
    let open = |password: &str| records.open_or_new("role", target(password, "postgresql_role")).unwrap();
    open("first-Passw0rd").update(&run, props! { "name": "tenant_a" }, Replace::Refuse).unwrap();
    let as_database = records.open_or_new("role", target("first-Passw0rd", "postgresql_database"));
    assert!(matches!(as_database, Err(Error::RecordExists { .. })));

    postgres.execute("ALTER ROLE operator PASSWORD 'second-Passw0rd'");
    postgres.execute("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = 'operator'");
    assert_has(records.open("role").unwrap().delete(&run).unwrap_err(), &["password authentication failed"]);
    open("second-Passw0rd").delete(&run).unwrap();
    assert_eq!(roles(&postgres), BTreeSet::new());
}
