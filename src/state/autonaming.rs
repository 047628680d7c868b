//! Pulumi's `pulumi:autonaming`: how a resource is named if its inputs give no name.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::Regex;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::provider::ProposedName;
use crate::pulumi::Stack;
use crate::resource::Urn;
use crate::value::{Value, token};

const CONFIG_KEY: &str = "pulumi:autonaming";

/// Matches `${uuid}`, or a placeholder such as `${hex(8)}`, of which it captures the kind and the length.
static RANDOM_PART: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\$\{(?:uuid|(hex|alphanum|string|num)\(([0-9]{1,4})\))\}").expect("the pattern is valid")
});

/// How a resource is named if its inputs give no name. Only Pulumi providers generate names.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "mode", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Autonaming {
    /// No name is generated, so the inputs have to give one.
    Disabled,
    /// The name in its URN is used as it is.
    Verbatim,
    /// The name follows a pattern, which may contain `${name}`, `${uuid}`, `${hex(N)}`, `${alphanum(N)}`,
    /// `${string(N)}` and `${num(N)}`.
    Pattern {
        /// The pattern.
        pattern: String,
        /// Whether the provider has to use the result as it is, rather than adapt it to its rules for names.
        enforce: bool,
    },
}

/// One level of the setting: the whole stack's, a provider's or a resource type's.
#[derive(Deserialize)]
struct Setting {
    mode: Option<Mode>,
    pattern: Option<String>,
    enforce: Option<bool>,
    #[serde(default)]
    providers: BTreeMap<String, Setting>,
    #[serde(default)]
    resources: BTreeMap<String, Setting>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Mode {
    Default,
    Verbatim,
    Disabled,
}

impl Autonaming {
    /// Returns what a stack's configuration says for resources of one type. `None` leaves naming to the provider.
    pub(crate) fn of(stack: &Stack, type_token: &str) -> Result<Option<Autonaming>> {
        let Some(value) = stack.config.get(CONFIG_KEY) else { return Ok(None) };
        if value.contains_secret() {
            return Err(invalid_setting("it is secret, and names are not"));
        }
        let root: Setting = serde_json::from_str(&value.plain_text()).map_err(invalid_setting)?;
        let provider = root.providers.get(token::package(type_token));
        let resource = provider.and_then(|provider| provider.resources.get(type_token));
        // The most specific level that says anything decides.
        for level in [resource, provider, Some(&root)].into_iter().flatten() {
            match (level.mode, &level.pattern, level.enforce) {
                (None, None, None) => {}
                (Some(Mode::Default), None, None) => return Ok(None),
                (Some(Mode::Verbatim), None, None) => return Ok(Some(Autonaming::Verbatim)),
                (Some(Mode::Disabled), None, None) => return Ok(Some(Autonaming::Disabled)),
                (None, Some(pattern), enforce) => {
                    let pattern = fill_in_stack(pattern, stack)?;
                    return Ok(Some(Autonaming::Pattern { pattern, enforce: enforce == Some(true) }));
                }
                _ => {
                    return Err(invalid_setting(
                        "each level must have either a mode, or a pattern with an optional enforce",
                    ));
                }
            }
        }
        Ok(None)
    }

    /// Whether names have a random part, so that a replacement gets another name than the old resource has.
    pub(super) fn is_random(&self) -> bool {
        matches!(self, Autonaming::Pattern { pattern, .. } if RANDOM_PART.is_match(pattern))
    }

    /// Returns the name to propose to the provider. Its random parts are new on each call.
    pub(super) fn propose(&self, urn: &Urn) -> Result<ProposedName> {
        let (pattern, enforce) = match self {
            Autonaming::Disabled => return Ok(ProposedName::Disabled),
            Autonaming::Verbatim => return Ok(ProposedName::Enforced(urn.name().into())),
            Autonaming::Pattern { pattern, enforce } => (pattern, *enforce),
        };
        let mut name = String::new();
        let mut copied_to = 0;
        for part in RANDOM_PART.captures_iter(pattern) {
            // Copy the text before the placeholder. Group 1 is its kind and group 2 its length; `${uuid}` has neither.
            name += &pattern[copied_to..part.get_match().start()];
            name += &match part.get(1) {
                Some(kind) => random_string(kind.as_str(), part[2].parse().unwrap_or_default())?,
                None => random_uuid()?,
            };
            copied_to = part.get_match().end();
        }
        name += &pattern[copied_to..];
        let name = name.replace("${name}", urn.name());
        Ok(if enforce { ProposedName::Enforced(name) } else { ProposedName::Suggested(name) })
    }
}

/// Replaces the placeholders that depend only on the stack: `${organization}`, `${project}`, `${stack}` and
/// `${config.KEY}`.
fn fill_in_stack(pattern: &str, stack: &Stack) -> Result<String> {
    let pattern = pattern
        .replace("${organization}", &stack.organization)
        .replace("${project}", &stack.project)
        .replace("${stack}", &stack.name);
    let mut filled = String::new();
    let mut rest = pattern.as_str();
    while let Some((before, after)) = rest.split_once("${config.")
        && let Some((key, after)) = after.split_once('}')
    {
        let full_key = token::full_config_key(&stack.project, key);
        let value: &Value =
            stack.config.get(&full_key).ok_or_else(|| invalid_setting(format!("{full_key} is not set")))?;
        if value.contains_secret() {
            return Err(invalid_setting(format!("{full_key} is secret, and names are not")));
        }
        filled += before;
        filled += &value.plain_text();
        rest = after;
    }
    Ok(filled + rest)
}

fn random_uuid() -> Result<String> {
    let mut groups = Vec::new();
    for length in [8, 4, 4, 4, 12] {
        groups.push(random_string("hex", length)?);
    }
    Ok(groups.join("-"))
}

/// Returns random chars from the alphabet that `kind` names in a pattern.
fn random_string(kind: &str, length: usize) -> Result<String> {
    const DIGITS_AND_LETTERS: &[u8] = b"0123456789abcdefghijklmnopqrstuvwxyz";
    let alphabet = match kind {
        "num" => &DIGITS_AND_LETTERS[..10],
        "hex" => &DIGITS_AND_LETTERS[..16],
        "string" => &DIGITS_AND_LETTERS[10..],
        _ => DIGITS_AND_LETTERS,
    };
    let mut text = String::new();
    for _ in 0..length {
        let number = u16::from_le_bytes(crate::random::random()?);
        text.push(alphabet[usize::from(number) % alphabet.len()].into());
    }
    Ok(text)
}

fn invalid_setting(reason: impl std::fmt::Display) -> Error {
    Error::Invalid(format!("the stack's {CONFIG_KEY} cannot be used: {reason}"))
}
