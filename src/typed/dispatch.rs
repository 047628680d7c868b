//! The [`Provider`] of a definition. It passes each call on to the resource type or function that the token names.
//!
//! It also does whatever needs only the schema: it conforms values, answers previews, and joins a resource's inputs and
//! outputs into its state. No lock is held while the user's code runs.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use semver::Version;

use super::calls::with_replacements;
use super::types::{Object, ResourceSchema, Schema};
use crate::error::{Error, Failure, Problem, Result};
use crate::formats::check_depth;
use crate::provider::*;
use crate::resource::{Resource, Urn};
use crate::run::Context;
use crate::secrets::Crossing;
use crate::value::token::Token;
use crate::value::{Map, Value, suggestion};

/// The keys that Pulumi adds to a provider's configuration for its own use.
pub(super) const PULUMI_CONFIG_KEYS: [&str; 3] = ["version", "pluginDownloadURL", "__internal"];

/// Everything in a definition.
pub(super) struct Parts<P> {
    pub(super) name: String,
    pub(super) version: Version,
    pub(super) schema: Schema,
    pub(super) schema_text: String,
    pub(super) code: Code<P>,
}

/// The user's code, behind signatures that take maps. Its tokens are those of the schema.
pub(super) struct Code<P> {
    /// Fails if a configuration does not deserialize.
    pub(super) check_config: fn(&Map) -> Result<()>,
    pub(super) configure: Configure<P>,
    pub(super) resources: BTreeMap<String, Bind<P>>,
    pub(super) functions: BTreeMap<String, Function<P>>,
}

type Configure<P> = Box<dyn Fn(&Context, &Map) -> Result<P> + Send + Sync>;
/// Returns the provider that calls one resource type's methods; see [`bind`](super::resource_type::bind).
type Bind<P> = fn(Arc<P>) -> Box<dyn Provider>;
type Function<P> = Box<dyn Fn(&P, &Context, &Map) -> Result<Map> + Send + Sync>;

/// One instance of a typed provider, with a configuration of its own.
pub(super) struct Dispatcher<P> {
    parts: Arc<Parts<P>>,
    /// The value that the user's `configure` last returned. A call in flight keeps the value that it began with alive.
    configured: Mutex<Option<Arc<P>>>,
}

impl<P> Dispatcher<P> {
    pub(super) fn new(parts: Arc<Parts<P>>) -> Dispatcher<P> {
        Dispatcher { parts, configured: Mutex::new(None) }
    }

    fn configured(&self) -> Result<Arc<P>> {
        self.configured.lock().clone().ok_or_else(|| Error::failed("the provider has not been configured"))
    }

    /// Returns the entry of a table that a token names, under its full token. `kind` says what the table holds.
    fn find<'a, T>(&self, table: &'a BTreeMap<String, T>, kind: &str, token: &str) -> Result<(&'a String, &'a T)> {
        let full = match Token::parse(token) {
            Some(Token { package, module, name }) => format!("{package}:{module}:{name}"),
            None => token.into(),
        };
        table.get_key_value(&full).ok_or_else(|| {
            let hint = suggestion(&full, table.keys());
            Error::failed(format_args!("{} has no {kind} {token}{hint}", self.parts.name))
        })
    }

    fn resource_type(&self, urn: &Urn) -> Result<Handler<'_>> {
        let schema = &self.parts.schema;
        let (token, resource) = self.find(&schema.resources, "resource type", urn.type_token())?;
        Ok(Handler { schema, resource, methods: self.parts.code.resources[token](self.configured()?) })
    }

    /// Returns a configuration in the form that its type declares, without Pulumi's own keys.
    fn conform_config(&self, cx: &Context, given: &Map) -> Result<Map> {
        let Schema { config: object, types, .. } = &self.parts.schema;
        let mut config = given.clone();
        config.retain(|key, _| !PULUMI_CONFIG_KEYS.contains(&key.as_str()));
        let problems = types.conform_given(object, &mut config);
        check_depth(&config)?;
        cx.secrets.learn([Crossing::Config(&config)]);
        refuse_if_any(problems)?;
        Ok(config)
    }
}

fn refuse_if_any(properties: Vec<Problem>) -> Result<()> {
    if properties.is_empty() { Ok(()) } else { Err(Failure { properties, ..Failure::default() }.into()) }
}

/// Returns inputs or arguments in the form that their type declares, or refuses them.
fn conform(cx: &Context, schema: &Schema, object: &Object, given: &Map) -> Result<Map> {
    let mut conformed = given.clone();
    let problems = schema.types.conform_given(object, &mut conformed);
    check_depth(&conformed)?;
    // The caller may not have marked what the type calls secret, and the user's code may be about to log it.
    cx.secrets.learn([Crossing::Properties(&conformed)]);
    refuse_if_any(problems)?;
    Ok(conformed)
}

