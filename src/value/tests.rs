use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::resource::Urn;

pub(crate) fn seeded() -> ProptestConfig {
    ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() }
}

/// Generates one to four random edits to some bytes. Each changes, inserts or removes a byte, repeats a stretch, or
/// cuts off the end.
pub(crate) fn damage() -> impl Strategy<Value = Damage> {
    let byte = prop_oneof![any::<u8>(), prop::sample::select(&b"\0\x01\x7f\x80\xc6\xdd\xdf\xff|:\r\x1b["[..])];
    prop::collection::vec((0..9u8, any::<prop::sample::Index>(), byte), 1..5).prop_map(Damage)
}

/// A list of edits. Each has a number that chooses its kind, a position, and a byte to use.
#[derive(Debug)]
pub(crate) struct Damage(Vec<(u8, prop::sample::Index, u8)>);

impl Damage {
    pub(crate) fn to(&self, mut bytes: Vec<u8>) -> Vec<u8> {
        for (kind, at, byte) in &self.0 {
            let at = at.index(bytes.len() + 1);
            let rest = bytes.split_off(at);
            let kept = rest.get(1..).unwrap_or_default();
            bytes.extend(match kind {
                0..4 => [&[*byte], kept].concat(),
                4 | 5 => [&[*byte], &rest[..]].concat(),
                6 => kept.into(),
                7 => [&rest[..rest.len().min(usize::from(*byte))], &rest].concat(),
                _ => Vec::new(),
            });
        }
        bytes
    }
}

/// Values of every kind, with numbers from `numbers`.
pub(crate) fn values(numbers: BoxedStrategy<Number>) -> impl Strategy<Value = Value> {
    let (text, filled) = (|| "(?s).{0,8}", || ".{1,8}");
    let urn = move || filled().prop_map(|name| Urn::from("a:b:C").with_name(&name));
    let sources = prop_oneof![
        text().prop_map(AssetSource::Text),
        filled().prop_map(AssetSource::Path),
        filled().prop_map(AssetSource::Uri)
    ];
    let asset = (prop::option::of(sources), prop::option::of(filled()))
        .prop_map(|(source, hash)| Value::from(Asset { source, hash }))
        .boxed();
    let members = prop::collection::btree_map(text(), asset.clone(), 0..3)
        .prop_map(Map::from_iter)
        .prop_map(ArchiveSource::Assets);
    let sources = prop_oneof![members, filled().prop_map(ArchiveSource::Path), filled().prop_map(ArchiveSource::Uri)];
    let id =
        prop_oneof![Just(ReferenceId::Component), Just(ReferenceId::Unknown), filled().prop_map(ReferenceId::Known)];
    let leaf = prop_oneof![
        Just(Value::Null),
        Just(Value::Unknown),
        any::<bool>().prop_map(Value::from),
        numbers.prop_map(Value::from),
        text().prop_map(Value::from),
        asset,
        (prop::option::of(sources), prop::option::of(filled()))
            .prop_map(|(source, hash)| Archive { source, hash }.into()),
        (urn(), id, prop::option::of(filled())).prop_map(|(urn, id, package_version)| Reference {
            urn,
            id,
            package_version
        }
        .into()),
    ];
    leaf.prop_recursive(5, 48, 5, move |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..5).prop_map(Value::from),
            prop::collection::btree_map(text(), inner.clone(), 0..5).prop_map(Map::from_iter).prop_map(Value::from),
            inner.clone().prop_map(Value::secret),
            (inner, prop::collection::vec(urn(), 0..3)).prop_map(|(value, dependencies)| Output {
                value,
                dependencies
            }
            .into()),
        ]
    })
}

pub(crate) fn floats() -> BoxedStrategy<Number> {
    prop::num::f64::ANY.prop_map(Number::from).boxed()
}

fn decimals() -> impl Strategy<Value = Number> {
    "-?[0-9]{1,30}(\\.[0-9]{1,30})?(e-?[0-9]{1,2})?".prop_map(|text| text.parse().unwrap())
}

