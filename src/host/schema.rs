//! The methods that return a provider's schema.

use super::ProviderHandle;
use crate::error::{Error, Result};
use crate::pulumi::PackageSchema;
use crate::run::Run;
use crate::value::{Map, Value, suggestion, token};

impl ProviderHandle {
    /// Returns the provider's schema, as JSON text.
    ///
    /// # Errors
    ///
    /// [`Error::Unimplemented`] if the provider has none.
    pub fn schema(&self, run: &Run) -> Result<String> {
        self.start(run)?;
        let package = self.package();
        self.protocol(run).schema(package.as_ref())
    }

    /// Returns the schema's entry for one resource, function or type. `data.NAME` is a Terraform data source.
    ///
    /// # Errors
    ///
    /// Those of [`schema`](Self::schema), and [`Error::Invalid`] if the schema has no such entry or is not JSON.
    pub fn schema_of(&self, run: &Run, token: &str) -> Result<Value> {
        let schema_error = |reason: String| Error::Invalid(format!("the schema of {} {reason}", self.spec()));
        let text = self.schema(run)?;
        let package = PackageSchema::parse(&text).unwrap_or_default();
        let token = package.resolve_in_any_section(token)?;
        let schema = Value::from_json(&text).map_err(|error| schema_error(format!("is not JSON: {error}")))?;
        let (section_names, name): (&[&str], _) = match token::terraform_data_source(token) {
            Some(name) => (&["data_source_schemas"], name),
            None if token::is_terraform_function(token) => {
                (&["functions"], token::terraform_function(token).unwrap_or(token))
            }
            None => (&["resources", "resource_schemas", "data_source_schemas", "functions", "types"], token),
        };
        let sections = || section_names.iter().filter_map(|section| schema[section].as_map());
        sections().find_map(|section| section.get(name).cloned()).ok_or_else(|| {
            let hint = suggestion(name, sections().flat_map(Map::keys));
            schema_error(format!("has no resource, function or type {token}{hint}"))
        })
    }
}
