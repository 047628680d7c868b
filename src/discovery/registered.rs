//! The names under which the embedder registers plugins of its own, and the specs that each name answers to.

use super::layout::terraform::address_matches;
use super::{Found, Kind, Location, ToSpec, Via};
use crate::error::{Error, Result};

/// Parses the name that a plugin is registered under, into the kind and name of the plugin whose place it takes.
///
/// A name that no request could match is refused, since the installed plugin would then run without a word.
pub(crate) fn parse_registered_name(kind: Kind, text: &str) -> Result<(Kind, String)> {
    let refuse = |reason: &str| Error::Invalid(format!("a {kind} cannot be registered as {text:?}: {reason}"));
    let spec = text.to_spec(kind).map_err(|error| refuse(&error.to_string()))?;
    if spec.location != Location::Search {
        return Err(refuse("that is a path, and not a name"));
    }
    if spec.version.is_some() {
        return Err(refuse("it is used for every version, so leave the version out"));
    }
    if spec.kind != Kind::TerraformProvider {
        return Ok((spec.kind, spec.name));
    }
    if part_count(&spec.name) > 2 {
        return Err(refuse("it is used for every registry, so write tf:NAME or tf:NAMESPACE/NAME"));
    }
    Ok((spec.kind, spec.name.to_ascii_lowercase()))
}

/// Returns the registered provider that takes the place of the Terraform provider with this address.
///
/// For `acme/pets`, one that is registered as `acme/pets` wins over one that is registered as `pets`. For `pets` it is
/// the other way round.
pub(super) fn find_stand_in(registered: &[(Kind, String)], address: &str) -> Result<Option<Found>> {
    let mut names = Vec::new();
    for (kind, name) in registered {
        if *kind == Kind::TerraformProvider && address_matches(address, name) {
            names.push(name.as_str());
        }
    }
    // Prefer the name that has a namespace if the address has one. A registered name has no registry, so at most 2 parts.
    let closest = names.iter().find(|name| part_count(name) == part_count(address).min(2));
    let name = match (closest, names.as_slice()) {
        (Some(name), _) | (None, [name]) => name,
        (None, []) => return Ok(None),
        (None, _) => {
            return Err(Error::Invalid(format!("tf:{address} could be tf:{}; say which", names.join(" or tf:"))));
        }
    };
    Ok(Some(Found::without_path(Kind::TerraformProvider, name, Via::Registered)))
}

fn part_count(address: &str) -> usize {
    address.split('/').count()
}
