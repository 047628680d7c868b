//! Reads data sources and calls functions. Users reach both through `invoke`.

use std::collections::HashSet;
use std::sync::Arc;

use super::resource_schema::ResourceSchema;
use super::schemas::ProviderSchemas;
use super::{TerraformProvider, conform_inputs, receive_state};
use crate::error::{Error, Result};
use crate::props;
use crate::provider::schema::{Section, parameter_name};
use crate::rpc::pb::tfplugin6 as pb;
use crate::run::Context;
use crate::schema::{Attribute, Schema};
use crate::terraform::wire::dynamic_value::decode_value;
use crate::terraform::wire::{diagnostics, msgpack, types};
use crate::value::{Map, Type, Value, suggestion, token, unmarked};

impl TerraformProvider {
    /// Reads the data source or calls the function that a token names.
    ///
    /// The token of a data source is `NAME` or `data.NAME`. That of a function is `NAME` or `provider::PROVIDER::NAME`.
    pub(super) fn invoke_token(&self, cx: &Context, token: &str, args: &Map) -> Result<Map> {
        match self.schemas.find(cx, |schemas| find_target(schemas, token, args))? {
            Target::DataSource(schema) => self.read_data_source(cx, &schema, args),
            Target::Function(name, signature) => self.call_function(cx, name, &signature, args),
        }
    }

    /// Validates a data source's arguments, and reads it.
    fn read_data_source(&self, cx: &Context, schema: &ResourceSchema, args: &Map) -> Result<Map> {
        self.require_configured()?;
        let config = conform_inputs(cx, schema, args)?;
        let encoded = schema.encode_config(&config)?.message;
        let request = pb::validate_data_resource_config::Request {
            type_name: schema.type_name.clone(),
            config: encoded.clone(),
            ..Default::default()
        };
        diagnostics::check(cx, self.client.validate_data_resource_config(cx, request)?.diagnostics)?;

        let request = pb::read_data_source::Request {
            type_name: schema.type_name.clone(),
            config: encoded,
            ..Default::default()
        };
        let response = self.client.read_data_source(cx, request)?;
        // The state is decoded first, to learn its secrets. If that fails, the provider's own error is the better one.
        let decoded = receive_state(cx, schema, response.state, Vec::new());
        diagnostics::check(cx, response.diagnostics)?;

        let mut outputs = schema.outputs(&decoded?.value, &config);
        if schema.block.has_unexpected_secret(&config) {
            mark_computed_outputs(&mut outputs, &config);
        }
        Ok(outputs)
    }

    /// Calls a function, and returns its value under the key `result`.
    ///
    /// Each argument is given under its parameter's name. The variadic parameter takes a list.
    fn call_function(&self, cx: &Context, name: &str, signature: &pb::Function, args: &Map) -> Result<Map> {
        let parameters = parameters_of(signature)?;
        let arguments = encode_arguments(&parameters, args)?;
        let request = pb::call_function::Request { name: name.into(), arguments, ..Default::default() };
        let response = self.client.call_function(cx, request)?;
        if let Some(error) = response.error.as_ref() {
            return Err(function_error(error, &parameters));
        }
        let (mut result, _) = decode_value(&response.result, &types::decode(&signature.return_.type_)?)?;
        if args.values().any(Value::contains_secret) {
            result.mark_secret();
        }
        Ok(props! { "result": result })
    }
}

/// What a token that is invoked names.
enum Target<'a> {
    DataSource(Arc<ResourceSchema>),
    Function(&'a str, pb::Function),
}

fn find_target<'a>(schemas: &ProviderSchemas, token: &'a str, args: &Map) -> Result<Target<'a>> {
    let data_source_name = token::terraform_data_source(token).unwrap_or(token);
    if let Some(schema) = schemas.data_source(data_source_name)? {
        schemas.check_if_cached(&schema, args)?;
        return Ok(Target::DataSource(schema));
    }
    let function_name = token::terraform_function(token).unwrap_or(token);
    if let Some(signature) = schemas.function(function_name)? {
        return Ok(Target::Function(function_name, signature));
    }
    let functions = schemas.document.names(Section::Functions);
    let hint = if schemas.document.has(Section::Resources, data_source_name) {
        "; that is a resource, to be created".into()
    } else if schemas.document.has(Section::Actions, token::terraform_action(token).unwrap_or(token)) {
        "; that is an action, which changes things and so cannot be invoked".into()
    } else if schemas.document.has(Section::EphemeralResources, token) {
        format!("; that is an ephemeral resource, to be opened as ephemeral.{token}")
    } else if token::terraform_ephemeral(token).is_some() {
        "; an ephemeral resource has to be opened".into()
    } else if token::terraform_function(token).is_some() {
        suggestion(function_name, functions)
    } else {
        suggestion(data_source_name, schemas.document.names(Section::DataSources).chain(functions))
    };
    Err(Error::Invalid(format!("the provider has no data source or function {token}{hint}")))
}

