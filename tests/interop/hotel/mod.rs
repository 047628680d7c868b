//! Identities, lists, actions, moves and ephemeral resources, on terraform-plugin-framework and both protocols.

mod actions;
mod ephemerals;
mod identities;
mod moves;
mod recordings;

use std::fs;

use provhost::{Config, HostBuilder, Map, props};

use crate::installed;
use crate::support::*;

/// A directory with `terraform-provider-hotel`, whose rooms and journal are in `cloud`.
struct Hotel {
    lab: Lab,
    protocol: u8,
}

impl Hotel {
    fn both() -> [Hotel; 2] {
        [5, 6].map(|protocol| {
            let hotel = Hotel { lab: Lab::new(), protocol };
            hotel.install("");
            hotel.lab.write("cloud/journal", "");
            hotel.lab.write("config.json", provhost::Value::from(hotel.values()).to_string());
            hotel
        })
    }

    /// Installs the provider, to be run with these variables.
    fn install(&self, variables: &str) {
        install(&self.lab, &format!("HOTEL_PROTOCOL={} {variables}", self.protocol));
    }

    fn values(&self) -> Map {
        props! { "directory": self.lab.text("cloud") }
    }

    fn config(&self) -> Config {
        self.values().into()
    }

    fn builder(&self) -> HostBuilder {
        self.lab.builder()
    }

    /// Runs a command that needs the provider's configuration.
    fn cli(&self, words: &str) -> Ran {
        let (command, rest) = words.split_once(' ').unwrap();
        self.lab.cli(&format!("{command} --config-file config.json {rest}"))
    }

    /// Returns the lines of the journal that start with one of these words.
    fn noted(&self, verbs: &[&str]) -> Vec<String> {
        let journal = self.lab.read("cloud/journal");
        journal.lines().filter(|line| verbs.iter().any(|verb| line.starts_with(verb))).map(String::from).collect()
    }

    fn open_keys(&self) -> usize {
        let names = fs::read_dir(self.lab.path("cloud")).unwrap().map(|entry| entry.unwrap().file_name());
        names.filter(|name| name.to_string_lossy().starts_with("key-")).count()
    }

    /// Writes `main.yaml`, in which the provider `hotel` is declared before the rest.
    fn declare(&self, rest: &str) {
        let provider = "hotel: {plugin: 'tf:hotel', config: {directory: cloud}}";
        self.lab.write("main.yaml", format!("version: 1\nproviders:\n  {provider}\n{rest}"));
    }

    fn apply(&self) -> Ran {
        self.lab.cli("apply main.yaml --state main.db --yes")
    }
}

pub fn install(lab: &Lab, variables: &str) {
    let program = installed("bin/terraform-provider-hotel");
    lab.script("plugins/terraform-provider-hotel", &format!("exec env {variables} '{}'", program.display()));
}

#[test]
fn the_schema_has_every_kind_also_from_the_cache_and_from_json() {
    for hotel in Hotel::both() {
        let fetch = || {
            let builder = hotel.builder().schema_cache_dir(hotel.lab.path("cache"));
            let host = builder.env("HOTEL_PROTOCOL", hotel.protocol.to_string()).build().unwrap();
            let program = installed("bin/terraform-provider-hotel");
            host.schema(&host.begin().unwrap(), program.to_str().unwrap()).unwrap()
        };
        let (fresh, cached) = (fetch(), fetch());
        assert!(!fresh.is_cached() && cached.is_cached());
        for schema in [provhost::Schema::from_json(fresh.to_json().unwrap()).unwrap(), fresh, cached] {
            let names: Vec<_> = schema.ephemeral_resources().chain(schema.lists()).chain(schema.actions()).collect();
            assert_eq!(names, ["hotel_key", "hotel_room", "hotel_ring"]);
            assert!(schema.resource("hotel_room").unwrap().identity["name"].required);
            assert!(schema.ephemeral_resource("ephemeral.hotel_key").unwrap().outputs["value"].read_only);
            let list = schema.list("hotel_room").unwrap();
            assert!(list.inputs.keys().eq(["prefix"]) && list.outputs.keys().eq(["name"]));
            let action = schema.action("hotel_ring").unwrap();
            assert!(action.inputs["room"].required && action.outputs.is_empty());
            assert_has(schema.json_of("action.hotel_ring").unwrap(), &["outcome"]);
            assert_has(schema.action("hotel_rang").unwrap_err(), &["no action hotel_rang", "hotel_ring"]);
        }
    }
}

#[test]
fn types_and_describe_know_every_kind() {
    let [hotel, _] = Hotel::both();
    let types = hotel.lab.cli("types tf:hotel").json();
    for (token, kind) in
        [("ephemeral.hotel_key", "ephemeral"), ("list.hotel_room", "list"), ("action.hotel_ring", "action")]
    {
        assert!(types.as_array().unwrap().contains(&serde_json::json!({"token": token, "kind": kind})), "{types}");
        assert_eq!(hotel.lab.cli(&format!("describe {token}")).json()["kind"], kind);
    }
}
