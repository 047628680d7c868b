//! The values that references name, as a plan or an apply comes to know them.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use super::ephemeral::OpenEphemerals;
use super::graph::{Graph, NodeId, Spec};
use crate::discovery::PluginSpec;
use crate::error::{Error, Result};
use crate::formats::references::{self, Template};
use crate::host::{Config, Host, ProviderHandle};
use crate::props;
use crate::resource::Resource;
use crate::run::Run;
use crate::state::steps::Step;
use crate::value::{Map, PathStep, PropertyPath, Value};

/// What is known of each node of a graph. A node's task sets its value, before the tasks of its dependents begin.
pub(super) struct Values<'a> {
    host: &'a Host,
    pub(super) graph: Arc<Graph>,
    /// The directory that plugins run in.
    pub(super) directory: PathBuf,
    results: Vec<OnceLock<NodeResult>>,
    providers: Vec<OnceLock<ResolvedProvider>>,
    pub(super) ephemerals: OpenEphemerals,
}

/// The id and outputs of a resource, or the result of data.
#[derive(Clone)]
pub(super) struct NodeResult {
    /// A map whose only key is the node's name, so that a reference such as `note.outputs.size` is a path in it.
    named: Arc<Map>,
    /// Whether an output that is missing may yet appear. A Pulumi preview leaves out what it does not know.
    is_incomplete: bool,
    pub(super) change: Change,
}

/// What the plan does to a node, as far as its dependents care. The variants go from the least change to the greatest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Change {
    None,
    InPlace,
    /// It does not exist until the apply has made it.
    New,
    /// The apply will fail or skip it, because of an interrupted create.
    Blocked,
}

/// A provider with the references in its configuration resolved.
pub(super) struct ResolvedProvider {
    pub(super) plugin: PluginSpec,
    pub(super) config: Config,
    /// Whether its configuration holds no unknown.
    pub(super) is_known: bool,
    /// The shared provider through which data is read. The first read makes it.
    handle: OnceLock<Result<ProviderHandle>>,
}

impl NodeResult {
    fn new(name: &str, value: impl Into<Value>, change: Change) -> NodeResult {
        NodeResult { named: Arc::new(props! { name: value.into() }), is_incomplete: false, change }
    }

    pub(super) fn unknown(name: &str) -> NodeResult {
        NodeResult::new(name, Value::Unknown, Change::New)
    }

    pub(super) fn of_resource(name: &str, resource: &Resource) -> NodeResult {
        NodeResult::new(name, resource.id_and_outputs(), Change::None)
    }

    /// The result for a resource as it will be after a change.
    pub(super) fn of_preview(name: &str, preview: &Resource, change: Change, is_incomplete: bool) -> NodeResult {
        let mut value = preview.id_and_outputs();
        if preview.id.is_empty() || (is_incomplete && change == Change::New) {
            value.set("id", Value::Unknown);
        }
        NodeResult { is_incomplete, ..NodeResult::new(name, value, change) }
    }
}

impl<'a> Values<'a> {
    pub(super) fn new(host: &'a Host, graph: Arc<Graph>, directory: PathBuf) -> Values<'a> {
        let results = graph.nodes.iter().map(|_| OnceLock::new()).collect();
        let providers = graph.nodes.iter().map(|_| OnceLock::new()).collect();
        Values { host, graph, directory, results, providers, ephemerals: OpenEphemerals::default() }
    }

    /// Returns values for the same graph, none of which is known yet.
    pub(super) fn cleared(&self) -> Values<'a> {
        Values::new(self.host, self.graph.clone(), self.directory.clone())
    }

    pub(super) fn result(&self, id: NodeId) -> Option<&NodeResult> {
        self.results[id].get()
    }

    pub(super) fn set_result(&self, id: NodeId, result: NodeResult) {
        self.results[id].get_or_init(|| result);
    }

    /// The greatest change that the plan makes to anything that a node depends on.
    pub(super) fn change_below(&self, id: NodeId) -> Change {
        let dependencies = self.graph.nodes[id].dependencies.iter();
        dependencies.filter_map(|each| Some(self.result(*each)?.change)).max().unwrap_or(Change::None)
    }

    /// Resolves the configuration of a provider's node.
    pub(super) fn resolve_provider(&self, id: NodeId) -> Result<()> {
        let Spec::Provider(provider) = &self.graph.nodes[id].declared.spec else { return Ok(()) };
        let config = Config { values: self.expand_map(id, &provider.config.values)?, ..provider.config.clone() };
        let mut plugin = provider.plugin.clone();
        plugin.working_dir.get_or_insert_with(|| self.directory.clone());
        let is_known = !config.values.values().any(Value::contains_unknown);
        self.providers[id].get_or_init(|| ResolvedProvider { plugin, config, is_known, handle: OnceLock::new() });
        self.set_result(id, NodeResult::new("", Value::Null, self.change_below(id)));
        Ok(())
    }

