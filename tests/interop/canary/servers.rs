//! Production providers on real servers, with default settings: the key is in a file, and no credential is marked.

use base64::Engine;
use base64::prelude::BASE64_STANDARD as BASE64;
use serde_json::{Value as Json, json};

use super::web_server::WebServer;
use super::{Watch, canary};
use crate::installed;
use crate::production::servers::{Kubernetes, Server, Vault};
use crate::support::*;

const CONFIG: &str = "--config-file config.json";

fn lab(plugins: &str, config: &Json) -> Lab {
    let lab = Lab::new();
    lab.link("plugins", installed(&format!("{plugins}/plugins")));
    lab.write("config.json", config.to_string());
    lab
}

fn secrets(credential: &Json) -> [String; 3] {
    [canary("input"), canary("changed"), credential.as_str().unwrap().into()]
}

impl Watch<'_> {
    #[track_caller]
    fn cli(&self, words: &str) -> Ran {
        self.run(self.lab.command(&format!("{words} -v")).env("HOME", self.lab.path("home")))
    }

    /// Runs a command that takes these inputs.
    #[track_caller]
    fn with(&self, words: &str, inputs: &Json) -> Ran {
        self.lab.write("given/inputs.json", inputs.to_string());
        self.cli(&format!("{words} --input given/inputs.json"))
    }

    /// Takes a resource through its life. `on_server` gives the secret that the server has for it.
    #[track_caller]
    fn life(&self, token: &str, id: &str, inputs: impl Fn(&str) -> Json, on_server: impl Fn() -> Option<String>) {
        let [first, second] = [canary("input"), canary("changed")];
        self.with(&format!("create {token} {CONFIG} --preview --text"), &inputs(&first)).succeeds();
        self.with(&format!("create {token} {CONFIG} --state r.json"), &inputs(&first)).succeeds();
        assert_eq!(on_server(), Some(first));
        for words in ["diff --text", "update"] {
            self.with(&format!("{words} --state r.json"), &inputs(&second)).succeeds();
        }
        assert_eq!(on_server().as_ref(), Some(&second));
        self.with(&format!("import {token} {id} {CONFIG} --state imported.json"), &inputs(&second)).succeeds();
        for words in ["read", "show", "diff"] {
            self.cli(&format!("{words} --state r.json")).succeeds();
            self.cli(&format!("{words} --state imported.json")).succeeds();
        }
        self.cli("delete --state r.json").succeeds();
        assert_eq!(on_server(), None);
        self.cli("read --state imported.json");
        self.cli("forget --state imported.json").succeeds();
    }
}

#[test]
fn vault() {
    let vault = Vault::start();
    let lab = lab("production-providers", &vault.config());
    let watch = Watch::new(&lab, secrets(&vault.config()["token"]));
    // The schema marks `data_json`, and the test does not.
    let inputs = |secret: &str| json!({"path": "secret/shop", "data_json": json!({"word": secret}).to_string()});
    let on_server = || Some(vault.read("secret/data/shop")?["data"]["word"].as_str()?.to_owned());
    watch.life("vault_generic_secret", "secret/shop", inputs, on_server);

    vault.write("secret/data/other", &json!({"data": {"word": canary("input")}}));
    let read = watch.cli(&format!("invoke vault_kv_secret_v2 mount=secret name=other {CONFIG}")).json();
    assert_eq!([&read["data_json"], &read["path"]], ["[secret]", "secret/data/other"]);
    // A word in the secret that is also the name hides neither that nor the id, at first or after a read.
    let billing = json!({"mount": "secret", "name": "billing", "data_json": json!({"user": "billing", "word": canary("input")}).to_string()});
    let created = watch.with(&format!("create vault_kv_secret_v2 {CONFIG} --state billing.json"), &billing).json();
    for result in [created, watch.cli("read --state billing.json").json()] {
        assert_eq!([&result["id"], &result["outputs"]["name"]], ["secret/data/billing", "billing"]);
    }
    let first_word = canary("input").split('"').next().unwrap().to_owned();
    let policy = json!({"name": "broken", "policy": {"fn::secret": format!("{first_word} = 1")}});
    watch.with(&format!("create vault_policy {CONFIG} --state policy.json"), &policy).fails(1, &["[secret]"]);
    let wrong_token = format!("--config address={} --config token={}", vault.address(), canary("changed"));
    watch.cli(&format!("create vault_policy name=a policy=#none {wrong_token} --state a.json")).fails(1, &["403"]);

    let token = watch.cli(&format!("create vault_token policies:=[\"default\"] {CONFIG} --state token.json")).json();
    assert_eq!(token["outputs"]["client_token"], "[secret]");
    let made = lab.cli("show --show-secrets --state token.json").json()["outputs"]["client_token"].take();
    Watch::new(&lab, secrets(&made)).cli("read --state token.json").succeeds();
}

