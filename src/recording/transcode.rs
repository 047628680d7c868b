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
use protobuf::well_known_types::any::Any;
use protobuf::{Message, MessageDyn};

use crate::error::{Error, Result};
use crate::rpc::pb::status::Status as StatusDetails;
use crate::rpc::struct_codec as codec;
use crate::rpc::{Code, Status};
use crate::value::{Map, Value};

/// The descriptors of the files in `protos/`.
static PROTO_FILES: LazyLock<Vec<FileDescriptor>> = LazyLock::new(|| {
    let set = FileDescriptorSet::parse_from_bytes(include_bytes!(concat!(env!("OUT_DIR"), "/descriptors")));
    set.and_then(|set| FileDescriptor::new_dynamic_fds(set.file, &[])).expect("build.rs wrote them")
});

/// The names of gRPC's status codes, in the order of their numbers, as Go spells them.
const CODE_NAMES: [&str; 17] = [
    "OK",
    "Canceled",
    "Unknown",
    "InvalidArgument",
    "DeadlineExceeded",
    "NotFound",
    "AlreadyExists",
    "PermissionDenied",
    "ResourceExhausted",
    "FailedPrecondition",
    "Aborted",
    "OutOfRange",
    "Unimplemented",
    "Internal",
    "Unavailable",
    "DataLoss",
    "Unauthenticated",
];

/// The key under which the JSON form of a status's detail has its type.
const TYPE_KEY: &str = "@type";

/// The request and response types of one gRPC method.
#[derive(Clone)]
pub(crate) struct MethodTypes {
    request: MessageDescriptor,
    response: MessageDescriptor,
    /// Whether it answers with a stream of responses.
    pub(crate) is_stream: bool,
}

impl MethodTypes {
    /// Looks up a method by its path, such as `/pulumirpc.ResourceProvider/Create`.
    pub(crate) fn of(path: &str) -> Option<MethodTypes> {
        let (service, method) = path.strip_prefix('/')?.split_once('/')?;
        let (package, service) = service.split_once('.')?;
        let files = PROTO_FILES.iter().filter(|file| file.package() == package);
        let service = files.flat_map(FileDescriptor::services).find(|each| each.proto().name() == service)?;
        let method = service.methods().find(|each| each.proto().name() == method)?;
        let is_stream = method.proto().server_streaming();
        Some(MethodTypes { request: method.input_type(), response: method.output_type(), is_stream })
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

    pub(crate) fn write_response(&self, response: &Map) -> Result<Vec<u8>> {
        write_message(&self.response, response)?.write_to_bytes_dyn().map_err(Error::failed)
    }

    /// Fails if a request has no field of this name.
    pub(crate) fn require_request_field(&self, name: &str) -> Result<()> {
        field_of(&self.request, name).map(drop)
    }

    /// Converts a part of a response to its JSON form. `name` is its message's name in the response's own file.
    pub(crate) fn read_part(&self, name: &str, part: &impl Message) -> Option<Map> {
        let descriptor = self.response.file_descriptor().message_by_package_relative_name(name)?;
        read_message(&*descriptor.parse_from_bytes(&part.write_to_bytes().ok()?).ok()?).ok()
    }
}

pub(super) fn code_name(code: Code) -> &'static str {
    usize::try_from(i32::from(code)).ok().and_then(|number| CODE_NAMES.get(number).copied()).unwrap_or("Unknown")
}

/// Formats a status as Go's gRPC client does, and so as Pulumi's logs have it.
pub(crate) fn status_text(status: &Status) -> String {
    format!("rpc error: code = {} desc = {}", code_name(status.code()), status.message())
}

/// Returns the JSON form of each detail of a status. One whose type is not in `protos/` is left out.
pub(super) fn read_details(status: &Status) -> Vec<Map> {
    let read = |detail: Any| {
        let mut map = read_message(&*detail_type(&detail.type_url)?.parse_from_bytes(&detail.value).ok()?).ok()?;
        map.set(TYPE_KEY, detail.type_url);
        Some(map)
    };
    StatusDetails::parse_from_bytes(status.details()).unwrap_or_default().details.into_iter().filter_map(read).collect()
}

