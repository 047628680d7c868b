//! Which changes in a Pulumi package's schema break its users.

use serde_json::{Value as Json, json};

use super::compare;

const TYPE: &str = "p:m:T";

fn reference(token: &str) -> Json {
    json!({"$ref": format!("#/types/{token}")})
}

fn package(resource: Json, types: Json) -> Json {
    json!({"resources": {"r": resource}, "types": types})
}

fn input(property: &Json) -> Json {
    json!({"inputProperties": {"x": property}})
}

fn output(property: &Json) -> Json {
    json!({"properties": {"x": property}})
}

fn both(property: &Json) -> Json {
    json!({"inputProperties": {"x": property}, "properties": {"x": property}})
}

#[track_caller]
fn check(old: Json, new: Json, expected: &[&str]) {
    let types = json!({TYPE: {"type": "string", "enum": [{"value": "a"}]}});
    assert_eq!(compare(&package(old, types.clone()), &package(new, types)), expected);
}

#[test]
fn inputs_and_outputs_are_declared_apart() {
    let string = json!({"type": "string"});
    check(both(&string), json!({}), &["!r x: removed"]);
    check(both(&string), output(&string), &["!r x: as an input, removed"]);
    check(both(&string), input(&string), &["!r x: as an output, removed"]);
    check(both(&json!({"type": "string", "secret": true})), both(&string), &["!r x: no longer sensitive"]);

    let required = |list: &str, property: &Json| {
        let mut resource = both(property);
        resource[list] = json!(["x"]);
        resource
    };
    check(both(&string), required("requiredInputs", &string), &["!r x: as an input, now required"]);
    check(required("required", &string), both(&string), &["!r x: as an output, no longer always returned"]);
    check(both(&string), required("required", &string), &[]);
    check(json!({}), required("required", &string), &["r x: added"]);
    check(json!({}), required("requiredInputs", &json!({"type": "string", "default": "a"})), &["r x: added"]);
}

#[test]
fn an_input_may_widen_and_an_output_may_narrow() {
    let string = json!({"type": "string"});
    let either = json!({"oneOf": [string, {"type": "boolean"}]});
    for (narrow, wide) in [
        (json!({"type": "integer"}), json!({"type": "number"})),
        (string.clone(), either.clone()),
        (string.clone(), json!({"$ref": "pulumi.json#/Any"})),
        (reference(TYPE), string.clone()),
        (json!({"type": "array", "items": string}), json!({"type": "array", "items": either})),
    ] {
        let types = json!({TYPE: {"type": "string", "enum": [{"value": "a"}]}});
        let breaks = |old: Json, new: Json| {
            let found = compare(&package(old, types.clone()), &package(new, types.clone()));
            assert!(found.len() == 1 && found[0].contains("retyped from"), "{found:?}");
            found[0].starts_with('!')
        };
        assert!(!breaks(input(&narrow), input(&wide)) && breaks(input(&wide), input(&narrow)), "{wide}");
        assert!(breaks(output(&narrow), output(&wide)) && !breaks(output(&wide), output(&narrow)), "{wide}");
        assert!(breaks(both(&narrow), both(&wide)) && breaks(both(&wide), both(&narrow)), "{wide}");
    }
    check(both(&either), both(&json!({"oneOf": [{"type": "boolean"}, string]})), &[]);
    check(input(&json!({"type": "number"})), input(&string), &["!r x: as an input, retyped from number to string"]);
}

#[test]
fn a_changed_default_breaks_and_a_secret_one_is_not_shown() {
    let with = |default: Json, secret: bool| input(&json!({"type": "string", "default": default, "secret": secret}));
    let (a, b) = (json!("a"), json!("b"));
    check(
        with(a.clone(), false),
        with(b.clone(), false),
        &[r#"!r x: as an input, the default was "a", and is now "b""#],
    );
    check(with(a.clone(), false), with(Json::Null, false), &[r#"!r x: as an input, no longer has the default "a""#]);
    check(with(a, true), with(b, true), &["!r x: as an input, the default was [secret], and is now [secret]"]);
}

#[test]
fn a_named_type_is_reported_once_under_its_own_token() {
    let list = json!({"type": "array", "items": reference(TYPE)});
    let with = |resource: Json, members: Json, required: &[&str]| {
        let mut members = members;
        members["children"] = list.clone();
        package(resource, json!({TYPE: {"type": "object", "properties": members, "required": required}}))
    };
    let name = json!({"name": {"type": "string"}});
    assert_eq!(
        compare(&with(both(&list), name.clone(), &[]), &with(both(&list), json!({}), &[])),
        ["!p:m:T name: removed"]
    );

    // What `required` means depends on how the type is used.
    let becomes_required =
        |resource: Json| compare(&with(resource.clone(), name.clone(), &[]), &with(resource, name.clone(), &["name"]));
    assert_eq!(becomes_required(input(&list)), ["!p:m:T name: now required"]);
    assert_eq!(becomes_required(both(&list)), ["!p:m:T name: as an input, now required"]);
    assert!(becomes_required(output(&list)).is_empty());
    assert!(becomes_required(json!({})).is_empty());
}

#[test]
fn types_that_refer_to_each_other_along_many_paths_are_each_compared_once() {
    // There are 2^5000 paths to the last type, which refers to the first again.
    let with = |last_kind: &str| {
        let token = |index: usize| format!("p:m:T{}", index % 5001);
        let mut types = json!({});
        for index in 0..=5000 {
            let next = reference(&token(index + 1));
            types[token(index)] = json!({"type": "object", "properties": {"left": next, "right": next}});
        }
        types[token(5000)]["properties"]["size"] = json!({"type": last_kind});
        package(both(&reference(&token(0))), types)
    };
    assert_eq!(compare(&with("string"), &with("boolean")), ["!p:m:T5000 size: retyped from string to bool"]);
}

#[test]
fn a_named_type_that_is_renamed_lost_or_given_other_values() {
    let with = |token: &str, kind: Json| package(both(&reference(token)), json!({token: kind}));
    let object = json!({"type": "object"});
    let values = |values: [&str; 2]| json!({"type": "string", "enum": values.map(|value| json!({"value": value}))});
    assert_eq!(
        compare(&with(TYPE, object.clone()), &with("p:m:U", object.clone())),
        ["!r x: retyped from object (p:m:T) to object (p:m:U)"]
    );
    assert_eq!(compare(&with(TYPE, object), &package(both(&reference(TYPE)), json!({}))), ["!p:m:T: removed"]);
    assert_eq!(
        compare(&with(TYPE, values(["a", "b"])), &with(TYPE, values(["c", "a"]))),
        [r#"!p:m:T: no longer has the value "b""#, r#"p:m:T: now has the value "c""#]
    );
}

#[test]
fn functions_and_the_configuration() {
    let members = json!({"a": {"type": "string"}, "b": {"type": "string"}});
    let old = json!({
        "config": {"variables": members},
        "functions": {"f": {"inputs": {"properties": members}, "multiArgumentInputs": ["a", "b"], "outputs": {"properties": members}}},
    });
    let mut new = old.clone();
    new["config"]["defaults"] = json!(["a"]);
    new["functions"]["f"]["multiArgumentInputs"] = json!(["b", "a"]);
    new["functions"]["f"]["outputs"]["properties"] = json!({"a": {"type": "string"}});
    assert_eq!(
        compare(&old, &new),
        ["!provider a: now required", "!f: its positional arguments are not the same", "!f b: as an output, removed"]
    );
}
