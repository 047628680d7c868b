//! The typed view of a schema, for both ecosystems.

use provhost::provider::Conventions;
use provhost::provider::schema::PropertyType as Type;
use provhost::{Host, Schema, Value};
use serde_json::json;

use crate::support::*;

#[test]
fn a_pulumi_schema_is_read_with_its_named_types() {
    let rule = json!({"$ref": "#/types/p:net%2Frule:Rule"});
    let json = json!({
        "config": {"variables": {"token": {"type": "string", "secret": true}}, "defaults": ["token"]},
        "provider": {"inputProperties": {"retries": {"type": "integer", "default": 3}}},
        "resources": {"p:net/gate:Gate": {
            "deprecationMessage": "use Door",
            "inputProperties": {
                "zone": {"type": "string", "willReplaceOnChanges": true},
                "name": {"type": "string"},
                "rules": {"type": "array", "items": rule},
                "tags": {"type": "object"},
                "code": {"oneOf": [{"$ref": "pulumi.json#/Archive"}, {"$ref": "/q/v1.0.0/schema.json#/types/q:a:B"}]},
            },
            "requiredInputs": ["zone"],
            "properties": {"name": {"type": "string", "secret": true}, "address": {"type": "string"}},
            "required": ["name"],
        }},
        "functions": {"p:index:count": {"outputs": {"type": "number"}}},
        "types": {
            "p:net/rule:Rule": {"type": "object", "properties": {"next": rule}},
            "p:net:Mode": {"type": "string", "enum": [{"value": "open"}]},
        },
    });
    let schema = Schema::from_json(json.to_string()).unwrap();
    assert_eq!(schema.conventions(), Conventions::Pulumi);
    let config = &schema.config().unwrap().inputs;
    assert!(config["token"].required && config["token"].secret);
    assert_eq!((&config["retries"].kind, &config["retries"].default), (&Type::Integer, &Some(Value::from(3))));

    let gate = schema.resource("p:net:Gate").unwrap();
    assert_eq!((gate.token.as_str(), gate.deprecation.as_deref()), ("p:net/gate:Gate", Some("use Door")));
    assert!(gate.inputs["zone"].required && gate.inputs["zone"].forces_replacement);
    assert!(gate.inputs["name"].computed && gate.inputs["name"].secret && !gate.outputs["name"].read_only);
    assert!(gate.outputs["address"].read_only);
    assert_eq!(gate.inputs["tags"].kind, Type::Map(Type::String.into()));
    assert_eq!(gate.inputs["code"].kind, Type::OneOf(vec![Type::Archive, Type::Any]));

    let named = Type::Named("p:net/rule:Rule".into());
    assert_eq!(gate.inputs["rules"].kind, Type::List(named.clone().into()));
    assert!(
        matches!(&*schema.named_type("p:net/rule:Rule").unwrap(), Type::Object(rule) if rule["next"].kind == named)
    );
    assert_eq!(*schema.named_type("p:net:Mode").unwrap(), Type::Enum(vec!["open".into()]));
    assert_eq!(schema.function("p:count").unwrap().outputs["result"].kind, Type::Number);
    assert_has(schema.resource("p:net/gate:Gat").unwrap_err(), &["did you mean \"p:net/gate:Gate\"?"]);
}

#[test]
fn a_terraform_schema_is_read_from_its_provider_and_again_from_its_json() {
    let lab = Lab::new();
    lab.install_at("plugins/terraform-provider-fake", "");
    let host = lab.host();
    let sent = host.schema(&host.begin().unwrap(), "tf:fake").unwrap();
    assert!(host.plugins().is_empty());
    for schema in [Schema::from_json(sent.to_json().unwrap()).unwrap(), sent] {
        assert_eq!(schema.conventions(), Conventions::Terraform);
        assert_eq!(Vec::from_iter(schema.config().unwrap().inputs.keys()), ["region", "token"]);
        let thing = schema.resource("fake_thing").unwrap();
        assert!(thing.outputs["id"].computed && thing.outputs["id"].read_only && !thing.inputs.contains_key("id"));
        assert!(thing.inputs["token"].secret && thing.inputs["password"].write_only);
        assert_eq!(thing.inputs["tags"].kind, Type::Map(Type::String.into()));
        let rule = &thing.inputs["rule"];
        assert_eq!(rule.block.map(|block| (block.min_items, block.max_items)), Some((0, None)));
        let Type::List(member) = &rule.kind else { panic!("{rule:?}") };
        assert!(matches!(&**member, Type::Object(rule) if rule["port"].kind == Type::Number && rule["key"].write_only));
    }
}

#[test]
fn a_provider_in_this_process_has_a_schema_too() {
    let host = Host::from_env().unwrap();
    let file = host.schema(&host.begin().unwrap(), "fs").unwrap().resource("fs:index:File").unwrap();
    assert!(file.inputs["path"].required && file.outputs["size"].read_only);
    assert_eq!(file.inputs["path"].kind, Type::String);
}

#[test]
fn text_that_is_no_schema_is_refused() {
    for text in ["", "<html>", "7", r#"{"resources": []}"#, r#"{"resources": {"#] {
        assert_has(Schema::from_json(text).unwrap_err(), &["the schema is not JSON of the expected shape"]);
    }
}