    /// The provider of a resource or data, and the greatest change to what that provider depends on.
    pub(super) fn provider_of(&self, id: NodeId) -> (&ResolvedProvider, Change) {
        let provider = self.graph.nodes[id].provider.expect("a resource or data has a provider");
        let resolved = self.providers[provider].get().expect("a provider is resolved before its users");
        (resolved, self.result(provider).map_or(Change::None, |result| result.change))
    }

    /// The provider that is declared under a name, once its configuration has been resolved.
    pub(super) fn provider_named(&self, name: &str) -> Option<&ResolvedProvider> {
        self.providers[self.graph.find_provider(name)?].get()
    }

    /// Calls the function or data source of a node, or opens its ephemeral resource, and sets its result.
    pub(super) fn read_data(&self, run: &Run, id: NodeId, token: &str, inputs: Map) -> Result<()> {
        let (provider, _) = self.provider_of(id);
        let handle =
            provider.handle.get_or_init(|| self.host.shared_provider(&provider.plugin, provider.config.clone()));
        let outputs = if self.graph.is_ephemeral(id) {
            let ephemeral = handle.clone()?.open_ephemeral(run, token, inputs)?;
            let outputs = ephemeral.traceable_outputs();
            self.ephemerals.add(id, ephemeral);
            outputs
        } else {
            handle.clone()?.invoke(run, token, inputs)?
        };
        self.set_result(id, NodeResult::new(self.graph.name(id), props! { "outputs": outputs }, self.change_below(id)));
        Ok(())
    }
}

/// Expanding references. A node that has no result yet is unknown.
impl Values<'_> {
    pub(super) fn expand_map(&self, id: NodeId, map: &Map) -> Result<Map> {
        let look_up = |reference: &str| self.look_up(reference);
        references::expand_map(map, &look_up).map_err(|error| self.graph.nodes[id].declared.error(None, error))
    }

    pub(super) fn expand(&self, value: &Value) -> Result<Value> {
        references::expand(value, &|reference| self.look_up(reference))
    }

    /// Returns the outputs of the deployment.
    pub(super) fn outputs(&self) -> Result<Map> {
        let mut outputs = Vec::new();
        for output in &self.graph.outputs {
            outputs.push((output.name.clone(), self.expand(&output.spec).map_err(|error| output.error(None, error))?));
        }
        Ok(outputs.into_iter().collect())
    }

    /// Returns a resource's provisioners with their references resolved. Those to `self` are resolved as a step begins.
    pub(super) fn steps_of(&self, id: NodeId) -> Result<Vec<Step>> {
        let mut steps = Vec::new();
        for step in self.graph.resource(id).map_or(&[][..], |resource| &resource.steps) {
            let look_up =
                |reference: &str| if is_about_self(reference) { Ok(None) } else { self.look_up(reference).map(Some) };
            let resolve = |map| {
                Template::resolve_partly(map, &look_up)
                    .map_err(|error| self.graph.nodes[id].declared.error(None, error))
            };
            let [config, connection] = step.maps().map(resolve);
            let templates = [config?, connection?];

            let mut step = step.clone();
            for (map, template) in step.maps_mut().into_iter().zip(&templates) {
                *map = template.finish(&|_| Ok(Value::Unknown))?;
            }
            step.working_dir_unless_set(&self.directory);
            steps.push(step.prepare_first(move |resource, request| {
                let own = props! { "self": resource.id_and_outputs() };
                let look_up = |reference: &str| references::look_up(&own, reference);
                request.config = templates[0].finish(&look_up)?;
                request.connection = templates[1].finish(&look_up)?;
                Ok(())
            }));
        }
        Ok(steps)
    }

    /// Returns the value that a reference names. For a name that is not declared, a look-up in an empty map gives the error.
    fn look_up(&self, reference: &str) -> Result<Value> {
        let path: PropertyPath = reference.parse()?;
        match path.steps() {
            [PathStep::Key(name)] if name == "dir" => Ok(self.directory.display().to_string().into()),
            [PathStep::Key(name), PathStep::Key(variable)] if name == "env" => {
                let value = self.host.variable(variable).and_then(|value| value.to_str());
                value.map(Value::from).ok_or_else(|| Error::Invalid(format!("the variable {variable} is not UTF-8")))
            }
            [PathStep::Key(name), ..] => match self.graph.find(name).map(|id| self.result(id)) {
                Some(Some(result)) => match references::look_up(&result.named, reference) {
                    Err(_) if result.is_incomplete => Ok(Value::Unknown),
                    found => found,
                },
                Some(None) => Ok(Value::Unknown),
                None => references::look_up(&Map::new(), reference),
            },
            _ => references::look_up(&Map::new(), reference),
        }
    }
}

fn is_about_self(reference: &str) -> bool {
    reference.parse::<PropertyPath>().is_ok_and(|path| path.starts_with(&PropertyPath::key("self")))
}
