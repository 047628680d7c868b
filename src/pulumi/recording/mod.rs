//! Calls to Pulumi plugins as data: in protobuf's JSON form, written to a log, and sent again from one.

mod recorder;
mod redact;
mod transcode;

pub(crate) use recorder::{Recorder, Tap};
pub(crate) use redact::{is_redacted, is_redaction};
pub(crate) use transcode::MethodTypes;
