//! The provider of the package `pulumi`, which has no process: other stacks, and this program's own resources.

use std::sync::{Arc, OnceLock};

use super::registry::Registry;
use crate::error::{Error, Result, contain};
use crate::host::Host;
use crate::props;
use crate::provider::InvokeRequest;
use crate::pulumi::{Backend, Project, StackResource};
use crate::resource::Urn;
use crate::sync::Memo;
use crate::value::{Map, Value, check_depth};

pub(super) const PACKAGE: &str = "pulumi";
pub(super) const SCHEMA: &str = include_str!("schema.json");
pub(super) const STACK_REFERENCE: &str = "pulumi:pulumi:StackReference";

pub(super) struct Builtin {
    host: Host,
    project: Project,
    backend: OnceLock<Result<Arc<dyn Backend>>>,
    /// Each stack is read once, so a program sees it as it was at one moment.
    outputs: Memo<String, Result<Map>>,
}

impl Builtin {
    pub(super) fn new(host: &Host, project: &Project, backend: Option<Arc<dyn Backend>>) -> Builtin {
        let backend = backend.map(|given| Ok(given).into()).unwrap_or_default();
        Builtin { host: host.lend(), project: project.clone(), backend, outputs: Memo::default() }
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
        let outputs = self.outputs.get(name.into(), || self.ask(|backend| backend.outputs(name)))?;
        check_depth(&outputs)?;
        let secret = outputs.iter().filter(|(_, value)| value.contains_secret()).map(|(key, _)| key.clone());
        Ok(props! { "name": name, "secretOutputNames": secret.collect::<Vec<_>>(), "outputs": outputs })
    }

    fn resource_outputs(&self, name: &str) -> Result<Map> {
        let entry = |StackResource { urn, outputs, .. }| {
            check_depth(&outputs)?;
            Ok((urn.to_string(), Value::from(props! { "type": urn.type_token(), "outputs": outputs })))
        };
        let all = self.ask(|backend| backend.resources(name))?.into_iter().map(entry);
        Ok(props! { "name": name, "outputs": all.collect::<Result<Map>>()? })
    }

    fn ask<T>(&self, question: impl FnOnce(&dyn Backend) -> Result<T>) -> Result<T> {
        let default = || self.host.backend(Some(&self.project)).map(|backend| Arc::new(backend) as _);
        let backend = self.backend.get_or_init(default).clone()?;
        contain(|| question(&*backend))
    }
}
