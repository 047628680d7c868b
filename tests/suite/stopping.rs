//! The guarantees of a stop, for a run that has its plugins to itself.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Barrier};
use std::thread;
use std::time::Duration;

use provhost::provider::{InvokeRequest, Provider};
use provhost::{Config, Context, Error, Host, Map, Outcome, PluginSpec, Result, props};

use crate::support::*;

const SHORT: Duration = Duration::from_millis(100);

/// Counts what it is asked. With `wait`, a call lasts until it is stopped.
#[derive(Clone, Default)]
struct Counter {
    calls: Arc<AtomicUsize>,
    cancels: Arc<AtomicUsize>,
}

impl Provider for Counter {
    fn invoke(&self, cx: &Context, request: &InvokeRequest) -> Result<Map> {
        self.calls.fetch_add(1, SeqCst);
        if request.token == "wait" {
            cx.log(provhost::Severity::Info, "waiting");
            cx.sleep(Duration::MAX)?;
        }
        Ok(Map::new())
    }

    fn cancel(&self, _: &Context) -> Result<()> {
        self.cancels.fetch_add(1, SeqCst);
        Ok(())
    }
}

#[test]
fn stop_raced_against_finish_ten_thousand_times() {
    let counter = Counter::default();
    let host = Host::builder()
        .env_clear()
        .provider("counter", {
            let counter = counter.clone();
            move || counter.clone()
        })
        .build()
        .unwrap();
    let (stoppers, waiting) = crossbeam_channel::bounded::<(provhost::Stopper, u32)>(0);
    let ((verdict, verdicts), line) = (crossbeam_channel::bounded(1), Barrier::new(2));
    let spin = |turns| (0..turns).for_each(|_| std::hint::spin_loop());
    let (mut provider, mut bare_races) = (None, [0, 0]);
    thread::scope(|scope| {
        scope.spawn(|| {
            for (stopper, delay) in waiting {
                line.wait();
                spin(delay);
                verdict.send((stopper.stop(), stopper)).unwrap();
            }
        });
        let stoppers = stoppers;
        for round in 0..10_000u32 {
            let run = host.begin().unwrap();
            let used =
                provider.get_or_insert_with(|| host.provider(&run, "counter", Config::default()).unwrap()).clone();
            used.invoke(&run, "now", Map::new()).unwrap();
            let (calls, told) = (counter.calls.load(SeqCst), counter.cancels.load(SeqCst));

            stoppers.send((run.stopper(), round * 7919 % 500)).unwrap();
            line.wait();
            // Now and then the stop is let win, so that a refused call is always seen.
            let early = (round % 100 == 0).then(|| verdicts.recv().unwrap());
            spin(round * 104_729 % 500);
            if round % 3 == 0 {
                thread::yield_now();
            }
            let (was_stopped, call) =
                (run.is_stopped(), (round % 2 == 0).then(|| used.invoke(&run, "now", Map::new())));
            let outcome = run.finish();
            let told_by_finish = counter.cancels.load(SeqCst) - told;
            let (stopped, stopper) = early.unwrap_or_else(|| verdicts.recv().unwrap());

            assert_eq!(stopped, outcome.is_stopped(), "1: stop and finish agree");
            assert_eq!(stopper.stop(), stopped, "1: stop is idempotent");
            assert!(
                matches!((&call, was_stopped), (None | Some(Err(Error::Stopped)), _) | (Some(Ok(_)), false)),
                "2: nothing starts after a stop"
            );
            assert!(!matches!(call, Some(Err(_))) || stopped, "2: only a stop refuses a call");
            assert_eq!(
                counter.calls.load(SeqCst) - calls,
                usize::from(matches!(call, Some(Ok(_)))),
                "2: a refused call never arrives"
            );
            assert_eq!(told_by_finish > 0, stopped, "3: told exactly if stopped");
            if let Outcome::Stopped { unanswered } = outcome {
                assert!(unanswered.is_empty());
                provider.take().unwrap().close();
            }
            if call.is_none() {
                bare_races[usize::from(stopped)] += 1;
            }
            assert_eq!(counter.cancels.load(SeqCst) - told, told_by_finish, "3: nobody is told after finish");
        }
    });
    assert!(bare_races.iter().all(|wins| *wins > 0), "finish and stop won {bare_races:?} times: that was no race");
}

#[test]
fn a_stop_tells_and_retires_the_plugins_of_its_run_and_no_others() {
    let lab = Lab::with("");
    let (host, run, idle) = lab.start();
    assert!(!run.finish().is_stopped());
    assert_eq!(lab.calls("Cancel").len(), 0);

    let run = host.begin().unwrap();
    let used = host.provider(&run, "fake", Config::default()).unwrap();
    assert!(run.stopper().stop_and_wait().unwrap());
    assert!(matches!(used.invoke(&run, ECHO, props! {}), Err(Error::Stopped)));
    assert!(matches!(host.load(&run, "fake"), Err(Error::Stopped)));
    assert!(matches!(run.finish(), Outcome::Stopped { unanswered } if unanswered.is_empty()));
    dies(used.info().pid.unwrap());
    assert_eq!(
        lab.calls("Cancel").iter().map(|call| call["pid"].clone()).collect::<Vec<_>>(),
        [used.info().pid.unwrap()]
    );

    let run = host.begin().unwrap();
    assert!(matches!(used.invoke(&run, ECHO, props! {}), Err(Error::Closed(_))));
    idle.invoke(&run, ECHO, props! {}).unwrap();
}

