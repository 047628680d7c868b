//! Assets and archives. Only the bridge's SDKv2 half has them.
//!
//! The bridge writes each one to `$TMPDIR/pulumi-asset-HASH` and gives the provider that path. So a missing hash
//! fails the create, and old contents sent under a new hash, or the reverse, deploy the wrong code.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::path::Path;
use std::process::Command;
use std::thread;

use serde_json::{Value as Json, json};
use sha2::{Digest, Sha256};

use super::depot::Depot;
use super::pair::Pair;
use crate::python;
use crate::support::{Lab, Running};

const FUNCTION: &str = "depot:sdk:Function";
const SIGNATURE: &str = "4dabf18193072939515e22adb298388d";

/// `source` is `text`, `path` or `uri`.
fn asset(source: &str, value: &str) -> Json {
    json!({SIGNATURE: "c44067f5952c0a294b673a41bacd8c17", source: value})
}

/// `source` is `assets`, `path` or `uri`.
fn archive(source: &str, value: impl Into<Json>) -> Json {
    json!({SIGNATURE: "0def7320c3a5731c473e5ecbe6d01bc7", source: value.into()})
}

/// Returns a zip file that holds `main.txt`. The same text always gives the same bytes.
fn zip(text: &str) -> Vec<u8> {
    const SCRIPT: &str = "import sys, zipfile
with zipfile.ZipFile('code.zip', 'w') as archive:
    archive.writestr(zipfile.ZipInfo('main.txt'), sys.argv[1])";
    let lab = Lab::new();
    let mut command = Command::new(python("sdk-3.272"));
    command.args(["-c", SCRIPT, text]).current_dir(lab.path(""));
    Running::start(&mut command, "").finish().succeeds();
    fs::read(lab.path("code.zip")).unwrap()
}

fn write_both(pair: &Pair, path: &str, contents: impl AsRef<[u8]>) {
    for depot in pair.both() {
        depot.lab.write(path, &contents);
    }
}

fn deployed(depot: &Depot) -> Json {
    depot.objects()["main/worker"].take()
}

/// Requires that our diff shows exactly these inputs as changed, and that both programs then update the function.
#[track_caller]
fn redeploy(pair: &mut Pair, changed: &[&str]) {
    let diff = pair.ours.provhost("diff").json();
    let paths: Vec<&Json> = diff["paths"].as_array().unwrap().iter().map(|leaf| &leaf["path"]).collect();
    assert_eq!(paths, changed);
    assert_eq!(pair.up("update").calls, ["update main/worker"]);
}

#[test]
fn a_folder_is_deployed_and_its_edits_are_seen() {
    let mut pair = Pair::new(FUNCTION);
    write_both(&pair, "code/main.txt", "one");
    write_both(&pair, "code/lib/util.txt", "util");
    pair.create(&json!({"name": "worker", "code": archive("path", "code")}));
    assert_eq!(deployed(&pair.ours)["files"], json!({"main.txt": "one", "lib/util.txt": "util"}));

    // Writing the same bytes again changes only the file's times.
    write_both(&pair, "code/main.txt", "one");
    pair.assert_settled();

    write_both(&pair, "code/lib/util.txt", "edit");
    redeploy(&mut pair, &["code"]);
    assert_eq!(deployed(&pair.ours)["files"], json!({"main.txt": "one", "lib/util.txt": "edit"}));

    for depot in pair.both() {
        fs::rename(depot.lab.path("code/main.txt"), depot.lab.path("code/start.txt")).unwrap();
    }
    redeploy(&mut pair, &["code"]);
    assert_eq!(deployed(&pair.ours)["files"], json!({"start.txt": "one", "lib/util.txt": "edit"}));

    for depot in pair.both() {
        fs::remove_dir_all(depot.lab.path("code")).unwrap();
        depot.empty_asset_cache();
    }
    assert_eq!(pair.delete().calls, ["delete main/worker"]);
}

#[test]
fn a_map_of_assets_is_deployed_and_its_edits_are_seen() {
    let inputs = |text| {
        let assets = json!({
            "inline.txt": asset("text", text),
            "file.txt": asset("path", "source.txt"),
            "lib": archive("path", "lib"),
        });
        json!({"name": "worker", "code": archive("assets", assets)})
    };
    let mut pair = Pair::new(FUNCTION);
    write_both(&pair, "source.txt", "one");
    write_both(&pair, "lib/util.txt", "one");
    pair.create(&inputs("one"));
    assert_eq!(deployed(&pair.ours)["files"], json!({"inline.txt": "one", "file.txt": "one", "lib/util.txt": "one"}));
    pair.assert_settled();

    for path in ["source.txt", "lib/util.txt"] {
        write_both(&pair, path, "two");
        redeploy(&mut pair, &["code"]);
    }
    assert_eq!(pair.update(&inputs("two")).calls, ["update main/worker"]);
    assert_eq!(deployed(&pair.ours)["files"], json!({"inline.txt": "two", "file.txt": "two", "lib/util.txt": "two"}));
    pair.assert_settled();
}

