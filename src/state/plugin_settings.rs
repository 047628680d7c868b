//! Parses the `providers` and `provisioners` of a YAML file. Scenarios and deployments write them alike.

use std::path::{Path, PathBuf};

use super::steps::{OnFailure, When};
use crate::discovery::{Kind, Location, PluginSpec, ToSpec};
use crate::error::{Error, Result};
use crate::formats::Node;
use crate::host::Config;
use crate::provider::Parameters;
use crate::value::Map;

/// A provider to start: an entry of `providers`, or the one that a token implies.
#[derive(Clone)]
pub(crate) struct ProviderSettings {
    pub(crate) line: usize,
    pub(crate) spec: PluginSpec,
    pub(crate) config: Map,
    pub(crate) parameters: Vec<String>,
}

/// Says what is wrong with an entry of `providers` that nothing uses, and that may be meant for the `implied` plugin.
pub(crate) fn overlooked_provider(implied: &PluginSpec) -> String {
    format!(
        "nothing uses this provider, and {implied} would run undeclared. If it is meant for that, call it {}, and check \
         its plugin. If not, declare {implied} too",
        implied.name
    )
}

/// A provisioner to run: a scenario's `provision` step, or an item of a resource's `provisioners`.
#[derive(Clone)]
pub(crate) struct ProvisionerSettings {
    pub(crate) line: usize,
    pub(crate) spec: PluginSpec,
    pub(crate) inputs: Map,
    pub(crate) connection: Map,
    pub(crate) when: When,
    pub(crate) on_failure: OnFailure,
}

impl ProviderSettings {
    /// Returns a configuration that has these values, and the provider's parameters.
    pub(crate) fn config_with(&self, values: Map) -> Config {
        let config = Config::from(values);
        if self.parameters.is_empty() {
            config
        } else {
            config.with_parameters(Parameters::Args(self.parameters.clone()))
        }
    }
}

/// The parser of one kind of file. Only the meaning of a reference differs between the kinds.
pub(crate) trait SettingsParser {
    /// The directory that the file's relative paths start from.
    fn directory(&self) -> &Path;

    /// Is given each value that may hold references, before that is parsed.
    fn check_references(&mut self, node: &Node<'_>) -> Result<()>;

    /// Parses one entry of `providers`.
    fn parse_provider(&mut self, name: &str, node: &Node<'_>) -> Result<ProviderSettings> {
        node.allow_only_keys("plugin config parameters working_dir")?;
        let mut spec = match node.get("plugin") {
            Some(plugin) => self.parse_spec(&plugin, Kind::Provider)?,
            None => name.to_spec(Kind::Provider).map_err(|error| node.error(error))?,
        };
        spec.working_dir = node.read("working_dir", Node::text)?.map(|path| self.directory().join(path));
        Ok(ProviderSettings {
            line: node.line(),
            spec,
            config: self.parse_map(node, "config")?,
            parameters: parse_strings(node, "parameters")?,
        })
    }

    /// Parses a plugin's name or path. A relative path starts from the file's directory.
    fn parse_spec(&self, node: &Node<'_>, kind: Kind) -> Result<PluginSpec> {
        let mut spec = node.text()?.to_spec(kind).map_err(|error| node.error(error))?;
        if let Location::Path(path) = &mut spec.location {
            *path = self.directory().join(&path).components().collect();
        }
        Ok(spec)
    }

    /// Parses one item of a resource's `provisioners`.
    fn parse_attached_provisioner(&mut self, node: &Node<'_>) -> Result<ProvisionerSettings> {
        node.allow_only_keys("provision inputs connection when on_failure")?;
        let name = node.get("provision").ok_or_else(|| node.error("provision has to name the provisioner"))?;
        self.parse_provisioner(&name, node)
    }

    /// Parses the settings in `node` of the provisioner that `name` names.
    fn parse_provisioner(&mut self, name: &Node<'_>, node: &Node<'_>) -> Result<ProvisionerSettings> {
        Ok(ProvisionerSettings {
            line: name.line(),
            spec: self.parse_spec(name, Kind::Provisioner)?,
            inputs: self.parse_map(node, "inputs")?,
            connection: self.parse_map(node, "connection")?,
            when: node.read("when", parse_when)?.unwrap_or(When::Create),
            on_failure: node.read("on_failure", parse_on_failure)?.unwrap_or(OnFailure::Fail),
        })
    }

    /// Parses the map under a key, which may hold references and `fn::secret` marks. An absent key is an empty map.
    fn parse_map(&mut self, parent: &Node<'_>, key: &str) -> Result<Map> {
        let mut map = Map::new();
        let Some(node) = parent.get(key) else { return Ok(map) };
        self.check_references(&node)?;
        for (key, entry) in node.entries()? {
            if key == "fn::secret" {
                return Err(entry.error("fn::secret goes around each value, not around all"));
            }
            map.insert(key.into(), entry.value.clone().with_secret_marks());
        }
        Ok(map)
    }
}

/// Returns the absolute directory that the relative paths in a file start from.
pub(crate) fn base_directory(path: &Path) -> Result<PathBuf> {
    // A path in one of these is an open file descriptor, such as `/dev/stdin`. It does not say where the file is.
    const DESCRIPTOR_DIRECTORIES: [&str; 3] = ["/dev", "/dev/fd", "/proc/self/fd"];
    let not_found = |error| Error::io(format!("find {}", path.display()), &error);
    let mut directory = std::path::absolute(path).map_err(not_found)?;
    directory.pop();
    let is_descriptor = DESCRIPTOR_DIRECTORIES.iter().any(|descriptors| directory == Path::new(descriptors));
    if is_descriptor { std::env::current_dir().map_err(not_found) } else { Ok(directory) }
}

pub(crate) fn parse_strings(parent: &Node<'_>, key: &str) -> Result<Vec<String>> {
    parent.read_items(key, |item| item.text().map(String::from))
}

fn parse_when(node: &Node<'_>) -> Result<When> {
    match node.value.as_str() {
        Some("create") => Ok(When::Create),
        Some("destroy") => Ok(When::Destroy),
        _ => Err(node.expected("create or destroy")),
    }
}

fn parse_on_failure(node: &Node<'_>) -> Result<OnFailure> {
    match node.value.as_str() {
        Some("fail") => Ok(OnFailure::Fail),
        Some("continue") => Ok(OnFailure::Continue),
        _ => Err(node.expected("fail or continue")),
    }
}
