//! [`Subject`]: one provider that is being measured, and what one call to it does.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use super::resources::Resources;
use super::settings::{Bench, Workload};
use crate::process::memory_of;
use crate::provider::schema::SchemaRequest;
use crate::record::{Record, Replace, Target};
use crate::{Error, Host, Map, PluginSpec, ProviderHandle, Resource, Result, Run, Value};

/// What stands for a resource's number in its inputs.
const NUMBER_PLACEHOLDER: &str = "${n}";

/// One provider that is being measured. Any number of threads may call it.
pub(super) struct Subject<'a> {
    host: &'a Host,
    bench: &'a Bench,
    spec: &'a PluginSpec,
    /// The process that was started last.
    process: Option<ProviderHandle>,
    /// Present if the workload creates resources.
    resources: Option<Resources<'a>>,
    /// The resource that each call of [`Workload::Read`] reads.
    resource_to_read: Option<Resource>,
    /// The last number that a resource got. Both providers of a comparison share it.
    last_number: &'a AtomicUsize,
    /// The highest peak among the processes of [`Workload::Schema`], or 0.
    peak_of_closed_processes: AtomicU64,
}

/// How one call went.
pub(super) struct Call {
    pub(super) started: Instant,
    pub(super) ended: Instant,
    /// The time of each step of a lifecycle.
    pub(super) steps: Vec<(&'static str, Duration)>,
    pub(super) result: Result<()>,
    /// Whether it failed, and may have left a resource. Going on could leave any number of them.
    pub(super) has_left_a_resource: bool,
}

impl Call {
    fn time<T>(work: impl FnOnce() -> Result<T>) -> Call {
        let started = Instant::now();
        let result = work();
        let ended = Instant::now();
        Call { started, ended, steps: Vec::new(), result: result.map(drop), has_left_a_resource: false }
    }
}

impl<'a> Subject<'a> {
    pub(super) fn new(host: &'a Host, bench: &'a Bench, spec: &'a PluginSpec, last_number: &'a AtomicUsize) -> Self {
        Subject {
            host,
            bench,
            spec,
            process: None,
            resources: None,
            resource_to_read: None,
            last_number,
            peak_of_closed_processes: AtomicU64::new(0),
        }
    }

    /// Closes the provider's process, if it has one. Then starts another, and returns how long that took.
    pub(super) fn restart(&mut self, run: &Run) -> Result<Duration> {
        if let Some(process) = self.process.take() {
            process.close();
        }
        let started = Instant::now();
        self.process = Some(self.start_process(run)?);
        Ok(started.elapsed())
    }

    fn start_process(&self, run: &Run) -> Result<ProviderHandle> {
        match self.bench.workload {
            Workload::Schema => self.host.load(run, self.spec),
            _ => self.host.provider(run, self.spec, self.bench.config.clone()),
        }
    }

    fn process(&self) -> &ProviderHandle {
        self.process.as_ref().expect("a provider is started before it is called")
    }

    /// Sets up what the calls need, once the provider has been started for the last time.
    pub(super) fn prepare(&mut self, run: &Run) -> Result<()> {
        let Bench { workload, token, args, config, .. } = self.bench;
        if *workload == Workload::Schema {
            // Each call has a process of its own.
            self.process().close();
        }
        if workload.creates_resources() {
            let target = Target::new(token.as_str(), self.spec.clone()).with_config(config.clone());
            self.resources = Some(Resources::new(self.host, target)?);
        }
        if let (Workload::Read, Some(resources)) = (workload, &self.resources) {
            let number = self.next_number();
            let mut record = resources.new_record(number, self.process())?;
            record.update(run, with_number(args, number), Replace::Refuse)?;
            self.resource_to_read = record.resource().cloned();
        }
        Ok(())
    }

    /// Makes one call. Its inputs are copied before its time starts.
    pub(super) fn call(&self, run: &Run) -> Call {
        let Bench { workload, token, args, .. } = self.bench;
        match (workload, &self.resource_to_read, &self.resources) {
            (Workload::Read, Some(resource), _) => Call::time(|| {
                let found = self.process().read(run, resource)?;
                found.ok_or_else(|| Error::Gone { urn: resource.urn.clone(), id: resource.id_value() })
            }),
            (Workload::Lifecycle, _, Some(resources)) => self.lifecycle(run, resources),
            (Workload::Plan, ..) => {
                let inputs = with_number(args, self.next_number());
                Call::time(|| self.process().preview_create(run, token.as_str(), inputs))
            }
            (Workload::Schema, ..) => self.fetch_schema(run),
            _ => {
                let args = args.clone();
                Call::time(|| self.process().invoke(run, token, args))
            }
        }
    }

