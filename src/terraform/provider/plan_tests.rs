//! Tests of the planning rules that no real provider at hand exercises.

use super::consistency::check_plan_matches_config;
use super::diff::diff;
use super::propose::proposed_new_state;
use crate::props;
use crate::rpc::pb::tfplugin6::attribute_path::{Step, step::Selector};
use crate::rpc::pb::tfplugin6::{AttributePath, DynamicValue};
use crate::schema::{Attribute, Nesting, Schema};
use crate::terraform::wire::dynamic_value::decode_value;
use crate::value::{Type, Value};

/// A schema whose only field is named `it`.
fn schema_of(field: Attribute) -> Schema {
    Schema::new().attribute("it", field)
}

fn computed(mut field: Attribute) -> Attribute {
    field.computed = true;
    field
}

/// A nested attribute whose members have an optional field, `given`, and a computed one, `made`.
fn nested(nesting: Nesting) -> Attribute {
    let member = Schema::new().attribute("given", Attribute::string()).attribute("made", computed(Attribute::string()));
    Attribute::nested_attribute(nesting, member)
}

fn member(given: Option<&str>, made: Option<&str>) -> Value {
    props! { "given": given, "made": made }.into()
}

/// A state or configuration whose field `it` has this value.
fn whole(value: impl Into<Value>) -> Value {
    props! { "it": value.into() }.into()
}

#[test]
fn a_nested_attribute_that_is_left_out_is_kept_only_if_the_provider_could_have_made_it() {
    let schema = schema_of(computed(nested(Nesting::Single)));
    let made = whole(member(None, Some("m")));
    assert_eq!(proposed_new_state(&schema, &made, &whole(Value::Null)), made);
    assert_eq!(
        proposed_new_state(&schema, &whole(member(Some("g"), Some("m"))), &whole(Value::Null)),
        whole(Value::Null)
    );
}

#[test]
fn each_prior_member_of_a_set_is_used_once() {
    let schema = schema_of(nested(Nesting::Set));
    let prior = whole([member(Some("a"), Some("1")), member(Some("a"), Some("2")), member(Some("b"), Some("3"))]);
    let config = whole([
        member(Some("a"), Some("2")),
        member(Some("a"), None),
        member(Some("a"), None),
        member(Some("c"), None),
    ]);
    let proposed =
        [member(Some("a"), Some("2")), member(Some("a"), Some("1")), member(Some("a"), None), member(Some("c"), None)];
    assert_eq!(proposed_new_state(&schema, &prior, &config), whole(proposed));
}

#[test]
fn the_members_of_a_set_are_paired_through_the_blocks_that_they_hold() {
    for nesting in [Nesting::Single, Nesting::List, Nesting::Map] {
        let schema = schema_of(Attribute::nested_attribute(Nesting::Set, schema_of(nested(nesting))));
        let outer = |given, made| match nesting {
            Nesting::List => whole([member(Some(given), made)]),
            Nesting::Map => whole(props! { "key": member(Some(given), made) }),
            _ => whole(member(Some(given), made)),
        };
        let prior = whole([outer("a", Some("1")), outer("b", Some("2")), outer("b", Some("3"))]);
        let config = whole([outer("b", Some("3")), outer("b", None), outer("c", None)]);
        let proposed = whole([outer("b", Some("3")), outer("b", Some("2")), outer("c", None)]);
        assert_eq!(proposed_new_state(&schema, &prior, &config), proposed);
    }
}

#[test]
fn a_plan_may_fill_in_what_is_computed_and_keep_what_was_there_and_nothing_else() {
    let schema = schema_of(nested(Nesting::List));
    let prior = whole([member(Some("old"), None)]);
    let config = whole([member(Some("new"), None)]);
    let mismatches = |planned: Value| check_plan_matches_config(&schema, &prior, &config, &planned);
    assert!(mismatches(whole([member(Some("new"), Some("m"))])).is_empty());
    assert!(mismatches(whole([member(Some("old"), Some("m"))])).is_empty());
    assert_eq!(mismatches(whole([member(Some("other"), None)])), ["it[0].given"]);
    assert_eq!(mismatches(whole(Value::Null)), ["it"]);
}

#[test]
fn a_write_only_path_replaces_though_it_is_null_on_both_sides() {
    let step = Step { selector: Some(Selector::AttributeName("it".into())), ..Default::default() };
    let paths = [AttributePath { steps: vec![step], ..Default::default() }];
    let null = whole(Value::Null);
    let replaces = |write_only| {
        let mut field = Attribute::string();
        field.write_only = write_only;
        diff(&schema_of(field), &null, &whole("x"), &null, &paths).needs_replacement()
    };
    assert!(replaces(true));
    assert!(!replaces(false));
}

#[test]
fn an_answer_in_json_is_read_by_its_type() {
    let read = |json: &str| {
        let wire = DynamicValue { json: json.into(), ..Default::default() };
        decode_value(&wire, &Type::Object([("it".into(), Type::Number)].into())).map(|(value, _)| value)
    };
    assert_eq!(read(r#"{"it": 9007199254740993}"#).unwrap(), whole(9_007_199_254_740_993_u64));
    assert!(read(r#"{"other": 1}"#).is_err());
    assert!(read("{").is_err());
}
