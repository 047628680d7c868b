//! Everything of Pulumi's in `protos/` is as Pulumi's own descriptors have it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::process::Command;

use protobuf::Message;
use protobuf::descriptor::field_descriptor_proto::Type;
use protobuf::descriptor::{DescriptorProto, EnumDescriptorProto, FileDescriptorProto, FileDescriptorSet};

use crate::{SDKS, fixture, python};

/// One line for each method, field and enum value, by where it is.
#[derive(Default)]
struct Facts(BTreeMap<String, String>);

impl Facts {
    fn of(files: &[FileDescriptorProto]) -> Facts {
        let mut facts = Facts::default();
        for file in files.iter().filter(|file| ["pulumirpc", "codegen", "google.rpc"].contains(&file.package())) {
            file.message_type.iter().for_each(|message| facts.message(file.package(), message));
            file.enum_type.iter().for_each(|values| facts.values(file.package(), values));
            for (service, method) in
                file.service.iter().flat_map(|service| service.method.iter().map(move |method| (service, method)))
            {
                let shape =
                    (method.input_type(), method.client_streaming(), method.output_type(), method.server_streaming());
                facts
                    .0
                    .insert(format!("{}.{}/{}", file.package(), service.name(), method.name()), format!("{shape:?}"));
            }
        }
        facts
    }

    fn message(&mut self, scope: &str, message: &DescriptorProto) {
        let scope = format!("{scope}.{}", message.name());
        for field in &message.field {
            // What we declare as bytes and decode ourselves is the same on the wire.
            let kind = match (field.type_(), field.type_name()) {
                (Type::TYPE_BYTES, _) if field.proto3_optional() => ".google.protobuf.Struct".into(),
                (Type::TYPE_BYTES, _) if scope == "pulumirpc.LogRequest" => format!("{:?}", Type::TYPE_STRING),
                (scalar, "") => format!("{scalar:?}{}", if field.proto3_optional() { "?" } else { "" }),
                (_, name) => name.into(),
            };
            let (name, choice) =
                (field.name().replace('_', "").to_lowercase(), field.has_oneof_index() && !field.proto3_optional());
            self.0.insert(format!("{scope}#{}", field.number()), format!("{name} {:?} {kind} {choice}", field.label()));
        }
        message.nested_type.iter().for_each(|nested| self.message(&scope, nested));
        message.enum_type.iter().for_each(|values| self.values(&scope, values));
    }

    fn values(&mut self, scope: &str, values: &EnumDescriptorProto) {
        self.0.extend(
            values
                .value
                .iter()
                .map(|value| (format!("{scope}.{}={}", values.name(), value.number()), value.name().into())),
        );
    }
}

#[test]
fn every_method_field_and_enum_value_matches_the_python_package() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("protos");
    let files = std::fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().path());
    let ours = Facts::of(
        &protobuf_parse::Parser::new()
            .pure()
            .include(&folder)
            .inputs(files)
            .parse_and_typecheck()
            .unwrap()
            .file_descriptors,
    );
    let [current, older] = SDKS.map(|sdk| {
        let output = Command::new(python(sdk)).arg(fixture("descriptors.py")).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        Facts::of(&FileDescriptorSet::parse_from_bytes(&output.stdout).unwrap().file)
    });

    let mut only_older = BTreeSet::new();
    for (place, fact) in &ours.0 {
        let theirs =
            current.0.get(place).or_else(|| older.0.get(place).inspect(|_| assert!(only_older.insert(place.as_str()))));
        assert_eq!(Some(fact), theirs, "{place}");
    }
    assert_eq!(
        only_older,
        ["pulumirpc.ResourceMonitor/StreamInvoke", "pulumirpc.ResourceProvider/StreamInvoke"].into()
    );
    assert!(ours.0.len() > 400, "only {} facts were compared", ours.0.len());
}
