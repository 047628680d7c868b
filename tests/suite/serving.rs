//! A Rust provider gives the same answers served as a plugin as it does in process.

use std::collections::BTreeMap;
use std::process::Command;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use provhost::provider::*;
use provhost::value::Output;
use provhost::{Config, Context, Error, Failure, Map, PluginSpec, Problem, ProviderHandle, Resource, Result, Run};
use provhost::{Server, Severity, Urn, Value, Version, props};

use crate::cli::PROVHOST;
use crate::support::*;

/// Notes each request, so that a test can see what arrived.
#[derive(Clone, Default)]
struct Witness(Arc<Seen<String>>);

impl Witness {
    fn saw(&self, request: &impl std::fmt::Debug) {
        self.0.push(format!("{request:?}"));
    }
}

fn package() -> Package {
    Package::new("sub", Version::new(4, 5, 6))
}

fn detailed_diff() -> Diff {
    let property = crate::with!(PropertyDiff::new(Change::Delete); replace: true, against_inputs: true);
    let (changed, replaces, stables) = (vec!["a".into()], vec!["a".into()], vec!["s".into()]);
    crate::with!(Diff::default(); changes: Changes::Some, changed: changed, replaces: replaces, stables: stables, delete_before_replace: true, detailed: Some([("a.b".into(), property)].into()))
}

impl Provider for Witness {
    fn capabilities(&self) -> Capabilities {
        crate::with!(Capabilities::default(); secrets: true, references: true, outputs: true, preview: false)
    }

    fn version(&self, _: &Context) -> Result<Option<Version>> {
        Ok(Some(Version::new(1, 2, 3)))
    }

    fn parameterize(&self, _: &Context, parameters: &Parameters) -> Result<Package> {
        self.saw(parameters);
        Ok(package())
    }

    fn schema(&self, _: &Context, package: Option<&Package>) -> Result<String> {
        Ok(props! { "description": format!("{package:?}") }.to_string())
    }

    fn configure(&self, _: &Context, request: &ConfigureRequest) -> Result<()> {
        self.saw(request);
        let missing_keys = vec![Problem::new("region", "where")];
        if request.config.contains_key("fail") {
            Err(crate::with!(Failure::default(); missing_keys: missing_keys).into())
        } else {
            Ok(())
        }
    }

    fn diff(&self, _: &Context, request: &DiffRequest) -> Result<Diff> {
        self.saw(request);
        Ok(detailed_diff())
    }

    fn create(&self, cx: &Context, request: &CreateRequest) -> Result<Resource> {
        let resource = crate::with!(Resource::new(&request.urn, "made", request.inputs.clone()); private: vec![0, 255]);
        if request.inputs.contains_key("slow") {
            cx.status("creating");
            let _ = cx.stopped().recv();
            return Err(Error::with_partial("stopped half-way", resource));
        }
        Ok(resource)
    }

    fn delete(&self, _: &Context, request: &DeleteRequest) -> Result<()> {
        self.saw(&request.resource.private);
        Ok(())
    }

    fn invoke(&self, cx: &Context, request: &InvokeRequest) -> Result<Map> {
        let said = request.args.get("say").map(|value| value.expose().to_string()).unwrap_or_default();
        match request.token.as_str() {
            "log" => cx.log(Severity::Warning, said),
            "fail" => return Err(Error::failed(said)),
            "refuse" => return Err(Error::property("say", said)),
            "panic" => panic!("a bug"),
            _ => cx.check()?,
        }
        Ok(props! {})
    }

    fn call(&self, _: &Context, request: &CallRequest) -> Result<CallResult> {
        self.saw(request);
        Ok(crate::with!(CallResult::new(request.args.clone()); dependencies: request.dependencies.clone()))
    }

    fn construct(&self, _: &Context, request: &ConstructRequest) -> Result<Constructed> {
        self.saw(request);
        Ok(crate::with!(Constructed::new(THING, request.inputs.clone()); dependencies: request.dependencies.clone()))
    }
}

/// Runs the test in process, and then over the wire.
fn both_ways(test: impl Fn(&Lab, &Witness, &Run, &ProviderHandle)) {
    for served in [false, true] {
        let (lab, witness) = (Lab::new(), Witness::default());
        let (server, local) = (Server::start(witness.clone(), None).unwrap(), witness.clone());
        let host = lab.builder().provider("witness", move || local.clone()).build().unwrap();
        let run = host.begin().unwrap();
        let spec = if served { PluginSpec::attached("witness", server.port()) } else { "witness".parse().unwrap() };
        test(&lab, &witness, &run, &host.provider(&run, spec, Config::default()).unwrap());
    }
}

