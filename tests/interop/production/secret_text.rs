//! Typed secrets, and JSON text that holds one, on their way to Vault and back.

use provhost::{Map, MaybeUnknown, Secret, props};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::servers::Vault;
use super::workspace::{Workspace, library_config};
use crate::support::assert_lacks;

const PASSWORD: &str = "hunter2 \"quoted\" \\ é\n";

#[derive(Debug, Deserialize, PartialEq, Serialize)]
struct Login {
    user: String,
    password: Secret<String>,
}

#[derive(Debug, Deserialize)]
struct Stored {
    name: String,
    #[serde(flatten)]
    computed: Computed,
}

#[derive(Debug, Deserialize)]
struct Computed {
    path: MaybeUnknown<String>,
    data_json: Secret<String>,
}

#[test]
fn json_text_takes_a_secret_to_vault() {
    let vault = Vault::start();
    let workspace = Workspace::new(&vault);
    let host = workspace.lab.host();
    let run = host.begin().unwrap();
    let provider = host.provider(&run, "tf:vault", library_config(&vault)).unwrap();
    let login = Login { user: "ada".into(), password: PASSWORD.into() };
    let data_json = Map::from_serde(&login).unwrap().to_json_text();
    let inputs = props! { "mount": "secret", "name": "login", "data_json": data_json };
    assert!(inputs["data_json"].is_secret());

    let preview = provider.preview_create(&run, "vault_kv_secret_v2", inputs.clone()).unwrap();
    let planned: Stored = preview.outputs.to_serde().unwrap();
    assert_eq!((planned.name.as_str(), &planned.computed.path), ("login", &MaybeUnknown::Unknown));

    let made = provider.create(&run, "vault_kv_secret_v2", inputs).unwrap();
    assert_eq!(vault.read("secret/data/login").unwrap()["data"], json!({"user": "ada", "password": PASSWORD}));
    let stored: Stored = made.outputs.to_serde().unwrap();
    assert_eq!(stored.computed.path.known().unwrap(), "secret/data/login");
    assert_eq!(serde_json::from_str::<Login>(stored.computed.data_json.expose()).unwrap(), login);
    assert_lacks(format!("{login:?} {planned:?} {stored:?} {made:?} {:?}", workspace.lab.messages()), "hunter2");
}
