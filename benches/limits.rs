//! The command at each limit of size and at a quarter of it, under a memory cap. Four times the input may cost at most
//! five times the memory and eight times the time, which depends on how fast the system finds fresh pages.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;
use std::process::{Command, ExitCode, Stdio};
use std::time::Instant;

const MIB: usize = 1 << 20;
const CAP_IN_GIB: usize = 4;
const ROUNDS: usize = 3;
const ECHO: &str = "invoke idle:index:echo --input";

struct Case {
    name: &'static str,
    file: &'static str,
    /// The command, to which the file's name is added unless it is a checkpoint's.
    words: &'static str,
    /// The file is these two around this many parts.
    around: [&'static str; 2],
    parts: usize,
    part: fn(usize) -> String,
}

fn kilobyte(number: usize) -> String {
    (0..64).map(|each| format!("{:016x}", ((number * 64 + each) as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15))).collect()
}

const CASES: [Case; 6] = [
    Case {
        name: "399 MiB of text, to a plugin and back",
        file: "in.json",
        words: ECHO,
        around: [r#"{"a": ""#, r#""}"#],
        parts: 399 * 1024,
        part: kilobyte,
    },
    Case {
        name: "2 million small maps, the same",
        file: "in.json",
        words: ECHO,
        around: [r#"{"a": ["#, "{}]}"],
        parts: 2_000_000,
        part: |number| format!(r#"{{"name": "item-{number:07}", "port": 80}},"#),
    },
    Case {
        name: "A secret of 64 MiB, the same",
        file: "in.json",
        words: ECHO,
        around: [r#"{"a": {"fn::secret": ""#, r#""}}"#],
        parts: 64 * 1024,
        part: kilobyte,
    },
    Case {
        name: "YAML of 63 MiB in 990,000 nodes, the same",
        file: "in.yaml",
        words: ECHO,
        around: ["a:\n", ""],
        parts: 990_000,
        part: |number| format!("- x{number:063}\n"),
    },
    Case {
        name: "The outputs of a checkpoint of 1 GiB",
        file: ".pulumi/stacks/dev.json",
        words: "stack outputs dev",
        around: [r#"{"version": 3, "checkpoint": {"latest": {"resources": ["#, r#"{"urn": ""}]}}}"#],
        parts: 1024 * MIB / 1110,
        part: |number| {
            format!(
                r#"{{"urn": "urn:pulumi:dev::p::a:b:C::{number:07}", "outputs": {{"text": "{}"}}}},"#,
                kilobyte(number)
            )
        },
    },
    Case {
        name: "Replaying a log of 1 GiB",
        file: "calls.jsonl",
        words: "replay",
        around: ["", ""],
        parts: 1024 * MIB / 20_650,
        part: |number| {
            let value = format!(r#"{{"text": "{}"}}"#, kilobyte(number).repeat(10));
            let call = format!(
                r#""request": {{"tok": "idle:index:echo", "args": {value}}}, "response": {{"return": {value}}}"#
            );
            format!("{{\"method\": \"/pulumirpc.ResourceProvider/Invoke\", {call}}}\n")
        },
    },
];

/// Seconds, and peak resident bytes.
fn measure(folder: &Path, case: &Case) -> [f64; 2] {
    let mut command = Command::new("sh");
    command.args(["-c", &format!(r#"ulimit -d {}; exec "$@""#, CAP_IN_GIB << 20), "sh"]);
    command.args([env!("CARGO_BIN_EXE_provhost"), "--plugin-dir", ".."]).args(case.words.split(' '));
    command.args(Some(case.file).filter(|file| !file.starts_with(".pulumi")));
    command.current_dir(folder).env("PULUMI_BACKEND_URL", "file://.").stdout(Stdio::null());
    let (began, pid, mut status) = (Instant::now(), command.spawn().map(|child| child.id()).unwrap(), -1);
    // SAFETY: the record is plain numbers, and both pointers are to locals.
    let usage = unsafe {
        let mut usage = std::mem::zeroed::<libc::rusage>();
        libc::wait4(pid.cast_signed(), &mut status, 0, &mut usage);
        usage
    };
    assert_eq!(status, 0, "{} failed", case.name);
    [began.elapsed().as_secs_f64(), usage.ru_maxrss as f64 * 1024.0]
}

fn main() -> ExitCode {
    let (temporary, mut met) = (tempfile::tempdir().unwrap(), true);
    std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_idle-plugin"), temporary.path().join("pulumi-resource-idle"))
        .unwrap();
    println!("| Input | Time | Ratio | Peak memory | Ratio |\n|---|---|---|---|---|");
    for case in &CASES {
        let folders = [case.parts, case.parts / 4].map(|parts| {
            let folder = tempfile::tempdir_in(&temporary).unwrap();
            fs::create_dir_all(folder.path().join(".pulumi/stacks")).unwrap();
            let mut file = BufWriter::new(File::create(folder.path().join(case.file)).unwrap());
            let [head, tail] = case.around.map(String::from);
            let all = [head].into_iter().chain((0..parts).map(case.part)).chain([tail]);
            all.for_each(|text| file.write_all(text.as_bytes()).unwrap());
            file.into_inner().unwrap().sync_all().unwrap();
            folder
        });
        let rounds = [(); ROUNDS].map(|()| folders.each_ref().map(|folder| measure(folder.path(), case)));
        let [(time, slower), (peak, larger)] = [0, 1].map(|figure| {
            let [whole, quarter] = [0, 1].map(|size| {
                let mut all = rounds.map(|round| round[size][figure]);
                all.sort_by(f64::total_cmp);
                all[ROUNDS / 2]
            });
            (whole, whole / quarter)
        });
        println!("| {} | {time:.1} s | {slower:.1} | {:.0} MB | {larger:.1} |", case.name, peak / 1e6);
        met &= slower <= 8.0 && larger <= 5.0;
    }
    if met { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
