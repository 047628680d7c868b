//! A loaded provider's calls, one for one.

use std::time::Duration;

use super::claims::Setting;
use super::handle::ProviderHandle;
use crate::error::Result;
use crate::plugin::{Effect, Operation};
use crate::provider::*;
use crate::resource::{Resource, Urn};
use crate::run::{Context, Run};
use crate::value::Map;

/// The methods of [`Provider`], as part of one run. It comes from [`ProviderHandle::protocol`].
///
/// Each blocks until it is answered, its deadline passes or a stop cuts it off. Values are still fitted to the
/// provider's capabilities, and secrets still come back marked. The rules of the lifecycle do not apply: nothing is
/// refreshed first, and nothing is refused.
///
/// ```
/// use provhost::provider::CreateRequest;
/// use provhost::{Config, Host, Value, props};
///
/// let host = Host::from_env()?;
/// let run = host.begin()?;
/// let fs = host.provider(&run, "fs", Config::default())?;
///
/// let inputs = props! { "path": "note", "content": Value::Unknown };
/// let request = CreateRequest::new("fs:index:File", inputs).into_preview();
/// assert_eq!(fs.protocol(&run).create(&request)?.outputs["size"], Value::Unknown);
/// # Ok::<(), provhost::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Protocol<'a> {
    pub(super) handle: &'a ProviderHandle,
    pub(super) run: &'a Run,
}

