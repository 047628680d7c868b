//! A random graph of resources, the edits that change it, and its declarations for each tool.

use std::collections::BTreeMap;

use fastrand::Rng;
use serde_json::{Value as Json, json};

use crate::model::cloud::{RESOURCE_TYPES, ResourceType, Settings};
use crate::model::side::SOURCE;

const NAMES: [&str; 7] = ["ash", "birch", "cedar", "elm", "fir", "oak", "yew"];
/// What is added to the name of a resource that has moved. Its object keeps its name.
const MOVED: &str = "_moved";

/// How one resource depends on another.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Link {
    /// Its zone has the other's id, so a new id replaces it.
    Zone,
    /// Its color has the other's id, so a new id updates it.
    Color,
    DependsOn,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Edit {
    Add,
    Remove,
    Update,
    Replace,
    Move,
    ToggleCreateBeforeDestroy,
    AddLink(Link),
    DropLink(Link),
}

impl Edit {
    pub const ALL: [Edit; 12] = {
        use Edit::*;
        [
            Add,
            Remove,
            Update,
            Replace,
            Move,
            ToggleCreateBeforeDestroy,
            AddLink(Link::Zone),
            AddLink(Link::Color),
            AddLink(Link::DependsOn),
            DropLink(Link::Zone),
            DropLink(Link::Color),
            DropLink(Link::DependsOn),
        ]
    };
}

#[derive(Clone, Debug)]
pub struct Node {
    resource_type: ResourceType,
    is_declared: bool,
    has_moved: bool,
    size: u8,
    zone: u8,
    pub create_before_destroy: bool,
    pub links: BTreeMap<&'static str, Link>,
}

pub struct Graph {
    /// Each node by the name of its object. One that is not declared may come back.
    nodes: BTreeMap<&'static str, Node>,
    /// Whether the cloud generates every id. If not, an old object would be in the way of `create_before_destroy`.
    has_generated_ids: bool,
    random: Rng,
}

/// The name of the object that a resource stands for.
pub fn object_name(resource_name: &str) -> &str {
    resource_name.trim_end_matches(MOVED)
}

/// The ids that a zone or a color refers to.
pub fn ids_in(text: &str) -> impl Iterator<Item = &str> {
    text.split('+').skip(1)
}

impl Graph {
    pub fn new(seed: u64) -> Graph {
        let mut random = Rng::with_seed(seed);
        let has_generated_ids = !seed.is_multiple_of(3);
        let types: Vec<_> = RESOURCE_TYPES.into_iter().filter(|each| !(has_generated_ids && each.id_is_name)).collect();
        let nodes = NAMES.map(|name| {
            let node = Node {
                resource_type: *random.choice(&types).unwrap(),
                is_declared: false,
                has_moved: false,
                size: 1,
                zone: 0,
                create_before_destroy: has_generated_ids && random.u8(0..5) == 0,
                links: BTreeMap::new(),
            };
            (name, node)
        });
        let mut graph = Graph { nodes: nodes.into(), has_generated_ids, random };
        while graph.declared().count() < 5 {
            graph.try_edit(Edit::Add);
        }
        graph
    }

    pub fn declared(&self) -> impl Iterator<Item = (&'static str, &Node)> {
        self.nodes.iter().filter(|(_, node)| node.is_declared).map(|(name, node)| (*name, node))
    }

    pub fn get(&self, name: &str) -> Option<&Node> {
        self.nodes.get(name).filter(|node| node.is_declared)
    }

    pub fn clear(&mut self) {
        for node in self.nodes.values_mut() {
            node.is_declared = false;
            node.links.clear();
        }
    }

    /// Makes a few edits, and returns them.
    pub fn edit(&mut self) -> Vec<(Edit, &'static str)> {
        // The order of an apply is hardest to get right where several resources come and go.
        let choices =
            [&Edit::ALL[..], &[Edit::Replace; 4], &[Edit::Add, Edit::Add, Edit::Remove, Edit::Update]].concat();
        let count = self.random.usize(2..=5);
        let mut edits = Vec::new();
        while edits.len() < count {
            let edit = *self.random.choice(&choices).unwrap();
            edits.extend(self.try_edit(edit).map(|name| (edit, name)));
        }
        edits
    }

