//! Applies a program's transforms: functions in the program that change a resource's inputs and options, or a
//! function's arguments. The monitor calls them through the program's `Callbacks` service before it acts on a request.
//!
//! As in Pulumi, a resource's own transforms run first, then those of each ancestor from the nearest, then the stack's.
//! No lock is held during a callback, since the program may call the monitor from inside one.

use std::collections::HashMap;
use std::mem::take;
use std::sync::Arc;

use parking_lot::Mutex;
use protobuf::{Message, MessageField};

use crate::error::{Error, Result};
use crate::provider::{Capabilities, simplify_unaccepted};
use crate::pulumi::wire::convert::{decode_struct, decode_urns, encode_struct, encode_urns};
use crate::pulumi::wire::status::to_error;
use crate::resource::Urn;
use crate::rpc::methods::callbacks::INVOKE;
use crate::rpc::pb::monitor::{self as pb, Callback, RegisterResourceRequest, ResourceInvokeRequest};
use crate::rpc::{CallControl, Client};
use crate::sync::Signal;
use crate::value::{Map, Output, Value, token};

/// The special values to keep in what a transform returns: secrets and references, but not output values.
const NO_OUTPUT_VALUES: Capabilities =
    Capabilities { secrets: true, references: true, outputs: false, preview: false, autonaming: false };

/// The transforms of one program.
pub(super) struct Transforms {
    table: Mutex<TransformTable>,
    /// Aborts the callbacks.
    cancel: Arc<Signal>,
}

/// The transforms that a program has registered so far, and the clients that call them.
#[derive(Default)]
struct TransformTable {
    /// Whether the program has registered any resource transform, on the stack or on a resource.
    has_resource_transforms: bool,
    /// The stack's transforms, which apply to every resource.
    for_resources: Vec<Callback>,
    /// The transforms of every function's arguments.
    for_invokes: Vec<Callback>,
    /// What children inherit, by the URN of their parent.
    inheritances: HashMap<String, Inheritance>,
    /// The transforms that were given to each remote component itself, by its parent, type and name.
    ///
    /// Such a component is registered twice: by the program, and then by the provider that builds it. Only the first
    /// request has the transforms, so they wait here for the second.
    of_remote_components: HashMap<[String; 3], Vec<Callback>>,
    /// A client for each callback server, by its address. A component's provider has a server of its own.
    clients: HashMap<String, Client>,
}

/// The transforms and options that a resource's children inherit.
///
/// The monitor has to pass these on, because the program's SDK never learns what a transform changed.
#[derive(Clone, Default, PartialEq)]
pub(super) struct Inheritance {
    transforms: Vec<Callback>,
    providers: HashMap<String, String>,
    protect: Option<bool>,
    retain_on_delete: Option<bool>,
    deleted_with: String,
}

impl Transforms {
    pub(super) fn new(cancel: Arc<Signal>) -> Transforms {
        Transforms { table: Mutex::default(), cancel }
    }

    pub(super) fn add_for_resources(&self, transform: Callback) {
        let mut table = self.table.lock();
        table.has_resource_transforms = true;
        table.for_resources.push(transform);
    }

    pub(super) fn add_for_invokes(&self, transform: Callback) {
        self.table.lock().for_invokes.push(transform);
    }

    pub(super) fn has_any_for_invokes(&self) -> bool {
        !self.table.lock().for_invokes.is_empty()
    }

    /// Returns whether a transform may apply to this resource, in which case registering it waits for the program.
    pub(super) fn may_apply_to(&self, request: &RegisterResourceRequest) -> bool {
        !request.transforms.is_empty() || self.table.lock().has_resource_transforms
    }

    /// Rewrites a request by running its transforms and filling in what it inherits from its parent.
    ///
    /// Returns what its own children inherit, which the caller must give to [`Self::pass_to_children`].
    pub(super) fn apply_to_resource(&self, request: &mut RegisterResourceRequest) -> Result<Inheritance> {
        let parent = self.inheritance_from(&request.parent);
        let own = self.take_own_transforms(request);
        let for_children = [own.as_slice(), &parent.transforms].concat();
        let to_run = [for_children.as_slice(), &self.table.lock().for_resources].concat();

        // A resource that names no provider takes its package's from the option `providers`, its own or its parent's.
        let package = token::package(&request.type_);
        if (request.custom || request.remote)
            && request.provider.is_empty()
            && let Some(provider) = request.providers.get(package).or(parent.providers.get(package))
        {
            request.provider.clone_from(provider);
        }
        if !to_run.is_empty() {
            let mut inputs = decode_struct(&request.object)?;
            // Pulumi shows which inputs have dependencies only if the resource has transforms of its own.
            if !own.is_empty() {
                attach_dependencies(&mut inputs, request);
            }
            self.run_on_resource(&to_run, request, inputs)?;
        }

        let providers = inherit_options(request, parent);
        Ok(Inheritance {
            transforms: for_children,
            providers,
            protect: request.protect,
            retain_on_delete: request.retain_on_delete,
            deleted_with: request.deleted_with.clone(),
        })
    }

