//! `remote-exec` and `file`, against real SSH servers.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::process::Command;
use std::thread;

use provhost::provisioner::ApplyRequest;
use provhost::{Error, Host, Map, Result, Run, Value, props};
use rustix::fs::XattrFlags;
use rustix::process::Signal;

use crate::installed;
use crate::sshd::Sshd;
use crate::support::*;

/// Fields go in this order, so the host has closed before the server and the folder go.
struct Setup {
    run: Run,
    host: Host,
    sshd: Sshd,
    lab: Lab,
}

fn setup() -> Setup {
    let lab = Lab::new();
    let host = lab.builder().env("HOME", lab.path("me")).build().unwrap();
    Setup { run: host.begin().unwrap(), host, sshd: lab.sshd("server"), lab }
}

impl Setup {
    fn request(&self, config: Map, more: Map) -> ApplyRequest {
        let mut connection = self.lab.connection(self.sshd.port);
        connection.extend(more);
        ApplyRequest::new(config, connection)
    }

    fn with(&self, name: &str, config: Map, connection: Map) -> (Vec<String>, Result<()>) {
        apply(&self.host.provisioner(&self.run, name).unwrap(), &self.run, self.request(config, connection))
    }

    fn exec(&self, config: Map) -> (Vec<String>, Result<()>) {
        self.with("remote-exec", config, props! {})
    }

    fn log_in(&self, connection: Map) -> Result<()> {
        let (lines, result) = self.with("remote-exec", props! { "inline": "echo in" }, connection);
        result.map(|()| assert_eq!(lines, ["in"]))
    }

    fn send(&self, key: &str, what: impl Into<Value>, destination: &str) -> Result<()> {
        self.with("file", props! { key: what.into(), "destination": destination }, props! {}).1
    }

    fn remote_files(&self) -> Vec<String> {
        let listing = Command::new("find")
            .args([".", "-mindepth", "1", "-printf", "%P\\0"])
            .current_dir(self.lab.path("remote"))
            .output();
        let mut names: Vec<_> =
            String::from_utf8(listing.unwrap().stdout).unwrap().split_terminator('\0').map(String::from).collect();
        names.sort();
        names
    }

    fn mode(&self, path: &str) -> u32 {
        self.lab.path(path).metadata().unwrap().permissions().mode() & 0o777
    }
}

