use proptest::prelude::*;

use super::{PathStep, PropertyPath};
use crate::props;
use crate::value::{Map, Value};

fn map(json: &str) -> Map {
    Value::from_json(json).unwrap().with_secret_marks().try_into().unwrap()
}

fn path(text: &str) -> PropertyPath {
    text.parse().unwrap()
}

#[test]
fn setting_a_leaf_keeps_its_siblings() {
    let cases = [
        ("{}", "a.b[0].c", r#"{"a":{"b":[{"c":1}]}}"#),
        (r#"{"a":{"x":0}}"#, "a.b", r#"{"a":{"b":1,"x":0}}"#),
        (r#"{"a":[{"x":0}]}"#, "a.b", r#"{"a":[{"b":1,"x":0}]}"#),
        (r#"{"a":[]}"#, "a.b", r#"{"a":[{"b":1}]}"#),
        (r#"{"a":{"x":0}}"#, "a[0].b", r#"{"a":{"b":1,"x":0}}"#),
        (r#"{"a":{"x":0}}"#, "a[1].b", r#"{"a":[{"x":0},{"b":1}]}"#),
        (r#"{"a":[0,0]}"#, "a[2]", r#"{"a":[0,0,1]}"#),
        (r#"{"a":[0,0]}"#, "a.1", r#"{"a":[0,1]}"#),
        (r#"{"a":{"0":0}}"#, "a.0", r#"{"a":{"0":1}}"#),
        ("{}", r#"["a.b"]["c]\"="]"#, r#"{"a.b":{"c]\"=":1}}"#),
        (r#"{"a":{"fn::secret":{"x":0}}}"#, "a.b", r#"{"a":{"fn::secret":{"b":1,"x":0}}}"#),
    ];
    for (before, text, after) in cases {
        let mut inputs = map(before);
        path(text).set(&mut inputs, 1.into()).unwrap();
        assert_eq!(inputs, map(after), "{text} in {before}");
        assert_eq!(path(text).get(&inputs).unwrap().expose(), &Value::from(1), "{text} in {after}");
        assert_eq!(path(text).remove(&mut inputs).unwrap().expose(), &Value::from(1), "{text} in {after}");
        assert_eq!(path(text).get(&inputs), None, "{text} in {inputs}");
    }
}

#[test]
fn a_path_that_does_not_fit_is_refused_with_its_cause() {
    let cases = [
        (r#"{"a":"hunter2"}"#, "a.b", "a is neither a map nor a list"),
        (r#"{"a":[{},{}]}"#, "a.b", "a has 2 items; say which, as in a[0]"),
        (r#"{"a":[0]}"#, "a[99999999999]", "the next item of a is a[1]"),
        (r#"{"a":{"b.c":0}}"#, "a.b.c", r#"which is written a["b.c"]"#),
    ];
    for (before, text, reason) in cases {
        let error = path(text).set(&mut map(before), 1.into()).unwrap_err().to_string();
        assert!(error.ends_with(reason), "{error}");
    }
    for text in ["", "a.", ".a", "a..b", "a[", "a[b]", "a[-1]", "a]", "a[0]b", "[0]", r#"a["b"#, &["a"; 101].join(".")]
    {
        assert!(text.parse::<PropertyPath>().is_err(), "{text}");
    }
}

#[test]
fn what_lies_inside_a_secret_is_secret() {
    let inputs = props! { "whole": Value::secret(props! { "a": 1 }), "blocks": [Value::secret(props! { "a": 1 })] };
    for text in ["whole.a", "whole[0].a", "blocks.a", "blocks[0].a"] {
        assert_eq!(path(text).get(&inputs), Some(Value::secret(1)), "{text}");
    }
}

#[test]
fn a_path_that_does_not_start_with_a_key_sets_nothing() {
    for path in [
        PropertyPath::default(),
        [PathStep::Index(0)].into_iter().collect(),
        [PathStep::Index(1)].into_iter().collect(),
    ] {
        let mut inputs = props! { "a": 1 };
        assert!(path.set(&mut inputs, 2.into()).unwrap_err().to_string().contains("start with a key"));
        assert_eq!(inputs, props! { "a": 1 });
    }
}

#[test]
fn a_wildcard_stands_for_each_key_or_index() {
    let inputs = map(r#"{"a":[{"x":1},{"x":2}],"b":{"k":0}}"#);
    assert_eq!(path("a[*].x").expand_wildcards(&inputs), [path("a[0].x"), path("a[1].x")]);
    assert_eq!(path("*").expand_wildcards(&inputs), [path("a"), path("b")]);
    assert!(path("a[*].x").overlaps(&path("a[1]")) && !path("a[*].x").overlaps(&path("a[1].y")));
}

proptest! {
    #![proptest_config(crate::value::tests::seeded())]

    #[test]
    fn a_printed_path_reads_back_as_itself(
        first in "(?s).{0,4}",
        rest in prop::collection::vec(
            prop_oneof!["[a.\\[\\]\"\\\\ =:*0\u{1b}é]{0,4}".prop_map(PathStep::Key), any::<usize>().prop_map(PathStep::Index)],
            0..5,
        ),
    ) {
        let original: PropertyPath = [PathStep::Key(first)].into_iter().chain(rest).collect();
        prop_assert_eq!(original.to_string().parse::<PropertyPath>().unwrap(), original);
    }
}
