//! Records the gRPC calls to Pulumi plugins in a log, with their messages in protobuf's JSON form.
//!
//! The log has the format of Pulumi's `PULUMI_DEBUG_GRPC`. `testing::replay` reads it, and sends the calls again.

mod recorder;
mod redact;
mod transcode;

pub(crate) use recorder::{PluginRecorder, Recorder};
pub(crate) use redact::{contains_redaction, is_redaction};
pub(crate) use transcode::MethodTypes;