/// Tidies what the user's code returned, and puts back the secret marks that its types dropped from `given`.
fn finish(schema: &Schema, object: &Object, mut returned: Map, given: &Map) -> Map {
    schema.types.conform_returned(object, &mut returned);
    restore_marks(given, &mut returned);
    returned
}

/// One resource type of a configured provider.
struct Handler<'a> {
    schema: &'a Schema,
    resource: &'a ResourceSchema,
    methods: Box<dyn Provider>,
}

impl Handler<'_> {
    fn conform_inputs(&self, cx: &Context, given: &Map) -> Result<Map> {
        conform(cx, self.schema, &self.resource.signature.inputs, given)
    }

    fn finish_inputs(&self, returned: Map, given: &Map) -> Map {
        finish(self.schema, &self.resource.signature.inputs, returned, given)
    }

    /// Returns a stored resource as the user's code is to see it, with only its own outputs.
    fn existing(&self, stored: &Resource) -> Resource {
        let signature = &self.resource.signature;
        let mut inputs = signature.inputs.select(&stored.inputs);
        // A resource that is being imported has nothing stored. Any other may be older than one of its inputs, whose
        // default must then not look like a change.
        if !stored.inputs.is_empty() || !stored.outputs.is_empty() {
            self.schema.types.conform_given(&signature.inputs, &mut inputs);
        }
        Resource { inputs, outputs: signature.outputs.select(&stored.outputs), ..stored.clone() }
    }

    /// Returns a resource's state, which is its inputs with its outputs laid over them.
    fn state(&self, inputs: &Map, outputs: Map) -> Map {
        let mut state = inputs.clone();
        state.extend(finish(self.schema, &self.resource.signature.outputs, outputs, inputs));
        state
    }

    /// Returns the state of a preview. Every output is unknown, except the stable ones of an `old` resource.
    fn preview_state(&self, inputs: &Map, old: Option<&Resource>) -> Map {
        let mut outputs = Map::new();
        for key in self.resource.signature.outputs.properties.keys() {
            match old {
                Some(old) if self.resource.stable.contains(&key.as_str()) => outputs.set(key, old.outputs[key].clone()),
                _ => outputs.set(key, Value::Unknown),
            }
        }
        self.state(inputs, outputs)
    }

    /// Completes the partial resource in an error, if there is one. It is taken to have these inputs.
    fn complete_partial(&self, mut error: Error, urn: &Urn, inputs: &Map) -> Error {
        if let Error::Failed(failure) = &mut error
            && let Some(partial) = &mut failure.partial
        {
            partial.urn = urn.clone();
            partial.outputs = self.state(inputs, std::mem::take(&mut partial.outputs));
        }
        error
    }

    /// Completes the error of an update or delete. An output that its partial resource lacks keeps its old value.
    fn complete_partial_change(&self, mut error: Error, old: &Resource) -> Error {
        if let Error::Failed(failure) = &mut error
            && let Some(partial) = &mut failure.partial
        {
            partial.outputs = old.outputs.clone().into_iter().chain(std::mem::take(&mut partial.outputs)).collect();
        }
        self.complete_partial(error, &old.urn, &old.inputs)
    }
}

