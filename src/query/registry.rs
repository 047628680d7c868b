//! The resources that a program has registered.

use std::collections::HashMap;

use parking_lot::Mutex;

use crate::error::{Error, Result};
use crate::pulumi::{Declaration, ROOT_TYPE, Stack, StackResource};
use crate::resource::Urn;

/// The resources of one program, which the monitor's threads share.
#[derive(Default)]
pub(super) struct Registry(Mutex<Entries>);

/// What a [`Registry`] keeps under its lock.
#[derive(Default)]
struct Entries {
    /// In the order that they were registered.
    resources: Vec<StackResource>,
    /// The index of each in `resources`.
    indexes: HashMap<Urn, usize>,
    /// The stack's root resource, whose outputs are the program's exports.
    root: Option<Urn>,
}

/// Returns the URN of a resource.
///
/// The type in a URN starts with the types of the resource's ancestors, as in `my:index:Site$aws:s3:Bucket`. The
/// stack's root resource is left out.
pub(super) fn urn_of(stack: &Stack, resource: &Declaration) -> Urn {
    let chain = match resource.options.parent.as_ref().map(Urn::type_chain) {
        None | Some(ROOT_TYPE) => resource.token.clone(),
        Some(ancestors) => format!("{ancestors}${}", resource.token),
    };
    Urn::new(&stack.name, &stack.project, &chain, &resource.name)
}

impl Registry {
    /// Registers a resource. Fails if another has the same URN.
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
    pub(super) fn with_resource<T>(&self, urn: &Urn, action: impl FnOnce(&mut StackResource) -> T) -> Result<T> {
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
