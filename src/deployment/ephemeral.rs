//! The ephemeral resources of a deployment: where their values may go, and the ones that are open.

use parking_lot::Mutex;

use super::graph::{Graph, NodeId, Spec};
use crate::error::Result;
use crate::formats::references::{self, Part};
use crate::host::Ephemeral;
use crate::run::Run;
use crate::state::record::Record;
use crate::value::{PathStep, PropertyPath, Value, token};

/// The ephemeral resources that one plan or apply has opened. Dropping this closes them, the newest first, since one
/// may use another.
#[derive(Default)]
pub(super) struct OpenEphemerals(Mutex<Vec<(NodeId, Ephemeral)>>);

impl OpenEphemerals {
    pub(super) fn add(&self, id: NodeId, ephemeral: Ephemeral) {
        self.0.lock().push((id, ephemeral));
    }

    /// Whether a node's ephemeral resource was opened, and has been closed since, as happens when its run ends.
    pub(super) fn has_closed(&self, id: NodeId) -> bool {
        self.0.lock().iter().any(|(node, ephemeral)| *node == id && !ephemeral.is_open())
    }

    /// Has another run than the one that opened them keep their values out of records too.
    pub(super) fn announce_to(&self, run: &Run) {
        for (_, ephemeral) in self.0.lock().iter() {
            run.secrets().note_ephemeral(&ephemeral.traceable_outputs());
        }
    }
}

impl Drop for OpenEphemerals {
    fn drop(&mut self) {
        while let Some(newest) = self.0.get_mut().pop() {
            drop(newest);
        }
    }
}

impl Graph {
    pub(super) fn is_ephemeral(&self, id: NodeId) -> bool {
        matches!(&self.nodes[id].declared.spec, Spec::Data(data) if token::terraform_ephemeral(&data.token).is_some())
    }

    fn uses_ephemeral(&self, id: NodeId) -> bool {
        self.nodes[id].dependencies.iter().any(|dependency| self.is_ephemeral(*dependency))
    }

    /// Fails if an output, an import or ordinary data refers to an ephemeral resource.
    pub(super) fn check_ephemeral_references(&self) -> Result<()> {
        for output in &self.outputs {
            if let Some(reference) = self.ephemeral_reference(&output.spec) {
                return Err(output.error(Some(&reference), refusal(&reference, "an output is stored")));
            }
        }
        for (id, node) in self.nodes.iter().enumerate() {
            let (values, reason) = match &node.declared.spec {
                Spec::Resource(resource) => (Vec::from_iter(&resource.import), "an id is stored"),
                Spec::Data(data) if !self.is_ephemeral(id) => {
                    (data.inputs.values().collect(), "this result may be stored")
                }
                _ => continue,
            };
            if let Some(reference) = values.into_iter().find_map(|value| self.ephemeral_reference(value)) {
                return Err(node.declared.error(Some(&reference), refusal(&reference, reason)));
            }
        }
        Ok(())
    }

    /// Fails if an input of a resource refers to an ephemeral resource, and is not write-only. Only the provider of the
    /// resource's `record` knows that.
    pub(super) fn check_ephemeral_inputs(&self, run: &Run, id: NodeId, record: &mut Record<'_>) -> Result<()> {
        let (Some(resource), true) = (self.resource(id), self.uses_ephemeral(id)) else { return Ok(()) };
        for (key, value) in &record.storable(run, &resource.inputs)? {
            if let Some(reference) = self.ephemeral_reference(value) {
                let reason = refusal(&reference, &format!("the input {key} is not write-only"));
                return Err(self.nodes[id].declared.error(Some(&reference), reason));
            }
        }
        Ok(())
    }

    /// Returns whether each node is a provider that is configured with an ephemeral value, or data or a provider that
    /// such a one needs.
    pub(super) fn needed_for_ephemeral_config(&self) -> Vec<bool> {
        let is_provider = |id: &NodeId| matches!(self.nodes[*id].declared.spec, Spec::Provider(_));
        let mut unvisited: Vec<NodeId> =
            (0..self.nodes.len()).filter(|id| is_provider(id) && self.uses_ephemeral(*id)).collect();
        let mut is_needed = vec![false; self.nodes.len()];
        while let Some(id) = unvisited.pop() {
            if self.resource(id).is_none() && !std::mem::replace(&mut is_needed[id], true) {
                unvisited.extend(&self.nodes[id].dependencies);
            }
        }
        is_needed
    }

    /// Returns the first reference to an ephemeral resource in a declared value.
    fn ephemeral_reference(&self, value: &Value) -> Option<String> {
        let Value::String(text) = value else {
            return value.children().find_map(|child| self.ephemeral_reference(child));
        };
        for part in references::split(text).ok()? {
            if let Part::Reference(reference) = part
                && let Ok(path) = reference.parse::<PropertyPath>()
                && let [PathStep::Key(name), ..] = path.steps()
                && self.find(name).is_some_and(|id| self.is_ephemeral(id))
            {
                return Some(reference.into());
            }
        }
        None
    }
}

fn refusal(reference: &str, reason: &str) -> String {
    format!("${{{reference}}} is ephemeral, and {reason}")
}
