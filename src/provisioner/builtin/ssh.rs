//! Turns a connection into arguments and files for the system's `ssh`.
//!
//! `ssh` reads no configuration file, since Terraform reads none. Keys and passwords are files in a private directory,
//! which is removed even if this process is killed. `ssh` runs in that directory and knows the files by fixed names. So
//! its command line has no secret, and no path of the user's, in which it would expand `%` and `~`.

use std::fs::{DirBuilder, File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, symlink};
use std::path::{Path, PathBuf};

use super::connection::{Connection, Hop, key_lines};
use super::quote::quote;
use super::{LocalContext, private_key};
use crate::process::{Command, GuardedTempDir};

const COMMON_OPTIONS: [&str; 9] = [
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

/// The option that keeps `ssh` from offering an agent's other keys. It would offer them before the given key or
/// password, and six of them use up the tries that a server allows.
const ONLY_GIVEN_KEYS: &str = "-oIdentitiesOnly=yes";
const AGENT_KEYS_TOO: &str = "-oIdentitiesOnly=no";

/// Everything that `ssh` needs for one connection. Dropping it removes the private directory.
pub(super) struct Ssh<'a> {
    local: &'a LocalContext,
    directory: GuardedTempDir,
    /// The arguments of each way to log in, in the order in which to try them.
    logins: Vec<Vec<String>>,
}

