//! Which changes in a Terraform provider's schema break its users.

use serde_json::{Value as Json, json};

use super::compare;

/// An attribute of this type, with these flags, which are separated by spaces.
fn attribute(kind: Json, flags: &str) -> Json {
    let mut attribute = json!({"type": kind});
    for flag in flags.split(' ') {
        attribute[flag] = true.into();
    }
    attribute
}

/// A block whose only attribute is the string `x`.
fn string(flags: &str) -> Json {
    typed(json!("string"), flags)
}

fn typed(kind: Json, flags: &str) -> Json {
    json!({"attributes": {"x": attribute(kind, flags)}})
}

/// A block whose only nested block is `b`.
fn block(nesting: &str, min: u32, max: Option<u32>, inner: Json) -> Json {
    json!({"block_types": {"b": {"nesting_mode": nesting, "min_items": min, "max_items": max, "block": inner}}})
}

/// A block whose only attribute is `b`, which has attributes of its own.
fn nested(nesting: &str, flags: &str, inner: Json) -> Json {
    let mut outer = attribute(Json::Null, flags);
    outer["nested_type"] = json!({"nesting_mode": nesting, "attributes": inner["attributes"]});
    json!({"attributes": {"b": outer}})
}

fn resource(block: &Json) -> Json {
    json!({"resource_schemas": {"r": {"block": block}}})
}

#[track_caller]
fn check(old: Json, new: Json, expected: &[&str]) {
    assert_eq!(compare(&resource(&old), &resource(&new)), expected);
}

#[track_caller]
fn check_config(old: Json, new: Json, expected: &[&str]) {
    assert_eq!(compare(&json!({"provider": {"block": old}}), &json!({"provider": {"block": new}})), expected);
}

#[test]
fn an_attribute_that_is_added_or_removed() {
    check(string("optional"), json!({}), &["!r x: removed"]);
    check(string("computed"), json!({}), &["!r x: removed"]);
    check(string("optional deprecated"), json!({}), &["!r x: removed, after it was deprecated"]);
    check(json!({}), string("optional"), &["r x: added"]);
    check(json!({}), string("required"), &["!r x: added, and required"]);
    check(json!({}), block("list", 1, None, json!({})), &["!r b: added, and required"]);
    check(json!({}), block("list", 0, None, string("required")), &["r b: added"]);
    check(
        block("set", 0, None, json!({})),
        block("set", 0, None, string("required")),
        &["!r b.x: added, and required"],
    );
    check_config(json!({}), string("required"), &["!provider x: added, and required"]);
}

#[test]
fn each_change_of_an_attributes_flags() {
    for (old, new, expected) in [
        ("optional", "required", "!r x: now required"),
        ("optional computed", "required", "!r x: now required"),
        ("computed", "required", "!r x: now required"),
        ("optional", "computed", "!r x: can no longer be given"),
        ("required", "computed", "!r x: can no longer be given"),
        ("optional computed", "computed", "!r x: can no longer be given"),
        ("optional computed", "optional", "!r x: no longer computed if it is not given"),
        ("optional sensitive", "optional", "!r x: no longer sensitive"),
        ("computed sensitive", "computed", "!r x: no longer sensitive"),
        ("optional", "optional write_only", "!r x: now write-only, so it is not in the state"),
        ("optional write_only", "optional", "!r x: no longer write-only, so it is stored"),
        ("required", "optional", "r x: no longer required"),
        ("required", "optional computed", "r x: no longer required"),
        ("computed", "optional computed", "r x: can now be given"),
        ("optional", "optional computed", "r x: now computed if it is not given"),
        ("optional", "optional sensitive", "r x: now sensitive"),
        ("optional", "optional deprecated", "r x: now deprecated"),
    ] {
        check(string(old), string(new), &[expected]);
    }
}

#[test]
fn what_nobody_could_give_may_become_computed() {
    let id = |flags| json!({"attributes": {"id": attribute(json!("string"), flags)}});
    check(id("optional computed"), id("computed"), &["r id: can no longer be given"]);
    check(id("required"), id("computed"), &["!r id: can no longer be given"]);
    let computed = nested("list", "computed", string("computed"));
    check(block("list", 0, None, string("computed")), computed.clone(), &["r b: can no longer be given"]);
    check(block("list", 0, None, string("optional")), computed, &["!r b: can no longer be given"]);
    // Inside an output, nothing is given.
    check(nested("list", "computed", json!({})), nested("list", "computed", string("required")), &["r b.x: added"]);
}

#[test]
fn a_secret_may_move_to_the_attribute_around_it() {
    let inner = nested("single", "optional", string("optional sensitive"));
    let outer = nested("single", "optional sensitive", string("optional"));
    check(inner.clone(), outer, &["r b: now sensitive"]);
    check(inner, nested("single", "optional", string("optional")), &["!r b.x: no longer sensitive"]);
}

