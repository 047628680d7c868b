//! GET requests, with retries, redirects and tokens.
//!
//! Redirects are followed here and not by the HTTP client, so that one place decides which requests carry a token.

use std::fs::File;
use std::io::{Seek, Write};
use std::time::Duration;

use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};
use url::{Origin, Url};

use super::job::{Job, refusal};
use super::transport::{Failure, Head, Response};
use crate::error::{Error, Result};
use crate::formats::hex;

const MAX_DOCUMENT_BYTES: u64 = 16 << 20;
const MAX_ARCHIVE_BYTES: u64 = 2 << 30;
const MAX_REDIRECTS: usize = 10;
const MAX_ATTEMPTS: u32 = 5;
const FIRST_RETRY_DELAY: Duration = Duration::from_millis(200);
const MAX_RETRY_DELAY: Duration = Duration::from_secs(30);

/// A credential, and the only scheme, host and port that may see it.
#[derive(Clone)]
pub(super) struct Token {
    origin: Origin,
    authorization: String,
}

impl Token {
    pub(super) fn bearer(server: &Url, secret: &str) -> Token {
        Token { origin: server.origin(), authorization: format!("Bearer {}", secret.trim()) }
    }

    /// Returns the value of the `Authorization` header for a request to `url`, if that may have one.
    pub(super) fn authorization_for(&self, url: &Url) -> Option<&str> {
        if url.scheme() == "https" && url.origin() == self.origin { Some(&self.authorization) } else { None }
    }
}

/// A small answer, held in memory.
pub(super) struct Document {
    /// Where it came from, after any redirects. Its relative URLs start from here.
    pub(super) url: Url,
    pub(super) bytes: Vec<u8>,
}

impl Document {
    pub(super) fn json<T: DeserializeOwned>(&self) -> Result<T> {
        // The parser's own message may quote the answer, in which a server may have repeated a token.
        serde_json::from_slice(&self.bytes).map_err(|error| {
            let place = format!("line {}, column {}", error.line(), error.column());
            refusal(format_args!("{} did not answer with the expected JSON ({place})", shown(&self.url)))
        })
    }

    /// Resolves a URL that this document contains.
    pub(super) fn resolve(&self, reference: &str) -> Result<Url> {
        match self.url.join(reference) {
            Ok(url) if is_http(&url) => Ok(url),
            _ => Err(refusal(format_args!("{} names a URL that is neither http nor https", shown(&self.url)))),
        }
    }
}

/// An archive in an open file.
pub(super) struct Archive {
    pub(super) file: File,
    /// In lower-case hex.
    pub(super) sha256: String,
}

impl Archive {
    pub(super) fn require_sha256(&self, expected: &str) -> Result<()> {
        if self.sha256.eq_ignore_ascii_case(expected) {
            return Ok(());
        }
        Err(refusal(format_args!("its archive has the checksum {}, where {expected} was expected", self.sha256)))
    }
}

pub(super) fn is_sha256(text: &str) -> bool {
    text.len() == 64 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

impl Job<'_> {
    /// Fetches a small document.
    pub(super) fn fetch(&self, url: &Url, token: Option<&Token>) -> Result<Document> {
        self.fetch_if_exists(url, token)?.ok_or_else(|| missing(url))
    }

    /// Like [`fetch`](Job::fetch), but returns `None` for the status 404.
    pub(super) fn fetch_if_exists(&self, url: &Url, token: Option<&Token>) -> Result<Option<Document>> {
        self.with_retries(url, || {
            let Some((url, response)) = self.open(url, "application/json, */*", token)? else { return Ok(None) };
            let mut bytes = Vec::new();
            read_body(response, MAX_DOCUMENT_BYTES, |chunk| {
                bytes.extend_from_slice(chunk);
                Ok(())
            })?;
            Ok(Some(Document { url, bytes }))
        })
    }

    /// Downloads an archive to a temporary file. The file has no name, so not even a kill leaves it behind.
    pub(super) fn download(&self, url: &Url, token: Option<&Token>) -> Result<Archive> {
        let directory = self.host.temp_dir();
        let unwritable = |error| Error::io(format!("write a temporary file in {}", directory.display()), &error);
        let archive = self.with_retries(url, || {
            let Some((_, response)) = self.open(url, "application/octet-stream", token)? else { return Ok(None) };
            let total = response.head.length;
            let mut file = tempfile::tempfile_in(directory).map_err(unwritable)?;
            let mut hasher = Sha256::new();
            let mut received = 0;
            read_body(response, MAX_ARCHIVE_BYTES, |chunk| {
                hasher.update(chunk);
                received += chunk.len() as u64;
                self.report_progress(received, total);
                file.write_all(chunk).map_err(unwritable)
            })?;
            file.rewind().map_err(unwritable)?;
            Ok(Some(Archive { file, sha256: hex(&hasher.finalize()) }))
        })?;
        archive.ok_or_else(|| missing(url))
    }

    /// Calls `attempt` again after each transient failure, with a delay that doubles. `url` is only for messages.
    fn with_retries<T>(&self, url: &Url, attempt: impl Fn() -> Result<T, Failure>) -> Result<T> {
        let mut attempts = 0;
        loop {
            let delay = FIRST_RETRY_DELAY * 2u32.pow(attempts);
            attempts += 1;
            match attempt() {
                Ok(value) => return Ok(value),
                Err(Failure::Local(error)) => return Err(error),
                Err(Failure::Transient { reason, retry_after }) if attempts < MAX_ATTEMPTS => {
                    self.inform(format!("trying {} again: {reason}", shown(url)));
                    self.sleep(retry_after.unwrap_or(delay).min(MAX_RETRY_DELAY))?;
                }
                Err(Failure::Transient { reason, .. } | Failure::Permanent(reason)) => {
                    return Err(refusal(format_args!("{}: {reason}", shown(url))));
                }
            }
        }
    }

    /// Sends a request and follows its redirects. Returns the last URL and its response, or `None` for the status 404.
    fn open(&self, url: &Url, accept: &str, token: Option<&Token>) -> Result<Option<(Url, Response<'_>)>, Failure> {
        let mut url = url.clone();
        for _ in 0..=MAX_REDIRECTS {
            let authorization = token.and_then(|token| token.authorization_for(&url));
            let response = self.transport().get(&url, accept, authorization, self.run.stopped())?;
            match (response.head.status, &response.head.location) {
                (200, _) => return Ok(Some((url, response))),
                (404, _) => return Ok(None),
                (301 | 302 | 303 | 307 | 308, Some(location)) => url = redirect_target(&url, location)?,
                _ => return Err(status_failure(&response.head, authorization)),
            }
        }
        Err(Failure::Permanent(format!("it redirects more than {MAX_REDIRECTS} times")))
    }
}

