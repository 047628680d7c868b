//! `Secret` and `MaybeUnknown` in the serde types of a caller.

use std::collections::BTreeMap;
use std::fmt::Debug;

use provhost::dynamic::{self, Dynamic, Registry};
use provhost::provider::CheckRequest;
use provhost::{Config, Context, Host, Map, MaybeUnknown, PluginSpec, Secret, Server, Value, props};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::support::*;

#[derive(Debug, Deserialize, PartialEq, Serialize)]
struct Field<T> {
    it: T,
}

#[derive(Debug, Deserialize, PartialEq, Serialize)]
struct Flat<T> {
    name: String,
    #[serde(flatten)]
    rest: T,
}

#[derive(Debug, Deserialize, PartialEq, Serialize)]
#[serde(untagged)]
enum Untagged<T> {
    Other { other: u8 },
    It { it: T },
}

#[derive(Debug, Deserialize, PartialEq, Serialize)]
#[serde(tag = "kind")]
enum Tagged<T> {
    It { it: T },
}

#[derive(Debug, Deserialize, PartialEq, Serialize)]
enum External<T> {
    It { it: T },
}

/// Reads `given` as a `T` in each way that serde has to reach a field, and requires that `written` comes back.
#[track_caller]
fn check<T: Debug + DeserializeOwned + Serialize>(given: impl Into<Value>, written: impl Into<Value>) {
    #[track_caller]
    fn through<Whole: Debug + DeserializeOwned + Serialize>(maps: [Map; 2]) {
        let typed: Whole = maps[0].to_serde().unwrap();
        assert_lacks(format!("{typed:?} {typed:#?}"), "hunter2");
        assert_eq!(Map::from_serde(&typed).unwrap(), maps[1]);
    }
    let values = [given.into(), written.into()];
    through::<Field<T>>(values.clone().map(|it| props! { "it": it }));
    through::<Untagged<T>>(values.clone().map(|it| props! { "it": it }));
    through::<Tagged<T>>(values.clone().map(|it| props! { "kind": "It", "it": it }));
    through::<Flat<Field<T>>>(values.clone().map(|it| props! { "name": "n", "it": it }));
    through::<Flat<Untagged<T>>>(values.clone().map(|it| props! { "name": "n", "it": it }));
    through::<Flat<BTreeMap<String, T>>>(values.clone().map(|it| props! { "name": "n", "it": it }));
    through::<Flat<External<T>>>(values.map(|it| props! { "name": "n", "It": props! { "it": it } }));
}

#[track_caller]
fn survives<T: Debug + DeserializeOwned + Serialize>(value: impl Into<Value>) {
    let value = value.into();
    check::<T>(&value, &value);
}

#[test]
fn a_secret_keeps_its_mark_wherever_its_field_is() {
    let secret = Value::secret("hunter2");
    survives::<Secret<String>>(&secret);
    survives::<Secret<u64>>(Value::secret(u64::MAX));
    survives::<Option<Secret<String>>>(&secret);
    survives::<Option<Secret<String>>>(Value::Null);
    survives::<Secret<Option<String>>>(Value::secret(Value::Null));
    survives::<Vec<Secret<String>>>([&secret]);
    survives::<Secret<Secret<String>>>(&secret);
    survives::<Secret<Flat<Field<String>>>>(Value::secret(props! { "name": "n", "it": "hunter2" }));
    check::<Secret<String>>("hunter2", &secret);
    check::<Option<Secret<String>>>(Value::secret(Value::Null), Value::Null);
    check::<Secret<Untagged<String>>>(props! { "it": &secret }, Value::secret(props! { "it": "hunter2" }));
}

#[test]
fn a_secret_can_itself_be_flattened() {
    let typed: Flat<Secret<Field<String>>> = props! { "name": "n", "it": "hunter2" }.to_serde().unwrap();
    assert_eq!(Map::from_serde(&typed).unwrap(), props! { "name": "n", "it": Value::secret("hunter2") });
    let unfit = Map::from_serde(&Flat { name: "n".into(), rest: Secret::new("hunter2") });
    assert_eq!(unfit.unwrap_err().to_string(), "a secret that is flattened has to be a struct or a map");
}

#[test]
fn an_unknown_is_read_wherever_its_field_is() {
    let secret_unknown = Value::secret(Value::Unknown);
    survives::<MaybeUnknown<String>>(Value::Unknown);
    survives::<MaybeUnknown<String>>("known");
    survives::<Option<MaybeUnknown<u16>>>(Value::Unknown);
    survives::<Vec<MaybeUnknown<u16>>>([Value::Unknown, 1.into()]);
    survives::<MaybeUnknown<Secret<String>>>(Value::secret("hunter2"));
    survives::<Secret<MaybeUnknown<String>>>(Value::secret("hunter2"));
    survives::<Secret<MaybeUnknown<String>>>(&secret_unknown);
    survives::<Value>([Value::Unknown, secret_unknown.clone()]);
    check::<MaybeUnknown<Secret<String>>>(&secret_unknown, Value::Unknown);
    check::<MaybeUnknown<Vec<u16>>>([Value::Unknown, 1.into()], Value::Unknown);
}

