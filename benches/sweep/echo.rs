//! A Pulumi provider that gives back what it is given, so that what grows with the input is the host's own work.
//!
//! It is this benchmark's executable, run through a link. Its schema is the file that is named like the link's
//! directory, with `.json` added, and an import finds the inputs in `inputs.json`.

use std::path::PathBuf;
use std::{env, fs};

use provhost::provider::{CreateRequest, DeleteRequest, InvokeRequest, Provider, UpdateRequest};
use provhost::{Context, Map, Resource, Result, Version};
use serde_json::{Value as Json, json};

use crate::workspace::{read_inputs, scrambled};

pub const THING: &str = "echo:index:Thing";
pub const ECHO: &str = "echo:index:echo";

pub struct Echo;

fn own_path() -> PathBuf {
    env::args_os().next().unwrap_or_default().into()
}

pub fn is_requested() -> bool {
    own_path().ends_with("pulumi-resource-echo")
}

impl Provider for Echo {
    fn version(&self, _: &Context) -> Result<Option<Version>> {
        Ok(Some(Version::new(1, 0, 0)))
    }

    fn schema(&self, _: &Context, _: Option<&provhost::provider::Package>) -> Result<String> {
        let file = own_path().parent().unwrap().with_extension("json");
        Ok(fs::read_to_string(file).unwrap_or_else(|_| schema(0, 0).to_string()))
    }

    fn create(&self, _: &Context, request: &CreateRequest) -> Result<Resource> {
        Ok(Resource::new(&request.urn, request.urn.name(), request.inputs.clone()))
    }

    fn read(&self, _: &Context, resource: &Resource) -> Result<Option<Resource>> {
        if !resource.outputs.is_empty() {
            return Ok(Some(resource.clone()));
        }
        let inputs = read_inputs("inputs.json");
        Ok(Some(Resource::new(&resource.urn, &resource.id, inputs.clone()).with_inputs(inputs)))
    }

    fn update(&self, _: &Context, request: &UpdateRequest) -> Result<Resource> {
        Ok(Resource::new(&request.resource.urn, &request.resource.id, request.news.clone()))
    }

    fn delete(&self, _: &Context, _: &DeleteRequest) -> Result<()> {
        Ok(())
    }

    fn invoke(&self, _: &Context, request: &InvokeRequest) -> Result<Map> {
        Ok(request.args.clone())
    }
}

/// Returns a schema with this many more types of resource, and this many more inputs of a `Thing`. Each of those types
/// refers to named types that others share.
pub fn schema(types: usize, inputs: usize) -> Json {
    let any = json!({"$ref": "pulumi.json#/Any"});
    let text =
        |number: usize| json!({"type": "string", "description": format!("Setting {number}, which is optional.")});
    let named = |number: usize| format!("echo:m{}:Settings{number}", number % 20);
    let mut properties = json!({"value": any, "rules": any, "token": {"type": "string"}});
    for number in 0..inputs {
        properties[format!("setting{number}")] = text(number);
    }
    let object = json!({"type": "object", "properties": {"value": any, "rules": any}});
    let mut schema = json!({
        "name": "echo",
        "version": "1.0.0",
        "resources": {THING: {"inputProperties": properties, "properties": properties}},
        "functions": {ECHO: {"inputs": object, "outputs": object}},
        "types": {},
    });
    for number in 0..types {
        let mut properties = Json::from_iter((0..8).map(|field| (format!("field{field}"), text(field))));
        schema["types"][named(number)] = json!({"type": "object", "properties": properties});
        properties["settings"] = json!({"$ref": format!("#/types/{}", named(scrambled(number) % types))});
        let token = format!("echo:m{}:Kind{number}", number % 20);
        schema["resources"][token] = json!({"inputProperties": properties, "properties": properties});
    }
    schema
}

/// Returns inputs with a list of nested rules, of which every tenth has a secret. Each revision inserts one rule at the
/// start, and changes every third.
pub fn rules(count: usize, revision: usize) -> Json {
    let rule = |number: usize| {
        let port = if number.is_multiple_of(3) { 80 + revision } else { 443 };
        let mut rule =
            json!({"name": format!("rule-{:x}", scrambled(number)), "match": {"ports": [port], "hosts": ["a", "b"]}});
        if number.is_multiple_of(10) {
            rule["key"] = json!({"fn::secret": format!("key-{:x}-{number}", scrambled(number + count))});
        }
        rule
    };
    json!({"rules": Vec::from_iter((count..count + revision).chain(0..count).map(rule))})
}