impl<'a> Ssh<'a> {
    /// Writes the connection's files to a new private directory, and works out the arguments of each login.
    pub(super) fn prepare(local: &'a LocalContext, connection: &Connection) -> io::Result<Ssh<'a>> {
        let mut ssh = Ssh { local, directory: GuardedTempDir::new(&local.environment)?, logins: Vec::new() };
        // `ssh` runs this to ask for a password. `$PROVHOST_HOP` is `target` or `bastion`, whichever machine that `ssh`
        // is logging in to.
        ssh.write_file("askpass", "#!/bin/sh\nexec cat \"$PROVHOST_HOP.password\"\n", 0o700)?;
        if let Some(identity) = connection.agent_identity.as_ref() {
            symlink(local.resolve(identity), ssh.directory.path().join("identity"))?;
        }
        let target = connection.target();
        let mut proxy_options = Vec::new();
        if let Some(bastion) = connection.bastion() {
            // With `-W`, the bastion connects the stdin and stdout of `ssh` to the target's port.
            let mut arguments = vec!["-W".into(), format!("[{}]:{}", target.host, target.port)];
            arguments.extend(ssh.hop_arguments("bastion", &bastion, connection)?);
            let words: Vec<_> = arguments.iter().map(|word| quote(word)).collect();
            // The target's `ssh` runs this script to reach the target through the bastion. Its argument, `"$@"`, is
            // the `IdentitiesOnly` option.
            ssh.write_file("bastion", &format!("PROVHOST_HOP=bastion exec ssh \"$@\" {}\n", words.join(" ")), 0o600)?;
            for identities_option in identities_options(&bastion, connection) {
                proxy_options.push(format!("-oProxyCommand=/bin/sh bastion {identities_option}"));
            }
        } else {
            proxy_options.push("-oProxyCommand=none".into());
        }
        let mut arguments = ssh.hop_arguments("target", &target, connection)?;
        if connection.agent == Some(true) {
            // Forward the agent to the target.
            arguments.insert(0, "-A".into());
        }
        for identities_option in identities_options(&target, connection) {
            for proxy_option in &proxy_options {
                ssh.logins.push([&[identities_option.to_string(), proxy_option.clone()], &arguments[..]].concat());
            }
        }
        Ok(ssh)
    }

    /// Writes the files for one machine, and returns the arguments that log in to it. They end with its host name.
    ///
    /// `name` is `target` or `bastion`, and begins the name of each file.
    fn hop_arguments(&self, name: &str, hop: &Hop<'_>, connection: &Connection) -> io::Result<Vec<String>> {
        let mut options = Vec::from(COMMON_OPTIONS.map(String::from));
        options.extend(self.credential_options(name, hop, connection)?);
        options.extend(self.host_key_options(name, hop, connection)?);
        let mut arguments: Vec<String> = options.iter().map(|option| format!("-o{option}")).collect();
        let port = hop.port.to_string();
        // `-F /dev/null` skips the configuration files, and `-T` asks for no terminal.
        arguments.extend(["-F", "/dev/null", "-T", "-p", &port, "-l", hop.user, "--", hop.host].map(String::from));
        Ok(arguments)
    }

    /// Writes the key, certificate and password for one machine, and returns the options that log in with them.
    fn credential_options(&self, name: &str, hop: &Hop<'_>, connection: &Connection) -> io::Result<Vec<String>> {
        let tidy = |text: &str| key_lines(text).flat_map(|line| [line, "\n"]).collect::<String>();
        let mut options = Vec::new();
        if let Some(key) = hop.private_key {
            self.write_file(&format!("{name}.key"), &private_key::for_openssh(tidy(key)), 0o600)?;
            options.push(format!("IdentityFile={name}.key"));
        }
        if connection.agent_identity.is_some() {
            options.push("IdentityFile=identity".into());
        } else if hop.private_key.is_none() {
            // Without this, `ssh` would try the keys in ~/.ssh.
            options.push("IdentityFile=none".into());
        }
        if let Some(certificate) = hop.certificate {
            self.write_file(&format!("{name}.certificate"), &tidy(certificate), 0o600)?;
            options.push(format!("CertificateFile={name}.certificate"));
        }
        match hop.password {
            Some(password) => self.write_file(&format!("{name}.password"), password, 0o600)?,
            None => options.push("BatchMode=yes".into()),
        }
        if connection.agent == Some(false) {
            options.push("IdentityAgent=none".into());
        }
        Ok(options)
    }

    /// Sets up the known_hosts file for one machine, and returns the options that check its host key.
    fn host_key_options(&self, name: &str, hop: &Hop<'_>, connection: &Connection) -> io::Result<[String; 2]> {
        let file = format!("{name}.known_hosts");
        let checking = if let Some(keys) = hop.host_key {
            // As in Terraform, the key may be the host's own or that of the authority that signed it.
            let entries: String = key_lines(keys).map(|key| format!("* {key}\n@cert-authority * {key}\n")).collect();
            self.write_file(&file, &entries, 0o600)?;
            "yes"
        } else {
            let path = self.known_hosts_path(connection)?;
            let is_writable = create_for_appending(&path).is_ok();
            symlink(path, self.directory.path().join(&file))?;
            // A new key is accepted only if it can be remembered. Otherwise it could change unnoticed.
            if is_writable { "accept-new" } else { "yes" }
        };
        Ok([format!("UserKnownHostsFile={file}"), format!("StrictHostKeyChecking={checking}")])
    }

    /// Returns the file in which a host's key is remembered from the first connection on.
    fn known_hosts_path(&self, connection: &Connection) -> io::Result<PathBuf> {
        let path = connection.known_hosts.as_deref().unwrap_or("~/.ssh/known_hosts");
        if path.starts_with("~/") && self.local.environment.get("HOME").is_none() {
            return Err(io::Error::other("HOME is not set; give host_key or known_hosts"));
        }
        Ok(self.local.resolve(path))
    }

    /// Writes a new file in the private directory.
    fn write_file(&self, name: &str, text: &str, mode: u32) -> io::Result<()> {
        let mut file =
            OpenOptions::new().write(true).create_new(true).mode(mode).open(self.directory.path().join(name))?;
        file.write_all(text.as_bytes())
    }

    /// Returns how many ways to log in there are. When a server has refused one, the next is worth a try.
    pub(super) fn login_count(&self) -> usize {
        self.logins.len()
    }

    /// Returns the `ssh` command that uses the login with this index.
    pub(super) fn command(&self, login_index: usize, remote_command: &str) -> Command {
        let mut command = self.local.environment.command("ssh", self.directory.path());
        command.args(&self.logins[login_index]);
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

/// Opens a file for appending. The file and its directory are made if they are missing.
fn create_for_appending(path: &Path) -> io::Result<File> {
    let _ = DirBuilder::new().recursive(true).mode(0o700).create(path.with_file_name(""));
    OpenOptions::new().append(true).create(true).open(path)
}

/// Returns the `IdentitiesOnly` option of each login to try, in order.
///
/// `ssh` cannot be told to offer an agent's keys last, so those get a login of their own.
fn identities_options(hop: &Hop<'_>, connection: &Connection) -> &'static [&'static str] {
    if hop.private_key.is_none() && hop.password.is_none() {
        &[AGENT_KEYS_TOO]
    } else if connection.agent == Some(true) {
        &[ONLY_GIVEN_KEYS, AGENT_KEYS_TOO]
    } else {
        &[ONLY_GIVEN_KEYS]
    }
}
