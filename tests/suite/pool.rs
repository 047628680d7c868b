//! Shared providers: who shares a process, and when the pool replaces one.

use std::thread;
use std::time::Duration;

use provhost::record::{Record, Target};
use provhost::{Config, Error, Host, HostBuilder, PluginSpec, ProviderHandle, Run, Value, props};
use rustix::process::Signal;

use crate::support::*;
use crate::with;

fn shared(builder: HostBuilder) -> (Host, Run, ProviderHandle) {
    let host = builder.build().unwrap();
    let provider = host.shared_provider("fake", Config::default()).unwrap();
    let run = host.begin().unwrap();
    (host, run, provider)
}

/// Makes a call, and returns the process that answered it.
fn pid_of(lab: &Lab, provider: &ProviderHandle, run: &Run) -> u32 {
    provider.invoke(run, ECHO, props! {}).unwrap();
    lab.calls("Invoke").last().unwrap()["pid"].as_u64().unwrap() as u32
}

#[test]
fn sixty_four_runs_start_and_configure_one_process_on_first_use() {
    let lab = Lab::with("Configure:sleep=50");
    let (host, _, provider) = shared(lab.builder());
    assert!(lab.journal().is_empty() && provider.capabilities().is_none());
    thread::scope(|scope| {
        for _ in 0..64 {
            scope.spawn(|| {
                let own_handle = host.shared_provider("fake", Config::default()).unwrap();
                own_handle.invoke(&host.begin().unwrap(), ECHO, props! {}).unwrap();
            });
        }
    });
    let methods = lab.methods();
    assert_eq!((lab.pids().len(), lab.calls("Configure").len(), lab.calls("Invoke").len()), (1, 1, 64));
    assert!(methods.iter().position(|name| name == "Configure") < methods.iter().position(|name| name == "Invoke"));
    assert!(matches!(provider.configure(&host.begin().unwrap(), &Config::default()), Err(Error::Invalid(_))));
    assert!(matches!(host.shared_provider("absent", Config::default()), Err(Error::NotFound { .. })));
}

#[test]
fn a_process_is_shared_by_its_program_and_settings_however_they_are_spelled() {
    let lab = Lab::with("");
    lab.write("elsewhere/file", "");
    let (host, run, _) = shared(lab.builder());
    let fake: PluginSpec = "fake".parse().unwrap();
    let pid = |spec: &PluginSpec, config| pid_of(&lab, &host.shared_provider(spec, config).unwrap(), &run);
    let first = pid(&fake, props! { "a": "x", "b": 1 });

    assert_eq!(pid(&lab.text("plugins/pulumi-resource-fake").parse().unwrap(), props! { "b": 1, "a": "x" }), first);
    assert_eq!(pid(&fake, props! { "a": Value::secret("x"), "b": 1 }), first);
    assert_eq!(
        pid(&with!(fake.clone(); working_dir: Some(lab.path("elsewhere/.."))), props! { "a": "x", "b": 1 }),
        first
    );
    assert_eq!(lab.pids().len(), 1);

    pid(&fake, props! { "a": "y", "b": 1 });
    pid(&with!(fake.clone(); env: [("A".into(), "1".into())].into()), props! { "a": "x", "b": 1 });
    pid(&with!(fake.clone(); working_dir: Some(lab.path("elsewhere"))), props! { "a": "x", "b": 1 });
    lab.install("fake", "Invoke:say");
    pid(&fake, props! { "a": "x", "b": 1 });
    assert_eq!(lab.pids().len(), 5);
}

#[test]
fn a_value_that_only_a_later_handle_marks_as_secret_is_masked() {
    let lab = Lab::with("");
    let (host, run, _) = shared(lab.builder());
    host.shared_provider("fake", props! { "region": "atlantis-north" }).unwrap().start(&run).unwrap();
    let marked = host.shared_provider("fake", props! { "region": Value::secret("atlantis-north") }).unwrap();
    let error = marked.invoke(&run, ECHO, doing("Invoke:fail=2 Invoke:message=in%20atlantis-north")).unwrap_err();
    assert_has(error, &["in [secret]"]);
    assert_eq!(lab.pids().len(), 1);
}

#[test]
fn ten_records_and_a_handle_use_one_process() {
    let lab = Lab::with("");
    let (host, run, provider) = shared(lab.builder());
    let path = |number| lab.path(&format!("{number}.json"));
    for number in 0..10 {
        Record::create(&host, &run, path(number), Target::of(THING).unwrap(), props! { "number": number }).unwrap();
    }
    for number in 0..10 {
        Record::open(&host, path(number)).unwrap().delete(&host.begin().unwrap()).unwrap();
    }
    provider.invoke(&run, ECHO, props! {}).unwrap();
    assert_eq!((lab.pids().len(), lab.calls("Delete").len()), (1, 10));
}

