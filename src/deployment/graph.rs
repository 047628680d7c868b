//! Checks a deployment's declarations, and finds what depends on what. Nothing is started.

use std::collections::{BTreeSet, HashMap};

use super::declaration::{DataSpec, Declared, Deployment, ProviderSpec, ResourceSpec};
use super::reference::has_mangled_reference;
use super::scheduler::{Dependencies, Wait};
use crate::discovery::PluginSpec;
use crate::error::{Error, Result};
use crate::formats::check_depth;
use crate::formats::references::{self, Part};
use crate::host::{Config, Host};
use crate::state::plugin_settings::overlooked_provider;
use crate::state::steps::When;
use crate::value::{PathStep, PropertyPath, Value, suggestion};

/// The names that references already have a meaning for.
pub(super) const RESERVED_NAMES: [&str; 3] = ["env", "dir", "self"];
const MAX_NAME_LEN: usize = 90;
/// How many of the names in a cycle its error lists.
const MAX_CYCLE_SHOWN: usize = 10;

/// The index of a node.
pub(super) type NodeId = usize;

/// A deployment's resources, data and providers, which are known to have no cycle and no bad reference.
pub(super) struct Graph {
    /// The resources come first, then the data, and then the providers.
    pub(super) nodes: Vec<Node>,
    pub(super) outputs: Vec<Declared<Value>>,
    /// The nodes that the outputs refer to.
    output_dependencies: BTreeSet<NodeId>,
    /// The providers that are declared, and not only implied by a type.
    providers: HashMap<String, NodeId>,
    /// The resources and the data.
    by_name: HashMap<String, NodeId>,
}

pub(super) struct Node {
    pub(super) declared: Declared<Spec>,
    /// For a resource or data, its provider.
    pub(super) provider: Option<NodeId>,
    /// The nodes that it refers to or waits for, including its provider.
    pub(super) dependencies: BTreeSet<NodeId>,
}

pub(super) enum Spec {
    Resource(Box<ResourceSpec>),
    Data(DataSpec),
    Provider(Box<ProviderSpec>),
}

/// What the references in a value may name, besides `env` and `dir`.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Visible {
    Others,
    OthersAndSelf,
    /// In a destroy step. By then the others may be gone, or not yet be made.
    OnlySelf,
}

impl Graph {
    pub(super) fn new(deployment: &Deployment, host: &Host) -> Result<Graph> {
        let mut graph = Graph {
            nodes: Vec::new(),
            outputs: deployment.outputs.clone(),
            output_dependencies: BTreeSet::new(),
            providers: HashMap::new(),
            by_name: HashMap::new(),
        };
        for resource in &deployment.resources {
            graph.add_named(resource, Spec::Resource(resource.spec.clone().into()))?;
        }
        for data in &deployment.data {
            graph.add_named(data, Spec::Data(data.spec.clone()))?;
        }
        let resource_and_data_count = graph.nodes.len();
        let mut providers = HashMap::new();
        for provider in &deployment.providers {
            let spec = provider.spec.clone().map_err(|error| provider.error(None, error))?;
            let id = graph.add(provider, Spec::Provider(spec.into()));
            if providers.insert(provider.name.clone(), id).is_some() {
                return Err(provider.error(None, "two providers have this name"));
            }
        }
        let mut defaults = HashMap::new();
        for id in 0..resource_and_data_count {
            graph.nodes[id].provider = Some(graph.choose_provider(id, &providers, &mut defaults)?);
        }
        graph.require_no_overlooked_provider(&providers, &defaults)?;
        for id in 0..graph.nodes.len() {
            graph.nodes[id].dependencies = graph.find_dependencies(&graph.nodes[id], host)?;
        }
        graph.output_dependencies = graph.check_outputs(host)?;
        graph.providers = providers;
        graph.check_moves()?;
        graph.require_no_cycle()?;
        Ok(graph)
    }

    pub(super) fn find(&self, name: &str) -> Option<NodeId> {
        self.by_name.get(name).copied()
    }

    pub(super) fn find_provider(&self, name: &str) -> Option<NodeId> {
        self.providers.get(name).copied()
    }

    pub(super) fn resources(&self) -> impl Iterator<Item = (NodeId, &ResourceSpec)> {
        (0..self.nodes.len()).map_while(|id| Some((id, self.resource(id)?)))
    }

