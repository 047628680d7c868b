use serde_json::{Value as Json, json};

use super::{Document, PackageSchema, Section, Side};
use crate::value::{Map, Value};

fn parse(schema: &Json) -> PackageSchema {
    PackageSchema::new(Document::from_json(schema.to_string()).unwrap().into())
}

/// How the result of a function with these outputs is shown.
fn shown(outputs: Json, result: Json) -> Json {
    let node = json!({"$ref": "#/types/p:a%2Fnode:Node"});
    let schema = parse(&json!({
        "functions": {"p:index:f": {"outputs": outputs}},
        "types": {
            "p:a/node:Node": {"properties": {"key": {"secret": true}, "next": {"oneOf": [node, node]}}},
            "p:a:Loop": {"$ref": "#/types/p:a:Loop"},
        },
    }));
    let result = Map::try_from(Value::from_json(&result.to_string()).unwrap()).unwrap();
    schema.secrets(Section::Functions, "p:index:f").marked(Side::Outputs, result).to_string().parse().unwrap()
}

#[test]
fn secrets_are_found_through_every_kind_of_type() {
    let node = json!({"$ref": "#/types/p:a%2Fnode:Node"});
    let plain = json!({"key": "k", "other": 1});
    let hidden = json!({"key": "[secret]", "other": 1});
    let cases = [
        (json!({"secret": true}), json!([1]), json!("[secret]")),
        (json!({"secret": true}), json!(null), json!(null)),
        (json!({"secret": false}), json!(1), json!(1)),
        (node.clone(), json!({"next": plain}), json!({"next": hidden})),
        (json!({"$ref": "/p/v1.0.0/schema.json#/types/p:a/node:Node"}), plain.clone(), hidden.clone()),
        (json!({"items": {"additionalProperties": node}}), json!([{"a": plain}]), json!([{"a": hidden}])),
        (json!({"oneOf": [{"type": "string"}, {"items": node}]}), json!([plain]), json!([hidden])),
        (json!({"oneOf": [{"type": "string"}, node]}), json!("text"), json!("text")),
        (json!({"$ref": "pulumi.json#/Any"}), plain.clone(), plain.clone()),
        (json!({"$ref": "#/types/p:a:Loop"}), plain.clone(), plain.clone()),
        (json!({"items": 7, "additionalProperties": true, "secret": true}), json!(1), json!("[secret]")),
    ];
    for (spec, value, expected) in cases {
        assert_eq!(shown(json!({"properties": {"it": spec}}), json!({"it": value})), json!({"it": expected}), "{spec}");
    }
    assert_eq!(shown(node.clone(), plain.clone()), hidden);
    assert_eq!(shown(json!({"items": node}), json!({"result": [plain]})), json!({"result": [hidden]}));
}

#[test]
fn a_recursive_union_is_walked_once() {
    let nest = |key: &str| (0..60).fold(json!({"key": key}), |inner, _| json!({"next": inner}));
    assert_eq!(shown(json!({"$ref": "#/types/p:a%2Fnode:Node"}), nest("k")), nest("[secret]"));
}

#[test]
fn a_short_token_is_resolved_by_the_module_format() {
    let resources = json!({
        "p:s3/bucket:Bucket": {}, "p:s3/v2:Object": {}, "p:index/pet:Pet": {}, "p:index:Cat": {},
        "p:db:Table": {}, "p:db/table:Table": {}, "p:net/a:Link": {}, "p:net/b:Link": {},
    });
    let bridged = parse(&json!({"meta": {"moduleFormat": "(.*)(?:/[^/]*)"}, "resources": resources}));
    let native = parse(&json!({"resources": resources}));
    let cases = [
        (&bridged, "p:s3:Bucket", "p:s3/bucket:Bucket"),
        (&bridged, "p:s3:Object", "p:s3/v2:Object"),
        (&bridged, "p:Pet", "p:index/pet:Pet"),
        (&bridged, "p:Cat", "p:index:Cat"),
        (&bridged, "p:db:Table", "p:db:Table"),
        (&bridged, "p:ec2:Bucket", "p:ec2:Bucket"),
        (&bridged, "q:s3:Bucket", "q:s3:Bucket"),
        (&native, "p:s3:Bucket", "p:s3/bucket:Bucket"),
        (&native, "p:s3:Object", "p:s3:Object"),
    ];
    for (schema, token, real) in cases {
        assert_eq!(schema.document.resolve(Section::Resources, token).unwrap(), real);
    }
    assert_eq!(bridged.document.resolve(Section::Functions, "p:s3:Bucket").unwrap(), "p:s3:Bucket");
    let error = bridged.document.resolve(Section::Resources, "p:net:Link").unwrap_err();
    assert_eq!(error.to_string(), "p:net:Link is ambiguous; use one of p:net/a:Link, p:net/b:Link");
}
