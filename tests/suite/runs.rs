//! Several runs at once, child runs, and what the stop of one does to a process that others use.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use parking_lot::Mutex;
use provhost::provider::{CreateRequest, InvokeRequest, Provider};
use provhost::{Config, Context, Error, Host, Map, Outcome, ProviderHandle, Resource, Result, Run, Value, props};

use crate::support::*;

fn shared(lab: &Lab) -> (Host, ProviderHandle) {
    let host = lab.builder().grace_period(Duration::MAX).build().unwrap();
    let provider = host.shared_provider("fake", Config::default()).unwrap();
    (host, provider)
}

fn cancelled_pids(lab: &Lab) -> Vec<u32> {
    lab.calls("Cancel").iter().map(|call| call["pid"].as_u64().unwrap() as u32).collect()
}

#[test]
fn runs_begin_at_once_and_a_stop_reaches_only_its_own_plugins() {
    let lab = Lab::with("");
    let (host, first, of_first) = lab.start();
    let second = host.begin().unwrap();
    let of_second = host.provider(&second, "fake", Config::default()).unwrap();
    assert_ne!(first.id(), second.id());

    first.stopper().stop();
    assert!(first.finish().is_stopped());
    dies(of_first.info().pid.unwrap());
    of_second.invoke(&second, ECHO, props! {}).unwrap();
    assert!(!second.finish().is_stopped());
    assert_eq!(cancelled_pids(&lab), [of_first.info().pid.unwrap()]);
}

#[test]
fn a_shared_process_that_only_the_stopped_run_uses_is_cancelled_and_replaced() {
    let lab = Lab::with("");
    let (host, provider) = shared(&lab);
    provider.start(&host.begin().unwrap()).unwrap();
    let run = host.begin().unwrap();
    thread::scope(|scope| {
        let create = scope.spawn(|| provider.create(&run, THING, doing("Create:say Create:await-cancels=1")));
        lab.heard("in Create");
        run.stopper().stop();
        create.join().unwrap().unwrap();
    });
    assert!(matches!(run.finish(), Outcome::Stopped { unanswered } if unanswered.is_empty()));
    dies(lab.pids()[0]);
    provider.invoke(&host.begin().unwrap(), ECHO, props! {}).unwrap();
    assert_eq!(lab.pids().len(), 2);
}

#[test]
fn a_stop_or_a_kill_cuts_off_its_reads_and_leaves_a_process_that_others_use_alone() {
    for kills in [false, true] {
        let lab = Lab::with("");
        let (host, provider) = shared(&lab);
        let (stopped, other) = (host.begin().unwrap(), host.begin().unwrap());
        provider.invoke(&other, ECHO, props! {}).unwrap();
        thread::scope(|scope| {
            let read = scope.spawn(|| provider.invoke(&stopped, ECHO, doing("Invoke:say Invoke:hang")));
            lab.heard("in Invoke");
            assert!(if kills { stopped.stopper().kill() } else { stopped.stopper().stop() });
            assert!(matches!(read.join().unwrap(), Err(Error::Aborted { .. })));
        });
        assert!(stopped.finish().is_stopped());
        provider.invoke(&other, ECHO, props! {}).unwrap();
        assert_eq!((lab.pids().len(), cancelled_pids(&lab).len()), (1, 0));
    }
}

#[test]
fn a_stop_with_a_mutation_drains_the_process_and_cancels_it_after_the_others_calls() {
    let lab = Lab::with("");
    let (host, provider) = shared(&lab);
    let (stopped, other) = (host.begin().unwrap(), host.begin().unwrap());
    thread::scope(|scope| {
        let ours = scope.spawn(|| provider.create(&stopped, THING, doing("Create:say Create:await-cancels=1")));
        let theirs = scope.spawn(|| provider.create(&other, THING, doing("Create:say Create:await-file=go")));
        lab.heard_times("in Create", 2);
        stopped.stopper().stop();
        eventually("it drains", || host.pool_snapshot().processes().any(|process| process.is_draining));
        assert_eq!(stopped.stopper().awaited().len(), 1, "only its own create is awaited");

        provider.invoke(&other, ECHO, props! {}).unwrap();
        assert_eq!(lab.calls("Invoke")[0]["pid"], lab.pids()[1], "a new call goes to the successor");
        assert_eq!(cancelled_pids(&lab), [0; 0]);
        lab.write("go", "");
        theirs.join().unwrap().unwrap();
        ours.join().unwrap().unwrap();
    });
    assert!(stopped.finish().is_stopped());
    dies(lab.pids()[0]);
    assert!(cancelled_pids(&lab).iter().all(|pid| *pid == lab.pids()[0]) && is_alive(lab.pids()[1]));
}