    /// Stores what a resource's children inherit. Call this before the program is told the URN, so that no child is
    /// missed.
    pub(super) fn pass_to_children(&self, urn: &Urn, inheritance: Inheritance) {
        if inheritance != Inheritance::default() {
            // An existing entry comes from a remote component's provider, whose registration is the more complete one.
            self.table.lock().inheritances.entry(urn.to_string()).or_insert(inheritance);
        }
    }

    /// Returns what the children of a resource inherit if the program only reads it, with ReadResource.
    ///
    /// Such a resource is not transformed itself, but it passes its parent's transforms on to its children.
    pub(super) fn inheritance_through_read(&self, parent: &str) -> Inheritance {
        Inheritance { transforms: self.inheritance_from(parent).transforms, ..Inheritance::default() }
    }

    /// Rewrites a function's arguments, provider and version by running each invoke transform in turn.
    pub(super) fn apply_to_invoke(&self, request: &mut ResourceInvokeRequest) -> Result<()> {
        let transforms = self.table.lock().for_invokes.clone();
        for transform in &transforms {
            let options = pb::TransformInvokeOptions {
                provider: request.provider.clone(),
                version: request.version.clone(),
                ..Default::default()
            };
            let transform_request = pb::TransformInvokeRequest {
                token: request.tok.clone(),
                args: Some(request.args.clone().unwrap_or_default()),
                options: MessageField::some(options),
                ..Default::default()
            };
            let answer: pb::TransformInvokeResponse = self.call(transform, &request.tok, &transform_request)?;
            if answer.args.is_some() {
                let mut args = decode_struct(&answer.args)?;
                simplify_unaccepted(&mut args, NO_OUTPUT_VALUES);
                request.args = encode_struct(&args)?;
            }
            if let Some(options) = answer.options.into_option() {
                request.provider = options.provider;
                request.version = options.version;
            }
        }
        Ok(())
    }

    fn inheritance_from(&self, parent: &str) -> Inheritance {
        self.table.lock().inheritances.get(parent).cloned().unwrap_or_default()
    }

    /// Removes and returns the transforms that were given to the resource itself.
    fn take_own_transforms(&self, request: &mut RegisterResourceRequest) -> Vec<Callback> {
        let mut table = self.table.lock();
        let key = [request.parent.clone(), request.type_.clone(), request.name.clone()];
        let mut own = table.of_remote_components.remove(&key).unwrap_or_default();
        own.append(&mut request.transforms);
        if !own.is_empty() {
            table.has_resource_transforms = true;
            if request.remote {
                table.of_remote_components.insert(key, own.clone());
            }
        }
        own
    }

    /// Passes a resource's inputs and options through each transform in turn, and stores the result in `request`.
    fn run_on_resource(
        &self,
        transforms: &[Callback],
        request: &mut RegisterResourceRequest,
        mut inputs: Map,
    ) -> Result<()> {
        let mut transform_request = pb::TransformRequest {
            type_: request.type_.clone(),
            name: request.name.clone(),
            custom: request.custom,
            parent: request.parent.clone(),
            options: MessageField::some(take_options(request)),
            ..Default::default()
        };
        let subject = format!("the {} {:?}", request.type_, request.name);
        for transform in transforms {
            for value in inputs.values_mut() {
                wrap_as_outputs(value);
            }
            transform_request.properties = encode_struct(&inputs)?;
            let answer: pb::TransformResponse = self.call(transform, &subject, &transform_request)?;
            if answer.properties.is_some() {
                inputs = decode_struct(&answer.properties)?;
            }
            if answer.options.is_some() {
                transform_request.options = answer.options;
            }
        }
        set_options(request, transform_request.options.unwrap_or_default());
        set_inputs(request, inputs)
    }

    /// Calls one transform, and blocks until it answers. `subject` names the resource or function in an error.
    fn call<R: Message>(&self, transform: &Callback, subject: &str, message: &impl Message) -> Result<R> {
        let failed =
            |reason: &dyn std::fmt::Display| Error::failed(format!("a transform of {subject} failed: {reason}"));
        let request = pb::CallbackInvokeRequest {
            token: transform.token.clone(),
            request: message.write_to_bytes().map_err(|error| failed(&error))?,
            ..Default::default()
        };
        let connect = || Client::new(&transform.target);
        let client = self.table.lock().clients.entry(transform.target.clone()).or_insert_with(connect).clone();
        let control = CallControl { abort: Some(&self.cancel), ..CallControl::default() };
        let answer = client.unary(&INVOKE, &request, control).map_err(|error| failed(&error))?;
        let response = answer.map_err(|status| failed(&to_error(&status, None)))?;
        R::parse_from_bytes(&response.response).map_err(|error| failed(&error))
    }
}

