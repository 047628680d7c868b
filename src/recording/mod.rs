//! The path of every gRPC call to a plugin, on which the call can be traced, recorded, or answered from a recording.
//!
//! This layer handles a message in protobuf's JSON form, as a [`Map`](crate::Map). What differs between the ecosystems
//! is behind [`Dialect`]. `docs/recordings.md` describes the format of the log.
//!
//! | Module | Job |
//! |---|---|
//! | [`transcode`] | Converts a message to and from its JSON form |
//! | [`call`] | One call, and the [`Dialect`] that knows its values |
//! | [`placeholder`], [`redact`] | Put placeholders where a message has secrets |
//! | [`recorder`], [`log`] | Write the log, and read it |
//! | [`matching`], [`index`], [`mock`] | Find the logged call that a request matches, and answer as it did |
//! | [`trace`] | Reports each call that has ended |
//! | [`connection`] | Sends a call to the plugin's process or to the mock |
//! | [`raw`] | What `testing::replay` sends logged calls through |

mod call;
mod connection;
mod index;
mod log;
mod matching;
mod mock;
mod placeholder;
mod raw;
mod recorder;
mod redact;
mod trace;
mod transcode;

pub(crate) use call::{Call, Dialect, PRIVATE_BYTES_KEY, TYPES_FIELD, is_private_field, subject_of};
pub(crate) use connection::{Connection, Taps};
pub(crate) use log::{LoggedAnswer, LoggedCall, Recording};
pub(crate) use matching::TEST_DIRECTORY_PREFIX;
pub(crate) use mock::Mock;
pub(crate) use placeholder::{contains_redaction, is_redaction};
pub(crate) use raw::{RawAnswer, RawClient, RawError, RawProvider};
pub(crate) use recorder::Recorder;
pub use trace::TracedCall;
pub(crate) use trace::{Tracer, reports_failure};
pub(crate) use transcode::{MethodTypes, status_text};