#[test]
fn a_kill_ends_its_run_at_once_and_the_process_after_the_others_calls() {
    let lab = Lab::with("boot:ignore-sigint Cancel:hang");
    let host = lab.builder().close_timeout(Duration::MAX).build().unwrap();
    let provider = host.shared_provider("fake", Config::default()).unwrap();
    let (killed, other) = (host.begin().unwrap(), host.begin().unwrap());
    thread::scope(|scope| {
        let ours = scope.spawn(|| provider.create(&killed, THING, doing("Create:say Create:hang")));
        let theirs = scope.spawn(|| provider.create(&other, THING, doing("Create:say Create:await-file=go")));
        lab.heard_times("in Create", 2);
        killed.stopper().stop();
        eventually("it drains", || host.pool_snapshot().processes().any(|process| process.is_draining));
        killed.stopper().kill();
        assert!(ours.join().unwrap().unwrap_err().is_uncertain());
        assert!(killed.stopper().stop_and_wait().unwrap() && is_alive(lab.pids()[0]));
        lab.write("go", "");
        theirs.join().unwrap().unwrap();
    });
    dies(lab.pids()[0]);
}

#[test]
fn a_kill_without_a_stop_before_it_still_ends_the_process_of_its_mutation() {
    let lab = Lab::with("");
    let (host, provider) = shared(&lab);
    let (killed, other) = (host.begin().unwrap(), host.begin().unwrap());
    provider.invoke(&other, ECHO, props! {}).unwrap();
    thread::scope(|scope| {
        let create = scope.spawn(|| provider.create(&killed, THING, doing("Create:say Create:hang")));
        lab.heard("in Create");
        killed.stopper().kill();
        assert!(create.join().unwrap().unwrap_err().is_uncertain());
    });
    dies(lab.pids()[0]);
    provider.invoke(&other, ECHO, props! {}).unwrap();
}

#[test]
fn the_timeout_of_a_terraform_create_sends_stop_only_after_the_others_calls() {
    let lab = Lab::new();
    lab.install_at("plugins/terraform-provider-fake", "Create:say Create:await-file=$name");
    let host = lab.builder().env("FAKE_CLOUD", lab.path("cloud")).build().unwrap();
    let provider = host.shared_provider("tf:fake", Config::default()).unwrap();
    let patient = provider.with_timeout(Duration::from_millis(200)).waiting_for_mutations();
    let (timed, other) = (host.begin().unwrap(), host.begin().unwrap());
    let plan = |run, name: &str| provider.plan(run, "fake_thing", None, props! { "name": name }).unwrap();
    let (slow, stuck) = (plan(&other, "go"), plan(&timed, "later"));
    thread::scope(|scope| {
        let theirs = scope.spawn(|| provider.apply(&other, slow));
        lab.heard("in Create");
        let ours = scope.spawn(|| patient.apply(&timed, stuck));
        eventually("it drains", || host.pool_snapshot().processes().any(|process| process.is_draining));
        assert_eq!(cancelled_pids(&lab), [0; 0]);
        lab.write("go", "");
        theirs.join().unwrap().unwrap();
        eventually("it is sent Stop", || !cancelled_pids(&lab).is_empty());
        lab.write("later", "");
        ours.join().unwrap().unwrap();
    });
}

#[test]
fn a_stop_reaches_every_descendant_at_once_and_never_a_parent_or_a_sibling() {
    let lab = Lab::with("");
    let (host, provider) = shared(&lab);
    let parent = host.begin().unwrap();
    let (first, second) = (parent.child().unwrap(), parent.child().unwrap());
    let (grandchild, stopped_alone) = (second.child().unwrap(), parent.child().unwrap());
    stopped_alone.stopper().stop();
    assert!(stopped_alone.finish().is_stopped() && !parent.is_stopped() && !first.is_stopped());

    thread::scope(|scope| {
        let provider = &provider;
        let read = |run| scope.spawn(move || provider.invoke(run, ECHO, doing("Invoke:say Invoke:await-cancels=1")));
        let reads = [read(&first), read(&grandchild)];
        lab.heard_times("in Invoke", 2);
        assert!(parent.stopper().stop_and_wait().unwrap());
        assert!(reads.iter().all(|_| first.is_stopped() && grandchild.is_stopped()));
        // Neither took the other for a live user, so both got the provider's own answer.
        assert!(reads.into_iter().all(|read| read.join().unwrap().is_ok()));
    });
    assert!(parent.child().unwrap().is_stopped());
}

