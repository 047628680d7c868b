//! Takes each resource type in `cases` through its whole life, and checks the server after every step.

mod backends;
mod case;
mod fuzz;
mod steps;
mod verify;

use std::thread;

use super::servers::{Helm, Kubernetes, Moto, Postgres, Vault};
use backends::Backend;
use case::Case;

/// Runs every case of a table, even if one fails. Each has a thread, so that a panic names its type.
fn check<B: Backend>(backend: &B, table: &str) {
    let cases: Vec<Case<B>> = serde_saphyr::from_str(table).unwrap();
    assert!(!cases.is_empty());
    let mut failed = Vec::new();
    for case in &cases {
        let outcome = thread::scope(|scope| {
            let builder = thread::Builder::new().name(case.resource_type.clone());
            builder.spawn_scoped(scope, || steps::run(backend, case)).unwrap().join()
        });
        if outcome.is_err() {
            failed.push(&case.resource_type);
        }
    }
    assert!(failed.is_empty(), "these types failed: {failed:?}");
}

#[test]
fn aws() {
    check(&Moto::start(), include_str!("cases/aws.yaml"));
}

#[test]
fn helm() {
    check(&Helm::on_shared_cluster(), include_str!("cases/helm.yaml"));
}

#[test]
fn kubernetes() {
    check(&*Kubernetes::shared(), include_str!("cases/kubernetes.yaml"));
}

#[test]
fn postgresql() {
    check(&Postgres::start(), include_str!("cases/postgresql.yaml"));
}

#[test]
fn vault() {
    check(&Vault::start(), include_str!("cases/vault.yaml"));
}
