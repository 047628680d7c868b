//! The provider of the package `pulumi`, which has no process: other stacks, and this program's own resources.

use std::sync::{Arc, OnceLock};

use super::locked::LockedSecrets;
use super::registry::Registry;
use crate::error::{Commas, Error, Result, contain};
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
type Question<T> = fn(&dyn Backend, &str) -> Result<T>;

pub(super) struct Builtin {
    host: Host,
    project: Project,
    backend: OnceLock<Result<Arc<dyn Backend>>>,
    /// Each stack is read once, so a program sees it as it was at one moment.
    outputs: Memo<String, Result<Map>>,
    pub(super) locked: LockedSecrets,
}

impl Builtin {
    pub(super) fn new(host: &Host, project: &Project, backend: Option<Arc<dyn Backend>>) -> Builtin {
        let backend = backend.map(|given| Ok(given).into()).unwrap_or_default();
        Builtin {
            host: host.lend(),
            project: project.clone(),
            backend,
            outputs: Memo::default(),
            locked: LockedSecrets::default(),
        }
    }

    pub(super) fn invoke(&self, registry: &Registry, InvokeRequest { token, args }: &InvokeRequest) -> Result<Map> {
        let text = |key: &str| {
            args.get(key)
                .and_then(|value| value.expose().as_str())
                .ok_or_else(|| Error::property(key, "has to be text"))
        };
        match token.as_str() {
            "pulumi:pulumi:readStackOutputs" => self.stack_outputs(text("name")?),
            "pulumi:pulumi:readStackResourceOutputs" => self.resource_outputs(text("stackName")?),
            "pulumi:pulumi:getResource" => registry.with(&Urn::verbatim(text("urn")?), |found| {
                props! { "urn": found.urn.as_str(), "id": found.id.clone().unwrap_or_default(), "state": found.outputs.clone() }
            }),
            _ => Err(Error::Invalid(format!("the builtin provider has no function {token}"))),
        }
    }

    /// Also the state of a stack reference.
    pub(super) fn stack_outputs(&self, name: &str) -> Result<Map> {
        let outputs = self.outputs.get(name.into(), || self.read_outputs(name))?;
        let secret = outputs.iter().filter(|(_, value)| value.contains_secret()).map(|(key, _)| key.clone());
        Ok(props! { "name": name, "secretOutputNames": secret.collect::<Vec<_>>(), "outputs": outputs })
    }

    fn read_outputs(&self, name: &str) -> Result<Map> {
        let (mut outputs, failure) = self.ask_with_fallback(name, Backend::outputs, Backend::undecrypted_outputs)?;
        check_depth(&outputs)?;
        if let Some(failure) = failure {
            let mut locked_keys = Vec::new();
            for (key, value) in outputs.iter_mut() {
                let reason = format!("the output {key} of the stack {name}, which cannot be decrypted: {failure}");
                if self.locked.replace(value, &reason) {
                    locked_keys.push(key.clone());
                }
            }
            // A program that fails on a stand-in by itself says nothing of the cause.
            let warning = format!("these outputs of the stack {name} cannot be used: {}", Commas(&locked_keys));
            self.host.log(Event::new(Severity::Warning, format!("{warning}\n{failure}")));
        }
        Ok(outputs)
    }

    fn resource_outputs(&self, name: &str) -> Result<Map> {
        let (resources, failure) = self.ask_with_fallback(name, Backend::resources, Backend::undecrypted_resources)?;
        let entry = |StackResource { urn, outputs, .. }| {
            check_depth(&outputs)?;
            Ok((urn.to_string(), Value::from(props! { "type": urn.type_token(), "outputs": outputs })))
        };
        let mut all = Value::from(resources.into_iter().map(entry).collect::<Result<Map>>()?);
        if let Some(failure) = failure {
            let reason = format!("a secret of the stack {name}, which cannot be decrypted: {failure}");
            self.locked.replace(&mut all, &reason);
            let warning = format!("the secrets of the stack {name} cannot be used\n{failure}");
            self.host.log(Event::new(Severity::Warning, warning));
        }
        Ok(props! { "name": name, "outputs": all })
    }

    /// If only `undecrypted` succeeds, also returns why `decrypted` failed.
    fn ask_with_fallback<T>(
        &self,
        stack: &str,
        decrypted: Question<T>,
        undecrypted: Question<T>,
    ) -> Result<(T, Option<Error>)> {
        match self.ask(|backend| decrypted(backend, stack)) {
            Ok(answer) => Ok((answer, None)),
            Err(failure) => match self.ask(|backend| undecrypted(backend, stack)) {
                Ok(answer) => Ok((answer, Some(failure))),
                Err(_) => Err(failure),
            },
        }
    }

    fn ask<T>(&self, question: impl FnOnce(&dyn Backend) -> Result<T>) -> Result<T> {
        let default = || self.host.backend(Some(&self.project)).map(|backend| Arc::new(backend) as _);
        let backend = self.backend.get_or_init(default).clone()?;
        contain(|| question(&*backend))
    }
}
