//! A resource's provisioners, run in order after it is created or before it is deleted.
//!
//! Give them to a [`Record`](crate::record::Record), which keeps and taints a resource whose creation steps
//! did not all go through. Or call [`run`] yourself.
//!
//! ```
//! use provhost::record::{Record, Target};
//! use provhost::steps::Step;
//! use provhost::{Host, Value, props};
//!
//! # let folder = tempfile::tempdir().unwrap();
//! let host = Host::builder().working_dir(folder.path()).build()?;
//! let copy = Step::new("local-exec", props! { "command": r#"cp "$FILE" copy"#, "environment": Value::Unknown })?
//!     .prepare(|resource, request| drop(request.config.insert("environment".into(), props! { "FILE": &resource.id }.into())));
//! let target = Target::of("fs:index:File")?.with_steps(vec![copy]);
//! let inputs = props! { "path": "note", "content": "hello" };
//! Record::create(&host, &host.begin()?, folder.path().join("note.json"), target, inputs)?;
//! assert!(folder.path().join("copy").exists());
//! # Ok::<(), provhost::Error>(())
//! ```

use std::fmt;
use std::sync::Arc;

use crate::discovery::{Kind, PluginSpec, ToSpec};
use crate::error::{Error, Result};
use crate::event::{Event, Severity, Source};
use crate::host::Host;
use crate::provisioner::ApplyRequest;
use crate::resource::Resource;
use crate::run::Run;
use crate::value::Map;

type Prepare = Arc<dyn Fn(&Resource, &mut ApplyRequest) -> Result<()> + Send + Sync>;

/// One use of a provisioner.
#[derive(Clone)]
#[must_use]
pub struct Step {
    provisioner: PluginSpec,
    request: ApplyRequest,
    pub(super) when: When,
    on_failure: OnFailure,
    prepare: Option<Prepare>,
}

/// When a step runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum When {
    /// After the resource is created.
    Create,
    /// Before it is deleted.
    Destroy,
}

/// What a step's failure means. A stop is never just a failure.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnFailure {
    /// The remaining steps are skipped, and the error is returned.
    Fail,
    /// It is a warning.
    Continue,
}

impl Step {
    /// A step that runs after creation, and whose failure counts.
    pub fn new(provisioner: impl ToSpec, config: Map) -> Result<Step> {
        let provisioner = provisioner.to_spec(Kind::Provisioner)?;
        Ok(Step { provisioner, request: config.into(), when: When::Create, on_failure: OnFailure::Fail, prepare: None })
    }

    /// How to reach the machine.
    pub fn connection(self, connection: Map) -> Step {
        Step { request: ApplyRequest { connection, ..self.request }, ..self }
    }

    /// When it runs.
    pub fn when(self, when: When) -> Step {
        Step { when, ..self }
    }

    /// What its failure means.
    pub fn on_failure(self, on_failure: OnFailure) -> Step {
        Step { on_failure, ..self }
    }

    /// Fills in, just before it runs, what only the resource can tell, such as its address. Until then, give
    /// a required attribute or connection key as [`Value::Unknown`](crate::Value::Unknown).
    pub fn prepare(self, prepare: impl Fn(&Resource, &mut ApplyRequest) + Send + Sync + 'static) -> Step {
        self.try_prepare(move |resource, request| {
            prepare(resource, request);
            Ok(())
        })
    }

    pub(crate) fn try_prepare(
        self,
        prepare: impl Fn(&Resource, &mut ApplyRequest) -> Result<()> + Send + Sync + 'static,
    ) -> Step {
        Step { prepare: Some(Arc::new(prepare)), ..self }
    }

    fn apply(&self, host: &Host, run: &Run, resource: &Resource) -> Result<()> {
        let mut request = ApplyRequest { resource: Some(resource.clone()), ..self.request.clone() };
        self.prepare.iter().try_for_each(|prepare| prepare(resource, &mut request))?;
        host.provisioner(run, &self.provisioner)?.apply(run, request, |line| {
            host.log_in_run(self.event(Source::Stdout, Severity::Info, line, resource));
            Ok(())
        })
    }

    fn event(&self, source: Source, severity: Severity, message: &str, resource: &Resource) -> Event {
        Event {
            source,
            urn: Some(resource.urn.clone()),
            ..Event::new(severity, message).with_plugin(&self.provisioner.name)
        }
    }
}

/// Loads each step's provisioner and validates its configuration and connection, reporting every failure. Runs nothing.
pub fn validate(host: &Host, run: &Run, steps: &[Step]) -> Result<()> {
    let each = steps.iter().map(|step| host.provisioner(run, &step.provisioner)?.validate(run, step.request.clone()));
    let failures = each.filter_map(Result::err).collect();
    if run.is_stopped() { Err(Error::Stopped) } else { Error::from_all(failures) }
}

/// Runs the steps that are due, in order. Their output lines are the host's events.
///
/// A stop skips the rest and gives [`Error::Stopped`], even if the step that it met reported success:
/// Terraform's own provisioners do that when they have killed part of the work.
pub fn run(host: &Host, run: &Run, steps: &[Step], when: When, resource: &Resource) -> Result<()> {
    for step in steps.iter().filter(|step| step.when == when) {
        match step.apply(host, run, resource) {
            _ if run.is_stopped() => return Err(Error::Stopped),
            Err(error) if step.on_failure == OnFailure::Continue => {
                host.log_in_run(step.event(
                    Source::Host,
                    Severity::Warning,
                    &format!("going on after: {error}"),
                    resource,
                ));
            }
            answer => answer?,
        }
    }
    Ok(())
}

impl fmt::Debug for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Step { provisioner, when, on_failure, .. } = self;
        f.debug_struct("Step")
            .field("provisioner", provisioner)
            .field("when", when)
            .field("on_failure", on_failure)
            .finish_non_exhaustive()
    }
}
