//! Reads the text files that users supply, such as inputs, scenarios and project files.
//!
//! Text is UTF-8, or UTF-16 if it starts with a byte-order mark, as Windows PowerShell's `>` writes it. The mark is
//! dropped, and line endings are left as they are. Every error names the file, and none quotes its contents.
//!
//! ```
//! let saved = b"\xFF\xFEh\0i\0";
//! assert_eq!(provhost::text::read_text_from(&saved[..], "greeting".as_ref(), 1024)?, "hi");
//! # Ok::<(), provhost::Error>(())
//! ```

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use crate::error::{Error, Result};

const MIB: u64 = 1 << 20;
const GIB: u64 = 1 << 30;

/// Reads a regular file of at most `limit` bytes. A pipe is refused, since reading it could block forever.
pub(crate) fn read_text(path: &Path, limit: u64) -> Result<String> {
    require_regular_file(path)?;
    read_text_or_pipe(path, limit)
}

/// Reads a file or a pipe, such as a shell's `<(command)`, of at most `limit` bytes. Blocks until a pipe's writer has
/// closed it.
///
/// # Errors
///
/// Returns [`Error::Io`] if it cannot be opened or read, and [`Error::File`] if it is longer than `limit` or is neither
/// UTF-8 nor UTF-16 with a byte-order mark.
pub fn read_text_or_pipe(path: &Path, limit: u64) -> Result<String> {
    let file = File::open(path).map_err(|error| unreadable(path, &error))?;
    // A pipe's length is 0.
    let length = file.metadata().map_err(|error| unreadable(path, &error))?.len();
    if length > limit {
        return Err(too_large(path, limit));
    }
    let mut buffer = Vec::new();
    buffer.try_reserve_exact(length as usize).map_err(|error| unreadable(path, &error.into()))?;
    read_into(buffer, file, path, limit)
}

/// Reads a stream, such as standard input, of at most `limit` bytes. Blocks until the stream ends. `name` is what error
/// messages call it.
///
/// # Errors
///
/// Returns [`Error::Io`] if reading fails, and [`Error::File`] if the stream is longer than `limit` or is neither UTF-8
/// nor UTF-16 with a byte-order mark.
pub fn read_text_from(source: impl Read, name: &Path, limit: u64) -> Result<String> {
    read_into(Vec::new(), source, name, limit)
}

/// Decodes bytes as text, without any byte-order mark. Returns `None` if they are malformed.
pub(crate) fn decode(bytes: &[u8]) -> Option<Cow<'_, str>> {
    let (text, _encoding, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    if is_malformed { None } else { Some(text) }
}

pub(crate) fn require_regular_file(path: &Path) -> Result<()> {
    match path.metadata() {
        Ok(metadata) if metadata.is_file() => Ok(()),
        Ok(_) => Err(unreadable(path, &io::Error::other("it is not a regular file"))),
        Err(error) => Err(unreadable(path, &error)),
    }
}

/// Returns the error "cannot read PATH".
pub(crate) fn unreadable(path: &Path, error: &io::Error) -> Error {
    Error::io(format!("read {}", path.display()), error)
}

/// Reads `source` into the empty buffer `bytes`, which may have capacity reserved, and decodes it.
fn read_into(mut bytes: Vec<u8>, source: impl Read, name: &Path, limit: u64) -> Result<String> {
    source.take(limit.saturating_add(1)).read_to_end(&mut bytes).map_err(|error| unreadable(name, &error))?;
    if bytes.len() as u64 > limit {
        return Err(too_large(name, limit));
    }
    let malformed = || Error::file(name, "it is not UTF-8 text, nor UTF-16 with a byte-order mark; save it as UTF-8");
    match decode(&bytes).ok_or_else(malformed)? {
        Cow::Owned(text) => Ok(text),
        // The text is the end of the buffer, which is reused so that a large file is not held twice.
        Cow::Borrowed(text) => {
            let start = bytes.len() - text.len();
            bytes.drain(..start);
            String::from_utf8(bytes).map_err(|_| malformed())
        }
    }
}

fn too_large(path: &Path, limit: u64) -> Error {
    let size = match limit {
        GIB.. if limit.is_multiple_of(GIB) => format!("{} GiB", limit / GIB),
        MIB.. if limit.is_multiple_of(MIB) => format!("{} MiB", limit / MIB),
        _ => format!("{limit} bytes"),
    };
    Error::file(path, format_args!("it is past the limit of {size}"))
}
