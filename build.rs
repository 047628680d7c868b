//! Generates Rust from `protos/` without `protoc`: the messages, a constant for each method, and descriptors.

use std::error::Error;
use std::fmt::Write as _;
use std::path::PathBuf;
use std::{env, fs};

use heck::{ToShoutySnakeCase, ToSnakeCase};
use protobuf::Message;
use protobuf::descriptor::{FileDescriptorProto, FileDescriptorSet};
use protobuf_codegen::{Codegen, Customize};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn main() -> Result<()> {
    println!("cargo::rerun-if-changed=protos");
    let mut protos = Vec::new();
    for entry in fs::read_dir("protos")? {
        let path = entry?.path();
        if path.extension().is_some_and(|extension| extension == "proto") {
            protos.push(path);
        }
    }
    protos.sort();

    Codegen::new()
        .pure()
        .include("protos")
        .inputs(&protos)
        .customize(Customize::default().lite_runtime(true))
        .cargo_out_dir("pb")
        .run()?;
    let parsed = protobuf_parse::Parser::new().pure().include("protos").inputs(&protos).parse_and_typecheck()?;
    let out = PathBuf::from(env::var("OUT_DIR")?);
    fs::write(out.join("methods.rs"), methods(&parsed.file_descriptors)?)?;

    // Recording and replaying go by these, so the generated messages need no reflection.
    let descriptors = FileDescriptorSet { file: parsed.file_descriptors, ..Default::default() };
    fs::write(out.join("descriptors"), descriptors.write_to_bytes()?)?;

    // A prebuilt gRPC core is a shared library outside the loader's search path.
    println!("cargo::rerun-if-env-changed=PROVHOST_RPATH");
    if let Ok(directory) = env::var("PROVHOST_RPATH") {
        println!("cargo::rustc-link-arg=-Wl,-rpath,{directory}");
    }
    Ok(())
}

/// One module for each service. The including module supplies `pb`, `method`, `Method` and `MethodType`.
fn methods(files: &[FileDescriptorProto]) -> Result<String> {
    let mut code = String::new();
    for file in files {
        for service in &file.service {
            // Terraform's two protocols each have a `Provider`.
            let version = file.package().trim_start_matches(|letter: char| !letter.is_ascii_digit());
            writeln!(code, "pub mod {}{version} {{\nuse super::*;", service.name().to_snake_case())?;
            for method in &service.method {
                writeln!(
                    code,
                    "pub const {}: Method<{}, {}> = method(MethodType::{}, \"/{}.{}/{}\");",
                    method.name().to_shouty_snake_case(),
                    rust_type(files, method.input_type())?,
                    rust_type(files, method.output_type())?,
                    if method.server_streaming() { "ServerStreaming" } else { "Unary" },
                    file.package(),
                    service.name(),
                    method.name(),
                )?;
            }
            writeln!(code, "}}")?;
        }
    }
    Ok(code)
}

/// Returns the path of a message's generated type. For example, `.tfplugin5.Stop.Request` is
/// `pb::tfplugin5::stop::Request`.
fn rust_type(files: &[FileDescriptorProto], full_name: &str) -> Result<String> {
    if full_name == ".google.protobuf.Empty" {
        return Ok("protobuf::well_known_types::empty::Empty".into());
    }
    for file in files {
        let module = file.name().trim_end_matches(".proto");
        for message in &file.message_type {
            let message_name = format!(".{}.{}", file.package(), message.name());
            if full_name == message_name {
                return Ok(format!("pb::{module}::{}", message.name()));
            }
            for nested in &message.nested_type {
                if full_name == format!("{message_name}.{}", nested.name()) {
                    return Ok(format!("pb::{module}::{}::{}", message.name().to_snake_case(), nested.name()));
                }
            }
        }
    }
    Err(format!("{full_name} is not a message in protos/, or is nested more than one level deep").into())
}
