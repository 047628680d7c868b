//! The rules that no real provider at hand exercises.

use super::*;
use crate::props;
use crate::terraform::provider::state;
use crate::value::Type;

fn object<const N: usize>(fields: [(&str, Field); N]) -> Object {
    Object(fields.into_iter().map(|(name, field)| (name.into(), field)).collect())
}

fn computed(field: Field) -> Field {
    Field { computed: true, ..field }
}

fn text() -> Field {
    Field::optional(Type::String)
}

fn nested(nesting: Nesting) -> Field {
    Field {
        nested: Some((nesting, object([("given", text()), ("made", computed(text()))]))),
        ..Field::optional(Type::Dynamic)
    }
}

fn member(given: Option<&str>, made: Option<&str>) -> Value {
    props! { "given": given, "made": made }.into()
}

fn whole(value: impl Into<Value>) -> Value {
    props! { "it": value.into() }.into()
}

#[test]
fn a_nested_attribute_that_is_left_out_is_kept_only_if_the_provider_could_have_made_it() {
    let schema = object([("it", computed(nested(Nesting::Single)))]);
    let made = whole(member(None, Some("m")));
    assert_eq!(schema.propose(&made, &whole(Value::Null)), made);
    assert_eq!(schema.propose(&whole(member(Some("g"), Some("m"))), &whole(Value::Null)), whole(Value::Null));
}

#[test]
fn each_prior_member_of_a_set_is_used_once() {
    let schema = object([("it", nested(Nesting::Set))]);
    let prior = whole([member(Some("a"), Some("1")), member(Some("a"), Some("2")), member(Some("b"), Some("3"))]);
    let config = whole([
        member(Some("a"), Some("2")),
        member(Some("a"), None),
        member(Some("a"), None),
        member(Some("c"), None),
    ]);
    let proposed =
        [member(Some("a"), Some("2")), member(Some("a"), Some("1")), member(Some("a"), None), member(Some("c"), None)];
    assert_eq!(schema.propose(&prior, &config), whole(proposed));
}

#[test]
fn a_plan_may_fill_in_what_is_computed_and_keep_what_was_there_and_nothing_else() {
    let (schema, config) = (object([("it", nested(Nesting::List))]), whole([member(Some("new"), None)]));
    let faults = |planned: Value| {
        let mut found = Vec::new();
        schema.check_plan_matches_config(
            &whole([member(Some("old"), None)]),
            &config,
            &planned,
            &Path::ROOT,
            &mut found,
        );
        found
    };
    assert!(
        faults(whole([member(Some("new"), Some("m"))])).is_empty()
            && faults(whole([member(Some("old"), Some("m"))])).is_empty()
    );
    assert_eq!([faults(whole([member(Some("other"), None)])), faults(whole(Value::Null))], [["it[0].given"], ["it"]]);
}

#[test]
fn a_write_only_path_replaces_though_it_is_null_on_both_sides() {
    let step = crate::rpc::pb::tfplugin5::attribute_path::Step {
        selector: Some(Selector::AttributeName("it".into())),
        ..Default::default()
    };
    let (paths, null) = ([AttributePath { steps: vec![step], ..Default::default() }], whole(Value::Null));
    let replaces = |write_only| {
        object([("it", Field { write_only, ..text() })]).diff(&null, &whole("x"), &null, &paths).needs_replacement()
    };
    assert!(replaces(true) && !replaces(false));
}

#[test]
fn an_answer_in_json_is_read_by_its_type() {
    let read = |json: &str| {
        let wire = crate::rpc::pb::tfplugin5::DynamicValue { json: json.into(), ..Default::default() };
        state::decode(&wire, &Type::Object([("it".into(), Type::Number)].into())).map(|(value, _)| value)
    };
    assert_eq!(read(r#"{"it": 9007199254740993}"#).unwrap(), whole(9_007_199_254_740_993_u64));
    assert!(read(r#"{"other": 1}"#).is_err() && read("{").is_err());
}