#[test]
fn a_reverted_zip_is_deployed_when_the_cache_has_been_emptied() {
    let mut pair = Pair::new(FUNCTION);
    write_both(&pair, "code.zip", zip("one"));
    write_both(&pair, "readme.txt", "one");
    pair.create(&json!({"name": "worker", "code": archive("path", "code.zip"), "readme": asset("path", "readme.txt")}));

    // If the old value were sent with its path, the first update would cache "two" under the hash of "one".
    for depot in pair.both() {
        depot.empty_asset_cache();
    }
    for text in ["two", "one"] {
        write_both(&pair, "code.zip", zip(text));
        write_both(&pair, "readme.txt", text);
        assert_eq!(pair.up("update").calls, ["update main/worker"]);
        assert_eq!(deployed(&pair.ours), json!({"files": {"main.txt": text}, "readme": text}));
    }
    for depot in pair.both() {
        depot.empty_asset_cache();
    }
    pair.assert_settled();
}

#[test]
fn a_function_is_read_and_deleted_when_its_zip_is_gone() {
    let mut pair = Pair::new(FUNCTION);
    write_both(&pair, "code.zip", zip("one"));
    pair.create(&json!({"name": "worker", "code": archive("path", "code.zip")}));
    let code = pair.ours.record()["outputs"]["code"].take();
    assert_eq!(code["path"], "code.zip");
    for depot in pair.both() {
        fs::remove_file(depot.lab.path("code.zip")).unwrap();
        depot.empty_asset_cache();
    }

    assert_eq!(pair.succeed("read", "refresh").ran.json()["drift"], json!([]));
    assert_eq!(pair.ours.record()["outputs"]["code"], code);
    assert_eq!(pair.delete().calls, ["delete main/worker"]);
    assert_eq!(pair.ours.objects(), json!({}));
}

/// A folder with `code.zip` and `readme.txt`, which both clouds fetch by URI.
struct Published(Lab);

impl Published {
    fn new(text: &str) -> Published {
        let published = Published(Lab::new());
        published.set(text);
        published
    }

    fn set(&self, text: &str) {
        self.0.write("code.zip", zip(text));
        self.0.write("readme.txt", text);
    }

    /// Serves the folder on loopback until the test binary ends, and returns its URI.
    fn serve(&self) -> String {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let uri = format!("http://{}", listener.local_addr().unwrap());
        let folder = self.0.path("");
        thread::spawn(move || {
            for stream in listener.incoming() {
                answer_get(&stream.unwrap(), &folder);
            }
        });
        uri
    }
}

fn answer_get(mut stream: &TcpStream, folder: &Path) {
    let lines = BufReader::new(stream).lines().map(Result::unwrap);
    let request: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
    let target = request[0].split(' ').nth(1).unwrap();
    let body = fs::read(folder.join(target.trim_start_matches('/'))).unwrap();
    write!(stream, "HTTP/1.1 200 OK\r\nContent-Length: {}\r\nConnection: close\r\n\r\n", body.len()).unwrap();
    stream.write_all(&body).unwrap();
}

fn inputs_by_uri(folder: &str) -> Json {
    json!({
        "name": "worker",
        "code": archive("uri", format!("{folder}/code.zip")),
        "readme": asset("uri", &format!("{folder}/readme.txt")),
    })
}

#[test]
fn a_file_uri_is_deployed_and_its_edits_are_seen() {
    let published = Published::new("one");
    let mut pair = Pair::new(FUNCTION);
    pair.create(&inputs_by_uri(&format!("file://{}", published.0.text(""))));
    assert_eq!(deployed(&pair.ours), json!({"files": {"main.txt": "one"}, "readme": "one"}));
    pair.assert_settled();

    published.set("two");
    redeploy(&mut pair, &["code", "readme"]);
    assert_eq!(deployed(&pair.ours), json!({"files": {"main.txt": "two"}, "readme": "two"}));

    drop(published);
    assert_eq!(pair.delete().calls, ["delete main/worker"]);
}

/// `pulumi` downloads the contents to hash them. `provhost` is given their hashes.
#[test]
fn an_http_uri_is_deployed_again_when_its_hash_changes() {
    let published = Published::new("one");
    let uri = published.serve();
    let inputs = || {
        let mut inputs = inputs_by_uri(&uri);
        for (key, file) in [("code", "code.zip"), ("readme", "readme.txt")] {
            let digest = Sha256::digest(fs::read(published.0.path(file)).unwrap());
            inputs[key]["hash"] = digest.iter().map(|byte| format!("{byte:02x}")).collect::<String>().into();
        }
        inputs
    };
    let mut pair = Pair::new(FUNCTION);
    pair.create(&inputs());
    assert_eq!(deployed(&pair.ours), json!({"files": {"main.txt": "one"}, "readme": "one"}));
    pair.assert_settled();

    published.set("two");
    assert_eq!(pair.update(&inputs()).calls, ["update main/worker"]);
    assert_eq!(deployed(&pair.ours), json!({"files": {"main.txt": "two"}, "readme": "two"}));
    assert_eq!(pair.delete().calls, ["delete main/worker"]);
}

/// The bridge would make the function and then fail with no id.
#[test]
fn an_http_uri_with_no_hash_is_refused_before_anything_is_made() {
    let published = Published::new("one");
    let inputs = inputs_by_uri(&published.serve());
    for key in ["code", "readme"] {
        let depot = Depot::new();
        depot.provhost(&format!("create {FUNCTION} name=worker {key}:={}", inputs[key])).fails(1, &["hash"]);
        assert!(depot.calls().is_empty(), "{:?}", depot.calls());
        assert!(!depot.has_record());
    }
}