#[test]
fn a_parents_kill_and_awaited_cover_its_children() {
    let lab = Lab::with("Create:say Create:hang");
    let (host, provider) = shared(&lab);
    let parent = host.begin().unwrap();
    let child = parent.child().unwrap();
    thread::scope(|scope| {
        let create = scope.spawn(|| provider.create(&child, THING, props! {}));
        lab.heard("in Create");
        parent.stopper().stop();
        assert_eq!(parent.stopper().awaited()[0].operation, "Create");
        parent.stopper().kill();
        assert!(matches!(create.join().unwrap(), Err(Error::Aborted { .. })));
    });
    assert!(parent.finish().is_stopped() && child.finish().is_stopped());
    dies(lab.pids()[0]);
}

#[test]
fn finishing_a_parent_waits_for_its_childs_calls_and_then_ends_the_child() {
    let lab = Lab::with("Create:say Create:await-file=go");
    let (host, provider) = shared(&lab);
    let parent = host.begin().unwrap();
    let child = parent.child().unwrap();
    thread::scope(|scope| {
        let create = scope.spawn(|| provider.create(&child, THING, props! {}));
        lab.heard("in Create");
        let finish = scope.spawn(|| (parent.finish(), lab.path("go").exists()));
        lab.write("go", "");
        assert!(matches!(finish.join().unwrap(), (Outcome::Completed, true)));
        create.join().unwrap().unwrap();
    });
    assert!(matches!(provider.invoke(&child, ECHO, props! {}), Err(Error::Closed(_))));
    assert!(!child.stopper().stop() && !child.finish().is_stopped());
}

#[test]
fn closing_the_host_or_cancelling_it_stops_every_run() {
    for closes in [false, true] {
        let lab = Lab::with("Create:say Create:await-cancels=1");
        let (host, provider) = shared(&lab);
        let runs = [(); 3].map(|()| host.begin().unwrap());
        thread::scope(|scope| {
            let creates = runs.each_ref().map(|run| scope.spawn(|| provider.create(run, THING, props! {})));
            lab.heard_times("in Create", 3);
            assert!(if closes { host.close().is_ok() } else { host.signal_cancellation().is_empty() });
            assert!(creates.into_iter().all(|create| create.join().unwrap().is_ok()));
        });
        assert!(runs.into_iter().all(|run| run.finish().is_stopped()));
        dies(lab.pids()[0]);
    }
}

#[test]
fn an_event_names_its_run_only_where_that_is_certain() {
    let lab = Lab::with("");
    let seen = Arc::new(Seen::default());
    let builder = lab.builder().on_event({
        let seen = seen.clone();
        move |event, run| seen.push((event.message.clone(), event.run, run.map(Run::id)))
    });
    let host = builder.build().unwrap();
    let (first, second) = (host.begin().unwrap(), host.begin().unwrap());
    let run_of = |message: &str| {
        let (named, given) = seen.wait(|(text, named, given)| (text == message).then_some((*named, *given)));
        assert_eq!(named, given);
        named
    };
    let own = host.provider(&second, "fake", Config::default()).unwrap();
    own.invoke(&second, ECHO, doing("Invoke:err=own%0A")).unwrap();
    assert_eq!(run_of("own"), Some(second.id()));

    let provider = host.shared_provider("fake", Config::default()).unwrap();
    provider.invoke(&first, ECHO, doing("Invoke:err=alone%0A")).unwrap();
    assert_eq!(run_of("alone"), Some(first.id()));
    provider.invoke(&second, ECHO, doing("Invoke:err=shared%0A Invoke:log=anonymous")).unwrap();
    assert_eq!((run_of("shared"), run_of("anonymous")), (None, None));

    // The fake's messages are all about this resource.
    let logged = provhost::Urn::new("s", "p", THING, "logged");
    thread::scope(|scope| {
        scope.spawn(|| provider.create(&second, &logged, doing("Create:log=creating Create:await-file=go")).unwrap());
        let during_create = run_of("creating");
        provider.plan(&first, &logged, None, doing("Check:log=checking")).map(drop).unwrap();
        lab.write("go", "");
        assert_eq!((during_create, run_of("checking")), (Some(second.id()), None));
    });
}

