//! A loaded provider's calls, one for one.

use super::claims::Setting;
use super::handle::ProviderHandle;
use crate::error::Result;
use crate::plugin::Operation;
use crate::provider::*;
use crate::resource::Resource;
use crate::run::{Context, Run};
use crate::value::Map;

/// The methods of [`Provider`], as part of one run. It comes from [`ProviderHandle::protocol`].
///
/// Each makes at most one call and blocks until it is answered, its deadline passes or a stop cuts it
/// off. Values are still fitted to the provider's capabilities, and secrets still come back marked.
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
/// let request = CreateRequest { urn: "fs:index:File".into(), inputs, preview: true, timeout: None };
/// assert_eq!(fs.protocol(&run).create(&request)?.outputs["size"], Value::Unknown);
/// # Ok::<(), provhost::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Protocol<'a> {
    pub(super) handle: &'a ProviderHandle,
    pub(super) run: &'a Run,
}

impl Protocol<'_> {
    pub(super) fn send<T>(
        &self,
        name: &'static str,
        mutates: bool,
        call: impl FnOnce(&Adapter, &Context) -> Result<T>,
    ) -> Result<T> {
        self.handle.plugin().call(self.run, Operation { name, mutates, timeout: self.handle.timeout() }, call)
    }

    /// [`Provider::parameterize`].
    pub fn parameterize(&self, parameters: &Parameters) -> Result<Package> {
        self.handle.claim(|| Setting::Parameters(parameters.clone()))?;
        self.send("Parameterize", false, |provider, cx| provider.parameterize(cx, parameters))
    }

    /// [`Provider::schema`].
    pub fn schema(&self, package: Option<&Package>) -> Result<String> {
        self.send("GetSchema", false, |provider, cx| provider.schema(cx, package))
    }

    /// [`Provider::check_config`].
    pub fn check_config(&self, request: &CheckRequest) -> Result<Map> {
        self.send("CheckConfig", false, |provider, cx| {
            or_else(provider.check_config(cx, request), || request.news.clone())
        })
    }

    /// [`Provider::diff_config`].
    pub fn diff_config(&self, request: &DiffRequest) -> Result<Diff> {
        self.send("DiffConfig", false, |provider, cx| or_else(provider.diff_config(cx, request), Diff::default))
    }

    /// [`Provider::configure`]. A configuration that holds an unknown is not sent, and the provider can then only preview.
    pub fn configure(&self, request: &ConfigureRequest) -> Result<()> {
        self.handle.claim(|| Setting::Config(request.config.clone()))?;
        self.send("Configure", false, |provider, cx| provider.configure(cx, request))
    }

    /// [`Provider::check`].
    pub fn check(&self, request: &CheckRequest) -> Result<Map> {
        self.send("Check", false, |provider, cx| provider.check(cx, request))
    }

    /// [`Provider::diff`].
    pub fn diff(&self, request: &DiffRequest) -> Result<Diff> {
        self.send("Diff", false, |provider, cx| provider.diff(cx, request))
    }

    /// [`Provider::create`].
    pub fn create(&self, request: &CreateRequest) -> Result<Resource> {
        self.send("Create", !request.preview, |provider, cx| provider.create(cx, request))
    }

    /// [`Provider::read`].
    pub fn read(&self, resource: &Resource) -> Result<Option<Resource>> {
        self.send("Read", false, |provider, cx| provider.read(cx, resource))
    }

    /// [`Provider::list`].
    pub fn list(&self, request: &ListRequest, mut each: impl FnMut(Listed) -> Result<()>) -> Result<ListEnd> {
        self.send("List", false, |provider, cx| provider.list(cx, request, &mut each))
    }

    /// [`Provider::update`].
    pub fn update(&self, request: &UpdateRequest) -> Result<Resource> {
        self.send("Update", !request.preview, |provider, cx| provider.update(cx, request))
    }

    /// [`Provider::delete`].
    pub fn delete(&self, request: &DeleteRequest) -> Result<()> {
        self.send("Delete", true, |provider, cx| provider.delete(cx, request))
    }

    /// [`Provider::invoke`].
    pub fn invoke(&self, request: &InvokeRequest) -> Result<Map> {
        self.send("Invoke", false, |provider, cx| provider.invoke(cx, request))
    }

    /// [`Provider::stream_invoke`].
    pub fn stream_invoke(&self, request: &InvokeRequest, mut each: impl FnMut(Map) -> Result<()>) -> Result<()> {
        self.send("StreamInvoke", false, |provider, cx| provider.stream_invoke(cx, request, &mut each))
    }

    /// [`Provider::call`].
    pub fn call(&self, request: &CallRequest) -> Result<CallResult> {
        self.send("Call", false, |provider, cx| provider.call(cx, request))
    }

    /// [`Provider::construct`].
    pub fn construct(&self, request: &ConstructRequest) -> Result<Constructed> {
        self.send("Construct", false, |provider, cx| provider.construct(cx, request))
    }
}