impl Protocol<'_> {
    fn send<T>(&self, operation: Operation<'_>, call: impl FnOnce(&Adapter, &Context) -> Result<T>) -> Result<T> {
        self.handle.plugin().call(self.run, operation, call)
    }

    /// A call that changes nothing, and is about no resource in particular.
    fn query(&self, name: &'static str) -> Operation<'static> {
        Operation::new(name, Effect::ReadOnly, self.handle.timeout())
    }

    /// A call that changes nothing, about one resource.
    fn inspection<'a>(&self, name: &'static str, urn: &'a Urn) -> Operation<'a> {
        Operation { urn: Some(urn), ..self.query(name) }
    }

    /// A call of a function or method, which neither protocol promises to be free of side effects.
    fn function(&self, name: &'static str) -> Operation<'static> {
        Operation::new(name, Effect::Arbitrary, self.handle.timeout())
    }

    /// A create, update or delete, which the provider should give up after `timeout`.
    fn mutation<'a>(&self, name: &'static str, urn: &'a Urn, timeout: Option<Duration>) -> Operation<'a> {
        let mut operation = Operation::new(name, Effect::Mutation, self.handle.mutation_deadline());
        operation.urn = Some(urn);
        if self.handle.conventions().needs_stop_on_timeout() {
            operation.stop_after = self.handle.mutation_timeout(timeout);
        }
        operation
    }

    /// Reads and hashes the contents of the assets in `inputs`, as a call that a stop can end.
    pub(crate) fn hash_assets(&self, urn: &Urn, inputs: &mut Map) -> Result<()> {
        self.send(self.inspection("Check", urn), |_, cx| {
            cx.secrets.learn(inputs);
            for value in inputs.values_mut() {
                value.hash_contents(self.handle.working_dir(), &|| cx.check())?;
            }
            Ok(())
        })
    }

    /// [`Provider::parameterize`].
    pub fn parameterize(&self, parameters: &Parameters) -> Result<Package> {
        self.handle.claim(|| Setting::Parameters(parameters.clone()))?;
        self.send(self.query("Parameterize"), |provider, cx| provider.parameterize(cx, parameters))
    }

    /// [`Provider::schema`].
    pub fn schema(&self, package: Option<&Package>) -> Result<String> {
        self.send(self.query("GetSchema"), |provider, cx| provider.schema(cx, package))
    }

    /// The URN with the provider's [own token](Provider::resolve_type) for its type. The other methods for resources
    /// send a URN as it is.
    pub fn resolve_type(&self, urn: &Urn) -> Result<Urn> {
        let operation = self.inspection("GetSchema", urn);
        let token = self.send(operation, |provider, cx| provider.resolve_type(cx, urn.type_token()))?;
        Ok(if token == urn.type_token() { urn.clone() } else { urn.with_type(&token) })
    }

    /// [`Provider::check_config`].
    pub fn check_config(&self, request: &CheckRequest) -> Result<Map> {
        self.send(self.query("CheckConfig"), |provider, cx| {
            or_else(provider.check_config(cx, request), || request.news.clone())
        })
    }

    /// [`Provider::diff_config`].
    pub fn diff_config(&self, request: &DiffRequest) -> Result<Diff> {
        self.send(self.query("DiffConfig"), |provider, cx| or_else(provider.diff_config(cx, request), Diff::default))
    }

    /// [`Provider::configure`]. A configuration that holds an unknown is not sent, and the provider can then only preview.
    pub fn configure(&self, request: &ConfigureRequest) -> Result<()> {
        self.handle.claim(|| Setting::Config(request.config.clone()))?;
        self.send(self.query("Configure"), |provider, cx| provider.configure(cx, request))
    }

    /// [`Provider::check`].
    pub fn check(&self, request: &CheckRequest) -> Result<Map> {
        self.send(self.inspection("Check", &request.urn), |provider, cx| provider.check(cx, request))
    }

    /// [`Provider::diff`].
    pub fn diff(&self, request: &DiffRequest) -> Result<Diff> {
        self.send(self.inspection("Diff", &request.resource.urn), |provider, cx| provider.diff(cx, request))
    }

    /// [`Provider::plan`]. For a provider that has no such call, an update is planned with Diff.
    pub fn plan(&self, request: &PlanRequest) -> Result<Planned> {
        let name = if self.handle.conventions() == Conventions::Terraform { "Plan" } else { "Diff" };
        self.send(self.inspection(name, &request.urn), |provider, cx| provider.plan(cx, request))
    }

    /// [`Provider::create`].
    pub fn create(&self, request: &CreateRequest) -> Result<Resource> {
        let operation = if request.preview {
            self.inspection("Create", &request.urn)
        } else {
            self.mutation("Create", &request.urn, request.timeout)
        };
        self.send(operation, |provider, cx| provider.create(cx, request))
    }

    /// [`Provider::read`].
    pub fn read(&self, resource: &Resource) -> Result<Option<Resource>> {
        self.send(self.inspection("Read", &resource.urn), |provider, cx| provider.read(cx, resource))
    }

    /// [`Provider::import`].
    pub fn import(&self, request: &ImportRequest) -> Result<Option<Resource>> {
        self.send(self.inspection("Import", &request.urn), |provider, cx| provider.import(cx, request))
    }

    /// [`Provider::list`].
    pub fn list(&self, request: &ListRequest, mut each: impl FnMut(Listed) -> Result<()>) -> Result<ListEnd> {
        self.send(self.query("List"), |provider, cx| provider.list(cx, request, &mut each))
    }

    /// [`Provider::update`].
    pub fn update(&self, request: &UpdateRequest) -> Result<Resource> {
        let operation = if request.preview {
            self.inspection("Update", &request.resource.urn)
        } else {
            self.mutation("Update", &request.resource.urn, request.timeout)
        };
        self.send(operation, |provider, cx| provider.update(cx, request))
    }

    /// [`Provider::delete`].
    pub fn delete(&self, request: &DeleteRequest) -> Result<()> {
        self.send(self.mutation("Delete", &request.resource.urn, request.timeout), |provider, cx| {
            provider.delete(cx, request)
        })
    }

    /// [`Provider::invoke`].
    pub fn invoke(&self, request: &InvokeRequest) -> Result<Map> {
        self.send(self.function("Invoke"), |provider, cx| provider.invoke(cx, request))
    }

    /// [`Provider::stream_invoke`].
    pub fn stream_invoke(&self, request: &InvokeRequest, mut each: impl FnMut(Map) -> Result<()>) -> Result<()> {
        self.send(self.function("StreamInvoke"), |provider, cx| provider.stream_invoke(cx, request, &mut each))
    }

    /// [`Provider::call`].
    pub fn call(&self, request: &CallRequest) -> Result<CallResult> {
        self.send(self.function("Call"), |provider, cx| provider.call(cx, request))
    }

    /// [`Provider::construct`].
    pub fn construct(&self, request: &ConstructRequest) -> Result<Constructed> {
        self.send(self.function("Construct"), |provider, cx| provider.construct(cx, request))
    }
}
