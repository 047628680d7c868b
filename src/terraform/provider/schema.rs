//! A provider's schemas, with blocks and nested attributes as one thing, since nearly every rule treats them alike.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use protobuf::UnknownValueRef;

use crate::error::Result;
use crate::provisioner::Nesting;
use crate::rpc::pb::tfplugin5 as pb;
use crate::terraform::wire::schema::{count, nesting};
use crate::terraform::wire::types;
use crate::value::{Map, Type, Value};

/// The fields of a resource, a data source, a configuration, or something nested in one.
#[derive(Debug, Default)]
pub(super) struct Object(pub(super) BTreeMap<String, Field>);

#[derive(Debug)]
pub(super) struct Field {
    pub(super) kind: Type,
    pub(super) nested: Option<(Nesting, Object)>,
    /// How often it may be given, if it is a block. One that is not given is empty rather than null.
    pub(super) block: Option<RangeInclusive<usize>>,
    pub(super) required: bool,
    pub(super) optional: bool,
    pub(super) computed: bool,
    pub(super) sensitive: bool,
    pub(super) write_only: bool,
    pub(super) deprecated: bool,
}

impl Object {
    pub(super) fn read(block: &pb::Block) -> Result<Object> {
        let mut object = Object::of(&block.attributes)?;
        for wire in &block.block_types {
            let (nesting, inner) = (nesting(wire.nesting, &wire.type_name)?, Object::read(&wire.block)?);
            let kind = match collection(nesting, inner.kind()) {
                // Its members may differ in type, which no list or map can hold.
                kind @ (Type::List(_) | Type::Map(_)) if kind.has_dynamic() => Type::Dynamic,
                kind => kind,
            };
            let (nested, block, deprecated) = (Some((nesting, inner)), Some(count(wire)), wire.block.deprecated);
            object.0.insert(wire.type_name.clone(), Field { nested, block, deprecated, ..Field::optional(kind) });
        }
        Ok(object)
    }

    fn of(attributes: &[pb::Attribute]) -> Result<Object> {
        let field = |wire: &pb::Attribute| {
            let inner = |inner: &pb::NestedType| -> Result<_> {
                Ok((nesting(inner.nesting, &wire.name)?, Object::of(&inner.attributes)?))
            };
            let nested = wire.nested_type.as_ref().map(inner).transpose()?;
            let kind = match &nested {
                Some((nesting, inner)) => collection(*nesting, inner.kind()),
                None => types::read(&wire.type_)?,
            };
            let pb::Attribute { required, optional, computed, sensitive, deprecated, .. } = *wire;
            let write_only = is_write_only(wire);
            Ok((
                wire.name.clone(),
                Field { kind, nested, block: None, required, optional, computed, sensitive, write_only, deprecated },
            ))
        };
        attributes.iter().map(field).collect::<Result<_>>().map(Object)
    }

    pub(super) fn kind(&self) -> Type {
        Type::Object(self.0.iter().map(|(name, field)| (name.clone(), field.kind.clone())).collect())
    }

    /// Visits each field that a value has, at any depth, the innermost first. It looks through secret marks.
    pub(super) fn each_field(&self, map: &mut Map, visit: &mut impl FnMut(&Field, &mut Value)) {
        for (name, value) in map {
            let Some(field) = self.0.get(name) else { continue };
            if let Some((nesting, inner)) = &field.nested {
                members_mut(*nesting, value).into_iter().for_each(|member| inner.each_field(member, visit));
            }
            visit(field, value);
        }
    }
}

impl Field {
    pub(super) fn optional(kind: Type) -> Field {
        let [required, computed, sensitive, write_only, deprecated] = [false; 5];
        Field { kind, nested: None, block: None, required, optional: true, computed, sensitive, write_only, deprecated }
    }
}

pub(super) fn is_write_only(wire: &pb::Attribute) -> bool {
    wire.write_only || matches!(wire.special_fields.unknown_fields().get(10), Some(UnknownValueRef::Varint(1)))
}

fn collection(nesting: Nesting, member: Type) -> Type {
    match nesting {
        Nesting::Single | Nesting::Group => member,
        Nesting::List => member.list(),
        Nesting::Set => member.set(),
        Nesting::Map => member.map(),
    }
}

/// The objects in a nested field's value. A lone one counts as a list of one.
pub(super) fn members_mut(nesting: Nesting, value: &mut Value) -> Vec<&mut Map> {
    match (nesting, value) {
        (_, Value::Secret(inner)) => members_mut(nesting, inner),
        (Nesting::Map, Value::Map(map)) => {
            map.values_mut().flat_map(|each| members_mut(Nesting::Single, each)).collect()
        }
        (_, Value::List(items)) => items.iter_mut().flat_map(|each| members_mut(Nesting::Single, each)).collect(),
        (_, Value::Map(map)) => vec![map],
        _ => Vec::new(),
    }
}
