//! A provider's calls as its protocol has them, with none of the lifecycle's rules.

use std::fmt;

use super::claims::Setting;
use super::provider_calls::ProviderCalls;
use crate::error::Result;
use crate::plugin::Operation;
use crate::provider::schema::{Schema, SchemaRequest};
use crate::provider::*;
use crate::resource::{Resource, Urn};
use crate::run::{Context, Run};
use crate::value::Map;

/// The methods of [`Provider`], as part of one run. It comes from [`ProviderHandle::protocol`](crate::ProviderHandle::protocol).
///
/// Each makes one call. The rules of the lifecycle do not apply: nothing is refreshed first, and nothing is refused.
/// Values are still fitted to the provider's capabilities, and secrets still come back marked.
///
/// # Blocking and errors
///
/// Each method blocks until the provider answers, the handle's timeout passes, or a stop cuts the call off. It can fail with:
///
/// | Error | When |
/// |---|---|
/// | [`Failed`](crate::Error::Failed) | The provider returned an error |
/// | [`Unimplemented`](crate::Error::Unimplemented) | The provider lacks the call, and there is no fallback |
/// | [`Stopped`](crate::Error::Stopped), [`Aborted`](crate::Error::Aborted) | The run was stopped before the call, or during it |
/// | [`Timeout`](crate::Error::Timeout) | The handle's timeout passed |
/// | [`Exited`](crate::Error::Exited), [`Disconnected`](crate::Error::Disconnected), [`Closed`](crate::Error::Closed) | The provider is gone |
/// | [`Invalid`](crate::Error::Invalid) | The request cannot be sent, for example because it holds an unknown |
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
#[derive(Clone, Copy)]
pub struct Protocol<'a> {
    pub(super) calls: &'a ProviderCalls,
    pub(super) run: &'a Run,
}

