//! The built-in provider of the package `pulumi`, which runs in this process.
//!
//! It reads the outputs of other stacks, and looks up the resources that the program itself has registered.

use std::sync::{Arc, OnceLock};

use super::registry::Registry;
use super::undecrypted::UndecryptedSecrets;
use crate::error::{Commas, Error, Result, catch_panic};
use crate::event::{Event, Severity};
use crate::formats::check_depth;
use crate::host::Host;
use crate::props;
use crate::provider::InvokeRequest;
use crate::pulumi::{Backend, Project, StackResource};
use crate::resource::Urn;
use crate::sync::Memo;
use crate::value::{Map, Value};

pub(super) const PACKAGE: &str = "pulumi";
pub(super) const SCHEMA: &str = include_str!("schema.json");
pub(super) const STACK_REFERENCE: &str = "pulumi:pulumi:StackReference";

/// One of a backend's methods.
type BackendMethod<T> = fn(&dyn Backend, &str) -> Result<T>;

/// The `pulumi` provider of one query.
pub(super) struct Builtin {
    host: Host,
    project: Project,
    /// The backend that the query was given, or else the host's default, which is opened when it is first needed.
    backend: OnceLock<Result<Arc<dyn Backend>>>,
    /// The outputs of each stack, by its name. They are read once, so that a program sees one consistent state.
    outputs: Memo<String, Result<Map>>,
    pub(super) undecrypted: UndecryptedSecrets,
}

impl Builtin {
    pub(super) fn new(host: &Host, project: &Project, backend: Option<Arc<dyn Backend>>) -> Builtin {
        let backend = match backend {
            Some(backend) => OnceLock::from(Ok(backend)),
            None => OnceLock::new(),
        };
        Builtin {
            host: host.non_owning(),
            project: project.clone(),
            backend,
            outputs: Memo::default(),
            undecrypted: UndecryptedSecrets::default(),
        }
    }

    pub(super) fn invoke(&self, registry: &Registry, InvokeRequest { token, args }: &InvokeRequest) -> Result<Map> {
        let string_arg = |key: &str| {
            args.get(key)
                .and_then(|value| value.expose().as_str())
                .ok_or_else(|| Error::property(key, "has to be text"))
        };
        match token.as_str() {
            "pulumi:pulumi:readStackOutputs" => self.stack_outputs(string_arg("name")?),
            "pulumi:pulumi:readStackResourceOutputs" => self.resource_outputs(string_arg("stackName")?),
            "pulumi:pulumi:getResource" => registry.with_resource(&Urn::verbatim(string_arg("urn")?), |found| {
                let id = found.id.clone().unwrap_or_default();
                props! { "urn": found.urn.as_str(), "id": id, "state": found.outputs.clone() }
            }),
            _ => Err(Error::Invalid(format!("the builtin provider has no function {token}"))),
        }
    }

    /// Answers `readStackOutputs`. The result is also the state of a `StackReference` resource.
    pub(super) fn stack_outputs(&self, name: &str) -> Result<Map> {
        let outputs = self.outputs.get(name.into(), || self.read_outputs(name))?;
        let secret_names = outputs.iter().filter(|(_, value)| value.contains_secret()).map(|(key, _)| key.clone());
        Ok(props! { "name": name, "secretOutputNames": secret_names.collect::<Vec<_>>(), "outputs": outputs })
    }

    /// Reads a stack's outputs. A secret that cannot be decrypted becomes a placeholder, with a warning.
    fn read_outputs(&self, name: &str) -> Result<Map> {
        let (mut outputs, failure) = self.read_with_fallback(name, Backend::outputs, Backend::undecrypted_outputs)?;
        check_depth(&outputs)?;
        if let Some(failure) = failure {
            let mut unusable_keys = Vec::new();
            for (key, value) in outputs.iter_mut() {
                let description = format!("the output {key} of the stack {name}, which cannot be decrypted: {failure}");
                if self.undecrypted.replace(value, &description) {
                    unusable_keys.push(key.clone());
                }
            }
            // A program may crash on a placeholder without sending it back. This warning is then the only hint of the
            // cause.
            let warning = format!("these outputs of the stack {name} cannot be used: {}", Commas(&unusable_keys));
            self.host.log(Event::new(Severity::Warning, format!("{warning}\n{failure}")));
        }
        Ok(outputs)
    }

    /// Answers `readStackResourceOutputs`.
    fn resource_outputs(&self, name: &str) -> Result<Map> {
        let (resources, failure) = self.read_with_fallback(name, Backend::resources, Backend::undecrypted_resources)?;
        let entry = |StackResource { urn, outputs, .. }| {
            check_depth(&outputs)?;
            Ok((urn.to_string(), Value::from(props! { "type": urn.type_token(), "outputs": outputs })))
        };
        let mut all = Value::from(resources.into_iter().map(entry).collect::<Result<Map>>()?);
        if let Some(failure) = failure {
            let description = format!("a secret of the stack {name}, which cannot be decrypted: {failure}");
            self.undecrypted.replace(&mut all, &description);
            let warning = format!("the secrets of the stack {name} cannot be used\n{failure}");
            self.host.log(Event::new(Severity::Warning, warning));
        }
        Ok(props! { "name": name, "outputs": all })
    }

    /// Reads a stack with the method `decrypted`, and falls back to `undecrypted` if that fails.
    ///
    /// After a fallback, it also returns the error of `decrypted`, which says why the secrets are missing.
    fn read_with_fallback<T>(
        &self,
        stack: &str,
        decrypted: BackendMethod<T>,
        undecrypted: BackendMethod<T>,
    ) -> Result<(T, Option<Error>)> {
        match self.with_backend(|backend| decrypted(backend, stack)) {
            Ok(answer) => Ok((answer, None)),
            Err(failure) => match self.with_backend(|backend| undecrypted(backend, stack)) {
                Ok(answer) => Ok((answer, Some(failure))),
                Err(_) => Err(failure),
            },
        }
    }

    /// Runs `read` on the backend. A panic becomes an error, since the backend may be the user's code.
    fn with_backend<T>(&self, read: impl FnOnce(&dyn Backend) -> Result<T>) -> Result<T> {
        let default = || self.host.backend(Some(&self.project)).map(|backend| Arc::new(backend) as _);
        let backend = self.backend.get_or_init(default).clone()?;
        catch_panic(|| read(&*backend))
    }
}
