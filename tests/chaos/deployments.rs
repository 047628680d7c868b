//! Several deployments at once share a provider and a store, while their applies are stopped at random.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;
use std::{fs, thread};

use fastrand::Rng;
use provhost::deployment::{Deployment, StoredDeployment, id};
use provhost::record::{Pending, Records};
use provhost::store::SqliteStore;
use provhost::{Config, Host, Kind, PluginSpec, Value, props};

use crate::support::*;

const DEPLOYMENTS: usize = 4;
const MOST_RESOURCES: usize = 8;

pub struct DeploymentChaos<'a> {
    host: &'a Host,
    operations: &'a AtomicU64,
    /// It has the store, the provider and that provider's objects.
    lab: Lab,
    store: SqliteStore,
    completed: AtomicU64,
    stopped: AtomicU64,
}

impl<'a> DeploymentChaos<'a> {
    pub fn new(host: &'a Host, operations: &'a AtomicU64) -> DeploymentChaos<'a> {
        // A Cancel fails a create after its object was made, which is the worst moment.
        let lab = Lab::with("Created:sleep=2 Created:fail-if-cancelled");
        lab.write("cloud/home/keep", "");
        let store = SqliteStore::open(lab.path("state.db")).unwrap();
        DeploymentChaos { host, operations, lab, store, completed: 0.into(), stopped: 0.into() }
    }

    /// How many applies have completed, and how many were stopped.
    pub fn applies(&self) -> [u64; 2] {
        [self.completed.load(SeqCst), self.stopped.load(SeqCst)]
    }

    /// Each deployment is applied in two random forms, and then destroyed.
    pub fn play_a_round(&self, random: &mut Rng) {
        thread::scope(|scope| {
            for index in 0..DEPLOYMENTS {
                let mut random = random.fork();
                scope.spawn(move || {
                    let name = format!("d{index}");
                    let records = Records::new(self.host, self.store.clone()).unwrap();
                    for _ in 0..2 {
                        self.apply(&self.declare(&name, &mut random), &records, &mut random);
                        self.audit_and_settle(&name, &records);
                    }
                    let run = self.host.begin().unwrap();
                    Deployment::new().name(&name).plan_destroy_in(&run, &records).unwrap().apply(&run).unwrap();
                    assert_eq!(self.objects_of(&name), BTreeSet::new());
                });
            }
        });
        self.lab.write("journal", "");
    }

    /// Each resource may refer to an earlier one. A new `zone` replaces it, and a new `token` updates it.
    fn declare(&self, name: &str, random: &mut Rng) -> Deployment {
        let mut plugin = PluginSpec::at(Kind::Provider, self.lab.path("plugins/pulumi-resource-fake"));
        plugin.env.insert("FAKE_CLOUD".into(), self.lab.text("cloud"));
        let mut deployment = Deployment::new().name(name).provider("fake", plugin, Config::default());
        for number in 0..random.usize(1..=MOST_RESOURCES) {
            let token = Value::secret(format!("secret-{:016x}", random.u64(..)));
            let mut inputs = props! { "name": format!("{name}-{number}"), "zone": random.u8(..2), "token": token };
            if number > 0 && random.bool() {
                inputs.set("after", id(&format!("r{}", random.usize(..number))));
            }
            deployment = deployment.resource(format!("r{number}"), THING, inputs);
            self.operations.fetch_add(1, SeqCst);
        }
        deployment
    }

    fn apply(&self, deployment: &Deployment, records: &Records<'_>, random: &mut Rng) {
        let run = self.host.begin().unwrap();
        let stopper = run.stopper();
        let steps_until_stop = AtomicU64::new(random.u64(..4 * MOST_RESOURCES as u64));
        let delay = Duration::from_micros(random.u64(..3000));
        let deployment = deployment.clone().on_progress(move |_| {
            if steps_until_stop.fetch_sub(1, SeqCst) == 0 {
                thread::sleep(delay);
                stopper.stop();
            }
        });
        match deployment.plan_in(&run, records).and_then(|plan| plan.apply(&run)) {
            Ok(_) => self.completed.fetch_add(1, SeqCst),
            Err(error) => {
                assert!(run.is_stopped(), "a live run's apply failed: {error}");
                self.stopped.fetch_add(1, SeqCst)
            }
        };
    }

    /// Checks that the store accounts for every object, and then settles each pending create as a user would.
    fn audit_and_settle(&self, name: &str, records: &Records<'_>) {
        let stored = StoredDeployment::named(records, name).unwrap();
        let mut unaccounted = self.objects_of(name);
        for (resource, state) in stored.resources().unwrap() {
            if let Some(existing) = &state.resource {
                unaccounted.remove(&existing.id);
            }
            if let Some(Pending::Create { inputs, .. }) = &state.pending {
                let object = inputs["name"].as_str().unwrap();
                if unaccounted.remove(object) {
                    fs::remove_file(self.lab.path("cloud/home").join(object)).unwrap();
                }
                stored.forget_pending_create(&resource).unwrap();
            }
        }
        assert_eq!(unaccounted, BTreeSet::new(), "these are lost");
    }

    fn objects_of(&self, name: &str) -> BTreeSet<String> {
        let entries = fs::read_dir(self.lab.path("cloud/home")).unwrap();
        let objects = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap());
        objects.filter(|object| object.starts_with(name)).collect()
    }
}
