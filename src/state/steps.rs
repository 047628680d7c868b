//! A resource's provisioners, run in order after it is created or before it is deleted.
//!
//! Give them to a [`Record`](crate::record::Record), or call [`run`] yourself. If a creation step fails, a record keeps
//! the resource and marks it as tainted.
//!
//! ```
//! use provhost::record::{Record, Target};
//! use provhost::steps::Step;
//! use provhost::{Host, Value, props};
//!
//! # let directory = tempfile::tempdir().unwrap();
//! let host = Host::builder().working_dir(directory.path()).build()?;
//! let copy = Step::new("local-exec", props! { "command": r#"cp "$FILE" copy"#, "environment": Value::Unknown })?
//!     .prepare(|resource, request| {
//!         request.config.insert("environment".into(), props! { "FILE": &resource.id }.into());
//!     });
//! let target = Target::of("fs:index:File")?.with_steps(vec![copy]);
//! let inputs = props! { "path": "note", "content": "hello" };
//! Record::create(&host, &host.begin()?, directory.path().join("note.json"), target, inputs)?;
//! assert!(directory.path().join("copy").exists());
//! # Ok::<(), provhost::Error>(())
//! ```

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use crate::discovery::{Kind, PluginSpec, ToSpec};
use crate::error::{Error, Result};
use crate::event::{Event, Severity, Source};
use crate::host::Host;
use crate::provisioner::ApplyRequest;
use crate::resource::Resource;
use crate::run::Run;
use crate::value::Map;

/// A function that completes a step's request with values from the resource. See [`Step::prepare`].
type Prepare = Arc<dyn Fn(&Resource, &mut ApplyRequest) -> Result<()> + Send + Sync>;

/// One provisioner to run for a resource, with its configuration.
#[derive(Clone)]
#[must_use]
pub struct Step {
    provisioner: PluginSpec,
    request: ApplyRequest,
    pub(crate) when: When,
    on_failure: OnFailure,
    prepare: Option<Prepare>,
}

/// When a step runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum When {
    /// After the resource is created.
    Create,
    /// Before the resource is deleted.
    Destroy,
}

/// What happens when a step fails. Stopping the run always skips the remaining steps, whatever this says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnFailure {
    /// The remaining steps are skipped, and the error is returned.
    Fail,
    /// The error is logged as a warning, and the remaining steps run.
    Continue,
}

impl Step {
    /// Returns a step that runs after the resource is created, and whose failure is an error.
    ///
    /// # Errors
    ///
    /// Returns [`Error::Invalid`] if `provisioner` is not a valid plugin spec.
    pub fn new(provisioner: impl ToSpec, config: Map) -> Result<Step> {
        let provisioner = provisioner.to_spec(Kind::Provisioner)?;
        Ok(Step { provisioner, request: config.into(), when: When::Create, on_failure: OnFailure::Fail, prepare: None })
    }

    /// Sets how the provisioner connects to the remote machine.
    pub fn connection(self, connection: Map) -> Step {
        Step { request: ApplyRequest { connection, ..self.request }, ..self }
    }

    /// Sets when the step runs.
    pub fn when(self, when: When) -> Step {
        Step { when, ..self }
    }

    /// Sets what happens when the step fails.
    pub fn on_failure(self, on_failure: OnFailure) -> Step {
        Step { on_failure, ..self }
    }

    /// Sets a function that completes the request just before the step runs, with values that only the resource has,
    /// such as its address.
    ///
    /// Steps are validated before the resource exists, so give any required attribute or connection key that this fills
    /// in as [`Value::Unknown`](crate::Value::Unknown).
    pub fn prepare(self, prepare: impl Fn(&Resource, &mut ApplyRequest) + Send + Sync + 'static) -> Step {
        self.try_prepare(move |resource, request| {
            prepare(resource, request);
            Ok(())
        })
    }

    /// Like [`prepare`](Self::prepare), for a function that can fail.
    pub(crate) fn try_prepare(
        self,
        prepare: impl Fn(&Resource, &mut ApplyRequest) -> Result<()> + Send + Sync + 'static,
    ) -> Step {
        Step { prepare: Some(Arc::new(prepare)), ..self }
    }

    /// Has `first` complete the request, before any function that was set already.
    pub(crate) fn prepare_first(
        self,
        first: impl Fn(&Resource, &mut ApplyRequest) -> Result<()> + Send + Sync + 'static,
    ) -> Step {
        let second = self.prepare.clone();
        self.try_prepare(move |resource, request| {
            first(resource, request)?;
            second.as_ref().map_or(Ok(()), |second| second(resource, request))
        })
    }

    /// Its configuration and its connection.
    pub(crate) fn maps(&self) -> [&Map; 2] {
        [&self.request.config, &self.request.connection]
    }

    pub(crate) fn maps_mut(&mut self) -> [&mut Map; 2] {
        [&mut self.request.config, &mut self.request.connection]
    }

    pub(crate) fn working_dir_unless_set(&mut self, directory: &Path) {
        self.provisioner.working_dir.get_or_insert_with(|| directory.into());
    }

    fn validate(&self, host: &Host, run: &Run) -> Result<()> {
        host.provisioner(run, &self.provisioner)?.validate(run, self.request.clone())
    }

    fn apply(&self, host: &Host, run: &Run, resource: &Resource) -> Result<()> {
        let mut request = ApplyRequest { resource: Some(resource.clone()), ..self.request.clone() };
        if let Some(prepare) = &self.prepare {
            prepare(resource, &mut request)?;
        }
        // The resource is made up, but the machine that its outputs name may be real.
        if host.is_mocked() {
            let message = "skipped, because the providers are mocked";
            host.log_in_run(run, self.event(Source::Host, Severity::Warning, message, resource));
            return Ok(());
        }
        host.provisioner(run, &self.provisioner)?.apply(run, request, |line| {
            host.log_in_run(run, self.event(Source::Stdout, Severity::Info, line, resource));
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

/// Loads each step's provisioner, and validates its configuration and connection. It runs no step, and blocks until all
/// are validated.
///
/// # Errors
///
/// Returns the error of a step whose provisioner cannot be loaded or rejects its configuration, or [`Error::Several`]
/// if there is more than one. Returns [`Error::Stopped`] if the run is stopped.
pub fn validate(host: &Host, run: &Run, steps: &[Step]) -> Result<()> {
    let mut failures = Vec::new();
    for step in steps {
        if let Err(error) = step.validate(host, run) {
            failures.push(error);
        }
    }
    if run.is_stopped() { Err(Error::Stopped) } else { Error::from_all(failures) }
}

/// Runs the steps that are due at `when`, in order, and blocks until they have finished. Each line of their output
/// becomes an event of the host.
///
/// # Errors
///
/// - The error of the first step that fails, unless that step has [`OnFailure::Continue`].
/// - [`Error::Stopped`] if the run is stopped, even if the step that was running reported success. Terraform's own
///   provisioners do that after they have killed part of their work.
pub fn run(host: &Host, run: &Run, steps: &[Step], when: When, resource: &Resource) -> Result<()> {
    for step in steps.iter().filter(|step| step.when == when) {
        let outcome = step.apply(host, run, resource);
        if run.is_stopped() {
            return Err(Error::Stopped);
        }
        match (outcome, step.on_failure) {
            (Ok(()), _) => {}
            (Err(error), OnFailure::Fail) => return Err(error),
            (Err(error), OnFailure::Continue) => {
                let message = format!("going on after: {error}");
                host.log_in_run(run, step.event(Source::Host, Severity::Warning, &message, resource));
            }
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
