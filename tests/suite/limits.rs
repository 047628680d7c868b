//! The stated limits. Those of size are tried with the command's memory capped.

use std::fs::File;
use std::io::Write;
use std::process::Command;

use provhost::Context;
use provhost::provider::{CallRequest, CallResult, Provider};

use crate::cli::PROVHOST;
use crate::program::pb::monitor::ResourceCallRequest;
use crate::program::pb::provider::CallResponse;
use crate::support::*;

const MIB: u64 = 1 << 20;

impl Lab {
    /// The cap is on heap and stacks, in MiB. The command and a plugin each have it to themselves.
    fn capped(&self, cap: u64, words: &str) -> Ran {
        self.capped_with(cap, ("PULUMI_BACKEND_URL", "file://."), words)
    }

    fn capped_with(&self, cap: u64, (name, value): (&str, &str), words: &str) -> Ran {
        let mut command = Command::new("sh");
        command.args(["-c", &format!(r#"ulimit -s 2048; ulimit -d {}; exec "$@""#, cap * 1024), "sh", PROVHOST]);
        command.args(self.command(words).get_args()).env_clear().envs(self.environment()).current_dir(self.path(""));
        Running::start(command.env(name, value), "").finish()
    }

    /// It takes no room on disk.
    fn hollow(&self, relative: &str, length: u64) {
        self.write(relative, "");
        File::options().write(true).open(self.path(relative)).unwrap().set_len(length).unwrap();
    }
}

#[test]
fn a_file_past_its_limit_is_refused_unread() {
    let cases = [
        ("in.json", 400, "invoke fs:index:stat --input in.json", 2, "400 MiB"),
        ("Pulumi.yaml", 64, "query", 1, "64 MiB"),
        (".pulumi/stacks/dev.json", 1024, "stack outputs dev", 1, "1 GiB"),
        ("long.yaml", 16, "test long.yaml", 2, "16 MiB"),
        ("calls.jsonl", 1024, "replay calls.jsonl", 1, "1 GiB"),
    ];
    for (file, limit, words, status, size) in cases {
        let lab = Lab::new();
        lab.hollow(file, limit * MIB + 1);
        lab.capped(limit.clamp(32, 256), words).fails(status, &[file, "past the limit", size]);
    }
}

#[test]
fn what_has_no_end_is_refused() {
    let lab = Lab::new();
    lab.capped(1024, "invoke fs:index:stat --input /dev/zero").fails(2, &["past the limit of 400 MiB"]);
    lab.capped(64, "invoke fs:index:stat --input /dev/zero").fails(2, &["out of memory"]);
    lab.capped(64, "create --from /dev/zero name --state r.json").fails(1, &["not a regular file"]);
    let words = "create fs:index:File path=a content=b --state r.json";
    lab.capped_with(64, ("PULUMI_CONFIG_PASSPHRASE_FILE", "/dev/zero"), words).fails(1, &["past the limit of 1 MiB"]);

    lab.write("yes.yaml", "steps: [{provision: local-exec, inputs: {command: yes}}]");
    assert_has(&lab.capped(256, "test yes.yaml").fails(1, &[]).stdout, &["16 MiB or a million lines"]);
}

#[test]
fn a_reply_past_its_limit_is_refused() {
    let words = format!("invoke fake:index:echo do=Invoke:flood={}", 401 * MIB);
    Lab::with("").capped(2048, &words).fails(1, &["400 MiB"]);
}

#[test]
fn a_checkpoint_that_unpacks_past_the_memory_is_an_error() {
    let (lab, mut gzip) = (Lab::new(), flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast()));
    gzip.write_all(&vec![b' '; MIB as usize]).unwrap();
    lab.write(".pulumi/stacks/gzip.json.gz", gzip.finish().unwrap().repeat(2000));
    lab.capped(256, "stack outputs gzip").fails(1, &["gzip.json.gz", "out of memory"]);

    // A frame with a window of 2 MiB or of a terabyte, and then blocks that each repeat a space 128 Ki times.
    for (window, reason) in [(0x58, "out of memory"), (0xF0, "window is past the limit")] {
        let frame = [&[0x28, 0xB5, 0x2F, 0xFD, 0, window][..], &[2, 0, 0x10, b' '].repeat(100_000)].concat();
        lab.write(".pulumi/stacks/zstd.json.zst", frame);
        lab.capped(256, "stack outputs zstd").fails(1, &["zstd.json.zst", reason]);
    }
}

#[test]
fn yaml_is_held_to_its_size_with_its_aliases_spelled_out() {
    let lab = Lab::new();
    let layers: String = (1..20).map(|n| format!("a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9))).collect();
    let wide = format!("a: &a {}\nb: [{}]", "x".repeat(MIB as usize), "*a,".repeat(1000));
    lab.write("layers.yaml", format!("a0: &a0 x\n{layers}"));
    lab.write("wide.yaml", wide);
    lab.hollow("long.yaml", 64 * MIB + 1);
    for file in ["layers.yaml", "wide.yaml", "long.yaml"] {
        lab.capped(384, &format!("invoke fs:index:stat --input {file}")).fails(2, &["64 MiB in a million nodes"]);
    }
}

#[test]
fn a_value_nests_a_hundred_levels_and_no_more() {
    let lab = Lab::with("");
    for file in ["in.json", "in.yaml"] {
        for levels in [100, 101, 103, 1_000_000] {
            let lists = levels - 1;
            lab.write(file, format!(r#"{{"a": {}1{}}}"#, "[".repeat(lists), "]".repeat(lists)));
            let ran = lab.capped(256, &format!("invoke fake:index:echo --input {file}"));
            if levels == 100 {
                assert_eq!(ran.succeeds().stdout.matches('[').count(), lists);
            } else {
                assert!(matches!(ran.status, Some(1 | 2)), "{ran:?}");
                assert_has(&ran.stderr, &["100 levels"]);
            }
        }
    }
}

/// Each call says that it has come, and stays until the second channel closes.
struct Lobby(crossbeam_channel::Sender<()>, crossbeam_channel::Receiver<()>);

impl Provider for Lobby {
    fn call(&self, _: &Context, _: &CallRequest) -> provhost::Result<CallResult> {
        let _ = (self.0.send(()), self.1.recv());
        Ok(CallResult::default())
    }
}

#[test]
fn a_query_runs_2048_methods_at_once_and_refuses_one_more() {
    let lab = Lab::new().with_project("");
    let ((arrive, arrivals), (open, door)) = (crossbeam_channel::unbounded(), crossbeam_channel::unbounded());
    let host = lab.builder().provider("lobby", move || Lobby(arrive.clone(), door.clone())).build().unwrap();
    let run = host.begin().unwrap();
    let ((_query, program), open) = (lab.play(lab.query(&host), &host, &run), open);
    let request = ResourceCallRequest { tok: "lobby:index:wait".into(), ..Default::default() };
    let call = || program.begin::<_, CallResponse>("Call", &request);

    let waiting: Vec<_> = (0..2048).map(|_| call()).collect();
    (0..2048).for_each(|_| arrivals.recv_timeout(PATIENCE).unwrap());
    assert_has(call()().unwrap_err(), &["at most 2048"]);
    drop(open);
    assert!(waiting.into_iter().all(|answer| answer().is_ok()));
    call()().unwrap();
}
