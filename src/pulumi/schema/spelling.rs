//! Refuses a number such as `1.10` where a provider's schema wants a string.
//!
//! The protocol carries only the value of a number, not how it was written. A provider that is bridged from Terraform
//! would silently turn `1.10` into the string `1.1`.

use serde_json::Value as Json;

use super::{PackageSchema, Section, referenced_type};
use crate::error::{Failure, Problem, Result};
use crate::value::{BorrowedPath, BorrowedStep, Map, RESPELLED_NUMBER_REASON, Value, token};

/// Returns whether any number would print differently from how it was written.
///
/// If none would, [`PackageSchema::check_spelling`] has nothing to refuse, and the schema need not be fetched.
pub(crate) fn has_respelled_number(inputs: &Map) -> bool {
    inputs.values().any(|value| value.any(&Value::is_respelled_number))
}

impl PackageSchema {
    /// Fails if an input is a number that would print differently from how it was written, and its type allows a
    /// string but no number. An input with no type passes.
    ///
    /// `token` names the resource, function or provider whose inputs these are.
    pub(crate) fn check_spelling(&self, token: &str, inputs: &Map) -> Result<()> {
        if !has_respelled_number(inputs) {
            return Ok(());
        }
        let declared = self.declared_inputs(token);
        let mut problems = Vec::new();
        for (key, value) in inputs {
            let types: Vec<&Json> = declared.iter().filter_map(|properties| properties.get(key)).collect();
            self.collect_problems(value, &types, &BorrowedPath::ROOT.join(BorrowedStep::Name(key)), &mut problems);
        }
        if problems.is_empty() { Ok(()) } else { Err(Failure { properties: problems, ..Failure::default() }.into()) }
    }

    /// Returns the two places in the schema that may declare the token's inputs. Each maps a name to a type.
    fn declared_inputs(&self, token: &str) -> [Json; 2] {
        if token::is_provider_type(token) {
            let provider = self.document.json(Section::Root, "provider");
            let config = self.document.json(Section::Root, "config");
            return [provider["inputProperties"].clone(), config["variables"].clone()];
        }
        let resource = self.document.json(Section::Resources, token);
        let function = self.document.json(Section::Functions, token);
        [resource["inputProperties"].clone(), function["inputs"]["properties"].clone()]
    }

    /// Adds a problem for each number in a value that has to be refused. `types` are those that the value may have.
    fn collect_problems(&self, value: &Value, types: &[&Json], path: &BorrowedPath<'_>, problems: &mut Vec<Problem>) {
        if types.is_empty() || !value.any(&Value::is_respelled_number) {
            return;
        }
        let types: Vec<Json> = types.iter().flat_map(|each| self.alternatives(each)).collect();
        let allows = |name: &str| types.iter().any(|each| each["type"] == name);
        match value.expose() {
            Value::Number(_) if allows("string") && !allows("number") && !allows("integer") => {
                problems.push(path.problem(RESPELLED_NUMBER_REASON));
            }
            Value::List(items) => {
                let item_types: Vec<&Json> = types.iter().filter_map(|each| each.get("items")).collect();
                for (index, item) in items.iter().enumerate() {
                    self.collect_problems(item, &item_types, &path.join(BorrowedStep::Index(index)), problems);
                }
            }
            Value::Map(map) => {
                for (key, inner) in map {
                    let inner_types: Vec<&Json> = types.iter().filter_map(|each| property_type(each, key)).collect();
                    self.collect_problems(inner, &inner_types, &path.join(BorrowedStep::Name(key)), problems);
                }
            }
            _ => {}
        }
    }

    /// Expands a type into its alternatives, following `oneOf` and `$ref`.
    fn alternatives(&self, declared: &Json) -> Vec<Json> {
        if let Some(alternatives) = declared["oneOf"].as_array() {
            return alternatives.iter().flat_map(|each| self.alternatives(each)).collect();
        }
        match declared["$ref"].as_str().map(referenced_type) {
            Some(Some(token)) => vec![self.document.json(Section::Types, &token)],
            // `pulumi.json#/Any`, or a type of another package.
            Some(None) => Vec::new(),
            None => vec![declared.clone()],
        }
    }
}

/// Returns the type of the value under `key`, in an object type or a map type.
fn property_type<'a>(object: &'a Json, key: &str) -> Option<&'a Json> {
    object["properties"].get(key).or(object.get("additionalProperties"))
}