#[test]
fn a_read_that_meets_a_crash_is_tried_once_more_and_a_mutation_never() {
    let lab = Lab::with("");
    let (host, run, provider) = shared(lab.builder());
    thread::scope(|scope| {
        let read = scope.spawn(|| provider.invoke(&run, ECHO, doing("Invoke:say Invoke:await-file=go")));
        let create = scope.spawn(|| provider.create(&run, THING, doing("Create:say Create:await-file=go")));
        let _ = (lab.heard("in Invoke"), lab.heard("in Create"));
        signal(lab.pids()[0], Signal::KILL);
        let error = create.join().unwrap().unwrap_err();
        assert!(matches!(error, Error::Exited { .. }) && error.is_uncertain(), "{error:?}");
        lab.write("go", "");
        read.join().unwrap().unwrap();
    });
    assert_eq!((lab.calls("Create").len(), lab.calls("Invoke").len(), lab.calls("Configure").len()), (1, 2, 2));

    assert!(matches!(provider.invoke(&run, ECHO, doing("Invoke:exit=3")), Err(Error::Exited { .. })));
    assert_eq!(lab.calls("Invoke").len(), 4);
    provider.invoke(&run, ECHO, props! {}).unwrap();
    let stats = &host.pool_snapshot().providers[0];
    assert_eq!((stats.starts, stats.restarts, stats.processes.len()), (4, 3, 1));
}

#[test]
fn a_configuration_that_fails_is_reported_to_all_who_wait_and_tried_again_later() {
    let lab = Lab::with("Configure:await-file=go Configure:fail=3 Configure:message=no%20such%20region");
    let (host, run, provider) = shared(lab.builder());
    thread::scope(|scope| {
        let calls = [(); 8].map(|()| scope.spawn(|| provider.start(&host.begin().unwrap())));
        eventually("it is being configured", || !lab.calls("Configure").is_empty());
        lab.write("go", "");
        calls.into_iter().for_each(|call| assert_has(call.join().unwrap().unwrap_err(), &["no such region"]));
    });
    let tries = lab.pids().len();
    assert!(lab.pids().into_iter().all(is_reaped));
    assert_has(provider.start(&run).unwrap_err(), &["no such region"]);
    assert_eq!(lab.pids().len(), tries + 1);
}

#[test]
fn the_stop_of_the_run_that_starts_or_configures_a_process_fails_no_other() {
    for stage in ["boot", "Configure"] {
        let lab = Lab::with(&format!("{stage}:say {stage}:await-file=go"));
        let (host, first, provider) = shared(lab.builder().grace_period(Duration::ZERO));
        thread::scope(|scope| {
            let stopped = scope.spawn(|| provider.start(&first));
            lab.heard(&format!("in {stage}"));
            let waiting = scope.spawn(|| provider.invoke(&host.begin().unwrap(), ECHO, props! {}));
            eventually("both wait", || stage != "boot" || host.pool_snapshot().providers[0].waiting == 2);
            first.stopper().stop();
            assert!(matches!(stopped.join().unwrap(), Err(Error::Stopped)));
            lab.write("go", "");
            waiting.join().unwrap().unwrap();
        });
    }
}

#[test]
fn a_process_is_replaced_when_it_idles_ages_or_grows() {
    let limits: [fn(HostBuilder) -> HostBuilder; 3] = [
        |builder| builder.idle_timeout(Duration::from_millis(50)),
        |builder| builder.recycle_after(Duration::from_millis(50)),
        |builder| builder.recycle_above_memory(1 << 20),
    ];
    for limit in limits {
        let lab = Lab::with("");
        let (host, run, provider) = shared(limit(lab.builder()));
        thread::scope(|scope| {
            let slow = scope.spawn(|| provider.invoke(&run, ECHO, doing("Invoke:sleep=600")));
            slow.join().unwrap().expect("no limit cuts off a call");
        });
        let first = lab.calls("Invoke")[0]["pid"].as_u64().unwrap() as u32;
        dies(first);
        assert_ne!(pid_of(&lab, &provider, &run), first);
        assert_eq!((lab.calls("Invoke").len(), host.pool_snapshot().providers[0].restarts), (2, 0));
    }
}

#[test]
fn a_process_is_replaced_after_its_share_of_calls() {
    let lab = Lab::with("");
    let (_host, run, provider) = shared(lab.builder().recycle_after_calls(3));
    let answered: Vec<u32> = (0..7).map(|_| pid_of(&lab, &provider, &run)).collect();
    assert_eq!(answered, [0, 0, 0, 1, 1, 1, 2].map(|index| lab.pids()[index]));
    dies(lab.pids()[1]);
}