#[test]
fn a_new_type_breaks_readers_even_if_old_values_convert() {
    for (old, new, names, converts) in [
        (json!("number"), json!("string"), "number to string", true),
        (json!("string"), json!("number"), "string to number", false),
        (json!("string"), json!("dynamic"), "string to any", true),
        (json!(["list", "string"]), json!(["set", "string"]), "list of string to set of string", true),
        (json!(["map", "string"]), json!(["map", "bool"]), "map of string to map of bool", false),
        (json!("string"), json!(["list", "string"]), "string to list of string", false),
        (json!(["tuple", ["bool"]]), json!(["tuple", ["bool", "bool"]]), "[bool] to [bool, bool]", false),
    ] {
        let (old, new) = (typed(old, "optional"), typed(new, "optional"));
        check(old.clone(), new.clone(), &[&format!("!r x: retyped from {names}")]);
        let sign = if converts { "" } else { "!" };
        check_config(old, new, &[&format!("{sign}provider x: retyped from {names}")]);
    }
    let objects = |members| typed(json!(["list", ["object", members]]), "computed");
    check(objects(json!({"a": "bool"})), objects(json!({"b": "bool"})), &["!r x.a: removed", "r x.b: added"]);
}

#[test]
fn the_nesting_and_the_counts_of_a_block() {
    let with = |nesting, min, max| block(nesting, min, max, string("optional"));
    check(with("list", 0, None), with("list", 1, None), &["!r b: now required"]);
    check(with("list", 1, None), with("list", 2, None), &["!r b: needs at least 2 blocks, and needed 1"]);
    check(with("list", 2, None), with("list", 1, None), &["r b: needs at least 1 blocks, and needed 2"]);
    check(with("list", 0, None), with("list", 0, Some(3)), &["!r b: the most blocks allowed went from unlimited to 3"]);
    check(with("list", 0, Some(1)), with("list", 0, Some(3)), &["r b: the most blocks allowed went from 1 to 3"]);
    check(with("list", 0, None), with("set", 0, None), &["!r b: retyped from list of object to set of object"]);
    // A block is written in the same way, but `b[0].x` has to become `b.x`.
    let retyped = "b: retyped from list of object to object";
    check(with("list", 0, Some(1)), with("single", 0, None), &[&format!("!r {retyped}")]);
    check_config(with("list", 0, Some(1)), with("single", 0, None), &[&format!("provider {retyped}")]);

    let as_attribute = nested("list", "optional", string("optional"));
    check(with("list", 0, None), as_attribute.clone(), &["!r b: was a block, and is now an attribute"]);
    check(as_attribute, with("list", 0, None), &["!r b: was an attribute, and is now a block"]);
}

#[test]
fn each_kind_of_entry_has_its_own_token() {
    let entry = json!({"e": {"block": string("optional")}});
    let all = json!({
        "resource_schemas": entry, "data_source_schemas": entry, "ephemeral_resource_schemas": entry,
        "list_resource_schemas": entry, "action_schemas": entry, "functions": {"f": {"return_type": "string"}},
    });
    let none = json!({"resource_schemas": {}});
    let tokens = ["e", "data.e", "f", "ephemeral.e", "list.e", "action.e"];
    assert_eq!(compare(&all, &none), tokens.map(|token| format!("!{token}: removed")));
    assert_eq!(compare(&none, &all), tokens.map(|token| format!("{token}: added")));
}

#[test]
fn the_version_of_a_state_and_an_identity() {
    let with = |version: u32, identity: Json| json!({"resource_schemas": {"r": {"version": version}}, "resource_identity_schemas": {"r": {"attributes": identity}}});
    let name = json!({"name": {"type": "string", "required_for_import": true}});
    let zone = json!({"zone": {"type": "string", "required_for_import": true}});
    assert_eq!(
        compare(&with(1, json!({})), &with(2, name.clone())),
        ["r: the version of its state goes from 1 to 2, so an upgraded state cannot go back", "r identity: added"]
    );
    assert_eq!(
        compare(&with(2, name), &with(1, zone)),
        [
            "!r: the version of its state goes from 2 to 1, so existing states cannot be read",
            "!r identity.name: removed",
            "!r identity.zone: added, and required"
        ]
    );
}

#[test]
fn a_functions_parameters_go_by_position() {
    let a = json!({"name": "a", "type": "string"});
    let nullable = json!({"name": "b", "type": "string", "is_nullable": true});
    let one = json!({"parameters": [a], "return_type": "string"});
    let variadic = json!({"parameters": [a], "variadic_parameter": nullable, "return_type": "string"});
    for (old, new, expected) in [
        (&one, json!({"parameters": [a, nullable], "return_type": "string"}), "!f: takes 2 arguments, and took 1"),
        (&one, json!({"parameters": [{"name": "z", "type": "string"}], "return_type": "string"}), "f a: renamed to z"),
        (&one, json!({"parameters": [a], "return_type": "bool"}), "!f result: retyped from string to bool"),
        (&one, variadic.clone(), "f: now takes any number of further arguments"),
        (&variadic, one.clone(), "!f: no longer takes any number of further arguments"),
    ] {
        let schema = |function: &Json| json!({"resource_schemas": {}, "functions": {"f": function}});
        assert_eq!(compare(&schema(old), &schema(&new)), [expected]);
    }
}