impl<P: Send + Sync + 'static> Provider for Dispatcher<P> {
    fn capabilities(&self) -> Capabilities {
        Capabilities::default().with_secrets().with_preview()
    }

    fn version(&self, _: &Context) -> Result<Option<Version>> {
        Ok(Some(self.parts.version.clone()))
    }

    fn schema(&self, _: &Context, _: Option<&Package>) -> Result<String> {
        Ok(self.parts.schema_text.clone())
    }

    fn resolve_type(&self, _: &Context, token: &str) -> Result<String> {
        Ok(self.find(&self.parts.schema.resources, "resource type", token)?.0.clone())
    }

    fn check_config(&self, cx: &Context, request: &CheckRequest) -> Result<Map> {
        let config = self.conform_config(cx, &request.news)?;
        (self.parts.code.check_config)(&config)?;
        let mut checked = request.news.clone();
        checked.retain(|key, _| PULUMI_CONFIG_KEYS.contains(&key.as_str()));
        checked.extend(config);
        Ok(checked)
    }

    fn diff_config(&self, _: &Context, request: &DiffRequest) -> Result<Diff> {
        let Schema { config, config_replaces, types, .. } = &self.parts.schema;
        // Either side may still be text, or lack a default that a later version of the provider has added.
        let [olds, news] = [&request.resource.outputs, &request.news].map(|given| {
            let mut conformed = given.clone();
            types.conform_given(config, &mut conformed);
            conformed
        });
        Ok(with_replacements(Diff::of_inputs(&olds, &news), config_replaces))
    }

    fn configure(&self, cx: &Context, request: &ConfigureRequest) -> Result<()> {
        let provider = (self.parts.code.configure)(cx, &self.conform_config(cx, &request.config)?)?;
        // The old one is dropped after the lock is released, because that runs the user's `Drop`.
        let old = self.configured.lock().replace(Arc::new(provider));
        drop(old);
        Ok(())
    }

    fn check(&self, cx: &Context, request: &CheckRequest) -> Result<Map> {
        let handler = self.resource_type(&request.urn)?;
        let request = CheckRequest { news: handler.conform_inputs(cx, &request.news)?, ..request.clone() };
        Ok(handler.finish_inputs(handler.methods.check(cx, &request)?, &request.news))
    }

    fn diff(&self, cx: &Context, request: &DiffRequest) -> Result<Diff> {
        let handler = self.resource_type(&request.resource.urn)?;
        let request = DiffRequest {
            resource: handler.existing(&request.resource),
            news: handler.conform_inputs(cx, &request.news)?,
            ignore_changes: request.ignore_changes.clone(),
        };
        let diff = handler.methods.diff(cx, &request)?.settle(&request.resource.inputs, &request.news);
        let mut diff = with_replacements(diff, handler.resource.replaces);
        diff.delete_before_replace |= handler.resource.delete_before_replace && diff.needs_replacement();
        Ok(diff)
    }

    fn create(&self, cx: &Context, request: &CreateRequest) -> Result<Resource> {
        let handler = self.resource_type(&request.urn)?;
        let request = CreateRequest { inputs: handler.conform_inputs(cx, &request.inputs)?, ..request.clone() };
        if request.preview {
            return Ok(Resource::new(&request.urn, "", handler.preview_state(&request.inputs, None)));
        }
        cx.check()?;
        match handler.methods.create(cx, &request) {
            Ok(created) => Ok(Resource { outputs: handler.state(&request.inputs, created.outputs), ..created }),
            Err(error) => Err(handler.complete_partial(error, &request.urn, &request.inputs)),
        }
    }

    fn read(&self, cx: &Context, stored: &Resource) -> Result<Option<Resource>> {
        let handler = self.resource_type(&stored.urn)?;
        let old = handler.existing(stored);
        let Some(found) = handler.methods.read(cx, &old)? else { return Ok(None) };
        let mut inputs = handler.finish_inputs(found.inputs, &old.inputs);
        let outputs = handler.state(&inputs, found.outputs);
        if inputs.is_empty() {
            // An answer with no inputs means that the old ones still hold, so say that each of those is unset.
            inputs = stored.inputs.keys().map(|key| (key.clone(), Value::Null)).collect();
        }
        Ok(Some(Resource { inputs, outputs, ..found }))
    }

    fn update(&self, cx: &Context, request: &UpdateRequest) -> Result<Resource> {
        let handler = self.resource_type(&request.resource.urn)?;
        let request = UpdateRequest {
            resource: handler.existing(&request.resource),
            news: handler.conform_inputs(cx, &request.news)?,
            ..request.clone()
        };
        let old = &request.resource;
        if request.preview {
            return Ok(Resource::new(&old.urn, &old.id, handler.preview_state(&request.news, Some(old))));
        }
        cx.check()?;
        match handler.methods.update(cx, &request) {
            Ok(updated) => Ok(Resource { outputs: handler.state(&request.news, updated.outputs), ..updated }),
            Err(error) => Err(handler.complete_partial_change(error, old)),
        }
    }

    fn delete(&self, cx: &Context, request: &DeleteRequest) -> Result<()> {
        let handler = self.resource_type(&request.resource.urn)?;
        let request = DeleteRequest { resource: handler.existing(&request.resource), ..request.clone() };
        cx.check()?;
        handler.methods.delete(cx, &request).map_err(|error| handler.complete_partial_change(error, &request.resource))
    }

    fn invoke(&self, cx: &Context, request: &InvokeRequest) -> Result<Map> {
        let schema = &self.parts.schema;
        let (token, signature) = self.find(&schema.functions, "function", &request.token)?;
        let args = conform(cx, schema, &signature.inputs, &request.args)?;
        let result = self.parts.code.functions[token](&*self.configured()?, cx, &args)?;
        Ok(finish(schema, &signature.outputs, result, &args))
    }
}
