//! Checks the OpenPGP signature of a provider's list of checksums.

use pgp::composed::{Deserializable, DetachedSignature, SignedPublicKey};
use pgp::crypto::hash::HashAlgorithm;
use pgp::packet::{Signature, SignatureType};
use pgp::types::{ExpirationDuration, KeyDetails, Timestamp};

use crate::error::Result;
use crate::install::job::refusal;

/// Who made a valid signature.
pub(super) struct Signer {
    pub(super) key_id: String,
    /// Whether the key or the signature has expired.
    pub(super) has_expired: bool,
}

/// Checks that `signature`, which is binary and detached, was made over `data` by one of these armored keys.
pub(super) fn verify(data: &[u8], signature: &[u8], armored_keys: &[&str]) -> Result<Signer> {
    let signature = DetachedSignature::from_bytes(signature)
        .map_err(|_| refusal("the signature of its checksums is not a binary OpenPGP signature"))?
        .signature;
    let is_of_a_document = matches!(signature.typ(), Some(SignatureType::Binary | SignatureType::Text));
    if !is_of_a_document || signature.hash_alg() == Some(HashAlgorithm::Md5) {
        return Err(refusal("the signature of its checksums is of a kind that cannot be trusted"));
    }
    for armored in armored_keys {
        let unreadable = |_| refusal("its registry gave a signing key that cannot be read");
        for key in SignedPublicKey::from_string_many(armored).map_err(unreadable)?.0 {
            if let Some(signer) = signer_in(&key.map_err(unreadable)?, &signature, data)? {
                return Ok(signer);
            }
        }
    }
    Err(refusal("the signature of its checksums was not made by any key that its registry gave"))
}

/// Returns the signer, if that is this key or one of its signing subkeys.
fn signer_in(key: &SignedPublicKey, signature: &Signature, data: &[u8]) -> Result<Option<Signer>> {
    let primary = &key.primary_key;
    let self_signatures = key.details.users.iter().flat_map(|user| &user.signatures);
    let self_signatures = self_signatures.filter(|each| each.issuer_key_id().contains(&&primary.legacy_key_id()));
    let mut has_expired = is_key_expired(primary.created_at(), self_signatures.chain(&key.details.direct_signatures));
    let mut is_revoked = !key.details.revocation_signatures.is_empty();

    if signature.verify(primary, data).is_err() {
        let subkey = key.public_subkeys.iter().find(|subkey| {
            subkey.signatures.iter().any(|binding| binding.key_flags().sign())
                && signature.verify(&subkey.key, data).is_ok()
                && subkey.verify_bindings(primary).is_ok()
        });
        let Some(subkey) = subkey else { return Ok(None) };
        has_expired |= is_key_expired(subkey.key.created_at(), subkey.signatures.iter());
        is_revoked |= subkey.signatures.iter().any(|each| each.typ() == Some(SignatureType::SubkeyRevocation));
    }
    let key_id = primary.legacy_key_id().to_string().to_uppercase();
    if is_revoked {
        return Err(refusal(format_args!("its signing key {key_id} has been revoked")));
    }
    has_expired |= signature.created().is_some_and(|created| is_past(created, signature.signature_expiration_time()));
    Ok(Some(Signer { key_id, has_expired }))
}

/// Whether a key has expired. Its newest self-signature says how long it lasts.
fn is_key_expired<'a>(created: Timestamp, self_signatures: impl Iterator<Item = &'a Signature>) -> bool {
    let newest = self_signatures.max_by_key(|each| each.created().map(Timestamp::as_secs));
    is_past(created, newest.and_then(Signature::key_expiration_time))
}

fn is_past(start: Timestamp, lifetime: Option<ExpirationDuration>) -> bool {
    let seconds = lifetime.and_then(ExpirationDuration::as_secs);
    seconds.is_some_and(|seconds| start.as_secs().saturating_add(seconds) < Timestamp::now().as_secs())
}
