//! Finds the secret inputs that a provider copies into an unmarked output, or quotes in a diagnostic.
//!
//! Only what the provider knows to be secret counts: what its schema says is, and for a Pulumi provider that accepts
//! secret marks, what it was sent with one.

use base64::Engine;
use base64::prelude::BASE64_STANDARD_NO_PAD as BASE64;

use super::shape::{Node, Shape, keys, nodes};
use crate::provider::schema::PropertyType;
use crate::value::PropertyPath;
use crate::{Map, Result, Value};

/// The start of each secret that `fuzz` makes up.
pub(in crate::testing) const MADE_UP_SECRET: &str = "fuzz-Zq7Xw9Kv";

/// What the host puts in place of a secret.
const MASK: &str = "[secret]";
/// A text that no message has by chance, and that is too short for the host to mask.
const MARKER: &str = "¤";
/// The length from which an output that contains a secret's text must have copied it.
const MIN_COPIED_LEN: usize = 8;
/// The length from which a word without structure appears in no message by chance.
const MIN_OPAQUE_LEN: usize = 16;

/// The secret strings among some inputs.
pub(super) struct SecretInputs<'a> {
    shape: &'a Shape,
    inputs: &'a Map,
    secrets: Vec<(PropertyPath, &'a str)>,
    /// The strings that the provider was given as ordinary ones.
    public: Vec<&'a str>,
    /// Whether a mask may show through no fault of the provider's, as it may for the secret `admin`.
    has_ordinary_secret: bool,
}

/// Whether a provider marks the secrets in its answers itself.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Marks {
    /// It does, and is sent marks too.
    ByProvider,
    /// Only its schema says what is secret.
    BySchema,
}

impl<'a> SecretInputs<'a> {
    pub(super) fn of(shape: &'a Shape, inputs: &'a Map, marks: Marks) -> SecretInputs<'a> {
        let mut found =
            SecretInputs { shape, inputs, secrets: Vec::new(), public: Vec::new(), has_ordinary_secret: false };
        for node in nodes(inputs) {
            let place = shape.place(&shape.inputs, &node.path);
            let is_secret = place.is_sensitive || (node.is_marked && marks == Marks::ByProvider);
            let is_masked = place.is_secret || node.is_marked;
            match node.value {
                Value::String(text) if is_secret => {
                    found.has_ordinary_secret |= !text.is_empty() && !is_opaque(text);
                    found.secrets.push((node.path, text));
                }
                Value::String(text) => {
                    found.has_ordinary_secret |= is_masked || text.contains(MASK);
                    found.public.push(text);
                }
                Value::Number(_) => found.has_ordinary_secret |= is_masked,
                _ => {}
            }
        }
        found
    }

    /// Returns a message if an answer of the type `root` holds a secret in a place that nothing marks.
    pub(super) fn find_copy(&self, answer: &Map, root: &PropertyType, marks: Marks) -> Option<String> {
        if self.secrets.is_empty() {
            return None;
        }
        let is_hidden = |node: &Node<'_>| {
            (node.is_marked && marks == Marks::ByProvider)
                || self.shape.place(root, &node.path).is_secret
                || keys(&node.path).any(|key| key.starts_with("__"))
        };
        let visible = nodes(answer).into_iter().filter(|node| !is_hidden(node));
        let visible: Vec<(&str, PropertyPath)> =
            visible.filter_map(|node| Some((node.value.as_str()?, node.path))).collect();
        // One search of all the text rules out nearly every secret, and is far quicker than one for each string.
        let all_text: String = visible.iter().map(|(text, _)| *text).collect();
        for (input, secret) in self.secrets.iter().filter(|(_, secret)| secret.len() >= MIN_COPIED_LEN) {
            // The last character of base64 depends on what follows the secret.
            let mut encoded = BASE64.encode(secret);
            encoded.pop();
            let has_copy = |text: &str| text.contains(secret) || text.contains(&encoded);
            if has_copy(&all_text)
                && !self.public.iter().any(|text| text.contains(secret))
                && let Some((_, path)) = visible.iter().find(|(text, _)| has_copy(text))
            {
                return Some(format!("{path} holds the secret input {input}, and is not marked as secret"));
            }
        }
        None
    }

    /// Returns a message if `diagnostics` quote a secret. `diagnose` returns the diagnostics for other inputs.
    ///
    /// The host has masked them, and a mask alone proves nothing: a password may be a word that the message has anyway.
    /// It is proof only if no secret here or in the configuration is such a word. Otherwise, each made-up secret in turn is
    /// replaced by [`MARKER`], and is quoted if the marker then shows. A secret of the user's is never replaced, since
    /// it may say where the provider is to connect.
    pub(super) fn find_quote(
        &self,
        diagnostics: &str,
        config_is_opaque: bool,
        diagnose: impl Fn(&Map) -> Result<String>,
    ) -> Result<Option<String>> {
        let masks = diagnostics.matches(MASK).count();
        if masks == 0 || diagnostics.contains(MARKER) {
            return Ok(None);
        }
        let masks_are_quotes = config_is_opaque && !self.has_ordinary_secret;
        for (input, _) in self.secrets.iter().filter(|(_, text)| text.contains(MADE_UP_SECRET)) {
            let mut control = self.inputs.clone();
            input.set(&mut control, Value::secret(MARKER))?;
            let control = diagnose(&control)?;
            if control.contains(MARKER) || (masks_are_quotes && control.matches(MASK).count() < masks) {
                return Ok(Some(format!("a diagnostic quotes the secret input {input}:\n{diagnostics}")));
            }
        }
        if masks_are_quotes && !self.secrets.is_empty() {
            return Ok(Some(format!("a diagnostic quotes a secret:\n{diagnostics}")));
        }
        Ok(None)
    }
}

/// Whether a secret is long, and has no parts that the host would mask by themselves.
pub(super) fn is_opaque(secret: &str) -> bool {
    secret.len() >= MIN_OPAQUE_LEN && !secret.contains(['{', '[', '=', '/', '\n'])
}
