//! Starting plugins, sharing them, and the engine server that they call back.

use std::sync::{Arc, OnceLock, Weak};
use std::thread;
use std::time::Duration;

use provhost::{Config, Error, Event, Host, Kind, PluginSpec, Severity, Source, Version, props};

use crate::support::*;

#[test]
fn each_request_gets_a_process_and_the_list_names_each_version_once() {
    let lab = Lab::with("GetPluginInfo:version=v1.2");
    let (host, run, first) = lab.start();
    let second = host.provider(&run, "fake", Config::default()).unwrap();
    assert_ne!(first.info().pid, second.info().pid);
    let listed: Vec<_> = host.plugins().into_iter().map(|info| (info.name, info.version)).collect();
    assert_eq!(listed, [("fake".into(), Some(Version::new(1, 2, 0)))]);

    first.close();
    assert!(is_reaped(first.info().pid.unwrap()));
    assert!(matches!(first.invoke(&run, ECHO, props! {}), Err(Error::Closed(_))));
    second.invoke(&run, ECHO, props! {}).unwrap();
    assert_eq!(host.plugins().len(), 1);

    let pid = second.info().pid.unwrap();
    drop(second);
    assert_eq!(host.plugins(), []);
    dies(pid);
}

#[test]
fn the_port_may_follow_log_lines_and_be_dressed_up() {
    for announcement in ["PORT%0d%0a", "%20%20PORT%09%0a", "%1b[32mPORT%1b[0m%0a", "40%25%0d%1b[2KPORT%0a"] {
        let lab = Lab::with(&format!("boot:out=warming%20up%0a%0a%1b[1mv2%20ready%0d%0a boot:announce={announcement}"));
        let (_host, run, provider) = lab.start();
        provider.invoke(&run, ECHO, props! {}).unwrap();
        let events: Vec<_> =
            lab.events.all().into_iter().map(|event| (event.message, event.source, event.plugin)).collect();
        assert_eq!(events, ["warming up", "v2 ready"].map(|text| (text.into(), Source::Stdout, Some("fake".into()))));
    }
}

#[test]
fn a_plugin_with_no_usable_port_is_an_error_that_quotes_its_output() {
    let cases = [
        ("exec sleep 600", "printed no port within 2s"),
        ("exec sleep 600 >&- 2>&-", "printed no port within 2s"),
        ("echo 0; exec sleep 600", "\"0\", which is not a port"),
        ("echo 65536; exec sleep 600", "\"65536\", which is not a port"),
        ("echo PORT; exec sleep 600", "nothing listens on port"),
        ("exit 7", "exited with status 7"),
    ];
    let unused = UnusedPort::new();
    for (rest, reason) in cases {
        let lab = Lab::new();
        let rest = rest.replace("PORT", &unused.port.to_string());
        lab.script("plugins/pulumi-resource-fake", &format!("echo pid $$; echo trouble >&2; {rest}"));
        let host = lab.builder().start_timeout(Duration::from_secs(2)).build().unwrap();
        let error = host.load(&host.begin().unwrap(), "fake").unwrap_err();
        assert!(matches!(error, Error::Start { .. }), "{error:?}");
        assert_has(error, &["fake failed to start", reason, "trouble"]);
        assert!(is_reaped(lab.heard("pid ").parse().unwrap()));
    }
}

#[test]
fn a_file_that_cannot_be_run_says_why() {
    let lab = Lab::new();
    lab.script("plugins/pulumi-resource-fake", "exec /no/such/interpreter");
    let host = lab.host();
    let run = host.begin().unwrap();
    assert_has(host.load(&run, "fake").unwrap_err(), &["status 127", "/no/such/interpreter"]);

    let mut elsewhere = PluginSpec::new(Kind::Provider, "fake");
    elsewhere.working_dir = Some(lab.path("nowhere"));
    assert_has(host.load(&run, elsewhere).unwrap_err(), &["working directory", "nowhere"]);
}

#[test]
fn a_load_that_fails_late_leaves_no_process_and_no_entry() {
    let cases = [
        ("GetPluginInfo:fail=13 GetPluginInfo:message=confused", "GetPluginInfo on fake failed: confused"),
        ("GetPluginInfo:fail=12", "GetPluginInfo on fake is not implemented"),
        ("GetPluginInfo:err=dying GetPluginInfo:exit=4", "dying"),
        ("Handshake:fail=13", "Handshake on fake failed"),
        ("Configure:fail=3", "Configure on fake failed"),
        ("GetPluginInfo:version=6.6.6", "was refused: not that one"),
        ("GetPluginInfo:version=7.7.7", "the load callback panicked"),
    ];
    for (script, reason) in cases {
        let lab = Lab::with(script);
        let vetting = lab.builder().on_load(|info, _, _| match info.version.as_ref().map(|version| version.major) {
            Some(6) => Err("not that one".into()),
            Some(7) => panic!("a bug in the callback"),
            _ => Ok(()),
        });
        let host = vetting.build().unwrap();
        let run = host.begin().unwrap();
        for attempt in 0..2 {
            assert_has(host.provider(&run, "fake", Config::default()).unwrap_err(), &[reason]);
            assert!(is_reaped(lab.pids()[attempt]), "{script}");
            assert_eq!(host.plugins(), []);
        }
    }
}

