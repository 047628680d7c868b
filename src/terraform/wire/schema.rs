//! A provisioner's schema to and from the wire.

use std::ops::RangeInclusive;

use protobuf::EnumOrUnknown;

use super::types;
use crate::error::{Error, Result};
use crate::provisioner::{Attribute, Block, Nesting, Schema};
use crate::rpc::pb::tfplugin5::{self as pb, Nesting as Wire};

const NESTINGS: [(Wire, Nesting); 5] = [
    (Wire::SINGLE, Nesting::Single),
    (Wire::GROUP, Nesting::Group),
    (Wire::LIST, Nesting::List),
    (Wire::SET, Nesting::Set),
    (Wire::MAP, Nesting::Map),
];

pub(crate) fn unpack(block: &pb::Block) -> Result<Schema> {
    let mut schema = Schema::new();
    for wire in &block.attributes {
        let mut attribute = Attribute::new(types::read(&wire.type_)?).describe(&wire.description);
        (attribute.required, attribute.sensitive) = (wire.required, wire.sensitive);
        schema = schema.attribute(&wire.name, attribute);
    }
    for wire in &block.block_types {
        let (nesting, count) = (nesting(wire.nesting, &wire.type_name)?, count(wire));
        schema.blocks.insert(wire.type_name.clone(), Block { nesting, schema: unpack(&wire.block)?, count });
    }
    Ok(schema)
}

pub(crate) fn nesting(wire: EnumOrUnknown<Wire>, name: &str) -> Result<Nesting> {
    let known = NESTINGS.iter().find(|(known, _)| wire.enum_value() == Ok(*known));
    known.map(|(_, ours)| *ours).ok_or_else(|| Error::Invalid(format!("the schema of {name} has no known nesting")))
}

pub(crate) fn count(wire: &pb::NestedBlock) -> RangeInclusive<usize> {
    let most = usize::try_from(wire.max_items).ok().filter(|most| *most > 0).unwrap_or(usize::MAX);
    wire.min_items.try_into().unwrap_or(0)..=most
}

/// Defaults, conflicts and custom rules have no form on the wire. They are applied when the configuration comes back.
pub(crate) fn pack(schema: &Schema) -> pb::Block {
    let attributes = schema.attributes.iter().map(|(name, attribute)| pb::Attribute {
        name: name.clone(),
        type_: types::write(&attribute.wire_type()),
        description: attribute.description.clone(),
        required: attribute.required,
        optional: !attribute.required,
        sensitive: attribute.sensitive,
        ..Default::default()
    });
    let blocks = schema.blocks.iter().map(|(name, block)| pb::NestedBlock {
        type_name: name.clone(),
        block: Some(pack(&block.schema)).into(),
        nesting: NESTINGS.iter().find(|(_, ours)| *ours == block.nesting).map_or(Wire::UNSET, |(wire, _)| *wire).into(),
        min_items: (*block.count.start()).try_into().unwrap_or(0),
        max_items: (*block.count.end()).try_into().unwrap_or(0),
        ..Default::default()
    });
    pb::Block { attributes: attributes.collect(), block_types: blocks.collect(), ..Default::default() }
}