#[test]
fn an_unknown_never_passes_for_text() {
    let preview = props! { "name": "n", "it": Value::Unknown };
    assert_eq!(
        preview.to_serde::<Field<String>>().unwrap_err().to_string(),
        "it: a value is unknown where it is needed"
    );
    assert!(preview.to_serde::<Flat<Field<String>>>().is_err());
    assert!(preview.to_serde::<Flat<Field<Secret<String>>>>().is_err());
    assert!(preview.to_serde::<Untagged<String>>().is_err());
}

#[test]
fn no_conversion_error_quotes_a_secret() {
    for value in [Value::secret("hunter2"), "hunter2".into(), props! { "hunter2": 1 }.into()] {
        let map = props! { "name": "n", "it": value };
        let wrong_type = "a secret is not of the type that is expected of it";
        assert_eq!(map.to_serde::<Field<Secret<u8>>>().unwrap_err().to_string(), format!("it: {wrong_type}"));
        assert_eq!(map.to_serde::<Flat<Field<Secret<External<u8>>>>>().unwrap_err().to_string(), wrong_type);
        assert_eq!(map.to_serde::<Flat<Field<MaybeUnknown<Secret<u8>>>>>().unwrap_err().to_string(), wrong_type);
    }
    let from_json = serde_json::from_str::<Field<Secret<u8>>>(r#"{"it":"hunter2"}"#);
    assert_lacks(from_json.unwrap_err(), "hunter2");
}

#[test]
fn another_format_can_read_a_secret_and_write_none() {
    let typed: Field<Secret<String>> = serde_json::from_str(r#"{"it":"hunter2"}"#).unwrap();
    assert_eq!((typed.it.expose().as_str(), typed.it.to_string().as_str()), ("hunter2", "[secret]"));
    assert_has(serde_json::to_string(&typed).unwrap_err(), &["a Secret", "to_json_text"]);
    assert!(serde_json::to_value(Flat { name: "n".into(), rest: External::It { it: &typed } }).is_err());
    assert!(serde_json::to_string(&MaybeUnknown::<u8>::Unknown).is_err());
    assert_eq!(serde_json::to_string(&MaybeUnknown::Known(1)).unwrap(), "1");
}

#[test]
fn json_text_is_as_secret_and_as_known_as_its_parts() {
    let text = |it: Value| props! { "it": it }.to_json_text();
    assert_eq!(text("a\"b".into()), r#"{"it":"a\"b"}"#.into());
    assert_eq!(text([Secret::new("a\nb")].into()), Value::secret(r#"{"it":["a\nb"]}"#));
    assert_eq!(text(Value::Unknown), Value::Unknown);
    assert_eq!(text([Value::Unknown, Value::secret(1)].into()), Value::secret(Value::Unknown));
    assert_eq!(Value::secret("a").to_json_text(), Value::secret(r#""a""#));
}

/// Makes a token out of its own pepper and a resource's salt, so that the token is a copy of neither.
#[derive(Deserialize, Serialize)]
struct Mint {
    pepper: Secret<u32>,
}

impl Dynamic for Mint {
    type Inputs = Flat<Field<Secret<MaybeUnknown<u32>>>>;
    type Outputs = Secret<Field<u32>>;

    fn check(&self, _: &Context, _: Option<Self::Inputs>, news: Self::Inputs) -> dynamic::Result<Self::Inputs> {
        Ok(Flat { name: news.name.to_uppercase(), ..news })
    }

    fn create(&self, _: &Context, inputs: Self::Inputs) -> dynamic::Result<(String, Self::Outputs)> {
        let salt = inputs.rest.it.into_exposed().into_known().ok_or("the salt is unknown")?;
        Ok((inputs.name, Secret::new(Field { it: salt + self.pepper.expose() })))
    }
}

#[test]
fn a_dynamic_provider_takes_and_gives_both_in_process_and_served() {
    let registry = Registry::new().register::<Mint>("mint");
    let server = Server::start(registry.provider(), None).unwrap();
    let host = Host::builder().dynamic("pulumi-rust", &registry).build().unwrap();
    let run = host.begin().unwrap();
    let inputs = |salt| {
        let inputs = Flat { name: "n".into(), rest: Field { it: Secret::new(salt) } };
        registry.inputs(&Mint { pepper: Secret::new(1000) }, &inputs).unwrap()
    };
    let providers = [
        host.provider(&run, "pulumi-rust", Config::default()).unwrap(),
        host.provider(&run, PluginSpec::attached("served", server.port()), Config::default()).unwrap(),
    ];
    for provider in providers {
        let token = "pulumi-rust:dynamic:Resource";
        let checked = provider.protocol(&run).check(&CheckRequest::new(token, inputs(MaybeUnknown::Unknown))).unwrap();
        assert_eq!([&checked["name"], &checked["it"]], [&"N".into(), &Value::secret(Value::Unknown)]);
        let made = provider.create(&run, token, inputs(234.into())).unwrap();
        assert_eq!(made.outputs["it"], Value::secret(1234));
    }
}