/// Passes each chunk of a body to `sink`. Fails if the body is longer than `limit` bytes.
fn read_body(mut response: Response<'_>, limit: u64, mut sink: impl FnMut(&[u8]) -> Result<()>) -> Result<(), Failure> {
    let too_large = || Failure::Permanent(format!("it is past the limit of {} MiB", limit >> 20));
    if response.head.length.is_some_and(|length| length > limit) {
        return Err(too_large());
    }
    let mut length = 0;
    while let Some(chunk) = response.next_chunk()? {
        length += chunk.len() as u64;
        if length > limit {
            return Err(too_large());
        }
        sink(&chunk)?;
    }
    Ok(())
}

fn redirect_target(from: &Url, location: &str) -> Result<Url, Failure> {
    match from.join(location) {
        Ok(to) if to.scheme() == "https" || to.scheme() == from.scheme() => Ok(to),
        _ => Err(Failure::Permanent("it redirects to a URL that is not https".into())),
    }
}

fn status_failure(head: &Head, authorization: Option<&str>) -> Failure {
    let reason = format!("the server answered with status {}", head.status);
    match head.status {
        403 if head.is_rate_limited => Failure::Permanent(format!("{reason}, because its rate limit is used up")),
        401 | 403 if authorization.is_some() => Failure::Permanent(format!("{reason}, and refused the token")),
        401 | 403 => Failure::Permanent(format!("{reason}, and there is no token for its host")),
        408 | 429 | 500 | 502..=504 => Failure::Transient { reason, retry_after: head.retry_after },
        _ => Failure::Permanent(reason),
    }
}

fn missing(url: &Url) -> Error {
    refusal(format_args!("{}: the server answered with status 404", shown(url)))
}

pub(super) fn is_http(url: &Url) -> bool {
    matches!(url.scheme(), "http" | "https")
}

/// Returns `base` with these path segments appended, whether or not it ends in a slash.
pub(super) fn below<'a>(base: &Url, segments: impl IntoIterator<Item = &'a str>) -> Url {
    let mut url = base.clone();
    if let Ok(mut path) = url.path_segments_mut() {
        path.pop_if_empty().extend(segments);
    }
    url
}

/// Returns a URL as messages show it: without its user, password and query, which may hold credentials.
pub(super) fn shown(url: &Url) -> String {
    format!("{}{}", url.origin().ascii_serialization(), url.path())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn url(text: &str) -> Url {
        text.parse().unwrap()
    }

    #[test]
    fn a_token_is_for_one_scheme_host_and_port() {
        let token = Token::bearer(&url("https://example.com/a"), "t\n");
        assert_eq!(token.authorization_for(&url("https://EXAMPLE.com:443/b")), Some("Bearer t"));
        for other in ["http://example.com", "https://example.com:8443", "https://a.example.com", "https://example.org"]
        {
            assert_eq!(token.authorization_for(&url(other)), None, "{other}");
        }
    }

    #[test]
    fn a_message_shows_no_credential_of_a_url() {
        assert_eq!(shown(&url("https://me:secret@example.com:8/a?signature=secret")), "https://example.com:8/a");
    }
}