#[test]
fn inline_commands_and_scripts_run_and_their_files_are_removed() {
    let s = setup();
    let (lines, result) =
        s.exec(props! { "inline": ["x='a b'", "false", "echo \"$x\" >&2", "cat", r"printf '\377\nend'"] });
    assert_eq!((lines, result.unwrap()), (vec!["a b".into(), "\u{FFFD}".into(), "end".into()], ()));
    assert_eq!(s.exec(props! { "inline": "#!/bin/bash\r\necho ${BASH_VERSION:+bash}" }).0, ["bash"]);

    s.lab.write("one.sh", "\u{FEFF}#!/bin/sh\r\n\r\n# saved on Windows\r\necho one\r\n");
    s.lab.write("two.sh", "echo two; exit 255");
    assert_eq!(s.exec(props! { "script": "one.sh" }).0, ["one"]);
    s.lab.write("wide.sh", s.lab.read("one.sh").encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    assert_eq!(s.exec(props! { "script": "wide.sh" }).0, ["one"]);
    let (lines, result) = s.exec(props! { "scripts": ["one.sh", "two.sh", "one.sh"] });
    assert_eq!(lines, ["one", "two"]);
    assert_has(result.unwrap_err(), &["the script two.sh failed with status 255", "two"]);

    let (lines, result) = s.exec(
        props! { "inline": ["trap 'trap : TERM; kill 0' EXIT", "tr '\\0' ' ' </proc/$PPID/cmdline; echo; echo fine"] },
    );
    assert_eq!((lines.last().unwrap().as_str(), result.unwrap()), ("fine", ()));
    s.log_in(props! { "type": "", "timeout": "", "bastion_host": "", "host_key": "" }).unwrap();

    let before = s.sshd.connections();
    assert_has(s.exec(props! { "script": "/dev/zero" }).1.unwrap_err(), &["not a regular file"]);
    assert_has(s.exec(props! { "scripts": ["one.sh", "absent.sh"] }).1.unwrap_err(), &["cannot read absent.sh"]);
    assert_eq!((s.sshd.connections(), s.remote_files()), (before, vec![]));

    s.log_in(props! { "script_path": "~/it's $(x)\n%RAND%" }).unwrap();
    assert_has(s.log_in(props! { "script_path": "~/absent/s" }).unwrap_err(), &["could not be uploaded", "absent/s"]);
}

#[test]
fn a_background_child_neither_holds_up_a_script_nor_dies_with_it() {
    let s = setup();
    let (lines, result) =
        s.exec(props! { "inline": "cd; (until [ -e go ]; do sleep 0.01; done; seq 1000000 && touch alive) & echo $!" });
    result.unwrap();
    s.sshd.cut();
    s.lab.write("remote/go", "");
    dies(lines[0].parse().unwrap());
    assert!(s.lab.path("remote/alive").exists());
}

const STUBBORN: &str = "echo $$; timeout 600 sleep 600 & echo $!; trap '' TERM HUP; echo ready; sleep 600";

#[test]
fn a_stop_ends_the_remote_script_and_removes_its_file() {
    let s = setup();
    let exec = s.host.provisioner(&s.run, "remote-exec").unwrap();
    let pids = apply_and_stop(&exec, &s.run, s.request(props! { "inline": STUBBORN }, props! {}));
    assert_eq!(pids.into_iter().map(dies).count(), 2);
    assert_eq!(s.remote_files(), [""; 0]);
}

#[test]
fn a_lost_connection_is_an_error_that_is_not_retried_and_ends_the_script() {
    let (s, mut pids) = (setup(), Vec::new());
    let exec = s.host.provisioner(&s.run, "remote-exec").unwrap();
    let result = exec.apply(&s.run, s.request(props! { "inline": STUBBORN }, props! {}), |line| {
        pids.extend(line.parse::<u32>());
        if line == "ready" {
            s.sshd.cut();
        }
        Ok(())
    });
    assert_has(result.unwrap_err(), &["was lost during the script"]);
    assert_eq!((pids.into_iter().map(dies).count(), s.sshd.connections(), s.remote_files()), (2, 1, vec![]));
}

#[test]
fn connecting_is_retried_until_the_timeout_or_a_stop() {
    let s = setup();
    s.sshd.refuse_next(2);
    s.log_in(props! {}).unwrap();

    let unused = UnusedPort::new();
    assert_has(
        s.log_in(props! { "port": unused.port, "timeout": "600ms" }).unwrap_err(),
        &["within 600ms", "Connection refused"],
    );
    s.lab.keygen("stranger");
    assert_has(
        s.log_in(props! { "private_key": s.lab.read("stranger"), "timeout": "8s" }).unwrap_err(),
        &["Permission denied"],
    );
    let mute = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    assert_has(
        s.log_in(props! { "port": mute.local_addr().unwrap().port(), "timeout": "1s" }).unwrap_err(),
        &["within 1s"],
    );

    let other = UnusedPort::new();
    thread::scope(|scope| {
        scope.spawn(|| {
            (
                s.lab.events.wait(|event| event.message.contains(&other.port.to_string()).then_some(())),
                s.run.stopper().stop(),
            )
        });
        assert!(matches!(s.log_in(props! { "port": other.port, "timeout": "1h" }), Err(Error::Stopped)));
    });
}

#[test]
fn a_changed_host_key_is_refused_at_once() {
    let s = setup();
    let first = s.lab.read("server.pub");
    s.log_in(props! {}).unwrap();
    assert_has(s.lab.read("me/.ssh/known_hosts"), &[first.split(' ').nth(1).unwrap()]);

    s.lab.keygen("server");
    for connection in [props! { "timeout": "1h" }, props! { "timeout": "1h", "host_key": first }] {
        assert_has(s.log_in(connection).unwrap_err(), &["host key is not the expected one"]);
    }
    s.log_in(props! { "host_key": s.lab.read("server.pub").replace('\n', "\r\n") }).unwrap();
    s.log_in(props! { "known_hosts": "~/100% ${new}/hosts" }).unwrap();
    assert_has(s.lab.read("me/100% ${new}/hosts"), &["127.0.0.1"]);
    assert_has(s.log_in(props! { "known_hosts": "server/not-a-folder" }).unwrap_err(), &["cannot be written"]);
}

#[test]
fn keys_come_as_text_from_an_agent_or_with_a_certificate() {
    let s = setup();
    let key = s.lab.read("client");
    s.log_in(props! { "private_key": format!("\u{FEFF}\n{}", key.trim().replace('\n', "\r\n  ")) }).unwrap();
    assert_has(
        s.log_in(props! { "private_key": key.replace("b3Bl", "AAAA"), "timeout": "1h" }).unwrap_err(),
        &["private key cannot be used"],
    );

    assert!(
        Command::new("ssh-keygen")
            .args(["-q", "-t", "ed25519", "-N", "a passphrase", "-f"])
            .arg(s.lab.path("locked"))
            .status()
            .unwrap()
            .success()
    );
    assert_has(s.log_in(props! { "private_key": s.lab.read("locked") }).unwrap_err(), &["has a passphrase"]);

    let socket = s.lab.path("agent");
    let agent = Running::start(Command::new("ssh-agent").args(["-D", "-a"]).arg(&socket), "");
    eventually("the agent has the key", || {
        Command::new("ssh-add")
            .arg(s.lab.path("client"))
            .env("SSH_AUTH_SOCK", &socket)
            .output()
            .unwrap()
            .status
            .success()
    });
    let host = s.lab.builder().env("HOME", s.lab.path("me")).env("SSH_AUTH_SOCK", &socket).build().unwrap();
    let run = host.begin().unwrap();
    let by_agent = |more: Map| {
        let connection = more.into_iter().chain(props! { "private_key": Value::Null }).collect();
        apply(
            &host.provisioner(&run, "remote-exec").unwrap(),
            &run,
            s.request(props! { "inline": "echo ${SSH_AUTH_SOCK:+forwarded}" }, connection),
        )
    };
    let tries = [
        props! {},
        props! { "agent": true, "agent_identity": "client.pub" },
        props! { "agent": "false", "timeout": "1s" },
    ]
    .map(by_agent);
    Command::new("ssh-add").arg("-D").env("SSH_AUTH_SOCK", &socket).output().unwrap();
    for name in "abcdefg".chars().map(String::from) {
        s.lab.keygen(&name);
        Command::new("ssh-add").arg(s.lab.path(&name)).env("SSH_AUTH_SOCK", &socket).output().unwrap();
    }
    let own_key =
        apply(&host.provisioner(&run, "remote-exec").unwrap(), &run, s.request(props! { "inline": "true" }, props! {}));
    agent.signal(Signal::TERM);
    agent.finish();
    own_key.1.expect("an agent's many keys do not crowd out the given one");
    assert_eq!(
        tries.map(|(lines, result)| (lines.concat(), result.is_ok())),
        [("".into(), true), ("forwarded".into(), true), ("".into(), false)]
    );

    s.lab.keygen("authority");
    let user = s.lab.connection(0)["user"].to_string();
    let sign = ["-q", "-s", "authority", "-I", "test", "-n", &user, "client.pub"];
    assert!(Command::new("ssh-keygen").args(sign).current_dir(s.lab.path("")).status().unwrap().success());
    s.lab.write("client.pub", format!("cert-authority {}", s.lab.read("authority.pub")));
    s.log_in(props! { "certificate": s.lab.read("client-cert.pub") }).unwrap();
}

#[test]
fn a_bastion_with_a_password_leads_to_the_target_and_no_secret_is_on_a_command_line() {
    let s = setup();
    let (password, key) = ("it's a \"pass\" $word", s.lab.read("client"));
    let bastion =
        ByHand::start(Command::new(installed("bin/bastion")).arg(s.sshd.port.to_string()).env("PASSWORD", password));
    let via = |password: &str| props! { "bastion_host": "127.0.0.1", "bastion_port": bastion.port, "bastion_user": "guest", "bastion_password": password };
    let exec = s.host.provisioner(&s.run, "remote-exec").unwrap();
    let mut commands = String::new();
    let look = |_: &str| {
        let all = fs::read_dir("/proc")
            .unwrap()
            .flatten()
            .filter_map(|process| fs::read(process.path().join("cmdline")).ok());
        commands = all.map(|line| String::from_utf8_lossy(&line).into_owned()).collect();
        s.lab.write("remote/seen", "");
        Ok(())
    };
    exec.apply(
        &s.run,
        s.request(props! { "inline": "echo in; until [ -e ~/seen ]; do sleep 0.01; done" }, via(password)),
        look,
    )
    .unwrap();
    assert_has(&commands, &["guest", "ProxyCommand"]);
    assert!(!commands.contains("a \"pass\"") && !commands.contains(key.lines().nth(2).unwrap()));

    let wrong = via("wrong").into_iter().chain(props! { "timeout": "8s" }).collect();
    assert_has(s.log_in(wrong).unwrap_err(), &["Permission denied"]);
    let direct = props! { "port": bastion.port, "user": "guest", "password": password, "private_key": "" };
    assert_has(s.log_in(direct).unwrap_err(), &["no usable shell", "welcome guest"]);
}

#[test]
fn a_real_bastion_shares_the_targets_key_and_has_a_host_key_of_its_own() {
    let s = setup();
    let jump = s.lab.sshd("jump");
    let via = |key| props! { "bastion_host": "127.0.0.1", "bastion_port": jump.port, "bastion_host_key": s.lab.read(key), "host_key": s.lab.read("server.pub") };
    s.log_in(via("jump.pub")).unwrap();
    assert_has(s.log_in(via("server.pub")).unwrap_err(), &["host key is not the expected one"]);
    assert_eq!((jump.connections(), s.sshd.connections()), (2, 1));
}

#[test]
fn the_hosts_death_removes_the_key_and_ends_the_remote_script() {
    let s = setup();
    s.lab.write("connection.json", Value::from(s.lab.connection(s.sshd.port)).to_string());
    s.lab.write("script", format!("exec >~/pids; {STUBBORN}"));
    let command = s
        .lab
        .spawn("provision remote-exec script=script --connection-file connection.json --connection known_hosts=hosts");
    eventually("it runs", || fs::read_to_string(s.lab.path("remote/pids")).is_ok_and(|pids| pids.contains("ready")));
    let has_key =
        || fs::read_dir(s.lab.path("")).unwrap().flatten().any(|entry| entry.path().join("target.key").exists());
    assert!(has_key());
    command.signal(Signal::KILL);
    command.finish();
    eventually("the key is gone", || !has_key());
    assert_eq!(s.lab.read("remote/pids").lines().filter_map(|pid| pid.parse().ok()).map(dies).count(), 2);
}

#[test]
fn a_destination_stays_text() {
    let s = setup();
    let names = ["$(touch x)", "*", "-n", "a b", "back\\slash", "it's \"so\"", "two\nlines", "é"];
    for name in names {
        s.send("content", name, &s.lab.text(&format!("remote/{name}"))).unwrap();
        assert_eq!(s.lab.read(&format!("remote/{name}")), name);
    }
    assert_eq!(s.remote_files(), names);

    s.send("content", "", "~/f").unwrap();
    assert_eq!((s.lab.read("remote/f"), s.mode("remote/f")), ("".into(), 0o644));
    s.send("content", Value::secret("hunter2"), "~/f").unwrap();
    assert_eq!((s.lab.read("remote/f"), s.mode("remote/f")), ("hunter2".into(), 0o600));
    // Were it taken for orders, this content would show.
    assert_has(
        s.send("content", "touch ~/ran\n", "~/missing/f").unwrap_err(),
        &["writing ~/missing/f failed", "missing does not exist"],
    );
    assert_has(s.send("content", "x", "~").unwrap_err(), &["is a directory"]);
    assert_eq!(s.remote_files().len(), names.len() + 1);
}

#[test]
fn files_and_folders_are_sent_with_their_modes() {
    let s = setup();
    let binary: Vec<u8> = (0..5_000_000u32).map(|number| (number % 251) as u8).collect();
    s.lab.write("d/sub/data", &binary);
    s.lab.write("d/.key", "k");
    fs::set_permissions(s.lab.path("d/.key"), fs::Permissions::from_mode(0o700)).unwrap();
    fs::create_dir(s.lab.path("d/empty")).unwrap();

    s.send("source", "d", "~/whole").unwrap();
    s.send("source", "d/", "~/contents").unwrap();
    s.send("source", "d/.key", "~/contents/empty").unwrap();
    let expected = "contents contents/.key contents/empty contents/empty/.key contents/sub contents/sub/data \
                    whole whole/d whole/d/.key whole/d/empty whole/d/sub whole/d/sub/data";
    assert_eq!(s.remote_files().join(" "), expected);
    assert!(
        fs::read(s.lab.path("remote/whole/d/sub/data")).unwrap() == binary && s.mode("remote/contents/.key") == 0o700
    );

    s.send("source", "/proc/version", "~/version").unwrap();
    assert_has(s.lab.read("remote/version"), &["Linux"]);
    fs::set_permissions(s.lab.path("d/.key"), fs::Permissions::from_mode(0o640)).unwrap();
    s.lab.write("remote/open", "");
    let reader = fs::File::open(s.lab.path("remote/open")).unwrap();
    s.send("source", "d/.key", "~/open").unwrap();
    assert_eq!(reader.metadata().unwrap().len(), 0, "the old file is replaced, not written over");
    symlink("open", s.lab.path("remote/link")).unwrap();
    s.send("content", "through", "~/link").unwrap();
    assert_eq!(s.lab.read("remote/open"), "through");
    assert_eq!(s.mode("remote/open") & 0o007, 0);

    assert_has(s.send("source", "d/", "~/missing/d").unwrap_err(), &["making the directory ~/missing/d failed"]);
    assert_has(s.send("source", "absent", "~/x").unwrap_err(), &["cannot send", "absent"]);
    symlink("..", s.lab.path("d/sub/up")).unwrap();
    assert_has(s.send("source", "d", "~/x").unwrap_err(), &["links to a directory that it is in"]);
}

/// Names that a shell, `tar` or `mv` might take for something else.
const ODD_NAMES: [&str; 10] =
    ["$(touch x)", "*", "-n", ".hidden", "a b", "archive", "back\\slash", "it's \"so\"", "two\nlines", "é"];

fn write_odd_files(s: &Setup, text: &str) -> Vec<String> {
    let mut names = Vec::from(ODD_NAMES.map(String::from));
    names.push("long".repeat(60));
    names.extend((0..300).map(|number| format!("file{number}")));
    names.sort();
    for name in &names {
        s.lab.write(&format!("d/{name}"), format!("{text} {name}"));
        fs::set_permissions(s.lab.path(&format!("d/{name}")), fs::Permissions::from_mode(0o664)).unwrap();
    }
    names
}

#[test]
fn many_small_files_are_sent_and_replaced_together() {
    let s = setup();
    for text in ["first", "second"] {
        let names = write_odd_files(&s, text);
        s.send("source", "d/", "~").unwrap();
        assert_eq!(s.remote_files(), names);
        for name in names {
            let path = format!("remote/{name}");
            assert_eq!((s.lab.read(&path), s.mode(&path)), (format!("{text} {name}"), 0o664));
        }
    }
    assert_eq!(s.sshd.connections(), 2, "tar unpacked them");
}

#[test]
fn each_file_of_a_tree_is_made_in_its_own_directory_whatever_that_is() {
    let s = setup();
    let paths = ODD_NAMES.map(|name| format!("{name}/{name}/{name}"));
    for path in paths.iter().map(String::as_str).chain(["linked/file", "shared/file"]) {
        s.lab.write(&format!("d/{path}"), path);
    }
    fs::set_permissions(s.lab.path("d/archive"), fs::Permissions::from_mode(0o750)).unwrap();
    for directory in ["remote/shared", "remote/elsewhere"] {
        fs::create_dir(s.lab.path(directory)).unwrap();
    }
    symlink("elsewhere", s.lab.path("remote/linked")).unwrap();
    // Only root can choose any group. For anyone else, the directory keeps the user's own.
    let _ = std::os::unix::fs::chown(s.lab.path("remote/shared"), None, Some(4242));
    fs::set_permissions(s.lab.path("remote/shared"), fs::Permissions::from_mode(0o2775)).unwrap();

    s.send("source", "d/", "~").unwrap();
    for path in &paths {
        assert_eq!(s.lab.read(&format!("remote/{path}")), *path);
    }
    let group = |path: &str| s.lab.path(path).metadata().unwrap().gid();
    assert_eq!(group("remote/shared/file"), group("remote/shared"));
    assert_eq!((s.lab.read("remote/elsewhere/file"), s.mode("remote/archive")), ("linked/file".into(), 0o750));
    assert_eq!(s.remote_files().len(), 3 * paths.len() + 5);
}

#[test]
fn files_that_are_sent_together_keep_the_links_and_modes_of_the_old_ones() {
    let s = setup();
    for name in ["link", "new", "private", "same"] {
        s.lab.write(&format!("d/{name}"), name);
        fs::set_permissions(s.lab.path(&format!("d/{name}")), fs::Permissions::from_mode(0o644)).unwrap();
    }
    for (name, mode) in [("private", 0o600), ("same", 0o644), ("target", 0o644)] {
        s.lab.write(&format!("remote/{name}"), "old");
        fs::set_permissions(s.lab.path(&format!("remote/{name}")), fs::Permissions::from_mode(mode)).unwrap();
    }
    symlink("target", s.lab.path("remote/link")).unwrap();
    s.send("source", "d/", "~").unwrap();
    let found = ["target", "new", "private", "same"].map(|name| format!("remote/{name}"));
    assert_eq!(found.each_ref().map(|path| s.lab.read(path)), ["link", "new", "private", "same"]);
    assert_eq!(found.each_ref().map(|path| s.mode(path)), [0o644, 0o644, 0o600, 0o644]);

    fs::set_permissions(s.lab.path("d/same"), fs::Permissions::from_mode(0o711)).unwrap();
    fs::set_permissions(s.lab.path("remote/same"), fs::Permissions::from_mode(0o775)).unwrap();
    s.send("source", "d/", "~").unwrap();
    assert_eq!(s.mode("remote/same"), 0o711);

    fs::remove_file(s.lab.path("remote/new")).unwrap();
    fs::create_dir(s.lab.path("remote/new")).unwrap();
    assert_has(s.send("source", "d/", "~").unwrap_err(), &["writing files in ~ failed", "remote/new is a directory"]);
    eventually("the temporary directory is removed", || {
        s.remote_files() == ["link", "new", "private", "same", "target"]
    });
}

#[test]
fn files_are_not_unpacked_where_a_default_acl_would_let_others_read_them() {
    let s = setup();
    for name in ["key", "other"] {
        s.lab.write(&format!("d/{name}"), name);
        fs::set_permissions(s.lab.path(&format!("d/{name}")), fs::Permissions::from_mode(0o600)).unwrap();
    }
    // Linux's format: version 2, and then a tag, the permissions and no id for the owner, the group and others.
    let mut acl = 2u32.to_le_bytes().to_vec();
    for (tag, permissions) in [(0x01u16, 7u16), (0x04, 5), (0x20, 5)] {
        acl.extend([tag.to_le_bytes(), permissions.to_le_bytes(), [0xff; 2], [0xff; 2]].concat());
    }
    rustix::fs::setxattr(s.lab.path("remote"), "system.posix_acl_default", &acl, XattrFlags::empty()).unwrap();
    s.send("source", "d/", "~").unwrap();
    assert_eq!(s.sshd.connections(), 2, "they were sent one by one");
    assert_eq!((s.lab.read("remote/key"), s.mode("remote/key")), ("key".into(), 0o600));
}

#[test]
fn a_machine_without_tar_gets_its_files_one_by_one() {
    let s = setup();
    for program in ["sh", "cat", "chmod", "chown", "find", "head", "mkdir", "mktemp", "mv", "rm", "stat", "wc"] {
        fs::create_dir_all(s.lab.path("bin")).unwrap();
        let found = ["/usr/bin", "/bin"].map(|directory| format!("{directory}/{program}"));
        let found = found.iter().find(|path| fs::exists(path).unwrap()).unwrap();
        symlink(found, s.lab.path(&format!("bin/{program}"))).unwrap();
    }
    // The server reads its configuration for each connection.
    let config = s.lab.read("server.config").replace("SetEnv", &format!("SetEnv PATH={}", s.lab.text("bin")));
    s.lab.write("server.config", config);

    let names = write_odd_files(&s, "only");
    s.send("source", "d/", "~").unwrap();
    assert_eq!(s.sshd.connections(), 2);
    eventually("the temporary directory is removed", || s.remote_files() == names);
    assert_eq!(s.lab.read("remote/two\nlines"), "only two\nlines");
}

#[test]
fn a_stopped_upload_leaves_the_old_file_whole() {
    let s = setup();
    s.lab.write("remote/big", "old");
    fs::File::create(s.lab.path("big")).unwrap().set_len(8 << 30).unwrap();
    thread::scope(|scope| {
        let watcher = scope.spawn(|| eventually("it is under way", || s.remote_files().len() == 2));
        scope.spawn(|| (watcher.join(), s.run.stopper().stop()).0.unwrap());
        assert!(matches!(s.send("source", "big", "~/big"), Err(Error::Stopped)));
    });
    eventually("the temporary file is removed", || s.remote_files() == ["big"]);
    assert_eq!(s.lab.read("remote/big"), "old");
}