#[test]
fn a_deaf_plugin_and_a_hung_load_do_not_delay_the_news() {
    let lab = Lab::with("");
    lab.install("deaf", "Cancel:say Cancel:hang");
    lab.script("plugins/pulumi-resource-hung", "echo hung $$; exec sleep 600");
    let (host, run, _) = start(lab.builder().grace_period(Duration::MAX));
    let providers = ["deaf", "fake", "deaf", "fake"].map(|name| host.provider(&run, name, Config::default()).unwrap());
    thread::scope(|scope| {
        let load = scope.spawn(|| host.load(&run, "hung"));
        let calls = [1, 3].map(|at| (&providers[at], &run));
        let calls = calls.map(|(provider, run)| {
            scope.spawn(|| provider.invoke(run, ECHO, doing("Invoke:say Invoke:await-cancels=1")))
        });
        lab.heard_times("in Invoke", 2);
        let hung = lab.heard("hung ").parse().unwrap();
        assert!(run.stopper().stop());
        assert!(calls.into_iter().all(|call| call.join().unwrap().is_ok()));
        assert!(matches!(load.join().unwrap(), Err(Error::Stopped)));
        dies(hung);
        lab.heard_times("in Cancel", 2);
    });
    run.stopper().kill();
    assert!(run.finish().is_stopped());
}

#[test]
fn the_outcome_lists_the_plugins_that_failed_to_answer() {
    let lab = Lab::with("Cancel:fail=12");
    let plugins = [("deaf", "Cancel:hang"), ("rude", "Cancel:fail=13"), ("dead", "Cancel:exit=1")];
    plugins.iter().for_each(|(name, script)| lab.install(name, script));
    let (host, run, _tolerated) = start(lab.builder().grace_period(Duration::from_secs(2)));
    let _providers = plugins.map(|(name, _)| host.provider(&run, name, Config::default()).unwrap());
    run.stopper().stop();
    let Outcome::Stopped { unanswered } = run.finish() else { panic!("it was stopped") };
    let mut texts: Vec<_> = unanswered.iter().map(|error| error.to_string()[..23].to_owned()).collect();
    texts.sort();
    assert_eq!(texts, ["Cancel on deaf did not ", "Cancel on rude failed: "]);
}

#[test]
fn a_plugin_that_stays_busy_is_told_again() {
    let lab = Lab::with("");
    let (_host, run, provider) = start(lab.builder().grace_period(Duration::MAX));
    thread::scope(|scope| {
        let call = scope.spawn(|| provider.invoke(&run, ECHO, doing("Invoke:say Invoke:await-cancels=3")));
        lab.heard("in Invoke");
        run.stopper().stop();
        call.join().unwrap().unwrap();
    });
}

#[test]
fn the_grace_period_cuts_off_calls_but_never_a_mutation() {
    for method in ["Create", "Update", "Delete"] {
        let lab = Lab::with(&format!("{method}:say {method}:await-file=go"));
        let (_host, run, provider) = start(lab.builder().grace_period(SHORT).close_timeout(Duration::ZERO));
        let existing = provhost::Resource::new(THING, "old", props! {});
        thread::scope(|scope| {
            let mutation = scope.spawn(|| match method {
                "Create" => provider.create(&run, THING, props! {}).map(drop),
                "Update" => provider.update(&run, &existing, props! { "a": 1 }).map(drop),
                _ => provider.delete(&run, &existing),
            });
            let invoke = scope.spawn(|| provider.invoke(&run, ECHO, doing("Invoke:say Invoke:hang")));
            let _ = (lab.heard(&format!("in {method}")), lab.heard("in Invoke"));
            run.stopper().stop();
            let error = invoke.join().unwrap().unwrap_err();
            assert!(matches!(error, Error::Aborted { .. }) && error.is_uncertain(), "{error:?}");
            assert!(is_alive(lab.pids()[0]) && !mutation.is_finished());
            lab.write("go", "");
            mutation.join().unwrap().unwrap();
        });
        assert!(run.finish().is_stopped());
        dies(lab.pids()[0]);
    }
}

