//! The system's `ssh`, set up for one connection.
//!
//! It reads no configuration file, as Terraform reads none. Keys and passwords are files in a private folder
//! that goes when we do. `ssh` runs in that folder and knows them by fixed names, so neither a secret nor a
//! path of the user's is on its command line, where it would expand `%` and `~`.

use std::fs::{DirBuilder, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, symlink};
use std::path::PathBuf;

use super::connection::{Connection, Hop, key_lines};
use super::{Surroundings, private_key};
use crate::process::{Command, Scratch};

const ALWAYS: [&str; 9] = [
    "LogLevel=ERROR",
    "GlobalKnownHostsFile=/dev/null",
    "UpdateHostKeys=no",
    "CheckHostIP=no",
    "NumberOfPasswordPrompts=1",
    "ConnectTimeout=30",
    // A connection that has gone silent is given up after a minute.
    "ServerAliveInterval=15",
    "ServerAliveCountMax=4",
    "EscapeChar=none",
];

/// Without this, `ssh` offers an agent's keys before the given key or password, and six of them use up the tries that
/// a server allows.
const ONLY_GIVEN_KEYS: &str = "-oIdentitiesOnly=yes";
const AGENT_KEYS_TOO: &str = "-oIdentitiesOnly=no";

pub(super) struct Ssh<'a> {
    surroundings: &'a Surroundings,
    folder: Scratch,
    /// The arguments of each way to log in, in the order in which to try them.
    logins: Vec<Vec<String>>,
}