#[test]
fn a_plugin_that_never_answers_its_first_calls_runs_out_of_time() {
    for method in ["GetPluginInfo", "Configure"] {
        let lab = Lab::with(&format!("{method}:hang"));
        let host = lab.builder().start_timeout(Duration::from_secs(3)).build().unwrap();
        assert_has(
            host.provider(&host.begin().unwrap(), "fake", Config::default()).unwrap_err(),
            &[method, "did not answer"],
        );
        assert!(is_reaped(lab.pids()[0]));
    }
}

#[test]
fn start_ups_overlap_and_a_hung_one_delays_nobody() {
    let lab = Lab::with("");
    lab.install("slow", "boot:say boot:await-file=go");
    let host = lab.host();
    let run = host.begin().unwrap();
    thread::scope(|scope| {
        let loads = [(); 4].map(|()| scope.spawn(|| host.load(&run, "slow")));
        lab.heard_times("in boot", 4);
        host.load(&run, "fake").unwrap();
        lab.write("go", "");
        loads.into_iter().for_each(|load| drop(load.join().unwrap().unwrap()));
    });
}

#[test]
fn with_a_cap_of_one_start_ups_are_serial() {
    let lab = Lab::with("boot:say boot:sleep=30");
    let host = lab.builder().max_parallel_starts(1).on_load(|_, host, _| {
        host.log(Event::new(Severity::Info, "ready"));
        Ok(())
    });
    let host = host.build().unwrap();
    let run = host.begin().unwrap();
    thread::scope(|scope| (0..4).for_each(|_| drop(scope.spawn(|| host.load(&run, "fake").unwrap()))));
    assert_eq!(lab.messages(), ["in boot", "ready"].repeat(4));
}

#[test]
fn the_load_callback_may_use_the_host_even_with_a_cap_of_one() {
    let lab = Lab::with("");
    lab.install("helper", "");
    lab.install_at("plugins/pulumi-language-lang", "");
    let host = lab.builder().max_parallel_starts(1).on_load(|info, host, run| {
        let language = [PluginSpec::new(Kind::Language, "lang")];
        match info.name.as_str() {
            "fake" => {
                host.provider(run, "helper", Config::default()).unwrap().invoke(run, ECHO, props! {}).unwrap();
                host.ensure(run, language, Kind::ALL).unwrap();
                assert!(!host.begin().unwrap().finish().is_stopped());
                assert!(matches!(host.close(), Err(Error::WouldDeadlock(_))));
            }
            "lang" => assert!(matches!(host.ensure(run, language, Kind::ALL), Err(Error::WouldDeadlock(_)))),
            _ => {}
        }
        Ok(())
    });
    let (host, _run, _provider) = start(host);
    assert_eq!(host.plugins().into_iter().map(|info| info.name).collect::<Vec<_>>(), ["fake", "lang"]);
}

#[test]
fn a_provider_may_need_another_plugin_while_it_boots() {
    let lab = Lab::with("boot:log=need%20helper");
    lab.install("helper", "");
    let (cell, answers) = (Arc::new(OnceLock::<Weak<Host>>::new()), Arc::new(Seen::default()));
    let builder = lab.builder().max_parallel_starts(1).on_event({
        let (cell, answers) = (cell.clone(), answers.clone());
        move |event, run| {
            let name = event.message.strip_prefix("need ").unwrap();
            answers.push(cell.wait().upgrade().unwrap().load(run.unwrap(), name).unwrap().info().name.clone());
        }
    });
    let host = Arc::new(builder.build().unwrap());
    cell.set(Arc::downgrade(&host)).unwrap();
    host.load(&host.begin().unwrap(), "fake").unwrap();
    assert_eq!(answers.all(), ["helper"]);
}

#[test]
fn ensure_filters_by_kind_reports_every_failure_and_keeps_spares() {
    let lab = Lab::with("");
    lab.install("broken", "boot:exit=2");
    lab.install_at("plugins/pulumi-language-lang", "boot:say");
    let host = lab.host();
    let run = host.begin().unwrap();
    let mut specs = Vec::from(["fake", "broken", "absent", "fake"].map(|name| PluginSpec::new(Kind::Provider, name)));
    specs.push(PluginSpec::new(Kind::Language, "lang"));

    let Err(Error::Several(failures)) = host.ensure(&run, &specs, &[Kind::Provider]) else { panic!("two should fail") };
    assert!(matches!(failures[..], [Error::Start { .. }, Error::NotFound { .. }]), "{failures:?}");
    let [spare] = &host.plugins()[..] else { panic!("only `fake` should be loaded") };
    assert_eq!(host.ensure(&run, ["fake"], Kind::ALL).unwrap()[0].pid, spare.pid);
    let taken = host.provider(&run, "fake", props! { "region": "north" }).unwrap();
    assert_eq!(taken.info().pid, spare.pid);
    assert_ne!(host.load(&run, "fake").unwrap().info().pid, spare.pid);
    assert_eq!(lab.messages(), [""; 0]);
}

