//! Messages to and from protobuf's JSON form, held as a [`Map`] so that secrets keep their marks.

use std::sync::LazyLock;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use protobuf::descriptor::FileDescriptorSet;
use protobuf::reflect::{
    FieldDescriptor, FileDescriptor, MessageDescriptor, ReflectFieldRef, ReflectValueBox as Owned,
    ReflectValueRef as Borrowed, RuntimeFieldType, RuntimeType,
};
use protobuf::{Message, MessageDyn};

use crate::error::{Error, Result};
use crate::pulumi::wire::codec;
use crate::value::{Map, Value};

static FILES: LazyLock<Vec<FileDescriptor>> = LazyLock::new(|| {
    let set = FileDescriptorSet::parse_from_bytes(include_bytes!(concat!(env!("OUT_DIR"), "/pulumi.descriptors")));
    set.and_then(|set| FileDescriptor::new_dynamic_fds(set.file, &[])).expect("build.rs wrote them")
});

/// The messages of one method.
#[derive(Clone)]
pub(crate) struct MethodTypes {
    request: MessageDescriptor,
    response: MessageDescriptor,
}

impl MethodTypes {
    /// `path` is such as `/pulumirpc.ResourceProvider/Create`.
    pub(crate) fn of(path: &str) -> Option<MethodTypes> {
        let (service, method) = path.strip_prefix("/pulumirpc.")?.split_once('/')?;
        let service = FILES.iter().flat_map(FileDescriptor::services).find(|each| each.proto().name() == service)?;
        let method = service.methods().find(|each| each.proto().name() == method)?;
        Some(MethodTypes { request: method.input_type(), response: method.output_type() })
    }

    pub(crate) fn read_request(&self, bytes: &[u8]) -> Result<Map> {
        read_message(&*self.request.parse_from_bytes(bytes).map_err(Error::failed)?)
    }

    pub(crate) fn read_response(&self, bytes: &[u8]) -> Result<Map> {
        read_message(&*self.response.parse_from_bytes(bytes).map_err(Error::failed)?)
    }

    /// A field that we do not know is refused: it could be one that changes what the call does.
    pub(crate) fn write_request(&self, request: &Map) -> Result<Vec<u8>> {
        write_message(&self.request, request)?.write_to_bytes_dyn().map_err(Error::failed)
    }
}

/// See the note at the top of `protos/provider.proto`.
fn is_struct(field: &FieldDescriptor) -> bool {
    field.proto().proto3_optional()
}

fn read_message(message: &dyn MessageDyn) -> Result<Map> {
    let mut map = Map::new();
    for field in message.descriptor_dyn().fields() {
        let read = |value: Borrowed<'_>| read_value(&field, value);
        let value = match field.get_reflect(message) {
            ReflectFieldRef::Optional(value) => value.value().map(read).transpose()?,
            ReflectFieldRef::Repeated(items) if items.is_empty() => None,
            ReflectFieldRef::Repeated(items) => Some(Value::List(items.into_iter().map(read).collect::<Result<_>>()?)),
            ReflectFieldRef::Map(entries) if entries.is_empty() => None,
            ReflectFieldRef::Map(entries) => {
                let each = (&entries).into_iter().map(|(key, value)| Ok((key.to_string(), read(value)?)));
                Some(Value::Map(each.collect::<Result<_>>()?))
            }
        };
        map.extend(value.map(|value| (field.json_name().to_owned(), value)));
    }
    Ok(map)
}

fn read_value(field: &FieldDescriptor, value: Borrowed<'_>) -> Result<Value> {
    Ok(match value {
        Borrowed::Bool(flag) => flag.into(),
        Borrowed::I32(number) => number.into(),
        Borrowed::U32(number) => number.into(),
        Borrowed::I64(number) => number.to_string().into(),
        Borrowed::U64(number) => number.to_string().into(),
        Borrowed::F32(number) => f64::from(number).into(),
        Borrowed::F64(number) => number.into(),
        Borrowed::String(text) => text.into(),
        Borrowed::Bytes(bytes) if is_struct(field) => codec::decode(bytes)?.into(),
        Borrowed::Bytes(bytes) => BASE64_STANDARD.encode(bytes).into(),
        Borrowed::Enum(names, number) => names.value_by_number(number).map_or(number.into(), |it| it.name().into()),
        Borrowed::Message(message) => read_message(&*message)?.into(),
    })
}

fn write_message(shape: &MessageDescriptor, map: &Map) -> Result<Box<dyn MessageDyn>> {
    let mut message = shape.new_instance();
    for (key, value) in map.iter().filter(|(_, value)| **value != Value::Null) {
        let unknown = || Error::Invalid(format!("{} has no field {key:?} that is known here", shape.name()));
        let field = shape.field_by_name_or_json_name(key).ok_or_else(unknown)?;
        match field.runtime_field_type() {
            RuntimeFieldType::Singular(kind) => {
                field.set_singular_field(&mut *message, write_value(&field, &kind, value)?)
            }
            RuntimeFieldType::Repeated(kind) => {
                for item in value.as_list().ok_or_else(|| misfit(&field))? {
                    field.mut_repeated(&mut *message).push(write_value(&field, &kind, item)?);
                }
            }
            RuntimeFieldType::Map(_, kind) => {
                for (key, item) in value.as_map().ok_or_else(|| misfit(&field))? {
                    field.mut_map(&mut *message).insert(key.clone().into(), write_value(&field, &kind, item)?);
                }
            }
        }
    }
    Ok(message)
}

fn write_value(field: &FieldDescriptor, kind: &RuntimeType, value: &Value) -> Result<Owned> {
    let whole = || value.as_i64().or_else(|| value.as_str()?.parse().ok());
    let written = match (kind, value) {
        (RuntimeType::Bool, _) => value.as_bool().map(Owned::Bool),
        (RuntimeType::I32, _) => whole().and_then(|number| number.try_into().ok()).map(Owned::I32),
        (RuntimeType::I64, _) => whole().map(Owned::I64),
        (RuntimeType::F64, _) => value.as_f64().map(Owned::F64),
        (RuntimeType::String, Value::String(text)) => Some(Owned::String(text.clone())),
        (RuntimeType::VecU8, Value::Map(map)) if is_struct(field) => Some(Owned::Bytes(codec::encode(map)?)),
        (RuntimeType::VecU8, Value::String(text)) if !is_struct(field) => {
            BASE64_STANDARD.decode(text).ok().map(Owned::Bytes)
        }
        (RuntimeType::Enum(names), Value::String(name)) => names.value_by_name(name).map(Owned::from),
        (RuntimeType::Message(shape), Value::Map(map)) => Some(Owned::Message(write_message(shape, map)?)),
        _ => None,
    };
    written.ok_or_else(|| misfit(field))
}

fn misfit(field: &FieldDescriptor) -> Error {
    Error::Invalid(format!("{} has a value of the wrong type", field.json_name()))
}