fn numbers() -> BoxedStrategy<Number> {
    prop_oneof![floats(), decimals(), any::<i64>().prop_map(Number::from), any::<u64>().prop_map(Number::from)].boxed()
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn values_survive_serde(value in values(numbers())) {
        let text = serde_json::to_string(&value).unwrap();
        prop_assert_eq!(&serde_json::from_str::<Value>(&text).unwrap(), &value);
        prop_assert_eq!(&Value::from_json(&text).unwrap(), &value);
        prop_assert_eq!(&Value::from_serde(&value).unwrap(), &value);
        prop_assert_eq!(&value.to_serde::<Value>().unwrap(), &value);
    }

    #[test]
    fn shown_values_are_json_with_no_control_characters(value in values(numbers())) {
        let (line, indented) = (value.json().to_string(), format!("{:#}", value.json()));
        prop_assert!(!line.contains(char::is_control));
        prop_assert_eq!(Value::from_json(&line).unwrap(), Value::from_json(&indented).unwrap());
    }

    #[test]
    fn a_secret_never_shows(around in values(numbers())) {
        let secret = Value::secret([Value::from("hunter2"), around.clone()]);
        let value = Value::from(props! { "a": around, "b": Output { value: secret.clone(), dependencies: vec![] }, "c": secret });
        let shown = format!("{value} {value:?} {value:#?} {} {:?}", value.json(), value.json());
        prop_assert!(!shown.contains("hunter2"));
        prop_assert!(value.json().show_secrets(true).to_string().contains("hunter2"));
    }

    #[test]
    fn numbers_survive_text(number in numbers(), text in "\"|\\\\|-|1|\\\\\"") {
        if number.as_f64().is_none_or(f64::is_finite) {
            let value = Value::from([Value::from(text), number.into()]);
            prop_assert_eq!(Value::from_json(&value.to_string()).unwrap(), value);
        }
    }

    #[test]
    fn integers_are_exact(signed: i64, unsigned: u64, shift in 0..64u32) {
        prop_assert_eq!(Number::from(signed >> shift).as_i64(), Some(signed >> shift));
        prop_assert_eq!(Number::from(unsigned << shift).as_u64(), Some(unsigned << shift));
        prop_assert_eq!(Number::from(signed).to_string(), signed.to_string());
    }
}

#[test]
fn numbers_show_plainly_and_know_whether_a_float_holds_them() {
    let cases = [
        ("1.0", "1", true),
        ("-0", "0", true),
        ("0.1", "0.1", true),
        ("1e21", "1000000000000000000000", true),
        ("1.5e300", "1.5e300", true),
        ("25e-9", "2.5e-8", true),
        ("1152921504606846976", "1152921504606846976", true),
        ("1152921504606847000", "1152921504606847000", false),
        ("0.10000000000000000001", "0.10000000000000000001", false),
        ("1e999999999", "1e999999999", false),
    ];
    for (text, shown, float) in cases {
        let number: Number = text.parse().unwrap();
        assert_eq!((number.to_string().as_str(), number.as_f64().is_some()), (shown, float));
    }
    assert!(
        ["", "-", ".", "1e", "0x1", "NaN", "1 ", "1e99999999999"].iter().all(|text| text.parse::<Number>().is_err())
    );
}

#[test]
fn serde_types_convert_both_ways_and_no_error_quotes_a_secret() {
    #[derive(Debug, PartialEq, serde::Serialize, serde::Deserialize)]
    enum Shape {
        Dot,
        Line(u128),
        Box { sides: (u8, f32), label: Option<String>, kept: Value },
    }
    let boxed = Shape::Box { sides: (1, 0.5), label: None, kept: Value::secret("x") };
    let shapes = vec![Shape::Dot, Shape::Line(u128::MAX), boxed];
    let value = Value::from_serde(&shapes).unwrap();
    assert_eq!(
        value.to_string(),
        format!(r#"["Dot",{{"Line":{}}},{{"Box":{{"kept":"[secret]","label":null,"sides":[1,0.5]}}}}]"#, u128::MAX)
    );
    assert_eq!(value.to_serde::<Vec<Shape>>().unwrap(), shapes);

    assert_eq!(Value::secret("hunter2").to_serde::<Option<String>>().unwrap().as_deref(), Some("hunter2"));
    assert!(
        !Value::from([Value::secret(["hunter2"])])
            .to_serde::<Vec<Vec<u8>>>()
            .unwrap_err()
            .to_string()
            .contains("hunter2")
    );
    assert!(Value::Unknown.to_serde::<String>().is_err());
}

#[test]
fn a_value_inside_a_secret_stays_secret_through_serde() {
    let inner: Map = Value::secret(props! { "password": "hunter2", "list": [1] }).to_serde().unwrap();
    assert_eq!(inner, props! { "password": Value::secret("hunter2"), "list": Value::secret([1]) });
}

#[test]
fn a_conversion_error_names_the_field_but_nothing_inside_a_secret() {
    type Wanted = std::collections::BTreeMap<String, Vec<std::collections::BTreeMap<String, u8>>>;
    let reason = |disk: Value| crate::props! { "disks": [disk] }.to_serde::<Wanted>().unwrap_err().to_string();
    let disk = Value::from(crate::props! { "hunter2": "large" });
    assert!(reason(disk.clone()).starts_with("disks[0].hunter2: invalid type"));
    assert_eq!(reason(Value::secret(disk)), "disks[0]: a secret is not of the type that is expected of it");
}
