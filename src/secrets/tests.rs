use std::io::Write;
use std::sync::Arc;

use base64::Engine;
use base64::prelude::{BASE64_STANDARD as BASE64, BASE64_URL_SAFE_NO_PAD};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use proptest::prelude::*;

use super::*;
use crate::props;
use crate::value::tests::seeded;
use crate::value::{Map, Value};

fn knowing(secrets: &[&str]) -> SecretScope {
    let scope = SecretScope::of_served_call(Arc::default());
    for secret in secrets {
        scope.learning[0].add_text(secret);
    }
    scope
}

fn json(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

fn gzip(text: &str) -> Vec<u8> {
    let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::best());
    packer.write_all(text.as_bytes()).unwrap();
    packer.finish().unwrap()
}

const ENCODERS: [fn(&str) -> String; 10] = [
    json,
    |text| text.encode_utf16().map(|unit| format!("\\u{unit:04x}")).collect(),
    |text| utf8_percent_encode(text, NON_ALPHANUMERIC).to_string(),
    |text| format!("'{}'", text.replace('\'', r"'\''")),
    |text| format!("'{}'", text.replace('\'', r#"'"'"'"#)),
    |text| quick_xml::escape::escape(text).into(),
    |text| BASE64.encode(text),
    |text| BASE64_URL_SAFE_NO_PAD.encode(text),
    |text| text.bytes().map(|byte| format!("{byte:02X}")).collect(),
    |text| BASE64.encode(gzip(text)),
];

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn masking_hides_exactly_the_secrets(secrets in prop::collection::vec("[.,]{3,6}", 1..5), text in "[.,;]{0,40}") {
        let scope = knowing(&Vec::from_iter(secrets.iter().map(String::as_str)));
        let covered = |at: usize| secrets.iter().any(|secret| (0..=at).any(|from| at < from + secret.len() && text[from..].starts_with(secret)));
        let expected: String = text.char_indices().filter(|(at, _)| !covered(*at)).map(|(_, char)| char).collect();
        prop_assert_eq!(scope.mask(&text).replace("[secret]", ""), expected);
    }

    #[test]
    fn long_secrets_that_share_their_pieces_are_each_hidden_whole(secrets in prop::collection::vec("[.]{10,40}[.,]{0,40}", 1..5)) {
        let scope = knowing(&Vec::from_iter(secrets.iter().map(String::as_str)));
        prop_assert_eq!(scope.scrub(&secrets.join(" ")), vec!["[secret]"; secrets.len()].join(" "));
    }

    #[test]
    fn a_secret_is_found_in_any_two_encodings_at_any_offset(
        secret in r#"[a-z]{2}[a-zA-Z0-9 "'<&/+é😀]{6,40}[a-z]{2}"#,
        before in "[a-z]{0,4}",
        encoders in prop::collection::vec(0..ENCODERS.len(), 1..=2),
    ) {
        let encoded = encoders.iter().fold(secret.clone(), |text, encoder| ENCODERS[*encoder](&format!("{before}:{text}.")));
        let scope = knowing(&[&secret]);
        prop_assert!(scope.is_in(&format!("key={encoded} end")), "{encoded}");
        let masked = scope.mask(&format!("key={encoded} end")).into_owned();
        prop_assert!(masked.starts_with("key=") && masked.ends_with(" end") && masked.contains("[secret]"), "{masked}");
        prop_assert!(!scope.is_in(&masked), "{masked}");
    }

    #[test]
    fn any_long_enough_stretch_of_a_secret_is_hidden_whole(secret in "[a-zA-Z0-9]{100}", start in 0..69usize, length in 31..100usize) {
        let stretch = &secret[start..(start + length).min(100)];
        prop_assert_eq!(knowing(&[&secret]).scrub(&format!("got {stretch}...")), "got [secret]...");
    }

    #[test]
    fn damaged_text_is_masked_without_a_panic(text in r#"([\\%&#;'"=\n é]|[0-9a-fuxU]|\\ud83d|H4sI|cGFzcw){0,60}"#) {
        let masked = knowing(&["pass", "é'\\"]).scrub(&format!("{text} pass"));
        prop_assert!(masked.ends_with("[secret]"), "{masked}");
    }
}

#[test]
fn secrets_are_masked_however_they_are_spelled() {
    let scope = knowing(&["it's \"x\"", r"50%25\off", "two words"]);
    let long = (0..200).map(|number| number.to_string()).collect::<String>();
    let nested = props! { "text": "p<é\"w", "pin": 4711, "on": "true", "long": &long };
    scope.learn([super::Crossing::Properties(&props! { "a": Value::secret(nested), "open": "visible" })]);
    let python_and_go = [r#"it\'s "x""#, r#"it\'s \"x\""#, r#"p\u003cé\"w"#, r#"p<\u00e9\"w"#, r#"p<\xc3\xa9"w"#];
    let others = ["p<é\"w", r#"p<\303\251\"w"#, "4711", "NDcxMQ", &long, r"50%25\\off", "50%2525%5Coff", "two+words"];
    for spelling in python_and_go.into_iter().chain(others) {
        assert_eq!(scope.scrub(&format!("visible {spelling} true")), "visible [secret] true");
    }
    assert_eq!(scope.scrub("a\tb\x1b]unfinished\n47\x1b[0m11\x07"), "a\tb\n[secret]");
}

#[test]
fn wrapped_base64_is_masked_as_a_whole_and_line_by_line() {
    let secret: String = (0..108).map(|number| (number * 7919 % 1000).to_string()).collect::<String>()[..285].into();
    let encoded = BASE64.encode(&secret);
    let lines: Vec<&str> = encoded.as_bytes().chunks(76).map(|line| str::from_utf8(line).unwrap()).collect();
    let scope = knowing(&[&secret]);
    assert!(scope.is_in(&lines.join("\r\n")));
    assert_eq!(scope.mask(&lines.join("\n")), "[secret]");
    assert!(lines.iter().all(|line| scope.mask(line) == "[secret]"));
}

#[test]
fn the_fields_of_a_structured_secret_are_masked() {
    let scope = knowing(&[
        r#"{"user": "ada", "db": {"dsn": "pg://app:p%40ssw0rd@db.example:5432/shop?sslmode=require"}, "pin": 471108}"#,
        "host=db.internal password='sesame'",
        "Bearer abc.def",
        "login { with hunter2 }",
        "Server=db;Password=my pass word;",
        "app:sunflower@tcp(db:3306)/shop",
        "postgres://app:Xy;ab?cdEf@db/shop",
        "https://hooks.example/services/T000/XXXXXXXXXXXXXXXXXXXXXXXX",
        &BASE64.encode("decoded twin"),
    ]);
    for field in
        ["ada", "p@ssw0rd", "p%40ssw0rd", "471108", "sesame", "abc.def", "hunter2", &"X".repeat(24), "decoded twin"]
    {
        assert_eq!(scope.mask(&format!("user {field}, dsn")), "user [secret], dsn");
    }
    assert_eq!(scope.mask("my pass word, sunflower, Xy;ab?cdEf"), "[secret], [secret], [secret]");
    assert_eq!(scope.mask("cannot reach hooks.example"), "cannot reach hooks.example");
}

#[test]
fn a_value_is_marked_for_a_whole_secret_and_not_for_a_part() {
    let key =
        "-----BEGIN KEY-----\nprivate0private1private2private3\nshared00shared01shared02shared03\n-----END KEY-----\n";
    let document = r#"{"env": "prod", "password": "pw1"}"#;
    let scope = knowing(&[key, document, "REGION=eu-west-1\nAPI_TOKEN=t0ken", "v1"]);
    let indented = format!("key: |\r\n  {}", key.replace('\n', "\r\n  "));
    for copy in [key.trim(), &indented, &json(key), "prod", r#"{"id":7,"env":"prod"}"#, "x-pw1", "is t0ken", "v1"] {
        assert!(scope.is_in(copy), "{copy}");
    }
    let public = "-----BEGIN PUBLIC KEY-----\nshared00shared01shared02shared03\n-----END PUBLIC KEY-----\n";
    for other in [public, "apps/prod/web", "arn:aws:ssm:eu-west-1", "apps/v1", "password"] {
        assert!(!scope.is_in(other), "{other}");
    }
    assert!(scope.mask(public).contains("[secret]"));
}

#[test]
fn a_short_secret_is_not_found_by_chance_in_much_base64() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut noise: Vec<u8> = (0..3000).map(|_| random.u8(128..)).collect();
    noise[1500..1503].copy_from_slice(b"abc");
    let scope = knowing(&["abc"]);
    assert!(!scope.is_in(&BASE64.encode(&noise)) && scope.is_in(&BASE64.encode("user:abc")));
}

#[test]
fn configuration_that_is_named_like_a_credential_is_masked_and_marks_if_it_looks_like_one() {
    let scope = SecretScope::of_served_call(Arc::default());
    let headers = props! { "Authorization": "Bearer header-t0ken", "Accept": "text/plain" };
    scope.config().add_config(
        &props! { "client_key": "pem-text", "region": "north", "uri": "http://me:sesame@db", "headers": headers },
    );
    assert_eq!(scope.mask("pem-text north header-t0ken text/plain"), "[secret] north [secret] text/plain");
    assert_eq!(scope.mask("Basic bWU6c2VzYW1l at db"), "Basic bWU6[secret] at db");
    assert!(!scope.is_in("pem-text") && scope.is_in("got header-t0ken"));
}

#[test]
fn only_the_hosts_own_marks_come_off_a_providers_data() {
    let secret = Value::secret;
    let nested = |name: Value| props! { "__defaults": [name, "port".into()] };
    let state = |version: Value, name: Value| -> Map {
        props! {
            "data": props! { "a": secret("v1"), "b": secret("name") }, "spec": nested(name), "__initialApiVersion": version,
            "__token": secret("its own"), "__inputs": props! { "a": secret("v1") }, "__provider": secret("code name"),
        }
    };
    let mut sent = state(secret("v1"), secret("name"));
    unmark_internal_copies(&mut [&mut sent], &Secrets::default());
    assert_eq!(sent, state("v1".into(), "name".into()));
}

#[test]
fn a_word_inside_a_secret_marks_nothing_if_it_was_also_given_in_the_plain() {
    let data = props! { "user": "billing", "word": "sesame", "password": "shop" };
    for secret in [Value::secret(data.clone()), Value::secret(Value::from(data).json().to_string())] {
        let secrets = Secrets::of([&props! { "path": "shop/billing", "data": secret }]);
        assert_eq!(["billing", "sesame", "shop"].map(|text| secrets.is_in(text)), [false, true, true]);
    }
}
