//! Catches panics in code that we did not write, such as an in-process provider or a callback.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};

use super::{Error, Result};

/// Runs `code`, and turns a panic into an error whose effect is [uncertain](Error::is_uncertain).
pub(crate) fn catch_panic<T>(code: impl FnOnce() -> Result<T>) -> Result<T> {
    match catch_unwind(AssertUnwindSafe(code)) {
        Ok(result) => result,
        Err(payload) => Err(Error::uncertain(format_args!("panicked: {}", panic_message(&*payload)))),
    }
}

/// Runs `code`, and ignores a panic. Use it where there is no caller to return an error to. The panic hook still runs.
pub(crate) fn ignore_panic(code: impl FnOnce()) {
    let _ = catch_unwind(AssertUnwindSafe(code));
}

fn panic_message(payload: &(dyn Any + Send)) -> &str {
    if let Some(message) = payload.downcast_ref::<String>() {
        message
    } else if let Some(message) = payload.downcast_ref::<&str>() {
        message
    } else {
        "no message"
    }
}
