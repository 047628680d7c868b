//! Transforms: functions in a running program that the monitor calls back, to change a resource's inputs and options,
//! or a function's arguments, before it acts on them.
//!
//! As in Pulumi, a resource's own transforms run first, then those of each ancestor from the nearest, then the stack's.
//! No lock is held during a callback, since the program may call the monitor from inside one.

use std::collections::HashMap;
use std::mem::take;
use std::sync::Arc;

use parking_lot::Mutex;
use protobuf::{Message, MessageField};

use crate::error::{Error, Result};
use crate::provider::{Capabilities, lower};
use crate::pulumi::wire::convert::{decode_struct, decode_urns, encode_struct, encode_urns};
use crate::pulumi::wire::status::to_error;
use crate::resource::Urn;
use crate::rpc::methods::callbacks::INVOKE;
use crate::rpc::pb::monitor::{self as pb, Callback, RegisterResourceRequest, ResourceInvokeRequest};
use crate::rpc::{CallControl, Client};
use crate::sync::Signal;
use crate::value::{Map, Output, Value, token};

const NO_OUTPUT_VALUES: Capabilities =
    Capabilities { secrets: true, references: true, outputs: false, preview: false, autonaming: false };

/// Those of one program.
pub(crate) struct Transforms {
    state: Mutex<State>,
    /// Cuts off the callbacks.
    given_up: Arc<Signal>,
}

#[derive(Default)]
struct State {
    is_in_use: bool,
    for_resources: Vec<Callback>,
    for_invokes: Vec<Callback>,
    /// By the URN of a parent.
    inheritances: HashMap<String, Inheritance>,
    /// A remote component's own transforms, by its parent, type and name, until its provider registers it in turn.
    pending: HashMap<[String; 3], Vec<Callback>>,
    /// By address. A component's provider has a callback server of its own.
    clients: HashMap<String, Client>,
}

/// What a resource's children inherit. Their SDK cannot pass it on, since it does not learn what a transform did.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Inheritance {
    transforms: Vec<Callback>,
    providers: HashMap<String, String>,
    protect: Option<bool>,
    retain_on_delete: Option<bool>,
    deleted_with: String,
}

impl Transforms {
    pub(crate) fn new(given_up: Arc<Signal>) -> Transforms {
        Transforms { state: Mutex::default(), given_up }
    }

    pub(crate) fn add_for_resources(&self, transform: Callback) {
        let mut state = self.state.lock();
        state.is_in_use = true;
        state.for_resources.push(transform);
    }

    pub(crate) fn add_for_invokes(&self, transform: Callback) {
        self.state.lock().for_invokes.push(transform);
    }

    pub(crate) fn has_any_for_invokes(&self) -> bool {
        !self.state.lock().for_invokes.is_empty()
    }

    /// Whether registering this resource may have to wait for the program.
    pub(crate) fn may_apply_to(&self, request: &RegisterResourceRequest) -> bool {
        !request.transforms.is_empty() || self.state.lock().is_in_use
    }

    /// Rewrites a request as its transforms and its parent have it. Give the result to [`Self::pass_to_children`].
    pub(crate) fn apply_to_resource(&self, request: &mut RegisterResourceRequest) -> Result<Inheritance> {
        let parent = self.inheritance_from(&request.parent);
        let own = self.take_own(request);
        let for_children = [own.as_slice(), &parent.transforms].concat();
        let all = [for_children.as_slice(), &self.state.lock().for_resources].concat();

        let package = token::package(&request.type_);
        if (request.custom || request.remote)
            && request.provider.is_empty()
            && let Some(provider) = request.providers.get(package).or(parent.providers.get(package))
        {
            request.provider.clone_from(provider);
        }
        if !all.is_empty() {
            self.run_on_resource(&all, request, !own.is_empty())?;
        }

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
        Ok(Inheritance {
            transforms: for_children,
            providers,
            protect: request.protect,
            retain_on_delete: request.retain_on_delete,
            deleted_with: request.deleted_with.clone(),
        })
    }

    /// Call this before the program is told the URN, and so before any child can name it.
    pub(crate) fn pass_to_children(&self, urn: &Urn, inheritance: Inheritance) {
        if inheritance != Inheritance::default() {
            // A remote component's provider has registered it first, and knows more.
            self.state.lock().inheritances.entry(urn.to_string()).or_insert(inheritance);
        }
    }

    /// A resource that is only read is not transformed, but its children are.
    pub(crate) fn inheritance_through_read(&self, parent: &str) -> Inheritance {
        Inheritance { transforms: self.inheritance_from(parent).transforms, ..Inheritance::default() }
    }

