//! The fields of a secret that has a structure: a JSON text, a URL, a connection string or an HTTP credential.
//!
//! A provider takes such a secret apart, and may then show one field by itself.

use base64::Engine;
use base64::prelude::BASE64_STANDARD as BASE64;
use percent_encoding::percent_decode_str;
use serde_json::Value as Json;

/// The length from which a text is no ordinary word, so that a value which contains it must have copied the secret.
const DISTINCTIVE_LEN: usize = 16;
/// The most levels of structure that are taken apart. A URL in JSON in base64 has three.
const MAX_NESTING: usize = 3;
/// The size of the largest secret that is split into words. A larger one is a data file, whose words would only fill
/// memory.
const MAX_LEN_TO_SPLIT_INTO_WORDS: usize = 1 << 20;

/// One part of a structured secret.
pub(super) struct Field {
    pub(super) text: String,
    pub(super) role: Role,
}

/// How sensitive a field is. Every field is masked in text, and the role decides whether it also marks a value.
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
pub(super) fn is_credential_name(name: &str) -> bool {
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

/// Returns the fields of a secret, and the words in it that could be passwords.
pub(super) fn fields(secret: &str) -> Vec<Field> {
    let mut fields = Fields(Vec::new());
    fields.split(secret.trim(), MAX_NESTING);
    if secret.len() <= MAX_LEN_TO_SPLIT_INTO_WORDS {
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
    word.len() >= DISTINCTIVE_LEN || (word.len() >= 7 && is_mixed)
}

/// Whether a key is made of ordinary words, as `access_key_id` and `tls.crt` are.
pub(crate) fn is_ordinary_name(key: &str) -> bool {
    key.split(['_', '-', '.', '/']).all(|word| word.chars().all(char::is_alphanumeric) && !could_be_password(word))
}

/// The fields that have been found so far.
struct Fields(Vec<Field>);

impl Fields {
    /// Adds a field, and the fields inside it down to `levels_left` levels. With 0, the field is not taken apart.
    fn add(&mut self, text: &str, role: Role, levels_left: usize) {
        if !text.is_empty() {
            self.0.push(Field { text: text.into(), role });
            self.split(text, levels_left);
        }
    }

    /// Adds the fields of every structure that `text` could have.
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
        for segment in text.split(['&', ';', '?', '\n']) {
            self.split_pair(segment);
            if segment.trim().contains(' ') {
                for word in segment.split_whitespace() {
                    self.split_pair(word);
                }
            }
        }
    }

    /// Adds the value of a `name=value` pair.
    fn split_pair(&mut self, pair: &str) {
        if let Some((name, value)) = pair.split_once('=') {
            let role = if is_credential_name(name.trim()) { Role::Credential } else { Role::Part };
            self.add_percent_decoded(value.trim_start_matches('=').trim().trim_matches(['"', '\'']), role);
        }
    }

    /// Adds each string and number in `json`. `name` is the nearest key above it.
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
        let is_distinctive = could_be_password(text) || is_credential_name(name);
        self.add(text, if is_distinctive { Role::Credential } else { Role::JsonWord }, levels_left);
    }

    /// Adds the fields in the part of a URL after `://`. The host is left readable, since errors are of little use
    /// without it.
    fn split_address(&mut self, address: &str) {
        let (login, host_and_path) = address.rsplit_once('@').unwrap_or(("", address));
        match login.split_once(':') {
            Some((user, password)) => {
                self.add_percent_decoded(password, Role::Credential);
                if user.len() >= DISTINCTIVE_LEN {
                    self.add_percent_decoded(user, Role::Credential);
                }
            }
            None => self.add_percent_decoded(login, Role::Part),
        }
        // A webhook has its token in its path.
        let path = host_and_path.split('?').next().unwrap_or_default();
        for segment in path.split('/').skip(1).filter(|segment| segment.len() >= DISTINCTIVE_LEN) {
            self.add_percent_decoded(segment, Role::Part);
        }
    }

    fn add_percent_decoded(&mut self, text: &str, role: Role) {
        self.add(&percent_decode_str(text).decode_utf8_lossy(), role, 0);
    }
}

/// Decodes base64, if the result is readable text. A password that only looks like base64 decodes to random bytes.
fn decoded_text(text: &str) -> Option<String> {
    let decoded = String::from_utf8(BASE64.decode(text).ok()?).ok()?;
    let is_text =
        decoded.len() > 3 && decoded.bytes().all(|byte| byte.is_ascii_graphic() || byte.is_ascii_whitespace());
    if is_text { Some(decoded) } else { None }
}