/// One parameter of a function.
struct Parameter {
    name: String,
    /// For the variadic parameter, the type of each of its arguments.
    kind: Type,
    allows_null: bool,
    is_variadic: bool,
}

/// Returns a function's parameters in order, with the variadic one last.
fn parameters_of(signature: &pb::Function) -> Result<Vec<Parameter>> {
    let mut parameters = Vec::new();
    for (index, message) in signature.parameters.iter().chain(signature.variadic_parameter.as_ref()).enumerate() {
        parameters.push(Parameter {
            name: parameter_name(&message.name, index),
            kind: types::decode(&message.type_)?,
            allows_null: message.allow_null_value,
            is_variadic: index == signature.parameters.len(),
        });
    }
    Ok(parameters)
}

/// Checks named arguments against the parameters, and encodes them in the parameters' order.
fn encode_arguments(parameters: &[Parameter], args: &Map) -> Result<Vec<pb::DynamicValue>> {
    let mut schema = Schema::new();
    for parameter in parameters {
        let kind = parameter.kind.clone();
        let attribute = if parameter.is_variadic {
            Attribute::new(kind.list())
        } else if parameter.allows_null {
            Attribute::new(kind)
        } else {
            Attribute::new(kind).required()
        };
        schema = schema.attribute(&parameter.name, attribute);
    }
    let given = schema.conform(args)?;

    let mut arguments = Vec::new();
    for parameter in parameters {
        let value = unmarked(&given[&parameter.name]);
        let values =
            if parameter.is_variadic { value.as_list().unwrap_or_default() } else { std::slice::from_ref(&value) };
        for value in values {
            let msgpack = msgpack::encode(value, &parameter.kind)?;
            arguments.push(pb::DynamicValue { msgpack, ..Default::default() });
        }
    }
    Ok(arguments)
}

/// Returns an error that names the parameter at fault, if the provider says which argument that is.
fn function_error(error: &pb::FunctionError, parameters: &[Parameter]) -> Error {
    // Every argument past the last parameter is one of the variadic ones.
    if let Some(position) = error.function_argument
        && let Ok(position) = usize::try_from(position)
        && let Some(parameter) = parameters.get(position).or(parameters.last())
    {
        return Error::property(&parameter.name, &error.text);
    }
    Error::failed(&error.text)
}

/// Marks each string in the outputs as secret, unless it is empty or is one of the plain arguments.
pub(super) fn mark_computed_outputs(outputs: &mut Map, args: &Map) {
    let mut given = HashSet::new();
    for value in args.values() {
        collect_plain_strings(value, &mut given);
    }
    for value in outputs.values_mut() {
        mark_computed_strings(value, &given);
    }
}

/// Adds to `strings` each string in the value that is not inside a secret.
fn collect_plain_strings<'a>(value: &'a Value, strings: &mut HashSet<&'a str>) {
    match value {
        Value::Secret(_) => {}
        Value::String(text) => {
            strings.insert(text);
        }
        _ => {
            for child in value.children() {
                collect_plain_strings(child, strings);
            }
        }
    }
}

/// Marks each string as secret, unless it is empty or was `given` as a plain argument.
///
/// A data source that does not know that it was given a secret may compute anything from it, in any encoding.
fn mark_computed_strings(value: &mut Value, given: &HashSet<&str>) {
    match value {
        Value::Secret(_) => {}
        Value::String(text) if text.is_empty() || given.contains(text.as_str()) => {}
        Value::String(_) => value.mark_secret(),
        _ => {
            for child in value.children_mut() {
                mark_computed_strings(child, given);
            }
        }
    }
}
