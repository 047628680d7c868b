//! The fields of a secret that has a structure: a JSON text, a URL, a connection string or an HTTP credential.
//!
//! A provider takes such a secret apart, and may then show one field by itself.

use base64::Engine;
use base64::prelude::BASE64_STANDARD as BASE64;
use percent_encoding::percent_decode_str;
use serde_json::Value as Json;

/// Text of this length is no ordinary word, so a value that holds it has it from the secret.
const TELLING_LENGTH: usize = 16;
/// A secret may be a URL in JSON in base64.
const MOST_LEVELS: usize = 3;
/// A larger secret is a file of data, whose words would only fill memory.
const LARGEST_WITH_WORDS: usize = 1 << 20;

pub(super) struct Field {
    pub(super) text: String,
    pub(super) role: Role,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    /// It is a secret in its own right, as the password in a URL is.
    Credential,
    /// A word in a JSON text. It may be a password, or as ordinary as `prod`.
    JsonWord,
    /// Any other part, such as the `sslmode` of a connection string.
    Part,
}

/// Whether a name such as `client_key`, `apiToken` or `Authorization` says that its value is a credential.
pub(super) fn names_credential(name: &str) -> bool {
    const ENDINGS: [&str; 14] = [
        "auth",
        "authorization",
        "cookie",
        "credential",
        "credentials",
        "key",
        "kubeconfig",
        "passphrase",
        "passwd",
        "password",
        "pwd",
        "secret",
        "signature",
        "token",
    ];
    let name = name.to_ascii_lowercase();
    // Alone, `key` mostly names an entry, as in a tag.
    name != "key" && ENDINGS.iter().any(|ending| name.ends_with(ending))
}

pub(super) fn fields(secret: &str) -> Vec<Field> {
    let mut fields = Fields(Vec::new());
    fields.split(secret.trim(), MOST_LEVELS);
    if secret.len() <= LARGEST_WITH_WORDS {
        // A parser that refuses a secret quotes the word at which it stopped.
        for word in secret.split(|char: char| !char.is_alphanumeric() && char != '_') {
            if word.len() < secret.len() && could_be_password(word) {
                fields.add(word, Role::Part, 0);
            }
        }
    }
    fields.0
}

/// Whether a text is unlike an ordinary word or name.
pub(super) fn could_be_password(word: &str) -> bool {
    let is_mixed = word.contains(char::is_alphabetic) && word.contains(char::is_numeric);
    word.len() >= TELLING_LENGTH || (word.len() >= 7 && is_mixed)
}

struct Fields(Vec<Field>);

impl Fields {
    fn add(&mut self, text: &str, role: Role, levels_left: usize) {
        if !text.is_empty() {
            self.0.push(Field { text: text.into(), role });
            self.split(text, levels_left);
        }
    }

    fn split(&mut self, text: &str, levels_left: usize) {
        let Some(levels_left) = levels_left.checked_sub(1) else { return };
        if text.starts_with(['{', '['])
            && let Ok(json) = serde_json::from_str::<Json>(text)
        {
            return self.split_json("", &json, levels_left);
        }
        if let Some(decoded) = decoded_text(text) {
            self.add(&decoded, Role::Credential, levels_left);
        }
        if let Some(token) = text.strip_prefix("Bearer ").or(text.strip_prefix("Basic ")) {
            self.add(token.trim(), Role::Credential, levels_left);
        }
        for word in text.split_whitespace() {
            if let Some((_, address)) = word.split_once("://") {
                self.split_address(address);
            } else if word.rsplit_once('@').is_some_and(|(login, _)| login.contains(':')) {
                // As in MySQL's `user:password@tcp(host)/name`.
                self.split_address(word);
            }
        }
        // Some connection strings have spaces between their pairs, and others inside their values.
        for stretch in text.split(['&', ';', '?', '\n']) {
            self.split_pair(stretch);
            if stretch.trim().contains(' ') {
                for word in stretch.split_whitespace() {
                    self.split_pair(word);
                }
            }
        }
    }

    fn split_pair(&mut self, pair: &str) {
        if let Some((name, value)) = pair.split_once('=') {
            let role = if names_credential(name.trim()) { Role::Credential } else { Role::Part };
            self.add_escaped(value.trim_start_matches('=').trim().trim_matches(['"', '\'']), role);
        }
    }

    fn split_json(&mut self, name: &str, json: &Json, levels_left: usize) {
        let text = match json {
            Json::Object(entries) => {
                for (name, entry) in entries {
                    self.split_json(name, entry, levels_left);
                }
                return;
            }
            Json::Array(items) => {
                for item in items {
                    self.split_json(name, item, levels_left);
                }
                return;
            }
            Json::String(text) => text,
            Json::Number(number) => &number.to_string(),
            Json::Null | Json::Bool(_) => return,
        };
        let is_telling = could_be_password(text) || names_credential(name);
        self.add(text, if is_telling { Role::Credential } else { Role::JsonWord }, levels_left);
    }

    /// What follows the scheme of a URL. The host is left readable, since errors are of little use without it.
    fn split_address(&mut self, address: &str) {
        let (login, place) = address.rsplit_once('@').unwrap_or(("", address));
        match login.split_once(':') {
            Some((user, password)) => {
                self.add_escaped(password, Role::Credential);
                if user.len() >= TELLING_LENGTH {
                    self.add_escaped(user, Role::Credential);
                }
            }
            None => self.add_escaped(login, Role::Part),
        }
        // A webhook has its token in its path.
        let path = place.split('?').next().unwrap_or_default();
        for segment in path.split('/').skip(1).filter(|segment| segment.len() >= TELLING_LENGTH) {
            self.add_escaped(segment, Role::Part);
        }
    }

    fn add_escaped(&mut self, text: &str, role: Role) {
        self.add(&percent_decode_str(text).decode_utf8_lossy(), role, 0);
    }
}

/// The text that this is the base64 of. A password that only looks like base64 decodes to noise.
fn decoded_text(text: &str) -> Option<String> {
    let decoded = String::from_utf8(BASE64.decode(text).ok()?).ok()?;
    let is_text =
        decoded.len() > 3 && decoded.bytes().all(|byte| byte.is_ascii_graphic() || byte.is_ascii_whitespace());
    if is_text { Some(decoded) } else { None }
}
