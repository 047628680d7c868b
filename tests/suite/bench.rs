//! `provhost bench`. A provider that sleeps gives lower bounds on the times, which hold however busy the machine is.

use std::path::PathBuf;

use provhost::testing::{Bench, Driver, MockProvider, Operation, Threshold, Workload};
use provhost::{Host, props};
use rustix::process::Signal;
use serde_json::{Value as Json, json};

use crate::support::*;

const TOKENS: [&str; 2] = [THING, "fake_thing"];

/// Installs both fakes, on one cloud.
fn install(lab: &Lab, script: &str) {
    for name in ["pulumi-resource-fake", "terraform-provider-fake"] {
        let start = format!("FAKE_CLOUD='{}' exec {}", lab.text("cloud"), lab.fake_command(script));
        lab.script(&format!("plugins/{name}"), &start);
    }
}

fn lab_with_cloud(script: &str) -> Lab {
    let lab = Lab::new();
    install(&lab, script);
    lab
}

fn files_in(directory: PathBuf) -> Vec<PathBuf> {
    directory.read_dir().into_iter().flatten().map(|entry| entry.unwrap().path()).collect()
}

/// The record files that benchmarks have left.
fn records(lab: &Lab) -> Vec<PathBuf> {
    let directories =
        files_in(lab.path("")).into_iter().filter(|path| path.to_string_lossy().contains("provhost-bench-"));
    directories
        .flat_map(files_in)
        .filter(|path| path.extension().is_some_and(|extension| extension == "json"))
        .collect()
}

#[track_caller]
fn assert_nothing_is_left(lab: &Lab) {
    assert_eq!(files_in(lab.path("cloud/home")), [] as [PathBuf; 0]);
    assert_lacks(format!("{:?}", files_in(lab.path(""))), "provhost-bench-");
    assert!(lab.journal().iter().all(|call| !is_alive(call["pid"].as_u64().unwrap() as u32)));
}

#[test]
fn a_plan_creates_nothing_and_a_read_creates_one() {
    for token in TOKENS {
        let lab = lab_with_cloud("");
        let measured = lab.cli(&format!("bench {token} --operation plan -n 5 --starts 1")).json();
        assert_eq!((&measured["calls"], lab.calls("Check").len(), lab.calls("Create").len()), (&json!(5), 6, 0));

        let ran = lab.cli(&format!("bench {token} --operation read -n 5 -c 2 --starts 1"));
        assert_has(&ran.succeeds().stderr, &["creates and deletes real resources"]);
        assert_eq!((lab.calls("Create").len(), lab.calls("Delete").len()), (1, 1));
        assert!(lab.calls("Read").len() >= 6);
        assert_nothing_is_left(&lab);
    }
}

#[test]
fn each_lifecycle_has_a_resource_of_its_own() {
    for token in TOKENS {
        let lab = lab_with_cloud("");
        let words =
            format!("bench {token} name=it-${{n}} --update size=big --operation lifecycle -n 8 -c 4 --starts 1");
        let measured = lab.cli(&words).json();
        assert_eq!(["Create", "Read", "Update", "Delete"].map(|method| lab.calls(method).len()), [9; 4]);
        assert_eq!(
            Vec::from_iter(measured["steps_ms"].as_object().unwrap().keys()),
            ["create", "delete", "read", "update"]
        );
        assert_nothing_is_left(&lab);
    }
}

#[test]
fn each_call_for_a_schema_has_a_process_that_is_never_configured() {
    let lab = Lab::with("");
    for subject in ["fake", THING] {
        let measured = lab.cli(&format!("bench {subject} --operation schema -n 3 --starts 1")).json();
        assert!(measured["peak_memory_bytes"].is_u64() && measured["memory_growth_bytes_per_1000_calls"].is_null());
    }
    let pids: std::collections::BTreeSet<_> = lab.calls("GetSchema").iter().map(|call| call["pid"].as_u64()).collect();
    assert_eq!((pids.len(), lab.calls("Configure").len()), (8, 0));
}