    /// Edits a random node, and returns its name. Returns `None` if the edit does not suit that node.
    fn try_edit(&mut self, edit: Edit) -> Option<&'static str> {
        let name = self.random.choice(NAMES)?;
        let node = self.nodes.get_mut(name)?;
        if node.is_declared == (edit == Edit::Add) {
            return None;
        }
        match edit {
            Edit::Add => {
                node.is_declared = true;
                for link in [Link::Zone, Link::Color, Link::DependsOn] {
                    self.try_link(name, link);
                }
            }
            Edit::Remove => {
                node.is_declared = false;
                node.links.clear();
                for other in self.nodes.values_mut() {
                    other.links.remove(name);
                }
            }
            Edit::Update => node.size += 1,
            Edit::Replace => node.zone += 1,
            Edit::Move if !node.has_moved => node.has_moved = true,
            Edit::ToggleCreateBeforeDestroy if self.has_generated_ids => node.create_before_destroy ^= true,
            Edit::Move | Edit::ToggleCreateBeforeDestroy => return None,
            Edit::AddLink(link) => self.try_link(name, link)?,
            Edit::DropLink(link) => {
                let target = *node.links.iter().find(|(_, each)| **each == link)?.0;
                node.links.remove(target);
            }
        }
        Some(name)
    }

    fn try_link(&mut self, name: &str, link: Link) -> Option<()> {
        let target = self.random.choice(NAMES)?;
        if self.get(target).is_none() || self.reaches(target, name) {
            return None;
        }
        self.nodes.get_mut(name)?.links.insert(target, link);
        Some(())
    }

    fn reaches(&self, from: &str, to: &str) -> bool {
        from == to || self.nodes[from].links.keys().any(|next| self.reaches(next, to))
    }

    fn resource_name(&self, name: &str) -> String {
        format!("{name}{}", if self.nodes[name].has_moved { MOVED } else { "" })
    }

    fn targets(&self, name: &str, link: Link) -> impl Iterator<Item = &'static str> {
        self.nodes[name].links.iter().filter(move |(_, each)| **each == link).map(|(target, _)| *target)
    }

    /// A node's settings, given how to write the id of another node.
    pub fn settings(&self, name: &str, id_of: impl Fn(&str) -> String) -> Settings {
        let node = &self.nodes[name];
        let with_ids = |text: String, link| self.targets(name, link).fold(text, |text, each| text + "+" + &id_of(each));
        let zone = with_ids(format!("zone{}", node.zone), Link::Zone);
        Settings { name: name.into(), zone, size: node.size, color: with_ids("red".into(), Link::Color) }
    }

    /// The deployment file. `imports` has the id of each object to take over, by its name.
    pub fn for_provhost(&self, imports: &BTreeMap<String, String>) -> Json {
        let mut resources = json!({});
        for (name, node) in self.declared() {
            let mut options = json!({"create_before_destroy": node.create_before_destroy});
            if node.has_moved {
                options["moved_from"] = json!(name);
            }
            if let Some(id) = imports.get(name) {
                options["import"] = json!(id);
            }
            resources[self.resource_name(name)] = json!({
                "type": node.resource_type.name,
                "inputs": self.settings(name, |other| format!("${{{}.id}}", self.resource_name(other))).to_inputs(),
                "depends_on": Vec::from_iter(self.targets(name, Link::DependsOn).map(|each| self.resource_name(each))),
                "options": options,
            });
        }
        json!({"version": 1, "resources": resources})
    }

    pub fn for_tofu(&self) -> Json {
        let address = |name: &str| format!("{}.{}", self.nodes[name].resource_type.name, self.resource_name(name));
        let mut file = json!({"terraform": {"required_providers": {"cloud": {"source": SOURCE}}}});
        let mut moves = Vec::new();
        for (name, node) in self.declared() {
            let mut block = self.settings(name, |other| format!("${{{}.id}}", address(other))).to_inputs();
            block["depends_on"] = self.targets(name, Link::DependsOn).map(address).collect();
            if node.create_before_destroy {
                block["lifecycle"] = json!({"create_before_destroy": true});
            }
            if node.has_moved {
                moves.push(json!({"from": format!("{}.{name}", node.resource_type.name), "to": address(name)}));
            }
            file["resource"][node.resource_type.name][self.resource_name(name)] = block;
        }
        file["moved"] = moves.into();
        file
    }
}
