//! Real policy packs, on the Python and Go SDKs.

use provhost::policy::{Level, Setup};
use provhost::query::StackResource;
use provhost::{Stack, Value, props};
use serde_json::{Value as Json, json};

use crate::support::*;
use crate::{SDKS, installed};

/// Each violation's policy, level and last line.
fn objections(ran: &Ran) -> Vec<String> {
    let line = |each: &Json| {
        let [policy, level, message] = ["policy", "level", "message"].map(|key| each[key].as_str().unwrap());
        format!("{policy} {level}: {}", message.lines().last().unwrap())
    };
    let mut lines: Vec<_> =
        ran.stdout.parse::<Json>().unwrap()["violations"].as_array().unwrap().iter().map(line).collect();
    lines.sort();
    lines
}

#[test]
fn a_python_pack_judges_a_stack_that_pulumi_deployed() {
    for sdk in SDKS {
        let lab = Lab::published(sdk);
        lab.source("pack/PulumiPolicy.yaml", sdk, "policies.py");
        let ran = lab.ours("analyze pack --stack dev");
        let expected = [
            "few advisory: 2 files of 9 bytes",
            "protected advisory: on pulumi:providers:fs with 90s in dev",
            "short mandatory: [secret] is over 5 bytes",
        ];
        assert_eq!(objections(ran.fails(1, &["there is a mandatory violation"])), expected, "{sdk}");
        let report: Json = ran.stdout.parse().unwrap();
        assert_eq!(report["violations"][0]["urn"], "urn:pulumi:dev::files::fs:index:File::long");
        let mut mended = report["remediations"].as_array().unwrap().iter().map(|each| &each["inputs"]);
        assert!(
            mended.any(|inputs| *inputs == json!({"path": "long.md", "content": "[secret]", "signature": "[secret]"})),
            "{report}"
        );
        assert_lacks(&ran.stdout, "hunter2");

        // Settings with no level leave the policy mandatory.
        let stricter = lab.ours(r#"analyze pack --stack dev --config short:={"limit":1}"#);
        stricter.fails(1, &["there are 2 mandatory violations"]);
        let relaxed = lab.ours("analyze pack --stack dev --config all=disabled --config short=advisory");
        assert_eq!(objections(relaxed.succeeds()), ["short advisory: [secret] is over 5 bytes"]);
        lab.ours(r#"analyze pack --stack dev --config short:={"limit":"x"} --config shrot=loud"#).fails(
            1,
            &["short.limit: has to be of type integer", "shrot: there is no such policy", "its level is none of"],
        );
    }
}

#[test]
fn without_a_launcher_the_runtime_starts_the_pack_and_it_judges_a_record() {
    let lab = Lab::new();
    lab.source("pack/PulumiPolicy.yaml", SDKS[0], "policies.py");
    let runtime = format!("exec '{}' \"$@\"", installed("pulumi/bin/pulumi-language-python").display());
    lab.script("plugins/pulumi-language-python", &runtime);
    lab.cli("create fs:index:File path=a.txt content=lengthy --state a.json").succeeds();
    let ran = lab.cli("analyze ./pack --state a.json");
    assert_eq!(
        objections(ran.fails(1, &[])),
        ["protected advisory: on pulumi:providers:fs with 0s in default", "short mandatory: lengthy is over 5 bytes"]
    );
}

#[test]
fn a_pack_is_shared_only_under_one_setup_and_cannot_judge_an_unknown() {
    let lab = Lab::new();
    lab.source("pack/PulumiPolicy.yaml", SDKS[0], "policies.py");
    let host = lab.real_builder().build().unwrap();
    let run = host.begin().unwrap();
    let load =
        |config| host.policy_pack(&run, lab.path("pack"), &crate::with!(Setup::default(); config: config)).unwrap();
    let (first, again, other) = (load(props! {}), load(props! {}), load(props! { "short": props! { "limit": 9 } }));
    assert!(first.info().pid == again.info().pid && first.info().pid != other.info().pid);
    let [short, limits] = [&first, &other].map(|pack| pack.pack().policies[0].clone());
    assert_eq!(
        (short.level, short.config, limits.config),
        (Level::Mandatory, props! { "limit": 5 }, props! { "limit": 9 })
    );

    let file = crate::with!(StackResource::new("fs:index:File"); inputs: props! { "content": Value::Unknown });
    let violation = first.analyze(&run, &file, None).unwrap().remove(0);
    assert!(violation.is_mandatory() && violation.not_judged, "{violation:?}");
    let broken = StackResource::new("fs:index:File");
    assert_has(first.analyze(&run, &broken, None).unwrap_err(), &["Analyze on pack failed", "content"]);
    first.close();
    assert!(is_reaped(again.info().pid.unwrap()));
}

#[test]
fn a_mandatory_policy_that_meets_an_unknown_fails_unless_that_is_allowed() {
    for sdk in SDKS {
        let lab = Lab::project(sdk, "cases.py");
        lab.source("pack/PulumiPolicy.yaml", sdk, "policies.py");
        lab.write("Pulumi.dev.yaml", "config: {case: chain}");
        let analyze = |words: &str| lab.ours(&format!("analyze pack --program . --config all=disabled {words}"));
        let ran = analyze("--config short=mandatory");
        let report: Json = ran.fails(1, &["was not judged", "--allow-unknown"]).stdout.parse().unwrap();
        assert_eq!(report["violations"], json!([]), "{sdk}");
        let listed = report["not_judged"].as_array().unwrap();
        let mut names: Vec<_> =
            listed.iter().map(|each| each["urn"].as_str().unwrap().rsplit("::").next().unwrap()).collect();
        names.sort();
        assert_eq!(names, ["hidden", "second"]);
        assert!(listed.iter().all(|each| each["policy"] == "short" && each["level"] == "mandatory"), "{report}");

        analyze("--config short=mandatory --allow-unknown").succeeds();
        assert_eq!(analyze("--config short=advisory").json()["not_judged"][0]["level"], "advisory");
        let strict = r#"--config short:={"limit":1,"enforcementLevel":"mandatory"} --allow-unknown"#;
        analyze(strict).fails(1, &["there is a mandatory violation"]);
    }
}

#[test]
fn a_pack_starts_with_more_configuration_than_one_variable_holds() {
    let long = |length: usize| "x".repeat(length);
    let config =
        props! { "shop:a": long(50_000), "shop:b": long(60_000), "shop:token": long(90_000), "shop:z": long(200_000) };
    let stack = crate::with!(Stack::new("shop", "dev"); config: config);
    for sdk in SDKS {
        let lab = Lab::new();
        lab.source("pack/PulumiPolicy.yaml", sdk, "policies.py");
        let host = lab.real_builder().build().unwrap();
        let run = host.begin().unwrap();
        let pack = host.policy_pack(&run, lab.path("pack"), &Setup::new(stack.clone(), props! {})).unwrap();
        let file = crate::with!(StackResource::new("fs:index:File"); inputs: props! { "path": "a", "content": "b" });
        let mended = pack.remediate(&run, &file, None).unwrap().remove(0).inputs.unwrap();
        assert!(mended["signature"].is_secret(), "it is a copy of a setting that is named like a credential");
        assert_eq!(mended["signature"].expose().as_str().unwrap().len(), 90_000, "{sdk}");
        assert!(lab.heard("the stack's configuration is too large").ends_with("will not see shop:z"));
    }

    let lab = Lab::new();
    let host = lab.builder().plugin_dir(installed("bin")).build().unwrap();
    let run = host.begin().unwrap();
    let stack = crate::with!(stack; config: props! { "cloud:region": long(200_000) });
    let pack = host.policy_pack(&run, "nosy", &Setup::new(stack, props! {})).unwrap();
    let report = pack.check(&run, &[StackResource::new("fs:index:File")]).unwrap();
    assert!(report.violations[0].message.contains(&long(200_000)));
}

#[test]
fn a_go_pack_is_greeted_and_told_of_its_stack() {
    let lab = Lab::new();
    let host = lab.builder().plugin_dir(installed("bin")).build().unwrap();
    let run = host.begin().unwrap();
    let stack = crate::with!(Stack::default(); project: "shop".into(), name: "prod".into(), config: props! { "cloud:region": "north" });
    let pack = host.policy_pack(&run, "nosy", &crate::with!(Setup::default(); stack: stack)).unwrap();
    assert_eq!((pack.pack().name.as_str(), pack.pack().version.as_str()), ("nosy", "2.0.0"));
    let report = pack.check(&run, &[StackResource::new("fs:index:File")]).unwrap();
    assert_has(&report.violations[0].message, &["shop/prod in north, dry: true"]);
}
