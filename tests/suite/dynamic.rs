//! Dynamic providers written in Rust, in process and served.

use std::collections::HashMap;
use std::sync::LazyLock;
use std::thread;
use std::time::Duration;

use provhost::dynamic::{self, Dynamic, Existing, Registry, Settings};
use provhost::provider::{Changes, CheckRequest, DiffRequest};
use provhost::{Config, Context, Error, Host, Map, PluginSpec, ProviderHandle, Run, Server, Value, props};
use serde::{Deserialize, Serialize};

use crate::support::*;

const TYPE: &str = "pulumi-rust:dynamic:Resource";

/// What every `Oven` has done, each entry starting with its label.
static DONE: LazyLock<Seen<String>> = LazyLock::new(Seen::default);

fn done(label: &str) -> Vec<String> {
    DONE.all().iter().filter_map(|entry| Some(entry.strip_prefix(label)?.strip_prefix(' ')?.into())).collect()
}

fn has_done(label: &str, deed: &str, times: usize) {
    let entry = format!("{label} {deed}");
    DONE.wait_all(|all| (all.iter().filter(|each| **each == entry).count() >= times).then_some(()));
}

#[derive(Default, Serialize, Deserialize)]
struct Oven {
    label: String,
    #[serde(default)]
    extras: HashMap<String, Value>,
    #[serde(skip)]
    heat: Option<u32>,
}

#[derive(Serialize, Deserialize)]
struct Order {
    dish: String,
    #[serde(default)]
    spicy: bool,
}

impl Dynamic for Oven {
    type Inputs = Order;
    type Outputs = Map;
    const REPLACES: &[&str] = &["dish"];

    fn configure(&mut self, cx: &Context, settings: &Settings) -> dynamic::Result<()> {
        DONE.push(format!("{} configure", self.label));
        if self.label.ends_with("slow") && done(&self.label).len() == 1 {
            cx.sleep(Duration::MAX)?;
        }
        self.heat = if self.label == "strict" { Some(settings.require("heat")?) } else { settings.get("heat")? };
        Ok(())
    }

    fn check(&self, _: &Context, _: Option<Order>, order: Order) -> dynamic::Result<Order> {
        DONE.push(format!("{} check", self.label));
        if order.dish == "ice" { Err(Error::property("dish", "would melt").into()) } else { Ok(order) }
    }

    fn create(&self, cx: &Context, order: Order) -> dynamic::Result<(String, Map)> {
        DONE.push(format!("{} create", self.label));
        let key = self.extras.get("key").map(|key| format!("<{}>", key.expose()));
        let outputs =
            props! { "served": format!("hot {}", order.dish), "spicy": order.spicy, "heat": self.heat, "key": key };
        match order.dish.as_str() {
            "banquet" => has_done(&self.label, "create", 30),
            "roast" if cx.sleep(Duration::MAX).is_err() => Err(dynamic::partial("it is raw", "half", &outputs))?,
            "bomb" => panic!("it went off"),
            "file" => drop(std::fs::read("/no/such/file")?),
            _ => {}
        }
        Ok(("dish-1".into(), outputs))
    }

    fn read(&self, _: &Context, old: Existing<Self>) -> dynamic::Result<Option<Map>> {
        Ok((old.inputs()?.dish != "eaten").then_some(old.outputs()?))
    }

    fn delete(&self, _: &Context, old: Existing<Self>) -> dynamic::Result<()> {
        DONE.push(format!("{} delete {}", self.label, old.id()));
        Ok(())
    }
}

/// Has only `create`.
#[derive(Serialize, Deserialize)]
struct Bare(u8);

impl Dynamic for Bare {
    type Inputs = Map;
    type Outputs = ();

    fn create(&self, _: &Context, _: Map) -> dynamic::Result<(String, ())> {
        Ok(("bare".into(), ()))
    }
}

fn registry() -> Registry {
    Registry::new().register::<Oven>("oven").register::<Bare>("bare")
}

fn order(label: &str, dish: &str) -> Map {
    registry()
        .inputs(&Oven { label: label.into(), ..Oven::default() }, &Order { dish: dish.into(), spicy: false })
        .unwrap()
}

fn with(mut inputs: Map, more: Map) -> Map {
    inputs.extend(more);
    inputs
}