#[allow(clippy::missing_errors_doc, reason = "the type's own doc has them, once for all methods")]
impl Protocol<'_> {
    fn send<T>(&self, operation: Operation<'_>, call: impl FnMut(&Adapter, &Context) -> Result<T>) -> Result<T> {
        self.calls.send(self.run, operation, call)
    }

    /// Reads and hashes the contents of the assets in `inputs`, as a call that a stop can end.
    pub(crate) fn hash_assets(&self, urn: &Urn, inputs: &mut Map) -> Result<()> {
        let operation = self.calls.resource_query("Check", urn);
        self.send(operation, |provider, cx| provider.hash_assets(cx, inputs, &self.calls.working_dir))
    }

    /// Turns a generic provider into the provider of one package: [`Provider::parameterize`].
    pub fn parameterize(&self, parameters: &Parameters) -> Result<Package> {
        self.calls.claim(|| Setting::Parameters(parameters.clone()))?;
        self.send(self.calls.read_only("Parameterize"), |provider, cx| provider.parameterize(cx, parameters))
    }

    /// Returns the schema, as JSON text: [`Provider::schema`].
    pub fn schema(&self, package: Option<&Package>) -> Result<String> {
        self.send(self.calls.read_only("GetSchema"), |provider, cx| provider.schema(cx, package))
    }

    /// Returns the schema as a typed view: [`Provider::typed_schema`]. The cache may answer in the provider's place.
    pub fn typed_schema(&self, request: &SchemaRequest) -> Result<Schema> {
        self.send(self.calls.read_only("GetSchema"), |provider, cx| provider.typed_schema(cx, request))
    }

    /// Returns the URN with its type replaced by the provider's [full token](Provider::resolve_type) for that type. The
    /// other methods for resources send a URN as it is.
    pub fn resolve_type(&self, urn: &Urn) -> Result<Urn> {
        let operation = self.calls.resource_query("GetSchema", urn);
        let token = self.send(operation, |provider, cx| provider.resolve_type(cx, urn.type_token()))?;
        Ok(if token == urn.type_token() { urn.clone() } else { urn.with_type(&token) })
    }

    /// Validates a configuration, and fills in its defaults: [`Provider::check_config`].
    pub fn check_config(&self, request: &CheckRequest) -> Result<Map> {
        self.send(self.calls.read_only("CheckConfig"), |provider, cx| provider.check_config(cx, request))
    }

    /// Compares two configurations: [`Provider::diff_config`].
    pub fn diff_config(&self, request: &DiffRequest) -> Result<Diff> {
        self.send(self.calls.read_only("DiffConfig"), |provider, cx| provider.diff_config(cx, request))
    }

    /// Sends the configuration: [`Provider::configure`]. A configuration that holds an unknown is not sent, and the
    /// provider can then only preview.
    pub fn configure(&self, request: &ConfigureRequest) -> Result<()> {
        self.calls.claim(|| Setting::Config(request.config.clone()))?;
        self.send(self.calls.read_only("Configure"), |provider, cx| provider.configure(cx, request))
    }

    /// Validates a resource's inputs, and fills in their defaults: [`Provider::check`].
    pub fn check(&self, request: &CheckRequest) -> Result<Map> {
        self.send(self.calls.resource_query("Check", &request.urn), |provider, cx| provider.check(cx, request))
    }

    /// Compares a resource with new inputs: [`Provider::diff`].
    pub fn diff(&self, request: &DiffRequest) -> Result<Diff> {
        self.send(self.calls.resource_query("Diff", &request.resource.urn), |provider, cx| provider.diff(cx, request))
    }

    /// Plans a create, update or delete: [`Provider::plan`]. For a provider that has no such call, an update is planned with Diff.
    pub fn plan(&self, request: &PlanRequest) -> Result<Planned> {
        let name = if self.calls.conventions() == Conventions::Terraform { "Plan" } else { "Diff" };
        self.send(self.calls.resource_query(name, &request.urn), |provider, cx| provider.plan(cx, request))
    }

    /// Creates a resource, or previews that: [`Provider::create`].
    pub fn create(&self, request: &CreateRequest) -> Result<Resource> {
        let operation = if request.preview {
            self.calls.resource_query("Create", &request.urn)
        } else {
            self.calls.mutation("Create", &request.urn, request.timeout)
        };
        self.send(operation, |provider, cx| provider.create(cx, request))
    }

    /// Returns a resource's present state, or `None` if it is gone: [`Provider::read`].
    pub fn read(&self, resource: &Resource) -> Result<Option<Resource>> {
        self.send(self.calls.resource_query("Read", &resource.urn), |provider, cx| provider.read(cx, resource))
    }

    /// Finds a resource by its id or identity: [`Provider::import`] or [`Provider::import_by_identity`].
    pub fn import(&self, request: &ImportRequest) -> Result<Option<Resource>> {
        self.send(self.calls.resource_query("Import", &request.urn), |provider, cx| provider.import(cx, request))
    }

    /// Converts the state of a resource to another type: [`Provider::move_resource`].
    pub fn move_resource(&self, request: &MoveRequest) -> Result<Option<Resource>> {
        self.send(self.calls.resource_query("Move", &request.urn), |provider, cx| provider.move_resource(cx, request))
    }

    /// Lists one page of the resources of a type: [`Provider::list`].
    pub fn list(&self, request: &ListRequest, mut each: impl FnMut(Listed) -> Result<()>) -> Result<ListEnd> {
        // A second try would pass the same items to `each` again.
        let operation = Operation { is_repeatable: false, ..self.calls.read_only("List") };
        self.send(operation, |provider, cx| provider.list(cx, request, &mut each))
    }

    /// Updates a resource in place, or previews that: [`Provider::update`].
    pub fn update(&self, request: &UpdateRequest) -> Result<Resource> {
        let operation = if request.preview {
            self.calls.resource_query("Update", &request.resource.urn)
        } else {
            self.calls.mutation("Update", &request.resource.urn, request.timeout)
        };
        self.send(operation, |provider, cx| provider.update(cx, request))
    }

    /// Deletes a resource: [`Provider::delete`].
    pub fn delete(&self, request: &DeleteRequest) -> Result<()> {
        self.send(self.calls.mutation("Delete", &request.resource.urn, request.timeout), |provider, cx| {
            provider.delete(cx, request)
        })
    }

    /// Runs a function: [`Provider::invoke`].
    pub fn invoke(&self, request: &InvokeRequest) -> Result<Map> {
        let operation = Operation { is_repeatable: true, ..self.calls.function("Invoke") };
        self.send(operation, |provider, cx| provider.invoke(cx, request))
    }

    /// Runs a function that has many results: [`Provider::stream_invoke`].
    pub fn stream_invoke(&self, request: &InvokeRequest, mut each: impl FnMut(Map) -> Result<()>) -> Result<()> {
        self.send(self.calls.function("StreamInvoke"), |provider, cx| provider.stream_invoke(cx, request, &mut each))
    }

    /// Checks that an action could run, and changes nothing: [`Provider::plan_action`].
    pub fn plan_action(&self, request: &InvokeRequest) -> Result<()> {
        self.send(self.calls.read_only("PlanAction"), |provider, cx| provider.plan_action(cx, request))
    }

    /// Runs an action that has been planned: [`Provider::run_action`].
    pub fn run_action(&self, request: &InvokeRequest) -> Result<()> {
        self.send(self.calls.side_effect("Action", None), |provider, cx| provider.run_action(cx, request))
    }

    /// Runs a resource's method: [`Provider::call`].
    pub fn call(&self, request: &CallRequest) -> Result<CallResult> {
        self.send(self.calls.function("Call"), |provider, cx| provider.call(cx, request))
    }

    /// Builds a component: [`Provider::construct`].
    pub fn construct(&self, request: &ConstructRequest) -> Result<Constructed> {
        self.send(self.calls.function("Construct"), |provider, cx| provider.construct(cx, request))
    }
}

impl fmt::Debug for Protocol<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Protocol").field(self.calls.info()).finish()
    }
}