/// The inverse of [`status_text`] and [`read_details`]. Returns `None` if the text is not that of a status.
pub(super) fn write_status(text: &str, details: Vec<Map>) -> Option<Status> {
    let (name, message) = text.strip_prefix("rpc error: code = ")?.split_once(" desc = ")?;
    let code = i32::try_from(CODE_NAMES.iter().position(|known| *known == name)?).ok()?;
    let write = |mut detail: Map| {
        let type_url = detail.remove(TYPE_KEY)?.to_string();
        let value = write_message(&detail_type(&type_url)?, &detail).ok()?.write_to_bytes_dyn().ok()?;
        Some(Any { type_url, value, ..Default::default() })
    };
    let details =
        StatusDetails { code, details: details.into_iter().filter_map(write).collect(), ..Default::default() };
    Some(Status::with_details(code, message.into(), details.write_to_bytes().ok()?))
}

fn detail_type(url: &str) -> Option<MessageDescriptor> {
    let name = format!(".{}", url.rsplit('/').next()?);
    PROTO_FILES.iter().find_map(|file| file.message_by_full_name(&name))
}

fn field_of(message: &MessageDescriptor, name: &str) -> Result<FieldDescriptor> {
    let unknown = || Error::Invalid(format!("{} has no field {name:?} that is known here", message.name_to_package()));
    message.field_by_name_or_json_name(name).ok_or_else(unknown)
}

/// Returns whether a `bytes` field holds a Terraform type. That is JSON text, which reads better as it is.
fn is_type(field: &FieldDescriptor) -> bool {
    field.name() == "type"
}

/// Returns whether a `bytes` field holds a `google.protobuf.Struct`. See the top of `protos/provider.proto`.
fn is_struct(field: &FieldDescriptor) -> bool {
    field.proto().proto3_optional() && field.containing_message().file_descriptor().package() == "pulumirpc"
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
        ReflectValueRef::Bytes(bytes) if is_type(field) => String::from_utf8_lossy(bytes).as_ref().into(),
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
        let field = field_of(descriptor, key)?;
        match field.runtime_field_type() {
            RuntimeFieldType::Singular(kind) => set_field(&mut *message, &field, write_value(&field, &kind, value)?),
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

/// Sets a field that is not repeated.
///
/// The protobuf crate skips a zero when it writes a dynamic message, even in a `oneof` or an `optional` field. There a
/// zero must not become an absent value, so it goes among the unknown fields, which are kept.
fn set_field(message: &mut dyn MessageDyn, field: &FieldDescriptor, value: ReflectValueBox) {
    let number = field.number().cast_unsigned();
    let is_empty = match &value {
        ReflectValueBox::Bytes(bytes) => bytes.is_empty(),
        ReflectValueBox::String(text) => text.is_empty(),
        _ => false,
    };
    let is_zero = matches!(value, ReflectValueBox::I64(0) | ReflectValueBox::I32(0) | ReflectValueBox::Bool(false));
    let is_in_oneof = field.proto().has_oneof_index();
    if is_in_oneof && is_empty {
        message.mut_unknown_fields_dyn().add_length_delimited(number, Vec::new());
    } else if is_in_oneof && is_zero {
        message.mut_unknown_fields_dyn().add_varint(number, 0);
    } else {
        field.set_singular_field(message, value);
    }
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
        (RuntimeType::VecU8, Value::String(text)) if is_type(field) => {
            Some(ReflectValueBox::Bytes(text.clone().into()))
        }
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

    #[test]
    fn the_first_index_in_a_path_is_written() {
        let types = MethodTypes::of("/tfplugin6.Provider/PlanResourceChange").unwrap();
        let steps = [props! { "attributeName": "rule" }, props! { "elementKeyInt": "0" }];
        let response = props! { "requiresReplace": [props! { "steps": steps }] };
        assert_eq!(types.read_response(&types.write_response(&response).unwrap()).unwrap(), response);
    }
}