    pub(super) fn resource(&self, id: NodeId) -> Option<&ResourceSpec> {
        if let Spec::Resource(resource) = &self.nodes[id].declared.spec { Some(resource) } else { None }
    }

    pub(super) fn name(&self, id: NodeId) -> &str {
        &self.nodes[id].declared.name
    }

    /// Whether another node or an output depends on each node.
    pub(super) fn referenced(&self) -> Vec<bool> {
        let mut is_referenced = vec![false; self.nodes.len()];
        for id in self.nodes.iter().flat_map(|node| &node.dependencies).chain(&self.output_dependencies) {
            is_referenced[*id] = true;
        }
        is_referenced
    }

    /// Returns, for each node, whether it is in `start` or one of those depends on it, directly or through others.
    pub(super) fn closure(&self, start: impl IntoIterator<Item = NodeId>) -> Vec<bool> {
        let mut is_reached = vec![false; self.nodes.len()];
        let mut unvisited = Vec::from_iter(start);
        while let Some(id) = unvisited.pop() {
            if !std::mem::replace(&mut is_reached[id], true) {
                unvisited.extend(&self.nodes[id].dependencies);
            }
        }
        is_reached
    }

    /// The names of the resources that a node depends on, directly or through data and providers.
    pub(super) fn resource_dependencies(&self, id: NodeId) -> BTreeSet<String> {
        let mut names = BTreeSet::new();
        let mut seen = BTreeSet::new();
        let mut unvisited = Vec::from_iter(&self.nodes[id].dependencies);
        while let Some(&next) = unvisited.pop() {
            if self.resource(next).is_some() {
                names.insert(self.name(next).to_owned());
            } else if seen.insert(next) {
                unvisited.extend(&self.nodes[next].dependencies);
            }
        }
        names
    }

    /// Returns one task for each node, which waits for the tasks of that node's dependencies.
    pub(super) fn tasks(&self) -> Dependencies {
        let mut tasks = Dependencies::new(self.nodes.len());
        for (id, node) in self.nodes.iter().enumerate() {
            for dependency in &node.dependencies {
                tasks.add(id, Wait::ForSuccess, *dependency);
            }
        }
        tasks
    }
}

/// Building and checking.
impl Graph {
    fn add<T>(&mut self, declared: &Declared<T>, spec: Spec) -> NodeId {
        let declared = Declared { name: declared.name.clone(), spec, place: declared.place.clone() };
        self.nodes.push(Node { declared, provider: None, dependencies: BTreeSet::new() });
        self.nodes.len() - 1
    }

    fn add_named<T>(&mut self, declared: &Declared<T>, spec: Spec) -> Result<()> {
        require_valid_name(&declared.name).map_err(|error| declared.error(None, error))?;
        let id = self.add(declared, spec);
        if RESERVED_NAMES.contains(&declared.name.as_str()) || self.by_name.insert(declared.name.clone(), id).is_some()
        {
            return Err(declared.error(None, "this name is taken"));
        }
        Ok(())
    }

    /// Returns the provider of a resource or data.
    ///
    /// If it names none, its token implies a plugin. It then gets the provider that is named after that plugin, or else
    /// the only one that is declared for it, or else a new one with no configuration. `defaults` caches that choice.
    fn choose_provider(
        &mut self,
        id: NodeId,
        declared_providers: &HashMap<String, NodeId>,
        defaults: &mut HashMap<PluginSpec, NodeId>,
    ) -> Result<NodeId> {
        let declared = &self.nodes[id].declared;
        let (token, name) = match &declared.spec {
            Spec::Resource(resource) => (&resource.type_token, &resource.provider),
            Spec::Data(data) => (&data.token, &data.provider),
            Spec::Provider(_) => unreachable!("a provider has no provider"),
        };
        if let Some(name) = name {
            return declared_providers.get(name).copied().ok_or_else(|| {
                let hint = suggestion(name, declared_providers.keys());
                declared.error(Some(name), format_args!("no provider is declared as {name:?}{hint}"))
            });
        }
        let plugin = PluginSpec::for_token(token).map_err(|error| declared.error(None, error))?;
        if let Some(provider) = defaults.get(&plugin) {
            return Ok(*provider);
        }
        let serves = |id: &&NodeId| match &self.nodes[**id].declared.spec {
            Spec::Provider(provider) => {
                provider.plugin.kind == plugin.kind && provider.plugin.bare_name() == plugin.name
            }
            _ => false,
        };
        let candidates: Vec<NodeId> = declared_providers.values().filter(serves).copied().collect();
        let provider = match (declared_providers.get(&plugin.name), &candidates[..]) {
            (Some(namesake), _) if candidates.is_empty() || candidates.contains(namesake) => *namesake,
            (_, [only]) => *only,
            (_, []) => {
                let spec = Spec::Provider(ProviderSpec { plugin: plugin.clone(), config: Config::default() }.into());
                self.add(&Declared { name: plugin.name.clone(), spec: (), place: None }, spec)
            }
            _ => return Err(declared.error(None, format_args!("several providers are {plugin}; say which it uses"))),
        };
        defaults.insert(plugin, provider);
        Ok(provider)
    }

