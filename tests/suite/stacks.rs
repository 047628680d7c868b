//! Pulumi's file backend.

use std::io::Write;
use std::time::{Duration, SystemTime};

use serde_json::{Value as Json, json};

use crate::projects::SALT;
use crate::protocol::{SECRET, SIGNATURE};
use crate::support::*;

const DEV: &str = "state/.pulumi/stacks/shop/dev.json";

fn checkpoint(outputs: Json, more: Json) -> Json {
    let root = json!({"urn": "urn:pulumi:dev::shop::pulumi:pulumi:Stack::shop-dev", "type": "pulumi:pulumi:Stack", "outputs": outputs});
    let resources: Vec<_> = more.as_array().unwrap().iter().chain([&root]).collect();
    let provider = json!({"type": "passphrase", "state": {"salt": SALT}});
    json!({"version": 3, "checkpoint": {"stack": "dev", "latest": {"secrets_providers": provider, "resources": resources}}})
}

fn lab() -> Lab {
    let lab = Lab::new();
    lab.write("state/.pulumi/meta.yaml", "version: 1\n");
    lab.write(DEV, format!("{:#}", checkpoint(json!({"n": 1}), json!([]))));
    lab
}

fn stack(lab: &Lab, words: &str) -> Ran {
    lab.cli_with(("PULUMI_BACKEND_URL", "file://st%61te?no_tmp_dir=true"), &format!("stack {words}"))
}

#[test]
fn the_newest_spelling_of_a_checkpoint_is_read_however_it_was_saved() {
    let (lab, text) =
        (lab(), |n: u8| format!("\u{FEFF}{:#}\n\n", checkpoint(json!({"n": n}), json!([]))).replace('\n', "\r\n"));
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(text(2).as_bytes()).unwrap();
    let zstd = ruzstd::encoding::compress_to_vec(text(3).as_bytes(), ruzstd::encoding::CompressionLevel::Fastest);
    for (n, suffix, bytes) in [(2, ".gz", gzip.finish().unwrap()), (3, ".zst", zstd), (4, "", text(4).into_bytes())] {
        lab.write(&format!("{DEV}{suffix}"), bytes);
        let file = std::fs::File::open(lab.path(&format!("{DEV}{suffix}"))).unwrap();
        file.set_modified(SystemTime::now() + Duration::from_secs(n * 60)).unwrap();
        assert_eq!(stack(&lab, "outputs dev").json(), json!({"n": n}));
    }
    lab.write(&format!("{DEV}.bak"), "");
    assert_eq!(stack(&lab, "list").json(), json!(["organization/shop/dev"]));
}

#[test]
fn names_mean_what_they_mean_to_pulumi() {
    let lab = lab();
    lab.write(
        "state/.pulumi/stacks/mall/dev.json",
        r#"{"version": 4, "features": ["views"], "checkpoint": {"stack": "dev"}}"#,
    );
    assert_eq!(stack(&lab, "outputs organization/mall/dev").json(), json!({}));
    for name in ["dev", "shop/dev", "acme/shop/dev", "organization/shop/prod"] {
        stack(&lab, &format!("outputs {name}")).fails(1, &["it has organization/mall/dev, organization/shop/dev"]);
    }
    stack(&lab, "outputs organization/../dev").fails(1, &["is not a stack name"]);
    lab.write("Pulumi.yaml", "name: shop\nbackend: {url: 'file://./state'}");
    assert_eq!(
        [lab.cli("stack outputs dev").json(), lab.cli("stack outputs organization/dev").json()],
        [json!({"n": 1}), json!({"n": 1})]
    );

    std::fs::remove_file(lab.path("state/.pulumi/meta.yaml")).unwrap();
    std::fs::rename(lab.path(DEV), lab.path("state/.pulumi/stacks/dev.json")).unwrap();
    assert_eq!(lab.cli("stack outputs organization/shop/dev").json(), json!({"n": 1}));
    lab.cli("stack outputs organization/mall/dev").fails(1, &["it has dev"]);
}

