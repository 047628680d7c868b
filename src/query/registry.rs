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
    in_order: Vec<StackResource>,
    places: HashMap<Urn, usize>,
    root: Option<Urn>,
}

/// A child's type follows its parents', other than the root's.
pub(super) fn urn_of(stack: &Stack, resource: &Declaration) -> Urn {
    let parents = resource.options.parent.as_ref().map(Urn::type_chain).filter(|chain| *chain != ROOT_TYPE);
    let chain = parents.map_or_else(|| resource.token.clone(), |parents| format!("{parents}${}", resource.token));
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
        let Entries { in_order, places, root } = &mut *self.0.lock();
        if places.contains_key(urn) {
            return Err(Error::Invalid(format!("there are two resources with the URN {urn}; give one another name")));
        }
        if resource.is_root() {
            root.get_or_insert_with(|| urn.clone());
        }
        places.insert(urn.clone(), in_order.len());
        in_order.push(resource);
        Ok(())
    }

    pub(super) fn with<T>(&self, urn: &Urn, use_it: impl FnOnce(&mut StackResource) -> T) -> Result<T> {
        let Entries { in_order, places, .. } = &mut *self.0.lock();
        let place = places.get(urn).ok_or_else(|| Error::Invalid(format!("no resource has the URN {urn}")))?;
        Ok(use_it(&mut in_order[*place]))
    }

    pub(super) fn all(&self) -> Vec<StackResource> {
        self.0.lock().in_order.clone()
    }

    pub(super) fn root(&self) -> Option<Urn> {
        self.0.lock().root.clone()
    }
}
