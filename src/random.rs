//! Random bytes from the operating system.

use crate::error::{Error, Result};

pub(crate) fn random<const N: usize>() -> Result<[u8; N]> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes)
        .map_err(|error| Error::io("get random bytes", &std::io::Error::other(error.to_string())))?;
    Ok(bytes)
}
