//! Finds the mistakes in a verification's own arguments, before anything is created.

use super::Verify;
use crate::formats::references::{self, Part};
use crate::provider::schema::SchemaRequest;
use crate::provider::{CheckRequest, restore_marks};
use crate::value::{PathStep, PropertyPath, suggestion};
use crate::{Error, Map, ProviderHandle, Result, Run, Schema, Value};

/// Returns whether a reference in an import id is to the resource that is being verified.
pub(in crate::testing) fn names_verified_resource(reference: &str) -> bool {
    let path = reference.parse::<PropertyPath>().unwrap_or_default();
    path == PropertyPath::key("id") || path.starts_with(&PropertyPath::key("outputs"))
}

impl Verify {
    /// Returns the inputs with the update laid over them. An input that was secret stays so.
    pub(super) fn updated_inputs(&self) -> Map {
        let mut inputs = self.inputs.clone();
        inputs.extend(self.update.clone());
        restore_marks(&self.inputs, &mut inputs);
        inputs
    }

    /// Returns [`Error::Invalid`] if a check would fail, or a path would be ignored in vain, through no fault of the
    /// provider.
    pub(in crate::testing) fn check_arguments(&self, provider: &ProviderHandle, run: &Run) -> Result<()> {
        let mut properties = self.outputs_in_import_id()?;
        for path in &self.ignored {
            match path.steps().first() {
                Some(step) if step.is_wildcard() => {}
                Some(PathStep::Key(key)) if key == "id" => {}
                Some(PathStep::Key(key)) => properties.push(("an ignored path", key.clone())),
                _ => return Err(Error::Invalid("an ignored path has to start with the name of a property".into())),
            }
        }
        self.require_properties(provider, run, &properties)?;
        self.require_valid_update(provider, run)
    }

    /// Checks the references in the import id. Returns the name of each output among them, with what uses that name.
    fn outputs_in_import_id(&self) -> Result<Vec<(&'static str, String)>> {
        let invalid = |reason: String| Error::Invalid(format!("the import id is not valid: {reason}"));
        let template = self.import_id.as_deref().unwrap_or_default();
        let mut outputs = Vec::new();
        for part in references::split(template).map_err(|error| invalid(error.to_string()))? {
            let Part::Reference(reference) = part else { continue };
            if !names_verified_resource(reference) {
                if self.scope.expand(&format!("${{{reference}}}").into()).is_err() {
                    return Err(invalid("a ${…} in it names neither id nor outputs.NAME".into()));
                }
            } else if let [_, PathStep::Key(name), ..] = reference.parse::<PropertyPath>()?.steps() {
                outputs.push(("the import id", name.clone()));
            }
        }
        Ok(outputs)
    }

    /// Fails if the provider has a schema for the type, and one of these properties is not in it.
    fn require_properties(&self, provider: &ProviderHandle, run: &Run, properties: &[(&str, String)]) -> Result<()> {
        if properties.is_empty() {
            return Ok(());
        }
        let token = self.target.urn.type_token();
        let find_mistake = |schema: &Schema| {
            let definition = schema.resource(token).ok()?;
            let known = || definition.inputs.keys().chain(definition.outputs.keys());
            let (user, name) = properties.iter().find(|(_, name)| !known().any(|known| known == name))?;
            Some(Error::Invalid(format!("{user} names {name:?}, which a {token} lacks{}", suggestion(name, known()))))
        };
        let Ok(mut schema) = provider.typed_schema(run) else { return Ok(()) };
        if schema.is_cached() && find_mistake(&schema).is_some() {
            // A cached schema never refuses anything.
            schema = provider.protocol(run).typed_schema(&SchemaRequest { package: None, fresh: true })?;
        }
        find_mistake(&schema).map_or(Ok(()), Err)
    }

    /// Fails if the update changes nothing, or if the provider accepts the inputs and rejects the update.
    fn require_valid_update(&self, provider: &ProviderHandle, run: &Run) -> Result<()> {
        if self.update.is_empty() || self.skips("update_converges") {
            return Ok(());
        }
        let updated = self.updated_inputs();
        if Value::from(updated.clone()).same_content(&self.inputs.clone().into()) {
            return Err(Error::Invalid("the update changes no input".into()));
        }
        let check = |inputs: Map| {
            let urn = provider.protocol(run).resolve_type(&self.target.urn)?;
            provider.check(run, CheckRequest::new(urn, inputs))
        };
        // Any other error is left for the checks to report, since it may well be the provider's fault.
        if let Err(error @ (Error::Failed(_) | Error::Invalid(_))) = check(updated)
            && check(self.inputs.clone()).is_ok()
        {
            return Err(Error::Invalid(format!("the update is not valid: {error}")));
        }
        Ok(())
    }
}
