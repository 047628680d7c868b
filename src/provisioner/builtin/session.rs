//! A shell on the other machine that takes orders one at a time.
//!
//! It prints a mark when it is ready and after each order, and we send nothing until we have seen it. So a
//! connection that fails before the first mark has done nothing and can be tried again, and only a last mark
//! means success, whatever `ssh` itself exits with. An order is one line, and then the bytes that it reads.
//! The shell exits when one fails, so those bytes can never be taken for orders.

use std::fs::File;
use std::io::{self, PipeWriter, Read, Write};
use std::path::PathBuf;
use std::thread;
use std::time::{Duration, Instant};

use crossbeam_channel::Receiver;

use super::connection::Connection;
use super::ssh::Ssh;
use super::{LastOutput, Surroundings};
use crate::error::{Error, Origin, Result};
use crate::process::{self, Ending};
use crate::provisioner::Lines;
use crate::run::Context;
use crate::sync::{self, Signal};

/// Has no quote, backslash or `!` inside, so that any login shell hands it to `sh` as it is. `$m` is the
/// mark, which is not on its command line, where a script that lists processes would come across it.
const SHELL: &str = r#"sh -c 'exec 2>&1; nl=$(echo; echo x); nl=${nl%x}; m=$1:$1; echo "$m 0"; while IFS= read -r order; do eval "$order"; s=$?; echo "$m $s"; [ $s = 0 ] || exit; done' sh"#;

/// What `ssh` says when trying again cannot help.
const FATAL_SSH_ERRORS: [(&str, &str); 3] = [
    (
        "Host key verification failed",
        "a host key is not the expected one, or is new and known_hosts cannot be written. \
         If the machine was rebuilt, give its new host_key or bastion_host_key, or remove the old one from known_hosts",
    ),
    (
        "Load key",
        "the private key cannot be used; it may be damaged, or of a kind that SSH lacks, such as ECDSA on P224",
    ),
    ("invalid characters", "ssh refuses the name"),
];

/// What `ssh` says when a server has refused the keys and password that it offered.
const LOGIN_REFUSED: [&str; 2] = ["Permission denied", "Too many authentication failures"];

/// Something for the remote shell to do.
pub(super) struct Order<'a> {
    /// What it is, to be read before "failed".
    pub(super) what: String,
    /// Shell code on one line. It has to read all `$n` bytes of `input`, or fail.
    pub(super) code: String,
    pub(super) input: Input<'a>,
}

pub(super) enum Input<'a> {
    Bytes(&'a [u8]),
    /// A file, as it is when its turn comes.
    File(PathBuf),
}

impl Order<'_> {
    fn send(&self, stdin: &mut PipeWriter) -> io::Result<()> {
        match &self.input {
            Input::Bytes(bytes) => self.announce(bytes.len() as u64, stdin).and_then(|()| stdin.write_all(bytes)),
            Input::File(path) => self.send_file(File::open(path)?, stdin),
        }
    }

    fn announce(&self, length: u64, stdin: &mut PipeWriter) -> io::Result<()> {
        stdin.write_all(format!("n={length}; {}\n", self.code).as_bytes())
    }

    fn send_file(&self, mut file: File, stdin: &mut PipeWriter) -> io::Result<()> {
        // A small one is read first, since those in /proc give their size as 0.
        const SMALL: u64 = 1 << 20;
        let (mut start, mut end) = (Vec::new(), Vec::new());
        if ((&mut file).take(SMALL).read_to_end(&mut start)? as u64) < SMALL {
            return self.announce(start.len() as u64, stdin).and_then(|()| stdin.write_all(&start));
        }
        let (length, mut whole) = (file.metadata()?.len().max(SMALL), start.chain(file));
        self.announce(length, stdin)?;
        // The last byte completes the order, so it waits until it is known to be the last.
        let sent = io::copy(&mut (&mut whole).take(length - 1), stdin)?;
        if sent < length - 1 || whole.take(2).read_to_end(&mut end)? != 1 {
            return Err(io::Error::other("the file changed while it was being sent"));
        }
        stdin.write_all(&end)
    }
}

