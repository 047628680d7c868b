//! A typed provider with one function, whose arguments have every form of Rust type that a schema is derived from.

use std::collections::{BTreeMap, BTreeSet};

use provhost::typed::Definition;
use provhost::{Map, MaybeUnknown, Secret, Value};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Returns its arguments.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Everything {
    /// What it is called.
    name: String,
    #[serde(default)]
    is_open: bool,
    weight: Option<f64>,
    later: Option<MaybeUnknown<u8>>,
    #[serde(default)]
    aliases: BTreeSet<String>,
    pens: Option<BTreeMap<String, Vec<Pen>>>,
    diet: Option<Diet>,
    size: Option<Size>,
    by_size: Option<BTreeMap<Size, u8>>,
    shape: Option<Shape>,
    source: Option<Source>,
    limit: Option<Limit>,
    tree: Option<Tree>,
    nested: Option<Nested>,
    pair: Option<(u8, String)>,
    anything: Option<Value>,
    extra: Option<Map>,
    token: Option<Token>,
    codes: Option<Vec<Secret<u32>>>,
    login: Option<Secret<Login>>,
    #[serde(flatten)]
    place: Place,
}

/// An enclosure.
#[derive(Serialize, Deserialize, JsonSchema)]
struct Pen {
    #[serde(default = "two")]
    gates: u8,
    code: Option<Secret<String>>,
}

fn two() -> u8 {
    2
}

/// What it eats.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Diet {
    /// Only plants.
    Plants,
    Meat,
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
enum Size {
    Small,
    Large,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "lowercase")]
enum Shape {
    Circle { radius: f64 },
    Square { side: f64 },
    Pen(Pen),
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Source {
    Wild,
    Zoo(String),
    Breeder { name: String },
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
enum Limit {
    Count(u32),
    Word(String),
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Tree {
    children: Vec<Tree>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
enum Nested {
    Leaf(bool),
    List(Vec<Nested>),
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Token(Secret<String>);

#[derive(Serialize, Deserialize, JsonSchema)]
struct Login {
    user: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Place {
    city: Option<String>,
}

pub fn definition() -> Definition<()> {
    Definition::builder("zoo", "0.1.0", |_, ()| Ok(()))
        .function("echo", |(), _, everything: Everything| Ok(everything))
        .function("tools:ping", |(), _, ()| Ok(()))
        .function("echoAny", |(), _, map: Map| Ok(map))
        .build()
        .unwrap()
}
