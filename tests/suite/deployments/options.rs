//! The options of a deployment's resources.

use std::time::Duration;

use provhost::Error;
use provhost::deployment::id;
use provhost::record::Options;
use provhost::store::{Entry, Revision, Store};

use super::*;
use crate::with;

#[test]
fn a_protected_resource_is_neither_replaced_nor_removed_and_a_retained_one_is_only_forgotten() {
    for cloud in Cloud::both() {
        let deployment = |zone: &str, options: &Options| {
            Deployment::new().resource_with("a", cloud.spec("a", props! { "zone": zone }).options(options.clone()))
        };
        let protected = with!(Options::default(); protect: true);
        cloud.apply(&deployment("one", &protected));
        for refused in [deployment("two", &protected), Deployment::new()] {
            assert!(
                matches!(cloud.plan(&refused), Err(Error::Step { source, .. }) if matches!(*source, Error::Protected { .. }))
            );
        }
        assert_eq!(cloud.apply(&deployment("one", &with!(Options::default(); retain_on_delete: true))), NONE);
        assert_eq!((cloud.apply(&Deployment::new()), cloud.names()), (vec![], vec!["a".into()]));
        assert!(cloud.stored().resources().unwrap().is_empty());
    }
}

#[test]
fn an_ignored_input_keeps_its_value() {
    for cloud in Cloud::both() {
        let options = with!(Options::default(); ignore_changes: vec!["note".parse().unwrap()]);
        let deployment = |note: &str| {
            Deployment::new().resource_with("a", cloud.spec("a", props! { "note": note }).options(options.clone()))
        };
        cloud.apply(&deployment("one"));
        assert_eq!((cloud.apply(&deployment("two")), &cloud.outputs_of("a")["note"]), (vec![], &"one".into()));
    }
}

#[test]
fn an_import_is_planned_without_a_write_and_then_brought_to_its_inputs() {
    for cloud in Cloud::both() {
        let existing = cloud.mock.insert(cloud.disk, props! { "name": "a", "note": "by hand" }).unwrap();
        let deployment = |id_to_import: &str| {
            cloud
                .disks([("b", props! { "note": id("a") })])
                .resource_with("a", cloud.spec("a", props! { "note": "declared" }).import(id_to_import))
        };
        assert_has(cloud.plan(&deployment("absent")).unwrap_err(), &["a: ", "absent"]);
        assert_has(
            cloud.plan(&deployment(&existing.id)).unwrap(),
            &["+ import", "\"by hand\" -> \"declared\"", "1 to import"],
        );
        assert!(cloud.store.list("").unwrap().is_empty());
        assert_eq!(cloud.apply(&deployment(&existing.id)), ["Update a", "Create b"]);
        assert_eq!(cloud.outputs_of("b")["note"], existing.id.into());
    }
}

/// A store that fails every write from the one with this number on, as if its process had been killed there.
#[derive(Clone)]
struct Dying(MemoryStore, std::sync::Arc<parking_lot::Mutex<usize>>);

impl Dying {
    fn count_write(&self) -> Result<()> {
        let mut left = self.1.lock();
        *left = left.checked_sub(1).ok_or_else(|| Error::store("killed"))?;
        Ok(())
    }
}

impl Store for Dying {
    fn load(&self, name: &str) -> Result<Option<Entry>> {
        self.0.load(name)
    }

    fn save(&self, name: &str, text: &str, replaces: Option<&Revision>) -> Result<Revision> {
        self.count_write().and_then(|()| self.0.save(name, text, replaces))
    }

    fn remove(&self, name: &str, revision: &Revision) -> Result<()> {
        self.count_write().and_then(|()| self.0.remove(name, revision))
    }

    fn list(&self, prefix: &str) -> Result<Vec<String>> {
        self.0.list(prefix)
    }

    fn key(&self) -> Result<Option<provhost::Secret<String>>> {
        self.0.key()
    }
}

#[test]
fn a_move_changes_no_resource_wherever_it_is_interrupted() {
    for writes in 0..5 {
        for cloud in Cloud::both() {
            cloud.apply(&cloud.disks([("old", props! {}), ("user", props! { "note": id("old") })]));
            let moved = cloud.disks([("user", props! { "note": id("new") })]);
            let moved = moved.resource_with("new", cloud.spec("old", props! {}).moved_from("old"));
            assert_has(cloud.plan(&moved).unwrap(), &["~ move \"old\" to \"new\"", "Plan: 1 to move."]);

            let (run, dying) =
                (cloud.host.begin().unwrap(), Dying(cloud.store.clone(), std::sync::Arc::new(writes.into())));
            let report = moved.plan(&cloud.host, &run, &dying).unwrap().try_all(&run);
            assert_eq!(report.is_success(), writes == 4, "{:?}", report.errors);
            assert_eq!([cloud.mutations(), cloud.apply(&moved)], [NONE; 2]);
            assert_eq!(Vec::from_iter(cloud.stored().resources().unwrap().into_keys()), ["new", "user"]);
            assert_eq!(cloud.apply(&Deployment::new().parallel(1)), ["Delete user", "Delete old"]);
        }
    }
}