    /// Fails if nothing uses a declared provider that seems to be meant for a plugin which is used undeclared. That
    /// plugin would run with no configuration, and so might act on another server.
    fn require_no_overlooked_provider(
        &self,
        declared: &HashMap<String, NodeId>,
        defaults: &HashMap<PluginSpec, NodeId>,
    ) -> Result<()> {
        let used: BTreeSet<NodeId> = self.nodes.iter().filter_map(|node| node.provider).collect();
        let declared = BTreeSet::from_iter(declared.values().copied());
        for id in declared.difference(&used) {
            let unused = &self.nodes[*id].declared;
            let Spec::Provider(provider) = &unused.spec else { continue };
            let mut undeclared = defaults.iter().filter(|(_, id)| !declared.contains(id)).map(|(plugin, _)| plugin);
            if let Some(plugin) = undeclared.find(|plugin| provider.plugin.may_be_meant_for(plugin)) {
                return Err(unused.error(None, overlooked_provider(plugin)));
            }
        }
        Ok(())
    }

    fn find_dependencies(&self, node: &Node, host: &Host) -> Result<BTreeSet<NodeId>> {
        let declared = &node.declared;
        let mut found = BTreeSet::from_iter(node.provider);
        let (inputs, depends_on) = match &declared.spec {
            Spec::Resource(resource) => (&resource.inputs, &resource.depends_on[..]),
            Spec::Data(data) => (&data.inputs, &data.depends_on[..]),
            Spec::Provider(provider) => (&provider.config.values, &[][..]),
        };
        for name in depends_on {
            found.insert(self.find(name).ok_or_else(|| declared.error(Some(name), self.not_declared(name)))?);
        }
        let mut maps = vec![(inputs, Visible::Others)];
        if let Spec::Resource(resource) = &declared.spec {
            for step in &resource.steps {
                let visible = if step.when == When::Destroy { Visible::OnlySelf } else { Visible::OthersAndSelf };
                maps.extend(step.maps().map(|map| (map, visible)));
            }
            if let Some(id) = &resource.import {
                self.add_references(declared, id, Visible::Others, host, &mut found)?;
            }
        }
        for (map, visible) in maps {
            check_depth(map).map_err(|error| declared.error(None, error))?;
            for value in map.values() {
                self.add_references(declared, value, visible, host, &mut found)?;
            }
        }
        Ok(found)
    }

    /// Checks each reference in a value, and adds the nodes that they name to `found`.
    fn add_references<T>(
        &self,
        declared: &Declared<T>,
        value: &Value,
        visible: Visible,
        host: &Host,
        found: &mut BTreeSet<NodeId>,
    ) -> Result<()> {
        if let Value::String(text) = value {
            if has_mangled_reference(text) {
                return Err(declared.error(None, "a reference was turned into JSON text too early; use json_text"));
            }
            for part in references::split(text).map_err(|error| declared.error(None, error))? {
                if let Part::Reference(reference) = part {
                    let bad = |reason| declared.error(Some(reference), format_args!("${{{reference}}}: {reason}"));
                    found.extend(self.check_reference(reference, visible, host).map_err(bad)?);
                }
            }
        }
        for child in value.children() {
            self.add_references(declared, child, visible, host, found)?;
        }
        Ok(())
    }

