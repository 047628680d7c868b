//! Converts encoded messages to and from protobuf's JSON form, using the descriptors that `build.rs` writes.
//!
//! The JSON form is held as a [`Map`], so that secrets keep their marks.

use std::sync::LazyLock;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use protobuf::descriptor::FileDescriptorSet;
use protobuf::reflect::{
    FieldDescriptor, FileDescriptor, MessageDescriptor, ReflectFieldRef, ReflectValueBox, ReflectValueRef,
    RuntimeFieldType, RuntimeType,
};
use protobuf::{Message, MessageDyn};

use crate::error::{Error, Result};
use crate::pulumi::wire::codec;
use crate::value::{Map, Value};

/// The descriptors of the files in `protos/`.
static PROTO_FILES: LazyLock<Vec<FileDescriptor>> = LazyLock::new(|| {
    let set = FileDescriptorSet::parse_from_bytes(include_bytes!(concat!(env!("OUT_DIR"), "/pulumi.descriptors")));
    set.and_then(|set| FileDescriptor::new_dynamic_fds(set.file, &[])).expect("build.rs wrote them")
});

/// The request and response types of one gRPC method.
#[derive(Clone)]
pub(crate) struct MethodTypes {
    request: MessageDescriptor,
    response: MessageDescriptor,
}

impl MethodTypes {
    /// Looks up a method by its path, such as `/pulumirpc.ResourceProvider/Create`.
    pub(crate) fn of(path: &str) -> Option<MethodTypes> {
        let (service, method) = path.strip_prefix("/pulumirpc.")?.split_once('/')?;
        let service =
            PROTO_FILES.iter().flat_map(FileDescriptor::services).find(|each| each.proto().name() == service)?;
        let method = service.methods().find(|each| each.proto().name() == method)?;
        Some(MethodTypes { request: method.input_type(), response: method.output_type() })
    }

    pub(crate) fn read_request(&self, bytes: &[u8]) -> Result<Map> {
        read_message(&*self.request.parse_from_bytes(bytes).map_err(Error::failed)?)
    }

    pub(crate) fn read_response(&self, bytes: &[u8]) -> Result<Map> {
        read_message(&*self.response.parse_from_bytes(bytes).map_err(Error::failed)?)
    }

    /// Encodes a request. A field that is not in `protos/` is an error, because it might change what the call does.
    pub(crate) fn write_request(&self, request: &Map) -> Result<Vec<u8>> {
        write_message(&self.request, request)?.write_to_bytes_dyn().map_err(Error::failed)
    }
}

/// Returns whether a `bytes` field holds a `google.protobuf.Struct`. See the top of `protos/provider.proto`.
fn is_struct(field: &FieldDescriptor) -> bool {
    field.proto().proto3_optional()
}

/// Converts a message to its JSON form. Fields that are unset or empty are left out.
fn read_message(message: &dyn MessageDyn) -> Result<Map> {
    let mut map = Map::new();
    for field in message.descriptor_dyn().fields() {
        let read = |value: ReflectValueRef<'_>| read_value(&field, value);
        let value = match field.get_reflect(message) {
            ReflectFieldRef::Optional(value) => value.value().map(read).transpose()?,
            ReflectFieldRef::Repeated(items) if items.is_empty() => None,
            ReflectFieldRef::Repeated(items) => Some(Value::List(items.into_iter().map(read).collect::<Result<_>>()?)),
            ReflectFieldRef::Map(entries) if entries.is_empty() => None,
            ReflectFieldRef::Map(entries) => {
                let entries = (&entries).into_iter().map(|(key, value)| Ok((key.to_string(), read(value)?)));
                Some(Value::Map(entries.collect::<Result<_>>()?))
            }
        };
        if let Some(value) = value {
            map.insert(field.json_name().to_owned(), value);
        }
    }
    Ok(map)
}

fn read_value(field: &FieldDescriptor, value: ReflectValueRef<'_>) -> Result<Value> {
    Ok(match value {
        ReflectValueRef::Bool(flag) => flag.into(),
        ReflectValueRef::I32(number) => number.into(),
        ReflectValueRef::U32(number) => number.into(),
        ReflectValueRef::I64(number) => number.to_string().into(),
        ReflectValueRef::U64(number) => number.to_string().into(),
        ReflectValueRef::F32(number) => f64::from(number).into(),
        ReflectValueRef::F64(number) => number.into(),
        ReflectValueRef::String(text) => text.into(),
        ReflectValueRef::Bytes(bytes) if is_struct(field) => codec::decode(bytes)?.into(),
        ReflectValueRef::Bytes(bytes) => BASE64_STANDARD.encode(bytes).into(),
        ReflectValueRef::Enum(names, number) => match names.value_by_number(number) {
            Some(variant) => variant.name().into(),
            None => number.into(),
        },
        ReflectValueRef::Message(message) => read_message(&*message)?.into(),
    })
}

