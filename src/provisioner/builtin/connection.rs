//! The keys of Terraform's `connection` block that apply to SSH, and the checks of their values.

use std::time::Duration;

use serde::Deserialize;

use super::check_argument;
use crate::provisioner::{Attribute, Schema};
use crate::value::Value;

/// A connection that has been conformed to [`Connection::schema`].
#[derive(Deserialize)]
pub(super) struct Connection {
    host: String,
    port: u16,
    user: String,
    password: Option<String>,
    private_key: Option<String>,
    certificate: Option<String>,
    host_key: Option<String>,
    bastion_host: Option<String>,
    bastion_port: Option<u16>,
    bastion_user: Option<String>,
    bastion_password: Option<String>,
    bastion_private_key: Option<String>,
    bastion_certificate: Option<String>,
    bastion_host_key: Option<String>,
    pub(super) agent: Option<bool>,
    pub(super) agent_identity: Option<String>,
    pub(super) known_hosts: Option<String>,
    pub(super) script_path: String,
    timeout: String,
}

/// One machine to log in to: the target, or the bastion on the way there.
pub(super) struct Hop<'a> {
    pub(super) host: &'a str,
    pub(super) port: u16,
    pub(super) user: &'a str,
    pub(super) password: Option<&'a str>,
    pub(super) private_key: Option<&'a str>,
    pub(super) certificate: Option<&'a str>,
    pub(super) host_key: Option<&'a str>,
}

impl Connection {
    pub(super) fn schema() -> Schema {
        let must_equal = |allowed: &'static str, reason: &'static str| {
            Attribute::string()
                .validate(move |value| if value.as_str() == Some(allowed) { Ok(()) } else { Err(reason.into()) })
        };
        let mut schema = Schema::new()
            .attribute("type", must_equal("ssh", "must be ssh; WinRM is not supported"))
            .attribute("target_platform", must_equal("unix", "must be unix"))
            .attribute("proxy_host", Attribute::string().validate(|_| Err("is not supported; use a bastion".into())))
            .attribute("host", Attribute::string().required().validate(check_host))
            .attribute("bastion_host", Attribute::string().validate(check_host))
            .attribute("port", Attribute::number().default(22).validate(check_port))
            .attribute("bastion_port", Attribute::number().validate(check_port))
            .attribute("user", Attribute::string().default("root").validate(check_argument).validate(check_user))
            .attribute("bastion_user", Attribute::string().validate(check_user))
            .attribute("agent", Attribute::bool())
            .attribute("agent_identity", Attribute::string())
            .attribute("known_hosts", Attribute::string().validate(check_argument))
            .attribute("script_path", Attribute::string().default("/tmp/terraform_%RAND%.sh").validate(check_argument))
            .attribute("timeout", Attribute::string().default("5m").validate(check_duration));
        for prefix in ["", "bastion_"] {
            schema = schema
                .attribute(&format!("{prefix}password"), Attribute::string().sensitive())
                .attribute(&format!("{prefix}private_key"), Attribute::string().sensitive().validate(check_private_key))
                .attribute(&format!("{prefix}certificate"), Attribute::string())
                .attribute(&format!("{prefix}host_key"), Attribute::string().validate(check_host_key));
        }
        schema
    }

    /// Returns the machine that the step is for.
    pub(super) fn target(&self) -> Hop<'_> {
        Hop {
            host: self.host.trim_matches(['[', ']']),
            port: self.port,
            user: &self.user,
            password: self.password.as_deref(),
            private_key: self.private_key.as_deref(),
            certificate: self.certificate.as_deref(),
            host_key: self.host_key.as_deref(),
        }
    }

    /// Returns the bastion, if there is one.
    ///
    /// As in Terraform, it has the target's settings unless it has its own. It never has the target's host key.
    pub(super) fn bastion(&self) -> Option<Hop<'_>> {
        let target = self.target();
        // A certificate belongs to one key, so a bastion with its own key does not inherit the target's certificate.
        let inherited_certificate = if self.bastion_private_key.is_none() { target.certificate } else { None };
        Some(Hop {
            host: self.bastion_host.as_deref()?.trim_matches(['[', ']']),
            port: self.bastion_port.unwrap_or(target.port),
            user: self.bastion_user.as_deref().unwrap_or(target.user),
            password: self.bastion_password.as_deref().or(target.password),
            private_key: self.bastion_private_key.as_deref().or(target.private_key),
            certificate: self.bastion_certificate.as_deref().or(inherited_certificate),
            host_key: self.bastion_host_key.as_deref(),
        })
    }

    /// Returns how long to keep trying to connect.
    pub(super) fn timeout(&self) -> Duration {
        humantime::parse_duration(&self.timeout).unwrap_or_default()
    }
}

/// Accepts only a host name or an IP address. In anything else, `ssh` could find an option, a user or a URI.
fn check_host(value: &Value) -> Result<(), String> {
    let text = value.to_string();
    let name = text.trim_matches(['[', ']']);
    let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_:%".contains(&byte));
    if !is_plain || name.is_empty() || name.starts_with('-') {
        return Err("must be a host name or an IP address".into());
    }
    // An IPv6 address has at least two colons.
    if name.matches(':').count() == 1 {
        return Err("must not include the port, which has a key of its own".into());
    }
    Ok(())
}

fn check_user(value: &Value) -> Result<(), String> {
    let name = value.to_string();
    if name.starts_with('-') || name.contains(char::is_control) {
        return Err("must be a user name".into());
    }
    Ok(())
}

fn check_port(value: &Value) -> Result<(), String> {
    match value.as_i64() {
        Some(1..=65535) => Ok(()),
        _ => Err("must be a port from 1 to 65535".into()),
    }
}

fn check_duration(value: &Value) -> Result<(), String> {
    match humantime::parse_duration(&value.to_string()) {
        Ok(_) => Ok(()),
        Err(_) => Err("must be a duration such as 30s or 5m".into()),
    }
}

/// Accepts only the text of a private key that has no passphrase.
fn check_private_key(value: &Value) -> Result<(), String> {
    // A key in OpenSSH's own format starts with the format's name and then its cipher. These are in Base64.
    const OPENSSH_KEY: &str = "b3BlbnNzaC1rZXktdjEA";
    const OPENSSH_KEY_WITH_NO_CIPHER: &str = "b3BlbnNzaC1rZXktdjEAAAAABG5vbmU";

    let text = value.to_string();
    if !text.contains("PRIVATE KEY-----") {
        return Err("must be the contents of a private key, not its path or the public key".into());
    }
    if text.contains("ENCRYPTED") || (text.contains(OPENSSH_KEY) && !text.contains(OPENSSH_KEY_WITH_NO_CIPHER)) {
        return Err("has a passphrase; load it into an agent instead".into());
    }
    Ok(())
}

/// Accepts only one or more public keys, each on a line of its own.
fn check_host_key(value: &Value) -> Result<(), String> {
    let text = value.to_string();
    // A public key is its type and then its Base64, which always begins with these letters.
    let is_public_key = |line: &str| line.split_whitespace().nth(1).is_some_and(|data| data.starts_with("AAAA"));
    if key_lines(&text).next().is_none() || !key_lines(&text).all(is_public_key) {
        return Err("must be a public key such as \"ssh-ed25519 AAAA...\"".into());
    }
    Ok(())
}

/// Returns the trimmed lines of a key or certificate, without a byte order mark, blank lines or comments.
pub(super) fn key_lines(text: &str) -> impl Iterator<Item = &str> {
    text.trim_start_matches('\u{FEFF}').lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'))
}
