//! Terraform's connection keys for SSH.

use std::time::Duration;

use serde::Deserialize;

use super::usable_text;
use crate::provisioner::{Attribute, Schema};
use crate::value::Value;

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

/// One machine to log in to.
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
        let only = |allowed: &'static str, reason: &'static str| {
            Attribute::string()
                .validate(move |value| if value.as_str() == Some(allowed) { Ok(()) } else { Err(reason.into()) })
        };
        let mut schema = Schema::new()
            .attribute("type", only("ssh", "must be ssh; WinRM is not supported"))
            .attribute("target_platform", only("unix", "must be unix"))
            .attribute("proxy_host", Attribute::string().validate(|_| Err("is not supported; use a bastion".into())))
            .attribute("host", Attribute::string().required().validate(host))
            .attribute("bastion_host", Attribute::string().validate(host))
            .attribute("port", Attribute::number().default(22).validate(port))
            .attribute("bastion_port", Attribute::number().validate(port))
            .attribute("user", Attribute::string().default("root").validate(usable_text).validate(user))
            .attribute("bastion_user", Attribute::string().validate(user))
            .attribute("agent", Attribute::bool())
            .attribute("agent_identity", Attribute::string())
            .attribute("known_hosts", Attribute::string().validate(usable_text))
            .attribute("script_path", Attribute::string().default("/tmp/terraform_%RAND%.sh").validate(usable_text))
            .attribute("timeout", Attribute::string().default("5m").validate(duration));
        for prefix in ["", "bastion_"] {
            schema = schema
                .attribute(&format!("{prefix}password"), Attribute::string().sensitive())
                .attribute(&format!("{prefix}private_key"), Attribute::string().sensitive().validate(private_key))
                .attribute(&format!("{prefix}certificate"), Attribute::string())
                .attribute(&format!("{prefix}host_key"), Attribute::string().validate(host_key));
        }
        schema
    }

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

    /// As in Terraform, it has the target's settings unless it has its own. A host key is never shared.
    pub(super) fn bastion(&self) -> Option<Hop<'_>> {
        let (target, own_key) = (self.target(), self.bastion_private_key.as_deref());
        Some(Hop {
            host: self.bastion_host.as_deref()?.trim_matches(['[', ']']),
            port: self.bastion_port.unwrap_or(target.port),
            user: self.bastion_user.as_deref().unwrap_or(target.user),
            password: self.bastion_password.as_deref().or(target.password),
            private_key: own_key.or(target.private_key),
            certificate: self.bastion_certificate.as_deref().or(target.certificate.filter(|_| own_key.is_none())),
            host_key: self.bastion_host_key.as_deref(),
        })
    }

    pub(super) fn timeout(&self) -> Duration {
        humantime::parse_duration(&self.timeout).unwrap_or_default()
    }
}

fn require(fine: bool, reason: &str) -> Result<(), String> {
    if fine { Ok(()) } else { Err(reason.into()) }
}

/// `ssh` would read options, users and URIs into anything more.
fn host(value: &Value) -> Result<(), String> {
    let text = value.to_string();
    let name = text.trim_matches(['[', ']']);
    let plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_:%".contains(&byte));
    require(plain && !name.is_empty() && !name.starts_with('-'), "must be a host name or an IP address")?;
    require(name.matches(':').count() != 1, "must not include the port, which has a key of its own")
}

fn user(value: &Value) -> Result<(), String> {
    let name = value.to_string();
    require(!name.starts_with('-') && !name.contains(char::is_control), "must be a user name")
}

fn port(value: &Value) -> Result<(), String> {
    require(value.as_i64().is_some_and(|port| (1..=65535).contains(&port)), "must be a port from 1 to 65535")
}

fn duration(value: &Value) -> Result<(), String> {
    require(humantime::parse_duration(&value.to_string()).is_ok(), "must be a duration such as 30s or 5m")
}

fn private_key(value: &Value) -> Result<(), String> {
    let text = value.to_string();
    require(
        text.contains("PRIVATE KEY-----"),
        "must be the contents of a private key, not its path or the public key",
    )?;
    // OpenSSH's own format starts with its name and then its cipher, which is "none" or needs a passphrase.
    let locked = text.contains("b3BlbnNzaC1rZXktdjEA") && !text.contains("b3BlbnNzaC1rZXktdjEAAAAABG5vbmU");
    require(!locked && !text.contains("ENCRYPTED"), "has a passphrase; load it into an agent instead")
}

fn host_key(value: &Value) -> Result<(), String> {
    let text = value.to_string();
    let is_key = |line: &str| matches!(line.split_whitespace().collect::<Vec<_>>()[..], [_, data, ..] if data.starts_with("AAAA"));
    require(
        key_lines(&text).count() > 0 && key_lines(&text).all(is_key),
        "must be a public key such as \"ssh-ed25519 AAAA...\"",
    )
}

/// The lines of a key or certificate, however its file was saved.
pub(super) fn key_lines(text: &str) -> impl Iterator<Item = &str> {
    text.trim_start_matches('\u{FEFF}').lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'))
}