/// The served one is attached to, and so outlives a stop.
fn served() -> (Server, Host, PluginSpec) {
    let server = Server::start(registry().provider(), None).unwrap();
    let spec = PluginSpec::attached("pulumi-rust", server.port());
    (server, Lab::new().host(), spec)
}

/// Does the same in process and over the wire. The label tells the two apart.
fn both_ways(test: impl Fn(&Run, &ProviderHandle, &str)) {
    let ((_server, remote, spec), local) =
        (served(), Lab::new().builder().dynamic("pulumi-rust", &registry()).build().unwrap());
    for (host, spec, way) in [(local, "pulumi-rust".parse().unwrap(), "local"), (remote, spec, "served")] {
        let run = host.begin().unwrap();
        let label = format!("{}-{way}", thread::current().name().unwrap());
        test(&run, &host.provider(&run, spec, Config::default()).unwrap(), &label);
    }
}

#[test]
fn the_text_of_a_provider_is_secret_stable_and_read_for_ever() {
    let text = |keys: [&str; 8]| {
        let extras = keys.into_iter().map(|key| (key.into(), Value::from(1))).collect();
        let oven = Oven { label: "x".into(), extras, heat: Some(9) };
        registry().inputs(&oven, &Order { dish: "pie".into(), spicy: true }).unwrap().remove("__provider").unwrap()
    };
    let version_1 = r#"{"name":"oven","state":{"extras":{"a":1,"b":1,"c":1,"d":1,"e":1,"f":1,"g":1,"h":1},"label":"x"},"version":1}"#;
    assert_eq!(text(["a", "b", "c", "d", "e", "f", "g", "h"]), Value::secret(version_1));
    assert_eq!(text(["h", "g", "f", "e", "d", "c", "b", "a"]), Value::secret(version_1));
    both_ways(|run, provider, _| {
        let pie = provider.create(run, TYPE, props! { "__provider": version_1, "dish": "pie" }).unwrap();
        assert_eq!([&pie.inputs["__provider"], &pie.outputs["__provider"]], [&Value::secret(version_1); 2]);
    });
    assert_has(Registry::new().inputs(&Bare(1), &props! {}).unwrap_err(), &["Bare is not registered"]);
}

