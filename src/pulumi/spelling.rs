//! Refuses a number such as `1.10` where a provider's schema wants a string.
//!
//! The wire has only the number, and a bridged provider would turn it into the text `1.1`. The schema is fetched only
//! if there is such a number.

use std::collections::HashMap;

use percent_encoding::percent_decode_str;
use serde::Deserialize;
use serde_json::Value as Json;
use serde_json::value::RawValue;

use crate::error::{Error, Failure, Problem, Result};
use crate::provider::Provider;
use crate::run::Context;
use crate::value::{Map, Path, RESPELLED, Step, Value};

/// A package's schema. Its entries stay as text until they are wanted, since there may be tens of megabytes of them.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Schema<'a> {
    config: Json,
    provider: Json,
    #[serde(borrow)]
    resources: HashMap<String, &'a RawValue>,
    #[serde(borrow)]
    functions: HashMap<String, &'a RawValue>,
    #[serde(borrow)]
    types: HashMap<String, &'a RawValue>,
}

/// `token` is that of the resource, function or provider whose inputs these are. Where there is no schema, or it does
/// not give a type, a number is a number.
pub(super) fn check_spelling(provider: &dyn Provider, cx: &Context, token: &str, inputs: &Map) -> Result<()> {
    if !inputs.values().any(|value| value.any(&Value::is_respelled_number)) {
        return Ok(());
    }
    let text = match provider.schema(cx, None) {
        Err(Error::Unimplemented { .. } | Error::Failed(_)) => return Ok(()),
        text => text?,
    };
    let schema: Schema<'_> = serde_json::from_str(&text).unwrap_or_default();
    let declared = schema.inputs_of(token);
    let mut problems = Vec::new();
    for (key, value) in inputs {
        let types: Vec<&Json> = declared.iter().filter_map(|properties| properties.get(key)).collect();
        schema.check(value, &types, &Path::ROOT.join(Step::Name(key)), &mut problems);
    }
    if problems.is_empty() { Ok(()) } else { Err(Failure { properties: problems, ..Failure::default() }.into()) }
}

impl Schema<'_> {
    /// The maps that may give the type of each input by its name.
    fn inputs_of(&self, token: &str) -> [Json; 2] {
        if token.starts_with("pulumi:providers:") {
            return [self.provider["inputProperties"].clone(), self.config["variables"].clone()];
        }
        let resource = entry(&self.resources, token);
        let function = entry(&self.functions, token);
        [resource["inputProperties"].clone(), function["inputs"]["properties"].clone()]
    }

    /// `types` are those that the value may have.
    fn check(&self, value: &Value, types: &[&Json], path: &Path<'_>, problems: &mut Vec<Problem>) {
        if types.is_empty() || !value.any(&Value::is_respelled_number) {
            return;
        }
        let types: Vec<Json> = types.iter().flat_map(|each| self.resolve(each)).collect();
        let allows = |name: &str| types.iter().any(|each| each["type"] == name);
        match value.expose() {
            Value::Number(_) if allows("string") && !allows("number") && !allows("integer") => {
                problems.push(path.problem(RESPELLED));
            }
            Value::List(items) => {
                let item_types: Vec<&Json> = types.iter().filter_map(|each| each.get("items")).collect();
                for (index, item) in items.iter().enumerate() {
                    self.check(item, &item_types, &path.join(Step::Index(index)), problems);
                }
            }
            Value::Map(map) => {
                for (key, inner) in map {
                    let inner_types: Vec<&Json> = types.iter().filter_map(|each| property_type(each, key)).collect();
                    self.check(inner, &inner_types, &path.join(Step::Name(key)), problems);
                }
            }
            _ => {}
        }
    }

    /// Spells a type out as its alternatives, with references to named types followed.
    fn resolve(&self, declared: &Json) -> Vec<Json> {
        if let Some(alternatives) = declared["oneOf"].as_array() {
            return alternatives.iter().flat_map(|each| self.resolve(each)).collect();
        }
        match declared["$ref"].as_str().map(|reference| reference.strip_prefix("#/types/")) {
            Some(Some(token)) => vec![entry(&self.types, &percent_decode_str(token).decode_utf8_lossy())],
            // Any, or a type of another package.
            Some(None) => Vec::new(),
            None => vec![declared.clone()],
        }
    }
}

fn property_type<'a>(object: &'a Json, key: &str) -> Option<&'a Json> {
    object["properties"].get(key).or(object.get("additionalProperties"))
}

/// Null if there is none.
fn entry(entries: &HashMap<String, &RawValue>, token: &str) -> Json {
    entries.get(token).and_then(|text| serde_json::from_str(text.get()).ok()).unwrap_or_default()
}
