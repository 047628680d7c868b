//! Data sources and functions, which are both reached through `invoke`.

use std::collections::HashSet;

use super::TerraformProvider;
use super::schema::{Field, Object};
use super::state::{self, ResourceSchema};
use crate::error::{Error, Result};
use crate::props;
use crate::provider::{InvokeRequest, unmarked};
use crate::rpc::pb::tfplugin5::{self as pb, function::Parameter};
use crate::run::Context;
use crate::terraform::wire::{diagnostics, msgpack, types};
use crate::value::{Map, Value, suggestion, token};

impl TerraformProvider {
    /// A data source is `NAME` or `data.NAME`, and a function `NAME` or `provider::PROVIDER::NAME`.
    pub(super) fn invoke_token(&self, cx: &Context, InvokeRequest { token, args }: &InvokeRequest) -> Result<Map> {
        let data = token::terraform_data_source(token).unwrap_or(token);
        let function = token::terraform_function(token).unwrap_or(token);
        if let Some(schema) = self.schemas.data_sources.get(data) {
            return self.read_data(cx, &ResourceSchema::read(data, schema)?, args);
        }
        if let Some(signature) = self.schemas.functions.get(function) {
            return self.call_function(cx, function, signature, args);
        }
        let hint = match (self.schemas.resources.contains_key(data), token::terraform_function(token).is_some()) {
            (true, _) => "; that is a resource, to be created".into(),
            (_, true) => suggestion(function, self.schemas.functions.keys()),
            _ => suggestion(data, self.schemas.data_sources.keys().chain(self.schemas.functions.keys())),
        };
        Err(Error::Invalid(format!("the provider has no data source or function {token}{hint}")))
    }

    fn read_data(&self, cx: &Context, subject: &ResourceSchema, args: &Map) -> Result<Map> {
        self.require_configured()?;
        let config = self.conform(cx, subject, args)?;
        let request = pb::TypeRequest {
            type_name: subject.name.clone(),
            config: subject.config(&config)?.wire,
            ..Default::default()
        };
        diagnostics::unpack(cx, self.calls.validate_data(cx, &request)?.diagnostics)?;
        let response = self.calls.read_data(cx, &request)?;
        let state = self.receive(cx, subject, response.state, Vec::new());
        let state = diagnostics::unpack(cx, response.diagnostics).and(state)?;
        let mut outputs = subject.outputs(&state.value, &config);
        if config.values().any(Value::contains_secret) {
            let mut given = HashSet::new();
            for value in config.values() {
                collect_plain_strings(value, &mut given);
            }
            for value in outputs.values_mut() {
                mark_computed_strings(value, &given);
            }
        }
        Ok(outputs)
    }

    /// Arguments go by their parameters' names, and the variadic one takes a list.
    fn call_function(&self, cx: &Context, name: &str, signature: &pb::Function, args: &Map) -> Result<Map> {
        let (fixed, variadic) = (&signature.parameters, signature.variadic_parameter.as_ref());
        // A parameter need not have a name.
        let names: Vec<String> = (fixed.iter().chain(variadic).enumerate())
            .map(|(place, each)| if each.name.is_empty() { format!("param{}", place + 1) } else { each.name.clone() })
            .collect();
        let mut fields = Object::default();
        for (place, (name, Parameter { type_, allow_null_value, .. })) in
            names.iter().zip(fixed.iter().chain(variadic)).enumerate()
        {
            let (kind, is_fixed) = (types::read(type_)?, place < fixed.len());
            let field = Field::optional(if is_fixed { kind } else { kind.list() });
            fields.0.insert(name.clone(), Field { required: is_fixed && !allow_null_value, ..field });
        }
        let (given, mut arguments) = (fields.conform(args)?, Vec::new());
        for (place, (name, parameter)) in names.iter().zip(fixed.iter().chain(variadic)).enumerate() {
            let (value, kind) = (unmarked(&given[name]), types::read(&parameter.type_)?);
            let values =
                if place < fixed.len() { std::slice::from_ref(&value) } else { value.as_list().unwrap_or_default() };
            for each in values {
                arguments.push(pb::DynamicValue { msgpack: msgpack::encode(each, &kind)?, ..Default::default() });
            }
        }
        let response =
            self.calls.function(cx, &pb::FunctionRequest { name: name.into(), arguments, ..Default::default() })?;
        if let Some(failure) = response.error.into_option() {
            let culprit = failure.argument.and_then(|place| names.get(usize::try_from(place).ok()?).or(names.last()));
            return Err(
                culprit.map_or_else(|| Error::failed(&failure.text), |name| Error::property(name, &failure.text))
            );
        }
        let (result, _) = state::decode(&response.result, &types::read(&signature.result.type_)?)?;
        Ok(props! { "result": if args.values().any(Value::contains_secret) { Value::secret(result) } else { result } })
    }
}

fn collect_plain_strings<'a>(value: &'a Value, strings: &mut HashSet<&'a str>) {
    match value {
        Value::Secret(_) => {}
        Value::String(text) => drop(strings.insert(text)),
        _ => {
            for child in value.children() {
                collect_plain_strings(child, strings);
            }
        }
    }
}

/// A data source that is given a secret may compute anything from it, in any encoding. So only the strings that it was
/// `given` in the plain stay readable.
fn mark_computed_strings(value: &mut Value, given: &HashSet<&str>) {
    match value {
        Value::Secret(_) => {}
        Value::String(text) if text.is_empty() || given.contains(text.as_str()) => {}
        Value::String(_) => value.conceal(),
        _ => {
            for child in value.children_mut() {
                mark_computed_strings(child, given);
            }
        }
    }
}
