//! References, data, providers and outputs.

use provhost::deployment::{DataSpec, id, json_text, output};
use provhost::steps::{Step, When};
use provhost::store::Store;
use provhost::{Action, Error};

use super::*;

#[test]
fn unknowns_and_secrets_travel_along_references_and_a_plan_changes_nothing() {
    for cloud in Cloud::both() {
        let note = Value::concat(["$".into(), output("a", "key"), "@".into(), id("a")]);
        let deployment = cloud.disks([("b", props! { "note": note }), ("a", props! {})]);
        let deployment = deployment.output("url", output("a", "url")).output("note", output("b", "note"));
        let plan = cloud.plan(&deployment).unwrap();
        assert_eq!(actions(&plan), ["b create", "a create"]);
        assert!(plan.outputs()["url"].contains_unknown());
        assert_has(&plan, &["+ create", "\"b\"", "Plan: 2 to create."]);
        assert!(cloud.mock.resources().is_empty() && cloud.store.list("").unwrap().is_empty());
        assert!(matches!(cloud.plan(&deployment), Err(Error::Locked { .. })));
        drop(plan);

        assert_eq!(cloud.apply(&deployment), ["Create a", "Create b"]);
        let a = cloud.stored().resource("a").unwrap().resource.unwrap();
        let key = a.outputs["key"].expose().as_str().unwrap();
        let outputs = cloud.stored().outputs().unwrap();
        assert_eq!(
            outputs,
            props! { "url": a.outputs["url"].clone(), "note": Value::secret(format!("${key}@{}", a.id)) }
        );
        for entry in cloud.store.load_all("").unwrap() {
            assert_lacks(entry.text, key);
        }
    }
}

#[test]
fn an_apply_with_nothing_to_do_writes_nothing() {
    for cloud in Cloud::both() {
        let deployment =
            cloud.disks([("a", props! {}), ("b", props! { "note": output("a", "key") })]).output("id", id("b"));
        cloud.apply(&deployment);
        let before = cloud.store.load_all("").unwrap();
        assert_eq!(cloud.try_apply(&deployment).to_string(), "2 unchanged");
        assert_eq!((cloud.mutations(), cloud.store.load_all("").unwrap()), (vec![], before));
    }
}

