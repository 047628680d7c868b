//! Decides which inputs are *held*: kept as the example has them, or left out if it lacks them.
//!
//! A provider acts on its inputs, at times even in a plan. It fetches a chart, runs a command or writes a file. So an
//! input that may say where to do that is held unless the user lets it vary. Schemas do not mark such inputs, so the
//! rules go by their names and by the example's values.

use std::collections::BTreeSet;
use std::net::{IpAddr, SocketAddr};

use heck::ToSnakeCase;

use super::settings::Fuzz;
use crate::provider::schema::PropertyType;
use crate::testing::planning::shape::{Place, Shape, keys, nodes};
use crate::value::{PathStep, PropertyPath, suggestion};
use crate::{Error, Map, Result, Value};

/// The words in the name of an input that may be a host, a file or a command.
const PLACE_WORDS: &str = "addr address arg argument broker chart cmd command connection dir directory dns domain dsn \
    endpoint entrypoint exec executable file filename filepath folder fqdn host hostname image interpreter ip issuer \
    keyring kubeconfig path port program proxy region registry remote repo repository script server socket source uri \
    url webhook";

/// The words in the name of an input that may choose an object which exists already. A create could overwrite that,
/// and the clean-up would delete it.
const IDENTITY_WORDS: &str = "account arn backend bucket cluster database id identifier mount name namespace owner \
    prefix project role schema selector table";

/// The words in the name of an input that may make a delete fail, take long, or reach further than the resource.
const CLEAN_UP_WORDS: &str = "cascade delete deletion destroy drop duration finalizer force keep lock protect \
    protection reassign retain retention termination timeout wait";

/// The keys of a path, without its indexes. `*` stands for any key.
type Pattern = Vec<String>;

pub(super) struct Holds {
    /// What the user has asked to hold.
    held: Vec<Pattern>,
    /// What the user has let vary.
    released: Vec<Pattern>,
    /// Where the example has a value that looks like a place.
    places: Vec<Pattern>,
    words: BTreeSet<&'static str>,
    /// The example's values that are held.
    values: BTreeSet<(Pattern, String)>,
}

impl Holds {
    /// Fails if the user has named an input that the type does not have, since a typo must not release one.
    pub(super) fn new(fuzz: &Fuzz, shape: &Shape, example: &Map) -> Result<Holds> {
        for path in fuzz.held.iter().chain(&fuzz.released) {
            require_input(shape, example, path)?;
        }
        let mut words: BTreeSet<&str> = PLACE_WORDS.split(' ').collect();
        if fuzz.allow_mutations {
            words.extend(IDENTITY_WORDS.split(' ').chain(CLEAN_UP_WORDS.split(' ')));
        }
        let mut places = Vec::new();
        for node in nodes(example) {
            let is_file = matches!(node.value, Value::Asset(_) | Value::Archive(_));
            if is_file || node.value.as_str().is_some_and(looks_like_place) {
                places.push(pattern(&node.path));
            }
        }
        let held = fuzz.held.iter().map(pattern).collect();
        let released = fuzz.released.iter().map(pattern).collect();
        let mut holds = Holds { held, released, places, words, values: BTreeSet::new() };
        holds.values = holds.held_values(example);
        Ok(holds)
    }

    /// Whether the input at this path is held, with all that is in it.
    pub(super) fn covers(&self, path: &PropertyPath) -> bool {
        let keys: Vec<&str> = keys(path).collect();
        let is_within = |pattern: &Pattern| pattern.len() <= keys.len() && overlaps(pattern, &keys);
        if self.held.iter().any(is_within) {
            return true;
        }
        if self.released.iter().any(|pattern| overlaps(pattern, &keys)) {
            return false;
        }
        self.places.iter().any(is_within) || keys.iter().any(|key| self.has_held_word(key))
    }

    /// Whether these inputs have the example's held values, and no others. Nothing is sent that fails this.
    pub(super) fn allow(&self, inputs: &Map) -> bool {
        self.held_values(inputs) == self.values
    }

    /// Whether the value at this path can be made unknown without hiding a held one.
    pub(super) fn allow_unknown(&self, inputs: &Map, path: &PropertyPath) -> bool {
        !nodes(inputs).iter().any(|node| node.path.starts_with(path) && self.covers(&node.path))
    }

    /// Returns the outermost paths that are held, among the top-level inputs and whatever the example has.
    pub(super) fn list(&self, shape: &Shape, example: &Map) -> Vec<PropertyPath> {
        let mut paths: BTreeSet<PropertyPath> = nodes(example).into_iter().map(|node| node.path).collect();
        if let PropertyType::Object(properties) = &shape.inputs {
            paths.extend(properties.keys().map(PropertyPath::key));
        }
        let mut outermost: Vec<PropertyPath> = Vec::new();
        for path in paths {
            if self.covers(&path) && !outermost.last().is_some_and(|outer| path.starts_with(outer)) {
                outermost.push(path);
            }
        }
        outermost
    }

    fn has_held_word(&self, key: &str) -> bool {
        let is_held = |word: &str| {
            let singulars = [word.strip_suffix('s'), word.strip_suffix("es")];
            self.words.contains(word) || singulars.into_iter().flatten().any(|singular| self.words.contains(singular))
        };
        key.to_snake_case().split('_').any(|word| is_held(word.trim_end_matches(|char: char| char.is_ascii_digit())))
    }

    fn held_values(&self, inputs: &Map) -> BTreeSet<(Pattern, String)> {
        let mut values = BTreeSet::new();
        for node in nodes(inputs) {
            if self.covers(&node.path) {
                values.insert((pattern(&node.path), node.value.json().show_secrets(true).to_string()));
            }
        }
        values
    }
}

fn pattern(path: &PropertyPath) -> Pattern {
    keys(path).map(String::from).collect()
}

/// Whether either of a pattern and a path's keys is a prefix of the other.
fn overlaps(pattern: &Pattern, keys: &[&str]) -> bool {
    pattern.iter().zip(keys).all(|(wanted, key)| wanted == key || wanted == "*")
}

/// Whether a text looks like a URL, a file's path or a network address.
fn looks_like_place(text: &str) -> bool {
    let has_port = text.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok());
    text.contains("://")
        || ["/", "./", "../", "~"].iter().any(|start| text.starts_with(start))
        || text == "localhost"
        || text.parse::<IpAddr>().is_ok()
        || text.parse::<SocketAddr>().is_ok()
        || (has_port && !text.contains(' '))
}

/// Fails unless the schema, or else the example, has an input at this path.
pub(super) fn require_input(shape: &Shape, example: &Map, path: &PropertyPath) -> Result<()> {
    let missing = |key: &str, names: Vec<&String>| {
        Err(Error::Invalid(format!("there is no input {path}{}", suggestion(key, names))))
    };
    let mut place = Place::root(&shape.inputs);
    for (depth, key) in keys(path).enumerate() {
        while matches!(place.kind, PropertyType::List(_) | PropertyType::Set(_)) {
            place = shape.step(place, &PathStep::Index(0));
        }
        match place.kind {
            _ if key == "*" => return Ok(()),
            _ if depth == 0 && !shape.is_terraform() && example.contains_key(key) => {}
            PropertyType::Object(properties) if !properties.contains_key(key) => {
                return missing(key, properties.keys().collect());
            }
            PropertyType::Any if depth == 0 => return missing(key, example.keys().collect()),
            PropertyType::String | PropertyType::Number | PropertyType::Integer | PropertyType::Bool => {
                return missing(key, Vec::new());
            }
            _ => {}
        }
        place = shape.step(place, &PathStep::Key(key.into()));
    }
    Ok(())
}