#[test]
fn a_text_that_cannot_be_used_is_explained_and_never_quoted() {
    let cases = [
        (r#"{"version":1,"name":"hunter2","state":{}}"#, r#"not registered here, where there are {"bare", "oven"}"#),
        (r#"{"version":1,"name":"oven","state":{"label":"hunter2"#, "is damaged"),
        ("aHVudGVyMg== hunter2", "is damaged"),
        (r#"{"version":2,"hunter2":1}"#, "needs a newer provhost"),
        (r#"{"version":1,"name":"bare","state":"hunter2"}"#, "a state that its type cannot read"),
        (r#"{"version":1,"name":"oven","state":{"labl":"hunter2"}}"#, "missing field `label`"),
    ];
    both_ways(|run, provider, _| {
        for (text, reason) in cases {
            let error = provider.create(run, TYPE, props! { "__provider": text }).unwrap_err();
            assert_has(&error, &["__provider: ", reason]);
            assert_lacks(error, "hunter2");
        }
        assert_has(provider.create(run, TYPE, props! {}).unwrap_err(), &["__provider: is missing"]);
    });
}

#[test]
fn a_resource_goes_through_its_life_with_its_secrets_marked() {
    both_ways(|run, provider, label| {
        assert_has(provider.create(run, TYPE, order(label, "ice")).unwrap_err(), &["dish: would melt"]);
        assert_has(
            provider.create(run, TYPE, with(order(label, ""), props! { "dish": 1 })).unwrap_err(),
            &["expected a string"],
        );
        assert_eq!(provider.preview_create(run, TYPE, order(label, "pie")).unwrap().id, "");
        assert_eq!(done(label), ["configure", "check", "check"]);

        let oven = Oven { label: label.into(), extras: [("key".into(), Value::secret("hunter2"))].into(), heat: None };
        let inputs = registry().inputs(&oven, &Order { dish: String::new(), spicy: false }).unwrap();
        let inputs = with(inputs, props! { "dish": Value::secret("eel"), "spicy": Value::secret(true) });
        let eel = provider.create(run, TYPE, inputs.clone()).unwrap();
        let shown = r#"{"__provider":"[secret]","heat":null,"key":"[secret]","served":"[secret]","spicy":"[secret]"}"#;
        assert_eq!(Value::from(eel.outputs.clone()).to_string(), shown);
        assert_eq!(provider.read(run, &eel).unwrap().as_ref(), Some(&eel));
        assert_eq!(provider.diff(run, &eel, inputs.clone()).unwrap().changes, Changes::None);
        assert_eq!(
            provider.diff(run, &eel, with(inputs.clone(), props! { "dish": "cod" })).unwrap().replaces,
            ["dish"]
        );
        assert_eq!(
            provider.diff(run, &eel, registry().inputs(&Bare(1), &props! {}).unwrap()).unwrap().replaces,
            ["__provider"]
        );
        assert_has(
            provider.update(run, &eel, with(inputs, props! { "spicy": false })).unwrap_err(),
            &["spicy: cannot change"],
        );
        provider.delete(run, &eel).unwrap();
        assert_eq!(done(label).last().unwrap(), "delete dish-1");
        assert_eq!(provider.read(run, &provider.create(run, TYPE, order(label, "eaten")).unwrap()).unwrap(), None);
    });
}

#[test]
fn with_only_create_the_rest_has_defaults() {
    both_ways(|run, provider, _| {
        let inputs = |state| registry().inputs(&Bare(state), &props! { "blob": "x".repeat(5 << 20) }).unwrap();
        let first = provider.create(run, TYPE, inputs(1)).unwrap();
        assert!(first.inputs == inputs(1) && provider.read(run, &first).unwrap().as_ref() == Some(&first));
        let second = provider.update(run, &first, inputs(2)).unwrap();
        assert_eq!(second.outputs, props! { "__provider": inputs(2)["__provider"].clone() });
        provider.delete(run, &second).unwrap();
        assert!(matches!(provider.schema(run), Err(Error::Unimplemented { .. })));
        assert!(matches!(provider.invoke(run, "pulumi-rust:index:f", props! {}), Err(Error::Unimplemented { .. })));
    });
}

#[test]
fn a_preview_falls_back_on_the_old_provider_and_passes_over_unknowns() {
    both_ways(|run, provider, label| {
        let (pie, protocol) = (provider.create(run, TYPE, order(label, "pie")).unwrap(), provider.protocol(run));
        let check = |olds: &Map, news: &Map| {
            protocol.check(&crate::with!(CheckRequest::new(pie.urn.clone(), news.clone()); olds: olds.clone()))
        };
        for unknown in [Value::Unknown, Value::secret(Value::Unknown)] {
            let news = props! { "__provider": unknown, "dish": "ice" };
            assert_has(check(&pie.inputs, &news).unwrap_err(), &["would melt"]);
            assert_eq!(check(&props! {}, &news).unwrap(), news);
            let news = with(news, props! { "dish": "tart" });
            assert!(check(&pie.inputs, &news).unwrap()["__provider"].contains_unknown());
            let request = DiffRequest::new(pie.clone(), news);
            assert_eq!(protocol.diff(&request).unwrap().replaces, ["dish"]);
        }
        let later = with(order(label, ""), props! { "dish": Value::Unknown });
        assert_eq!(provider.diff(run, &pie, later).unwrap().replaces, ["dish"]);
    });
}

#[test]
fn thirty_first_calls_configure_once_and_overlap() {
    both_ways(|run, provider, label| {
        let create = || provider.create(run, TYPE, order(label, "banquet")).unwrap();
        thread::scope(|scope| drop([(); 30].map(|()| scope.spawn(create))));
        assert_eq!(done(label).iter().filter(|deed| *deed == "configure").count(), 1);
    });
}

#[test]
fn a_slow_configure_holds_up_no_other_provider_nor_the_stop_and_is_tried_again() {
    let (_server, host, spec) = served();
    let run = host.begin().unwrap();
    let provider = host.provider(&run, &spec, Config::default()).unwrap();
    thread::scope(|scope| {
        let waiting = [(); 30].map(|()| scope.spawn(|| provider.create(&run, TYPE, order("very-slow", "pie"))));
        has_done("very-slow", "configure", 1);
        let roast = scope.spawn(|| provider.create(&run, TYPE, order("prompt", "roast")));
        has_done("prompt", "create", 1);
        run.stopper().stop();
        assert!(waiting.into_iter().all(|call| call.join().unwrap().is_err()));
        let error = roast.join().unwrap().unwrap_err();
        let half = error.partial().unwrap();
        assert!(
            half.id == "half" && half.outputs["served"] == "hot roast".into() && half.outputs["__provider"].is_secret()
        );
    });
    assert!(matches!(run.finish(), provhost::Outcome::Stopped { unanswered } if unanswered.is_empty()));
    let run = host.begin().unwrap();
    host.provider(&run, &spec, Config::default()).unwrap().create(&run, TYPE, order("very-slow", "pie")).unwrap();
}

#[test]
fn another_configuration_gets_other_providers() {
    both_ways(|run, provider, label| {
        let configs = [
            (props! { "heat": 1 }, 1),
            (props! { "heat": 1 }, 1),
            (props! { "provhost:heat": Value::secret("220"), "other:heat": 5 }, 220),
        ];
        for (config, heat) in configs {
            provider.configure(run, &config.into()).unwrap();
            assert_eq!(
                provider.create(run, TYPE, order(label, "pie")).unwrap().outputs["heat"].expose().as_i64(),
                Some(heat)
            );
        }
        assert_eq!(done(label).iter().filter(|deed| *deed == "configure").count(), 2);
        provider.configure(run, &Config::default()).unwrap();
        assert_has(provider.create(run, TYPE, order("strict", "pie")).unwrap_err(), &["missing config key heat"]);
        provider.configure(run, &props! { "heat": Value::secret("hunter2") }.into()).unwrap();
        let error = provider.create(run, TYPE, order(label, "pie")).unwrap_err();
        assert!(error.to_string().contains("the config key heat") && !error.is_uncertain());
    });
}

#[test]
fn a_panic_or_a_foreign_error_fails_that_call_alone_and_leaves_its_effect_open() {
    both_ways(|run, provider, label| {
        for (dish, reason) in [("bomb", "panicked: it went off"), ("file", "No such file")] {
            let error = provider.create(run, TYPE, order(label, dish)).unwrap_err();
            assert!(error.is_uncertain() && error.to_string().contains(reason), "{error}");
        }
        provider.create(run, TYPE, order(label, "pie")).unwrap();
    });
}

#[test]
fn any_providers_code_is_marked_and_masked_though_not_by_its_short_lines() {
    let (lab, code) = (Lab::with(""), "exports.handler = function (\n  id,\n  const token = \"a captured secret\";\n");
    let (_host, run, provider) = lab.start();
    let inputs = props! { "__provider": code, "text": "an id, and more", "do": "Create:err=$__provider" };
    let made = provider.create(&run, THING, inputs).unwrap();
    assert_eq!(lab.calls("Create")[0]["properties"]["__provider"], code);
    assert!(
        made.inputs["__provider"].is_secret()
            && made.outputs["__provider"].is_secret()
            && !made.outputs["text"].is_secret()
    );
    lab.heard_times("[secret]", 2);
    assert_lacks(lab.messages().concat(), "captured");
}

#[test]
fn a_record_follows_its_provider_and_deletes_a_namesake_that_another_one_made() {
    let lab = Lab::with("Create:id=same Diff:replace=place Diff:changes=0");
    lab.cli("create fake:index:Thing __provider=first place=1 --state r.json").succeeds();
    lab.write("in.yaml", "place: 2");
    lab.cli("update --input in.yaml --state r.json").fails(1, &["place changed"]);
    assert_eq!(lab.calls("Diff")[0]["properties"]["__provider"], "first");
    lab.cli("update __provider=second place=2 --replace --state r.json").succeeds();
    assert_eq!(lab.calls("Delete")[0]["properties"]["__provider"], "first");
    lab.cli("update __provider=third do=Diff:changes=1 --state r.json").succeeds();
    assert_eq!(lab.cli("show --show-secrets --state r.json").json()["outputs"]["__provider"], "third");
}

#[test]
fn the_parts_of_a_structured_secret_in_the_stacks_config_are_secrets() {
    let lab = Lab::with(r#"Create:with={"url":"db://hunter2"}"#);
    let ran = lab.cli(r#"create fake:index:Thing --secret-config shop:db={"key":"hunter2"} --state r.json"#);
    assert_eq!(ran.json()["outputs"]["url"], "[secret]");
}
