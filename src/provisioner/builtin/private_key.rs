//! Converts a private key to a format that `ssh` can load.
//!
//! `ssh` reads RSA and ECDSA keys as PKCS #1, SEC 1 and PKCS #8. But most builds read an Ed25519 key only in OpenSSH's
//! own format, and the `private_key_pem` of Terraform's tls provider is PKCS #8.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use ed25519_dalek::SigningKey;
use ed25519_dalek::pkcs8::DecodePrivateKey;

const KEY_TYPE: &[u8] = b"ssh-ed25519";
/// The private section is padded to a multiple of this many bytes, even with no cipher.
const BLOCK_SIZE: usize = 8;
const LINE_LENGTH: usize = 70;

/// Converts an Ed25519 key from PKCS #8 to OpenSSH's format. Any other text is returned as it is.
pub(super) fn for_openssh(pem: String) -> String {
    match read_ed25519(&pem) {
        Some(key) => armor(&encode(&key)),
        None => pem,
    }
}

/// Reads an Ed25519 key in PKCS #8. Its lines may have any length, as in the keys that `ssh` reads itself.
fn read_ed25519(pem: &str) -> Option<SigningKey> {
    let (_, rest) = pem.split_once("-----BEGIN PRIVATE KEY-----")?;
    let (body, _) = rest.split_once("-----END PRIVATE KEY-----")?;
    let der = BASE64_STANDARD.decode(body.split_whitespace().collect::<String>()).ok()?;
    SigningKey::from_pkcs8_der(&der).ok()
}

/// Returns the bytes of an `openssh-key-v1` file with one key and no passphrase.
fn encode(key: &SigningKey) -> Vec<u8> {
    let mut public = Vec::new();
    put_string(&mut public, KEY_TYPE);
    put_string(&mut public, key.verifying_key().as_bytes());

    // The private section starts with two equal 32-bit numbers, by which `ssh` would notice a wrong passphrase.
    let mut private = vec![0; 8];
    private.extend(&public);
    put_string(&mut private, &key.to_keypair_bytes());
    put_string(&mut private, b""); // The comment.
    let padding = private.len().next_multiple_of(BLOCK_SIZE) - private.len();
    private.extend((1..).take(padding));

    let mut file = b"openssh-key-v1\0".to_vec();
    put_string(&mut file, b"none"); // The cipher.
    put_string(&mut file, b"none"); // The key derivation function.
    put_string(&mut file, b""); // Its options.
    file.extend(1u32.to_be_bytes()); // The number of keys.
    put_string(&mut file, &public);
    put_string(&mut file, &private);
    file
}

/// Appends bytes as SSH's `string` type, which has its length in front.
fn put_string(buffer: &mut Vec<u8>, bytes: &[u8]) {
    buffer.extend((bytes.len() as u32).to_be_bytes());
    buffer.extend(bytes);
}

/// Returns the key as text: Base64 between a header line and a footer line.
fn armor(file: &[u8]) -> String {
    let mut text = String::from("-----BEGIN OPENSSH PRIVATE KEY-----\n");
    for line in BASE64_STANDARD.encode(file).as_bytes().chunks(LINE_LENGTH) {
        text.push_str(&String::from_utf8_lossy(line));
        text.push('\n');
    }
    text + "-----END OPENSSH PRIVATE KEY-----\n"
}