/// Builds a message from its JSON form. A null field is left unset.
fn write_message(descriptor: &MessageDescriptor, map: &Map) -> Result<Box<dyn MessageDyn>> {
    let mut message = descriptor.new_instance();
    for (key, value) in map.iter().filter(|(_, value)| **value != Value::Null) {
        let unknown = || Error::Invalid(format!("{} has no field {key:?} that is known here", descriptor.name()));
        let field = descriptor.field_by_name_or_json_name(key).ok_or_else(unknown)?;
        match field.runtime_field_type() {
            RuntimeFieldType::Singular(kind) => match write_value(&field, &kind, value)? {
                // The protobuf crate skips empty bytes when it writes a dynamic message, even in an `optional` field.
                // An empty Struct must not become an absent one, so it goes among the unknown fields, which are kept.
                ReflectValueBox::Bytes(bytes) if bytes.is_empty() && is_struct(&field) => {
                    message.mut_unknown_fields_dyn().add_length_delimited(field.number().cast_unsigned(), bytes);
                }
                written => field.set_singular_field(&mut *message, written),
            },
            RuntimeFieldType::Repeated(kind) => {
                for item in value.as_list().ok_or_else(|| wrong_type(&field))? {
                    field.mut_repeated(&mut *message).push(write_value(&field, &kind, item)?);
                }
            }
            RuntimeFieldType::Map(_, kind) => {
                for (key, item) in value.as_map().ok_or_else(|| wrong_type(&field))? {
                    field.mut_map(&mut *message).insert(key.clone().into(), write_value(&field, &kind, item)?);
                }
            }
        }
    }
    Ok(message)
}

fn write_value(field: &FieldDescriptor, kind: &RuntimeType, value: &Value) -> Result<ReflectValueBox> {
    // The JSON form has 64-bit integers as strings.
    let integer = || value.as_i64().or_else(|| value.as_str()?.parse().ok());
    let written = match (kind, value) {
        (RuntimeType::Bool, _) => value.as_bool().map(ReflectValueBox::Bool),
        (RuntimeType::I32, _) => integer().and_then(|number| number.try_into().ok()).map(ReflectValueBox::I32),
        (RuntimeType::I64, _) => integer().map(ReflectValueBox::I64),
        (RuntimeType::F64, _) => value.as_f64().map(ReflectValueBox::F64),
        (RuntimeType::String, Value::String(text)) => Some(ReflectValueBox::String(text.clone())),
        (RuntimeType::VecU8, Value::Map(map)) if is_struct(field) => Some(ReflectValueBox::Bytes(codec::encode(map)?)),
        (RuntimeType::VecU8, Value::String(text)) if !is_struct(field) => {
            BASE64_STANDARD.decode(text).ok().map(ReflectValueBox::Bytes)
        }
        (RuntimeType::Enum(names), Value::String(name)) => names.value_by_name(name).map(ReflectValueBox::from),
        (RuntimeType::Message(descriptor), Value::Map(map)) => {
            Some(ReflectValueBox::Message(write_message(descriptor, map)?))
        }
        _ => None,
    };
    written.ok_or_else(|| wrong_type(field))
}

fn wrong_type(field: &FieldDescriptor) -> Error {
    Error::Invalid(format!("{} has a value of the wrong type", field.json_name()))
}

#[cfg(test)]
mod tests {
    use protobuf::Message;

    use super::MethodTypes;
    use crate::props;
    use crate::rpc::pb::provider::CheckRequest;

    #[test]
    fn an_empty_struct_is_written_and_an_absent_one_is_not() {
        let types = MethodTypes::of("/pulumirpc.ResourceProvider/CheckConfig").unwrap();
        let request = props! { "news": props! {} };
        let bytes = types.write_request(&request).unwrap();
        let message = CheckRequest::parse_from_bytes(&bytes).unwrap();
        assert_eq!((message.olds, message.news), (None, Some(Vec::new())));
        assert_eq!(types.read_request(&bytes).unwrap(), request);
    }
}