#[test]
fn the_timeout_of_one_resource_disturbs_no_other() {
    let lab = Lab::new();
    lab.install_at("plugins/terraform-provider-fake", "Create:say Create:await-file=$name");
    let host = lab.builder().env("FAKE_CLOUD", lab.path("cloud")).build().unwrap();
    let (run, store) = (host.begin().unwrap(), MemoryStore::new());
    let mut options = Options::default();
    options.timeouts.create = Some(Duration::from_secs(2));
    let deployment = Deployment::new()
        .resource("slow", "fake_thing", props! { "name": "slow" })
        .resource_with("stuck", ResourceSpec::new("fake_thing", props! { "name": "stuck" }).options(options));
    let plan = deployment.plan(&host, &run, &store).unwrap();
    std::thread::scope(|scope| {
        let apply = scope.spawn(|| plan.apply(&run));
        lab.heard_times("in Create", 2);
        eventually("it drains", || host.pool_snapshot().processes().any(|process| process.is_draining));
        assert!(lab.calls("Cancel").is_empty());
        lab.write("slow", "");
        eventually("it is sent Stop", || !lab.calls("Cancel").is_empty());
        lab.write("stuck", "");
        apply.join().unwrap().unwrap();
    });
}

#[test]
fn a_rename_without_moved_from_is_pointed_out_and_one_by_import_is_refused() {
    for cloud in Cloud::both() {
        let named = |name: &str, spec: ResourceSpec| Deployment::new().resource_with(name, spec);
        let disk = || cloud.spec("a", props! {});
        cloud.apply(&named("old", disk()));
        assert_has(cloud.plan(&named("new", disk())).unwrap(), &["use moved_from: old"]);
        assert!(!cloud.plan(&named("new", cloud.spec("b", props! {}))).unwrap().to_string().contains("moved_from"));

        let id = cloud.mock.resources()[0].id.clone();
        assert_has(cloud.plan(&named("new", disk().import(&*id))).unwrap_err(), &["new: ", "use moved_from: old"]);
        let both = named("old", disk()).resource_with("new", disk().import(&*id));
        assert_has(cloud.plan(&both.only(["new"])).unwrap_err(), &["the state has as old"]);

        cloud.stored().forget("old").unwrap();
        let twice = named("x", disk().import(&*id)).resource_with("y", disk().import(&*id));
        assert_has(cloud.plan(&twice).unwrap_err(), &["imports the same resource as y"]);
    }
}

#[test]
fn a_change_of_options_alone_is_shown_and_one_of_type_heeds_the_declared_protection() {
    for cloud in Cloud::both() {
        let deployment = |type_token: &str, protect| {
            let spec = ResourceSpec::new(type_token, props! { "name": "a" });
            Deployment::new().resource_with("a", spec.options(with!(Options::default(); protect: protect)))
        };
        cloud.apply(&deployment(cloud.disk, false));
        assert_has(cloud.plan(&deployment(cloud.tape, true)).unwrap_err(), &["is protected"]);
        let plan = cloud.plan(&deployment(cloud.disk, true)).unwrap();
        assert!(plan.has_changes());
        assert_has(plan, &["~ store the options of", "~ protect: false -> true"]);
        assert_eq!(cloud.apply(&deployment(cloud.disk, true)), NONE);
    }
}

#[test]
fn a_misspelt_moved_from_deletes_nothing_and_a_move_is_counted() {
    for cloud in Cloud::both() {
        let moved = |old: &str| Deployment::new().resource_with("toggles", cloud.spec("a", props! {}).moved_from(old));
        cloud.apply(&Deployment::new().resource_with("flags", cloud.spec("a", props! {})));
        assert_has(cloud.plan(&moved("flag")).unwrap_err(), &["the state has no flag; did you mean \"flags\"?"]);
        assert_eq!(cloud.try_apply(&moved("flags")).to_string(), "1 moved");
    }
}

#[test]
fn a_forced_replacement_reaches_its_dependents_even_if_its_own_inputs_were_unknown() {
    for cloud in Cloud::both() {
        let deployment =
            cloud.disks([("a", props! {}), ("b", props! { "note": id("a") }), ("c", props! { "note": id("b") })]);
        cloud.apply(&deployment);
        let old_ids =
            Vec::from_iter(["a", "b"].map(|name| cloud.stored().resource(name).unwrap().resource.unwrap().id));

        let report = cloud.try_apply(&deployment.clone().force_replace(["a", "b"]));
        assert_eq!(report.to_string(), "1 updated, 2 replaced");
        assert_eq!(cloud.names(), ["a", "b", "c"]);
        assert!(cloud.mock.resources().iter().all(|resource| !old_ids.contains(&resource.id)));
        assert_eq!(cloud.apply(&deployment), NONE);
        let left_out = deployment.clone().force_replace(["c"]).only(["a"]);
        assert_has(cloud.plan(&left_out).unwrap_err(), &["the plan is limited to others"]);
        assert_has(cloud.plan(&deployment.force_replace(["d"])).unwrap_err(), &["no resource is declared as \"d\""]);
    }
}