impl<'a> Ssh<'a> {
    pub(super) fn prepare(surroundings: &'a Surroundings, connection: &Connection) -> io::Result<Ssh<'a>> {
        let mut ssh = Ssh { surroundings, folder: Scratch::new(&surroundings.environment)?, logins: Vec::new() };
        ssh.write("askpass", "#!/bin/sh\nexec cat \"$PROVHOST_HOP.password\"\n")?;
        if let Some(identity) = connection.agent_identity.as_ref() {
            symlink(surroundings.path(identity), ssh.folder.path().join("identity"))?;
        }
        let target = connection.target();
        let mut proxies = Vec::new();
        if let Some(bastion) = connection.bastion() {
            let mut arguments = vec!["-W".into(), format!("[{}]:{}", target.host, target.port)];
            arguments.extend(ssh.login("bastion", &bastion, connection)?);
            let words: Vec<_> = arguments.iter().map(|word| format!("'{}'", word.replace('\'', r"'\''"))).collect();
            ssh.write("bastion", &format!("PROVHOST_HOP=bastion exec ssh \"$@\" {}\n", words.join(" ")))?;
            for keys in keys_to_offer(&bastion, connection) {
                proxies.push(format!("-oProxyCommand=/bin/sh bastion {keys}"));
            }
        } else {
            proxies.push("-oProxyCommand=none".into());
        }
        let mut arguments = ssh.login("target", &target, connection)?;
        if connection.agent == Some(true) {
            arguments.insert(0, "-A".into());
        }
        for keys in keys_to_offer(&target, connection) {
            for proxy in &proxies {
                ssh.logins.push([&[keys.to_string(), proxy.clone()], &arguments[..]].concat());
            }
        }
        Ok(ssh)
    }

    /// The arguments that log in to one machine, ending with its name.
    fn login(&self, name: &str, hop: &Hop<'_>, connection: &Connection) -> io::Result<Vec<String>> {
        let mut options = Vec::from(ALWAYS.map(String::from));
        let file = |suffix: &str, text: &str| {
            self.write(&format!("{name}.{suffix}"), text).map(|()| format!("{name}.{suffix}"))
        };
        let tidy = |text: &str| key_lines(text).flat_map(|line| [line, "\n"]).collect::<String>();

        let key = hop.private_key.map(|key| file("key", &private_key::for_openssh(tidy(key)))).transpose()?;
        let identity = self.folder.path().join("identity").is_symlink().then(|| "identity".to_owned());
        let mut identities: Vec<_> = key.into_iter().chain(identity).collect();
        identities.extend(identities.is_empty().then(|| "none".into()));
        options.extend(identities.iter().map(|file| format!("IdentityFile={file}")));
        if let Some(certificate) = hop.certificate {
            options.push(format!("CertificateFile={}", file("certificate", &tidy(certificate))?));
        }
        match hop.password {
            Some(password) => drop(file("password", password)?),
            None => options.push("BatchMode=yes".into()),
        }
        options.extend((connection.agent == Some(false)).then(|| "IdentityAgent=none".into()));

        if let Some(keys) = hop.host_key {
            // As in Terraform, the key may be the host's own or that of the authority that signed it.
            let entries: String = key_lines(keys).map(|key| format!("* {key}\n@cert-authority * {key}\n")).collect();
            options.extend([
                format!("UserKnownHostsFile={}", file("known_hosts", &entries)?),
                "StrictHostKeyChecking=yes".into(),
            ]);
        } else {
            let (path, writable) = self.known_hosts(connection)?;
            symlink(path, self.folder.path().join(format!("{name}.known_hosts")))?;
            // A key that is accepted and not remembered could change unnoticed.
            let policy = if writable { "accept-new" } else { "yes" };
            options
                .extend([format!("UserKnownHostsFile={name}.known_hosts"), format!("StrictHostKeyChecking={policy}")]);
        }

        let port = hop.port.to_string();
        let last = ["-F", "/dev/null", "-T", "-p", &port, "-l", hop.user, "--", hop.host];
        Ok(options.iter().map(|option| format!("-o{option}")).chain(last.map(String::from)).collect())
    }

    /// Where a host's key is remembered from the first time, and whether a new one can be.
    fn known_hosts(&self, connection: &Connection) -> io::Result<(PathBuf, bool)> {
        let path = connection.known_hosts.as_deref().unwrap_or("~/.ssh/known_hosts");
        if path.starts_with("~/") && self.surroundings.environment.get("HOME").is_none() {
            return Err(io::Error::other("HOME is not set; give host_key or known_hosts"));
        }
        let path = self.surroundings.path(path);
        let _ = DirBuilder::new().recursive(true).mode(0o700).create(path.with_file_name(""));
        let writable = OpenOptions::new().append(true).create(true).open(&path).is_ok();
        Ok((path, writable))
    }

    fn write(&self, name: &str, text: &str) -> io::Result<()> {
        let mode = if name == "askpass" { 0o700 } else { 0o600 };
        OpenOptions::new()
            .write(true)
            .create_new(true)
            .mode(mode)
            .open(self.folder.path().join(name))?
            .write_all(text.as_bytes())
    }

    /// How many ways to log in there are. The next is worth a try when a server has refused one.
    pub(super) fn login_count(&self) -> usize {
        self.logins.len()
    }

    pub(super) fn command(&self, login: usize, remote_command: &str) -> Command {
        let mut command = self.surroundings.environment.command("ssh", self.folder.path());
        command.args(&self.logins[login]);
        command.args([remote_command]);
        command.envs([
            ("SSH_ASKPASS", "./askpass"),
            ("SSH_ASKPASS_REQUIRE", "force"),
            ("PROVHOST_HOP", "target"),
            ("SHELL", "/bin/sh"),
        ]);
        command
    }
}

/// `ssh` cannot be told to offer an agent's keys last, so those get a connection of their own.
fn keys_to_offer(hop: &Hop<'_>, connection: &Connection) -> &'static [&'static str] {
    if hop.private_key.is_none() && hop.password.is_none() {
        &[AGENT_KEYS_TOO]
    } else if connection.agent == Some(true) {
        &[ONLY_GIVEN_KEYS, AGENT_KEYS_TOO]
    } else {
        &[ONLY_GIVEN_KEYS]
    }
}
