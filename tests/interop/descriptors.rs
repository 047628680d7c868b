//! Every method, field and enum value that `protos/` declares for Pulumi and Terraform is as their own descriptors
//! have it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::process::Command;

use protobuf::Message;
use protobuf::descriptor::field_descriptor_proto::Type;
use protobuf::descriptor::{
    DescriptorProto, EnumDescriptorProto, FieldDescriptorProto, FileDescriptorProto, FileDescriptorSet,
};

use crate::{SDKS, fixture, installed, python};

const PULUMI_PACKAGES: [&str; 3] = ["pulumirpc", "codegen", "google.rpc"];

/// A description of each method, field and enum value, keyed by where it is declared.
#[derive(Default)]
struct Facts(BTreeMap<String, String>);

impl Facts {
    fn of(files: &[FileDescriptorProto], packages: &[&str]) -> Facts {
        let mut facts = Facts::default();
        for file in files.iter().filter(|file| packages.contains(&file.package())) {
            for message in &file.message_type {
                facts.add_message(file.package(), message);
            }
            for values in &file.enum_type {
                facts.add_enum(file.package(), values);
            }
            for service in &file.service {
                for method in &service.method {
                    let request = (method.input_type(), method.client_streaming());
                    let response = (method.output_type(), method.server_streaming());
                    let place = format!("{}.{}/{}", file.package(), service.name(), method.name());
                    facts.0.insert(place, format!("{request:?} {response:?}"));
                }
            }
        }
        facts
    }

    fn add_message(&mut self, scope: &str, message: &DescriptorProto) {
        let scope = format!("{scope}.{}", message.name());
        for field in &message.field {
            // Pulumi's names mix camel case and snake case, which ours do not follow. Terraform's must match exactly.
            let name = if scope.starts_with("tfplugin") {
                field.name().to_owned()
            } else {
                field.name().replace('_', "").to_lowercase()
            };
            let is_in_oneof = field.has_oneof_index() && !field.proto3_optional();
            let fact = format!("{name} {:?} {} {is_in_oneof}", field.label(), type_of(&scope, field));
            self.0.insert(format!("{scope}#{}", field.number()), fact);
        }
        for nested in &message.nested_type {
            self.add_message(&scope, nested);
        }
        for values in &message.enum_type {
            self.add_enum(&scope, values);
        }
    }

    fn add_enum(&mut self, scope: &str, values: &EnumDescriptorProto) {
        for value in &values.value {
            self.0.insert(format!("{scope}.{}={}", values.name(), value.number()), value.name().into());
        }
    }
}

fn type_of(scope: &str, field: &FieldDescriptorProto) -> String {
    let is_pulumis = !scope.starts_with("tfplugin");
    match (field.type_(), field.type_name()) {
        // We declare these two as bytes and decode them ourselves, which is the same on the wire.
        (Type::TYPE_BYTES, _) if is_pulumis && field.proto3_optional() => ".google.protobuf.Struct".into(),
        (Type::TYPE_BYTES, _) if scope == "pulumirpc.LogRequest" => format!("{:?}", Type::TYPE_STRING),
        (scalar, "") => format!("{scalar:?}{}", if field.proto3_optional() { "?" } else { "" }),
        (_, name) => name.into(),
    }
}

fn our_descriptors() -> Vec<FileDescriptorProto> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("protos");
    let files = std::fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().path());
    protobuf_parse::Parser::new().pure().include(&folder).inputs(files).parse_and_typecheck().unwrap().file_descriptors
}

fn descriptors_printed_by(command: &mut Command) -> Vec<FileDescriptorProto> {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    FileDescriptorSet::parse_from_bytes(&output.stdout).unwrap().file
}

#[test]
fn every_method_field_and_enum_value_matches_the_python_package() {
    let ours = Facts::of(&our_descriptors(), &PULUMI_PACKAGES);
    let [current, older] = SDKS.map(|sdk| {
        let files = descriptors_printed_by(Command::new(python(sdk)).arg(fixture("descriptors.py")));
        Facts::of(&files, &PULUMI_PACKAGES)
    });

    let mut only_older = BTreeSet::new();
    for (place, fact) in &ours.0 {
        if !current.0.contains_key(place) {
            only_older.insert(place.as_str());
        }
        assert_eq!(Some(fact), current.0.get(place).or(older.0.get(place)), "{place}");
    }
    assert_eq!(
        only_older,
        ["pulumirpc.ResourceMonitor/StreamInvoke", "pulumirpc.ResourceProvider/StreamInvoke"].into()
    );
    assert!(ours.0.len() > 400, "only {} facts were compared", ours.0.len());
}

#[test]
fn every_method_field_and_enum_value_matches_terraform_plugin_go() {
    let our_files = our_descriptors();
    let their_files = descriptors_printed_by(&mut Command::new(installed("bin/terraform-descriptors")));
    for package in ["tfplugin5", "tfplugin6"] {
        let ours = Facts::of(&our_files, &[package]);
        let theirs = Facts::of(&their_files, &[package]);
        for (place, fact) in &ours.0 {
            assert_eq!(Some(fact), theirs.0.get(place), "{place}");
        }
        assert!(ours.0.len() > 120, "only {} facts of {package} were compared", ours.0.len());
    }
}