/// Shell code that reads an order's input into a file, and fails unless all of it came.
pub(super) fn receive(file: &str) -> String {
    // BSD's `head` refuses to read nothing.
    format!("(umask 077; {{ [ $n = 0 ] || head -c $n; }} >{file}) && [ $(wc -c <{file}) -eq $n ]")
}

/// Text as one word of an order.
pub(super) fn quote(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''").replace('\n', r#"'"$nl"'"#))
}

/// A path as one word that no program takes for an option. Only a leading `~/` means anything.
pub(super) fn quote_path(path: &str) -> String {
    match path.strip_prefix('~') {
        Some(rest) if rest.is_empty() || rest.starts_with('/') => format!("\"$HOME\"{}", quote(rest)),
        _ if path.starts_with('/') => quote(path),
        _ => quote(&format!("./{path}")),
    }
}

pub(super) struct Remote<'a> {
    cx: &'a Context<'a>,
    ssh: Ssh<'a>,
    name: String,
    timeout: Duration,
}

/// How far one connection got.
#[derive(Default)]
struct Progress {
    marks: usize,
    failed_with: Option<String>,
    last: LastOutput,
}

impl<'a> Remote<'a> {
    pub(super) fn new(
        cx: &'a Context<'a>,
        surroundings: &'a Surroundings,
        connection: &Connection,
    ) -> Result<Remote<'a>> {
        let ssh = Ssh::prepare(surroundings, connection)
            .map_err(|error| Error::failed(format_args!("cannot set up ssh: {error}")))?;
        let target = connection.target();
        Ok(Remote {
            cx,
            ssh,
            name: format!("{}@{}:{}", target.user, target.host, target.port),
            timeout: connection.timeout(),
        })
    }

    /// Connects, trying again until the timeout, and carries out the orders. What they print goes to `output`.
    pub(super) fn carry_out(&self, orders: &[Order<'_>], output: Lines) -> Result<()> {
        let (give_up, mut pause, mut said) =
            (sync::deadline_in(self.timeout), Duration::from_millis(250), String::new());
        loop {
            let (progress, ending) = self.connect_with_each_login(orders, give_up, output)?;
            let current = orders.get(progress.marks.wrapping_sub(1)).map(|order| order.what.as_str());
            match (ending, current, &progress.failed_with) {
                _ if progress.marks > orders.len() => return Ok(()),
                (_, Some(what), Some(status)) => {
                    return Err(progress.last.explain(format_args!("{what} failed with status {status}")));
                }
                (Ending::Stopped, ..) => return Err(Error::Stopped),
                (Ending::TimedOut, ..) => return Err(Error::Timeout { origin: Origin::default() }),
                (_, Some(what), _) => {
                    return Err(progress
                        .last
                        .explain(format_args!("the connection to {} was lost during {what}", self.name)));
                }
                // 255 is ssh's own failure. With any other, it logged in.
                (Ending::Exited(Some(status)), ..) if status.code().is_some_and(|code| code != 255) => {
                    return Err(self.unreachable("it has no usable shell", &progress.last.text()));
                }
                _ => said = Some(progress.last.text()).filter(|text| !text.is_empty()).unwrap_or(said),
            }
            if let Some((_, reason)) = FATAL_SSH_ERRORS.iter().find(|(sign, _)| said.contains(sign)) {
                // Out of ssh's page of warnings, the line that says which machine or key it is.
                let telling = said
                    .lines()
                    .find(|line| ["ost key for", "is known for", "Load key"].iter().any(|part| line.contains(part)));
                return Err(self.unreachable(reason, telling.unwrap_or(&said)));
            }
            let left = give_up.map_or(pause, |moment| moment.saturating_duration_since(Instant::now()));
            if !left.is_zero() {
                self.cx.status(format!("waiting for {}: {}", self.name, said.lines().next().unwrap_or("no answer")));
            }
            self.cx.sleep(pause.min(left))?;
            if left < pause {
                return Err(self.unreachable(
                    &format!("it did not work within {}", humantime::format_duration(self.timeout)),
                    &said,
                ));
            }
            pause = (pause * 2).min(Duration::from_secs(4));
        }
    }

    fn unreachable(&self, reason: &str, said: &str) -> Error {
        Error::failed(format_args!("cannot connect to {}: {reason}\n{said}", self.name))
    }

    /// Goes on to the next way to log in for as long as they are refused.
    fn connect_with_each_login(
        &self,
        orders: &[Order<'_>],
        give_up: Option<Instant>,
        output: Lines,
    ) -> Result<(Progress, Ending)> {
        let mut login = 0;
        loop {
            let (progress, ending) = self.connect(login, orders, give_up, output)?;
            let said = progress.last.text();
            let is_refused = progress.marks == 0
                && matches!(ending, Ending::Exited(_))
                && LOGIN_REFUSED.iter().any(|sign| said.contains(sign))
                && !FATAL_SSH_ERRORS.iter().any(|(sign, _)| said.contains(sign));
            login += 1;
            if !is_refused || login == self.ssh.login_count() {
                return Ok((progress, ending));
            }
        }
    }

    /// One run of `ssh`. Killing it closes the remote shell's stdin, which is how a stop gets there.
    fn connect(
        &self,
        login: usize,
        orders: &[Order<'_>],
        give_up: Option<Instant>,
        output: Lines,
    ) -> Result<(Progress, Ending)> {
        let unable = |error| Error::failed(format_args!("cannot run ssh: {error}"));
        let mark = format!("provhost-{:016x}", u64::from_le_bytes(process::random()?));
        let command = self.ssh.command(login, &format!("{SHELL} {mark}"));
        let (stdin, feed) = io::pipe().map_err(unable)?;
        let (cx, enough, (go_ahead, ready)) = (self.cx, &Signal::default(), crossbeam_channel::unbounded());
        let (mut progress, mut heard, mark) = (Progress::default(), Ok(()), format!("{mark}:{mark} "));
        let (progress_ref, heard_ref) = (&mut progress, &mut heard);
        let on_line = move |line: &str| {
            let (progress, heard) = (&mut *progress_ref, &mut *heard_ref);
            // The mark follows whatever was printed without a newline.
            let (text, status) = line.split_once(&mark).map_or((line, None), |(text, status)| (text, Some(status)));
            if progress.marks > orders.len() || progress.failed_with.is_some() || heard.is_err() {
                return;
            }
            if status.is_none() || !text.is_empty() {
                progress.last.push(cx, text);
                *heard = if progress.marks > 0 { output(text) } else { Ok(()) };
            }
            match status {
                Some("0") => (progress.marks, progress.last) = (progress.marks + 1, LastOutput::default()),
                other => progress.failed_with = other.map(String::from),
            }
            if progress.marks > orders.len() || progress.failed_with.is_some() || heard.is_err() {
                enough.fire();
            } else if status.is_some() {
                let _ = go_ahead.send(());
            }
        };
        let (ending, fed) = thread::scope(|scope| {
            let feeder = sync::builder("ssh")
                .spawn_scoped(scope, move || send(orders, feed, &ready, give_up, enough))
                .map_err(unable)?;
            let job = process::Job {
                command,
                stdin: Some(stdin),
                stop: cx.stop,
                enough,
                deadline: cx.deadline(),
                background: process::Background::Kill,
                secrets: cx.secrets.clone(),
            };
            Ok::<_, Error>((job.run(on_line).map_err(unable), feeder.join()))
        })?;
        heard.and(fed.unwrap_or(Ok(()))).and(ending).map(|ending| (progress, ending))
    }
}

/// Sends each order when the shell is ready for it, and keeps the shell's stdin open until the end.
fn send(
    orders: &[Order<'_>],
    mut stdin: PipeWriter,
    ready: &Receiver<()>,
    give_up: Option<Instant>,
    enough: &Signal,
) -> Result<()> {
    let _hang_up = sync::FireOnDrop(enough);
    // The first try gets a fair chance even with a timeout of nothing.
    let mut patience = give_up
        .map_or(Duration::MAX, |moment| moment.saturating_duration_since(Instant::now()).max(Duration::from_secs(1)));
    for order in orders {
        if ready.recv_timeout(std::mem::replace(&mut patience, Duration::MAX)).is_err() {
            return Ok(());
        }
        match order.send(&mut stdin) {
            Ok(()) => {}
            // `ssh` has ended, and its output says why.
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => break,
            Err(error) => return Err(Error::uncertain(format_args!("{} failed: {error}", order.what))),
        }
    }
    let _ = ready.recv();

    Ok(())
}