#[test]
fn two_providers_take_turns_and_the_slower_one_misses_a_ratio() {
    let lab = Lab::with("Invoke:sleep=150");
    lab.install_at("old/pulumi-resource-fake", "");
    let words =
        "--against old/pulumi-resource-fake -n 12 --rounds 6 --starts 2 --threshold ratio<1.1 --threshold ratio>1";
    let ran = lab.cli(&format!("bench {ECHO} {words}"));
    ran.fails(1, &["missed the threshold ratio<1.1: ratio is "]);
    assert_lacks(&ran.stderr, "ratio>1");
    let measured: Json = ran.stdout.parse().unwrap();
    assert_eq!((&measured["calls"], &measured["against"]["calls"]), (&json!(12), &json!(12)));
    assert!(measured["ratio"]["p50"]["low"].as_f64() > Some(1.1), "{measured:#}");

    let calls = lab.calls("Invoke");
    let order: String = calls.iter().map(|call| if call["pid"] == calls[0]["pid"] { 'A' } else { 'B' }).collect();
    assert_eq!(order, format!("AB{}", "AABBBBAA".repeat(3)));
}

#[test]
fn at_a_fixed_rate_the_wait_for_a_slow_provider_counts() {
    let lab = Lab::with("Invoke:sleep=50");
    // All 10 calls are due within 10 ms, so the last one waits for the nine before it.
    let measured = lab.cli(&format!("bench {ECHO} --rate 1000 -n 10 --starts 1")).json();
    let calls = measured["calls"].as_f64().unwrap();
    assert_eq!(calls + measured["unsent"].as_f64().unwrap(), 10.0);
    assert!(measured["latency_ms"]["max"].as_f64() > Some(calls * 49.0), "{measured:#}");

    let ran = lab.cli(&format!("bench {ECHO} --rate 1000 --duration 0.1 --starts 1 --threshold p99<60s"));
    ran.fails(1, &["fell behind the rate", "p99 could not be measured"]);
}

#[test]
fn a_fixed_rate_is_not_exceeded_and_a_warm_up_is_not_counted() {
    let lab = Lab::with("");
    let measured = lab.cli(&format!("bench {ECHO} --rate 50 --duration 0.2 --warm-up 0.1 -c 10 --starts 1")).json();
    assert!(measured["calls_per_second"].as_f64() <= Some(50.0), "{measured:#}");
    let calls = measured["calls"].as_u64().unwrap();
    assert_eq!(calls + measured["unsent"].as_u64().unwrap(), 10);
    assert!(lab.calls("Invoke").len() as u64 > calls + 1);
}

#[test]
fn errors_are_counted_only_on_request() {
    let real = Host::from_env().unwrap();
    let mock = MockProvider::new(real.schema(&real.begin().unwrap(), "fs").unwrap());
    let host = Lab::new().builder().env("TMPDIR", std::env::temp_dir()).working_dir("/").provider("fs", mock.factory());
    let host = host.build().unwrap();
    let mut bench = Bench::new("fs:index:File", props! { "path": "${n}", "content": "" }).unwrap();
    bench.workload = Workload::Lifecycle;
    bench.calls = 20;
    let run = |bench: &Bench| Driver::new(&host).bench(bench);
    mock.every(Operation::Read).when(|call| call.inputs["path"].as_str().unwrap().ends_with('5')).fail("busy");
    assert_has(run(&bench).unwrap_err(), &["busy"]);

    bench.thresholds = ["error_rate<=10%", "error_rate<0.05"].map(|text| text.parse().unwrap()).into();
    let measured = run(&bench).unwrap();
    assert_eq!((measured.latency.count, measured.errors), (18, 2));
    assert_eq!(measured.missed_thresholds, ["error_rate<0.05: error_rate is 10.00%"]);

    mock.every(Operation::Plan).fail("never");
    assert_has(run(&bench).unwrap_err(), &["never"]);
    assert!(mock.resources().is_empty());
}

#[test]
fn a_resource_is_deleted_after_an_error_or_a_crash() {
    for token in TOKENS {
        for (script, message) in [("Update:fail=3 Update:message=oops", "oops"), ("Diff:exit=3", "exited")] {
            let lab = lab_with_cloud(script);
            let words = format!("bench {token} --update size=big --operation lifecycle --starts 1 --keep-going -n 3");
            lab.cli(&words).fails(1, &[message]);
            assert_nothing_is_left(&lab);
        }
    }
}

