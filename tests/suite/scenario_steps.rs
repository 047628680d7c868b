//! The steps `plan`, `verify` and `import`, a step's own provider, and expected warnings.

use std::sync::atomic::{AtomicUsize, Ordering};

use provhost::provider::{Capabilities, CreateRequest, DeleteRequest, Provider};
use provhost::testing::{Driver, Report, Scenario};
use provhost::{Context, Resource, Result, props};

use crate::support::*;

/// Previews another size each time.
#[derive(Default)]
struct Fickle(AtomicUsize);

impl Provider for Fickle {
    fn capabilities(&self) -> Capabilities {
        crate::with!(Capabilities::default(); preview: true)
    }

    fn create(&self, _: &Context, request: &CreateRequest) -> Result<Resource> {
        assert!(request.preview);
        Ok(Resource::new(&request.urn, "", props! { "size": self.0.fetch_add(1, Ordering::SeqCst) }))
    }

    fn delete(&self, _: &Context, _: &DeleteRequest) -> Result<()> {
        unreachable!("nothing is created")
    }
}

fn play(lab: &Lab, yaml: &str) -> Report {
    let host = lab.builder().provider("fickle", Fickle::default).build().unwrap();
    Driver::new(&host).test(&Scenario::from_yaml(lab.path("s.yaml"), yaml).unwrap()).unwrap()
}

#[test]
fn a_plan_creates_nothing_and_a_repeated_one_has_to_agree() {
    let lab = Lab::new();
    let yaml = "steps:
- {plan: 'fs:index:File', inputs: {path: '${dir}/note', content: {fn::secret: abc}}, repeat: true, expect: {outputs: {content: {$secret: true}}}}
- {plan: 'fs:index:File', inputs: {content: abc}, expect_error: path}
- {plan: 'fickle:index:Thing', expect: {outputs: {size: 0}}}
- {plan: 'fickle:index:Thing', repeat: true}";
    assert_has(play(&lab, yaml), &["3 passed; 1 failed", "a second plan differs from the first:\n  size: 1 -> 2"]);
    assert!(!lab.path("note").exists());
}

#[test]
fn a_verify_step_leaves_the_scenarios_provider_running_and_names_the_check_that_fails() {
    let lab = Lab::with("");
    let yaml = format!(
        "steps:
- {{create: '{THING}', as: first}}
- {{verify: '{THING}', inputs: {{name: a}}, skip: [import_matches], expect: {{passed: {{$contains: cancel_is_answered}}, skipped: {{$contains: import_matches}}}}}}
- {{delete: first}}"
    );
    play(&lab, &yaml).assert_passed();
    // One process serves the steps, and another is there to be cancelled.
    assert_eq!(lab.calls("Configure").len(), 2);

    let yaml = "steps:
- {create: 'fs:index:File', as: other, inputs: {path: other, content: abc}}
- {verify: 'fs:index:File', inputs: {path: note, content: a}, update: {content: b}, import_id: '${outputs.path}'}
- {verify: 'fs:index:File', inputs: {path: note, content: a}, import_id: '${other.id}', expect_error: 'import_matches: '}
- {verify: 'fs:index:File', inputs: {path: note, content: a}, ignore: [sise], expect_error: '*'}";
    assert_has(play(&lab, yaml), &["3 passed; 1 failed", "an ignored path names \"sise\""]);
}

#[test]
fn an_imported_resource_is_left_alone_unless_a_step_deletes_or_replaces_it() {
    let lab = Lab::new();
    for name in ["kept", "deleted", "replaced"] {
        lab.write(name, "abc");
    }
    let yaml = "steps:
- {import: 'fs:index:File', as: kept, id: '${dir}/kept', expect: {inputs: {content: abc}, paths: []}}
- {update: kept, inputs: {content: changed}}
- {import: 'fs:index:File', as: deleted, id: '${dir}/deleted', inputs: {path: '${dir}/deleted', content: x}, expect: {paths: [{path: content}]}}
- {delete: deleted}
- {import: 'fs:index:File', as: replaced, id: '${dir}/replaced'}
- {update: replaced, inputs: {path: '${dir}/successor'}, replace: true}
- {import: 'fs:index:File', id: '${dir}/absent', expect_error: '*'}";
    play(&lab, yaml).assert_passed();
    assert_eq!(lab.read("kept"), "changed");
    assert!(["deleted", "replaced", "successor"].iter().all(|name| !lab.path(name).exists()));
}

#[test]
fn an_update_switches_to_its_provider_and_a_diff_does_not() {
    let lab = Lab::new();
    lab.install_at("old/pulumi-resource-fake", "");
    lab.install_at("new/pulumi-resource-fake", "Delete:log=deleted-by-new");
    let providers = "providers: {old: {plugin: ./old/pulumi-resource-fake}, new: {plugin: ./new/pulumi-resource-fake}}";
    for (verb, switches) in [("diff", false), ("update", true)] {
        let steps = format!("steps: [{{create: '{THING}', as: a, provider: old}}, {{{verb}: a, provider: new}}]");
        play(&lab, &format!("{providers}\n{steps}")).assert_passed();
        assert_eq!(lab.messages().iter().any(|message| message.contains("deleted-by-new")), switches, "{verb}");
    }
}

#[test]
fn a_step_sees_only_its_own_warnings() {
    let lab = Lab::with("");
    let warning = format!("create: '{THING}', inputs: {{do: 'Create:log=careful'}}");
    for (step, failure) in [
        (format!("{warning}, expect_warning: care"), ""),
        (format!("{warning}, expect_warning: ['*', {{$regex: '^care'}}]"), ""),
        (format!("invoke: '{ECHO}', expect_warning: []"), ""),
        (format!("{warning}, expect_warning: []"), r#"expected no warning, got ["careful"]"#),
        (format!("{warning}, expect_warning: [care, other]"), r#"contains "other", got ["careful"]"#),
        (format!("invoke: '{ECHO}', expect_warning: '*'"), "got none"),
    ] {
        let report = play(&lab, &format!("steps: [{{{warning}}}, {{{step}}}]"));
        assert_eq!(report.passed(), failure.is_empty(), "{step}\n{report}");
        assert_has(report, &[failure]);
    }
}