#[test]
fn kubernetes() {
    let cluster = Kubernetes::shared();
    let lab = lab("production-providers", &cluster.config());
    let watch = Watch::new(&lab, secrets(&cluster.config()["token"]));
    let inputs = |secret: &str| json!({"metadata": [{"name": "canary"}], "data": {"word": secret}});
    let on_server = || {
        let encoded = cluster.get("secret/canary")?["data"]["word"].take();
        Some(String::from_utf8(BASE64.decode(encoded.as_str()?).unwrap()).unwrap())
    };
    watch.life("kubernetes_secret_v1", "default/canary", inputs, on_server);

    // Nothing but the user marks anything in a ConfigMap.
    let inputs = |secret: &str| json!({"metadata": [{"name": "canary"}], "data": {"word": {"fn::secret": secret}}});
    let on_server = || Some(cluster.get("configmap/canary")?["data"]["word"].as_str()?.to_owned());
    watch.life("kubernetes_config_map_v1", "default/canary", inputs, on_server);

    let refused = json!({"metadata": [{"name": "refused", "labels": {"word": {"fn::secret": canary("input")}}}]});
    watch.with(&format!("create kubernetes_config_map_v1 {CONFIG} --state bad.json"), &refused).fails(1, &["[secret]"]);
}

#[test]
fn restapi() {
    let server = WebServer::start();
    let headers = json!({"X-Api-Key": canary("header")});
    let config = json!({"uri": server.url(), "username": "ada", "password": canary("config"), "headers": headers, "debug": true, "write_returns_object": true});
    let lab = lab("http-providers", &config);
    let watch = Watch::new(&lab, secrets(&config["password"]).into_iter().chain([canary("header")]));
    let at = |path: &str, secret: &str| json!({"path": path, "data": {"fn::secret": json!({"id": "7", "word": secret}).to_string()}});
    let on_server = || Some(server.object()?["word"].as_str()?.to_owned());
    watch.life("restapi_object", "/things/7", |secret| at("/things", secret), on_server);
    let refused =
        watch.with(&format!("create restapi_object {CONFIG} --state bad.json"), &at("/refused", &canary("input")));
    refused.fails(1, &["Authorization: Basic", "[secret]"]);
    assert_has(server.requests(), &[&BASE64.encode(format!("ada:{}", canary("config"))), &canary("header")]);
}

#[test]
fn http() {
    let server = WebServer::start();
    let lab = lab("http-providers", &json!({}));
    let watch = Watch::new(&lab, secrets(&canary("query").into()));
    let url = format!("{}/echo", server.url());
    let headers = json!({"Authorization": {"fn::secret": format!("Bearer {}", canary("input"))}});
    let inputs = json!({"url": url, "method": "POST", "request_headers": headers, "request_body": {"fn::secret": canary("changed")}});
    let result = watch.with("invoke http", &inputs).json();
    assert_eq!([&result["response_body"], &result["response_body_base64"]], ["[secret]"; 2]);
    assert_eq!((&result["url"], &result["status_code"]), (&json!(url), &json!(200)));
    assert_has(server.requests(), &[&canary("input"), &canary("changed")]);
    assert_has(watch.with("invoke http", &json!({"url": url})).json()["response_body"].take(), &["GET /echo"]);

    let nobody = UnusedPort::new();
    let token = percent_encoding::utf8_percent_encode(&canary("query"), percent_encoding::NON_ALPHANUMERIC).to_string();
    let url = format!("http://ada:{token}@127.0.0.1:{}/?token={token}", nobody.port);
    watch.with("invoke http", &json!({"url": {"fn::secret": url}})).fails(1, &["[secret]", "connection refused"]);
}

#[test]
fn what_a_data_source_computes_from_a_secret_is_secret() {
    let lab = Lab::with_terraform_providers();
    let render = |content: Json| {
        lab.write("in.json", json!({"part": [{"content": content, "filename": "setup.sh"}]}).to_string());
        lab.cli("invoke cloudinit_config --input in.json").json()
    };
    let result = render(json!({"fn::secret": "hunter2"}));
    assert_eq!(
        [&result["rendered"], &result["id"], &result["part"][0]["filename"]],
        ["[secret]", "[secret]", "setup.sh"]
    );
    assert_eq!(result["gzip"], true);
    assert_has(render(json!("hunter2"))["rendered"].take(), &["H4sI"]);
}

#[test]
fn a_private_key_is_encrypted_and_its_public_key_stays_readable() {
    let lab = Lab::with_terraform_providers();
    for algorithm in ["ECDSA ecdsa_curve=P256", "ECDSA ecdsa_curve=P384", "ECDSA ecdsa_curve=P521", "ED25519", "RSA"] {
        let created = lab.cli(&format!("create tls_private_key algorithm={algorithm} --state key.json")).json();
        assert_has(&created["outputs"]["public_key_pem"], &["BEGIN PUBLIC KEY"]);
        assert_eq!(lab.cli("read --state key.json").json()["outputs"], created["outputs"], "{algorithm}");
        assert_lacks(lab.read("key.json"), "PRIVATE KEY");
        lab.cli("delete --state key.json").succeeds();
    }
}