#[test]
fn the_cap_holds_while_more_providers_than_it_allows_take_turns() {
    let lab = Lab::with("");
    let (host, _, _) = shared(lab.builder().max_shared_processes(2));
    thread::scope(|scope| {
        for tenant in 0..6 {
            let host = &host;
            scope.spawn(move || {
                let provider = host.shared_provider("fake", props! { "tenant": tenant }).unwrap();
                for _ in 0..3 {
                    provider.create(&host.begin().unwrap(), THING, props! {}).unwrap();
                    assert!(host.pool_snapshot().processes().count() <= 2);
                }
            });
        }
    });
    assert_eq!(lab.calls("Create").len(), 18);
}

#[test]
fn a_call_that_waits_at_the_cap_can_time_out_or_be_stopped_and_a_busy_process_gives_way() {
    let lab = Lab::with("");
    let (host, run, busy) = shared(lab.builder().max_shared_processes(1));
    let other = host.shared_provider("fake", props! { "tenant": 2 }).unwrap();
    thread::scope(|scope| {
        let first = scope.spawn(|| busy.invoke(&run, ECHO, doing("Invoke:say Invoke:await-file=go")));
        lab.heard("in Invoke");
        let error = other.with_timeout(Duration::from_millis(50)).create(&run, THING, props! {}).unwrap_err();
        assert!(matches!(error, Error::Timeout { .. }) && !error.is_uncertain(), "{error:?}");

        let child = run.child().unwrap();
        let (stopper, other) = (child.stopper(), &other);
        let stopped = scope.spawn(move || other.start(&child));
        let patient = scope.spawn(|| other.start(&run));
        eventually("both wait", || host.pool_snapshot().providers[0].waiting == 2);
        stopper.stop();
        assert!(matches!(stopped.join().unwrap(), Err(Error::Stopped)));
        lab.write("go", "");
        first.join().unwrap().unwrap();
        patient.join().unwrap().unwrap();
    });
    assert!(is_reaped(lab.pids()[0]) && lab.pids().len() == 2);
}

#[test]
fn closing_a_shared_provider_lets_its_calls_end_and_the_next_call_starts_another() {
    let lab = Lab::with("");
    let (host, run, provider) = shared(lab.builder());
    thread::scope(|scope| {
        let read = scope.spawn(|| provider.invoke(&run, ECHO, doing("Invoke:say Invoke:await-file=go")));
        lab.heard("in Invoke");
        scope.spawn(|| provider.close());
        eventually("it drains", || host.pool_snapshot().processes().any(|process| process.is_draining));
        lab.write("go", "");
        read.join().unwrap().unwrap();
    });
    assert!(is_reaped(lab.pids()[0]));
    assert_eq!(pid_of(&lab, &provider, &run), lab.pids()[1]);
    host.close().unwrap();
    assert!(is_reaped(lab.pids()[1]) && provider.start(&run).is_err());
}

#[test]
fn the_snapshot_has_the_calls_latencies_and_memory_and_no_secret() {
    let lab = Lab::with("");
    let host = lab.host();
    let run = host.begin().unwrap();
    let provider = host.shared_provider("fake", props! { "token": Value::secret("hunter2-hunter2") }).unwrap();
    provider.invoke(&run, ECHO, doing("Invoke:sleep=30")).unwrap();
    provider.invoke(&run, ECHO, doing("Invoke:fail=2")).unwrap_err();
    let snapshot = thread::scope(|scope| {
        scope.spawn(|| provider.invoke(&run, ECHO, doing("Invoke:say Invoke:await-file=go")).unwrap());
        lab.heard("in Invoke");
        let snapshot = host.pool_snapshot();
        lab.write("go", "");
        snapshot
    });
    let [stats] = &snapshot.providers[..] else { panic!("{snapshot:?}") };
    assert_eq!((&*stats.name, stats.calls, stats.failed_calls, stats.starts), ("fake", 2, 1, 1));
    assert!(stats.latency.unwrap().max >= Duration::from_millis(30) && stats.total_time >= stats.latency.unwrap().max);
    let [process] = &stats.processes[..] else { panic!("{snapshot:?}") };
    assert_eq!((process.pid, process.calls_in_flight, process.is_draining), (Some(lab.pids()[0]), 1, false));
    assert!(process.memory.unwrap() > 1 << 20);
    assert_lacks(serde_json::to_string(&snapshot).unwrap(), "hunter2");
}

#[test]
fn an_idle_process_makes_room_for_the_successor_of_one_that_drains_slowly() {
    let lab = Lab::with("");
    let (host, run, busy) = shared(lab.builder().max_shared_processes(2).recycle_after_calls(1));
    host.shared_provider("fake", props! { "tenant": 2 }).unwrap().start(&run).unwrap();
    thread::scope(|scope| {
        scope.spawn(|| busy.invoke(&run, ECHO, doing("Invoke:say Invoke:await-file=go")).unwrap());
        lab.heard("in Invoke");
        let answer = busy.with_timeout(PATIENCE).invoke(&run, ECHO, props! {});
        lab.write("go", "");
        answer.unwrap();
    });
}