    pub(crate) fn apply_to_invoke(&self, request: &mut ResourceInvokeRequest) -> Result<()> {
        let transforms = self.state.lock().for_invokes.clone();
        for transform in &transforms {
            let options = pb::TransformInvokeOptions {
                provider: request.provider.clone(),
                version: request.version.clone(),
                ..Default::default()
            };
            let question = pb::TransformInvokeRequest {
                token: request.tok.clone(),
                args: Some(request.args.clone().unwrap_or_default()),
                options: MessageField::some(options),
                ..Default::default()
            };
            let answer: pb::TransformInvokeResponse = self.call(transform, &request.tok, &question)?;
            if answer.args.is_some() {
                let mut args = decode_struct(&answer.args)?;
                lower(&mut args, NO_OUTPUT_VALUES);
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
        self.state.lock().inheritances.get(parent).cloned().unwrap_or_default()
    }

    fn take_own(&self, request: &mut RegisterResourceRequest) -> Vec<Callback> {
        let mut state = self.state.lock();
        let key = [request.parent.clone(), request.type_.clone(), request.name.clone()];
        let mut own = state.pending.remove(&key).unwrap_or_default();
        own.append(&mut request.transforms);
        if !own.is_empty() {
            state.is_in_use = true;
            if request.remote {
                state.pending.insert(key, own.clone());
            }
        }
        own
    }

    fn run_on_resource(&self, all: &[Callback], request: &mut RegisterResourceRequest, has_own: bool) -> Result<()> {
        let mut inputs = decode_struct(&request.object)?;
        // Only for a resource with transforms of its own does Pulumi show which inputs have dependencies.
        if has_own {
            for (key, dependencies) in &request.property_dependencies {
                if let Some(value) = inputs.get_mut(key) {
                    attach_dependencies(value, decode_urns(dependencies.urns.clone()));
                }
            }
        }
        let mut question = pb::TransformRequest {
            type_: request.type_.clone(),
            name: request.name.clone(),
            custom: request.custom,
            parent: request.parent.clone(),
            options: MessageField::some(take_options(request)),
            ..Default::default()
        };
        let subject = format!("the {} {:?}", request.type_, request.name);
        for transform in all {
            inputs.values_mut().for_each(to_output_values);
            question.properties = encode_struct(&inputs)?;
            let answer: pb::TransformResponse = self.call(transform, &subject, &question)?;
            if answer.properties.is_some() {
                inputs = decode_struct(&answer.properties)?;
            }
            if answer.options.is_some() {
                question.options = answer.options;
            }
        }
        set_options(request, question.options.unwrap_or_default());
        set_inputs(request, inputs)
    }

    fn call<R: Message>(&self, transform: &Callback, subject: &str, question: &impl Message) -> Result<R> {
        let failed =
            |reason: &dyn std::fmt::Display| Error::failed(format!("a transform of {subject} failed: {reason}"));
        let request = pb::CallbackInvokeRequest {
            token: transform.token.clone(),
            request: question.write_to_bytes().map_err(|error| failed(&error))?,
            ..Default::default()
        };
        let connect = || Client::new(&transform.target);
        let client = self.state.lock().clients.entry(transform.target.clone()).or_insert_with(connect).clone();
        let limits = CallControl { cut: Some(&self.given_up), ..CallControl::default() };
        let answer = client.unary(&INVOKE, &request, limits).map_err(|error| failed(&error))?;
        let response = answer.map_err(|status| failed(&to_error(&status, None)))?;
        R::parse_from_bytes(&response.response).map_err(|error| failed(&error))
    }
}

fn attach_dependencies(value: &mut Value, dependencies: Vec<Urn>) {
    if !dependencies.is_empty() && dependencies_of(value).is_empty() {
        *value = Output { value: take(value), dependencies }.into();
    }
}

/// A transform gets each secret and unknown as an `Output`, which is what the program gave.
fn to_output_values(value: &mut Value) {
    match value {
        Value::Secret(_) | Value::Unknown => *value = Output { value: take(value), dependencies: Vec::new() }.into(),
        Value::List(_) | Value::Map(_) => value.children_mut().for_each(to_output_values),
        _ => {}
    }
}

fn dependencies_of(value: &Value) -> Vec<String> {
    let mut all = if let Value::Output(output) = value { encode_urns(&output.dependencies) } else { Vec::new() };
    all.extend(value.children().flat_map(dependencies_of));
    all
}

/// The resource also depends on whatever its new inputs come from.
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
        lower(&mut inputs, NO_OUTPUT_VALUES);
    }
    request.object = encode_struct(&inputs)?;
    Ok(())
}

fn take_options(request: &mut RegisterResourceRequest) -> pb::TransformResourceOptions {
    let is_defined = request.delete_before_replace_defined || request.delete_before_replace;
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
        delete_before_replace: if is_defined { Some(request.delete_before_replace) } else { None },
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
