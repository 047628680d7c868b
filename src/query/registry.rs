//! The resources that a program has registered.

use std::collections::HashMap;

use parking_lot::Mutex;

use crate::error::{Error, Result};
use crate::pulumi::{Declaration, ROOT_TYPE, Stack, StackResource};
use crate::resource::Urn;

#[derive(Default)]
pub(super) struct Registry(Mutex<Entries>);

#[derive(Default)]
struct Entries {
    /// In the order that they were registered.
    resources: Vec<StackResource>,
    /// The index of each in `resources`.
    indexes: HashMap<Urn, usize>,
    root: Option<Urn>,
}

/// Returns the URN of a resource. Its type is prefixed with those of its ancestors, except the stack's root resource.
pub(super) fn urn_of(stack: &Stack, resource: &Declaration) -> Urn {
    let chain = match resource.options.parent.as_ref().map(Urn::type_chain) {
        None | Some(ROOT_TYPE) => resource.token.clone(),
        Some(ancestors) => format!("{ancestors}${}", resource.token),
    };
    Urn::new(&stack.name, &stack.project, &chain, &resource.name)
}

impl Registry {
    pub(super) fn add(&self, urn: &Urn, declared: &Declaration) -> Result<()> {
        let resource = StackResource {
            custom: declared.custom,
            inputs: declared.inputs.clone(),
            dependencies: declared.dependencies.clone(),
            options: declared.options.clone(),
            ..StackResource::new(urn)
        };
        let Entries { resources, indexes, root } = &mut *self.0.lock();
        if indexes.contains_key(urn) {
            return Err(Error::Invalid(format!("there are two resources with the URN {urn}; give one another name")));
        }
        if resource.is_root() {
            root.get_or_insert_with(|| urn.clone());
        }
        indexes.insert(urn.clone(), resources.len());
        resources.push(resource);
        Ok(())
    }

    /// Runs `action` on a registered resource, while the registry is locked.
    pub(super) fn with<T>(&self, urn: &Urn, action: impl FnOnce(&mut StackResource) -> T) -> Result<T> {
        let Entries { resources, indexes, .. } = &mut *self.0.lock();
        let index = indexes.get(urn).ok_or_else(|| Error::Invalid(format!("no resource has the URN {urn}")))?;
        Ok(action(&mut resources[*index]))
    }

    pub(super) fn all(&self) -> Vec<StackResource> {
        self.0.lock().resources.clone()
    }

    pub(super) fn root(&self) -> Option<Urn> {
        self.0.lock().root.clone()
    }
}