    /// Starts a process, and asks it for its schema. Asking one process again would only measure its memory of the
    /// first answer.
    fn fetch_schema(&self, run: &Run) -> Call {
        let mut started_process = None;
        let call = Call::time(|| {
            let process = started_process.insert(self.start_process(run)?);
            let mut request = SchemaRequest { fresh: true, ..SchemaRequest::default() };
            if let Some(parameters) = &self.bench.config.parameters {
                request.package = Some(process.parameterize(run, parameters)?);
            }
            process.protocol(run).typed_schema(&request)
        });
        if let Some(process) = started_process {
            if let Some(memory) = process.info().pid.and_then(memory_of) {
                self.peak_of_closed_processes.fetch_max(memory.peak, Relaxed);
            }
            process.close();
        }
        call
    }

    /// Takes one resource from its creation to its deletion. After a failure, it deletes whatever is left at once.
    fn lifecycle(&self, run: &Run, resources: &Resources<'a>) -> Call {
        let number = self.next_number();
        let inputs = with_number(&self.bench.args, number);
        let update = self.bench.update.as_ref().map(|update| with_number(update, number));
        let mut steps = Vec::new();
        let mut call = Call::time(|| {
            let record = resources.new_record(number, self.process())?;
            run_lifecycle(run, record, inputs, update, &mut steps)
        });
        call.steps = steps;
        call.has_left_a_resource = resources.delete(run, number, || Ok(self.process().clone())).is_err();
        call
    }

    fn next_number(&self) -> usize {
        self.last_number.fetch_add(1, Relaxed) + 1
    }

    /// Returns the resident memory of the process that the calls go to.
    pub(super) fn current_memory(&self) -> Option<u64> {
        Some(memory_of(self.pid()?)?.current)
    }

    pub(super) fn peak_memory(&self) -> Option<u64> {
        match self.peak_of_closed_processes.load(Relaxed) {
            0 => Some(memory_of(self.pid()?)?.peak),
            peak => Some(peak),
        }
    }

    fn pid(&self) -> Option<u32> {
        if self.bench.workload == Workload::Schema { None } else { self.process().info().pid }
    }

    /// Deletes the resources that still exist, and closes the provider. Returns a message for each one that is left.
    ///
    /// `begin_run` gives a run that a stop does not end.
    pub(super) fn clean_up(mut self, begin_run: impl Fn() -> Result<Run>) -> Vec<String> {
        let mut leftovers = Vec::new();
        if let Some(resources) = self.resources.take() {
            for number in resources.remaining() {
                if let Err(error) = begin_run().and_then(|run| self.delete(&run, &resources, number)) {
                    let path = resources.record_path(number);
                    leftovers.push(format!("a resource may be left; its record is {}: {error}", path.display()));
                }
            }
            resources.remove_directory();
        }
        if let Some(process) = &self.process {
            process.close();
        }
        leftovers
    }

    /// Deletes a resource through the measured process, since a provider may keep its resources in memory. If that
    /// process has crashed or has been stopped, it starts another.
    fn delete(&mut self, run: &Run, resources: &Resources<'a>, number: usize) -> Result<()> {
        match resources.delete(run, number, || Ok(self.process().clone())) {
            Err(error) if error.is_plugin_dead() || matches!(error, Error::Stopped) => {
                resources.delete(run, number, || Ok(self.process.insert(self.start_process(run)?).clone()))
            }
            result => result,
        }
    }
}

/// Creates, reads, updates and deletes the resource of an empty record, and adds the time of each to `steps`.
fn run_lifecycle(
    run: &Run,
    mut record: Record<'_>,
    inputs: Map,
    update: Option<Map>,
    steps: &mut Vec<(&'static str, Duration)>,
) -> Result<()> {
    let mut step_started = Instant::now();
    let mut end_step = |name| {
        steps.push((name, step_started.elapsed()));
        step_started = Instant::now();
    };
    record.update(run, inputs, Replace::Refuse)?;
    end_step("create");
    match record.refresh(run) {
        Ok(_) | Err(Error::Unimplemented { .. }) => end_step("read"),
        Err(error) => return Err(error),
    }
    if let Some(inputs) = update {
        record.update(run, inputs, Replace::Allow)?;
        end_step("update");
    }
    record.delete(run)?;
    end_step("delete");
    Ok(())
}

/// Returns the inputs, with the number in place of each placeholder. Secrets are left as they are.
fn with_number(inputs: &Map, number: usize) -> Map {
    fn replace_in(value: &Value, number: usize) -> Value {
        match value {
            Value::String(text) => text.replace(NUMBER_PLACEHOLDER, &number.to_string()).into(),
            Value::List(items) => Value::List(items.iter().map(|item| replace_in(item, number)).collect()),
            Value::Map(map) => with_number(map, number).into(),
            other => other.clone(),
        }
    }
    inputs.iter().map(|(key, value)| (key.clone(), replace_in(value, number))).collect()
}
