//! Writes a typed provider's types as a Pulumi package schema.

use serde_json::{Value as Json, json};

use super::calls::is_listed;
use super::types::{Enum, Object, Property, ResourceSchema, Schema, Signature, Type};

type JsonMap = serde_json::Map<String, Json>;

/// Returns the token of a nested type.
pub(super) fn type_token(package: &str, name: &str) -> String {
    format!("{package}:index:{name}")
}

/// Returns the parts of a package's schema that come from its types.
pub(super) fn write(package: &str, schema: &Schema) -> JsonMap {
    let writer = Writer { package };
    let mut types = JsonMap::new();
    for (name, object) in &schema.types.objects {
        types.insert(type_token(package, name), writer.object(object));
    }
    for (name, enumeration) in &schema.types.enums {
        types.insert(type_token(package, name), write_enum(enumeration));
    }
    let resources: JsonMap =
        schema.resources.iter().map(|(token, each)| (token.clone(), writer.resource(each))).collect();
    let functions: JsonMap =
        schema.functions.iter().map(|(token, each)| (token.clone(), writer.function(each))).collect();
    let config = &schema.config;
    let provider = json!({
        "description": config.description,
        "inputProperties": writer.inputs(config, &schema.config_replaces),
        "requiredInputs": required(config),
    });
    // For historical reasons, `defaults` lists the required keys.
    let config = json!({ "variables": writer.properties(config), "defaults": required(config) });
    let parts = [
        ("config", config),
        ("provider", without_nulls(provider)),
        ("resources", resources.into()),
        ("functions", functions.into()),
        ("types", types.into()),
    ];
    parts.into_iter().map(|(key, part)| (key.to_owned(), part)).collect()
}

struct Writer<'a> {
    package: &'a str,
}

impl Writer<'_> {
    fn resource(&self, resource: &ResourceSchema) -> Json {
        let Signature { inputs, outputs } = &resource.signature;
        let mut state = Object::default();
        for (key, input) in &inputs.properties {
            // An input that has a default is always in the state.
            let is_required = input.is_required || input.default.is_some();
            state.properties.insert(key.clone(), Property { is_required, default: None, ..input.clone() });
        }
        for (key, output) in &outputs.properties {
            state.properties.insert(key.clone(), Property { default: None, ..output.clone() });
        }
        without_nulls(json!({
            "description": inputs.description,
            "inputProperties": self.inputs(inputs, resource.replaces),
            "requiredInputs": required(inputs),
            "properties": self.properties(&state),
            "required": required(&state),
        }))
    }

    fn function(&self, Signature { inputs, outputs }: &Signature) -> Json {
        let unless_empty =
            |object: &Object| if object.properties.is_empty() { Json::Null } else { self.object(object) };
        without_nulls(
            json!({ "description": inputs.description, "inputs": unless_empty(inputs), "outputs": unless_empty(outputs) }),
        )
    }

    fn object(&self, object: &Object) -> Json {
        without_nulls(json!({
            "type": "object",
            "description": object.description,
            "properties": self.properties(object),
            "required": required(object),
        }))
    }

    fn inputs(&self, object: &Object, replaces: &[impl AsRef<str>]) -> JsonMap {
        let mut properties = self.properties(object);
        for (key, property) in &mut properties {
            if is_listed(key, replaces) {
                property["willReplaceOnChanges"] = true.into();
            }
        }
        properties
    }

    fn properties(&self, object: &Object) -> JsonMap {
        object.properties.iter().map(|(key, property)| (key.clone(), self.property(property))).collect()
    }

    fn property(&self, property: &Property) -> Json {
        let mut spec = self.type_spec(&property.value_type);
        spec["description"] = json!(property.description);
        // Pulumi has no defaults for lists, maps and objects. The provider still fills those in.
        if matches!(property.value_type, Type::Boolean | Type::Integer | Type::Number | Type::String | Type::Enum(_)) {
            spec["default"] = json!(property.default);
        }
        if property.is_secret {
            spec["secret"] = true.into();
        }
        if property.is_deprecated {
            spec["deprecationMessage"] = "This property is deprecated.".into();
        }
        without_nulls(spec)
    }

    fn type_spec(&self, value_type: &Type) -> Json {
        match value_type {
            Type::Any => json!({ "$ref": "pulumi.json#/Any" }),
            Type::Boolean => json!({ "type": "boolean" }),
            Type::Integer => json!({ "type": "integer" }),
            Type::Number => json!({ "type": "number" }),
            Type::String => json!({ "type": "string" }),
            Type::List(items) => json!({ "type": "array", "items": self.type_spec(items) }),
            Type::Map(values) => json!({ "type": "object", "additionalProperties": self.type_spec(values) }),
            Type::Object(name) | Type::Enum(name) => {
                json!({ "$ref": format!("#/types/{}", type_token(self.package, name)) })
            }
            Type::Union(alternatives) => {
                json!({ "oneOf": alternatives.iter().map(|each| self.type_spec(each)).collect::<Vec<_>>() })
            }
        }
    }
}

fn write_enum(enumeration: &Enum) -> Json {
    let variants = enumeration.variants.iter();
    let variants = variants.map(|each| without_nulls(json!({ "value": each.value, "description": each.description })));
    without_nulls(
        json!({ "type": "string", "description": enumeration.description, "enum": variants.collect::<Vec<_>>() }),
    )
}

fn required(object: &Object) -> Vec<&String> {
    object.properties.iter().filter(|(_, property)| property.is_required).map(|(key, _)| key).collect()
}

fn without_nulls(mut object: Json) -> Json {
    if let Some(fields) = object.as_object_mut() {
        fields.retain(|_, value| !value.is_null());
    }
    object
}
