//! A resource that a program declared in a dry run, and from which a record can be created.

use super::Options;
use crate::discovery::PluginSpec;
use crate::error::{Error, Result};
use crate::host::Config;
use crate::resource::Urn;
use crate::value::Map;

/// The most resources that an error message lists.
const MAX_LISTED: usize = 20;

/// A resource that a program declared, with everything that is needed to create it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Captured {
    /// The resource's type and name.
    pub urn: Urn,
    /// The inputs, as the program gave them. An input that comes from another resource is unknown.
    pub inputs: Map,
    /// The resource's provider, as the project would start it.
    pub provider: PluginSpec,
    /// That provider's configuration.
    pub config: Config,
    /// The resource options.
    pub options: Options,
    /// The names of the resource options that a record cannot honour, such as `import`. A record refuses a resource
    /// that has any.
    pub unsupported: Vec<String>,
}

impl Captured {
    /// Finds the one resource in `all` that has this name or URN.
    ///
    /// # Errors
    ///
    /// Returns [`Error::Invalid`] if no resource has the name, or if several do. The message lists the candidates.
    pub fn find<'a>(all: &'a [Captured], name: &str) -> Result<&'a Captured> {
        let has_name = |resource: &&Captured| resource.urn.name() == name || resource.urn.as_str() == name;
        let found: Vec<_> = all.iter().filter(has_name).collect();
        // The error lists URNs if a URN was asked for, and otherwise names.
        let label = |resource: &Captured| {
            if name.starts_with("urn:") { resource.urn.to_string() } else { resource.urn.name_value().to_string() }
        };
        match found[..] {
            [only] => Ok(only),
            [] => {
                let names = list(all.iter().map(label));
                Err(Error::Invalid(format!("no captured resource is named {name}; there are: {names}")))
            }
            _ => {
                let urns = list(found.iter().map(|resource| resource.urn.to_string()));
                Err(Error::Invalid(format!("several captured resources are named {name}; give one URN of: {urns}")))
            }
        }
    }
}

/// Joins the first [`MAX_LISTED`] names with commas.
fn list(names: impl Iterator<Item = String>) -> String {
    names.take(MAX_LISTED).collect::<Vec<_>>().join(", ")
}