/// Gives a resource its parent's value for each option that it does not set. Returns the providers that its own children
/// inherit, of which only a component has any.
fn inherit_options(request: &mut RegisterResourceRequest, parent: Inheritance) -> HashMap<String, String> {
    request.protect = request.protect.or(parent.protect);
    request.retain_on_delete = request.retain_on_delete.or(parent.retain_on_delete);
    if request.deleted_with.is_empty() {
        request.deleted_with = parent.deleted_with;
    }
    let mut providers = HashMap::new();
    if !request.custom || request.remote {
        providers = parent.providers;
        providers.extend(take(&mut request.providers));
        request.providers.clone_from(&providers);
    }
    providers
}

/// Wraps each input that has dependencies in an output value that lists them.
///
/// An input is left alone if it already contains an output value with dependencies.
fn attach_dependencies(inputs: &mut Map, request: &RegisterResourceRequest) {
    for (key, dependencies) in &request.property_dependencies {
        if let Some(value) = inputs.get_mut(key)
            && !dependencies.urns.is_empty()
            && dependencies_of(value).is_empty()
        {
            *value = Output { value: take(value), dependencies: decode_urns(dependencies.urns.clone()) }.into();
        }
    }
}

/// Wraps each secret and unknown in an output value. The program gave them as `Output`s, and a transform expects that.
fn wrap_as_outputs(value: &mut Value) {
    match value {
        Value::Secret(_) | Value::Unknown => *value = Output { value: take(value), dependencies: Vec::new() }.into(),
        Value::List(_) | Value::Map(_) => {
            for child in value.children_mut() {
                wrap_as_outputs(child);
            }
        }
        _ => {}
    }
}

/// Returns the URNs that the output values in a value depend on, at any depth.
fn dependencies_of(value: &Value) -> Vec<String> {
    let mut all = if let Value::Output(output) = value { encode_urns(&output.dependencies) } else { Vec::new() };
    all.extend(value.children().flat_map(dependencies_of));
    all
}

/// Stores the transformed inputs in a request, and adds the resources that they come from to its dependencies.
fn set_inputs(request: &mut RegisterResourceRequest, mut inputs: Map) -> Result<()> {
    request.property_dependencies.retain(|key, _| inputs.contains_key(key));
    for (key, value) in &inputs {
        for urn in dependencies_of(value) {
            let of_property = &mut request.property_dependencies.entry(key.clone()).or_default().urns;
            for list in [of_property, &mut request.dependencies] {
                if !list.contains(&urn) {
                    list.push(urn.clone());
                }
            }
        }
    }
    if !request.remote {
        simplify_unaccepted(&mut inputs, NO_OUTPUT_VALUES);
    }
    request.object = encode_struct(&inputs)?;
    Ok(())
}

/// Returns the option `deleteBeforeReplace`, or `None` if it is not set. `true` counts even without its `defined` flag.
pub(super) fn delete_before_replace(request: &RegisterResourceRequest) -> Option<bool> {
    let is_set = request.delete_before_replace_defined || request.delete_before_replace;
    if is_set { Some(request.delete_before_replace) } else { None }
}

/// Moves a request's options into the message that transforms get. [`set_options`] moves them back.
fn take_options(request: &mut RegisterResourceRequest) -> pb::TransformResourceOptions {
    pb::TransformResourceOptions {
        depends_on: take(&mut request.dependencies),
        protect: request.protect,
        ignore_changes: take(&mut request.ignore_changes),
        replace_on_changes: take(&mut request.replace_on_changes),
        version: take(&mut request.version),
        aliases: take(&mut request.aliases),
        provider: take(&mut request.provider),
        custom_timeouts: take(&mut request.custom_timeouts),
        retain_on_delete: request.retain_on_delete,
        deleted_with: take(&mut request.deleted_with),
        delete_before_replace: delete_before_replace(request),
        additional_secret_outputs: take(&mut request.additional_secret_outputs),
        providers: take(&mut request.providers),
        hooks: take(&mut request.hooks),
        import: take(&mut request.import_id),
        hide_diff: take(&mut request.hide_diffs),
        replace_with: take(&mut request.replace_with),
        replacement_trigger: take(&mut request.replacement_trigger),
        ..Default::default()
    }
}

fn set_options(request: &mut RegisterResourceRequest, options: pb::TransformResourceOptions) {
    request.dependencies = options.depends_on;
    request.protect = options.protect;
    request.ignore_changes = options.ignore_changes;
    request.replace_on_changes = options.replace_on_changes;
    request.version = options.version;
    request.provider = options.provider;
    request.custom_timeouts = options.custom_timeouts;
    request.retain_on_delete = options.retain_on_delete;
    request.deleted_with = options.deleted_with;
    request.delete_before_replace = options.delete_before_replace.unwrap_or_default();
    request.delete_before_replace_defined = options.delete_before_replace.is_some();
    request.additional_secret_outputs = options.additional_secret_outputs;
    request.providers = options.providers;
    request.hooks = options.hooks;
    request.import_id = options.import;
    request.hide_diffs = options.hide_diff;
    request.replace_with = options.replace_with;
    request.replacement_trigger = options.replacement_trigger;
}
