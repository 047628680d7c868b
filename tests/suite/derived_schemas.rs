//! The schema that a typed provider derives from its types, and the values that it then accepts.

use provhost::typed::{Definition, Existing, ResourceType, Result};
use provhost::{Config, Context, Host, Map, Value, props};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use crate::support::*;
use crate::zoo;

fn echo(args: Json) -> provhost::Result<Map> {
    let host = Host::builder().typed(&zoo::definition()).build()?;
    let run = host.begin()?;
    let mut args = Map::from_serde(&args)?;
    if let Some(city) = args.remove("secretCity") {
        args.set("city", Value::secret(city));
    }
    host.provider(&run, "zoo", Config::default())?.invoke(&run, "zoo:echo", args)
}

#[test]
fn each_form_of_type_has_its_place_in_the_schema() {
    let schema: Json = zoo::definition().schema().parse().unwrap();
    let named = |name: &str| json!({"$ref": format!("#/types/zoo:index:{name}")});
    let any = json!({"$ref": "pulumi.json#/Any"});
    let list = |items: &Json| json!({"type": "array", "items": items});
    let function = &schema["functions"]["zoo:index:echo"];
    assert_eq!(function["description"], "Returns its arguments.");
    assert_eq!(function["inputs"]["required"], json!(["name"]));
    let expected = json!({
        "name": {"type": "string", "description": "What it is called."},
        "isOpen": {"type": "boolean", "default": false},
        "weight": {"type": "number"},
        "later": {"type": "integer"},
        "aliases": list(&json!({"type": "string"})),
        "pens": {"type": "object", "additionalProperties": list(&named("Pen"))},
        "diet": named("Diet"),
        "size": named("Size"),
        "bySize": named("EverythingBySize"),
        "shape": named("Shape"),
        "source": {"oneOf": [named("Source"), {"type": "string"}]},
        "limit": {"oneOf": [{"type": "integer"}, {"type": "string"}]},
        "tree": named("Tree"),
        "nested": {"oneOf": [{"type": "boolean"}, list(&any)]},
        "pair": list(&any),
        "anything": any,
        "extra": {"type": "object", "additionalProperties": any},
        "token": {"type": "string", "secret": true},
        "codes": {"type": "array", "items": {"type": "integer"}, "secret": true},
        "login": {"$ref": "#/types/zoo:index:Login", "secret": true},
        "city": {"type": "string"},
    });
    assert_eq!(function["inputs"]["properties"], expected);

    let of = |name: &str| &schema["types"][format!("zoo:index:{name}")];
    let pen = json!({"gates": {"type": "integer", "default": 2}, "code": {"type": "string", "secret": true}});
    assert_eq!(
        *of("Pen"),
        json!({"type": "object", "description": "An enclosure.", "properties": pen, "required": []})
    );
    let diets = json!([{"value": "meat"}, {"value": "plants", "description": "Only plants."}]);
    assert_eq!(*of("Diet"), json!({"type": "string", "description": "What it eats.", "enum": diets}));
    assert_eq!(of("Tree")["properties"]["children"], list(&named("Tree")));
    assert_eq!(of("Shape")["required"], json!(["kind"]));
    let fields: Vec<_> = of("Shape")["properties"].as_object().unwrap().keys().collect();
    assert_eq!(fields, ["code", "gates", "kind", "radius", "side"]);
    assert_eq!(schema["functions"]["zoo:tools:ping"], json!({}));
}

#[test]
fn each_form_of_value_makes_the_round_trip() {
    for (key, value) in [
        ("bySize", json!({"Small": 1})),
        ("shape", json!({"kind": "circle", "radius": 1.5})),
        ("shape", json!({"kind": "pen", "gates": 1})),
        ("source", json!("wild")),
        ("source", json!({"breeder": {"name": "Ada"}})),
        ("limit", json!(7)),
        ("limit", json!("7")),
        ("tree", json!({"children": [{"children": []}]})),
        ("nested", json!([[true], false])),
        ("pair", json!([1, "a"])),
        ("extra", json!({"a": [1]})),
    ] {
        assert_eq!(echo(json!({"name": "a", key: value})).unwrap()[key], Value::from_serde(&value).unwrap());
    }
}

#[test]
fn text_is_parsed_defaults_are_filled_in_and_secrets_are_marked() {
    let given = json!({
        "name": "10", "isOpen": "true", "weight": "1.5", "size": null, "pens": r#"{"east": [{"code": "1234"}]}"#,
        "token": "hunter2", "codes": "[7]", "secretCity": "Atlantis", "__defaults": [],
    });
    let expected = props! {
        "name": "10", "isOpen": true, "weight": 1.5, "aliases": Vec::<Value>::new(),
        "pens": props! { "east": vec![props! { "gates": 2, "code": Value::secret("1234") }] },
        "token": Value::secret("hunter2"), "city": Value::secret("Atlantis"),
    };
    let mut result = echo(given).unwrap();
    assert!(result.remove("codes").unwrap().is_secret());
    assert_eq!(result, expected);
}

#[test]
fn every_problem_is_reported_at_its_path_and_quotes_no_secret() {
    let given = json!({"nmae": "a", "diet": "fish", "pens": {"east": [{"gates": "many"}]}, "login": {"hunter2": 1}, "limit": []});
    let error = echo(given).unwrap_err();
    assert_lacks(&error, "hunter2");
    assert_has(
        error,
        &[
            r#"nmae: is not expected here; did you mean "name"?"#,
            "name: is required",
            "diet: must be one of meat, plants",
            "pens.east[0].gates: must be an integer",
            "login: is a secret that does not fit its type",
            "limit: must be an integer or a string",
        ],
    );
    assert_has(echo(json!({"name": "a", "later": 300})).unwrap_err(), &["later", "expected u8"]);
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Flawed {
    id: String,
    name: String,
    parent: Option<Box<Flawed>>,
}

impl ResourceType for Flawed {
    type Provider = ();
    type Inputs = Flawed;
    type Outputs = String;
    const REPLACES: &[&str] = &["nmae"];
    const STABLE: &[&str] = &["size"];

    fn create((): &(), _: &Context, _: Flawed) -> Result<(String, String)> {
        unreachable!("its definition is refused")
    }

    fn read((): &(), _: &Context, _: Existing<Self>) -> Result<Option<(Flawed, String)>> {
        unreachable!("its definition is refused")
    }

    fn delete((): &(), _: &Context, _: Existing<Self>) -> Result<()> {
        unreachable!("its definition is refused")
    }
}

#[derive(Deserialize, JsonSchema)]
#[allow(dead_code, reason = "its definition is refused")]
struct Versioned {
    version: String,
}

#[test]
fn every_mistake_in_a_definition_is_reported_when_it_is_built() {
    let built = Definition::builder("my:package", "one", |_, _: Versioned| Ok(()))
        .metadata("resources", "none")
        .metadata("license", Value::secret("hunter2"))
        .config_replaces(["region"])
        .resource::<Flawed>("Flawed")
        .function("flawed", |(), _, ()| Ok(()))
        .function("a:b:c", |(), _, ()| Ok(()))
        .build();
    assert_has(
        built.unwrap_err(),
        &[
            r#""my:package" cannot be the name of a package"#,
            r#""one" is not a version"#,
            "resources is derived",
            "license is public",
            "the configuration has the property version",
            "config_replaces has region",
            "string has to be a struct",
            r#"has nmae, which is no property; did you mean "name"?"#,
            "STABLE of my:package:index:Flawed has size",
            "has the property id",
            "Flawed is both a resource and the type of a field",
            "flawed is defined twice",
            r#""a:b:c" is not a name"#,
        ],
    );
}