#[test]
fn a_run_is_masked_with_its_ancestors_secrets_and_not_with_its_siblings() {
    let lab = Lab::with("");
    let (host, provider) = shared(&lab);
    let parent = host.begin().unwrap();
    let (child, sibling) = (parent.child().unwrap(), parent.child().unwrap());
    provider.invoke(&parent, ECHO, props! { "key": Value::secret("of-the-parent") }).unwrap();
    provider.invoke(&sibling, ECHO, props! { "key": Value::secret("of-the-sibling") }).unwrap();
    let failing = doing("Invoke:fail=2 Invoke:message=of-the-parent,of-the-sibling");
    assert_has(provider.invoke(&child, ECHO, failing).unwrap_err(), &["[secret],of-the-sibling"]);
}

/// What all instances of a [`Fragile`] have done.
#[derive(Default)]
struct Ledger {
    arrived: Mutex<HashSet<u64>>,
    instances: AtomicUsize,
    /// How often a Cancel was what ended a create.
    cancelled_creates: AtomicUsize,
}

/// A provider whose Cancel fails every call that it has or gets later, as a real one's does.
struct Fragile {
    ledger: Arc<Ledger>,
    is_cancelled: AtomicBool,
}

impl Fragile {
    fn work(&self, arguments: &Map) -> Result<()> {
        self.ledger.arrived.lock().insert(arguments["number"].as_u64().unwrap());
        for _ in 0..arguments["turns"].as_u64().unwrap() {
            thread::yield_now();
        }
        if self.is_cancelled.load(SeqCst) { Err(Error::failed("cancelled")) } else { Ok(()) }
    }
}

impl Provider for Fragile {
    fn invoke(&self, _: &Context, request: &InvokeRequest) -> Result<Map> {
        self.work(&request.args).map(|()| Map::new())
    }

    fn create(&self, _: &Context, request: &CreateRequest) -> Result<Resource> {
        let outcome = self.work(&request.inputs);
        self.ledger.cancelled_creates.fetch_add(usize::from(outcome.is_err()), SeqCst);
        outcome.map(|()| Resource::new(&request.urn, "id", Map::new()))
    }

    fn cancel(&self, _: &Context) -> Result<()> {
        self.is_cancelled.store(true, SeqCst);
        Ok(())
    }
}

#[test]
fn a_stop_raced_against_three_runs_on_one_process_ten_thousand_times() {
    let ledger = Arc::new(Ledger::default());
    let make = {
        let ledger = ledger.clone();
        move || {
            ledger.instances.fetch_add(1, SeqCst);
            Fragile { ledger: ledger.clone(), is_cancelled: false.into() }
        }
    };
    let host = Host::builder().env_clear().provider("fragile", make).build().unwrap();
    let provider = host.shared_provider("fragile", Config::default()).unwrap();
    let call = |run: &Run, number: u64, mut random: fastrand::Rng| {
        let arguments = props! { "number": number, "turns": random.u64(..12) };
        if random.bool() {
            provider.protocol(run).create(&CreateRequest::new("fragile:index:Thing", arguments)).map(drop)
        } else {
            provider.invoke(run, "fragile:index:read", arguments).map(drop)
        }
    };
    let mut random = fastrand::Rng::with_seed(15);
    let (mut stops, mut refusals) = (0, 0);
    for round in 0..10_000u64 {
        let [victim, first, second] = [(); 3].map(|()| host.begin().unwrap());
        let stopper = victim.stopper();
        let ((answer, outcome), stopped) = thread::scope(|scope| {
            for (run, offset) in [(first, 1), (second, 2)] {
                let random = random.fork();
                scope.spawn(move || call(&run, 3 * round + offset, random).expect("another run's stop failed a call"));
            }
            let random_of_victim = random.fork();
            let victim = scope.spawn(move || (call(&victim, 3 * round, random_of_victim), victim.finish()));
            (0..random.u32(..12)).for_each(|_| thread::yield_now());
            let stopped = if random.u8(..8) == 0 { stopper.kill() } else { stopper.stop() };
            (victim.join().unwrap(), stopped)
        });
        let has_arrived = std::mem::take(&mut *ledger.arrived.lock()).contains(&(3 * round));
        assert_eq!(stopped, outcome.is_stopped(), "stop and finish agree");
        assert_eq!(has_arrived, !matches!(answer, Err(Error::Stopped)), "exactly the refused calls never arrive");
        assert!(answer.is_ok() || stopped, "only a stop fails a call: {answer:?}");
        assert!(!matches!(&outcome, Outcome::Stopped { unanswered } if !unanswered.is_empty()));
        stops += usize::from(stopped);
        refusals += usize::from(!has_arrived);
    }
    let counts = [stops, refusals, ledger.instances.load(SeqCst) - 1, ledger.cancelled_creates.load(SeqCst)];
    assert!(counts.iter().all(|count| (1..10_000).contains(count)), "that was no race: {counts:?}");
}