#[test]
fn a_string_from_rust_stays_text_and_json_is_made_after_its_references() {
    let cloud = Cloud::terraform();
    let text = "${a.outputs.key} $${x} $$ ${";
    let json = json_text(props! { "from": output("a", "note") });
    cloud.apply(&cloud.disks([
        ("a", props! { "note": "say \"hi\"" }),
        ("b", props! { "note": text }),
        ("c", props! { "note": json }),
    ]));
    assert_eq!(cloud.outputs_of("b")["note"], text.into());
    assert_eq!(cloud.outputs_of("c")["note"], r#"{"from":"say \"hi\""}"#.into());

    let too_early = props! { "note": props! { "from": id("a") }.to_json_text() };
    assert_has(cloud.plan(&cloud.disks([("a", props! {}), ("b", too_early)])).unwrap_err(), &["b: ", "json_text"]);
}

#[test]
fn a_mistake_is_reported_before_anything_is_started() {
    let cloud = Cloud::terraform();
    let refers = |name| props! { "note": id(name) };
    let on_destroy = Step::new("local-exec", props! { "command": id("a") }).unwrap().when(When::Destroy);
    let two_providers =
        cloud.disks([("a", props! {})]).provider("x", "tf:acme", props! {}).provider("y", "tf:acme", props! {});
    let mistakes = [
        (cloud.disks([("a", refers("b")), ("b", refers("c")), ("c", refers("a"))]), "a -> b -> c -> a"),
        (cloud.disks([("a", refers("a"))]), "a -> a"),
        (cloud.disks([("a", props! {})]).provider("acme", "tf:acme", props! { "region": id("a") }), "a -> acme -> a"),
        (cloud.disks([("disk", props! {}), ("b", refers("dusk"))]), "did you mean \"disk\""),
        (cloud.disks([("a", props! {}), ("a", props! {})]), "this name is taken"),
        (cloud.disks([("a/b", props! {})]), "is not a name"),
        (cloud.disks([("a", refers("self"))]), "only a provisioner"),
        (cloud.disks([("a", props! {})]).data("d", cloud.look_up, props! {}).output("o", id("d")), "d.outputs"),
        (Deployment::new().resource_with("a", cloud.spec("a", props! {}).provider("db")), "no provider is declared"),
        (Deployment::new().resource_with("a", cloud.spec("a", props! {}).depends_on(["z"])), "nothing is declared"),
        (
            cloud.disks([("a", props! {})]).resource_with("b", cloud.spec("b", props! {}).step(on_destroy)),
            "only to self",
        ),
        (cloud.disks([("a", props! {})]).only(["b"]), "no resource is named"),
        (two_providers, "several providers"),
    ];
    for (deployment, message) in mistakes {
        assert_has(cloud.plan(&deployment).unwrap_err(), &[message]);
    }
    assert!(cloud.mock.take_calls().is_empty());
    let misspelt = cloud.disks([("a", props! {}), ("b", props! { "note": output("a", "ulr") })]);
    assert_has(cloud.plan(&misspelt).unwrap_err(), &["b: ", "there is no \"ulr\""]);
}

#[test]
fn data_is_read_in_the_plan_unless_it_depends_on_a_change() {
    for cloud in Cloud::both() {
        let deployment = |note: &str| {
            let waiting = DataSpec::new(cloud.look_up, props! { "name": "late" }).depends_on(["a"]);
            let inputs = props! { "note": Value::concat([output("now", "url"), output("later", "url")]) };
            let disks = cloud.disks([("a", props! { "note": note }), ("b", inputs)]);
            disks.data("now", cloud.look_up, props! { "name": "early" }).data_with("later", waiting)
        };
        let invokes = || {
            let calls = cloud.mock.take_calls().into_iter().filter(|call| call.operation == Operation::Invoke);
            Vec::from_iter(calls.map(|call| call.inputs["name"].to_string()))
        };
        let plan = cloud.plan(&deployment("one")).unwrap();
        assert_eq!(invokes(), ["early"]);
        plan.apply(&cloud.host.begin().unwrap()).unwrap();
        assert_eq!(invokes(), ["late"]);
        assert_eq!(cloud.outputs_of("b")["note"], "at/earlyat/late".into());

        assert!(!cloud.plan(&deployment("one")).unwrap().has_changes());
        assert_eq!(actions(&cloud.plan(&deployment("two")).unwrap()), ["a update", "b update"]);
        let report = cloud.try_apply(&deployment("two"));
        assert_eq!(report.resources["b"].action, Action::None, "the value turned out the same");
        assert_eq!(cloud.mutations(), ["Update a"]);
    }
}

#[test]
fn a_provider_is_configured_with_an_output_and_its_resources_are_deleted_first() {
    for cloud in Cloud::both() {
        let deployment = Deployment::new()
            .provider("outer", cloud.plugin, props! {})
            .provider("inner", cloud.plugin, props! { "region": output("server", "url") })
            .resource_with("server", cloud.spec("server", props! {}).provider("outer"))
            .resource_with("table", cloud.spec("table", props! {}).provider("inner"));
        assert_has(cloud.plan(&deployment).unwrap(), &["\"table\", once its provider can be configured", "+ name"]);
        assert_eq!(cloud.apply(&deployment), ["Create server", "Create table"]);
        let region = &cloud.stored().resource("table").unwrap().setup.config.values["region"];
        assert_eq!(*region, cloud.outputs_of("server")["url"]);
        assert_eq!(cloud.apply(&Deployment::new()), ["Delete table", "Delete server"]);
    }
}

#[test]
fn another_configuration_is_refused_unless_only_its_secrets_differ_and_a_delete_gets_those() {
    for cloud in Cloud::both() {
        let provider = |region: &str, token: &str| {
            Deployment::new().provider("acme", cloud.plugin, props! { "region": region, "token": Value::secret(token) })
        };
        let with_disk = |region, token| provider(region, token).resource_with("a", cloud.spec("a", props! {}));
        cloud.apply(&with_disk("north", "first-token"));
        let Err(Error::Step { name, source, .. }) = cloud.plan(&with_disk("south", "first-token")) else { panic!() };
        assert!(name == "a" && matches!(*source, Error::ConfigChanged { .. }));

        let configured = || {
            let calls = cloud.mock.take_calls().into_iter().filter(|call| call.operation == Operation::Configure);
            Vec::from_iter(calls.map(|call| call.inputs["token"].expose().to_string()))
        };
        configured();
        assert_eq!(actions(&cloud.plan(&provider("south", "token-of-the-south")).unwrap()), ["a delete"]);
        assert_eq!(configured(), NONE, "the stored configuration still has its process");
        cloud.plan(&provider("north", "second-token")).unwrap().apply(&cloud.host.begin().unwrap()).unwrap();
        assert_eq!((configured(), cloud.names()), (vec!["second-token".into()], vec![]));
    }
}

#[test]
fn a_terraform_resource_feeds_a_pulumi_one_and_provisioners_see_both() {
    let cloud = Cloud::terraform();
    let step = |when, words: Value| {
        Step::new("local-exec", props! { "command": Value::concat(["echo ".into(), words, " >>log".into()]) })
            .unwrap()
            .when(when)
    };
    let file = ResourceSpec::new("fs:index:File", props! { "path": "url", "content": output("a", "url") })
        .step(step(When::Create, Value::concat([output("a", "name"), output("self", "path")])))
        .step(step(When::Destroy, output("self", "path")));
    cloud.lab.write("site/log", "");
    let deployment = cloud.disks([("a", props! {})]).resource_with("file", file).working_dir(cloud.lab.path("site"));
    cloud.apply(&deployment);
    assert_eq!(Value::from(cloud.lab.read("site/url")), cloud.outputs_of("a")["url"]);

    let run = cloud.host.begin().unwrap();
    assert_eq!(
        deployment.plan_destroy(&cloud.host, &run, &cloud.store).unwrap().apply(&run).unwrap().to_string(),
        "2 deleted"
    );
    assert_eq!(cloud.lab.read("site/log"), "aurl\nurl\n");
    assert!(!cloud.lab.path("site/url").exists() && cloud.store.list("").unwrap().is_empty());
}

#[test]
fn deployments_of_different_names_share_a_store() {
    let cloud = Cloud::terraform();
    let (first, second) = (cloud.disks([("a", props! {})]).name("x"), cloud.disks([("a", props! {})]).name("x-2"));
    let _held = cloud.plan(&Deployment::new()).unwrap();
    assert_eq!([cloud.apply(&first), cloud.apply(&second)], [["Create a"]; 2]);
    assert_eq!(cloud.apply(&Deployment::new().name("x")), ["Delete a"]);
    assert_eq!(cloud.names(), ["a"]);
}

#[test]
fn a_delete_never_takes_the_credentials_of_another_provider() {
    let cloud = Cloud::terraform();
    let with_account = |deployment: Deployment, name: &str| {
        deployment.provider(name, cloud.plugin, props! { "token": Value::secret(format!("token-of-{name}")) })
    };
    let only_b = with_account(Deployment::new(), "b");
    cloud.apply(&with_account(only_b.clone(), "a").resource_with("x", cloud.spec("x", props! {}).provider("a")));
    cloud.try_apply(&only_b).into_result().unwrap();
    let operations = Vec::from_iter(cloud.mock.take_calls().iter().map(|call| call.operation));
    assert!(operations.contains(&Operation::Delete) && !operations.contains(&Operation::Configure), "{operations:?}");
}

#[test]
fn a_resource_is_read_again_with_a_configuration_that_only_the_apply_knows() {
    let cloud = Cloud::terraform();
    let deployment = |zone: &str| {
        Deployment::new()
            .provider("outer", cloud.plugin, props! {})
            .provider("inner", cloud.plugin, props! { "token": output("server", "key") })
            .resource_with("server", cloud.spec("server", props! { "zone": zone }).provider("outer"))
            .resource_with("table", cloud.spec("table", props! {}).provider("inner"))
    };
    cloud.apply(&deployment("one"));
    let plan = cloud.plan(&deployment("two")).unwrap();
    // The table goes with its server.
    cloud.mock.remove(cloud.disk, &cloud.stored().resource("table").unwrap().resource.unwrap().id).unwrap();
    assert_has(plan.apply(&cloud.host.begin().unwrap()).unwrap_err(), &["table: ", "has since gone"]);
    assert_eq!(cloud.apply(&deployment("two")), ["Create table"]);
}

#[test]
fn a_resource_that_is_deleted_early_is_made_again_by_the_same_version_of_its_provider() {
    let lab = Lab::new();
    let install = |version: &str| {
        lab.install_at(
            &format!("plugins/resource-fake-v{version}/pulumi-resource-fake"),
            "Diff:replace=key Diff:delete-first",
        );
    };
    let host = lab.host();
    let (run, store) = (host.begin().unwrap(), MemoryStore::new());
    let apply = |key: &str| {
        let deployment = Deployment::new().resource("a", THING, props! { "key": key }).resource(
            "b",
            THING,
            props! { "key": id("a") },
        );
        deployment.plan(&host, &run, &store).unwrap().apply(&run).unwrap().to_string()
    };
    install("1.0.0");
    apply("one");
    install("2.0.0");
    assert_eq!(apply("two"), "2 replaced");
    let version = StoredDeployment::new(&host, &store).unwrap().resource("b").unwrap().setup.version;
    assert_eq!(version.unwrap().to_string(), "1.0.0");
}
