//! An input for each limit in `docs/limits.md` that bounds a file's size.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;

use zip::CompressionMethod;
use zip::write::SimpleFileOptions;

const MIB: usize = 1 << 20;

pub struct Case {
    pub name: &'static str,
    /// Its words. `HOME` stands for a directory that is empty at each run.
    pub command: &'static str,
    /// How many parts bring the input close to its limit.
    pub parts: usize,
    /// Writes an input of so many parts into a directory.
    pub write: fn(&Path, usize),
}

pub const CASES: [Case; 14] = [
    Case {
        name: "399 MiB of text, to a plugin and back",
        command: "invoke idle:index:echo --input in.json",
        parts: 399 * 1024,
        write: |directory, parts| write(directory, "in.json", r#"{"a": "..."}"#, parts, kilobyte),
    },
    Case {
        name: "2 million small maps, the same",
        command: "invoke idle:index:echo --input in.json",
        parts: 2_000_000,
        write: |directory, parts| {
            let map = |number| format!(r#"{{"name": "item-{number:07}", "port": 80}},"#);
            write(directory, "in.json", r#"{"a": [...{}]}"#, parts, map);
        },
    },
    Case {
        name: "A secret of 64 MiB, the same",
        command: "invoke idle:index:echo --input in.json",
        parts: 64 * 1024,
        write: |directory, parts| write(directory, "in.json", r#"{"a": {"fn::secret": "..."}}"#, parts, kilobyte),
    },
    Case {
        name: "YAML of 63 MiB in 990,000 nodes, the same",
        command: "invoke idle:index:echo --input in.yaml",
        parts: 990_000,
        write: |directory, parts| write(directory, "in.yaml", "a:\n...", parts, |number| format!("- x{number:063}\n")),
    },
    Case {
        name: "The outputs of a checkpoint of 1 GiB",
        command: "stack outputs dev",
        parts: 1024 * MIB / 1110,
        write: write_checkpoint,
    },
    Case {
        name: "Replaying a recording of 1 GiB",
        command: "replay calls.log",
        parts: 1024 * MIB / 20_650,
        write: write_recording,
    },
    Case {
        name: "Answering from that recording",
        command: "invoke idle:index:echo text=last --mock calls.log",
        parts: 1024 * MIB / 20_650,
        write: write_recording,
    },
    Case {
        name: "Planning a deployment of 80,000 resources",
        command: "plan main.yaml --state HOME/main.db",
        parts: 80_000,
        write: |directory, parts| {
            let file =
                |number| format!("  r{number}: {{type: 'fs:index:File', inputs: {{path: f{number}, content: a}}}}\n");
            write(directory, "main.yaml", "version: 1\nresources:\n...", parts, file);
        },
    },
    Case {
        name: "A scenario of 16 MiB, in 100,000 steps",
        command: "test steps.yaml",
        parts: 100_000,
        write: |directory, parts| {
            let step = |number| format!("- {{invoke: 'idle:index:echo', inputs: {{text: x{number:0115}}}}}\n");
            write(directory, "steps.yaml", "steps:\n...", parts, step);
        },
    },
    Case {
        name: "Adopting from a terraform.tfstate of 400 MiB",
        command: "import --from-tfstate terraform.tfstate random_pet.last --state HOME/pet.json",
        parts: 400 * MIB / 1300,
        write: write_tfstate,
    },
    Case {
        name: "Comparing two schemas of 400 MiB",
        command: "compat schema.json schema.json",
        parts: 400 * MIB / 1200,
        write: |directory, parts| {
            let resource = |number| {
                let property = format!(r#"{{"name": {{"type": "string", "description": "{}"}}}}"#, kilobyte(number));
                format!(r#""big:index:R{number}": {{"inputProperties": {property}}},"#)
            };
            write(
                directory,
                "schema.json",
                r#"{"name": "big", "resources": {..."big:index:Last": {}}}"#,
                parts,
                resource,
            );
        },
    },
    Case {
        name: "Installing an archive of 2 GiB",
        command: "install tf:acme/widget --dir HOME",
        parts: 2040 * 1024,
        write: write_mirror,
    },
    Case {
        name: "A lock file of 4 MiB",
        command: "info tf:random",
        parts: 4 * MIB / 140,
        write: |directory, parts| {
            let hashes = format!("hashes = [\"h1:{}=\"]", "A".repeat(43));
            let block = |number| {
                format!("provider \"example.test/acme/p{number}\" {{\n  version = \"1.0.0\"\n  {hashes}\n}}\n")
            };
            write(directory, ".terraform.lock.hcl", "...", parts, block);
        },
    },
    Case {
        name: "A CLI configuration of 1 MiB",
        command: "info tf:random",
        parts: MIB / 60,
        write: |directory, parts| {
            let block = |number| format!("credentials \"h{number}.test\" {{\n  token = \"made-up\"\n}}\n");
            write(directory, "cli.tfrc", "...", parts, block);
        },
    },
];

/// Writes `frame` to a file, with the parts in place of its three dots.
fn write(directory: &Path, name: &str, frame: &str, parts: usize, part: impl Fn(usize) -> String) {
    let path = directory.join(name);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    let mut file = BufWriter::new(File::create(path).unwrap());
    let (head, tail) = frame.split_once("...").unwrap();
    file.write_all(head.as_bytes()).unwrap();
    for number in 0..parts {
        file.write_all(part(number).as_bytes()).unwrap();
    }
    file.write_all(tail.as_bytes()).unwrap();
    file.flush().unwrap();
}

/// Returns 1,024 hex digits that differ for each number.
fn kilobyte(number: usize) -> String {
    (0..64).map(|each| format!("{:016x}", ((number * 64 + each) as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15))).collect()
}

fn write_checkpoint(directory: &Path, parts: usize) {
    let frame = r#"{"version": 3, "checkpoint": {"latest": {"resources": [...{"urn": ""}]}}}"#;
    write(directory, ".pulumi/stacks/dev.json", frame, parts, |number| {
        format!(r#"{{"urn": "urn:pulumi:dev::p::a:b:C::{number:07}", "outputs": {{"text": "{}"}}}},"#, kilobyte(number))
    });
}

fn write_recording(directory: &Path, parts: usize) {
    let call = |text: &str| {
        let value = format!(r#"{{"text": "{text}"}}"#);
        let messages =
            format!(r#""request": {{"tok": "idle:index:echo", "args": {value}}}, "response": {{"return": {value}}}"#);
        format!("{{\"method\": \"/pulumirpc.ResourceProvider/Invoke\", {messages}}}\n")
    };
    let configure = r#"{"method": "/pulumirpc.ResourceProvider/Configure", "request": {"args": {}}, "response": {}}"#;
    let frame = format!("{configure}\n...{}", call("last"));
    write(directory, "calls.log", &frame, parts, |number| call(&kilobyte(number).repeat(10)));
}

fn write_tfstate(directory: &Path, parts: usize) {
    let resource = |name: &str, prefix: &str| {
        let provider = r#""provider": "provider[\"registry.terraform.io/hashicorp/random\"]""#;
        let attributes = format!(r#"{{"id": "a-pet", "length": 2, "separator": "-", "prefix": "{prefix}"}}"#);
        let instances = format!(r#""instances": [{{"schema_version": 0, "attributes": {attributes}}}]"#);
        format!(r#"{{"mode": "managed", "type": "random_pet", "name": "{name}", {provider}, {instances}}}"#)
    };
    let frame = format!(r#"{{"version": 4, "resources": [...{}]}}"#, resource("last", "a"));
    write(directory, "terraform.tfstate", &frame, parts, |number| {
        resource(&format!("r{number}"), &kilobyte(number)) + ","
    });
}

/// Writes a mirror with one package, which is stored without compression. Nothing else is a source.
fn write_mirror(directory: &Path, kilobytes: usize) {
    let mirror = directory.join("mirror");
    let packages = mirror.join("registry.opentofu.org/acme/widget");
    fs::create_dir_all(&packages).unwrap();
    let arch = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };
    let file = File::create(packages.join(format!("terraform-provider-widget_1.0.0_linux_{arch}.zip"))).unwrap();
    let mut zip = zip::ZipWriter::new(BufWriter::new(file));
    let options = SimpleFileOptions::default().unix_permissions(0o755).compression_method(CompressionMethod::Stored);
    zip.start_file("terraform-provider-widget_v1.0.0", options).unwrap();
    let part = kilobyte(0);
    for _ in 0..kilobytes {
        zip.write_all(part.as_bytes()).unwrap();
    }
    zip.finish().unwrap().flush().unwrap();
    let configuration = format!("provider_installation {{\nfilesystem_mirror {{ path = {mirror:?} }}\n}}");
    fs::write(directory.join("cli.tfrc"), configuration).unwrap();
}
