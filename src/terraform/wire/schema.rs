//! Converts a [`Schema`] to and from a `Schema.Block` message.

use std::ops::RangeInclusive;

use super::types;
use crate::error::{Error, Result};
use crate::rpc::pb::{tfplugin5 as v5, tfplugin6 as v6};
use crate::schema::{Attribute, Nesting, Schema};

/// Reads the schema of a provider's configuration, a resource, a data source or a provisioner.
pub(crate) fn decode(block: &v6::schema::Block) -> Result<Schema> {
    let mut schema = decode_attributes(&block.attributes)?;
    for nested in &block.block_types {
        let mut field = Attribute::nested_block(block_nesting(nested)?, decode(&nested.block)?, block_count(nested));
        field.deprecated = nested.block.deprecated;
        schema = schema.block(&nested.type_name, field);
    }
    Ok(schema)
}

fn decode_attributes(messages: &[v6::schema::Attribute]) -> Result<Schema> {
    let mut schema = Schema::new();
    for message in messages {
        let mut attribute = match message.nested_type.as_ref() {
            Some(object) => {
                Attribute::nested_attribute(attribute_nesting(message)?, decode_attributes(&object.attributes)?)
            }
            None => Attribute::new(types::decode(&message.type_)?),
        };
        attribute.required = message.required;
        attribute.optional = message.optional;
        attribute.computed = message.computed;
        attribute.sensitive = message.sensitive;
        attribute.write_only = message.write_only;
        attribute.deprecated = message.deprecated;
        schema = schema.attribute(&message.name, attribute.describe(&message.description));
    }
    Ok(schema)
}

fn block_nesting(block: &v6::schema::NestedBlock) -> Result<Nesting> {
    use v6::schema::nested_block::NestingMode;
    match block.nesting.enum_value_or_default() {
        NestingMode::SINGLE => Ok(Nesting::Single),
        NestingMode::GROUP => Ok(Nesting::Group),
        NestingMode::LIST => Ok(Nesting::List),
        NestingMode::SET => Ok(Nesting::Set),
        NestingMode::MAP => Ok(Nesting::Map),
        NestingMode::INVALID => Err(unknown_nesting(&block.type_name)),
    }
}

fn attribute_nesting(attribute: &v6::schema::Attribute) -> Result<Nesting> {
    use v6::schema::object::NestingMode;
    match attribute.nested_type.nesting.enum_value_or_default() {
        NestingMode::SINGLE => Ok(Nesting::Single),
        NestingMode::LIST => Ok(Nesting::List),
        NestingMode::SET => Ok(Nesting::Set),
        NestingMode::MAP => Ok(Nesting::Map),
        NestingMode::INVALID => Err(unknown_nesting(&attribute.name)),
    }
}

fn unknown_nesting(name: &str) -> Error {
    Error::Invalid(format!("the schema of {name} has no known nesting"))
}

/// Returns how many members a nested block may have. A `max_items` of 0 means that there is no limit.
fn block_count(block: &v6::schema::NestedBlock) -> RangeInclusive<usize> {
    let min = usize::try_from(block.min_items).unwrap_or(0);
    let max = match usize::try_from(block.max_items) {
        Ok(0) | Err(_) => usize::MAX,
        Ok(max) => max,
    };
    min..=max
}

/// Writes the schema of a provisioner that we serve. Only protocol 5 has provisioners.
///
/// The message has no place for defaults, conflicts or checks. We apply those when a configuration arrives.
pub(crate) fn encode(schema: &Schema) -> v5::schema::Block {
    let mut block = v5::schema::Block::new();
    for (name, field) in schema.fields() {
        if let Some(nested) = &field.nested
            && let Some(count) = &nested.block_count
        {
            block.block_types.push(v5::schema::NestedBlock {
                type_name: name.clone(),
                block: Some(encode(&nested.schema)).into(),
                nesting: encode_nesting(nested.nesting).into(),
                min_items: i64::try_from(*count.start()).unwrap_or(0),
                // No limit is `usize::MAX` for us, and 0 in the message.
                max_items: i64::try_from(*count.end()).unwrap_or(0),
                ..Default::default()
            });
        } else {
            block.attributes.push(v5::schema::Attribute {
                name: name.clone(),
                type_: types::encode(&field.wire_type()),
                description: field.description.clone(),
                required: field.required,
                optional: !field.required,
                sensitive: field.sensitive,
                ..Default::default()
            });
        }
    }
    block
}

fn encode_nesting(nesting: Nesting) -> v5::schema::nested_block::NestingMode {
    use v5::schema::nested_block::NestingMode;
    match nesting {
        Nesting::Single => NestingMode::SINGLE,
        Nesting::Group => NestingMode::GROUP,
        Nesting::List => NestingMode::LIST,
        Nesting::Set => NestingMode::SET,
        Nesting::Map => NestingMode::MAP,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::props;
    use crate::terraform::wire::protocol5::Convert;
    use crate::value::Value;

    #[test]
    fn the_flags_of_protocol_5_reach_the_schema() {
        let string = |name: &str| v5::schema::Attribute {
            name: name.into(),
            type_: br#""string""#.into(),
            ..Default::default()
        };
        let attributes = vec![
            v5::schema::Attribute { computed: true, ..string("id") },
            v5::schema::Attribute { optional: true, write_only: true, ..string("key") },
        ];
        let schema = decode(&v5::schema::Block { attributes, ..Default::default() }.convert()).unwrap();
        assert_eq!(schema.conform(&props! { "key": "k" }).unwrap()["key"], Value::secret("k"));
        assert!(schema.conform(&props! { "id": "1" }).unwrap_err().to_string().contains("cannot be given"));
    }
}