#[test]
fn a_language_or_analyzer_is_started_once_however_many_ask_and_is_closed_last() {
    let lab = Lab::with("Cancel:err=provider%0a Cancel:sleep=100 Cancel:err=provider%0a");
    lab.install_at("plugins/pulumi-language-lang", "boot:say Cancel:err=language%0a");
    lab.install_at("plugins/pulumi-analyzer-rules", "boot:say");
    let (host, run, _provider) = lab.start();
    let specs = [PluginSpec::new(Kind::Language, "lang"), PluginSpec::new(Kind::Analyzer, "rules")];
    let ensure = || host.ensure(&run, &specs, Kind::ALL).unwrap();
    let answers = thread::scope(|scope| [(); 8].map(|()| scope.spawn(ensure)).map(|thread| thread.join().unwrap()));
    assert!(answers.iter().all(|answer| answer.len() == 2 && *answer == answers[0]));
    run.finish();
    host.close().unwrap();
    assert_eq!(lab.messages(), ["in boot", "in boot", "provider", "provider", "language"]);
}

#[test]
fn an_older_plugin_draws_a_warning_unless_pulumi_dev_is_set() {
    for (wanted, dev, warned) in
        [("fake@2.0.0", "", true), ("fake@2.0.0", "TRUE", false), ("fake@1.5.0", "", false), ("fake", "", false)]
    {
        let lab = Lab::with("GetPluginInfo:version=1.5.0");
        let host = lab.builder().env("PULUMI_DEV", dev).build().unwrap();
        host.load(&host.begin().unwrap(), wanted).unwrap();
        let warnings = lab.events.all();
        assert_eq!(warnings.len(), usize::from(warned), "{wanted} {dev}");
        assert!(
            warnings
                .iter()
                .all(|event| event.severity == Severity::Warning && event.message.contains("older than the 2.0.0"))
        );
    }
}

#[test]
fn the_engine_server_delivers_logs_and_keeps_the_root_resource() {
    let lab = Lab::with("");
    let (host, run, provider) = lab.start();
    assert_eq!(host.root_resource(), None);
    let root = "urn:pulumi:s::p::pulumi:pulumi:Stack::p-s";
    let script =
        format!("Invoke:log=care%ffful Invoke:status=half Invoke:set-root={root} Invoke:get-root Invoke:health");
    provider.invoke(&run, ECHO, doing(&script)).unwrap();

    let logged = lab.events.all().into_iter().filter(|event| event.source == Source::Log);
    let logged: Vec<_> =
        logged.map(|e| (e.severity, e.message, e.urn.unwrap().name().to_owned(), e.stream_id, e.ephemeral)).collect();
    let warning = (Severity::Warning, "care\u{FFFD}ful".into(), "logged".into(), 7, false);
    assert_eq!(logged, [warning, (Severity::Info, "half".into(), "logged".into(), 7, true)]);
    assert_eq!((lab.heard("root ").as_str(), host.root_resource().unwrap().as_str()), (root, root));
    assert_eq!(lab.heard("health "), "12", "Python's language host exits on anything but UNIMPLEMENTED");
    assert_eq!(lab.calls("Handshake")[0]["engine"], host.engine_address());

    host.log(Event::new(Severity::Error, "from the embedder"));
    assert_eq!(lab.events.wait(|event| (event.message == "from the embedder").then_some(event.source)), Source::Host);
}

#[test]
fn loopback_is_dialled_directly_whatever_proxy_is_set() {
    let lab = Lab::with("Invoke:log=reached Invoke:show-env=no_proxy");
    let unused = UnusedPort::new();
    let proxy = format!("http://127.0.0.1:{}", unused.port);
    let mut command = lab.command("invoke fake:index:echo");
    command
        .envs(["http_proxy", "https_proxy", "grpc_proxy", "HTTPS_PROXY"].map(|name| (name, &proxy)))
        .env("NO_PROXY", "inside.test");
    assert_has(
        &Running::start(&mut command, "").finish().succeeds().stderr,
        &["reached", "no_proxy=inside.test,127.0.0.1,localhost"],
    );
}

#[test]
fn a_run_of_another_host_is_refused() {
    let lab = Lab::with("");
    let ((_host, _run, provider), other) = (lab.start(), lab.host());
    assert_has(provider.invoke(&other.begin().unwrap(), ECHO, props! {}).unwrap_err(), &["another host"]);
}