    /// Returns the node that a reference names, if it names one, or else what is wrong with it.
    fn check_reference(&self, reference: &str, visible: Visible, host: &Host) -> Result<Option<NodeId>, String> {
        let path: PropertyPath = reference.parse().map_err(|error: Error| error.to_string())?;
        let key = |index: usize| match path.steps().get(index) {
            Some(PathStep::Key(key)) => key.as_str(),
            _ => "",
        };
        let named = match (key(0), visible) {
            ("dir", _) if path.steps().len() == 1 => return Ok(None),
            ("dir", _) => return Err("write only dir, and put the rest of the path after the brace".into()),
            ("env", _) if path.steps().len() != 2 => return Err("write env.NAME".into()),
            ("env", _) if host.variable(key(1)).is_some() => return Ok(None),
            ("env", _) => return Err("that environment variable is not set".into()),
            ("self", Visible::Others) => return Err("only a provisioner can refer to self".into()),
            ("self", _) => None,
            (_, Visible::OnlySelf) => return Err("a provisioner that runs on destroy can refer only to self".into()),
            (name, _) => Some(self.find(name).ok_or_else(|| self.not_declared(name))?),
        };
        let has_id = named.is_none_or(|id| self.resource(id).is_some());
        match key(1) {
            "outputs" => Ok(named),
            "id" if has_id && path.steps().len() == 2 => Ok(named),
            _ if has_id => Err(format!("write {0}.id, or {0}.outputs and the output's name", key(0))),
            _ => Err(format!("write {}.outputs and the output's name", key(0))),
        }
    }

    fn not_declared(&self, name: &str) -> String {
        let is_like_variable = name.chars().all(|each| each.is_ascii_uppercase() || each == '_');
        if is_like_variable && !name.is_empty() {
            return format!(
                "nothing is declared as {name:?}. Write env.{name} for a variable, or $${{ for a literal ${{"
            );
        }
        format!("nothing is declared as {name:?}{}", suggestion(name, self.by_name.keys()))
    }

    /// Returns the nodes that the outputs refer to.
    fn check_outputs(&self, host: &Host) -> Result<BTreeSet<NodeId>> {
        let mut found = BTreeSet::new();
        let mut names = BTreeSet::new();
        for output in &self.outputs {
            if !names.insert(&output.name) {
                return Err(output.error(None, "two outputs have this name"));
            }
            self.add_references(output, &output.spec, Visible::Others, host, &mut found)?;
        }
        Ok(found)
    }

    fn check_moves(&self) -> Result<()> {
        let mut taken = BTreeSet::new();
        for (id, resource) in self.resources() {
            let Some(old_name) = &resource.moved_from else { continue };
            let error =
                |reason: &str| self.nodes[id].declared.error(Some(old_name), format_args!("moved_from: {reason}"));
            require_valid_name(old_name).map_err(|reason| error(&reason.to_string()))?;
            if self.find(old_name).is_some_and(|other| other != id && self.resource(other).is_some()) {
                return Err(error(&format!("{old_name} is still declared")));
            }
            if !taken.insert(old_name) {
                return Err(error(&format!("another resource is moved from {old_name} too")));
            }
        }
        Ok(())
    }

    fn require_no_cycle(&self) -> Result<()> {
        let dependencies: Vec<Vec<NodeId>> =
            self.nodes.iter().map(|node| Vec::from_iter(node.dependencies.clone())).collect();
        let Some(cycle) = super::order::sort(&dependencies).first_cycle else { return Ok(()) };
        let mut names: Vec<&str> = cycle.iter().take(MAX_CYCLE_SHOWN).map(|id| self.name(*id)).collect();
        if cycle.len() > MAX_CYCLE_SHOWN {
            names.push("…");
        }
        names.push(names[0]);
        Err(self.nodes[cycle[0]].declared.error(None, format_args!("it depends on itself: {}", names.join(" -> "))))
    }
}

/// Checks the name of a deployment, a resource or data.
pub(super) fn require_valid_name(name: &str) -> Result<()> {
    let is_word = |char: char| char.is_ascii_alphanumeric() || char == '_';
    if name.len() <= MAX_NAME_LEN && name.starts_with(is_word) && name.chars().all(|char| is_word(char) || char == '-')
    {
        return Ok(());
    }
    Err(Error::Invalid(format!(
        "{name:.100?} is not a name. Use up to {MAX_NAME_LEN} ASCII letters, digits and _, and after the first character also -"
    )))
}