#[test]
fn the_backend_is_that_of_the_last_login_and_another_kind_is_named() {
    let lab = lab();
    lab.cli("stack list").fails(1, &["set PULUMI_BACKEND_URL"]);
    lab.cli_with(("PULUMI_BACKEND_URL", "file://absent"), "stack list").fails(1, &["cannot open the backend"]);
    lab.write("home/credentials.json", r#"{"current": "file://~/state", "accessTokens": {}}"#);
    assert_eq!(lab.cli_with(("HOME", &lab.text("")), "stack outputs dev").json(), json!({"n": 1}));
    let ran = lab.cli_with(("PULUMI_BACKEND_URL", "postgres://me:hunter2?@db/x?password=hunter2"), "stack list");
    assert_lacks(&ran.fails(1, &["the backend is postgres://db/x,"]).stderr, "hunter2");
}

#[test]
fn only_the_secrets_that_are_asked_for_need_the_passphrase_and_their_copies_are_hidden() {
    let (lab, sealed) = (lab(), json!({SIGNATURE: SECRET, "ciphertext": "v1:AAAA:AAAA"}));
    let plain = json!({SIGNATURE: SECRET, "plaintext": "\"hunter2\""});
    let file = |name: &str, key: &Json, delete: bool| {
        let urn = format!("urn:pulumi:dev::shop::fs:index:File::{name}");
        json!({"urn": urn, "custom": true, "id": "/hunter2", "delete": delete, "dependencies": null, "inputs": {"key": key}})
    };
    lab.write(
        DEV,
        checkpoint(json!({"key": plain, "url": "db://hunter2"}), json!([file("a", &sealed, false)])).to_string(),
    );
    assert_eq!(stack(&lab, "outputs dev").json(), json!({"key": "[secret]", "url": "[secret]"}));
    assert_eq!(stack(&lab, "resources dev").json()[0]["inputs"]["key"], "[secret]");
    stack(&lab, "resources dev --show-secrets").fails(1, &["fs:index:File::a", "set PULUMI_CONFIG_PASSPHRASE"]);

    lab.write(DEV, checkpoint(json!({}), json!([file("old", &sealed, true), file("a", &plain, false)])).to_string());
    let resources = stack(&lab, "resources dev").json();
    assert_eq!((resources.as_array().unwrap().len(), &resources[0]["id"]), (2, &json!("[secret]")));
    assert_eq!(stack(&lab, "resources dev --show-secrets").json()[0]["inputs"]["key"], "hunter2");
}

#[test]
fn a_byte_string_is_read_as_its_base64() {
    let lab = lab();
    let bytes = json!({SIGNATURE: "803fd3297a5875dc03ca845dda5d2a98", "value": "/w=="});
    let secret = json!({SIGNATURE: SECRET, "plaintext": bytes.to_string()});
    let mut stored = checkpoint(json!({"n": 1, "list": [bytes], "key": secret}), json!([]));
    stored["version"] = 4.into();
    stored["features"] = json!(["byteString"]);
    lab.write(DEV, stored.to_string());
    assert_eq!(
        stack(&lab, "outputs dev --show-secrets").json(),
        json!({"n": 1, "list": [{"base64": "/w=="}], "key": {"base64": "/w=="}})
    );
    assert_eq!(stack(&lab, "outputs dev").json()["key"], "[secret]");
}

#[test]
fn what_cannot_be_read_is_named() {
    let (lab, mut other) = (lab(), checkpoint(json!({"a": {SIGNATURE: SECRET, "ciphertext": "x"}}), json!([])));
    other["checkpoint"]["latest"]["secrets_providers"] = json!({"type": "cloud", "state": {"url": "awskms://x"}});
    let deep = checkpoint(json!({"a": "DEEP"}), json!([]))
        .to_string()
        .replace("\"DEEP\"", &("[".repeat(100_000) + &"]".repeat(100_000)));
    let cases = [
        (other.to_string(), "the secrets provider is cloud"),
        (r#"{"version": 1, "checkpoint": {"latest": []}}"#.into(), "checkpoint version 1"),
        (r#"{"version": 5}"#.into(), "checkpoint version 5"),
        (r#"{"version": 3}"#.into(), "not a checkpoint"),
        (r#"{"version": 3, "checkpoint": {"#.into(), "damaged"),
        (r#"{"version": 4, "features": ["views", "teleport"], "checkpoint": {}}"#.into(), "not supported: teleport"),
        (deep, "recursion limit"),
    ];
    for (text, reason) in cases {
        lab.write(DEV, text);
        stack(&lab, "outputs dev --show-secrets").fails(1, &["dev.json", reason]);
    }
    std::fs::File::create(lab.path(DEV)).unwrap().set_len(2 << 30).unwrap();
    stack(&lab, "outputs dev").fails(1, &["limit of 1 GiB"]);
    lab.write("state/.pulumi/meta.yaml", "version: 2");
    stack(&lab, "outputs dev").fails(1, &["layout version 2"]);
}
