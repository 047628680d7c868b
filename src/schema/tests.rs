use super::*;
use crate::props;

fn problems(schema: &Schema, config: Map) -> Vec<String> {
    let mut problems = Vec::new();
    schema.conform_collecting(&config, &mut problems).unwrap();
    problems.iter().map(Problem::to_string).collect()
}

fn schema() -> Schema {
    let positive = |value: &Value| if value.as_f64() > Some(0.0) { Ok(()) } else { Err("must be positive".into()) };
    let pair = Type::Object(
        [("name".into(), Type::String), ("both".into(), Type::Tuple(vec![Type::Bool, Type::Number]))].into(),
    );
    Schema::new()
        .attribute("lines", Attribute::new(Type::String.list()).promote())
        .attribute("script", Attribute::string())
        .exactly_one_of(&["lines", "script"])
        .attribute("port", Attribute::number().default(22).validate(positive))
        .attribute("socket", Attribute::string().conflicts_with("port"))
        .attribute("token", Attribute::string().required().sensitive())
        .attribute("pairs", Attribute::new(pair.set()))
        .validate(|config| {
            if config["token"] == config["script"] && config["token"].as_str().is_some() {
                return vec![Problem { path: "token".into(), reason: "is the script".into() }];
            }
            Vec::new()
        })
}

#[test]
fn a_configuration_is_converted_completed_and_marked() {
    let pair = props! { "both": ["true", "9007199254740993"] };
    let conformed = schema()
        .conform(&props! { "lines": Value::secret(5), "token": true, "socket": "s", "pairs": [pair.clone(), pair] })
        .unwrap();
    let pairs = [props! { "name": Value::Null, "both": [Value::from(true), 9_007_199_254_740_993u64.into()] }];
    let expected = props! {
        "lines": [Value::secret("5")], "script": Value::Null, "port": 22, "socket": "s", "token": Value::secret("true"), "pairs": pairs,
    };
    assert_eq!(conformed, expected);
    schema().self_check().unwrap();
}

#[test]
fn every_problem_is_reported_once_with_its_path() {
    let config = props! {
        "lines": [Value::from("a"), Map::new().into()], "script": "s", "port": "-1", "socket": "s", "tokn": 1, "zebra": 1,
        "pairs": [props! { "nam": 1, "both": ["yes", "x"] }, props! { "both": [true] }],
    };
    let expected = [
        "tokn: is not expected here; did you mean \"token\"?",
        "zebra: is not expected here",
        "lines[1]: must be a string",
        "pairs[0].nam: is not expected here; did you mean \"name\"?",
        "pairs[0].both[0]: must be true or false",
        "pairs[0].both[1]: must be a number",
        "pairs[1].both: must be a list of 2 items",
        "port: must be positive",
        "token: is required",
        "script: conflicts with lines",
        "socket: conflicts with port",
    ];
    assert_eq!(problems(&schema(), config), expected);
    assert_eq!(
        problems(&schema(), props! { "token": "t", "port": "x" }),
        ["port: must be a number", "one of lines, script is required"]
    );
    assert_eq!(problems(&schema(), props! { "token": Value::secret("t"), "script": "t" }), ["token: is the script"]);
}

#[test]
fn unknowns_are_accepted_anywhere() {
    let everything = ["lines", "script", "port", "socket", "token", "pairs"].map(|name| (name.into(), Value::Unknown));
    assert_eq!(problems(&schema(), everything.into()), [""; 0]);
    let inside = props! { "lines": [Value::Unknown], "script": Value::Unknown, "token": "t", "pairs": [Value::Unknown, Value::Unknown] };
    assert_eq!(schema().conform(&inside).unwrap()["pairs"], inside["pairs"]);
}

#[test]
fn a_schema_that_makes_no_sense_is_refused() {
    let text = Attribute::string;
    let one = |attribute| Schema::new().attribute("a", attribute);
    let cases = [
        (Schema::new().attribute("Not-plain", text()), "is not a name"),
        (one(text()).attribute("a", text()), "a: is defined twice"),
        (one(text().required().default("x")), "never be used"),
        (one(Attribute::number().default("x")), "default that it would refuse"),
        (one(text().default("x").validate(|_| Err("no".into()))), "default that it would refuse"),
        (one(text().promote()), "is promoted"),
        (one(Attribute::new(Type::String.map().list()).promote()), "is promoted"),
        (one(text().conflicts_with("a")), "with itself"),
        (one(text().conflicts_with("b")), "does not exist"),
        (one(text().conflicts_with("b")).attribute("b", text().required()), "which is required"),
        (one(text().required().conflicts_with("b")).attribute("b", text()), "could never be given"),
        (one(text()).exactly_one_of(&["a"]), "two attributes"),
        (one(text()).exactly_one_of(&["a", "b"]), "b: is one of a choice, but does not exist"),
    ];
    for (schema, reason) in cases {
        let error = schema.self_check().unwrap_err().to_string();
        assert!(error.contains(reason), "{error}");
    }
}

#[test]
fn omitted_blocks_are_filled_in_as_terraform_does() {
    let inner = Schema::new().attribute("k", Attribute::string().sensitive());
    let nestings = [
        ("single", Nesting::Single),
        ("group", Nesting::Group),
        ("list", Nesting::List),
        ("set", Nesting::Set),
        ("map", Nesting::Map),
    ];
    let mut schema = Schema::new();
    for (name, nesting) in nestings {
        schema = schema.block(name, Attribute::nested_block(nesting, inner.clone(), 0..=1));
    }
    let none = Vec::<Value>::new();
    let omitted = props! { "single": Value::Null, "group": props! { "k": Value::Null }, "list": none.clone(), "set": none, "map": props! {} };
    assert_eq!(schema.conform(&props! {}).unwrap(), omitted);
    assert_eq!(
        schema.conform(&props! { "list": props! { "k": 1 } }).unwrap()["list"],
        [props! { "k": Value::secret("1") }].into()
    );

    let wrong = props! { "single": 1, "set": [props! {}, props! { "j": 1 }], "map": [1] };
    let expected = [
        "map: must be a map",
        "set[1].j: is not expected here; did you mean \"k\"?",
        "set: may be given at most 1 times",
        "single: must be a map",
    ];
    assert_eq!(problems(&schema, wrong), expected);
}

fn with_list_of_blocks() -> Schema {
    let block = Attribute::nested_block(Nesting::List, Schema::new(), 0..=9);
    Schema::new().attribute("a", Attribute::number()).block("b", block).attribute("c", Attribute::number())
}

#[test]
fn problems_come_in_the_order_of_their_names_whether_they_are_about_blocks_or_attributes() {
    let config = props! { "a": "x", "b": "x", "c": "x" };
    let expected = ["a: must be a number", "b: must be a list", "c: must be a number"];
    assert_eq!(problems(&with_list_of_blocks(), config), expected);
}

#[test]
fn a_secret_that_is_null_or_unknown_keeps_its_mark() {
    let config = props! { "a": Value::secret(Value::Null), "b": Value::secret(Value::Unknown), "c": 1 };
    assert_eq!(with_list_of_blocks().conform(&config).unwrap(), config);
}