#[test]
fn kill_cuts_off_a_create_and_ends_its_plugin() {
    for by_timer in [false, true] {
        let lab = Lab::with("boot:ignore-sigint Create:say Create:hang Cancel:hang");
        let patient = lab.builder().grace_period(Duration::MAX).close_timeout(Duration::MAX);
        let (_host, run, provider) = start(patient.kill_after(if by_timer { SHORT } else { Duration::MAX }));
        thread::scope(|scope| {
            let create = scope.spawn(|| provider.create(&run, THING, props! {}));
            lab.heard("in Create");
            assert!(if by_timer { run.stopper().stop() } else { run.stopper().kill() });
            assert!(matches!(create.join().unwrap(), Err(Error::Aborted { .. })));
        });
        assert!(run.finish().is_stopped());
        dies(lab.pids()[0]);
    }
}

#[test]
fn kill_only_disconnects_an_attached_plugin_and_only_signals_code_in_process() {
    let lab = Lab::new();
    let mut by_hand = lab.run_by_hand("Create:log=creating Create:hang");
    let host = lab.builder().provider("counter", Counter::default).build().unwrap();
    let run = host.begin().unwrap();
    let attached = host.provider(&run, PluginSpec::attached("fake", by_hand.port), Config::default()).unwrap();
    let local = host.provider(&run, "counter", Config::default()).unwrap();
    thread::scope(|scope| {
        let create = scope.spawn(|| attached.create(&run, THING, props! {}));
        let wait = scope.spawn(|| local.invoke(&run, "wait", props! {}));
        let _ = (lab.heard("creating"), lab.heard("waiting"));
        run.stopper().kill();
        assert!(matches!(create.join().unwrap(), Err(Error::Aborted { .. })));
        assert!(matches!(wait.join().unwrap(), Err(Error::Stopped)));
    });
    host.close().unwrap();
    eventually("it is told", || !lab.calls("Cancel").is_empty());
    assert!(by_hand.is_running());
}

#[test]
fn a_deadline_ends_one_call_and_leaves_the_plugin_usable() {
    let lab = Lab::with("");
    let (_host, run, provider) = lab.start();
    let error = provider.with_timeout(SHORT).invoke(&run, ECHO, doing("Invoke:hang")).unwrap_err();
    assert!(matches!(error, Error::Timeout { .. }) && error.is_uncertain(), "{error:?}");
    provider.with_timeout(Duration::MAX).invoke(&run, ECHO, props! {}).unwrap();
    provider.with_timeout(PATIENCE).create(&run, THING, props! {}).unwrap();
    assert_eq!(lab.calls("Create")[0]["timeout"], PATIENCE.as_secs_f64() - 5.0, "time is left to report partial state");
    assert!(!run.finish().is_stopped());
}

#[test]
fn host_wide_cancellation_tells_idle_plugins_too() {
    let lab = Lab::with("");
    lab.install("rude", "Cancel:fail=13");
    let (host, run, idle) = lab.start();
    host.ensure(&run, ["rude"], provhost::Kind::ALL).unwrap();
    run.finish();
    let run = host.begin().unwrap();
    let _used = host.provider(&run, "fake", Config::default()).unwrap();

    let [unanswered] = &host.signal_cancellation()[..] else { panic!("one should fail") };
    assert_has(unanswered, &["Cancel on rude"]);
    assert!(run.finish().is_stopped());
    lab.pids().into_iter().for_each(dies);
    assert_eq!((lab.calls("Cancel").len(), host.plugins().len()), (3, 0));

    let run = host.begin().unwrap();
    assert!(matches!(idle.invoke(&run, ECHO, props! {}), Err(Error::Closed(_))));
    host.load(&run, "fake").unwrap();
}

#[test]
fn waiting_for_a_stop_from_inside_a_call_is_an_error_and_still_stops() {
    let lab = Lab::with("");
    let (_host, run, provider) = lab.start();
    let answer = provider.stream_invoke(&run, ECHO, props! {}, |_| run.stopper().stop_and_wait().map(drop));
    assert!(matches!(answer, Err(Error::WouldDeadlock(_))), "{answer:?}");
    assert!(run.finish().is_stopped());
}

#[test]
fn closing_the_host_stops_its_run_and_keeps_a_create_in_flight() {
    let lab = Lab::with("Create:say Create:await-cancels=2");
    let (host, run, provider) = lab.start();
    thread::scope(|scope| {
        let create = scope.spawn(|| provider.create(&run, THING, props! {}));
        lab.heard("in Create");
        host.close().unwrap();
        assert!(is_reaped(lab.pids()[0]));
        create.join().unwrap().unwrap();
    });
}

#[test]
fn the_limit_on_mutations_leaves_other_calls_their_grace() {
    let lab = Lab::with("");
    let (_host, run, provider) = start(lab.builder().kill_after(Duration::ZERO).grace_period(Duration::MAX));
    thread::scope(|scope| {
        let call = scope.spawn(|| provider.invoke(&run, ECHO, doing("Invoke:say Invoke:await-cancels=3")));
        lab.heard("in Invoke");
        run.stopper().stop();
        call.join().unwrap().unwrap();
    });
}