#[test]
fn a_resource_that_cannot_be_deleted_ends_the_benchmark_and_keeps_its_record() {
    for token in TOKENS {
        let lab = lab_with_cloud("Delete:fail=3");
        let ran = lab.cli(&format!("bench {token} --operation lifecycle --keep-going --starts 1"));
        let [record] = &records(&lab)[..] else { panic!("{ran:#?}") };
        ran.fails(1, &[&format!("a resource may be left; its record is {}", record.display())]);
        assert_eq!(files_in(lab.path("cloud/home")).len(), 1);

        install(&lab, "");
        lab.cli(&format!("delete --state {}", record.display())).succeeds();
        assert!(files_in(lab.path("cloud/home")).is_empty());
    }
}

#[test]
fn a_signal_leaves_nothing_even_if_a_call_has_to_be_cancelled() {
    for token in TOKENS {
        for (script, operation) in [
            ("Created:say", "lifecycle -c 4"),
            ("Created:say", "read"),
            ("Update:say Update:await-cancels=1", "lifecycle --update size=big"),
        ] {
            let lab = lab_with_cloud(script);
            let running = lab.spawn(&format!("bench {token} --operation {operation} --duration 600 --starts 1 -v"));
            running.heard(&format!("in {}", script.split(':').next().unwrap()));
            running.signal(Signal::INT);
            running.finish().fails(130, &[]);
            assert_nothing_is_left(&lab);
        }
    }
}

#[test]
fn a_kill_leaves_the_record_of_what_exists() {
    let lab = lab_with_cloud("Read:say Read:hang");
    let running = lab.spawn(&format!("bench {THING} --operation read --starts 1 -v"));
    running.heard("in Read");
    running.signal(Signal::KILL);
    running.finish();
    lab.cli(&format!("delete --state {}", records(&lab)[0].display())).succeeds();
    assert!(files_in(lab.path("cloud/home")).is_empty());
}

#[test]
fn a_timeout_ends_the_wait_for_a_distant_call() {
    Lab::with("").cli(&format!("bench {ECHO} --rate 0.001 -n 2 --starts 1 --timeout 0.5")).fails(1, &["timed out"]);
}

#[test]
fn csv_markdown_and_text_have_both_providers() {
    let lab = Lab::with("");
    lab.install_at("a,b/pulumi-resource-fake", "");
    let print = |format: &str| {
        lab.cli(&format!("bench {ECHO} --against a,b/pulumi-resource-fake -n 4 --starts 1 {format}"))
            .succeeds()
            .stdout
            .clone()
    };
    let csv = print("--csv");
    let lines: Vec<&str> = csv.lines().collect();
    assert!(lines[0].starts_with("provider,token,operation,concurrency,rate,calls,errors,"), "{csv}");
    assert!(lines[1].starts_with("fake,fake:index:echo,invoke,1,,4,0,"), "{csv}");
    assert!(lines[2].starts_with("\"a,b/pulumi-resource-fake\",") && lines[2].ends_with(",,,"), "{csv}");
    assert_eq!(lines[0].split(',').count(), lines[1].split(',').count());
    assert_has(print("--markdown"), &["| call | 4 |", "### fake over a,b/", "| `startup` | unknown |"]);
    assert_has(print("--text"), &["\ncall                4", "with 95% confidence\np50 "]);
}

#[test]
fn settings_that_make_no_sense_are_refused_before_anything_starts() {
    let lab = Lab::with("");
    for (words, message) in [
        ("--threshold p99", "needs quotes in a shell"),
        ("--threshold p98<1s", "there is no figure \"p98\""),
        ("--threshold p99<5", "a time with its unit"),
        ("--threshold error_rate<5", "a percentage"),
        ("--threshold ratio<2", "needs a provider to compare against"),
        ("--rate 0", "the rate has to be from"),
        ("--rate NaN", "the rate has to be from"),
        ("--against fake --rounds 1", "from 2 to 1000 rounds"),
        ("--update a=b", "only a lifecycle has an update"),
        ("--operation schema --config a=b", "takes no inputs and no configuration"),
        ("--csv --json", "cannot be used with"),
    ] {
        lab.cli(&format!("bench {ECHO} {words}")).fails(2, &[message]);
    }
    assert!(lab.journal().is_empty());
    for text in ["p50 <= 1.5 s", "min>250µs", "peak_memory<1GiB", "memory_growth<64kB", "calls_per_second>=100"] {
        assert_eq!(text.parse::<Threshold>().unwrap().to_string(), text);
    }
}