#[test]
fn parameters_and_configuration_arrive() {
    both_ways(|_, witness, run, provider| {
        assert_eq!(
            (provider.info().version.clone(), provider.schema(run).unwrap()),
            (Some(Version::new(1, 2, 3)), r#"{"description":"None"}"#.into())
        );
        for parameters in [Parameters::Args(vec!["a".into(), "b".into()]), Parameters::Value(package(), vec![1, 2])] {
            let config = crate::with!(Config::default(); values: props! { "token": Value::secret("x") }, parameters: Some(parameters.clone()));
            provider.configure(run, &config).unwrap();
            let expected = ConfigureRequest::new(
                Urn::from("pulumi:providers:sub").with_name("default"),
                props! { "token": Value::secret("x"), "version": "4.5.6" },
            );
            assert!(witness.0.all().ends_with(&[format!("{parameters:?}"), format!("{expected:?}")]));
        }
        assert_eq!(
            Value::from_json(&provider.schema(run).unwrap()).unwrap()["description"],
            format!("{:?}", Some(package())).into()
        );
        assert_eq!(
            provider.configure(run, &props! { "fail": true }.into()).unwrap_err().to_string(),
            "Configure on witness failed:\n  set the missing config key region: where",
        );
    });
}

#[test]
fn a_resource_keeps_its_private_bytes_and_a_diff_its_detail() {
    both_ways(|_, witness, run, provider| {
        let resource = provider.create(run, THING, props! { "a": 1 }).unwrap();
        assert_eq!((&resource.outputs, &resource.private[..]), (&props! { "a": 1 }, &[0, 255][..]));
        let request = crate::with!(DiffRequest::new(resource.clone(), props! { "a": Value::Unknown }); ignore_changes: vec!["b".into()]);
        assert_eq!(provider.protocol(run).diff(&request).unwrap(), detailed_diff());
        provider.delete(run, &resource).unwrap();
        assert!(witness.0.all().ends_with(&[format!("{request:?}"), "[0, 255]".into()]));
        assert_eq!(
            provider.preview_create(run, THING, props! { "slow": true }).unwrap().id,
            "",
            "it has no preview, so it saw none"
        );
    });
}

#[test]
fn methods_and_components_carry_everything() {
    let (urn, text) = (Urn::from(THING), |text: &str| vec![text.to_owned()]);
    let values = props! { "out": Output { value: Value::secret(Value::Unknown), dependencies: vec![urn.clone()] } };
    let dependencies = BTreeMap::from([("out".into(), vec![urn.clone()])]);
    let deployment = crate::with!(Deployment::default(); organization: "org".into(), project: "project".into(), stack: "stack".into(), dry_run: true, parallel: 3, config: props! { "p:open": "a", "p:key": Value::secret("b") }, monitor: "127.0.0.1:1".into());
    let options = crate::with!(ResourceOptions::default(); parent: Some(urn.with_name("parent")), depends_on: vec![urn.with_name("other")], providers: [("p".into(), "ref".into())].into(), protect: Some(true), retain_on_delete: Some(false), deleted_with: Some(urn.with_name("with")), ignore_changes: text("i"), replace_on_changes: text("r"), additional_secret_outputs: text("s"), timeouts: Some(crate::with!(CustomTimeouts::default(); create: "1m".into(), update: "2m".into(), delete: "3m".into())));
    let call =
        crate::with!(CallRequest::new("t", values.clone(), deployment.clone()); dependencies: dependencies.clone());
    let construct = crate::with!(ConstructRequest::new("t", "n", values.clone(), deployment); dependencies: dependencies.clone(), options: options);
    both_ways(|_, witness, run, provider| {
        let (values, dependencies) = (values.clone(), dependencies.clone());
        assert_eq!(
            provider.protocol(run).call(&call).unwrap(),
            crate::with!(CallResult::new(values.clone()); dependencies: dependencies.clone())
        );
        assert_eq!(
            provider.protocol(run).construct(&construct).unwrap(),
            crate::with!(Constructed::new(urn.clone(), values); dependencies: dependencies)
        );
        assert!(witness.0.all().ends_with(&[format!("{call:?}"), format!("{construct:?}")]));
    });
}

#[test]
fn logs_errors_and_panics_reach_the_host_with_no_secret() {
    both_ways(|lab, _, run, provider| {
        let invoke = |token| provider.invoke(run, token, props! { "say": Value::secret("hunter2") });
        invoke("log").unwrap();
        assert_eq!(
            lab.events.all().into_iter().map(|e| (e.severity, e.message)).collect::<Vec<_>>(),
            [(Severity::Warning, "[secret]".into())]
        );
        assert_eq!(invoke("fail").unwrap_err().to_string(), "Invoke on witness failed: [secret]");
        assert_eq!(invoke("refuse").unwrap_err().to_string(), "Invoke on witness failed:\n  say: [secret]");
        assert!(!invoke("fail").unwrap_err().is_uncertain() && invoke("panic").unwrap_err().is_uncertain());
        assert_has(invoke("panic").unwrap_err(), &["panicked: a bug"]);
        assert!(matches!(provider.read(run, &Resource::new(THING, "id", props! {})), Err(Error::Unimplemented { .. })));

        let long = "é".repeat(10_000);
        let error = provider.invoke(run, "fail", props! { "say": &long }).unwrap_err().to_string();
        assert!(
            error.ends_with(&long) || (error.len() < 2000 && lab.messages().contains(&long)),
            "all of it arrives, one way or the other"
        );
    });
}

#[test]
fn cancel_reaches_a_running_call_and_its_partial_state_comes_back() {
    both_ways(|lab, _, run, provider| {
        thread::scope(|scope| {
            let create = scope.spawn(|| provider.create(run, THING, props! { "slow": true }));
            assert_eq!(lab.events.wait(|event| event.ephemeral.then(|| event.urn.clone())), Some(THING.into()));
            run.stopper().stop();
            let error = create.join().unwrap().unwrap_err();
            let partial = error.partial().unwrap();
            assert_eq!(
                (partial.id.as_str(), &partial.private[..], &partial.outputs),
                ("made", &[0, 255][..], &props! { "slow": true })
            );
        });
    });
}

#[test]
fn a_served_provider_goes_on_after_a_stop_and_answers_its_calls_when_shut_down() {
    let (lab, server) = (Lab::new(), Server::start(Witness::default(), None).unwrap());
    let host = lab.host();
    let attach =
        |run: &Run| host.provider(run, PluginSpec::attached("witness", server.port()), Config::default()).unwrap();
    let run = host.begin().unwrap();
    let _first = attach(&run);
    run.stopper().stop();
    run.finish();

    let run = host.begin().unwrap();
    let second = attach(&run);
    second.invoke(&run, "check", props! {}).unwrap();
    thread::scope(|scope| {
        let create = scope.spawn(|| second.create(&run, THING, props! { "slow": true }));
        lab.heard("creating");
        server.shut_down();
        server.wait();
        assert_eq!(create.join().unwrap().unwrap_err().partial().unwrap().id, "made");
    });
}

#[test]
fn a_link_with_a_plugins_name_serves_the_built_in_provider() {
    let lab = Lab::new();
    std::fs::create_dir(lab.path("plugins")).unwrap();
    std::os::unix::fs::symlink(PROVHOST, lab.path("plugins/pulumi-resource-fs")).unwrap();
    let host = lab.builder().close_timeout(Duration::MAX).build().unwrap();
    let run = host.begin().unwrap();
    let provider = host.provider(&run, "fs", Config::default()).unwrap();
    assert_eq!(provider.info().path, Some(lab.path("plugins/pulumi-resource-fs")));
    assert_eq!(
        provider.invoke(&run, "fs:index:stat", props! { "path": "plugins" }).unwrap()["kind"],
        "directory".into()
    );
}

#[test]
fn a_served_plugin_ends_when_the_host_that_started_it_is_gone() {
    let unused = UnusedPort::new();
    let mut orphan = ByHand::start(Command::new(PROVHOST).args([
        "serve",
        "fs",
        "--logtostderr",
        &format!("127.0.0.1:{}", unused.port),
    ]));
    eventually("it notices", || !orphan.is_running());
    assert!(orphan.child.wait().unwrap().success());
}

#[test]
fn a_stream_that_nobody_reads_does_not_hold_up_a_shutdown() {
    struct Flood;
    impl Provider for Flood {
        fn stream_invoke(&self, _: &Context, _: &InvokeRequest, sink: Sink<Map>) -> Result<()> {
            std::iter::repeat(props! { "text": "x".repeat(1 << 20) }).try_for_each(sink)
        }
    }
    let (server, host) = (Server::start(Flood, None).unwrap(), Lab::new().host());
    let run = host.begin().unwrap();
    let provider = host.load(&run, PluginSpec::attached("flood", server.port())).unwrap();
    let each = |_| {
        server.shut_down();
        Ok(())
    };
    assert!(provider.stream_invoke(&run, "any", props! {}, each).is_err());
}
