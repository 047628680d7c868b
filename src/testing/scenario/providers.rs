//! Chooses the provider of each step, while a scenario is parsed.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use crate::formats::Node;
use crate::state::plugin_settings::{ProviderSettings, overlooked_provider};
use crate::value::suggestion;
use crate::{Location, Map, PluginSpec, Result};

/// The entries of a scenario's `providers`, and what its steps have used so far.
#[derive(Default)]
pub(super) struct Providers {
    declared: BTreeMap<String, ProviderSettings>,
    used: BTreeSet<String>,
    /// The plugins that a step uses although no entry is for them.
    undeclared: HashSet<PluginSpec>,
}

impl Providers {
    pub(super) fn declare(&mut self, name: &str, provider: ProviderSettings) {
        self.declared.insert(name.into(), provider);
    }

    /// Returns the entry that a step names with `provider`.
    pub(super) fn named(&mut self, node: &Node<'_>) -> Result<ProviderSettings> {
        let name = node.text()?;
        self.take(name)
            .ok_or_else(|| node.error(format!("providers has no {name:?}{}", suggestion(name, self.declared.keys()))))
    }

    /// Returns the provider for a step that names none. It is the first of these that exists:
    ///
    /// 1. The entry that is named after the token's package.
    /// 2. The entry that uses the token's plugin. It is an error if several do.
    /// 3. That plugin with no configuration.
    pub(super) fn implied(&mut self, token: &Node<'_>) -> Result<ProviderSettings> {
        let spec = PluginSpec::for_token(token.text()?).map_err(|error| token.error(error))?;
        if let Some(mut provider) = self.take(&spec.name) {
            // A bare name such as `random` does not say whether it is Pulumi's or Terraform's, but the token does.
            if provider.spec.location == Location::Search && provider.spec.name == spec.name {
                provider.spec.kind = spec.kind;
            }
            return Ok(provider);
        }
        let uses_the_plugin = |(_, provider): &(&String, &ProviderSettings)| {
            provider.spec.kind == spec.kind && provider.spec.bare_name() == spec.name
        };
        let candidates: Vec<_> = self.declared.iter().filter(uses_the_plugin).collect();
        match candidates[..] {
            [] => {
                self.undeclared.insert(spec.clone());
                Ok(ProviderSettings { line: token.line(), spec, config: Map::new(), parameters: Vec::new() })
            }
            [(name, provider)] => {
                self.used.insert(name.clone());
                Ok(provider.clone())
            }
            _ => Err(token.error("several providers have this plugin; name one with provider")),
        }
    }

    /// Fails if no step uses an entry that seems to be meant for a plugin which is used undeclared. The scenario would
    /// test an installed release in place of the user's build.
    pub(super) fn require_none_overlooked(&self, root: &Node<'_>) -> Result<()> {
        for (name, node) in root.read("providers", Node::entries)?.unwrap_or_default() {
            let is_meant = |plugin: &&PluginSpec| self.declared[name].spec.may_be_meant_for(plugin);
            if !self.used.contains(name)
                && let Some(plugin) = self.undeclared.iter().find(is_meant)
            {
                return Err(node.error(overlooked_provider(plugin)));
            }
        }
        Ok(())
    }

    /// Returns the entry with this name, and notes that it is used.
    fn take(&mut self, name: &str) -> Option<ProviderSettings> {
        let provider = self.declared.get(name)?;
        self.used.insert(name.into());
        Some(provider.clone())
    }
}
